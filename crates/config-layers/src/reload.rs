//! Which settings a running session can take from a newer config.

use records::HostPattern;

use crate::{Config, PathBases, Route, Setting};

impl Config {
    /// Takes `newer`'s hosts, and adds its `hide`, `protect` and `watch` rules to those that hold.
    pub fn take_live_settings(&mut self, newer: &Self, bases: &PathBases) {
        let rerouted = self.hosts_whose_routes_differ(newer, bases);
        let was_allowed =
            |host: &HostPattern| self.network.allow.iter().any(|it| it.value == *host);
        let mut allow = newer.network.allow.clone();
        allow.retain(|host| {
            was_allowed(&host.value) || !rerouted.iter().any(|it| it.overlaps(&host.value))
        });

        // A host that has a route stays where it was, since the route may send it a credential.
        let routes: Vec<&Route> = self.all_routes().chain(newer.all_routes()).collect();
        let is_routed = |host: &_| routes.iter().any(|route| route.host.covers(host));
        let mut hosts = self.network.hosts.clone();
        hosts.retain(|mapping| is_routed(&mapping.value.0));
        hosts.extend(newer.network.hosts.iter().filter(|it| !is_routed(&it.value.0)).cloned());

        self.network.allow = allow;
        self.network.hosts = hosts;
        self.network.deny.clone_from(&newer.network.deny);
        if rerouted.is_empty() || !newer.allows_unlisted() {
            self.network.unlisted.clone_from(&newer.network.unlisted);
        }
        for (own, added) in [
            (&mut self.agent.hide, &newer.agent.hide),
            (&mut self.agent.protect, &newer.agent.protect),
            (&mut self.agent.watch, &newer.agent.watch),
        ] {
            for rule in added {
                if own.iter().all(|known| known.value.to_string() != rule.value.to_string()) {
                    own.push(rule.clone());
                }
            }
        }
    }

    /// The hosts of the agent's routes that are not the same in `other`.
    pub fn hosts_whose_routes_differ(&self, other: &Self, bases: &PathBases) -> Vec<HostPattern> {
        let own = self.settings(bases);
        let others = other.settings(bases);
        let mut hosts = Vec::new();
        for route in self.network.routes.iter().chain(&other.network.routes) {
            let prefix = format!("network.routes.\"{}\".", route.value.host);
            if values_under(&own, &prefix) != values_under(&others, &prefix) {
                hosts.push(route.value.host.clone());
            }
        }
        hosts
    }

    fn allows_unlisted(&self) -> bool {
        self.network.unlisted.as_ref().is_some_and(|it| it.value == crate::Unlisted::Allow)
    }
}

fn values_under<'a>(
    settings: &'a [Setting],
    prefix: &str,
) -> Vec<(&'a str, &'a serde_json::Value)> {
    let wanted = settings.iter().filter(|setting| setting.key.starts_with(prefix));
    wanted.map(|setting| (setting.key.as_str(), &setting.value)).collect()
}
