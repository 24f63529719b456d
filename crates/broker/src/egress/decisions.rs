//! The hosts that the user allows, denies and takes back while a session runs.

use std::path::PathBuf;

use config_layers::{Config, Layer, WEB_PORTS};
use project::{DenyRule, denies_all_of, rules_left_after_allowing};
use proxy_core::DenyList;
use records::{EgressPolicy, HostPattern, Refusal, Unlisted};

/// One session's denials as they are now, and how its allowlist differs from its config's.
#[derive(Debug)]
pub(crate) struct HostDecisions {
    configured: Configured,
    allowed: Vec<HostPattern>,
    /// The entries of the config's allowlist that the user has taken back.
    revoked: Vec<HostPattern>,
    denials: Vec<DenyRule>,
    /// The patterns that were denied, and no longer are.
    lifted: Vec<HostPattern>,
    /// The decisions that a config file has too. After a reload, that file alone counts.
    saved: Vec<HostPattern>,
    /// A denial holds for every sandbox of the session, so each proxy is told of it.
    proxies: Vec<DenyList>,
    /// The proxies of the agent, and of the tools that have its allowlist.
    sharers: Vec<DenyList>,
}

/// What the config allows.
#[derive(Debug)]
struct Configured {
    agent: EgressPolicy,
    global_tools: EgressPolicy,
    other_tools: EgressPolicy,
}

impl Configured {
    fn by(config: &Config) -> Self {
        Self {
            agent: config.egress(),
            global_tools: config.shared_egress(Layer::Global),
            other_tools: config.shared_egress(Layer::Local),
        }
    }
}

impl HostDecisions {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            configured: Configured::by(config),
            allowed: Vec::new(),
            revoked: Vec::new(),
            denials: DenyRule::all_in(config),
            lifted: Vec::new(),
            saved: Vec::new(),
            proxies: Vec::new(),
            sharers: Vec::new(),
        }
    }

    /// The hosts that the user has allowed since the session started.
    pub(crate) fn allowed(&self) -> Vec<HostPattern> {
        self.allowed.clone()
    }

    pub(crate) fn denials(&self) -> &[DenyRule] {
        &self.denials
    }

    /// What the user has denied themselves, and so need not be told of.
    pub(crate) fn denied_by_user(&self) -> Vec<HostPattern> {
        let own = self.denials.iter().filter(|rule| rule.is_users_own());
        own.map(|rule| rule.pattern.clone()).collect()
    }

    /// Where the agent may connect now.
    pub(crate) fn agent_egress(&self) -> EgressPolicy {
        self.applied_to(&self.configured.agent)
    }

    /// Where a tool of this layer may connect now, if it has no hosts of its own.
    pub(crate) fn shared_egress(&self, layer: Layer) -> EgressPolicy {
        match layer {
            Layer::Global => self.applied_to(&self.configured.global_tools),
            _ => self.applied_to(&self.configured.other_tools),
        }
    }

    /// Keeps a new proxy's denials up to date. Call it before its sandbox's command starts.
    pub(super) fn add_proxy(&mut self, proxy: DenyList) {
        self.proxies.retain(DenyList::is_in_use);
        proxy.update(&self.denied(), &self.lifted);
        self.proxies.push(proxy);
    }

    /// Has a proxy lose each host that the session's allowlist does.
    pub(crate) fn add_sharer(&mut self, proxy: DenyList) {
        self.sharers.retain(DenyList::is_in_use);
        self.sharers.push(proxy);
        self.update_proxies();
    }

    /// Allows all of `hosts` or none. `saved_in` are the config files that now allow them too.
    pub(crate) fn allow(
        &mut self,
        hosts: &[HostPattern],
        saved_in: &[PathBuf],
    ) -> Result<(), Refusal> {
        let left = rules_left_after_allowing(&self.denials, hosts, saved_in)?;
        self.lifted.extend(self.denied());
        self.denials = left;
        self.allowed.extend_from_slice(hosts);
        self.note_where_saved(hosts, saved_in);
        self.update_proxies();
        Ok(())
    }

    /// `saved_in` are the config files that now deny them too.
    pub(crate) fn deny(&mut self, hosts: &[HostPattern], saved_in: &[PathBuf]) {
        for host in hosts {
            self.denials.push(DenyRule { pattern: host.clone(), origin: None });
        }
        self.note_where_saved(hosts, saved_in);
        self.update_proxies();
    }

    /// Takes `host` out of the allowlist, and denies it if a wider entry would leave it open. Returns
    /// whether it was open.
    pub(crate) fn revoke(&mut self, host: &HostPattern) -> bool {
        let before = self.agent_egress();
        let was_open = leaves_open(&before, host);
        self.allowed.retain(|rule| !denies_all_of(host, rule));
        self.revoked.extend(before.allow.into_iter().filter(|rule| denies_all_of(host, rule)));
        if leaves_open(&self.agent_egress(), host) {
            self.denials.push(DenyRule { pattern: host.clone(), origin: None });
        }
        self.update_proxies();
        was_open
    }

    /// Takes the hosts of a newer config. What the user has decided for this session alone stays.
    pub(crate) fn reload(&mut self, config: &Config) {
        self.configured = Configured::by(config);
        self.revoked.retain(|host| self.configured.agent.allow.contains(host));
        self.allowed.retain(|host| !self.saved.contains(host));
        self.lifted.extend(self.denied());
        self.denials.retain(|rule| rule.origin.is_none() && !self.saved.contains(&rule.pattern));
        self.denials.extend(DenyRule::all_in(config));
        self.saved.clear();
        self.update_proxies();
    }

    /// Takes note that a host which was just allowed is being saved too.
    pub(crate) fn note_saved(&mut self, host: &HostPattern) {
        self.saved.push(host.clone());
    }

    fn note_where_saved(&mut self, hosts: &[HostPattern], saved_in: &[PathBuf]) {
        self.saved.retain(|host| !hosts.contains(host));
        if !saved_in.is_empty() {
            self.saved.extend_from_slice(hosts);
        }
    }

    fn applied_to(&self, configured: &EgressPolicy) -> EgressPolicy {
        let mut policy = configured.clone();
        policy.allow.retain(|rule| !self.revoked.contains(rule));
        policy.allow.extend_from_slice(&self.allowed);
        policy.deny = self.denied();
        policy
    }

    fn denied(&self) -> Vec<HostPattern> {
        self.denials.iter().map(|rule| rule.pattern.clone()).collect()
    }

    fn update_proxies(&mut self) {
        let denied = self.denied();
        self.lifted.retain(|pattern| !denied.contains(pattern));
        for proxy in &self.proxies {
            proxy.update(&denied, &self.lifted);
        }
        let allowed = self.agent_egress().allow;
        for proxy in &self.sharers {
            proxy.revoke(|rule| !allowed.contains(rule));
        }
    }
}

/// Whether `policy` lets a sandbox reach anything that `host` names. With no port, that is any port.
fn leaves_open(policy: &EgressPolicy, host: &HostPattern) -> bool {
    let has_port = |rule: &HostPattern| match (host.port(), rule.port()) {
        (None, _) => true,
        (Some(port), None) => WEB_PORTS.contains(&port),
        (Some(port), Some(listed)) => port == listed,
    };
    let is_listed = policy.allow.iter().any(|rule| rule.overlaps(host) && has_port(rule));
    (is_listed || policy.unlisted == Unlisted::Allow)
        && !policy.deny.iter().any(|rule| denies_all_of(rule, host))
}
