//! Drafts: copies of the project on which agents work, and which are merged into it later.
//!
//! A draft is hostile bytes. Nothing here runs git in one, follows a link in one, or takes its hooks
//! or its config.

mod apply;
mod apply_files;
mod borrowed;
mod changes;
mod commits;
mod copy;
mod environments;
mod git_setup;
mod manage;
mod merge;
mod open;
pub(crate) mod record;
mod renames;
mod request;
mod stand_ins;
mod text;
pub(crate) mod undone;

pub use self::commits::Commits;
pub use self::copy::StandIn;
pub use self::manage::DraftInfo;
pub use self::open::{Borrowed, DraftRequest, FindStandIns, OpenDraft, Placement};
pub use self::request::{ApplyOptions, ApplyRequest, Importer, OnConflict, Parts};
