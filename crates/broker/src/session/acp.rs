//! Puts the filter for the Agent Client Protocol between an editor and the agent's streams.
//!
//! `acp-guard` is the filter. This module sees to it that the agent has no way around it.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader};
use std::mem;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;

use acp_guard::{Gate, Report, SessionServers};
use mcp_guard::{PeerStreams, Reporter};
use records::{Code, Refusal};
use session_shim::{Launch, Stream};

use crate::control::{AGENT_SOCKET, SessionDir};
use crate::egress::SessionServices;
use crate::steering::RunningAgent;
use crate::workloads::mcp::{DuplexPipe, Servers};

/// The variables with which `airlock mcp run` finds its session.
const SESSION_VARIABLES: [&str; 3] = ["AIRLOCK_ADDR", "AIRLOCK_SANDBOX", "AIRLOCK_SESSION"];

/// The session's ends of the editor's and the agent's streams.
pub(super) struct AcpRelay {
    editor: PeerStreams,
    agent: PeerStreams,
    /// The agent's standard error, if that would otherwise have been a terminal.
    agent_log: Option<PipeReader>,
    session_variables: Vec<(String, String)>,
}

impl AcpRelay {
    /// Takes the standard input and output out of `streams`, and puts its own pipes in their place.
    pub(super) fn insert(
        streams: &mut [Stream; 3],
        launch: &Launch,
        session_dir: &SessionDir,
    ) -> Result<Self, Refusal> {
        let [input, output, errors] = streams;
        check_streams(output, errors)?;

        let pipes = DuplexPipe::open()?;
        let editor = PeerStreams {
            from: into_descriptor(mem::replace(input, Stream::Pipe(pipes.peer_input)))?,
            to: into_descriptor(mem::replace(output, Stream::Pipe(pipes.peer_output)))?,
        };

        // The editor may be running on that terminal. With one of its own, the agent could ask for
        // the keyboard, or have the terminal type its reply to a query into the editor.
        let mut agent_log = None;
        if io::stderr().is_terminal() {
            let (reader, writer) = io::pipe().map_err(Refusal::io("open a pipe"))?;
            *errors = Stream::Pipe(writer.into());
            agent_log = Some(reader);
        }
        let session_variables = session_variables(launch, session_dir);
        Ok(Self { editor, agent: pipes.relay, agent_log, session_variables })
    }

    /// Starts to relay. The threads end when the streams do.
    pub(super) fn start(
        self,
        running: &Arc<RunningAgent>,
        servers: &Servers,
    ) -> Result<(), Refusal> {
        let services = &running.parts.services;
        if let Some(log) = self.agent_log {
            show_agent_log(log, &self.editor, services.clone())
                .map_err(Refusal::io("relay the agent's standard error"))?;
        }

        // The relay's threads must not keep the session's ports open.
        let running = Arc::downgrade(running);
        let reaches_host_port =
            move |port| running.upgrade().is_some_and(|running| running.reaches_host_port(port));
        let gate = Gate::new(SessionServers {
            names: servers.names().cloned().collect(),
            variables: self.session_variables,
            reaches_host_port: Box::new(reaches_host_port),
        });
        let services = services.clone();
        let reporter = Box::new(move |report| match report {
            Report::Refused(refusal) => services.log.record_refusal(&refusal),
            Report::Notice(line) => services.tell_user(&line),
        });
        acp_guard::start_relay(gate, self.editor, self.agent, reporter)
            .map_err(Refusal::io("start the editor's relay"))
    }
}

/// Refuses streams that no editor would give, and that would let bytes past the filter.
fn check_streams(output: &Stream, errors: &Stream) -> Result<(), Refusal> {
    if io::stdin().is_terminal() || io::stdout().is_terminal() {
        return Err(Refusal::new(
            Code::Usage,
            "`--acp` serves an editor, but standard input or output is a terminal",
            "Put this command in your editor's settings, or leave out `--acp`.",
        ));
    }
    // It is not enough to give the agent another pipe, since Airlock's own warnings quote the agent.
    if let (Stream::Pipe(output), Stream::Pipe(errors)) = (output, errors)
        && identity(output)? == identity(errors)?
    {
        return Err(Refusal::new(
            Code::Usage,
            "with `--acp`, standard error must not be standard output, which the editor obeys",
            "Leave out `2>&1`, or send standard error to a file.",
        ));
    }
    Ok(())
}

fn identity(pipe: &OwnedFd) -> Result<(u64, u64), Refusal> {
    let stat = rustix::fs::fstat(pipe).map_err(Refusal::io("examine a pipe"))?;
    Ok(platform::identity(&stat))
}

/// The descriptor behind a stream that is no terminal.
fn into_descriptor(stream: Stream) -> Result<OwnedFd, Refusal> {
    if let Stream::Pipe(pipe) = stream {
        return Ok(pipe);
    }
    let null = File::options().read(true).write(true).open("/dev/null");
    Ok(null.map_err(Refusal::io("open /dev/null"))?.into())
}

/// The values that [`SESSION_VARIABLES`] must have inside the sandbox.
fn session_variables(launch: &Launch, session_dir: &SessionDir) -> Vec<(String, String)> {
    let mut env = launch.env.clone();
    if !launch.policy.chosen_backend().has_mounts() {
        env.set("AIRLOCK_ADDR", session_dir.path_of(AGENT_SOCKET));
    }
    let mut variables = Vec::new();
    for name in SESSION_VARIABLES {
        if let Some(value) = env.get(name).and_then(|value| value.to_str()) {
            variables.push((name.to_owned(), value.to_owned()));
        }
    }
    variables
}

/// Shows the user each line of the agent's standard error, escaped.
fn show_agent_log(
    log: PipeReader,
    editor: &PeerStreams,
    services: Arc<SessionServices>,
) -> io::Result<()> {
    // The session waits for this pipe to close, and so for the agent's last line.
    let output = editor.to.try_clone()?;
    let reporter: Reporter =
        Arc::new(move |line| services.tell_user(&format!("the agent printed: {line}")));
    thread::Builder::new().name("acp log".into()).spawn(move || {
        mcp_guard::relay_stderr(log, None, &reporter);
        drop(output);
    })?;
    Ok(())
}
