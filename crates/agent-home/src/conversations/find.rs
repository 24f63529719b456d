//! Finds this project's conversations among all of the user's.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use config_layers::Conversations;
use records::Digest;
use serde_json::Value;
use store::NoFollowPath;

use crate::document;
use crate::host::{HostHome, children};
use crate::project_paths::ProjectPaths;
use crate::settings::{get_at, split_key};

/// How much of a conversation is searched for the directory that it was held in.
const MAX_HEAD_SIZE: u64 = 4 << 20;
/// Claude Code cuts a longer name, and adds a hash.
const MAX_DASHED_LENGTH: usize = 200;

/// The usual places of this project's conversations of one `kind`. Those that are `known` to be its
/// own are not read again, and those that are not `worth_reading` are taken to be another's.
pub(super) fn find_own(
    host: &HostHome,
    kind: &Conversations,
    known: &dyn Fn(&Path) -> bool,
    worth_reading: &dyn Fn(&Path) -> bool,
) -> Vec<PathBuf> {
    let template = kind.path.to_string_lossy();
    let mut own = Vec::new();
    if !template.contains('{') {
        for usual in host.find(&kind.path) {
            let place = host.locate(&usual);
            if known(&usual) || (worth_reading(&place) && is_own(host, kind, &place) == Some(true))
            {
                own.push(usual);
            }
        }
        return own;
    }

    // The name says whose they are. But two projects can have the same name, if their paths differ
    // only in symbols. Then what does not say whose it is may be the other's.
    for pattern in spellings(&template, &host.project) {
        let found = host.find(Path::new(&pattern));
        let Some(directory) = found.first().and_then(|first| first.parent()) else { continue };
        let mut foreign = BTreeSet::new();
        let mut own_stems = BTreeSet::new();
        for place in children(&host.locate(directory)) {
            let usual = directory.join(place.file_name().unwrap_or_default());
            match if known(&usual) && place.is_file() {
                Some(true)
            } else {
                is_own(host, kind, &place)
            } {
                Some(true) => own_stems.insert(usual.with_extension("")),
                Some(false) => foreign.insert(usual),
                None => false,
            };
        }
        let is_shared = !foreign.is_empty()
            || (own_stems.is_empty()
                && template.contains("{dashed")
                && has_namesake(&host.project));
        let is_ours = |usual: &PathBuf| !is_shared || own_stems.contains(&usual.with_extension(""));
        own.extend(found.iter().filter(|usual| is_ours(usual)).cloned());
    }
    own
}

/// Whether some other directory has the same dashed name as the project.
fn has_namesake(project: &ProjectPaths) -> bool {
    let own = &project.main_checkout;
    let name = dashed(own);
    let mut pending = vec![PathBuf::from("/")];
    while let Some(directory) = pending.pop() {
        for child in children(&directory) {
            match name.strip_prefix(&dashed(&child)) {
                Some("") if child.is_dir() && store::real_path(&child) != *own => return true,
                Some(rest) if rest.starts_with('-') => pending.push(child),
                _ => {}
            }
        }
    }
    false
}

/// Whether the conversation at `place` is this project's, if it says whose it is.
fn is_own(host: &HostHome, kind: &Conversations, place: &Path) -> Option<bool> {
    let owner = owner_of(&host.resolve(place)?, kind)?;
    let is_shared_with_main = kind.path.to_string_lossy().contains("{dashed_main}");
    let is_in_main = is_shared_with_main && owner.starts_with(&host.project.main_checkout);
    Some(is_in_main || host.project.is_in_checkout(&owner))
}

/// The directory that the conversation at the real path was held in.
pub(super) fn owner_of(real: &Path, kind: &Conversations) -> Option<PathBuf> {
    let file = kind.owner_file.as_ref().map_or(real.to_owned(), |name| real.join(name));
    let opened = NoFollowPath::open(&file).and_then(|entry| entry.open_file()).ok()?;
    let mut head = BufReader::new(opened.take(MAX_HEAD_SIZE));
    if file.extension().is_some_and(|extension| extension == "jsonl") {
        let key = kind.owner_key.as_deref()?;
        return head
            .split(b'\n')
            .map_while(Result::ok)
            .find_map(|line| owner_in(&line, &file, key));
    }
    kind.owner_file.as_ref()?;
    let mut text = String::new();
    head.read_to_string(&mut text).ok()?;
    match &kind.owner_key {
        Some(key) => owner_in(text.as_bytes(), &file, key),
        None => Some(text.trim().into()),
    }
}

/// The directory at `key` in one line of `file`, or in all of it.
pub(super) fn owner_in(bytes: &[u8], file: &Path, key: &str) -> Option<PathBuf> {
    let table = document::parse(file, bytes)?;
    get_at(&table, &split_key(key)).and_then(Value::as_str).map(PathBuf::from)
}

/// What a profile's `template` stands for in this project.
fn spellings(template: &str, project: &ProjectPaths) -> BTreeSet<String> {
    let mut spellings = BTreeSet::new();
    for directory in [&project.root, &project.directory] {
        let digest = Digest::of(directory.as_os_str().as_encoded_bytes());
        let spelling = template
            .replace("{dashed}", &dashed(directory))
            .replace("{dashed_main}", &dashed(&project.main_checkout))
            .replace("{sha256}", &digest.to_string());
        spellings.insert(spelling);
    }
    spellings
}

/// `directory` as Claude Code names it: a dash for each UTF-16 code unit that is no letter or digit.
fn dashed(directory: &Path) -> String {
    let units: Vec<u16> = directory.to_string_lossy().encode_utf16().collect();
    let mut name = String::new();
    for unit in units.iter().take(MAX_DASHED_LENGTH) {
        let character = char::from_u32((*unit).into()).filter(char::is_ascii_alphanumeric);
        name.push(character.unwrap_or('-'));
    }
    if units.len() <= MAX_DASHED_LENGTH {
        return name;
    }

    let mut hash: i32 = 0;
    for unit in units {
        hash = hash.wrapping_mul(31).wrapping_add(unit.into());
    }
    let mut digits = Vec::new();
    let mut rest = hash.unsigned_abs();
    while digits.is_empty() || rest > 0 {
        digits.extend(char::from_digit(rest % 36, 36));
        rest /= 36;
    }
    name.push('-');
    name.extend(digits.iter().rev());
    name
}
