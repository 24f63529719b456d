//! The grants in a project's layers that deserve a second look.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config_layers::{
    Bases, CommandLine, Config, EnvValue, Layer, ProjectAccess, Sourced, Tool, Unlisted, VarName,
};
use host_context::Credentials;
use records::HostPattern;
use store::real_path;

use super::programs::{is_interpreter, runs_inline_code};
use super::{LOCAL_FILE, is_session_tmp};
use records::names_a_secret;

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

/// Sentences, not yet escaped.
pub(super) fn about(config: &Config, bases: &Bases) -> Vec<String> {
    let home = real_path(&bases.home);
    let bases = Bases { home: home.clone(), root: bases.root.clone() };
    let mut warnings = Warnings { credentials: Credentials::of(&home), bases, found: Vec::new() };
    let agent = &config.agent;
    warnings.grants("the agent", in_project(&agent.read), in_project(&agent.write));
    warnings.grants("tools", in_project(&config.tools_read), in_project(&config.tools_write));
    for (name, value) in agent.env.iter().filter(|(_, value)| is_project(value)) {
        if let EnvValue::Secret(secret) = &value.value {
            warnings.add(format!("the agent itself can read {}, as ${name}", secret.id));
        }
    }
    warnings.inherits("the agent itself", in_project(&agent.passthrough_env));
    for (name, tool) in config.tools.iter().filter(|(_, tool)| is_project(tool)) {
        warnings.tool(&format!("the tool `{name}`"), tool, config);
        for rule in &tool.value.allow_args {
            if rule.split_whitespace().next() == Some(name.as_str()) {
                warnings.add(format!(
                    "{rule:?} allows `{name} {rule}`: a rule does not include the tool's name"
                ));
            }
        }
    }
    for (name, server) in config.mcp.iter().filter(|(_, server)| is_project(server)) {
        let (who, server) = (format!("the MCP server `{name}`"), &server.value);
        warnings.grants(&who, &server.read, &server.write);
        warnings.inherits(&who, &server.passthrough_env);
        warnings.holds(&who, server.command.as_ref(), &server.env, !server.write.is_empty());
        server.network.iter().for_each(|host| warnings.host(host));
    }
    for snapshot in config.snapshots.values().filter(|snapshot| is_project(snapshot)) {
        warnings.grant("the agent", "read a copy of", &snapshot.value.path);
    }
    for (id, secret) in config.secrets.iter().filter(|(_, secret)| is_project(secret)) {
        match &secret.value.source {
            config_layers::SecretSource::Command { .. } => {
                warnings.add(format!("the command of {id} runs as you, outside any sandbox"));
            }
            config_layers::SecretSource::File(path) => {
                warnings.grant(&id.to_string(), "hold", path)
            }
            _ => {}
        }
    }
    let network = &config.network;
    in_project(&network.allow).chain(in_project(&config.ssh.hosts)).for_each(|h| warnings.host(h));
    in_project(&network.deny).for_each(|host| warnings.host(host));
    in_project(&network.hosts).for_each(|(host, _)| warnings.host(&host.clone().into()));
    for (host, mapping) in in_project(&network.hosts) {
        if matches!(mapping, records::HostMapping::Fixed(address, _) if address.is_loopback()) {
            warnings.add(format!("whatever listens at {mapping} gets the requests for {host}, with any key that is routed there"));
        }
    }
    in_project(&network.routes).for_each(|route| warnings.host(&route.host));
    if network.unlisted.iter().any(|mode| is_project(mode) && mode.value == Unlisted::Allow) {
        warnings.add("the agent can send what it reads to any host".into());
    }
    if is_tracked(&warnings.bases.root, LOCAL_FILE) {
        warnings
            .add(format!("git tracks {LOCAL_FILE}, so someone else's commit may have brought it"));
    }
    warnings.found
}

struct Warnings {
    bases: Bases,
    credentials: Credentials,
    found: Vec<String>,
}

impl Warnings {
    fn add(&mut self, warning: String) {
        self.found.push(warning);
    }

    fn grants<'a>(
        &mut self,
        who: &str,
        read: impl IntoIterator<Item = &'a PathBuf>,
        write: impl IntoIterator<Item = &'a PathBuf>,
    ) {
        read.into_iter().for_each(|path| self.grant(who, "read", path));
        write.into_iter().for_each(|path| self.grant(who, "write", path));
    }

    fn grant(&mut self, who: &str, verb: &str, spelled: &Path) {
        let (path, home) = (real_path(spelled), &self.bases.home);
        let overlaps = |place: &PathBuf| place.starts_with(&path) || path.starts_with(place);
        let startup = || STARTUP_FILES.iter().map(|name| home.join(name)).find(overlaps);
        let what = if is_session_tmp(spelled) {
            return;
        } else if home.starts_with(&path) {
            "your whole home directory, with every key in it".into()
        } else if let Some(place) = self.credentials.overlapping(&path).next() {
            format!("{}, where credentials are kept", self.bases.show(place))
        } else if let (Some(place), "write") = (startup(), verb) {
            format!("{}, which runs code outside the sandbox", self.bases.show(&place))
        } else {
            return;
        };
        self.add(format!("{who} can {verb} {what}"));
    }

    fn tool(&mut self, who: &str, sourced: &Sourced<Tool>, config: &Config) {
        let tool = &sourced.value;
        self.grants(who, &tool.extra_read, &tool.extra_write);
        let hosts = tool.network.iter().flatten();
        hosts.chain(tool.routes.iter().map(|route| &route.host)).for_each(|host| self.host(host));

        if runs_inline_code(&tool.command) {
            self.add(format!("{who} is given code or a module, which may load project files that are not approved"));
        }
        let writes =
            tool.project == ProjectAccess::Write || !config.tool_paths(sourced).1.is_empty();
        self.holds(who, Some(&tool.command), &tool.env, writes);
    }

    fn inherits<'a>(&mut self, who: &str, names: impl IntoIterator<Item = &'a VarName>) {
        for name in names.into_iter().filter(|name| names_a_secret(name.as_str())) {
            self.add(format!("{who} can read ${name}, which looks like a secret"));
        }
    }

    fn holds(
        &mut self,
        who: &str,
        command: Option<&CommandLine>,
        env: &BTreeMap<VarName, EnvValue>,
        writes: bool,
    ) {
        let shell = command
            .and_then(|command| command.words().first())
            .is_some_and(|word| is_interpreter(word));
        for value in env.values() {
            let EnvValue::Secret(secret) = value else { continue };
            let how = match (shell, writes) {
                (true, _) => {
                    "is a shell or an interpreter, so code that the agent gives it can leak"
                }
                (_, true) => "can write files that the agent reads, so it could write out",
                _ => "could be talked into leaking",
            };
            self.add(format!("{who} {how} {}; a route is safer", secret.id));
        }
    }

    fn host(&mut self, host: &HostPattern) {
        if let Some(spelling) = host.international_spelling() {
            let letters: Vec<_> = (spelling.chars().filter(|letter| !letter.is_ascii()))
                .map(|letter| format!("{letter} U+{:04X}", u32::from(letter)))
                .collect();
            self.add(format!(
                "{spelling} is really {host}: it has letters that may be look-alikes ({})",
                letters.join(", ")
            ));
        }
    }
}

/// The index lists each tracked path as plain bytes, unless it is of the compressed fourth version.
fn is_tracked(root: &Path, name: &str) -> bool {
    let index = store::ReadOnce::open(&root.join(".git/index"), store::Links::Refuse, 256 << 20);
    let entry = [&[0, name.len() as u8][..], name.as_bytes(), b"\0"].concat();
    index
        .ok()
        .flatten()
        .is_some_and(|index| index.bytes().windows(entry.len()).any(|bytes| bytes == entry))
}

fn is_project<T>(setting: &Sourced<T>) -> bool {
    matches!(setting.origin.layer(), Layer::Repo | Layer::Local)
}

fn in_project<T>(list: &[Sourced<T>]) -> impl Iterator<Item = &T> {
    list.iter().filter(|item| is_project(item)).map(|item| &item.value)
}
