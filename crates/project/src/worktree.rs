//! What a linked worktree takes from its main checkout: approvals where they mean the same, and
//! the local layer. Where it cannot share that layer's approval, it takes its restrictions alone.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use config_layers::{Config, Document, Layer, Origin, PathBases};
use git_repo::GitDirs;
use records::Refusal;
use store::real_path;
use trust_ledger::{Approved, Ledger};

use crate::config_strings::{is_file_name_char, strings_in};
use crate::moved;
use crate::project_file::ProjectFile;
use crate::root::{LOCAL_FILE, exists};

/// The approved local layer of a main checkout. Git does not copy that file into a worktree.
#[derive(Debug)]
pub(crate) struct MainLocalLayer {
    pub(crate) document: Document,
    pub(crate) path: PathBuf,
    /// The approval of the whole file, if this worktree shares it.
    pub(crate) shared: Option<Approved>,
    /// The directory of that file, in the main checkout.
    main: PathBases,
    /// The same directory in the worktree.
    here: PathBases,
}

impl MainLocalLayer {
    /// Finds the main checkout's local layers that apply in `directory`. `files` are this
    /// project's own.
    ///
    /// It looks at each directory from `directory` upward, because in the main checkout the local
    /// file may be all that makes one of them a root.
    pub(crate) fn find(
        ledger: &Ledger,
        bases: &PathBases,
        directory: &Path,
        files: &[ProjectFile],
    ) -> Result<Vec<Self>, Refusal> {
        let mut layers = Vec::new();
        let remembered_roots = ledger.main_roots(&bases.root)?;
        // With no file here, a local file further up would be the root's, as above a submodule.
        let has_own_file = files.iter().any(ProjectFile::exists);
        for here in directory.ancestors() {
            let below_root = here.strip_prefix(&bases.root).ok();
            if has_own_file && below_root.is_none() {
                break;
            }
            let mut counterparts = counterparts(here);
            if let Some(below_root) = below_root {
                for main_root in &remembered_roots {
                    counterparts.insert(main_root.iter().chain(below_root).collect());
                }
            }
            for main in counterparts {
                if main == here || !main.is_dir() {
                    continue;
                }
                let path = main.join(LOCAL_FILE);
                let Some(bytes) = ledger.last_approved(&path)? else { continue };
                let own_path = here.join(LOCAL_FILE);
                let is_own_copy =
                    |file: &ProjectFile| file.path == own_path && file.bytes() == Some(&bytes);
                if files.iter().any(is_own_copy) {
                    continue;
                }
                let main = PathBases { home: bases.home.clone(), root: main };
                let mut shared = None;
                if here == bases.root {
                    shared = shared_approval(ledger, &own_path, &main, &bytes)?;
                }
                let is_shared = shared.is_some();
                tracing::debug!(?path, is_shared, "found a local layer in the main checkout");
                layers.push(Self {
                    document: Document::parse(Layer::Local, &path, &bytes)?,
                    path,
                    shared,
                    main,
                    here: PathBases { home: bases.home.clone(), root: here.to_owned() },
                });
            }
        }
        Ok(layers)
    }

    /// Records where `layers` come from, so that they stay in force at `root` whatever becomes of
    /// git's pointers. Call it before a sandbox starts there.
    pub(crate) fn remember(layers: &[Self], ledger: &Ledger, root: &Path) -> Result<(), Refusal> {
        if layers.is_empty() {
            return Ok(());
        }
        for main_root in counterparts(root) {
            let is_from_this_checkout = |layer: &Self| {
                layer.main.root.starts_with(&main_root) || main_root.starts_with(&layer.main.root)
            };
            if layers.iter().any(is_from_this_checkout) {
                ledger.remember_main_root(root, &main_root)?;
            }
        }
        Ok(())
    }

    /// Adds this layer's restrictions to `config`, and none of its grants.
    pub(crate) fn restrict(&self, config: &mut Config) -> Result<(), Refusal> {
        config.add_restrictions(&self.document, &self.main, &self.here)
    }

    /// Completes `config`, into which all of this layer has been merged.
    pub(crate) fn adapt(&self, config: &mut Config) -> Result<(), Refusal> {
        self.drop_grants_of_absent_paths(config);
        config.adapt_shared_layer(&self.document, &self.main, &self.here)
    }

    /// A worktree lacks the main checkout's untracked files, and a grant of a path that does not
    /// exist would refuse the launch.
    fn drop_grants_of_absent_paths(&self, config: &mut Config) {
        let is_ours =
            |origin: &Origin| origin.file_and_line().is_some_and(|(file, _)| file == self.path);
        let is_absent = |path: &Path| path.starts_with(&self.here.root) && !exists(path);
        let Config { agent, tools_read, tools_write, tools, mcp, .. } = config;
        for grants in [&mut agent.read, &mut agent.write, tools_read, tools_write] {
            grants.retain(|grant| !is_ours(&grant.origin) || !is_absent(&grant.value));
        }
        for tool in tools.values_mut().filter(|tool| is_ours(&tool.origin)) {
            tool.value.extra_read.retain(|path| !is_absent(path));
            tool.value.extra_write.retain(|path| !is_absent(path));
        }
        for server in mcp.values_mut().filter(|server| is_ours(&server.origin)) {
            server.value.read.retain(|path| !is_absent(path));
            server.value.write.retain(|path| !is_absent(path));
        }
    }
}

/// The approval of the local file at `main`, which has `bytes`, if the worktree in which that file
/// would be at `own_path` shares it, and if it means the same there.
fn shared_approval(
    ledger: &Ledger,
    own_path: &Path,
    main: &PathBases,
    bytes: &[u8],
) -> Result<Option<Approved>, Refusal> {
    if ledger.shared_path(own_path)? != Some(main.root.join(LOCAL_FILE)) {
        return Ok(None);
    }
    let survives_move_from = |old_root: &Path| moved::means_the_same(bytes, old_root, main);
    let Some(approved) = ledger.shared_approval(own_path, survives_move_from)? else {
        return Ok(None);
    };
    let means_the_same = approved.config() == Some(bytes)
        && paths_mean_the_same(own_path, bytes)
        && !names_a_program_by_full_path(&approved, main);
    Ok(if means_the_same { Some(approved) } else { None })
}

/// Whether the file spells out where in the main checkout one of its programs is. From a worktree,
/// that path would name the file that an agent can write, and not the approved copy.
fn names_a_program_by_full_path(approved: &Approved, main: &PathBases) -> bool {
    let strings = strings_in(approved.config().unwrap_or_default()).unwrap_or_default();
    approved.programs().keys().any(|name| {
        let path = main.root.join(name);
        let mut spellings = vec![path.to_string_lossy().into_owned()];
        if let Ok(in_home) = path.strip_prefix(real_path(&main.home)) {
            spellings.push(format!("~/{}", in_home.display()));
        }
        strings.iter().any(|text| spellings.iter().any(|spelling| text.ends_with(spelling)))
    })
}

/// The same directory in each main checkout, if `directory` is in a linked worktree.
///
/// It does not check that the repository has registered the worktree. A forged pointer can only
/// add restrictions, whereas a check could be made to fail in order to shed them.
fn counterparts(directory: &Path) -> BTreeSet<PathBuf> {
    let mut counterparts = BTreeSet::new();
    let Some(top) = work_tree_of(directory) else { return counterparts };
    let Some(git) = GitDirs::of(top) else { return counterparts };
    let is_linked_worktree = git.own != git.common;
    if !is_linked_worktree {
        return counterparts;
    }
    for mut checkout in git_repo::main_checkouts(&git.common) {
        checkout.extend(directory.iter().skip(top.iter().count()));
        counterparts.insert(checkout);
    }
    counterparts
}

/// The top of the work tree that `directory` is in, which may be `directory` itself.
fn work_tree_of(directory: &Path) -> Option<&Path> {
    directory.ancestors().find(|top| exists(&top.join(".git")))
}

/// Whether each relative path in `file` stays in its checkout, or leads to the same place from
/// this worktree as from the main checkout. Outside a worktree it is true.
///
/// It looks at every string, so that it covers commands and keys that are added later.
pub(crate) fn means_the_same_in_main_checkout(file: &ProjectFile) -> bool {
    file.bytes().is_none_or(|bytes| paths_mean_the_same(&file.path, bytes))
}

/// The same, for a config file that has `bytes` at `path`.
fn paths_mean_the_same(path: &Path, bytes: &[u8]) -> bool {
    let Some(in_main) = git_repo::in_main_checkout(path) else { return true };
    let Some(here) = path.parent() else { return false };
    let Some(main) = in_main.parent() else { return false };
    let Some(top) = work_tree_of(here) else { return false };
    // A file that is not TOML was never approved, so there is nothing to share.
    let strings = strings_in(bytes).unwrap_or_default();
    strings.iter().all(|text| leads_to_the_same(text, top, here, main))
}

/// Whether each path in `text` stays beneath `top` when it starts from `here`, or else climbs to a
/// directory that it would also reach from `main`.
///
/// `text` may be one path with spaces in it, or a command's argument that holds several.
fn leads_to_the_same(text: &str, top: &Path, here: &Path, main: &Path) -> bool {
    let words = text.split(|character| character != '/' && !is_file_name_char(character));
    words.chain([text]).all(|path| {
        let levels = levels_climbed(path);
        let highest = here.ancestors().nth(levels);
        let stays_in_checkout = highest.is_some_and(|highest| highest.starts_with(top));
        stays_in_checkout || highest == main.ancestors().nth(levels)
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
