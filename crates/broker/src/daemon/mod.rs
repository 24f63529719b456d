//! A session with no agent of its own, for one that runs under another harness.

mod remote;

use std::cell::RefCell;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use confine::Policy;
use host_context::HostContext;
use nix::sys::signal::{SigSet, Signal};
use records::{Digest, Refusal};
use session_shim::SHIM_NAME;

pub use self::remote::{DaemonEnv, RemoteDaemon};
use crate::assembly::{Assembly, Guarding};
use crate::mcp::Servers;
use crate::network::{Announce, Wiring};
use crate::service::control::{Kind, Line, Order, Status};
use crate::service::{self, GUIDE, Offer, Seat, Serving};
use crate::tools::{SharedTmp, Tools, sources};
use project::{ApprovedProject, Project, Selection};

const BIN: &str = "bin";

/// This process, serving as a project's daemon.
#[derive(Debug)]
pub struct Daemon {
    serving: Serving,
    _tmp: Option<SharedTmp>,
    socket: std::path::PathBuf,
    stop: std::sync::mpsc::Sender<()>,
    stopped: Receiver<()>,
    /// What the user should know. Escaped.
    pub warnings: Vec<String>,
}

impl Daemon {
    /// Fetches the secrets and starts to serve. If the project has a daemon already, this waits
    /// until that one serves, and returns its status instead.
    pub fn start(
        caller: HostContext,
        selection: &Selection,
    ) -> Result<Result<Self, Status>, Refusal> {
        service::shield_process()?;
        close_inherited_descriptors();
        service::adjust_limits();
        let project = Project::read(caller, selection)?.approved()?;
        let (places, id) = (&project.host().app_dirs, id(&project.bases().root));
        let seat = loop {
            if let Some(seat) = Seat::take(places, &id)? {
                break seat;
            }
            let Some(theirs) = remote::seat(places, &id)? else { continue };
            match Line::open(&theirs).and_then(|line| line.order(Order::Status, None)) {
                Ok(Status { config_files, .. })
                    if config_files != project.fingerprint().config_files() =>
                {
                    let cause = format!(
                        "this project's daemon is running with other config files: {config_files:?}"
                    );
                    return Err(Refusal::new(
                        records::Code::SessionInvalid,
                        cause,
                        "Use `airlock daemon restart`.",
                    ));
                }
                Ok(status) => return Ok(Err(status)),
                // It failed to start, or is stopping. Its lock says when it has gone.
                Err(_) => drop(theirs.lock()?),
            }
        };
        Self::serve(project, seat).map(Ok)
    }

    fn serve(project: ApprovedProject, seat: Seat) -> Result<Self, Refusal> {
        let Assembly { common, hidden, toolchains, trust } =
            Assembly::decide(&project, Some(seat.directory()))?;
        let mut tools = Tools::decide(&project, &common, (&toolchains, &trust))?;
        let servers = Servers::decide(&project, &common, (&toolchains, &trust))?;
        let tmp = tools.add_tmp(&project.host().app_dirs)?;
        drop(toolchains);

        let said = RefCell::new(Vec::new());
        let say = |line: &str| said.borrow_mut().push(line.to_owned());
        let guarding = Guarding::for_each_sandbox(&project, &hidden, &say)?;
        let sees_project =
            |policy: &&mut Policy| policy.grants().any(|grant| grant == project.bases().root);
        if let Some(policy) = tools.policies().find(sees_project) {
            guarding.rehearse(policy, &say)?;
        }
        let vault = sources::open(&project, seat.directory())?;

        let (bin, shim) = (seat.directory().create_child(BIN)?, project.host().binary(SHIM_NAME));
        for link in tools.listed().map(|tool| bin.path().join(&tool.name)) {
            std::os::unix::fs::symlink(&shim, &link)
                .map_err(Refusal::io(format!("create {link:?}")))?;
        }
        seat.directory().write_new("guide.md", GUIDE.as_bytes())?;

        let (stop, stopped) = channel();
        let ending = SigSet::from_iter([Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
        ending.thread_block().map_err(Refusal::io("take over signals"))?;
        let signalled = stop.clone();
        let waiting =
            std::thread::Builder::new().spawn(move || ending.wait().map(|_| signalled.send(())));
        waiting.map_err(Refusal::io("start a thread"))?;

        let mut warnings = said.into_inner();
        warnings.extend(vault.warnings());
        if !project.config().snapshots.is_empty() {
            warnings.push("a daemon starts no agent to give `[snapshots]` to. Wrap the agent in `airlock snapshot run`.".into());
        }
        let wiring = Wiring::start(&project, trust, vault, (seat.id(), Announce::Held), |_| {})?;
        let socket = seat.directory().path().join(service::CONTROL_SOCKET);
        let offer = Offer {
            kind: Kind::Daemon,
            root: project.bases().root.clone(),
            fingerprint: project.fingerprint().clone(),
            tools,
            servers,
            guarding,
            wiring,
            agent: None,
            guide: seat.directory().path().join("guide.md"),
            stop: Some(stop.clone()),
        };
        Ok(Self { serving: seat.serve(offer)?, _tmp: tmp, stop, stopped, socket, warnings })
    }

    /// Leaves the user's terminal and directory. Closing standard output tells `start` that we serve.
    pub fn detach(&self) -> Result<(), Refusal> {
        let detach = || {
            rustix::process::setsid()?;
            rustix::process::chdir("/")?;
            let null = std::fs::File::options().read(true).write(true).open("/dev/null")?;
            rustix::stdio::dup2_stdin(&null)?;
            rustix::stdio::dup2_stderr(&null)?;
            rustix::io::write(rustix::stdio::stdout(), remote::SERVING)?;
            std::io::Result::Ok(rustix::stdio::dup2_stdout(&null)?)
        };
        detach().map_err(Refusal::io("detach from the terminal"))
    }

    /// Serves until it is told to stop, or its runtime directory is removed, as at logout. Nobody
    /// could stop it after that.
    pub fn wait(self) {
        let identity = |socket: &Path| socket.metadata().ok().map(|meta| meta.ino());
        let (socket, ours, stop) = (self.socket.clone(), identity(&self.socket), self.stop);
        let _ = std::thread::Builder::new().spawn(move || {
            let mut path_watcher =
                platform::PathWatcher::new(vec![socket.clone()], Duration::from_secs(1));
            while ours.is_some() && identity(&socket) == ours {
                path_watcher.wait(None);
            }
            stop.send(())
        });
        let _ = self.stopped.recv();
        if ours.is_none() || identity(&self.socket) != ours {
            self.serving.abandon();
        }
    }
}

/// One name for each project, so that it has at most one daemon.
fn id(root: &Path) -> String {
    format!("daemon-{:.16}", Digest::of(root.as_os_str().as_encoded_bytes()).to_string())
}

/// A daemon that kept its starter's pipes open would keep whoever reads them waiting. Nothing of
/// ours is open yet.
pub(crate) fn close_inherited_descriptors() {
    let entries =
        std::fs::read_dir(if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" })
            .into_iter()
            .flatten()
            .flatten();
    let open: Vec<RawFd> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| *fd > 2) {
        let _ = nix::unistd::close(fd);
    }
}
