//! Merges the `[network]` table, and reads routes.

use std::collections::BTreeSet;

use records::{HostPattern, Refusal};

use super::reader::{LayerReader, MOVE_TO_LOCAL, items, texts};
use crate::schema::{self, Located};
use crate::{Injection, Layer, Network, Route};

impl LayerReader<'_> {
    pub(super) fn merge_network(
        &self,
        network: &schema::Network,
        merged: &mut Network,
    ) -> Result<(), Refusal> {
        self.refuse_in_repo_layer("upstream_proxy", network.upstream_proxy.as_ref())?;
        self.refuse_in_repo_layer("extra_ca", items(&network.extra_ca).next())?;

        merged.allow.extend(self.hosts(&network.allow));
        merged.deny.extend(self.hosts(&network.deny));
        self.merge_scalar(&mut merged.unlisted, &network.unlisted);
        for port in items(&network.host_ports) {
            merged.host_ports.push(self.sourced(port, port.value));
        }
        for port in items(&network.publish) {
            merged.publish.push(self.sourced(port, port.value));
        }
        if let Some(proxy) = &network.upstream_proxy {
            merged.upstream_proxy = Some(self.sourced(proxy, proxy.value.as_str().to_owned()));
        }
        merged.extra_ca.extend(self.paths(&network.extra_ca)?);

        self.merge_host_mappings(network, merged)?;
        for route in items(&network.routes) {
            self.check_not_globally_routed(route, &route.value.host.0, merged)?;
            merged.routes.push(self.sourced(route, self.route(&route.value)?));
        }
        Ok(())
    }

    /// Reads a route of the agent's, or of a proxy tool's.
    pub(super) fn route(&self, table: &schema::Route) -> Result<Route, Refusal> {
        let injection = match &table.inject {
            Some(inject) => Some(self.injection(inject)?),
            None => None,
        };
        Ok(Route {
            placeholder_env: table.placeholder_env.clone(),
            allow: texts(&table.allow),
            deny: texts(&table.deny),
            ask: texts(&table.ask),
            ..Route::new(table.host.0.clone(), injection)
        })
    }

    fn injection(&self, table: &schema::Inject) -> Result<Injection, Refusal> {
        let template = table.value.as_ref().map_or("{secret}", |value| value.as_str());
        Ok(Injection {
            header: table.header.as_str().to_owned(),
            template: template.to_owned(),
            secret: self.secret_ref(&table.secret, &table.field)?,
        })
    }

    fn merge_host_mappings(
        &self,
        network: &schema::Network,
        merged: &mut Network,
    ) -> Result<(), Refusal> {
        // TOML refuses a repeated key, but one host can be written in several ways.
        let mut seen = BTreeSet::new();
        for (key, mapping) in network.hosts.iter().flatten() {
            let host = &key.value.0;
            if !seen.insert(host) {
                let cause = format!("{host} is mapped twice");
                return Err(self.invalid(key, cause, "Keep one entry."));
            }
            self.check_not_globally_routed(key, &host.clone().into(), merged)?;
            merged.hosts.push(self.sourced(key, (host.clone(), mapping.0)));
        }
        Ok(())
    }

    /// Refuses if this is the repo layer and `host` has a global route. That route carries a global
    /// secret, so the repo may not change where or how it is sent.
    fn check_not_globally_routed<T>(
        &self,
        source: &Located<T>,
        host: &HostPattern,
        merged: &Network,
    ) -> Result<(), Refusal> {
        // The global layer is merged first, so its routes are at the front.
        let mut global_routes =
            merged.routes.iter().take_while(|route| route.origin.layer() == Layer::Global);
        if self.layer() == Layer::Repo && global_routes.any(|route| route.value.host.overlaps(host))
        {
            let cause = format!("{host} has a global route, which the repo layer cannot alter");
            return Err(self.invalid(source, cause, MOVE_TO_LOCAL));
        }
        Ok(())
    }
}
