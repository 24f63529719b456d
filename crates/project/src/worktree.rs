//! What a linked worktree takes from its main checkout: approvals where they mean the same, and
//! the restrictions of the local layer.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use config_layers::{Bases, Config, Document, Layer};
use git_repo::GitDirs;
use records::Refusal;
use store::real_path;
use trust_ledger::Ledger;

use super::file::ProjectFile;
use super::moved::{is_in_file_name, strings_in};
use super::{LOCAL_FILE, exists};

/// The approved local layer of a main checkout. Git does not copy that file into a worktree.
#[derive(Debug)]
pub(super) struct MainLocalLayer {
    document: Document,
    main: Bases,
    /// The same directory in the worktree.
    here: Bases,
}

impl MainLocalLayer {
    /// Looks at each directory from `directory` upward, because in the main checkout the
    /// local file may be all that makes one of them a root. `files` are this project's own.
    pub(super) fn find(
        ledger: &Ledger,
        bases: &Bases,
        directory: &Path,
        files: &[ProjectFile],
    ) -> Result<Vec<Self>, Refusal> {
        let mut layers = Vec::new();
        let remembered = ledger.main_roots(&bases.root)?;
        // With no file here, a local file further up would be the root's, as above a submodule.
        let has_own_file = files.iter().any(ProjectFile::exists);
        for here in directory.ancestors() {
            let below_root = here.strip_prefix(&bases.root).ok();
            if has_own_file && below_root.is_none() {
                break;
            }
            let mut counterparts = counterparts(here);
            if let Some(rest) = below_root {
                counterparts
                    .extend(remembered.iter().map(|root| root.iter().chain(rest).collect()));
            }
            for main in counterparts.into_iter().filter(|main| main != here && main.is_dir()) {
                let path = main.join(LOCAL_FILE);
                let Some(bytes) = ledger.last_approved(&path)? else { continue };
                let own_path = here.join(LOCAL_FILE);
                if files.iter().any(|file| file.path == own_path && file.bytes() == Some(&bytes)) {
                    continue;
                }
                layers.push(Self {
                    document: Document::parse(Layer::Local, &path, &bytes)?,
                    main: Bases { home: bases.home.clone(), root: main },
                    here: Bases { home: bases.home.clone(), root: here.to_owned() },
                });
            }
        }
        Ok(layers)
    }

    /// Keeps `layers` in force at `root` whatever becomes of git's pointers. Call it before a
    /// sandbox starts there.
    pub(super) fn remember(layers: &[Self], ledger: &Ledger, root: &Path) -> Result<(), Refusal> {
        if layers.is_empty() {
            return Ok(());
        }
        for main_root in counterparts(root) {
            let is_from_there = |layer: &Self| {
                layer.main.root.starts_with(&main_root) || main_root.starts_with(&layer.main.root)
            };
            if layers.iter().any(is_from_there) {
                ledger.remember_main_root(root, &main_root)?;
            }
        }
        Ok(())
    }

    pub(super) fn restrict(&self, config: &mut Config) -> Result<(), Refusal> {
        config.add_restrictions(&self.document, &self.main, &self.here)
    }
}

/// The same directory in each main checkout, if `directory` is in a linked worktree.
///
/// It does not check that the repository has registered the worktree. A forged pointer can only
/// add restrictions, whereas a check could be made to fail in order to shed them.
fn counterparts(directory: &Path) -> BTreeSet<PathBuf> {
    let mut counterparts = BTreeSet::new();
    let Some(top) = top_of(directory) else { return counterparts };
    let Some(git) = GitDirs::of(top).filter(|git| git.own != git.common) else {
        return counterparts;
    };
    for mut checkout in main_checkouts(&git.common) {
        checkout.extend(directory.iter().skip(top.iter().count()));
        counterparts.insert(checkout);
    }
    counterparts
}

/// The main checkout of the repository at `common`. A bare one has none, so all its worktrees count.
fn main_checkouts(common: &Path) -> Vec<PathBuf> {
    let mut checkouts = Vec::new();
    // People also keep a bare repository in `.bare`, beside a `.git` file that names it.
    if let Some(parent) = common.parent()
        && (common.ends_with(".git") || GitDirs::of(parent).is_some_and(|git| git.own == common))
    {
        checkouts.push(parent.to_owned());
    }
    // A sparse checkout moves these settings to the second file.
    for name in ["config", "config.worktree"] {
        let Some(config) = git_repo::Config::read(&common.join(name)) else { continue };
        if let Some(submodule) = config.last("core", None, "worktree") {
            checkouts.push(real_path(&common.join(submodule)));
        }
        if config.last("core", None, "bare") == Some("true") {
            checkouts.extend(git_repo::work_trees_of(common));
        }
    }
    checkouts
}

fn top_of(directory: &Path) -> Option<&Path> {
    directory.ancestors().find(|top| exists(&top.join(".git")))
}

/// Whether each relative path in `file` stays in its checkout, or leads to the same place from
/// this worktree as from the main checkout. Outside a worktree it is true.
///
/// It looks at every string, so that it covers commands and keys that are added later.
pub(super) fn means_the_same_in_main_checkout(file: &ProjectFile) -> bool {
    let Some(bytes) = file.bytes() else { return true };
    let Some(in_main) = git_repo::in_main_checkout(&file.path) else { return true };
    let (Some(here), Some(main)) = (file.path.parent(), in_main.parent()) else { return false };
    let Some(top) = top_of(here) else { return false };
    // A file that is not TOML was never approved, so there is nothing to share.
    let strings = strings_in(bytes).unwrap_or_default();
    strings.iter().all(|text| leads_to_the_same(text, top, here, main))
}

/// `text` may be one path with spaces in it, or a command's argument that holds several.
fn leads_to_the_same(text: &str, top: &Path, here: &Path, main: &Path) -> bool {
    let words = text.split(|letter| letter != '/' && !is_in_file_name(letter));
    words.chain([text]).all(|path| {
        let levels = levels_climbed(path);
        let highest = here.ancestors().nth(levels);
        highest.is_some_and(|it| it.starts_with(top)) || highest == main.ancestors().nth(levels)
    })
}

/// How far above its start a path gets. A leading slash may follow a placeholder for the root.
fn levels_climbed(path: &str) -> usize {
    let mut below_highest = 0_usize;
    let mut levels = 0;
    for part in Path::new(path).components() {
        match part {
            Component::Normal(_) => below_highest += 1,
            Component::ParentDir if below_highest > 0 => below_highest -= 1,
            Component::ParentDir => levels += 1,
            _ => {}
        }
    }
    levels
}

#[test]
fn a_path_means_the_same_if_it_stays_in_the_checkout_or_meets_the_others() {
    let is_same = |text: &str| {
        let top = Path::new("/code/trees/topic");
        leads_to_the_same(text, top, &top.join("app"), Path::new("/code/main/x/app"))
    };
    for text in ["data", "a/../b", "../lib", "../../../docs", "~/a/../b", "main..topic", "./..."] {
        assert!(is_same(text), "{text}");
    }
    for text in ["../..", "a/../../../b", "--file=../../b", "{sandbox_root}/../../b", "cat ../../b"]
    {
        assert!(!is_same(text), "{text}");
    }
}
