//! Lets an agent reach the IDE whose terminal it runs in.
//!
//! The IDE's extension listens on loopback, and names its port in the terminal's environment. Only
//! that port is opened, and only its own token comes along. Other windows' stay out of reach.

use std::path::{Path, PathBuf};

use config_layers::{Profile, is_enabled};
use confine::{Backend, Policy};
use project::ApprovedProject;
use records::Environment;
use serde_json::Value;
use store::{Links, ReadOnce};

const CLAUDE_PORT: &str = "CLAUDE_CODE_SSE_PORT";
const GEMINI_PORT: &str = "GEMINI_CLI_IDE_SERVER_PORT";
const GEMINI_TOKEN: &str = "GEMINI_CLI_IDE_AUTH_TOKEN";
const MAX_FILE_SIZE: usize = 1 << 20;

/// Each variable that has a port, the profile that it is for, and the variables that go with it.
const EXTENSIONS: [(&str, &str, &[&str]); 2] = [
    (CLAUDE_PORT, "claude", &["ENABLE_IDE_INTEGRATION"]),
    (GEMINI_PORT, "gemini", &[GEMINI_TOKEN, "GEMINI_CLI_IDE_WORKSPACE_PATH", "GEMINI_CLI_IDE_PID"]),
];

#[derive(Debug, Default)]
pub(super) struct Ide {
    pub(super) ports: Vec<u16>,
    /// What the user is told, if there is an IDE and it is closed.
    pub(super) notice: Option<String>,
    variables: Environment,
    /// Claude Code's file for this window: its place in the home, and its text.
    lock_file: Option<(PathBuf, String)>,
}

impl Ide {
    pub(super) fn plan(project: &ApprovedProject, profile: &Profile) -> Self {
        let env = &project.host().env;
        let mut ide = Self::default();
        for (variable, agent, others) in EXTENSIONS {
            let port = env.get(variable).and_then(|it| it.to_str()?.parse::<u16>().ok());
            let Some(port) = port.filter(|port| *port != 0) else { continue };
            if !is_enabled(&project.config().agent.ide) {
                if profile.name == agent {
                    let notice = "the agent cannot reach your IDE. To let it, set `ide = true` under `[agent]`.";
                    ide.notice = Some(notice.into());
                }
                continue;
            }

            ide.ports.push(port);
            for name in others.iter().chain([&variable]) {
                if let Some(value) = env.get(name) {
                    ide.variables.set(*name, value);
                }
            }
            if variable == CLAUDE_PORT {
                ide.lock_file = claude_lock_file(project, port);
            } else if env.get(GEMINI_TOKEN).is_none()
                && let Some(token) = gemini_token(project, port)
            {
                ide.variables.set(GEMINI_TOKEN, token);
            }
        }
        ide
    }

    pub(super) fn add_to(&self, home: &Path, policy: &mut Policy, env: &mut Environment) {
        for (name, value) in self.variables.iter() {
            env.set(name, value);
        }
        if let Some((place, text)) = &self.lock_file {
            policy.file(home.join(place), text.as_str());
        }
        if policy.chosen_backend() == Backend::Seatbelt {
            for port in &self.ports {
                policy.host_port(*port);
            }
        }
    }
}

fn claude_lock_file(project: &ApprovedProject, port: u16) -> Option<(PathBuf, String)> {
    let name = format!("ide/{port}.lock");
    let directory = match project.host().env.non_empty("CLAUDE_CONFIG_DIR") {
        Some(moved) => PathBuf::from(moved),
        None => project.bases().home.join(".claude"),
    };
    let mut lock = read_json(project, &directory.join(&name))?;
    // The IDE's process cannot be seen from inside, and Claude Code would take it for dead.
    lock.as_object_mut()?.remove("pid");
    Some((Path::new(".claude").join(name), lock.to_string()))
}

fn gemini_token(project: &ApprovedProject, port: u16) -> Option<String> {
    let tmp = project.host().env.non_empty("TMPDIR").map_or(Path::new("/tmp"), Path::new);
    let files = git_repo::children(&tmp.join("gemini/ide"));
    let file = files.iter().find(|it| it.to_string_lossy().ends_with(&format!("-{port}.json")))?;
    Some(read_json(project, file)?.get("authToken")?.as_str()?.to_owned())
}

fn read_json(project: &ApprovedProject, path: &Path) -> Option<Value> {
    let real = project.writable().resolve_strictly(path).ok()?;
    let file = ReadOnce::open(&real, Links::Refuse, MAX_FILE_SIZE).ok()??;
    serde_json::from_slice(file.bytes()).ok()
}
