//! The loop that follows a command: signals, stops, its deadline and its exit.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use confine::Recipient;
use nix::sys::signal::Signal;
use platform::{ReceivedSignal, Signals};
use records::Refusal;

use super::terminal::TerminalBridge;
use crate::command_handle::CommandHandle;
use crate::fd::{poll, readable};
use crate::outcome::{CommandOutcome, Interrupt, shell_status};
use crate::protocol::StateChange;
use crate::signals::{Scope, recipient_of, take_default_action};

/// How long a command that is out of time has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// Makes a sandboxed command behave as one job of the user's shell.
pub(super) struct Job<'a> {
    command: &'a CommandHandle,
    terminal: Option<TerminalBridge>,
    deadline: Option<Instant>,
    has_timed_out: bool,
    /// We were sent SIGTSTP, and will stop once the command has.
    is_stop_pending: bool,
    /// The user's terminal itself sent us SIGINT.
    interrupted_by_keyboard: bool,
}

impl<'a> Job<'a> {
    pub(super) fn new(
        command: &'a CommandHandle,
        terminal: Option<TerminalBridge>,
        timeout: Option<Duration>,
    ) -> Self {
        Self {
            command,
            terminal,
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            has_timed_out: false,
            is_stop_pending: false,
            interrupted_by_keyboard: false,
        }
    }

    pub(super) fn run(mut self, signals: &Signals) -> Result<CommandOutcome, Refusal> {
        if let Some(terminal) = &mut self.terminal {
            terminal.acquire_keyboard();
        }
        self.command.control.start()?;
        let status = self.wait_for_exit(signals).map_err(Refusal::io("follow the command"))?;

        let mut was_interrupt_relayed = false;
        if let Some(terminal) = self.terminal.take() {
            was_interrupt_relayed = terminal.was_interrupt_typed();
            terminal.finish(status);
        }

        let died_of_sigint = status.signal() == Some(Signal::SIGINT as i32);
        let outcome = if self.has_timed_out {
            CommandOutcome::TimedOut
        } else if died_of_sigint && was_interrupt_relayed {
            // The key went to the sandbox's terminal, so the rest of the user's job has not had it.
            CommandOutcome::Interrupted(Interrupt { scope: Scope::WholeJob })
        } else if died_of_sigint && self.interrupted_by_keyboard {
            CommandOutcome::Interrupted(Interrupt { scope: Scope::ThisProcess })
        } else {
            CommandOutcome::Exited(shell_status(status))
        };
        Ok(outcome)
    }

    fn wait_for_exit(&mut self, signals: &Signals) -> io::Result<ExitStatus> {
        loop {
            if let Some(terminal) = &mut self.terminal {
                terminal.acquire_keyboard();
            }
            let terminal = self.terminal.as_ref();
            let entries = [
                readable(signals),
                self.command.change_entry(),
                terminal.and_then(TerminalBridge::keyboard_entry),
                terminal.and_then(TerminalBridge::inner_entry),
                terminal.and_then(TerminalBridge::notice_entry),
            ];
            let [signal, change, keyboard, inner, notice] = poll(entries, self.poll_timeout())?;

            if !signal.is_empty() {
                while let Some(received) = signals.take()? {
                    self.forward(received);
                }
            }
            if let Some(terminal) = &mut self.terminal {
                terminal.relay(keyboard, inner);
                terminal.show_notices(notice);
            }
            if !change.is_empty() {
                match self.command.next_change() {
                    StateChange::Exited(status) => return Ok(ExitStatus::from_raw(status)),
                    StateChange::Stopped(signal) => self.stop_too(Signal::try_from(signal)?)?,
                }
            }
            if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                self.enforce_deadline();
            }
        }
    }

    fn poll_timeout(&self) -> Option<Duration> {
        let time_left =
            self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let recheck = self.terminal.as_ref().and_then(TerminalBridge::recheck_after);
        time_left.into_iter().chain(recheck).min()
    }

    fn forward(&mut self, received: ReceivedSignal) {
        let signal = received.signal;
        match signal {
            Signal::SIGINT if received.by_terminal => self.interrupted_by_keyboard = true,
            Signal::SIGTSTP => self.is_stop_pending = true,
            Signal::SIGCONT => {
                self.is_stop_pending = false;
                if let Some(terminal) = &mut self.terminal {
                    terminal.resume();
                }
            }
            Signal::SIGWINCH => {
                if let Some(terminal) = &self.terminal {
                    // The sandbox's terminal sends its own signal when its size changes.
                    terminal.copy_size();
                    return;
                }
            }
            _ => {}
        }
        self.command.control.signal(signal, recipient_of(signal));
    }

    /// Stops this process as `signal` has stopped the command, so that the user's shell takes over.
    /// When this process is continued, so is the command.
    fn stop_too(&mut self, signal: Signal) -> io::Result<()> {
        let was_asked_to_stop = std::mem::take(&mut self.is_stop_pending);
        let is_for_keyboard = matches!(signal, Signal::SIGTTIN | Signal::SIGTTOU);
        match &mut self.terminal {
            None if was_asked_to_stop => take_default_action(Signal::SIGTSTP, Scope::ThisProcess)?,
            None => return Ok(()),
            // The command started in the background of its terminal, and now asks for the keyboard.
            Some(terminal) if is_for_keyboard && !terminal.wants_keyboard() => {
                if !terminal.is_in_foreground() {
                    take_default_action(signal, Scope::ThisProcess)?;
                }
                terminal.give_keyboard_to_command();
            }
            Some(terminal) => {
                // Ctrl-Z stops the whole job, wrapper scripts included. The sandbox alone cannot.
                let scope =
                    if terminal.was_suspend_typed() { Scope::WholeJob } else { Scope::ThisProcess };
                terminal.suspend();
                take_default_action(Signal::SIGTSTP, scope)?;
                terminal.resume();
            }
        }
        self.command.control.signal(Signal::SIGCONT, Recipient::Group);
        Ok(())
    }

    /// Sends SIGTERM the first time, and kills the sandbox once the grace is over too.
    fn enforce_deadline(&mut self) {
        let control = &self.command.control;
        if self.has_timed_out {
            tracing::debug!("the command has outlasted its grace, and is killed");
            control.kill();
            self.deadline = None;
        } else {
            tracing::debug!("the command is out of time");
            self.has_timed_out = true;
            control.signal(Signal::SIGTERM, Recipient::Group);
            self.deadline = Instant::now().checked_add(GRACE);
        }
    }
}
