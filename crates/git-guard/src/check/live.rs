//! The checks that cannot wait for the end of a session. Call each under the tree's lock.

use std::collections::BTreeSet;
use std::path::PathBuf;

use records::Refusal;
use store::StoredPath;

use super::classifier::Classifier;
use super::copied_files::to_review;
use super::findings::{Findings, UnshowableFile};
use super::host_files::{HostFiles, is_empty, unprotected_control_files};
use super::set_aside::{move_out_unshowable, set_aside};
use crate::copies::{PrivateCopy, PullOutcome, Version};
use crate::evidence::Evidence;
use crate::permissions;
use crate::report::describe_set_aside;
use crate::state::journal::Journal;
use crate::state::quarantine::ChangeKind;
use crate::state::sessions::SandboxState;
use crate::state::tree::Tree;
use crate::watch_list::Matcher;

/// Sets aside each control file that has appeared, or been turned elsewhere. The host's git would
/// obey it at once, so there is no time to ask. Returns messages for the user.
pub(crate) fn check_control_files(
    tree: &Tree,
    journal: &mut Journal,
) -> Result<Vec<String>, Refusal> {
    let files = unprotected_control_files(journal);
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
    let matcher = Matcher::new(&journal.root.0, &journal.list);
    let evidence = &mut Evidence::new(tree, None);
    let mut classifier = Classifier {
        journal,
        quarantine: &quarantine,
        evidence,
        git_directories: &git_directories,
    };
    let mut findings = Findings::default();
    HostFiles::new(journal, &matcher, &blobs, SandboxState::SomeRunning).inspect(
        &files,
        &mut classifier,
        &mut findings,
    );

    // Git leaves a pointer empty for a moment while it writes it. That is no change yet.
    findings.to_review.retain(|change| {
        !(journal.exposed.contains(&change.record.path)
            && is_empty(change.record.contents.as_ref()))
    });

    let mut messages = findings.notes;
    let outcome = set_aside(tree, journal, &quarantine, findings.to_review)?;
    messages.extend(outcome.failures);
    messages.extend(describe_set_aside(&journal.root.0, &outcome.done));
    for file in findings.unshowable {
        messages.push(move_out_unshowable(tree, &file)?);
    }
    Ok(messages)
}

/// Brings the host's changes into a copy. Where the agent has changed the same file, its version is
/// set aside first. Returns what was seen, and adds messages for the user to `messages`.
pub(crate) fn sync_from_host(
    tree: &Tree,
    journal: &mut Journal,
    copy: &mut PrivateCopy,
    messages: &mut Vec<String>,
) -> Result<PullOutcome, Refusal> {
    let mut pulled = copy.pull()?;
    if !pulled.conflicts.is_empty() {
        let quarantine = tree.quarantine()?;
        let matcher = Matcher::new(&journal.root.0, &journal.list);
        let mut names: Vec<PathBuf> = Vec::new();
        let mut changes = Vec::new();
        for conflict in std::mem::take(&mut pulled.conflicts) {
            let path = copy.path.join(&conflict.name);
            names.push(conflict.name.clone());
            if conflict.now == Version::TooLarge {
                let location = copy.location().join(&conflict.name);
                let file = UnshowableFile::too_large_in_copy(path, location);
                messages.push(move_out_unshowable(tree, &file)?);
            } else {
                changes.extend(to_review(copy, &path, conflict, &matcher, journal));
            }
        }
        let outcome = set_aside(tree, journal, &quarantine, changes)?;
        messages.extend(describe_set_aside(&journal.root.0, &outcome.done));
        for name in &names {
            copy.restore(name)?;
        }
        // The agent's permissions go on holding, beside the user's new settings.
        for record in outcome.done.iter().map(|change| &change.record) {
            if record.kind != ChangeKind::Permissions {
                continue;
            }
            let Some(changed) = &record.contents else { continue };
            let name = record.path.0.strip_prefix(&copy.path).unwrap_or(&record.path.0);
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
