//! Waits for the answer to one request.

use std::io::PipeReader;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use records::{Code, Refusal};
use rustix::event::{PollFd, PollFlags, Timespec};
use tokio::sync::watch;

use super::listing::RequestId;

/// How long a request waits. It is below the two minutes that agents give a command by default, so
/// that the agent gets to read why it ended.
const WAIT: Duration = Duration::from_secs(90);
/// How long it waits while the user follows the requests on a terminal.
const ATTENDED_WAIT: Duration = Duration::from_secs(600);

/// The queue that a request is in.
pub(super) trait Waiting: Send + Sync {
    /// Whether a user is there to answer.
    fn is_attended(&self) -> bool;
    /// One of those who wait for a request has stopped. With the last, it is withdrawn.
    fn leave(&self, id: &RequestId);
}

/// A request's answer, for threads and for tasks.
pub(super) struct Outcome {
    id: RequestId,
    answer: watch::Sender<Option<Result<(), Refusal>>>,
    /// It is readable once there is an answer.
    done: PipeReader,
}

impl Outcome {
    pub(super) fn new(id: RequestId, done: PipeReader) -> Self {
        Self { id, answer: watch::Sender::new(None), done }
    }

    pub(super) fn set(&self, answer: Result<(), Refusal>) {
        self.answer.send_replace(Some(answer));
    }
}

/// One caller's place among those who wait for a request. Dropping it gives that up.
pub(crate) struct Ticket {
    queue: Arc<dyn Waiting>,
    outcome: Arc<Outcome>,
    since: Instant,
    /// The caller's own limit on the wait.
    pub(crate) timeout: Option<Duration>,
}

impl Ticket {
    pub(super) fn new(queue: Arc<dyn Waiting>, outcome: Arc<Outcome>) -> Self {
        Self { queue, outcome, since: Instant::now(), timeout: None }
    }

    pub(crate) fn id(&self) -> &RequestId {
        &self.outcome.id
    }

    /// The answer, or else how long to wait for it before looking again. Once the time is over, the
    /// answer is a refusal.
    pub(crate) fn poll(&self) -> Progress {
        if let Some(answer) = self.outcome.answer.borrow().clone() {
            return Progress::Over(answer);
        }
        let waited = self.since.elapsed();
        let mut limit = WAIT;
        if waited >= WAIT && self.queue.is_attended() {
            limit = ATTENDED_WAIT;
        }
        limit = limit.min(self.timeout.unwrap_or(limit));
        if waited >= limit {
            let cause = format!("nobody answered within {} s", waited.as_secs());
            return Progress::Over(Err(refused(&cause)));
        }
        Progress::Waiting((limit - waited).min(WAIT))
    }

    /// It is readable once the user has answered.
    pub(crate) fn descriptor(&self) -> BorrowedFd<'_> {
        self.outcome.done.as_fd()
    }

    /// Waits for the answer, unless `client` hangs up or sends anything first.
    pub(crate) fn wait(&self, client: &impl AsFd) -> Result<(), Refusal> {
        loop {
            let timeout = match self.poll() {
                Progress::Over(answer) => return answer,
                Progress::Waiting(timeout) => Timespec::try_from(timeout).ok(),
            };
            let mut polled = [
                PollFd::new(client, PollFlags::IN),
                PollFd::new(&self.outcome.done, PollFlags::IN),
            ];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, timeout.as_ref()))
                .map_err(Refusal::io("wait for the user"))?;
            let [client, _] = polled;
            if !client.revents().is_empty() {
                return Err(refused("the request was withdrawn"));
            }
        }
    }

    /// Like [`wait`](Self::wait), for a task.
    pub(crate) async fn answer(self) -> Result<(), Refusal> {
        let mut changes = self.outcome.answer.subscribe();
        loop {
            match self.poll() {
                Progress::Over(answer) => return answer,
                Progress::Waiting(timeout) => {
                    let timed_out = tokio::time::timeout(timeout, changes.changed()).await.is_err();
                    tracing::trace!(timed_out, "looking at a request again");
                }
            }
        }
    }

    /// Like [`answer`](Self::answer), for a task that ends the wait itself.
    pub(crate) async fn answer_without_limit(self) -> Result<(), Refusal> {
        let mut changes = self.outcome.answer.subscribe();
        let answer = changes.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        answer.unwrap_or_else(|| Err(refused("the request was withdrawn")))
    }
}

/// How far a request has come.
pub(crate) enum Progress {
    Waiting(Duration),
    Over(Result<(), Refusal>),
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.queue.leave(&self.outcome.id);
    }
}

/// The refusal for a request that has no yes.
pub(crate) fn refused(cause: &str) -> Refusal {
    let remedy = "Do not work round it. Go on without it, or tell the user what you need and why.";
    Refusal::new(Code::RequestRefused, cause, remedy)
}

#[test]
fn a_request_waits_longer_only_while_a_user_is_there() {
    struct Queue(bool);
    impl Waiting for Queue {
        fn is_attended(&self) -> bool {
            self.0
        }
        fn leave(&self, _: &RequestId) {}
    }

    for (is_attended, waited, is_over) in
        [(false, 60, false), (false, 90, true), (true, 500, false), (true, 600, true)]
    {
        let (done, _writer) = std::io::pipe().unwrap();
        let outcome = Arc::new(Outcome::new(RequestId::new().unwrap(), done));
        let mut ticket = Ticket::new(Arc::new(Queue(is_attended)), outcome);
        ticket.since -= Duration::from_secs(waited);
        match ticket.poll() {
            Progress::Over(answer) => {
                assert!(is_over);
                assert_eq!(answer.unwrap_err().code(), Code::RequestRefused);
            }
            Progress::Waiting(_) => assert!(!is_over),
        }
    }
}
