//! What `airlock mcp status` shows.

use std::path::Path;

use config_layers::McpServer;
use host_context::{HostContext, find_on_path, is_executable};
use mcp_guard::{Entry, Launch};
use pins_tofu::{Kind, PinFile};
use records::{Refusal, escape};
use serde::Serialize;

use super::survey::{self, Reach};
use super::{Subject, hash, propose};
use project::{ApprovedProject, Project, Selection};

/// Every server that a client names, and every set of pins.
#[derive(Debug, Serialize)]
pub struct Overview {
    pub servers: Vec<ServerState>,
    pub pins: Vec<PinsState>,
    /// Why some clients' files could not be read.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct ServerState {
    client: String,
    pub file: String,
    project: Option<String>,
    /// The client's name for it.
    pub name: String,
    /// Airlock's.
    server: Option<String>,
    pub state: State,
    /// Why it cannot be wrapped.
    reason: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Wrapped,
    Unwrapped,
    Unsupported,
    HashMismatch,
    /// The Airlock that it names is not there.
    Broken,
}

#[derive(Debug, Serialize)]
pub struct PinsState {
    pub server: String,
    project: Option<String>,
    tools: usize,
    prompts: usize,
    pub held: Vec<HeldName>,
    /// Why they cannot be read.
    pub error: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct HeldName {
    kind: Kind,
    name: String,
}

impl Overview {
    /// Reads the user's files and this project's. It starts nothing.
    pub fn gather(caller: &HostContext) -> Result<Self, Refusal> {
        let user = Project::read(caller.clone(), &Selection::GlobalOnly)?.users_own()?;
        let (files, problems) =
            survey::survey(caller, &Reach { project: true, ..Reach::default() })?;
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let servers = files.iter().flat_map(|file| {
            file.entries.iter().map(|entry| {
                let (state, reason) = state_of(&user, entry);
                ServerState {
                    client: file.client.to_string(),
                    file: text(&file.path),
                    project: entry.project.as_deref().or(file.root.as_deref()).map(text),
                    name: entry.label().into(),
                    server: entry
                        .launch
                        .as_ref()
                        .ok()
                        .and_then(|it| Some(it.wrapping.as_ref()?.name.clone())),
                    state,
                    reason,
                }
            })
        });
        let pins =
            PinFile::all(&super::pins_directory(&caller.app_dirs))?.into_iter().map(|file| {
                let read = file.read();
                let (id, pins) = read.clone().ok().flatten().unzip();
                let pins = pins.unwrap_or_default();
                PinsState {
                    server: file.name().into(),
                    project: id.as_ref().and_then(|id| id.scope.root()).map(text),
                    tools: pins.count(Kind::Tool),
                    prompts: pins.count(Kind::Prompt),
                    held: pins
                        .held()
                        .into_iter()
                        .map(|held| HeldName { kind: held.kind, name: held.name })
                        .collect(),
                    error: read
                        .err()
                        .map(|refusal| format!("{}: {}", refusal.code(), refusal.cause())),
                }
            });
        Ok(Self {
            servers: servers.collect(),
            pins: pins.collect(),
            problems: problems.iter().map(Refusal::cause).collect(),
        })
    }

    /// For a person, escaped.
    pub fn lines(&self) -> Vec<String> {
        let in_project = |project: &Option<String>| {
            project.as_ref().map(|it| format!(", for {it}")).unwrap_or_default()
        };
        let mut lines = Vec::new();
        for servers in self.servers.chunk_by(|a, b| a.file == b.file) {
            lines.extend(
                servers.first().map(|first| format!("{}, in {}:", first.client, first.file)),
            );
            lines.extend(servers.iter().map(
                |ServerState { name, project, server, state, reason, .. }| {
                    let state = match state {
                        State::Wrapped => {
                            format!("wrapped, as [mcp.{}]", server.as_deref().unwrap_or_default())
                        }
                        State::Unwrapped => "not wrapped".into(),
                        State::Unsupported => {
                            format!("not wrapped: {}", reason.unwrap_or_default())
                        }
                        State::HashMismatch => {
                            "confine-hash-mismatch; run `airlock mcp enable`".into()
                        }
                        State::Broken => {
                            "its path to Airlock leads nowhere; run `airlock mcp enable`".into()
                        }
                    };
                    format!("  {name}{}: {state}", in_project(project))
                },
            ));
        }
        lines.extend(self.servers.is_empty().then(|| "No client names a server.".into()));
        for PinsState { server, project, tools, prompts, held, error } in &self.pins {
            let review = (!held.is_empty())
                .then(|| format!("; {} held, see `airlock mcp accept {server}`", held.len()));
            let counts =
                format!("{tools} tools and {prompts} prompts{}", review.unwrap_or_default());
            lines.push(format!(
                "Pins of {server}{}: {}",
                in_project(project),
                error.as_ref().unwrap_or(&counts)
            ));
        }
        lines.iter().chain(&self.problems).map(|line| escape(line)).collect()
    }
}

fn state_of(user: &ApprovedProject, entry: &Entry) -> (State, Option<&'static str>) {
    let (words, wrapping) = match &entry.launch {
        Err(why) => return (State::Unsupported, Some(why)),
        Ok(Launch { words, wrapping: Some(wrapping), .. }) => (words, wrapping),
        Ok(launch) => {
            return propose::obstacle(launch)
                .map_or((State::Unwrapped, None), |why| (State::Unsupported, Some(why)));
        }
    };
    let (nothing, program) = (McpServer::default(), Path::new(&wrapping.program));
    let policy = user
        .config()
        .mcp
        .iter()
        .find(|(name, _)| name.as_str() == wrapping.name)
        .map_or(&nothing, |(_, it)| &it.value);
    let expected =
        hash::of(&wrapping.name, &Subject::Command(words.iter().map(Into::into).collect()), policy);
    let is_there = is_executable(program)
        || find_on_path(program.as_os_str(), &user.host().search_path()).is_some();
    match (is_there, wrapping.hash == Some(expected)) {
        (false, _) => (State::Broken, None),
        (true, false) => (State::HashMismatch, None),
        (true, true) => (State::Wrapped, None),
    }
}
