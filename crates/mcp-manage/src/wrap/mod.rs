//! `enable` and `disable`: a plan that the user sees, then the edits.

mod apply;
mod enable;

use std::collections::BTreeMap;
use std::path::PathBuf;

use config_layers::{Name, ServerGrants};
use host_context::HostContext;
use mcp_guard::{Client, Launch, Wrapping};
use records::{Code, Refusal, escape};

use super::registry::Record;
use super::survey::{self, Found, Reach};
use records::names_a_secret;

/// What `enable` or `disable` would change.
#[derive(Debug)]
pub struct Rewrapping {
    caller: HostContext,
    changes: Vec<Change>,
    /// New tables for the global layer.
    tables: Vec<(Name, ServerGrants)>,
    records: BTreeMap<Name, Record>,
    /// Entries that are left as they are, and why. Escaped.
    pub skipped: Vec<String>,
    /// A refusal for each file that could not be read.
    pub problems: Vec<Refusal>,
}

#[derive(Debug)]
struct Change {
    client: Client,
    file: PathBuf,
    place: Vec<String>,
    before: Launch,
    /// Nothing, to unwrap it.
    wrapping: Option<Wrapping>,
    had_list: bool,
    details: Vec<String>,
}

impl Rewrapping {
    /// Plans to put back each wrapped entry. Grants and pins stay, for a later `enable`.
    pub fn disable(caller: HostContext, reach: &Reach) -> Result<Self, Refusal> {
        let (files, mut plan) = Self::begin(caller, reach)?;
        for (file, entry) in
            files.iter().flat_map(|file| file.entries.iter().map(move |entry| (file, entry)))
        {
            let Ok(launch @ Launch { wrapping: Some(old), .. }) = &entry.launch else { continue };
            let name = Name::try_from(old.name.clone()).ok();
            let mut record = name.as_ref().and_then(|name| plan.record(name));
            let had_list = record
                .as_ref()
                .and_then(|it| it.entry(&file.path, &entry.place))
                .is_some_and(|it| it.had_list);
            record.iter_mut().for_each(|record| record.forget(&file.path, &entry.place));
            plan.records.extend(name.zip(record));
            let (client, file, place, before) =
                (file.client, file.path.clone(), entry.place.clone(), launch.clone());
            plan.changes.push(Change {
                client,
                file,
                place,
                before,
                wrapping: None,
                had_list,
                details: Vec::new(),
            });
        }
        Ok(plan)
    }

    /// Whether no client's file would change.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// What would change, escaped.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for changes in self.changes.chunk_by(|a, b| a.file == b.file) {
            lines.extend(
                changes.first().map(|first| format!("{}, in {:?}:", first.client, first.file)),
            );
            for Change { place, before, wrapping, details, .. } in changes {
                let action = match (wrapping, &before.wrapping) {
                    (Some(new), None) => format!("wrap as [mcp.{}]", new.name),
                    (Some(new), Some(_)) => format!("approve again as [mcp.{}]", new.name),
                    (None, _) => "unwrap".into(),
                };
                let project =
                    place.get(1).filter(|_| place.len() == 4).map(|it| format!(" (for {it})"));
                lines.push(format!(
                    "  {}{}: {action}",
                    place.last().map_or("", |it| it),
                    project.unwrap_or_default()
                ));
                lines.extend(
                    wrapping
                        .iter()
                        .map(|_| format!("    runs {:?}", without_secrets(&before.words))),
                );
                lines.extend(details.iter().map(|line| format!("    {line}")));
            }
        }
        lines.extend(
            (!self.tables.is_empty())
                .then(|| format!("New grants go to {:?}.", self.caller.app_dirs.global_config)),
        );
        lines.iter().map(|line| escape(line)).collect()
    }

    fn begin(caller: HostContext, reach: &Reach) -> Result<(Vec<Found>, Self), Refusal> {
        let (files, problems) = survey::survey(&caller, reach)?;
        let (changes, tables, records, skipped) = Default::default();
        Ok((files, Self { caller, changes, tables, records, skipped, problems }))
    }

    fn record(&self, name: &Name) -> Option<Record> {
        self.records
            .get(name)
            .cloned()
            .or_else(|| Record::load(&self.caller.app_dirs, name.as_str()).ok()?)
    }

    fn global_with_tables(&self, old: Option<&[u8]>) -> Result<Vec<u8>, Refusal> {
        let text = str::from_utf8(old.unwrap_or_default())
            .ok()
            .and_then(|text| config_layers::with_servers(text, &self.tables));
        text.map(Vec::from).ok_or_else(|| {
            let cause = format!("{:?} cannot be edited", self.caller.app_dirs.global_config);
            Refusal::new(
                Code::ConfigInvalid,
                cause,
                "Check it with `airlock config`, and run this again.",
            )
        })
    }
}

/// A command line for the screen: without the values of flags that are named as secrets are.
fn without_secrets(words: &[String]) -> Vec<String> {
    let is_flag = |word: &str| word.starts_with('-') && names_a_secret(word);
    let earlier = std::iter::once("").chain(words.iter().map(String::as_str));
    let shown = |(word, earlier): (&String, &str)| match word.split_once('=') {
        Some((flag, _)) if is_flag(flag) => format!("{flag}=..."),
        _ if is_flag(earlier) && !earlier.contains('=') && !word.starts_with('-') => "...".into(),
        _ => word.clone(),
    };
    words.iter().zip(earlier).map(shown).collect()
}
