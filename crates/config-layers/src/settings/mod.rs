//! The merged configuration as a flat list: each value, its origin, and what it means in words.

mod lister;
mod setting;

use std::collections::BTreeMap;

use package_settings::LoginId;
use records::HostMapping;
use serde_json::{Value, json};

use self::lister::{Lister, path_text};
pub use self::setting::Setting;
pub(crate) use self::setting::{Capability, Meaning, Subject};
use crate::config::{DEFAULT_COMMAND_TIMEOUT, DEFAULT_MAX_BACKOFF, List};
use crate::{
    Agent, Checkpoint, CommandLine, Config, EnvValue, Injection, LoginPlace, McpServer, Network,
    Origin, PathBases, ProjectAccess, Route, Scope, Secret, SecretId, SecretRef, SecretSource,
    Snapshot, Sourced, Terminal, Tool, Unlisted, VarName,
};

impl Config {
    /// Every setting that has effect.
    pub fn settings(&self, bases: &PathBases) -> Vec<Setting> {
        let mut settings = Vec::new();
        let mut top = Lister::new(bases, &mut settings);
        top.session(self);
        top.table("agent", Subject::Agent).agent(&self.agent);

        let mut filesystem = top.table("filesystem", Subject::AllTools);
        filesystem.grants("read", &self.tools_read, "read");
        filesystem.grants("write", &self.tools_write, "write");

        top.table("network", Subject::Session).network(&self.network);
        for (id, Sourced { value: secret, origin }) in &self.secrets {
            let table = if id.scope == Scope::Global { "global.secrets" } else { "secrets" };
            top.table(format!("{table}.{}", id.label), Subject::Airlock).secret(id, secret, origin);
        }
        for (name, Sourced { value: tool, origin }) in &self.tools {
            top.table(format!("tools.{name}"), Subject::Tool(name.clone())).tool(tool, origin);
        }
        for (name, Sourced { value: server, origin }) in &self.mcp {
            top.table(format!("mcp.{name}"), Subject::Server(name.clone())).server(server, origin);
        }
        for (name, Sourced { value: snapshot, origin }) in &self.snapshots {
            top.table(format!("snapshots.{name}"), Subject::Agent).snapshot(snapshot, origin);
        }
        for (name, Sourced { value: table, origin }) in &self.profiles.0 {
            let mut profile = top.table(format!("profiles.{name}"), Subject::Agent);
            for (key, value) in table {
                profile.sets(key, json!(value), origin);
            }
        }
        settings
    }
}

/// Each of these lists the settings of the table that it is named after.
impl Lister<'_> {
    fn session(&mut self, config: &Config) {
        if let Some(timeout) = config.timeout.last() {
            self.sets("timeout", timeout.value.as_secs(), &timeout.origin);
        }
        self.switch(
            "allow_home_root",
            &config.allow_home_root,
            "use the whole home directory as its project",
        );
        if let Some(backend) = &config.backend {
            self.sets("backend", json!(backend.value), &backend.origin);
        }

        for key in &config.ssh.keys {
            let action = format!("use the SSH key {}", self.bases.display_path(&key.value));
            self.permits("ssh.keys", path_text(&key.value), &key.origin, action);
        }
        self.each("ssh.hosts", &config.ssh.hosts, Meaning::Permits, "log in over SSH to");
        self.switch("ssh.sign", &config.ssh.sign, "sign commits with your SSH keys");

        let mut takeover = self.table("takeover", Subject::DesktopPrograms);
        takeover.each("deny", &config.takeover_deny, Meaning::Forbids, "connect to");
        takeover.each("bypass", &config.takeover_bypass, Meaning::Permits, "bypass the proxy for");
    }

    fn agent(&mut self, agent: &Agent) {
        if let Some(timeout) = &agent.timeout {
            self.sets("timeout", timeout.value.as_secs(), &timeout.origin);
        }
        if let Some(checkpoint) = &agent.checkpoint {
            self.checkpoint(checkpoint);
        }
        if let Some(login) = &agent.login {
            self.login(login);
        }
        self.switch(
            "paste_images",
            &agent.paste_images,
            "read an image from your clipboard, at any time",
        );
        self.switch(
            "open_browser",
            &agent.open_browser,
            "open https pages of allowed hosts in your browser, with your logins",
        );
        self.switch(
            "ide",
            &agent.ide,
            "use the IDE that it runs in, which can show it any file and may run code",
        );
        self.switch(
            "perf",
            &agent.perf,
            "profile its own processes, through a part of the kernel that is otherwise closed",
        );
        self.each(
            "passthrough_env",
            &agent.passthrough_env,
            Meaning::Permits,
            "read your variable",
        );
        for (name, value) in &agent.env {
            match &value.value {
                EnvValue::Text(text) if name.as_str() == "PATH" => {
                    let action = format!("read and run the programs in {text:?}");
                    self.permits("env.PATH", text.as_str(), &value.origin, action);
                }
                other => self.variable(name, other, &value.origin),
            }
        }

        self.grants("filesystem.read", &agent.read, "read");
        self.grants("filesystem.write", &agent.write, "write");
        self.patterns("filesystem.hide", &agent.hide, Meaning::Forbids, "read");
        self.patterns(
            "filesystem.reveal",
            &agent.reveal,
            Meaning::Permits,
            "read what is hidden by default in",
        );
        self.patterns("filesystem.protect", &agent.protect, Meaning::Forbids, "change");
        self.patterns(
            "filesystem.watch",
            &agent.watch,
            Meaning::Forbids,
            "leave unreviewed changes in",
        );
        self.patterns(
            "filesystem.unwatch",
            &agent.unwatch,
            Meaning::Permits,
            "leave unreviewed changes in",
        );
        self.terminal(&agent.terminal);
    }

    fn checkpoint(&mut self, Sourced { value, origin }: &Sourced<Checkpoint>) {
        match value {
            Checkpoint::Never => {
                let action = "change the project with no checkpoint, so that it cannot be undone";
                self.permits("checkpoint", false, origin, action);
            }
            Checkpoint::Auto => self.implied("checkpoint", "auto", origin),
            Checkpoint::Always => {
                let action = "start with no checkpoint, even when it has no profile";
                self.forbids("checkpoint", true, origin, action.into());
            }
        }
    }

    fn login(&mut self, Sourced { value, origin }: &Sourced<LoginPlace>) {
        let action = "read the tokens of its login, which all your projects share";
        match value {
            LoginPlace::Inside => self.permits("login", "inside", origin, action),
            LoginPlace::Outside => self.forbids("login", "outside", origin, action.into()),
        }
    }

    fn terminal(&mut self, terminal: &Terminal) {
        if let Some(Sourced { value, origin }) = &terminal.filter {
            if *value {
                self.implied("terminal.filter", true, origin);
            } else {
                let action = "read your clipboard through the terminal";
                self.permits("terminal.filter", false, origin, action);
            }
        }
        if let Some(relay) = &terminal.relay {
            self.implied("terminal.relay", relay.value, &relay.origin);
        }
        if let Some(pty) = &terminal.pty {
            self.implied("terminal.pty", pty.value, &pty.origin);
        }
    }

    fn network(&mut self, network: &Network) {
        self.each("allow", &network.allow, Meaning::Permits, "connect to");
        self.each("deny", &network.deny, Meaning::Forbids, "connect to");
        if let Some(Sourced { value, origin }) = &network.unlisted {
            match value {
                Unlisted::Allow => {
                    self.permits("unlisted", json!(value), origin, "connect to ANY host")
                }
                Unlisted::Ask | Unlisted::Deny => self.sets("unlisted", json!(value), origin),
            }
        }

        for Sourced { value, origin } in &network.host_ports {
            let action = format!("reach {} of this machine", value.in_words());
            self.permits("host_ports", json!(value), origin, action);
        }
        for Sourced { value, origin } in &network.publish {
            let mut action = format!("serve port {} on this machine", value.host);
            if value.inside != value.host {
                action += &format!(", from its own port {}", value.inside);
            }
            self.permits("publish", json!(value), origin, action);
        }
        if let Some(Sourced { value, origin }) = &network.upstream_proxy {
            let url = without_account(value);
            let action = format!("send its traffic through {url}");
            self.permits("upstream_proxy", url, origin, action);
        }
        for Sourced { value, origin } in &network.extra_ca {
            let action = format!("trust the certificates in {}", self.bases.display_path(value));
            self.permits("extra_ca", path_text(value), origin, action);
        }

        // Only the last mapping of each host has effect.
        let last: BTreeMap<_, _> =
            network.hosts.iter().map(|entry| (&entry.value.0, entry)).collect();
        for (host, Sourced { value: (_, mapping), origin }) in last {
            let action = match mapping {
                HostMapping::Private => format!("reach {host} at a private address"),
                HostMapping::Fixed(..) => format!("reach {mapping} under the name {host}"),
            };
            self.permits(&format!("hosts.\"{host}\""), mapping.to_string(), origin, action);
        }
        for route in &network.routes {
            self.route(&route.value, &route.origin);
        }
    }

    fn route(&mut self, route: &Route, origin: &Origin) {
        let host = &route.host;
        let key = |name| format!("routes.\"{host}\".{name}");
        if route.only_restricts {
            for rule in &route.allow {
                self.sets(&key("allow"), rule.as_str(), origin);
            }
            let request = |rule: &str| format!("send \"{rule}\" to {host}");
            self.deny_rules(&key("deny"), &route.deny, origin, request);
            self.ask_rules(&key("ask"), &route.ask, &[], origin, request);
            return;
        }

        self.permits(&key("host"), host.to_string(), origin, format!("connect to {host}"));
        let mut with_secret = String::new();
        if let Some(Injection { header, template, secret }) = &route.injection {
            let described = describe_secret(secret);
            let action = format!("send {described} to {host}, as \"{header}: {template}\"");
            let value = json!({
                "header": header,
                "value": template,
                "secret": secret.id.label,
                "field": secret.field,
            });
            self.permits(&key("inject"), value, origin, action);
            with_secret = format!(", with {described}");
        }
        if let Some(name) = &route.placeholder_env {
            self.sets(&key("placeholder_env"), name.as_str(), origin);
        }

        if !route.allow.is_empty() {
            // Removing the route widens the policy: a host that is still allowed takes any request.
            let action = format!("send any request that it likes to {host}");
            self.forbids(&key("limited"), true, origin, action);
        }
        let request = |rule: &str| format!("send \"{rule}\" to {host}{with_secret}");
        self.allow_rules(&key("allow"), &route.allow, origin, request);
        self.deny_rules(&key("deny"), &route.deny, origin, request);
        self.ask_rules(&key("ask"), &route.ask, &route.allow, origin, request);
    }

    fn secret(&mut self, id: &SecretId, secret: &Secret, origin: &Origin) {
        let (source, description) = match &secret.source {
            SecretSource::Unbound => {
                self.sets("source", "unbound", origin);
                return;
            }
            SecretSource::Given(_) => ("settings", "the agent's own settings".into()),
            SecretSource::Global => ("global", "your global secret of that name".into()),
            SecretSource::Env(name) => {
                self.implied("from", name.as_str(), origin);
                ("env", format!("your variable {name}"))
            }
            SecretSource::File(file) => {
                self.implied("path", path_text(file), origin);
                ("file", format!("the file {}", self.bases.display_path(file)))
            }
            SecretSource::Keyring { service, account } => {
                self.implied("service", service.as_str(), origin);
                self.implied("account", account.as_str(), origin);
                ("keyring", format!("your keyring (service {service:?}, account {account:?})"))
            }
            SecretSource::PackageManager(LoginId { manager, registry }) => {
                self.implied("manager", manager.to_string(), origin);
                self.implied("registry", registry.as_str(), origin);
                ("package-manager", format!("your {manager} login for {registry:?}"))
            }
            SecretSource::Command { command, timeout, env, env_clear } => {
                self.implied("command", json!(command), origin);
                let default_timeout = DEFAULT_COMMAND_TIMEOUT.as_secs();
                self.sets_unless_default("timeout", timeout.as_secs(), default_timeout, origin);
                self.sets_unless_default("env_clear", *env_clear, false, origin);
                for (name, value) in env {
                    let action = format!("run the command of {id} with {name}={value:?}");
                    self.permits(&format!("env.{name}"), value.as_str(), origin, action);
                }
                ("command", format!("running {}, outside any sandbox", json!(command)))
            }
        };
        self.permits("source", source, origin, format!("take {id} from {description}"));

        if let Some(refresh) = secret.refresh {
            self.sets("refresh", refresh.as_secs(), origin);
            let backoff = secret.refresh_max_backoff.as_secs();
            let default_backoff = DEFAULT_MAX_BACKOFF.as_secs();
            self.sets_unless_default("refresh_max_backoff", backoff, default_backoff, origin);
        }
    }

    fn tool(&mut self, tool: &Tool, origin: &Origin) {
        self.command(&tool.command, origin);
        if let Some(description) = &tool.description {
            self.sets("description", description.as_str(), origin);
        }
        for (name, value) in &tool.env {
            self.variable(name, value, origin);
        }

        if let Some(hosts) = &tool.network {
            self.each("network", &with_origin(hosts, origin), Meaning::Permits, "connect to");
        } else if tool.routes.is_empty() {
            self.permits("network", Value::Null, origin, "connect to every host of the session");
        } else {
            for route in &tool.routes {
                self.route(route, origin);
            }
        }

        match tool.project {
            ProjectAccess::Write => self.permits("project", "write", origin, "write the project"),
            ProjectAccess::Read => {
                self.permits("project", "read", origin, "read the project");
                self.last_is_included_in("write the project");
            }
            ProjectAccess::None => self.sets("project", "none", origin),
        }
        self.grants("extra_read", &with_origin(&tool.extra_read, origin), "read");
        self.grants("extra_write", &with_origin(&tool.extra_write, origin), "write");

        let arguments = |rule: &str| format!("take the arguments \"{rule}\"");
        self.allow_rules("allow_args", &tool.allow_args, origin, arguments);
        self.deny_rules("deny_args", &tool.deny_args, origin, arguments);
        self.ask_rules("ask_args", &tool.ask_args, &tool.allow_args, origin, arguments);
        if let Some(timeout) = tool.timeout {
            self.sets("timeout", timeout.as_secs(), origin);
        }
    }

    fn server(&mut self, server: &McpServer, origin: &Origin) {
        if let Some(command) = &server.command {
            self.command(command, origin);
        }
        self.grants("read", &with_origin(&server.read, origin), "read");
        self.grants("write", &with_origin(&server.write, origin), "write");
        self.each("network", &with_origin(&server.network, origin), Meaning::Permits, "connect to");
        for port in &server.host_ports {
            let action = format!("reach {} of this machine", port.in_words());
            self.permits("host_ports", json!(port), origin, action);
        }

        let inherited = with_origin(&server.passthrough_env, origin);
        self.each("passthrough_env", &inherited, Meaning::Permits, "read your variable");
        for (name, value) in &server.env {
            self.variable(name, value, origin);
        }
    }

    fn snapshot(&mut self, snapshot: &Snapshot, origin: &Origin) {
        let source = self.bases.display_path(&snapshot.path);
        self.permits("path", path_text(&snapshot.path), origin, format!("read a copy of {source}"));
        self.sets("env", snapshot.env.as_str(), origin);

        let verb = format!("read, in its copy of {source},");
        self.each("exclude", &with_origin(&snapshot.exclude, origin), Meaning::Forbids, &verb);
        let writable = Some(Sourced { value: snapshot.writable, origin: origin.clone() });
        self.switch("writable", &writable, &format!("write its copy of {source}"));
    }

    fn command(&mut self, command: &CommandLine, origin: &Origin) {
        let words = json!(command);
        let action = format!("run {words}");
        self.permits("command", words, origin, action);
    }

    fn variable(&mut self, name: &VarName, value: &EnvValue, origin: &Origin) {
        let key = format!("env.{name}");
        match value {
            EnvValue::Text(text) => self.sets(&key, text.as_str(), origin),
            EnvValue::Secret(secret) => {
                let value = json!({ "secret": secret.id.label, "field": secret.field });
                self.permits(
                    &key,
                    value,
                    origin,
                    format!("read {} as ${name}", describe_secret(secret)),
                );
            }
        }
    }
}

fn describe_secret(secret: &SecretRef) -> String {
    match &secret.field {
        Some(field) => format!("the field {field} of {}", secret.id),
        None => secret.id.to_string(),
    }
}

/// A proxy's URL, with `***` in place of its user name and password.
fn without_account(url: &str) -> String {
    match (url.split_once("://"), url.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host))) => format!("{scheme}://***@{host}"),
        _ => url.to_owned(),
    }
}

/// Gives each of `values` the same origin.
fn with_origin<T: Clone>(values: &[T], origin: &Origin) -> List<T> {
    values.iter().map(|value| Sourced { value: value.clone(), origin: origin.clone() }).collect()
}
