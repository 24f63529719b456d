//! Reads the project files that a config's commands name, so that they are approved with it.

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};

use config_layers::{Document, Origin, PathBases, PathPattern, Sourced};
use confine::Found;
use records::{Code, Refusal};
use store::{Links, ReadError, ReadOnce};
use trust_ledger::MAX_PROGRAMS_SIZE;

use super::words::{Role, Word, words_of};

/// Reads each project file that the document's commands name, and returns them by their paths in
/// the project. It refuses a file that one of the `hidden` patterns covers.
pub(crate) fn read_named_files(
    document: &Document,
    bases: &PathBases,
    hidden: &[Sourced<PathPattern>],
) -> Result<BTreeMap<String, ReadOnce>, Refusal> {
    let mut files = BTreeMap::new();
    let mut bytes_left = MAX_PROGRAMS_SIZE;
    for Sourced { value: command, origin } in document.commands() {
        for word in words_of(&command) {
            if word.role == Role::ProgramName {
                continue;
            }
            // Copies go by the spelling, so pointing a link at another approved file is a change too.
            let Some(name) = name_in_project(&word, bases) else { continue };
            let Some(real_path) = resolve_in_project(&word, bases) else { continue };
            if files.contains_key(&name) {
                continue;
            }
            if hidden.iter().any(|pattern| pattern.value.matches_path_or_ancestor(&real_path)) {
                return Err(refuse_hidden(&origin, &word));
            }

            let file = ReadOnce::open(&real_path, Links::Refuse, bytes_left)
                .map_err(|error| refuse_unreadable(&origin, &word, &error))?;
            if let Some(file) = file {
                bytes_left -= file.bytes().len();
                files.insert(name, file);
            }
        }
    }
    Ok(files)
}

/// The word as a path from the root, if it is spelled as one within the project, with no `..`.
pub(super) fn name_in_project(word: &Word<'_>, bases: &PathBases) -> Option<String> {
    let path = word.path(bases);
    let relative: PathBuf = path.strip_prefix(&bases.root).ok()?.components().collect();
    if !relative.components().all(|part| matches!(part, Component::Normal(_))) {
        return None;
    }
    relative.to_str().map(str::to_owned)
}

/// The word's real path, if it leads to a file in the project.
fn resolve_in_project(word: &Word<'_>, bases: &PathBases) -> Option<PathBuf> {
    // Most arguments are no paths at all, so one that does not resolve is no error.
    let place = confine::resolve(&word.path(bases)).ok()?;
    if place.found != Found::File || !place.real.starts_with(&bases.root) {
        return None;
    }
    Some(place.real)
}

/// The refusal for a word that names something which cannot be trusted to run.
pub(super) fn refuse_untrusted(origin: &Origin, word: &Word<'_>, problem: &str) -> Refusal {
    let remedy = "Install it where no sandbox can write, or name a file of the project by its \
                  plain path, in a project layer, so that it is approved with the config.";
    origin.refuse(Code::ProgramUntrusted, format!("{:?} {problem}", word.rest), remedy)
}

fn refuse_hidden(origin: &Origin, word: &Word<'_>) -> Refusal {
    let cause = format!("{:?} is hidden, and approval would show it and keep a copy", word.rest);
    let remedy = "To take a secret from it, use `source = \"file\"`.";
    origin.refuse(Code::ProgramUntrusted, cause, remedy)
}

fn refuse_unreadable(origin: &Origin, word: &Word<'_>, error: &ReadError) -> Refusal {
    if let ReadError::TooLarge(_) = error {
        let cause = "the project files that these commands name exceed 64 MiB";
        let remedy = "Install large programs outside the project.";
        return origin.refuse(Code::LimitExceeded, cause, remedy);
    }
    refuse_untrusted(origin, word, &format!("cannot be read: {error}"))
}
