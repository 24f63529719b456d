//! The system proxy, against real dconf on a private bus and KDE's real config tools.

mod faults;
mod others;
mod settings;
mod traffic;

use std::process::Command;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal};
use serde_json::Value;
use xtask::requirements::{GNOME_SETTINGS, KDE_CONFIG, USER_ACCOUNT};
use xtask::skips::can_run_part;

use crate::rig::{DEADLINE, Ran, Rig, Run, Running, becomes_readable, free_port};

const LOGIN_ENTRY: &str = "~/.config/autostart/airlock-takeover.desktop";
/// The arguments of KDE's config tools that come before the name of a proxy setting.
const KDE: &str = "--file kioslaverc --group 'Proxy Settings' --key";

/// A user's desktop session.
pub(crate) struct Desktop {
    env: Vec<(&'static str, String)>,
    /// Prints the settings exactly as they are stored.
    dump: String,
    /// Prints `true` if they send the web's traffic through `$PORT`.
    is_ours: String,
    pub(crate) port: u16,
    _bus: Option<Running>,
    pub(crate) rig: Rig,
}

impl Desktop {
    pub(crate) fn gnome() -> Self {
        let is_ours = "p=org.gnome.system.proxy; echo $(gsettings get $p mode; for s in http https; do
            gsettings get $p.$s host; gsettings get $p.$s port; done) | grep -qx \"'manual'\\( '127.0.0.1' $PORT\\)*\"";
        let mut desktop =
            Self::new(Rig::new(), "ubuntu:GNOME", "dconf dump /system/proxy/", is_ours);
        let run = desktop.rig.mkdir("~/run").display().to_string();
        desktop.env.push(("XDG_RUNTIME_DIR", run.clone()));
        let address = format!("--address=unix:path={run}/private-bus");
        let mut bus = desktop
            .shell(&format!("exec dbus-daemon --session --print-address {address} 2> /dev/null"))
            .start();
        desktop.env.push(("DBUS_SESSION_BUS_ADDRESS", bus.line()));
        desktop._bus = Some(bus);
        desktop
    }

    fn kde() -> Self {
        let is_ours = format!(
            "echo $(for key in ProxyType httpProxy httpsProxy; do kreadconfig5 {KDE} $key; done) |
             grep -qx \"1\\( http://127.0.0.1 $PORT\\)\\{{2\\}}\""
        );
        Self::new(Rig::new(), "KDE", "cat ~/.config/kioslaverc 2> /dev/null || true", &is_ours)
    }

    /// GNOME, and then KDE. One whose tools this machine lacks is skipped.
    fn both() -> impl Iterator<Item = Self> {
        let mut constructors: Vec<fn() -> Self> = Vec::new();
        if can_run_part(&[GNOME_SETTINGS, USER_ACCOUNT]) {
            constructors.push(Self::gnome);
        }
        if can_run_part(&[KDE_CONFIG]) {
            constructors.push(Self::kde);
        }
        constructors.into_iter().map(|construct| construct())
    }

    fn new(rig: Rig, name: &str, dump: &str, is_ours: &str) -> Self {
        rig.mkdir("~/.config/dconf");
        let port = free_port();
        let env = vec![("XDG_CURRENT_DESKTOP", name.into()), ("PORT", port.to_string())];
        Self { env, dump: dump.into(), is_ours: is_ours.into(), port, _bus: None, rig }
    }

    pub(crate) fn shell(&self, script: &str) -> Command {
        let mut command = self.rig.outside(script);
        command.envs(self.env.iter().cloned());
        command
    }

    pub(crate) fn run(&self, script: &str) -> Ran {
        self.shell(script).run()
    }

    /// Turns the takeover on.
    #[track_caller]
    pub(crate) fn on(&self) {
        self.try_on().ok();
        assert!(self.is_ours(), "{}", self.settings());
    }

    fn try_on(&self) -> Ran {
        self.run("airlock takeover on --port $PORT")
    }

    #[track_caller]
    fn off(&self) {
        self.run("airlock takeover off").ok();
    }

    #[track_caller]
    fn status(&self) -> Value {
        self.run("airlock takeover status --json").ok().parse().unwrap()
    }

    /// Sets a proxy of the user's own, as the desktop's own dialog would.
    pub(crate) fn set_proxy(&self, host: &str, port: u16) {
        let gnome = format!(
            "printf \"[/]\\nmode='manual'\\n[http]\\nhost='{host}'\\nport={port}\\n[https]\\nhost='{host}'\\nport={port}\\n\" | dconf load /system/proxy/"
        );
        let kde = format!(
            "for key in httpProxy httpsProxy; do kwriteconfig5 {KDE} $key 'http://{host} {port}'; done; kwriteconfig5 {KDE} ProxyType 1"
        );
        self.run_for_desktop(&gnome, &kde);
    }

    /// Runs the script that is for this kind of desktop.
    #[track_caller]
    fn run_for_desktop(&self, gnome: &str, kde: &str) {
        self.run(if self._bus.is_some() { gnome } else { kde }).ok();
    }

    #[track_caller]
    pub(crate) fn settings(&self) -> String {
        self.run(&self.dump).ok().trim().into()
    }

    /// Whether the settings name the takeover's port.
    pub(crate) fn is_ours(&self) -> bool {
        self.run(&self.is_ours).status == Some(0)
    }

    /// Reads the id from its file, because `status` would also repair a takeover that has died.
    fn pid(&self, role: &str) -> Option<Pid> {
        let text = std::fs::read_to_string(
            self.rig.path("~/.local/state/airlock/takeover/running/pids.json"),
        );
        let pids: Value = text.ok()?.parse().ok()?;
        Pid::from_raw(pids["pids"][role].as_i64()?.try_into().ok()?)
    }

    #[track_caller]
    fn signal(&self, role: &str, signal: Signal) -> Process {
        let pid = self.pid(role).unwrap();
        let process = Process::of(pid);
        rustix::process::pidfd_send_signal(&process.0, signal).unwrap();
        if signal == Signal::STOP {
            // When its parent dies, the kernel wakes it only if it has stopped by then.
            wait_until_stopped(pid);
        }
        process
    }

    /// Kills all of the takeover's processes as a power cut would, so that none can act on
    /// another's death.
    pub(crate) fn kill_everything(&self) {
        let roles = ["guardian", "worker", "supervisor"];
        for role in roles {
            self.signal(role, Signal::STOP);
        }
        for process in roles.map(|role| self.signal(role, Signal::KILL)) {
            process.wait();
        }
    }

    /// Waits until `holds`, which is tried each time that the settings or Airlock's own files change.
    #[track_caller]
    pub(crate) fn wait_until(&self, what: &str, holds: impl Fn() -> bool) {
        let changes = inotify::init(CreateFlags::CLOEXEC).unwrap();
        let state = "~/.local/state/airlock/takeover";
        for directory in [
            "~/.config",
            "~/.config/dconf",
            "~/.config/autostart",
            state,
            &format!("{state}/running"),
        ] {
            let events = WatchFlags::MOVED_TO | WatchFlags::DELETE;
            // Not every desktop has every directory.
            match inotify::add_watch(&changes, self.rig.path(directory), events) {
                Ok(_) | Err(Errno::NOENT) => {}
                Err(error) => panic!("cannot watch {directory}: {error}"),
            }
        }
        while !holds() {
            assert!(becomes_readable(&changes), "never {what}: {}", self.settings());
            rustix::io::read(&changes, &mut [0; 4096]).unwrap();
        }
    }

    #[track_caller]
    fn wait_for_settings(&self, settings: &str) {
        self.wait_until("restored", || self.settings() == settings);
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        self.run("airlock takeover off");
    }
}

/// One of the takeover's processes, which a test has started through `on`.
struct Process(std::os::fd::OwnedFd);

impl Process {
    fn of(pid: Pid) -> Self {
        Self(rustix::process::pidfd_open(pid, PidfdFlags::empty()).unwrap())
    }

    #[track_caller]
    fn wait(&self) {
        assert!(becomes_readable(&self.0), "the process did not end");
    }
}

/// Waits until the process has stopped or gone. The kernel tells only its parent, so this polls.
#[track_caller]
fn wait_until_stopped(pid: Pid) {
    let is_running = |thread: std::fs::DirEntry| {
        let stat = std::fs::read_to_string(thread.path().join("stat")).unwrap_or_default();
        stat.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with(['T', 'Z', 'X']))
    };
    let threads = format!("/proc/{}/task", pid.as_raw_pid());
    let start = std::time::Instant::now();
    while std::fs::read_dir(&threads).into_iter().flatten().flatten().any(is_running) {
        assert!(start.elapsed() < DEADLINE, "the process did not stop");
        std::thread::yield_now();
    }
}
