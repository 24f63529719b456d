//! A server at a URL. The session attaches its headers, so that the agent holds no token.

use config_layers::{Name, SecretText};
use project::hosts_in;
use records::{HostPattern, may_hold_secret};

use super::entry::{Entry, HeaderValue};
use super::planner::{BroughtServer, Origin, Outcome, Planner, RemoteServer, ServerKind};
use super::secrets;
use crate::expansion::command_in;
use crate::reach::{self, how_to_allow};
use crate::settings::is_bare_address;

impl Planner<'_> {
    /// Has the session connect to the server of `entry`, if it can.
    pub(super) fn bring_remote(
        &mut self,
        name: Name,
        entry: Entry<'_>,
        origin: Origin<'_>,
    ) -> Outcome {
        let url = self.fill_in(entry.url().unwrap_or_default(), &name, origin);
        let Some(host) =
            hosts_in(&url.replacen("ws", "http", usize::from(url.starts_with("ws")))).next()
        else {
            return Outcome::LeftOut("its URL is not one of http or https. Correct it.".into());
        };
        if host.is_loopback() && !self.is_allowed(&host) {
            return Outcome::LeftOut(format!(
                "it runs on this machine with no sandbox, and so can do all that you can. To let \
                 the agent use it, {}.",
                how_to_allow(&host)
            ));
        }

        let table = self.table_of(&name);
        let is_in_table =
            table.is_some_and(|it| it.network.iter().any(|rule| rule.overlaps(&host)));
        if origin.plugin.is_some() && !is_in_table && !self.is_allowed(&host) {
            return Outcome::LeftOut(format!(
                "a plugin cannot open a host. To let it reach its own, add `network = [\"{host}\"]` \
                 under `[mcp.{name}]` in the global config."
            ));
        }

        let mut headers = Vec::new();
        let mut has_helper = entry.has_header_helper();
        for (header, value) in entry.headers() {
            let value = match value {
                HeaderValue::Text(text) => {
                    has_helper |= command_in(&text, &self.profile.expansions).is_some();
                    Some(self.fill_in(&text, &name, origin))
                }
                HeaderValue::Variable { prefix, name: variable } => {
                    self.variable(variable, &name, origin).map(|value| format!("{prefix}{value}"))
                }
            };
            headers.extend(value.map(|value| (header, value)));
        }

        if has_helper {
            return self.leave_to_agent(entry, &host, "a command supplies its headers");
        }
        if entry.has_older_transport() {
            return self.leave_to_agent(entry, &host, "it does not speak streamable HTTP");
        }
        if entry.signs_in() || self.has_signed_in_to(&url) {
            return self.leave_to_agent(entry, &host, "the agent signs in to it");
        }

        let mut found = secrets::in_value("", &url);
        for (header, value) in &headers {
            found.extend(secrets::in_value(header, value));
        }
        self.mask(&name, found);
        let headers = headers.into_iter().map(|(name, value)| (name, value.into_bytes())).collect();
        let kind = ServerKind::Remote(RemoteServer { url: SecretText::new(url), headers });
        self.plan.servers.push(BroughtServer { name: name.clone(), kind });
        Outcome::Relayed(name)
    }

    /// The agent can connect to a server itself, if its host is allowed and its entry has no secret.
    fn leave_to_agent(&self, entry: Entry<'_>, host: &HostPattern, reason: &str) -> Outcome {
        let text = serde_json::Value::Object(entry.0.clone());
        let has_secret = !entry.headers().is_empty()
            || entry.has_header_helper()
            || !entry.url().is_some_and(is_bare_address)
            || may_hold_secret(&format!("{text:#}"));
        if has_secret {
            return Outcome::LeftOut(format!(
                "{reason}, and it needs a secret. To use it, add a route for {host} that injects \
                 that, and add the server inside the sandbox."
            ));
        }
        if self.is_allowed(host) {
            return Outcome::Unchanged;
        }
        Outcome::LeftOut(format!(
            "{reason}. To let the agent connect to it, {}.",
            how_to_allow(host)
        ))
    }

    fn is_allowed(&self, host: &HostPattern) -> bool {
        reach::is_allowed(self.project, self.profile, host)
    }

    /// Whether the agent has a token for `url` on the host, which only it can refresh.
    fn has_signed_in_to(&self, url: &str) -> bool {
        let mut files = self.profile.servers.sign_ins.iter();
        files.any(|path| {
            let text = self.host.read_text(&self.host.locate(path));
            text.is_some_and(|text| text.contains(url.trim_end_matches('/')))
        })
    }
}
