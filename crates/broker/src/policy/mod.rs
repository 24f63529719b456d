//! Turns the config into the files and variables that a sandbox is given.
//!
//! Every sandbox starts from a [`BasePolicy`], and adds its own [`Grants`]. `confine` enforces the
//! result.

mod alternates;
mod base;
mod diagnostics;
pub(crate) mod environment;
pub(crate) mod etc;
mod git_ignore;
mod grants;
pub(crate) mod made_by_user;
mod patterns;
pub(crate) mod snapshots;
pub(crate) mod tool_variables;
mod unsupported;

pub(crate) use self::base::{BasePolicy, Restrictions};
pub(crate) use self::diagnostics::{log_network_grants, log_private_directories};
pub(crate) use self::git_ignore::show_ignore_file;
pub(crate) use self::grants::{Access, Grants, is_hidden_by, resolve_grant};
pub(crate) use self::unsupported::refuse_unsupported_settings;
