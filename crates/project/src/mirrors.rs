//! Works out what the user's own registries need, beyond their hosts: a route for each token, and a
//! way to a private address. That is one user's set-up, so it belongs in the local layer.

use std::path::Path;

use config_layers::{Config, MirrorGrants, MirrorRoute, PathBases};
use host_context::{HostContext, loopback_names};
use package_settings::{Registries, Source, Token, TokenRoute};
use records::{HostMapping, HostPattern};

/// A host to offer to the user.
#[derive(Debug, Clone)]
pub struct Suggestion {
    /// The host.
    pub host: HostPattern,
    /// A phrase such as "from uv.lock". It says all that allowing the host would grant.
    pub reason: String,
    /// What to save in the local layer, if allowing the host is not enough.
    pub mirror: Option<MirrorGrants>,
    /// The tokens in `mirror` that only the project's files send to this host. The user must agree to
    /// each by itself.
    pub tokens_asked_by_project: Vec<String>,
}

impl From<(HostPattern, String)> for Suggestion {
    fn from((host, reason): (HostPattern, String)) -> Self {
        Self { host, reason, mirror: None, tokens_asked_by_project: Vec::new() }
    }
}

pub(crate) struct MirrorPlanner<'a> {
    pub(crate) host_context: &'a HostContext,
    pub(crate) bases: &'a PathBases,
    pub(crate) config: &'a Config,
    pub(crate) registries: &'a Registries<'a>,
}

impl MirrorPlanner<'_> {
    /// What to offer for `host`. It is `None` if the config has settled that already.
    pub(crate) fn suggestion_for(
        &self,
        host: HostPattern,
        mut reason: String,
    ) -> Option<Suggestion> {
        let egress = self.config.egress();
        if egress.deny.iter().any(|rule| rule.overlaps(&host)) {
            return None;
        }
        let has_route = self.config.network.routes.iter().any(|it| it.value.host.overlaps(&host));
        let mut routes = if has_route { Vec::new() } else { self.registries.routes_for(&host) };
        routes.retain(|route| match &route.token {
            Token::Variable(name) => self.host_context.env.non_empty(name).is_some(),
            Token::Login(_) => true,
        });

        // A project's files may name any host. Only one that the user's own name may be private.
        let is_users_own = self.registries.users_hosts().iter().any(|(own, _)| *own == host)
            || routes.iter().any(|route| matches!(route.token, Token::Login(_)));
        if host.is_loopback() && !is_users_own && routes.is_empty() {
            return None;
        }
        let configured = egress.hosts.iter().find(|(name, _)| host.covers(name)).map(|it| *it.1);
        let mut mapping = None;
        if is_users_own && configured.is_none() && !host.is_loopback() {
            let local = loopback_names().into_iter().find(|(name, _)| host.covers(name));
            mapping = Some(local.map_or(HostMapping::Private, |it| HostMapping::Fixed(it.1, None)));
        }

        let stays_on_this_machine = host.is_loopback()
            || matches!(configured.or(mapping), Some(HostMapping::Fixed(to, _)) if to.is_loopback());
        if !stays_on_this_machine && routes.iter().any(|route| route.is_cleartext) {
            reason += "; its token cannot be sent without https";
            routes.clear();
        }
        let is_open = match host.port() {
            Some(port) if host.is_loopback() => self.config.network.has_host_port(port),
            _ => egress.allow.iter().any(|rule| rule.overlaps(&host)),
        };
        if is_open && routes.is_empty() {
            return None;
        }

        if mapping.is_some() {
            reason += "; at a private address too";
        }
        let mut tokens_asked_by_project = Vec::new();
        for route in &routes {
            reason += &format!("; a route for downloads attaches {}", self.describe(route));
            if !self.registries.is_users_choice(route, &host) {
                tokens_asked_by_project.push(self.describe(route));
            }
        }
        let needs_more = mapping.is_some() || host.is_loopback() || !routes.is_empty();
        let grants = MirrorGrants {
            host: host.clone(),
            mapping,
            // A route's rules would close what is open today.
            allows_the_rest: (is_open && !host.is_loopback())
                || routes.iter().any(|it| it.is_on_forge),
            routes: routes.into_iter().map(to_config).collect(),
        };
        Some(Suggestion {
            host,
            reason,
            mirror: needs_more.then_some(grants),
            tokens_asked_by_project,
        })
    }

    /// What the user is told that a file or a manager's variables are called.
    pub(crate) fn name_of(&self, source: &Source) -> String {
        match source.path.as_deref() {
            Some(path) if Path::is_absolute(path) => self.bases.display_path(path),
            Some(path) => path.display().to_string(),
            None => format!("your variables for {}", source.manager()),
        }
    }

    fn describe(&self, route: &TokenRoute<'_>) -> String {
        match &route.token {
            Token::Variable(name) => format!("${name}, as {} asks", self.name_of(route.source)),
            Token::Login(id) => {
                format!("the token for {} in {}", id.registry, self.name_of(route.source))
            }
        }
    }
}

fn to_config(route: TokenRoute<'_>) -> MirrorRoute {
    let TokenRoute { token, login, allow, .. } = route;
    MirrorRoute { token, header: login.header.clone(), scheme: login.scheme, allow }
}
