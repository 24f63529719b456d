//! Judges changes before Airlock itself writes them to a project, as it does for a draft.
//!
//! A session's changes are found on the host afterwards. These are known beforehand, so one that
//! needs a review goes straight to the quarantine, and is never live.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::Refusal;
use store::{Contents, StoredPath};

use crate::GuardPlan;
use crate::paths::rebase;
use crate::permissions::is_routine_change;
use crate::state::quarantine::{Author, ChangeKind, Quarantine, SetAside};
use crate::state::tree::Tree;
use crate::survey::hard_links::HardLinks;
use crate::survey::repositories::is_dot_git;
use crate::survey::{SkipRule, Survey};
use crate::tools::is_permission_list;
use crate::tools::settings::is_harmless_change;
use crate::watch_list::{Interest, Matcher, WatchList};

const GENERAL_REASON: &str = "git, or a program on the host, would run it or obey it";

/// Knows which paths of one project are watched.
#[derive(Debug)]
pub struct Incoming {
    tree: Tree,
    quarantine: Quarantine,
    matcher: Matcher,
    /// What is watched for what it is or what leads to it, whatever its name.
    found: BTreeSet<PathBuf>,
}

/// One change that is on its way to the project. `None` is for a file that is absent.
#[derive(Debug, Clone, Copy)]
pub struct IncomingChange<'a> {
    /// Its real path.
    pub path: &'a Path,
    /// What is there now.
    pub now: Option<&'a Contents>,
    /// What would take its place.
    pub wanted: Option<&'a Contents>,
}

impl Incoming {
    /// Surveys the project of `plan`. With `copy`, the directory that the changes come from, a path
    /// is watched too if it would be there.
    pub fn survey(plan: &GuardPlan, copy: Option<&Path>) -> Result<Self, Refusal> {
        let spec = &plan.spec;
        let root = &spec.root;
        let control = plan
            .trees
            .first()
            .ok_or("it has no project")
            .map_err(Refusal::io("guard the changes"))?;
        let tree = Tree::open(&spec.host, root)?;
        let mut list = WatchList {
            watch: spec.watch.clone(),
            unwatch: spec.unwatch.clone(),
            referenced: control
                .hook_paths
                .iter()
                .chain(&control.scripts)
                .cloned()
                .map(StoredPath)
                .collect(),
        };

        let links = HardLinks::of(&tree, vec![root.clone()]);
        let enter_all = || SkipRule::Only(BTreeSet::new());
        let mut survey =
            Survey::new(root, Matcher::new(root, &list), enter_all(), Some(&links.cache));
        survey.run_in(control.scope.clone(), None, &spec.host.user_configs);
        let mut found: BTreeSet<PathBuf> = survey.found.files.into_keys().collect();
        found.extend(
            control.included.iter().chain(&control.read_only).chain(&control.absent).cloned(),
        );
        let matcher = survey.matcher;

        if let Some(copy) = copy {
            list.referenced =
                matcher.references().map(|path| StoredPath(rebase(path, root, copy))).collect();
            for pattern in list.watch.iter_mut().chain(&mut list.unwatch) {
                pattern.rebase(root, copy);
            }
            let mut survey = Survey::new(copy, Matcher::new(copy, &list), enter_all(), None);
            survey.run_in(control.scope.clone(), None, &spec.host.user_configs);
            let in_copy = survey.found.files.keys().chain(&survey.found.closed);
            found.extend(in_copy.map(|path| rebase(path, copy, root)));
        }
        Ok(Self { quarantine: tree.quarantine()?, tree, matcher, found })
    }

    /// Whether a file at the real path `path` could make a tool run code.
    pub fn watches_file(&self, path: &Path) -> bool {
        matches!(self.matcher.interest(path), Interest::Watched(_))
            || path.ancestors().any(|above| self.found.contains(above))
            || is_control_file(path)
    }

    /// Whether a link there could lead a tool to code.
    pub fn watches_link(&self, path: &Path) -> bool {
        self.matcher.interest(path) == Interest::Ancestor || self.watches_file(path)
    }

    /// Whether the user has kept these contents before, or only harmless settings differ.
    pub fn passes(&self, IncomingChange { path, now, wanted }: IncomingChange<'_>) -> bool {
        let is_harmless = |wanted| {
            !self.matcher.is_watched_by_config(path) && is_harmless_change(path, now, wanted)
        };
        self.quarantine.is_kept(path, wanted.map(Contents::digest))
            || wanted.is_some_and(is_harmless)
    }

    /// Puts the changes in the quarantine, where `airlock review` finds them.
    pub fn set_aside(&self, changes: &[IncomingChange<'_>]) -> Result<(), Refusal> {
        let mut records = Vec::new();
        for &IncomingChange { path, now, wanted } in changes {
            let reason = match self.matcher.interest(path) {
                Interest::Watched(reason) => reason,
                _ => GENERAL_REASON,
            };
            let mut record = SetAside::new(path, wanted.cloned(), now.cloned(), reason);
            record.author = Author::Agent;
            if is_permission_list(path)
                && wanted.is_some_and(|wanted| is_routine_change(now, wanted))
            {
                record.kind = ChangeKind::Permissions;
            }
            records.push(record);
        }
        let _lock = self.tree.lock()?;
        self.quarantine.put(&records.iter().collect::<Vec<_>>())
    }
}

/// Whether `path` would be one of git's hooks, configs or pointers, though it is missing now.
fn is_control_file(path: &Path) -> bool {
    let Some(git) = path.ancestors().find(|above| is_dot_git(above)) else { return false };
    let is_hook = path.strip_prefix(git).is_ok_and(|rest| rest.iter().any(|name| name == "hooks"))
        && path.extension().is_none_or(|extension| extension != "sample");
    let names = ["commondir", "config", "config.worktree", "git-rebase-todo", "opts", "strategy"];
    git == path || is_hook || names.iter().any(|name| path.ends_with(name))
}
