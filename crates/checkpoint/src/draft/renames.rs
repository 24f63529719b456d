//! Finds where one side has moved a file that the other side has edited.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use records::{Digest, Refusal};

use crate::entry::Entry;
use crate::objects::Objects;
use crate::path::TreePath;

/// The most files that are read to find one that was both moved and edited.
const MAX_COMPARED: usize = 64;

/// Files that may each be one end of a rename.
#[derive(Debug, Default)]
pub(super) struct RenameCandidates<'a> {
    all: BTreeMap<&'a TreePath, &'a Entry>,
    by_contents: HashMap<Digest, Vec<&'a TreePath>>,
    by_name: HashMap<&'a [u8], Vec<&'a TreePath>>,
    /// Those that have been matched already.
    claimed: BTreeSet<&'a TreePath>,
}

impl<'a> RenameCandidates<'a> {
    pub(super) fn new(files: impl Iterator<Item = (&'a TreePath, &'a Entry)>) -> Self {
        let mut candidates = Self::default();
        for (path, entry) in files.filter(|(path, _)| !path.is_gits()) {
            let Some(digest) = entry.contents() else { continue };
            candidates.all.insert(path, entry);
            candidates.by_contents.entry(digest).or_default().push(path);
            candidates.by_name.entry(path.name()).or_default().push(path);
        }
        candidates
    }

    /// The other end of a rename of `old` at `path`. As for git, that is a file with the same
    /// contents, or else one that has more than half of its lines in common with it.
    pub(super) fn claim_match(
        &mut self,
        path: &TreePath,
        old: &Entry,
        objects: &Objects,
    ) -> Result<Option<(&'a TreePath, &'a Entry)>, Refusal> {
        let Some(digest) = old.contents().filter(|digest| *digest != Digest::of(b"")) else {
            return Ok(None);
        };
        let mut found = self.nearest(self.by_contents.get(&digest), path).first().copied();
        if found.is_none() {
            let mut candidates = self.nearest(self.by_name.get(path.name()), path);
            if candidates.is_empty() && self.all.len() <= MAX_COMPARED {
                candidates = self.nearest(Some(&self.all.keys().copied().collect()), path);
            }
            found = self.most_alike(old, &candidates, objects)?;
        }
        self.claimed.extend(found);
        Ok(found.and_then(|place| Some((place, *self.all.get(place)?))))
    }

    /// The first of the free `candidates`, by how much of the end of their paths is that of `path`.
    fn nearest(
        &self,
        candidates: Option<&Vec<&'a TreePath>>,
        path: &TreePath,
    ) -> Vec<&'a TreePath> {
        let shared_names = |other: &TreePath| {
            let pairs = other.as_path().iter().rev().zip(path.as_path().iter().rev());
            pairs.take_while(|(theirs, ours)| theirs == ours).count()
        };
        let mut free: Vec<&TreePath> = candidates.into_iter().flatten().copied().collect();
        free.retain(|candidate| !self.claimed.contains(candidate));
        free.sort_by_cached_key(|candidate| std::cmp::Reverse(shared_names(candidate)));
        free.truncate(MAX_COMPARED);
        free
    }

    fn most_alike(
        &self,
        old: &Entry,
        candidates: &[&'a TreePath],
        objects: &Objects,
    ) -> Result<Option<&'a TreePath>, Refusal> {
        let Some(old_text) = objects.read_text(Some(old))? else { return Ok(None) };
        let old_lines = distinct_lines(&old_text);
        let mut best = None;
        let mut best_percentage = 50;
        for candidate in candidates {
            let Some(text) = objects.read_text(self.all.get(candidate).copied())? else {
                continue;
            };
            let lines = distinct_lines(&text);
            let percentage = 100 * lines.intersection(&old_lines).count()
                / lines.len().max(old_lines.len()).max(1);
            if percentage > best_percentage {
                best = Some(*candidate);
                best_percentage = percentage;
            }
        }
        Ok(best)
    }
}

fn distinct_lines(text: &[u8]) -> HashSet<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}
