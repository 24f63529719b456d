//! What the user is told of a check.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use records::{Refusal, RefusalText, escape, escape_bytes};

use crate::check::findings::{Change, ChangeLocation};
use crate::config::all_changes;
use crate::state::concealment::ConcealmentMethod;
use crate::state::quarantine::{Author, ChangeKind, SetAside};
use crate::state::tree::Tree;
use crate::tools::{covering_directories, tool_directory};

/// More lines than this would push the first off the screen.
const MAX_LINES: usize = 20;
/// A tool with more files than this gets one line for them all.
const MAX_NAMED_IN_GROUP: usize = 3;
const MAX_NAMED_IN_LINE: usize = 6;
/// The longest that a git key, or any other item of a list, is shown.
const MAX_KEY_LENGTH: usize = 80;
const MAX_ITEM_LENGTH: usize = 200;

/// Messages for the user. They stay on record until they have been [shown](Self::mark_as_shown).
#[derive(Debug, Default)]
pub struct Report {
    lines: Vec<String>,
    /// The trees that have some of them on record.
    trees: Vec<Arc<Tree>>,
}

impl Report {
    /// The sentences, escaped.
    pub fn lines(&self) -> Vec<String> {
        self.lines.iter().map(|line| escape(line)).collect()
    }

    /// Call it once the user has really been shown the lines, so that they are not said again.
    pub fn mark_as_shown(&self) -> Result<(), Refusal> {
        for tree in &self.trees {
            tree.forget_notices(&self.lines)?;
        }
        Ok(())
    }

    /// Adds the messages of another guard of the same session.
    pub fn append(&mut self, mut other: Self) {
        self.add(other.lines);
        self.trees.append(&mut other.trees);
    }

    pub(crate) fn add(&mut self, lines: impl IntoIterator<Item = String>) {
        for line in lines {
            if !self.lines.contains(&line) {
                self.lines.push(line);
            }
        }
    }

    /// Adds what is on record for `tree`.
    pub(crate) fn add_notices_of(&mut self, tree: &Arc<Tree>) -> Result<(), Refusal> {
        let notices = tree.notices()?;
        if !notices.is_empty() {
            self.trees.push(tree.clone());
            self.add(notices);
        }
        Ok(())
    }
}

/// A refusal as part of a sentence.
pub(crate) fn with_remedy(refusal: Refusal) -> String {
    let RefusalText { cause, remedy, .. } = refusal.into_text();
    format!("{cause}. {remedy}")
}

/// The tool's directory that `path` is in, or else `path` itself.
pub(crate) fn group_of<'a>(root: &Path, path: &'a Path) -> &'a Path {
    let mut above = covering_directories(path).skip(1).take_while(|above| *above != root);
    let is_tools = |directory: &&Path| directory.file_name().and_then(tool_directory).is_some();
    let is_hooks = |directory: &&Path| directory.as_os_str().as_encoded_bytes().ends_with(b"hooks");
    above.find(is_tools).or(path.parent().filter(is_hooks)).unwrap_or(path)
}

/// A path as the user would type it in the project, escaped.
pub(crate) fn name_in(root: &Path, path: &Path) -> String {
    escape_bytes(path.strip_prefix(root).unwrap_or(path).as_os_str().as_encoded_bytes())
}

/// The keys that a record of git settings changes.
fn changed_keys(record: &SetAside) -> Vec<String> {
    all_changes(record).keys().map(|key| format!("{:.MAX_KEY_LENGTH$}", key.to_string())).collect()
}

/// Says what has just been set aside.
pub(crate) fn describe_set_aside(root: &Path, changes: &[Change]) -> Vec<String> {
    let mut groups: BTreeMap<&Path, Vec<&Change>> = BTreeMap::new();
    for change in changes.iter().filter(|change| change.record.kind != ChangeKind::Permissions) {
        groups.entry(group_of(root, &change.record.path.0)).or_default().push(change);
    }
    let mut lines = Vec::new();
    for (group, changes) in groups {
        if changes.len() <= MAX_NAMED_IN_GROUP {
            lines.extend(changes.iter().map(|change| describe(root, change)));
        } else {
            let files = format!("{} files in {}", changes.len(), name_in(root, group));
            lines.push(format!(
                "{files} could run code later, so they were set aside.{}",
                remarks(&changes)
            ));
        }
    }
    if lines.len() > MAX_LINES + 1 {
        let more = lines.len() - MAX_LINES;
        lines.truncate(MAX_LINES);
        lines.push(format!("{more} more were set aside."));
    }
    lines.into_iter().map(|line| format!("{line} See `airlock review` in {root:?}.")).collect()
}

fn describe(root: &Path, change: &Change) -> String {
    let record = &change.record;
    let path = &record.path.0;
    let name = name_in(root, path);
    match (&change.place, &record.contents) {
        (ChangeLocation::PrivateConfig(_), _) => {
            let keys = list(changed_keys(record));
            format!("git settings not copied to {path:?}: {keys}. They hold inside later sessions.")
        }
        (ChangeLocation::Copy(_), None) => {
            format!("the agent deleted {name}, and the deletion was set aside.")
        }
        (_, None) => format!("{name} was deleted during the session, and is back."),
        (_, Some(_)) => {
            format!("{name} could run code later, so it was set aside.{}", remarks(&[change]))
        }
    }
}

fn remarks(changes: &[&Change]) -> String {
    let mut remarks = String::new();
    if changes.iter().all(|change| change.record.kind == ChangeKind::Hook) {
        remarks += " Hooks go on working inside later sessions.";
    }
    if changes.iter().any(|change| change.is_committed) {
        remarks += " It is committed too, so a checkout would bring it back.";
    }
    remarks
}

/// Says which changes stay live until the last session of the tree ends.
pub(crate) fn describe_waiting(root: &Path, changes: &[&Change]) -> Option<String> {
    let records = changes.iter().map(|change| &change.record);
    let names = group_names(
        root,
        records.filter(|record| record.author == Author::Unknown && record.needs_attention()),
    )?;
    Some(format!(
        "changed, and left in place while another session runs: {names}. See `airlock review` in {root:?}."
    ))
}

/// Says what has been kept from `git status` in a work tree since the launch.
pub(crate) fn describe_concealed(
    work_tree: &Path,
    method: ConcealmentMethod,
    items: &[&str],
) -> String {
    let items = list(items.iter().map(|item| format!("{item:.MAX_ITEM_LENGTH$}")).collect());
    let (what, remedy) = match method {
        ConcealmentMethod::SkipWorktree => (
            "files were marked skip-worktree, so `git status` does not show their changes",
            "Undo that with `git update-index --no-skip-worktree`",
        ),
        ConcealmentMethod::AssumeUnchanged => (
            "files were marked assume-unchanged, so `git status` does not show their changes",
            "Undo that with `git update-index --no-assume-unchanged`",
        ),
        ConcealmentMethod::Exclude => (
            "git's info/exclude gained patterns, so `git status` does not show their files",
            "See `git status --ignored`",
        ),
        ConcealmentMethod::Attributes => (
            "git's info/attributes gained lines, which can hide changes from `git diff`",
            "See that file",
        ),
        ConcealmentMethod::Grafts => {
            ("git's info/grafts gained lines, which change what `git log` shows", "See that file")
        }
        ConcealmentMethod::Replacement => {
            ("git was told to show other objects in place of these", "See `git replace --list`")
        }
        ConcealmentMethod::Setting => {
            ("a git setting changed what `git status` shows", "See `git config --list`")
        }
    };
    format!("during the session, {what}: {items}. {remedy} in {work_tree:?}.")
}

/// Says which new `.gitignore` files in a work tree hide themselves.
pub(crate) fn describe_ignore_files(work_tree: &Path, names: Vec<String>) -> String {
    format!(
        "during the session, ignore files were written that hide themselves, so `git status` shows \
         neither them nor what they hide: {}. See `git status --ignored` in {work_tree:?}.",
        list(names)
    )
}

/// A branch, tag or stash whose new commits change watched files.
pub(crate) struct RefWithFiles {
    pub(crate) name: String,
    pub(crate) files: Vec<PathBuf>,
}

/// Says which watched files are waiting in each of `refs`.
pub(crate) fn describe_new_refs(work_tree: &Path, refs: &[RefWithFiles]) -> Vec<String> {
    let mut lines = Vec::new();
    for RefWithFiles { name, files } in refs.iter().take(MAX_NAMED_IN_LINE) {
        let files = list(files.iter().map(|file| name_in(work_tree, file)).collect());
        lines.push(format!(
            "{name} has files that could run code, and that you have not reviewed: {files}. Look at \
             them before you check them out in {work_tree:?}."
        ));
    }
    if let Some(rest) = refs.get(MAX_NAMED_IN_LINE..).filter(|rest| !rest.is_empty()) {
        let names = list(rest.iter().map(|other| other.name.clone()).collect());
        lines.push(format!("these have such files too: {names}."));
    }
    lines
}

/// Says what is still waiting for the user.
pub(crate) fn reminder(root: &Path, records: &[SetAside]) -> Option<String> {
    let names = group_names(root, records.iter().filter(|record| record.needs_attention()))?;
    Some(format!("still set aside: {names}. See `airlock review` in {root:?}."))
}

fn group_names<'a>(root: &Path, records: impl Iterator<Item = &'a SetAside>) -> Option<String> {
    let mut groups: BTreeMap<PathBuf, Vec<&Path>> = BTreeMap::new();
    for record in records {
        let files = groups.entry(group_of(root, &record.path.0).to_owned()).or_default();
        if files.last() != Some(&&*record.path.0) {
            files.push(&record.path.0);
        }
    }
    let mut names = Vec::new();
    for (group, files) in groups {
        if files.len() <= MAX_NAMED_IN_GROUP {
            names.extend(files.iter().map(|file| name_in(root, file)));
        } else {
            names.push(format!("{} files in {}", files.len(), name_in(root, &group)));
        }
    }
    if names.is_empty() { None } else { Some(list(names)) }
}

/// Joins `items` with commas. Of a long list, it names the first few and counts the rest.
pub(crate) fn list(mut items: Vec<String>) -> String {
    if items.len() > MAX_NAMED_IN_LINE + 2 {
        let more = items.len() - MAX_NAMED_IN_LINE;
        items.truncate(MAX_NAMED_IN_LINE);
        items.push(format!("and {more} more"));
    }
    items.join(", ")
}
