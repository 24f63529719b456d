//! What guarding a large repository costs, before the command and after it.

use std::path::Path;

use anyhow::Result;

use super::inputs::{GITCONFIG, commit_all, write_source_tree};
use super::timing::{Comparison, Phases, median, time, time_phases};
use crate::scratch::Scratch;

const FILES: usize = 100_000;
const SKILL_FILES: usize = 10_000;
const ROUNDS: usize = 40;

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    scratch.write(".gitconfig", GITCONFIG)?;
    large_repository(scratch)?;
    many_skills(scratch)
}

fn large_repository(scratch: &Scratch) -> Result<()> {
    let large = scratch.home().join("large");
    write_source_tree(&large, FILES)?;
    commit_all(scratch, &large)?;

    let mut starts = Vec::new();
    let mut exits = Vec::new();
    let mut statuses = Vec::new();
    for _ in 0..ROUNDS {
        let Phases { start, exit } =
            time_phases(scratch.airlock(&["run", "echo"]).current_dir(&large))?;
        starts.push(start);
        exits.push(exit);
        statuses.push(time(scratch.command("git").args(["status", "-s"]).current_dir(&large))?);
    }
    let status = median(statuses)?;
    println!("\nIn a repository of {FILES} files. Medians of {ROUNDS} interleaved rounds.");
    let start = Comparison { ours: median(starts)?, baseline: status };
    start.report("warm start, against `git status`", "at most 1x");
    let exit = Comparison { ours: median(exits)?, baseline: status };
    exit.report("exit, against `git status`", "at most 2x");
    Ok(())
}

fn many_skills(scratch: &Scratch) -> Result<()> {
    let plain = scratch.home().join("plain");
    let skilled = scratch.home().join("skilled");
    write_source_tree(&plain, 1)?;
    write_source_tree(&skilled.join(".claude/skills"), SKILL_FILES)?;
    commit_all(scratch, &plain)?;
    commit_all(scratch, &skilled)?;

    println!("\n{SKILL_FILES} files under .claude/skills add, to a session's start and exit:");
    for backend in ["namespaces", "landlock"] {
        time_added(scratch, backend, &plain, &skilled)?;
    }
    Ok(())
}

fn time_added(scratch: &Scratch, backend: &str, plain: &Path, skilled: &Path) -> Result<()> {
    let session_in = |project: &Path| {
        time(scratch.airlock(&["run", "--backend", backend, "true"]).current_dir(project))
    };
    let first_without = session_in(plain)?;
    let first_with = session_in(skilled)?;
    let warm = Comparison::measure(|| session_in(plain), || session_in(skilled), ROUNDS)?;
    let warm = warm.ours.saturating_sub(warm.baseline);
    let first = first_with.saturating_sub(first_without);
    println!("  {backend}: {warm:.2?} when warm (goal: under 200ms), {first:.2?} the first time");
    Ok(())
}
