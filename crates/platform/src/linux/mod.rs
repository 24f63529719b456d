//! Linux. Each item is explained here, and only its differences under `macos`.

#![forbid(unsafe_code)]

mod files;
mod ipc;
mod listeners;
mod process;
mod signals;
mod watch;

pub use self::files::*;
pub use self::ipc::*;
pub use self::listeners::*;
pub use self::process::*;
pub use self::signals::*;
pub use self::watch::*;
