//! Plans `enable`: a name, grants and a hash for each server.

use std::collections::BTreeMap;
use std::path::Path;

use config_layers::{Config, Document, Layer, McpServer, Name};
use host_context::HostContext;
use mcp_guard::{ServerCommand, ServerEntry, Wrapping};
use project::{ApprovedProject, Project, Selection};
use records::{Refusal, escape};
use store::{StoredPath, real_path};

use super::naming::UnnamedServer;
use super::plan::{EntryChange, WrapPlan};
use crate::client_files::{ClientFile, ClientFiles, ClientSelection};
use crate::target::ServerTarget;
use crate::wrap_record::{WrapRecord, WrappedEntry};
use crate::{describe, hash, propose};

/// An entry that can be wrapped.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    file: &'a ClientFile,
    entry: &'a ServerEntry,
    launch: &'a ServerCommand,
}

impl WrapPlan {
    /// Plans to wrap each server that is not wrapped, and to approve again each that has changed.
    pub fn enable(host: HostContext, selection: &ClientSelection) -> Result<Self, Refusal> {
        let global = Project::read(host.clone(), &Selection::GlobalOnly)?.global_only()?;
        let Some(airlock_path) = global.host().program.to_str() else {
            return Err(Refusal::io("write Airlock's path")("it is not UTF-8"));
        };
        let ClientFiles { files, problems } = ClientFiles::read(&host, selection)?;

        let mut plan = Self::new(host, problems);
        for file in &files {
            for entry in &file.entries {
                match propose::wrappable_launch(entry) {
                    Ok(launch) => {
                        plan.wrap_entry(Candidate { file, entry, launch }, &global, airlock_path);
                    }
                    Err(reason) => plan.skip_entry(file, entry, reason),
                }
            }
        }
        plan.add_hashes_and_grants(&global)?;
        plan.drop_unchanged_entries();
        Ok(plan)
    }

    fn skip_entry(&mut self, file: &ClientFile, entry: &ServerEntry, reason: &str) {
        let sentence = format!("{} in {:?} is not wrapped: {reason}", entry.label(), file.path);
        self.skipped.push(escape(&sentence));
    }

    /// Plans to wrap one entry. Its hash is added later, once every new table is known.
    fn wrap_entry(&mut self, candidate: Candidate<'_>, global: &ApprovedProject, airlock: &str) {
        let Candidate { file, entry, launch } = candidate;
        let is_checked_in = file.project_root.is_some();
        let project = entry.project.as_deref().map(real_path).or(file.project_root.clone());
        let new_record = WrapRecord {
            label: entry.label().into(),
            project: project.clone().map(StoredPath),
            words: launch.argv.clone(),
            variables: launch.variables.clone(),
            directory: launch.directory.clone(),
            ..WrapRecord::default()
        };
        let server = UnnamedServer {
            record: &new_record,
            wrapping: launch.wrapping.as_ref(),
            is_checked_in,
        };
        let Some(name) = self.choose_name(&server, global.config()) else {
            return self.skip_entry(file, entry, "no valid name was found for it");
        };
        tracing::debug!(server = %name, file = ?file.path, "chose a name for a client's entry");

        let mut record = match self.record(&name) {
            Some(known) if is_still_current(&known, launch) => known,
            _ => new_record,
        };
        let mut details = Vec::new();
        if let Some(earlier) = record.entry(&file.path, &entry.key_path)
            && earlier.words != launch.argv
        {
            let command = describe::command_without_secrets(&earlier.words);
            details.push(format!("until now: runs {command:?}"));
        }
        let had_list = add_to_record(&mut record, candidate).had_list;
        self.records.insert(name.clone(), record);

        let mut notes = self.plan_grants(&name, launch, project.as_deref(), global);
        if let Some(package) = propose::floating_package(&launch.argv) {
            notes.push(format!(
                "{package} has a floating version, so its code can change at any start. Give it an \
                 exact one."
            ));
        }
        if is_checked_in {
            notes.push("this file may be checked in, and the wrapping works only for you".into());
        }
        details.extend(notes.iter().map(|note| format!("note: {note}")));

        self.changes.push(EntryChange {
            client: file.client,
            file: file.path.clone(),
            place: entry.key_path.clone(),
            before: launch.clone(),
            wrapping: Some(Wrapping {
                program: airlock.into(),
                name: name.to_string(),
                hash: None,
            }),
            had_list,
            details,
        });
    }

    /// Proposes a table of grants for a server that has none yet. Returns notes for the user.
    fn plan_grants(
        &mut self,
        name: &Name,
        launch: &ServerCommand,
        project: Option<&Path>,
        global: &ApprovedProject,
    ) -> Vec<String> {
        if let Some(declared) = global.config().mcp.get(name) {
            return notes_on_missing_variables(launch, &declared.value);
        }
        if self.new_tables.iter().any(|(planned, _)| planned == name) {
            return Vec::new();
        }
        let proposal = propose::grants(global, launch, project);
        self.new_tables.push((name.clone(), proposal.grants));
        proposal.notes
    }

    /// Gives each change its hash, and the lines that show the grants which the hash covers.
    fn add_hashes_and_grants(&mut self, global: &ApprovedProject) -> Result<(), Refusal> {
        // The new tables are parsed from the text that will be written, so that the hash is of
        // exactly what `mcp run` will read.
        let text = self.with_new_tables(b"")?;
        let document = Document::parse(Layer::Global, &self.host.app_dirs.global_config, &text)?;
        let added = Config::merge([&document], global.bases())?;
        let no_grants = McpServer::default();

        let mut grants_by_server = BTreeMap::new();
        for change in &mut self.changes {
            let Some(wrapping) = &mut change.wrapping else { continue };
            let mut tables = global.config().mcp.iter().chain(&added.mcp);
            let table = tables.find(|(name, _)| name.as_str() == wrapping.name);
            let policy = table.map_or(&no_grants, |(_, declared)| &declared.value);
            let target = ServerTarget::from_words(&change.before.argv);
            wrapping.hash = Some(hash::of(&wrapping.name, &target, policy));

            let grants = describe::grants(policy, global.bases());
            let mut lines = grants.clone();
            let record = self.records.iter().find(|(name, _)| name.as_str() == wrapping.name);
            if let Some((_, record)) = record {
                let withdrawn = record.shown_grants.iter().filter(|line| !grants.contains(line));
                lines.extend(withdrawn.map(|line| format!("until now: {line}")));
            }
            lines.append(&mut change.details);
            change.details = lines;
            grants_by_server.insert(wrapping.name.clone(), grants);
        }
        for (name, record) in &mut self.records {
            record.shown_grants = grants_by_server.remove(name.as_str()).unwrap_or_default();
        }
        Ok(())
    }

    /// Drops the entries that are wrapped just so already, and the tables that only they would use.
    fn drop_unchanged_entries(&mut self) {
        self.changes.retain(|change| change.wrapping != change.before.wrapping);
        self.new_tables.retain(|(name, _)| {
            let mut wrappings = self.changes.iter().filter_map(|change| change.wrapping.as_ref());
            wrappings.any(|wrapping| wrapping.name == name.as_str())
        });
    }
}

/// Whether a stored record carries on. It starts afresh only if its one entry, or none, has been
/// unwrapped and given another command.
fn is_still_current(record: &WrapRecord, launch: &ServerCommand) -> bool {
    record.entries.len() > 1 || launch.wrapping.is_some() || record.words == launch.argv
}

/// Notes in `record` that the entry is wrapped, and returns what it noted.
fn add_to_record(record: &mut WrapRecord, candidate: Candidate<'_>) -> WrappedEntry {
    let Candidate { file, entry, launch } = candidate;
    // A wrapped entry always has a list, so only the record knows whether it had one before.
    let had_list = if launch.wrapping.is_some() {
        record.entry(&file.path, &entry.key_path).is_some_and(|known| known.had_list)
    } else {
        launch.has_args
    };
    let wrapped = WrappedEntry {
        file: StoredPath(file.path.clone()),
        place: entry.key_path.clone(),
        words: launch.argv.clone(),
        had_list,
    };
    if !record.entries.contains(&wrapped) {
        record.remove_entry(&file.path, &entry.key_path);
        record.entries.push(wrapped.clone());
    }
    wrapped
}

/// A note for each variable that the client sets, and that the server's table does not pass on.
fn notes_on_missing_variables(launch: &ServerCommand, policy: &McpServer) -> Vec<String> {
    let mut notes = Vec::new();
    for variable in &launch.variables {
        let mut passed = policy.passthrough_env.iter().chain(policy.env.keys());
        if !passed.any(|name| name.as_str() == variable) {
            notes.push(format!("{variable} is not in its `passthrough_env`"));
        }
    }
    notes
}
