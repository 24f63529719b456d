//! What a server gets from its entry in an agent's settings, and what the user hears of it later.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use config_layers::Name;
use mcp_manage::RegistryQuery;
use proxy_core::Denials;

/// What a server gets from its entry in the agent's settings.
#[derive(Default)]
pub(super) struct FromEntry {
    pub(super) variables: Vec<(String, String)>,
    pub(super) holds_secrets: bool,
    pub(super) has_project: bool,
    /// The directories of its code.
    pub(super) code: Vec<PathBuf>,
    /// The working directory that the entry names.
    pub(super) directory: Option<PathBuf>,
    pub(super) registry: Option<RegistryQuery>,
    pub(super) refusals: Option<RefusedHosts>,
}

/// Sentences on the hosts that brought servers were refused, for the end of the session.
#[derive(Debug, Clone, Default)]
pub(crate) struct ExitNotices(Arc<Mutex<BTreeSet<String>>>);

/// Where one server's refused hosts are noted.
#[derive(Debug)]
pub(super) struct RefusedHosts {
    pub(super) name: Name,
    pub(super) notices: ExitNotices,
}

impl ExitNotices {
    pub(crate) fn take(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl RefusedHosts {
    pub(super) fn note(&self, denials: &Denials) {
        const MAX_HOSTS: usize = 8;
        let Self { name, notices } = self;
        let mut notices = notices.0.lock().unwrap_or_else(PoisonError::into_inner);
        for host in denials.unlisted().take(MAX_HOSTS) {
            notices.insert(format!(
                "the MCP server {name} was refused {host}. To allow that, add \
                 `network = [\"{host}\"]` under `[mcp.{name}]` in the global config."
            ));
        }
    }
}
