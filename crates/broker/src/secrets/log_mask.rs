//! Keeps secrets out of what a session records: its log, its notices and its diagnostics.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use project::ApprovedProject;
use secrets::{Masks, SecretValue};

use super::vault::Vault;

/// A shorter password is not masked, because it would match too much else.
const MIN_MASKED_PASSWORD: usize = 8;

/// Masks text that a sandbox may have chosen, such as a host's name, before it is recorded.
///
/// Besides the vault's secrets, it masks those that `passthrough_env` hands to a sandbox. These
/// are not masked in streams, since a sandbox that holds one may need to read it back.
#[derive(Debug, Clone)]
pub(crate) struct LogMask {
    vault: Arc<Vault>,
    passed_through: Option<Arc<Masks>>,
}

impl LogMask {
    pub(crate) fn new(project: &ApprovedProject, vault: Arc<Vault>) -> Self {
        let config = project.config();
        let of_agent = config.agent.passthrough_env.iter().map(|name| &name.value);
        let of_servers = config.mcp.values().flat_map(|server| &server.value.passthrough_env);

        let mut secrets = Vec::new();
        for name in of_agent.chain(of_servers) {
            let name = name.as_str();
            if !project.is_secret_source(name)
                && let Some(value) = project.host().env.get(name)
                && let Some(secret) = likely_secret(name, value)
            {
                secrets.push((name, SecretValue::new(secret.into())));
            }
        }

        let mut passed_through = None;
        if !secrets.is_empty() {
            let masks = Masks::new(secrets.iter().map(|(name, value)| (*name, [value])));
            passed_through = Some(Arc::new(masks));
        }
        Self { vault, passed_through }
    }

    /// `text` with each secret masked.
    pub(crate) fn mask(&self, text: &str) -> String {
        let mut masked = self.vault.masks().mask(text.as_bytes());
        if let Some(masks) = &self.passed_through {
            masked = masks.mask(&masked);
        }
        String::from_utf8_lossy(&masked).into_owned()
    }
}

/// The part of a variable that is likely to be a secret: all of it if its name says so, or else the
/// password in a URL.
pub(crate) fn likely_secret<'a>(name: &str, value: &'a OsStr) -> Option<&'a [u8]> {
    if records::is_secret_name(name) {
        return Some(value.as_bytes());
    }
    let (_scheme, rest) = value.to_str()?.split_once("://")?;
    let authority = rest.split('/').next()?;
    let (account, _host) = authority.rsplit_once('@')?;
    let (_user, password) = account.split_once(':')?;
    if password.len() < MIN_MASKED_PASSWORD { None } else { Some(password.as_bytes()) }
}
