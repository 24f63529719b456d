//! The user's terminal, with an interactive shell on it.

use std::io::{Read, Write};
use std::sync::mpsc::{Receiver, channel};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

use super::process::DEADLINE;
use super::user::Rig;

/// A terminal that a test types on and reads. Its shell is killed when this is dropped.
pub(crate) struct Pty {
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    screen: Receiver<Vec<u8>>,
    /// What the screen has shown since the last text that was expected.
    unread: String,
    shell: Box<dyn Child + Send + Sync>,
}

impl Pty {
    /// Starts a shell whose prompt is `host> `, and waits for that.
    pub(crate) fn shell(rig: &Rig) -> Self {
        let pair = portable_pty::native_pty_system().openpty(size(24, 80)).unwrap();
        let shell = pair.slave.spawn_command(shell_command(rig)).unwrap();
        let screen = read_in_background(pair.master.try_clone_reader().unwrap());
        let keyboard = pair.master.take_writer().unwrap();

        let mut pty = Self { master: pair.master, keyboard, screen, unread: String::new(), shell };
        pty.expect("host> ");
        pty
    }

    /// Types `keys`, with no Enter after them.
    pub(crate) fn keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line, and returns what the screen shows until `text` appears.
    #[track_caller]
    pub(crate) fn ask(&mut self, line: &str, text: &str) -> String {
        self.keys(&format!("{line}\r"));
        self.expect(text)
    }

    /// Waits for `text`, and returns what came before it.
    #[track_caller]
    pub(crate) fn expect(&mut self, text: &str) -> String {
        loop {
            if let Some((before, after)) = self.unread.clone().split_once(text) {
                self.unread = after.to_owned();
                return before.to_owned();
            }
            match self.screen.recv_timeout(DEADLINE) {
                Ok(bytes) => self.unread.push_str(&String::from_utf8_lossy(&bytes)),
                Err(error) => panic!("{text:?} did not appear ({error}) in {:?}", self.unread),
            }
        }
    }

    pub(crate) fn resize(&self, rows: u16, columns: u16) {
        self.master.resize(size(rows, columns)).unwrap();
    }

    /// The terminal's `termios`, as text to compare.
    pub(crate) fn settings(&self) -> String {
        format!("{:?}", self.master.get_termios().unwrap())
    }

    /// The process that leads the foreground job.
    pub(crate) fn foreground(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_raw(self.master.process_group_leader().unwrap()).unwrap()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if let Err(error) = self.shell.kill().and_then(|()| self.shell.wait()) {
            eprintln!("could not end the terminal's shell: {error}");
        }
    }
}

/// `portable_pty` gives the shell a session of its own and closes other descriptors. This resets
/// the rest of what it would inherit from the suite.
fn shell_command(rig: &Rig) -> CommandBuilder {
    let mut command = CommandBuilder::new("/usr/bin/env");
    command.args(["--default-signal", "setpriv"]);
    if let Some(uid) = rig.uid {
        command.args([&format!("--reuid={uid}"), &format!("--regid={uid}"), "--clear-groups"]);
    }
    // Without a line editor, the shell leaves the terminal's settings alone.
    command.args(["bash", "--norc", "--noprofile", "--noediting", "-i"]);
    command.umask(Some(0o022));
    command.cwd(&rig.project);

    command.env_clear();
    command.env("HOME", &rig.home);
    command.env("PATH", rig.search_path());
    command.env("GIT_CEILING_DIRECTORIES", &rig.base);
    command.env("TERM", "xterm");
    command.env("PS1", "host> ");
    command
}

fn read_in_background(mut terminal: Box<dyn Read + Send>) -> Receiver<Vec<u8>> {
    let (sender, screen) = channel();
    std::thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = terminal.read(&mut buffer) {
            #[expect(clippy::let_underscore_must_use, reason = "the test may have stopped reading")]
            let _ = sender.send(buffer[..length].to_vec());
        }
    });
    screen
}

fn size(rows: u16, cols: u16) -> PtySize {
    PtySize { rows, cols, pixel_width: 0, pixel_height: 0 }
}
