//! Moves lines between an editor and an agent, through a gate.
//!
//! Each peer has a thread that reads it and a thread that writes to it, so a peer that stops
//! reading holds up only the lines that are meant for it. No thread has a timer.

mod outbox;

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use mcp_guard::protocol::{LineReader, MAX_MESSAGE, ReadLine};
use mcp_guard::{PeerStreams, wait_for_events};
use rustix::event::{PollFd, PollFlags};

use self::outbox::Outbox;
use crate::gate::{Gate, Report};
use crate::message::Side;

/// Takes what the user is to know.
pub type Reporter = Box<dyn Fn(Report) + Send + Sync>;

/// Starts to relay. All four streams must block.
///
/// When the editor's output ends, the agent's input is closed. When the agent's output ends, all
/// that it said is delivered, and then every stream is closed.
pub fn start_relay(
    gate: Gate,
    editor: PeerStreams,
    agent: PeerStreams,
    reporter: Reporter,
) -> io::Result<()> {
    let relay = Arc::new(Relay {
        gate: Mutex::new(gate),
        to_editor: Outbox::default(),
        to_agent: Outbox::default(),
        reporter,
    });
    let started = start_threads(&relay, editor, agent);
    if started.is_err() {
        relay.to_editor.close();
        relay.to_agent.close();
    }
    started
}

fn start_threads(relay: &Arc<Relay>, editor: PeerStreams, agent: PeerStreams) -> io::Result<()> {
    let (agent_ended, agent_running) = io::pipe()?;
    let from_editor = EditorOutput { stream: editor.from.into(), agent_ended };

    spawn(relay, |relay| relay.to_editor.write_to(editor.to.into()))?;
    spawn(relay, |relay| relay.to_agent.write_to(agent.to.into()))?;
    spawn(relay, |relay| relay.read(Side::Editor, from_editor))?;
    spawn(relay, |relay| {
        relay.read(Side::Agent, File::from(agent.from));
        relay.to_agent.close();
        drop(agent_running);
    })
}

fn spawn(relay: &Arc<Relay>, work: impl FnOnce(&Relay) + Send + 'static) -> io::Result<()> {
    let relay = relay.clone();
    thread::Builder::new().name("acp".into()).spawn(move || work(&relay))?;
    Ok(())
}

struct Relay {
    gate: Mutex<Gate>,
    to_editor: Outbox,
    to_agent: Outbox,
    reporter: Reporter,
}

impl Relay {
    /// Relays the lines of `sender` until they end or nobody takes them.
    fn read(&self, sender: Side, stream: impl Read) {
        let gate = || self.gate.lock().unwrap_or_else(PoisonError::into_inner);
        let mut lines = LineReader::new(stream, MAX_MESSAGE);
        loop {
            let verdict = match lines.next_line() {
                ReadLine::Line(line) => gate().on_line(sender, line),
                ReadLine::TooLong { head, tail } => gate().on_long_line(sender, &head, &tail),
                ReadLine::End => break,
            };
            // A refusal is in the log before either peer can learn of it.
            for report in verdict.reports {
                (self.reporter)(report);
            }
            if let Some(line) = verdict.reply {
                self.outbox(sender).reply(line);
            }
            if let Some(line) = verdict.forward
                && self.outbox(sender.other()).forward(line).is_err()
            {
                break;
            }
        }
        tracing::debug!(%sender, "stopped reading a peer");
        self.outbox(sender.other()).close();
    }

    fn outbox(&self, receiver: Side) -> &Outbox {
        match receiver {
            Side::Editor => &self.to_editor,
            Side::Agent => &self.to_agent,
        }
    }
}

/// What the editor writes. It ends when the agent does, though the editor keeps it open.
struct EditorOutput {
    stream: File,
    /// Nothing is written to this pipe. Its other end is closed when the agent's output has ended.
    agent_ended: PipeReader,
}

impl Read for EditorOutput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut entries = [
            PollFd::new(&self.stream, PollFlags::IN),
            PollFd::new(&self.agent_ended, PollFlags::IN),
        ];
        wait_for_events(&mut entries, None);
        match entries.map(|entry| !entry.revents().is_empty()) {
            [_, true] => Ok(0),
            [true, false] => self.stream.read(buffer),
            [false, false] => Err(io::ErrorKind::Interrupted.into()),
        }
    }
}
