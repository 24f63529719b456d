//! What the command line adds to the merged files.

use std::path::{Path, PathBuf};

use records::{Code, HostPattern, Refusal};

use crate::{
    Backend, Checkpoint, Config, Layer, PathBases, PortRange, PublishedPort, Sourced, VarName,
};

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
    /// `--publish`.
    pub publish: Vec<PublishedPort>,
    /// `--host-port`.
    pub host_ports: Vec<PortRange>,
    /// `--passthrough-env`.
    pub passthrough_env: Vec<String>,
    /// `--backend`.
    pub backend: Option<Backend>,
    /// `--checkpoint` or `--no-checkpoint`.
    pub checkpoint: Option<Checkpoint>,
}

impl Config {
    /// Adds the flags. Their relative paths start from the working directory.
    pub fn add_flags(
        &mut self,
        flags: &Flags,
        bases: &PathBases,
        directory: &Path,
    ) -> Result<(), Refusal> {
        let absolute = |path: &PathBuf| from_flag(path_of_flag(path, &bases.home, directory));
        self.agent.read.extend(flags.read.iter().map(absolute));
        self.agent.write.extend(flags.write.iter().map(absolute));
        self.network.publish.extend(flags.publish.iter().copied().map(from_flag));
        self.network.host_ports.extend(flags.host_ports.iter().copied().map(from_flag));

        for host in &flags.hosts {
            self.network.allow.push(from_flag(parse_host(host)?));
        }
        for name in &flags.passthrough_env {
            self.agent.passthrough_env.push(from_flag(parse_variable_name(name)?));
        }
        if let Some(backend) = flags.backend {
            self.backend = Some(from_flag(backend));
        }
        if let Some(checkpoint) = flags.checkpoint {
            self.agent.checkpoint = Some(from_flag(checkpoint));
        }
        Ok(())
    }
}

/// The absolute path that a flag means, when it is typed in `directory`, which is a real path.
pub fn path_of_flag(path: &Path, home: &Path, directory: &Path) -> PathBuf {
    // The shell does not expand the tilde in `--allow-read=~/notes`.
    if let Ok(rest) = path.strip_prefix("~") {
        return home.join(rest);
    }
    let mut base = directory;
    let mut rest = path;
    while let Ok(shorter) = rest.strip_prefix("..") {
        base = base.parent().unwrap_or(base);
        rest = shorter;
    }
    base.join(rest).components().collect()
}

fn parse_host(argument: &str) -> Result<HostPattern, Refusal> {
    argument.parse().map_err(|error| {
        let remedy = "Give a host such as example.com, *.example.com or db.example.com:5432.";
        Refusal::new(Code::ConfigInvalid, format!("--allow-host {argument:?}: {error}"), remedy)
    })
}

fn parse_variable_name(argument: &str) -> Result<VarName, Refusal> {
    // What follows an `=` may be a secret, so it is cut off before the error can quote it.
    let name = argument.split_inclusive('=').next().unwrap_or_default();
    VarName::try_from(name.to_owned()).map_err(|error| {
        let remedy = "Give the variable's name alone; its value comes from your environment.";
        Refusal::new(Code::ConfigInvalid, format!("--passthrough-env: {error}"), remedy)
    })
}

fn from_flag<T>(value: T) -> Sourced<T> {
    Sourced::without_file(Layer::Flag, value)
}
