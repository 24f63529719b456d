//! macOS. The `linux` module explains each item, and only the differences are noted here.

mod files;
mod ipc;
mod kqueue;
mod process;
mod signals;
mod sys;
mod watch;

pub use self::files::*;
pub use self::ipc::*;
pub use self::process::*;
pub use self::signals::*;
pub use self::sys::*;
pub use self::watch::*;
