//! Finds the links that an undo would restore, and that now lead to something newer.
//!
//! While a link such as `.envrc` is gone, what it led to is not watched. An agent may have written
//! that since, and putting the link back would bring it to life.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use store::Time;

use crate::entry::{Entry, Files, Node};
use crate::path::TreePath;
use crate::plan::Plan;
use crate::tree::Location;

/// The real path of each link in `plan` that leads to, or through, what has changed since `ended`.
pub(super) fn leading_to_later_work(
    plan: &Plan,
    now: &Files,
    location: &Location,
    ended: Time,
) -> BTreeSet<PathBuf> {
    let is_later = |(path, entry): (&TreePath, &Entry)| {
        entry.stamp.changed() > ended && !plan.steps.contains_key(path)
    };
    let mut found = BTreeSet::new();
    for (path, step) in &plan.steps {
        let Some(Entry { node: Node::Link { target }, .. }) = &step.after else { continue };
        let parent = location.real_path(&path.parent().unwrap_or_default());
        let (links, end) = store::links_and_real_path(&parent.join(OsStr::from_bytes(target)));
        for place in links.iter().chain([&end]) {
            let place = TreePath::in_project(&location.root, place);
            let mut files = place.descendants_in(now).chain(now.get_key_value(&place));
            if !place.is_outside_project() && files.any(is_later) {
                found.insert(location.real_path(path));
            }
        }
    }
    found
}
