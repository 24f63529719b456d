//! Ordinary work in a session, against the same work unconfined. The clock is inside, so the
//! session's own start and exit, which are measured apart, do not count.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::inputs::{UNUSED_SERVER, write_source_tree};
use super::timing::Comparison;
use crate::scratch::Scratch;
use crate::workspace;

const CRATES: usize = 8;
const STRUCTS_PER_CRATE: usize = 100;
const FILES: usize = 100_000;

struct Workload {
    name: &'static str,
    /// Where it runs, relative to the home directory.
    directory: &'static str,
    /// The command that runs before the clock starts.
    prepare: &'static str,
    timed: &'static str,
    rounds: usize,
}

const WORKLOADS: [Workload; 2] = [
    Workload {
        name: "cargo build, 8 crates",
        directory: "project",
        prepare: "rm -rf target",
        timed: "cargo build -q --offline",
        rounds: 15,
    },
    Workload {
        name: "git status, 100000 files",
        directory: "large",
        prepare: "git status -s",
        timed: "git status -s",
        rounds: 61,
    },
];

/// The directory that has cargo and rustc themselves, and not rustup's proxies.
pub(super) fn toolchain_programs() -> Result<PathBuf> {
    let sysroot = workspace::output(Command::new("rustc").args(["--print", "sysroot"]))?;
    Ok(PathBuf::from(sysroot.trim()).join("bin"))
}

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    write_crates(scratch)?;
    write_source_tree(&scratch.home().join("large"), FILES)?;

    println!("\nOrdinary work, against no sandbox. Medians of interleaved rounds.");
    for Workload { name, directory, prepare, timed, rounds } in WORKLOADS {
        let directory = scratch.home().join(directory);
        scratch.create_full_project(&directory, UNUSED_SERVER)?;
        workspace::run(&mut Command::new("sync"))?;

        let script = format!("{prepare}; a=$(date +%s%N); {timed}; echo $(($(date +%s%N) - a))");
        let time_in = |mut shell: Command| -> Result<Duration> {
            let output = workspace::output(shell.args(["-ec", &script]).current_dir(&directory))?;
            Ok(Duration::from_nanos(output.trim().parse()?))
        };
        let times = Comparison::measure(
            || time_in(scratch.command("sh")),
            || time_in(scratch.airlock(&["run", "sh"])),
            rounds,
        )?;
        times.report(name, "at most 1.03x");
    }
    Ok(())
}

fn write_crates(scratch: &Scratch) -> Result<()> {
    let mut library = String::new();
    for number in 0..STRUCTS_PER_CRATE {
        library += &format!(
            "#[derive(Debug, Clone, PartialEq, Hash)] pub struct S{number}(pub Vec<String>);\n"
        );
    }
    scratch.write("project/Cargo.toml", "workspace = { members = ['c*'], resolver = '3' }")?;
    for number in 0..CRATES {
        let manifest = format!("package = {{ name = 'c{number}', edition = '2024' }}");
        scratch.write(&format!("project/c{number}/Cargo.toml"), &manifest)?;
        scratch.write(&format!("project/c{number}/src/lib.rs"), &library)?;
        scratch.write(&format!("project/c{number}/src/main.rs"), "fn main() {}")?;
    }
    Ok(())
}
