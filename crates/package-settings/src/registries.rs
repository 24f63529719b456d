//! The registries that one project would use, and the routes that would attach their credentials.

use std::path::Path;

use records::HostPattern;

use crate::address::Address;
use crate::catalog::{Manager, PROJECT_FILES};
use crate::filter::{Findings, Mirror};
use crate::formats::Format;
use crate::gradle;
use crate::keys::is_same_name;
use crate::logins::{Login, LoginId};
use crate::user::{Source, UserSettings};

/// The only request of an install that is no `GET` or `HEAD`: npm's audit.
const AUDIT_RULE: &str = "POST /**/-/npm/v1/security/**";
/// How a registry's path starts on a forge, and the part of that forge which serves packages. A
/// forge's token opens much more than that.
const FORGES: [(&str, &str); 2] =
    [("/api/v4/", "/api/v4/**/packages/**"), ("/api/packages/", "/api/packages/**")];

/// The user's settings and a project's, for the managers that the project uses.
#[derive(Debug)]
pub struct Registries<'a> {
    user: Vec<&'a Source>,
    /// The project's files are hostile. They can name a host, and never supply a secret.
    project: Vec<Source>,
}

/// Where a route's secret comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Token {
    /// The user's settings for a package manager.
    Login(LoginId),
    /// A variable, which one of the project's files names.
    Variable(String),
}

/// A route that lets a sandbox install from a registry, and do nothing else with its token.
#[derive(Debug, Clone)]
pub struct TokenRoute<'a> {
    /// The secret.
    pub token: Token,
    /// The header that carries it, and what comes before it there.
    pub login: &'a Login,
    /// Where the login was found.
    pub source: &'a Source,
    /// The requests that get it.
    pub allow: Vec<String>,
    /// Whether the host also serves other things, which must still work without the token.
    pub is_on_forge: bool,
    /// Whether the registry is reached without TLS.
    pub is_cleartext: bool,
}

impl<'a> Registries<'a> {
    /// `read` gives the text of a file in the project's root.
    pub fn new(
        settings: &'a UserSettings,
        in_use: &[Manager],
        read: impl Fn(&Path) -> Option<String>,
    ) -> Self {
        let is_used = |manager| in_use.iter().any(|used| used.family().contains(&manager));
        let user = settings.sources.iter().filter(|source| is_used(source.manager())).collect();

        let mut project = Vec::new();
        for &(name, manager, format) in PROJECT_FILES.iter().filter(|file| is_used(file.1)) {
            let Some(text) = read(name.as_ref()) else { continue };
            let mut findings = Findings::new(manager);
            if format == Format::Script {
                gradle::read_script(&text, &mut findings, &|_| None);
            } else if let Some(mut table) = format.parse(&text) {
                // That is where a project publishes to.
                table.remove("distributionManagement");
                findings.read_table(&table);
            }
            findings.logins.retain(|login| login.variable().is_some());
            project.push(Source { path: Some(name.into()), is_unreadable: false, findings });
        }
        Self { user, project }
    }

    /// The host of each mirror that the user's own settings name, with those settings.
    pub fn users_hosts(&self) -> Vec<(HostPattern, &Source)> {
        hosts_of(self.user.iter().copied())
    }

    /// The same for the project's settings.
    pub fn projects_hosts(&self) -> Vec<(HostPattern, &Source)> {
        hosts_of(self.project.iter())
    }

    /// The variables from which the project's files take a token.
    pub fn projects_variables(&self) -> impl Iterator<Item = &str> {
        self.project.iter().flat_map(Source::logins).filter_map(Login::variable)
    }

    /// Whether the user's own settings would send `route`'s token to `host`. If not, only the project's
    /// files put the two together.
    pub fn is_users_choice(&self, route: &TokenRoute<'_>, host: &HostPattern) -> bool {
        let is_users_host = self.users_hosts().iter().any(|(own, _)| own == host);
        matches!(route.token, Token::Login(_)) && (is_users_host || route.login.id.host().is_some())
    }

    /// The routes that `host` needs, in the order in which they are to be tried.
    pub fn routes_for(&self, host: &HostPattern) -> Vec<TokenRoute<'_>> {
        let mut found: Vec<(Address, &Source, &Login)> = Vec::new();
        for source in self.user.iter().copied().rev().chain(&self.project) {
            for mirror in &source.findings.mirrors {
                if mirror.address.host().as_ref() == Some(host)
                    && let Some((holder, login)) = self.login_for(source.manager(), mirror)
                {
                    found.push((mirror.address.clone(), holder, login));
                }
            }
        }
        // A lock file names a host and no registry.
        if found.is_empty() {
            for (holder, login) in self.logins() {
                if let Some(address) = login.id.address().filter(|it| it.host().as_ref() == Some(host))
                    // That file has logins for all kinds of things, such as a forge's API.
                    && holder.manager() != Manager::Netrc
                {
                    found.push((address, holder, login));
                }
            }
        }

        // The longest path comes first. The last token is also for the rest of the host, since a
        // registry's files need not lie beneath its index.
        found.sort_by_key(|(address, ..)| std::cmp::Reverse(address.path.len()));
        let mut routes: Vec<TokenRoute<'_>> = Vec::new();
        for (address, source, login) in &found {
            let route = route_to(address, source, login);
            match routes.iter_mut().find(|other| other.login.expose() == login.expose()) {
                Some(same) => same.allow.extend(route.allow),
                None => routes.push(route),
            }
        }
        if let Some(last) = routes.last_mut() {
            let forge = FORGES
                .iter()
                .find(|(start, _)| found.iter().any(|it| it.0.path.starts_with(start)));
            last.allow = reading(forge.map_or("/**", |(_, packages)| packages));
            last.is_on_forge = forge.is_some();
            if Manager::Npm.family().contains(&last.login.id.manager) {
                last.allow.push(AUDIT_RULE.into());
            }
        }
        routes
    }

    /// Every login. One that outranks another comes before it.
    fn logins(&self) -> impl Iterator<Item = (&Source, &Login)> {
        let with_source = |source: &'a Source| source.logins().iter().map(move |it| (source, it));
        let users = self.user.iter().copied().rev().flat_map(with_source);
        let projects = self
            .project
            .iter()
            .flat_map(|source| source.logins().iter().map(move |it| (source, it)));
        users.chain(projects)
    }

    /// The login that `manager` would send to `mirror`: the one of its name, or of the longest address.
    fn login_for(&self, manager: Manager, mirror: &Mirror) -> Option<(&Source, &Login)> {
        let address = mirror.address.login_name();
        let name = mirror.name.as_deref().filter(|name| !self.is_named_otherwise(name, mirror));
        let mut best: Option<(&Source, &Login)> = None;
        for (source, login) in self.logins() {
            let registry = &login.id.registry;
            if !manager.family().contains(&login.id.manager) {
                continue;
            }
            let goes_by_name = !registry.starts_with("//");
            if goes_by_name && name.is_some_and(|name| is_same_name(name, registry)) {
                return Some((source, login));
            }
            // A `machine` has no port, and stands for all of them.
            let is_machine = login.id.manager == Manager::Netrc
                && address.starts_with(&format!("{}:", registry.trim_end_matches('/')));
            let is_longer = best.is_none_or(|(_, best)| registry.len() > best.id.registry.len());
            if is_longer && !goes_by_name && (address.starts_with(registry) || is_machine) {
                best = Some((source, login));
            }
        }
        best
    }

    /// Whether the user's own settings have `name` for another host. A project could otherwise borrow
    /// that name, and so its token.
    fn is_named_otherwise(&self, name: &str, mirror: &Mirror) -> bool {
        let mirrors = self.user.iter().flat_map(|source| &source.findings.mirrors);
        let same_name: Vec<_> = mirrors
            .filter(|own| own.name.as_ref().is_some_and(|own| is_same_name(own, name)))
            .collect();
        !same_name.is_empty()
            && same_name.iter().all(|own| own.address.host() != mirror.address.host())
    }
}

fn hosts_of<'a>(sources: impl Iterator<Item = &'a Source>) -> Vec<(HostPattern, &'a Source)> {
    let mut hosts = Vec::new();
    for source in sources {
        let found = source.findings.mirrors.iter().filter_map(|mirror| mirror.address.host());
        hosts.extend(found.map(|host| (host, source)));
    }
    hosts
}

fn route_to<'a>(address: &Address, source: &'a Source, login: &'a Login) -> TokenRoute<'a> {
    let token = match login.variable() {
        Some(name) => Token::Variable(name.into()),
        None => Token::Login(login.id.clone()),
    };
    // An index lies beside its files.
    let mut path = address.path.trim_end_matches('/');
    for index in ["/simple", "/+simple", "/index"] {
        path = path.strip_suffix(index).unwrap_or(path);
    }
    let allow = reading(&format!("{path}/**"));
    TokenRoute {
        token,
        login,
        source,
        allow,
        is_on_forge: false,
        is_cleartext: address.is_cleartext(),
    }
}

fn reading(pattern: &str) -> Vec<String> {
    vec![format!("GET {pattern}"), format!("HEAD {pattern}")]
}
