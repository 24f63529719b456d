//! A throwaway home with a project in it, and Airlock on `PATH`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;
use xtask::requirements::SYSTEM_PATH;

use crate::workspace::{BINARIES, run};

/// A fake secret, which every command gets in the variable `KEY`.
pub(crate) const KEY: &str = "sk-fake-4f9d8a7b6c5e4d3f2a1b0c9d8e7f6a5b";

pub(crate) struct Scratch {
    directory: TempDir,
    search_path: OsString,
    /// The user to become, in place of root.
    uid: Option<u32>,
}

impl Scratch {
    /// Copies Airlock's binaries from the directory `binaries`. The directories in `also_on_path`
    /// follow them on `PATH`.
    pub(crate) fn new(binaries: &Path, also_on_path: &[PathBuf]) -> Result<Self> {
        let directory = tempfile::Builder::new().prefix("airlock-xtask").tempdir()?;
        let bin = directory.path().join("bin");
        fs::create_dir_all(directory.path().join("home/project"))?;
        fs::create_dir(&bin)?;
        for name in BINARIES {
            fs::copy(binaries.join(name), bin.join(name))?;
        }

        let mut search_path = vec![bin];
        search_path.extend_from_slice(also_on_path);
        search_path.extend(std::env::split_paths(SYSTEM_PATH));
        Ok(Self { directory, search_path: std::env::join_paths(search_path)?, uid: None })
    }

    /// Gives everything written so far to an ordinary user, and runs commands as that user.
    pub(crate) fn become_user(&mut self, uid: u32) -> Result<()> {
        self.uid = Some(uid);
        run(Command::new("chown").args(["-R", &format!("{uid}:{uid}")]).arg(self.directory.path()))
    }

    /// Makes `directory` a git repository with an approved allowlist, route and tool. The tool is
    /// `show`, and the hosts `api.test` and `web.test` lead to `server`.
    pub(crate) fn create_full_project(&self, directory: &Path, server: &str) -> Result<()> {
        let config = format!(
            "secrets.KEY.source = 'env'\ntools.show = {{ command = ['printenv', 'K'], env.K.secret = 'KEY' }}\n\
             [network]\nallow = ['web.test']\nhosts = {{ 'api.test' = '{server}', 'web.test' = '{server}' }}\n\
             routes = [{{ host = 'api.test', inject = {{ header = 'X-Key', secret = 'KEY' }} }}]"
        );
        let script = "mkdir -p \"$1\"; cd \"$1\"; echo \"$2\" > airlock.toml; git init -q; git add -A
            git -c user.name=A -c user.email=a@a.test -c gc.auto=0 commit -qm all; airlock trust --yes 2> /dev/null";
        run(self.command("sh").args(["-ec", script, "sh"]).arg(directory).arg(config))
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.directory.path().join("home")
    }

    /// `path` is relative to the home directory.
    pub(crate) fn write(&self, path: &str, contents: &str) -> Result<()> {
        let path = self.home().join(path);
        fs::create_dir_all(path.parent().context("no parent")?)?;
        Ok(fs::write(path, contents)?)
    }

    pub(crate) fn airlock(&self, args: &[&str]) -> Command {
        let mut command = self.command(self.directory.path().join("bin/airlock"));
        command.args(args);
        command
    }

    /// A program that runs in the project, with nothing of this process's environment.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("HOME", self.home()).env("PATH", &self.search_path).env("KEY", KEY);
        command.current_dir(self.home().join("project")).stdin(Stdio::null());
        if let Some(uid) = self.uid {
            command.uid(uid).gid(uid);
        }
        command
    }
}
