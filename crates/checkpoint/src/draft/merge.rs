//! Merges a draft's changes with what the project has now.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use git_repo::{LineDiff, MergedRegion, merge_lines};
use records::Refusal;

use crate::entry::{Change, Changes, Entry, Files, Node, OWNER_ALL, is_same};
use crate::limits::MAX_TEXT_SIZE;
use crate::names::DraftName;
use crate::objects::Objects;
use crate::path::TreePath;
use crate::plan::Plan;

/// No setuid, setgid or sticky bit comes from a draft.
const PERMISSION_BITS: u32 = 0o777;
const DIRECTORY_MODE: u32 = 0o755;
/// How long to search for the best diff of one file. After that, more of it counts as changed.
const DIFF_TIMEOUT: Duration = Duration::from_secs(5);

/// Plans how one draft's changes reach the project.
pub(super) struct Merger<'a> {
    pub(super) name: &'a DraftName,
    /// The project as it is now.
    pub(super) now: &'a Files,
    pub(super) objects: &'a Objects,
    pub(super) plan: Plan,
}

/// A text that was merged, with markers round each conflict.
struct MergedText {
    bytes: Vec<u8>,
    has_conflicts: bool,
}

impl Merger<'_> {
    /// Adds a step for each of `changes` that merges cleanly, and a conflict for each other.
    pub(super) fn merge_all(&mut self, changes: &Changes) -> Result<(), Refusal> {
        for (path, change) in changes {
            let yours = self.now.get(path);
            let theirs =
                change.after.as_ref().map(|theirs| with_merged_mode(theirs, change, yours));
            if is_same(yours, theirs.as_ref()) {
                continue;
            }
            if can_take(yours, change) {
                self.take(path, theirs.as_ref());
                continue;
            }
            // The draft has changed only the mode, and the user only the contents.
            if let (Some(yours), Some(base), Some(theirs)) = (yours, &change.before, &theirs)
                && base.has_same_contents(theirs)
                && let (Node::File { contents: Some(digest), .. }, Some(mode)) =
                    (&yours.node, theirs.mode())
                && theirs.contents().is_some()
            {
                self.take(path, Some(&Entry::new(Node::File { mode, contents: Some(*digest) })));
                continue;
            }
            match (self.merge_text(path, change)?, theirs.and_then(|theirs| theirs.mode())) {
                (Some(MergedText { bytes, has_conflicts: false }), Some(mode)) => {
                    self.plan.write(self.now, path, mode, bytes);
                }
                _ => self.plan.conflicts.extend([path.clone()]),
            }
        }
        let blocked = self.plan.drop_impossible_steps(self.now);
        self.plan.conflicts.extend(blocked);
        Ok(())
    }

    /// Writes each conflict out for the user to resolve: in the file, if it is text, and otherwise
    /// with the draft's version beside it. Returns the paths to look at, and the conflicts that
    /// could not be written.
    pub(super) fn mark_conflicts(
        &mut self,
        changes: &Changes,
    ) -> Result<(Vec<TreePath>, BTreeSet<TreePath>), Refusal> {
        let mut marked = Vec::new();
        let mut unwritten = BTreeSet::new();
        for path in std::mem::take(&mut self.plan.conflicts) {
            let Some(change) = changes.get(&path) else { continue };
            let your_mode = self.now.get(&path).and_then(Entry::mode);
            if let (Some(merged), Some(mode)) = (self.merge_text(&path, change)?, your_mode) {
                self.plan.write(self.now, &path, mode, merged.bytes);
                marked.push(path);
                continue;
            }
            let beside = path
                .parent()
                .unwrap_or_default()
                .join([path.name(), b".", self.name.as_str().as_bytes(), b".draft"].concat());
            match &change.after {
                Some(theirs) if !theirs.is_directory() && !self.now.contains_key(&beside) => {
                    self.take(&beside, Some(&with_merged_mode(theirs, change, None)));
                    marked.push(beside);
                }
                // The draft has deleted what the user has changed, and the user's stays.
                None => marked.push(path),
                Some(_) => unwritten.extend([path]),
            }
        }
        for blocked in self.plan.drop_impossible_steps(self.now) {
            marked.retain(|path| *path != blocked);
            unwritten.insert(blocked);
        }
        // A version that could not be written beside its file stands for that file.
        let suffix = format!(".{}.draft", self.name);
        let original = |path: TreePath| match path.name().strip_suffix(suffix.as_bytes()) {
            Some(name) if !changes.contains_key(&path) => {
                path.parent().unwrap_or_default().join(name)
            }
            _ => path,
        };
        Ok((marked, unwritten.into_iter().map(original).collect()))
    }

    /// As git does, it makes the directories above a new file again if the user has deleted them.
    fn take(&mut self, path: &TreePath, theirs: Option<&Entry>) {
        self.plan.set(self.now, path, theirs);
        if theirs.is_some() {
            self.plan.create_parents(
                self.now,
                path,
                &Entry::new(Node::Directory { mode: DIRECTORY_MODE }),
            );
        }
    }

    /// It is `None` unless both sides are text. A file that both have added has an empty base.
    fn merge_text(&self, path: &TreePath, change: &Change) -> Result<Option<MergedText>, Refusal> {
        let base = match &change.before {
            None => Some(Vec::new()),
            base => self.text_of(base.as_ref())?,
        };
        let yours = self.text_of(self.now.get(path))?;
        let theirs = self.text_of(change.after.as_ref())?;
        Ok(match (base, yours, theirs) {
            (Some(base), Some(yours), Some(theirs)) => {
                Some(merge_texts([&base, &yours, &theirs], self.name))
            }
            _ => None,
        })
    }

    fn text_of(&self, entry: Option<&Entry>) -> Result<Option<Vec<u8>>, Refusal> {
        let Some(digest) = entry.and_then(Entry::contents) else { return Ok(None) };
        if self.objects.size_of(digest).is_some_and(|size| size > MAX_TEXT_SIZE) {
            return Ok(None);
        }
        let bytes = self.objects.read(digest)?;
        Ok(if bytes.contains(&0) { None } else { Some(bytes) })
    }
}

/// Whether the draft's version can take the place of the user's as it is.
fn can_take(yours: Option<&Entry>, change: &Change) -> bool {
    let has_same_contents = |other: &Option<Entry>| match (yours, other) {
        (Some(yours), Some(other)) => yours.has_same_contents(other),
        (yours, other) => yours.is_none() && other.is_none(),
    };
    // An apply that was killed may have removed what the draft has replaced.
    let is_half_done = yours.is_none() && change.swaps_type();
    // A file that is too large to save is not deleted, since no undo could bring it back.
    let would_lose_it = change.after.is_none() && yours.is_some_and(Entry::is_unsaved);
    (has_same_contents(&change.before) || has_same_contents(&change.after) || is_half_done)
        && !would_lose_it
}

/// The draft's entry, with the user's mode unless the draft has changed that.
fn with_merged_mode(theirs: &Entry, change: &Change, yours: Option<&Entry>) -> Entry {
    let is_same_kind = |other: &&Entry| {
        std::mem::discriminant(&other.node) == std::mem::discriminant(&theirs.node)
    };
    let base = change.before.as_ref().filter(is_same_kind);
    let keeps_your_mode = base.is_none_or(|base| base.mode() == theirs.mode());
    let your_mode =
        if keeps_your_mode { yours.filter(is_same_kind).and_then(Entry::mode) } else { None };
    Entry::new(match &theirs.node {
        Node::File { mode, contents } => {
            Node::File { mode: your_mode.unwrap_or(mode & PERMISSION_BITS), contents: *contents }
        }
        Node::Directory { mode } => {
            Node::Directory { mode: your_mode.unwrap_or(mode & PERMISSION_BITS | OWNER_ALL) }
        }
        other => other.clone(),
    })
}

fn merge_texts([base, yours, theirs]: [&[u8]; 3], name: &DraftName) -> MergedText {
    fn lines(text: &[u8]) -> Vec<&[u8]> {
        text.split_inclusive(|&byte| byte == b'\n').collect()
    }
    let ending = if lines(yours).first().is_some_and(|line| line.ends_with(b"\r\n")) {
        "\r\n"
    } else {
        "\n"
    };
    let base = lines(base);
    let deadline = Instant::now() + DIFF_TIMEOUT;
    let yours = LineDiff::new(&base, lines(yours), deadline);
    let theirs = LineDiff::new(&base, lines(theirs), deadline);

    let mut merged = MergedText { bytes: Vec::new(), has_conflicts: false };
    for region in merge_lines(&base, &yours, &theirs) {
        match region {
            MergedRegion::Clean(lines) => merged.bytes.extend(lines.concat()),
            MergedRegion::Conflict { ours, theirs } => {
                merged.has_conflicts = true;
                merged.add_marker("<<<<<<< yours", ending);
                merged.bytes.extend(ours.concat());
                merged.add_marker("=======", ending);
                merged.bytes.extend(theirs.concat());
                merged.add_marker(&format!(">>>>>>> draft {name}"), ending);
            }
        }
    }
    merged
}

impl MergedText {
    /// Adds `marker` on a line of its own.
    fn add_marker(&mut self, marker: &str, ending: &str) {
        if self.bytes.last().is_some_and(|last| *last != b'\n') {
            self.bytes.extend(ending.bytes());
        }
        self.bytes.extend(marker.bytes().chain(ending.bytes()));
    }
}

#[test]
fn texts_merge_by_line_and_keep_their_line_ends() {
    let name = "fix".parse().unwrap();
    let merge = |texts: [&str; 3]| {
        let merged = merge_texts(texts.map(str::as_bytes), &name);
        (String::from_utf8(merged.bytes).unwrap(), merged.has_conflicts)
    };
    assert_eq!(merge(["a\r\nb\r\nc", "A\r\nb\r\nc", "a\r\nb\r\nC"]), ("A\r\nb\r\nC".into(), false));
    let conflict = "a\r\n<<<<<<< yours\r\nx\r\n=======\r\ny\r\n>>>>>>> draft fix\r\n";
    assert_eq!(merge(["a\r\nb", "a\r\nx", "a\r\ny"]), (conflict.into(), true));
}
