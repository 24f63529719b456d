//! Keeps Maven and cargo working in a sandbox that has no mounts.
//!
//! Without mounts, a masked file still exists and cannot be read. Most tools go on without it.
//! These two would stop, so they are pointed elsewhere.

use std::path::{Path, PathBuf};

use confine::Policy;
use records::Environment;

/// The directory in the sandbox that takes the place of Maven's `conf`.
const MAVEN_CONF: &str = "/.airlock/maven";

/// The workarounds that one sandbox needs.
#[derive(Debug, Clone, Default)]
pub(super) struct Workarounds {
    pub(super) maven: Option<MavenConf>,
    /// The highest directory in which cargo may look for its config.
    pub(super) cargo_search_top: Option<PathBuf>,
}

/// A replacement for Maven's `conf` directory.
#[derive(Debug, Clone)]
pub(super) struct MavenConf {
    /// Maven's own `conf` directory, on the host.
    pub(super) original: PathBuf,
    /// The rebuilt `settings.xml`.
    pub(super) settings: String,
}

impl Workarounds {
    pub(super) fn add_files(&self, policy: &mut Policy) {
        if let Some(maven) = &self.maven {
            let directory = Path::new(MAVEN_CONF);
            policy.file(directory.join("settings.xml"), maven.settings.as_str());
            policy.link(directory.join("logging"), maven.original.join("logging"));
        }
    }

    pub(super) fn add_variables(&self, env: &mut Environment) {
        if self.maven.is_some() {
            let mut options = env.get("MAVEN_OPTS").unwrap_or_default().to_owned();
            options.push(format!(" -Dmaven.conf={MAVEN_CONF}"));
            env.set("MAVEN_OPTS", options);
        }
        if let Some(top) = &self.cargo_search_top {
            // Cargo has no documented way to end its search. It obeys this variable in every
            // release.
            env.set("__CARGO_TEST_ROOT", top);
        }
    }
}
