//! Routes, and their verdict on one request. Nothing here does I/O.

mod credential;
pub(crate) mod path;
mod request;
mod rules;

pub(crate) use self::credential::Attachment;
pub use self::credential::Credential;
pub(crate) use self::request::RequestView;
pub(crate) use self::rules::decide;
pub use self::rules::{Route, explain_request};
