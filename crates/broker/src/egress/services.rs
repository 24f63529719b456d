//! What all the sandboxes of one session share: its secrets, its log, its CA and its way out.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use agent_home::{LoginKeeper, PrivateHome};
use project::ApprovedProject;
use proxy_core::{CertificateAuthority, Held, Proxy, ProxySettings, UpstreamConnector, UserAnswer};
use records::{Code, EgressPolicy, Event, HostPattern, Refusal, StreamFilter};
use session_shim::{KillWatch, Notice, SHIM_NAME, Sandbox, Shim};
use tokio::runtime::EnterGuard;

use super::ca_bundles::CaBundles;
use super::decisions::HostDecisions;
use super::login::login_for_proxy;
use super::reactor::Reactor;
use super::roots::Certificates;
use super::routes::route_with_credential;
use super::transport::{ProxyTransport, ShimNetwork};
use super::upstream_proxies::UpstreamProxies;
use super::{held, nss};
use crate::events::EventLog;
use crate::requests::Requests;
use crate::secrets::{MaskingFilter, TextMask, Vault};

/// How many different notices the user is shown while the session runs.
const MAX_ANNOUNCED: usize = 32;

/// Which events the user is told of as they happen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Announce {
    /// Only connections that wait for the user's answer.
    Held,
    /// Denials too, for a process that prints no summary at its end.
    HeldAndDenied,
}

/// What a session's services are made from.
pub(crate) struct ServicesSpec {
    pub(crate) session_id: String,
    pub(crate) vault: Arc<Vault>,
    pub(crate) ca_bundles: CaBundles,
    pub(crate) upstream_proxies: UpstreamProxies,
    /// With this, the check after a kill waits for each shim that the services start.
    pub(crate) kill_watch: Option<KillWatch>,
    pub(crate) announce: Announce,
    pub(crate) warn: Arc<dyn Fn(&str) + Send + Sync>,
    /// Tells the user that something waits for their answer.
    pub(crate) notify: Arc<dyn Fn(Notice) + Send + Sync>,
}

/// Starts the shims and proxies of one session, and holds what they share.
pub(crate) struct SessionServices {
    pub(crate) vault: Arc<Vault>,
    pub(crate) log: EventLog,
    pub(crate) requests: Arc<Requests>,
    notify: Arc<dyn Fn(Notice) + Send + Sync>,
    log_mask: TextMask,
    reactor: Reactor,
    authority: Option<Arc<CertificateAuthority>>,
    /// What a sandbox must trust beyond the usual roots.
    own_roots: Certificates,
    connector: Arc<UpstreamConnector>,
    decisions: Mutex<HostDecisions>,
    announce: Announce,
    announced: Mutex<BTreeSet<String>>,
    warn: Arc<dyn Fn(&str) + Send + Sync>,
    shim_path: PathBuf,
    kill_watch: Option<KillWatch>,
}

impl SessionServices {
    /// Writes the certificates, and starts the reactor's thread. Block the process's signals first,
    /// because that thread inherits the mask.
    pub(crate) fn start(
        project: &ApprovedProject,
        spec: ServicesSpec,
    ) -> Result<Arc<Self>, Refusal> {
        let _phase = tracing::debug_span!("start services").entered();
        let certificates = spec.ca_bundles.fill(project)?;
        let log_mask = TextMask::for_log(project, spec.vault.clone());
        let log = EventLog::for_project(
            &project.host().app_dirs,
            &project.bases().root,
            spec.session_id,
            Some(log_mask.clone()),
        )?;
        Ok(Arc::new(Self {
            vault: spec.vault,
            log,
            requests: Requests::new(log_mask.clone(), spec.notify.clone()),
            notify: spec.notify,
            log_mask,
            reactor: Reactor::start().map_err(Refusal::io("start the proxy"))?,
            authority: certificates.authority,
            own_roots: certificates.own_roots,
            connector: Arc::new(spec.upstream_proxies.into_connector(certificates.roots)),
            decisions: Mutex::new(HostDecisions::new(project.config())),
            announce: spec.announce,
            announced: Mutex::default(),
            warn: spec.warn,
            shim_path: project.host().binary(SHIM_NAME),
            kill_watch: spec.kill_watch,
        }))
    }

    /// Has Chromium in this home trust the session's CA and the user's own roots.
    pub(crate) fn add_roots_for_browsers(&self, home: &PrivateHome) -> Result<(), Refusal> {
        if self.own_roots.is_empty() || !cfg!(target_os = "linux") {
            return Ok(());
        }
        let write = |directory: &_| {
            nss::add_roots(
                directory,
                home.path_inside(),
                &self.own_roots,
                self.authority.as_ref().map(|it| it.certificate()),
            )
        };
        if let Err(error) = home.edit_alone(write)? {
            (self.warn)(&format!("Chromium will not trust this session's certificates: {error}"));
        }
        Ok(())
    }

    /// Shows the user a line, which is escaped, while the session runs.
    pub(crate) fn tell_user(&self, line: &str) {
        (self.warn)(line);
    }

    /// Starts a shim, for a tool, an MCP server or git.
    pub(crate) fn spawn_shim(&self) -> Result<Shim, Refusal> {
        match &self.kill_watch {
            Some(watch) => Shim::spawn_with_watch(&self.shim_path, watch),
            None => Shim::spawn(&self.shim_path),
        }
    }

    /// Starts the proxy of a sandbox that has been built.
    pub(crate) fn start_proxy(
        self: &Arc<Self>,
        sandbox: &Sandbox,
        transport: ProxyTransport,
        policy: EgressPolicy,
        routes: &[config_layers::Route],
    ) -> Result<Proxy, Refusal> {
        let _phase = tracing::debug_span!("start a proxy").entered();
        let settings = ProxySettings {
            policy,
            routes: routes.iter().map(|route| route_with_credential(route, &self.vault)).collect(),
            authority: self.authority.clone(),
            connector: self.connector.clone(),
            session: self.clone(),
        };
        let network = ShimNetwork { transport, shim: sandbox.control().clone() };

        let _reactor = self.reactor.enter();
        let proxy = Proxy::start(settings, network).map_err(|error| {
            let cause = format!("the proxy could not listen inside the sandbox: {error}");
            Refusal::new(Code::ConfineUnavailable, cause, "Nothing was run. Check `ulimit -n`.")
        })?;
        self.decisions().add_proxy(proxy.deny_list());
        Ok(proxy)
    }

    /// Has the agent's `proxy` handle the login that `keeper` holds, if there is one.
    pub(crate) fn handle_login(
        &self,
        proxy: &Proxy,
        keeper: Option<Arc<LoginKeeper>>,
    ) -> Result<(), Refusal> {
        if let Some(keeper) = keeper {
            proxy.handle_login(login_for_proxy(&keeper, &self.vault)?);
        }
        Ok(())
    }

    /// Hold the result while changing a proxy, since that may start tasks.
    pub(crate) fn enter_reactor(&self) -> EnterGuard<'_> {
        self.reactor.enter()
    }

    /// The hosts that the user has allowed and denied.
    pub(crate) fn decisions(&self) -> MutexGuard<'_, HostDecisions> {
        lock(&self.decisions)
    }

    /// The hosts that the user has allowed since the session started.
    pub(crate) fn added_hosts(&self) -> Vec<HostPattern> {
        self.decisions().allowed()
    }

    /// What to tell the user of an event at once, if anything.
    fn notice_for(&self, event: &Event) -> Option<String> {
        match event {
            Event::Held { host, port: 80 | 443 } => {
                Some(format!("a connection is waiting for `airlock allow {host}`"))
            }
            Event::Held { host, port } => {
                Some(format!("a connection is waiting for `airlock allow {host}:{port}`"))
            }
            Event::Denial { code, subject, .. } if self.announce == Announce::HeldAndDenied => {
                Some(format!("{code}: {subject}. To allow it, add it to the server's `network`."))
            }
            _ => None,
        }
    }
}

impl proxy_core::SessionHooks for SessionServices {
    fn observe(&self, event: Event) {
        if let Some(notice) = self.notice_for(&event) {
            // A sandbox chose the host's name, and may have put a secret or an escape code in it.
            let notice = records::escape(&self.log_mask.mask(&notice));
            let mut announced = lock(&self.announced);
            if announced.len() < MAX_ANNOUNCED && announced.insert(notice.clone()) {
                match event {
                    Event::Held { .. } => (self.notify)(Notice { text: notice, is_printed: true }),
                    _ => (self.warn)(&notice),
                }
            }
        }
        self.log.record(event);
    }

    fn mask_for_log(&self, text: &str) -> String {
        self.log_mask.mask(text)
    }

    fn new_redactor(&self) -> Box<dyn StreamFilter> {
        Box::new(MaskingFilter::for_responses(&self.vault))
    }

    fn mask_margin(&self) -> u64 {
        self.vault.masks_with_caught().max_span() as u64
    }

    fn ask_user(&self, held: Held) -> UserAnswer {
        held::ask_about(held, &self.requests)
    }
}

impl fmt::Debug for SessionServices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionServices")
            .field("connector", &self.connector)
            .finish_non_exhaustive()
    }
}

/// Locks a collection, which is still whole if a thread panicked while holding it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
