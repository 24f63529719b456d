//! Keeps a tree's untracked `.env` files from its sandboxes.
//!
//! Such a file reads as empty inside, so that programs which load it go on. A tracked one stays:
//! its bytes are in the repository, which the sandbox can read anyway.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use confine::{Backend, Policy};
use git_repo::{GitDirs, Index, is_package_directory};
use records::{Code, Refusal};
use rustix::fs::{CWD, FileType};
use store::{Links, ReadOnce, StoredPath, real_path, walk};

mod text;
use crate::GuardSpec;
use crate::report::{self, name_in};
use crate::state::env_files::HiddenEnvFiles;
use crate::state::tree::Tree;
use crate::survey::is_env_name;
use crate::survey::walk::{Listing, open_directory};

/// The most files that are hidden in one tree. Each takes a mount.
const MAX_FILES: usize = 2048;
/// No user keeps a file this deep, and a rule could not name one much deeper.
const MAX_PATH_SIZE: usize = 3072;
/// A larger file is hidden without a look at what it holds.
const MAX_SIZE: usize = 1 << 20;

/// The `.env` files of one tree.
pub(crate) struct EnvFiles<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) spec: &'a GuardSpec,
    pub(crate) root: &'a Path,
    /// Whether the user's `reveal` names a path.
    pub(crate) is_revealed: &'a dyn Fn(&Path) -> bool,
}

impl EnvFiles<'_> {
    /// Hides those of `found` that need it from each of `policies` that shows them. Returns the
    /// ones that it has hidden.
    pub(crate) fn hide(
        &self,
        found: &BTreeSet<PathBuf>,
        policies: &mut [&mut Policy],
    ) -> Result<BTreeSet<PathBuf>, Refusal> {
        let chosen = self.choose(found)?;
        let mut hidden = BTreeSet::new();
        if chosen.is_empty() {
            return Ok(hidden);
        }
        for policy in policies {
            let readable: Vec<PathBuf> = policy.grants().map(real_path).collect();
            let writable: Vec<PathBuf> = policy.write_grants().map(real_path).collect();
            let mut cannot_hide = Vec::new();
            for path in &chosen {
                let is_beneath = |grant: &PathBuf| path.starts_with(grant);
                // A grant that names the file itself is the user's way to reveal it to one sandbox.
                if !readable.iter().any(is_beneath) || readable.contains(path) {
                    continue;
                }
                if self.spec.backend.has_mounts() {
                    policy.file(path, Vec::new());
                } else if self.spec.backend == Backend::Landlock && writable.iter().any(is_beneath)
                {
                    if read(path).is_none_or(|bytes| !text::is_blank(&bytes)) {
                        cannot_hide.push(path);
                    }
                    continue;
                } else {
                    policy.hide(path);
                }
                tracing::debug!(?path, "hiding a .env file");
                hidden.insert(path.clone());
            }
            if !cannot_hide.is_empty() {
                return Err(self.refuse_on_landlock(&cannot_hide));
            }
        }
        Ok(hidden)
    }

    /// Records what has been hidden, and tells the user of each file that is new. Call it under the
    /// tree's lock.
    pub(crate) fn remember(&self, hidden: &BTreeSet<PathBuf>) -> Result<(), Refusal> {
        if hidden.is_empty() {
            return Ok(());
        }
        let mut record = HiddenEnvFiles::read(&self.tree.shared)?;
        let mut new = Vec::new();
        for path in hidden {
            if record.files.insert(self.stored(path)) {
                new.push(path);
            }
        }
        if new.is_empty() {
            return Ok(());
        }
        let effect =
            if self.spec.backend.has_mounts() { "reads as empty" } else { "is unreadable" };
        self.tree.add_notices(&[format!(
            "a `.env` file that git does not track {effect} in the sandbox. In {:?}: {}. {}",
            self.root,
            self.list(&new),
            self.how_to_reveal(&new),
        )])?;
        record.files.retain(|path| self.root.join(&path.0).symlink_metadata().is_ok());
        record.save(&self.tree.shared)
    }

    /// The real paths of the files that may hold the user's secrets.
    pub(crate) fn choose(&self, found: &BTreeSet<PathBuf>) -> Result<BTreeSet<PathBuf>, Refusal> {
        let mut chosen = BTreeSet::new();
        if found.is_empty() {
            return Ok(chosen);
        }
        let hidden_before = HiddenEnvFiles::read(&self.tree.shared)?;
        let hidden_by_config: Vec<PathBuf> =
            self.spec.hidden.iter().map(|path| real_path(path)).collect();
        let mut indexes = Indexes::default();
        for path in &with_directories_opened(found) {
            // A link is often all that stands at the name, and the secrets are where it leads.
            let real = real_path(path);
            let is_exempt = !self.is_searched(path)
                || !self.is_searched(&real)
                || real.symlink_metadata().map_or(true, |metadata| metadata.is_dir())
                || hidden_by_config.iter().any(|hidden| real.starts_with(hidden))
                || (self.is_revealed)(path)
                || (self.is_revealed)(&real);
            if is_exempt {
                continue;
            }
            let text = read(&real);
            let is_in_repository = match indexes.staged(&real) {
                // The agent can put any name in the index. It cannot guess a secret file's id.
                Some(id) if hidden_before.files.contains(&self.stored(&real)) => {
                    text.as_ref().is_some_and(|text| id.for_object("blob", text) == id)
                }
                Some(_) => true,
                None => false,
            };
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_harmless = text.is_some_and(|bytes| text::is_harmless(&name, &bytes));
            if !is_in_repository && !is_harmless {
                chosen.insert(real);
            }
        }
        if chosen.len() > MAX_FILES {
            let cause = format!(
                "{:?} has more than {MAX_FILES} `.env` files that git does not track",
                self.root
            );
            let remedy = "Remove those that you do not need, or name their directory in `reveal`.";
            return Err(Refusal::new(Code::LimitExceeded, cause, remedy));
        }
        Ok(chosen)
    }

    fn is_searched(&self, path: &Path) -> bool {
        let Ok(in_tree) = path.strip_prefix(self.root) else { return false };
        path.as_os_str().len() <= MAX_PATH_SIZE && !in_tree.iter().any(is_not_searched)
    }

    fn stored(&self, path: &Path) -> StoredPath {
        StoredPath(path.strip_prefix(self.root).unwrap_or(path).to_owned())
    }

    fn refuse_on_landlock(&self, files: &[&PathBuf]) -> Refusal {
        let cause = format!(
            "`landlock` cannot hide a file in a directory that the sandbox writes, and these `.env` \
             files in {:?} may hold secrets: {}",
            self.root,
            self.list(files)
        );
        let remedy = format!("Move them out of that directory. {}", self.how_to_reveal(files));
        Refusal::new(Code::ConfineUnavailable, cause, remedy)
    }

    fn how_to_reveal(&self, files: &[&PathBuf]) -> String {
        let base = if self.root == self.spec.root { self.root } else { Path::new("") };
        let example = files.first().map(|path| name_in(base, path)).unwrap_or_default();
        format!(
            "To let the sandbox read one, add `reveal = [{example:?}]` under [agent.filesystem]."
        )
    }

    fn list(&self, files: &[&PathBuf]) -> String {
        report::list(files.iter().map(|path| name_in(self.root, path)).collect())
    }
}

/// The index of each work tree that has been asked about.
#[derive(Default)]
struct Indexes(BTreeMap<PathBuf, Index>);

impl Indexes {
    /// What the nearest repository has staged for `path`. An index that cannot be read has nothing.
    fn staged(&mut self, path: &Path) -> Option<git_repo::ObjectId> {
        let work_tree = git_repo::work_tree_above(path)?;
        let index = self.0.entry(work_tree.to_owned()).or_insert_with(|| {
            GitDirs::of(work_tree).and_then(|dirs| Index::read(&dirs)).unwrap_or_default()
        });
        let id = &index.get(path.strip_prefix(work_tree).ok()?)?.id;
        // `git add` in a sandbox stages the empty stand-in, and `git add -N` stages nothing.
        let is_empty = id.for_object("blob", b"") == *id;
        if is_empty { None } else { Some(id.clone()) }
    }
}

/// `found`, and every file beneath those of them that are directories such as `.envs`.
fn with_directories_opened(found: &BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    let mut directories = Vec::new();
    for path in found {
        let is_directory = path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
        if is_directory && !holds_an_environment(path) {
            directories.push(path.clone());
        }
    }
    let mut all = found.clone();
    if !directories.is_empty() {
        all.extend(find_named(directories, |_| true));
    }
    all
}

/// `.env` is also a usual name for a virtual environment, and `.envs` for a directory of them.
fn holds_an_environment(directory: &Path) -> bool {
    let mut candidates = git_repo::children(directory);
    candidates.push(directory.to_owned());
    let markers = ["bin/activate", "conda-meta", "pyvenv.cfg"];
    candidates.iter().any(|path| markers.iter().any(|marker| path.join(marker).exists()))
}

/// The `.env` files and directories beneath `directories`, for places that the survey does not
/// walk.
pub(crate) fn find_in(directories: Vec<PathBuf>) -> BTreeSet<PathBuf> {
    find_named(directories, is_env_name)
}

fn find_named(directories: Vec<PathBuf>, is_wanted: fn(&OsStr) -> bool) -> BTreeSet<PathBuf> {
    let outputs = walk(directories, |directory, found: &mut Vec<PathBuf>, pending| {
        // What cannot be listed here cannot be listed inside either.
        let Ok(Some(opened)) = open_directory(CWD, &directory) else { return };
        let Ok(listing) = Listing::of(&opened) else { return };
        for (name, kind) in listing.iter() {
            let name = OsStr::from_bytes(name);
            if kind == FileType::Directory && !is_not_searched(name) {
                pending.push(directory.join(name));
            }
            if is_wanted(name) {
                found.push(directory.join(name));
            }
        }
    });
    outputs.into_iter().flatten().collect()
}

/// Packages ship `.env` files of their own, which hold nothing of the user's.
fn is_not_searched(name: &OsStr) -> bool {
    name == ".git" || is_package_directory(name)
}

/// A FIFO, such as a password manager puts there, is not opened: that could make it ask the user.
fn read(path: &Path) -> Option<Vec<u8>> {
    if !path.is_file() {
        return None;
    }
    match ReadOnce::open(path, Links::Refuse, MAX_SIZE) {
        Ok(file) => file.map(ReadOnce::into_bytes),
        Err(_) => {
            tracing::debug!(?path, "could not read a .env file, so it may hold secrets");
            None
        }
    }
}
