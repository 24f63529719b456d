//! Plans `enable`: a name, grants and a hash for each server.

use std::collections::BTreeMap;

use config_layers::{Config, Document, Layer, McpServer, Name};
use host_context::HostContext;
use mcp_guard::{Entry, Launch, Wrapping};
use records::{Refusal, escape};
use store::{StoredPath, real_path};

use super::{Change, Rewrapping, without_secrets};
use crate::registry::{Record, Wrapped};
use crate::survey::{Found, Reach};
use crate::{Subject, hash, propose};
use project::{ApprovedProject, Project, Selection};

impl Rewrapping {
    /// Plans to wrap each server that is not wrapped, and to approve again each that has changed.
    pub fn enable(caller: HostContext, reach: &Reach) -> Result<Self, Refusal> {
        let user = Project::read(caller.clone(), &Selection::GlobalOnly)?.users_own()?;
        let program = caller
            .program
            .to_str()
            .ok_or("it is not UTF-8")
            .map_err(Refusal::io("write Airlock's path"))?
            .to_owned();
        let (files, mut plan) = Self::begin(caller, reach)?;
        for (file, entry) in
            files.iter().flat_map(|file| file.entries.iter().map(move |entry| (file, entry)))
        {
            match entry
                .launch
                .as_ref()
                .map_err(|why| *why)
                .and_then(|it| propose::obstacle(it).map_or(Ok(it), Err))
            {
                Ok(launch) => plan.add(&user, (file, entry, launch), &program),
                Err(why) => plan.skipped.push(escape(&format!(
                    "{} in {:?} is not wrapped: {why}",
                    entry.label(),
                    file.path
                ))),
            }
        }
        // From the text that will be written, so that the hash is of what `run` will read.
        let text = plan.global_with_tables(None)?;
        let added = Config::merge(
            [&Document::parse(Layer::Global, &user.host().app_dirs.global_config, &text)?],
            user.bases(),
        )?;
        let (nothing, mut shown) = (McpServer::default(), BTreeMap::new());
        for Change { wrapping, before, details, .. } in &mut plan.changes {
            let Some(Wrapping { name, hash, .. }) = wrapping else { continue };
            let policy = user
                .config()
                .mcp
                .iter()
                .chain(&added.mcp)
                .find(|(known, _)| known.as_str() == name);
            let policy = policy.map_or(&nothing, |(_, declared)| &declared.value);
            *hash = Some(hash::of(
                name,
                &Subject::Command(before.words.iter().map(Into::into).collect()),
                policy,
            ));
            let grants = hash::describe(policy, user.bases());
            let record = plan.records.iter().find(|(known, _)| known.as_str() == name);
            let earlier = record.into_iter().flat_map(|(_, record)| &record.shown);
            let gone = earlier.filter(|line| !grants.contains(line));
            let gone: Vec<_> = gone.map(|line| format!("until now: {line}")).collect();
            details.splice(..0, grants.iter().cloned().chain(gone));
            shown.insert(name.clone(), grants);
        }
        for (name, record) in &mut plan.records {
            record.shown = shown.remove(name.as_str()).unwrap_or_default();
        }
        plan.changes.retain(|change| change.wrapping != change.before.wrapping);
        plan.tables.retain(|(name, _)| {
            plan.changes.iter().flat_map(|it| &it.wrapping).any(|it| it.name == name.as_str())
        });
        Ok(plan)
    }

    fn add(
        &mut self,
        user: &ApprovedProject,
        (file, entry, launch): (&Found, &Entry, &Launch),
        program: &str,
    ) {
        let project = entry.project.as_deref().map(real_path).or(file.root.clone());
        let new = Record {
            label: entry.label().into(),
            project: project.clone().map(StoredPath),
            words: launch.words.clone(),
            variables: launch.variables.clone(),
            directory: launch.directory.clone(),
            ..Record::default()
        };
        let Some(name) = self.name_for(user, &new, (launch, file.root.is_some())) else { return };
        let mut record = self
            .record(&name)
            .filter(|known| {
                known.entries.len() > 1 || launch.wrapping.is_some() || known.words == new.words
            })
            .unwrap_or(new);
        let had_list = match &launch.wrapping {
            Some(_) => record.entry(&file.path, &entry.place).is_some_and(|known| known.had_list),
            None => launch.has_list,
        };
        let wrapped = Wrapped {
            file: StoredPath(file.path.clone()),
            place: entry.place.clone(),
            words: launch.words.clone(),
            had_list,
        };
        let earlier = record.entry(&file.path, &entry.place).filter(|it| it.words != launch.words);
        let earlier = earlier.map(|it| format!("until now: runs {:?}", without_secrets(&it.words)));
        if !record.entries.contains(&wrapped) {
            record.forget(&file.path, &entry.place);
            record.entries.push(wrapped);
        }
        self.records.insert(name.clone(), record);

        let mut notes = Vec::new();
        match user.config().mcp.get(&name) {
            None if self.tables.iter().any(|(known, _)| *known == name) => {}
            None => {
                let (grants, about_grants) = propose::grants(user, launch, project.as_deref());
                self.tables.push((name.clone(), grants));
                notes = about_grants;
            }
            Some(declared) => {
                let is_passed = |name: &&String| {
                    declared
                        .value
                        .passthrough_env
                        .iter()
                        .chain(declared.value.env.keys())
                        .any(|it| it.as_str() == *name)
                };
                notes.extend(
                    launch
                        .variables
                        .iter()
                        .filter(|name| !is_passed(name))
                        .map(|name| format!("{name} is not in its `passthrough_env`")),
                );
            }
        }
        notes.extend(propose::floating_package(&launch.words).map(|package| {
            format!("{package} has a floating version, so its code can change at any start. Give it an exact one.")
        }));
        notes.extend(
            file.root
                .iter()
                .map(|_| "this file may be checked in, and the wrapping works only for you".into()),
        );
        self.changes.push(Change {
            client: file.client,
            file: file.path.clone(),
            place: entry.place.clone(),
            before: launch.clone(),
            wrapping: Some(Wrapping {
                program: program.into(),
                name: name.to_string(),
                hash: None,
            }),
            had_list,
            details: earlier
                .into_iter()
                .chain(notes.iter().map(|it| format!("note: {it}")))
                .collect(),
        });
    }

    /// One name is one server, with one set of grants and pins. Clients that run the same one share it.
    fn name_for(
        &self,
        user: &ApprovedProject,
        new: &Record,
        (launch, is_checked_in): (&Launch, bool),
    ) -> Option<Name> {
        let is_free = |name: &Name, is_wanted: bool| match self.record(name) {
            Some(known) if known.project != new.project => false,
            Some(known) if is_wanted || known.starts_as(new) => {
                is_wanted || known.label == new.label
            }
            // The user has changed the command of an entry that is no longer wrapped.
            Some(known) => known.label == new.label && known.entries.is_empty() && !is_checked_in,
            // The name is in use, with its grants and pins, and only its own server may have it back.
            None if !is_wanted && Record::load(&self.caller.app_dirs, name.as_str()).is_err() => {
                false
            }
            // A project does not get the grants that the user wrote for a server of their own.
            None => !(is_checked_in && user.config().mcp.contains_key(name)),
        };
        let wanted = launch.wrapping.as_ref().and_then(|old| Name::try_from(old.name.clone()).ok());
        let plain: String = new
            .label
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' })
            .take(64)
            .collect();
        let plain =
            Some(plain.trim_matches('-')).filter(|plain| !plain.is_empty()).unwrap_or("server");
        let numbered = (1..)
            .map(|number| if number == 1 { plain.to_owned() } else { format!("{plain}-{number}") });
        let mut numbered = numbered.map_while(|name| Name::try_from(name).ok());
        wanted
            .filter(|name| is_free(name, true))
            .or_else(|| numbered.find(|name| is_free(name, false)))
    }
}
