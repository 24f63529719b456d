//! The user's commands that start no session.

pub(crate) mod agent;
pub(crate) mod allow;
pub(crate) mod clean;
pub(crate) mod daemon;
pub(crate) mod doctor;
pub(crate) mod drafts;
pub(crate) mod dry_run;
pub(crate) mod follow;
pub(crate) mod grants;
pub(crate) mod history;
pub(crate) mod past_sessions;
pub(crate) mod pending;
pub(crate) mod review;
pub(crate) mod snapshot;
pub(crate) mod steer;
pub(crate) mod takeover;
pub(crate) mod why;
