//! `airlock mcp run`: checks a server's hash, and relays that server on this process's streams.

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use config_layers::{EnvValue, Name};
use host_context::HostContext;
use mcp_guard::{PeerStreams, Relay, Reporter};
use mcp_manage::{ServerTarget, WrapRecord};
use pins_tofu::{PinFile, ServerId};
use project::{ApprovedProject, Project, Selection};
use records::{Code, Refusal};
use session_shim::{Client, EXEC_FLAG, Interrupts, RelayedServer, SHIM_NAME, Shim};
use store::ClaimedDir;

use crate::egress::{Announce, ServicesSpec, SessionServices};
use crate::guard::WorkloadGuards;
use crate::policy::refuse_unsupported_settings;
use crate::secrets::{Vault, adjust_limits, open_vault, shield_process};
use crate::workloads::mcp::{
    DuplexPipe, PreparedRemote, RemoteSpec, Server, ServerRun, ServerSpec, mask_for,
    nothing_to_run, relay_settings,
};
use crate::workloads::{Assembly, claim_scratch_directory};

/// What the client asked `mcp run` for.
#[derive(Debug)]
pub struct ServerRequest {
    /// Which config files count.
    pub selection: Selection,
    /// The server's name.
    pub name: Name,
    /// The hash of its command and policy, as the user approved them.
    pub hash: Option<String>,
    /// Its command or its URL.
    pub subject: ServerTarget,
}

/// A server whose config is approved, and whose hash and pins have been checked.
struct CheckedServer {
    project: ApprovedProject,
    id: ServerId,
}

/// Relays the server until it or its client has gone, and returns the status to exit with.
///
/// `reporter` is given the server's standard error, and what the user must not miss. `warn` is given
/// the warnings that every start repeats.
pub fn run_server(
    host: HostContext,
    request: &ServerRequest,
    reporter: &Reporter,
    warn: &dyn Fn(&str),
) -> Result<u8, Refusal> {
    if let Some(connection) = open_in_session(&host, &request.name)? {
        return relay_through_session(host, request, connection, reporter);
    }

    shield_process()?;
    if let ServerTarget::Url { url, headers } = &request.subject {
        adjust_limits();
        return relay_remote(check(host, request)?, &request.name, url, headers, reporter);
    }
    // As in `launch.rs`, the shim starts before any secret is fetched, and before our limits change.
    let shim = Shim::spawn(&host.binary(SHIM_NAME))?;
    adjust_limits();
    relay_local(check(host, request)?, request, shim, reporter, warn)
}

/// Asks the session around this process, if there is one, to relay the server.
fn open_in_session(host: &HostContext, name: &Name) -> Result<Option<RelayedServer>, Refusal> {
    let is_in_sandbox = host.env.non_empty("AIRLOCK_SANDBOX").is_some();
    match Client::connect(&host.env).and_then(|session| session.open_server(name.as_str())) {
        // Outside a sandbox, having no session is normal. Inside, this process cannot build another.
        Err(refusal) if refusal.code() == Code::SessionInvalid && !is_in_sandbox => Ok(None),
        opened => opened,
    }
}

fn check(host: HostContext, request: &ServerRequest) -> Result<CheckedServer, Refusal> {
    let name = &request.name;
    let record = WrapRecord::load(&host.app_dirs, name.as_str())?;
    // What `enable` wrapped is the user's own, and works whatever a project's files say.
    let selection = match request.selection {
        Selection::Discover if record.is_some() => &Selection::GlobalOnly,
        _ => &request.selection,
    };
    let project = Project::read(host, selection)?;
    let id = mcp_manage::server_id(name.as_str(), record.as_ref(), &project.bases().root);
    let project = project.approved_for_server(name)?;

    let hash = request.hash.as_deref();
    mcp_manage::check_hash(&project, name, &request.subject, hash, record.as_ref())?;
    refuse_unsupported_settings(project.config())?;
    // Pins that cannot be read refuse the start, before anything runs.
    PinFile::of(&mcp_manage::pins_directory(&project.host().app_dirs), &id).read()?;
    Ok(CheckedServer { project, id })
}

/// Runs a local server in a sandbox. The steps are those of `launch.rs`, less the agent's sandbox.
fn relay_local(
    checked: CheckedServer,
    request: &ServerRequest,
    shim: Shim,
    reporter: &Reporter,
    warn: &dyn Fn(&str),
) -> Result<u8, Refusal> {
    // This is declared first so that it is dropped last. A signal then takes effect only after
    // everything else has been cleaned up.
    let interrupts;
    let CheckedServer { mut project, id } = checked;

    // A directory is made only if certificates or secrets need one.
    let mut scratch = None;
    if !project.config().network.extra_ca.is_empty() {
        scratch = Some(claim_scratch_directory(&project.host().app_dirs)?);
    }
    let assembly = Assembly::plan(&project, scratch.as_ref().map(ClaimedDir::directory))?;
    let declared = project.config().mcp.get(&request.name);
    let command = match &request.subject {
        ServerTarget::Command(command) => Some(command.as_slice()),
        ServerTarget::Declared | ServerTarget::Url { .. } => None,
    };
    let server =
        Server::plan(&assembly, &assembly.base.policy, ServerSpec::new(id, declared, command))?;
    let Assembly { base, ca_bundles, upstream_proxies, .. } = assembly;
    let guards = WorkloadGuards::per_sandbox(&project, &base.hidden, &**reporter)?;

    // Only this server's own secrets are fetched.
    project.retain_secrets(|id| server.uses_secret(id));
    if scratch.is_none() && !project.config().secrets.is_empty() {
        scratch = Some(claim_scratch_directory(&project.host().app_dirs)?);
    }
    let vault = match &scratch {
        Some(scratch) => open_vault(&project, scratch.directory())?,
        None => Vault::open(Default::default())?,
    };
    for warning in vault.warnings() {
        warn(&warning);
    }

    // Signals are blocked before any thread starts, because threads inherit the mask.
    interrupts = Interrupts::watch()?;
    vault.start_refreshing()?;
    let services = SessionServices::start(
        &project,
        ServicesSpec {
            session_id: format!("mcp-{}", request.name),
            vault,
            ca_bundles,
            upstream_proxies,
            kill_watch: None,
            announce: Announce::HeldAndDenied,
            warn: reporter.clone(),
            // It has no control socket, so it never holds anything for the user.
            notify: Arc::new(|_| {}),
        },
    )?;
    let status = server.serve(ServerRun {
        shim,
        services: &services,
        guards: &guards,
        client: own_streams()?,
        reporter,
        stop: interrupts.as_fd(),
    });
    if let Some(failure) = services.log.failure() {
        reporter(&format!("warning: {failure}"));
    }
    status
}

/// Relays a server at a URL. There is no sandbox, since none of its code runs here.
fn relay_remote(
    checked: CheckedServer,
    name: &Name,
    url: &str,
    headers: &[String],
    reporter: &Reporter,
) -> Result<u8, Refusal> {
    let CheckedServer { mut project, id } = checked;

    // Only this server's own secrets are fetched.
    let mut used_secrets = Vec::new();
    for variable in project.config().mcp.values().flat_map(|server| server.value.env.values()) {
        if let EnvValue::Secret(secret) = variable {
            used_secrets.push(secret.id.clone());
        }
    }
    project.retain_secrets(|id| used_secrets.contains(id));
    let app_dirs = &project.host().app_dirs;
    let vault = open_vault(&project, claim_scratch_directory(app_dirs)?.directory())?;
    let spec = RemoteSpec { project: &project, name, url, headers, vault: Some(&vault) };
    let PreparedRemote { remote, header_secrets } = spec.prepare()?;

    let interrupts = Interrupts::watch()?;
    let pipe = DuplexPipe::open()?;
    remote.serve(PeerStreams { from: pipe.peer_input, to: pipe.peer_output }, reporter.clone())?;
    let vault = if used_secrets.is_empty() { None } else { Some(vault) };
    let mask = mask_for(vault, &header_secrets);
    let settings =
        relay_settings(&mcp_manage::pins_directory(app_dirs), id, mask, reporter.clone());

    let relay = Relay::start(settings, own_streams()?, pipe.relay)?;
    let ended = relay.wait(interrupts.as_fd());
    relay.finish(ended, "the connection was closed");
    Ok(0)
}

/// Has the session relay. If that declares no such server, this process starts the server, which is
/// then in the agent's own sandbox.
fn relay_through_session(
    host: HostContext,
    request: &ServerRequest,
    mut connection: RelayedServer,
    reporter: &Reporter,
) -> Result<u8, Refusal> {
    let Some(stdio) = connection.own_server.take() else { return connection.wait() };
    let server_streams = PeerStreams { from: stdio.input, to: stdio.output };
    match &request.subject {
        ServerTarget::Declared => Err(nothing_to_run(request.name.as_str())),
        ServerTarget::Url { url, headers } => {
            let name = &request.name;
            let project = Project::read(host, &Selection::GlobalOnly)?.approved_for_server(name)?;
            let spec = RemoteSpec { project: &project, name, url, headers, vault: None };
            spec.prepare()?.remote.serve(server_streams, reporter.clone())?;
            connection.wait()
        }
        ServerTarget::Command(command) => {
            let server = spawn_in_own_group(&host, command, server_streams)?;
            let relayed = connection.wait();
            let status = session_shim::end_group(server);
            relayed?;
            Ok(status)
        }
    }
}

/// This process keeps no copy of `streams`, so the relay sees them close when the server exits.
fn spawn_in_own_group(
    host: &HostContext,
    command: &[OsString],
    streams: PeerStreams,
) -> Result<std::process::Child, Refusal> {
    let mut shim = Command::new(host.binary(SHIM_NAME));
    shim.arg(EXEC_FLAG).args(command).process_group(0).stdin(streams.from).stdout(streams.to);
    shim.spawn().map_err(Refusal::io("start the server"))
}

/// This process's standard input and output, which lead to the client.
fn own_streams() -> Result<PeerStreams, Refusal> {
    let duplicate = |stream: BorrowedFd<'_>| {
        stream.try_clone_to_owned().map_err(Refusal::io("open the client's streams"))
    };
    Ok(PeerStreams {
        from: duplicate(rustix::stdio::stdin())?,
        to: duplicate(rustix::stdio::stdout())?,
    })
}
