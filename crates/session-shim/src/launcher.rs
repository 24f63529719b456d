//! The shim's side: builds one sandbox, and serves the session until that hangs up.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use confine::{Child, Command, Event, Facts, Plan, Stdio, Survey};
use diagnostics::Verbosity;
use platform::{PathWatcher, Wakeup};
use records::{Code, Refusal, SHIM_NAME, VERSION};
use rustix::event::PollFlags;

use crate::after_kill::KillHandler;
use crate::channel::{Channel, decode};
use crate::fd::{is_readable_within, poll, readable};
use crate::jobs::JobWatch;
use crate::join::JOIN_FLAG;
use crate::orphans::Orphans;
use crate::protocol::{
    Handshake, JobPosition, Request, SandboxSpec, Setup, StateChange, StateReport, StreamKind,
};
use crate::refusals::refusal_for;
use crate::relocate;
use crate::requests::{RequestServer, reply};

/// How soon a file is mounted over again, after the host has removed it and made it anew.
const REMOUNT_DELAY: Duration = Duration::from_millis(100);

/// Serves the session on standard input. When this returns, the sandbox is gone.
pub fn serve() -> Result<(), Refusal> {
    let stdin = io::stdin();
    if rustix::net::sockopt::socket_type(&stdin).is_err() {
        let cause = "airlock-shim is started by Airlock itself";
        return Err(Refusal::new(Code::Usage, cause, "Use `airlock run`."));
    }
    // Leave the user's job, so that whatever kills the session leaves us to clean up after it.
    rustix::process::setsid().map_err(Refusal::io("leave the caller's session"))?;
    let socket = stdin.as_fd().try_clone_to_owned().map_err(Refusal::io("reach the session"))?;

    let mut kill_handlers = Vec::new();
    let served = serve_session(&Channel::new(socket.into()), &mut kill_handlers);
    if !kill_handlers.is_empty() {
        // Standard input is the same socket. A session that awaits a reply must see it close.
        if let Err(error) = rustix::net::shutdown(&stdin, rustix::net::Shutdown::Both) {
            tracing::debug!(%error, "could not close the socket to the session");
        }
        KillHandler::wait_for_all(kill_handlers)
            .map_err(Refusal::io("check the project after a kill"))?;
    }

    let Err(error) = served else { return Ok(()) };
    match error.downcast::<confine::Error>() {
        Ok(error) => Err(Refusal::new(
            Code::ConfineUnavailable,
            refusal_for(error).cause(),
            "The sandbox was killed, so that it has no more than it was promised. Start it again.",
        )),
        // Any other error means that the session is gone, and there is nobody left to tell.
        Err(error) => {
            tracing::trace!(%error, "the session has hung up");
            Ok(())
        }
    }
}

/// Takes the session's messages in the order that `protocol` describes. An error of `confine`'s is
/// returned inside the `io::Error`.
fn serve_session(requests: &Channel, kill_handlers: &mut Vec<KillHandler>) -> io::Result<()> {
    let (handshake, _) = requests.receive_encoded()?;
    // Another release's handshake may have other fields, so the version is read by itself first.
    let version: String = decode(&handshake)?;
    if version != VERSION {
        let cause = format!("airlock is version {version}, and airlock-shim is {VERSION}");
        let remedy = "Install all three programs again, together.";
        return reply(requests, Err(Refusal::new(Code::ConfineUnavailable, cause, remedy)));
    }
    if let Err(refusal) = start_diagnostics(&decode(&handshake)?) {
        return reply(requests, Err(refusal));
    }

    let survey = survey_if_idle(requests)?;
    let (spec, fds) = loop {
        let (message, fds) = requests.receive()?;
        match message {
            Setup::RunIfKilled(command) => kill_handlers.push(KillHandler::new(command, fds)?),
            Setup::Build(spec) => break (*spec, fds),
        }
    };
    let mut fds = fds.into_iter();
    let changes = Channel::new(fds.next().ok_or(io::ErrorKind::InvalidData)?.into());

    // Only a backend with mounts has a PID namespace, which dies with init. The orphans are declared
    // before the child, so that they are killed after it.
    let orphans = if spec.policy.chosen_backend().has_mounts() { None } else { Orphans::adopt() };
    let jobs = JobWatch::new(inode_of_input(&spec, fds.as_slice()));
    let mut child = match build(spec, fds, survey) {
        Ok(child) => child,
        Err(refusal) => return reply(requests, Err(refusal)),
    };
    reply(requests, Ok(Vec::from_iter(child.take_terminal())))?;
    // The sandbox has inherited the user's own limit by now. We need more, because the seccomp
    // supervisor holds a descriptor for each listener.
    platform::raise_descriptor_limit();

    let mut server = RequestServer::new(requests, kill_handlers);
    supervise(&mut child, orphans.as_ref(), jobs, &mut server, &changes)
}

/// The inode of the command's standard input, if that is the first of `pipes`.
fn inode_of_input(spec: &SandboxSpec, pipes: &[OwnedFd]) -> Option<u64> {
    let [StreamKind::Pipe, ..] = spec.streams else { return None };
    Some(rustix::fs::fstat(pipes.first()?).ok()?.st_ino)
}

/// The shim shares the session's standard error, so its lines go there and nowhere else.
fn start_diagnostics(handshake: &Handshake) -> Result<(), Refusal> {
    if let Some(filter) = &handshake.log_filter {
        diagnostics::init(SHIM_NAME, Verbosity::Diagnostics(filter.parse()?));
    }
    Ok(())
}

/// Examines the host now, if the session is still working out its policy. Otherwise, or if this
/// fails, [`build`] does it, and reports any error.
fn survey_if_idle(requests: &Channel) -> io::Result<Option<Survey>> {
    if is_readable_within(requests, Duration::ZERO)? {
        return Ok(None);
    }
    match Survey::take() {
        Ok(survey) => Ok(Some(survey)),
        Err(error) => {
            tracing::debug!(%error, "could not examine the host ahead of time");
            Ok(None)
        }
    }
}

/// Builds the sandbox. Its command waits for [`Request::Start`].
fn build(
    spec: SandboxSpec,
    mut pipes: impl Iterator<Item = OwnedFd>,
    survey: Option<Survey>,
) -> Result<Child, Refusal> {
    let _phase = tracing::debug_span!("plan and build the sandbox").entered();
    if spec.holds_secrets {
        platform::forbid_core_dumps().map_err(Refusal::io("turn off core dumps"))?;
    }

    // No stream is ever `Stdio::Inherit`, so the sandbox cannot reach the shim's standard error.
    let [stdin, stdout, stderr] = spec.streams.map(|kind| stdio_for(kind, &mut pipes));
    let mut command = Command::new("");
    command.current_dir(&spec.directory).stdio(stdin?, stdout?, stderr?);
    if spec.job_position == JobPosition::Background {
        command.in_background();
    }
    if spec.reports_jobs {
        command.report_leftovers();
    }

    let facts = Facts::gather_after(&spec.policy, survey).map_err(refusal_for)?;
    let plan = Plan::new(&spec.policy, &facts).map_err(refusal_for)?;
    plan.prepare_with(command, |command, locate| complete_command(command, &spec, locate))
        .map_err(refusal_for)
}

fn stdio_for(
    kind: StreamKind,
    pipes: &mut impl Iterator<Item = OwnedFd>,
) -> Result<Stdio, Refusal> {
    match kind {
        StreamKind::Null => Ok(Stdio::Null),
        StreamKind::Terminal => Ok(Stdio::Terminal),
        StreamKind::Pipe => match pipes.next() {
            Some(pipe) => Ok(Stdio::Fd(pipe)),
            // The kernel drops the descriptors that a receiver has no room for.
            None => Err(Refusal::io("receive a stream")("too many open files")),
        },
    }
}

/// Sets the program, arguments and environment, once `locate` can say where each path has been put.
fn complete_command(command: &mut Command, spec: &SandboxSpec, locate: &dyn Fn(&Path) -> PathBuf) {
    command.program(relocate::argument(&spec.program, locate));
    command.args(spec.args.iter().map(|argument| relocate::argument(argument, locate)));
    if let Some(shim) = &spec.joiner {
        command.allow_joining([relocate::argument(shim, locate), JOIN_FLAG.into()]);
    }
    let tmp = locate(Path::new("/tmp"));
    if tmp != Path::new("/tmp") {
        // zsh keeps its here-documents there, and ignores `TMPDIR`.
        command.env("TMPPREFIX", tmp.join("zsh"));
        command.env("TMPDIR", tmp);
    }
    for (name, value) in &spec.env {
        command.env(name, relocate::value(value, locate));
    }
}

/// Answers requests, reports the command's state, and keeps the sandbox's mounts in place, until
/// the session hangs up.
fn supervise(
    child: &mut Child,
    orphans: Option<&Orphans>,
    mut jobs: JobWatch,
    server: &mut RequestServer<'_>,
    changes: &Channel,
) -> io::Result<()> {
    let requests = server.requests;
    let mut is_running = true;
    let mut mount_points = PathWatcher::new(child.covered(), REMOUNT_DELAY);
    let mount_table = child.mount_table().map_err(io::Error::other)?;
    loop {
        let mut child_entry = None;
        let mut table_entry = None;
        if is_running {
            child_entry = readable(&*child);
            table_entry = mount_table.as_ref().map(|table| (table.as_fd(), PollFlags::PRI));
        }
        let points_entry = mount_points.descriptor().map(|fd| (fd, PollFlags::IN));
        // The session never writes to `changes`, so that is readable only once it has gone.
        let entries =
            [readable(requests), readable(changes), child_entry, table_entry, points_entry];
        let timeout = mount_points.timeout().into_iter().chain(jobs.timeout()).min();
        let [request, hang_up, child_event, table_change, points_change] = poll(entries, timeout)?;
        jobs.end_if_due(child).map_err(io::Error::other)?;

        let has_table_changed = !table_change.is_empty();
        let is_check_due = mount_points.is_due(Wakeup::from_poll(points_change));
        if is_running && (is_check_due || has_table_changed) {
            // If this fails the sandbox dies, rather than go on with more access than it was given.
            child.restore_covers(has_table_changed).map_err(io::Error::other)?;
        }

        if !hang_up.is_empty() {
            return Ok(());
        } else if !child_event.is_empty() {
            match child.next_event().map_err(io::Error::other)? {
                Event::Stopped(signal) => {
                    tracing::debug!(signal, "the command has stopped");
                    let change = StateChange::Stopped(signal);
                    changes.send(&StateReport { change, ended_jobs: Vec::new() }, &[])?;
                }
                Event::Outlived => jobs.start(child).map_err(io::Error::other)?,
                Event::Left(id, status) => server.report_exit_of(id, status),
                Event::Exited(status) => {
                    is_running = false;
                    server.forget_joined();
                    if let Some(orphans) = orphans {
                        orphans.kill_all();
                    }
                    let change = StateChange::Exited(status.into_raw());
                    changes.send(&StateReport { change, ended_jobs: jobs.finish() }, &[])?;
                }
                _ => {}
            }
        } else if !request.is_empty() {
            let (request, fds) = requests.receive()?;
            let is_widening = matches!(request, Request::Widen(_));
            server.serve(request, fds, child)?;
            if is_widening {
                mount_points = PathWatcher::new(child.covered(), REMOUNT_DELAY);
            }
        }
    }
}
