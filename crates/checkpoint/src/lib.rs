//! Saves a project before a session, undoes the session afterwards, and keeps drafts of the project.
//!
//! **Invariant:** nothing in a project is replaced or removed unless its bytes are safely in the
//! store, and it is still what the plan saw. The project and its drafts are hostile: no link in them
//! is followed, and no FIFO is waited on. A kill or a full disk at any step loses nothing.
//!
//! **Never knows:** sandboxes, config files, or which files could run code. It never runs git.
//!
//! # Where promise 12 is kept
//!
//! 1. `recording` takes a checkpoint before the command starts, and compares the tree with it when
//!    the last sandbox has died. `killed` does the same for a session that could not.
//! 2. `attribution` takes the user's changes out of the result, where something shows whose they are.
//! 3. `undo/files.rs` and `undo/repository.rs` decide what goes back.
//! 4. `perform` records that as a session of its own, and `write` then changes the files.
//!
//! # Modules, in reading order
//!
//! | Modules | Job |
//! |---|---|
//! | `limits`, `names`, `path`, `entry`, `manifest` | The bounds, and how a tree is described |
//! | `objects` | The content-addressed store |
//! | `reopened`, `tree`, `scan`, `write` | Reading and changing a hostile tree |
//! | `git`, `change_set` | Git's state in a checkpoint, and what a session changed |
//! | `session`, `history`, `locked`, `retention`, `unreadable` | A project's records, and when they go |
//! | `recording`, `killed`, `attribution`, `damage` | One session, from its start to its end |
//! | `selection`, `diff`, `proposal` | What the user names, and is shown |
//! | `plan`, `screen`, `voucher`, `perform` | What `undo` and `draft apply` share |
//! | `undo`, `draft` | The commands |

#![forbid(unsafe_code)]

mod attribution;
mod change_set;
mod damage;
mod diff;
mod draft;
mod entry;
mod git;
mod history;
mod killed;
mod limits;
mod locked;
mod manifest;
mod names;
mod objects;
mod path;
mod perform;
mod plan;
mod proposal;
mod recording;
mod reopened;
mod retention;
mod scan;
mod screen;
mod selection;
mod session;
mod tree;
mod undo;
mod unreadable;
mod voucher;
mod write;

pub use self::attribution::Isolation;
pub use self::diff::{ChangeKind, Diff, Summary};
pub use self::draft::{
    ApplyOptions, ApplyRequest, Borrowed, Commits, DraftInfo, DraftRequest, FindStandIns, Importer,
    OnConflict, OpenDraft, Parts, Placement, StandIn,
};
pub use self::git::RefChange;
pub use self::history::{ALL_HISTORIES, History, Sessions};
pub use self::killed::KilledSessions;
pub use self::names::{DraftName, SessionId};
pub use self::proposal::{Outcome, Proposal};
pub use self::recording::{NewSession, Recording, Taken};
pub use self::retention::trim_all_if_due;
pub use self::screen::{Screen, WatchedChange};
pub use self::selection::Selection;
pub use self::session::Session;
pub use self::undo::UndoRequest;
pub use self::unreadable::unreadable_records;
pub use self::voucher::Voucher;
