//! Acts on a check: sets changes aside, copies back what may go to the host, and closes the journal.
//!
//! A kill may come at any point. So a file's bytes are on the disk in the quarantine before the file
//! is touched, and the journal is closed last, so that the next check does what is left.

use std::path::{Path, PathBuf};

use git_repo::Changes;
use records::{Digest, Refusal};
use store::{Contents, NoFollowPath, PrivateDir, StoredPath};

use super::Check;
use super::findings::{Change, Passed, Place};
use super::set_aside::{move_out_unshowable, set_aside};
use crate::config::private::{PrivateConfigs, held_record};
use crate::config::rules::without_credentials;
use crate::config::{all_changes, changes_for, host_file, settings_of};
use crate::files::{self, Replaced, Writer, remove_empty_parents};
use crate::report::{describe_set_aside, describe_waiting, with_remedy};
use crate::stamp::Time;
use crate::state::journal::Journal;
use crate::state::quarantine::{Author, ChangeKind, Reviewed, SetAside};
use crate::state::sessions::Sandboxes;

impl Check<'_> {
    /// The changes that settling would now take away from where they are.
    pub(crate) fn due_changes(&self) -> Vec<Change> {
        let is_last = self.sandboxes() == Sandboxes::AllDead;
        let is_due = |change: &&Change| is_last || !is_shared(&change.place);
        self.findings.to_review.iter().filter(is_due).cloned().collect()
    }

    /// Does all that is due, and adds sentences for the user to `lines`. While another session runs,
    /// the files that it shares stay as they are.
    pub(super) fn settle(&mut self, lines: &mut Vec<String>) -> Result<(), Refusal> {
        // The time of death must outlast the sessions' directories. With a full disk, the rest fails too.
        let is_last = self.sandboxes() == Sandboxes::AllDead;
        if !self.others.killed.is_empty() || !is_last {
            self.save_journal()?;
        }
        self.tree.clear_drafts()?;
        host_file::remove_abandoned_lock(self.tree)?;
        lines.append(&mut self.findings.notes);
        self.record_new_commits(lines)?;
        // Whatever goes wrong here, the changes that are live must still be set aside.
        if let Err(refusal) = self.remember_arrivals() {
            lines.push(with_remedy(refusal));
        }

        let due = self.due_changes();
        for Change { record, .. } in &due {
            let verdict = self.quarantine.verdict(&record.path.0, record.digest());
            lines.extend(verdict.err().map(with_remedy));
        }
        let (private, others): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|change| matches!(change.place, Place::PrivateConfig(_)));
        let outcome = set_aside(self.tree, &mut self.journal, &self.quarantine, others)?;
        lines.extend(describe_set_aside(&self.journal.top.0, &outcome.done));
        let is_complete = outcome.failures.is_empty() && !self.findings.is_incomplete;
        lines.extend(outcome.failures);
        self.finish_private_configs(lines)?;
        lines.extend(describe_set_aside(&self.journal.top.0, &private));

        if is_last && self.has_journal() {
            self.finish_files(lines)?;
        } else {
            let outgoing = std::mem::take(&mut self.findings.outgoing);
            self.deliver(&outgoing, lines)?;
            let waiting = self.findings.to_review.iter().filter(|change| is_shared(&change.place));
            lines.extend(describe_waiting(&self.journal.top.0, &waiting.collect::<Vec<_>>()));
        }
        if !(is_last && is_complete) {
            self.save_journal()?;
        } else if self.has_journal() {
            self.tree.project.record_repository(&self.journal.top.0)?;
            Journal::close(self.tree)?;
        }
        for (session, _) in std::mem::take(&mut self.others.killed) {
            session.remove(self.tree)?;
        }
        self.own.map_or(Ok(()), |own| own.remove(self.tree))
    }

    /// What only the last session may do, because the others still use these files.
    fn finish_files(&mut self, lines: &mut Vec<String>) -> Result<(), Refusal> {
        self.forget_superseded()?;
        let findings = std::mem::take(&mut self.findings);
        for file in &findings.unshowable {
            lines.push(move_out_unshowable(self.tree, file)?);
        }
        let writer = Writer::new(self.tree, findings.linked.len())?;
        for path in &findings.linked {
            if let Some(contents) = files::read(path)? {
                writer.replace(path, Some(contents.digest()), Some(&contents))?;
            }
        }
        writer.finish()?;
        let overtaken = self.deliver(&findings.outgoing, lines)?;
        self.hold_overtaken(&overtaken, lines)?;

        for copy in &mut self.copies {
            copy.reset()?;
            copy.save()?;
        }
        // As git would have, had no mount been in its way.
        for (StoredPath(path), _) in self.journal.delivered.iter().filter(|(_, it)| it.is_none()) {
            if let Some(directory) = self.journal.copied_directory_of(path) {
                remove_empty_parents(&directory.join("x"), |it| it == directory);
            }
        }
        self.remove_leftovers()
    }

    /// While sessions run, does only what lets trusted changes stand. The host's tree then matches
    /// the commit that is checked out, and a kill does not take the evidence with it.
    pub(super) fn pass_trusted_changes(&mut self) -> Result<(), Refusal> {
        self.remember_arrivals()?;
        let outgoing = std::mem::take(&mut self.findings.outgoing);
        // What cannot be written now is tried again at the end, and reported then.
        self.deliver(&outgoing, &mut Vec::new())?;
        self.save_journal()
    }

    /// Takes changes from the private copies to the host. Returns those that found something in
    /// their way, and adds a sentence to `lines` for each error.
    fn deliver<'f>(
        &mut self,
        outgoing: &'f [Passed],
        lines: &mut Vec<String>,
    ) -> Result<Vec<&'f Passed>, Refusal> {
        let writer = Writer::new(self.tree, outgoing.len())?;
        let mut overtaken = Vec::new();
        // Deletions first, because a file may have become a directory.
        let (deleted, written): (Vec<&Passed>, Vec<&Passed>) =
            outgoing.iter().partition(|file| file.contents.is_none());
        for file in deleted.into_iter().chain(written) {
            match writer.replace(&file.path, file.earlier, file.contents.as_ref()) {
                Ok(Replaced::Done) => self.record_delivery(file),
                Ok(Replaced::HasChanged) => overtaken.push(file),
                Err(refusal) => {
                    lines.push(with_remedy(refusal));
                    overtaken.push(file);
                }
            }
        }
        writer.finish()?;
        for copy in &mut self.copies {
            copy.save()?;
        }
        Ok(overtaken)
    }

    fn record_delivery(&mut self, file: &Passed) {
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

    /// Sets aside the agent's changes that were to go to the host, and found something in their way.
    fn hold_overtaken(
        &mut self,
        files: &[&Passed],
        lines: &mut Vec<String>,
    ) -> Result<(), Refusal> {
        let mut changes = Vec::new();
        for file in files.iter().filter(|file| file.contents.is_some()) {
            let reason = "the agent wrote it, and its place on the host has changed";
            let record = SetAside {
                left: file.earlier,
                ..SetAside::new(&file.path, file.contents.clone(), None, reason)
            };
            changes.push(Change::to_file(record, Place::Copy(PathBuf::new()), &self.journal));
        }
        let outcome = set_aside(self.tree, &mut self.journal, &self.quarantine, changes)?;
        lines.extend(describe_set_aside(&self.journal.top.0, &outcome.done));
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
                Ok(metadata) if metadata.is_dir() => {
                    remove_empty_parents(&path.join("x"), |it| it == path)
                }
                Ok(metadata) if metadata.len() == 0 => remove(path)?,
                Ok(_) | Err(_) => {}
            }
        }
        for path in &self.found.drafts {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            let is_new = rustix::fs::lstat(path)
                .is_ok_and(|stat| Time::changed(&stat).may_be_since(self.journal.since));
            if store::is_abandoned_draft(name)
                || (self.journal.is_partial && is_new && is_old_style_draft(name))
            {
                remove(path)?;
            }
        }
        Ok(())
    }

    /// Records the files that have passed on evidence which only this session has.
    fn remember_arrivals(&mut self) -> Result<(), Refusal> {
        let mut versions: Vec<(&Path, Option<Digest>)> = Vec::new();
        for file in self.findings.accepted.iter().chain(&self.findings.outgoing) {
            if file.must_be_remembered {
                versions.push((&file.path, file.contents.as_ref().map(Contents::digest)));
            }
        }
        for (path, contents) in &self.findings.displaced {
            self.quarantine.keep_discarded(path, contents)?;
            versions.push((path, Some(contents.digest())));
        }
        self.quarantine.remember(&versions, Reviewed::Kept)?;
        if self.sandboxes() == Sandboxes::SomeRunning || self.findings.is_incomplete {
            let blobs = self.tree.blobs()?;
            for file in &self.findings.accepted {
                // The user's uncommitted version stays the one to go back to.
                if !self.findings.displaced.iter().any(|(path, _)| *path == file.path) {
                    self.journal.accept(&file.path, file.contents.as_ref(), &blobs)?;
                }
            }
        }
        Ok(())
    }

    /// Forgets the private hooks and permissions that the agent has since changed again, or removed.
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
            // A version of another kind is not put to use, so this one still is.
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

    /// Copies back the everyday settings of each session that has ended, and keeps the rest private.
    fn finish_private_configs(&self, lines: &mut Vec<String>) -> Result<(), Refusal> {
        for (session, settings) in &self.agent_settings {
            let path = &settings.path;
            let mut held = settings.held.as_ref().map(all_changes).unwrap_or_default();
            if settings.changes_the_host
                && let Some(session) = PrivateDir::open(session)?
                && let Err(refusal) =
                    PrivateConfigs::open(self.tree, &session)?.copy_back(path, &self.journal)
            {
                lines.push(format!(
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
                let (applicable, _) = changes_for(old, &host);
                private.extend(applicable);
            }
            private.retain(|key, _| !settings.changed.contains_key(key));
            private.extend(held);
            let record = held_record(path, &private, &host);
            self.quarantine.put(&Vec::from_iter(&record))?;
            for old in earlier
                .iter()
                .filter(|old| record.as_ref().map(SetAside::digest) != Some(old.digest()))
            {
                self.quarantine.remove(old)?;
            }
        }
        Ok(())
    }
}

/// Whether every session of the tree uses the files there.
fn is_shared(place: &Place) -> bool {
    matches!(place, Place::Host | Place::Copy(_))
}

/// Release 0.1 named its drafts `.draft-PROCESS-COUNT`.
fn is_old_style_draft(name: &[u8]) -> bool {
    let numbers = name.strip_prefix(b".draft-").unwrap_or_default();
    let parts: Vec<&[u8]> = numbers.split(|&byte| byte == b'-').collect();
    parts.len() == 2
        && parts.iter().all(|part| !part.is_empty() && part.iter().all(u8::is_ascii_digit))
}
