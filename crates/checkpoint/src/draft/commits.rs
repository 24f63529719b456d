//! Decides which of a draft's commits arrive in the project, and as which branches.
//!
//! The draft's refs are read from a scan, as hostile bytes. Fetching is the caller's job.

use std::collections::BTreeSet;
use std::path::PathBuf;

use git_repo::ObjectId;
use records::{Refusal, escape};

use super::changes::DraftChanges;
use super::record::DraftRecord;
use crate::entry::{Entry, Files};
use crate::git::Refs;
use crate::objects::Objects;
use crate::path::TreePath;
use crate::tree::Location;

const BRANCHES: &str = "refs/heads/";
/// The most branches that arrive in one repository.
const MAX_BRANCHES: usize = 100;

/// The commits that one of the project's repositories is to take from a draft.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commits {
    /// The real path of the project's git directory.
    pub repository: PathBuf,
    /// The real path of the draft's objects for it. Nothing in there is to be trusted.
    pub objects: PathBuf,
    /// Each branch to set, by its short name, with its commit. None of them is the user's.
    pub branches: Vec<(String, ObjectId)>,
    /// The git directory's name in a checkpoint.
    git: TreePath,
}

impl Commits {
    /// The key of one of its branches in [`DraftRecord::branches`].
    pub(super) fn key(&self, branch: &str) -> String {
        format!("{}:{branch}", self.git)
    }

    pub(super) fn full_names(&self) -> impl Iterator<Item = String> {
        self.branches.iter().map(|(name, _)| format!("{BRANCHES}{name}"))
    }

    /// A line for each branch, escaped.
    pub(super) fn lines(&self) -> impl Iterator<Item = String> {
        let place = if self.git.as_bytes() == b".git" {
            String::new()
        } else {
            format!(", in {}", self.git)
        };
        self.branches.iter().map(move |(name, id)| {
            format!("git      branch {} at {:.10}{place}", escape(name), id.to_string())
        })
    }
}

/// Finds the commits of one draft.
pub(super) struct CommitFinder<'a> {
    pub(super) record: &'a DraftRecord,
    pub(super) draft: &'a DraftChanges,
    /// The project as it is now, and where it is.
    pub(super) now: &'a Files,
    pub(super) project: &'a Location,
    pub(super) objects: &'a Objects,
}

impl CommitFinder<'_> {
    /// The commits for each repository that has any. It adds to `notes` what does not arrive.
    pub(super) fn find(&self, notes: &mut Vec<String>) -> Result<Vec<Commits>, Refusal> {
        let mut found = Vec::new();
        for git in self.record.git_paths() {
            let objects = git.join("objects");
            let has_objects = |files: &Files| files.get(&objects).is_some_and(Entry::is_directory);
            let base = self.refs_of(&git, &self.draft.base)?;
            let theirs = self.refs_of(&git, &self.draft.files)?;
            let is_other = |name: &&str| *name == "refs/stash" || name.starts_with("refs/tags/");
            if base
                .changed_in(&theirs)
                .iter()
                .filter(|name| theirs.get(name).is_some())
                .any(is_other)
            {
                notes.push(format!(
                    "The draft's new stashes and tags, in {git}, stay in the draft."
                ));
            }
            let tips = new_tips(&base, &theirs);
            if tips.is_empty() || !has_objects(&self.draft.files) {
                continue;
            }
            if !self.now.contains_key(&objects) {
                notes.push(format!(
                    "The project no longer has {git}, so the draft's commits cannot arrive."
                ));
                continue;
            }
            if tips.len() > MAX_BRANCHES {
                notes.push(format!(
                    "Only the first {MAX_BRANCHES} of the draft's branches in {git} arrive."
                ));
            }

            let mut commits = Commits {
                repository: self.project.real_path(&git),
                objects: self.draft.subject.location.real_path(&objects),
                branches: Vec::new(),
                git,
            };
            self.name_branches(&mut commits, tips)?;
            if !commits.branches.is_empty() {
                found.push(commits);
            }
        }
        Ok(found)
    }

    /// The refs of the repository `git`. If the project is a linked worktree of it, `HEAD` is that
    /// worktree's.
    fn refs_of(&self, git: &TreePath, files: &Files) -> Result<Refs, Refusal> {
        let mut refs = Refs::read(git, files, self.objects)?;
        for (pointer, own) in &self.record.pointers {
            let own = TreePath::new(&own.0);
            if pointer.0.as_os_str() == ".git" && own.parent() == Some(git.join("worktrees")) {
                refs.0.remove("HEAD");
                refs.0.extend(Refs::read(&own, files, self.objects)?.0.remove_entry("HEAD"));
            }
        }
        Ok(refs)
    }

    /// Chooses a branch for each tip: `draft/NAME` for `HEAD`'s, and `draft/NAME--BRANCH` for the
    /// others. A name that the user has taken, moved or checked out gets a number.
    fn name_branches(
        &self,
        commits: &mut Commits,
        tips: Vec<(Option<&str>, ObjectId)>,
    ) -> Result<(), Refusal> {
        let yours = Refs::read(&commits.git, self.now, self.objects)?;
        let checked_out = self.checked_out_branches(&commits.git)?;
        // A branch that is called `draft` rules out every name beneath it.
        let separator = if yours.get("refs/heads/draft").is_some() { '-' } else { '/' };
        for (branch, id) in tips.into_iter().take(MAX_BRANCHES) {
            let mut first_choice = format!("draft{separator}{}", self.record.name);
            if let Some(branch) = branch {
                first_choice += &format!("--{}", branch.replace('/', "-"));
            }
            let numbered = (2..).map(|number| format!("{first_choice}-{number}"));
            for name in [first_choice.clone()].into_iter().chain(numbered) {
                let full_name = format!("{BRANCHES}{name}");
                let current = yours.get(&full_name).and_then(ObjectId::parse);
                let last_given = self.record.branches.get(&commits.key(&name));
                let exists = yours.get(&full_name).is_some();
                if current.as_ref() == Some(&id) || (exists && last_given == Some(&id)) {
                    break;
                }
                let is_users = exists && (current.is_none() || current.as_ref() != last_given);
                let is_chosen = commits.branches.iter().any(|(other, _)| *other == name);
                let is_directory =
                    yours.0.keys().any(|other| other.starts_with(&format!("{full_name}/")));
                if !(is_users || is_chosen || is_directory || checked_out.contains(&full_name)) {
                    commits.branches.push((name, id));
                    break;
                }
            }
        }
        Ok(())
    }

    fn checked_out_branches(&self, git: &TreePath) -> Result<BTreeSet<String>, Refusal> {
        let worktrees = git.join("worktrees");
        let is_record = |path: &&TreePath| path.parent().as_ref() == Some(&worktrees);
        let records = worktrees.descendants_in(self.now).map(|(path, _)| path).filter(is_record);
        let mut branches = BTreeSet::new();
        for directory in records.chain([git]) {
            branches
                .extend(Refs::read(directory, self.now, self.objects)?.branch().map(String::from));
        }
        Ok(branches)
    }
}

/// Each commit that `HEAD` or a branch has in `theirs` and that no ref had in `base`, with the
/// branch's short name. `HEAD`'s is first, and has none.
fn new_tips<'a>(base: &Refs, theirs: &'a Refs) -> Vec<(Option<&'a str>, ObjectId)> {
    let mut known: BTreeSet<ObjectId> =
        base.0.values().filter_map(|value| ObjectId::parse(value)).collect();
    let head = theirs.get(theirs.branch().unwrap_or("HEAD"));
    let branches = theirs
        .0
        .iter()
        .filter_map(|(name, value)| Some((Some(name.strip_prefix(BRANCHES)?), &**value)));

    let mut tips = Vec::new();
    for (branch, value) in head.map(|value| (None, value)).into_iter().chain(branches) {
        if let Some(id) = ObjectId::parse(value)
            && branch.is_none_or(git_repo::is_ref_name)
            && known.insert(id.clone())
        {
            tips.push((branch, id));
        }
    }
    tips
}
