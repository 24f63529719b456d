//! Names the watched files that wait in new commits: on a branch, under a tag or in a stash. The
//! check of the work tree does not see them, and a checkout would make them live.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git_repo::{GitDirs, ObjectId, Refs, Repository, TreeEntry};
use records::{Code, Digest, Refusal};
use store::Contents;

use super::Check;
use super::classifier::{Classifier, has_same_text};
use super::concealment::repositories_of;
use crate::evidence::Evidence;
use crate::evidence::objects::{MAX_COMMITS, ObjectStore, Objects};
use crate::report::{RefWithFiles, describe_new_refs};
use crate::state::commits::SessionHistory;
use crate::state::repository::RepositoryAtLaunch;
use crate::tools::settings::is_harmless_change;
use crate::watch_list::{Interest, Matcher};

/// Trees can share subtrees, so a small commit can hold any number of paths. The search ends here.
const MAX_CHANGED_PATHS: usize = 200_000;
/// No checkout could make a longer path.
const MAX_PATH_LENGTH: usize = 4096;
/// The most files that are collected for one ref. More would tell the user nothing new.
const MAX_FILES_IN_A_REF: usize = 100;

/// A ref that leads somewhere new.
struct NewRef {
    /// As the user would say it, such as `branch fix`.
    name: String,
    id: ObjectId,
    is_stash: bool,
}

/// A watched file that a new commit has changed.
struct ChangedFile {
    path: PathBuf,
    now: TreeEntry,
    earlier: Option<TreeEntry>,
}

/// One directory, with its tree in a new commit and in the last commit that is not new.
struct TreePair {
    directory: PathBuf,
    tree: ObjectId,
    base: Option<ObjectId>,
}

/// Finds the watched files that one repository's new commits change.
struct Search<'a> {
    work_tree: &'a Path,
    matcher: &'a Matcher,
    objects: Objects,
    /// The commits that sessions have added, less those that a ref named at launch.
    new_commits: BTreeSet<ObjectId>,
    /// Each version of each path is looked at once, however many refs have it.
    seen: HashSet<(PathBuf, TreeEntry)>,
}

impl Check<'_> {
    /// Messages about the files that wait in new commits, except those that are `in_review`.
    pub(crate) fn report_new_refs(
        &self,
        evidence: &mut Evidence<'_>,
        in_review: &HashSet<(PathBuf, Digest)>,
    ) -> Result<Vec<String>, Refusal> {
        let mut messages = Vec::new();
        let mut classifier = Classifier {
            journal: &self.journal,
            quarantine: &self.quarantine,
            evidence,
            git_directories: &self.found.git_directories,
        };
        for repository in repositories_of(&self.journal) {
            messages.extend(self.report_refs_of(&repository, &mut classifier, in_review)?);
        }
        Ok(messages)
    }

    fn report_refs_of(
        &self,
        repository: &Repository,
        classifier: &mut Classifier<'_, '_>,
        in_review: &HashSet<(PathBuf, Digest)>,
    ) -> Result<Vec<String>, Refusal> {
        let Repository { common, work_tree, .. } = repository;
        let Some(dirs) = GitDirs::of(work_tree).filter(|dirs| dirs.common == *common) else {
            return Ok(Vec::new());
        };
        let at_launch = self.at_launch(common).next();
        // A submodule that has just been cloned has only what its remote has.
        if at_launch.is_none() && *work_tree != self.journal.root.0 {
            return Ok(Vec::new());
        }
        let known = at_launch.map(RepositoryAtLaunch::known_tips).unwrap_or_default();
        let new_refs = new_refs(&Refs::read(&dirs), &known);
        if new_refs.is_empty() {
            return Ok(Vec::new());
        }

        let from_sessions = SessionHistory::load(&self.tree.host.app_dirs, common)?.commits;
        let mut search = Search {
            work_tree,
            matcher: &Matcher::new(&self.journal.root.0, &self.journal.list),
            objects: Objects::new(ObjectStore::new(&self.tree.host, &self.journal, common)),
            new_commits: from_sessions.into_iter().filter(|id| !known.contains(id)).collect(),
            seen: HashSet::new(),
        };

        let mut named = Vec::new();
        for new_ref in new_refs {
            let mut files = Vec::new();
            for file in search.changed_files(&new_ref) {
                if files.len() < MAX_FILES_IN_A_REF
                    && let Some(now) = search.contents_of(&file.now)
                    && !in_review.contains(&(file.path.clone(), now.digest()))
                    && !self.may_be_checked_out(&file, &now, &mut search, classifier)?
                {
                    files.push(file.path);
                }
            }
            if !files.is_empty() {
                files.sort();
                files.dedup();
                named.push(RefWithFiles { name: new_ref.name, files });
            }
        }

        let mut messages = describe_new_refs(work_tree, &named);
        messages.extend(search.shortfall().map(|cause| {
            format!(
                "the new commits in {common:?} were not all searched for watched files: {cause}"
            )
        }));
        Ok(messages)
    }

    /// Whether the host has, or has had, this version, or it would be accepted if it were checked
    /// out.
    fn may_be_checked_out(
        &self,
        file: &ChangedFile,
        now: &Contents,
        search: &mut Search<'_>,
        classifier: &mut Classifier<'_, '_>,
    ) -> Result<bool, Refusal> {
        let path = &file.path;
        let at_launch = self.journal.original(path, &self.tree.blobs()?);
        // If the host's file cannot be read, it counts as different from this version.
        let on_host = crate::files::read_if_possible(path);
        let is_same =
            |other: &Contents| other.is_link() == now.is_link() && has_same_text(other, now);
        if on_host.iter().chain(&at_launch).any(is_same) {
            return Ok(true);
        }
        let earlier = file.earlier.as_ref().and_then(|entry| search.contents_of(entry));
        if !search.matcher.is_watched_by_config(path)
            && is_harmless_change(path, earlier.as_ref(), now)
        {
            return Ok(true);
        }
        Ok(classifier.source_of(path, now, at_launch.as_ref())?.is_some())
    }
}

/// The branches, tags and stashes that name none of the `known` commits. Remotes' branches are left
/// out, because every fetch moves them.
fn new_refs(refs: &Refs, known: &BTreeSet<ObjectId>) -> Vec<NewRef> {
    let mut all = Vec::new();
    for (kind, prefix) in [("branch", "refs/heads/"), ("tag", "refs/tags/")] {
        for (name, id) in refs.under(prefix) {
            all.push(NewRef { name: format!("{kind} {name}"), id, is_stash: false });
        }
    }
    for (number, id) in refs.under("stash@") {
        all.push(NewRef { name: format!("stash@{number}"), id, is_stash: true });
    }
    // With reftables, or with its log deleted, this is the only sign of a stash.
    for id in refs.under("refs/stash").into_values() {
        all.push(NewRef { name: "the stash".into(), id, is_stash: true });
    }
    all.extend(refs.head().map(|id| NewRef {
        name: "HEAD".into(),
        id: id.clone(),
        is_stash: false,
    }));
    let mut seen = known.clone();
    all.retain(|new_ref| seen.insert(new_ref.id.clone()));
    all
}

impl Search<'_> {
    /// The watched files in which a ref differs from the last commit before it that is not new.
    fn changed_files(&mut self, new_ref: &NewRef) -> Vec<ChangedFile> {
        let mut files = Vec::new();
        let mut tips = Vec::new();
        let mut base = None;
        let mut next = Some(new_ref.id.clone());
        for _ in 0..MAX_COMMITS {
            let Some(id) = next.take() else { break };
            let Some(commit) = self.objects.commit(&id) else { break };
            // An annotated tag has no tree, and its commit stands as its parent.
            if commit.tree.is_some() && !self.new_commits.contains(&id) {
                base.clone_from(&commit.tree);
                break;
            }
            if tips.is_empty() {
                tips.extend(commit.tree.clone());
            }
            // A stash keeps the index and the untracked files in its other parents.
            if new_ref.is_stash && id == new_ref.id {
                for parent in commit.parents.iter().skip(1) {
                    tips.extend(self.objects.commit(parent).and_then(|commit| commit.tree.clone()));
                }
            }
            next = commit.parents.first().cloned();
        }
        for tip in tips {
            self.compare_trees(tip, base.clone(), &mut files);
        }
        files
    }

    /// Adds to `files` the watched files in which the tree `tip` differs from the tree `base`.
    fn compare_trees(
        &mut self,
        tip: ObjectId,
        base: Option<ObjectId>,
        files: &mut Vec<ChangedFile>,
    ) {
        let mut pending = vec![TreePair { directory: self.work_tree.to_owned(), tree: tip, base }];
        let no_entries = BTreeMap::new();
        while let Some(TreePair { directory, tree, base }) = pending.pop() {
            let Some(tree) = self.objects.tree(&tree) else { continue };
            let base = base.and_then(|id| self.objects.tree(&id));
            for (name, entry) in tree.iter() {
                if self.seen.len() >= MAX_CHANGED_PATHS {
                    return;
                }
                let earlier = base.as_deref().unwrap_or(&no_entries).get(name);
                if earlier == Some(entry) || !can_be_checked_out(&directory, name) {
                    continue;
                }
                let path = directory.join(OsStr::from_bytes(name));
                if !self.seen.insert((path.clone(), entry.clone())) {
                    continue;
                }
                if entry.is_tree() {
                    let base =
                        earlier.filter(|entry| entry.is_tree()).map(|entry| entry.id.clone());
                    pending.push(TreePair { directory: path, tree: entry.id.clone(), base });
                } else if self.is_watched(&path, entry) {
                    let earlier = earlier.filter(|entry| entry.is_blob()).cloned();
                    files.push(ChangedFile { path, now: entry.clone(), earlier });
                }
            }
        }
    }

    fn is_watched(&self, path: &Path, entry: &TreeEntry) -> bool {
        match self.matcher.interest(path) {
            Interest::Watched(_) => entry.is_blob(),
            Interest::Ancestor => entry.is_link(),
            Interest::None => false,
        }
    }

    /// The bytes of a blob. A partial clone may not have them.
    fn contents_of(&mut self, entry: &TreeEntry) -> Option<Contents> {
        Some(Contents { mode: entry.mode, bytes: self.objects.read(&entry.id)? })
    }

    /// Why the search was not complete, if it was not.
    fn shortfall(&mut self) -> Option<String> {
        if self.seen.len() >= MAX_CHANGED_PATHS {
            return Some(format!("they change more than {MAX_CHANGED_PATHS} paths"));
        }
        // With no git, nothing can be checked out either.
        let failure =
            self.objects.failure.take().filter(|refusal| refusal.code() != Code::CommandNotFound);
        failure.map(|refusal| refusal.cause().to_string())
    }
}

fn can_be_checked_out(directory: &Path, name: &[u8]) -> bool {
    let is_one_name = !(matches!(name, b"" | b"." | b"..") || name.contains(&b'/'));
    is_one_name && directory.as_os_str().len() + name.len() < MAX_PATH_LENGTH
}
