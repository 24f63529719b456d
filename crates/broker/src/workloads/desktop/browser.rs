//! Opens a page in the user's browser, if the agent could have fetched it itself.

use config_layers::is_enabled;
use host_context::HostContext;
use project::ApprovedProject;
use proxy_core::{Explanation, Passage, Target};
use records::{Code, EgressPolicy, Host, HostPattern, Refusal};

use super::programs::host_command;
use crate::egress::route_without_credential;

const MAX_ADDRESS_LENGTH: usize = 8192;
const HTTPS_PORT: u16 = 443;
const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// Whether `address` is a web page's, in one word that a terminal can show.
pub(super) fn is_worth_showing(address: &str) -> bool {
    (address.starts_with("https://") || address.starts_with("http://"))
        && address.len() <= MAX_ADDRESS_LENGTH
        && address.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Refuses unless `address` may be opened.
pub(super) fn check(
    address: &str,
    project: &ApprovedProject,
    egress: &EgressPolicy,
) -> Result<(), Refusal> {
    let Some((target, path)) = parse(address) else {
        let cause = "only https pages of other machines are opened";
        return Err(Refusal::new(
            Code::DesktopDenied,
            cause,
            "Look at the address before you open it.",
        ));
    };
    if !is_enabled(&project.config().agent.open_browser) {
        let remedy =
            "To have pages of allowed hosts opened, set `open_browser = true` under `[agent]`.";
        return Err(Refusal::new(
            Code::DesktopDenied,
            "the browser is closed to the sandbox",
            remedy,
        ));
    }
    if !matches!(proxy_core::explain(egress, &target), Explanation::Listed(_)) {
        let remedy = format!("To allow it, run `airlock allow {target}`.");
        return Err(Refusal::new(Code::HostDenied, format!("{target} is not allowed"), remedy));
    }
    let routes = project.config().network.routes.iter();
    let routes: Vec<_> = routes.map(|route| route_without_credential(&route.value)).collect();
    let passage = proxy_core::explain_request(&routes, &target, "GET", path).transpose()?;
    if passage == Some(Passage::Asked) {
        let cause =
            "a route holds this request for your answer, which a browser would not wait for";
        let remedy = "Look at the address before you open it.";
        return Err(Refusal::new(Code::DesktopDenied, cause, remedy));
    }
    Ok(())
}

/// The host and the path of an https address that every browser reads in the same way.
fn parse(address: &str) -> Option<(Target, &str)> {
    let rest = address.strip_prefix("https://")?;
    // Some openers pass the address through a shell.
    if !is_worth_showing(address) || address.contains(['\\', '"', '\'', '`', '$', '<', '>', '|']) {
        return None;
    }
    let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (host, port) = Host::from_authority(authority.as_bytes()).ok()?;
    let is_this_machine = HostPattern::from(host.clone()).is_loopback();
    let path = rest.split(['?', '#']).next().filter(|path| !path.is_empty()).unwrap_or("/");
    (!is_this_machine).then_some((Target { host, port: port.unwrap_or(HTTPS_PORT) }, path))
}

pub(super) fn open(host: &HostContext, address: &str) -> Result<(), Refusal> {
    let Some(mut command) = host_command(host, OPENER)? else {
        let cause = format!("the host has no `{OPENER}`");
        return Err(Refusal::new(Code::CommandNotFound, cause, "Install xdg-utils."));
    };
    let mut child = command.arg(address).spawn().map_err(Refusal::io("start the browser"))?;
    // The opener may become the browser itself, and run for days.
    let reaping = std::thread::Builder::new().spawn(move || child.wait());
    reaping.map(drop).map_err(Refusal::io("start a thread"))
}

#[test]
fn an_address_that_a_browser_could_read_otherwise_is_not_parsed() {
    let (target, path) = parse("https://a.test:8443/x?y=1#z").unwrap();
    assert_eq!((target.to_string().as_str(), path), ("a.test:8443", "/x"));
    for address in [
        "http://a.test/",
        "https://a.test@b.test/",
        "https://a.test\\@b.test/",
        "https://a.test/$(id)",
        "https://a.test/ --new-window",
        "https://localhost/",
        "file:///etc/passwd",
    ] {
        assert!(parse(address).is_none(), "{address}");
    }
}
