//! Everything that CI checks. What this machine cannot run is skipped, and named at the end.

use std::process::Command;

use anyhow::{Result, ensure};
use xtask::requirements::{
    self, CARGO_DENY, CLIPPY, CURL, CXX, LANDLOCK, MACOS_TARGET, RUSTFMT, Requirement,
    USER_NAMESPACES, ZIG,
};
use xtask::skips::{self, Summary};

use crate::workspace::{cargo, run};
use crate::{consumer, dogfood, macos, setup, tidy};

/// Variables that would change what a test, or a program that it runs, does. Each is a prefix.
const UNWANTED_VARIABLES: &[&str] = &[
    "AIRLOCK_",
    "ALL_PROXY",
    "BASH_ENV",
    "CDPATH",
    "CLICOLOR",
    "DBUS_",
    "GIT_",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "LANGUAGE",
    "LC_",
    "NO_COLOR",
    "NO_PROXY",
    "POSIXLY_CORRECT",
    "PROMISES",
    "PYTHON",
    "XDG_",
];

pub(crate) fn run_all() -> Result<()> {
    with_summary(run_steps)
}

/// Runs the tests that take minutes.
pub(crate) fn run_slow() -> Result<()> {
    setup::for_slow_tests()?;
    with_summary(|summary| run_tests(summary, &["--package=airlock", "--", "--ignored"]))
}

/// Runs `steps`, and then names what they skipped, whether or not they failed.
fn with_summary(steps: fn(&mut Summary) -> Result<()>) -> Result<()> {
    let mut summary = Summary::default();
    let result = steps(&mut summary);
    if result.is_ok() || !summary.is_empty() {
        print!("\n{summary}");
    }
    result?;
    ensure!(summary.is_empty() || !skips::is_ci(), "with CI set, a skip fails");
    Ok(())
}

fn run_steps(summary: &mut Summary) -> Result<()> {
    tidy::check(&[])?;
    if can_run(summary, "rustfmt", &[RUSTFMT]) {
        run(&mut cargo(&["fmt", "--all", "--check"]))?;
    }
    if can_run(summary, "cargo-deny", &[CARGO_DENY]) {
        fetch_dependencies()?;
        // Advisories need their database, so they are checked apart: `cargo deny check advisories`.
        run(&mut cargo(&["deny", "--offline", "check", "bans", "licenses", "sources"]))?;
    }

    let mut packages = vec!["--workspace"];
    // libFuzzer is written in C++.
    if !can_run(summary, "the build of the fuzz targets", &[CXX]) {
        packages.push("--exclude=fuzz");
    }
    if can_run(summary, "clippy", &[CLIPPY]) {
        let mut clippy = cargo(&["clippy", "--all-targets", "--locked"]);
        run(clippy.args(&packages).args(["--", "--deny", "warnings"]))?;
    }
    run_tests(summary, &packages)?;

    if can_run(summary, "the `confine` example", &[USER_NAMESPACES]) {
        consumer::check()?;
    }
    if can_run(summary, "dogfood", &[USER_NAMESPACES, CURL]) {
        dogfood::run(1, None)?;
    }
    if can_run(summary, "dogfood --backend landlock", &[LANDLOCK, CURL]) {
        dogfood::run(1, Some("landlock"))?;
    }
    if can_run(summary, "the build for macOS", &[MACOS_TARGET, ZIG, CLIPPY]) {
        macos::check()?;
    }
    Ok(())
}

/// Whether a step can run. If it cannot, it is added to `summary`.
fn can_run(summary: &mut Summary, step: &str, needed: &[Requirement]) -> bool {
    let unmet = requirements::unmet(needed);
    for requirement in &unmet {
        summary.add(&format!("step: {step}"), *requirement);
    }
    unmet.is_empty()
}

fn fetch_dependencies() -> Result<()> {
    run(&mut cargo(&["fetch", "--locked"]))
}

/// Runs `cargo test`, and adds the tests that it skips to `summary`.
fn run_tests(summary: &mut Summary, args: &[&str]) -> Result<()> {
    // The tests get no proxy variables, so cargo must download first.
    fetch_dependencies()?;
    let log = tempfile::NamedTempFile::new()?;
    let mut test = cargo(&["test", "--locked", "--no-fail-fast"]);
    test.args(args).env(skips::LOG_VARIABLE, log.path());
    remove_unwanted_variables(&mut test);

    let result = run(&mut test);
    summary.add_log(log.path())?;
    result
}

fn remove_unwanted_variables(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        let upper_case = name.to_string_lossy().to_uppercase();
        if UNWANTED_VARIABLES.iter().any(|prefix| upper_case.starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("LANG", "C.UTF-8");
}
