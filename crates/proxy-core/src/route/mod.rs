//! Routes, and their verdict on one request. Nothing here does I/O.

mod credential;
mod login;
pub(crate) mod path;
mod request;
mod rules;

pub(crate) use self::credential::Attachment;
pub use self::credential::Credential;
pub use self::login::{
    Login, LoginAnswer, LoginCredential, LoginEndpoint, LoginFields, Place, SendFields,
};
pub(crate) use self::login::{LoginUse, StandInHeader};
pub(crate) use self::request::RequestView;
pub(crate) use self::rules::{Decision, decide};
pub use self::rules::{Passage, Route, explain_request};
