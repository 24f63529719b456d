//! Connects the proxy to what holds the agent's login, and has the vault mask each of its secrets.

use std::sync::Arc;

use agent_home::{Answer, Endpoint, LoginKeeper, SecretKind, Server};
use config_layers::{LOGIN_STAND_IN, UrlPattern};
use proxy_core::{
    Login, LoginAnswer, LoginCredential, LoginEndpoint, LoginFields, Place, SendFields,
};
use records::Refusal;
use secrets::SecretValue;

use crate::secrets::Vault;

/// What the proxy is to do for the login that `keeper` holds.
pub(super) fn login_for_proxy(
    keeper: &Arc<LoginKeeper>,
    vault: &Arc<Vault>,
) -> Result<Login, Refusal> {
    keeper.mask_known_secrets(&mask_in(vault))?;
    let requests = keeper.requests();
    let mut login = Login {
        marker: LOGIN_STAND_IN,
        endpoints: Vec::new(),
        credentials: Vec::new(),
        refused_paths: requests.refused_paths.clone(),
    };
    for (url, purpose) in &requests.endpoints {
        login.endpoints.push(endpoint(url, purpose.clone(), keeper.clone(), vault));
    }
    for (kind, urls) in &requests.attached {
        login.credentials.push(credential(*kind, urls, keeper.clone(), vault));
    }
    Ok(login)
}

fn endpoint(
    url: &UrlPattern,
    purpose: Endpoint,
    keeper: Arc<LoginKeeper>,
    vault: &Arc<Vault>,
) -> LoginEndpoint {
    let mask = mask_in(vault);
    let exchange = move |request: LoginFields, send: SendFields<'_>| {
        let send = |request: &LoginFields| {
            send(request).map(|LoginAnswer { status, fields }| Answer { status, fields })
        };
        let Answer { status, fields } =
            keeper.exchange(&purpose, request, Server { send: &send, mask: &mask })?;
        Ok(LoginAnswer { status, fields })
    };
    LoginEndpoint { place: place_of(url), exchange: Arc::new(exchange) }
}

fn credential(
    kind: SecretKind,
    urls: &[UrlPattern],
    keeper: Arc<LoginKeeper>,
    vault: &Arc<Vault>,
) -> LoginCredential {
    let mask = mask_in(vault);
    LoginCredential {
        places: urls.iter().map(place_of).collect(),
        headers: match kind {
            SecretKind::Key => &["authorization", "x-api-key"],
            _ => &["authorization"],
        },
        look_up: Arc::new(move |stand_in| keeper.secret_for(kind, stand_in, &mask)),
    }
}

fn mask_in(vault: &Arc<Vault>) -> impl Fn(&str) -> Result<(), Refusal> + use<> {
    let vault = vault.clone();
    move |secret| vault.add_caught(SecretValue::new(secret.into()))
}

fn place_of(url: &UrlPattern) -> Place {
    Place { host: url.host.clone(), path: url.path.clone() }
}
