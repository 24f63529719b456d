//! Tells a background job, which the user may miss, from the other processes that outlive a command.

use std::ffi::OsStr;
use std::path::Path;
use std::time::{Duration, Instant};

use confine::{Child, Leftover};
use records::SHIM_NAME;

/// How long what looks like a job has to exit by itself. The wait ends when no process is left.
const GRACE: Duration = Duration::from_millis(250);

/// How many different programs are reported, and how long a name may be.
const MAX_REPORTED: usize = 32;
const MAX_NAME_LENGTH: usize = 1024;

/// Programs that other programs start when they need them, and will start again.
const HELPERS: &[&str] = &[
    "adb",
    "airlock",
    SHIM_NAME,
    "buck2",
    "chrome_crashpad_handler",
    "dbus-daemon",
    "dbus-launch",
    "dirmngr",
    "epmd",
    "esbuild",
    "eslint_d",
    "gopls",
    "gpg-agent",
    "keyboxd",
    "mvnd",
    "pantsd",
    "prettierd",
    "rust-analyzer",
    "scdaemon",
    "sccache",
    "ssh-agent",
    "watchman",
];

/// Helpers that run under another program's name have one of these in their command line.
const HELPER_ARGUMENTS: &[&str] = &[
    "/nodemode:",
    "/nx/src/daemon/",
    "A-server.jar",
    "GradleDaemon",
    "KotlinCompileDaemon",
    "VBCSCompiler",
    "credential-cache--daemon",
    "fsmonitor--daemon",
    "multiprocessing.resource_tracker",
    "mvnd.home",
    "mypy.dmypy",
    "ssh: ",
];

/// Git starts these by itself, to tidy a repository.
const GIT_HOUSEKEEPING: &[&str] = &["gc", "maintenance"];

const SHELLS: &[&str] = &["bash", "dash", "fish", "sh", "zsh"];

/// The shim's state from the command's exit until its sandbox is empty.
#[derive(Debug, Default)]
pub(crate) struct JobWatch {
    /// The inode of the command's own standard input, if that is a pipe.
    command_input: Option<u64>,
    /// When the grace ends, while it lasts.
    deadline: Option<Instant>,
    ended: Vec<String>,
}

impl JobWatch {
    pub(crate) fn new(command_input: Option<u64>) -> Self {
        Self { command_input, ..Self::default() }
    }

    /// Call it when other processes have outlived the command. Only a job delays the exit.
    pub(crate) fn start(&mut self, child: &mut Child) -> Result<(), confine::Error> {
        if programs_of_jobs(&child.leftovers(), self.command_input).is_empty() {
            return child.end_leftovers();
        }
        self.deadline = Instant::now().checked_add(GRACE);
        Ok(())
    }

    /// How soon [`end_if_due`](Self::end_if_due) has something to do.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        Some(self.deadline?.saturating_duration_since(Instant::now()))
    }

    /// Notes and ends the jobs that are left, once their grace is over.
    pub(crate) fn end_if_due(&mut self, child: &mut Child) -> Result<(), confine::Error> {
        if self.deadline.take_if(|deadline| *deadline <= Instant::now()).is_none() {
            return Ok(());
        }
        self.ended = programs_of_jobs(&child.leftovers(), self.command_input);
        child.end_leftovers()
    }

    /// Call it once the sandbox is empty. Returns the programs of the jobs that were ended.
    pub(crate) fn finish(&mut self) -> Vec<String> {
        self.deadline = None;
        std::mem::take(&mut self.ended)
    }
}

/// The first word of the command line of each process that is part of a job, without repeats.
fn programs_of_jobs(leftovers: &[Leftover], command_input: Option<u64>) -> Vec<String> {
    let mut is_excused = Vec::new();
    let mut programs = Vec::new();
    for (index, process) in leftovers.iter().enumerate() {
        let follows_parent = match process.parent {
            Some(parent) => is_excused.get(parent) == Some(&true),
            None => reads_from_a_sibling_or_parent(process, command_input),
        };
        let is_no_job = follows_parent || is_helper(process);
        is_excused.push(is_no_job);

        // A shell's children say more than its own name does.
        let only_waits = SHELLS.contains(&name_of(process))
            && leftovers.iter().any(|other| other.parent == Some(index));
        let Some(program) = process.args.first() else { continue };
        let program = program.to_string_lossy().into_owned();
        let has_room = programs.len() < MAX_REPORTED && program.len() <= MAX_NAME_LENGTH;
        if !is_no_job && !only_waits && has_room && !programs.contains(&program) {
            programs.push(program);
        }
    }
    programs
}

/// Whether `process` ends with its input, as an MCP server, a language server or the later part of
/// a pipeline does. If a job feeds it, that job is named.
fn reads_from_a_sibling_or_parent(process: &Leftover, command_input: Option<u64>) -> bool {
    !process.is_detached && process.input_pipe.is_some() && process.input_pipe != command_input
}

fn is_helper(process: &Leftover) -> bool {
    // A tool's shim is started under the tool's name.
    let executable = process.executable.as_deref().and_then(Path::file_name);
    let mut args = process.args.iter().filter_map(|arg| arg.to_str());
    let name = name_of(process);
    if name == "git" && args.clone().any(|arg| GIT_HOUSEKEEPING.contains(&arg)) {
        return true;
    }
    HELPERS.contains(&name)
        || executable.and_then(OsStr::to_str).is_some_and(|name| HELPERS.contains(&name))
        || args.any(|arg| HELPER_ARGUMENTS.iter().any(|mark| arg.contains(mark)))
}

fn name_of(process: &Leftover) -> &str {
    let program = process.args.first().and_then(|program| program.to_str()).unwrap_or_default();
    program.rsplit('/').next().unwrap_or_default()
}
