//! The hosts that the user allows and denies while a session runs.

use std::path::PathBuf;

use config_layers::Config;
use project::{DenyRule, rules_left_after_allowing};
use proxy_core::DenyList;
use records::{HostPattern, Refusal};

/// One session's denials as they are now, and what has been added to its allowlist.
#[derive(Debug)]
pub(crate) struct HostDecisions {
    allowed: Vec<HostPattern>,
    denials: Vec<DenyRule>,
    /// The patterns that were denied, and no longer are.
    lifted: Vec<HostPattern>,
    /// A denial holds for every sandbox of the session, so each proxy is told of it.
    proxies: Vec<DenyList>,
}

impl HostDecisions {
    pub(super) fn new(config: &Config) -> Self {
        let denials = DenyRule::all_in(config);
        Self { allowed: Vec::new(), denials, lifted: Vec::new(), proxies: Vec::new() }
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

    /// Keeps a new proxy's denials up to date. Call it before its sandbox's command starts.
    pub(super) fn add_proxy(&mut self, proxy: DenyList) {
        self.proxies.retain(DenyList::is_in_use);
        proxy.update(&self.denied(), &self.lifted);
        self.proxies.push(proxy);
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
        self.update_proxies();
        Ok(())
    }

    pub(crate) fn deny(&mut self, hosts: &[HostPattern]) {
        for host in hosts {
            self.denials.push(DenyRule { pattern: host.clone(), origin: None });
        }
        self.update_proxies();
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
    }
}
