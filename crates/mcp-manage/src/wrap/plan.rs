//! The changes that `enable` or `disable` would make, and how they are shown.

use std::collections::BTreeMap;
use std::path::PathBuf;

use config_layers::{Name, ServerGrants};
use host_context::HostContext;
use mcp_guard::{Client, ServerCommand, Wrapping};
use records::{Code, Refusal, escape};

use crate::describe;
use crate::wrap_record::WrapRecord;

/// What `enable` or `disable` would change.
#[derive(Debug)]
pub struct WrapPlan {
    pub(super) host: HostContext,
    /// The changes to clients' entries, with those of one file together.
    pub(super) changes: Vec<EntryChange>,
    /// The `[mcp.NAME]` tables to add to the global layer.
    pub(super) new_tables: Vec<(Name, ServerGrants)>,
    /// The records to save.
    pub(super) records: BTreeMap<Name, WrapRecord>,
    /// A sentence for each entry that cannot be wrapped, which says why. It is escaped.
    pub skipped: Vec<String>,
    /// A refusal for each file that could not be read.
    pub problems: Vec<Refusal>,
}

/// The change to one server's entry in a client's file.
#[derive(Debug)]
pub(super) struct EntryChange {
    pub(super) client: Client,
    pub(super) file: PathBuf,
    /// The keys that lead to the entry, from the top of the file.
    pub(super) place: Vec<String>,
    /// What the entry starts now. It is edited only if it still does.
    pub(super) before: ServerCommand,
    /// How to wrap it, or `None` to unwrap it.
    pub(super) wrapping: Option<Wrapping>,
    /// Whether it had a list of arguments before it was first wrapped.
    pub(super) had_list: bool,
    /// The server's grants and the notes on it, as lines for the user.
    pub(super) details: Vec<String>,
}

impl WrapPlan {
    /// Whether no client's file would change.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// What would change, escaped.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut current_file = None;
        for change in &self.changes {
            if current_file != Some(&change.file) {
                lines.push(format!("{}, in {:?}:", change.client, change.file));
                current_file = Some(&change.file);
            }
            lines.extend(change.lines());
        }
        if !self.new_tables.is_empty() {
            lines.push(format!("New grants go to {:?}.", self.host.app_dirs.global_config));
        }
        lines.iter().map(|line| escape(line)).collect()
    }

    /// A plan that changes nothing yet.
    pub(super) fn new(host: HostContext, problems: Vec<Refusal>) -> Self {
        Self {
            host,
            changes: Vec::new(),
            new_tables: Vec::new(),
            records: BTreeMap::new(),
            skipped: Vec::new(),
            problems,
        }
    }

    /// The record of `name` as the plan has it so far, or else as it is stored.
    pub(super) fn record(&self, name: &Name) -> Option<WrapRecord> {
        match self.records.get(name) {
            Some(planned) => Some(planned.clone()),
            None => WrapRecord::load_if_readable(&self.host.app_dirs, name.as_str()),
        }
    }

    /// The global config's `old` bytes, with the new tables added.
    pub(super) fn with_new_tables(&self, old: &[u8]) -> Result<Vec<u8>, Refusal> {
        if let Ok(old_text) = str::from_utf8(old)
            && let Some(new_text) = config_layers::with_servers(old_text, &self.new_tables)
        {
            return Ok(new_text.into());
        }
        let cause = format!("{:?} cannot be edited", self.host.app_dirs.global_config);
        let remedy = "Check it with `airlock config`, and run this again.";
        Err(Refusal::new(Code::ConfigInvalid, cause, remedy))
    }
}

impl EntryChange {
    fn lines(&self) -> Vec<String> {
        let label = match self.place.as_slice() {
            // Claude Code keeps a project's servers at `projects.PATH.mcpServers.NAME`.
            [_, project, _, name] => format!("{name} (for {project})"),
            [.., name] => name.clone(),
            [] => String::new(),
        };
        let action = match (&self.wrapping, &self.before.wrapping) {
            (Some(new), None) => format!("wrap as [mcp.{}]", new.name),
            (Some(new), Some(_)) => format!("approve again as [mcp.{}]", new.name),
            (None, _) => "unwrap".into(),
        };

        let mut lines = vec![format!("  {label}: {action}")];
        if self.wrapping.is_some() {
            let command = describe::command_without_secrets(&self.before.argv);
            lines.push(format!("    runs {command:?}"));
        }
        for detail in &self.details {
            lines.push(format!("    {detail}"));
        }
        lines
    }
}
