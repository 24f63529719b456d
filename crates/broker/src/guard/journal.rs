//! Keeps a tree's baseline on disk. Sessions that overlap share one journal, so that none takes
//! another's plantings for the user's own.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};
use store::{Loaded, Lock, PrivateDir, StoredPath, Versioned};
use trust_ledger::Shelf;

use super::baseline::{Baseline, ControlFiles, Identity, Stamp, Store};
use super::list::WatchList;
use super::repository::Repository;
use super::scan::Scanner;
use super::{Report, history, private_config, settle};
use crate::Caller;
use crate::caller::real;

/// The directory of baselines. Each is named as its journal is, and lasts until that is settled.
const OPEN: &str = "open";
const INVENTORY: &str = "inventory.json";

/// The watched files that the last walk found. An older file that is not among them was moved there.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub(super) struct Inventory {
    pub(super) taken: Stamp,
    pub(super) paths: BTreeSet<StoredPath>,
}

impl Versioned for Inventory {
    const VERSION: u32 = 1;
}

#[derive(Debug)]
pub(super) struct Journal {
    pub(super) caller: Caller,
    pub(super) top: PathBuf,
    /// Its lock is held for each change.
    directory: PrivateDir,
    /// Each running session holds a share of its lock.
    sessions: PrivateDir,
    open: PrivateDir,
    name: String,
}

/// A running session's part in a journal.
#[derive(Debug)]
pub(super) struct Share(#[allow(dead_code, reason = "held until dropped")] Lock);

/// The directory of every journal.
pub(super) fn all(caller: &Caller) -> Result<PrivateDir, Refusal> {
    PrivateDir::create(&caller.places.state.join("guard"))
}

/// Finishes the work of killed sessions whose trees or repositories overlap `places`.
pub(super) fn settle_abandoned(
    caller: &Caller,
    places: &[&Path],
    report: &mut Report,
) -> Result<(), Refusal> {
    let Some(open) = PrivateDir::open(&caller.places.state.join("guard").join(OPEN))? else {
        return Ok(());
    };
    let overlaps = |path: &StoredPath| {
        places.iter().any(|it| it.starts_with(&path.0) || path.0.starts_with(it))
    };
    for name in
        open.names()?.iter().filter_map(|name| name.to_str()).filter(|name| name.ends_with(".json"))
    {
        let top = match open.load::<Baseline>(name) {
            Loaded::Found(Baseline { top: Some(top), stores, .. }) => (overlaps(&top)
                || stores.iter().any(|store| overlaps(&store.common)))
            .then_some(top.0),
            _ => places.iter().find(|top| baseline_name(top) == name).map(PathBuf::from),
        };
        top.map(|top| Journal::open(caller, &top)?.settle_if_abandoned(report)).transpose()?;
    }
    Ok(())
}

/// In every project: the trees that killed sessions have left unchecked, and the files that are set aside.
pub(crate) fn unsettled(caller: &Caller) -> Result<(Vec<PathBuf>, BTreeSet<PathBuf>), Refusal> {
    let (all, mut abandoned, mut set_aside) = (all(caller)?, Vec::new(), BTreeSet::new());
    let open = all.create_child(OPEN)?;
    for name in all.names()?.iter().filter_map(|name| name.to_str()).filter(|name| *name != OPEN) {
        let Some(directory) = all.child(name)? else { continue };
        let _lock = directory.lock()?;
        let files = directory.child("set-aside")?.map(|it| Shelf::new(it).list()).transpose()?;
        set_aside.extend(files.into_iter().flatten().map(|file| file.path.0));
        let top = open.load::<Baseline>(&format!("{name}.json")).found().and_then(|it| it.top);
        let is_alone = directory.create_child("sessions")?.try_lock()?.is_some();
        abandoned.extend(top.map(|top| top.0).filter(|top| is_alone && top.exists()));
    }
    Ok((abandoned, set_aside))
}

fn baseline_name(top: &Path) -> String {
    store::name_for(top) + ".json"
}

impl Journal {
    pub(super) fn open(caller: &Caller, top: &Path) -> Result<Self, Refusal> {
        let all = all(caller)?;
        let directory = all.create_child(store::name_for(top))?;
        Ok(Self {
            caller: caller.clone(),
            top: top.into(),
            sessions: directory.create_child("sessions")?,
            open: all.create_child(OPEN)?,
            name: baseline_name(top),
            directory,
        })
    }

    pub(super) fn place_for_large_file(&self) -> Result<PathBuf, Refusal> {
        Ok(self.directory.create_child("large")?.path().join(store::random_name()?))
    }

    pub(super) fn shelf(&self) -> Result<Shelf, Refusal> {
        self.directory.create_child("set-aside").map(Shelf::new)
    }

    pub(super) fn configs(&self) -> Result<PrivateDir, Refusal> {
        crate::sandbox::holder(&self.caller.places, &self.top)?.create_child("git")
    }

    /// Keeps the latest copy of a config whose changes were not all taken.
    pub(super) fn keep_config_copy(&self, host: &Path, bytes: &[u8]) -> Option<PathBuf> {
        let name = format!(
            "git-config-{:.8}",
            Digest::of(host.as_os_str().as_encoded_bytes()).to_string()
        );
        self.directory.write(&name, bytes).ok().map(|()| self.directory.path().join(name))
    }

    fn settle_if_abandoned(&self, report: &mut Report) -> Result<(), Refusal> {
        let _lock = self.directory.lock()?;
        private_config::copy_back_abandoned(self, report)?;
        match (self.sessions.try_lock()?, self.load()) {
            (Some(_alone), Loaded::Found(baseline)) => self.settle(baseline, true, report),
            (Some(_alone), Loaded::Unreadable) => {
                report.note("a session was cut short, and its journal is damaged: check the project yourself".into());
                self.open.remove(&self.name)
            }
            _ => Ok(()),
        }
    }

    /// Records how things stand, or joins the sessions that already have.
    pub(super) fn join(
        &self,
        tree: &Repository,
        list: &WatchList,
        ControlFiles { paths: control, is_covered, covered }: ControlFiles,
    ) -> Result<Share, Refusal> {
        let _lock = self.directory.lock()?;
        let earlier = self.load().found();
        let was_safe = |path: &Path| earlier.as_ref().is_none_or(|it| it.covers(path));
        let mut baseline = match earlier.clone() {
            Some(mut shared) => {
                let more = list.watch.iter().filter(|rule| !shared.list.watch.contains(rule));
                shared.list.watch.extend(more.cloned().collect::<Vec<_>>());
                shared.list.unwatch.retain(|rule| list.unwatch.contains(rule));
                shared.covered = &shared.covered & &covered;
                shared
            }
            None => self.survey(tree, list, covered)?,
        };
        let inside = control.iter().filter(|_| !is_covered).flat_map(|path| super::children(path));
        for path in control.iter().cloned().chain(inside) {
            // Until now no sandbox could write it, or else the baseline has it already.
            let contents = baseline
                .copy_of(&path)
                .filter(|_| was_safe(&path) && baseline.file(&path).is_none());
            contents.iter().for_each(|contents| baseline.accept(&path, contents));
        }
        self.open.save_quickly(&self.name, &baseline)?;
        self.sessions.lock_shared().map(Share)
    }

    /// Looks at what has changed. The last session to leave takes the journal with it.
    pub(super) fn leave(&self, share: Share, report: &mut Report) -> Result<(), Refusal> {
        let _lock = self.directory.lock()?;
        drop(share);
        let baseline = self
            .load()
            .found()
            .ok_or("it is gone")
            .map_err(Refusal::io("read the session's journal"))?;
        self.settle(baseline, self.sessions.try_lock()?.is_some(), report)
    }

    /// Changes the baseline under the lock, if sessions are running. `change` is called either way.
    pub(super) fn update<T>(
        &self,
        change: impl FnOnce(&mut Baseline) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let _lock = self.directory.lock()?;
        let before = self.load().found();
        let mut baseline = before.clone().unwrap_or_default();
        let result = change(&mut baseline)?;
        if before.is_some_and(|before| before != baseline) {
            self.open.save_quickly(&self.name, &baseline)?;
        }
        Ok(result)
    }

    /// Walks the tree, as a launch may not, and keeps copies of the files that are still as they were.
    pub(super) fn deepen(&self) -> Result<(), Refusal> {
        let Some(seen) = self.load().found() else { return Ok(()) };
        let (found, inventory, matcher) =
            (settle::walk(self, &seen), self.inventory(), seen.list.compile());
        self.update(|baseline| {
            for path in found.files.keys() {
                // In this order, so that a change between the two is noticed.
                let contents = baseline.copy_of(path);
                let is_new = settle::may_have_changed(
                    &self.top,
                    baseline,
                    &matcher,
                    path,
                    inventory.as_ref(),
                );
                contents
                    .filter(|_| !is_new)
                    .into_iter()
                    .for_each(|contents| baseline.accept(path, &contents));
            }
            Ok(())
        })
    }

    fn load(&self) -> Loaded<Baseline> {
        self.open.load(&self.name)
    }

    fn inventory(&self) -> Option<Inventory> {
        self.directory.load(INVENTORY).found()
    }

    /// A journal with a file that could not be settled stays open, for the next session to try again.
    fn settle(
        &self,
        mut baseline: Baseline,
        is_last: bool,
        report: &mut Report,
    ) -> Result<(), Refusal> {
        let (taken, before) = (self.now()?, self.inventory());
        let paths = settle::everything(self, &mut baseline, before.as_ref(), report)?;
        let is_done = is_last && paths.is_some();
        let paths = paths.filter(|paths| before.is_none_or(|before| before.paths != *paths));
        paths
            .map(|paths| self.directory.save_quickly(INVENTORY, &Inventory { taken, paths }))
            .transpose()?;
        if is_done {
            self.open.remove(&self.name)
        } else {
            self.open.save_quickly(&self.name, &baseline)
        }
    }

    fn survey(
        &self,
        tree: &Repository,
        list: &WatchList,
        covered: BTreeSet<(StoredPath, Identity)>,
    ) -> Result<Baseline, Refusal> {
        let (since, inventory) = (self.now()?, self.inventory().unwrap_or_default());
        let store = |(common, work_tree): &(PathBuf, PathBuf)| {
            let git = super::repository::follow(&work_tree.join(".git"), b"gitdir: ");
            let head = history::head(git.as_deref().unwrap_or(common), common);
            Store {
                common: StoredPath(common.clone()),
                work_tree: StoredPath(work_tree.clone()),
                head,
                tips: history::tips(common),
            }
        };
        let mut baseline = Baseline {
            top: Some(StoredPath(self.top.clone())),
            since,
            list: list.clone(),
            absent: tree.absent.iter().cloned().map(StoredPath).collect(),
            configs: tree
                .configs
                .iter()
                .chain(&tree.included)
                .map(|path| StoredPath(real(path)))
                .collect(),
            stores: tree.stores.iter().map(store).collect(),
            ..Baseline::default()
        };
        let found =
            Scanner::glance(&self.top, list.compile(), inventory.paths.iter().map(|path| &*path.0));
        for path in found.files.keys() {
            baseline
                .copy_of(path)
                .into_iter()
                .for_each(|contents| baseline.accept(path, &contents));
        }
        Ok(Baseline { covered, ..baseline })
    }

    /// No later change is stamped earlier than this. Changing a file whose stamp has just been read
    /// gets a fine stamp from recent kernels, so that earlier changes are stamped earlier too.
    fn now(&self) -> Result<Stamp, Refusal> {
        let path = self.sessions.path();
        let touched = path
            .metadata()
            .and_then(|meta| std::fs::set_permissions(path, meta.permissions()))
            .and_then(|()| path.metadata());
        let touched = touched.map_err(Refusal::io(format!("write {path:?}")))?;
        Ok((touched.ctime(), touched.ctime_nsec()))
    }
}

#[test]
fn saved_copies_open_whole() {
    crate::saved::assert_opens_whole::<Baseline>("*/baseline.json");
    crate::saved::assert_opens_whole::<Inventory>("*/inventory.json");
}
