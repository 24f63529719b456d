//! A project's log of events, as JSON Lines. All its sessions share one file, of bounded size.

mod entry;
mod files;
mod history;
mod log;

pub use self::entry::Entry;
pub use self::history::History;
pub(crate) use self::log::EventLog;
