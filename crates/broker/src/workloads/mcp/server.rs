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
use mcp_manage::RegistryQuery;
use pins_tofu::ServerId;
use project::{ApprovedProject, code_paths_in};
use records::{Code, EgressPolicy, Environment, Refusal};
use session_shim::{Launch, Sandbox, Shim, Stream};
use store::{PrivateDir, real_path};

use super::entry::{FromEntry, ServerTroubles};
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
    /// The ports of the host's loopback that it may reach.
    host_ports: Vec<Sourced<config_layers::PortRange>>,
    command: Vec<OsString>,
    env: Environment,
    directory: PathBuf,
    secrets: ServerSecrets,
    /// How to find the registry that it may also reach.
    registry: Option<RegistryQuery>,
    troubles: Option<ServerTroubles>,
}

/// The secrets in a server's environment.
#[derive(Debug, Default)]
struct ServerSecrets {
    /// The variables that are set from the vault at each start.
    from_vault: BTreeMap<VarName, SecretRef>,
    /// What looks like a secret among the variables that it inherits.
    inherited: Vec<NamedSecret>,
    /// Whether its entry in the agent's settings gives it any. The vault knows those.
    has_from_entry: bool,
}

impl ServerSecrets {
    /// Whether it has any that the vault knows.
    fn are_in_vault(&self) -> bool {
        self.has_from_entry || !self.from_vault.is_empty()
    }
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

/// What a server's sandbox is planned from.
pub(crate) struct ServerSpec<'a> {
    pub(super) id: ServerId,
    /// Its table in the config.
    pub(super) declared: Option<&'a Sourced<McpServer>>,
    /// With none, it runs the command of that table.
    pub(super) command: Option<&'a [OsString]>,
    pub(super) entry: FromEntry,
}

impl<'a> ServerSpec<'a> {
    /// A server that gets only what its table grants.
    pub(crate) fn new(
        id: ServerId,
        declared: Option<&'a Sourced<McpServer>>,
        command: Option<&'a [OsString]>,
    ) -> Self {
        Self { id, declared, command, entry: FromEntry::default() }
    }
}

impl Server {
    /// `base` is the assembly's base policy, with anything that the guard protects from tools.
    pub(crate) fn plan(
        assembly: &Assembly<'_>,
        base: &Policy,
        spec: ServerSpec<'_>,
    ) -> Result<Self, Refusal> {
        let _phase =
            tracing::debug_span!("plan a server's sandbox", server = spec.id.name).entered();
        let project = assembly.project;
        let host = project.host();

        let mut grants = Grants::new(project, &spec.id.name, base.clone());
        if spec.entry.has_project {
            grants.add_project(Access::Write, &assembly.base.alternates);
        }
        if let Some(Sourced { value: server, origin }) = spec.declared {
            grants.add_all(&server.read, Access::Read, origin)?;
            grants.add_all(&server.write, Access::Write, origin)?;
        }
        let home = grants.home_path();
        let wanted_directory = spec.entry.directory.as_ref().unwrap_or(&host.directory);
        let is_directory_granted = grants.covers(wanted_directory);
        let mut policy = grants.finish();

        let (mut env, secrets) = environment_of(project, &spec, &home)?;
        let mut toolchains = assembly.toolchains.clone();
        let command = add_command(project, &spec, &secrets, &mut toolchains, &mut policy)?;
        toolchains.add_to(&mut policy);
        toolchains.add_variables(&mut env);

        // Relative arguments work if the working directory exists, if only as a parent of them. But a
        // launcher that holds a secret would take its settings and packages from the project.
        let has_directory =
            is_directory_granted || policy.places().any(|path| path.starts_with(wanted_directory));
        let is_safe = !spec.entry.holds_secrets || spec.entry.directory.is_some();
        let directory =
            if has_directory && is_safe { wanted_directory.clone() } else { home.clone() };

        let ServerSpec { id, declared, entry, .. } = spec;
        let layer = declared.map_or(Layer::Global, |declared| declared.origin.layer());
        let all_homes = PrivateDir::create(&host.app_dirs.data)?.create_child("mcp")?;
        policy.substitute(&home, all_homes.hostile_child(format!("{}-{layer}", id.key()))?.path());
        policy.temporary("/tmp");
        log_private_directories(&id.name, &home);
        etc::add_files(&mut policy, &home, &assembly.own_names);

        let egress = match declared {
            Some(declared) => project.config().server_egress(declared),
            None => project.config().closed_egress(),
        };
        egress::add_proxy_addresses(&mut policy, &egress);
        let host_ports = declared.map(host_ports_of).unwrap_or_default();
        egress::ports::check_count(&host_ports)?;
        egress::ports::add_to(&mut policy, &host_ports);
        assembly.ca_bundles.add_to(&mut policy, &mut env, HasRoutes::No);
        env.set("PWD", &directory);
        env.set("AIRLOCK_SANDBOX", "1");

        Ok(Self {
            pins_directory: mcp_manage::pins_directory(&host.app_dirs),
            registry: entry.registry,
            troubles: entry.troubles,
            id,
            policy,
            egress,
            host_ports,
            command,
            env,
            directory,
            secrets,
        })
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
        let mut egress = self.egress.clone();
        if let Some(registry) = self.registry.as_ref().and_then(RegistryQuery::find) {
            egress.allow.push(registry.host);
            if let Some((name, url)) = registry.variable
                && launch.env.get(name.as_str()).is_none()
            {
                launch.env.set(name.as_str(), url);
            }
        }
        let guard = guards.start(Workload::Server, &mut launch.policy, &mut shim)?;
        show_report(&guard.report_at_start, &**reporter);
        let transport = ProxyTransport::add_to(&mut launch)?;
        let streams = [stdio.peer_input, stdio.peer_output, stderr_writer].map(Stream::Pipe);
        let sandbox = shim.build(launch, streams)?;
        let proxy = services.start_proxy(&sandbox, transport, egress, &[])?;
        let on = egress::PortProxy { services, proxy: &proxy };
        let backend = self.policy.chosen_backend();
        let _ports = egress::OpenPorts::forwarding(on, backend, &self.host_ports)?;

        let mut vault = None;
        if self.secrets.are_in_vault() {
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
            if let Some(troubles) = &self.troubles {
                troubles.note(&proxy.denials());
                if let Some(status) = status.filter(|status| *status != 0) {
                    troubles.note_failure(status);
                }
            }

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
        let ServerSecrets { from_vault, inherited, .. } = &self.secrets;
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
            holds_secrets: self.secrets.are_in_vault() || !inherited.is_empty(),
        })
    }
}

pub(crate) fn nothing_to_run(name: &str) -> Refusal {
    let remedy = format!(
        "Give its command after `--`, or `--url`, or declare `command` under [mcp.{name}]."
    );
    Refusal::new(Code::Usage, format!("no command is declared for {name}"), remedy)
}

fn host_ports_of(server: &Sourced<McpServer>) -> Vec<Sourced<config_layers::PortRange>> {
    let ports = server.value.host_ports.iter();
    ports.map(|port| Sourced { value: *port, origin: server.origin.clone() }).collect()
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

/// The server's variables, but for those from the vault, and the secrets among them all.
fn environment_of(
    project: &ApprovedProject,
    spec: &ServerSpec<'_>,
    home: &Path,
) -> Result<(Environment, ServerSecrets), Refusal> {
    let host_env = &project.host().env;
    let mut env = environment::base(host_env, home);
    let mut secrets = match spec.declared {
        Some(declared) => add_variables(&mut env, project, declared)?,
        None => ServerSecrets::default(),
    };
    secrets.has_from_entry = spec.entry.holds_secrets;

    let is_in_table = |name: &str| {
        spec.declared.is_some_and(|table| table.value.env.keys().any(|set| set.as_str() == name))
    };
    for (name, value) in &spec.entry.variables {
        let is_airlocks = name == "HOME"
            || name.starts_with("AIRLOCK_")
            || environment::PROXY_VARIABLES.contains(&name.as_str());
        if !is_airlocks && !is_in_table(name) {
            env.set(name, value);
        }
    }

    if secrets.are_in_vault() || spec.command.is_none() {
        environment::drop_writable_paths(&mut env, project.writable());
        env.set("PATH", project.programs().search_path());
    } else if env.get("PATH").is_none() {
        env.set("PATH", host_env.non_empty("PATH").unwrap_or(DEFAULT_PATH.as_ref()));
    }
    Ok((env, secrets))
}

/// Shows the server's programs, and returns what to run.
fn add_command(
    project: &ApprovedProject,
    spec: &ServerSpec<'_>,
    secrets: &ServerSecrets,
    toolchains: &mut Toolchains<'_>,
    policy: &mut Policy,
) -> Result<Vec<OsString>, Refusal> {
    let Some(command) = spec.command else {
        let declared = add_declared_command(project, spec.declared, toolchains, policy)?;
        return declared.ok_or_else(|| nothing_to_run(&spec.id.name));
    };
    for path in program_files(project, command) {
        if secrets.are_in_vault() {
            refuse_if_writable(project, &path)?;
        }
        toolchains.add_script(&path);
    }
    for directory in &spec.entry.code {
        toolchains.offer(directory);
    }
    Ok(command.to_vec())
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
pub(super) fn refuse_if_writable(project: &ApprovedProject, code: &Path) -> Result<(), Refusal> {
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
