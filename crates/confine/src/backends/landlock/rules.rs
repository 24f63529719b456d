//! Builds the Landlock ruleset for one launch. Runs in the caller.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    Access as _, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::Error;
use crate::landlock_abi::{LandlockAbi, summarize_rights};
use crate::process::Terminal;
use crate::process::descriptors::above_stdio;
use crate::staging::HostAccess;

/// The devices that every sandbox may use. `/dev/pts` and `/dev/shm` are not here, because they hold
/// other programs' terminals and memory.
const DEVICES: &[&str] = &[
    "/dev/full",
    "/dev/null",
    "/dev/ptmx",
    "/dev/pts/ptmx",
    "/dev/random",
    "/dev/tty",
    "/dev/urandom",
    "/dev/zero",
];

const STEP: &str = "create the Landlock rules";

/// Returns the descriptor of a ruleset that allows `host_access`, less the `hidden` paths.
pub(super) fn build(
    abi: LandlockAbi,
    host_access: &HostAccess,
    hidden: &[PathBuf],
    terminal: Option<&Terminal>,
) -> Result<OwnedFd, Error> {
    let ruleset = create_ruleset(abi).map_err(ruleset_error)?;
    let mut builder = Builder { abi, hidden, ruleset };
    for path in hidden {
        tracing::debug!(?path, "left out of the Landlock rules");
    }

    for (path, access) in &host_access.grants {
        let rights = abi.rights_of(*access);
        tracing::debug!(?path, access = summarize_rights(rights), "Landlock rule");
        let file = open_no_links(path).map_err(Error::step(&format!("open {path:?}")))?;
        builder.allow_except_hidden(path, &file, rights)?;
    }
    for device in DEVICES {
        builder.allow_if_present(Path::new(device), abi.write_rights())?;
    }
    // What is secret in another process's directory there needs the right to trace that process.
    builder.allow_if_present(Path::new("/proc"), abi.read_rights())?;
    if let Some(terminal) = terminal {
        tracing::debug!(access = "write", "Landlock rule for the sandbox's terminal");
        builder.allow(&terminal.device, abi.write_rights())?;
    }

    // The library has no descriptor if the kernel has no Landlock.
    let descriptor = Option::<OwnedFd>::from(builder.ruleset).ok_or(Errno::OPNOTSUPP);
    descriptor.and_then(above_stdio).map_err(Error::step(STEP))
}

/// An empty ruleset that denies all that this kernel can. No rule will allow a TCP connection,
/// because the supervisor makes those.
fn create_ruleset(abi: LandlockAbi) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(abi.all_rights())?;
    if AccessNet::from_all(abi.for_library()).contains(AccessNet::ConnectTcp) {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    if abi.scopes_signals() {
        ruleset = ruleset.scope(Scope::from_all(abi.for_library()))?;
    }
    ruleset.create()
}

struct Builder<'a> {
    abi: LandlockAbi,
    hidden: &'a [PathBuf],
    ruleset: RulesetCreated,
}

impl Builder<'_> {
    /// Allows `rights` on `file`, which is open at `path`, and on all beneath it that is not hidden.
    ///
    /// A right holds for all that is beneath its directory. So a directory that holds something hidden
    /// gets only the right to be listed, and each of its other entries gets a rule of its own.
    fn allow_except_hidden(
        &mut self,
        path: &Path,
        file: &OwnedFd,
        rights: BitFlags<AccessFs>,
    ) -> Result<(), Error> {
        if self.hidden.iter().any(|hidden| hidden == path) {
            return Ok(());
        }
        if !self.hidden.iter().any(|hidden| hidden.starts_with(path)) {
            return self.allow(file, rights);
        }

        tracing::debug!(?path, "it holds a hidden path, so each other entry gets its own rule");
        self.allow(file, AccessFs::ReadDir.into())?;
        for entry_path in list_directory(path) {
            // A link needs no right, and neither does an entry that has vanished.
            if let Ok(entry) = open_no_links(&entry_path) {
                self.allow_except_hidden(&entry_path, &entry, rights)?;
            }
        }
        Ok(())
    }

    /// Allows `rights` on a path that some hosts lack, or have as a link.
    fn allow_if_present(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> Result<(), Error> {
        match open_no_links(path) {
            Ok(file) => {
                tracing::debug!(?path, access = summarize_rights(rights), "Landlock rule");
                self.allow(&file, rights)
            }
            Err(error) => {
                tracing::debug!(?path, %error, "no Landlock rule");
                Ok(())
            }
        }
    }

    fn allow(&mut self, file: &OwnedFd, mut rights: BitFlags<AccessFs>) -> Result<(), Error> {
        let stat = rustix::fs::fstat(file).map_err(Error::step("look at a grant"))?;
        if !FileType::from_raw_mode(stat.st_mode).is_dir() {
            rights &= self.abi.file_rights();
        }
        let ruleset = &mut self.ruleset;
        ruleset.add_rule(PathBeneath::new(file.as_fd(), rights)).map_err(ruleset_error)?;
        Ok(())
    }
}

/// The paths in `directory`. One that cannot be listed gets no rule, and so stays closed.
fn list_directory(directory: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    let listed = directory.read_dir().and_then(|entries| {
        for entry in entries {
            paths.push(entry?.path());
        }
        Ok(())
    });
    if let Err(error) = listed {
        tracing::debug!(?directory, %error, "could not list a granted directory");
    }
    paths
}

/// The path had no link in it when it was planned, so one that is there now was put there since.
fn open_no_links(path: &Path) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn ruleset_error(error: RulesetError) -> Error {
    Error::step(STEP)(std::io::Error::other(error))
}
