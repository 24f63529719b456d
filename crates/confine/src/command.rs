//! The program to run inside a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

/// A program to run inside a sandbox. It starts in `/` with an empty environment.
#[derive(Debug)]
pub struct Command {
    pub(crate) program: OsString,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: BTreeMap<OsString, OsString>,
    pub(crate) directory: PathBuf,
    pub(crate) stdio: [Stdio; 3],
    pub(crate) starts_in_background: bool,
    pub(crate) reports_leftovers: bool,
    /// The program that [`Child::join`](crate::Child::join) starts, and its arguments.
    pub(crate) joiner: Vec<OsString>,
}

impl Command {
    /// A command that runs `program`. A name without a slash is looked up inside the sandbox, on
    /// the command's own `PATH`.
    pub fn new(program: impl Into<OsString>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            directory: PathBuf::from("/"),
            stdio: [Stdio::Inherit, Stdio::Inherit, Stdio::Inherit],
            starts_in_background: false,
            reports_leftovers: false,
            joiner: Vec::new(),
        }
    }

    /// Replaces the program.
    pub fn program(&mut self, program: impl Into<OsString>) -> &mut Self {
        self.program = program.into();
        self
    }

    /// Appends arguments.
    pub fn args(&mut self, args: impl IntoIterator<Item: Into<OsString>>) -> &mut Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets one environment variable.
    pub fn env(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> &mut Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets the working directory, which the policy must make visible.
    pub fn current_dir(&mut self, directory: impl Into<PathBuf>) -> &mut Self {
        self.directory = directory.into();
        self
    }

    /// Sets standard input, output and error.
    pub fn stdio(&mut self, stdin: Stdio, stdout: Stdio, stderr: Stdio) -> &mut Self {
        self.stdio = [stdin, stdout, stderr];
        self
    }

    /// Starts the command as a background job of its terminal, so that it stops when it first
    /// needs the keyboard. See [`Child::bring_to_foreground`](crate::Child::bring_to_foreground).
    pub fn in_background(&mut self) -> &mut Self {
        self.starts_in_background = true;
        self
    }

    /// Lets the caller see the processes that outlive the command, before they are killed. See
    /// [`Event::Outlived`](crate::Event::Outlived). It does nothing on macOS.
    pub fn report_leftovers(&mut self) -> &mut Self {
        self.reports_leftovers = cfg!(target_os = "linux");
        self
    }

    /// Names a second program, with its arguments, which [`Child::join`](crate::Child::join) can
    /// start in the same sandbox. It gets the command's environment and working directory.
    pub fn allow_joining(&mut self, words: impl IntoIterator<Item: Into<OsString>>) -> &mut Self {
        self.joiner = words.into_iter().map(Into::into).collect();
        self
    }

    /// The command that joins this one, if there is one.
    pub(crate) fn joining_command(&self) -> Option<Self> {
        let (program, args) = self.joiner.split_first()?;
        Some(Self { args: args.to_vec(), env: self.env.clone(), ..Self::new(program) })
    }
}

/// Where one standard stream leads. A directory is refused. So is a socket, unless it is a
/// connected Unix socket that is not for datagrams.
#[derive(Debug)]
#[non_exhaustive]
pub enum Stdio {
    /// The caller's own stream. This is the default.
    Inherit,
    /// The sandbox's `/dev/null`.
    Null,
    /// A new terminal that controls the sandbox. See
    /// [`Child::take_terminal`](crate::Child::take_terminal).
    Terminal,
    /// This descriptor, such as one end of [`std::io::pipe`].
    Fd(OwnedFd),
}
