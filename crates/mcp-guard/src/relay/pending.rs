//! The client's requests that the server has not answered yet.

use std::collections::HashMap;

use records::{Code, Refusal};

use super::listings::{ListedKind, PagePosition, has_pinned_keys};
use crate::message::{Message, RequestId, error_line};

const MAX_PENDING: usize = 100_000;

/// A client may use one id for several requests at once, so each id has a list.
#[derive(Default)]
pub(super) struct PendingRequests(HashMap<RequestId, Vec<PendingRequest>>);

pub(super) struct PendingRequest {
    /// The id's JSON text, as the client wrote it.
    pub(super) id: String,
    pub(super) kind: RequestKind,
}

/// What a request asks for, which decides how its response is checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RequestKind {
    Listing(ListedKind, PagePosition),
    /// The server's capabilities and instructions.
    ServerInfo,
    /// A stream of notifications, which lasts as long as the client does.
    Subscription,
    Other,
}

impl RequestKind {
    fn of(request: &Message<'_>) -> Self {
        if let Some(listed) = ListedKind::listed_by(request) {
            let has_cursor = request.params().non_null("cursor").is_some();
            let position = if has_cursor { PagePosition::Later } else { PagePosition::First };
            return Self::Listing(listed, position);
        }
        match request.method.as_deref() {
            Some("initialize" | "server/discover") => Self::ServerInfo,
            Some("subscriptions/listen") => Self::Subscription,
            _ => Self::Other,
        }
    }

    fn has_pinned_response(self) -> bool {
        matches!(self, Self::Listing(..) | Self::ServerInfo)
    }
}

impl PendingRequests {
    /// Takes note of a message that is on its way from the client to the server.
    pub(super) fn record(&mut self, message: &Message<'_>) -> Result<(), Refusal> {
        // A cancelled request may never be answered. If it is, the answer counts as unsolicited.
        if message.method.as_deref() == Some("notifications/cancelled")
            && let Some(cancelled) = message.params().get("requestId")
        {
            self.0.remove(&RequestId::from_json(cancelled));
        }

        let Some(id) = message.request_id() else { return Ok(()) };
        if self.0.len() >= MAX_PENDING {
            let cause = format!("{MAX_PENDING} requests are waiting for the server");
            return Err(Refusal::new(Code::LimitExceeded, cause, "Wait for some to end."));
        }
        let request = PendingRequest { id: id.into(), kind: RequestKind::of(message) };
        self.0.entry(RequestId::from_json(id)).or_default().push(request);
        Ok(())
    }

    /// Removes the request that a response with this `id` and `result` answers.
    ///
    /// If several requests have that id, a result that looks like a listing is matched to one whose
    /// response is checked against the pins. So reusing an id gets nothing past them.
    pub(super) fn take(&mut self, id: &RequestId, result: Option<&str>) -> Option<PendingRequest> {
        let requests = self.0.get_mut(id)?;
        let looks_pinned = requests.len() > 1 && result.is_some_and(has_pinned_keys);
        let best_match =
            requests.iter().position(|request| request.kind.has_pinned_response() == looks_pinned);
        let request = requests.remove(best_match.unwrap_or(0));
        if requests.is_empty() {
            self.0.remove(id);
        }
        Some(request)
    }

    /// Removes the requests with `id`, or all if it is `None`, and returns an error line for each.
    pub(super) fn fail(&mut self, id: Option<&RequestId>, refusal: &Refusal) -> Vec<u8> {
        let mut errors = Vec::new();
        for (_, requests) in self.0.extract_if(|pending, _| id.is_none_or(|id| id == pending)) {
            for request in requests {
                errors.extend(error_line(Some(&request.id), refusal));
            }
        }
        errors
    }

    /// Whether a response is still due. A subscription does not count, since it never ends.
    pub(super) fn expects_response(&self) -> bool {
        self.0.values().flatten().any(|request| request.kind != RequestKind::Subscription)
    }
}
