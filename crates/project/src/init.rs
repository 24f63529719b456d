//! Writes a project's first config file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use config_layers::{Backend, Config, PathBases};
use host_context::HostContext;
use records::{Code, HostPattern, Refusal};
use store::real_path;
use trust_ledger::Ledger;

use crate::layers::Project;
use crate::mirrors::Suggestion;
use crate::root::{self, HomeAsRoot, Location, REPO_FILE, Selection, exists};
use crate::{gitignore, package_hosts};

/// A project's first config file, not yet written.
#[derive(Debug)]
pub struct StarterConfig {
    root: PathBuf,
    path: PathBuf,
    backend: Backend,
    /// The hosts that the project's dependencies come from.
    pub suggested_hosts: Vec<Suggestion>,
}

impl StarterConfig {
    /// Decides where the file will go. Refuses if there is one already.
    pub fn new(host: &HostContext, selection: &Selection) -> Result<Self, Refusal> {
        let ledger = Ledger::open(&host.app_dirs)?;
        let Location { root, files } = root::locate(host, &ledger, selection)?;
        root::check_not_too_wide(&root, &real_path(&host.app_dirs.home), HomeAsRoot::Refused)?;

        let path = match files.into_iter().next() {
            Some((_, lowest_layer)) => lowest_layer,
            None => root.join(REPO_FILE),
        };
        if exists(&path) {
            let cause = format!("{path:?} already exists");
            let remedy = "Edit it, or remove it first. It was left as it is. `airlock init --mirrors` sets up your registries.";
            return Err(Refusal::new(Code::ConfigInvalid, cause, remedy));
        }
        let read = Project::read(host.clone(), selection).and_then(|project| project.preview());
        let config = read.unwrap_or_else(|refusal| {
            // `trust` will say what is wrong with the other layers.
            tracing::debug!(code = %refusal.code(), "could not read the other layers");
            Config::default()
        });
        let bases = PathBases { home: host.app_dirs.home.clone(), root: root.clone() };
        let suggested_hosts = package_hosts::find(host, &bases, &config)?;
        Ok(Self { root, path, backend: config.chosen_backend(), suggested_hosts })
    }

    /// Has git ignore the local layer, writes the file with `hosts` allowed, and returns its path.
    pub fn write(self, hosts: &[HostPattern]) -> Result<PathBuf, Refusal> {
        gitignore::ignore_local_file(&self.root)?;
        let text =
            config_layers::starter_config(|name| exists(&self.root.join(name)), self.backend);
        let text = config_layers::with_allowed_hosts(&text, hosts).unwrap_or(text);
        write_new(&self.path, &text).map_err(Refusal::io(format!("write {:?}", self.path)))?;
        Ok(self.path)
    }
}

/// Creates a file that must not exist yet.
fn write_new(path: &Path, text: &str) -> io::Result<()> {
    let written = File::create_new(path)?.write_all(text.as_bytes());
    // Half a file would stand in the way of the next try.
    if written.is_err()
        && let Err(error) = fs::remove_file(path)
    {
        tracing::debug!(?path, %error, "could not remove a half-written config");
    }
    written
}
