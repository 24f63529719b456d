//! Says whether the agent can reach a host or a URL.

use config_layers::Sourced;
use project::ApprovedProject;
use proxy_core::{Explanation, Route, Target};
use records::{Code, EgressPolicy, Host, HostPattern, Refusal, Unlisted};

use super::loopback;
use super::rules::{REMOVE_THE_RULE, describe_rule};
use super::sandbox::{Asker, Sandbox};
use crate::egress::route_without_credential;
use crate::policy::etc;

/// The methods for which a route's verdict is shown.
const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];

/// `text` is `HOST[:PORT]`, or a URL.
pub(super) fn explain(
    text: &str,
    sandbox: &Sandbox<'_>,
    asker: Asker,
) -> Result<Vec<String>, Refusal> {
    let Sandbox { project, egress, .. } = *sandbox;
    let (target, path) = parse(text)?;
    if HostPattern::from(target.host.clone()).is_loopback()
        || etc::own_names(egress).iter().any(|(name, _)| *name == target.host)
    {
        return Ok(loopback::explain(&target, sandbox, asker));
    }

    let reason = match proxy_core::explain(egress, &target) {
        Explanation::Refused(refusal) => {
            return Ok(explain_refusal(&target, &refusal, project, egress));
        }
        Explanation::Unlisted => return Ok(explain_unlisted(&target, egress.unlisted)),
        Explanation::AllowedUnlisted => "unlisted = \"allow\"".into(),
        Explanation::Listed(pattern) => allowing_rule(&target, &pattern, project),
    };
    let mut lines = vec![format!("{target}: allowed, by {reason}")];
    lines.extend(explain_routes(&target, path, project));
    Ok(lines)
}

/// The host and port in `text`, and its path without the query. The path may be empty.
fn parse(text: &str) -> Result<(Target, &str), Refusal> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
    let (authority, path_and_query) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    // A port alone is one of `localhost`.
    let is_port = authority.trim_start_matches(':').parse::<u16>().is_ok();
    let authority = if is_port {
        &format!("localhost:{}", authority.trim_start_matches(':'))
    } else {
        authority
    };
    let (host, port) = Host::from_authority(authority.as_bytes()).map_err(|error| {
        let cause = format!("that is neither a file nor a host: {error}");
        Refusal::new(Code::Usage, cause, "Give HOST[:PORT], a URL, or a path with a slash in it.")
    })?;
    let default_port = if scheme == "http" { 80 } else { 443 };
    let path = path_and_query.split('?').next().unwrap_or_default();
    Ok((Target { host, port: port.unwrap_or(default_port) }, path))
}

fn explain_refusal(
    target: &Target,
    refusal: &Refusal,
    project: &ApprovedProject,
    egress: &EgressPolicy,
) -> Vec<String> {
    let applies = |rule: &HostPattern| {
        rule.covers(&target.host) && rule.port().is_none_or(|port| port == target.port)
    };
    for Sourced { value: rule, origin } in &project.config().network.deny {
        // The user may have taken the rule back since the session started.
        if applies(rule) && egress.deny.contains(rule) {
            let rule = describe_rule(project.bases(), "deny", rule, origin);
            return vec![format!("{target}: denied by {rule}"), REMOVE_THE_RULE.into()];
        }
    }
    if let Some(rule) = egress.deny.iter().find(|rule| applies(rule)) {
        return vec![
            format!("{target}: denied by `airlock deny {rule}`"),
            format!("  To allow it: `airlock allow {rule}`"),
        ];
    }
    refusal.to_string().lines().map(str::to_owned).collect()
}

fn explain_unlisted(target: &Target, unlisted: Unlisted) -> Vec<String> {
    let verdict = if unlisted == Unlisted::Ask { "held for the user" } else { "denied" };
    vec![
        format!("{target}: {verdict}: it is not on the allowlist"),
        format!(
            "  To allow it: `airlock allow {target}`, or under [network], allow = [\"{target}\"]"
        ),
    ]
}

/// Describes the setting that put `pattern` on the allowlist.
fn allowing_rule(target: &Target, pattern: &HostPattern, project: &ApprovedProject) -> String {
    let config = project.config();
    let bases = project.bases();
    for rule in &config.network.allow {
        if rule.value == *pattern {
            return describe_rule(bases, "allow", pattern, &rule.origin);
        }
    }
    for route in &config.network.routes {
        if !route.value.only_restricts && route.value.host == *pattern {
            return describe_rule(bases, "route", pattern, &route.origin);
        }
    }
    for rule in &config.ssh.hosts {
        if rule.value.covers(&target.host) {
            return describe_rule(bases, "[ssh] hosts", &rule.value, &rule.origin);
        }
    }
    format!("`airlock allow {pattern}`")
}

/// What the host's routes, if it has any, say of `path`. With no path, it lists their rules.
fn explain_routes(target: &Target, path: &str, project: &ApprovedProject) -> Vec<String> {
    let configured = &project.config().network.routes;
    let routes: Vec<Route> =
        configured.iter().map(|route| route_without_credential(&route.value)).collect();
    let request_path = if path.is_empty() { "/" } else { path };
    let verdict = |method| proxy_core::explain_request(&routes, target, method, request_path);

    let mut lines = Vec::new();
    let is_routed = verdict("GET").is_some();
    if !is_routed {
        return lines;
    }
    if path.is_empty() {
        for Route { host, allow, deny, ask, .. } in &routes {
            if host.covers(&target.host) {
                let ask = if ask.is_empty() { String::new() } else { format!(", ask = {ask:?}") };
                lines.push(format!("  It has a route: allow = {allow:?}, deny = {deny:?}{ask}"));
            }
        }
        return lines;
    }
    for method in METHODS {
        match verdict(method) {
            Some(Err(refusal)) => lines.push(format!("  {}", refusal.cause())),
            Some(Ok(proxy_core::Passage::Asked)) => {
                lines.push(format!("  Its route holds {method} {path} until the user answers"));
            }
            _ => lines.push(format!("  Its route allows {method} {path}")),
        }
    }
    lines
}
