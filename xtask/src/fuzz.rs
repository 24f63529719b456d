//! Runs each cargo-fuzz target for a while, from its seeds and from what earlier runs have found.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Result, ensure};
use xtask::requirements::CXX;

use crate::setup;
use crate::workspace::{self, cargo, root, run};

/// One target that is being fuzzed.
struct Fuzzer<'a> {
    name: &'a str,
    process: Child,
    /// Holds the corpus, the log and any input that fails.
    directory: PathBuf,
}

/// With no `targets`, it runs them all, as many at once as there are cores.
pub(crate) fn run_all(mut targets: Vec<String>, seconds: u32) -> Result<()> {
    setup::system_packages(&[CXX])?;
    setup::cargo_fuzz()?;
    let all = workspace::output(&mut cargo(&["fuzz", "list"]))?;
    for target in &targets {
        ensure!(all.lines().any(|name| name == target), "the targets are:\n{all}");
    }
    // To libFuzzer, zero would mean for ever.
    ensure!(seconds > 0, "give it at least a second");
    if targets.is_empty() {
        targets.extend(all.lines().map(String::from));
    }

    let target_dir = workspace::target()?.join("fuzz");
    let programs = build(&target_dir)?;
    let mut failed = Vec::new();
    for batch in targets.chunks(std::thread::available_parallelism()?.get()) {
        let mut fuzzers = Vec::new();
        for name in batch {
            let directory = target_dir.join("runs").join(name);
            let process = start(&programs, name, &directory, seconds)?;
            fuzzers.push(Fuzzer { name, process, directory });
        }
        for mut fuzzer in fuzzers {
            let status = fuzzer.process.wait()?;
            let log = fs::read(fuzzer.directory.join("log"))?;
            let log = String::from_utf8_lossy(&log);
            println!("{:<14} {}", fuzzer.name, log.lines().last().unwrap_or(""));
            if !status.success() {
                failed.push(fuzzer.directory);
            }
        }
    }
    ensure!(failed.is_empty(), "the logs and the inputs are in {failed:?}");
    Ok(())
}

/// Builds every target, and returns the directory that has the programs.
fn build(target_dir: &Path) -> Result<PathBuf> {
    // No parser has `unsafe` code, and a sanitiser would need a nightly compiler.
    let mut build = cargo(&["fuzz", "build", "--sanitizer=none", "--codegen-units=16"]);
    build.arg("--target-dir").arg(target_dir).env("CARGO_PROFILE_RELEASE_LTO", "off");
    run(&mut build)?;
    Ok(target_dir.join(workspace::host_triple()?).join("release"))
}

fn start(programs: &Path, name: &str, directory: &Path, seconds: u32) -> Result<Child> {
    fs::create_dir_all(directory.join("corpus"))?;
    let mut fuzzer = Command::new(programs.join(name));
    fuzzer.args([&format!("-max_total_time={seconds}"), "-timeout=5", "corpus"]);
    fuzzer.arg(root().join("fuzz/seeds").join(name));
    fuzzer.current_dir(directory).stderr(File::create(directory.join("log"))?);
    Ok(fuzzer.spawn()?)
}
