//! Masks secrets in one whole text, such as an event of the log or a message of an MCP server.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use config_layers::VarName;
use project::ApprovedProject;
use secrets::{MIN_MASKED_LENGTH, Masks, SecretValue};

use super::vault::Vault;

/// A secret that is not in the vault, with the name that replaces it when it is masked.
pub(crate) type NamedSecret = (String, SecretValue);

/// Masks a vault's secrets, and others that a sandbox or a server is given directly.
#[derive(Debug, Clone)]
pub(crate) struct TextMask {
    vault: Option<Arc<Vault>>,
    others: Option<Arc<Masks>>,
}

impl TextMask {
    pub(crate) fn new(vault: Option<Arc<Vault>>, others: &[NamedSecret]) -> Self {
        if others.is_empty() {
            return Self { vault, others: None };
        }
        let masks = Masks::new(others.iter().map(|(name, value)| (name.as_str(), [value])));
        Self { vault, others: Some(Arc::new(masks)) }
    }

    /// The mask for what a session records: its log, its notices and its diagnostics.
    ///
    /// It also masks the secrets that `passthrough_env` hands to any sandbox. Those are not masked
    /// in the session's streams, since a sandbox that holds one may need to read it back.
    pub(crate) fn for_log(project: &ApprovedProject, vault: Arc<Vault>) -> Self {
        let config = project.config();
        let of_agent = config.agent.passthrough_env.iter().map(|name| &name.value);
        let of_servers = config.mcp.values().flat_map(|server| &server.value.passthrough_env);
        Self::new(Some(vault), &passed_through_secrets(project, of_agent.chain(of_servers)))
    }

    /// `text` with each secret masked, or `None` if it holds none.
    pub(crate) fn mask_if_found(&self, text: &[u8]) -> Option<Vec<u8>> {
        let masked_once = self.vault.as_ref().and_then(|vault| vault.masks().mask_if_found(text));
        let text = masked_once.as_deref().unwrap_or(text);
        let masked_twice = self.others.as_ref().and_then(|masks| masks.mask_if_found(text));
        masked_twice.or(masked_once)
    }

    /// `text` with each secret masked.
    pub(crate) fn mask(&self, text: &str) -> String {
        match self.mask_if_found(text.as_bytes()) {
            Some(masked) => String::from_utf8_lossy(&masked).into_owned(),
            None => text.to_owned(),
        }
    }
}

/// What looks like a secret in the user's variables of these `names`, and is not in the vault.
pub(crate) fn passed_through_secrets<'a>(
    project: &ApprovedProject,
    names: impl IntoIterator<Item = &'a VarName>,
) -> Vec<NamedSecret> {
    let mut secrets = Vec::new();
    for name in names.into_iter().map(VarName::as_str) {
        if !project.is_secret_source(name)
            && let Some(value) = project.host().env.get(name)
            && let Some(secret) = likely_secret(name, value)
        {
            secrets.push((name.into(), SecretValue::new(secret.into())));
        }
    }
    secrets
}

/// The part of a variable that is likely to be a secret: all of it if its name says so, or else the
/// password in a URL.
fn likely_secret<'a>(name: &str, value: &'a OsStr) -> Option<&'a [u8]> {
    if records::is_secret_name(name) {
        return Some(value.as_bytes());
    }
    let (_scheme, rest) = value.to_str()?.split_once("://")?;
    let authority = rest.split('/').next()?;
    let (account, _host) = authority.rsplit_once('@')?;
    let (_user, password) = account.split_once(':')?;
    if password.len() < MIN_MASKED_LENGTH { None } else { Some(password.as_bytes()) }
}
