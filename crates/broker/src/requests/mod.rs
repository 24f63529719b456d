//! What waits for the user's answer: the agent's asks, and the connections, requests and calls that
//! are on hold.
//!
//! A request never changes once it has an id, so what the user was shown is what they answer. All its
//! text is the sandbox's choice, and is escaped and bounded in `listing`.

pub(crate) mod git_push;
mod limits;
mod listing;
mod queue;
mod ticket;

pub use self::listing::{BodyPreview, PendingRequest, RequestId, RequestKind};
pub(crate) use self::listing::{Question, WantedGrant};
pub use self::queue::Attendance;
pub(crate) use self::queue::{Requests, no_such_request};
pub(crate) use self::ticket::{Progress, refused};
