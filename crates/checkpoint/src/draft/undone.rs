//! Finds how much of an apply has been undone. That part is the draft's to apply again.

use std::collections::BTreeSet;

use records::Refusal;

use super::record::Applied;
use crate::change_set::ChangeSet;
use crate::entry::{Changes, is_same};
use crate::names::SessionId;
use crate::objects::Objects;
use crate::session::{Action, Session};

/// Each undo of the session `id`, each undo of one of those, and so on. They are in the order of
/// `sessions`, which must be that of their starts.
pub(crate) fn undos_of<'a>(id: &SessionId, sessions: &'a [Session]) -> Vec<&'a Session> {
    let mut undos: Vec<&Session> = Vec::new();
    for session in sessions {
        if let Action::Undo(target) = &session.action
            && (target == id || undos.iter().any(|undo| undo.id == *target))
        {
            undos.push(session);
        }
    }
    undos
}

/// The changes of `applied` that the project still has, as far as its sessions show.
pub(super) fn still_applied(
    applied: &Applied,
    sessions: &[Session],
    objects: &Objects,
) -> Result<Changes, Refusal> {
    let changes_of = |session: &Session| match session.change_set() {
        Some(digest) => objects.read_value::<ChangeSet>(digest).map(|set| set.changes),
        None => Ok(Changes::new()),
    };
    let mut taken = objects.read_value::<ChangeSet>(applied.changes)?.changes;
    let Some(apply) = sessions.iter().find(|session| Some(&session.id) == applied.session.as_ref())
    else {
        return Ok(taken);
    };
    let undos = undos_of(&apply.id, sessions);
    if undos.is_empty() {
        return Ok(taken);
    }

    let written = changes_of(apply)?;
    let mut undone = BTreeSet::new();
    for undo in undos {
        for (path, change) in changes_of(undo)? {
            if written
                .get(&path)
                .is_some_and(|own| is_same(own.before.as_ref(), change.after.as_ref()))
            {
                undone.insert(path);
            } else {
                undone.remove(&path);
            }
        }
    }
    // An edit that followed a rename was written at another path than the draft has it at.
    let is_all_undone = undone.len() == written.len();
    taken.retain(|path, _| !is_all_undone && !undone.contains(path));
    Ok(taken)
}
