//! Finds and executes the command as `execvp` would, but without allocating after the fork.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{Access, Mode, OFlags};
use rustix::io::Errno;

use super::sys::{self, CArray};
use crate::{Command, Error};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const SHELL: &CStr = c"/bin/sh";
/// How much of a file is read to tell a script from a binary.
const SAMPLE_LENGTH: usize = 80;

/// A command as C strings, converted before the fork.
pub(super) struct CommandStrings {
    /// The paths at which the program may be, in the order to try them.
    candidates: Vec<CString>,
    /// How many of `args` belong to a wrapper. The command's program comes next.
    wrapper_length: usize,
    args: Vec<CString>,
    env: Vec<CString>,
    pub(super) directory: CString,
}

impl CommandStrings {
    /// If `wrapper` is not empty, it is what will be executed, with the command appended to it.
    pub(super) fn new(command: &Command, wrapper: &[OsString]) -> Result<Self, Error> {
        let candidates = candidate_paths(command)?;
        if command.env.keys().any(|name| name.is_empty() || name.as_bytes().contains(&b'=')) {
            return Err(Error::InvalidCommand("a variable's name is empty or holds `=`"));
        }

        let mut args = Vec::new();
        for arg in wrapper.iter().chain([&command.program]).chain(&command.args) {
            args.push(c_string(&[arg.as_bytes()])?);
        }
        let mut env = Vec::new();
        for (name, value) in &command.env {
            env.push(c_string(&[name.as_bytes(), b"=", value.as_bytes()])?);
        }

        let directory = c_string(&[command.directory.as_os_str().as_bytes()])?;
        Ok(Self { candidates, wrapper_length: wrapper.len(), args, env, directory })
    }
}

/// The program's own path if it has one, or else its name in each directory of the command's `PATH`.
fn candidate_paths(command: &Command) -> Result<Vec<CString>, Error> {
    let program = command.program.as_bytes();
    if program.contains(&b'/') || program.is_empty() {
        return Ok(vec![c_string(&[program])?]);
    }
    let search_path = match command.env.get(OsStr::new("PATH")) {
        Some(path) => path.as_bytes(),
        None => DEFAULT_PATH.as_bytes(),
    };

    let mut candidates = Vec::new();
    for entry in search_path.split(|&byte| byte == b':') {
        let directory = if entry.is_empty() { b"." } else { entry };
        candidates.push(c_string(&[directory, b"/", program])?);
    }
    Ok(candidates)
}

fn c_string(parts: &[&[u8]]) -> Result<CString, Error> {
    CString::new(parts.concat()).map_err(|_| Error::InvalidCommand("it holds a NUL byte"))
}

/// The arrays that `execve` takes, built before the fork.
pub(super) struct Exec<'a> {
    candidates: &'a [CString],
    wrapper: Option<Wrapper<'a>>,
    args: CArray<'a>,
    /// The arguments for a script that has no `#!` line: the shell, and then `args`.
    shell_args: CArray<'a>,
    env: CArray<'a>,
}

#[derive(Clone, Copy)]
struct Wrapper<'a> {
    program: &'a CStr,
    /// Where the command's program is among the wrapper's arguments.
    command_index: usize,
}

impl<'a> Exec<'a> {
    pub(super) fn new(strings: &'a CommandStrings) -> Self {
        let args = || strings.args.iter().map(CString::as_c_str);
        let wrapper = match strings.args.first() {
            Some(program) if strings.wrapper_length > 0 => {
                Some(Wrapper { program, command_index: strings.wrapper_length })
            }
            _ => None,
        };
        Self {
            candidates: &strings.candidates,
            wrapper,
            args: CArray::new(args()),
            shell_args: CArray::new([SHELL].into_iter().chain(args())),
            env: CArray::new(strings.env.iter().map(CString::as_c_str)),
        }
    }

    /// Replaces this process, or returns why no candidate could. Runs in the command's process.
    pub(super) fn run(&mut self) -> Errno {
        let mut reason = Errno::NOENT;
        for candidate in self.candidates {
            match self.try_candidate(candidate) {
                Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NAMETOOLONG => {}
                // A closed directory on PATH does not make a missing program "not executable".
                Errno::ACCESS if rustix::fs::stat(candidate.as_c_str()).is_err() => {}
                Errno::ACCESS => reason = Errno::ACCESS,
                Errno::NOEXEC if self.wrapper.is_none() && is_text(candidate) => {
                    // The shell needs the script's path, and not the name that was looked up.
                    self.shell_args.set(1, candidate);
                    return sys::execve(SHELL, &self.shell_args, &self.env);
                }
                errno => return errno,
            }
        }
        reason
    }

    fn try_candidate(&mut self, candidate: &'a CStr) -> Errno {
        let Some(wrapper) = self.wrapper else {
            return sys::execve(candidate, &self.args, &self.env);
        };
        // Once the wrapper runs, a missing program could no longer be reported as such.
        if let Err(errno) = rustix::fs::access(candidate, Access::EXEC_OK) {
            return errno;
        }
        self.args.set(wrapper.command_index, candidate);
        sys::execve(wrapper.program, &self.args, &self.env)
    }
}

/// Whether the file starts without a NUL byte, as a script does.
fn is_text(path: &CStr) -> bool {
    let Ok(file) = rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()) else {
        return false;
    };
    let mut sample = [b' '; SAMPLE_LENGTH];
    rustix::io::read(file, &mut sample).is_ok() && !sample.contains(&0)
}
