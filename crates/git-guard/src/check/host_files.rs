//! Finds the watched files that have changed on the host, where the user and the agent both write.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use rustix::fs::Stat;
use store::{Contents, FileStamp, NoFollowPath, ReadError, StoredPath, Time, real_path};
use tracing::debug;

use super::classifier::{Classifier, HOOK, Verdict};
use super::findings::{
    AcceptedChange, Change, ChangeLocation, DisplacedVersion, Findings, UnshowableCause,
    UnshowableFile,
};
use crate::MAX_FILE_SIZE;
use crate::evidence::Source;
use crate::report::with_remedy;
use crate::server::ServerEvidence;
use crate::state::blobs::Blobs;
use crate::state::journal::Journal;
use crate::state::quarantine::SetAside;
use crate::state::sessions::SandboxState;
use crate::survey::file_kind::FileKind;
use crate::survey::live_hooks_in;
use crate::tools::covering_directories;
use crate::tools::settings::is_harmless_change;
use crate::watch_list::{Interest, Matcher};

const CONTROL: FileKind = FileKind::Code("git on the host would obey it");

/// Compares the host's watched files with the journal.
pub(super) struct HostFiles<'a> {
    journal: &'a Journal,
    matcher: &'a Matcher,
    blobs: &'a Blobs,
    sandboxes: SandboxState,
    still_protected: BTreeSet<PathBuf>,
    pub(super) server_evidence: ServerEvidence,
    /// Where each file was at launch, to know one whose directory has been renamed.
    by_stamp: HashMap<FileStamp, &'a Path>,
}

/// A watched file on the host whose bytes are not those of the launch.
struct ChangedFile<'a> {
    path: &'a Path,
    kind: FileKind,
    now: Contents,
    /// What it held at launch, if it existed and Airlock's copy is whole.
    before: Option<Contents>,
    /// The digest that the journal has for it.
    earlier: Option<Digest>,
}

impl<'a> HostFiles<'a> {
    pub(super) fn new(
        journal: &'a Journal,
        matcher: &'a Matcher,
        blobs: &'a Blobs,
        sandboxes: SandboxState,
    ) -> Self {
        let stamped = journal.files.iter().filter_map(|(path, file)| Some((file.stamp?, &*path.0)));
        Self {
            journal,
            matcher,
            blobs,
            sandboxes,
            still_protected: journal.still_protected(),
            server_evidence: ServerEvidence::default(),
            by_stamp: stamped.collect(),
        }
    }

    /// Judges each of `files` that has changed.
    pub(super) fn inspect(
        &self,
        files: &BTreeMap<PathBuf, FileKind>,
        classifier: &mut Classifier<'_, '_>,
        findings: &mut Findings,
    ) {
        for (path, &kind) in files {
            if let Err(refusal) = self.inspect_file(path, kind, classifier, findings) {
                findings.is_incomplete = true;
                findings.notes.push(format!("{path:?} was not checked: {}", with_remedy(refusal)));
            }
        }
    }

    /// Finds the hooks and configs that a sandbox could delete, where their repository remains.
    pub(super) fn find_deleted(&self, classifier: &Classifier<'_, '_>, findings: &mut Findings) {
        for repository in &self.journal.repositories {
            let git = &repository.common.0;
            let is_replaced = repository
                .identity
                .is_some_and(|identity| store::FileId::at(git) != Some(identity));
            if !git.join("HEAD").exists() || is_replaced {
                continue;
            }
            let hooks = git.join("hooks");
            let from_hooks =
                self.journal.files.range(StoredPath(hooks.clone())..).map(|(path, _)| &path.0);
            let mut paths: Vec<PathBuf> =
                from_hooks.take_while(|path| path.starts_with(&hooks)).cloned().collect();
            // The user may have deleted one since the sandbox died.
            if rustix::fs::lstat(&hooks).is_ok_and(|stat| self.is_after_death(&stat)) {
                paths.clear();
            }
            paths.push(git.join("config"));
            for path in paths {
                let was_protected = covering_directories(&path)
                    .any(|above| self.journal.protected.contains_key(above));
                if was_protected
                    || path.symlink_metadata().is_ok()
                    || classifier.quarantine.is_kept(&path, None)
                {
                    continue;
                }
                if let Some(earlier) = self.journal.original(&path, self.blobs) {
                    let reason =
                        if path.starts_with(&hooks) { HOOK } else { crate::config::REASON };
                    let record = SetAside::new(&path, None, Some(earlier), reason);
                    debug!(?path, "to review: a control file was deleted");
                    findings.to_review.push(Change::new(record, ChangeLocation::Host));
                }
            }
        }
    }

    /// Finds the deleted links that led to a directory of hooks. Git runs no hook without them.
    pub(super) fn find_deleted_links(
        &self,
        classifier: &mut Classifier<'_, '_>,
        findings: &mut Findings,
    ) -> Result<(), Refusal> {
        for StoredPath(path) in &self.journal.list.referenced {
            let is_missing = path.symlink_metadata().is_err();
            if !is_missing || classifier.quarantine.is_kept(path, None) {
                continue;
            }
            let Some(link) = self.journal.original(path, self.blobs) else { continue };
            let Some(directory) = path.parent() else { continue };
            let Ok(stat) = rustix::fs::lstat(directory) else { continue };
            let is_the_users = self.is_after_death(&stat)
                || self.server_evidence.rules_out_server(directory, &stat, self.matcher)
                || covering_directories(path)
                    .any(|above| self.journal.protected.contains_key(above));
            let is_found = findings.to_review.iter().any(|change| change.record.path.0 == *path);
            if is_the_users || is_found || !self.leads_to_hooks(directory, &link) {
                continue;
            }
            let is_gits_work = classifier.evidence.explains_deletion(self.journal, path)?
                && classifier.evidence.is_recoverable(self.journal, path, &link)?;
            if !is_gits_work {
                let record = SetAside::new(path, None, Some(link), "it leads git to its hooks");
                debug!(?path, "to review: a link to hooks was deleted");
                findings.to_review.push(Change::new(record, ChangeLocation::Host));
            }
        }
        Ok(())
    }

    /// Whether `contents`, in `directory`, are a link to hooks or to a directory above them.
    fn leads_to_hooks(&self, directory: &Path, contents: &Contents) -> bool {
        if !contents.is_link() {
            return false;
        }
        let target = real_path(&directory.join(OsStr::from_bytes(&contents.bytes)));
        self.journal
            .hook_directories
            .iter()
            .any(|hooks| hooks.0.starts_with(&target) && hooks.0.is_dir())
    }

    /// Adds the file at `path` to `findings`, unless it is unchanged or the change cannot matter.
    fn inspect_file(
        &self,
        path: &Path,
        kind: FileKind,
        classifier: &mut Classifier<'_, '_>,
        findings: &mut Findings,
    ) -> Result<(), Refusal> {
        if self.has_its_stamp_from_launch(path) {
            return Ok(());
        }
        let is_protected =
            covering_directories(path).any(|above| self.still_protected.contains(above));
        if is_protected || self.journal.tracked_configs.contains(path) {
            tracing::trace!(?path, "skipped: no sandbox can write it, or it is a tracked config");
            return Ok(());
        }

        let failed = || Refusal::io(format!("read {path:?}"));
        let Some(place) = NoFollowPath::find(path).map_err(failed())? else { return Ok(()) };
        let Some(stat) = place.stat().map_err(failed())? else { return Ok(()) };
        if self.is_untouched(path, &stat) {
            return Ok(());
        }
        if self.server_evidence.rules_out_server(path, &stat, self.matcher) {
            debug!(?path, "accepted: the server was idle, or could not write it");
            return Ok(());
        }

        let before = self.journal.original(path, self.blobs);
        let now = match place.read(MAX_FILE_SIZE) {
            Ok(Some(now)) => now,
            Ok(None) => return Ok(()),
            Err(ReadError::Io(error)) => return Err(failed()(error)),
            Err(_) if self.is_after_death(&stat) => return Ok(()),
            Err(error) => {
                let cause = match error {
                    ReadError::TooLarge(_) => UnshowableCause::TooLarge,
                    _ => UnshowableCause::NotRegular,
                };
                debug!(?path, ?cause, "to be moved out: the file cannot be shown");
                findings.unshowable.push(UnshowableFile {
                    path: path.to_owned(),
                    location: path.to_owned(),
                    cause,
                    replacement: classifier.replacement(path, before)?,
                });
                return Ok(());
            }
        };

        let has_other_names = platform::link_count(&stat) > 1;
        if has_other_names && Time::changed(&stat).may_be_since(self.journal.since) {
            findings.linked.push(path.to_owned());
        }
        let earlier = self.journal.files.get(path).and_then(|original| original.digest);
        if earlier == Some(now.digest()) {
            return Ok(());
        }

        // With the earlier bytes lost, nothing shows which settings have gone.
        let is_comparable = earlier.is_some() == before.is_some();
        if matches!(kind, FileKind::Code(_))
            && is_comparable
            && !self.matcher.is_watched_by_config(path)
            && is_harmless_change(path, before.as_ref(), &now)
        {
            debug!(?path, "accepted: only harmless settings changed");
            return Ok(());
        }

        let verdict = if self.is_after_death(&stat) && !has_other_names {
            debug!(?path, "the file changed after the sandbox died");
            Verdict::Accept(Source::History)
        } else {
            classifier.host_file(path, kind, &now, before.clone())?
        };
        let file = ChangedFile { path, kind, now, before, earlier };
        self.record_verdict(file, verdict, classifier, findings)
    }

    /// Adds `file` to the list in `findings` that its verdict calls for.
    fn record_verdict(
        &self,
        file: ChangedFile<'_>,
        verdict: Verdict,
        classifier: &mut Classifier<'_, '_>,
        findings: &mut Findings,
    ) -> Result<(), Refusal> {
        let ChangedFile { path, kind, now, before, earlier } = file;
        match verdict {
            Verdict::Review(change) => {
                debug!(?path, reason = change.record.reason, "to review: no evidence explains it");
                if let (Some(digest), None) = (earlier, &before) {
                    let copy = self.blobs.path(digest);
                    findings.notes.push(format!(
                        "{path:?} was there before the session, and Airlock's copy of it, {copy:?}, is damaged"
                    ));
                }
                findings.to_review.push(*change);
            }
            Verdict::Accept(source) => {
                debug!(?path, ?source, "accepted");
                // The user's uncommitted edit may be in a stash now, and come back in a later
                // session.
                if let (FileKind::Code(_), Some(before)) = (kind, &before)
                    && !classifier.evidence.is_recoverable(self.journal, path, before)?
                {
                    findings
                        .displaced
                        .push(DisplacedVersion { path: path.to_owned(), contents: before.clone() });
                }
                let must_be_remembered = source == Source::Arrived;
                findings.accepted.push(AcceptedChange {
                    path: path.to_owned(),
                    contents: Some(now),
                    earlier,
                    must_be_remembered,
                });
            }
        }
        Ok(())
    }

    /// Whether the file is untouched and in its old place. Nearly every file is, so this is checked
    /// first, with one `lstat`.
    fn has_its_stamp_from_launch(&self, path: &Path) -> bool {
        let Ok(stat) = rustix::fs::lstat(path) else { return false };
        self.by_stamp.get(&FileStamp::of(&stat)).is_some_and(|known| *known == path)
    }

    /// Whether a file is as it was at launch. No process can set a ctime back, but moving a
    /// directory leaves the ctimes of its files alone, so a file's place is checked too.
    fn is_untouched(&self, path: &Path, stat: &Stat) -> bool {
        let stamp = FileStamp::of(stat);
        if let Some(original) = self.journal.files.get(path) {
            return original.stamp == Some(stamp);
        }
        if Time::changed(stat).may_be_since(self.journal.since) {
            return false;
        }
        // It is older than the session, and was not watched then.
        let Some(matched) = self.matcher.matched_part(path) else {
            // So a link or a config leads to it now, and that is judged itself.
            return !self.is_in_a_moved_directory(path);
        };
        if self.journal.may_lack_files() {
            return !self.is_in_a_moved_directory(path);
        }
        // It may have been watched at another place, as when a package's directory is renamed.
        let old_path = self.by_stamp.get(&stamp);
        old_path.is_some_and(|old_path| self.matcher.matched_part(old_path) == Some(matched))
    }

    /// Whether a directory above `path` may have been moved there during the session. A rename
    /// changes the ctime of both the directory and its new parent.
    fn is_in_a_moved_directory(&self, path: &Path) -> bool {
        let has_changed = |directory: &Path| {
            rustix::fs::lstat(directory)
                .is_ok_and(|stat| Time::changed(&stat).may_be_since(self.journal.since))
        };
        let is_git_file = !path.starts_with(&self.journal.root.0)
            || self.matcher.interest(path) == Interest::None;
        let mut above = path.ancestors().skip(1).take_while(|above| *above != self.journal.root.0);
        above.any(|directory| {
            // `.git` is on the way to Sapling's config, and changes with each of git's commands.
            let is_tool_directory =
                self.matcher.interest(directory) != Interest::None && !directory.ends_with(".git");
            let matters = is_tool_directory || (is_git_file && !self.journal.is_partial);
            matters && has_changed(directory) && directory.parent().is_some_and(has_changed)
        })
    }

    /// Whether a file was last changed after every sandbox had died, so that the change is the
    /// user's.
    fn is_after_death(&self, stat: &Stat) -> bool {
        self.sandboxes == SandboxState::AllDead && self.journal.changed_after_death(stat)
    }
}

/// The control files that no mount covers: those that have appeared since the launch, and those
/// that the agent may remove.
pub(super) fn unprotected_control_files(journal: &Journal) -> BTreeMap<PathBuf, FileKind> {
    let mut files = BTreeMap::new();
    for StoredPath(path) in journal.absent.iter().chain(&journal.exposed) {
        // A link in a parent's place would lead git to another file.
        let mut above = path
            .ancestors()
            .skip(1)
            .take_while(|above| real_path(above) != *above || !above.exists());
        if let Some(link) = above.find(|above| above.is_symlink()) {
            files.insert(link.to_owned(), CONTROL);
            continue;
        }
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let is_exposed = journal.exposed.contains(path.as_path());
        if metadata.is_dir() {
            if !is_exposed {
                files.extend(live_hooks_in(path).map(|hook| (hook, FileKind::Hook)));
            }
            continue;
        }
        let kind = match path.file_name().and_then(|name| name.to_str()) {
            Some("config.worktree") => FileKind::GitConfig,
            Some(".git") => FileKind::Pointer,
            Some("commondir") if is_exposed => FileKind::CommonDir,
            _ => CONTROL,
        };
        files.insert(path.clone(), kind);
    }
    files
}

/// Whether a file is empty, as git leaves a pointer for a moment while it writes it.
pub(super) fn is_empty(contents: Option<&Contents>) -> bool {
    contents.is_some_and(|contents| contents.bytes.is_empty())
}
