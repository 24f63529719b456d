//! What cannot wait for the end of a session. Call each under the tree's lock.

use std::collections::BTreeSet;
use std::path::PathBuf;

use records::Refusal;
use store::StoredPath;

use super::copied_files::to_review;
use super::findings::Findings;
use super::host_files::{HostFiles, is_empty, uncovered_control_files};
use super::judge::Judge;
use super::set_aside::{move_out_unshowable, set_aside};
use crate::copies::{PrivateCopy, Pulled, Version};
use crate::evidence::Evidence;
use crate::permissions;
use crate::report::describe_set_aside;
use crate::state::journal::Journal;
use crate::state::quarantine::ChangeKind;
use crate::state::sessions::Sandboxes;
use crate::state::tree::Tree;
use crate::watch_list::Matcher;

/// Sets aside each control file that has appeared, or been turned elsewhere. The host's git would
/// obey it at once, so there is no time to ask. Returns sentences for the user.
pub(crate) fn check_control_files(
    tree: &Tree,
    journal: &mut Journal,
) -> Result<Vec<String>, Refusal> {
    let files = uncovered_control_files(journal);
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let mut git_directories = BTreeSet::new();
    for repository in &journal.repositories {
        git_directories.insert(repository.common.0.clone());
        git_directories.extend(git_repo::children(&repository.common.0.join("worktrees")));
    }
    let quarantine = tree.quarantine()?;
    let blobs = tree.blobs()?;
    let matcher = Matcher::new(&journal.top.0, &journal.list);
    let evidence = &mut Evidence::new(tree, None);
    let mut judge =
        Judge { journal, quarantine: &quarantine, evidence, git_directories: &git_directories };
    let mut findings = Findings::default();
    HostFiles::new(journal, &matcher, &blobs, Sandboxes::SomeRunning).inspect(
        &files,
        &mut judge,
        &mut findings,
    );
    findings.to_review.retain(|change| {
        !(journal.exposed.contains(&change.record.path)
            && is_empty(change.record.contents.as_ref()))
    });

    let mut lines = findings.notes;
    let outcome = set_aside(tree, journal, &quarantine, findings.to_review)?;
    lines.extend(outcome.failures);
    lines.extend(describe_set_aside(&journal.top.0, &outcome.done));
    for file in findings.unshowable {
        lines.push(move_out_unshowable(tree, &file)?);
    }
    Ok(lines)
}

/// Brings the host's changes into a copy. Where the agent has changed the same file, its version is
/// set aside first. Returns what was seen, and adds sentences for the user to `lines`.
pub(crate) fn bring_in(
    tree: &Tree,
    journal: &mut Journal,
    copy: &mut PrivateCopy,
    lines: &mut Vec<String>,
) -> Result<Pulled, Refusal> {
    let mut pulled = copy.pull()?;
    if !pulled.conflicts.is_empty() {
        let quarantine = tree.quarantine()?;
        let matcher = Matcher::new(&journal.top.0, &journal.list);
        let mut names: Vec<PathBuf> = Vec::new();
        let mut changes = Vec::new();
        for conflict in std::mem::take(&mut pulled.conflicts) {
            let path = copy.path.join(&conflict.name);
            names.push(conflict.name.clone());
            if conflict.now == Version::TooLarge {
                let location = copy.location().join(&conflict.name);
                let file = super::findings::Unshowable {
                    path,
                    location,
                    is_too_large: true,
                    replacement: None,
                };
                lines.push(move_out_unshowable(tree, &file)?);
            } else {
                changes.extend(to_review(copy, &path, conflict, &matcher, journal));
            }
        }
        let outcome = set_aside(tree, journal, &quarantine, changes)?;
        lines.extend(describe_set_aside(&journal.top.0, &outcome.done));
        for name in &names {
            copy.restore(name)?;
        }
        // The agent's permissions go on holding, beside the user's new settings.
        for record in outcome.done.iter().map(|change| &change.record) {
            let name = record.path.0.strip_prefix(&copy.path).unwrap_or(&record.path.0);
            let (ChangeKind::Permissions, Some(changed)) = (record.kind, &record.contents) else {
                continue;
            };
            let host = copy.read_host(name)?.into_contents();
            if let Some(merged) =
                permissions::merge(record.earlier.as_ref(), changed, host.as_ref())
            {
                copy.put(name, &merged)?;
                journal.private_files.insert(StoredPath(record.path.0.clone()), merged.digest());
            }
        }
    }
    copy.save()?;
    Ok(pulled)
}
