//! Chooses Airlock's name for a server.
//!
//! One name is one server, with one set of grants and pins. Clients that run the same server share
//! its name, and no other server may take it.

use config_layers::{Config, Name};
use mcp_guard::Wrapping;

use super::plan::WrapPlan;
use crate::wrap_record::WrapRecord;

/// How much of the client's name for a server is used.
const MAX_LABEL_LENGTH: usize = 64;

/// A server that needs a name.
pub(super) struct UnnamedServer<'a> {
    /// What its record would be, if it is a new server.
    pub(super) record: &'a WrapRecord,
    /// How its entry is wrapped now, if it is.
    pub(super) wrapping: Option<&'a Wrapping>,
    /// Whether its entry is in a project's file, which someone else may have written.
    pub(super) is_checked_in: bool,
}

impl WrapPlan {
    /// The name that the entry is wrapped with, if it may keep that. Otherwise the first that is
    /// free of `LABEL`, `LABEL-2`, `LABEL-3` and so on.
    pub(super) fn choose_name(&self, server: &UnnamedServer<'_>, global: &Config) -> Option<Name> {
        if let Some(wrapping) = server.wrapping
            && let Ok(name) = Name::try_from(wrapping.name.clone())
            && self.may_keep(&name, server, global)
        {
            return Some(name);
        }

        let stem = name_from_label(&server.record.label);
        let mut name = Name::try_from(stem.clone()).ok()?;
        let mut number = 1;
        while !self.may_take(&name, server, global) {
            number += 1;
            name = Name::try_from(format!("{stem}-{number}")).ok()?;
        }
        Some(name)
    }

    /// Whether a server may keep the name that its entry is wrapped with.
    fn may_keep(&self, name: &Name, server: &UnnamedServer<'_>, global: &Config) -> bool {
        match self.record(name) {
            Some(known) => known.project == server.record.project,
            None => !would_take_users_grants(name, server, global),
        }
    }

    /// Whether a server may have a name that its entry is not wrapped with.
    fn may_take(&self, name: &Name, server: &UnnamedServer<'_>, global: &Config) -> bool {
        let Some(known) = self.record(name) else {
            // A name whose record cannot be read is still in use, with its grants and pins. Only
            // the entry that is wrapped with it may have it back.
            let is_unreadable = WrapRecord::load(&self.host.app_dirs, name.as_str()).is_err();
            return !is_unreadable && !would_take_users_grants(name, server, global);
        };
        if known.project != server.record.project || known.label != server.record.label {
            return false;
        }
        // With another command, it is the same server only if the user has edited an entry of their
        // own that is no longer wrapped.
        known.starts_like(server.record) || (known.entries.is_empty() && !server.is_checked_in)
    }
}

/// A project does not get the grants that the user wrote for a server of their own.
fn would_take_users_grants(name: &Name, server: &UnnamedServer<'_>, global: &Config) -> bool {
    server.is_checked_in && global.mcp.contains_key(name)
}

/// The client's name for a server, with `-` for each character that Airlock's names cannot have.
fn name_from_label(label: &str) -> String {
    let mut name = String::new();
    for character in label.chars().take(MAX_LABEL_LENGTH) {
        let is_allowed = character.is_ascii_alphanumeric() || character == '_';
        name.push(if is_allowed { character } else { '-' });
    }
    match name.trim_matches('-') {
        "" => "server".into(),
        trimmed => trimmed.into(),
    }
}
