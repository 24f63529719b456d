//! Copying and checking a tree, against the usual tools.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::inputs::write_source_tree;
use super::timing::{Comparison, median, time};
use crate::scratch::Scratch;
use crate::{processes, workspace};

const FILES: usize = 20_000;
const ROUNDS: usize = 5;
const SUMS: &str = "find . -type f -print0 | xargs -0 sha256sum > /dev/null";

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    write_source_tree(&scratch.home().join("project/small"), FILES)?;
    write_source_tree(&scratch.home().join("project/large"), 10 * FILES)?;

    let mut usual = Vec::new();
    let mut small = Vec::new();
    let mut large = Vec::new();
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
    let median_time = |rounds: &[Round]| median(rounds.iter().map(|round| round.time).collect());
    let against_usual = Comparison { ours: median_time(&small)?, baseline: median(usual)? };
    against_usual.report("create and verify", "at most 0.5x");
    let scaling = Comparison { ours: median_time(&large)?, baseline: against_usual.ours };
    scaling.report("ten times the files, against that", "about 10x");
    for Round { time, bytes_from_disk } in large {
        println!("    {time:>8.2?}, with {} MiB read from the disk", bytes_from_disk >> 20);
    }
    Ok(())
}

struct Round {
    time: Duration,
    /// Bytes that were no longer in the page cache.
    bytes_from_disk: u64,
}

fn create_and_verify(scratch: &Scratch, source: &str) -> Result<Round> {
    // Both trees start in the page cache, which may have let go of the one that was idle for longer.
    let warm_up = "sync; find \"$0\" -type f -exec cat {} + > /dev/null";
    workspace::run(scratch.command("sh").args(["-ec", warm_up, source]))?;

    // This counts the children that have ended too.
    let bytes_read = || processes::field(std::process::id(), "io", "read_bytes:").unwrap_or(0);
    let read_before = bytes_read();
    let start = Instant::now();
    let copy = workspace::output(&mut scratch.airlock(&["snapshot", "create", source]))?;
    workspace::run(&mut scratch.airlock(&["snapshot", "verify", copy.trim_end()]))?;
    Ok(Round { time: start.elapsed(), bytes_from_disk: bytes_read() - read_before })
}
