//! Many sessions at once, with tool calls and traffic, while their processes are killed at random.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};
use serde_json::Value;
use tempfile::TempDir;
use xtask::requirements::{NOBODY, is_root};

use crate::http::{self, Response};
use crate::processes;
use crate::scratch::{KEY, Scratch};
use crate::workspace::{self, Profile};

const SESSIONS: usize = 50;
const PROJECTS: usize = 5;
const KILL_EVERY: Duration = Duration::from_millis(200);
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(30);
/// How much the witness's memory may grow over the second half of the run.
const MAX_GROWTH_KIB: u64 = 1024;

/// The number of the session that is never killed. Its answers must all be right, and its memory
/// must level off.
const WITNESS: usize = 0;

/// What each session runs. It prints `ok` or `wrong` for each round, until its input ends.
const WORK: &str = r#"sleep 9999 & exec 3<&0; round() {
    test "$(show; curl -s api.test web.test; curl -s other.test | head -c 18)" = "[REDACTED:KEY]
truefalseerror[host-denied]" && echo ok || echo wrong
    git config user.name "Name $RANDOM" 2> /dev/null; echo $RANDOM > .envrc
}; round; until read -t 0 -u 3; do round; done"#;

struct Soak {
    scratch: Scratch,
    projects: Vec<PathBuf>,
    /// Has a file for each session's number, with all that the sessions of that number printed.
    logs: TempDir,
}

/// What was seen while the sessions ran.
struct Measurements {
    kills: usize,
    halfway_kib: u64,
    final_kib: u64,
}

pub(crate) fn run(length: Duration) -> Result<()> {
    let soak = Soak::prepare()?;
    // A process that survives its session then becomes our child, where it can be found.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let files_before = soak.session_files();

    let Measurements { kills, halfway_kib, final_kib } = soak.run_sessions(length)?;
    wait_for_orphans()?;

    let rounds = soak.check_logs()?;
    ensure!(kills > 0, "nothing was killed");
    ensure!(
        final_kib <= halfway_kib + MAX_GROWTH_KIB,
        "memory grew from {halfway_kib} to {final_kib} KiB"
    );
    soak.check_records()?;
    let stale: Vec<_> = soak.session_files().difference(&files_before).cloned().collect();
    ensure!(stale.is_empty(), "these were left: {stale:?}");

    println!(
        "{SESSIONS} sessions for {length:?}: {rounds} rounds, {kills} kills, nothing left. \
         The witness held {halfway_kib} KiB halfway, and {final_kib} KiB at the end."
    );
    Ok(())
}

impl Soak {
    fn prepare() -> Result<Self> {
        let mut scratch = Scratch::new(&workspace::build(Profile::Release)?, &[])?;
        if is_root() {
            scratch.become_user(NOBODY)?;
        }
        let server = http::serve(|request| Response::text(request.head.contains(KEY).to_string()))?;
        let mut projects = Vec::new();
        for number in 0..PROJECTS {
            let project = scratch.home().join(format!("p{number}"));
            scratch.create_full_project(&project, &server.to_string())?;
            projects.push(project);
        }
        Ok(Self { scratch, projects, logs: tempfile::tempdir()? })
    }

    /// Keeps all the sessions running for `length`, starting again each one that is killed.
    fn run_sessions(&self, length: Duration) -> Result<Measurements> {
        let witness = self.start_session(WITNESS)?;
        let mut others = Vec::new();
        for number in 1..SESSIONS {
            others.push((number, self.start_session(number)?));
        }

        let began = Instant::now();
        let mut kills = 0;
        let mut halfway_kib = None;
        while began.elapsed() < length {
            std::thread::sleep(KILL_EVERY);
            if let Some((_, session)) = pick_at_random(&others)
                && kill_one_process(session)
            {
                kills += 1;
            }
            for (number, session) in &mut others {
                if session.try_wait()?.is_some() {
                    *session = self.start_session(*number)?;
                }
            }
            if halfway_kib.is_none() && began.elapsed() > length / 2 {
                halfway_kib = Some(memory_kib(&witness)?);
            }
        }
        let final_kib = memory_kib(&witness)?;

        for (_, session) in &mut others {
            session.kill()?;
            session.wait()?;
        }
        ensure!(witness.wait_with_output()?.status.success(), "the witness failed");
        Ok(Measurements { kills, halfway_kib: halfway_kib.unwrap_or(0), final_kib })
    }

    fn start_session(&self, number: usize) -> Result<Child> {
        let log = File::options().create(true).append(true).open(self.log_path(number))?;
        let mut session = self.scratch.airlock(&["run", "bash", "-c", WORK]);
        session.current_dir(self.projects.get(number % PROJECTS).context("no project")?);
        session.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log);
        Ok(session.spawn()?)
    }

    fn log_path(&self, number: usize) -> PathBuf {
        self.logs.path().join(number.to_string())
    }

    /// Returns the number of rounds that were answered rightly.
    fn check_logs(&self) -> Result<usize> {
        let mut rounds = 0;
        for number in 0..SESSIONS {
            let log = fs::read_to_string(self.log_path(number))?;
            if number == WITNESS {
                ensure!(log.contains("ok\n") && !log.contains("wrong"), "the witness said:\n{log}");
            }
            for line in log.lines() {
                let is_fault = ["panicked", "damaged", KEY].iter().any(|word| line.contains(word));
                ensure!(!is_fault, "a session said {line:?}");
                rounds += usize::from(line == "ok");
            }
        }
        Ok(rounds)
    }

    /// Has one more session in each project clear up. Then every record must parse.
    fn check_records(&self) -> Result<()> {
        let clear_up = "airlock run true 2> /dev/null; test ! -e .envrc
            airlock review --discard 2> /dev/null; airlock doctor > /dev/null; git fsck 2> /dev/null";
        for project in &self.projects {
            let mut shell = self.scratch.command("sh");
            workspace::output(shell.args(["-ec", clear_up]).current_dir(project))?;
        }

        let mut find = self.scratch.command("find");
        find.arg(self.scratch.home().join(".local"));
        let paths = workspace::output(find.args(["-name", "*.json", "-o", "-name", "*.jsonl"]))?;
        ensure!(paths.contains("entry.json"), "no record was found");
        for path in paths.lines() {
            let bytes = fs::read(path)?;
            ensure!(!bytes.is_empty() || path.ends_with(".jsonl"), "{path} is empty");
            for record in serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>() {
                let has_version = record.is_ok_and(|record| record.get("version").is_some());
                ensure!(has_version, "{path} is damaged");
            }
        }
        Ok(())
    }

    /// The entries of the directories in which a session keeps files only while it runs.
    fn session_files(&self) -> BTreeSet<PathBuf> {
        let uid = if is_root() { NOBODY } else { rustix::process::geteuid().as_raw() };
        let directories = [
            PathBuf::from(format!("/run/user/{uid}/airlock")),
            PathBuf::from(format!("/tmp/airlock-{uid}")),
            self.scratch.home().join(".local/share/airlock/tmp"),
            self.scratch.home().join(".local/state/airlock/guard/open"),
        ];
        directories.iter().flat_map(|directory| entries_if_any(directory)).collect()
    }
}

fn entries_if_any(directory: &Path) -> Vec<PathBuf> {
    match directory.read_dir() {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => Vec::new(),
    }
}

/// The memory of the session, its shim and the sandbox's init. The others come and go with each call.
fn memory_kib(session: &Child) -> Result<u64> {
    let mut total = 0;
    for process in processes::tree(session.id()).into_iter().take(3) {
        total += processes::field(process, "status", "RssAnon:").context("the witness died")?;
    }
    Ok(total)
}

/// Kills the session itself, or one of Airlock's processes beneath it. Returns whether it did.
fn kill_one_process(session: &Child) -> bool {
    let airlock_processes = || {
        let mut tree = processes::tree(session.id());
        tree.retain(|process| processes::is_airlock(*process));
        tree
    };
    let Some(&victim) = pick_at_random(&airlock_processes()) else { return false };
    let Some(pid) = Pid::from_raw(victim.cast_signed()) else { return false };
    let Ok(pidfd) = rustix::process::pidfd_open(pid, PidfdFlags::empty()) else { return false };

    // The id may have gone to an unrelated process before the descriptor was opened.
    if !airlock_processes().contains(&victim) {
        return false;
    }
    rustix::process::pidfd_send_signal(pidfd, Signal::KILL).is_ok()
}

fn pick_at_random<T>(items: &[T]) -> Option<&T> {
    // Each `RandomState` has keys of its own.
    let random = RandomState::new().hash_one(()) as usize;
    items.get(random.checked_rem(items.len())?)
}

fn wait_for_orphans() -> Result<()> {
    let (sender, all_reaped) = mpsc::channel();
    std::thread::spawn(move || {
        while rustix::process::wait(WaitOptions::empty()).is_ok() {}
        sender.send(())
    });
    all_reaped.recv_timeout(ORPHAN_TIMEOUT).with_context(|| {
        format!("some survived, beneath the first of {:?}", processes::tree(std::process::id()))
    })
}
