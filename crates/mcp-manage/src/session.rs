//! What a server gets that the user has not wrapped, when their agent brings it into a session.
//!
//! Nobody has approved any grant for it. So it gets its own code and its launcher's registry, and
//! whatever else its entry names is only reported.

use std::path::{Path, PathBuf};

use mcp_guard::ServerCommand;
use project::{ApprovedProject, hosts_in};
use records::HostPattern;

use crate::propose::{self, RegistryQuery};

/// What a server's entry shows that it needs.
#[derive(Debug)]
pub struct ServerNeeds {
    /// The real paths of the directories of its code.
    pub code: Vec<PathBuf>,
    /// The other files and directories that it names.
    pub data: Vec<PathBuf>,
    /// The hosts that it names.
    pub hosts: Vec<HostPattern>,
    /// How to find the registry from which it is downloaded, if a launcher starts it.
    pub registry: Option<RegistryQuery>,
}

impl ServerNeeds {
    /// The needs of a server that starts in `directory`, or why no sandbox can run it.
    pub fn of(
        project: &ApprovedProject,
        launch: &ServerCommand,
        directory: &Path,
    ) -> Result<Self, &'static str> {
        propose::refuse_containers(launch)?;
        let paths = propose::paths_of(project, launch, Some(directory));
        let values = launch.values.iter().map(|(_, value)| value);
        let hosts = launch.argv.iter().chain(values).flat_map(|text| hosts_in(text)).collect();
        Ok(Self {
            code: paths.code,
            data: paths.data,
            hosts,
            registry: RegistryQuery::for_command(project, &launch.argv),
        })
    }
}
