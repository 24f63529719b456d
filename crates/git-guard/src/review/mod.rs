//! What waits for the user: the changes that are set aside, and those that a running session has
//! made so far.

mod apply;
mod show;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use records::{Code, Refusal};
use store::real_path;

pub use self::apply::Decided;
pub use self::show::overview;
use crate::check::Check;
use crate::check::findings::{Change, Place};
use crate::evidence::Evidence;
use crate::report::group_of;
use crate::state::quarantine::{ChangeKind, SetAside};
use crate::state::sessions::Sandboxes;
use crate::state::tree::Tree;
use crate::{Host, Report};

/// Is given changes before they are set aside, and may [keep](ReviewGroup::keep) some.
pub type Ask<'a> = &'a dyn Fn(Vec<ReviewGroup>);

/// The changes for one tool. The user decides on them together.
#[derive(Debug)]
pub struct ReviewGroup {
    tree: Arc<Tree>,
    top: PathBuf,
    /// The tool's file or directory. Git's hooks and settings have none: they are one group.
    place: Option<PathBuf>,
    items: Vec<Item>,
}

#[derive(Debug)]
struct Item {
    record: SetAside,
    /// Where the change still is, if it has not been set aside.
    live_in: Option<Place>,
}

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
    pub fn of(host: &Host, root: &Path, paths: &[PathBuf]) -> Result<Self, Refusal> {
        let outside = git_repo::repository_outside(root);
        let places: Vec<&Path> = [root].into_iter().chain(outside.as_deref()).collect();
        let mut report = crate::settle_abandoned(host, &places, None)?;
        let tree = Arc::new(Tree::open(host, root)?);
        report.add_notices_of(&tree)?;

        let mut check = Check::begin(&tree, None)?;
        check.quarantine.expire_discarded()?;
        let is_in_a_session = check.sandboxes() == Sandboxes::SomeRunning;
        if is_in_a_session {
            check.inspect_files(&mut Evidence::new(&tree, None))?;
            check.inspect_running_configs()?;
            report.add(std::mem::take(&mut check.findings.notes));
        }
        let mut items: Vec<Item> = Vec::new();
        for record in check.quarantine.list()? {
            items.push(Item { record, live_in: None });
        }
        for change in std::mem::take(&mut check.findings.to_review) {
            // A private hook is both set aside and in use.
            let is_same = |item: &Item| {
                item.record.path == change.record.path
                    && item.record.digest() == change.record.digest()
            };
            if check.quarantine.holds(&change.record.path.0, change.record.digest()) {
                items.retain(|item| !is_same(item));
            }
            items.push(Item::live(change));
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

impl Item {
    fn live(change: Change) -> Self {
        Self { record: change.record, live_in: Some(change.place) }
    }
}

/// The changes to ask about before they are set aside.
pub(crate) fn questions(tree: &Arc<Tree>, check: &Check<'_>) -> Vec<ReviewGroup> {
    let mut items = Vec::new();
    for change in check.due_changes() {
        let record = &change.record;
        let was_asked_before = check
            .journal
            .private_files
            .get(&record.path)
            .is_some_and(|it| Some(*it) == record.digest());
        if record.kind != ChangeKind::Permissions && !was_asked_before {
            items.push(Item::live(change));
        }
    }
    group(tree, &check.journal.top.0, items)
}

fn group(tree: &Arc<Tree>, top: &Path, items: Vec<Item>) -> Vec<ReviewGroup> {
    let mut by_place: BTreeMap<Option<PathBuf>, Vec<Item>> = BTreeMap::new();
    for item in items {
        let path = &item.record.path.0;
        let place = match item.record.kind {
            ChangeKind::Hook | ChangeKind::GitSettings => None,
            ChangeKind::Permissions => Some(path.clone()),
            ChangeKind::File => Some(group_of(top, path).to_owned()),
        };
        by_place.entry(place).or_default().push(item);
    }
    let mut groups = Vec::new();
    for (place, mut items) in by_place {
        items.sort_by(|a, b| {
            a.record.path.cmp(&b.record.path).then(b.record.time.cmp(&a.record.time))
        });
        groups.push(ReviewGroup { tree: tree.clone(), top: top.to_owned(), place, items });
    }
    // Those of one tool stand together, wherever they are in the project.
    groups.sort_by_key(|group| {
        group.place.as_ref().and_then(|place| place.file_name().map(ToOwned::to_owned))
    });
    groups
}

/// The real path of a file that may itself be a link, or absent.
fn locate(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => real_path(path),
    }
}
