//! Ordinary work in a session, against the same work unconfined. The clock is inside, so the
//! session's own start and exit, which are measured apart, do not count.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::{median, plant_tree, report};
use crate::scratch::Scratch;
use crate::workspace;

const CRATES: usize = 8;
const FILES: usize = 100_000;

pub(super) fn toolchain() -> Option<PathBuf> {
    let root = workspace::output(Command::new("rustc").args(["--print", "sysroot"])).ok()?;
    Some(PathBuf::from(root.trim()).join("bin"))
}

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    scratch.write("project/Cargo.toml", "workspace = { members = ['c*'], resolver = '3' }")?;
    for index in 0..CRATES {
        let item = |it| {
            format!("#[derive(Debug, Clone, PartialEq, Hash)] pub struct S{it}(pub Vec<String>);\n")
        };
        let manifest = format!("package = {{ name = 'c{index}', edition = '2024' }}");
        scratch.write(&format!("project/c{index}/Cargo.toml"), &manifest)?;
        scratch.write(
            &format!("project/c{index}/src/lib.rs"),
            &(0..100).map(item).collect::<String>(),
        )?;
        scratch.write(&format!("project/c{index}/src/main.rs"), "fn main() {}")?;
    }
    plant_tree(&scratch.home().join("large"), FILES)?;
    println!("\nOrdinary work, against no sandbox. Medians of interleaved rounds.");
    let measures = [
        ("cargo build, 8 crates", "project", "rm -rf target", "cargo build -q --offline", 15),
        ("git status, 100000 files", "large", "git status -s", "git status -s", 61),
    ];
    for (what, directory, before, work, rounds) in measures {
        let directory = scratch.home().join(directory);
        scratch.turn_everything_on(&directory, "127.0.0.1:9")?;
        workspace::run(&mut Command::new("sync"))?;
        let script = format!("{before}; a=$(date +%s%N); {work}; echo $(($(date +%s%N) - a))");
        let time = |mut shell: Command| {
            let said = workspace::output(shell.args(["-ec", &script]).current_dir(&directory))?;
            anyhow::Ok(Duration::from_nanos(said.trim().parse()?))
        };
        let round = |_| Ok((time(scratch.command("sh"))?, time(scratch.airlock(&["run", "sh"]))?));
        let (baseline, ours) = (0..rounds).map(round).collect::<Result<(Vec<_>, Vec<_>)>>()?;
        report(what, median(ours)?, median(baseline)?, "at most 1.03x");
    }
    Ok(())
}
