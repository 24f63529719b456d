//! Decides whether the routes of a host allow a request, and which credential it gets.

use hyper::HeaderMap;
use records::{HostPattern, Refusal};

use super::credential::{AgentKey, Attachment, Credential};
use super::path::{Case, path_matches, path_readings};
use super::request::RequestView;
use crate::policy::{RouteRefusal, Target};

/// A host whose requests are intercepted, checked against rules, and given a credential.
#[derive(Debug, Clone)]
pub struct Route {
    /// The hosts that it is for. With no port, it covers every port that is allowed.
    pub host: HostPattern,
    /// The credential to attach.
    pub credential: Option<Credential>,
    /// Set on a route for one of the agent's own keys: the placeholder that the agent holds instead.
    /// Such a route has no say in what is allowed, and serves only the requests that hold this text
    /// and that its `allow` lists.
    pub stand_in: Option<String>,
    /// Rules such as `GET /v1/**`. With none, all that is not denied is allowed.
    pub allow: Vec<String>,
    /// Rules that refuse a request. They beat the `allow` of every route that covers the host.
    pub deny: Vec<String>,
    /// Rules for requests that wait for the user's yes. They are read as widely as `deny` is, and
    /// need no `allow` of this route's.
    pub ask: Vec<String>,
    /// If set, the route refuses what it would refuse as a full route, but is never the one that
    /// allows a request: that is left to the host's other routes.
    pub only_restricts: bool,
}

/// The verdict on a request that is allowed.
pub(crate) struct Decision<'a> {
    /// The `allow` rule that matched. It is `None` if the request needed none.
    pub(crate) rule: Option<&'a str>,
    pub(crate) attachment: Attachment<'a>,
    /// Whether an `ask` rule matches it.
    pub(crate) needs_yes: bool,
}

/// Which route allows a request, and by which rule.
struct Permission<'a> {
    /// It is `None` if the host has only routes that restrict, or that are for the agent's keys.
    route: Option<&'a Route>,
    rule: Option<&'a str>,
    needs_yes: bool,
}

impl Route {
    pub(crate) fn covers(&self, target: &Target) -> bool {
        target.is_covered_by(&self.host)
    }

    pub(crate) fn has_rules(&self) -> bool {
        !(self.allow.is_empty() && self.deny.is_empty() && self.ask.is_empty())
    }

    /// Whether `allow` is empty, or has a rule that matches `request` however a server reads it.
    fn lists(&self, request: &RequestView<'_>) -> bool {
        if self.allow.is_empty() {
            return true;
        }
        let Some(readings) = path_readings(request.path) else { return false };
        request.check_unambiguous().is_ok() && self.permit(request.method, &readings).is_some()
    }

    /// The permission that this route's `allow` or `ask` gives a request, if it does under all `readings`
    /// of its path.
    fn permit(&self, method: &str, readings: &[Vec<Vec<u8>>]) -> Option<Permission<'_>> {
        let asking = self.asking_rule(method, readings);
        if self.allow.is_empty() || asking.is_some() {
            return Some(Permission { route: Some(self), rule: asking, needs_yes: false });
        }
        let mut rule = None;
        for segments in readings {
            rule = Some(
                self.allow.iter().find(|it| allow_rule_matches(it, method, segments))?.as_str(),
            );
        }
        Some(Permission { route: Some(self), rule, needs_yes: false })
    }

    /// The `ask` rule that matches a request under any of the `readings` of its path.
    fn asking_rule(&self, method: &str, readings: &[Vec<Vec<u8>>]) -> Option<&str> {
        let mut rules = self.ask.iter().map(String::as_str);
        rules.find(|rule| readings.iter().any(|it| deny_rule_matches(rule, method, it)))
    }
}

/// What the routes do with a request that they do not refuse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Passage {
    /// They send it.
    Free,
    /// They hold it until the user answers.
    Asked,
}

/// What the routes would do with a request. `None` means that its host has no route.
pub fn explain_request(
    routes: &[Route],
    target: &Target,
    method: &str,
    path: &str,
) -> Option<Result<Passage, Refusal>> {
    if !routes.iter().any(|route| route.covers(target)) {
        return None;
    }
    let headers = HeaderMap::new();
    let request =
        RequestView { method, path, query: "", headers: &headers, has_ambiguous_framing: false };
    match check_rules(routes, target, &request) {
        Ok(permission) if permission.needs_yes => Some(Ok(Passage::Asked)),
        Ok(_) => Some(Ok(Passage::Free)),
        Err(refusal) => Some(Err(request.denial(target, refusal).refusal())),
    }
}

/// Checks a request against the routes, and says which credentials it gets.
pub(crate) fn decide<'a>(
    routes: &'a [Route],
    target: &Target,
    request: &RequestView<'_>,
) -> Result<Decision<'a>, RouteRefusal> {
    let Permission { route, rule, needs_yes } = check_rules(routes, target, request)?;
    let attachment = match route.and_then(|route| route.credential.as_ref()) {
        Some(credential) => Attachment::for_route(credential),
        None => Attachment::for_agent_keys(&agent_keys(routes, target, request), request),
    };
    Ok(Decision { rule, attachment, needs_yes })
}

/// Those of the agent's own keys that may be sent to `target` with `request`.
fn agent_keys<'a>(
    routes: &'a [Route],
    target: &Target,
    request: &RequestView<'_>,
) -> Vec<AgentKey<'a>> {
    let mut keys = Vec::new();
    for route in routes.iter().filter(|route| route.covers(target)) {
        if let Some(stand_in) = &route.stand_in
            && let Some(credential) = &route.credential
            && route.lists(request)
        {
            keys.push(AgentKey { stand_in, credential });
        }
    }
    keys
}

/// Finds the route that allows a request.
///
/// Every route that covers the target can deny the request. Only those with the most specific host
/// can allow it, so that a wildcard's secret never leaves on a request that they have refused.
fn check_rules<'a>(
    routes: &'a [Route],
    target: &Target,
    request: &RequestView<'_>,
) -> Result<Permission<'a>, RouteRefusal> {
    // TRACE asks the server to echo the request, with its credential.
    if request.method.eq_ignore_ascii_case("TRACE") {
        return Err(RouteRefusal::Denied("TRACE /**".into()));
    }

    let covering: Vec<_> =
        routes.iter().filter(|route| route.stand_in.is_none() && route.covers(target)).collect();
    let granting = most_specific(covering.iter().copied().filter(|route| !route.only_restricts));
    if !covering.iter().any(|route| route.has_rules()) {
        return Ok(Permission { route: granting.first().copied(), rule: None, needs_yes: false });
    }

    request.check_unambiguous()?;
    let readings = path_readings(request.path).ok_or(RouteRefusal::Ambiguous("path"))?;
    for rule in covering.iter().flat_map(|route| &route.deny) {
        if readings.iter().any(|segments| deny_rule_matches(rule, request.method, segments)) {
            return Err(RouteRefusal::Denied(rule.clone()));
        }
    }

    // As with `deny`, any route that covers the host can have the user asked.
    let needs_yes = covering.iter().any(|it| it.asking_rule(request.method, &readings).is_some());

    // The closest routes must list the request, even if they only restrict.
    let permit = |route: &'a Route| route.permit(request.method, &readings);
    let closest = most_specific(covering.into_iter());
    let listed = closest.into_iter().find_map(permit).ok_or(RouteRefusal::Unlisted)?;
    if granting.is_empty() {
        return Ok(Permission { route: None, rule: listed.rule, needs_yes });
    }
    let granted = granting.into_iter().find_map(permit).ok_or(RouteRefusal::Unlisted)?;
    Ok(Permission { needs_yes, ..granted })
}

/// Those of `routes` whose host is the most specific, in their order.
fn most_specific<'a>(routes: impl Iterator<Item = &'a Route> + Clone) -> Vec<&'a Route> {
    let closest = routes.clone().map(|route| route.host.specificity()).max();
    routes.filter(|route| Some(route.host.specificity()) == closest).collect()
}

/// An `allow` rule is read strictly: the case of its method and of its path must match.
fn allow_rule_matches(rule: &str, method: &str, segments: &[Vec<u8>]) -> bool {
    let (rule_method, pattern) = rule.split_once(' ').unwrap_or_default();
    (rule_method == "*" || rule_method == method) && path_matches(pattern, segments, Case::Exact)
}

/// A `deny` rule is read widely, since some servers ignore case, and most answer HEAD as they do GET.
fn deny_rule_matches(rule: &str, method: &str, segments: &[Vec<u8>]) -> bool {
    let (rule_method, pattern) = rule.split_once(' ').unwrap_or_default();
    let is_head_for_get = rule_method == "GET" && method.eq_ignore_ascii_case("HEAD");
    if !(rule_method == "*" || rule_method.eq_ignore_ascii_case(method) || is_head_for_get) {
        return false;
    }
    // People write `/admin/` for all that lies beneath it.
    if pattern != "/" && pattern.ends_with('/') {
        return path_matches(&format!("{pattern}**"), segments, Case::Ignored);
    }
    path_matches(pattern, segments, Case::Ignored)
}
