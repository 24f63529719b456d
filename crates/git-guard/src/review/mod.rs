//! What waits for the user: the changes that are set aside, and those that a running session has
//! made so far.

mod apply;
pub(crate) mod group;
mod show;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use records::{Code, Refusal};
use store::real_path;

pub use self::apply::ReviewOutcome;
pub use self::group::{AskUser, ReviewGroup};
use self::group::{ReviewItem, group};
pub use self::show::overview;
use crate::check::Check;
use crate::evidence::Evidence;
use crate::state::sessions::SandboxState;
use crate::state::tree::Tree;
use crate::{GuardHost, Report};

/// What `airlock review` has found.
#[derive(Debug)]
pub struct Review {
    /// The changes, by tool.
    pub groups: Vec<ReviewGroup>,
    /// What was done about killed sessions first.
    pub report: Report,
}

impl Review {
    /// The changes in the project at `root`: all of them, or those at or beneath `paths`.
    pub fn of(host: &GuardHost, root: &Path, paths: &[PathBuf]) -> Result<Self, Refusal> {
        let outside = git_repo::repository_outside(root);
        let places: Vec<&Path> = [root].into_iter().chain(outside.as_deref()).collect();
        let mut report = crate::check_abandoned_trees(host, &places, None)?;
        let tree = Arc::new(Tree::open(host, root)?);
        report.add_notices_of(&tree)?;

        let mut check = Check::begin(&tree, None)?;
        check.quarantine.expire_discarded()?;
        let is_in_a_session = check.sandboxes() == SandboxState::SomeRunning;
        if is_in_a_session {
            check.inspect_files(&mut Evidence::new(&tree, None))?;
            check.inspect_running_configs()?;
            report.add(std::mem::take(&mut check.findings.notes));
        }
        let mut items: Vec<ReviewItem> = Vec::new();
        for record in check.quarantine.list()? {
            items.push(ReviewItem { record, live_in: None });
        }
        for change in std::mem::take(&mut check.findings.to_review) {
            // A private hook is both set aside and in use.
            let is_same = |item: &ReviewItem| {
                item.record.path == change.record.path
                    && item.record.digest() == change.record.digest()
            };
            if check.quarantine.holds(&change.record.path.0, change.record.digest()) {
                items.retain(|item| !is_same(item));
            }
            items.push(ReviewItem::live(change));
        }
        drop(check);

        let wanted: Vec<PathBuf> = paths.iter().map(|path| locate(path)).collect();
        for path in &wanted {
            let has_changes = items.iter().any(|item| item.record.path.0.starts_with(path));
            // During a session the user cannot know which of their edits need keeping.
            if !(has_changes || (is_in_a_session && path.symlink_metadata().is_ok())) {
                let cause = format!("nothing is set aside from {path:?}");
                return Err(Refusal::new(Code::Usage, cause, "`airlock review` lists what is."));
            }
        }
        items.retain(|item| {
            wanted.is_empty() || wanted.iter().any(|path| item.record.path.0.starts_with(path))
        });
        Ok(Self { groups: group(&tree, root, items), report })
    }
}

/// The real path of a file that may itself be a link, or absent.
fn locate(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => real_path(path),
    }
}
