//! Turns the config's secrets into a vault.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use config_layers::{Config, EnvValue, Origin, SecretId, SecretRef, SecretSource, Sourced};
use records::{Code, Environment, Refusal};
use secrets::{Program, Refresh, Source, Spec, Value};
use session_shim::{EXEC_FLAG, SHIM_NAME};
use store::PrivateDir;

use project::ApprovedProject;
use project::Programs;

pub(crate) type Vault = secrets::Vault<SecretId>;

/// Fetches every secret. Commands get their directories in `scratch`.
pub(crate) fn open(project: &ApprovedProject, scratch: &PrivateDir) -> Result<Arc<Vault>, Refusal> {
    let (uses, mut specs) = (uses(project.config()), BTreeMap::new());
    for (id, Sourced { value: secret, origin }) in &project.config().secrets {
        let uses: Vec<_> = uses.iter().filter(|used| used.id == *id).collect();
        let env = &project.host().env;
        let source = match &secret.source {
            SecretSource::Unbound if !uses.is_empty() => {
                let cause = format!("{id} has no source");
                let remedy = format!(
                    "In airlock.local.toml, give [secrets.{}] a `source`, or `from = \"global\"`.",
                    id.label
                );
                return Err(origin.refuse(Code::SecretUnavailable, cause, remedy));
            }
            SecretSource::Unbound | SecretSource::Global => continue,
            SecretSource::Env(name) => {
                let value = env.get(name.as_str()).map(|value| Value::new(value.as_bytes().into()));
                Source::Variable(name.to_string(), value)
            }
            SecretSource::File(path) if secret.refresh.is_some() && is_in_sight(project, path) => {
                let cause = "a sandbox sees this file's directory, and would see the file once it is replaced";
                let remedy =
                    "Keep a file that is refreshed outside every grant, or hide its directory.";
                return Err(origin.refuse(Code::ConfigInvalid, cause, remedy));
            }
            SecretSource::File(path) => Source::File(path.clone(), project.writable().clone()),
            SecretSource::Keyring { service, account } => Source::Keyring {
                bus: session_bus(env),
                service: service.clone(),
                account: account.clone(),
            },
            SecretSource::Command { command, timeout, env, env_clear } => {
                let programs = project.programs();
                let vetted = programs.vet(command, origin)?;
                let holder = scratch.create_child(format!("secret-{}", specs.len()))?;
                let copies = holder.create_child("programs")?;
                vetted.write_copies(&copies)?;
                let shim = [project.host().binary(SHIM_NAME).into(), EXEC_FLAG.into()];
                let set = env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
                Source::Command(Program {
                    words: shim.into_iter().chain(vetted.words(copies.path())).collect(),
                    env: environment(project, &programs, *env_clear, set, origin)?,
                    directory: holder.create_child("empty")?.path().into(),
                    timeout: *timeout,
                })
            }
        };
        let fields: BTreeSet<_> = uses.iter().filter_map(|used| used.field.clone()).collect();
        let refresh =
            secret.refresh.map(|every| Refresh { every, max_backoff: secret.refresh_max_backoff });
        specs.insert(id.clone(), Spec { label: id.label.to_string(), source, fields, refresh });
    }
    // A prompt that is killed for taking too long would leave the terminal without its echo.
    let terminal = rustix::termios::tcgetattr(std::io::stdin()).ok();
    Vault::open(specs).inspect_err(|_| {
        let restore = |saved| {
            rustix::termios::tcsetattr(
                std::io::stdin(),
                rustix::termios::OptionalActions::Now,
                saved,
            )
        };
        let in_foreground =
            rustix::termios::tcgetpgrp(std::io::stdin()) == Ok(rustix::process::getpgrp());
        _ = terminal.as_ref().filter(|_| in_foreground).map(restore);
    })
}

/// Renaming over a hidden file takes its cover away.
fn is_in_sight(project: &ApprovedProject, file: &Path) -> bool {
    let (config, file) = (project.config(), store::real_path(file));
    let grants = config.all_grants();
    let mut grants = grants
        .iter()
        .filter(|grant| !project::is_session_tmp(grant))
        .chain([&project.bases().root]);
    grants.any(|grant| file.starts_with(store::real_path(grant)))
        && !config
            .agent
            .hide
            .iter()
            .any(|rule| file.parent().is_some_and(|parent| rule.value.covers(parent)))
}

fn uses(config: &Config) -> Vec<&SecretRef> {
    let agent = config.agent.env.values().map(|value| &value.value);
    let tools = config.tools.values().flat_map(|tool| tool.value.env.values());
    let servers = config.mcp.values().flat_map(|server| server.value.env.values());
    let secrets = agent.chain(tools).chain(servers).filter_map(|value| match value {
        EnvValue::Secret(secret) => Some(secret),
        _ => None,
    });
    let routed =
        config.all_routes().filter_map(|route| route.inject.as_ref().map(|inject| &inject.2));
    secrets.chain(routed).collect()
}

/// The value of a use of a secret, for an environment.
pub(crate) fn expose(vault: &Vault, secret: &SecretRef) -> Result<OsString, Refusal> {
    let value = vault.get(&secret.id, secret.field.as_deref())?;
    Ok(OsStr::from_bytes(value.expose()).into())
}

/// The user's own environment, less whatever points at a place that a sandbox can write: the
/// command is unconfined, and `PYTHONPATH` or `GIT_DIR` would have it run the agent's code.
fn environment<'a>(
    project: &ApprovedProject,
    programs: &Programs<'_>,
    clear: bool,
    set: impl Iterator<Item = (&'a str, &'a str)>,
    origin: &Origin,
) -> Result<Environment, Refusal> {
    let points_inside = |value: &OsStr| {
        let words = value.as_bytes().split(|byte| b":;=, \t\"'".contains(byte));
        let starts =
            words.filter_map(|word| word.get(word.iter().position(|&byte| byte == b'/')?..));
        let root = project.bases().root.as_os_str().as_bytes();
        let has_root =
            |at: usize| value.as_bytes().get(at..).and_then(|rest| rest.strip_prefix(root));
        (0..value.len())
            .filter_map(has_root)
            .any(|rest| rest.first().is_none_or(|byte| b"/: ".contains(byte)))
            || starts
                .filter_map(|path| confine::resolve(Path::new(OsStr::from_bytes(path))).ok())
                .any(|place| project.writable().influence(&place).is_some())
    };
    let inherited = project.host().env.iter().filter(|(name, value)| {
        !clear
            && *name != "OLDPWD"
            && !project.is_secret_source(&name.to_string_lossy())
            && !points_inside(value)
    });
    let mut env: Environment = inherited.collect();
    for name in ["PWD", "AIRLOCK_ADDR", "AIRLOCK_SESSION"] {
        env.remove(name);
    }
    env.set("PATH", programs.search_path());
    for (name, value) in set {
        if points_inside(value.as_ref()) {
            let cause = format!("{name} points at a place that a sandbox can write");
            return Err(origin.refuse(
                Code::ProgramUntrusted,
                cause,
                "A secret's command is unconfined. Remove it.",
            ));
        }
        env.set(name, value);
    }
    Ok(env)
}

fn session_bus(env: &Environment) -> Option<OsString> {
    env.non_empty("DBUS_SESSION_BUS_ADDRESS").map(Into::into).or_else(|| {
        let socket = Path::new(env.non_empty("XDG_RUNTIME_DIR")?).join("bus");
        Some([OsStr::new("unix:path="), socket.as_os_str()].into_iter().collect())
    })
}
