//! Fetches the config's secrets, and keeps them inside this process.
//!
//! The `secrets` crate knows how to read each kind of source. This module decides which sources to
//! read, and what a source's command may see.

mod command;
mod masking;
mod process;
mod text_mask;
mod vault;

pub(crate) use self::masking::MaskingFilter;
pub(crate) use self::process::{adjust_limits, close_inherited_descriptors, shield_process};
pub(crate) use self::text_mask::{NamedSecret, TextMask, passed_through_secrets};
pub(crate) use self::vault::{Vault, expose, open_vault};
