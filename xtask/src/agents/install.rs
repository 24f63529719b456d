//! Installs the agents, each from its makers' own package.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use xtask::requirements::{NPM, downloads};

use crate::{setup, workspace};

const NPM_PACKAGES: &[&str] = &[
    "@anthropic-ai/claude-code@2.1.358",
    "@earendil-works/pi-coding-agent@1.11.0",
    "@github/copilot@1.0.102",
    "@google/gemini-cli@0.72.0",
    "@openai/codex@0.177.3",
    "opencode-ai@1.19.5",
];
/// Its name ends with the platform's.
const GOOSE: &str = "@aaif/goose-binary-linux-x64";
const GOOSE_VERSION: &str = "1.52.0";
const AIDER: &str = "aider-chat==0.86.2";

/// Returns the directories for `PATH`. An agent that cannot be installed here is in none of them.
pub(super) fn all() -> Result<Vec<PathBuf>> {
    setup::system_packages(&[NPM])?;
    let prefix = downloads().join("agents");
    let installed = prefix.join("versions");
    if fs::read_to_string(&installed).ok() != Some(NPM_PACKAGES.join(" ")) {
        let mut install = Command::new("npm");
        install.args(["install", "--global", "--no-audit", "--no-fund", "--prefix"]).arg(&prefix);
        install.args(["--loglevel=error", "--allow-scripts=@anthropic-ai/claude-code,opencode-ai"]);
        workspace::run(install.args(NPM_PACKAGES))?;
        fs::write(installed, NPM_PACKAGES.join(" "))?;
    }

    // Pi needs a later Node than Debian has.
    let node = downloads().join("node22/bin");
    if !node.exists() {
        setup::try_micromamba("node22", &["nodejs=22"]);
    }
    let aider = downloads().join("aider/bin");
    if !aider.join("aider").exists()
        && let Err(error) = setup::pip_install("aider", &[AIDER])
    {
        eprintln!("{error}");
    }
    let mut directories = vec![prefix.join("bin"), node];
    match setup::npm_install("goose", &[&format!("{GOOSE}@{GOOSE_VERSION}")]) {
        Ok(packages) => directories.push(packages.join(GOOSE).join("bin")),
        Err(error) => eprintln!("{error}"),
    }
    directories.push(aider);
    Ok(directories)
}
