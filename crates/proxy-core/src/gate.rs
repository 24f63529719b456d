//! Asks for verdicts, records them, and dials what is allowed.

use std::io;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use hyper::HeaderMap;
use records::{EgressPolicy, Event, Filter, HostPattern, Unlisted};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::intercept::Pools;
use crate::upstream::{Purpose, Upstream};
use crate::verdict::{Allowed, Denial, Reason, Target, lists, verdict};
use crate::{Authority, Denials, Route, UpstreamConnector};

const DIAL_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a connection waits for the user, when unlisted hosts are asked about.
const HOLD: Duration = Duration::from_secs(120);

/// What a proxy needs from the session that it serves.
pub trait Session: Send + Sync + 'static {
    /// Takes note of a decision.
    fn observe(&self, event: Event);
    /// A new filter that masks secrets, and keeps the length of what it masks.
    fn mask(&self) -> Box<dyn Filter>;
    /// How many bytes such a filter must see on each side of a byte, to know whether to mask it.
    fn mask_margin(&self) -> u64;
}

/// All that one sandbox's proxy is started with.
pub struct Settings {
    /// Where it may connect. A route's host must be listed here too.
    pub policy: EgressPolicy,
    /// The hosts to intercept. Of the most specific routes that allow a request, the first is used.
    pub routes: Vec<Route>,
    /// What certifies those hosts to the sandbox.
    pub authority: Option<Arc<Authority>>,
    /// The way to the internet.
    pub outside: Arc<UpstreamConnector>,
    /// The session.
    pub session: Arc<dyn Session>,
}

pub(crate) struct Gate {
    policy: watch::Sender<Arc<EgressPolicy>>,
    denials: Mutex<Denials>,
    pub(crate) routes: Vec<Route>,
    pub(crate) authority: Option<Arc<Authority>>,
    pub(crate) outside: Arc<UpstreamConnector>,
    pub(crate) session: Arc<dyn Session>,
    pub(crate) pools: Pools,
}

/// Why a client gets no connection.
#[derive(Debug)]
pub(crate) enum Failure {
    Denied(Denial),
    Unreachable(Target, io::Error),
}

impl Gate {
    pub(crate) fn new(Settings { policy, routes, authority, outside, session }: Settings) -> Self {
        let (policy, denials) = (watch::Sender::new(Arc::new(policy)), Mutex::default());
        Self { policy, denials, routes, authority, outside, session, pools: Pools::default() }
    }

    pub(crate) fn policy(&self) -> Arc<EgressPolicy> {
        self.policy.borrow().clone()
    }

    pub(crate) fn allow(&self, pattern: &HostPattern) {
        self.policy.send_modify(|policy| Arc::make_mut(policy).allow.push(pattern.clone()));
        self.denials.lock().unwrap_or_else(PoisonError::into_inner).forget(pattern);
    }

    pub(crate) fn denials(&self) -> Denials {
        self.denials.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn deny(&self, denial: Denial) -> Failure {
        self.denials.lock().unwrap_or_else(PoisonError::into_inner).record(&denial);
        let (subject, reason) = (denial.subject.clone(), denial.reason.to_string());
        self.session.observe(Event::Denial { code: denial.code(), subject, reason });
        Failure::Denied(denial)
    }

    pub(crate) fn is_routed(&self, target: &Target) -> bool {
        self.routes.iter().any(|route| route.covers(target))
    }

    pub(crate) fn has_rules(&self) -> bool {
        self.routes.iter().any(Route::has_rules)
    }

    /// The verdict, once the user has had their chance to change it.
    pub(crate) async fn admit(&self, target: &Target) -> Result<Allowed, Failure> {
        let policy = self.policy();
        let mut decided = verdict(&policy, target);
        if policy.unlisted == Unlisted::Ask
            && decided.as_ref().is_err_and(|denial| denial.reason == Reason::Unlisted)
        {
            self.session.observe(Event::Held { host: target.host.to_string(), port: target.port });
            let mut changes = self.policy.subscribe();
            drop(timeout(HOLD, changes.wait_for(|policy| verdict(policy, target).is_ok())).await);
            decided = verdict(&self.policy(), target);
        }
        decided.map_err(|denial| self.deny(denial))
    }

    /// Admits a client whose protocol is not yet known, and connects for it, since the server may
    /// speak first. It does not where HTTP is expected, and the way out depends on the request.
    pub(crate) async fn open(&self, target: &Target) -> Result<Option<Upstream>, Failure> {
        let routes_own = self.routes.iter().any(|route| lists(&route.host, target));
        if routes_own || (target.port == 80 && self.outside.has_proxy()) {
            self.admit(target).await.map(|_| None)
        } else {
            self.connect(target).await.map(Some)
        }
    }

    pub(crate) async fn connect(&self, target: &Target) -> Result<Upstream, Failure> {
        self.dial(target, Purpose::Tunnel).await.map(|(upstream, _)| upstream)
    }

    /// The connection may lead to the company's proxy instead, and then comes with headers for it.
    pub(crate) async fn connect_for_http(
        &self,
        target: &Target,
    ) -> Result<(Upstream, Option<HeaderMap>), Failure> {
        self.dial(target, Purpose::PlainHttp).await
    }

    /// The only place from which a name is looked up or a connection leaves.
    async fn dial(
        &self,
        target: &Target,
        purpose: Purpose,
    ) -> Result<(Upstream, Option<HeaderMap>), Failure> {
        let (allowed, policy) = (self.admit(target).await?, self.policy());
        let dialled =
            timeout(DIAL_TIMEOUT, Box::pin(self.outside.dial(&policy, &allowed, purpose))).await;
        match dialled.unwrap_or_else(|_| {
            Err(Failure::Unreachable(target.clone(), io::ErrorKind::TimedOut.into()))
        }) {
            Err(Failure::Denied(denial)) => Err(self.deny(denial)),
            dialled => {
                let (host, rule) =
                    (target.host.to_string(), allowed.rule.map(|rule| rule.to_string()));
                self.session.observe(Event::Connection { host, port: target.port, rule });
                dialled
            }
        }
    }
}
