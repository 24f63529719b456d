//! One local server's sandbox, and one run of it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use config_layers::{EnvValue, Layer, McpServer, SecretId, SecretRef, Sourced, VarName};
use confine::Policy;
use host_context::{DEFAULT_PATH, Toolchains, find_on_path};
use mcp_guard::{Ended, PeerStreams, Relay, Reporter};
use pins_tofu::ServerId;
use project::{ApprovedProject, code_paths_in};
use records::{Code, EgressPolicy, Environment, Refusal};
use session_shim::{Launch, Sandbox, Shim, Stream};
use store::{PrivateDir, real_path};

use super::relay::{DuplexPipe, mask_for, pipe, relay_settings};
use crate::egress::{self, HasRoutes, ProxyTransport, SessionServices};
use crate::guard::{Workload, WorkloadGuards, show_report};
use crate::policy::{Access, Grants, environment, etc, log_private_directories};
use crate::secrets::{NamedSecret, Vault, expose, passed_through_secrets};
use crate::workloads::assembly::{APPROVED_PROGRAMS, Assembly};

/// How long a server has to exit by itself, and then again after SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// A local MCP server's sandbox, as it is planned.
#[derive(Debug)]
pub(crate) struct Server {
    pub(super) id: ServerId,
    pub(super) policy: Policy,
    pins_directory: PathBuf,
    egress: EgressPolicy,
    command: Vec<OsString>,
    env: Environment,
    directory: PathBuf,
    secrets: ServerSecrets,
}

/// The secrets in a server's environment.
#[derive(Debug, Default)]
struct ServerSecrets {
    /// The variables that are set from the vault at each start.
    from_vault: BTreeMap<VarName, SecretRef>,
    /// What looks like a secret among the variables that it inherits.
    inherited: Vec<NamedSecret>,
}

/// What one run of a server is given.
pub(crate) struct ServerRun<'a> {
    pub(crate) shim: Shim,
    pub(crate) services: &'a Arc<SessionServices>,
    pub(crate) guards: &'a WorkloadGuards,
    pub(crate) client: PeerStreams,
    /// Is given the server's standard error, and Airlock's own notices.
    pub(crate) reporter: &'a Reporter,
    /// The server is stopped once this can be read.
    pub(crate) stop: BorrowedFd<'a>,
}

impl Server {
    /// With no `command`, it runs the one that is `declared`. `base` is the assembly's base policy,
    /// with anything that the guard protects from tools.
    pub(crate) fn plan(
        assembly: &Assembly<'_>,
        base: &Policy,
        id: ServerId,
        declared: Option<&Sourced<McpServer>>,
        command: Option<&[OsString]>,
    ) -> Result<Self, Refusal> {
        let _phase = tracing::debug_span!("plan a server's sandbox", server = id.name).entered();
        let project = assembly.project;
        let host = project.host();

        let mut grants = Grants::new(project, &id.name, base.clone());
        if let Some(Sourced { value: server, origin }) = declared {
            grants.add_all(&server.read, Access::Read, origin)?;
            grants.add_all(&server.write, Access::Write, origin)?;
        }
        let home = grants.home_path();
        let is_directory_granted = grants.covers(&host.directory);
        let mut policy = grants.finish();

        let mut env = environment::base(&host.env, &home);
        let secrets = match declared {
            Some(declared) => add_variables(&mut env, project, declared)?,
            None => ServerSecrets::default(),
        };
        let gets_vault_secrets = !secrets.from_vault.is_empty();
        if gets_vault_secrets || command.is_none() {
            environment::drop_writable_paths(&mut env, project.writable());
            env.set("PATH", project.programs().search_path());
        } else if env.get("PATH").is_none() {
            env.set("PATH", host.env.non_empty("PATH").unwrap_or(DEFAULT_PATH.as_ref()));
        }

        let mut toolchains = assembly.toolchains.clone();
        let command = match command {
            Some(command) => {
                for path in program_files(project, command) {
                    if gets_vault_secrets {
                        refuse_if_writable(project, &path)?;
                    }
                    toolchains.add_script(&path);
                }
                command.to_vec()
            }
            None => add_declared_command(project, declared, &mut toolchains, &mut policy)?
                .ok_or_else(|| nothing_to_run(&id.name))?,
        };
        toolchains.add_to(&mut policy);
        toolchains.add_variables(&mut env);

        // Relative arguments work if the working directory exists, if only as a parent of them.
        let has_directory =
            is_directory_granted || policy.places().any(|path| path.starts_with(&host.directory));
        let directory = if has_directory { host.directory.clone() } else { home.clone() };

        let layer = declared.map_or(Layer::Global, |declared| declared.origin.layer());
        let all_homes = PrivateDir::create(&host.app_dirs.data)?.create_child("mcp")?;
        policy.substitute(&home, all_homes.hostile_child(format!("{}-{layer}", id.key()))?.path());
        policy.temporary("/tmp");
        log_private_directories(&id.name, &home);
        etc::add_files(&mut policy, &home);

        let egress = match declared {
            Some(declared) => project.config().server_egress(declared),
            None => EgressPolicy::default(),
        };
        egress::add_proxy_addresses(&mut policy, &egress);
        assembly.ca_bundles.add_to(&mut policy, &mut env, HasRoutes::No);
        env.set("PWD", &directory);
        env.set("AIRLOCK_SANDBOX", "1");

        let pins_directory = mcp_manage::pins_directory(&host.app_dirs);
        Ok(Self { id, policy, pins_directory, egress, command, env, directory, secrets })
    }

    pub(crate) fn uses_secret(&self, id: &SecretId) -> bool {
        self.secrets.from_vault.values().any(|secret| secret.id == *id)
    }

    /// Relays between the server and its client until either has gone, or it is stopped. By then all
    /// its processes are dead. Returns the status to exit with.
    pub(crate) fn serve(&self, run: ServerRun<'_>) -> Result<u8, Refusal> {
        let ServerRun { mut shim, services, guards, client, reporter, stop } = run;
        let stdio = DuplexPipe::open()?;
        let (stderr_reader, stderr_writer) = pipe()?;

        let mut launch = self.launch(&services.vault)?;
        let guard = guards.start(Workload::Server, &mut launch.policy, &mut shim)?;
        show_report(&guard.report_at_start, &**reporter);
        let transport = ProxyTransport::add_to(&mut launch)?;
        let streams = [stdio.peer_input, stdio.peer_output, stderr_writer].map(Stream::Pipe);
        let sandbox = shim.build(launch, streams)?;
        let _proxy = services.start_proxy(&sandbox, transport, self.egress.clone(), &[])?;

        let mut vault = None;
        if !self.secrets.from_vault.is_empty() {
            vault = Some(services.vault.clone());
        }
        let mask = mask_for(vault, &self.secrets.inherited);
        let settings =
            relay_settings(&self.pins_directory, self.id.clone(), mask.clone(), reporter.clone());
        let relay = Relay::start(settings, client, stdio.relay)?;

        thread::scope(|scope| {
            let relay_stderr =
                || mcp_guard::relay_stderr(File::from(stderr_reader), mask.as_ref(), reporter);
            let started = match thread::Builder::new().spawn_scoped(scope, relay_stderr) {
                Ok(_) => sandbox.control().start(),
                Err(error) => Err(Refusal::io("start a thread")(error)),
            };

            let mut ended = Ended::OnRequest;
            let mut status = None;
            if started.is_ok() {
                ended = relay.wait(stop);
                status = wait_or_terminate(&sandbox, ended);
            }
            // This kills what is left, so that nothing writes after the guard's check.
            drop(sandbox);
            show_report(&guard.finish(), &**reporter);

            let reason = match status {
                Some(status) => format!("it exited with status {status}"),
                None => "it was stopped".into(),
            };
            relay.finish(ended, &reason);
            started?;
            Ok(status.unwrap_or(0))
        })
    }

    fn launch(&self, vault: &Vault) -> Result<Launch, Refusal> {
        let ServerSecrets { from_vault, inherited } = &self.secrets;
        let mut env = self.env.clone();
        for (variable, secret) in from_vault {
            env.set(variable.as_str(), expose(vault, secret)?);
        }
        let mut words = self.command.iter().cloned();
        Ok(Launch {
            policy: self.policy.clone(),
            program: words.next().unwrap_or_default(),
            args: words.collect(),
            env,
            directory: self.directory.clone(),
            holds_secrets: !from_vault.is_empty() || !inherited.is_empty(),
        })
    }
}

pub(crate) fn nothing_to_run(name: &str) -> Refusal {
    let remedy = format!(
        "Give its command after `--`, or `--url`, or declare `command` under [mcp.{name}]."
    );
    Refusal::new(Code::Usage, format!("no command is declared for {name}"), remedy)
}

/// Returns the server's status if it exits by itself. Otherwise it asks the server to exit.
fn wait_or_terminate(sandbox: &Sandbox, ended: Ended) -> Option<u8> {
    if ended == Ended::ByServer
        && let Some(status) = sandbox.wait(Some(EXIT_TIMEOUT))
    {
        return Some(status);
    }
    sandbox.control().terminate();
    sandbox.wait(Some(EXIT_TIMEOUT));
    None
}

/// Sets the server's variables that are text or inherited, and returns the secrets among them all.
fn add_variables(
    env: &mut Environment,
    project: &ApprovedProject,
    declared: &Sourced<McpServer>,
) -> Result<ServerSecrets, Refusal> {
    let mut secrets = ServerSecrets::default();
    for name in declared.value.passthrough_env.iter().map(VarName::as_str) {
        if project.is_secret_source(name) {
            let cause = format!("{name} is the source of a secret, so it cannot pass through");
            let remedy = "To give the server the secret, use `env.NAME = { secret = \"LABEL\" }`.";
            return Err(declared.origin.refuse(Code::ConfigInvalid, cause, remedy));
        }
        let Some(value) = project.host().env.get(name) else { continue };
        tracing::debug!(variable = name, reason = "passthrough_env", "grant");
        env.set(name, value);
    }
    secrets.inherited = passed_through_secrets(project, &declared.value.passthrough_env);

    for (name, value) in &declared.value.env {
        match value {
            EnvValue::Text(text) => env.set(name.as_str(), text),
            EnvValue::Secret(secret) => {
                secrets.from_vault.insert(name.clone(), secret.clone());
            }
        }
    }
    Ok(secrets)
}

/// The program and the scripts that a client's command line names.
fn program_files(project: &ApprovedProject, command: &[OsString]) -> Vec<PathBuf> {
    let host = project.host();
    let mut files = Vec::new();
    if let Some(program) = command.first() {
        files.extend(find_on_path(program, &host.search_path()));
    }
    files.extend(code_paths_in(command).map(|word| host.directory.join(word)));
    files
}

/// Refuses to give a secret to code that the agent could have written.
fn refuse_if_writable(project: &ApprovedProject, code: &Path) -> Result<(), Refusal> {
    if let Ok(resolved) = confine::resolve(code)
        && let Some(writable) = project.writable().controlling_path(&resolved)
    {
        let real = real_path(code);
        let cause = format!(
            "{real:?} would be given a secret, and a sandbox can write it, in {writable:?}"
        );
        let remedy = "Install the server outside every project.";
        return Err(Refusal::new(Code::ProgramUntrusted, cause, remedy));
    }
    Ok(())
}

/// Shows the programs of the config's `command`, as they were approved, and returns what to run. It
/// is `None` if the config declares no command.
fn add_declared_command(
    project: &ApprovedProject,
    declared: Option<&Sourced<McpServer>>,
    toolchains: &mut Toolchains<'_>,
    policy: &mut Policy,
) -> Result<Option<Vec<OsString>>, Refusal> {
    let Some(declared) = declared else { return Ok(None) };
    let Some(command) = &declared.value.command else { return Ok(None) };
    let vetted = project.programs().vet(command, &declared.origin)?;
    for path in vetted.installed_code() {
        toolchains.add_script(path);
    }
    for (file_name, bytes) in vetted.copies() {
        policy.program(Path::new(APPROVED_PROGRAMS).join(file_name), bytes);
    }
    Ok(Some(vetted.words(Path::new(APPROVED_PROGRAMS))))
}
