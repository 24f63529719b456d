//! The MCP servers that an agent brings from the user's own settings.
//!
//! One that `mcp enable` has wrapped gets what the user approved then. Any other gets its code, its
//! launcher's registry and the project, and whatever its table in the config adds.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use agent_home::LocalServer;
use config_layers::Name;
use confine::Policy;
use mcp_manage::{ServerNeeds, ServerTarget, WrapRecord};
use pins_tofu::ServerId;
use project::ApprovedProject;
use records::{Code, Refusal};
use store::real_path;

use super::entry::{ExitNotices, FromEntry, ServerTroubles};
use super::server::{Server, ServerSpec, refuse_if_writable};
use crate::workloads::assembly::Assembly;

/// The value of one of these options is a directory whose code or settings a launcher runs.
const CODE_OPTIONS: &[&str] =
    &["--cwd", "--directory", "--from", "--package", "--prefix", "--project", "--with-editable"];
/// The values of these variables name code to load.
const CODE_VARIABLES: &[&str] =
    &["CLASSPATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "NODE_OPTIONS", "NODE_PATH", "PYTHONPATH"];

/// Plans the sandboxes of an agent's local servers.
pub(super) struct BroughtPlanner<'a> {
    pub(super) assembly: &'a Assembly<'a>,
    pub(super) base: &'a Policy,
    pub(super) agent: &'a str,
    pub(super) exit_notices: &'a ExitNotices,
    /// What the servers' entries name and do not get, which is not yet escaped.
    pub(super) notices: Vec<String>,
}

impl BroughtPlanner<'_> {
    /// The id of an unwrapped server. Two agents may have different servers of one name.
    pub(super) fn id_of(&self, name: &Name) -> ServerId {
        let root = &self.assembly.project.bases().root;
        mcp_manage::server_id(&format!("{}.{name}", self.agent), None, root)
    }

    pub(super) fn plan(&mut self, name: &Name, local: LocalServer) -> Result<Server, Refusal> {
        let project = self.assembly.project;
        let root = &project.bases().root;
        let LocalServer { command, written, holds_secrets, plugin } = local;
        let start = &project.host().directory;
        let needs = ServerNeeds::of(project, &command, start).map_err(|reason| {
            Refusal::new(Code::ConfigInvalid, reason, "Use a build of it that runs by itself.")
        })?;
        let directory = command.directory.as_deref().map(|it| in_home_or(project, it, start));
        if holds_secrets {
            refuse_writable_code(project, &command.argv, &command.values, directory.as_deref())?;
        }

        let declared = project.config().mcp.get(name);
        let troubles = ServerTroubles { name: name.clone(), notices: self.exit_notices.clone() };
        let mut entry = FromEntry {
            variables: command.values,
            holds_secrets,
            directory,
            troubles: Some(troubles),
            ..FromEntry::default()
        };
        let id = if let Some(wrapping) = &command.wrapping {
            let record = WrapRecord::load(&project.host().app_dirs, name.as_str())?;
            let target = ServerTarget::Command(written.iter().map(OsString::from).collect());
            let hash = wrapping.hash.as_deref();
            mcp_manage::check_hash(project, name, &target, hash, record.as_ref())?;
            mcp_manage::server_id(name.as_str(), record.as_ref(), root)
        } else {
            // One with a secret could be made to run the project's code, which would then have it.
            entry.has_project = !holds_secrets;
            let mut granted = Vec::from_iter(plugin.as_deref());
            if entry.has_project {
                granted.push(root);
            }
            self.name_what_is_not_granted(name, &needs, &granted);
            entry.code = needs.code.into_iter().chain(plugin).collect();
            entry.registry = needs.registry;
            self.id_of(name)
        };

        let mut words: Vec<OsString> = Vec::new();
        for word in &command.argv {
            // A server with a secret does not start in the project, so these must not depend on that.
            let is_relative = word == "." || word.starts_with("./") || word.starts_with("../");
            let from = entry.directory.as_ref().unwrap_or(start);
            words.push(if is_relative { from.join(word).into() } else { word.into() });
        }
        Server::plan(
            self.assembly,
            self.base,
            ServerSpec { id, declared, command: Some(&words), entry },
        )
    }

    /// Names the paths and hosts in the entry that are not `granted`, also by the server's table.
    fn name_what_is_not_granted(&mut self, name: &Name, needs: &ServerNeeds, granted: &[&Path]) {
        let project = self.assembly.project;
        let table = project.config().mcp.get(name).map(|table| &table.value);
        let mut granted = granted.to_vec();
        granted.extend(needs.code.iter().map(PathBuf::as_path));
        granted.extend(
            table.iter().flat_map(|it| it.read.iter().chain(&it.write)).map(PathBuf::as_path),
        );

        let mut lines = Vec::new();
        for path in needs.data.iter().map(|path| real_path(path)) {
            let is_granted = granted.iter().any(|grant| path.starts_with(real_path(grant)));
            // Every sandbox has these of its own.
            let is_everywhere = path == Path::new("/tmp") || path.starts_with("/dev");
            if !is_granted && !is_everywhere && !self.assembly.toolchains.shows(&path) {
                lines.push(format!("`write = [{:?}]`", project.bases().display_path(&path)));
            }
        }
        for host in &needs.hosts {
            if host.is_loopback() {
                if let Some(port) = host.port()
                    && table
                        .is_none_or(|table| !table.host_ports.iter().any(|it| it.contains(port)))
                {
                    lines.push(format!("`host_ports = [{port}]`"));
                }
            } else if table
                .is_none_or(|table| table.network.iter().all(|rule| !rule.overlaps(host)))
            {
                lines.push(format!("`network = [\"{host}\"]`"));
            }
        }
        if !lines.is_empty() {
            lines.dedup();
            self.notices.push(format!(
                "the MCP server {name} has a sandbox of its own, which lacks some of what its entry \
                 names. To grant that, add {} under `[mcp.{name}]` in the global config.",
                lines.join(" and ")
            ));
        }
    }
}

/// Refuses to give a secret to a server whose launcher would load code that a sandbox can write.
fn refuse_writable_code(
    project: &ApprovedProject,
    words: &[String],
    variables: &[(String, String)],
    directory: Option<&Path>,
) -> Result<(), Refusal> {
    let mut named = Vec::new();
    let mut previous = "";
    for word in words {
        let (option, value) = word.split_once('=').unwrap_or((previous, word));
        if CODE_OPTIONS.contains(&option) {
            named.push(value);
        }
        previous = word;
    }
    for (_, value) in variables.iter().filter(|(name, _)| CODE_VARIABLES.contains(&name.as_str())) {
        named.extend(value.split([':', '=', ' ']));
    }
    named.retain(|text| text.starts_with(['/', '~', '.']));

    let start = directory.unwrap_or(&project.host().directory);
    let paths = named.into_iter().map(|text| in_home_or(project, text, start));
    for path in paths.chain(directory.map(Path::to_owned)) {
        refuse_if_writable(project, &path)?;
    }
    Ok(())
}

/// The path that `text` spells: in the home with `~/`, or else from `start`.
fn in_home_or(project: &ApprovedProject, text: &str, start: &Path) -> PathBuf {
    match text.strip_prefix("~/") {
        Some(in_home) => project.bases().home.join(in_home),
        None => start.join(text),
    }
}
