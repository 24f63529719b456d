//! Fetches secrets from their sources, keeps them fresh, and masks them in output.
//!
//! **Invariant:** a secret's bytes leave this crate only through [`SecretValue::expose`]. No error, log
//! event or `Debug` output holds them, and nothing here writes them to disk.
//!
//! **Never knows:** who asks for a secret. The caller decides which tool or route may have one.
//!
//! The modules, in reading order:
//!
//! - `value`: the type that holds a secret's bytes.
//! - `source`: reading a secret from a variable, a command, a file or the keyring.
//! - `redact`: finding secrets, in any common encoding, in a stream of bytes.
//! - `vault`: one session's secrets, and their refresh.

#![forbid(unsafe_code)]

mod redact;
mod source;
mod value;
mod vault;

pub use redact::{MIN_MASKED_LENGTH, Masks, Redactor};
pub use source::{SecretCommand, Source};
pub use value::SecretValue;
pub use vault::{FailureWording, RefreshSchedule, SecretHealth, SecretSpec, Vault};
