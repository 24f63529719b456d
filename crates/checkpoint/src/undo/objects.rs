//! Gives a repository back the objects that its earlier refs and index need.
//!
//! A session that drops a commit removes no object. A later `git gc` does, and a ref that was put
//! back without its objects would break the repository.

use records::Refusal;

use crate::change_set::ChangeSet;
use crate::entry::Files;
use crate::git::is_object;
use crate::objects::Objects;
use crate::plan::Plan;

/// Adds a step for each file of objects that is gone from a repository whose state `plan` changes.
pub(super) fn restore_missing(
    plan: &mut Plan,
    set: &ChangeSet,
    now: &Files,
    objects: &Objects,
) -> Result<(), Refusal> {
    let state = plan.steps.keys().filter(|path| set.repositories.has_state_at(path));
    let changed = set.repositories.holding(state);
    for (path, entry) in changed.objects_in(&set.git_objects_before).files(objects)? {
        let is_missing = !now.contains_key(&path) && !plan.steps.contains_key(&path);
        if is_missing
            && !entry.is_unsaved()
            && changed.of(&path).is_some_and(|git| is_object(git, &path))
        {
            plan.set(now, &path, Some(&entry));
        }
    }
    Ok(())
}
