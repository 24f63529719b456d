//! Follows the host's side of the guarded trees while a session runs. It sleeps until something
//! changes there.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use git_repo::GitDirs;
use platform::{EventKind, FileEvent, FileEvents, Interest, WatchId};
use records::{Digest, Refusal};
use rustix::event::{PollFd, PollFlags, Timespec};
use session_shim::SandboxControl;
use store::{Contents, PrivateDir};
use tracing::{debug, trace};

use crate::Network;
use crate::check::checkouts::Checkouts;
use crate::check::live::{check_control_files, sync_from_host};
use crate::check::open_copy;
use crate::config::host_file;
use crate::config::private::{COPIES, PrivateConfigs};
use crate::config::tracker::{ConfigSnapshot, ConfigTracker};
use crate::evidence::fetches;
use crate::paths::rebase;
use crate::state::journal::Journal;
use crate::state::sessions::SandboxState;
use crate::state::tree::Tree;
use crate::type_changes::undo_type_changes;

/// The delay before the copies are first compared and watched. A session that is over by then is
/// spared a watch on every directory.
const FIRST_SYNC_DELAY: Duration = Duration::from_millis(25);
/// The delay from a change until it is handled, so that one save or checkout is seen whole.
const PAUSE: Duration = Duration::from_millis(10);
/// The delay from a change to git's index until `HEAD` is read, because git moves `HEAD` last.
const CHECKOUT_PAUSE: Duration = Duration::from_millis(50);
/// How often to poll where changes are not reported. Also how long the journal may stay unsynced.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Something to do in one tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    /// Sets aside a control file that has appeared.
    CheckControlFiles,
    /// Finds out who changed the host's config with this index.
    FollowConfig(usize),
    CopyBackRefFormat,
    RecordFetches,
    FollowCheckout,
    /// Copies the host's changes into the private copy with this index.
    SyncFromHost(usize),
    SyncJournal,
    UndoTypeChanges,
}

/// A task in one tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct TreeTask {
    tree_index: usize,
    task: Task,
}

impl Task {
    fn in_tree(self, tree_index: usize) -> TreeTask {
        TreeTask { tree_index, task: self }
    }
}

/// What the watcher follows in one tree.
#[derive(Debug)]
pub(crate) struct WatchedTree {
    pub(crate) tree: Arc<Tree>,
    pub(crate) session: PrivateDir,
    /// Where the tree was at launch. The paths below are all from then.
    pub(crate) root: PathBuf,
    pub(crate) control_files: Vec<PathBuf>,
    pub(crate) fetch_heads: Vec<PathBuf>,
    pub(crate) copied: Vec<PathBuf>,
    pub(crate) configs: Vec<ConfigTracker>,
    pub(crate) new_blobs: Vec<Digest>,
    pub(crate) checkouts: Checkouts,
}

/// What the watcher can ask of the session.
#[derive(Clone, Copy)]
pub(crate) struct SessionHandles<'a> {
    pub(crate) sandbox: Option<&'a SandboxControl>,
    pub(crate) network: Option<&'a dyn Network>,
}

/// A task that is run when an entry of a watched directory changes.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Trigger {
    /// The entry's name. `None` stands for any entry.
    entry: Option<OsString>,
    task: TreeTask,
}

/// An event loop that turns file events into scheduled tasks, and runs those.
#[derive(Debug)]
pub(crate) struct Watcher {
    /// The source of file events. With none, it polls, and cannot tell who has written a config.
    events: Option<FileEvents>,
    trees: Vec<WatchedTree>,
    /// For each watch, the tasks that its events call for.
    routes: BTreeMap<WatchId, BTreeSet<Trigger>>,
    schedule: BTreeMap<TreeTask, Instant>,
    /// Messages for the user.
    pub(crate) messages: Vec<String>,
}

impl Watcher {
    pub(crate) fn new() -> Self {
        let events = match FileEvents::new() {
            Ok(events) => Some(events),
            Err(error) => {
                debug!(%error, "could not get file events, so the project is polled");
                None
            }
        };
        Self {
            events,
            trees: Vec::new(),
            routes: BTreeMap::new(),
            schedule: BTreeMap::new(),
            messages: Vec::new(),
        }
    }

    /// Starts to note who touches the config at `path`, and then reads it.
    pub(crate) fn follow_config(
        &mut self,
        path: &Path,
    ) -> Result<Option<(ConfigTracker, Contents)>, Refusal> {
        let directory = path.parent().unwrap_or(path);
        let watch = self.add_watch(directory, Interest::Everything);
        if let Some(watch) = watch {
            self.routes.entry(watch).or_default();
        }
        let contents = host_file::read(path)?;
        Ok(contents.map(|contents| (ConfigTracker::new(path, watch, &contents), contents)))
    }

    /// Starts to follow `tree`. Call it before the command starts.
    pub(crate) fn add(&mut self, tree: WatchedTree) {
        let index = self.trees.len();
        let root = tree.root.clone();
        let private_configs = tree.session.path().join(COPIES);
        for (number, config) in tree.configs.iter().enumerate() {
            if let Some(delay) = config.next_read_delay() {
                self.plan(Task::FollowConfig(number).in_tree(index), delay);
            }
        }
        for number in 0..tree.copied.len() {
            self.plan(Task::SyncFromHost(number).in_tree(index), FIRST_SYNC_DELAY);
        }
        self.plan(Task::SyncJournal.in_tree(index), POLL_INTERVAL);
        for path in &tree.fetch_heads {
            self.watch_nearest_parent(path, Task::RecordFetches.in_tree(index));
        }
        if let Some(dirs) = GitDirs::of(&root) {
            for name in ["HEAD", "HEAD.lock", "index"] {
                self.watch(&dirs.own, Some(name.into()), Task::FollowCheckout.in_tree(index));
            }
        }
        if private_configs.exists() {
            // The first copy is that of the repository's own config.
            self.watch(&private_configs, Some("0".into()), Task::CopyBackRefFormat.in_tree(index));
        }
        self.trees.push(tree);
        self.watch_control_files(index, &root);
    }

    /// Works until `done` is readable.
    pub(crate) fn run(&mut self, done: BorrowedFd<'_>, handles: SessionHandles<'_>) {
        while !self.wait(done) {
            self.take_events();
            let now = Instant::now();
            let due: Vec<TreeTask> =
                self.schedule.iter().filter(|(_, at)| **at <= now).map(|(job, _)| *job).collect();
            for job in due {
                self.perform(job, handles);
            }
        }
        // The check at the end does the rest. Only this thread can say who wrote a config.
        self.take_events();
        let is_config = |job: &&TreeTask| matches!(job.task, Task::FollowConfig(_));
        for job in self.schedule.keys().filter(is_config).copied().collect::<Vec<_>>() {
            self.perform(job, handles);
        }
        for index in 0..self.trees.len() {
            self.perform(Task::UndoTypeChanges.in_tree(index), handles);
        }
        if let Some(events) = &mut self.events {
            for watch in std::mem::take(&mut self.routes).into_keys() {
                events.unwatch(watch);
            }
        }
    }

    /// Waits for an event or for the next task. Returns whether `done` is readable.
    fn wait(&mut self, done: BorrowedFd<'_>) -> bool {
        let next =
            self.schedule.values().min().map(|at| at.saturating_duration_since(Instant::now()));
        let timeout = next.and_then(|duration| Timespec::try_from(duration).ok());
        let events = self.events.as_ref().map_or(done, AsFd::as_fd);
        let mut ready = [done, events].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let polled =
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut ready, timeout.as_ref()));
        let [is_done, _] = ready.map(|fd| !fd.revents().is_empty());
        if let Err(errno) = polled {
            self.add_message(format!("the project was not watched for the whole session: {errno}"));
            return true;
        }
        is_done
    }

    fn take_events(&mut self) {
        let Some(events) = &mut self.events else { return };
        match events.take() {
            Ok(taken) => {
                for event in &taken {
                    self.dispatch(event);
                }
            }
            Err(errno) => {
                self.add_message(format!("changes to the project could not be followed: {errno}"));
                self.events = None;
                self.dispatch(&FileEvent::lost());
            }
        }
    }

    /// Passes `event` to the config trackers, and schedules the tasks that it calls for.
    fn dispatch(&mut self, event: &FileEvent) {
        let mut jobs = Vec::new();
        for (index, tree) in self.trees.iter_mut().enumerate() {
            for (number, config) in tree.configs.iter_mut().enumerate() {
                config.observe(event);
                if config.has_pending_writes() {
                    jobs.push(Task::FollowConfig(number).in_tree(index));
                }
            }
        }
        match event.kind {
            EventKind::Opened | EventKind::ClosedAfterReading => {}
            EventKind::Lost => {
                jobs.extend(self.routes.values().flatten().map(|trigger| trigger.task))
            }
            _ => {
                let routes = self.routes.get(&event.watch).into_iter().flatten();
                let is_about = |name: &Option<OsString>| {
                    event.name.is_empty() || name.as_ref().is_none_or(|name| *name == event.name)
                };
                jobs.extend(
                    routes.filter(|trigger| is_about(&trigger.entry)).map(|trigger| trigger.task),
                );
            }
        }
        for job in jobs {
            let pause = match job.task {
                Task::SyncFromHost(_) => PAUSE,
                Task::FollowCheckout => CHECKOUT_PAUSE,
                _ => Duration::ZERO,
            };
            self.plan(job, pause);
        }
    }

    fn perform(&mut self, job: TreeTask, handles: SessionHandles<'_>) {
        self.schedule.remove(&job);
        let TreeTask { tree_index: index, task } = job;
        trace!(tree = index, ?task, "running a watcher's task");
        let Some(tree) = self.trees.get(index).map(|watched| watched.tree.clone()) else { return };
        if tree.is_deleted() {
            return;
        }
        let outcome = tree.root().and_then(|root| match task {
            Task::FollowConfig(number) => self.follow(index, number, &root, handles),
            Task::FollowCheckout => match self.trees.get_mut(index) {
                Some(watched) => watched.checkouts.follow(&tree, handles.network),
                None => Ok(()),
            },
            _ => self.perform_under_lock(job, &tree, &root, handles),
        });
        if let Err(refusal) = outcome {
            debug!(?task, cause = refusal.cause(), "a watcher's task failed");
            self.add_message(refusal.cause());
        }
    }

    fn perform_under_lock(
        &mut self,
        job: TreeTask,
        tree: &Tree,
        root: &Path,
        handles: SessionHandles<'_>,
    ) -> Result<(), Refusal> {
        let TreeTask { tree_index: index, task } = job;
        if task == Task::CheckControlFiles {
            // The watches are renewed first, so that nothing which happens during the check is
            // missed.
            self.watch_control_files(index, root);
        }
        let Some(watched) = self.trees.get(index) else { return Ok(()) };
        let _lock = tree.lock()?;
        match task {
            Task::CopyBackRefFormat => {
                return PrivateConfigs::open(tree, &watched.session)?.copy_back_ref_format();
            }
            Task::SyncJournal => return Journal::sync(tree, &watched.new_blobs),
            _ => {}
        }
        let Some(stored) = Journal::load(tree)? else { return Ok(()) };
        let mut journal = stored.clone();
        let mut messages = Vec::new();
        match task {
            Task::SyncFromHost(number) => {
                let Some(path) = watched.copied.get(number) else { return Ok(()) };
                let path = rebase(path, &watched.root, root);
                self.watch_nearest_parent(&path, job);
                if let Some(mut copy) = open_copy(tree, &mut journal, &path)? {
                    let pulled = sync_from_host(tree, &mut journal, &mut copy, &mut messages)?;
                    self.watch_all(&pulled.directories, job);
                }
            }
            Task::RecordFetches => fetches::record(&mut journal, handles.network),
            Task::UndoTypeChanges => {
                messages = undo_type_changes(tree, &journal, SandboxState::SomeRunning)?
            }
            _ => messages = check_control_files(tree, &mut journal)?,
        }
        if journal != stored {
            journal.save(tree)?;
        }
        self.messages.extend_from_slice(&messages);
        tree.add_notices(&messages)
    }

    /// Reads the config with index `number` in the tree `index`, and has its tracker judge the
    /// change.
    fn follow(
        &mut self,
        index: usize,
        number: usize,
        root: &Path,
        handles: SessionHandles<'_>,
    ) -> Result<(), Refusal> {
        const MAX_TRIES: usize = 8;
        let job = Task::FollowConfig(number).in_tree(index);
        for tries in 1..=MAX_TRIES {
            let Some(watched) = self.trees.get(index) else { break };
            let Some(config) = watched.configs.get(number) else { break };
            let path = rebase(&config.path, &watched.root, root);
            let snapshot = ConfigSnapshot {
                batch: config.pending(),
                contents: host_file::read(&path)?,
                has_other_names: rustix::fs::lstat(&path)
                    .is_ok_and(|stat| platform::link_count(&stat) > 1),
                times_restored: handles
                    .sandbox
                    .and_then(|sandbox| times_restored(sandbox, &config.path)),
            };
            // What was read is explained by those writes only if no other has come meanwhile.
            self.take_events();
            let Some(watched) = self.trees.get_mut(index) else { break };
            let Some(config) = watched.configs.get_mut(number) else { break };
            if config.pending() != snapshot.batch && tries < MAX_TRIES {
                continue;
            }
            let _lock = watched.tree.lock()?;
            config.record(
                snapshot,
                &path,
                &mut PrivateConfigs::open(&watched.tree, &watched.session)?,
            )?;
            if let Some(delay) = config.next_read_delay() {
                self.plan(job, delay);
            }
            break;
        }
        Ok(())
    }

    fn watch_control_files(&mut self, index: usize, root: &Path) {
        let Some(watched) = self.trees.get(index) else { return };
        let paths: Vec<PathBuf> =
            watched.control_files.iter().map(|path| rebase(path, &watched.root, root)).collect();
        let job = Task::CheckControlFiles.in_tree(index);
        for path in paths {
            self.watch_nearest_parent(&path, job);
            if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                self.watch(&path, None, job);
            }
        }
    }

    /// Watches the nearest directory above `path` that exists, for the name that leads to `path`.
    fn watch_nearest_parent(&mut self, path: &Path, job: TreeTask) {
        let is_in_a_directory = |entry: &&Path| {
            entry.parent().is_some_and(|parent| {
                parent.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
            })
        };
        if let Some(next) = path.ancestors().find(is_in_a_directory)
            && let Some(directory) = next.parent()
        {
            self.watch(directory, next.file_name().map(OsString::from), job);
        }
    }

    /// Watches each directory. A new one may have changed before its watch was added, so the task
    /// is then run once more.
    fn watch_all(&mut self, directories: &[PathBuf], job: TreeTask) {
        let mut has_new_watch = false;
        for directory in directories {
            has_new_watch |= self.watch(directory, None, job);
        }
        if has_new_watch {
            self.plan(job, PAUSE);
        }
    }

    /// Returns whether the watch is new. Where there can be none, the task is run periodically.
    fn watch(&mut self, directory: &Path, name: Option<OsString>, job: TreeTask) -> bool {
        let watch = self.add_watch(directory, Interest::Changes);
        if watch.is_none() || !FileEvents::REPORTS_WRITES {
            self.plan(job, POLL_INTERVAL);
        }
        let Some(watch) = watch else { return false };
        self.routes.entry(watch).or_default().insert(Trigger { entry: name, task: job })
    }

    fn add_watch(&mut self, directory: &Path, interest: Interest) -> Option<WatchId> {
        match self.events.as_mut()?.watch(directory, interest) {
            Ok(watch) => Some(watch),
            Err(error) => {
                trace!(?directory, %error, "could not watch a directory, so it is polled");
                None
            }
        }
    }

    /// Schedules `job` to run after `delay`, unless it is due sooner already.
    fn plan(&mut self, job: TreeTask, delay: Duration) {
        let time = Instant::now() + delay;
        let planned = self.schedule.entry(job).or_insert(time);
        *planned = time.min(*planned);
    }

    fn add_message(&mut self, line: String) {
        if !self.messages.contains(&line) {
            self.messages.push(line);
        }
    }
}

/// Has the sandbox put its mounts back, and returns how often that of `config` has been. If the
/// sandbox cannot say, the write counts as unknown.
fn times_restored(sandbox: &SandboxControl, config: &Path) -> Option<u64> {
    match sandbox.restore_mounts(config) {
        Ok(times) => Some(times),
        Err(refusal) => {
            debug!(?config, cause = refusal.cause(), "could not ask the sandbox about a mount");
            None
        }
    }
}
