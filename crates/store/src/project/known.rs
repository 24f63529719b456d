//! Tells which of the projects on record are gone for good, so that their state can be freed.
//!
//! A project that is not where it was may only have been moved, or be on a disk that is not
//! mounted. In doubt it counts as present.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use records::Refusal;

use super::lookup::Lookup;
use super::registry::Registry;
use super::stored::Sighting;
use crate::{AppDirs, FileId, real_path, walk};

/// How many levels below the home, `/tmp` or its old place a project that has moved is looked for.
const SEARCH_DEPTH: usize = 6;
/// Large directories that belong to a tool, where nobody keeps a project.
const NOT_SEARCHED: [&str; 6] = [".cache", ".cargo", ".git", ".npm", ".rustup", "node_modules"];

/// A project that Airlock has state for.
#[derive(Debug, Clone)]
pub struct KnownProject {
    /// Where it was last seen.
    pub root: PathBuf,
    /// Whether its directory has been deleted.
    pub is_gone: bool,
}

impl KnownProject {
    /// Every project on record, by its name.
    pub fn all(app_dirs: &AppDirs) -> Result<BTreeMap<String, Self>, Refusal> {
        let Some(registry) = Registry::open(app_dirs)? else { return Ok(BTreeMap::new()) };
        let home = real_path(&app_dirs.home);
        let mut projects: BTreeMap<String, Self> = BTreeMap::new();
        let mut missing = Vec::new();
        for sighting in registry.sightings()? {
            let is_there = sighting.root.is_dir() && {
                let Lookup { project, .. } = registry.look_up(&sighting.root)?;
                project.name.as_str() == sighting.name
                    || FileId::at(&sighting.root) == sighting.directory
            };
            let project = Self { root: sighting.root.clone(), is_gone: true };
            let project = projects.entry(sighting.name.clone()).or_insert(project);
            if is_there || may_come_back(&sighting, &home) {
                *project = Self { root: sighting.root, is_gone: false };
            } else {
                missing.push(sighting);
            }
        }

        missing
            .retain(|sighting| projects.get(&sighting.name).is_some_and(|project| project.is_gone));
        for (name, root) in search(&missing, &home) {
            projects.insert(name, Self { root, is_gone: false });
        }
        Ok(projects)
    }
}

fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().skip(1).find(|above| above.is_dir()).unwrap_or(Path::new("/"))
}

fn may_come_back(sighting: &Sighting, home: &Path) -> bool {
    if sighting.root.exists() {
        return false;
    }
    let nearest = nearest_existing(&sighting.root);
    let is_on_other_branch =
        sighting.is_in_repository && nearest.ancestors().any(|above| above.join(".git").exists());
    // What is left of a disk that is not mounted is an empty directory, or none.
    let is_empty = nearest.read_dir().map_or(true, |mut entries| entries.next().is_none());
    let is_parent = sighting.root.parent() == Some(nearest);
    let is_mount_directory =
        ["/Volumes", "/media", "/mnt", "/run/media"].iter().any(|top| nearest.starts_with(top));
    let may_be_unmounted = if nearest.starts_with(home) {
        is_empty && !is_parent
    } else {
        is_empty || !is_parent || is_mount_directory
    };
    is_on_other_branch || may_be_unmounted
}

/// Looks for the directories of `missing` by their identities. Returns the name and the new path of
/// each that it finds.
fn search(missing: &[Sighting], home: &Path) -> Vec<(String, PathBuf)> {
    let mut wanted: BTreeMap<u64, Vec<&Sighting>> = BTreeMap::new();
    let mut starts = BTreeSet::new();
    for sighting in missing {
        if let Some(directory) = sighting.directory {
            wanted.entry(directory.inode()).or_default().push(sighting);
            starts.extend([home, nearest_existing(&sighting.root), Path::new("/tmp")]);
        }
    }

    let jobs = starts.into_iter().map(|start| (start.to_owned(), 0)).collect();
    let outputs =
        walk(jobs, |(directory, depth): (PathBuf, usize), found: &mut Vec<_>, pending| {
            // A directory that cannot be listed has no project of this user's.
            for entry in directory.read_dir().into_iter().flatten().flatten() {
                if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    continue;
                }
                let path = entry.path();
                for sighting in wanted.get(&entry.ino()).into_iter().flatten() {
                    if FileId::at(&path) == sighting.directory {
                        found.push((sighting.name.clone(), path.clone()));
                    }
                }
                let name = entry.file_name();
                if depth < SEARCH_DEPTH && NOT_SEARCHED.iter().all(|skipped| name != *skipped) {
                    pending.push((path, depth + 1));
                }
            }
        });
    outputs.into_iter().flatten().collect()
}
