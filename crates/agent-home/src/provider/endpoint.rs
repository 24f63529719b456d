//! A provider's server, and whether the sandbox may reach it and send it a key.

use std::fmt;

use config_layers::Backend;
use records::{Host, HostMapping, HostPattern, Refusal, Unlisted};

use super::planner::Planner;
use super::refusals::{credential_in_url, unsupported};
use crate::host::Author;
use crate::settings::is_bare_address;
use crate::variables::{Source, Variable};

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

/// The files in the home in which people export variables for every shell.
const SHELL_FILES: &[&str] = &[
    ".bash_profile",
    ".bashrc",
    ".config/fish/config.fish",
    ".profile",
    ".zprofile",
    ".zshenv",
    ".zshrc",
];
/// The files by which a project sets variables in the shell that enters it.
const PROJECT_SHELL_FILES: &[&str] = &[
    ".env",
    ".env.local",
    ".envrc",
    ".envrc.local",
    ".mise.toml",
    ".vscode/settings.json",
    "mise.local.toml",
    "mise.toml",
];

/// A provider's server.
#[derive(Debug, Clone)]
pub(super) struct Endpoint {
    /// The variable or setting that names it.
    pub(super) named_by: String,
    host: Host,
    port: u16,
    is_cleartext: bool,
    pub(super) chooser: Chooser,
}

/// Who chose a server, as far as that is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Chooser {
    /// It is a cloud's own, so the sandbox may reach it.
    Profile,
    /// The user did, so the sandbox may reach it, even at a private address.
    User,
    /// The user or the project did. It counts as the user's if the config allows it.
    Unknown,
    /// The project did. It gets none of the user's keys.
    Project,
}

impl Endpoint {
    /// The server of `url`, which the variable or setting `named_by` gives.
    pub(super) fn parse(named_by: &str, url: &str, chooser: Chooser) -> Result<Self, Refusal> {
        // Some agents take a bare `HOST:PORT`.
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let without_account = authority.rsplit('@').next().unwrap_or_default();
        let Ok((host, port)) = Host::from_authority(without_account.as_bytes()) else {
            let remedy = "Give it a URL such as https://gateway.example.com, or remove it.";
            return Err(unsupported(format!("{named_by} is not a URL"), remedy));
        };
        let is_cleartext = scheme.eq_ignore_ascii_case("http");
        let port = port.unwrap_or(if is_cleartext { HTTP_PORT } else { HTTPS_PORT });
        Ok(Self { named_by: named_by.to_owned(), host, port, is_cleartext, chooser })
    }

    /// This host and port, and no other.
    pub(super) fn pattern(&self) -> HostPattern {
        HostPattern::from(self.host.clone()).with_port(self.port)
    }

    /// Whether an entry of an allowlist has this server.
    pub(super) fn is_covered_by(&self, pattern: &HostPattern) -> bool {
        let has_port = match pattern.port() {
            Some(port) => port == self.port,
            None => matches!(self.port, HTTP_PORT | HTTPS_PORT),
        };
        has_port && pattern.covers(&self.host)
    }

    /// Whether it is on the host's own loopback.
    pub(super) fn is_local(&self) -> bool {
        self.pattern().is_loopback()
    }

    /// A sentence on how to get the key in the variable `key` to this server.
    pub(super) fn how_to_supply(&self, key: &str) -> String {
        format!(
            "Make the key a secret, from a variable, a file or a command, and add a route for {self} \
             that injects it, with `placeholder_env = \"{key}\"`."
        )
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            HTTP_PORT | HTTPS_PORT if !self.is_local() => write!(f, "{}", self.host),
            port => write!(f, "{}:{port}", self.host),
        }
    }
}

impl Planner<'_> {
    /// The server that the variable or setting `url` names. One with a credential in its URL is
    /// refused, unless the config hands that to the agent.
    pub(super) fn endpoint_of(&self, url: &Variable) -> Result<Endpoint, Refusal> {
        if !is_bare_address(&url.value) && !self.config().decides_variable(&url.name) {
            return Err(credential_in_url(url));
        }
        let mut endpoint = Endpoint::parse(&url.to_string(), &url.value, Chooser::Unknown)?;
        endpoint.chooser = self.chooser_of(url, &endpoint);
        Ok(endpoint)
    }

    /// Who chose `endpoint`, which `variable` names.
    pub(super) fn chooser_of(&self, variable: &Variable, endpoint: &Endpoint) -> Chooser {
        match variable.source {
            Source::User => Chooser::User,
            Source::Shell if self.is_users_export(variable, endpoint) => Chooser::User,
            Source::Shell => Chooser::Unknown,
            Source::Project | Source::ProjectSettings => Chooser::Project,
        }
    }

    /// Lets the sandbox connect to `endpoint`, or refuses if only the config can do that.
    pub(super) fn open(&mut self, endpoint: &Endpoint) -> Result<(), Refusal> {
        let Endpoint { named_by, port, chooser, .. } = endpoint;
        let may_open = matches!(chooser, Chooser::Profile | Chooser::User);
        let config = self.config();
        tracing::debug!(%endpoint, ?chooser, "the agent's provider is at another server");

        if endpoint.is_local() {
            if may_open {
                self.plan.needs.host_ports.push(*port);
            } else if !config.network.has_host_port(*port) {
                return Err(unsupported(
                    format!("{named_by} names {endpoint}, and the project may have set that"),
                    format!("If it is your provider, add `host_ports = [{port}]` to `[network]`."),
                ));
            }
        } else if may_open {
            self.plan.needs.hosts.push(endpoint.pattern());
            if *chooser == Chooser::User {
                self.plan.needs.private_hosts.push(endpoint.host.clone());
            }
        } else if !self.is_allowed(endpoint) {
            return Err(unsupported(
                format!("{named_by} names {endpoint}, which is not allowed"),
                format!(
                    "If that is your provider, run `airlock allow --global {endpoint}`, or use \
                     `--allow-host {endpoint}`."
                ),
            ));
        }
        if *chooser != Chooser::Project {
            self.plan.gateways.push(endpoint.pattern());
        }
        Ok(())
    }

    /// Has the proxy attach the agent's login for `endpoint`, unless the project chose that.
    pub(super) fn send_login_to(&mut self, endpoint: &Endpoint) {
        if endpoint.chooser != Chooser::Project {
            self.plan.login_gateways.push(endpoint.pattern());
        }
    }

    /// Refuses unless the proxy can attach `key` on the way to `endpoint`, and should.
    pub(super) fn check_may_get(&self, endpoint: &Endpoint, key: &Variable) -> Result<(), Refusal> {
        let config = self.config();
        if self.has_users_route(endpoint) {
            return Ok(());
        }
        let named_by = &endpoint.named_by;
        if endpoint.chooser == Chooser::Project && !key.source.is_projects() {
            let cause =
                format!("{named_by} names {endpoint}, and a project may not say where {key} goes");
            return Err(unsupported(cause, endpoint.how_to_supply(&key.name)));
        }

        let is_mapped_to_loopback = matches!(
            config.egress().hosts.get(&endpoint.host),
            Some(HostMapping::Fixed(address, _)) if address.is_loopback()
        );
        let problem = if endpoint.is_local() {
            // There, the agent connects to the host's port itself, and not through the proxy.
            if config.chosen_backend().on_this_host() != Backend::Seatbelt {
                return Ok(());
            }
            "which the proxy cannot intercept on this backend"
        } else if endpoint.is_cleartext && !is_mapped_to_loopback {
            "where a key would cross the network in cleartext"
        } else {
            return Ok(());
        };
        let remedy = "Give it an https URL. Or export the key, and hand it to the agent with \
             `--passthrough-env`, under the name that the agent reads it from.";
        Err(unsupported(
            format!("{named_by} names {endpoint}, {problem}, and it needs {key}"),
            remedy,
        ))
    }

    /// Whether the user has written a route that attaches a credential for this server.
    pub(super) fn has_users_route(&self, endpoint: &Endpoint) -> bool {
        self.config().header_set_by_user(&endpoint.pattern()).is_some()
    }

    /// Whether it is one of the vendor's own servers.
    pub(super) fn is_vendors(&self, endpoint: &Endpoint) -> bool {
        let of_keys = self.profile.keys.iter().flat_map(|key| key.hosts());
        self.profile.hosts().chain(of_keys).any(|host| endpoint.is_covered_by(host))
    }

    fn is_allowed(&self, endpoint: &Endpoint) -> bool {
        let egress = self.config().egress();
        // To allow every host does not choose one of them for a key.
        (egress.unlisted != Unlisted::Deny && endpoint.chooser == Chooser::Project)
            || egress
                .allow
                .iter()
                .chain(self.profile.hosts())
                .any(|rule| endpoint.is_covered_by(rule))
    }

    /// Whether the user exported `url`, and not a project's `.envrc`. Their own start-up files show
    /// that. A server on this machine needs only that the project cannot have set the variable.
    fn is_users_export(&self, url: &Variable, endpoint: &Endpoint) -> bool {
        let host = self.host;
        let is_in_users_file = SHELL_FILES.iter().any(|name| {
            let file = host.path.join(name);
            let text = host.read_text(&file).unwrap_or_default();
            text.lines().any(|line| sets(line, url)) && host.author_of(&file) == Author::User
        });
        let directories = [&host.project.root, &host.project.directory];
        let mut project_files =
            PROJECT_SHELL_FILES.iter().flat_map(|name| directories.map(|it| it.join(name)));
        let may_be_projects = host.env.non_empty("DIRENV_DIR").is_some()
            || project_files
                .any(|it| host.read_text(&it).is_some_and(|text| text.contains(&url.name)));
        is_in_users_file || (endpoint.is_local() && !may_be_projects)
    }
}

/// Whether a `line` of a shell's start-up file gives `variable` its value.
fn sets(line: &str, variable: &Variable) -> bool {
    let words: Vec<&str> = line.split([' ', '\t', '=', '"', '\'', ';']).collect();
    words.contains(&variable.name.as_str()) && words.contains(&variable.value.as_str())
}
