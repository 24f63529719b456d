//! Makes Airlock the user's system proxy, and puts the earlier settings back afterwards.
//!
//! Three processes do this. A supervisor owns the listening socket, and restarts the worker that
//! serves it. A guardian restores the settings if the supervisor dies.
//!
//! **Invariant:** a dead proxy never costs the user their internet. The settings are changed only
//! under one lock, only once their earlier values are in a journal on the disk, and only to a proxy
//! that has just answered a request. What somebody else has set is left alone.
//!
//! **Never knows:** sessions, sandboxes, config files or secrets.
//!
//! The modules, in reading order:
//!
//! | Module | Its job |
//! |---|---|
//! | `settings` | Proxy settings, in terms that all desktops share |
//! | `desktop` | Reads and writes them on GNOME, KDE, macOS and Windows |
//! | `journal` | The stored record of what the user wants, and of the earlier settings |
//! | `reconcile` | Decides what to write, writes it, and reads it back |
//! | `probe` | Checks that a proxy answers |
//! | `login` | The login entry that repairs the settings after a power cut |
//! | `takeover` | The state directory and its locks |
//! | `recovery` | Cleans up after a takeover that died, or whose journal is lost |
//! | `roles` | The supervisor, the worker and the guardian |
//! | `commands`, `diagnose` | What `airlock takeover` and `airlock doctor` call |

#![forbid(unsafe_code)]

mod commands;
mod desktop;
mod diagnose;
mod error;
mod journal;
mod login;
mod probe;
mod reconcile;
mod recovery;
mod request;
mod role;
mod roles;
mod settings;
mod takeover;

pub use self::commands::{State, Status, TurnedOn};
pub use self::desktop::DesktopKind;
pub use self::diagnose::Diagnosis;
pub use self::request::Request;
pub use self::role::Role;
pub use self::takeover::{Programs, Takeover};

/// The pure code that reads what the desktops' tools print, and works out what to tell them.
/// It is public for the fuzz targets.
pub mod formats {
    pub use crate::desktop::gsettings::parse_gsettings_line;
    pub use crate::desktop::macos::{NetworksetupCall, networksetup_calls, parse_networksetup};
    pub use crate::desktop::windows::{RegistryChange, parse_registry, registry_changes};
    pub use crate::settings::{Endpoint, Field, ProxySettings};
}
