//! Keeps or discards changes, as the user has decided.

use std::path::{Path, PathBuf};

use git_repo::{Changes, edit_config};
use records::{Code, Digest, Refusal};
use store::{Contents, PrivateDir};

use super::group::{ReviewGroup, ReviewItem};
use crate::check::findings::ChangeLocation;
use crate::check::set_aside::take_off_host;
use crate::check::{Check, open_copy};
use crate::config::host_file::ConfigLock;
use crate::config::private::{PrivateConfigs, does_not_parse};
use crate::config::{SplitChanges, changes_for, settings_of};
use crate::files::{self, Replaced, Writer};
use crate::permissions;
use crate::report::name_in;
use crate::state::quarantine::{Author, ChangeKind, DISCARDED_DAYS, Decision, SetAside};
use crate::watch_list::Matcher;

/// What became of a group.
#[derive(Debug, Default)]
pub struct ReviewOutcome {
    /// Whether it was done for any of its files.
    pub is_any_done: bool,
    /// Why it was not done for the others.
    pub failures: Vec<Refusal>,
    /// Messages for the user, escaped.
    pub notes: Vec<String>,
}

impl ReviewGroup {
    /// Makes the changes on the host, except to a file that has changed since. For one that is live
    /// there already, this says that its bytes are the user's.
    pub fn keep(&self) -> ReviewOutcome {
        self.decide(Decision::Kept)
    }

    /// Drops the changes. Bytes that may have been the user's own are kept for a while.
    pub fn discard(&self) -> ReviewOutcome {
        self.decide(Decision::Discarded)
    }

    fn decide(&self, verdict: Decision) -> ReviewOutcome {
        let mut decided = ReviewOutcome::default();
        if let Err(mut refusal) = self.try_decide(verdict, &mut decided) {
            if decided.is_any_done && verdict == Decision::Kept {
                let state =
                    format!("{} is back in its place, but that is not on record.", self.name());
                refusal = refusal.with_detail([state]);
            }
            decided.is_any_done = false;
            decided.failures.push(refusal);
        }
        decided
    }

    fn try_decide(&self, verdict: Decision, decided: &mut ReviewOutcome) -> Result<(), Refusal> {
        let mut check = Check::begin(&self.tree, None)?;
        // This is no check at the end, so it must not say that any session has ended.
        check.clear_death_time();
        let writer = Writer::new(&self.tree, self.items.len())?;
        let mut done: Vec<&ReviewItem> = Vec::new();
        for item in &self.items {
            let outcome = match verdict {
                Decision::Kept => self.keep_item(item, &mut check, &writer),
                Decision::Discarded => {
                    self.discard_item(item, &mut check, &writer, &mut decided.notes)
                }
            };
            match outcome {
                Ok(()) => done.push(item),
                Err(refusal) => decided.failures.push(refusal),
            }
        }
        decided.is_any_done = !done.is_empty();
        writer.finish()?;
        check.save_journal()?;
        let versions: Vec<(&Path, Option<Digest>)> =
            done.iter().map(|item| (&*item.record.path.0, item.record.digest())).collect();
        check.quarantine.remember(&versions, verdict)?;
        for item in done {
            tracing::debug!(path = ?item.record.path.0, ?verdict, "the user has decided");
            check.quarantine.remove(&item.record)?;
        }
        Ok(())
    }

    fn keep_item(
        &self,
        item: &ReviewItem,
        check: &mut Check<'_>,
        writer: &Writer<'_>,
    ) -> Result<(), Refusal> {
        let record = &item.record;
        let path = &record.path.0;
        let kept = match (&item.live_in, record.kind) {
            (Some(ChangeLocation::Host | ChangeLocation::TrackedConfig), _) => {
                if files::read(path)?.as_ref().map(Contents::digest) != record.digest() {
                    return Err(self.conflict(record));
                }
                record.contents.clone()
            }
            (_, ChangeKind::GitSettings) if record.contents.is_some() => {
                Some(self.keep_settings(record)?)
            }
            _ => self.keep_file(record, writer)?,
        };
        // Each session is told, so that one which is still running does not set it aside again.
        if record.kind == ChangeKind::GitSettings {
            for session in check.session_directories() {
                PrivateConfigs::open(&self.tree, session)?.accept(record)?;
            }
        }
        let is_only_its_keys = record.kind == ChangeKind::GitSettings
            && record.digest() != kept.as_ref().map(Contents::digest);
        if check.has_journal() && !is_only_its_keys {
            check.journal.accept(path, kept.as_ref(), &self.tree.blobs()?)?;
        } else if check.has_journal() {
            accept_keys(check, record)?;
        }
        Ok(())
    }

    /// Returns what the file now holds.
    fn keep_file(
        &self,
        record: &SetAside,
        writer: &Writer<'_>,
    ) -> Result<Option<Contents>, Refusal> {
        let path = &record.path.0;
        let now = files::read(path).map_err(|_| self.conflict(record))?;
        let now_digest = now.as_ref().map(Contents::digest);
        let wanted = match (&record.contents, record.kind) {
            (Some(changed), ChangeKind::Permissions) => {
                let merged = permissions::merge(record.earlier.as_ref(), changed, now.as_ref());
                Some(merged.ok_or_else(|| self.conflict(record))?)
            }
            _ if now_digest == record.left || now_digest == record.digest() => {
                record.contents.clone()
            }
            _ => return Err(self.conflict(record)),
        };
        match writer.replace(path, now_digest, wanted.as_ref())? {
            Replaced::Done => Ok(wanted),
            Replaced::HasChanged => Err(self.conflict(record)),
        }
    }

    /// Returns what the config now holds.
    fn keep_settings(&self, record: &SetAside) -> Result<Contents, Refusal> {
        let path = &record.path.0;
        let lock = ConfigLock::take(&self.tree, path)?;
        let now = lock.read()?.ok_or_else(|| self.conflict(record))?;
        let kept = match &record.contents {
            Some(whole) if record.left == Some(now.digest()) && !whole.is_link() => whole.clone(),
            _ => {
                let SplitChanges { applicable, conflicting } =
                    changes_for(record, &settings_of(Some(&now)));
                if !conflicting.is_empty() {
                    return Err(self.conflict(record));
                }
                let bytes =
                    edit_config(&now.bytes, &applicable).ok_or_else(|| does_not_parse(path))?;
                Contents { mode: now.mode, bytes }
            }
        };
        lock.commit(&kept)?;
        Ok(kept)
    }

    fn discard_item(
        &self,
        item: &ReviewItem,
        check: &mut Check<'_>,
        writer: &Writer<'_>,
        notes: &mut Vec<String>,
    ) -> Result<(), Refusal> {
        let record = &item.record;
        let path = &record.path.0;
        if let (Author::Unknown, Some(contents)) = (record.author, &record.contents) {
            let copy = check.quarantine.keep_discarded(path, contents)?;
            // With nothing left in its place, this may be the only copy of a file of the user's.
            if record.left.is_none() {
                let name = name_in(&self.root, path);
                notes.push(records::escape(&format!(
                    "{name} stays in {copy:?} for {DISCARDED_DAYS} days."
                )));
            }
        }
        match &item.live_in {
            None => Ok(()),
            Some(ChangeLocation::Copy(directory)) => discard_from_copy(check, directory, path),
            Some(ChangeLocation::PrivateConfig(session)) => match PrivateDir::open(session)? {
                Some(session) => PrivateConfigs::open(&self.tree, &session)?.undo(record),
                None => Ok(()),
            },
            Some(place) => {
                let matcher = Matcher::new(&self.root, &check.journal.list);
                if take_off_host(writer, record, place, &matcher)? == Replaced::HasChanged {
                    return Err(self.conflict(record));
                }
                Ok(())
            }
        }
    }

    fn conflict(&self, record: &SetAside) -> Refusal {
        let name = name_in(&self.root, &record.path.0);
        Refusal::new(
            Code::ReviewConflict,
            format!("{name} has changed since it was set aside, or shown"),
            "Nothing was overwritten. Merge the two by hand, then `--discard` this one.",
        )
    }
}

/// Adds a record's keys to the journal's version of their config, and nothing else that is there
/// now.
fn accept_keys(check: &mut Check<'_>, record: &SetAside) -> Result<(), Refusal> {
    let blobs = check.tree.blobs()?;
    let path = &record.path.0;
    let Some(original) = check.journal.original(path, &blobs) else { return Ok(()) };
    let changes: Changes = crate::config::all_changes(record);
    let bytes = edit_config(&original.bytes, &changes).ok_or_else(|| does_not_parse(path))?;
    check.journal.accept(path, Some(&Contents { mode: original.mode, bytes }), &blobs)
}

fn discard_from_copy(
    check: &mut Check<'_>,
    directory: &PathBuf,
    path: &Path,
) -> Result<(), Refusal> {
    if let Some(mut copy) = open_copy(check.tree, &mut check.journal, directory)?
        && let Ok(name) = path.strip_prefix(directory)
    {
        copy.restore(name)?;
        copy.save()?;
    }
    Ok(())
}
