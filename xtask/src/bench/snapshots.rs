//! Copying and checking a tree, against the usual tools.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{median, plant_tree, report, time};
use crate::scratch::Scratch;
use crate::{processes, workspace};

const FILES: usize = 20_000;
const ROUNDS: usize = 5;
const SUMS: &str = "find . -type f -print0 | xargs -0 sha256sum > /dev/null";

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    plant_tree(&scratch.home().join("project/small"), FILES)?;
    plant_tree(&scratch.home().join("project/large"), 10 * FILES)?;
    let (mut usual, mut small, mut large) = (Vec::new(), Vec::new(), Vec::new());
    // Nothing is deleted between rounds: ext4 is slow to reuse an inode that was freed just now.
    for round in 0..ROUNDS {
        let script = format!("rsync -a small/ {round}; cd {round}; {SUMS}; {SUMS}");
        workspace::run(&mut scratch.command("sync"))?;
        usual.push(time(scratch.command("sh").args(["-ec", &script]))?);
        small.push(create_and_verify(scratch, "small")?);
        large.push(create_and_verify(scratch, "large")?);
    }
    println!(
        "\nA snapshot of {FILES} files, against `rsync -a` and `sha256sum` twice. Medians of {ROUNDS} rounds."
    );
    let times = |rounds: &[Round]| median(rounds.iter().map(|round| round.time).collect());
    report("create and verify", times(&small)?, median(usual)?, "at most 0.5x");
    report("ten times the files, against that", times(&large)?, times(&small)?, "about 10x");
    for Round { time, read } in large {
        println!("    {time:>8.2?}, with {} MiB read from the disk", read >> 20);
    }
    Ok(())
}

struct Round {
    time: Duration,
    /// Bytes that were no longer in the page cache.
    read: u64,
}

fn create_and_verify(scratch: &Scratch, source: &str) -> Result<Round> {
    // Both trees start in the page cache, which may have let go of the one that was idle for longer.
    let read = "sync; find \"$0\" -type f -exec cat {} + > /dev/null";
    workspace::run(scratch.command("sh").args(["-ec", read, source]))?;
    // This counts the children that have ended too.
    let read = || processes::field(std::process::id(), "io", "read_bytes:").unwrap_or_default();
    let (before, start) = (read(), Instant::now());
    let copy = workspace::output(&mut scratch.airlock(&["snapshot", "create", source]))?;
    workspace::run(&mut scratch.airlock(&["snapshot", "verify", copy.trim_end()]))?;
    Ok(Round { time: start.elapsed(), read: read() - before })
}
