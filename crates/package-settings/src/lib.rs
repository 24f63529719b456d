//! Reads the settings of package managers, and separates what a sandbox may have from the
//! credentials, which stay outside.
//!
//! **Invariant:** a key comes out only if a table in `keys` knows it, and its value is of the kind that
//! the table expects. Every other key is named. The address of a mirror is never dropped, because the
//! manager would then ask the public registry for private names: only its secret parts are replaced.
//!
//! **Never knows:** I/O, sandboxes or Airlock's config.
//!
//! | Module | Its job |
//! |---|---|
//! | `user` | [`UserSettings`]: all of one user's files and variables. Read it first. |
//! | `catalog`, `keys` | Where each manager keeps its settings, and which keys are known. |
//! | `formats` | Reads and writes each kind of file as one kind of table. |
//! | `filter`, `address`, `expansion` | Keep the known keys, with no secret in their values. |
//! | `logins`, `netrc` | Find the credentials. |
//! | `gradle` | Does all that for Gradle's scripts. |
//! | `registries` | Pairs a project's hosts with the credentials that they want. |
//! | `merge` | Puts the result into a file that the sandbox may have changed. |

#![forbid(unsafe_code)]

mod address;
mod catalog;
mod expansion;
mod filter;
mod formats;
mod gradle;
mod keys;
mod logins;
mod merge;
mod netrc;
mod registries;
mod user;

pub use self::address::is_plain_address;
pub use self::catalog::Manager;
pub use self::filter::{Rebuilt, rebuild};
pub use self::formats::{Format, Table};
pub use self::logins::{Login, LoginId};
pub use self::merge::merge;
pub use self::registries::{Registries, Token, TokenRoute};
pub use self::user::{BroughtFile, Host, HostFile, Source, UserSettings};

/// What a sandbox holds in place of a credential. It is worthless.
pub const STAND_IN: &str = "airlock-stand-in";
