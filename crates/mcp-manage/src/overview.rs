//! What `airlock mcp status` shows. The names of the fields are those of its JSON.

use std::path::Path;

use config_layers::McpServer;
use host_context::{HostContext, find_on_path, is_executable};
use mcp_guard::{ServerEntry, Wrapping};
use pins_tofu::{DefinitionKind, PinFile};
use project::{ApprovedProject, Project, Selection};
use records::{Refusal, escape};
use serde::Serialize;

use crate::client_files::{ClientFile, ClientFiles, ClientSelection};
use crate::stored::pins_directory;
use crate::target::ServerTarget;
use crate::{hash, propose};

/// Every server that a client names, and every set of pins.
#[derive(Debug, Serialize)]
pub struct Overview {
    /// Each entry in a client's file, with those of one file together.
    pub servers: Vec<ServerState>,
    /// Each file of pins.
    pub pins: Vec<PinsState>,
    /// Why some clients' files could not be read.
    pub problems: Vec<String>,
}

/// One server's entry in a client's file.
#[derive(Debug, Serialize)]
pub struct ServerState {
    client: String,
    /// The path of that file.
    pub file: String,
    /// The project that the entry is for, unless it is for all.
    project: Option<String>,
    /// The client's name for the server.
    pub name: String,
    /// Airlock's name for the server, if it is wrapped.
    server: Option<String>,
    /// Whether it starts through Airlock.
    pub state: WrapState,
    /// Why it cannot be wrapped, if it cannot.
    reason: Option<&'static str>,
}

/// Whether a server starts through Airlock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum WrapState {
    /// It does, with the command and the grants that the user approved.
    Wrapped,
    /// It does not, but `enable` could wrap it.
    Unwrapped,
    /// It does not, and cannot be wrapped.
    Unsupported,
    /// It is wrapped, but its command or its grants have changed, so it will be refused.
    HashMismatch,
    /// It is wrapped, but there is no Airlock at the path that its entry names.
    Broken,
}

/// One server's pins.
#[derive(Debug, Serialize)]
pub struct PinsState {
    /// Airlock's name for the server.
    pub server: String,
    /// The project in which the pins apply, unless they apply in all.
    project: Option<String>,
    /// How many tools are pinned.
    tools: usize,
    /// How many prompts are pinned.
    prompts: usize,
    /// The definitions that are withheld from the client until the user accepts them.
    pub held: Vec<HeldName>,
    /// Why the pins cannot be read, as `CODE: CAUSE`.
    pub error: Option<String>,
}

/// The name of a definition that is withheld.
#[derive(Debug, Serialize)]
pub struct HeldName {
    kind: DefinitionKind,
    name: String,
}

impl Overview {
    /// Reads the user's files and this project's. It starts nothing.
    pub fn gather(host: &HostContext) -> Result<Self, Refusal> {
        let global = Project::read(host.clone(), &Selection::GlobalOnly)?.global_only()?;
        let every_file = ClientSelection { clients: Vec::new(), includes_project_files: true };
        let ClientFiles { files, problems } = ClientFiles::read(host, &every_file)?;
        let pin_files = PinFile::all(&pins_directory(&host.app_dirs))?;

        let mut servers = Vec::new();
        for file in &files {
            for entry in &file.entries {
                servers.push(ServerState::of(file, entry, &global));
            }
        }
        Ok(Self {
            servers,
            pins: pin_files.iter().map(PinsState::of).collect(),
            problems: problems.iter().map(Refusal::cause).collect(),
        })
    }

    /// The overview for a person to read, escaped.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut current_file = None;
        for server in &self.servers {
            if current_file != Some(&server.file) {
                lines.push(format!("{}, in {}:", server.client, server.file));
                current_file = Some(&server.file);
            }
            lines.push(server.line());
        }
        if self.servers.is_empty() {
            lines.push("No client names a server.".into());
        }
        for pins in &self.pins {
            lines.push(pins.line());
        }
        lines.iter().chain(&self.problems).map(|line| escape(line)).collect()
    }
}

impl ServerState {
    fn of(file: &ClientFile, entry: &ServerEntry, global: &ApprovedProject) -> Self {
        let mut server = None;
        let mut reason = None;
        let state = if let Ok(launch) = &entry.command
            && let Some(wrapping) = &launch.wrapping
        {
            server = Some(wrapping.name.clone());
            state_of_wrapped(wrapping, &launch.argv, global)
        } else if let Err(obstacle) = propose::wrappable_launch(entry) {
            reason = Some(obstacle);
            WrapState::Unsupported
        } else {
            WrapState::Unwrapped
        };
        let project = entry.project.as_deref().or(file.project_root.as_deref());
        Self {
            client: file.client.to_string(),
            file: path_text(&file.path),
            project: project.map(path_text),
            name: entry.label().into(),
            server,
            state,
            reason,
        }
    }

    fn line(&self) -> String {
        let state = match self.state {
            WrapState::Wrapped => {
                format!("wrapped, as [mcp.{}]", self.server.as_deref().unwrap_or_default())
            }
            WrapState::Unwrapped => "not wrapped".into(),
            WrapState::Unsupported => format!("not wrapped: {}", self.reason.unwrap_or_default()),
            WrapState::HashMismatch => "confine-hash-mismatch; run `airlock mcp enable`".into(),
            WrapState::Broken => {
                "its path to Airlock leads nowhere; run `airlock mcp enable`".into()
            }
        };
        format!("  {}{}: {state}", self.name, for_project(self.project.as_deref()))
    }
}

impl PinsState {
    fn of(file: &PinFile) -> Self {
        let mut state = Self {
            server: file.name().into(),
            project: None,
            tools: 0,
            prompts: 0,
            held: Vec::new(),
            error: None,
        };
        match file.read() {
            Ok(Some((server, pins))) => {
                state.project = server.scope.root().map(path_text);
                state.tools = pins.count(DefinitionKind::Tool);
                state.prompts = pins.count(DefinitionKind::Prompt);
                for held in pins.held() {
                    state.held.push(HeldName { kind: held.kind, name: held.name });
                }
            }
            Ok(None) => {}
            Err(refusal) => state.error = Some(format!("{}: {}", refusal.code(), refusal.cause())),
        }
        state
    }

    fn line(&self) -> String {
        let Self { server, project, tools, prompts, held, error } = self;
        let heading = format!("Pins of {server}{}", for_project(project.as_deref()));
        if let Some(error) = error {
            return format!("{heading}: {error}");
        }
        let mut line = format!("{heading}: {tools} tools and {prompts} prompts");
        if !held.is_empty() {
            line += &format!("; {} held, see `airlock mcp accept {server}`", held.len());
        }
        line
    }
}

/// Whether a wrapped entry that runs `words` would start.
fn state_of_wrapped(wrapping: &Wrapping, words: &[String], global: &ApprovedProject) -> WrapState {
    let airlock = Path::new(&wrapping.program);
    let is_installed = is_executable(airlock)
        || find_on_path(airlock.as_os_str(), &global.host().search_path()).is_some();
    if !is_installed {
        return WrapState::Broken;
    }

    let no_grants = McpServer::default();
    let declared = global.config().mcp.iter().find(|(name, _)| name.as_str() == wrapping.name);
    let policy = declared.map_or(&no_grants, |(_, declared)| &declared.value);
    let expected = hash::of(&wrapping.name, &ServerTarget::from_words(words), policy);
    if wrapping.hash == Some(expected) { WrapState::Wrapped } else { WrapState::HashMismatch }
}

fn for_project(project: Option<&str>) -> String {
    match project {
        Some(project) => format!(", for {project}"),
        None => String::new(),
    }
}

fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
