//! Decides whether a session has destroyed enough to be worth a word at its end. It does no I/O.

use std::collections::HashSet;

use crate::entry::{Change, Changes, Entry, new_place_of_unsaved};
use crate::names::SessionId;
use crate::plan::note;

/// So many deleted files are worth a word in a project of any size.
const MANY_DELETED: usize = 10;
/// So are this many that were deleted or rewritten.
const MANY_LOST: usize = 50;
/// So is half of a smaller project, if that is at least this many.
const FEW_LOST: usize = 3;

/// One line for the user, if `changes` have deleted or rewritten much of a project of `files` files,
/// or have destroyed a file that no checkpoint has.
pub(crate) fn describe(id: &SessionId, changes: &Changes, files: usize) -> Option<String> {
    let mut lost = Vec::new();
    for (path, Change { before, after }) in changes {
        let Some(before) =
            before.as_ref().filter(|before| before.is_unsaved() && !before.is_left_out())
        else {
            continue;
        };
        // A file that has only grown, as a log does, has most likely lost nothing.
        let is_destroyed = match after {
            None => new_place_of_unsaved(changes, path).is_none(),
            Some(after) => after.stamp.size() < before.stamp.size(),
        };
        if is_destroyed {
            lost.push(path);
        }
    }
    let for_good =
        note("this session deleted or cut short what was too large for its checkpoint", lost);
    match (describe_if_much(id, changes, files), for_good) {
        (Some(much), Some(for_good)) => Some(format!("{much} But {for_good}")),
        (much, for_good) => much.or(for_good),
    }
}

fn describe_if_much(id: &SessionId, changes: &Changes, files: usize) -> Option<String> {
    let added = changes.values().filter(|change| change.before.is_none());
    let moved: HashSet<_> = added.filter_map(|change| change.after.as_ref()?.contents()).collect();

    let mut deleted = 0;
    let mut rewritten = 0;
    let mut has_lost_repository = false;
    for (path, Change { before, after }) in changes {
        let Some(before) = before else { continue };
        if path.is_gits() {
            let is_essential = path.name() == b"objects" || path.as_path().ends_with(".git/HEAD");
            has_lost_repository |= is_essential && after.is_none();
            continue;
        }
        match after {
            _ if before.is_directory() || before.is_unsaved() => {}
            None if before.contents().is_some_and(|digest| moved.contains(&digest)) => {}
            None => deleted += 1,
            Some(after) if !Entry::has_same_contents(before, after) => rewritten += 1,
            Some(_) => {}
        }
    }

    let lost = deleted + rewritten;
    let is_most = (lost >= FEW_LOST && lost * 2 >= files) || (deleted > 1 && deleted == files);
    if !(has_lost_repository || deleted >= MANY_DELETED || lost >= MANY_LOST || is_most) {
        return None;
    }
    let mut parts = Vec::new();
    if has_lost_repository {
        parts.push("destroyed a git repository".to_owned());
    }
    if deleted > 0 {
        parts.push(format!("deleted {}", count_files(deleted)));
    }
    if rewritten > 0 {
        parts.push(format!("rewrote {}", count_files(rewritten)));
    }
    let last = parts.pop()?;
    let all = if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) };
    Some(format!(
        "this session, {id}, {all}. `airlock diff --stat` shows that, and `airlock undo` puts it back."
    ))
}

/// `1 file`, or `2 files`.
pub(crate) fn count_files(count: usize) -> String {
    if count == 1 { "1 file".into() } else { format!("{count} files") }
}
