//! Starts a command under a profile, with Apple's `sandbox-exec`.
//!
//! Compiling a profile allocates, which the fork of a program with threads may not do. So the
//! command's process first executes `sandbox-exec`, which applies the profile and executes the
//! command. The header of [`crate::process`] has the steps around that.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rustix::process::{Signal, WaitOptions};

use super::profile::SeatbeltPlan;
use crate::process::{CommandSetup, Confinement, Failure, InitProcess, Terminal, sys};
use crate::staging::HostAccess;
use crate::{Command, Error};

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// How often init looks for processes to kill. Each round finds those forked during the last.
const MAX_KILL_ROUNDS: usize = 64;

impl SeatbeltPlan {
    /// Runs in the caller. Returns once init is waiting to start the command.
    pub(crate) fn launch(
        &self,
        host_access: &HostAccess,
        command: Command,
    ) -> Result<InitProcess, Error> {
        // The terminal comes first, because the profile must name its device.
        let terminal = Terminal::open_on_host(&command)?;
        let device_path = terminal.as_ref().map(device_path).transpose()?;
        let profile = self.profile(host_access, device_path.as_deref())?;
        for rule in profile.lines().filter(|line| line.starts_with('(')) {
            tracing::debug!(rule, "Seatbelt rule");
        }
        InitProcess::launch(&SeatbeltConfinement { profile, terminal }, command)
    }
}

fn device_path(terminal: &Terminal) -> Result<PathBuf, Error> {
    let name = rustix::pty::ptsname(&terminal.controller, Vec::new())
        .map_err(Error::step("open a terminal"))?;
    Ok(OsStr::from_bytes(name.as_bytes()).into())
}

/// What init and the command's process need, for one launch.
struct SeatbeltConfinement {
    profile: String,
    terminal: Option<Terminal>,
}

impl Confinement for SeatbeltConfinement {
    fn host_terminal(&self) -> Option<&Terminal> {
        self.terminal.as_ref()
    }

    /// Init stays outside the profile, so it only sets up what the command inherits.
    fn confine_init(&self, command: &CommandSetup<'_>) -> Result<Option<Terminal>, Failure> {
        let terminal = command.attach_streams_to_host_terminal(self.host_terminal())?;
        command.enter_directory()?;
        Ok(terminal)
    }

    fn wrapper(&self) -> Vec<OsString> {
        [SANDBOX_EXEC, "-p", &self.profile, "--"].map(Into::into).into()
    }

    /// macOS gives orphans to launchd, so they are found by their session, which is init's.
    fn kill_other_processes(&self) {
        let init = rustix::process::getpid();
        for _ in 0..MAX_KILL_ROUNDS {
            let mut has_killed_any = false;
            sys::for_each_process(|process| {
                if process != init && rustix::process::getsid(Some(process)) == Ok(init) {
                    has_killed_any |= rustix::process::kill_process(process, Signal::KILL).is_ok();
                }
            });
            while let Ok(Some(_)) = rustix::process::wait(WaitOptions::NOHANG) {}
            if !has_killed_any {
                return;
            }
        }
    }
}
