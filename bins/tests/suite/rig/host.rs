//! What the tests borrow from the machine that they run on: programs, packages and ports.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use xtask::requirements::{SYSTEM_PATH, checkout, developer_path, downloads};

use super::process::Run;

/// A program that runs as whoever runs the tests, with only the system's `PATH`.
pub(crate) fn system_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", SYSTEM_PATH).current_dir("/").stdin(Stdio::null());
    command
}

/// The real path of one of the system's programs.
pub(crate) fn system_program(name: &str) -> PathBuf {
    system_command("sh").args(["-c", "realpath \"$(command -v $0)\"", name]).run().ok().into()
}

/// The output of a script that runs in the checkout, with the developer's own environment.
pub(crate) fn developer_output(script: &str) -> String {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-ec", script]).env("PATH", developer_path()).current_dir(checkout());
    shell.stdin(Stdio::null()).run().ok().to_owned()
}

/// The real path of uv.
pub(crate) fn uv_program() -> PathBuf {
    developer_output("realpath \"$(command -v uv)\"").into()
}

/// The `node_modules` that `cargo xtask setup` has installed under this name.
pub(crate) fn node_modules(name: &str) -> PathBuf {
    downloads().join("tmp").join(name).join("node_modules")
}

/// Puts a file or a tree in `directory`, where any user can read it. Hard links are the fast way.
pub(crate) fn link_or_copy(source: &Path, directory: &Path) {
    let copy = |flags| system_command("cp").arg(flags).args([source, directory]).run();
    // What was built or installed under a private umask is closed to the rig's user.
    let others_can_read = mode(source) & 0o004 != 0;
    if others_can_read && copy("-al").status == Some(0) {
        return;
    }
    copy("-a").ok();
    let copied = directory.join(source.file_name().unwrap());
    system_command("chmod").args(["-R", "a+rX"]).arg(copied).run().ok();
}

/// A file's permission bits.
pub(crate) fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o7777
}

/// A port that nothing listens on and that no other test gets.
pub(crate) fn free_port() -> u16 {
    /// The kernel hands out ports from 32768 on, so these stay below that.
    const LOWEST: u16 = 20_000;
    const ATTEMPTS: usize = 2000;
    static NEXT: AtomicU16 = AtomicU16::new(0);

    // Two runs of the suite at once start at different ports.
    let first = LOWEST + (std::process::id() % 100) as u16 * 100;
    for _ in 0..ATTEMPTS {
        let port = first + NEXT.fetch_add(1, Ordering::Relaxed);
        if TcpStream::connect(("127.0.0.1", port)).is_err() {
            return port;
        }
    }
    panic!("no port is free");
}
