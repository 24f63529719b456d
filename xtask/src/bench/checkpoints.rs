//! What a checkpoint and a draft cost, against the usual tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::inputs::{GITCONFIG, commit_all, write_source_tree};
use super::timing::{Comparison, median, time, time_phases};
use crate::scratch::Scratch;
use crate::{processes, workspace};

const FILES: usize = 100_000;
const WARM_ROUNDS: usize = 30;
/// Each of these writes the whole tree several times.
const COLD_ROUNDS: usize = 3;
const SMALL_FILE_MIB: usize = 4;
const LARGE_FILE_MIB: usize = 400;

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    scratch.write(".gitconfig", GITCONFIG)?;
    let large = Project::create(scratch, "large", FILES)?;
    let small = Project::create(scratch, "small", FILES / 10)?;

    println!(
        "\nCheckpoints and drafts of {FILES} files, each timed until the command's first byte."
    );
    let large_times = large.measure()?;
    large_times.warm.report("warm checkpoint, against `git status`", "at most 1.5x");
    large_times.edited.report("the same after 10 edits", "at most 1.5x");
    large_times.exit.report("exit, against `git status`", "at most 2x");
    large_times.first.report("first checkpoint, against `cp -a`", "at most 1x");
    large_times.draft.report("draft, against `git worktree add`", "at most 1x");

    let small_times = small.measure()?;
    println!("Against a tenth of the files:");
    for (what, large, small) in [
        ("warm checkpoint", &large_times.warm, &small_times.warm),
        ("first checkpoint", &large_times.first, &small_times.first),
        ("draft", &large_times.draft, &small_times.draft),
    ] {
        Comparison { ours: large.ours, baseline: small.ours }.report(what, "at most 12x");
    }
    measure_memory(scratch)
}

/// A repository whose files are all committed, as loose objects.
struct Project<'a> {
    scratch: &'a Scratch,
    root: PathBuf,
}

struct Times {
    first: Comparison,
    draft: Comparison,
    warm: Comparison,
    edited: Comparison,
    exit: Comparison,
}

impl<'a> Project<'a> {
    fn create(scratch: &'a Scratch, name: &str, files: usize) -> Result<Self> {
        let root = scratch.home().join(name);
        write_source_tree(&root, files)?;
        commit_all(scratch, &root)?;
        Ok(Self { scratch, root })
    }

    fn measure(&self) -> Result<Times> {
        let status = || {
            time(
                self.scratch
                    .command("git")
                    .args(["status", "-s"])
                    .stdout(Stdio::null())
                    .current_dir(&self.root),
            )
        };
        let mut exits = Vec::new();
        let mut checkpoint = || {
            let phases = time_phases(
                self.scratch.airlock(&["run", "--checkpoint", "echo"]).current_dir(&self.root),
            )?;
            exits.push(phases.exit);
            Ok(phases.start)
        };
        checkpoint()?;
        self.settle()?;
        let warm = Comparison::measure(status, &mut checkpoint, WARM_ROUNDS)?;
        let edit_and_checkpoint = || {
            self.shell("for file in part0/module0/file?.rs; do date +%N >> $file; done")?;
            checkpoint()
        };
        let edited = Comparison::measure(status, edit_and_checkpoint, WARM_ROUNDS)?;
        let exit = Comparison { ours: median(exits)?, baseline: warm.baseline };

        // Nothing is deleted between rounds: ext4 is slow to reuse an inode that was freed just now.
        let copy = || self.time_settled("cp -a . $(mktemp -d ~/copy-XXXXXX)");
        let first = Comparison::measure(
            copy,
            || self.start_with_empty_store(&["--checkpoint"]),
            COLD_ROUNDS,
        )?;
        let worktree =
            || self.time_settled("git worktree add -q --detach $(mktemp -d ~/worktree-XXXXXX)");
        let draft = Comparison::measure(
            worktree,
            || self.start_with_empty_store(&["--draft", "one"]),
            COLD_ROUNDS,
        )?;
        Ok(Times { first, draft, warm, edited, exit })
    }

    /// The time until a session starts, for a user who has never run one.
    fn start_with_empty_store(&self, flags: &[&str]) -> Result<Duration> {
        let data = tempfile::tempdir_in(self.scratch.home())?.keep();
        let mut session = self.scratch.airlock(&["run"]);
        session.args(flags).arg("echo").env("XDG_DATA_HOME", data).current_dir(&self.root);
        self.settle()?;
        Ok(time_phases(&mut session)?.start)
    }

    fn time_settled(&self, script: &str) -> Result<Duration> {
        self.settle()?;
        self.shell(script)
    }

    /// Leaves nothing waiting for the disk, and the whole project in the page cache.
    fn settle(&self) -> Result<()> {
        self.shell("sync; find . -type f -exec cat {} + > /dev/null").map(drop)
    }

    fn shell(&self, script: &str) -> Result<Duration> {
        time(self.scratch.command("sh").args(["-ec", script]).current_dir(&self.root))
    }
}

fn measure_memory(scratch: &Scratch) -> Result<()> {
    let small = peak_memory(scratch, &scratch.home().join("small-file"), SMALL_FILE_MIB)?;
    let large = peak_memory(scratch, &scratch.home().join("large-file"), LARGE_FILE_MIB)?;
    println!(
        "  peak memory with a file of {LARGE_FILE_MIB} MiB: {large} KiB, against {small} KiB with one of \
         {SMALL_FILE_MIB} MiB (goal: the same)"
    );
    Ok(())
}

/// The most memory, in KiB, that a session has had by the time that its command runs.
fn peak_memory(scratch: &Scratch, root: &Path, file_mib: usize) -> Result<u64> {
    fs::create_dir(root)?;
    let fill = format!("head -c {file_mib}M /dev/urandom > data");
    workspace::run(scratch.command("sh").args(["-ec", &fill]).current_dir(root))?;

    let mut session = scratch.airlock(&["run", "--checkpoint", "sh", "-c", "echo; cat"]);
    let mut child =
        session.current_dir(root).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    std::io::Read::read_exact(child.stdout.as_mut().context("no output")?, &mut [0])?;
    let peak = processes::field(child.id(), "status", "VmHWM:");
    ensure!(child.wait()?.success(), "the session failed");
    peak.context("the session's memory is unknown")
}
