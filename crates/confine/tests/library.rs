//! The library as a multi-threaded caller uses it, against the real kernel.

#![cfg(test)]

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::{fs, io, thread};

use confine::{Command, Error, Event, Facts, Plan, Policy, Recipient, Stdio};
use rustix::net::{AddressFamily, SocketType};

/// Aborts any fork of this process that allocates: there, another thread may have held the lock.
#[allow(unsafe_code)]
mod sys {
    use std::alloc::{GlobalAlloc, Layout, System};

    struct AbortInForks;

    #[global_allocator]
    static ALLOCATOR: AbortInForks = AbortInForks;

    fn abort_if_forked() {
        // Init and the command are the first two processes of their namespace.
        if std::process::id() <= 2 {
            std::process::abort();
        }
    }

    // SAFETY: every call is passed on unchanged to the system's allocator.
    unsafe impl GlobalAlloc for AbortInForks {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            abort_if_forked();
            // SAFETY: the caller upholds `GlobalAlloc`'s contract.
            unsafe { System.alloc(layout) }
        }

        unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
            abort_if_forked();
            // SAFETY: the caller upholds `GlobalAlloc`'s contract.
            unsafe { System.dealloc(pointer, layout) }
        }
    }
}

fn plan(policy: &mut Policy) -> Plan {
    policy.read_system();
    Plan::new(policy, &Facts::gather(policy).unwrap()).unwrap()
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

/// Runs `script` in a sandbox, and returns its standard output.
fn output(plan: &Plan, script: &str) -> String {
    let (mut reader, writer) = io::pipe().unwrap();
    let mut command = shell(script);
    command.stdio(Stdio::Null, Stdio::Fd(writer.into()), Stdio::Null);
    let mut child = plan.spawn(command).unwrap();
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    child.wait().unwrap();
    text
}

#[test]
fn a_redirect_puts_another_directory_in_a_grants_place_under_the_same_rules() {
    xtask::require!(USER_NAMESPACES);
    let original = tempfile::tempdir().unwrap();
    let copy = tempfile::tempdir().unwrap();
    for (directory, text) in [(&original, "original"), (&copy, "copy")] {
        fs::write(directory.path().join("file"), text).unwrap();
        fs::write(directory.path().join("hidden"), "secret").unwrap();
    }
    let mut policy = Policy::new();
    policy.write(original.path()).hide(original.path().join("hidden"));
    let plan = plan(policy.redirect(original.path(), copy.path()));

    let script = format!("cd {}; cat file hidden; echo new > new", original.path().display());
    assert_eq!(output(&plan, &script), "copy");
    assert!(copy.path().join("new").exists() && !original.path().join("new").exists());
}

#[test]
fn many_threads_launch_at_once() {
    xtask::require!(USER_NAMESPACES);
    let granted = tempfile::tempdir().unwrap();
    let other = tempfile::tempdir().unwrap();
    fs::write(granted.path().join("file"), "granted").unwrap();
    fs::write(other.path().join("file"), "secret").unwrap();
    let plan = plan(Policy::new().read(granted.path()));
    let script = format!("cat {}/file {}/file", granted.path().display(), other.path().display());
    thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                for _ in 0..8 {
                    assert_eq!(output(&plan, &script), "granted");
                }
            });
        }
    });
}

#[test]
fn a_sandbox_outlives_the_thread_that_started_it() {
    xtask::require!(USER_NAMESPACES);
    let (reader, mut writer) = io::pipe().unwrap();
    let mut command = shell("read status; exit $status");
    command.stdio(Stdio::Fd(reader.into()), Stdio::Null, Stdio::Null);
    let launch = thread::spawn(|| plan(&mut Policy::new()).spawn(command).unwrap());
    let mut child = launch.join().unwrap();
    writeln!(writer, "7").unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(7));
}

#[test]
fn dropping_the_child_ends_every_process() {
    xtask::require!(USER_NAMESPACES);
    let (mut reader, writer) = io::pipe().unwrap();
    let mut command = shell("setsid sleep 1000 & echo; wait");
    command.stdio(Stdio::Null, Stdio::Fd(writer.into()), Stdio::Null);
    let child = plan(&mut Policy::new()).spawn(command).unwrap();
    reader.read_exact(&mut [0]).unwrap();
    drop(child);
    // The pipe ends only when no process holds it.
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
}

#[test]
fn stops_and_deaths_are_events() {
    xtask::require!(USER_NAMESPACES);
    let mut child = plan(&mut Policy::new()).spawn(shell("kill -STOP $$; sleep 1000")).unwrap();
    assert_eq!(child.next_event().unwrap(), Event::Stopped(libc::SIGSTOP));
    child.signal(libc::SIGTERM, Recipient::Command).unwrap();
    child.signal(libc::SIGCONT, Recipient::Group).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));

    let mut child = plan(&mut Policy::new()).spawn(shell("sleep 1000")).unwrap();
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
}

#[test]
fn the_caller_serves_the_sandboxs_network() {
    xtask::require!(USER_NAMESPACES);
    let mut policy = Policy::new();
    policy.local_address([198, 18, 0, 1].into(), 15);
    let mut command = Command::new("bash");
    command.args(["-c", "echo hello > /dev/tcp/198.19.1.2/80"]);
    command.stdio(Stdio::Terminal, Stdio::Terminal, Stdio::Terminal);
    let mut child = plan(&mut policy).prepare(command).unwrap();
    let listener = child.listen_tcp(([198, 19, 1, 2], 80).into()).unwrap();
    child.start().unwrap();
    assert_eq!(io::read_to_string(listener.accept().unwrap().0).unwrap(), "hello\n");
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_file_that_the_host_replaces_before_the_command_starts_stays_hidden() {
    xtask::require!(USER_NAMESPACES);
    let dir = tempfile::tempdir().unwrap();
    for name in ["hidden", "shown"] {
        fs::write(dir.path().join(name), "old").unwrap();
    }
    let mut policy = Policy::new();
    policy.write(dir.path()).hide(dir.path().join("hidden"));
    let mut command = shell("grep -qs new shown && ! grep -qs new hidden");
    command.current_dir(dir.path());
    let mut child = plan(&mut policy).prepare(command).unwrap();

    for name in ["hidden", "shown"] {
        fs::write(dir.path().join("saved"), "new").unwrap();
        fs::rename(dir.path().join("saved"), dir.path().join(name)).unwrap();
    }
    child.start().unwrap();
    assert!(child.wait().unwrap().success());
}

#[test]
fn what_an_earlier_command_left_in_a_substitute_is_never_followed() {
    xtask::require!(USER_NAMESPACES);
    let dir = tempfile::tempdir().unwrap();
    let home = dir.path().join("home");
    let private = dir.path().join("private");
    let outside = dir.path().join("outside");
    for path in [&home.join("code/tools"), &private, &outside] {
        fs::create_dir_all(path).unwrap();
    }
    fs::write(home.join("code/tools/file"), "tool").unwrap();
    symlink(&outside, private.join("code")).unwrap();

    let plan = plan(Policy::new().substitute(&home, &private).read(home.join("code/tools")));
    let script = format!("cd {}; cat code/tools/file; readlink .displaced-*", home.display());
    assert_eq!(output(&plan, &script), format!("tool{}\n", outside.display()));
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
}

#[test]
fn a_grant_swapped_for_a_link_after_planning_stops_the_launch() {
    xtask::require!(USER_NAMESPACES);
    let dir = tempfile::tempdir().unwrap();
    let parent = dir.path().join("parent");
    let secret = dir.path().join("secret");
    for path in [&parent, &secret] {
        fs::create_dir_all(path.join("grant")).unwrap();
    }
    let plan = plan(Policy::new().read(parent.join("grant")));
    assert!(plan.spawn(shell("")).is_ok());

    fs::remove_dir_all(&parent).unwrap();
    symlink(&secret, &parent).unwrap();
    let Err(Error::Step { cause, .. }) = plan.spawn(shell("")) else { panic!("it launched") };
    assert_eq!(cause.raw_os_error(), Some(libc::ELOOP));
}

#[test]
fn launch_failures_are_typed() {
    xtask::require!(USER_NAMESPACES);
    let plan = plan(&mut Policy::new());
    let failure = |command| plan.spawn(command).unwrap_err();
    assert!(matches!(failure(Command::new("no-such-program")), Error::NotFound(_)));
    assert!(matches!(failure(Command::new("/etc/passwd")), Error::NotExecutable { .. }));
    assert!(matches!(failure(Command::new("a\0b")), Error::InvalidCommand(_)));

    let mut command = shell("");
    command.current_dir("/home");
    assert!(matches!(failure(command), Error::Path { .. }));

    let with_input = |fd: OwnedFd| {
        let mut command = shell("");
        command.stdio(Stdio::Fd(fd), Stdio::Null, Stdio::Null);
        command
    };
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let ways_out = [
        fs::File::open("/").unwrap().into(),
        std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap().into(),
        UnixDatagram::pair().unwrap().0.into(),
        rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None).unwrap(),
    ];
    for fd in ways_out {
        assert!(matches!(failure(with_input(fd)), Error::InvalidCommand(_)));
    }
    let connected = with_input(UnixStream::pair().unwrap().0.into());
    assert!(plan.spawn(connected).unwrap().wait().unwrap().success());
}
