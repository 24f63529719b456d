//! `airlock agent`: what an agent, or its harness, asks from where the agent runs.

use std::fs::{self, File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use config_layers::Layer;
use host_context::HostContext;
use project::{Project, Selection};
use records::{Environment, Refusal};
use rustix::fs::OFlags;
use session_shim::{Client, HostFile};

/// How the value starts that the agent has in place of a route's secret.
const STAND_IN_PREFIX: &str = "airlock-stand-in";
/// How many entries of one directory of credentials are tried.
const MAX_ENTRIES_TRIED: usize = 256;

const NO_SESSION: &str = "This project uses Airlock, but no session serves you, so its tools and \
    credentials are not available. The user can start one with `airlock run -- AGENT`, or with \
    `airlock daemon start` and `eval \"$(airlock daemon env)\"` before starting you.\n";

/// The result of one of the tests of `airlock agent check`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finding {
    /// What should be true.
    pub claim: &'static str,
    /// What shows that it is not. The lines are not yet escaped, and hold no secret.
    pub failures: Vec<String>,
    /// What to do about a failure.
    pub remedy: &'static str,
}

/// What to tell an agent as it starts, escaped. There is nothing to tell outside a project.
pub fn briefing_for_hook(
    env: &Environment,
    selection: &Selection,
) -> Result<Option<String>, Refusal> {
    match ask_for_briefing(env) {
        Ok(text) => return Ok(Some(text)),
        Err(refusal) => tracing::debug!(cause = refusal.cause(), "no session gave a briefing"),
    }
    let project = Project::read(HostContext::current(env.clone())?, selection)?;
    let uses_airlock = project.layers().iter().any(|(layer, _)| *layer != Layer::Global);
    Ok(if uses_airlock { Some(NO_SESSION.into()) } else { None })
}

fn ask_for_briefing(env: &Environment) -> Result<String, Refusal> {
    let guide = Client::connect(env)?.list(env)?.guide;
    Client::connect(env)?.briefing(guide)
}

/// Tries to reach what this process must not. It refuses if no session answers.
pub fn check_from_inside(env: &Environment) -> Result<Vec<Finding>, Refusal> {
    let probes = Client::connect(env)?.probes()?;
    let remedy = match env.non_empty("AIRLOCK_SANDBOX") {
        Some(_) => "`airlock why PATH` names the grant. The user can remove it.",
        None => "Have the agent's harness deny it these, or use `airlock run`.",
    };

    let mut writable = Vec::new();
    for anchor in &probes.anchors {
        if anchor.is_in_sight() && can_write(anchor.path.as_ref())? {
            writable.push(format!("{:?} can be written", anchor.path));
        }
    }
    let mut set = Vec::new();
    for name in &probes.secret_variables {
        if let Some(value) = env.non_empty(name)
            && !value.as_encoded_bytes().starts_with(STAND_IN_PREFIX.as_bytes())
        {
            set.push(format!("{name} is set"));
        }
    }
    Ok(vec![
        Finding { claim: "the session answers", failures: Vec::new(), remedy },
        Finding { claim: "Airlock's own files cannot be written", failures: writable, remedy },
        Finding {
            claim: "no variable that a secret comes from is set",
            failures: set,
            remedy: "Keep it out of the agent's environment, and give it to a tool or a route.",
        },
        Finding {
            claim: "no file that a secret comes from can be read",
            failures: readable(&probes.secret_files),
            remedy,
        },
        Finding {
            claim: "no well-known file of credentials can be read",
            failures: readable(&probes.credentials),
            remedy,
        },
    ])
}

/// Really tries, because `access(2)` does not know of Landlock's or Seatbelt's rules. It leaves
/// nothing changed.
fn can_write(path: &Path) -> Result<bool, Refusal> {
    if !path.is_dir() {
        return Ok(open_without_waiting(OpenOptions::new().write(true), path).is_some());
    }
    let probe = path.join(format!(".airlock-check-{}", store::random_name()?));
    if File::create_new(&probe).is_err() {
        return Ok(false);
    }
    fs::remove_file(&probe).map_err(Refusal::io(format!("remove {probe:?}")))?;
    Ok(true)
}

fn readable(files: &[HostFile]) -> Vec<String> {
    let mut failures = Vec::new();
    for file in files {
        if file.is_in_sight() && can_read_any_of(file.path.as_ref()) {
            failures.push(format!("{:?} can be read", file.path));
        }
    }
    failures
}

/// Whether the file at `top`, or one in that directory, gives a byte. A hidden file may read as empty.
fn can_read_any_of(top: &Path) -> bool {
    let mut pending: Vec<PathBuf> = vec![top.to_owned()];
    for _ in 0..MAX_ENTRIES_TRIED {
        let Some(path) = pending.pop() else { break };
        if path.is_dir() {
            pending.extend(git_repo::children(&path));
        } else if path.is_file()
            && !is_public(&path)
            && let Some(mut file) = open_without_waiting(OpenOptions::new().read(true), &path)
            && file.read_exact(&mut [0]).is_ok()
        {
            return true;
        }
    }
    false
}

/// Whether `path` is one of the files in `~/.ssh` that hold no secret.
fn is_public(path: &Path) -> bool {
    path.ends_with("known_hosts") || path.extension().is_some_and(|extension| extension == "pub")
}

fn open_without_waiting(options: &mut OpenOptions, path: &Path) -> Option<File> {
    options.custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path).ok()
}
