//! Decides what becomes of each line. It reads and writes no stream.
//!
//! A client may call a tool from a listing that it cached. So before the first call of a kind, and
//! after the server says that its list has changed, the gate fetches the listing itself. That is a
//! *refresh*. The call and the client's later requests are queued until it ends. The client's
//! responses are not, since the server may need one in order to answer.

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use pins_tofu::DefinitionKind;
use records::Refusal;

use super::listings::{ListedKind, PagePosition, has_pinned_keys, next_cursor};
use super::pending::{PendingRequests, RequestKind};
use super::pinning::PinEnforcer;
use crate::json::{self, Object};
use crate::message::{self, Line, Message, RequestId, Side, invalid};
use crate::settings::{Mask, RelaySettings, Reporter};
use crate::stderr::escape_line;

/// After this long, or this many pages, a refresh is given up. The queued call is then checked
/// against the pins as they stand.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REFRESH_PAGES: usize = 1000;
/// With this many lines waiting for the server, its invalid requests get no more error responses.
const MAX_OUTBOX: usize = 1000;

/// The lines to write to each side.
#[derive(Debug, Default)]
pub struct Output<'a> {
    /// The lines for the client.
    pub to_client: Vec<Cow<'a, [u8]>>,
    /// The lines for the server.
    pub to_server: Vec<Cow<'a, [u8]>>,
}

/// The state of one conversation between a client and a server.
pub struct Gate {
    pins: PinEnforcer,
    mask: Option<Mask>,
    reporter: Reporter,
    pending: PendingRequests,
    /// The kinds whose listing has been seen to its end, and has not changed since.
    up_to_date: BTreeSet<DefinitionKind>,
    refresh: Option<Refresh>,
    /// How many requests the gate has sent itself. It numbers their ids.
    requests_sent: u64,
    /// The client's lines that wait for a refresh.
    queue: VecDeque<Vec<u8>>,
    queued_bytes: usize,
    max_queued_bytes: usize,
    /// The gate's own lines for the server, which [`resume`](Self::resume) hands out.
    outbox: Vec<Vec<u8>>,
}

/// A listing that the gate is fetching.
struct Refresh {
    listed: ListedKind,
    /// The id of the request for the current page.
    id: RequestId,
    /// The `_meta` object, which the protocol's latest revision requires in every request.
    meta: Option<String>,
    pages_received: usize,
    deadline: Instant,
}

impl Gate {
    /// Reads the server's pins. `max_message` is the length of the longest line that will be given.
    pub fn new(settings: RelaySettings, max_message: usize) -> Result<Self, Refusal> {
        let RelaySettings { server, pins, mask, reporter } = settings;
        Ok(Self {
            pins: PinEnforcer::open(server, pins, reporter.clone())?,
            mask,
            reporter,
            pending: PendingRequests::default(),
            up_to_date: BTreeSet::new(),
            refresh: None,
            requests_sent: 0,
            queue: VecDeque::new(),
            queued_bytes: 0,
            max_queued_bytes: 2 * max_message,
            outbox: Vec::new(),
        })
    }

    /// Forwards, refuses or queues a line from the client.
    pub fn on_client_line<'a>(&mut self, bytes: &'a [u8]) -> Output<'a> {
        let Some(line) = Line::parse(bytes) else {
            return self.refuse_client_line(None, &invalid(Side::Client, "it is not JSON-RPC"));
        };
        let has_request = line.messages.iter().any(|message| message.method.is_some());
        let must_wait = has_request && (!self.queue.is_empty() || self.stale_use(&line).is_some());
        if !must_wait {
            return self.forward_to_server(bytes, &line);
        }

        if self.queued_bytes + bytes.len() > self.max_queued_bytes {
            let id = line.messages.first().and_then(Message::id);
            return self.refuse_client_line(id, &message::too_large(Side::Client));
        }
        self.queue.push_back(bytes.into());
        self.queued_bytes += bytes.len();
        self.resume()
    }

    /// Returns what the client gets for a line from the server. Anything that this frees for the
    /// server is left for [`resume`](Self::resume).
    pub fn on_server_line<'a>(&mut self, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let masked = self.mask.as_ref().and_then(|mask| mask(bytes));
        let Some(line) = Line::parse(bytes) else {
            // Servers often print their log to standard output by mistake.
            tracing::debug!(bytes = bytes.len(), "a line from the server is not JSON-RPC");
            (self.reporter)(&escape_line(masked.as_deref().unwrap_or(bytes)));
            let id = message::id_of_broken_response(bytes)?;
            let refusal = invalid(Side::Server, "it is not valid JSON");
            return Some(self.fail_requests(Some(&id), &refusal).into());
        };

        // A secret that is written with JSON escapes is not found in the raw bytes.
        if let Some(mask) = &self.mask
            && (masked.is_some() || has_optional_escapes(bytes))
        {
            let masked = json::mask_values(&String::from_utf8_lossy(bytes), &**mask);
            let line = Line::parse(masked.as_bytes())?;
            let forwarded = self.forward_to_client(masked.as_bytes(), &line)?;
            return Some(forwarded.into_owned().into());
        }
        self.forward_to_client(bytes, &line)
    }

    /// Forwards queued lines until one needs a refresh, and hands out the gate's own lines.
    pub fn resume(&mut self) -> Output<'static> {
        if let Some(refresh) = self.refresh.take_if(|refresh| refresh.deadline <= Instant::now()) {
            tracing::debug!(kind = %refresh.listed.kind, "the server did not list in time");
            self.up_to_date.insert(refresh.listed.kind);
        }

        let mut output = Output::default();
        while self.refresh.is_none()
            && let Some(bytes) = self.queue.pop_front()
        {
            let Some(line) = Line::parse(&bytes) else { continue };
            if let Some((listed, call)) = self.stale_use(&line) {
                self.start_refresh(listed, call);
                self.queue.push_front(bytes);
                break;
            }
            let Output { to_client, to_server } = self.forward_to_server(&bytes, &line);
            output.to_client.extend(to_client.into_iter().map(|line| line.into_owned().into()));
            output.to_server.extend(to_server.into_iter().map(|line| line.into_owned().into()));
            self.queued_bytes -= bytes.len();
        }
        output.to_server.extend(self.outbox.drain(..).map(Cow::from));
        output
    }

    /// Returns an error line for every pending or queued request. Call it when the server has gone.
    pub fn abandon(&mut self, refusal: &Refusal) -> Vec<u8> {
        let mut errors = self.fail_requests(None, refusal);
        for bytes in std::mem::take(&mut self.queue) {
            for id in message::messages_in(&bytes).iter().filter_map(Message::request_id) {
                errors.extend(message::error_line(Some(id), refusal));
            }
        }
        self.queued_bytes = 0;
        errors
    }

    /// When [`resume`](Self::resume) should next be called, or `None` if nothing is waiting.
    pub(super) fn next_resume(&self) -> Option<Instant> {
        if !self.outbox.is_empty() {
            return Some(Instant::now());
        }
        if self.queue.is_empty() {
            return None;
        }
        Some(self.refresh.as_ref().map_or_else(Instant::now, |refresh| refresh.deadline))
    }

    /// Whether the client is still owed a response.
    pub(super) fn owes_response(&self) -> bool {
        self.next_resume().is_some() || self.pending.expects_response()
    }

    /// Reports the refusal of a whole line, and returns the error response to it.
    pub(super) fn refuse_client_line(
        &self,
        id: Option<&str>,
        refusal: &Refusal,
    ) -> Output<'static> {
        self.report_refusal(None, refusal);
        Output { to_client: vec![message::error_line(id, refusal).into()], to_server: Vec::new() }
    }

    /// Fails the request whose response was unusable, and returns the error lines for the client.
    /// If the response's `id` is not known, every request fails.
    pub(super) fn fail_requests(&mut self, id: Option<&str>, refusal: &Refusal) -> Vec<u8> {
        let id = id.map(RequestId::from_json);
        let is_affected = |refresh: &mut Refresh| id.as_ref().is_none_or(|id| *id == refresh.id);
        if let Some(refresh) = self.refresh.take_if(is_affected) {
            self.up_to_date.insert(refresh.listed.kind);
        }
        self.pending.fail(id.as_ref(), refusal)
    }

    /// Tells the user of a refusal. Its cause names the reason, and quotes no parameter or result.
    pub(super) fn report_refusal(&self, method: Option<&str>, refusal: &Refusal) {
        tracing::debug!(method, code = %refusal.code(), cause = refusal.cause(), "refused a message");
        (self.reporter)(&refusal.to_string());
    }

    /// Passes on the messages of `line` that are allowed, and answers the others with errors.
    fn forward_to_server<'a>(&mut self, bytes: &'a [u8], line: &Line<'_>) -> Output<'a> {
        let mut allowed = Vec::new();
        let mut errors = Vec::new();
        for message in &line.messages {
            if let Err(refusal) = self.check_client_message(message) {
                self.report_refusal(message.method.as_deref(), &refusal);
                if let Some(id) = message.request_id() {
                    errors.push(message::error_response(Some(id), &refusal));
                }
            } else {
                tracing::trace!(method = message.method, "passing a message to the server");
                allowed.push(message.text);
            }
        }

        let mut output = Output::default();
        if allowed.len() == line.messages.len() {
            output.to_server.push(bytes.into());
        } else {
            output.to_server.extend(line.rebuild(&allowed).map(Cow::from));
            output.to_client.extend(line.rebuild(&errors).map(Cow::from));
        }
        output
    }

    /// Refuses a message that must not reach the server, and records one that may.
    fn check_client_message(&mut self, message: &Message<'_>) -> Result<(), Refusal> {
        if let Some(problem) = message.ambiguity() {
            return Err(invalid(Side::Client, problem));
        }
        if let Some(listed) = ListedKind::used_by(message) {
            self.pins.check_use(listed.kind, &message.params())?;
        }
        self.pending.record(message)
    }

    /// The line that the client gets in place of `line`. It is `bytes` if no message has changed.
    fn forward_to_client<'a>(&mut self, bytes: &'a [u8], line: &Line<'_>) -> Option<Cow<'a, [u8]>> {
        let mut messages = Vec::new();
        for message in &line.messages {
            messages.extend(self.filter_server_message(message));
        }
        let is_unchanged = messages.len() == line.messages.len()
            && messages.iter().all(|message| matches!(message, Cow::Borrowed(_)));
        if is_unchanged { Some(bytes.into()) } else { line.rebuild(&messages).map(Cow::from) }
    }

    /// What the client gets in place of `message`, if anything. It is borrowed if it is unchanged.
    fn filter_server_message<'a>(&mut self, message: &Message<'a>) -> Option<Cow<'a, str>> {
        let ambiguity = message.ambiguity();
        let result = message.members.non_null("result");
        let id = message.response_id().map(RequestId::from_json);
        if let Some(refresh) = self.refresh.take_if(|refresh| id.as_ref() == Some(&refresh.id)) {
            self.continue_refresh(refresh, if ambiguity.is_none() { result } else { None });
            return None;
        }

        let request = id.and_then(|id| self.pending.take(&id, result));
        let request_kind = request.as_ref().map(|request| request.kind);
        let rewritten = match (ambiguity, result) {
            (Some(problem), _) => Err(invalid(Side::Server, problem)),
            (None, Some(result)) => self.filter_result(request_kind, result).map(|filtered| {
                filtered.map(|filtered| json::replace_slice(message.text, result, &filtered))
            }),
            (None, None) => Ok(None),
        };

        match rewritten {
            Ok(Some(rewritten)) => Some(rewritten.into()),
            Ok(None) => {
                if let Some(listed) = ListedKind::changed_by(message) {
                    tracing::debug!(kind = %listed.kind, "the server says that its list has changed");
                    self.up_to_date.remove(&listed.kind);
                }
                tracing::trace!(method = message.method, "passing a message to the client");
                Some(message.text.into())
            }
            Err(refusal) => {
                self.report_refusal(message.method.as_deref(), &refusal);
                // Whichever side is waiting for this message gets an error instead.
                if let Some(id) = message.request_id()
                    && self.outbox.len() < MAX_OUTBOX
                {
                    self.outbox.push(message::error_line(Some(id), &refusal));
                }
                request.map(|request| message::error_response(Some(&request.id), &refusal).into())
            }
        }
    }

    /// Checks the result of a request against the pins. If anything in it is withheld, it returns
    /// the result without that. `request` is `None` for a response that matches no request.
    fn filter_result(
        &mut self,
        request: Option<RequestKind>,
        result: &str,
    ) -> Result<Option<String>, Refusal> {
        match request {
            Some(RequestKind::ServerInfo) => self.pins.filter_server_info(result),
            Some(RequestKind::Listing(listed, position)) => {
                let filtered = self.pins.filter_listing(listed, position, result)?;
                if Object::parse(result).is_some_and(|result| next_cursor(&result).is_none()) {
                    self.up_to_date.insert(listed.kind);
                }
                Ok(filtered)
            }
            // A client could match it to a request that has not reached us yet, or by a looser rule.
            None if has_pinned_keys(result) => {
                Err(invalid(Side::Server, "it is a listing that nobody asked for"))
            }
            Some(RequestKind::Subscription | RequestKind::Other) | None => Ok(None),
        }
    }

    /// The first message in `line` that uses a kind whose listing is not up to date, and that kind.
    fn stale_use<'l, 'm>(&self, line: &'l Line<'m>) -> Option<(ListedKind, &'l Message<'m>)> {
        for message in &line.messages {
            if let Some(listed) = ListedKind::used_by(message)
                && !self.up_to_date.contains(&listed.kind)
            {
                return Some((listed, message));
            }
        }
        None
    }

    fn start_refresh(&mut self, listed: ListedKind, call: &Message<'_>) {
        tracing::debug!(method = listed.list_method, "fetching the listing before a call");
        let meta = protocol_meta(call);
        let id = self.request_page(listed, meta.as_deref(), None);
        let deadline = Instant::now() + REFRESH_TIMEOUT;
        self.refresh = Some(Refresh { listed, id, meta, pages_received: 0, deadline });
    }

    /// Records a page of the refresh, and asks for the next if there is one. `result` is `None` if
    /// the server answered with an error, or ambiguously.
    fn continue_refresh(&mut self, mut refresh: Refresh, result: Option<&str>) {
        let position =
            if refresh.pages_received == 0 { PagePosition::First } else { PagePosition::Later };
        let mut cursor = None;
        if let Some(result) = result {
            match self.pins.filter_listing(refresh.listed, position, result) {
                Ok(_) => cursor = Object::parse(result).and_then(|result| next_cursor(&result)),
                Err(refusal) => self.report_refusal(Some(refresh.listed.list_method), &refusal),
            }
        }

        if cursor.is_none() || refresh.pages_received >= MAX_REFRESH_PAGES {
            self.up_to_date.insert(refresh.listed.kind);
            return;
        }
        refresh.pages_received += 1;
        refresh.id = self.request_page(refresh.listed, refresh.meta.as_deref(), cursor);
        self.refresh = Some(refresh);
    }

    /// Puts a request for one page in the outbox, and returns its id.
    fn request_page(
        &mut self,
        listed: ListedKind,
        meta: Option<&str>,
        cursor: Option<&str>,
    ) -> RequestId {
        let mut params = Object::default();
        if let Some(meta) = meta {
            params.members.push(("_meta".into(), meta));
        }
        if let Some(cursor) = cursor {
            params.members.push(("cursor".into(), cursor));
        }

        self.requests_sent += 1;
        let id = format!("\"airlock-{}\"", self.requests_sent);
        let method = listed.list_method;
        let request =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        self.outbox.push((request + "\n").into());
        RequestId::from_json(&id)
    }
}

/// The part of a call's `_meta` that belongs in every request, such as the protocol's version.
fn protocol_meta(call: &Message<'_>) -> Option<String> {
    let mut meta = call.params().object("_meta");
    meta.members
        .retain(|(key, _)| key.starts_with("io.modelcontextprotocol/") && !key.contains("task"));
    let text = meta.to_string();
    if meta.members.is_empty() || json::ambiguity(&text).is_some() {
        return None;
    }
    Some(text)
}

/// Whether JSON text has an escape that may stand for an ordinary character.
fn has_optional_escapes(json: &[u8]) -> bool {
    [b"\\u", b"\\/"].iter().any(|escape| memchr::memmem::find(json, *escape).is_some())
}
