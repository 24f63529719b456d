//! The detached session, and `airlock status`.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::rig::{CANARY, Rig, Run, mode, require};

const CONFIG: &str = "secrets.T.source = 'env'\ntools.show = { command = ['printenv', 'T'], env.T.secret = 'T' }\n\
                      tools.sh2.command = ['bash', '-c']\n";

/// A project whose daemon is stopped when this is dropped.
pub(crate) struct Served(pub(crate) Rig);

impl Served {
    pub(crate) fn new(rig: Rig) -> Self {
        rig.approve(CONFIG);
        Self(rig)
    }

    pub(crate) fn daemon(&self, action: &str) -> Command {
        let mut command = self.0.airlock(["daemon", action]);
        command.env("T", CANARY);
        command
    }

    /// A script that uses the daemon from outside any sandbox, as another harness's agent does.
    pub(crate) fn agent(&self, script: &str) -> Command {
        self.0.outside(&format!("eval \"$(airlock daemon env 2> /dev/null)\"; {script}"))
    }

    fn sessions(&self) -> Vec<Value> {
        let status: Value =
            serde_json::from_str(self.0.airlock(["status", "--json"]).run().ok()).unwrap();
        let all = status["sessions"].as_array().unwrap().iter();
        all.filter(|session| session["root"] == self.0.project.to_str().unwrap()).cloned().collect()
    }

    fn pid(&self) -> u64 {
        self.sessions()[0]["pid"].as_u64().unwrap()
    }

    fn directory(&self) -> PathBuf {
        self.agent("dirname $AIRLOCK_ADDR").run().ok().into()
    }
}

impl Drop for Served {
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
    for served in Rig::both().map(Served::new) {
        served.daemon("env").run().refused("session-invalid");
        let started = served.daemon("start").run();
        assert_eq!((started.ok(), &*started.stderr), ("", ""));
        assert_eq!(
            served.agent("show; airlock exec show; env | grep -c canary || true").run().ok(),
            "[REDACTED:T]\n[REDACTED:T]\n0"
        );
        served.agent("cd ..; show").run().refused("tool-denied");

        let directory = served.directory();
        let pid = served.pid();
        assert!(
            directory.starts_with("/run/user")
                || directory.to_str().unwrap().starts_with("/tmp/airlock-")
        );
        assert_eq!(
            [&directory, &directory.join("agent.sock"), &directory.join("key")]
                .map(|path| mode(path)),
            [0o700, 0o600, 0o600]
        );
        assert_eq!(served.0.read(directory.join("pid")), format!("{pid}\n"));
        assert_eq!(served.0.outside("ls -A").run().ok(), "airlock.toml");
        assert!(served.daemon("env").run().stderr.contains("/key"));

        let mut call = served.agent("sh2 'exec 9> lock; flock 9; echo up; sleep 999'").start();
        call.line();
        served.0.write("airlock.toml", "broken");
        served.daemon("stop").run().ok();
        assert!(has_exited(pid) && !directory.exists());
        served.0.outside("flock --nonblock lock true").run().ok();
        call.finish().refused("session-invalid");
        served.daemon("stop").run().ok();
    }
}

#[test]
fn start_gives_the_real_error() {
    let served = Served::new(Rig::new());
    served.daemon("start").env_remove("T").run().refused("secret-unavailable");
    served.0.write("airlock.toml", "# changed");
    served.daemon("start").run().refused("trust-unapproved");
    assert_eq!(served.sessions(), Vec::<Value>::new());
}

#[test]
fn many_starts_at_once_yield_one_daemon() {
    require!(USER_NAMESPACES);
    let served = Served::new(Rig::new());
    served.0.approve("secrets.T = { source = 'command', command = ['sh', '-c', 'echo >> ~/fetches; echo a-long-value'] }");
    let starts: Vec<_> = (0..8).map(|_| served.daemon("start").start()).collect();
    for start in starts {
        start.finish().ok();
    }
    assert_eq!((served.sessions().len(), served.0.read("~/fetches")), (1, "\n".into()));
    served.daemon("run").run().refused("session-invalid");
}

#[test]
fn a_stale_directory_is_cleaned_and_its_pid_never_signalled() {
    let served = Served::new(Rig::new());
    let mut daemon = served.0.outside("exec airlock daemon run 2>&1").env("T", CANARY).start();
    assert!(daemon.line().starts_with("Serving"));
    let directory = served.directory();
    let mut bystander = served.0.outside("echo up; read _; echo alive").start();
    bystander.line();
    served.0.write(directory.join("pid"), format!("{}\n", bystander.id()));
    drop(daemon);

    served.daemon("stop").run().ok();
    assert!(!directory.exists());
    served.daemon("start").run().ok();
    served.0.write(directory.join("pid"), format!("{}\n", bystander.id()));
    served.daemon("stop").run().ok();
    bystander.send("");
    assert_eq!(bystander.finish().ok(), "alive");
}

#[test]
fn status_marks_a_changed_config_and_a_token_dies_with_its_session() {
    require!(USER_NAMESPACES);
    let served = Served::new(Rig::new());
    served.daemon("start").run().ok();
    let mut run = served.0.inside("echo up; read _").env("T", CANARY).start();
    run.line();
    let changed = || {
        served
            .sessions()
            .iter()
            .map(|session| session["config_changed"] == true)
            .collect::<Vec<_>>()
    };
    assert_eq!(changed(), [false, false]);
    served.0.write("airlock.local.toml", "");
    assert_eq!(changed(), [true, true]);
    assert!(served.0.airlock(["status"]).run().ok().contains("config changed"));
    run.finish();

    let exports = served.daemon("env").run().stdout;
    let pid = served.pid();
    served.daemon("restart").run().refused("trust-unapproved");
    assert_eq!(served.pid(), pid);
    served.0.airlock(["trust", "--yes"]).run().ok();
    // The restart works even with the old daemon's own links first on PATH.
    served.0.outside(&format!("{exports} T={CANARY} airlock daemon restart")).run().ok();
    assert_eq!(changed(), [false]);
    served.0.outside(&format!("{exports} show")).run().refused("session-invalid");
    served.agent("show").run().ok();
}

#[test]
fn one_projects_sandbox_cannot_use_anothers_session() {
    require!(USER_NAMESPACES);
    let served = Served::new(Rig::new());
    served.daemon("start").run().ok();
    let exports = served.daemon("env").run().stdout;
    let other = served.0.mkdir("~/other");
    let directory = served.directory();
    let attempt = |grants: &[&Path], script: &str| {
        let mut command = served.0.airlock(["run"]);
        for grant in grants {
            command.arg("--allow-read").arg(grant);
        }
        command.args(["--", "sh", "-c", script]).current_dir(&other).run()
    };
    for grants in [&[][..], &[&*directory], &[&*directory.join("agent.sock")]] {
        attempt(grants, &format!("{exports} airlock list")).refused("session-invalid");
        assert_ne!(attempt(grants, &format!("cat {directory:?}/key")).status, Some(0));
    }
    served.0.outside(&format!("{exports} airlock list; cat {directory:?}/key")).run().ok();
}

#[test]
fn a_daemon_keeps_to_its_config_files_and_does_not_outlive_its_directory() {
    require!(USER_NAMESPACES);
    let served = Served::new(Rig::new());
    let mut daemon = served.0.outside("exec airlock daemon run 2>&1").env("T", CANARY).start();
    daemon.line();
    served.daemon("start").arg("--no-project-config").run().refused("session-invalid");
    std::fs::remove_dir_all(served.directory()).unwrap();
    served.daemon("start").run().ok();
    daemon.finish().ok();
    served.agent("show").run().ok();
}

#[test]
fn what_a_tool_plants_does_not_outlast_its_call_and_the_users_edits_stay() {
    for rig in Rig::on_both_backends() {
        let served = Served::new(crate::git::repository(rig));
        let rig = &served.0;
        rig.write(".vscode/tasks.json", "{}");
        served.daemon("start").run().ok();
        // The user makes these while the daemon runs.
        rig.write(".mcp.json", "mine");
        rig.outside("git init -q later").run().ok();

        let plant =
            "echo x > .envrc; echo x > .vscode/tasks.json; echo x > .mcp.json; echo work > file
            git -C later config core.fsmonitor ~/mark";
        let ran = served.agent(&format!("sh2 '{plant}'")).run();
        assert!(
            ran.ok().is_empty() && ran.stderr.contains(".envrc could run code later"),
            "{ran:?}"
        );
        let host = "test ! -e .envrc; cat .vscode/tasks.json .mcp.json file; git -C later config core.fsmonitor || true";
        assert_eq!(rig.outside(host).run().ok(), "{}minework");

        rig.write(".mcp.json", "mine too");
        let ran = served.agent("sh2 true").run();
        assert_eq!((ran.ok(), &*ran.stderr), ("", ""));
        served.daemon("stop").run().ok();
        assert_eq!(rig.read(".mcp.json"), "mine too");
        // The tool's caller was told, and the user still has to be.
        let next = rig.inside("true").env("T", CANARY).run();
        assert!(next.stderr.contains(".envrc could run code later"), "{next:?}");
    }
}

#[test]
fn a_tool_that_only_reads_gets_no_credential_from_gits_config() {
    require!(USER_NAMESPACES);
    let served = Served::new(crate::git::repository(Rig::new()));
    let rig = &served.0;
    rig.outside(&format!("git config http.proxy http://me:{CANARY}@proxy.test")).run().ok();
    rig.approve("tools.show = { command = ['cat'], project = 'read' }");
    served.daemon("start").run().ok();
    let ran = served.agent("show .git/config").run();
    assert!(ran.ok().contains("[core]") && !ran.stdout.contains(CANARY), "{ran:?}");
}
