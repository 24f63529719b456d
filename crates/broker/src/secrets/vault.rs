//! Turns the config's secrets into a vault.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use config_layers::{
    Config, EnvValue, Origin, Scope, Secret, SecretId, SecretRef, SecretSource, Sourced,
};
use host_context::read_package_settings;
use project::{ApprovedProject, is_session_tmp};
use records::{Code, Environment, Refusal};
use rustix::termios::{self, OptionalActions, Termios};
use secrets::{FailureWording, RefreshSchedule, SecretSpec, SecretValue, Source};
use store::{PrivateDir, real_path};

use super::command::SourceCommand;

/// The secrets of one session.
pub(crate) type Vault = secrets::Vault<SecretId>;

/// Fetches every secret of the config. A source's command gets its directory in `scratch`.
pub(crate) fn open_vault(
    project: &ApprovedProject,
    scratch: &PrivateDir,
) -> Result<Arc<Vault>, Refusal> {
    let _phase = tracing::debug_span!("open the vault").entered();
    let all_uses = secret_uses(project.config());

    let mut specs = BTreeMap::new();
    for (id, declared) in &project.config().secrets {
        let secret = &declared.value;
        let uses: Vec<_> = all_uses.iter().filter(|used| used.id == *id).collect();
        if matches!(secret.source, SecretSource::Unbound) && !uses.is_empty() {
            return Err(has_no_source(id, &declared.origin));
        }
        let directory_name = format!("secret-{}", specs.len());
        let Some(source) = source_of(project, declared, scratch, &directory_name)? else {
            continue;
        };
        let fields: BTreeSet<_> = uses.iter().filter_map(|used| used.field.clone()).collect();
        let refresh = secret
            .refresh
            .map(|every| RefreshSchedule { every, max_backoff: secret.refresh_max_backoff });
        let mut failure = None;
        if id.scope == Scope::Profile {
            let subject = secret.description.clone();
            failure =
                subject.map(|subject| FailureWording { code: Code::ProviderUnsupported, subject });
        }
        specs.insert(
            id.clone(),
            SecretSpec { label: id.label.to_string(), source, fields, refresh, failure },
        );
    }

    // A password prompt that is killed for taking too long would leave the terminal without echo.
    // There are no settings to save when standard input is not a terminal.
    let saved_terminal = termios::tcgetattr(io::stdin());
    let vault = Vault::open(specs);
    if vault.is_err()
        && let Ok(saved) = saved_terminal
    {
        restore_terminal(&saved);
    }
    vault
}

/// The value of a secret, to put in the environment of the sandbox that it is bound to.
pub(crate) fn expose(vault: &Vault, secret: &SecretRef) -> Result<OsString, Refusal> {
    let value = vault.get(&secret.id, secret.field.as_deref())?;
    Ok(OsStr::from_bytes(value.expose()).into())
}

/// Where a secret is read from. It is `None` for one that has no source of its own.
fn source_of(
    project: &ApprovedProject,
    declared: &Sourced<Secret>,
    scratch: &PrivateDir,
    directory_name: &str,
) -> Result<Option<Source>, Refusal> {
    let Sourced { value: secret, origin } = declared;
    let host_env = &project.host().env;
    let source = match &secret.source {
        SecretSource::Unbound | SecretSource::Global => return Ok(None),
        SecretSource::Env(name) => {
            let value = host_env.get(name.as_str());
            Source::Variable(
                name.to_string(),
                value.map(|text| SecretValue::new(text.as_bytes().into())),
            )
        }
        SecretSource::Given(text) => {
            let value = SecretValue::new(text.expose().as_bytes().into());
            Source::Variable(String::new(), Some(value))
        }
        SecretSource::PackageManager(id) => {
            let settings = read_package_settings(project.host(), project.writable());
            let Some(login) = settings.login(id) else {
                let cause =
                    format!("your {} settings have no login for {:?}", id.manager, id.registry);
                let remedy = "Log in to that registry again, or remove this secret and its route.";
                return Err(origin.refuse(Code::SecretUnavailable, cause, remedy));
            };
            Source::Variable(
                String::new(),
                Some(SecretValue::new(login.expose().as_bytes().into())),
            )
        }
        SecretSource::File(path) => {
            // A sandbox has a mount over the file. Renaming a new file into place removes that.
            if secret.refresh.is_some() && is_directory_visible(project, path) {
                let cause = "a sandbox sees this file's directory, and would see the file once it is replaced";
                let remedy =
                    "Keep a file that is refreshed outside every grant, or hide its directory.";
                return Err(origin.refuse(Code::ConfigInvalid, cause, remedy));
            }
            Source::File(path.clone(), project.writable().clone())
        }
        SecretSource::Keyring { service, account } => Source::Keyring {
            bus: session_bus(host_env),
            service: service.clone(),
            account: account.clone(),
        },
        SecretSource::Command { command, timeout, env, env_clear } => {
            let command = SourceCommand {
                command_line: command,
                timeout: *timeout,
                variables: env,
                inherits_environment: !env_clear,
                origin,
            };
            Source::Command(command.prepare(project, &scratch.create_child(directory_name)?)?)
        }
    };
    Ok(Some(source))
}

fn has_no_source(id: &SecretId, origin: &Origin) -> Refusal {
    let label = &id.label;
    let remedy = format!(
        "In airlock.local.toml, give [secrets.{label}] a `source`, or `from = \"global\"`."
    );
    origin.refuse(Code::SecretUnavailable, format!("{id} has no source"), remedy)
}

/// Every place in the config that refers to a secret.
fn secret_uses(config: &Config) -> Vec<&SecretRef> {
    let of_agent = config.agent.env.values().map(|variable| &variable.value);
    let of_tools = config.tools.values().flat_map(|tool| tool.value.env.values());
    let of_servers = config.mcp.values().flat_map(|server| server.value.env.values());

    let mut uses = Vec::new();
    for variable in of_agent.chain(of_tools).chain(of_servers) {
        if let EnvValue::Secret(secret) = variable {
            uses.push(secret);
        }
    }
    for route in config.all_routes() {
        if let Some(injection) = &route.injection {
            uses.push(&injection.secret);
        }
    }
    uses
}

/// Whether some sandbox can see the directory that holds `file`.
fn is_directory_visible(project: &ApprovedProject, file: &Path) -> bool {
    let config = project.config();
    let file = real_path(file);

    let mut grants = config.all_grants();
    grants.retain(|grant| !is_session_tmp(grant));
    grants.push(project.bases().root.clone());
    let is_granted = grants.iter().any(|grant| file.starts_with(real_path(grant)));

    let is_hidden = file.parent().is_some_and(|directory| {
        config.agent.hide.iter().any(|rule| rule.value.matches_path_or_ancestor(directory))
    });
    is_granted && !is_hidden
}

/// The address of the user's D-Bus session bus, where the keyring listens.
fn session_bus(env: &Environment) -> Option<OsString> {
    if let Some(address) = env.non_empty("DBUS_SESSION_BUS_ADDRESS") {
        return Some(address.into());
    }
    let mut address = OsString::from("unix:path=");
    address.push(Path::new(env.non_empty("XDG_RUNTIME_DIR")?).join("bus"));
    Some(address)
}

fn restore_terminal(saved: &Termios) {
    // A background process would be stopped if it changed the terminal.
    let is_in_foreground = termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp());
    if is_in_foreground
        && let Err(error) = termios::tcsetattr(io::stdin(), OptionalActions::Now, saved)
    {
        tracing::debug!(%error, "could not restore the terminal's settings");
    }
}
