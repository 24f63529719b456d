//! The guard of one session, from before its launch until after its end.

mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::io::PipeWriter;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use confine::Policy;
use records::Refusal;
use session_shim::SandboxControl;
use store::{Time, real_path};
use tracing::{debug, debug_span};

use self::tree::GuardedTree;
use crate::check::EndedSession;
use crate::env_files::{self, EnvFiles};
use crate::finish::finish_tree;
use crate::report::with_remedy;
use crate::server::{IdleWatch, ServerDir};
use crate::state::sessions::SessionDir;
use crate::state::tree::Tree;
use crate::survey::hard_links::{HardLinks, separate_granted_file};
use crate::watcher::{SessionHandles, Watcher};
use crate::{AskUser, GuardPlan, GuardSpec, Network, Report, Sandboxes};

/// Guards the trees of one session.
///
/// Call [`open`](Self::open), [`start`](Self::start), [`watch`](Self::watch) and
/// [`finish`](Self::finish) in that order. If it is dropped early, it checks the trees without
/// asking the user.
#[derive(Debug)]
pub struct Guard {
    spec: GuardSpec,
    trees: Vec<GuardedTree>,
    /// The roots of the trees that the session's other guards have.
    guarded_elsewhere: Vec<PathBuf>,
    /// It is `None` before the start, and while the background thread has it.
    watcher: Option<Watcher>,
    background: Option<BackgroundWatcher>,
    /// By each tree's root, the `.env` files that its survey has found.
    env_files: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    hidden_env_files: Vec<PathBuf>,
    server: Option<ServerDir>,
    idle_watch: Option<IdleWatch>,
    /// When the last sandbox died.
    ended: Option<Time>,
}

/// A watcher that runs on a thread of its own.
#[derive(Debug)]
struct BackgroundWatcher {
    /// Closing this pipe stops the thread.
    stop: PipeWriter,
    thread: JoinHandle<Watcher>,
}

impl Guard {
    /// Registers the session called `id` in each tree.
    pub fn open(plan: GuardPlan, id: &str) -> Result<Self, Refusal> {
        Self::open_in(plan, id, None)
    }

    /// Like [`open`](Self::open), for an MCP server that has no session around it. `shim` is the
    /// process that will start the server's sandbox.
    pub fn open_for_server(plan: GuardPlan, id: &str, shim: u32) -> Result<Self, Refusal> {
        if plan.trees.is_empty() {
            return Self::open(plan, id);
        }
        let server = ServerDir::create(&plan.spec.host.app_dirs, id)?;
        let idle_watch = IdleWatch::start(shim, server.directory.clone())?;
        let mut guard = Self::open_in(plan, id, Some(server))?;
        guard.idle_watch = Some(idle_watch);
        Ok(guard)
    }

    fn open_in(plan: GuardPlan, id: &str, server: Option<ServerDir>) -> Result<Self, Refusal> {
        let mut guard = Self {
            spec: plan.spec,
            trees: Vec::new(),
            guarded_elsewhere: plan.guarded_elsewhere,
            watcher: None,
            background: None,
            env_files: BTreeMap::new(),
            hidden_env_files: Vec::new(),
            server,
            idle_watch: None,
            ended: None,
        };
        for control in plan.trees {
            let host = &guard.spec.host;
            let tree = Arc::new(match &guard.server {
                Some(server) => Tree::open_for_server(host, &control.root, &server.directory)?,
                None => Tree::open(host, &control.root)?,
            });
            let session = SessionDir::create(&tree, id)?;
            guard.trees.push(GuardedTree { tree, control, session });
        }
        Ok(guard)
    }

    /// Whether there is anything that a sandbox can write.
    pub fn has_trees(&self) -> bool {
        !self.trees.is_empty()
    }

    /// The root of each tree. The project's is first.
    pub fn roots(&self) -> impl Iterator<Item = &Path> {
        self.trees.iter().map(|guarded| &*guarded.control.root)
    }

    /// The project's directory, for [`check_killed_session`](crate::check_killed_session) to be run in, and the
    /// file for the time of death. Only the session's shim may keep that file open.
    pub fn prepare_for_kill(&self) -> Result<(BorrowedFd<'_>, OwnedFd), Refusal> {
        let trees = self.trees.split_first().ok_or("it has no project");
        let (project, others) = trees.map_err(Refusal::io("guard the session"))?;
        let others: Vec<&SessionDir> = others.iter().map(|guarded| &guarded.session).collect();
        let death_time_file = project.session.create_death_time_file(&others)?;
        Ok((project.tree.handle.as_fd(), death_time_file.into()))
    }

    /// Records how each tree stands, and adds the private copies to the policies. Call it before
    /// any sandbox is built. The report says what is still waiting from earlier sessions.
    pub fn start(&mut self, sandboxes: &mut Sandboxes<'_>) -> Result<Report, Refusal> {
        let _span = debug_span!("start the guard").entered();
        let mut report = Report::default();
        for (number, guarded) in (self.guarded_elsewhere.len()..).zip(&self.trees) {
            let watcher = self.watcher.get_or_insert_with(Watcher::new);
            let started = if self.server.is_some() {
                guarded.start_for_server(number, &self.spec, sandboxes, &mut report)?
            } else {
                guarded.start(number, &self.spec, sandboxes, watcher, &mut report)?
            };
            // The survey stays out of the directories that have private copies.
            let mut env_files = started.env_files;
            env_files.extend(env_files::find_in(started.watched.copied.clone()));
            self.env_files.insert(guarded.control.root.clone(), env_files);
            watcher.add(started.watched);
        }
        self.separate_links_in_other_grants()?;
        Ok(report)
    }

    /// Hides the untracked `.env` files in each tree, and in the `checkouts` that are only read.
    /// The report names those that the user has not been told of.
    pub fn hide_env_files(
        &mut self,
        sandboxes: &mut Sandboxes<'_>,
        checkouts: &[PathBuf],
        is_revealed: &dyn Fn(&Path) -> bool,
        report: &mut Report,
    ) -> Result<(), Refusal> {
        let _span = debug_span!("hide .env files").entered();
        let mut policies: Vec<&mut Policy> = Vec::new();
        policies.extend(sandboxes.agent.as_mut().map(|(policy, _)| &mut **policy));
        policies.extend(sandboxes.others.iter_mut().map(|policy| &mut **policy));

        let mut found = std::mem::take(&mut self.env_files);
        for root in checkouts {
            let overlaps = |grant: PathBuf| grant.starts_with(root) || root.starts_with(grant);
            let is_visible =
                policies.iter().any(|policy| policy.grants().map(real_path).any(overlaps));
            if is_visible && !found.keys().any(|surveyed| root.starts_with(surveyed)) {
                found.insert(root.clone(), env_files::find_in(vec![root.clone()]));
            }
        }
        for (root, files) in found.iter().filter(|(_, files)| !files.is_empty()) {
            let tree = match self.trees.iter().find(|guarded| guarded.control.root == *root) {
                Some(guarded) => guarded.tree.clone(),
                None => Arc::new(Tree::open(&self.spec.host, root)?),
            };
            let _lock = tree.lock()?;
            let env_files = EnvFiles { tree: &tree, spec: &self.spec, root, is_revealed };
            let hidden = env_files.hide(files, &mut policies)?;
            env_files.remember(&hidden)?;
            self.hidden_env_files.extend(hidden);
            report.add_notices_of(&tree)?;
        }
        Ok(())
    }

    /// The real paths of the `.env` files that it has hidden.
    pub fn hidden_env_files(&self) -> &[PathBuf] {
        &self.hidden_env_files
    }

    /// Follows what the host changes, from now until [`finish`](Self::finish). A `sandbox` is
    /// needed if that has a private copy of git's config.
    pub fn watch_in_background(&mut self, sandbox: Option<SandboxControl>) -> Result<(), Refusal> {
        let Some(mut watcher) = self.watcher.take() else { return Ok(()) };
        let (done, working) = std::io::pipe().map_err(Refusal::io("open a pipe"))?;
        let follow = move || {
            watcher.run(done.as_fd(), SessionHandles { sandbox: sandbox.as_ref(), network: None });
            watcher
        };
        let thread = std::thread::Builder::new().name("watcher".into()).spawn(follow);
        let thread = thread.map_err(Refusal::io("start a thread"))?;
        self.background = Some(BackgroundWatcher { stop: working, thread });
        Ok(())
    }

    /// Does `work`, and meanwhile follows what the host changes. When `work` returns, every sandbox
    /// must be dead, and `sandbox` must still answer.
    pub fn watch<T>(
        &mut self,
        sandbox: Option<&SandboxControl>,
        network: Option<&dyn Network>,
        work: impl FnOnce() -> T,
    ) -> Result<T, Refusal> {
        let (done, working) = std::io::pipe().map_err(Refusal::io("open a pipe"))?;
        let watcher = self.watcher.get_or_insert_with(Watcher::new);
        let ended = &mut self.ended;
        std::thread::scope(|scope| {
            let follow = move || watcher.run(done.as_fd(), SessionHandles { sandbox, network });
            let thread = std::thread::Builder::new().name("watcher".into());
            thread.spawn_scoped(scope, follow).map_err(Refusal::io("start a thread"))?;
            let result = work();
            *ended = Some(Time::now());
            drop(working);
            Ok(result)
        })
    }

    /// Ends [`watch_in_background`](Self::watch_in_background). Every sandbox must be dead, and the
    /// one that it was given must still answer.
    pub fn note_sandboxes_dead(&mut self) {
        self.ended = Some(Time::now());
        self.join_background_watcher();
    }

    fn join_background_watcher(&mut self) {
        let Some(BackgroundWatcher { stop, thread }) = self.background.take() else { return };
        drop(stop);
        self.watcher = Some(thread.join().unwrap_or_else(|_| {
            let mut watcher = Watcher::new();
            watcher.messages.push("the project was not watched for the whole session".into());
            watcher
        }));
    }

    /// Checks each tree. With `ask`, the user is asked before anything is set aside.
    pub fn finish(mut self, network: Option<&dyn Network>, ask: Option<AskUser<'_>>) -> Report {
        self.check_trees(network, ask)
    }

    fn check_trees(&mut self, network: Option<&dyn Network>, ask: Option<AskUser<'_>>) -> Report {
        let mut report = Report::default();
        let at = self.ended.unwrap_or_else(Time::now);
        self.join_background_watcher();
        if let Some(watcher) = &mut self.watcher {
            report.add(std::mem::take(&mut watcher.messages));
        }
        if let Some(idle_watch) = self.idle_watch.take() {
            report.add(idle_watch.finish().err().map(with_remedy));
        }
        for GuardedTree { tree, session, .. } in std::mem::take(&mut self.trees) {
            let mut messages = Vec::new();
            let resolved = finish_tree(
                &tree,
                Some(EndedSession { session: &session, at }),
                network,
                ask,
                &mut messages,
            );
            report.add(messages);
            if let Err(refusal) = resolved.and_then(|()| report.add_notices_of(&tree)) {
                let problem = with_remedy(refusal);
                debug!(problem, "the check at exit failed");
                report.add([format!(
                    "the project was not checked, and the next session will try again: {problem}"
                )]);
            }
        }
        if let Some(server) = self.server.take() {
            report.add(server.remove_if_checked().err().map(with_remedy));
        }
        report
    }

    /// Separates the hard links in each write grant that no survey has walked, because through such
    /// a link a sandbox could write a file elsewhere.
    ///
    /// Nearly every grant is in a tree. The exceptions are a single file, and a submodule's git directory
    /// that lies outside the tree which guards it, as when only `a/.git` and `a/sub/.git` are
    /// granted.
    fn separate_links_in_other_grants(&self) -> Result<(), Refusal> {
        let mut surveyed: Vec<&Path> = Vec::new();
        surveyed.extend(self.guarded_elsewhere.iter().map(PathBuf::as_path));
        for guarded in &self.trees {
            surveyed.push(&guarded.control.root);
            surveyed
                .extend(guarded.control.repositories.first().map(|repository| &*repository.common));
        }
        for grant in self.spec.writable.session_paths() {
            let is_surveyed = surveyed.iter().any(|place| grant.starts_with(place));
            if !is_surveyed && grant.is_file() {
                separate_granted_file(grant, &self.spec.host.app_dirs)?;
            }
            if is_surveyed || !grant.is_dir() || grant.starts_with("/dev") {
                continue;
            }
            let Some(GuardedTree { tree, .. }) = self.trees.first() else { continue };
            let _lock = tree.lock()?;
            let taken = tree.file_clock()?;
            let links = HardLinks::of(tree, vec![grant.to_owned()]);
            links.separate(links.scan(), taken, &Default::default())?;
            surveyed.push(grant);
        }
        Ok(())
    }
}

impl GuardPlan {
    /// Hides the project's `.env` files as a launch would, in a policy that is only to be
    /// explained.
    pub fn hide_env_files_for_dry_run(
        &self,
        policy: &mut Policy,
        is_revealed: &dyn Fn(&Path) -> bool,
    ) -> Result<(), Refusal> {
        let root = &self.spec.root;
        let found = env_files::find_in(vec![root.clone()]);
        if !found.is_empty() {
            let tree = Tree::open(&self.spec.host, root)?;
            EnvFiles { tree: &tree, spec: &self.spec, root, is_revealed }
                .hide(&found, &mut [policy])?;
        }
        Ok(())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // The report's messages stay on record, and the next session shows them.
        self.check_trees(None, None);
    }
}
