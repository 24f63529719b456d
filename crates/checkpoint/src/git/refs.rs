//! A repository's refs at one moment, whether they are loose, packed or in reftables.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use git_repo::{ObjectId, RefTarget};
use records::{Refusal, escape, escape_bytes};

use super::layout::Repositories;
use crate::entry::{Entry, Files};
use crate::objects::Objects;
use crate::path::TreePath;

pub(crate) const PACKED_REFS: &str = "packed-refs";
/// Enough for the `packed-refs` or the index of the largest repositories.
const MAX_SIZE: u64 = 256 << 20;
/// Far more than any ref's value, which is an id or another ref's name.
const MAX_VALUE_SIZE: usize = 1024;
const SYMBOLIC_PREFIX: &str = "ref: ";

/// The value of each ref, by its full name, as a loose ref's file would have it. `HEAD` is among them.
#[derive(Debug, Default)]
pub(crate) struct Refs(pub(crate) BTreeMap<String, String>);

impl Refs {
    /// Reads those of the git directory `git` in `files`.
    pub(crate) fn read(git: &TreePath, files: &Files, objects: &Objects) -> Result<Self, Refusal> {
        let read = |path: &TreePath| read_small_file(files.get(path), objects);
        let mut refs = Self::default();
        for line in String::from_utf8_lossy(&read(&git.join(PACKED_REFS))?).lines() {
            if let Some((id, name)) = parse_packed_ref(line) {
                refs.0.insert(name.into(), id.into());
            }
        }

        let head = git.join("HEAD");
        let loose_refs = git.join("refs");
        for (path, entry) in loose_refs.descendants_in(files).chain(files.get_key_value(&head)) {
            if let Some(Ok(name)) = path.below(git).map(str::from_utf8)
                && (name == "HEAD" || is_ref_name(name))
                && !entry.is_directory()
            {
                let mut value = read(path)?;
                value.truncate(MAX_VALUE_SIZE);
                refs.0.insert(name.into(), String::from_utf8_lossy(&value).trim().into());
            }
        }

        // The list has the oldest table first, and each one overrides those before it.
        let tables = git.join("reftable");
        for table in read(&tables.join("tables.list"))?.split(|&byte| byte == b'\n') {
            let records = git_repo::parse_reftable(&read(&tables.join(table))?);
            for (name, target) in records.unwrap_or_default() {
                match target {
                    Some(RefTarget::Object(id)) => refs.0.insert(name, id.into()),
                    Some(RefTarget::Symbolic(other)) => {
                        refs.0.insert(name, format!("{SYMBOLIC_PREFIX}{other}"))
                    }
                    None => refs.0.remove(&name),
                };
            }
        }
        Ok(refs)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The full name of the branch that is checked out.
    pub(crate) fn branch(&self) -> Option<&str> {
        self.get("HEAD")?.strip_prefix(SYMBOLIC_PREFIX)
    }

    /// The names whose values differ in `later`.
    pub(crate) fn changed_in<'a>(&'a self, later: &'a Self) -> BTreeSet<&'a str> {
        let names = self.0.keys().chain(later.0.keys()).map(String::as_str);
        names.filter(|name| self.get(name) != later.get(name)).collect()
    }
}

/// The bytes of one of git's own files. Whatever git could not use as one reads as empty.
pub(crate) fn read_small_file(
    entry: Option<&Entry>,
    objects: &Objects,
) -> Result<Vec<u8>, Refusal> {
    match entry.and_then(Entry::contents) {
        Some(digest) if objects.size_of(digest).is_none_or(|size| size <= MAX_SIZE) => {
            objects.read(digest)
        }
        _ => Ok(Vec::new()),
    }
}

/// The id and the name on one line of `packed-refs`.
fn parse_packed_ref(line: &str) -> Option<(&str, &str)> {
    let (id, name) = line.split_once(' ')?;
    if ObjectId::parse(id).is_some() && is_ref_name(name) { Some((id, name)) } else { None }
}

/// Whether `name` is a ref's, and so is safe as a path in a git directory.
fn is_ref_name(name: &str) -> bool {
    let is_plain =
        |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.starts_with("refs/") && git_repo::is_ref_name(name) && name.split('/').all(is_plain)
}

/// The text of a `packed-refs` without the refs that are `removed`, or any line that git would
/// stop at.
pub(crate) fn without_refs(packed: &[u8], removed: &BTreeSet<&str>) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut is_last_kept = false;
    for (number, line) in packed.split_inclusive(|&byte| byte == b'\n').enumerate() {
        let text = String::from_utf8_lossy(line);
        let text = text.trim_end_matches('\n');
        is_last_kept = match text.split_once(' ') {
            // This line has the commit of the tag on the line before it.
            None => is_last_kept && text.strip_prefix('^').and_then(ObjectId::parse).is_some(),
            Some(("#", _)) => number == 0,
            Some((id, name)) => ObjectId::parse(id).is_some() && !removed.contains(name),
        };
        if is_last_kept {
            kept.extend_from_slice(line);
        }
    }
    kept
}

/// A branch, a tag, the stash or `HEAD`, that has changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RefChange {
    /// The git directory, from the project's root if it lies in the project.
    pub repository: PathBuf,
    /// The ref's full name.
    pub name: String,
    /// An object's id, or `ref: ` and another ref's name. An agent may have written anything else.
    pub before: Option<String>,
    /// Likewise.
    pub after: Option<String>,
}

/// How the refs of `repositories` differ between two moments.
pub(crate) fn ref_changes(
    repositories: &Repositories,
    before: &Files,
    after: &Files,
    objects: &Objects,
) -> Result<Vec<RefChange>, Refusal> {
    let mut changes = Vec::new();
    for git in repositories.iter() {
        let old = Refs::read(git, before, objects)?;
        let new = Refs::read(git, after, objects)?;
        for name in old.changed_in(&new) {
            changes.push(RefChange {
                repository: git.as_path().to_owned(),
                name: name.into(),
                before: old.get(name).map(String::from),
                after: new.get(name).map(String::from),
            });
        }
    }
    Ok(changes)
}

/// One line, escaped, such as `branch main: 1a2b3c4d5e to 6f7a8b9c0d`.
impl fmt::Display for RefChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = [("refs/heads/", "branch "), ("refs/tags/", "tag "), ("refs/", "")];
        let short = kinds
            .iter()
            .find_map(|(prefix, kind)| Some(format!("{kind}{}", self.name.strip_prefix(prefix)?)));
        let name = escape(short.as_deref().unwrap_or(&self.name));
        let describe = |value: &Option<String>| match value {
            None => "nothing".to_owned(),
            Some(value) => match value.strip_prefix("ref: refs/heads/") {
                Some(branch) => escape(branch),
                None if ObjectId::parse(value).is_some() => format!("{value:.10}"),
                None => escape(&format!("{value:.40}")),
            },
        };
        write!(f, "{name}: {} to {}", describe(&self.before), describe(&self.after))?;
        if self.repository.as_os_str() != ".git" {
            write!(f, ", in {}", escape_bytes(self.repository.as_os_str().as_encoded_bytes()))?;
        }
        Ok(())
    }
}

#[test]
fn a_removed_tag_takes_its_commit_along_and_a_spoilt_line_goes() {
    let id = "a".repeat(40);
    let header = "# pack-refs with: peeled\n";
    let kept = format!("{id} refs/tags/kept\n^{id}\n");
    let packed = format!("{header}{id} refs/tags/gone\n^{id}\nrubbish\n{kept}");
    let left = without_refs(packed.as_bytes(), &["refs/tags/gone"].into());
    assert_eq!(String::from_utf8(left).unwrap(), format!("{header}{kept}"));
}
