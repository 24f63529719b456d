//! Warns of the grants in a project's layers that deserve a second look before approval.
//!
//! The global layer is the user's own, so nothing in it is warned of.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config_layers::{
    CommandLine, Config, EnvValue, Layer, PathBases, ProjectAccess, SecretSource, Sourced, Tool,
    Unlisted, VarName,
};
use git_repo::{GitDirs, Index};
use host_context::CredentialPaths;
use records::{HostMapping, HostPattern, is_secret_name};
use store::real_path;

use crate::anchors::is_session_tmp;
use crate::programs::{is_interpreter, runs_inline_code};
use crate::root::LOCAL_FILE;

/// Under the home directory, these run code at the user's next login or shell.
pub const STARTUP_FILES: &[&str] = &[
    ".bash_login",
    ".bash_profile",
    ".bashrc",
    ".cargo/bin",
    ".cargo/config.toml",
    ".claude",
    ".codex",
    ".config/autostart",
    ".config/fish",
    ".config/systemd",
    ".gemini",
    ".gitconfig",
    ".local/bin",
    ".profile",
    ".zprofile",
    ".zshenv",
    ".zshrc",
    "bin",
];

/// The warnings about `config`, as sentences that are not yet escaped.
pub(crate) fn about(config: &Config, bases: &PathBases) -> Vec<String> {
    let home = real_path(&bases.home);
    let mut warnings = Warnings {
        credentials: CredentialPaths::of(&home),
        bases: PathBases { home, root: bases.root.clone() },
        sentences: Vec::new(),
    };
    warnings.check_agent(config);
    warnings.check_tools(config);
    warnings.check_mcp_servers(config);
    warnings.check_snapshots(config);
    warnings.check_secrets(config);
    warnings.check_network(config);
    if is_tracked_by_git(&bases.root, LOCAL_FILE) {
        warnings
            .add(format!("git tracks {LOCAL_FILE}, so someone else's commit may have brought it"));
    }
    warnings.sentences
}

/// Collects the warnings. In its methods, `who` is the subject of a sentence, such as "the agent".
struct Warnings {
    /// Its home is the real path.
    bases: PathBases,
    credentials: CredentialPaths,
    sentences: Vec<String>,
}

/// What a grant lets its holder do with a path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    Write,
    /// A snapshot's.
    ReadCopy,
    /// A secret's, whose value is the contents of the file.
    Hold,
}

impl Access {
    fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::ReadCopy => "read a copy of",
            Self::Hold => "hold",
        }
    }
}

/// A tool or an MCP server, as far as it matters to the secrets in its environment.
struct SecretHolder<'a> {
    command: Option<&'a CommandLine>,
    env: &'a BTreeMap<VarName, EnvValue>,
    can_write_files: bool,
}

impl Warnings {
    fn add(&mut self, sentence: String) {
        self.sentences.push(sentence);
    }

    fn check_agent(&mut self, config: &Config) {
        let agent = &config.agent;
        self.check_grants("the agent", Access::Read, from_project(&agent.read));
        self.check_grants("the agent", Access::Write, from_project(&agent.write));
        self.check_grants("tools", Access::Read, from_project(&config.tools_read));
        self.check_grants("tools", Access::Write, from_project(&config.tools_write));
        for (name, variable) in &agent.env {
            if is_from_project(variable)
                && let EnvValue::Secret(secret) = &variable.value
            {
                self.add(format!("the agent itself can read {}, as ${name}", secret.id));
            }
        }
        self.check_passthrough("the agent itself", from_project(&agent.passthrough_env));
    }

    fn check_tools(&mut self, config: &Config) {
        for (name, tool) in &config.tools {
            if !is_from_project(tool) {
                continue;
            }
            self.check_tool(&format!("the tool `{name}`"), tool, config);
            for rule in &tool.value.allow_args {
                if rule.split_whitespace().next() == Some(name.as_str()) {
                    self.add(format!(
                        "{rule:?} allows `{name} {rule}`: a rule does not include the tool's name"
                    ));
                }
            }
        }
    }

    fn check_tool(&mut self, who: &str, sourced: &Sourced<Tool>, config: &Config) {
        let tool = &sourced.value;
        self.check_grants(who, Access::Read, &tool.extra_read);
        self.check_grants(who, Access::Write, &tool.extra_write);
        for host in tool.network.iter().flatten() {
            self.check_spelling(host);
        }
        for route in &tool.routes {
            self.check_spelling(&route.host);
        }
        if runs_inline_code(&tool.command) {
            self.add(format!(
                "{who} is given code or a module, which may load project files that are not approved"
            ));
        }

        let write_paths = config.tool_grants(sourced).write;
        let holder = SecretHolder {
            command: Some(&tool.command),
            env: &tool.env,
            can_write_files: tool.project == ProjectAccess::Write || !write_paths.is_empty(),
        };
        self.check_held_secrets(who, &holder);
    }

    fn check_mcp_servers(&mut self, config: &Config) {
        for (name, sourced) in &config.mcp {
            if !is_from_project(sourced) {
                continue;
            }
            let who = format!("the MCP server `{name}`");
            let server = &sourced.value;
            self.check_grants(&who, Access::Read, &server.read);
            self.check_grants(&who, Access::Write, &server.write);
            self.check_passthrough(&who, &server.passthrough_env);
            let holder = SecretHolder {
                command: server.command.as_ref(),
                env: &server.env,
                can_write_files: !server.write.is_empty(),
            };
            self.check_held_secrets(&who, &holder);
            for host in &server.network {
                self.check_spelling(host);
            }
        }
    }

    fn check_snapshots(&mut self, config: &Config) {
        for snapshot in config.snapshots.values() {
            if is_from_project(snapshot) {
                self.check_grant("the agent", Access::ReadCopy, &snapshot.value.path);
            }
        }
    }

    fn check_secrets(&mut self, config: &Config) {
        for (id, secret) in &config.secrets {
            if !is_from_project(secret) {
                continue;
            }
            match &secret.value.source {
                SecretSource::Command { .. } => {
                    self.add(format!("the command of {id} runs as you, outside any sandbox"));
                }
                SecretSource::File(path) => self.check_grant(&id.to_string(), Access::Hold, path),
                _ => {}
            }
        }
    }

    fn check_network(&mut self, config: &Config) {
        let network = &config.network;
        for list in [&network.allow, &config.ssh.hosts, &network.deny] {
            for host in from_project(list) {
                self.check_spelling(host);
            }
        }
        for (host, _) in from_project(&network.hosts) {
            self.check_spelling(&host.clone().into());
        }
        for (host, mapping) in from_project(&network.hosts) {
            if matches!(mapping, HostMapping::Fixed(address, _) if address.is_loopback()) {
                self.add(format!(
                    "whatever listens at {mapping} gets the requests for {host}, with any key that \
                     is routed there"
                ));
            }
        }
        for route in from_project(&network.routes) {
            self.check_spelling(&route.host);
        }
        if let Some(unlisted) = &network.unlisted
            && is_from_project(unlisted)
            && unlisted.value == Unlisted::Allow
        {
            self.add("the agent can send what it reads to any host".into());
        }
    }

    fn check_grants<'a>(
        &mut self,
        who: &str,
        access: Access,
        grants: impl IntoIterator<Item = &'a PathBuf>,
    ) {
        for grant in grants {
            self.check_grant(who, access, grant);
        }
    }

    fn check_grant(&mut self, who: &str, access: Access, grant: &Path) {
        if !is_session_tmp(grant)
            && let Some(place) = self.describe_if_sensitive(&real_path(grant), access)
        {
            self.add(format!("{who} can {} {place}", access.verb()));
        }
    }

    /// Says what is at the real path `path`, if that access to it is dangerous.
    fn describe_if_sensitive(&self, path: &Path, access: Access) -> Option<String> {
        let home = &self.bases.home;
        if home.starts_with(path) {
            return Some("your whole home directory, with every key in it".into());
        }
        if let Some(place) = self.credentials.overlapping(path).next() {
            return Some(format!("{}, where credentials are kept", self.bases.display_path(place)));
        }
        if access != Access::Write {
            return None;
        }
        let mut startup_files = STARTUP_FILES.iter().map(|name| home.join(name));
        let place = startup_files.find(|file| file.starts_with(path) || path.starts_with(file))?;
        Some(format!("{}, which runs code outside the sandbox", self.bases.display_path(&place)))
    }

    fn check_passthrough<'a>(&mut self, who: &str, names: impl IntoIterator<Item = &'a VarName>) {
        for name in names {
            if is_secret_name(name.as_str()) {
                self.add(format!("{who} can read ${name}, which looks like a secret"));
            }
        }
    }

    /// Warns of each secret in the holder's environment, and says how it could get out.
    fn check_held_secrets(&mut self, who: &str, holder: &SecretHolder<'_>) {
        let program = holder.command.and_then(|command| command.words().first());
        let risk = if program.is_some_and(|program| is_interpreter(program)) {
            "is a shell or an interpreter, so code that the agent gives it can leak"
        } else if holder.can_write_files {
            "can write files that the agent reads, so it could write out"
        } else {
            "could be talked into leaking"
        };
        for value in holder.env.values() {
            if let EnvValue::Secret(secret) = value {
                self.add(format!("{who} {risk} {}; a route is safer", secret.id));
            }
        }
    }

    /// Warns of a host name with letters beyond ASCII, which may imitate another name.
    fn check_spelling(&mut self, host: &HostPattern) {
        let Some(spelling) = host.international_spelling() else { return };
        let mut letters = Vec::new();
        for letter in spelling.chars() {
            if !letter.is_ascii() {
                letters.push(format!("{letter} U+{:04X}", u32::from(letter)));
            }
        }
        self.add(format!(
            "{spelling} is really {host}: it has letters that may be look-alikes ({})",
            letters.join(", ")
        ));
    }
}

/// Whether the index of the work tree at `root` has the file `name`.
fn is_tracked_by_git(root: &Path, name: &str) -> bool {
    let Some(git_dirs) = GitDirs::of(root) else { return false };
    Index::read(&git_dirs).is_some_and(|index| index.get(Path::new(name)).is_some())
}

fn is_from_project<T>(setting: &Sourced<T>) -> bool {
    matches!(setting.origin.layer(), Layer::Repo | Layer::Local)
}

/// The items of `list` that come from one of the project's own layers.
fn from_project<T>(list: &[Sourced<T>]) -> impl Iterator<Item = &T> {
    list.iter().filter(|item| is_from_project(item)).map(|item| &item.value)
}
