//! What the proxy holds until the user answers.

use std::pin::Pin;

use http_body_util::BodyExt;
use hyper::body::{Body, Bytes, Incoming};
use records::{Code, Refusal};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::policy::Target;

/// How many bytes the bodies of one sandbox's held requests may have together.
const MAX_HELD_BYTES: usize = 256 << 20;

/// The user's yes, or why there is none.
pub type UserAnswer = Pin<Box<dyn Future<Output = Result<(), Refusal>> + Send>>;

/// Something that is on hold.
#[derive(Debug)]
pub enum Held {
    /// A connection to a host that no list names.
    Connection(Target),
    /// A request that a route's `ask` matches.
    Request(HeldRequest),
}

/// A request as it will be sent. All of it is the sandbox's choice.
#[derive(Debug)]
pub struct HeldRequest {
    /// Its method.
    pub method: String,
    /// Its whole URL.
    pub url: String,
    /// Its headers.
    pub headers: Vec<(String, Vec<u8>)>,
    /// The names of the headers in which it will get a credential.
    pub credentials: Vec<String>,
    /// Its whole body.
    pub body: Bytes,
}

/// The room for the bodies of held requests. Each byte takes one permit.
#[derive(Debug)]
pub(crate) struct HeldBytes(Semaphore);

impl Default for HeldBytes {
    fn default() -> Self {
        Self(Semaphore::new(MAX_HELD_BYTES))
    }
}

impl HeldBytes {
    /// Reads a whole body, which takes room until the permit is dropped. Trailers are left out,
    /// since the user is not shown them.
    pub(crate) async fn read(
        &self,
        mut body: Incoming,
    ) -> Result<(Bytes, SemaphorePermit<'_>), Refusal> {
        let reserve = |size: u64| {
            let permit = u32::try_from(size).ok().and_then(|it| self.0.try_acquire_many(it).ok());
            permit.ok_or_else(|| {
                let cause = "requests that wait for the user may have 256 MiB together";
                Refusal::new(Code::LimitExceeded, cause, "Send less at a time.")
            })
        };
        // A length that is declared is refused before it is read.
        drop(reserve(body.size_hint().lower())?);

        let mut room = reserve(0)?;
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(Refusal::io("read the request"))?;
            if let Some(data) = frame.data_ref() {
                room.merge(reserve(data.len() as u64)?);
                bytes.extend_from_slice(data);
            }
        }
        Ok((bytes.into(), room))
    }
}
