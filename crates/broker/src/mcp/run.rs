//! What `airlock mcp run` does: check the hash, then relay one server on this process's streams.

use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use config_layers::Name;
use host_context::HostContext;
use mcp_guard::{Ends, Reporter};
use pins_tofu::{PinFile, ServerId};
use records::{Code, Refusal};
use session_shim::{Client, EXEC_FLAG, Interrupts, SHIM_NAME, ServerLine, Shim};
use store::{Claim, PrivateDir};

use super::remote;
use super::server::Server;
use crate::assembly::{Assembly, Guarding};
use crate::network::{Announce, Wiring};
use crate::tools::sources;
use crate::{service, unsupported};
use mcp_manage::Record;
use mcp_manage::Subject;
use project::{ApprovedProject, Project, Selection};

/// What the client asked `mcp run` for.
#[derive(Debug)]
pub struct ServerRequest {
    /// Which config files count.
    pub selection: Selection,
    /// The server's name.
    pub name: Name,
    /// The hash of its command and policy, as the user approved them.
    pub hash: Option<String>,
    /// What it is.
    pub subject: Subject,
}

/// Relays the server until it or its client has gone, and returns the status to exit with.
pub fn run_server(
    caller: HostContext,
    request: &ServerRequest,
    reporter: &Reporter,
) -> Result<u8, Refusal> {
    let is_inside = caller.env.non_empty("AIRLOCK_SANDBOX").is_some();
    match Client::connect(&caller.env)
        .and_then(|session| session.open_server(request.name.as_str()))
    {
        Ok(Some(line)) => return through_session(caller, request, line, reporter),
        Err(refusal) if is_inside || refusal.code() != Code::SessionInvalid => return Err(refusal),
        _ => {}
    }
    service::shield_process()?;
    // It starts up while we decide, and before this process has fetched any secret.
    let is_local = !matches!(request.subject, Subject::Url { .. });
    let shim = is_local.then(|| Shim::spawn(&caller.binary(SHIM_NAME))).transpose()?;
    service::adjust_limits();
    let record = Record::load(&caller.app_dirs, request.name.as_str())?;
    // What `enable` wrapped is the user's own, and works whatever a project's files say.
    let selection = match request.selection {
        Selection::Discover if record.is_some() => &Selection::GlobalOnly,
        _ => &request.selection,
    };
    let project = Project::read(caller, selection)?;
    let id = mcp_manage::identify(request.name.as_str(), record.as_ref(), &project.bases().root);
    let project = project.approved_for_server(&request.name)?;
    mcp_manage::check_hash(
        &project,
        &request.name,
        &request.subject,
        request.hash.as_deref(),
        record.as_ref(),
    )?;
    unsupported::refuse(project.config())?;
    PinFile::of(&mcp_manage::pins_directory(&project.host().app_dirs), &id).read()?;
    match shim {
        Some(shim) => confined(project, request, (id, shim), reporter),
        None => remote::relay(project, request, id, reporter),
    }
}

fn confined(
    mut project: ApprovedProject,
    request: &ServerRequest,
    (id, shim): (ServerId, Shim),
    reporter: &Reporter,
) -> Result<u8, Refusal> {
    // Dropped last, so that a signal takes effect once everything has been cleared away.
    let interrupts;
    let has_extra_ca = !project.config().network.extra_ca.is_empty();
    let early = has_extra_ca.then(|| scratch(project.host())).transpose()?;
    let Assembly { common, hidden, toolchains, trust } =
        Assembly::decide(&project, early.as_ref().map(Claim::directory))?;
    let command =
        if let Subject::Command(words) = &request.subject { Some(&words[..]) } else { None };
    let surroundings = (&common, &toolchains, &trust);
    let server = Server::decide(
        &project,
        surroundings,
        id,
        project.config().mcp.get(&request.name),
        command,
    )?;
    drop(toolchains);
    let guarding = Guarding::for_each_sandbox(&project, &hidden, &**reporter)?;
    project.retain_secrets(|id| server.secrets().any(|used| used.id == *id));

    let scratch = match early {
        None if !project.config().secrets.is_empty() => Some(scratch(project.host())?),
        early => early,
    };
    let vault = match &scratch {
        Some(scratch) => sources::open(&project, scratch.directory())?,
        None => sources::Vault::open(Default::default())?,
    };
    vault.warnings().iter().for_each(|text| reporter(&format!("warning: {text}")));
    interrupts = Interrupts::watch()?;
    vault.keep_fresh()?;
    let (session, told) = (format!("mcp-{}", request.name), reporter.clone());
    let wiring =
        Wiring::start(&project, trust, vault, (session, Announce::Denials), move |text| {
            told(text)
        })?;
    server.serve((shim, &wiring), &guarding, own_streams()?, reporter, interrupts.as_fd())
}

/// The session relays. If it has no such server, this process starts it, in the agent's sandbox.
fn through_session(
    caller: HostContext,
    request: &ServerRequest,
    mut line: ServerLine,
    reporter: &Reporter,
) -> Result<u8, Refusal> {
    let Some((from, to)) = line.own_server.take() else { return line.follow() };
    let words = match &request.subject {
        Subject::Command(words) => words,
        Subject::Declared => return Err(nothing_to_run(request.name.as_str())),
        Subject::Url { .. } => {
            let project = Project::read(caller, &Selection::GlobalOnly)?
                .approved_for_server(&request.name)?;
            remote::connect(&project, request, None)?
                .0
                .serve(Ends { from, to }, reporter.clone())?;
            return line.follow();
        }
    };
    let mut command = Command::new(caller.binary(SHIM_NAME));
    let started =
        command.arg(EXEC_FLAG).args(words).process_group(0).stdin(from).stdout(to).spawn();
    drop(command);
    let server = started.map_err(Refusal::io("start the server"))?;
    let relayed = line.follow();
    let status = session_shim::end_group(server);
    relayed.map(|_| status)
}

pub(super) fn own_streams() -> Result<Ends, Refusal> {
    let copy = |fd: std::os::fd::BorrowedFd<'_>| -> Result<OwnedFd, _> {
        fd.try_clone_to_owned().map_err(Refusal::io("open the client's streams"))
    };
    Ok(Ends { from: copy(rustix::stdio::stdin())?, to: copy(rustix::stdio::stdout())? })
}

/// A directory for secrets' commands, and for certificates.
pub(super) fn scratch(caller: &HostContext) -> Result<Claim, Refusal> {
    let all = PrivateDir::create(&caller.app_dirs.data)?.create_child("tmp")?;
    let claimed = all.claim(&store::random_name()?, |_| Ok(()))?;
    claimed
        .map(|(claim, ())| claim)
        .ok_or("its name is taken")
        .map_err(Refusal::io("create a directory"))
}

pub(super) fn nothing_to_run(name: &str) -> Refusal {
    let remedy = format!(
        "Give its command after `--`, or `--url`, or declare `command` under [mcp.{name}]."
    );
    Refusal::new(Code::Usage, format!("no command is declared for {name}"), remedy)
}
