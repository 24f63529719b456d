//! A session with everything on, beside its peers: what it costs to start, and to keep idle.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::inputs::{GITCONFIG, UNUSED_SERVER, directory_of};
use super::timing::{self, Comparison, ROUNDS};
use crate::processes;
use crate::scratch::Scratch;

/// How long a session gets to finish starting before it counts as idle.
const SETTLING: Duration = Duration::from_secs(4);
/// Long enough to see a thread wake that a library lets go after ten seconds.
const IDLE: Duration = Duration::from_secs(12);
const PEER_ROUNDS: usize = 10;
const SRT_SETTINGS: &str = r#"{"network":{"allowedDomains":["web.test"],"deniedDomains":[]},
"filesystem":{"denyRead":[],"allowWrite":["."],"denyWrite":[]}}"#;

struct Sandbox {
    name: &'static str,
    program: &'static str,
    /// The arguments that come before the command.
    args: &'static [&'static str],
}

const SANDBOXES: [Sandbox; 4] = [
    Sandbox { name: "Airlock", program: "airlock", args: &["run", "--"] },
    Sandbox {
        name: "Airlock, with landlock",
        program: "airlock",
        args: &["run", "--backend=landlock", "--"],
    },
    Sandbox { name: "sandbox-runtime", program: "srt", args: &["--"] },
    Sandbox { name: "codex sandbox", program: "codex", args: &["sandbox", "--"] },
];

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    scratch.write(".gitconfig", GITCONFIG)?;
    scratch.write(".srt-settings.json", SRT_SETTINGS)?;
    scratch.write("tmp/empty", "")?;
    scratch.create_full_project(&scratch.home().join("project"), UNUSED_SERVER)?;

    println!("\nWith an approved config, an allowlist, a route, a tool and a git repository.");
    let mut working = Vec::new();
    for sandbox in &SANDBOXES {
        if let Some(reason) = sandbox.reason_to_skip(scratch)? {
            println!("  {} is skipped: {reason}", sandbox.name);
            ensure!(!sandbox.is_airlock(), "Airlock did not start");
            continue;
        }
        sandbox.measure_start_up(scratch)?;
        working.push(sandbox);
    }
    // One at a time, because they would share pages.
    for sandbox in working {
        sandbox.measure_idle(scratch)?;
    }
    Ok(())
}

impl Sandbox {
    fn is_airlock(&self) -> bool {
        self.program == "airlock"
    }

    /// Runs `program` in this sandbox.
    fn command(&self, scratch: &Scratch, program: &str) -> Command {
        let mut command = scratch.command(self.program);
        command.args(self.args).arg(program).env("TMPDIR", scratch.home().join("tmp"));
        command
    }

    fn reason_to_skip(&self, scratch: &Scratch) -> Result<Option<String>> {
        if !self.is_airlock() && directory_of(self.program).is_none() {
            return Ok(Some(format!("`{}` is not on PATH", self.program)));
        }
        let output = self.command(scratch, "true").output()?;
        if output.status.success() {
            return Ok(None);
        }
        Ok(Some(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
    }

    fn measure_start_up(&self, scratch: &Scratch) -> Result<()> {
        let rounds = if self.is_airlock() { ROUNDS } else { PEER_ROUNDS };
        let goal = if self.is_airlock() { "at most 1.25x" } else { "none" };
        let mut session = self.command(scratch, "true");
        let times = Comparison::of_commands(&mut timing::bwrap(scratch), &mut session, rounds)?;
        times.report(&format!("start-up of {}", self.name), goal);
        Ok(())
    }

    fn measure_idle(&self, scratch: &Scratch) -> Result<()> {
        let mut cat = self.command(scratch, "cat");
        let mut session = cat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // Once a line has come back, the sandbox is up.
        session.stdin.as_mut().context("no input")?.write_all(b"\n")?;
        let output = session.stdout.as_mut().context("no output")?;
        BufReader::new(output).read_line(&mut String::new())?;
        std::thread::sleep(SETTLING);

        let mut tree = processes::tree(session.id());
        tree.retain(|process| processes::name(*process).is_some_and(|name| name != "cat"));
        let sleep_count = || tree.iter().copied().map(processes::sleep_count).sum::<u64>();
        let sleeps_before = sleep_count();
        std::thread::sleep(IDLE);

        let sizes = tree.iter().map(|process| processes::field(*process, "smaps_rollup", "Pss:"));
        let size = match sizes.sum::<Option<u64>>() {
            Some(kib) => format!("{:.1} MiB PSS", kib as f64 / 1024.0),
            None => "only root can read its size".to_owned(),
        };
        let wake_ups = sleep_count().abs_diff(sleeps_before);
        println!(
            "  {}, idle: {size}, {wake_ups} wake-ups in {IDLE:?} (our goal: under 12 MiB, none)",
            self.name
        );
        session.wait_with_output()?;
        Ok(())
    }
}
