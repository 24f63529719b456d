//! Decides whether a file that has changed may stay, and if not, what to leave in its place.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use git_repo::{follow_path_file, gitfile_target};
use records::Refusal;
use store::{Contents, real_path};
use tracing::debug;

use super::findings::{Change, ChangeLocation, hook_directory_of};
use crate::config::rules::sanitize_config;
use crate::config::{self, HostPathChecks};
use crate::evidence::{Evidence, Source};
use crate::permissions;
use crate::state::journal::Journal;
use crate::state::quarantine::{ChangeKind, Quarantine, SetAside};
use crate::survey::file_kind::FileKind;
use crate::tools::{is_lfs_hook, is_permission_list};
use crate::watch_list::{Interest, Matcher};

/// Reasons that the user is shown in a review.
const REDIRECTS: &str = "it leads git to other hooks and config";
pub(super) const HOOK: &str = "git runs it as a hook";

/// The mode of a config that had none before: a regular file that its owner may write.
const NEW_CONFIG_MODE: u32 = 0o100_644;

/// Gives a verdict on each changed file of one tree.
pub(super) struct Classifier<'a, 'b> {
    pub(super) journal: &'a Journal,
    pub(super) quarantine: &'a Quarantine,
    pub(super) evidence: &'a mut Evidence<'b>,
    /// The git directories whose own hooks and config are being checked.
    pub(super) git_directories: &'a BTreeSet<PathBuf>,
}

/// The decision on one changed file.
pub(super) enum Verdict {
    /// The change may stay on the host.
    Accept(Source),
    /// The change is set aside, unless the user keeps it.
    Review(Box<Change>),
}

impl Classifier<'_, '_> {
    /// Judges a file on the host that held `before` at launch.
    pub(super) fn host_file(
        &mut self,
        path: &Path,
        kind: FileKind,
        now: &Contents,
        before: Option<Contents>,
    ) -> Result<Verdict, Refusal> {
        if self.quarantine.is_kept(path, Some(now.digest())) {
            debug!(?path, "the user has kept this version before");
            return Ok(Verdict::Accept(Source::History));
        }
        let (reason, replacement) = match kind {
            FileKind::Code(reason) => return self.code(path, reason, now, before),
            FileKind::Hook => return self.code(path, HOOK, now, before),
            FileKind::GitConfig => return self.config(path, now, before),
            FileKind::RebaseSteps => {
                let others = without_new_exec_lines(&now.bytes, before.as_ref());
                if others == now.bytes && !now.is_link() {
                    return Ok(Verdict::Accept(Source::History));
                }
                ("`git rebase --continue` runs its `exec` lines", Some(Contents::plain(others)))
            }
            // Git looks on PATH for a strategy, unless its name is a path.
            FileKind::Strategy if now.bytes.contains(&b'/') || now.is_link() => {
                ("`--continue` runs the merge strategy that it names", before)
            }
            FileKind::Pointer if !self.is_safe_pointer(path, now, before.as_ref()) => {
                (REDIRECTS, before)
            }
            FileKind::CommonDir if !self.is_safe_common_dir(path) => (REDIRECTS, before),
            FileKind::Strategy | FileKind::Pointer | FileKind::CommonDir => {
                return Ok(Verdict::Accept(Source::History));
            }
        };
        let record = SetAside::new(path, Some(now.clone()), replacement, reason);
        Ok(Verdict::Review(Box::new(Change::new(record, ChangeLocation::Host))))
    }

    /// The evidence by which these contents of a file that runs code may be on the host, if any.
    pub(super) fn source_of(
        &mut self,
        path: &Path,
        now: &Contents,
        before: Option<&Contents>,
    ) -> Result<Option<Source>, Refusal> {
        let is_kept = self.quarantine.is_kept(path, Some(now.digest()));
        let is_hook = hook_directory_of(path, self.journal).is_some()
            || path.parent().is_some_and(|parent| parent.ends_with("hooks"));
        let is_new_lfs_hook = is_hook
            && !now.is_link()
            && is_lfs_hook(path, &now.bytes)
            && before.is_none_or(|before| is_lfs_hook(path, &before.bytes));
        if is_kept || is_new_lfs_hook {
            debug!(?path, is_kept, is_new_lfs_hook, "this version needs no commit as evidence");
            return Ok(Some(Source::History));
        }
        if self.is_private_version(path, now) {
            return Ok(None);
        }
        self.evidence.source_of(self.journal, self.quarantine, path, now, before)
    }

    /// Whether a checkout would bring these contents back.
    pub(super) fn is_committed(
        &mut self,
        path: &Path,
        contents: &Contents,
    ) -> Result<bool, Refusal> {
        if self.is_private_version(path, contents) {
            return Ok(false);
        }
        self.evidence.is_committed(self.journal, path, contents)
    }

    /// Whether Airlock itself put these contents in place at launch. They need no search.
    fn is_private_version(&self, path: &Path, contents: &Contents) -> bool {
        self.journal.private_files.get(path).is_some_and(|digest| *digest == contents.digest())
    }

    /// What should be at `path` in place of a change that cannot stay.
    ///
    /// That is what was there at launch, unless the file was unedited then and git has since
    /// brought a trusted version. Going back past that one would undo a pull.
    pub(super) fn replacement(
        &mut self,
        path: &Path,
        before: Option<Contents>,
    ) -> Result<Option<Contents>, Refusal> {
        let Some(at_head) = self.evidence.at_head(self.journal, path)? else { return Ok(before) };
        let at_launch = self.evidence.at_launch_head(self.journal, path)?;
        let was_unedited = match (&before, &at_launch) {
            (Some(before), Some(committed)) => has_same_text(before, committed),
            (None, Some(_)) => self.may_lack_earlier_version(path),
            (before, None) => before.is_none(),
        };
        let is_new_version = before.is_none() || at_launch.as_ref() != Some(&at_head);
        if was_unedited
            && is_new_version
            && self.source_of(path, &at_head, before.as_ref())?.is_some()
        {
            return Ok(Some(at_head));
        }
        Ok(before)
    }

    /// Whether the file may have been there at launch, although the journal has no bytes for it.
    fn may_lack_earlier_version(&self, path: &Path) -> bool {
        let at_launch = Matcher::new(&self.journal.root.0, &self.journal.list);
        self.journal.may_lack_files()
            || self.journal.files.contains_key(path)
            || (hook_directory_of(path, self.journal).is_none()
                && !matches!(at_launch.interest(path), Interest::Watched(_)))
    }

    /// Judges a file that a tool runs as code.
    fn code(
        &mut self,
        path: &Path,
        reason: &str,
        now: &Contents,
        before: Option<Contents>,
    ) -> Result<Verdict, Refusal> {
        if let Some(source) = self.source_of(path, now, before.as_ref())? {
            return Ok(Verdict::Accept(source));
        }
        // The user may have withdrawn a permission, and that is safe whoever did it.
        if is_permission_list(path) && permissions::only_withdraws(before.as_ref(), now) {
            debug!(?path, "the change only withdraws permissions");
            return Ok(Verdict::Accept(Source::History));
        }

        let replacement = self.replacement(path, before)?;
        let record = SetAside::new(path, Some(now.clone()), replacement, reason);
        let mut change = Change::to_file(record, ChangeLocation::Host, self.journal);
        change.is_committed = self.is_committed(path, now)?;
        Ok(Verdict::Review(Box::new(change)))
    }

    /// Judges a git config. Only the settings that could run code are taken out of it.
    fn config(
        &mut self,
        path: &Path,
        now: &Contents,
        before: Option<Contents>,
    ) -> Result<Verdict, Refusal> {
        let path_checks = HostPathChecks { config: path, journal: self.journal };
        let has_link = now.is_link() || before.as_ref().is_some_and(Contents::is_link);
        let replacement = if has_link {
            before.clone()
        } else {
            let old_bytes = before.as_ref().map(|before| &*before.bytes);
            let Some(bytes) = sanitize_config(old_bytes, &now.bytes, &path_checks) else {
                debug!(?path, "no changed git setting can run code");
                return Ok(Verdict::Accept(Source::History));
            };
            Some(Contents {
                mode: before.as_ref().map_or(NEW_CONFIG_MODE, |before| before.mode),
                bytes,
            })
        };

        // An included config may be tracked, and a pull may have changed it.
        if let Some(source) = self.source_of(path, now, before.as_ref())? {
            return Ok(Verdict::Accept(source));
        }
        let mut record = SetAside::new(path, Some(now.clone()), replacement, config::REASON);
        let is_guarded_config = self.journal.configs.contains(path);
        if is_guarded_config && !has_link {
            record.kind = ChangeKind::GitSettings;
        }
        Ok(Verdict::Review(Box::new(Change::new(record, ChangeLocation::Host))))
    }

    /// Whether a `.git` file or link leads where it did before, or to a repository that is checked.
    fn is_safe_pointer(&self, path: &Path, now: &Contents, before: Option<&Contents>) -> bool {
        let directory = path.parent().unwrap_or(path);
        let target = if now.is_link() {
            Some(real_path(path))
        } else {
            gitfile_target(directory, &now.bytes)
        };
        // One that led to a repository is not to be turned to another, however harmless.
        let old_target = before.and_then(|before| gitfile_target(directory, &before.bytes));
        match (target, old_target.filter(|old| old.is_dir())) {
            (Some(target), Some(old_target)) => target == old_target,
            (Some(target), None) => self.git_directories.contains(&target),
            (None, _) => false,
        }
    }

    /// A linked worktree's `commondir` must lead to the repository that it is in.
    fn is_safe_common_dir(&self, path: &Path) -> bool {
        let mut above = path.ancestors().skip(2);
        let is_in_a_worktrees_record =
            above.next().is_some_and(|directory| directory.ends_with("worktrees"));
        let common = above.next().filter(|common| self.git_directories.contains(*common));
        is_in_a_worktrees_record && common.is_some() && follow_path_file(path).as_deref() == common
    }
}

/// Whether a file is the `committed` one, apart from line ends that git may have converted.
pub(super) fn has_same_text(checked_out: &Contents, committed: &Contents) -> bool {
    checked_out.bytes == committed.bytes
        || git_repo::with_unix_line_ends(&checked_out.bytes).as_ref() == Some(&committed.bytes)
}

/// The steps of a rebase, less each `exec` that was not there before.
fn without_new_exec_lines(steps: &[u8], before: Option<&Contents>) -> Vec<u8> {
    let old_steps = before.map_or(&[][..], |before| &before.bytes);
    let known: BTreeSet<&[u8]> = old_steps.split_inclusive(|&byte| byte == b'\n').collect();
    let mut kept = Vec::new();
    for line in steps.split_inclusive(|&byte| byte == b'\n') {
        let command = line.trim_ascii_start().split(u8::is_ascii_whitespace).next();
        if !matches!(command, Some(b"x" | b"exec")) || known.contains(line) {
            kept.extend_from_slice(line);
        }
    }
    kept
}
