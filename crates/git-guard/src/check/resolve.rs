//! Acts on a check: sets changes aside, copies back what may go to the host, and closes the
//! journal.
//!
//! A kill may come at any point. So a file's bytes are on the disk in the quarantine before the
//! file is touched, and the journal is closed last, so that the next check does what is left.

use std::path::{Path, PathBuf};

use git_repo::Changes;
use records::{Digest, Refusal};
use store::{Contents, NoFollowPath, PrivateDir, StoredPath, Time};

use super::findings::{AcceptedChange, Change, ChangeLocation, DisplacedVersion};
use super::set_aside::{move_out_unshowable, set_aside};
use super::{Check, SessionSettings};
use crate::config::private::{PrivateConfigs, held_record};
use crate::config::visible::without_credentials;
use crate::config::{all_changes, changes_for, host_file, settings_of};
use crate::files::{self, Replaced, Writer, remove_empty_parents, remove_if_empty};
use crate::report::{describe_set_aside, describe_waiting, with_remedy};
use crate::state::journal::Journal;
use crate::state::quarantine::{Author, ChangeKind, Decision, SetAside};
use crate::state::sessions::SandboxState;

impl Check<'_> {
    /// The changes that [`resolve`](Self::resolve) would now set aside.
    pub(crate) fn due_changes(&self) -> Vec<Change> {
        let is_last = self.sandboxes() == SandboxState::AllDead;
        let is_due = |change: &&Change| is_last || !is_shared(&change.place);
        self.findings.to_review.iter().filter(is_due).cloned().collect()
    }

    /// Does all that is due, and adds messages for the user to `messages`. While another session
    /// runs, the files that it shares stay as they are.
    pub(crate) fn resolve(&mut self, messages: &mut Vec<String>) -> Result<(), Refusal> {
        // The time of death is saved before the sessions' directories, which hold it, are removed.
        // If the disk is too full for that, the steps below would fail too.
        let is_last = self.sandboxes() == SandboxState::AllDead;
        if !self.others.killed.is_empty() || !is_last {
            self.save_journal()?;
        }
        self.tree.remove_temp_files()?;
        host_file::remove_abandoned_lock(self.tree)?;
        messages.append(&mut self.findings.notes);
        self.record_new_commits(messages)?;
        // Whatever goes wrong here, the changes that are live must still be set aside.
        if let Err(refusal) = self.remember_accepted() {
            messages.push(with_remedy(refusal));
        }

        // Set aside what the user has not kept. A verdict that cannot be read is reported first.
        let due = self.due_changes();
        for Change { record, .. } in &due {
            let verdict = self.quarantine.verdict(&record.path.0, record.digest());
            messages.extend(verdict.err().map(with_remedy));
        }
        let (private, others): (Vec<_>, Vec<_>) = due
            .into_iter()
            .partition(|change| matches!(change.place, ChangeLocation::PrivateConfig(_)));
        let outcome = set_aside(self.tree, &mut self.journal, &self.quarantine, others)?;
        messages.extend(describe_set_aside(&self.journal.root.0, &outcome.done));
        let is_complete = outcome.failures.is_empty() && !self.findings.is_incomplete;
        messages.extend(outcome.failures);
        self.finish_private_configs(messages)?;
        messages.extend(describe_set_aside(&self.journal.root.0, &private));

        if is_last && self.has_journal() {
            self.finish_files(messages)?;
        } else {
            let outgoing = std::mem::take(&mut self.findings.outgoing);
            self.deliver(&outgoing, messages)?;
            let waiting = self.findings.to_review.iter().filter(|change| is_shared(&change.place));
            messages.extend(describe_waiting(&self.journal.root.0, &waiting.collect::<Vec<_>>()));
        }

        tracing::debug!(is_last, is_complete, "the check is done");
        if !(is_last && is_complete) {
            self.save_journal()?;
        } else if self.has_journal() {
            self.tree.project.record_repository(&self.journal.root.0)?;
            Journal::close(self.tree)?;
        }
        for killed in std::mem::take(&mut self.others.killed) {
            killed.session.remove(self.tree)?;
        }
        if let Some(own) = self.own {
            own.remove(self.tree)?;
        }
        Ok(())
    }

    /// Does what only the last session of a tree may do, because the others still use these files.
    fn finish_files(&mut self, messages: &mut Vec<String>) -> Result<(), Refusal> {
        self.forget_superseded()?;
        let findings = std::mem::take(&mut self.findings);
        for file in &findings.unshowable {
            messages.push(move_out_unshowable(self.tree, file)?);
        }

        // Rewriting a file gives it a new inode, which its other names do not lead to.
        let writer = Writer::new(self.tree, findings.linked.len())?;
        for path in &findings.linked {
            if let Some(contents) = files::read(path)? {
                writer.replace(path, Some(contents.digest()), Some(&contents))?;
            }
        }
        writer.finish()?;

        let conflicting = self.deliver(&findings.outgoing, messages)?;
        self.set_aside_conflicting(&conflicting, messages)?;

        for copy in &mut self.copies {
            copy.reset()?;
            copy.save()?;
        }
        // Git would have removed a directory that it emptied, had no mount been in its way.
        for (StoredPath(path), digest) in &self.journal.delivered {
            if digest.is_none()
                && let Some(directory) = self.journal.copied_directory_of(path)
            {
                remove_if_empty(directory);
            }
        }
        self.remove_leftovers()
    }

    /// While sessions run, does only what lets trusted changes stand. The host's tree then matches
    /// the commit that is checked out, and a kill does not take the evidence with it.
    pub(super) fn apply_trusted_changes(&mut self) -> Result<(), Refusal> {
        self.remember_accepted()?;
        let outgoing = std::mem::take(&mut self.findings.outgoing);
        // What cannot be written now is tried again at the end, and reported then.
        let mut failures = Vec::new();
        self.deliver(&outgoing, &mut failures)?;
        for failure in failures {
            tracing::debug!(failure, "could not copy an accepted change to the host yet");
        }
        self.save_journal()
    }

    /// Takes changes from the private copies to the host. Returns those that found something in
    /// their way, and adds a message to `messages` for each error.
    fn deliver<'f>(
        &mut self,
        outgoing: &'f [AcceptedChange],
        messages: &mut Vec<String>,
    ) -> Result<Vec<&'f AcceptedChange>, Refusal> {
        let writer = Writer::new(self.tree, outgoing.len())?;
        let mut conflicting = Vec::new();
        // Deletions first, because a file may have become a directory.
        let (deleted, written): (Vec<&AcceptedChange>, Vec<&AcceptedChange>) =
            outgoing.iter().partition(|file| file.contents.is_none());
        for file in deleted.into_iter().chain(written) {
            match writer.replace(&file.path, file.earlier, file.contents.as_ref()) {
                Ok(Replaced::Done) => self.record_delivery(file),
                Ok(Replaced::HasChanged) => conflicting.push(file),
                Err(refusal) => {
                    messages.push(with_remedy(refusal));
                    conflicting.push(file);
                }
            }
        }
        writer.finish()?;
        for copy in &mut self.copies {
            copy.save()?;
        }
        Ok(conflicting)
    }

    /// Notes in the journal, and in the copy's index, that the host now has the agent's version.
    fn record_delivery(&mut self, file: &AcceptedChange) {
        let digest = file.contents.as_ref().map(Contents::digest);
        self.journal.delivered.insert(StoredPath(file.path.clone()), digest);
        for copy in &mut self.copies {
            let Ok(name) = file.path.strip_prefix(&copy.path) else { continue };
            copy.record_delivery(name, file.contents.as_ref());
            if digest.is_none() {
                remove_empty_parents(&file.path, |directory| directory != copy.path);
            }
        }
    }

    /// Sets aside the agent's changes that were to go to the host, and found something in their
    /// way.
    fn set_aside_conflicting(
        &mut self,
        files: &[&AcceptedChange],
        messages: &mut Vec<String>,
    ) -> Result<(), Refusal> {
        let mut changes = Vec::new();
        for file in files.iter().filter(|file| file.contents.is_some()) {
            let reason = "the agent wrote it, and its place on the host has changed";
            let record = SetAside {
                left: file.earlier,
                ..SetAside::new(&file.path, file.contents.clone(), None, reason)
            };
            changes.push(Change::to_file(
                record,
                ChangeLocation::Copy(PathBuf::new()),
                &self.journal,
            ));
        }
        let outcome = set_aside(self.tree, &mut self.journal, &self.quarantine, changes)?;
        messages.extend(describe_set_aside(&self.journal.root.0, &outcome.done));
        Ok(())
    }

    /// Removes what Airlock itself has left in the project.
    fn remove_leftovers(&self) -> Result<(), Refusal> {
        let remove = |path: &Path| {
            let removed = NoFollowPath::open(path).and_then(|place| place.remove());
            removed.map_err(Refusal::io(format!("remove {path:?}")))
        };
        for StoredPath(path) in &self.journal.mount_points {
            match path.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() => remove_if_empty(path),
                Ok(metadata) if metadata.len() == 0 => remove(path)?,
                Ok(_) | Err(_) => {}
            }
        }
        for path in &self.found.temp_files {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            let is_new = rustix::fs::lstat(path)
                .is_ok_and(|stat| Time::changed(&stat).may_be_since(self.journal.since));
            if store::is_abandoned_temp_file(name)
                || (self.journal.is_partial && is_new && is_old_style_temp_file(name))
            {
                remove(path)?;
            }
        }
        Ok(())
    }

    /// Records the files that have passed on evidence which only this session has.
    fn remember_accepted(&mut self) -> Result<(), Refusal> {
        let mut versions: Vec<(&Path, Option<Digest>)> = Vec::new();
        for file in self.findings.accepted.iter().chain(&self.findings.outgoing) {
            if file.must_be_remembered {
                versions.push((&file.path, file.contents.as_ref().map(Contents::digest)));
            }
        }
        for DisplacedVersion { path, contents } in &self.findings.displaced {
            self.quarantine.keep_discarded(path, contents)?;
            versions.push((path, Some(contents.digest())));
        }
        self.quarantine.remember(&versions, Decision::Kept)?;

        // If the journal stays open, the next check must not judge these files again.
        if self.sandboxes() == SandboxState::SomeRunning || self.findings.is_incomplete {
            let blobs = self.tree.blobs()?;
            for file in &self.findings.accepted {
                // The user's uncommitted version stays the one to go back to.
                if !self.findings.displaced.iter().any(|displaced| displaced.path == file.path) {
                    self.journal.accept(&file.path, file.contents.as_ref(), &blobs)?;
                }
            }
        }
        Ok(())
    }

    /// Forgets the private hooks and permissions that the agent has since changed again, or
    /// removed.
    fn forget_superseded(&self) -> Result<(), Refusal> {
        if self.journal.private_files.is_empty() || self.findings.is_incomplete {
            return Ok(());
        }
        for record in self.quarantine.list()? {
            let is_in_use = match record.kind {
                // A hook that was found on the host may be the user's only copy.
                ChangeKind::Hook => record.author == Author::Agent,
                ChangeKind::Permissions => true,
                ChangeKind::File | ChangeKind::GitSettings => false,
            };
            let mut changes = self.findings.to_review.iter().map(|change| &change.record);
            let successor = changes.find(|new| new.path == record.path);
            // A successor of another kind is not installed in later sessions, so this record still
            // is.
            let is_current = successor
                .is_some_and(|new| new.digest() == record.digest() || new.kind != record.kind);
            if is_in_use && !is_current && self.journal.private_files.contains_key(&record.path) {
                if let (Author::Unknown, Some(contents)) = (record.author, &record.contents) {
                    self.quarantine.keep_discarded(&record.path.0, contents)?;
                }
                self.quarantine.remove(&record)?;
            }
        }
        Ok(())
    }

    /// Copies back the everyday settings of each session that has ended, and keeps the rest
    /// private.
    fn finish_private_configs(&self, messages: &mut Vec<String>) -> Result<(), Refusal> {
        for SessionSettings { session, settings } in &self.agent_settings {
            let path = &settings.path;
            let mut held = settings.held.as_ref().map(all_changes).unwrap_or_default();
            if settings.changes_the_host
                && let Some(session) = PrivateDir::open(session)?
                && let Err(refusal) =
                    PrivateConfigs::open(self.tree, &session)?.copy_back(path, &self.journal)
            {
                messages.push(format!(
                    "git settings not copied to {path:?}, and kept for `airlock review`: {}",
                    refusal.cause()
                ));
                held.clone_from(&settings.changed);
            }

            // One record holds all of a config's private settings.
            let host = without_credentials(&settings_of(host_file::read(path)?.as_ref()));
            let mut earlier = self.quarantine.list()?;
            earlier.retain(|old| {
                old.path.0 == *path
                    && old.kind == ChangeKind::GitSettings
                    && old.author == Author::Agent
            });
            let mut private = Changes::new();
            for old in &earlier {
                private.extend(changes_for(old, &host).applicable);
            }
            private.retain(|key, _| !settings.changed.contains_key(key));
            private.extend(held);

            let record = held_record(path, &private, &host);
            self.quarantine.put(&Vec::from_iter(&record))?;
            for old in &earlier {
                if record.as_ref().map(SetAside::digest) != Some(old.digest()) {
                    self.quarantine.remove(old)?;
                }
            }
        }
        Ok(())
    }
}

/// Whether every session of the tree uses the files there.
fn is_shared(place: &ChangeLocation) -> bool {
    matches!(place, ChangeLocation::Host | ChangeLocation::Copy(_))
}

/// Release 0.1 named its temporary files `.draft-PROCESS-COUNT`.
fn is_old_style_temp_file(name: &[u8]) -> bool {
    let numbers = name.strip_prefix(b".draft-").unwrap_or_default();
    let parts: Vec<&[u8]> = numbers.split(|&byte| byte == b'-').collect();
    parts.len() == 2
        && parts.iter().all(|part| !part.is_empty() && part.iter().all(u8::is_ascii_digit))
}
