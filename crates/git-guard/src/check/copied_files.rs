//! Finds what the agent has changed in the private copies of tools' directories.

use std::path::{Path, PathBuf};

use records::Refusal;
use store::{Contents, StoredPath};
use tracing::debug;

use super::classifier::{Classifier, HOOK};
use super::findings::{
    AcceptedChange, Change, ChangeLocation, DisplacedVersion, Findings, UnshowableFile,
};
use crate::copies::{AgentChange, PrivateCopy, Version};
use crate::evidence::Source;
use crate::state::journal::Journal;
use crate::state::quarantine::SetAside;
use crate::state::sessions::SandboxState;
use crate::state::tree::Tree;
use crate::tools::built_in::is_inert;
use crate::watch_list::{Interest, Matcher};

/// Opens each private copy that the journal lists.
pub(crate) fn open_copies(tree: &Tree, journal: &mut Journal) -> Result<Vec<PrivateCopy>, Refusal> {
    let mut copies = Vec::new();
    for StoredPath(path) in journal.copied.clone().into_keys() {
        copies.extend(open_copy(tree, journal, &path)?);
    }
    Ok(copies)
}

/// Opens the copy of the directory at `path`, if it has one.
///
/// If the host has put another directory in that place, the sandbox could write the new one for a
/// moment. So the files as they last were go into the journal, and what is there now is judged as
/// any other file on the host is.
pub(crate) fn open_copy(
    tree: &Tree,
    journal: &mut Journal,
    path: &Path,
) -> Result<Option<PrivateCopy>, Refusal> {
    let Some(identity) = journal.copied.get(path) else { return Ok(None) };
    let copy = PrivateCopy::open(tree, path, &journal.hidden)?;
    let is_replaced =
        copy.host_identity() != Some(*identity) && journal.protected.contains_key(path);
    if is_replaced && journal.replaced.insert(StoredPath(path.to_owned())) {
        let blobs = tree.blobs()?;
        for (file, contents) in copy.last_host_files()? {
            journal.accept(&file, Some(&contents), &blobs)?;
        }
        // Save before anything is copied from the new directory, and mistaken for the old one's.
        journal.save(tree)?;
    }
    Ok(Some(copy))
}

/// Judges the agent's changes to one copy. The host's directory is now at `on_host`.
pub(super) fn inspect(
    copy: &mut PrivateCopy,
    on_host: &Path,
    matcher: &Matcher,
    sandboxes: SandboxState,
    classifier: &mut Classifier<'_, '_>,
    findings: &mut Findings,
) -> Result<(), Refusal> {
    for change in copy.changes()? {
        let path = on_host.join(&change.name);
        if is_sample_hook(&path) {
            continue;
        }
        if change.now == Version::TooLarge {
            let location = copy.location().join(&change.name);
            findings.unshowable.push(UnshowableFile::too_large_in_copy(path, location));
            continue;
        }
        if runs_nothing(&path, on_host, &change, matcher)
            && can_reach_host(&change, classifier.journal)
        {
            // The user's git may be at work, and would trip over an edit that no commit has.
            if sandboxes == SandboxState::AllDead || is_gits_work(&path, &change, classifier)? {
                debug!(?path, "accepted from a private copy: the file runs nothing");
                findings.outgoing.push(accepted(&path, &change, Source::History));
            }
        } else if let Some(source) = evidence_for(&path, &change, classifier, findings)? {
            debug!(?path, ?source, "accepted from a private copy");
            findings.outgoing.push(accepted(&path, &change, source));
        } else if let Some(mut held) = to_review(copy, &path, change, matcher, classifier.journal) {
            if let Some(contents) = &held.record.contents {
                held.is_committed = classifier.is_committed(&path, contents)?;
            }
            debug!(?path, reason = held.record.reason, "to review: changed in a private copy");
            findings.to_review.push(held);
        }
    }
    Ok(())
}

/// The record of a change that may not go to the host unseen. A deletion needs none if the user has
/// written the file since, or if the file is too large to be shown.
pub(super) fn to_review(
    copy: &PrivateCopy,
    path: &Path,
    change: AgentChange,
    matcher: &Matcher,
    journal: &Journal,
) -> Option<Change> {
    if change.now == Version::Absent && (change.is_conflict || change.earlier == Version::TooLarge)
    {
        return None;
    }
    let is_gits_own = copy.path.ends_with("hooks")
        && journal.hook_directories.contains(&StoredPath(copy.path.clone()));
    let reason = if is_gits_own { HOOK } else { matcher.reason_in(&copy.path, path) };
    let record =
        SetAside::new(path, change.now.into_contents(), change.earlier.into_contents(), reason);
    Some(Change::to_file(record, ChangeLocation::Copy(copy.path.clone()), journal))
}

/// Whether a change could go to the host at all. It cannot if it would overwrite the user's change
/// or a file that has no backup, or after a power cut, when a file in the copy may have lost its
/// bytes.
fn can_reach_host(change: &AgentChange, journal: &Journal) -> bool {
    !(change.is_conflict || change.earlier == Version::TooLarge || journal.has_seen_a_reboot())
}

fn runs_nothing(path: &Path, directory: &Path, change: &AgentChange, matcher: &Matcher) -> bool {
    let from_directory: PathBuf = directory.file_name().into_iter().chain(&change.name).collect();
    let is_plain = change.now.contents().is_none_or(|now| !now.is_link() && !now.is_executable());
    matcher.is_unwatched(path)
        || (is_plain
            && is_inert(&from_directory)
            && !matches!(matcher.interest(path), Interest::Watched(_)))
}

/// Whether the file is as some commit has it, so that git is likely to have written it.
fn is_gits_work(
    path: &Path,
    change: &AgentChange,
    classifier: &mut Classifier<'_, '_>,
) -> Result<bool, Refusal> {
    let journal = classifier.journal;
    match (change.now.contents(), change.earlier.contents()) {
        (Some(now), _) => classifier.is_committed(path, now),
        (None, Some(earlier)) => Ok(classifier.evidence.at_head(journal, path)?.is_none()
            && classifier.evidence.is_recoverable(journal, path, earlier)?),
        (None, None) => Ok(false),
    }
}

/// Why a change to a file that runs may go to the host, if git made it from trusted commits.
fn evidence_for(
    path: &Path,
    change: &AgentChange,
    classifier: &mut Classifier<'_, '_>,
    findings: &mut Findings,
) -> Result<Option<Source>, Refusal> {
    let journal = classifier.journal;
    if !can_reach_host(change, journal) {
        return Ok(None);
    }
    let now = change.now.contents();
    let source = match now {
        Some(now) => classifier.source_of(path, now, change.earlier.contents())?,
        None if classifier.quarantine.is_kept(path, None) => Some(Source::History),
        None if classifier.evidence.explains_deletion(journal, path)? => Some(Source::History),
        None => None,
    };
    // The host's version may be the user's own edit, which nothing could give back.
    if source.is_some()
        && let Some(earlier) = change.earlier.contents()
        && !crate::tools::is_lfs_hook(path, &earlier.bytes)
        && !classifier.evidence.is_recoverable(journal, path, earlier)?
    {
        if !classifier.evidence.is_preserved(journal, path, earlier, now)? {
            return Ok(None);
        }
        findings
            .displaced
            .push(DisplacedVersion { path: path.to_owned(), contents: earlier.clone() });
    }
    Ok(source)
}

fn accepted(path: &Path, change: &AgentChange, source: Source) -> AcceptedChange {
    AcceptedChange {
        path: path.to_owned(),
        contents: change.now.contents().cloned(),
        earlier: change.earlier.contents().map(Contents::digest),
        must_be_remembered: source == Source::Arrived,
    }
}

fn is_sample_hook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "sample")
        && path.parent().is_some_and(|directory| directory.ends_with("hooks"))
        && path.iter().any(|name| name.as_encoded_bytes().ends_with(b".git"))
}
