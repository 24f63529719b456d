//! Finishes a tree's sessions: checks the tree, asks the user, and acts on the findings.

use std::sync::Arc;

use records::Refusal;
use tracing::{debug, debug_span};

use crate::check::{Check, EndedSession};
use crate::evidence::Evidence;
use crate::report::with_remedy;
use crate::review::group::questions;
use crate::state::journal::{Journal, recover_from_reset};
use crate::state::sessions;
use crate::state::tree::Tree;
use crate::type_changes::undo_type_changes;
use crate::{AskUser, Network, Report};

/// Checks a tree and acts on the findings, for a session that has `ended` or for killed ones. It
/// adds messages for the user to `messages`, and keeps them on record.
pub(crate) fn finish_tree(
    tree: &Arc<Tree>,
    ended: Option<EndedSession<'_>>,
    network: Option<&dyn Network>,
    mut ask: Option<AskUser<'_>>,
    messages: &mut Vec<String>,
) -> Result<(), Refusal> {
    let _span = debug_span!("check the tree").entered();
    if tree.is_deleted() {
        return leave_deleted_tree(tree, ended);
    }
    let mut evidence = Evidence::new(tree, network);
    loop {
        let mut check = Check::begin(tree, ended)?;
        check.inspect_files(&mut evidence)?;
        check.inspect_ended_configs()?;
        let groups = if ask.is_some() { questions(tree, &check) } else { Vec::new() };
        if let Some(ask) = ask.take()
            && !groups.is_empty()
        {
            // The user may take any time, so the lock is let go, and the tree is checked again.
            debug!(groups = groups.len(), "asking the user");
            messages.append(&mut check.findings.notes);
            check.save_journal()?;
            drop(check);
            ask(groups);
            evidence.forget_refs();
            continue;
        }

        let in_review = check.findings.committed_versions();
        let resolved = check.resolve(messages);
        if resolved.is_ok() && check.has_journal() {
            // These come last, because only now are the work tree and the record of new commits
            // final.
            messages.extend(check.note_new_alternates().err().map(with_remedy));
            messages.extend(check.report_ignore_files());
            messages.extend(messages_or_failure(check.report_concealment()));
            messages.extend(messages_or_failure(check.report_new_refs(&mut evidence, &in_review)));
        }
        return resolved.and(tree.add_notices(messages));
    }
}

/// Finishes the tree if a session in it was killed, or if none is running.
pub(crate) fn finish_if_abandoned(
    tree: &Arc<Tree>,
    ask: Option<AskUser<'_>>,
    report: &mut Report,
) -> Result<(), Refusal> {
    let lock = tree.lock()?;
    report.add(recover_from_reset(tree)?);
    let others = sessions::others(tree, None)?;
    let is_abandoned = others.running.is_empty() || !others.killed.is_empty();
    drop((others, lock));
    if is_abandoned {
        debug!(project = tree.project.name(), "finishing what earlier sessions left");
        let mut messages =
            undo_type_changes_after_kill(tree).unwrap_or_else(|refusal| vec![with_remedy(refusal)]);
        let resolved = finish_tree(tree, None, None, ask, &mut messages);
        report.add(messages);
        resolved?;
        report.add_notices_of(tree)?;
    }
    Ok(())
}

fn undo_type_changes_after_kill(tree: &Tree) -> Result<Vec<String>, Refusal> {
    let check = Check::begin(tree, None)?;
    undo_type_changes(tree, &check.journal, check.sandboxes())
}

fn messages_or_failure(result: Result<Vec<String>, Refusal>) -> Vec<String> {
    result.unwrap_or_else(|refusal| {
        vec![format!("what `git status` does not show was not checked: {}", with_remedy(refusal))]
    })
}

/// Nothing is left to check. The last session closes the journal, or it would be applied to
/// whatever is put in the tree's place.
fn leave_deleted_tree(tree: &Tree, ended: Option<EndedSession<'_>>) -> Result<(), Refusal> {
    let _lock = tree.lock()?;
    let own = ended.map(|ended| ended.session);
    let others = sessions::others(tree, own)?;
    if others.running.is_empty() && Journal::is_open(tree) {
        Journal::close(tree)?;
    }
    for session in others.killed.iter().map(|killed| &killed.session).chain(own) {
        session.remove(tree)?;
    }
    Ok(())
}
