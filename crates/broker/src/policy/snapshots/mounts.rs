//! Shows a snapshot's copy in a sandbox, although the store that holds it is hidden.

use std::path::{Path, PathBuf};

use confine::Policy;
use project::{ApprovedProject, is_session_tmp};
use records::{Code, Refusal};
use snapshot::Exclusions;
use store::real_path;

use super::storage::snapshot_store;
use crate::policy::base::secret_files;

/// Where copies are shown when a grant shows the directory that holds their store.
const MOVED_COPIES: &str = "/.airlock/snapshots";

/// A copy, or a path within one, that a sandbox is to see.
pub(super) struct CopyMount<'a> {
    /// Its real path on the host.
    pub(super) path: &'a Path,
    /// The name of its `[snapshots]` table, or empty if it has none.
    pub(super) name: &'a str,
    pub(super) is_writable: bool,
}

impl CopyMount<'_> {
    /// Returns where the sandbox finds the copy. That is its own path where possible, so that a path
    /// which a wrapping script has expanded still works.
    pub(super) fn add_to(&self, project: &ApprovedProject, policy: &mut Policy) -> PathBuf {
        let store = snapshot_store(project.host());
        let seen_at = if is_beneath_grant_of_store(project, self.path) {
            Path::new(MOVED_COPIES).join(self.name).join(self.path.file_name().unwrap_or_default())
        } else {
            self.path.to_owned()
        };
        if seen_at.starts_with(store.path()) {
            // Otherwise the directories above each copy would be left in the private home.
            policy.temporary(store.path());
        }
        if self.path.is_dir() {
            policy.share(&seen_at, self.path, self.is_writable, None::<&str>);
        } else {
            policy.alias(&seen_at, self.path);
        }
        seen_at
    }
}

/// The snapshot's copy that the real path `granted` lies in, if it can be shown at its own path.
pub(crate) fn copy_containing<'a>(
    project: &ApprovedProject,
    granted: &'a Path,
) -> Option<&'a Path> {
    let copy = snapshot_store(project.host()).copy_containing(granted)?;
    if is_beneath_grant_of_store(project, granted) { None } else { Some(copy) }
}

/// Shows `granted`, which lies in `copy`, read-only. It refuses if the copy has a hidden file.
pub(crate) fn grant_within(
    project: &ApprovedProject,
    copy: &Path,
    granted: &Path,
    policy: &mut Policy,
) -> Result<(), Refusal> {
    let snapshot = snapshot_store(project.host()).open(copy)?;
    let hidden = exclude_hidden(Exclusions::default(), project, snapshot.source());
    if let Some(file) = snapshot.first_excluded(&hidden) {
        let cause = format!("{copy:?} is granted, and has a copy of {file:?}, which is hidden");
        let remedy = "Make the snapshot with `--exclude`.";
        return Err(Refusal::new(Code::ConfigInvalid, cause, remedy));
    }
    CopyMount { path: granted, name: "", is_writable: false }.add_to(project, policy);
    Ok(())
}

/// Adds the rules for what no sandbox may read. They hold for a copy, whatever its source has now.
pub(super) fn exclude_hidden(
    mut exclusions: Exclusions,
    project: &ApprovedProject,
    source: &Path,
) -> Exclusions {
    let mut paths = secret_files(project.config());
    for rule in &project.config().agent.hide {
        paths.push(rule.value.to_path());
        let pattern = rule.value.resolved(real_path);
        if pattern.may_overlap(source) {
            let source = source.to_owned();
            let covers_all = pattern.matches_path_or_ancestor(&source);
            exclusions = exclusions
                .and_matching(move |path| covers_all || pattern.matches(&source.join(path)));
        }
    }
    exclusions.and_paths(source, paths.iter().map(|path| real_path(path)))
}

/// The real path of every place that some sandbox of the session is granted.
pub(super) fn real_grants(project: &ApprovedProject) -> Vec<PathBuf> {
    let mut grants = Vec::new();
    for grant in project.config().all_grants() {
        if !is_session_tmp(&grant) {
            grants.push(real_path(&grant));
        }
    }
    grants.extend(project.writable().session_paths().map(Path::to_owned));
    grants
}

/// Whether `path` is beneath a grant that shows the store's own directory, or one above it. The
/// store is hidden within that grant, so nothing can be mounted in it.
fn is_beneath_grant_of_store(project: &ApprovedProject, path: &Path) -> bool {
    let store = snapshot_store(project.host());
    let grants = real_grants(project);
    grants.iter().any(|grant| path.starts_with(grant) && store.copy_containing(grant).is_none())
}
