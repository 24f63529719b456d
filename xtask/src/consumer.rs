//! Builds the example that depends on `confine` alone, and has it confine several steps at once.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::workspace::{self, cargo, run};

const STEPS: usize = 8;

pub(crate) fn check() -> Result<()> {
    // It is built by itself, so that it gets no feature from the rest of the workspace.
    run(&mut cargo(&["build", "--locked", "--package=ci-job"]))?;
    let checkout = tempfile::tempdir()?;

    let steps: Vec<_> = (0..STEPS).map(|step| format!("mktemp && echo > {step}")).collect();
    ensure!(job_succeeds(checkout.path(), &steps)?, "a step failed");
    ensure!(checkout.path().read_dir()?.count() == STEPS, "the steps did not all run");

    let outside = tempfile::NamedTempFile::new()?;
    let read_outside = format!("cat {}", outside.path().display());
    run(Command::new("sh").args(["-c", &read_outside]))?;
    let could_read = job_succeeds(checkout.path(), &[read_outside])?;
    ensure!(!could_read, "a step read a file outside its checkout");
    Ok(())
}

fn job_succeeds(checkout: &Path, steps: &[String]) -> Result<bool> {
    let mut job = Command::new(workspace::target()?.join("debug/ci-job"));
    let output = job.args(steps).current_dir(checkout).output()?;
    Ok(output.status.success())
}
