//! Groups changes by the tool that they are for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::check::Check;
use crate::check::findings::{Change, ChangeLocation};
use crate::report::group_of;
use crate::state::quarantine::{ChangeKind, SetAside};
use crate::state::tree::Tree;

/// Asks the user about changes before they are set aside. It may [keep](ReviewGroup::keep) some.
pub type AskUser<'a> = &'a dyn Fn(Vec<ReviewGroup>);

/// The changes for one tool. The user decides on them together.
#[derive(Debug)]
pub struct ReviewGroup {
    pub(super) tree: Arc<Tree>,
    pub(super) root: PathBuf,
    /// The tool's file or directory. Git's hooks and settings have none: they are one group.
    pub(super) place: Option<PathBuf>,
    pub(super) items: Vec<ReviewItem>,
}

/// One change in a review.
#[derive(Debug)]
pub(super) struct ReviewItem {
    pub(super) record: SetAside,
    /// Where the change still is, if it has not been set aside.
    pub(super) live_in: Option<ChangeLocation>,
}

impl ReviewItem {
    pub(super) fn live(change: Change) -> Self {
        Self { record: change.record, live_in: Some(change.place) }
    }
}

/// The changes to ask about before they are set aside.
pub(crate) fn questions(tree: &Arc<Tree>, check: &Check<'_>) -> Vec<ReviewGroup> {
    let mut items = Vec::new();
    for change in check.due_changes() {
        let record = &change.record;
        // A private version from an earlier session was asked about then.
        let private_digest = check.journal.private_files.get(&record.path).copied();
        let was_asked_before = private_digest.is_some() && private_digest == record.digest();
        if record.kind != ChangeKind::Permissions && !was_asked_before {
            items.push(ReviewItem::live(change));
        }
    }
    group(tree, &check.journal.root.0, items)
}

pub(super) fn group(tree: &Arc<Tree>, root: &Path, items: Vec<ReviewItem>) -> Vec<ReviewGroup> {
    let mut by_place: BTreeMap<Option<PathBuf>, Vec<ReviewItem>> = BTreeMap::new();
    for item in items {
        let path = &item.record.path.0;
        let place = match item.record.kind {
            ChangeKind::Hook | ChangeKind::GitSettings => None,
            ChangeKind::Permissions => Some(path.clone()),
            ChangeKind::File => Some(group_of(root, path).to_owned()),
        };
        by_place.entry(place).or_default().push(item);
    }
    let mut groups = Vec::new();
    for (place, mut items) in by_place {
        items.sort_by(|a, b| {
            a.record.path.cmp(&b.record.path).then(b.record.time.cmp(&a.record.time))
        });
        groups.push(ReviewGroup { tree: tree.clone(), root: root.to_owned(), place, items });
    }
    // Those of one tool stand together, wherever they are in the project.
    groups.sort_by_key(|group| {
        group.place.as_ref().and_then(|place| place.file_name().map(ToOwned::to_owned))
    });
    groups
}
