//! Drafts: copies of the project on which agents work, and which are merged into it later.
//!
//! A draft is hostile bytes. Nothing here runs git in one, follows a link in one, or takes its hooks
//! or its config.

mod apply;
mod borrowed;
mod changes;
mod commits;
mod copy;
mod git_setup;
mod manage;
mod merge;
mod open;
pub(crate) mod record;

pub use self::apply::{ApplyOptions, ApplyRequest, Importer, OnConflict, Parts};
pub use self::commits::Commits;
pub use self::copy::StandIn;
pub use self::manage::DraftInfo;
pub use self::open::{DraftRequest, FindStandIns, OpenDraft, Placement};
