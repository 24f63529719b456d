//! Whether a changed file's bytes are the user's or the team's, by evidence that the agent cannot
//! forge.
//!
//! Refs, reflogs and times of modification prove nothing. What counts is a commit's id, learnt
//! where the agent could not interfere: before the launch, from the host's own fetch, or from the
//! remote. The id then vouches for every object beneath it.

mod commit_set;
pub(crate) mod fetches;
mod lookup;
pub(crate) mod merge;
pub(crate) mod objects;
mod remote;
pub(crate) mod upstreams;

use std::path::Path;

use records::Refusal;
use store::{Contents, NoFollowPath, StoredPath, WritableHistory, real_path};

use self::commit_set::lacks_back_to;
pub(crate) use self::lookup::Evidence;
use self::lookup::{CommitGroup, TrackedPath};
use crate::MAX_FILE_SIZE;
use crate::state::journal::Journal;
use crate::state::quarantine::Quarantine;

/// How many of a file's versions are tried as the parts of a merge.
const MAX_MERGED_VERSIONS: usize = 24;
/// How many of its latest versions are tried as the results of earlier merges.
const MAX_MERGES_IN_A_ROW: usize = 8;

/// Where an accepted version of a file comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// It is in the history from before the launch.
    History,
    /// It has arrived since. The next session could not tell, so this must be remembered.
    Arrived,
}

/// Logs the `evidence` for the file at `path`, and returns its `source`.
fn explained(path: &Path, source: Source, evidence: &str) -> Option<Source> {
    tracing::debug!(?path, evidence, "found evidence for a changed file");
    Some(source)
}

impl Evidence<'_> {
    /// Where `contents` at `path` come from, if trusted commits explain them. `before` is what the
    /// file held at launch. The cheapest evidence is tried first, and the remote last.
    pub(crate) fn source_of(
        &mut self,
        journal: &Journal,
        quarantine: &Quarantine,
        path: &Path,
        contents: &Contents,
        before: Option<&Contents>,
    ) -> Result<Option<Source>, Refusal> {
        let Some(file) = self.locate(journal, path)? else { return Ok(None) };
        // The user may have committed on top of the agent's commit, with its file still in it.
        let is_disputed = quarantine.disputes(path, Some(contents.digest()));
        if !is_disputed {
            for commits in [CommitGroup::TrustedTips, CommitGroup::TrustedHistory] {
                if self.has(journal, &file, commits, contents)? {
                    return Ok(explained(path, Source::History, "a commit from before the launch"));
                }
            }
        }
        if self.has(journal, &file, CommitGroup::Arrived, contents)? {
            return Ok(explained(path, Source::Arrived, "a commit that the host fetched"));
        }
        if self.is_in_a_host_worktree(journal, &file, contents)? {
            return Ok(explained(path, Source::Arrived, "a worktree that only the user writes"));
        }

        let mut versions = self.files(journal, &file, CommitGroup::Arrived, MAX_MERGED_VERSIONS)?;
        for version in
            self.files(journal, &file, CommitGroup::TrustedHistory, MAX_MERGED_VERSIONS)?
        {
            if !quarantine.disputes(path, Some(version.digest())) {
                versions.push(version);
            }
        }
        if self.is_merge(journal, &file, contents, before, &versions)? {
            return Ok(explained(path, Source::Arrived, "a merge of trusted versions"));
        }

        if !self.may_have_been_pulled(journal, &file)? {
            return Ok(None);
        }
        if self.has(journal, &file, CommitGroup::Remote, contents)?
            || (!is_disputed && self.has(journal, &file, CommitGroup::RemoteHistory, contents)?)
        {
            return Ok(explained(path, Source::Arrived, "a commit that the remote has"));
        }
        let mut remotes =
            self.files(journal, &file, CommitGroup::RemoteHistory, MAX_MERGED_VERSIONS)?;
        remotes.retain(|version| {
            !versions.contains(version) && !quarantine.disputes(path, Some(version.digest()))
        });
        if remotes.is_empty() {
            return Ok(None);
        }
        versions.splice(..0, remotes);
        if self.is_merge(journal, &file, contents, before, &versions)? {
            return Ok(explained(path, Source::Arrived, "a merge with the remote's version"));
        }
        Ok(None)
    }

    /// Whether `path` is gone because a trusted commit does not have it, as after a pull or a
    /// change of branch. A commit of the agent's that removes it is no such reason.
    pub(crate) fn explains_deletion(
        &mut self,
        journal: &Journal,
        path: &Path,
    ) -> Result<bool, Refusal> {
        let Some(file) = self.locate(journal, path)? else { return Ok(false) };
        let head = self.ids(journal, &file.work_tree, CommitGroup::HeadNow)?.pop_first();
        let Some(head) = head else { return Ok(false) };
        if self.at_head(journal, path)?.is_some() {
            return Ok(false);
        }
        let sources = [
            CommitGroup::TrustedTips,
            CommitGroup::TrustedHistory,
            CommitGroup::Arrived,
            CommitGroup::RemoteHistory,
        ];
        for commits in sources {
            let is_explained = self.ask(journal, &file.work_tree, commits, |set, objects| {
                lacks_back_to(objects, &head, &file.relative, &set.ids)
            })?;
            if is_explained {
                tracing::debug!(?path, ?commits, "a trusted commit explains the deletion");
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether git could give `contents` back, if they were overwritten.
    pub(crate) fn is_recoverable(
        &mut self,
        journal: &Journal,
        path: &Path,
        contents: &Contents,
    ) -> Result<bool, Refusal> {
        if journal.delivered.get(path) == Some(&Some(contents.digest())) {
            return Ok(true);
        }
        let Some(file) = self.locate(journal, path)? else { return Ok(false) };
        for commits in [CommitGroup::HeadAtLaunch, CommitGroup::Arrived, CommitGroup::WholeHistory]
        {
            if self.has(journal, &file, commits, contents)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the user's version `earlier` is preserved, in a new commit or merged into `now`.
    pub(crate) fn is_preserved(
        &mut self,
        journal: &Journal,
        path: &Path,
        earlier: &Contents,
        now: Option<&Contents>,
    ) -> Result<bool, Refusal> {
        let Some(file) = self.locate(journal, path)? else { return Ok(false) };
        if self.has(journal, &file, CommitGroup::RecentBranches, earlier)? {
            return Ok(true);
        }
        let Some(now) = now else { return Ok(false) };
        let mut versions =
            self.files(journal, &file, CommitGroup::RecentHistory, MAX_MERGED_VERSIONS)?;
        versions.extend(self.files(
            journal,
            &file,
            CommitGroup::TrustedHistory,
            MAX_MERGED_VERSIONS,
        )?);
        let others: Vec<&[u8]> = versions.iter().map(|version| &*version.bytes).collect();
        // With the user's own version as the base, any other would count as a merge.
        Ok(!others.contains(&&*earlier.bytes)
            && merge::is_merge_of(&now.bytes, &[&earlier.bytes], &others))
    }

    /// Whether a ref now leads straight to `contents`.
    pub(crate) fn is_committed(
        &mut self,
        journal: &Journal,
        path: &Path,
        contents: &Contents,
    ) -> Result<bool, Refusal> {
        match self.locate(journal, path)? {
            Some(file) => self.has(journal, &file, CommitGroup::TipsNow, contents),
            None => Ok(false),
        }
    }

    /// What the commit that is checked out has at `path`.
    pub(crate) fn at_head(
        &mut self,
        journal: &Journal,
        path: &Path,
    ) -> Result<Option<Contents>, Refusal> {
        let Some(file) = self.locate(journal, path)? else { return Ok(None) };
        Ok(self.files(journal, &file, CommitGroup::HeadNow, 1)?.pop())
    }

    /// What the commit that was checked out at launch has at `path`. A new worktree had none.
    pub(crate) fn at_launch_head(
        &mut self,
        journal: &Journal,
        path: &Path,
    ) -> Result<Option<Contents>, Refusal> {
        let Some(file) = self.locate(journal, path)? else { return Ok(None) };
        let was_there = journal.all_repositories().any(|repository| {
            let mut work_trees = repository.work_trees.iter().chain([&repository.work_tree]);
            work_trees.any(|work_tree| work_tree.0 == file.work_tree)
        });
        if !was_there {
            return Ok(None);
        }
        Ok(self.files(journal, &file, CommitGroup::HeadAtLaunch, 1)?.pop())
    }

    /// The user may have committed the file in another worktree, and then merged that branch here.
    /// That counts only where no sandbox has ever been able to write.
    fn is_in_a_host_worktree(
        &self,
        journal: &Journal,
        file: &TrackedPath,
        contents: &Contents,
    ) -> Result<bool, Refusal> {
        let Some(repository) = self.repositories.get(&file.work_tree) else { return Ok(false) };
        let app_dirs = &self.tree.host.app_dirs;
        for StoredPath(work_tree) in &repository.at_launch.work_trees {
            let path = work_tree.join(&file.relative);
            if journal.can_write(&path) {
                continue;
            }
            let elsewhere = NoFollowPath::read_at(&path, MAX_FILE_SIZE);
            if !matches!(elsewhere, Ok(Some(found)) if found.digest() == contents.digest()) {
                continue;
            }
            // A sandbox also writes its private home and its temporary directories.
            let private = [real_path(&app_dirs.data), real_path(&app_dirs.runtime), "/dev".into()];
            let is_private = private.iter().any(|place| path.starts_with(place));
            if !is_private && !WritableHistory::read(app_dirs)?.contains(&path) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `contents` are a merge of the user's file with one of some trusted `versions`.
    fn is_merge(
        &mut self,
        journal: &Journal,
        file: &TrackedPath,
        contents: &Contents,
        before: Option<&Contents>,
        versions: &[Contents],
    ) -> Result<bool, Refusal> {
        let files = versions.iter().filter(|version| !version.is_link());
        let mut others: Vec<&[u8]> = files.map(|version| &*version.bytes).collect();
        if contents.is_link() || others.is_empty() {
            return Ok(false);
        }
        // The user's side is what was checked out at launch, or on a branch that was checked out
        // since.
        let at_head = self.files(journal, file, CommitGroup::HeadNow, 1)?;
        let at_head =
            at_head.iter().map(|version| &*version.bytes).filter(|bytes| others.contains(bytes));
        let mut ours: Vec<&[u8]> =
            before.map(|before| &*before.bytes).into_iter().chain(at_head).collect();
        // Both sides may have added the file.
        others.push(b"");
        if merge::is_merge_of(&contents.bytes, &ours, &others) {
            return Ok(true);
        }
        // There may have been several merges, each on top of the last.
        let recent = self.files(journal, file, CommitGroup::RecentHistory, MAX_MERGES_IN_A_ROW)?;
        let known_count = ours.len();
        for step in recent.iter().rev().filter(|step| step.bytes != contents.bytes) {
            let bytes = &*step.bytes;
            if !ours.contains(&bytes)
                && (others.contains(&bytes) || merge::is_merge_of(bytes, &ours, &others))
            {
                ours.push(bytes);
            }
        }
        Ok(ours.len() > known_count && merge::is_merge_of(&contents.bytes, &ours, &others))
    }
}
