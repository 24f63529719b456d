//! Where a project's private homes are.
//!
//! Each agent has its own, and commands with no profile have another. In a shared home, any command
//! could read an agent's login, or leave it a program, a shell profile or a setting. Only the caches
//! of package managers are common to them all.

use std::path::{Path, PathBuf};

use config_layers::Profile;

/// The home of commands with no profile, in the project's data directory.
pub(crate) const PLAIN_HOME: &str = "home";
/// The directory beside it that holds the home of each agent.
pub(crate) const AGENTS_HOMES: &str = "homes";

/// The places in a home that hold only what package managers and compilers can fetch or build again.
pub(crate) const CACHES: &[&str] = &[
    ".bun/install/cache",
    ".cache",
    ".cargo/git",
    ".cargo/registry",
    ".gradle/caches",
    ".gradle/wrapper",
    ".local/share/pnpm/store",
    ".m2/repository",
    ".npm",
    ".nuget/packages",
    ".yarn/berry/cache",
    "Library/Caches",
    "go/pkg",
];

/// Where the home of `agent` is, or with `None`, that of commands with no profile.
pub fn home_location(project_data: &Path, agent: Option<&str>) -> PathBuf {
    match agent {
        Some(agent) => project_data.join(AGENTS_HOMES).join(agent),
        None => project_data.join(PLAIN_HOME),
    }
}

/// The agent that `profile` is for, or `None` for the empty profile of any other command.
pub(crate) fn agent_of(profile: &Profile) -> Option<&str> {
    if profile.name.is_empty() { None } else { Some(&profile.name) }
}
