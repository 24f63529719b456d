//! Joins the user's terminal to the sandbox's own. The sandbox never holds the user's.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use confine::Recipient;
use nix::sys::signal::Signal;
use records::StreamFilter;
use rustix::event::PollFlags;
use rustix::fs::FileType;
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios};

use super::modes::ScreenModes;
use super::notices::{Notices, Screen};
use crate::clipboard::{OutputFilter, ReplyFilter, TerminalFilter};
use crate::control::SandboxControl;
use crate::fd::{PollEntry, file_type, is_same_file, poll, readable, write_all};
use crate::protocol::Request;

/// The most that is read at a time, and that is kept of keys which the sandbox has not taken.
const CHUNK: usize = 16 * 1024;
/// The most chunks of output that are shown before a stop or an exit. Without a bound, a process
/// inside that goes on writing could keep us there.
const MAX_DRAINED_CHUNKS: usize = 1024;
/// How often to look whether we are in the foreground. A shell sends no signal when it brings a
/// running job there.
const FOREGROUND_RECHECK: Duration = Duration::from_millis(200);

/// The terminal that this process was started on.
#[derive(Debug)]
pub(super) struct UserTerminal {
    keyboard: BorrowedFd<'static>,
    screen: BorrowedFd<'static>,
    /// Whether the keyboard is plainly the command's. In a pipeline it may be a pager's, so there
    /// the command gets it only when it first asks.
    pub(super) is_interactive: bool,
}

impl UserTerminal {
    /// The terminal behind any of this process's standard streams.
    pub(super) fn find() -> Option<Self> {
        let screen = [stdout(), stderr(), stdin()].into_iter().find(|fd| termios::isatty(fd))?;
        let mut terminal = Self { keyboard: screen, screen, is_interactive: false };
        if terminal.is_behind(stdin()) {
            let is_piped = matches!(file_type(stdout()), Ok(FileType::Fifo | FileType::Socket));
            terminal.keyboard = stdin();
            terminal.is_interactive = !is_piped;
        }
        Some(terminal)
    }

    /// Whether `fd` leads to this terminal.
    pub(super) fn is_behind(&self, fd: BorrowedFd<'_>) -> bool {
        if !termios::isatty(fd) {
            return false;
        }
        if is_same_file(fd, self.screen) == Ok(true) {
            return true;
        }
        // `/dev/tty` is another file for the same terminal, which controls the same session.
        termios::tcgetsid(fd).is_ok_and(|session| termios::tcgetsid(self.screen) == Ok(session))
    }

    fn apply_settings(&self, when: OptionalActions, settings: &Termios) {
        if let Err(error) = termios::tcsetattr(self.keyboard, when, settings) {
            tracing::debug!(%error, "could not change the terminal's settings");
        }
    }

    /// If the screen is gone the output is dropped, so that the command is not held up.
    fn write(&self, output: &[u8]) {
        #[expect(
            clippy::let_underscore_must_use,
            reason = "a log line would go to the same screen"
        )]
        let _ = write_all(self.screen, output);
    }

    /// Whether the terminal puts a carriage return before each line feed, as it does unless it is raw.
    fn adds_carriage_returns(&self) -> bool {
        let modes = OutputModes::OPOST | OutputModes::ONLCR;
        termios::tcgetattr(self.screen).is_ok_and(|now| now.output_modes.contains(modes))
    }
}

/// Relays keys to the sandbox's terminal, and its output back. Dropping it restores the settings of
/// the user's terminal.
pub(super) struct TerminalBridge {
    user: UserTerminal,
    /// The controlling side of the sandbox's terminal.
    inner: OwnedFd,
    control: SandboxControl,
    /// Whether the command is to have the keyboard.
    wants_keyboard: bool,
    /// The user's settings, while we have the terminal raw.
    saved_settings: Option<Termios>,
    is_keyboard_open: bool,
    is_inner_open: bool,
    /// Keys that the inner terminal has had no room for yet.
    queued_keys: Vec<u8>,
    /// The keys that were read last.
    latest_keys: Vec<u8>,
    modes: ScreenModes,
    output_filter: Option<OutputFilter>,
    reply_filter: Option<ReplyFilter>,
    pub(super) notices: Option<Notices>,
}

impl TerminalBridge {
    pub(super) fn new(
        user: UserTerminal,
        inner: OwnedFd,
        control: SandboxControl,
        filter: TerminalFilter,
    ) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&inner, true)?;
        let is_filtered = filter == TerminalFilter::On;
        let bridge = Self {
            wants_keyboard: user.is_interactive,
            user,
            inner,
            control,
            saved_settings: None,
            is_keyboard_open: true,
            is_inner_open: true,
            queued_keys: Vec::new(),
            latest_keys: Vec::new(),
            modes: ScreenModes::default(),
            output_filter: is_filtered.then(OutputFilter::default),
            reply_filter: is_filtered.then(ReplyFilter::default),
            notices: None,
        };
        // Unless the keyboard is ours, its settings may be those of a line editor or a pager.
        if bridge.wants_keyboard && bridge.is_in_foreground() {
            let settings = termios::tcgetattr(bridge.user.keyboard)?;
            termios::tcsetattr(&bridge.inner, OptionalActions::Now, &settings)?;
        }
        bridge.copy_size();
        Ok(bridge)
    }

    pub(super) fn wants_keyboard(&self) -> bool {
        self.wants_keyboard
    }

    pub(super) fn is_in_foreground(&self) -> bool {
        match termios::tcgetpgrp(self.user.keyboard) {
            Ok(group) => group == rustix::process::getpgrp(),
            // A terminal that does not control us has no background.
            Err(_) => true,
        }
    }

    pub(super) fn copy_size(&self) {
        let copied = termios::tcgetwinsize(self.user.screen)
            .and_then(|size| termios::tcsetwinsize(&self.inner, size));
        if let Err(error) = copied {
            tracing::debug!(%error, "could not copy the terminal's size");
        }
    }

    /// Gives the keyboard to a command that started without it.
    pub(super) fn give_keyboard_to_command(&mut self) {
        self.wants_keyboard = true;
        self.control.notify(&Request::BringToForeground, &[]);
        self.acquire_keyboard();
    }

    /// Makes the user's terminal raw, if the command is waiting for it and it is ours to take.
    pub(super) fn acquire_keyboard(&mut self) {
        if !self.is_waiting_for_keyboard() || !self.is_in_foreground() {
            return;
        }
        let settings = match termios::tcgetattr(self.user.keyboard) {
            Ok(settings) => settings,
            Err(error) => {
                tracing::debug!(%error, "the keyboard is gone");
                self.is_keyboard_open = false;
                return;
            }
        };
        // The shim must have the settings before they change, in case this process is killed.
        self.control.notify(&Request::GuardTerminal, &[self.user.keyboard]);
        self.read_lines_typed_ahead(&settings);
        self.make_raw(&settings);
        self.saved_settings = Some(settings);
        self.copy_size();
    }

    /// Gives the terminal back before this process stops.
    pub(super) fn suspend(&mut self) {
        self.drain_output();
        self.release_keyboard();
        self.latest_keys.clear();
    }

    /// Sets the terminal up again, since whoever had it while we were stopped has changed it.
    pub(super) fn resume(&mut self) {
        match &self.saved_settings {
            Some(settings) if self.is_in_foreground() => self.make_raw(settings),
            Some(_) => self.release_keyboard(),
            None => self.acquire_keyboard(),
        }
        self.copy_size();
    }

    /// Shows the last output of a command that has ended with `status`.
    pub(super) fn finish(mut self, status: ExitStatus) {
        self.drain_output();
        if let Some(mut filter) = self.output_filter.take() {
            let mut rest = Vec::new();
            filter.finish(&mut rest);
            self.show(&rest);
        }
        // A command that was killed had no chance to reset the screen.
        if status.signal().is_some() {
            self.user.write(&self.modes.undo_sequence());
        }
    }

    /// Whether the user has just typed Ctrl-C.
    pub(super) fn was_interrupt_typed(&self) -> bool {
        self.was_just_typed(SpecialCodeIndex::VINTR)
    }

    /// Whether the user has just typed Ctrl-Z.
    pub(super) fn was_suspend_typed(&self) -> bool {
        self.was_just_typed(SpecialCodeIndex::VSUSP)
    }

    /// How soon to call [`acquire_keyboard`](Self::acquire_keyboard) again, if that is needed.
    pub(super) fn recheck_after(&self) -> Option<Duration> {
        if self.is_waiting_for_keyboard() { Some(FOREGROUND_RECHECK) } else { None }
    }

    /// What to wait for on the user's keyboard.
    pub(super) fn keyboard_entry(&self) -> PollEntry<'_> {
        let is_ours = self.saved_settings.is_some() && self.is_keyboard_open;
        if is_ours && self.queued_keys.len() < CHUNK { readable(&self.user.keyboard) } else { None }
    }

    /// What to wait for on the sandbox's terminal.
    pub(super) fn inner_entry(&self) -> PollEntry<'_> {
        if !self.is_inner_open {
            return None;
        }
        let mut events = PollFlags::IN;
        if !self.queued_keys.is_empty() {
            events |= PollFlags::OUT;
        }
        Some((self.inner.as_fd(), events))
    }

    /// What to wait for, to know that the session has a notice for the user.
    pub(super) fn notice_entry(&self) -> PollEntry<'_> {
        self.notices.as_ref().and_then(Notices::entry)
    }

    /// Shows the notices that wait, if the command's output is at a point where they can go.
    pub(super) fn show_notices(&mut self, notice_events: PollFlags) {
        let Some(notices) = &mut self.notices else { return };
        if !notice_events.is_empty() {
            notices.receive();
        }
        if !notices.is_ready() {
            return;
        }
        let settings = termios::tcgetattr(&self.inner);
        let reads_lines = settings.is_ok_and(|it| it.local_modes.contains(LocalModes::ICANON));
        let is_drawn = !reads_lines || !self.modes.undo_sequence().is_empty();
        self.user.write(&notices.take(if is_drawn { Screen::Drawn } else { Screen::Lines }));
    }

    /// Moves bytes in both directions, given what `poll` has reported for those two entries.
    pub(super) fn relay(&mut self, keyboard_events: PollFlags, inner_events: PollFlags) {
        if !keyboard_events.is_empty() && self.saved_settings.is_some() {
            self.read_keys();
        }
        // Keys that cannot be written now stay in the queue.
        if !self.queued_keys.is_empty()
            && let Ok(written) = rustix::io::write(&self.inner, &self.queued_keys)
        {
            self.queued_keys.drain(..written);
        }
        if !inner_events.difference(PollFlags::OUT).is_empty() {
            self.show_next_chunk();
        }
    }

    fn is_waiting_for_keyboard(&self) -> bool {
        self.wants_keyboard && self.is_keyboard_open && self.saved_settings.is_none()
    }

    fn was_just_typed(&self, key: SpecialCodeIndex) -> bool {
        let Some(settings) = &self.saved_settings else { return false };
        self.latest_keys.contains(&settings.special_codes[key])
    }

    fn make_raw(&self, settings: &Termios) {
        let mut raw = settings.clone();
        raw.make_raw();
        if !self.user.is_behind(stdout()) {
            // Others in the pipeline print to the same screen.
            raw.output_modes = settings.output_modes;
        }
        self.user.apply_settings(OptionalActions::Drain, &raw);
    }

    fn release_keyboard(&mut self) {
        let Some(settings) = self.saved_settings.take() else { return };
        if self.is_in_foreground() {
            // Flushing drops the terminal's answers to the sandbox's last queries, which the user's
            // shell would take for typing.
            self.user.apply_settings(OptionalActions::Flush, &settings);
        }
        self.control.notify(&Request::ReleaseTerminal, &[]);
    }

    /// Queues what the user has typed already. An end-of-file that is waiting would turn into a NUL
    /// byte once the terminal is raw.
    fn read_lines_typed_ahead(&mut self, settings: &Termios) {
        if !settings.local_modes.contains(LocalModes::ICANON) {
            return;
        }
        let keyboard = self.user.keyboard;
        let mut line = [0; CHUNK];
        while self.queued_keys.len() < CHUNK
            && poll([readable(&keyboard)], Some(Duration::ZERO)) == Ok([PollFlags::IN])
        {
            match rustix::io::read(keyboard, &mut line) {
                Ok(0) => self.queued_keys.push(settings.special_codes[SpecialCodeIndex::VEOF]),
                Ok(length) => self.queue_keys(line.get(..length).unwrap_or_default()),
                Err(_) => break,
            }
        }
    }

    fn read_keys(&mut self) {
        let mut buffer = [0; CHUNK];
        match rustix::io::read(self.user.keyboard, &mut buffer) {
            Ok(length @ 1..) => {
                let keys = buffer.get(..length).unwrap_or_default();
                self.latest_keys = keys.to_vec();
                self.queue_keys(keys);
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            // The terminal has gone away.
            Ok(0) | Err(_) => {
                self.is_keyboard_open = false;
                self.control.signal(Signal::SIGHUP, Recipient::Group);
            }
        }
    }

    fn queue_keys(&mut self, keys: &[u8]) {
        match &mut self.reply_filter {
            Some(filter) => filter.push(keys, &mut self.queued_keys),
            None => self.queued_keys.extend(keys),
        }
    }

    /// Shows the output that is waiting.
    fn drain_output(&mut self) {
        for _ in 0..MAX_DRAINED_CHUNKS {
            if !self.show_next_chunk() {
                break;
            }
        }
    }

    /// Returns whether there was any output to show.
    fn show_next_chunk(&mut self) -> bool {
        let mut output = Vec::with_capacity(CHUNK);
        match rustix::io::read(&self.inner, rustix::buffer::spare_capacity(&mut output)) {
            Ok(1..) => {}
            Err(Errno::AGAIN | Errno::INTR) => return false,
            Ok(0) | Err(_) => {
                self.is_inner_open = false;
                return false;
            }
        }
        if let Some(filter) = &mut self.output_filter {
            let mut filtered = Vec::with_capacity(output.len());
            filter.push(&output, &mut filtered);
            output = filtered;
        }
        self.show(&output);
        true
    }

    fn show(&mut self, output: &[u8]) {
        self.modes.observe(output);
        if let Some(notices) = &mut self.notices {
            notices.observe(output);
        }
        if self.user.adds_carriage_returns() {
            // The sandbox's terminal has added its own already.
            self.user.write(&without_returns_before_line_feeds(output));
        } else {
            self.user.write(output);
        }
    }
}

impl Drop for TerminalBridge {
    fn drop(&mut self) {
        self.release_keyboard();
    }
}

fn without_returns_before_line_feeds(output: &[u8]) -> Vec<u8> {
    let mut result = Vec::with_capacity(output.len());
    for (index, &byte) in output.iter().enumerate() {
        if byte != b'\r' || output.get(index + 1) != Some(&b'\n') {
            result.push(byte);
        }
    }
    result
}
