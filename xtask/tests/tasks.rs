//! Runs the built xtask with a fake cargo, to see how a task starts, skips and ends.

#![cfg(test)]
#![cfg(target_os = "linux")]

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal};

const DEADLINE: Duration = Duration::from_secs(60);

/// Leaves a daemon that ignores SIGTERM, which then prints the task's temporary directory. It holds
/// standard output open for as long as it lives.
const START_DAEMON: &str =
    r#"setsid --fork sh -c 'trap "" HUP INT TERM; echo "$TMPDIR"; sleep 300 & wait'"#;

/// `cargo xtask slow`, in a process group of its own. It is started by a shell that first runs
/// `prelude`, and `fake_tests` is the script that stands in for its tests.
fn xtask(prelude: &str, fake_tests: &str) -> Command {
    let mut command = Command::new("bash");
    command.args(["-c", &format!("{prelude}\nexec \"$0\" slow"), env!("CARGO_BIN_EXE_xtask")]);
    command.env("CARGO", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fake-cargo"));
    command.env("FAKE_TESTS", fake_tests).env_remove("CI");
    xtask::sys::reset_inherited_state(&mut command).process_group(0);
    command
}

/// A task whose daemon has started.
struct Task {
    front: Child,
    stdout: BufReader<ChildStdout>,
    temporary: String,
}

impl Task {
    fn start(prelude: &str, then: &str) -> Self {
        let mut command = xtask(prelude, &format!("{START_DAEMON}; {then}"));
        let mut front = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(front.stdout.take().unwrap());
        let mut line = String::new();
        stdout.read_line(&mut line).unwrap();
        assert!(line.starts_with("/tmp/"), "{line:?}");
        Self { front, stdout, temporary: line.trim_end().to_owned() }
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.front)
    }

    /// Asserts that nothing is left, and returns the signal that xtask died of.
    #[track_caller]
    fn assert_leaves_nothing(mut self) -> Option<i32> {
        // The pipe ends only when every process that holds it has gone.
        let (sender, ended) = mpsc::channel();
        std::thread::spawn(move || sender.send(self.stdout.read_to_end(&mut Vec::new())));
        ended.recv_timeout(DEADLINE).expect("a process has survived").unwrap();
        assert!(!Path::new(&self.temporary).exists());
        self.front.wait().unwrap().signal()
    }
}

#[test]
fn an_interrupted_task_leaves_nothing_running() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP, Signal::KILL] {
        for kill in [rustix::process::kill_process, rustix::process::kill_process_group] {
            let task = Task::start("", "sleep 300");
            kill(task.pid(), signal).unwrap();
            assert_eq!(task.assert_leaves_nothing(), Some(signal.as_raw()));
        }
    }
}

#[test]
fn a_finished_task_leaves_nothing_running() {
    let task = Task::start("", r#"until test -e "$TMPDIR/finish"; do sleep 0.1; done"#);
    std::fs::write(Path::new(&task.temporary).join("finish"), "").unwrap();
    assert_eq!(task.assert_leaves_nothing(), None);
}

#[test]
fn under_nohup_a_task_survives_a_hang_up() {
    let task = Task::start("trap '' HUP", "sleep 300");
    // Of two pending signals, the one with the lower number is taken first.
    for signal in [Signal::HUP, Signal::TERM] {
        rustix::process::kill_process_group(task.pid(), signal).unwrap();
    }
    assert_eq!(task.assert_leaves_nothing(), Some(Signal::TERM.as_raw()));
}

#[test]
fn a_task_starts_the_same_however_xtask_was_started() {
    let show_state =
        "grep -E '^(Umask|SigBlk|SigIgn)' /proc/self/status; ulimit -n; ls /proc/self/fd
        readlink /proc/self/fd/0; echo $LANG $LC_ALL $GIT_DIR $https_proxy; test -d $TMPDIR";
    let odd_start = "trap '' HUP INT QUIT CHLD; umask 077; ulimit -Sn 64; exec <&- 7< /
        export LANG=POSIX LC_ALL=POSIX GIT_DIR=/nowhere https_proxy=nowhere TMPDIR=/nowhere";

    let usual = xtask("", show_state).output().unwrap();
    let odd = xtask(odd_start, show_state).output().unwrap();
    assert!(usual.status.success(), "{usual:?}");
    assert_eq!(odd, usual);
}

#[test]
fn a_skip_is_named_with_its_command_and_fails_in_ci() {
    let mut command = xtask("", r"printf 'a::b\tcurl\n' >> $XTASK_SKIP_LOG");
    let output = command.output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success());
    assert!(stdout.contains("a::b (curl)") && stdout.contains("sudo apt-get install"), "{stdout}");

    assert_eq!(command.env("CI", "1").output().unwrap().status.code(), Some(1));
}
