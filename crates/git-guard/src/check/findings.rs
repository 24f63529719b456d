//! What a check of a tree has found. Nothing has been done about it yet.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use records::Digest;
use store::Contents;

use crate::permissions;
use crate::state::journal::Journal;
use crate::state::quarantine::{Author, ChangeKind, SetAside};
use crate::tools::{folded_path, is_permission_list};

/// The changes in one tree, sorted by what is to be done with them.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// What the user must see before it may be on the host.
    pub(crate) to_review: Vec<Change>,
    /// Files on the host that have changed, and may stay.
    pub(crate) accepted: Vec<AcceptedChange>,
    /// The agent's changes to a private copy that may go to the host.
    pub(crate) outgoing: Vec<AcceptedChange>,
    /// The user's own versions that an accepted change has overwritten, or will.
    pub(crate) displaced: Vec<DisplacedVersion>,
    /// Files that cannot be shown, and so cannot stay.
    pub(crate) unshowable: Vec<UnshowableFile>,
    /// Files that have gained another name, through which they could be written later.
    pub(crate) linked: Vec<PathBuf>,
    /// Messages for the user.
    pub(crate) notes: Vec<String>,
    /// Whether something could not be looked at, so that the check must be made again.
    pub(crate) is_incomplete: bool,
}

/// A change that the user must review.
#[derive(Debug, Clone)]
pub(crate) struct Change {
    pub(crate) record: SetAside,
    pub(crate) place: ChangeLocation,
    /// Whether a checkout would bring it back.
    pub(crate) is_committed: bool,
}

/// Where a change is until it is set aside.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ChangeLocation {
    /// On the host, where it is live.
    Host,
    /// In one of the host's git configs that each session follows by itself.
    TrackedConfig,
    /// In the private copy of this directory.
    Copy(PathBuf),
    /// In the private git config of the session that has this directory.
    PrivateConfig(PathBuf),
}

/// A change that may be on the host with no review.
#[derive(Debug)]
pub(crate) struct AcceptedChange {
    pub(crate) path: PathBuf,
    pub(crate) contents: Option<Contents>,
    /// The digest of what the host had before.
    pub(crate) earlier: Option<Digest>,
    /// Whether a later session could not find the same evidence again.
    pub(crate) must_be_remembered: bool,
}

/// An uncommitted version of a file, which git could not give back.
#[derive(Debug)]
pub(crate) struct DisplacedVersion {
    pub(crate) path: PathBuf,
    pub(crate) contents: Contents,
}

/// A changed file that cannot be shown in a review.
#[derive(Debug)]
pub(crate) struct UnshowableFile {
    pub(crate) path: PathBuf,
    /// Where its bytes are: at `path`, or in a private copy.
    pub(crate) location: PathBuf,
    pub(crate) cause: UnshowableCause,
    /// What to leave in its place.
    pub(crate) replacement: Option<Contents>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum UnshowableCause {
    TooLarge,
    /// It is a FIFO or a socket.
    NotRegular,
}

impl UnshowableFile {
    /// The host's `path`, whose version at `location` in a private copy is too large.
    pub(crate) fn too_large_in_copy(path: PathBuf, location: PathBuf) -> Self {
        Self { path, location, cause: UnshowableCause::TooLarge, replacement: None }
    }
}

impl Findings {
    /// The versions of files of which the review says that a checkout would bring them back.
    pub(crate) fn committed_versions(&self) -> HashSet<(PathBuf, Digest)> {
        let mut versions = HashSet::new();
        for Change { record, .. } in self.to_review.iter().filter(|change| change.is_committed) {
            versions.extend(record.digest().map(|digest| (record.path.0.clone(), digest)));
        }
        versions
    }
}

impl Change {
    /// A change that no commit is known to have.
    pub(crate) fn new(record: SetAside, place: ChangeLocation) -> Self {
        Self { record, place, is_committed: false }
    }

    /// A change to a file. It works out whether that is a hook, a list of permissions or neither.
    pub(crate) fn to_file(mut record: SetAside, place: ChangeLocation, journal: &Journal) -> Self {
        let path = &record.path.0;
        let earlier = record.earlier.as_ref();
        // On the host it may be the user who withdrew a permission, so restoring one is never
        // routine.
        let is_routine = |now| {
            permissions::is_routine_change(earlier, now)
                && !(place == ChangeLocation::Host && permissions::withdraws_any(earlier, now))
        };
        record.kind = match &record.contents {
            Some(now) if is_permission_list(path) && is_routine(now) => ChangeKind::Permissions,
            Some(_) if hook_directory_of(path, journal).is_some() => ChangeKind::Hook,
            _ => ChangeKind::File,
        };
        if matches!(place, ChangeLocation::Copy(_)) {
            record.author = Author::Agent;
        }
        Self::new(record, place)
    }
}

/// The directory of hooks, or of a hook manager, that `path` is in.
pub(crate) fn hook_directory_of<'a>(path: &'a Path, journal: &Journal) -> Option<&'a Path> {
    let mut above = path.ancestors().skip(1);
    let is_managers = |directory: &&Path| {
        let directory = folded_path(directory);
        directory.ends_with(".husky") || directory.ends_with(".lefthook")
    };
    above
        .clone()
        .find(is_managers)
        .or(above.find(|directory| journal.hook_directories.contains(*directory)))
}
