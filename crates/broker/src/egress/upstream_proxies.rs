//! The proxies that the user's own network makes them go through.

use std::sync::Arc;

use project::ApprovedProject;
use proxy_core::{UpstreamConnector, UpstreamProxy};
use records::{Code, Environment, Refusal};

use super::roots::{Certificates, Roots, extra_roots};

const HTTP_VARIABLES: [&str; 2] = ["http_proxy", "HTTP_PROXY"];
const HTTPS_VARIABLES: [&str; 2] = ["https_proxy", "HTTPS_PROXY"];

/// The config's `upstream_proxy`, or else the proxies that the user's variables name.
#[derive(Debug)]
pub(crate) struct UpstreamProxies {
    /// The proxy for plain HTTP.
    http: Option<UpstreamProxy>,
    /// The proxy for every other connection.
    https: Option<UpstreamProxy>,
}

impl UpstreamProxies {
    pub(crate) fn of(project: &ApprovedProject) -> Result<Self, Refusal> {
        Ok(Self { http: find(project, HTTP_VARIABLES)?, https: find(project, HTTPS_VARIABLES)? })
    }

    /// Whether the connection to one of them is itself made with TLS, which needs root certificates.
    pub(super) fn use_tls(&self) -> bool {
        self.http.iter().chain(&self.https).any(UpstreamProxy::is_secure)
    }

    pub(super) fn into_connector(self, roots: Certificates) -> UpstreamConnector {
        UpstreamConnector::new(self.http, self.https, roots)
    }
}

/// A connector for requests of Airlock's own, such as those to a remote MCP server.
pub(crate) fn own_connector(project: &ApprovedProject) -> Result<Arc<UpstreamConnector>, Refusal> {
    let proxies = UpstreamProxies::of(project)?;
    Ok(proxies.into_connector(Roots::read(project, &extra_roots(project)?).into_all()).into())
}

fn find(project: &ApprovedProject, variables: [&str; 2]) -> Result<Option<UpstreamProxy>, Refusal> {
    let env = &project.host().env;
    let url = match &project.config().network.upstream_proxy {
        Some(configured) => Some(configured.value.as_str()),
        None => first_set(env, variables).or(first_set(env, ["all_proxy", "ALL_PROXY"])),
    };
    let Some(url) = url else { return Ok(None) };

    let bypass = first_set(env, ["no_proxy", "NO_PROXY"]).unwrap_or_default();
    UpstreamProxy::parse(url, bypass).map(Some).map_err(|problem| {
        let cause = format!("the proxy in {} or all_proxy cannot be used: {problem}", variables[0]);
        let remedy = "Correct the variable, or set `[network] upstream_proxy`.";
        Refusal::new(Code::ConfigInvalid, cause, remedy)
    })
}

fn first_set<'a>(env: &'a Environment, variables: [&str; 2]) -> Option<&'a str> {
    variables.iter().find_map(|name| env.non_empty(name)?.to_str())
}
