//! An MCP server at a URL, and the headers that it is sent.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use config_layers::{EnvValue, Name, VarName};
use mcp_guard::RemoteServer;
use pins_tofu::ServerId;
use project::ApprovedProject;
use proxy_core::UpstreamConnector;
use records::{Code, EgressPolicy, Refusal, is_secret_name};
use secrets::SecretValue;

use crate::egress::own_connector;
use crate::secrets::{NamedSecret, Vault, expose};

/// A remote server, as a client's config describes it.
pub(crate) struct RemoteSpec<'a> {
    pub(crate) project: &'a ApprovedProject,
    pub(crate) name: &'a Name,
    pub(crate) url: &'a str,
    /// Each is `Name: value`, in which `{NAME}` stands for a variable.
    pub(crate) headers: &'a [String],
    /// It is `None` inside a sandbox, where a variable can come only from the environment.
    pub(crate) vault: Option<&'a Vault>,
}

/// A remote server that is ready to be relayed.
pub(crate) struct PreparedRemote {
    pub(crate) remote: RemoteServer,
    /// The tokens in its headers, which are to be masked in whatever it says.
    pub(crate) header_secrets: Vec<NamedSecret>,
}

impl RemoteSpec<'_> {
    /// Fills in the headers, and checks the URL against the allowlist.
    pub(crate) fn prepare(&self) -> Result<PreparedRemote, Refusal> {
        let mut headers = Vec::new();
        let mut header_secrets = Vec::new();
        for header in self.headers {
            let (name, template) = header.split_once(':').unwrap_or(("", header));
            let value = self.fill_in(template.trim())?;
            // The token is the last word, after any scheme such as `Bearer`.
            if is_secret_name(name)
                && let Some(token) = value.rsplit(|&byte| byte == b' ').next()
            {
                header_secrets.push((name.to_owned(), SecretValue::new(token.into())));
            }
            headers.push((name.trim().to_owned(), value));
        }

        let config = self.project.config();
        let egress = match config.mcp.get(self.name) {
            Some(declared) => config.server_egress(declared),
            None => config.egress(),
        };
        let remote = RemoteServer::new(self.url, &headers, egress, own_connector(self.project)?)?;
        Ok(PreparedRemote { remote, header_secrets })
    }

    /// Replaces each `{NAME}`. Braces around anything but a variable's name stay as they are.
    fn fill_in(&self, template: &str) -> Result<Vec<u8>, Refusal> {
        let mut pieces = template.split('{');
        let mut value = pieces.next().unwrap_or_default().as_bytes().to_vec();
        for piece in pieces {
            if let Some((name, rest)) = piece.split_once('}')
                && let Ok(name) = VarName::try_from(name.to_owned())
            {
                value.extend(self.variable(&name)?.as_bytes());
                value.extend(rest.as_bytes());
            } else {
                value.push(b'{');
                value.extend(piece.as_bytes());
            }
        }
        Ok(value)
    }

    /// A variable of the server's own `env`, or else of this process.
    fn variable(&self, name: &VarName) -> Result<OsString, Refusal> {
        let server = self.project.config().mcp.get(self.name);
        let declared = server.and_then(|server| server.value.env.get(name));
        match (declared, self.vault) {
            (Some(EnvValue::Text(text)), _) => Ok(text.into()),
            (Some(EnvValue::Secret(secret)), Some(vault)) => expose(vault, secret),
            _ => self.project.host().env.get(name.as_str()).map(OsString::from).ok_or_else(|| {
                let cause = format!("a header needs {name}, which is not set");
                let remedy = "Set it, or give it under the server's `env`.";
                Refusal::new(Code::ConfigInvalid, cause, remedy)
            }),
        }
    }
}

/// A remote server from the agent's own settings, to which the session connects for it.
pub(super) struct BroughtRemote {
    pub(super) id: ServerId,
    entry: agent_home::RemoteServer,
    egress: EgressPolicy,
    connector: Arc<UpstreamConnector>,
}

impl BroughtRemote {
    /// Refuses if its URL or its headers cannot be used.
    pub(super) fn plan(
        project: &ApprovedProject,
        id: ServerId,
        entry: agent_home::RemoteServer,
        connector: Arc<UpstreamConnector>,
    ) -> Result<Self, Refusal> {
        let remote = Self { id, entry, egress: project.config().closed_egress(), connector };
        remote.connect()?;
        Ok(remote)
    }

    /// The server for one client. It makes no connection before that has sent a message.
    pub(super) fn connect(&self) -> Result<RemoteServer, Refusal> {
        let Self { entry, egress, connector, .. } = self;
        RemoteServer::new(entry.url.expose(), &entry.headers, egress.clone(), connector.clone())
    }
}

// This shows only the id, because the headers hold secrets.
impl fmt::Debug for BroughtRemote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}
