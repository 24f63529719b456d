//! The checkout, and running cargo and other commands in it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xtask::requirements;

pub(crate) const BINARIES: [&str; 3] = ["airlock", "airlock-shim", "airlockd"];

#[derive(Clone, Copy)]
pub(crate) enum Profile {
    Debug,
    Release,
}

pub(crate) fn root() -> &'static Path {
    requirements::checkout()
}

/// The cargo that runs this task. It finds the subcommands that `cargo xtask setup` has installed.
pub(crate) fn cargo(args: &[&str]) -> Command {
    let program = std::env::var_os("CARGO").unwrap_or_else(|| env!("CARGO").into());
    let mut command = Command::new(program);
    command.args(args).current_dir(root()).env("PATH", requirements::developer_path());
    command
}

pub(crate) fn metadata() -> Result<serde_json::Value> {
    let json = output(&mut cargo(&["metadata", "--format-version=1", "--no-deps"]))?;
    Ok(serde_json::from_str(&json)?)
}

/// Cargo's target directory.
pub(crate) fn target() -> Result<PathBuf> {
    let metadata = metadata()?;
    let directory = metadata.get("target_directory").and_then(|path| path.as_str());
    Ok(directory.context("cargo names no target directory")?.into())
}

/// The target triple of this machine.
pub(crate) fn host_triple() -> Result<String> {
    let about = output(&mut cargo(&["-vV"]))?;
    let triple = about.lines().find_map(|line| line.strip_prefix("host: "));
    Ok(triple.context("cargo names no host")?.into())
}

/// Builds the binaries, and returns their directory.
pub(crate) fn build(profile: Profile) -> Result<PathBuf> {
    let (name, directory) = match profile {
        Profile::Debug => ("dev", "debug"),
        Profile::Release => ("release", "release"),
    };
    run(&mut cargo(&["build", "--locked", "--package=airlock", "--profile", name]))?;
    Ok(target()?.join(directory))
}

/// Runs a command that must succeed.
pub(crate) fn run(command: &mut Command) -> Result<()> {
    let status = command.status();
    let status = status.with_context(|| format!("could not start {}", describe(command)))?;
    ensure!(status.success(), "{} failed: {status}", describe(command));
    Ok(())
}

/// Runs a command that must succeed, and returns its standard output.
pub(crate) fn output(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("could not start {}", describe(command)))?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    ensure!(output.status.success(), "{} failed: {}\n{stdout}", describe(command), output.status);
    Ok(stdout)
}

/// Makes `directory` anew, with nothing in it.
pub(crate) fn recreate_dir(directory: &Path) -> Result<()> {
    if directory.exists() {
        std::fs::remove_dir_all(directory).with_context(|| format!("remove {directory:?}"))?;
    }
    std::fs::create_dir_all(directory).with_context(|| format!("create {directory:?}"))
}

/// The program and its arguments, without the environment that `Debug` would print too.
fn describe(command: &Command) -> String {
    let mut words = vec![command.get_program().to_string_lossy()];
    words.extend(command.get_args().map(|arg| arg.to_string_lossy()));
    format!("`{}`", words.join(" "))
}
