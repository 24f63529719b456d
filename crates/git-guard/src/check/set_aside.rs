//! Moves changes to the quarantine, and puts the earlier versions back in their places.

use records::Refusal;
use store::NoFollowPath;

use super::findings::{Change, ChangeLocation, UnshowableCause, UnshowableFile};
use crate::files::{Replaced, Writer, remove_empty_parents};
use crate::state::journal::Journal;
use crate::state::quarantine::{ChangeKind, Quarantine, SetAside};
use crate::state::tree::Tree;
use crate::watch_list::Matcher;

/// What became of some changes.
#[derive(Debug, Default)]
pub(super) struct SetAsideOutcome {
    /// The changes that were set aside, less those that the user has been told of before.
    pub(super) done: Vec<Change>,
    /// A message for each that is still live.
    pub(super) failures: Vec<String>,
}

/// Puts `changes` in the quarantine, and takes those that are live off the host.
pub(super) fn set_aside(
    tree: &Tree,
    journal: &mut Journal,
    quarantine: &Quarantine,
    changes: Vec<Change>,
) -> Result<SetAsideOutcome, Refusal> {
    let mut outcome = SetAsideOutcome::default();
    if changes.is_empty() {
        return Ok(outcome);
    }
    // A private hook is found again after each session that has used it.
    let is_known = |change: &Change| {
        let record = &change.record;
        journal.private_files.get(&record.path).copied() == record.digest()
            && record.contents.is_some()
            && quarantine.holds(&record.path.0, record.digest())
    };
    let (known, new): (Vec<Change>, Vec<Change>) = changes.into_iter().partition(is_known);

    // The bytes are on the disk in the quarantine before any file is touched.
    let records: Vec<&SetAside> = new.iter().map(|change| &change.record).collect();
    if let Err(refusal) = quarantine.put(&records) {
        let cause = format!("what the session wrote is still live: {}", refusal.cause());
        return Err(Refusal::new(
            refusal.code(),
            cause,
            "Free some space, then run `airlock review`.",
        ));
    }

    let writer = Writer::new(tree, new.len())?;
    let matcher = Matcher::new(&journal.root.0, &journal.list);
    let blobs = tree.blobs()?;
    let known_count = known.len();
    for (index, change) in known.into_iter().chain(new).enumerate() {
        match take_off_host(&writer, &change.record, &change.place, &matcher) {
            Ok(Replaced::Done) => {
                let record = &change.record;
                tracing::debug!(path = ?record.path.0, kind = ?record.kind, "set aside");
                if change.place == ChangeLocation::Host {
                    journal.accept(
                        &change.record.path.0,
                        change.record.earlier.as_ref(),
                        &blobs,
                    )?;
                }
                if index >= known_count {
                    outcome.done.push(change);
                }
            }
            Ok(Replaced::HasChanged) => {
                let path = &change.record.path.0;
                outcome.failures.push(format!(
                    "{path:?} changed while it was being checked. Run `airlock review`."
                ));
            }
            Err(refusal) => {
                let path = &change.record.path.0;
                outcome
                    .failures
                    .push(format!("{path:?} has changed, and is still live: {}", refusal.cause()));
            }
        }
    }
    writer.finish()?;
    Ok(outcome)
}

/// Leaves the earlier version in the place of a change that is live on the host.
pub(crate) fn take_off_host(
    writer: &Writer<'_>,
    record: &SetAside,
    place: &ChangeLocation,
    matcher: &Matcher,
) -> Result<Replaced, Refusal> {
    let path = &record.path.0;
    match (place, &record.earlier) {
        (ChangeLocation::Copy(_) | ChangeLocation::PrivateConfig(_), _) => Ok(Replaced::Done),
        (_, Some(earlier)) if record.kind == ChangeKind::GitSettings => {
            writer.replace_config(path, record.digest(), earlier)
        }
        (_, earlier) => {
            let replaced = writer.replace(path, record.digest(), earlier.as_ref())?;
            if earlier.is_none() {
                // Remove the directories that were made only to hold the file, such as `.vscode`.
                remove_empty_parents(path, |directory| matcher.is_only_for_tools(directory));
            }
            Ok(replaced)
        }
    }
}

/// Takes a file that cannot be shown out of the project. Returns a message for the user.
pub(super) fn move_out_unshowable(tree: &Tree, file: &UnshowableFile) -> Result<String, Refusal> {
    let UnshowableFile { path, location, .. } = file;
    let failed = || Refusal::io(format!("set {path:?} aside"));
    let place = NoFollowPath::open(location).map_err(failed())?;
    let sentence = if file.cause == UnshowableCause::TooLarge {
        let destination = tree.shared.create_child("large")?.path().join(store::random_name()?);
        place.move_to(&destination).map_err(failed())?;
        format!(
            "{path:?} could run code later, and is too large to show. It is now {destination:?}."
        )
    } else {
        place.remove().map_err(failed())?;
        format!("{path:?} was a FIFO or a socket, on which git would hang, and was removed")
    };
    if let Some(replacement) = &file.replacement {
        Writer::new(tree, 1)?.replace(location, None, Some(replacement))?;
    }
    Ok(sentence)
}
