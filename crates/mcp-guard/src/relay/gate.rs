//! Decides what becomes of each line. It touches no stream.
//!
//! A client may call a tool from a listing that it cached. So before the first call of a kind, and
//! after the server says that its list has changed, the relay asks for the listing itself. The
//! client's later requests wait behind that call, and its responses do not.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use pins_tofu::Kind;
use records::Refusal;

use super::message::{self, Id, LISTED, Line, Message, invalid};
use super::pinning::{Pinning, has_pinned_keys, next_cursor};
use super::{Mask, Reporter};
use crate::json::{self, Object};

/// After this long, or this many pages, a call is judged by the pins as they stand.
const LISTING_TIME: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 1000;
const MAX_PENDING: usize = 100_000;

/// The lines to write.
#[derive(Debug, Default)]
pub(super) struct Output<'a> {
    pub(super) to_client: Vec<Cow<'a, [u8]>>,
    pub(super) to_server: Vec<Cow<'a, [u8]>>,
}

/// A request of the client's that has not been answered.
struct Pending {
    /// As the client wrote it.
    id: String,
    asks: Asks,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Asks {
    Listing {
        kind: Kind,
        is_first: bool,
    },
    Description,
    /// For a stream that lasts as long as the client does.
    Subscription,
    Other,
}

/// A listing that the relay has asked for.
struct OwnListing {
    kind: Kind,
    id: Id,
    /// What the protocol's latest revision wants in every request.
    meta: String,
    pages: usize,
    deadline: Instant,
}

pub(super) struct Gate {
    pinning: Pinning,
    mask: Option<Mask>,
    reporter: Reporter,
    pending: HashMap<Id, Vec<Pending>>,
    /// The kinds whose listing has been seen to its end, and has not changed since.
    current: BTreeSet<Kind>,
    own: Option<OwnListing>,
    own_requests: u64,
    /// The client's lines that wait for a listing, and their size in all.
    waiting: (VecDeque<Vec<u8>>, usize),
    /// The relay's own lines for the server.
    outbox: Vec<Vec<u8>>,
}

impl Gate {
    pub(super) fn new(pinning: Pinning, mask: Option<Mask>, reporter: Reporter) -> Self {
        let (pending, current, waiting, outbox) = Default::default();
        Self {
            pinning,
            mask,
            reporter,
            pending,
            current,
            own: None,
            own_requests: 0,
            waiting,
            outbox,
        }
    }

    pub(super) fn client_said<'a>(&mut self, bytes: &'a [u8]) -> Output<'a> {
        let Some(line) = Line::parse(bytes) else {
            return self.refuse_client(None, &invalid("client", "it is not JSON-RPC"));
        };
        let is_request = line.messages.iter().any(|message| message.method.is_some());
        if !(is_request && (!self.waiting.0.is_empty() || self.listing_needed(&line).is_some())) {
            return self.pass_on(bytes, &line);
        } else if self.waiting.1 + bytes.len() > 2 * crate::MAX_MESSAGE {
            let id = line.messages.first().and_then(Message::id);
            return self.refuse_client(id, &message::too_large("client"));
        }
        self.waiting.0.push_back(bytes.into());
        self.waiting.1 += bytes.len();
        self.resume()
    }

    pub(super) fn refuse_client(&self, id: Option<&str>, refusal: &Refusal) -> Output<'static> {
        (self.reporter)(&refusal.to_string());
        Output {
            to_client: vec![(message::error(id, refusal) + "\n").into_bytes().into()],
            ..Output::default()
        }
    }

    /// Whether [`resume`](Self::resume) may have something to write, and if it waits, until when.
    pub(super) fn backlog(&self) -> Option<Instant> {
        let own = self.own.as_ref().filter(|_| self.outbox.is_empty()).map(|own| own.deadline);
        (!(self.waiting.0.is_empty() && self.outbox.is_empty()))
            .then(|| own.unwrap_or_else(Instant::now))
    }

    /// Writes what has been waiting, as far as it can.
    pub(super) fn resume(&mut self) -> Output<'static> {
        if let Some(own) = self.own.take_if(|own| own.deadline <= Instant::now()) {
            self.current.insert(own.kind);
        }
        let mut output = Output::default();
        while let Some(bytes) = self.waiting.0.pop_front_if(|_| self.own.is_none()) {
            let Some(line) = Line::parse(&bytes) else { continue };
            if let Some((kind, meta)) = self.listing_needed(&line) {
                let deadline = Instant::now() + LISTING_TIME;
                self.ask(OwnListing { kind, id: Id::of(""), meta, pages: 0, deadline }, None);
                self.waiting.0.push_front(bytes);
                break;
            }
            let Output { to_client, to_server } = self.pass_on(&bytes, &line);
            output.to_client.extend(to_client.into_iter().map(|line| line.into_owned().into()));
            output.to_server.extend(to_server.into_iter().map(|line| line.into_owned().into()));
            self.waiting.1 -= bytes.len();
        }
        output.to_server.extend(self.outbox.drain(..).map(Cow::from));
        output
    }

    /// Returns what the client gets. What the server gets waits for [`resume`](Self::resume).
    pub(super) fn server_said<'a>(&mut self, bytes: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let masked = self.mask.as_ref().and_then(|mask| mask(bytes));
        let Some(line) = Line::parse(bytes) else {
            (self.reporter)(&super::diagnostic(masked.as_deref().unwrap_or(bytes)));
            let id = message::id_of_broken_response(bytes)?;
            return Some(self.fail(Some(&id), &invalid("server", "it is not valid JSON")).into());
        };
        // JSON has more than one spelling of any character.
        let is_respelled =
            || [b"\\u", b"\\/"].iter().any(|it| memchr::memmem::find(bytes, *it).is_some());
        match self.mask.as_ref().filter(|_| masked.is_some() || is_respelled()) {
            None => self.bring_back(bytes, &line),
            Some(mask) => {
                let masked = json::masked(&String::from_utf8_lossy(bytes), &**mask);
                let line = Line::parse(masked.as_bytes())?;
                self.bring_back(masked.as_bytes(), &line).map(|line| line.into_owned().into())
            }
        }
    }

    /// Fails the request with this id, or every request if there is none to be had.
    pub(super) fn fail(&mut self, id: Option<&str>, refusal: &Refusal) -> Vec<u8> {
        let id = id.map(Id::of);
        if let Some(own) = self.own.take_if(|own| id.as_ref().is_none_or(|id| *id == own.id)) {
            self.current.insert(own.kind);
        }
        let failed =
            self.pending.extract_if(|pending, _| id.as_ref().is_none_or(|id| id == pending));
        let errors =
            failed.flat_map(|(_, all)| all).map(|it| message::error(Some(&it.id), refusal) + "\n");
        errors.collect::<String>().into()
    }

    /// Fails all that is pending or waiting, because the server has gone.
    pub(super) fn abandon(&mut self, refusal: &Refusal) -> Vec<u8> {
        let mut errors = self.fail(None, refusal);
        for bytes in std::mem::take(&mut self.waiting).0 {
            let messages = Line::parse(&bytes).into_iter().flat_map(|line| line.messages);
            let ids = messages.filter_map(|message| message.request_id());
            errors
                .extend(ids.flat_map(|id| (message::error(Some(id), refusal) + "\n").into_bytes()));
        }
        errors
    }

    /// Whether the client is still owed an answer that will come.
    pub(super) fn is_busy(&self) -> bool {
        self.backlog().is_some()
            || self.pending.values().flatten().any(|it| it.asks != Asks::Subscription)
    }

    fn listing_needed(&self, line: &Line<'_>) -> Option<(Kind, String)> {
        line.messages.iter().find_map(|message| {
            let kind = kind_used_by(message).filter(|kind| !self.current.contains(kind))?;
            let mut meta = message.members.object("params").object("_meta");
            meta.0.retain(|(key, _)| {
                key.starts_with("io.modelcontextprotocol/") && !key.contains("task")
            });
            let meta = Some(meta.to_string()).filter(|meta| json::ambiguity(meta).is_none());
            Some((kind, meta.unwrap_or("{}".into())))
        })
    }

    fn ask(&mut self, own: OwnListing, cursor: Option<&str>) {
        self.own_requests += 1;
        let id = format!("\"airlock-{}\"", self.own_requests);
        let params = [("_meta", Some(&*own.meta).filter(|meta| *meta != "{}")), ("cursor", cursor)];
        let params = Object(
            params.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect(),
        );
        let method =
            LISTED.iter().find(|listed| listed.0 == own.kind).map_or("", |listed| listed.1);
        let request =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#);
        self.outbox.push((request + "\n").into());
        self.own = Some(OwnListing { id: Id::of(&id), ..own });
    }

    fn pass_on<'a>(&mut self, bytes: &'a [u8], line: &Line<'_>) -> Output<'a> {
        let (mut passed, mut errors) = (Vec::new(), Vec::new());
        for message in &line.messages {
            match self.admit(message) {
                Ok(()) => passed.push(message.text),
                Err(refusal) => {
                    (self.reporter)(&refusal.to_string());
                    errors
                        .extend(message.request_id().map(|id| message::error(Some(id), &refusal)));
                }
            }
        }
        let to_server = if passed.len() == line.messages.len() {
            Some(bytes.into())
        } else {
            line.with(&passed).map(Cow::from)
        };
        Output {
            to_client: line.with(&errors).into_iter().map(Cow::from).collect(),
            to_server: to_server.into_iter().collect(),
        }
    }

    fn admit(&mut self, message: &Message<'_>) -> Result<(), Refusal> {
        message.ambiguity().map_or(Ok(()), |problem| Err(invalid("client", problem)))?;
        let params = || message.members.object("params");
        kind_used_by(message).map(|kind| self.pinning.admit(kind, &params())).transpose()?;
        let asks = match message.method.as_deref().unwrap_or_default() {
            "initialize" | "server/discover" => Asks::Description,
            "subscriptions/listen" => Asks::Subscription,
            // It may never be answered. If it is, the answer is one that nobody asked for.
            "notifications/cancelled" => {
                params().get("requestId").map(|id| self.pending.remove(&Id::of(id)));
                Asks::Other
            }
            method => {
                LISTED.iter().find(|listed| listed.1 == method).map_or(Asks::Other, |listed| {
                    Asks::Listing { kind: listed.0, is_first: params().value("cursor").is_none() }
                })
            }
        };
        match message.request_id() {
            Some(_) if self.pending.len() >= MAX_PENDING => {
                let cause = format!("{MAX_PENDING} requests are waiting for the server");
                return Err(Refusal::new(
                    records::Code::LimitExceeded,
                    cause,
                    "Wait for some to end.",
                ));
            }
            Some(id) => {
                self.pending.entry(Id::of(id)).or_default().push(Pending { id: id.into(), asks })
            }
            None => {}
        }
        Ok(())
    }

    fn bring_back<'a>(&mut self, bytes: &'a [u8], line: &Line<'_>) -> Option<Cow<'a, [u8]>> {
        let messages: Vec<_> =
            line.messages.iter().filter_map(|message| self.judge(message)).collect();
        let is_same = messages.len() == line.messages.len()
            && messages.iter().all(|it| matches!(it, Cow::Borrowed(_)));
        if is_same { Some(bytes.into()) } else { line.with(&messages).map(Cow::from) }
    }

    /// What the client gets in a message's place.
    fn judge<'a>(&mut self, message: &Message<'a>) -> Option<Cow<'a, str>> {
        let ambiguity = message.ambiguity().map(|problem| invalid("server", problem));
        let result = message.members.value("result");
        let id = message.response_id().map(Id::of);
        if let Some(own) = self.own.take_if(|own| id.as_ref() == Some(&own.id)) {
            self.take_own_page(own, result.filter(|_| ambiguity.is_none()));
            return None;
        }
        let pending = id.and_then(|id| self.take_pending(&id, result));
        let changed = match (ambiguity, pending.as_ref().map(|it| it.asks), result) {
            (Some(refusal), ..) => Err(refusal),
            (None, Some(Asks::Description), Some(result)) => self.pinning.description(result),
            (None, Some(Asks::Listing { kind, is_first }), Some(result)) => {
                self.take_page(kind, is_first, result)
            }
            // A client could match it to a request that has not reached us yet, or by a looser rule.
            (None, None, Some(result)) if has_pinned_keys(result) => {
                Err(invalid("server", "it is a listing that nobody asked for"))
            }
            _ => Ok(None),
        };
        match (changed, result) {
            (Ok(Some(changed)), Some(result)) => {
                Some(json::replace(message.text, result, &changed).into())
            }
            (Ok(_), _) => {
                let list = message.method.as_deref().and_then(|it| {
                    it.strip_prefix("notifications/")?.strip_suffix("/list_changed")
                });
                self.current
                    .retain(|kind| !LISTED.iter().any(|it| it.0 == *kind && Some(it.2) == list));
                Some(message.text.into())
            }
            (Err(refusal), _) => {
                (self.reporter)(&refusal.to_string());
                let answer = message.request_id().filter(|_| self.outbox.len() < MAX_PAGES);
                self.outbox
                    .extend(answer.map(|id| (message::error(Some(id), &refusal) + "\n").into()));
                pending.map(|pending| message::error(Some(&pending.id), &refusal).into())
            }
        }
    }

    /// A client that has used one id twice gets the stricter reading of each answer.
    fn take_pending(&mut self, id: &Id, result: Option<&str>) -> Option<Pending> {
        let all = self.pending.get_mut(id)?;
        let is_pinned = all.len() > 1 && result.is_some_and(has_pinned_keys);
        let fits =
            |it: &Pending| is_pinned == matches!(it.asks, Asks::Listing { .. } | Asks::Description);
        let taken = all.remove(all.iter().position(fits).unwrap_or(0));
        all.is_empty().then(|| self.pending.remove(id));
        Some(taken)
    }

    fn take_page(
        &mut self,
        kind: Kind,
        is_first: bool,
        result: &str,
    ) -> Result<Option<String>, Refusal> {
        let changed = self.pinning.listing(kind, is_first, result)?;
        if Object::parse(result).is_some_and(|result| next_cursor(&result).is_none()) {
            self.current.insert(kind);
        }
        Ok(changed)
    }

    fn take_own_page(&mut self, own: OwnListing, result: Option<&str>) {
        let taken = result
            .map(|result| self.pinning.listing(own.kind, own.pages == 0, result).map(|_| result));
        let result = taken.and_then(|taken| {
            taken.inspect_err(|refusal| (self.reporter)(&refusal.to_string())).ok()
        });
        match result.and_then(Object::parse).and_then(|result| next_cursor(&result)) {
            Some(cursor) if own.pages < MAX_PAGES => {
                self.ask(OwnListing { pages: own.pages + 1, ..own }, Some(cursor))
            }
            _ => _ = self.current.insert(own.kind),
        }
    }
}

fn kind_used_by(message: &Message<'_>) -> Option<Kind> {
    LISTED.iter().find(|listed| Some(listed.3) == message.method.as_deref()).map(|listed| listed.0)
}
