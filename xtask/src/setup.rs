//! Installs what the tasks and tests need: Debian packages as root, and the rest under `target`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use xtask::requirements::{
    self, CARGO_DENY, CHROMIUM, CLIPPY, CONDA, GRADLE, MACOS_TARGET, NPM, PYTHON_VENV, RUSTFMT,
    Requirement, UV, WAYLAND, ZIG, downloads,
};
use xtask::skips::Commands;

use crate::workspace::{cargo, run};

pub(crate) const MACOS_TRIPLE: &str = "aarch64-apple-darwin";
const MACOS_RUST: &[&str] = &["rust=1.96.0", "rust-std-aarch64-apple-darwin=1.96.0"];
const ZIG_PACKAGES: &[&str] = &["ziglang==0.17.1", "cargo-zigbuild==0.24.1"];
const HUSKY_PACKAGE: &str = "husky@9.1.7";
const CARGO_FUZZ_CRATE: &str = "cargo-fuzz@0.13.2";

/// The official MCP clients and servers, for both the older and the latest protocol revisions.
const MCP_PACKAGES: &[&str] = &[
    "@modelcontextprotocol/client@2.6.0",
    "@modelcontextprotocol/sdk@1.32.3",
    "@modelcontextprotocol/server@2.6.0",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
];

/// The official SDK of the Agent Client Protocol, and the library that it validates messages with.
const ACP_PACKAGES: &[&str] = &["@agentclientprotocol/sdk@2.14.0", "zod@4.6.7"];

const PACKAGE_MANAGERS: &[&str] = &[
    "berry@npm:@yarnpkg/cli-dist@4.19.0",
    "bun@1.5.0",
    "playwright-core@1.66.1",
    "pnpm10@npm:pnpm@10.34.10",
    "pnpm@12.31.0",
    "yarn@1.22.22",
];

/// Installs all that it can of what `cargo xtask test` uses, and names the rest.
pub(crate) fn install_all() -> Result<()> {
    if can_install_packages() {
        system_packages(requirements::ALL)?;
    }

    let installers: [fn() -> Result<()>; 8] = [
        rust_components,
        cargo_deny_and_uv,
        macos_target,
        zig,
        husky,
        package_managers,
        acp_sdk,
        || mcp_packages().map(drop),
    ];
    let mut failures = 0;
    for install in installers {
        // One failure does not keep the others from being installed.
        if let Err(error) = install() {
            eprintln!("error: {error:#}");
            failures += 1;
        }
    }

    let unmet = requirements::unmet(requirements::ALL);
    if !unmet.is_empty() {
        let names: Vec<_> = unmet.iter().map(|requirement| requirement.name).collect();
        println!("Some tests will still be skipped, for the lack of: {}", names.join(", "));
        for command in Commands::to_meet(&unmet).lines() {
            println!("  {command}");
        }
    }
    ensure!(failures == 0, "not everything could be installed");
    Ok(())
}

/// Installs the Debian packages that `needed` lacks. Without root, it fails and names them.
pub(crate) fn system_packages(needed: &[Requirement]) -> Result<()> {
    let commands = Commands::to_meet(&requirements::unmet(needed));
    if commands.packages.is_empty() {
        return Ok(());
    }
    ensure!(can_install_packages(), "run this first: {}", commands.lines().join("; "));

    let apt_get = || {
        let mut command = Command::new("apt-get");
        command.arg("-qq").env("DEBIAN_FRONTEND", "noninteractive");
        command
    };
    run(apt_get().arg("update"))?;
    run(apt_get().args(["install", "--yes", "--no-install-recommends"]).args(commands.packages))
}

fn can_install_packages() -> bool {
    requirements::is_root() && is_on_path("apt-get")
}

fn is_on_path(program: &str) -> bool {
    let path = requirements::developer_path();
    std::env::split_paths(&path).any(|directory| directory.join(program).is_file())
}

fn rust_components() -> Result<()> {
    if RUSTFMT.is_met() && CLIPPY.is_met() {
        return Ok(());
    }
    run(Command::new("rustup").args(["component", "add", "clippy", "rustfmt"]))
}

fn cargo_deny_and_uv() -> Result<()> {
    // A prebuilt cargo-deny saves minutes.
    if !(CARGO_DENY.is_met() && UV.is_met()) {
        try_micromamba("tools", &["cargo-deny", "uv"]);
    }
    if !CARGO_DENY.is_met() {
        cargo_install("cargo-deny")?;
    }
    if !UV.is_met() {
        pip_install("tools", &["uv"])?;
    }
    Ok(())
}

pub(crate) fn cargo_fuzz() -> Result<()> {
    if is_on_path("cargo-fuzz") {
        return Ok(());
    }
    cargo_install(CARGO_FUZZ_CRATE)
}

pub(crate) fn macos_target() -> Result<()> {
    if !MACOS_TARGET.is_met() {
        try_micromamba("macos/rust", MACOS_RUST);
    }
    if !MACOS_TARGET.is_met() {
        run(Command::new("rustup").args(["target", "add", MACOS_TRIPLE]))?;
    }
    Ok(())
}

pub(crate) fn zig() -> Result<()> {
    if ZIG.is_met() {
        return Ok(());
    }
    pip_install("macos/zig", ZIG_PACKAGES)
}

fn husky() -> Result<()> {
    npm_install("tmp/husky", &[HUSKY_PACKAGE])?;
    Ok(())
}

fn acp_sdk() -> Result<()> {
    npm_install("tmp/acp", ACP_PACKAGES)?;
    Ok(())
}

fn package_managers() -> Result<()> {
    npm_install("tmp/managers", PACKAGE_MANAGERS)?;
    Ok(())
}

/// Installs what only the slow tests use, as far as it can. They name what they still lack.
pub(crate) fn for_slow_tests() -> Result<()> {
    if can_install_packages() {
        system_packages(&[CHROMIUM, GRADLE, WAYLAND])?;
    }
    if !CONDA.is_met() {
        try_micromamba("conda", &["conda"]);
    }
    Ok(())
}

/// Installs the official MCP packages, and returns their `node_modules`.
pub(crate) fn mcp_packages() -> Result<PathBuf> {
    npm_install("tmp/mcp", MCP_PACKAGES)
}

/// Installs from conda-forge, where micromamba is there. The caller has another way to fall back on.
pub(crate) fn try_micromamba(directory: &str, packages: &[&str]) {
    if !is_on_path("micromamba") {
        return;
    }
    let mut create = Command::new("micromamba");
    create.args(["create", "--quiet", "--yes", "--channel=conda-forge", "--prefix"]);
    create.arg(downloads().join(directory)).args(packages);
    if let Err(error) = run(&mut create) {
        eprintln!("{error}; trying another way");
    }
}

fn cargo_install(name: &str) -> Result<()> {
    run(cargo(&["install", "--locked", name, "--root"]).arg(downloads().join("tools")))
}

pub(crate) fn pip_install(directory: &str, packages: &[&str]) -> Result<()> {
    system_packages(&[PYTHON_VENV])?;
    let prefix = downloads().join(directory);
    run(Command::new("python3").args(["-m", "venv"]).arg(&prefix))?;
    run(Command::new(prefix.join("bin/pip")).args(["install", "--quiet"]).args(packages))
}

/// Returns the `node_modules` that has the packages.
pub(crate) fn npm_install(directory: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = downloads().join(directory);
    // The stamp is written last, so an install that was interrupted is done again.
    let stamp = prefix.join("installed");
    let wanted = packages.join(" ");
    if !fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
        system_packages(&[NPM])?;
        let mut install = Command::new("npm");
        install.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]);
        run(install.arg(&prefix).args(packages))?;
        fs::write(stamp, wanted)?;
    }
    Ok(prefix.join("node_modules"))
}
