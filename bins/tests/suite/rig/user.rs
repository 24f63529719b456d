//! A throwaway user: a home, a project in it, and Airlock on `PATH`.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use xtask::requirements::{LANDLOCK, NOBODY, PYTHON, ROOT, SYSTEM_PATH, USER_NAMESPACES, is_root};
use xtask::skips::can_run_part;

use super::host::{developer_output, link_or_copy, mode};
use super::process::{Ran, Run};

/// A fake secret. A test plants it, and then looks for it where it must not be.
pub(crate) const CANARY: &str = "canary-7f3a91";

const BINARIES: [&str; 3] = [
    env!("CARGO_BIN_EXE_airlock"),
    env!("CARGO_BIN_EXE_airlock-shim"),
    env!("CARGO_BIN_EXE_airlockd"),
];

// The rig sets the modes of what it makes, so that the suite's umask does not matter.
const DIRECTORY_MODE: u32 = 0o755;
const FILE_MODE: u32 = 0o644;

/// A user whose files are removed when this is dropped.
///
/// Its methods take paths that are relative to the project, or to the home if they start with `~/`.
pub(crate) struct Rig {
    _directory: TempDir,
    /// The user to become, when the tests run as root.
    pub(super) uid: Option<u32>,
    pub(super) second_group: Option<u32>,
    /// The user's own directories, which come first on `PATH`.
    pub(super) own_search_path: Vec<PathBuf>,
    /// What was given to [`Rig::on`].
    backend: Option<String>,
    /// The directory that holds the other three.
    pub(crate) base: PathBuf,
    pub(crate) home: PathBuf,
    pub(crate) project: PathBuf,
    /// The directory that has Airlock's binaries.
    pub(crate) bin: PathBuf,
}

impl Rig {
    /// An ordinary user.
    pub(crate) fn new() -> Self {
        Self::with_uid(is_root().then_some(NOBODY))
    }

    /// Whoever runs the tests, who can reach their own toolchains.
    pub(crate) fn current_user() -> Self {
        Self::with_uid(None)
    }

    /// An ordinary user, and then root if the tests run as root.
    pub(crate) fn both() -> impl Iterator<Item = Self> {
        let mut constructors: Vec<fn() -> Self> = vec![Self::new];
        if can_be_root() {
            constructors.push(Self::current_user);
        }
        constructors.into_iter().map(|construct| construct())
    }

    /// An ordinary user on the backend that can mount, and then on the one that cannot. A backend
    /// that this machine lacks is skipped.
    pub(crate) fn on_both_backends() -> impl Iterator<Item = Self> {
        let backends = ["auto", "landlock"].into_iter().filter(|backend| can_use_backend(backend));
        backends.map(|backend| Self::new().on(backend))
    }

    pub(super) fn with_uid(uid: Option<u32>) -> Self {
        let directory = tempfile::Builder::new().prefix("rig").tempdir_in(parent_dir()).unwrap();
        let base = directory.path().canonicalize().unwrap();
        set_mode(&base, DIRECTORY_MODE);
        let rig = Self {
            _directory: directory,
            uid,
            second_group: None,
            own_search_path: Vec::new(),
            backend: None,
            home: base.join("home"),
            project: base.join("home/project"),
            bin: base.join("bin"),
            base,
        };
        rig.own(&rig.base);
        rig.mkdir(&rig.project);
        rig.install(&rig.bin);
        rig
    }

    /// Names `backend` in the global config. `docker` stands for `landlock` under Docker's limits.
    pub(crate) fn on(mut self, backend: &str) -> Self {
        self.backend = Some(backend.into());
        self.write("~/docker.py", include_str!("docker.py"));
        self.global("");
        self
    }

    pub(crate) fn has_mounts(&self) -> bool {
        self.backend.as_ref().is_none_or(|backend| backend == "auto")
    }

    /// Puts Airlock's binaries in `directory`.
    pub(crate) fn install(&self, directory: &Path) {
        self.mkdir(directory);
        for binary in BINARIES {
            link_or_copy(binary.as_ref(), directory);
        }
    }

    /// Gives the user the developer's Rust toolchain, where rustup would put it, and returns its path.
    pub(crate) fn install_rust(&self) -> PathBuf {
        let sysroot = PathBuf::from(developer_output("rustc --print sysroot"));
        let toolchain = self.mkdir("~/.rustup/toolchains/stable");
        for part in ["bin", "lib"] {
            link_or_copy(&sysroot.join(part), &toolchain);
        }
        toolchain
    }

    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        match path.as_ref().strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.project.join(path),
        }
    }

    /// Makes a directory and those above it.
    pub(crate) fn mkdir(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        if !path.exists() {
            self.mkdir(path.parent().unwrap());
            fs::create_dir(&path).unwrap();
            set_mode(&path, DIRECTORY_MODE);
            self.own(&path);
        }
        path
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        let is_new = !path.exists();
        fs::write(&path, contents).unwrap();
        if is_new {
            set_mode(&path, FILE_MODE);
        }
        self.own(&path);
        path
    }

    /// Writes an executable script, which is for `sh` unless `body` names its interpreter.
    pub(crate) fn script(&self, path: impl AsRef<Path>, body: &str) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        let text =
            if body.starts_with("#!") { body.into() } else { format!("#!/bin/sh\n{body}\n") };
        // Another process writes it. If this one held it open while another test's thread forked,
        // executing it would fail with "Text file busy".
        let write = "printf %s \"$2\" > \"$1\" && chmod 755 \"$1\"";
        self.command("sh").args(["-c", write, "sh"]).arg(&path).arg(text).run().ok();
        path
    }

    /// Makes a symbolic link, in place of any file that is there.
    pub(crate) fn link(&self, path: impl AsRef<Path>, target: impl AsRef<Path>) -> PathBuf {
        let path = self.path(path);
        self.mkdir(path.parent().unwrap());
        if path.symlink_metadata().is_ok() {
            fs::remove_file(&path).unwrap();
        }
        std::os::unix::fs::symlink(target, &path).unwrap();
        self.own(&path);
        path
    }

    /// Makes the user the owner of `path`.
    pub(crate) fn own(&self, path: &Path) {
        lchown(path, self.uid, self.uid).unwrap();
    }

    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Writes the global config.
    pub(crate) fn global(&self, config: &str) {
        let backend_line = match self.backend.as_deref() {
            None => String::new(),
            Some("docker") => "backend = 'landlock'\n".to_owned(),
            Some(backend) => format!("backend = '{backend}'\n"),
        };
        self.write("~/.config/airlock/airlock.toml", backend_line + config);
    }

    /// Writes the project's `airlock.toml`, and approves it.
    pub(crate) fn approve(&self, config: &str) -> Ran {
        self.write("airlock.toml", config);
        let ran = self.airlock(["trust", "--yes"]).run();
        assert_eq!(ran.status, Some(0), "{ran:?}");
        ran
    }

    /// The user's `PATH`.
    pub(crate) fn search_path(&self) -> String {
        let mut path = String::new();
        for directory in self.own_search_path.iter().chain([&self.bin]) {
            path += &format!("{}:", directory.display());
        }
        path + SYSTEM_PATH
    }

    /// A program on the host, as this user, in the project. It gets none of the suite's environment.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.as_user(program.as_ref());
        command.env_clear().env("HOME", &self.home).env("PATH", self.search_path());
        command.env("LANG", "C.UTF-8").current_dir(&self.project).stdin(Stdio::null());
        // A rig usually lies inside the developer's checkout, which git must not find.
        command.env("GIT_CEILING_DIRECTORIES", &self.base);
        command
    }

    fn as_user(&self, program: &OsStr) -> Command {
        let Some(uid) = self.uid else { return Command::new(program) };
        let Some(group) = self.second_group else {
            let mut command = Command::new(program);
            command.uid(uid).gid(uid);
            return command;
        };
        // `Command` has no stable way to set a supplementary group.
        let mut command = Command::new("setpriv");
        command.arg(format!("--reuid={uid}")).arg(format!("--regid={uid}"));
        command.arg(format!("--groups={group}")).arg("--").arg(program);
        command
    }

    pub(crate) fn airlock<const N: usize>(&self, args: [&str; N]) -> Command {
        let mut command = self.command(self.bin.join("airlock"));
        command.args(args);
        command
    }

    /// A shell script with no sandbox.
    pub(crate) fn outside(&self, script: &str) -> Command {
        let mut command = self.command("bash");
        command.args(["-ec", script]);
        command
    }

    /// A shell script in a session.
    pub(crate) fn inside(&self, script: &str) -> Command {
        let args = ["run", "--", "bash", "-ec", script];
        if self.backend.as_deref() != Some("docker") {
            return self.airlock(args);
        }
        let mut command = self.command("/usr/bin/python3");
        command.arg("-S").arg(self.path("~/docker.py")).arg(self.bin.join("airlock")).args(args);
        command
    }

    /// Asserts that `probe` works with no sandbox, and fails in one with `error`.
    #[track_caller]
    pub(crate) fn assert_denied(&self, probe: &str, error: &str) {
        let ran = self.inside(probe).run();
        assert!(!matches!(ran.status, Some(0 | 125)), "{probe}: {ran:?}");
        assert!(ran.stderr.contains(error) && !ran.stdout.contains(CANARY), "{probe}: {ran:?}");
        self.outside(probe).run().ok();
    }

    /// Text without this run's own paths, for snapshots.
    pub(crate) fn redact(&self, text: &str) -> String {
        text.replace(self.base.to_str().unwrap(), "")
    }
}

/// Whether the part of a test that runs as root can run. If not, it is reported as skipped.
pub(crate) fn can_be_root() -> bool {
    can_run_part(&[ROOT])
}

/// Like [`can_be_root`], for the part that runs on a backend, named as for [`Rig::on`].
pub(crate) fn can_use_backend(backend: &str) -> bool {
    match backend {
        "auto" => can_run_part(&[USER_NAMESPACES]),
        "landlock" => can_run_part(&[LANDLOCK]),
        "docker" => can_run_part(&[LANDLOCK, PYTHON]),
        _ => panic!("there is no backend {backend:?}"),
    }
}

/// Where rigs go. `/tmp` is the last resort, because a sandbox has a `/tmp` of its own, which would
/// hide a rig's files even if no rule did.
fn parent_dir() -> &'static Path {
    let in_target = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let others_can_enter = in_target.ancestors().all(|directory| mode(directory) & 0o001 != 0);
    // Only root's tests become another user.
    if others_can_enter || !is_root() { in_target } else { Path::new("/tmp") }
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}
