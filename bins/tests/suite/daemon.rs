//! The detached session, and `airlock status`.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::rig::{CANARY, Rig, Run, mode, require};

const CONFIG: &str = "secrets.T.source = 'env'\ntools.show = { command = ['printenv', 'T'], env.T.secret = 'T' }\n\
                      tools.sh2.command = ['bash', '-c']\n";

/// A rig whose project's daemon is stopped when this is dropped.
pub(crate) struct DaemonRig(pub(crate) Rig);

impl Deref for DaemonRig {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.0
    }
}

impl DaemonRig {
    /// Approves a config with the tools `show` and `sh2`. The daemon is not started yet.
    pub(crate) fn new(rig: Rig) -> Self {
        rig.approve(CONFIG);
        Self(rig)
    }

    /// `airlock daemon ACTION`, with the secret that the config needs.
    pub(crate) fn daemon(&self, action: &str) -> Command {
        let mut command = self.airlock(["daemon", action]);
        command.env("T", CANARY);
        command
    }

    /// A script that uses the daemon from outside any sandbox, as another harness's agent does.
    pub(crate) fn agent(&self, script: &str) -> Command {
        self.outside(&format!("eval \"$(airlock daemon env 2> /dev/null)\"; {script}"))
    }

    fn sessions(&self) -> Vec<Value> {
        let status: Value =
            serde_json::from_str(self.airlock(["status", "--json"]).run().ok()).unwrap();
        let all = status["sessions"].as_array().unwrap().iter();
        all.filter(|session| session["root"] == self.project.to_str().unwrap()).cloned().collect()
    }

    fn pid(&self) -> u64 {
        self.sessions()[0]["pid"].as_u64().unwrap()
    }

    /// The daemon's runtime directory.
    fn directory(&self) -> PathBuf {
        self.agent("dirname $AIRLOCK_ADDR").run().ok().into()
    }
}

impl Drop for DaemonRig {
    fn drop(&mut self) {
        self.daemon("stop").run();
    }
}

fn has_exited(pid: u64) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[test]
fn a_daemon_serves_once_start_returns_and_is_gone_once_stop_does() {
    require!(USER_NAMESPACES);
    for rig in Rig::both().map(DaemonRig::new) {
        rig.daemon("env").run().refused("session-invalid");
        let started = rig.daemon("start").run();
        assert_eq!((started.ok(), &*started.stderr), ("", ""));
        assert_eq!(
            rig.agent("show; airlock exec show; env | grep -c canary || true").run().ok(),
            "[REDACTED:T]\n[REDACTED:T]\n0"
        );
        rig.agent("cd ..; show").run().refused("tool-denied");

        let directory = rig.directory();
        let pid = rig.pid();
        assert!(
            directory.starts_with("/run/user")
                || directory.to_str().unwrap().starts_with("/tmp/airlock-")
        );
        assert_eq!(
            [&directory, &directory.join("agent.sock"), &directory.join("key")]
                .map(|path| mode(path)),
            [0o700, 0o600, 0o600]
        );
        assert_eq!(rig.read(directory.join("pid")), format!("{pid}\n"));
        assert_eq!(rig.outside("ls -A").run().ok(), "airlock.toml");
        assert!(rig.daemon("env").run().stderr.contains("/key"));

        let mut call = rig.agent("sh2 'exec 9> lock; flock 9; echo up; sleep 999'").start();
        call.line();
        rig.write("airlock.toml", "broken");
        rig.daemon("stop").run().ok();
        assert!(has_exited(pid) && !directory.exists());
        rig.outside("flock --nonblock lock true").run().ok();
        call.finish().refused("session-invalid");
        rig.daemon("stop").run().ok();
    }
}

#[test]
fn start_gives_the_real_error() {
    let rig = DaemonRig::new(Rig::new());
    rig.daemon("start").env_remove("T").run().refused("secret-unavailable");
    rig.write("airlock.toml", "# changed");
    rig.daemon("start").run().refused("trust-unapproved");
    assert_eq!(rig.sessions(), Vec::<Value>::new());
}

#[test]
fn many_starts_at_once_yield_one_daemon() {
    require!(USER_NAMESPACES);
    let rig = DaemonRig::new(Rig::new());
    rig.approve("secrets.T = { source = 'command', command = ['sh', '-c', 'echo >> ~/fetches; echo a-long-value'] }");
    let starts: Vec<_> = (0..8).map(|_| rig.daemon("start").start()).collect();
    for start in starts {
        start.finish().ok();
    }
    assert_eq!((rig.sessions().len(), rig.read("~/fetches")), (1, "\n".into()));
    rig.daemon("run").run().refused("session-invalid");
}

#[test]
fn a_stale_directory_is_cleaned_and_its_pid_never_signalled() {
    let rig = DaemonRig::new(Rig::new());
    let mut daemon = rig.outside("exec airlock daemon run 2>&1").env("T", CANARY).start();
    assert!(daemon.line().starts_with("Serving"));
    let directory = rig.directory();
    let mut bystander = rig.outside("echo up; read _; echo alive").start();
    bystander.line();
    rig.write(directory.join("pid"), format!("{}\n", bystander.id()));
    drop(daemon);

    rig.daemon("stop").run().ok();
    assert!(!directory.exists());
    rig.daemon("start").run().ok();
    rig.write(directory.join("pid"), format!("{}\n", bystander.id()));
    rig.daemon("stop").run().ok();
    bystander.send("");
    assert_eq!(bystander.finish().ok(), "alive");
}

#[test]
fn status_marks_a_changed_config_and_a_token_dies_with_its_session() {
    require!(USER_NAMESPACES);
    let rig = DaemonRig::new(Rig::new());
    rig.daemon("start").run().ok();
    let mut run = rig.inside("echo up; read _").env("T", CANARY).start();
    run.line();
    let changed = || {
        rig.sessions().iter().map(|session| session["config_changed"] == true).collect::<Vec<_>>()
    };
    assert_eq!(changed(), [false, false]);
    rig.write("airlock.local.toml", "");
    assert_eq!(changed(), [true, true]);
    assert!(rig.airlock(["status"]).run().ok().contains("config changed"));
    run.finish();

    let exports = rig.daemon("env").run().stdout;
    let pid = rig.pid();
    rig.daemon("restart").run().refused("trust-unapproved");
    assert_eq!(rig.pid(), pid);
    rig.airlock(["trust", "--yes"]).run().ok();
    // The restart works even with the old daemon's own links first on PATH.
    rig.outside(&format!("{exports} T={CANARY} airlock daemon restart")).run().ok();
    assert_eq!(changed(), [false]);
    rig.outside(&format!("{exports} show")).run().refused("session-invalid");
    rig.agent("show").run().ok();
}

#[test]
fn one_projects_sandbox_cannot_use_anothers_session() {
    require!(USER_NAMESPACES);
    let rig = DaemonRig::new(Rig::new());
    rig.daemon("start").run().ok();
    let exports = rig.daemon("env").run().stdout;
    let other = rig.mkdir("~/other");
    let directory = rig.directory();
    let attempt = |grants: &[&Path], script: &str| {
        let mut command = rig.airlock(["run"]);
        for grant in grants {
            command.arg("--allow-read").arg(grant);
        }
        command.args(["--", "sh", "-c", script]).current_dir(&other).run()
    };
    for grants in [&[][..], &[&*directory], &[&*directory.join("agent.sock")]] {
        attempt(grants, &format!("{exports} airlock list")).refused("session-invalid");
        assert_ne!(attempt(grants, &format!("cat {directory:?}/key")).status, Some(0));
    }
    rig.outside(&format!("{exports} airlock list; cat {directory:?}/key")).run().ok();
}

#[test]
fn a_daemon_keeps_to_its_config_files_and_does_not_outlive_its_directory() {
    require!(USER_NAMESPACES);
    let rig = DaemonRig::new(Rig::new());
    let mut daemon = rig.outside("exec airlock daemon run 2>&1").env("T", CANARY).start();
    daemon.line();
    rig.daemon("start").arg("--no-project-config").run().refused("session-invalid");
    std::fs::remove_dir_all(rig.directory()).unwrap();
    rig.daemon("start").run().ok();
    daemon.finish().ok();
    rig.agent("show").run().ok();
}

#[test]
fn what_a_tool_plants_does_not_outlast_its_call_and_the_users_edits_stay() {
    for rig in Rig::on_both_backends() {
        let rig = DaemonRig::new(crate::git::repository(rig));
        rig.write(".vscode/tasks.json", "{}");
        rig.daemon("start").run().ok();
        // The user makes these while the daemon runs.
        rig.write(".mcp.json", "mine");
        rig.outside("git init -q later").run().ok();

        let plant =
            "echo x > .envrc; echo x > .vscode/tasks.json; echo x > .mcp.json; echo work > file
            git -C later config core.fsmonitor ~/mark";
        let ran = rig.agent(&format!("sh2 '{plant}'")).run();
        assert!(
            ran.ok().is_empty() && ran.stderr.contains(".envrc could run code later"),
            "{ran:?}"
        );
        let host = "test ! -e .envrc; cat .vscode/tasks.json .mcp.json file; git -C later config core.fsmonitor || true";
        assert_eq!(rig.outside(host).run().ok(), "{}minework");

        rig.write(".mcp.json", "mine too");
        let ran = rig.agent("sh2 true").run();
        assert_eq!((ran.ok(), &*ran.stderr), ("", ""));
        rig.daemon("stop").run().ok();
        assert_eq!(rig.read(".mcp.json"), "mine too");
        // The tool's caller was told, and the user still has to be.
        let next = rig.inside("true").env("T", CANARY).run();
        assert!(next.stderr.contains(".envrc could run code later"), "{next:?}");
    }
}

#[test]
fn a_tool_that_only_reads_gets_no_credential_from_gits_config() {
    require!(USER_NAMESPACES);
    let rig = DaemonRig::new(crate::git::repository(Rig::new()));
    rig.outside(&format!("git config http.proxy http://me:{CANARY}@proxy.test")).run().ok();
    rig.approve("tools.show = { command = ['cat'], project = 'read' }");
    rig.daemon("start").run().ok();
    let ran = rig.agent("show .git/config").run();
    assert!(ran.ok().contains("[core]") && !ran.stdout.contains(CANARY), "{ran:?}");
}
