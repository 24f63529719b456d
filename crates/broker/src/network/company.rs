//! Finds the proxy that the user's own network makes them go through.

use proxy_core::CompanyProxy;
use records::{Code, Refusal};

use project::ApprovedProject;

/// For plain HTTP, then for the rest: the config's, or else those of the launcher's variables.
pub(super) fn company_proxies(
    project: &ApprovedProject,
) -> Result<[Option<CompanyProxy>; 2], Refusal> {
    let first =
        |names: &[&str]| names.iter().find_map(|name| project.host().env.non_empty(name)?.to_str());
    let bypass = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    let configured = project.config().network.upstream_proxy.as_ref().map(|url| url.value.as_str());
    let proxy = |names: [&str; 2]| {
        let url =
            configured.or(first(&names)).or_else(|| match first(&["all_proxy", "ALL_PROXY"])? {
                // It is usually the same proxy, under a protocol that we speak.
                socks if socks.starts_with("socks") => {
                    first(&["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"])
                        .or(Some(socks))
                }
                url => Some(url),
            });
        url.map(|url| CompanyProxy::parse(url, bypass)).transpose().map_err(|problem| {
            let cause = format!("the proxy in {} or all_proxy cannot be used: {problem}", names[0]);
            Refusal::new(
                Code::ConfigInvalid,
                cause,
                "Correct the variable, or set `[network] upstream_proxy`.",
            )
        })
    };
    Ok([proxy(["http_proxy", "HTTP_PROXY"])?, proxy(["https_proxy", "HTTPS_PROXY"])?])
}
