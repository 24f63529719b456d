//! A session with no agent of its own, for an agent that runs under another harness.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;
use std::time::Duration;

use host_context::HostContext;
use nix::sys::signal::{SigSet, Signal};
use platform::PathWatcher;
use project::{ApprovedProject, Project, Selection};
use records::{Code, Digest, Refusal};
use session_shim::SHIM_NAME;
use store::PrivateDir;

use crate::control::{
    CONTROL_SOCKET, ControlClient, ControlRequest, SessionDir, SessionKind, SocketHandlers,
    SocketServer, Status, find_session_dir,
};
use crate::egress::{Announce, ServicesSpec, SessionServices};
use crate::guard::WorkloadGuards;
use crate::secrets::{adjust_limits, close_inherited_descriptors, open_vault, shield_process};
use crate::workloads::mcp::Servers;
use crate::workloads::{Assembly, GUIDE, SharedTmp, Tools};

/// What a daemon writes to its starter once it serves.
pub(crate) const READY_MESSAGE: &[u8] = b"serving\n";
/// The directory, within the daemon's own, that has a link to the shim for each tool.
pub(crate) const BIN_DIRECTORY: &str = "bin";
const GUIDE_FILE: &str = "guide.md";
/// How often the control socket is looked at, on a host that cannot report changes to it.
const SOCKET_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// This process, serving as a project's daemon.
#[derive(Debug)]
pub struct Daemon {
    socket_server: SocketServer,
    _tmp: Option<SharedTmp>,
    control_socket: PathBuf,
    stop_sender: Sender<()>,
    stop_receiver: Receiver<()>,
    /// The guard's reports, escaped. They are given only once.
    pub alerts: Vec<String>,
    /// What else the user should know, escaped.
    pub warnings: Vec<String>,
}

impl Daemon {
    /// Fetches the secrets and starts to serve. If the project has a daemon already, this waits
    /// until that one serves, and returns its status instead.
    pub fn start(
        host: HostContext,
        selection: &Selection,
    ) -> Result<Result<Self, Status>, Refusal> {
        shield_process()?;
        close_inherited_descriptors();
        adjust_limits();
        let project = Project::read(host, selection)?.approved()?;

        let app_dirs = &project.host().app_dirs;
        let id = daemon_id(&project.bases().root);
        loop {
            if let Some(session_dir) = SessionDir::claim(app_dirs, &id, &project.bases().root)? {
                return Self::serve(project, session_dir).map(Ok);
            }
            if let Some(other) = find_session_dir(app_dirs, &id)?
                && let Some(status) = wait_for_other_daemon(&other, &project)?
            {
                return Ok(Err(status));
            }
        }
    }

    /// The steps are those of `launch.rs`, less the agent's sandbox.
    fn serve(project: ApprovedProject, session_dir: SessionDir) -> Result<Self, Refusal> {
        let _phase = tracing::debug_span!("start-up").entered();
        let assembly = Assembly::plan(&project, Some(session_dir.directory()))?;
        let mut tools = Tools::plan(&assembly, &assembly.base.policy)?;
        let servers = Servers::plan(&assembly, &assembly.base.policy)?;
        let Assembly { base, ca_bundles, upstream_proxies, .. } = assembly;
        let tmp = tools.add_tmp(&project.host().app_dirs)?;

        // Each call will have a guard of its own. One is tried now, while the user is listening.
        let alerts = RefCell::new(Vec::new());
        let alert = |line: &str| alerts.borrow_mut().push(line.to_owned());
        let guards = WorkloadGuards::per_sandbox(&project, &base.hidden, &alert)?;
        let root = &project.bases().root;
        if let Some(policy) =
            tools.policies().find(|policy| policy.grants().any(|path| path == root))
        {
            guards.dry_run(policy, &alert)?;
        }
        let alerts = alerts.into_inner();

        // The secrets are fetched while Ctrl-C can still end a password manager's prompt.
        let vault = open_vault(&project, session_dir.directory())?;
        let mut warnings = vault.warnings();
        if !project.config().snapshots.is_empty() {
            warnings.push("a daemon starts no agent to give `[snapshots]` to. Wrap the agent in `airlock snapshot run`.".into());
        }
        create_agents_files(session_dir.directory(), &project, &tools)?;

        // Signals are blocked before the services start, because their threads inherit the mask.
        let (stop_sender, stop_receiver) = channel();
        stop_on_signal(stop_sender.clone())?;
        let services = SessionServices::start(
            &project,
            ServicesSpec {
                session_id: session_dir.id().into(),
                vault,
                ca_bundles,
                upstream_proxies,
                kill_watch: None,
                announce: Announce::Held,
                // A daemon has no terminal. Its events are in the log.
                warn: Arc::new(|_| {}),
                notify: crate::workloads::notifier(&project, None, Arc::new(|_| {})),
            },
        )?;

        let control_socket = session_dir.path_of(CONTROL_SOCKET);
        let handlers = SocketHandlers {
            kind: SessionKind::Daemon { stop: stop_sender.clone() },
            project: Arc::new(project),
            tools,
            servers,
            guards,
            services,
            guide_path: session_dir.path_of(GUIDE_FILE),
        };
        let socket_server = SocketServer::start(session_dir, handlers)?;
        Ok(Self {
            socket_server,
            _tmp: tmp,
            control_socket,
            stop_sender,
            stop_receiver,
            alerts,
            warnings,
        })
    }

    /// Leaves the user's terminal and directory, and tells `airlock daemon start` that we serve.
    pub fn detach(&self) -> Result<(), Refusal> {
        detach().map_err(Refusal::io("detach from the terminal"))
    }

    /// Serves until it is told to stop, or until its runtime directory is removed, as happens at
    /// logout. Nobody could stop it after that.
    pub fn wait(self) {
        let own_inode = inode_of(&self.control_socket);
        let socket = self.control_socket.clone();
        let is_still_ours = move || own_inode.is_some() && inode_of(&socket) == own_inode;

        let watched = vec![self.control_socket];
        let keep_watching = is_still_ours.clone();
        let stop = self.stop_sender;
        let watcher = thread::Builder::new().spawn(move || {
            let mut watcher = PathWatcher::new(watched, SOCKET_POLL_INTERVAL);
            while keep_watching() {
                watcher.wait(None);
            }
            stop.send(())
        });
        if let Err(error) = watcher {
            tracing::debug!(%error, "could not watch the control socket");
        }

        // With no sender left, nobody could stop it later, so it stops in that case too.
        let was_asked = self.stop_receiver.recv().is_ok();
        tracing::debug!(was_asked, "the daemon stops");
        if !is_still_ours() {
            self.socket_server.abandon();
        }
    }
}

/// The name of a project's daemon. There is one for each root, so a project has at most one daemon.
pub(crate) fn daemon_id(root: &Path) -> String {
    let digest = Digest::of(root.as_os_str().as_encoded_bytes()).to_string();
    format!("daemon-{digest:.16}")
}

/// Waits until the daemon that has `directory` serves, and returns its status. It is `None` if that
/// daemon goes away instead.
fn wait_for_other_daemon(
    directory: &PrivateDir,
    project: &ApprovedProject,
) -> Result<Option<Status>, Refusal> {
    let response = ControlClient::connect(directory)
        .and_then(|client| client.request::<Status>(ControlRequest::Status, None));
    let Ok(status) = response else {
        // It failed to start, or is stopping. It holds this lock until it has gone.
        let _lock = directory.lock()?;
        return Ok(None);
    };
    let config_files = &status.config_files;
    if *config_files != project.fingerprint().config_files() {
        let cause =
            format!("this project's daemon is running with other config files: {config_files:?}");
        return Err(Refusal::new(Code::SessionInvalid, cause, "Use `airlock daemon restart`."));
    }
    Ok(Some(status))
}

/// Creates what an agent's own sandbox would have had: a command for each tool, and the guide.
fn create_agents_files(
    directory: &PrivateDir,
    project: &ApprovedProject,
    tools: &Tools,
) -> Result<(), Refusal> {
    let bin = directory.create_child(BIN_DIRECTORY)?;
    let shim = project.host().binary(SHIM_NAME);
    for tool in tools.listed() {
        let link = bin.path().join(&tool.name);
        symlink(&shim, &link).map_err(Refusal::io(format!("create {link:?}")))?;
    }
    directory.write_new(GUIDE_FILE, GUIDE.as_bytes())
}

/// Blocks the signals that end a process, and has a thread tell `stop` when one arrives.
fn stop_on_signal(stop: Sender<()>) -> Result<(), Refusal> {
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    signals.thread_block().map_err(Refusal::io("take over signals"))?;
    let wait = move || {
        let signal = signals.wait();
        tracing::debug!(?signal, "the daemon got a signal");
        if signal.is_ok() && stop.send(()).is_err() {
            tracing::debug!("the daemon is stopping already");
        }
    };
    thread::Builder::new().spawn(wait).map_err(Refusal::io("start a thread"))?;
    Ok(())
}

fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    rustix::process::chdir("/")?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stderr(&null)?;
    // The starter reads standard output to its end, so that is closed last.
    rustix::io::write(rustix::stdio::stdout(), READY_MESSAGE)?;
    rustix::stdio::dup2_stdout(&null)?;
    Ok(())
}

fn inode_of(path: &Path) -> Option<u64> {
    Some(path.metadata().ok()?.ino())
}
