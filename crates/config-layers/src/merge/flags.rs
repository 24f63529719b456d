//! What the command line adds to the merged files.

use std::path::{Path, PathBuf};

use records::{Code, Refusal};

use crate::{Backend, Bases, Config, Layer, Origin, Sourced};

/// The grants that `airlock run` takes as flags, as they were typed.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Flags {
    /// `--allow-read`.
    pub read: Vec<PathBuf>,
    /// `--allow-write`.
    pub write: Vec<PathBuf>,
    /// `--allow-host`.
    pub hosts: Vec<String>,
    /// `--passthrough-env`.
    pub passthrough_env: Vec<String>,
    /// `--backend`.
    pub backend: Option<Backend>,
}

impl Config {
    /// Adds the flags. Their relative paths start from the working directory.
    pub fn add_flags(
        &mut self,
        flags: &Flags,
        bases: &Bases,
        directory: &Path,
    ) -> Result<(), Refusal> {
        // The shell leaves the tilde in `--allow-read=~/notes`.
        let absolute = |path: &PathBuf| match path.strip_prefix("~") {
            Ok(rest) => from(Layer::Flag, bases.home.join(rest)),
            Err(_) => from(Layer::Flag, directory.join(path)),
        };
        self.agent.read.extend(flags.read.iter().map(absolute));
        self.agent.write.extend(flags.write.iter().map(absolute));
        for host in &flags.hosts {
            let pattern = host.parse().map_err(|error| {
                let remedy =
                    "Give a host such as example.com, *.example.com or db.example.com:5432.";
                Refusal::new(Code::ConfigInvalid, format!("--allow-host {host:?}: {error}"), remedy)
            })?;
            self.network.allow.push(from(Layer::Flag, pattern));
        }
        for name in &flags.passthrough_env {
            // What follows an `=` may be a secret, so it is not repeated.
            let name = name.split_inclusive('=').next().unwrap_or_default().to_owned();
            let name = name.try_into().map_err(|error| {
                let remedy =
                    "Give the variable's name alone; its value comes from your environment.";
                Refusal::new(Code::ConfigInvalid, format!("--passthrough-env: {error}"), remedy)
            })?;
            self.agent.passthrough_env.push(from(Layer::Flag, name));
        }
        if let Some(backend) = flags.backend {
            self.backend = Some(from(Layer::Flag, backend));
        }
        Ok(())
    }
}

pub(crate) fn from<T>(layer: Layer, value: T) -> Sourced<T> {
    Sourced { value, origin: Origin::without_file(layer) }
}
