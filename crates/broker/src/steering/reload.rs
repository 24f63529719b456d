//! Applies newly approved config to a running session, as far as that can be done.

use std::path::PathBuf;
use std::sync::Arc;

use config_layers::{Config, Layer, PolicyChange};
use project::ApprovedProject;
use records::{Code, Refusal};
use store::real_path;

use super::agent::{Guards, RunningAgent};
use super::grant::Lifetime;
use super::hosts::settle_requests;
use super::paths::grant_of;
use super::reloaded::{Reloaded, add_sentences};
use crate::egress::ports;
use crate::policy::Access;

/// The keys that say where a session may connect, and those of its ports and paths.
const HOST_KEYS: &[&str] = &["network.allow", "network.deny", "network.hosts.", "network.unlisted"];
const PORT_AND_PATH_KEYS: &[&str] =
    &["network.host_ports", "network.publish", "agent.filesystem.read", "agent.filesystem.write"];

impl RunningAgent {
    /// Changes nothing unless all of the config is approved, and would pass at a launch.
    pub(crate) fn reload(&self) -> Result<Reloaded, Refusal> {
        let guards = &mut *self.begin_change()?;
        let launched = &self.parts.project;
        let bases = launched.bases();
        let source = &self.parts.config_source;
        let newer = source.read_again(launched.host())?;
        if newer.bases().root != bases.root {
            let cause = format!("the project's root is now {:?}", newer.bases().root);
            return Err(Refusal::new(Code::SessionStale, cause, "Start the session again."));
        }
        ports::check(newer.config(), &source.profile.callback_ports)?;

        let before = self.project();
        let after = Arc::new(ApprovedProject::clone(&before).with_live_settings_of(&newer));
        self.current().project = after.clone();
        self.reload_hosts(after.config());

        let mut reloaded = Reloaded::default();
        let is_host_key = |key: &str| is_among(key, HOST_KEYS);
        let applied = PolicyChange::in_keys(before.config(), after.config(), bases, is_host_key);
        add_sentences(&mut reloaded.applied, applied);
        self.reload_ports(newer.config(), &mut reloaded);
        self.reload_paths(guards, newer.config(), &mut reloaded);

        let held_back = PolicyChange::in_keys(after.config(), newer.config(), bases, is_host_key);
        add_sentences(&mut reloaded.waiting, held_back);
        let is_fixed = |key: &str| !is_host_key(key) && !is_among(key, PORT_AND_PATH_KEYS);
        let fixed = PolicyChange::in_keys(launched.config(), newer.config(), bases, is_fixed);
        add_sentences(&mut reloaded.waiting, fixed);
        if launched.fingerprint().programs_have_changed() {
            reloaded.waiting.push("a program that the config names has changed".into());
        }

        let mut current = self.current();
        current.loaded = Arc::new(newer);
        current.needs_restart = !reloaded.waiting.is_empty();
        Ok(reloaded)
    }

    fn reload_hosts(&self, config: &Config) {
        let services = &self.parts.services;
        let proxy = &self.parts.proxy;
        let mut decisions = services.decisions();
        decisions.reload(config);
        let egress = decisions.agent_egress();
        proxy.edit_policy(|policy| {
            policy.hosts.clone_from(&egress.hosts);
            policy.unlisted = egress.unlisted;
        });

        let _reactor = services.enter_reactor();
        let had = proxy.policy();
        for host in egress.allow.iter().filter(|host| !had.allow.contains(host)) {
            proxy.allow(host);
        }
        drop(decisions);
        settle_requests(services);
    }

    /// Adds the paths that `newer` grants. None can be taken back, since the agent may hold it open.
    fn reload_paths(&self, guards: &mut Guards, newer: &Config, reloaded: &mut Reloaded) {
        let wanted = grants_in(newer);
        let covers = |(path, access): &(PathBuf, Access), other: &(PathBuf, Access)| {
            other.0.starts_with(path) && (*access == Access::Write || other.1 == Access::Read)
        };

        let mut configured = grants_in(self.parts.project.config());
        let mut had = configured.clone();
        for added in &self.current().paths {
            had.push((added.real.clone(), added.access));
            if added.lifetime == Lifetime::Saved {
                configured.push((added.real.clone(), added.access));
            }
        }
        for grant in configured.iter().filter(|it| !wanted.iter().any(|kept| covers(kept, it))) {
            reloaded
                .waiting
                .push(format!("the agent may no longer {}", grant_of(&grant.0, grant.1)));
        }

        // What is written comes first, so that a path which is in both lists is mounted once.
        for (list, access) in
            [(&newer.agent.write, Access::Write), (&newer.agent.read, Access::Read)]
        {
            for path in list.iter().filter(|path| path.origin.layer() != Layer::Flag) {
                let grant = (real_path(&path.value), access);
                if had.iter().any(|it| covers(it, &grant)) {
                    continue;
                }
                let added = self.add_path(guards, &path.value, access, Lifetime::Saved);
                had.extend(added.is_ok().then_some(grant));
                let outcome = added.map(|notes| reloaded.notes.extend(notes));
                reloaded.note_grant(&grant_of(&path.value, access), outcome);
            }
        }
    }
}

/// The real path of each of the agent's grants.
fn grants_in(config: &Config) -> Vec<(PathBuf, Access)> {
    let read = config.agent.read.iter().map(|it| (real_path(&it.value), Access::Read));
    let write = config.agent.write.iter().map(|it| (real_path(&it.value), Access::Write));
    read.chain(write).collect()
}

fn is_among(key: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| key.starts_with(start))
}
