//! One session's requests, from when they are made until they are answered or withdrawn.

use std::fmt;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use records::{Code, Refusal};
use session_shim::Notice;

use super::limits::{Quota, RateLimit};
use super::listing::{PendingRequest, Question, RequestId, RequestKind, WantedGrant};
use super::ticket::{Outcome, Ticket, Waiting, refused};
use crate::secrets::TextMask;

/// For how long a grant that the user has refused is refused again without asking them.
const REFUSAL_MEMORY: Duration = Duration::from_secs(600);
const NOTICES_PER_MINUTE: usize = 6;

/// The requests of one session.
pub(crate) struct Requests {
    state: Mutex<State>,
    mask: TextMask,
    notify: Arc<dyn Fn(Notice) + Send + Sync>,
}

struct State {
    entries: Vec<Entry>,
    followers: Vec<Arc<FollowerEnd>>,
    refused: Vec<(WantedGrant, Instant)>,
    asks: Quota,
    connections: Quota,
    single_calls: Quota,
    notices: RateLimit,
}

struct Entry {
    listing: PendingRequest,
    question: Arc<Question>,
    outcome: Arc<Outcome>,
    /// Closing it wakes the threads that wait for the outcome.
    _done: PipeWriter,
    waiters: usize,
}

/// Where requests come from. Each source has a [`Quota`] of its own.
#[derive(PartialEq, Eq)]
enum Source {
    Ask,
    Connection,
    SingleCall,
}

impl From<RequestKind> for Source {
    fn from(kind: RequestKind) -> Self {
        match kind {
            RequestKind::Host | RequestKind::Read | RequestKind::Write => Self::Ask,
            RequestKind::Connection => Self::Connection,
            RequestKind::Request | RequestKind::Call => Self::SingleCall,
        }
    }
}

/// One `airlock pending --follow`. It stops following when this is dropped.
pub(crate) struct Follower<'a> {
    requests: &'a Requests,
    end: Arc<FollowerEnd>,
    /// It is readable when the requests have changed.
    pub(crate) changes: PipeReader,
}

struct FollowerEnd {
    wake: PipeWriter,
    /// Whether a user sits at it, and so can answer.
    is_attended: bool,
}

impl Requests {
    pub(crate) fn new(mask: TextMask, notify: Arc<dyn Fn(Notice) + Send + Sync>) -> Arc<Self> {
        let state = State {
            entries: Vec::new(),
            followers: Vec::new(),
            refused: Vec::new(),
            asks: Quota::new(8, 12),
            connections: Quota::new(16, 60),
            single_calls: Quota::new(16, 60),
            notices: RateLimit::per_minute(NOTICES_PER_MINUTE),
        };
        Arc::new(Self { state: Mutex::new(state), mask, notify })
    }

    /// Puts a question to the user. One for a grant that is waiting already joins that request.
    pub(crate) fn submit(self: &Arc<Self>, question: Question) -> Result<Ticket, Refusal> {
        let now = Instant::now();
        let listing = question.listing(RequestId::new()?, |text| self.masked(text));
        let mut state = self.state();
        if let Some(grant) = &question.grant {
            if state.was_refused(grant, now) {
                return Err(refused("the user has refused that a short while ago"));
            }
            let is_same = |entry: &&mut Entry| entry.question.grant.as_ref() == Some(grant);
            if let Some(entry) = state.entries.iter_mut().find(is_same) {
                entry.waiters += 1;
                return Ok(Ticket::new(self.clone(), entry.outcome.clone()));
            }
        }
        state.admit(question.kind, now)?;

        let (done, writer) = io::pipe().map_err(Refusal::io("open a pipe"))?;
        let outcome = Arc::new(Outcome::new(listing.id.clone(), done));
        // The notice has none of the sandbox's words. A connection on hold has a notice of its own.
        let text = format!(
            "the agent asks to {} ({}). Answer with `airlock pending --follow`.",
            listing.kind.action(),
            listing.id
        );
        let is_printed = listing.kind.is_single();
        let is_announced = listing.kind != RequestKind::Connection && state.notices.admit(now);

        let question = Arc::new(question);
        let entry =
            Entry { listing, question, outcome: outcome.clone(), _done: writer, waiters: 1 };
        state.entries.push(entry);
        state.wake_followers();
        drop(state);
        if is_announced {
            (self.notify)(Notice { text, is_printed });
        }
        Ok(Ticket::new(self.clone(), outcome))
    }

    /// Whether the user has refused `grant` a short while ago.
    pub(crate) fn was_refused(&self, grant: &WantedGrant) -> bool {
        self.state().was_refused(grant, Instant::now())
    }

    /// The requests, the oldest first.
    pub(crate) fn list(&self) -> Vec<PendingRequest> {
        self.state().entries.iter().map(|entry| entry.listing.clone()).collect()
    }

    pub(crate) fn find(&self, id: &RequestId) -> Result<(PendingRequest, Arc<Question>), Refusal> {
        let state = self.state();
        let entry = state.entries.iter().find(|entry| entry.listing.id == *id);
        let entry = entry.ok_or_else(|| no_such_request(id))?;
        Ok((entry.listing.clone(), entry.question.clone()))
    }

    /// A request's whole body, with the session's secrets masked.
    pub(crate) fn body_of(&self, id: &RequestId) -> Result<Vec<u8>, Refusal> {
        let (_, question) = self.find(id)?;
        Ok(self.masked((*question.body).as_ref()))
    }

    /// Lets one call go ahead.
    pub(crate) fn approve(&self, id: &RequestId) -> Result<(), Refusal> {
        let answered = self.answer(|entry| entry.listing.id == *id, &Ok(()));
        if answered.is_empty() { Err(no_such_request(id)) } else { Ok(()) }
    }

    pub(crate) fn refuse(&self, id: &RequestId) -> Result<(), Refusal> {
        let no = Err(refused("the user has refused the request"));
        let mut answered = self.answer(|entry| entry.listing.id == *id, &no);
        let question = answered.pop().ok_or_else(|| no_such_request(id))?;
        self.state().refused.extend(question.grant.clone().map(|grant| (grant, Instant::now())));
        Ok(())
    }

    /// Gives `answer` to each request for a grant that `is_settled`.
    pub(crate) fn settle(
        &self,
        is_settled: impl Fn(&WantedGrant) -> bool,
        answer: &Result<(), Refusal>,
    ) {
        self.answer(|entry| entry.question.grant.as_ref().is_some_and(&is_settled), answer);
    }

    /// Refuses all that waits, because the session is ending.
    pub(crate) fn close(&self) {
        self.answer(|_| true, &Err(refused("the session ended before the user answered")));
    }

    pub(crate) fn follow(&self, attendance: Attendance) -> io::Result<Follower<'_>> {
        let (changes, wake) = io::pipe()?;
        rustix::io::ioctl_fionbio(&wake, true)?;
        let end = Arc::new(FollowerEnd { wake, is_attended: attendance == Attendance::Attended });
        self.state().followers.push(end.clone());
        Ok(Follower { requests: self, end, changes })
    }

    fn answer(
        &self,
        is_chosen: impl Fn(&Entry) -> bool,
        answer: &Result<(), Refusal>,
    ) -> Vec<Arc<Question>> {
        let mut state = self.state();
        let mut answered = Vec::new();
        for entry in state.entries.extract_if(.., |entry| is_chosen(entry)) {
            entry.outcome.set(answer.clone());
            answered.push(entry.question);
        }
        if !answered.is_empty() {
            state.wake_followers();
        }
        answered
    }

    fn masked(&self, text: &[u8]) -> Vec<u8> {
        self.mask.mask_if_found(text).unwrap_or_else(|| text.to_vec())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether a user sits at a follower.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Attendance {
    /// It is on a terminal, where one key answers.
    Attended,
    /// It only prints.
    Unattended,
}

impl Waiting for Requests {
    fn is_attended(&self) -> bool {
        self.state().followers.iter().any(|follower| follower.is_attended)
    }

    fn leave(&self, id: &RequestId) {
        let mut state = self.state();
        let Some(entry) = state.entries.iter_mut().find(|it| it.listing.id == *id) else { return };
        entry.waiters -= 1;
        if entry.waiters == 0 {
            state.entries.retain(|entry| entry.waiters > 0);
            state.wake_followers();
        }
    }
}

impl State {
    fn was_refused(&mut self, grant: &WantedGrant, now: Instant) -> bool {
        self.refused.retain(|(_, time)| now.saturating_duration_since(*time) < REFUSAL_MEMORY);
        self.refused.iter().any(|(refused, _)| refused == grant)
    }

    fn admit(&mut self, kind: RequestKind, now: Instant) -> Result<(), Refusal> {
        let source = Source::from(kind);
        let waiting = self.entries.iter().filter(|it| source == it.listing.kind.into()).count();
        let quota = match source {
            Source::Ask => &mut self.asks,
            Source::Connection => &mut self.connections,
            Source::SingleCall => &mut self.single_calls,
        };
        quota.admit(waiting, now).map_err(|cause| {
            Refusal::new(Code::RequestRefused, cause, "Wait for those, and ask for less.")
        })
    }

    fn wake_followers(&self) {
        for follower in &self.followers {
            // A pipe that is full will wake its reader anyway.
            if let Err(error) = (&follower.wake).write_all(b".") {
                tracing::trace!(%error, "did not wake a follower");
            }
        }
    }
}

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        self.requests.state().followers.retain(|other| !Arc::ptr_eq(other, &self.end));
    }
}

impl fmt::Debug for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Requests").finish_non_exhaustive()
    }
}

pub(crate) fn no_such_request(id: &RequestId) -> Refusal {
    let cause = format!("{id} is not waiting: it was answered or withdrawn, or its time ran out");
    Refusal::new(Code::SessionInvalid, cause, "`airlock pending` lists what is waiting.")
}
