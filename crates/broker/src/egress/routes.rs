//! Turns the config's routes into the proxy's.

use std::sync::Arc;

use config_layers::{Injection, stand_in_for};
use proxy_core::{Credential, Route};
use records::Environment;

use crate::secrets::Vault;

/// A route whose credential is taken from the vault at each request, so that it is always fresh.
pub(super) fn route_with_credential(route: &config_layers::Route, vault: &Arc<Vault>) -> Route {
    let mut proxy_route = route_without_credential(route);
    if let Some(Injection { header, template, secret, .. }) = route.injection.clone() {
        let vault = vault.clone();
        let fetch = move || Ok(vault.get(&secret.id, secret.field.as_deref())?.expose().to_vec());
        proxy_route.credential = Some(Credential { header, template, secret: Arc::new(fetch) });
    }
    proxy_route
}

/// A route's rules alone, which is enough to explain its verdicts.
pub(crate) fn route_without_credential(route: &config_layers::Route) -> Route {
    Route {
        host: route.host.clone(),
        credential: None,
        stand_in: route.agent_stand_in(),
        allow: route.allow.clone(),
        deny: route.deny.clone(),
        ask: route.ask.clone(),
        only_restricts: route.only_restricts,
    }
}

/// Sets each route's `placeholder_env` to a stand-in, for clients that will not start without a key.
pub(crate) fn add_stand_ins<'a>(
    env: &mut Environment,
    routes: impl IntoIterator<Item = &'a config_layers::Route>,
) {
    for route in routes {
        if let Some(name) = &route.placeholder_env {
            env.set(name.as_str(), stand_in_for(name));
        }
    }
}
