//! What the proxies of one session share: its secrets, its log, its CA and its way out.

mod bundles;
mod company;
mod door;
mod masking;
mod reactor;
mod trust;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use config_layers::stand_in_for;
use proxy_core::{Authority, Credential, Proxy, Route, Settings, UpstreamConnector};
use records::{EgressPolicy, Environment, Event, Filter, HostPattern, Refusal};
use secrets::Redactor;
use session_shim::{Control, KillWatch, Shim};

pub(crate) use self::door::Door;
pub(crate) use self::masking::Masking;
use self::reactor::Reactor;
pub(crate) use self::reactor::add_addresses;
pub(crate) use self::trust::Trust;
use crate::log::Log;
use crate::tools::sources::Vault;
use project::ApprovedProject;

/// How many hosts the user is told of as it happens.
const MAX_ANNOUNCED: usize = 32;

/// What the user is told of as it happens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Announce {
    /// Connections that wait for them.
    Held,
    /// Refusals, where there will be no summary.
    Denials,
}

pub(crate) struct Wiring {
    pub(crate) vault: Arc<Vault>,
    pub(crate) log: Log,
    pub(crate) reactor: Reactor,
    authority: Option<Arc<Authority>>,
    outside: Arc<UpstreamConnector>,
    denied: Vec<HostPattern>,
    /// What the user has allowed since the start.
    allowed: Mutex<Vec<HostPattern>>,
    announce: Announce,
    announced: Mutex<BTreeSet<String>>,
    warn: Box<dyn Fn(&str) + Send + Sync>,
    kill_watch: OnceLock<KillWatch>,
}

impl Wiring {
    /// It starts a thread, so block the process's signals first.
    pub(crate) fn start(
        project: &ApprovedProject,
        trust: Trust,
        vault: Arc<Vault>,
        (session, announce): (String, Announce),
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Arc<Self>, Refusal> {
        let (authority, outside) = trust.put_to_use(project)?;
        Ok(Arc::new(Self {
            log: Log::new(
                &project.host().app_dirs,
                &project.bases().root,
                session,
                Some(vault.clone()),
            )?,
            vault,
            reactor: Reactor::start()?,
            authority,
            outside: Arc::new(outside),
            denied: project.config().egress().deny,
            allowed: Mutex::default(),
            announce,
            announced: Mutex::default(),
            warn: Box::new(warn),
            kill_watch: OnceLock::new(),
        }))
    }

    /// If the session is killed, its project is checked only after every later shim has gone.
    pub(crate) fn put_shims_under(&self, watch: KillWatch) {
        self.kill_watch.get_or_init(|| watch);
    }

    /// Starts the shim at `path`, for a tool or an MCP server.
    pub(crate) fn spawn_shim(&self, path: &Path) -> Result<Shim, Refusal> {
        match self.kill_watch.get() {
            Some(watch) => Shim::spawn_under(path, watch),
            None => Shim::spawn(path),
        }
    }

    /// Opens a proxy inside the sandbox that `control` belongs to.
    pub(crate) fn proxy(
        self: &Arc<Self>,
        policy: EgressPolicy,
        routes: &[config_layers::Route],
        (door, control): (Door, &Control),
    ) -> Result<Proxy, Refusal> {
        let routes = routes
            .iter()
            .map(|route| Route { credential: self.credential(route), ..rules_of(route) })
            .collect();
        let (authority, outside) = (self.authority.clone(), self.outside.clone());
        self.reactor.proxy(
            Settings { policy, routes, authority, outside, session: self.clone() },
            door,
            control,
        )
    }

    /// Opens a host for the agent, and for later calls of the tools that share its allowlist.
    pub(crate) fn allow(
        &self,
        pattern: &HostPattern,
        agent: Option<&Proxy>,
    ) -> Result<(), Refusal> {
        project::refuse_if_denied(pattern, &self.denied)?;
        self.allowed.lock().unwrap_or_else(PoisonError::into_inner).push(pattern.clone());
        self.log.record(Event::Allow { host: pattern.to_string() });
        self.reactor.within(|| agent.into_iter().for_each(|proxy| proxy.allow(pattern)));
        Ok(())
    }

    pub(crate) fn allowed_since(&self) -> Vec<HostPattern> {
        self.allowed.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn credential(&self, route: &config_layers::Route) -> Option<Credential> {
        let (header, template, used) = route.inject.clone()?;
        let vault = self.vault.clone();
        let secret = move || Ok(vault.get(&used.id, used.field.as_deref())?.expose().to_vec());
        Some(Credential { header, template, secret: Arc::new(secret) })
    }
}

impl proxy_core::Session for Wiring {
    fn observe(&self, event: Event) {
        let news = match (&event, self.announce) {
            (Event::Held { host, port: 80 | 443 }, _) => {
                Some(format!("a connection is waiting for `airlock allow {host}`"))
            }
            (Event::Held { host, port }, _) => {
                Some(format!("a connection is waiting for `airlock allow {host}:{port}`"))
            }
            (Event::Denial { code, subject, .. }, Announce::Denials) => {
                Some(format!("{code}: {subject}. To allow it, add it to the server's `network`."))
            }
            _ => None,
        };
        if let Some(news) = news {
            let news = records::escape_bytes(&self.vault.masks().mask(news.as_bytes()));
            let mut announced = self.announced.lock().unwrap_or_else(PoisonError::into_inner);
            if announced.len() < MAX_ANNOUNCED && announced.insert(news.clone()) {
                (self.warn)(&news);
            }
        }
        self.log.record(event);
    }

    fn mask(&self) -> Box<dyn Filter> {
        Box::new(Masking::new(&self.vault, Redactor::keeping_length()))
    }

    fn mask_margin(&self) -> u64 {
        self.vault.masks().max_span() as u64
    }
}

impl std::fmt::Debug for Wiring {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Wiring").field("outside", &self.outside).finish_non_exhaustive()
    }
}

/// A route without its credential.
pub(crate) fn rules_of(route: &config_layers::Route) -> Route {
    Route {
        host: route.host.clone(),
        credential: None,
        stand_in: route.agent_stand_in(),
        allow: route.allow.clone(),
        deny: route.deny.clone(),
        only_restricts: route.only_restricts,
    }
}

pub(crate) fn add_stand_ins<'a>(
    env: &mut Environment,
    routes: impl IntoIterator<Item = &'a config_layers::Route>,
) {
    for name in routes.into_iter().filter_map(|route| route.placeholder_env.as_ref()) {
        env.set(name.as_str(), stand_in_for(name));
    }
}
