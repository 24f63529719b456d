//! The one checkpoint between a sandbox and the internet. It asks for each verdict, records it, and
//! dials what is allowed.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;
use std::{fmt, io};

use records::{EgressPolicy, Event, Host, HostPattern, StreamFilter, Unlisted};
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::debug;

use crate::held::{Held, HeldBytes, UserAnswer};
use crate::network::{SandboxNetwork, connect_in_sandbox};
use crate::policy::{
    Allowed, Denial, Denials, Failure, HTTP_PORT, Reason, Target, find_deny_rule, verdict,
};
use crate::route::{Login, Route};
use crate::upstream::{DIAL_TIMEOUT, Dialled, Purpose, Upstream, UpstreamConnector};

/// How long a connection waits for the user to allow its host, when unlisted hosts are asked about.
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(120);

/// What a proxy needs from the session that it serves.
pub trait SessionHooks: Send + Sync + 'static {
    /// Records a decision.
    fn observe(&self, event: Event);
    /// Masks every secret that the sandbox may hold, in text that it has chosen.
    fn mask_for_log(&self, text: &str) -> String;
    /// Makes a filter that masks the session's secrets, and keeps the length of what it masks.
    fn new_redactor(&self) -> Box<dyn StreamFilter>;
    /// How many bytes such a filter must see on each side of a byte, to know whether to mask it.
    fn mask_margin(&self) -> u64;
    /// Asks the user about something that is on hold. Dropping the result withdraws the question.
    fn ask_user(&self, held: Held) -> UserAnswer;
}

/// One sandbox's network policy, and the connector that enforces it.
pub(crate) struct Gate {
    /// The user can add to the policy during a session. Connections that are on hold watch for that.
    policy: watch::Sender<Arc<EgressPolicy>>,
    denials: Mutex<Denials>,
    pub(crate) routes: Vec<Route>,
    pub(crate) held_bytes: HeldBytes,
    /// Only the agent's own proxy has one.
    pub(crate) login: OnceLock<Login>,
    pub(crate) connector: Arc<UpstreamConnector>,
    pub(crate) session: Arc<dyn SessionHooks>,
    network: Arc<dyn SandboxNetwork>,
}

/// Changes which hosts a running proxy refuses. It does not keep that proxy alive.
#[derive(Debug, Clone)]
pub struct DenyList(pub(crate) Weak<Gate>);

impl DenyList {
    /// Whether the proxy still exists.
    pub fn is_in_use(&self) -> bool {
        self.0.strong_count() > 0
    }

    /// Adds the `denied` patterns, and takes out the `lifted` ones. Connections to a host that is
    /// now denied end, and those that are on hold are refused.
    pub fn update(&self, denied: &[HostPattern], lifted: &[HostPattern]) {
        let Some(gate) = self.0.upgrade() else { return };
        gate.policy.send_modify(|policy| {
            let deny = &mut Arc::make_mut(policy).deny;
            deny.retain(|rule| !lifted.contains(rule) && !denied.contains(rule));
            deny.extend_from_slice(denied);
        });
        gate.denials().forget_rules(lifted);
    }

    /// Takes the patterns that `is_revoked` out of the allowlist. Connections that needed them end.
    pub fn revoke(&self, is_revoked: impl Fn(&HostPattern) -> bool) {
        if let Some(gate) = self.0.upgrade() {
            gate.edit_policy(|policy| policy.allow.retain(|rule| !is_revoked(rule)));
        }
    }
}

impl Gate {
    pub(crate) fn new(
        policy: EgressPolicy,
        routes: Vec<Route>,
        connector: Arc<UpstreamConnector>,
        session: Arc<dyn SessionHooks>,
        network: Arc<dyn SandboxNetwork>,
    ) -> Self {
        let policy = watch::Sender::new(Arc::new(policy));
        Self {
            policy,
            denials: Mutex::default(),
            routes,
            held_bytes: HeldBytes::default(),
            login: OnceLock::new(),
            connector,
            session,
            network,
        }
    }

    pub(crate) fn policy(&self) -> Arc<EgressPolicy> {
        self.policy.borrow().clone()
    }

    /// Adds to the allowlist, which wakes the connections that are on hold.
    pub(crate) fn allow(&self, pattern: &HostPattern) {
        self.edit_policy(|policy| policy.allow.push(pattern.clone()));
        self.denials().forget(pattern);
    }

    /// Changes the policy. Connections that are open or on hold are judged again.
    pub(crate) fn edit_policy(&self, edit: impl FnOnce(&mut EgressPolicy)) {
        self.policy.send_modify(|policy| edit(Arc::make_mut(policy)));
    }

    pub(crate) fn denials(&self) -> MutexGuard<'_, Denials> {
        self.denials.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records a denial in the log, in the session's events and for the summary at its end.
    pub(crate) fn record_denial(&self, denial: &Denial) {
        // The subject is not logged, because it may hold a request's path.
        debug!(
            host = denial.target.as_ref().map(|target| self.redact(&target.host)),
            port = denial.target.as_ref().map(|target| target.port),
            code = %denial.code(),
            reason = %denial.reason,
            "denied",
        );
        // A subject that has been masked is no host, so the user is not offered to allow it.
        let masked = denial.masked(|text| self.session.mask_for_log(text));
        self.denials().record(&masked);
        self.session.observe(Event::Denial {
            code: denial.code(),
            subject: denial.subject.clone(),
            reason: denial.reason.to_string(),
        });
    }

    /// Records a denial, and returns it as the failure to give the client.
    pub(crate) fn deny(&self, denial: Denial) -> Failure {
        self.record_denial(&denial);
        Failure::Denied(denial)
    }

    /// Logs why an allowed target could not be reached, and returns the failure to give the client.
    pub(crate) fn unreachable(&self, target: &Target, error: io::Error) -> Failure {
        debug!(
            host = self.redact(&target.host),
            port = target.port,
            error = self.redact(&error),
            "the upstream connection failed",
        );
        Failure::Unreachable(target.clone(), error)
    }

    /// Masks the session's secrets in text that is about to be logged. Whatever a client chose needs
    /// this, even a host name: a tool that holds a secret can put it anywhere.
    ///
    /// For diagnostics, call it inside the logging macro, so that it costs nothing when they are off.
    pub(crate) fn redact(&self, text: &dyn fmt::Display) -> String {
        self.session.mask_for_log(&text.to_string())
    }

    /// Whether requests to `target` are intercepted.
    pub(crate) fn is_routed(&self, target: &Target) -> bool {
        self.routes.iter().any(|route| route.covers(target))
    }

    /// The verdict on `target`. If the user is to be asked about it, this waits for their answer.
    pub(crate) async fn admit(&self, target: &Target) -> Result<Allowed, Failure> {
        let policy = self.policy();
        let mut decision = verdict(&policy, target);

        if is_unlisted(&decision) && policy.unlisted == Unlisted::Ask {
            self.hold_for_approval(target).await;
            decision = verdict(&self.policy(), target);
        }

        let allowed = decision.map_err(|denial| self.deny(denial))?;
        debug!(
            host = self.redact(&target.host),
            port = target.port,
            rule = allowed.rule().map_or("unlisted = allow".into(), ToString::to_string),
            "allowed",
        );
        Ok(allowed)
    }

    /// Refuses a request on a connection that is open already, if `target` has been denied since.
    pub(crate) fn check_not_denied(&self, target: &Target) -> Result<(), Failure> {
        match find_deny_rule(&self.policy().deny, target) {
            Some(rule) => Err(self.deny(Denial::new(target, Reason::Denied(rule.clone())))),
            None => Ok(()),
        }
    }

    /// Runs `relay`, which carries a connection to `target`, until the user denies or revokes that.
    pub(crate) fn until_closed<R: Future<Output = io::Result<()>>>(
        &self,
        target: &Target,
        relay: R,
    ) -> impl Future<Output = io::Result<()>> + use<R> {
        let target = target.clone();
        self.until(move |policy| is_closed(policy, &target), relay)
    }

    /// Runs `relay`, until the policy is one under which it `must_end`.
    pub(crate) fn until<C: FnMut(&EgressPolicy) -> bool, R: Future<Output = io::Result<()>>>(
        &self,
        mut must_end: C,
        relay: R,
    ) -> impl Future<Output = io::Result<()>> + use<C, R> {
        let mut changes = self.policy.subscribe();
        async move {
            let ended = async { changes.wait_for(|policy| must_end(policy)).await.is_ok() };
            tokio::select! {
                result = relay => result,
                true = ended => Err(io::ErrorKind::ConnectionAborted.into()),
            }
        }
    }

    /// Waits until the user has allowed or denied `target`, or the time for that has run out.
    async fn hold_for_approval(&self, target: &Target) {
        debug!(host = self.redact(&target.host), port = target.port, "holding for `airlock allow`");
        self.session.observe(Event::Held { host: target.host.to_string(), port: target.port });

        let mut changes = self.policy.subscribe();
        let answer = changes.wait_for(|policy| !is_unlisted(&verdict(policy, target)));
        // A yes shows in the policy, so only a no is taken from the question itself.
        let question = self.session.ask_user(Held::Connection(target.clone()));
        let answered = async {
            tokio::select! {
                _ = answer => {}
                Err(_) = question => {}
            }
        };
        let timed_out = timeout(APPROVAL_TIMEOUT, answered).await.is_err();
        debug!(
            host = self.redact(&target.host),
            port = target.port,
            timed_out,
            "the hold has ended"
        );
    }

    /// Admits a client whose protocol is not yet known.
    ///
    /// This usually connects at once, because the server may be the one to speak first. It returns
    /// no connection where HTTP is expected and the request will decide how to connect: on a route's
    /// own port, and on port 80 behind an upstream proxy.
    pub(crate) async fn admit_tunnel(&self, target: &Target) -> Result<Option<Upstream>, Failure> {
        let is_routes_own_port = self.routes.iter().any(|route| target.is_listed_by(&route.host));
        let is_proxied_http = target.port == HTTP_PORT && self.connector.has_proxy();
        if is_routes_own_port || is_proxied_http {
            self.admit(target).await?;
            return Ok(None);
        }
        self.connect(target).await.map(Some)
    }

    /// Admits `target`, and opens a byte stream to it.
    pub(crate) async fn connect(&self, target: &Target) -> Result<Upstream, Failure> {
        Ok(self.dial(target, Purpose::Tunnel).await?.stream)
    }

    /// Connects to the sandbox's own server, if `target` is one. Many clients cannot read the range
    /// of loopback addresses in `NO_PROXY`, and ask the proxy for all but `127.0.0.1`.
    async fn connect_back(&self, target: &Target) -> Option<Upstream> {
        let address = own_server_address(target)?;
        let network = &self.network;
        if self.is_routed(target) || !network.is_own_address(address) {
            return None;
        }
        // If nothing listens there, the target gets the usual verdict.
        connect_in_sandbox(&**network, address).await.ok().map(Upstream::Tcp)
    }

    /// Admits `target`, and connects. This is the only place from which a sandbox's name is looked
    /// up or its connection leaves the machine.
    pub(crate) async fn dial(&self, target: &Target, purpose: Purpose) -> Result<Dialled, Failure> {
        if let Some(stream) = self.connect_back(target).await {
            return Ok(Dialled { stream, proxy_headers: None });
        }
        let allowed = self.admit(target).await?;
        let policy = self.policy();

        // It is boxed so that a connection's task does not keep room for it for life.
        let dialling = Box::pin(self.connector.dial(&policy, &allowed, purpose));
        let outcome = match timeout(DIAL_TIMEOUT, dialling).await {
            Ok(Ok(dialled)) => Ok(dialled),
            // The name is allowed, but the address that it leads to is not.
            Ok(Err(Failure::Denied(denial))) => return Err(self.deny(denial)),
            Ok(Err(Failure::Unreachable(_, error))) => Err(error),
            Err(_elapsed) => Err(io::ErrorKind::TimedOut.into()),
        };

        // The event records the verdict, so it is there even if the server did not answer.
        self.session.observe(Event::Connection {
            host: target.host.to_string(),
            port: target.port,
            rule: allowed.rule().map(ToString::to_string),
        });
        outcome.map_err(|error| self.unreachable(target, error))
    }
}

/// Whether `policy` ends a connection to `target` that was admitted earlier.
pub(crate) fn is_closed(policy: &EgressPolicy, target: &Target) -> bool {
    let Err(denial) = verdict(policy, target) else { return false };
    // The sandbox's own servers need no entry in the allowlist.
    let is_own_server = own_server_address(target).is_some();
    denial.reason != Reason::Unlisted || !is_own_server
}

/// The address of `target`, if it is one at which only the sandbox's own servers can be.
fn own_server_address(target: &Target) -> Option<SocketAddr> {
    let Host::Address(IpAddr::V4(ip)) = target.host else { return None };
    let is_own = ip.is_loopback() && ip != Ipv4Addr::LOCALHOST;
    is_own.then(|| SocketAddr::from((ip, target.port)))
}

fn is_unlisted(decision: &Result<Allowed, Denial>) -> bool {
    decision.as_ref().is_err_and(|denial| denial.reason == Reason::Unlisted)
}
