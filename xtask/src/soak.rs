//! Many sessions at once, with tool calls and traffic, while their processes are killed at random.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, PidfdFlags, Signal};

use crate::scratch::{KEY, NOBODY, Scratch};
use crate::{http, processes, workspace};

const SESSIONS: usize = 50;
const PROJECTS: usize = 5;
const KILL_EVERY: Duration = Duration::from_millis(200);
/// In KiB, over the second half.
const MOST_GROWTH: u64 = 1024;

/// It prints a line for each round that was answered rightly, and ends with its input.
const WORK: &str = r#"sleep 9999 & exec 3<&0; round() {
    test "$(show; curl -s api.test web.test; curl -s other.test | head -c 18)" = "[REDACTED:KEY]
truefalseerror[host-denied]" && echo ok || echo wrong
    git config user.name "Name $RANDOM" 2> /dev/null; echo $RANDOM > .envrc
}; round; until read -t 0 -u 3; do round; done"#;

pub(crate) fn run(length: Duration) -> Result<()> {
    let mut scratch = Scratch::new(&workspace::build(true)?, &[])?;
    let is_root = rustix::process::geteuid().is_root();
    is_root.then(|| scratch.become_user(NOBODY)).transpose()?;
    let uid = if is_root { NOBODY } else { rustix::process::geteuid().as_raw() };
    let server = http::serve(|it| ("text/plain", it.head.contains(KEY).to_string()))?;
    let projects: Vec<_> = (0..PROJECTS).map(|it| scratch.home().join(format!("p{it}"))).collect();
    projects.iter().try_for_each(|it| scratch.turn_everything_on(it, &server.to_string()))?;
    // So that a survivor stays in sight.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let (before, logs) = (leftovers(&scratch, uid), tempfile::tempdir()?);

    let start = |index: usize| {
        let log =
            File::options().create(true).append(true).open(logs.path().join(index.to_string()))?;
        let mut session = scratch.airlock(&["run", "bash", "-c", WORK]);
        session.current_dir(projects.get(index % PROJECTS).context("no project")?);
        anyhow::Ok(session.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log).spawn()?)
    };
    // The first is never killed. Its answers must all be right, and its memory must level off.
    let (witness, mut others) = (start(0)?, (1..SESSIONS).map(start).collect::<Result<Vec<_>>>()?);
    let memory = || {
        // The session, its shim and the sandbox's init. The others come and go with each call.
        let lasting = processes::tree(witness.id()).into_iter().take(3);
        let sizes = lasting.map(|it| processes::field(it, "status", "RssAnon:"));
        sizes.sum::<Option<u64>>().context("the witness died")
    };
    let (began, mut kills, mut halfway) = (Instant::now(), 0, None);
    while began.elapsed() < length {
        std::thread::sleep(KILL_EVERY);
        others.get(random(others.len())).into_iter().for_each(|it| kills += kill_one_of(it));
        for (index, session) in others.iter_mut().enumerate() {
            if session.try_wait()?.is_some() {
                *session = start(index + 1)?;
            }
        }
        if halfway.is_none() && began.elapsed() > length / 2 {
            halfway = Some(memory()?);
        }
    }
    let (halfway, last) = (halfway.unwrap_or_default(), memory()?);
    others.iter_mut().try_for_each(|it| it.kill().and_then(|()| it.wait().map(drop)))?;
    ensure!(witness.wait_with_output()?.status.success(), "the witness failed");
    await_orphans()?;

    let said = |index: usize| std::fs::read_to_string(logs.path().join(index.to_string()));
    let (all, own) = ((0..SESSIONS).map(said).collect::<Result<String, _>>()?, said(0)?);
    ensure!(own.contains("ok\n") && !own.contains("wrong"), "the witness said:\n{own}");
    let fault = all
        .lines()
        .find(|it| it.contains("panicked") || it.contains("damaged") || it.contains(KEY));
    ensure!(fault.is_none(), "a session said {fault:?}");
    ensure!(kills > 0, "nothing was killed");
    ensure!(last <= halfway + MOST_GROWTH, "memory grew from {halfway} to {last} KiB");
    check_store(&scratch, &projects)?;
    let stale: Vec<_> = leftovers(&scratch, uid).difference(&before).cloned().collect();
    ensure!(stale.is_empty(), "these were left: {stale:?}");
    let rounds = all.lines().filter(|line| *line == "ok").count();
    println!(
        "{SESSIONS} sessions for {length:?}: {rounds} rounds, {kills} kills, nothing left. \
         The witness held {halfway} KiB halfway, and {last} KiB at the end."
    );
    Ok(())
}

/// Kills the session itself, or one of Airlock's processes beneath it. Returns how many.
fn kill_one_of(session: &Child) -> usize {
    let ours = || processes::tree(session.id()).into_iter().filter(|it| processes::is_airlock(*it));
    let victim = ours().nth(random(ours().count()));
    let held = victim.and_then(|it| Pid::from_raw(it.cast_signed()));
    let held = held.and_then(|it| rustix::process::pidfd_open(it, PidfdFlags::empty()).ok());
    // Its id may have gone to a stranger before it was held.
    let held = held.filter(|_| ours().any(|it| Some(it) == victim));
    held.iter().filter(|it| rustix::process::pidfd_send_signal(it, Signal::KILL).is_ok()).count()
}

fn random(below: usize) -> usize {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ()) as usize % below.max(1)
}

fn await_orphans() -> Result<()> {
    let (done, waited) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        while rustix::process::wait(rustix::process::WaitOptions::empty()).is_ok() {}
        done.send(())
    });
    let survivors =
        || format!("some survived, beneath the first of {:?}", processes::tree(std::process::id()));
    waited.recv_timeout(Duration::from_secs(30)).with_context(survivors)
}

/// The next session of each project clears up. Then every record must parse.
fn check_store(scratch: &Scratch, projects: &[PathBuf]) -> Result<()> {
    let script =
        "airlock run true 2> /dev/null; test ! -e .envrc; airlock review --discard 2> /dev/null
        airlock doctor > /dev/null; git fsck 2> /dev/null";
    for project in projects {
        workspace::output(scratch.command("sh").args(["-ec", script]).current_dir(project))?;
    }
    let files = workspace::output(scratch.command("find").args(["../.local", "-name", "*.json*"]))?;
    ensure!(files.contains("entry.json"), "no record was found");
    for path in files.lines().filter(|it| it.ends_with(".json") || it.ends_with(".jsonl")) {
        let bytes = std::fs::read(scratch.home().join("project").join(path))?;
        let mut records =
            serde_json::Deserializer::from_slice(&bytes).into_iter::<serde_json::Value>();
        ensure!(
            (!bytes.is_empty() || path.ends_with(".jsonl"))
                && records.all(|it| it.is_ok_and(|it| it.get("version").is_some())),
            "{path} is damaged"
        );
    }
    Ok(())
}

fn leftovers(scratch: &Scratch, uid: u32) -> BTreeSet<PathBuf> {
    let runtime =
        [format!("/run/user/{uid}/airlock"), format!("/tmp/airlock-{uid}")].map(PathBuf::from);
    let own = [".local/share/airlock/tmp", ".local/state/airlock/guard/open"]
        .map(|it| scratch.home().join(it));
    let entries = runtime.iter().chain(&own).flat_map(|it| Path::read_dir(it)).flatten().flatten();
    entries.map(|entry| entry.path()).collect()
}
