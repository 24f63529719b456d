//! Merges the layers: lists are joined, maps merge by key, and the highest layer's scalar wins.
//!
//! Each document is applied in turn, lowest layer first, through a [`LayerReader`]. The rules that
//! involve more than one layer are checked on the way. Flags, a profile and a main checkout's
//! restrictions are added to the result afterwards.

mod agent;
mod arguments;
mod flags;
mod labels;
mod network;
mod profile;
mod programs;
mod reader;
mod secrets;
mod worktree;

use records::Refusal;

pub use self::flags::{Flags, path_of_flag};
use self::labels::Labels;
pub use self::profile::{AgentNeeds, RoutedKey};
use self::reader::{LayerReader, items, seconds, texts};
use crate::{Config, Document, Layer, PathBases, Snapshot, pattern};

impl Config {
    /// Merges documents of different layers, given in any order.
    pub fn merge<'a>(
        documents: impl IntoIterator<Item = &'a Document>,
        bases: &PathBases,
    ) -> Result<Self, Refusal> {
        let mut documents: Vec<_> = documents.into_iter().collect();
        documents.sort_by_key(|document| document.layer);
        let labels = Labels::new(&documents);

        let mut config = Self::default();
        for document in documents {
            LayerReader { document, bases, labels: &labels }.merge_into(&mut config)?;
        }
        Ok(config)
    }
}

impl LayerReader<'_> {
    fn merge_into(&self, config: &mut Config) -> Result<(), Refusal> {
        let file = &self.document.file;
        if let Some(timeout) = &file.timeout {
            config.timeout.push(self.sourced(timeout, seconds(timeout.value)));
        }
        self.refuse_in_repo_layer("allow_home_root", file.allow_home_root.as_ref())?;
        self.refuse_in_repo_layer("backend", file.backend.as_ref())?;
        self.merge_scalar(&mut config.allow_home_root, &file.allow_home_root);
        self.merge_scalar(&mut config.backend, &file.backend);

        if let Some(agent) = &file.agent {
            self.merge_agent(agent, &mut config.agent)?;
        }
        if let Some(filesystem) = &file.filesystem {
            config.tools_read.extend(self.paths(&filesystem.read)?);
            config.tools_write.extend(self.paths(&filesystem.write)?);
        }
        if let Some(network) = &file.network {
            self.merge_network(network, &mut config.network)?;
        }
        if let Some(ssh) = &file.ssh {
            config.ssh.keys.extend(self.paths(&ssh.keys)?);
            config.ssh.hosts.extend(self.hosts(&ssh.hosts));
            self.merge_scalar(&mut config.ssh.sign, &ssh.sign);
        }
        self.merge_takeover(config)?;
        self.merge_profiles(config)?;
        self.merge_secrets(config)?;
        self.merge_tools(config)?;
        self.merge_servers(config)?;
        self.merge_snapshots(config)
    }

    fn merge_takeover(&self, config: &mut Config) -> Result<(), Refusal> {
        let Some(takeover) = &self.document.file.takeover else { return Ok(()) };
        if self.layer() != Layer::Global {
            let cause = "`[takeover]` belongs to the global layer only";
            return Err(self.invalid(takeover, cause, "Move it to the global config."));
        }
        config.takeover_deny.extend(self.hosts(&takeover.value.deny));
        config.takeover_bypass.extend(self.hosts(&takeover.value.bypass));
        Ok(())
    }

    fn merge_profiles(&self, config: &mut Config) -> Result<(), Refusal> {
        for (name, _) in self.document.file.profiles.iter().flatten() {
            if self.layer() != Layer::Global {
                let cause = "`[profiles]` belongs to the global layer only";
                return Err(self.invalid(name, cause, "Move it to the global config."));
            }
            let Some(table) = self.document.profile_table(&name.value) else {
                return Err(self.invalid(name, "a profile is a table", "Write `[profiles.NAME]`."));
            };
            config.profiles.0.insert(name.value.clone(), self.sourced(name, table));
        }
        config.profiles.check()
    }

    fn merge_snapshots(&self, config: &mut Config) -> Result<(), Refusal> {
        for (name, table) in self.document.file.snapshots.iter().flatten() {
            for glob in items(&table.exclude) {
                pattern::check_glob(glob.value.as_str(), self.bases)
                    .map_err(|error| self.invalid_path(glob, error))?;
            }
            let snapshot = Snapshot {
                path: self.path(&table.path)?.value,
                env: table.env.clone(),
                exclude: texts(&table.exclude),
                writable: table.writable.unwrap_or(false),
            };
            let shadowed =
                config.snapshots.insert(name.value.clone(), self.sourced(name, snapshot));
            config.notes.extend(self.shadowing_note("snapshot", &name.value, shadowed));
        }
        Ok(())
    }
}
