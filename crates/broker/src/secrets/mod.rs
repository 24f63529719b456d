//! Fetches the config's secrets, and keeps them inside this process.
//!
//! The `secrets` crate knows how to read each kind of source. This module decides which sources to
//! read, and what a source's command may see.

mod command;
mod log_mask;
mod masking;
mod process;
mod vault;

pub(crate) use self::log_mask::{LogMask, likely_secret};
pub(crate) use self::masking::MaskingFilter;
pub(crate) use self::process::{adjust_limits, close_inherited_descriptors, shield_process};
pub(crate) use self::vault::{Vault, expose, open_vault};
