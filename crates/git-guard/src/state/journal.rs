//! How a tree stood before its sessions began.
//!
//! Sessions that overlap share one journal, so that none takes what another planted for the user's
//! own. It is open from the first launch until the last session has been checked. A closed journal
//! is kept as a cache, so that the next launch need not read unchanged files again.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use confine::Backend;
use records::{Code, Digest, Refusal};
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use store::{Contents, FileId, FileStamp, Loaded, PrivateDir, StoredPath, Time, Versioned};

use super::blobs::Blobs;
use super::journal_v1::{self, JournalV1};
use super::pairs;
use super::quarantine::{MAX_SYNCED_SINGLY, sync_file_system};
use super::repository::RepositoryAtLaunch;
use super::tree::Tree;
use crate::paths::rebase;
use crate::tools::{covering_directories, digest_of_lists};
use crate::watch_list::WatchList;

/// The name under which the last closed journal is kept.
const CLOSED: &str = "last-journal.json";
/// The journal that is about to become the open one.
const NEXT: &str = "next-journal";

const JOURNAL_LOST: &str = "a session's journal was lost, so check the project's hooks, its git \
    config and files such as .envrc yourself";

/// The state of one tree at the launch of its first running session.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// Where the tree was when the paths below were written down.
    #[serde(rename = "top")]
    pub(crate) root: StoredPath,
    /// When the first session began.
    pub(crate) since: Time,
    /// The boot in which it began.
    pub(crate) boot: Option<String>,
    /// The backend that the user chose for the latest session. A check that has no session of its
    /// own confines git with it.
    #[serde(default)]
    pub(crate) backend: Backend,
    /// A time by which the sandboxes of every session that has ended were dead.
    pub(crate) died: Option<Time>,
    /// Every place that one of the sessions can write.
    pub(crate) writable: BTreeSet<StoredPath>,
    /// What the sessions add to the built-in list of watched files, and take out of it.
    pub(crate) list: WatchList,
    /// Which built-in lists `files` was recorded by. Earlier releases did not say.
    #[serde(default = "BuiltInLists::unknown")]
    pub(crate) built_in_lists: BuiltInLists,
    /// The watched files as they were, or as they have since been accepted.
    #[serde(with = "pairs")]
    pub(crate) files: BTreeMap<StoredPath, OriginalFile>,
    /// Whether `files` lacks some that were there, because the journal was written in version 1.
    pub(crate) is_partial: bool,
    /// The paths that a mount keeps every sandbox from writing. Until the host replaces one, a
    /// change to it is the user's.
    #[serde(rename = "covered", with = "pairs")]
    pub(crate) protected: BTreeMap<StoredPath, FileId>,
    /// The directories of which a sandbox has a private copy.
    #[serde(with = "pairs")]
    pub(crate) copied: BTreeMap<StoredPath, FileId>,
    /// The copied directories that the host has replaced. Their last known files are in `files`.
    pub(crate) replaced: BTreeSet<StoredPath>,
    /// The git configs that each session follows, and checks, by itself.
    pub(crate) tracked_configs: BTreeSet<StoredPath>,
    /// The other git configs.
    pub(crate) configs: BTreeSet<StoredPath>,
    /// Control files that did not exist.
    pub(crate) absent: BTreeSet<StoredPath>,
    /// Control files that exist, and that no mount covers.
    pub(crate) exposed: BTreeSet<StoredPath>,
    /// Where git looks for hooks.
    pub(crate) hook_directories: BTreeSet<StoredPath>,
    /// The paths that a sandbox may not read, and whose bytes are therefore never copied.
    pub(crate) hidden: BTreeSet<StoredPath>,
    /// Empty files and directories that were made only to be mounted on.
    pub(crate) mount_points: BTreeSet<StoredPath>,
    /// The files in which a sandbox has been given its private version, and that version's digest.
    #[serde(with = "pairs")]
    pub(crate) private_files: BTreeMap<StoredPath, Digest>,
    /// What Airlock has taken from the private copies to the host. A deletion has no digest.
    #[serde(default, with = "pairs")]
    pub(crate) delivered: BTreeMap<StoredPath, Option<Digest>>,
    /// The tree's own repository is first, if it has one.
    pub(crate) repositories: Vec<RepositoryAtLaunch>,
    /// For a tree that has none, the repository that it lies in. It serves only as evidence.
    #[serde(default)]
    pub(crate) enclosing: Option<RepositoryAtLaunch>,
}

impl Versioned for Journal {
    const VERSION: u32 = 2;
}

/// The digest of a release's built-in lists. The default is this release's.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct BuiltInLists(Option<Digest>);

impl BuiltInLists {
    fn unknown() -> Self {
        Self(None)
    }
}

impl Default for BuiltInLists {
    fn default() -> Self {
        Self(Some(digest_of_lists()))
    }
}

/// A watched file as it was.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct OriginalFile {
    pub(crate) mode: u32,
    /// Names its bytes among the blobs. A file that is too large has none.
    pub(crate) digest: Option<Digest>,
    pub(crate) stamp: Option<FileStamp>,
}

impl Journal {
    /// The tree's open journal, if it has one, with its paths as they are now.
    pub(crate) fn load(tree: &Tree) -> Result<Option<Self>, Refusal> {
        let name = file_name(tree);
        let mut journal = match tree.open_journals.load::<Self>(&name) {
            Loaded::Missing => return Ok(None),
            Loaded::Found(journal) => journal,
            Loaded::Unreadable => match tree.open_journals.read_record::<JournalV1>(&name)? {
                Some(old) => Self::from_v1(old, tree)?,
                None => return Ok(None),
            },
        };
        journal.move_to(&tree.root()?);
        Ok(Some(journal))
    }

    /// Converts the journal that a killed session of release 0.1 left open.
    fn from_v1(old: JournalV1, tree: &Tree) -> Result<Self, Refusal> {
        if journal_v1::is_in_use(&tree.records)? {
            return Err(Refusal::new(
                Code::SessionStale,
                format!("a session of an earlier Airlock is running in {:?}", tree.root()?),
                "End that session first. The two could not guard the project together.",
            ));
        }
        let root = old.root.unwrap_or_else(|| StoredPath(tree.project.first_root().to_owned()));
        let git_directories = old.stores.iter().map(|store| &store.common);
        let mut journal = Self {
            writable: git_directories.clone().chain([&root]).cloned().collect(),
            hook_directories: git_directories.map(|git| StoredPath(git.0.join("hooks"))).collect(),
            root,
            since: old.since,
            list: old.list,
            is_partial: true,
            protected: old.protected.into_iter().collect(),
            configs: old.configs,
            absent: old.absent,
            repositories: old.stores,
            ..Self::default()
        };
        let blobs = tree.blobs()?;
        for (StoredPath(path), contents) in &old.files {
            journal.accept(path, Some(contents), &blobs)?;
        }
        Ok(journal)
    }

    /// The last journal that was closed. It is only a cache, so a damaged one is passed over.
    pub(crate) fn load_closed(tree: &Tree) -> Result<Option<Self>, Refusal> {
        let Loaded::Found(mut journal) = tree.records.load::<Self>(CLOSED) else { return Ok(None) };
        journal.move_to(&tree.root()?);
        Ok(Some(journal))
    }

    /// Saves the journal without waiting for the disk. The watcher calls [`sync`](Self::sync) soon
    /// after the session starts.
    pub(crate) fn save(&self, tree: &Tree) -> Result<(), Refusal> {
        // It is written among the tree's own records, where what a killed process leaves is removed.
        // All trees share the directory of open journals, and no lock covers that.
        tree.records.save_without_sync(NEXT, self)?;
        let open = tree.open_journals.path().join(file_name(tree));
        std::fs::rename(tree.records.path().join(NEXT), &open)
            .map_err(Refusal::io(format!("save {open:?}")))
    }

    /// Makes the open journal, and the blobs that were stored for it, survive a power cut.
    pub(crate) fn sync(tree: &Tree, new_blobs: &[Digest]) -> Result<(), Refusal> {
        if new_blobs.len() > MAX_SYNCED_SINGLY {
            return sync_file_system(tree.records.path());
        }
        let blobs = tree.blobs()?;
        let mut paths: Vec<PathBuf> = new_blobs.iter().map(|digest| blobs.path(*digest)).collect();
        paths.push(tree.open_journals.path().join(file_name(tree)));
        for path in paths {
            let synced = std::fs::File::open(&path).and_then(|file| file.sync_all());
            synced.map_err(Refusal::io(format!("sync {path:?}")))?;
        }
        tree.open_journals.sync()
    }

    pub(crate) fn is_open(tree: &Tree) -> bool {
        tree.open_journals.path().join(file_name(tree)).exists()
    }

    /// Ends the journal. It is kept as a cache for the next launch.
    pub(crate) fn close(tree: &Tree) -> Result<(), Refusal> {
        let open = tree.open_journals.path().join(file_name(tree));
        std::fs::rename(&open, tree.records.path().join(CLOSED))
            .map_err(Refusal::io(format!("close {open:?}")))
    }

    /// Whether a file that is watched now may have been there at launch, and not be in `files`.
    pub(crate) fn may_lack_files(&self) -> bool {
        self.is_partial || self.built_in_lists != BuiltInLists::default()
    }

    /// What the file at `path` held, if it is known.
    pub(crate) fn original(&self, path: &Path, blobs: &Blobs) -> Option<Contents> {
        match self.files.get(path) {
            Some(OriginalFile { mode, digest: Some(digest), .. }) => blobs.get(*digest, *mode),
            _ => None,
        }
    }

    /// From now on, the file at `path` is as it should be if it holds `contents`.
    pub(crate) fn accept(
        &mut self,
        path: &Path,
        contents: Option<&Contents>,
        blobs: &Blobs,
    ) -> Result<(), Refusal> {
        let Some(contents) = contents else {
            self.files.remove(path);
            return Ok(());
        };
        let digest = Some(blobs.put(contents)?);
        let original = OriginalFile { mode: contents.mode, digest, stamp: None };
        self.files.insert(StoredPath(path.to_owned()), original);
        Ok(())
    }

    /// The protected paths that the host has not replaced. No sandbox can have written beneath
    /// them.
    pub(crate) fn still_protected(&self) -> BTreeSet<PathBuf> {
        let mut intact = BTreeSet::new();
        for (StoredPath(path), identity) in &self.protected {
            // Where the file system has no birth times, a new file could reuse the old one's inode
            // number.
            let is_certain = identity.birth_time().is_some() || path.is_dir();
            if is_certain && FileId::at(path) == Some(*identity) {
                intact.insert(path.clone());
            }
        }
        intact
    }

    pub(crate) fn all_repositories(&self) -> impl Iterator<Item = &RepositoryAtLaunch> {
        self.repositories.iter().chain(&self.enclosing)
    }

    /// Whether the guard may read the git directory `common`. The agent could point it to any
    /// other.
    pub(crate) fn may_read_repository(&self, common: &Path) -> bool {
        let is_enclosing =
            self.enclosing.as_ref().is_some_and(|repository| repository.common.0 == common);
        (is_enclosing || self.can_write(common)) && git_repo::is_git_directory(common)
    }

    /// Whether a sandbox of one of the journal's sessions can write the real path `path`.
    pub(crate) fn can_write(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.writable.contains(above))
    }

    /// The directory with a private copy that `path` is, or is in.
    pub(crate) fn copied_directory_of<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        covering_directories(path).find(|above| self.copied.contains_key(*above))
    }

    /// Records the end of a session. If its time is not known, it was at the latest now, or before
    /// the machine was last started.
    pub(crate) fn record_death(&mut self, time: Option<Time>) {
        let time = time.or_else(|| self.reboot_time()).unwrap_or_else(Time::now);
        self.died = self.died.max(Some(time));
    }

    /// Whether a file was last changed after every sandbox had died. Ask only if none is running.
    pub(crate) fn changed_after_death(&self, stat: &Stat) -> bool {
        let changed = Time::changed(stat);
        // A clock that has been set back proves nothing.
        self.died.is_some_and(|died| self.since < died && died < changed && changed <= Time::now())
            && platform::has_local_clock(&self.root.0)
    }

    fn reboot_time(&self) -> Option<Time> {
        let booted = std::time::SystemTime::now().checked_sub(platform::uptime()?)?;
        if self.has_seen_a_reboot() { Some(Time::of(booted)) } else { None }
    }

    /// Whether the machine has been restarted since the journal was opened.
    pub(crate) fn has_seen_a_reboot(&self) -> bool {
        self.boot.is_some() && platform::boot_id().is_some_and(|now| Some(now) != self.boot)
    }

    /// Rewrites every path for a tree that has been moved to `root`.
    fn move_to(&mut self, root: &Path) {
        let old_root = self.root.0.clone();
        if old_root == root {
            return;
        }
        let moved = |path: &StoredPath| StoredPath(rebase(&path.0, &old_root, root));
        self.root = moved(&self.root);
        for paths in [
            &mut self.writable,
            &mut self.list.referenced,
            &mut self.tracked_configs,
            &mut self.configs,
            &mut self.replaced,
            &mut self.absent,
            &mut self.exposed,
            &mut self.hook_directories,
            &mut self.hidden,
            &mut self.mount_points,
        ] {
            *paths = paths.iter().map(moved).collect();
        }
        self.files = with_keys(&self.files, moved);
        self.protected = with_keys(&self.protected, moved);
        self.copied = with_keys(&self.copied, moved);
        self.private_files = with_keys(&self.private_files, moved);
        self.delivered = with_keys(&self.delivered, moved);
        for pattern in self.list.watch.iter_mut().chain(&mut self.list.unwatch) {
            pattern.rebase(&old_root, root);
        }
        for repository in &mut self.repositories {
            repository.common = moved(&repository.common);
            repository.work_tree = moved(&repository.work_tree);
        }
    }
}

fn with_keys<V: Copy>(
    map: &BTreeMap<StoredPath, V>,
    moved: impl Fn(&StoredPath) -> StoredPath,
) -> BTreeMap<StoredPath, V> {
    map.iter().map(|(path, value)| (moved(path), *value)).collect()
}

pub(crate) fn file_name(tree: &Tree) -> String {
    tree.project.journal_name()
}

/// Where the tree with these `records` was when its last journal was closed.
pub(crate) fn last_root(records: &PrivateDir) -> Option<PathBuf> {
    match records.load::<Journal>(CLOSED) {
        Loaded::Found(journal) => Some(journal.root.0),
        Loaded::Missing | Loaded::Unreadable => None,
    }
}

/// Opens the last closed journal again, if the user has reset an open one that could not be read.
/// What has changed since that earlier launch is then reviewed. Returns what to tell the user.
pub(crate) fn recover_from_reset(tree: &Tree) -> Result<Option<String>, Refusal> {
    let prefix = file_name(tree) + store::RESET_SUFFIX;
    let mut names = tree.open_journals.names()?;
    names.retain(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
    let mut notice = None;
    for name in names {
        if Journal::load(tree)?.is_none() {
            if let Some(mut journal) = Journal::load_closed(tree)? {
                journal.died = None;
                journal.boot = None;
                journal.save(tree)?;
            } else {
                notice = Some(JOURNAL_LOST.into());
            }
        }
        let reset = tree.open_journals.path().join(&name);
        let kept = tree.records.path().join(format!(
            "journal{}{}",
            store::RESET_SUFFIX,
            store::random_name()?
        ));
        std::fs::rename(&reset, kept).map_err(Refusal::io(format!("move {reset:?}")))?;
    }
    Ok(notice)
}

/// The repositories in every open journal. One that cannot be read stops its own project's launch.
pub(crate) fn repositories_in_use(open: &PrivateDir) -> Result<Vec<RepositoryAtLaunch>, Refusal> {
    let mut repositories = Vec::new();
    for name in open.names()? {
        let Some(name) = name.to_str().filter(|name| name.ends_with(".json")) else { continue };
        if let Loaded::Found(journal) = open.load::<Journal>(name) {
            repositories.extend(journal.repositories.into_iter().chain(journal.enclosing));
        }
    }
    Ok(repositories)
}

/// The tree that an open journal is for, and then its git directories.
pub(crate) fn places_in(open: &PrivateDir, name: &str) -> Result<Vec<PathBuf>, Refusal> {
    let (root, repositories) = match open.load::<Journal>(name) {
        Loaded::Found(journal) => (Some(journal.root), journal.repositories),
        Loaded::Missing | Loaded::Unreadable => match open.read_record::<JournalV1>(name)? {
            Some(old) => (old.root, old.stores),
            None => return Ok(Vec::new()),
        },
    };
    let git_directories = repositories.into_iter().map(|repository| repository.common);
    Ok(root.into_iter().chain(git_directories).map(|path| path.0).collect())
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Journal>("*/last-journal.json");
}
