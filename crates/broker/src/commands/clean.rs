//! `airlock clean`: what Airlock stores, and which of it belongs to nothing any more.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use checkpoint::{ALL_HISTORIES, History};
use git_guard::PendingWork;
use host_context::HostContext;
use records::{ByteSize, Refusal};
use store::{AppDirs, KnownProject, PrivateDir, disk_usage};

use crate::guard::guard_host;

/// The name of the part that has checkpoints. Its `sessions` are records, and no `/tmp`.
const CHECKPOINTS: &str = "checkpoints";

/// What is stored for one project, or for one purpose that all share.
#[derive(Debug)]
#[non_exhaustive]
pub struct StoredItem {
    /// The project's path, or else the name of Airlock's directory.
    pub owner: PathBuf,
    /// What it is made of, with each part's size.
    pub parts: BTreeMap<&'static str, ByteSize>,
    /// How much of it can be freed.
    pub unneeded: ByteSize,
    /// Whether that is all of it, because the project has been deleted.
    pub is_gone: bool,
    /// The directory of its drafts, if they alone keep a project that was not found from being freed.
    pub orphaned_drafts: Option<PathBuf>,
    directories: Vec<PathBuf>,
    history: Option<History>,
}

/// All that Airlock stores for this user.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Storage {
    /// The largest is first.
    pub items: Vec<StoredItem>,
    /// Why some of it could not be looked into. That stays.
    pub problems: Vec<Refusal>,
}

impl StoredItem {
    fn new(owner: PathBuf) -> Self {
        Self {
            owner,
            parts: BTreeMap::new(),
            unneeded: ByteSize(0),
            is_gone: false,
            orphaned_drafts: None,
            directories: Vec::new(),
            history: None,
        }
    }

    /// The size of all its parts.
    pub fn size(&self) -> ByteSize {
        ByteSize(self.parts.values().map(|size| size.0).sum())
    }

    fn add(&mut self, part: &'static str, bytes: u64) {
        self.parts.entry(part).or_default().0 += bytes;
    }

    /// Adds one of a project's directories. `other` names what is in it that has no name of its own.
    fn add_directory(&mut self, directory: PathBuf, other: &'static str) {
        for child in git_repo::children(&directory) {
            let part = match child.file_name().and_then(|name| name.to_str()) {
                Some("drafts") => "drafts",
                Some("home" | "homes") => "private homes",
                Some("caches") => "caches",
                Some("sessions") if other != CHECKPOINTS => "kept from /tmp",
                _ => other,
            };
            self.add(part, disk_usage(&child));
        }
        self.directories.push(directory);
    }
}

/// The directories that have one of their own for each project, and what those mostly hold.
fn per_project(app_dirs: &AppDirs) -> [(PathBuf, &'static str); 4] {
    [
        (app_dirs.data.join(ALL_HISTORIES), CHECKPOINTS),
        (app_dirs.data.join("projects"), "records"),
        (app_dirs.state.join("guard"), "records"),
        (app_dirs.state.join("log"), "log"),
    ]
}

impl Storage {
    /// Measures it all, and changes nothing.
    pub fn survey(host: &HostContext) -> Result<Self, Refusal> {
        let app_dirs = &host.app_dirs;
        app_dirs.check_directories()?;
        let known = KnownProject::all(app_dirs)?;
        let per_project = per_project(app_dirs);

        let mut projects: BTreeMap<String, StoredItem> = BTreeMap::new();
        let mut shared: BTreeMap<PathBuf, StoredItem> = BTreeMap::new();
        for path in
            [&app_dirs.data, &app_dirs.state].into_iter().flat_map(|top| git_repo::children(top))
        {
            let name = PathBuf::from(path.file_name().unwrap_or_default());
            let mut add_shared = |bytes| {
                let owner = if path.is_dir() { name.clone() } else { "records".into() };
                shared
                    .entry(owner.clone())
                    .or_insert_with(|| StoredItem::new(owner))
                    .add("shared by all projects", bytes);
            };
            let Some((_, other)) = per_project.iter().find(|(parent, _)| *parent == path) else {
                add_shared(disk_usage(&path));
                continue;
            };
            for directory in git_repo::children(&path) {
                let name = directory.file_name().unwrap_or_default().to_string_lossy().into_owned();
                match known.get(&name) {
                    Some(KnownProject { root, is_gone }) => {
                        let item =
                            projects.entry(name).or_insert_with(|| StoredItem::new(root.clone()));
                        item.is_gone = *is_gone;
                        item.add_directory(directory, other);
                    }
                    None => add_shared(disk_usage(&directory)),
                }
            }
        }

        let mut storage = Self::default();
        let pending = PendingWork::find(&guard_host(host), None)?;
        for (name, item) in &mut projects {
            if let Err(refusal) = find_unneeded(app_dirs, name, item, &pending) {
                item.is_gone = false;
                storage.problems.push(refusal);
            }
        }
        storage.items = projects
            .into_values()
            .chain(shared.into_values())
            .filter(|item| item.size().0 > 0)
            .collect();
        storage.items.sort_by_key(|item| std::cmp::Reverse(item.size()));
        Ok(storage)
    }

    /// How much [`free`](Self::free) would free.
    pub fn unneeded(&self) -> ByteSize {
        ByteSize(self.items.iter().map(|item| item.unneeded.0).sum())
    }

    /// Frees what is not needed. It goes on past a failure, and returns them all.
    pub fn free(&self) -> Vec<Refusal> {
        let mut failures = Vec::new();
        for item in self.items.iter().filter(|item| item.unneeded.0 > 0) {
            if item.is_gone {
                failures.extend(
                    item.directories.iter().filter_map(|directory| remove(directory).err()),
                );
            } else if let Some(history) = &item.history {
                failures.extend(history.free_unneeded().err());
            }
        }
        failures
    }
}

/// Of a project that is gone, that is all, unless it has a draft, a session still runs there, or a change
/// that may be the user's own is set aside. Of any other, it is the checkpoints that have expired.
fn find_unneeded(
    app_dirs: &AppDirs,
    name: &str,
    item: &mut StoredItem,
    pending: &PendingWork,
) -> Result<(), Refusal> {
    let directory = PrivateDir::open(&app_dirs.data.join(ALL_HISTORIES).join(name))?;
    let history = directory.map(|directory| History::at(directory, &item.owner));
    let is_in_use = history.as_ref().map(History::is_in_use).transpose()? == Some(true);
    let is_own = |path: &Path| item.directories.iter().any(|directory| path.starts_with(directory));
    let has_set_aside = pending.orphaned.iter().any(|changes| is_own(&changes.directory));

    item.is_gone &= !is_in_use && !has_set_aside;
    // A draft may be the only copy of its work, and of the project.
    if item.is_gone
        && let Some(history) = &history
        && let Some(draft) = history.drafts()?.first()
    {
        item.orphaned_drafts = draft.path.ancestors().nth(2).map(Path::to_owned);
        item.is_gone = false;
    }
    if item.is_gone {
        item.unneeded = item.size();
    } else if let Some(history) = &history {
        item.unneeded = ByteSize(history.unneeded_size()?);
    }
    item.history = history;
    Ok(())
}

fn remove(directory: &Path) -> Result<(), Refusal> {
    match (directory.parent().map(PrivateDir::open).transpose()?.flatten(), directory.file_name()) {
        (Some(parent), Some(name)) => parent.remove(name),
        _ => Ok(()),
    }
}
