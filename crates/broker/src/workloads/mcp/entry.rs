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
    pub(super) troubles: Option<ServerTroubles>,
}

/// Sentences on what brought servers were refused and how they failed, for the end of the session.
#[derive(Debug, Clone, Default)]
pub(crate) struct ExitNotices(Arc<Mutex<BTreeSet<String>>>);

/// Where one server's refusals and failures are noted.
#[derive(Debug)]
pub(super) struct ServerTroubles {
    pub(super) name: Name,
    pub(super) notices: ExitNotices,
}

impl ExitNotices {
    pub(crate) fn take(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl ServerTroubles {
    /// Notes that the server ended by itself, with a `status` that is no success.
    pub(super) fn note_failure(&self, status: u8) {
        let Self { name, notices } = self;
        notices.0.lock().unwrap_or_else(PoisonError::into_inner).insert(format!(
            "the MCP server {name} ended with status {status}, and the agent's log has its errors. If \
             its sandbox lacks a file, add that to `read` under `[mcp.{name}]` in the global config."
        ));
    }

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
