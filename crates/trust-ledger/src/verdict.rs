//! Decides whether a bundle is approved. Nothing here writes to the ledger.
//!
//! A bundle is approved if the user has approved the same bytes for this project, or for the main
//! checkout of which this project is a worktree.

use std::path::Path;

use records::Refusal;
use store::{AppDirs, PrivateDir};

use crate::bundle::{Baseline, Bundle, Contents};
use crate::entry::{Entry, Unreadable, Version};
use crate::project_file::ProjectFile;

/// Whether a bundle is approved.
pub(crate) enum Verdict {
    /// It is approved, and is on record as the version last used.
    Unchanged,
    /// It is approved, and this version of it is still to be recorded as the one last used.
    Switched(Version),
    /// It is not approved. The user is shown how it differs from this baseline.
    Unapproved(Baseline),
}

/// What the ledger has for a config file.
pub(crate) enum OnRecord {
    Nothing,
    /// The project's own entry.
    Own(Entry),
    /// The entry of the project that was at this path before. It counts only where a sandbox could
    /// have swapped the two directories, to be rid of that project's rules.
    Predecessor(Entry),
    /// The project's own entry cannot be read.
    Unreadable(Unreadable),
}

impl OnRecord {
    /// Finds the entry that applies to `file` in the ledger's directory `entries`.
    pub(crate) fn find(entries: &PrivateDir, file: &ProjectFile<'_>) -> Result<Self, Refusal> {
        let own = match Entry::read(entries, file.key, file.project.first_root()) {
            Ok(own) => own,
            Err(unreadable) => return Ok(Self::Unreadable(unreadable)),
        };

        let last_key = file.last_key()?;
        if last_key != file.key
            && entries.path().join(last_key.to_string()).exists()
            && file.could_be_swapped()?
            && let Some(predecessor) = Entry::read(entries, last_key, file.root())?
        {
            return Ok(Self::Predecessor(predecessor));
        }
        Ok(own.map_or(Self::Nothing, Self::Own))
    }
}

/// Compares bundles with the ledger.
pub(crate) struct Checker<'a> {
    pub(crate) app_dirs: &'a AppDirs,
    /// The ledger's directory.
    pub(crate) entries: &'a PrivateDir,
    /// Whether the config means the same as it did when the project was at the given root.
    pub(crate) survives_move_from: &'a dyn Fn(&Path) -> bool,
}

impl Checker<'_> {
    /// Decides whether `bundle`, which was read from `file`, is approved. The caller holds a lock
    /// on the ledger.
    pub(crate) fn check(
        &self,
        file: &ProjectFile<'_>,
        bundle: &Bundle,
    ) -> Result<Verdict, Refusal> {
        let mut current = Version::of(&bundle.contents, file.root());
        let on_record = OnRecord::find(self.entries, file)?;
        let entry = match &on_record {
            // A file that is absent and was never approved needs no approval.
            OnRecord::Nothing if current.config.is_none() => return Ok(Verdict::Unchanged),
            OnRecord::Nothing => None,
            OnRecord::Own(entry) | OnRecord::Predecessor(entry) => Some(entry),
            OnRecord::Unreadable(Unreadable(path)) => {
                return Ok(Verdict::Unapproved(Baseline::Unreadable(path.clone())));
            }
        };
        let last_used = entry.and_then(Entry::last_used);

        // Look for an approval of the project's own, and failing that, for its main checkout's.
        let approval = self.own_approval(entry, &current, file)?;
        let mut main_entry = None;
        if approval.is_none() {
            main_entry = self.main_checkout_entry(file)?;
            current.inherited = main_entry.as_ref().is_some_and(|main| main.approves(&current));
        }
        if main_entry.is_some() && !bundle.shares_approval {
            // Show the whole file, unless the user has already approved a version in this worktree.
            if last_used.is_none_or(|version| version.inherited) {
                return Ok(Verdict::Unapproved(Baseline::ApprovedInMainCheckout));
            }
            current.inherited = false;
        }
        let is_approved = approval.is_some() || current.inherited;

        let Some((entry, last_used)) = entry.zip(last_used) else {
            if is_approved {
                return Ok(Verdict::Switched(current));
            }
            return Ok(Verdict::Unapproved(baseline_of_first_use(main_entry)));
        };

        // The stored copies are read even for an approved bundle: a damaged entry approves nothing.
        let stored = match entry.contents(approval.unwrap_or(last_used)) {
            Ok(contents) => contents,
            Err(Unreadable(path)) if matches!(on_record, OnRecord::Own(_)) => {
                return Ok(Verdict::Unapproved(Baseline::Unreadable(path)));
            }
            Err(unreadable) => return Err(unreadable.into()),
        };
        if !is_approved {
            let baseline = self.baseline(file, bundle, last_used, stored, main_entry)?;
            return Ok(Verdict::Unapproved(baseline));
        }
        if *last_used == current && file.last_key()? == file.key {
            Ok(Verdict::Unchanged)
        } else {
            Ok(Verdict::Switched(current))
        }
    }

    /// For a file in a worktree, the entry of the same file in the main checkout, with only the
    /// versions that the worktree may inherit.
    pub(crate) fn main_checkout_entry(
        &self,
        file: &ProjectFile<'_>,
    ) -> Result<Option<Entry>, Refusal> {
        let Some(main_path) = git_repo::in_main_checkout(file.path) else { return Ok(None) };
        if file.was_revoked()? {
            return Ok(None);
        }

        let main_file = ProjectFile::peek(self.app_dirs, &main_path)?;
        // An entry that cannot be read approves nothing. The main checkout and `doctor` report it.
        let OnRecord::Own(mut entry) = OnRecord::find(self.entries, &main_file)? else {
            return Ok(None);
        };
        for version in std::mem::take(&mut entry.versions) {
            if !version.inherited && self.still_applies(&version, &main_file)? {
                entry.versions.push(version);
            }
        }
        if entry.versions.is_empty() { Ok(None) } else { Ok(Some(entry)) }
    }

    /// The version in `entry` with which the user approved the bytes of `current`, if that approval
    /// still applies.
    fn own_approval<'e>(
        &self,
        entry: Option<&'e Entry>,
        current: &Version,
        file: &ProjectFile<'_>,
    ) -> Result<Option<&'e Version>, Refusal> {
        match entry.and_then(|entry| entry.approval_of(current)) {
            Some(version) if self.still_applies(version, file)? => Ok(Some(version)),
            _ => Ok(None),
        }
    }

    /// What to compare an unapproved bundle with, given the version last used and its bytes.
    fn baseline(
        &self,
        file: &ProjectFile<'_>,
        bundle: &Bundle,
        last_used: &Version,
        last_used_contents: Contents,
        main_entry: Option<Entry>,
    ) -> Result<Baseline, Refusal> {
        if bundle.contents.config.is_some() && !self.still_applies(last_used, file)? {
            // A diff would leave out the unchanged lines, whose paths may now lead elsewhere.
            return Ok(Baseline::ApprovedAt(last_used.root.0.clone()));
        }
        if last_used_contents == bundle.contents {
            // These bytes were inherited, and the main checkout's approval is gone.
            return Ok(Baseline::Nothing);
        }
        if main_entry.is_some_and(|main| main.approves(last_used)) {
            return Ok(Baseline::Inherited(last_used_contents));
        }
        Ok(Baseline::LastUsed(last_used_contents))
    }

    /// Whether the approval of `version` applies where the project is now. After a move it does
    /// only if the config means the same, and no sandbox could have made the move.
    fn still_applies(&self, version: &Version, file: &ProjectFile<'_>) -> Result<bool, Refusal> {
        if version.root.0 == file.root() {
            return Ok(true);
        }
        Ok((self.survives_move_from)(&version.root.0) && !file.could_be_swapped()?)
    }
}

/// What to compare an unapproved bundle with in a project that has used no version yet. In a
/// worktree, that is what the main checkout used last.
fn baseline_of_first_use(main_entry: Option<Entry>) -> Baseline {
    let Some(main_entry) = main_entry else { return Baseline::Nothing };
    match main_entry.last_used().map(|version| main_entry.contents(version)) {
        Some(Ok(contents)) => Baseline::Inherited(contents),
        Some(Err(Unreadable(path))) => {
            tracing::debug!(?path, "could not read the main checkout's approved copy");
            Baseline::Nothing
        }
        None => Baseline::Nothing,
    }
}
