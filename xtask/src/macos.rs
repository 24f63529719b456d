//! Lints and links the three binaries for an Apple silicon Mac, from Linux. Nothing is run.

use std::process::Command;

use anyhow::{Result, ensure};
use xtask::requirements::{developer_path, downloads};

use crate::setup::{self, MACOS_TRIPLE};
use crate::workspace::{self, run};

/// The first bytes of a 64-bit Mach-O file for arm64.
const MACH_O_MAGIC: [u8; 8] = [0xcf, 0xfa, 0xed, 0xfe, 0x0c, 0, 0, 1];

pub(crate) fn install_and_check() -> Result<()> {
    setup::macos_target()?;
    setup::zig()?;
    check()
}

pub(crate) fn check() -> Result<()> {
    run(zigbuild("clippy")?.args(["--", "--deny", "warnings"]))?;
    run(&mut zigbuild("build")?)?;

    let built = workspace::target()?.join("macos").join(MACOS_TRIPLE).join("debug");
    for name in workspace::BINARIES {
        let binary = std::fs::read(built.join(name))?;
        ensure!(binary.starts_with(&MACH_O_MAGIC), "{name} is not for a Mac");
    }
    Ok(())
}

/// A subcommand of cargo, with zig as its C compiler and linker.
fn zigbuild(subcommand: &str) -> Result<Command> {
    let tools = downloads().join("macos");
    let mut search_path = vec![tools.join("rust/bin"), tools.join("zig/bin")];
    search_path.extend(std::env::split_paths(&developer_path()));

    let mut command = Command::new(tools.join("zig/bin/cargo-zigbuild"));
    command.args([subcommand, "--locked", "--package=airlock", "--target", MACOS_TRIPLE]);
    command.arg("--target-dir").arg(workspace::target()?.join("macos"));
    command.current_dir(workspace::root()).env("PATH", std::env::join_paths(search_path)?);
    // These name the toolchain that runs this task, which may not have the target.
    for variable in ["CARGO", "RUSTC", "LD_LIBRARY_PATH"] {
        command.env_remove(variable);
    }
    Ok(command)
}
