//! Runs processes to their end or talks to them, and never waits for ever.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal};

/// How long a test waits for any one thing before it fails.
pub(crate) const DEADLINE: Duration = Duration::from_secs(400);

/// The status and the output of a process that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    /// This is `None` if a signal killed the process.
    pub(crate) status: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    /// Asserts success, and returns standard output without its last line break.
    #[track_caller]
    pub(crate) fn ok(&self) -> &str {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self.stdout.trim_end_matches('\n')
    }

    /// Asserts that Airlock failed with this error code and its status, and returns standard error.
    #[track_caller]
    pub(crate) fn refused(&self, code: &str) -> &str {
        let status = match code {
            "usage" => 2,
            "timeout" => 124,
            "command-not-executable" => 126,
            "command-not-found" => 127,
            _ => 125,
        };
        assert!(self.stderr.contains(&format!("error[{code}]: ")), "{self:#?}");
        assert_eq!(self.status, Some(status), "{self:#?}");
        &self.stderr
    }
}

/// Every process of a test starts through this, and so inherits no ignored signal, umask, terminal,
/// low limit or descriptor from whatever started the suite.
pub(crate) trait Run {
    /// Starts the process, with pipes for all three streams.
    fn start(&mut self) -> Running;
    /// Runs the process to its end.
    fn run(&mut self) -> Ran;
}

impl Run for Command {
    fn start(&mut self) -> Running {
        Running::new(self.stdin(Stdio::piped()))
    }

    fn run(&mut self) -> Ran {
        Running::new(self).finish()
    }
}

/// A process that is killed when this is dropped.
pub(crate) struct Running {
    child: Child,
    stdout_lines: Receiver<String>,
    /// Gets all of standard error at once, when that has been closed.
    stderr: Receiver<String>,
}

impl Running {
    fn new(command: &mut Command) -> Self {
        xtask::sys::reset_inherited_state(command);
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let stdout_lines = read_lines_in_background(child.stdout.take().unwrap());
        let stderr = read_all_in_background(child.stderr.take().unwrap());
        Self { child, stdout_lines, stderr }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// The next line of standard output.
    #[track_caller]
    pub(crate) fn line(&mut self) -> String {
        match self.stdout_lines.recv_timeout(DEADLINE) {
            Ok(line) => line.trim_end().to_owned(),
            Err(error) => {
                self.child.kill().unwrap();
                panic!("no line: {error}; {:?}", self.stderr.recv_timeout(DEADLINE))
            }
        }
    }

    /// Writes a line to standard input.
    pub(crate) fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes standard input, and waits for the end.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Ran {
        drop(self.child.stdin.take());
        let pid = Pid::from_child(&self.child);
        let pidfd = rustix::process::pidfd_open(pid, PidfdFlags::empty()).unwrap();
        assert!(becomes_readable(pidfd), "the process did not end");

        let status = self.child.wait().unwrap().code();
        let stderr = self.stderr.recv_timeout(DEADLINE).expect("a survivor holds standard error");
        let mut stdout = String::new();
        while let Ok(line) = self.stdout_lines.recv_timeout(DEADLINE) {
            stdout += &line;
        }
        Ran { status, stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Err(error) = self.child.kill().and_then(|()| self.child.wait()) {
            eprintln!("could not end process {}: {error}", self.id());
        }
    }
}

/// Waits until `fd` can be read, or [`DEADLINE`] has passed. A pidfd can once its process has ended.
pub(crate) fn becomes_readable(fd: impl AsFd) -> bool {
    let timeout = Timespec::try_from(DEADLINE).unwrap();
    let poll = || rustix::event::poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&timeout));
    rustix::io::retry_on_intr(poll) == Ok(1)
}

fn read_lines_in_background(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    thread::spawn(move || {
        let mut stream = BufReader::new(stream);
        let mut line = Vec::new();
        while stream.read_until(b'\n', &mut line).unwrap() > 0 {
            #[expect(clippy::let_underscore_must_use, reason = "the test may have stopped reading")]
            let _ = sender.send(String::from_utf8_lossy(&line).into_owned());
            line.clear();
        }
    });
    lines
}

fn read_all_in_background(mut stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, text) = channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    text
}
