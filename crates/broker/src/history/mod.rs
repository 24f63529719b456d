//! Puts each session on record, with its checkpoint and its draft.
//!
//! `checkpoint` does the work, and knows no sandbox and no guard. This module tells it what those
//! know.

mod draft;
mod killed;
mod record;
mod screen;

pub(crate) use self::draft::{DraftPaths, DraftPlan, DraftSandbox};
pub(crate) use self::killed::{finish_killed_sessions, isolation};
pub(crate) use self::record::{RecordPlan, SessionRecord};
pub(crate) use self::screen::GuardScreen;
