//! Proposes the grants that a server plainly needs, from its entry alone.

mod launchers;
mod paths;

use std::path::Path;

use config_layers::{ServerGrants, VarName};
use mcp_guard::{ServerCommand, ServerEntry};
use project::{ApprovedProject, hosts_in};

pub(crate) use self::launchers::floating_package;
use self::launchers::program_name;
pub use self::launchers::{Registry, RegistryQuery};
pub(crate) use self::paths::propose as paths_of;

/// These need a daemon's socket, which no sandbox has.
const CONTAINER_PROGRAMS: &[&str] = &["docker", "podman", "nerdctl"];

/// What to grant a server that has no table yet.
#[derive(Debug, Default)]
pub(crate) struct Proposal {
    pub(crate) grants: ServerGrants,
    /// Sentences for the user, on what was left out and what to beware of.
    pub(crate) notes: Vec<String>,
}

/// What `entry` starts, or the reason why it cannot be wrapped.
pub(crate) fn wrappable_launch(entry: &ServerEntry) -> Result<&ServerCommand, &'static str> {
    let launch = entry.command.as_ref().map_err(|reason| *reason)?;
    refuse_containers(launch)?;
    Ok(launch)
}

pub(crate) fn refuse_containers(launch: &ServerCommand) -> Result<(), &'static str> {
    if CONTAINER_PROGRAMS.contains(&program_name(&launch.argv)) {
        return Err("it runs in a container, which a sandbox cannot start");
    }
    Ok(())
}

/// Proposes grants for `launch`. `project` is the one that its entry is for, if any.
pub(crate) fn grants(
    global: &ApprovedProject,
    launch: &ServerCommand,
    project: Option<&Path>,
) -> Proposal {
    let mut proposal = Proposal::default();
    proposal.add_paths(global, launch, project);
    proposal.note_named_hosts(launch);
    proposal.add_variables(global, launch);
    if let Some(query) = RegistryQuery::for_command(global, &launch.argv) {
        proposal.add_registry(&query);
    }
    proposal
}

impl Proposal {
    fn add_paths(
        &mut self,
        global: &ApprovedProject,
        launch: &ServerCommand,
        project: Option<&Path>,
    ) {
        let paths = paths::propose(global, launch, project);
        self.grants.read = paths.read;
        self.grants.write = paths.write;
        self.notes.extend(paths.notes);

        let home = &global.bases().home;
        let is_directory = |grant: &String| home.join(grant.trim_start_matches("~/")).is_dir();
        if self.grants.write.iter().any(is_directory) {
            let note =
                "where it may write, it can leave files that other tools run, such as an `.envrc`";
            self.notes.push(note.into());
        }
    }

    /// A URL in the entry does not show that the server connects there, so its host is only named.
    fn note_named_hosts(&mut self, launch: &ServerCommand) {
        let variable_values = launch.values.iter().map(|(_, value)| value);
        for text in launch.argv.iter().chain(variable_values) {
            for host in hosts_in(text) {
                self.notes.push(format!(
                    "it names {host}. If it is to connect there, add that to `network`."
                ));
            }
        }
    }

    /// Passes on the variables that the client sets for the server.
    fn add_variables(&mut self, global: &ApprovedProject, launch: &ServerCommand) {
        for name in &launch.variables {
            let is_set_by_airlock = name == "HOME" || name.starts_with("AIRLOCK_");
            match VarName::try_from(name.clone()) {
                Ok(_) if global.is_secret_source(name) => self.notes.push(format!(
                    "{name} is the source of one of your secrets. To pass it on, use \
                     `env.{name}.secret`."
                )),
                Ok(variable) if !is_set_by_airlock => self.grants.passthrough_env.push(variable),
                _ => self.notes.push(format!("the variable {name:?} is not passed on")),
            }
        }
        if launch.has_env_file {
            self.notes.push("add the variables of its `envFile` to `passthrough_env`".into());
        }
    }

    /// Lets the launcher download the server from the registry that the user has set up.
    fn add_registry(&mut self, query: &RegistryQuery) {
        let Some(registry) = query.find() else {
            let note = "its launcher's registry was not found. Add that to `network`.";
            self.notes.push(note.into());
            return;
        };
        self.grants.network.push(registry.host);
        self.grants.env.extend(registry.variable);
        let note = "if downloads come from another host, the server's log will name it";
        self.notes.push(note.into());
    }
}
