//! Writes a project's first config file.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use host_context::HostContext;
use records::{Code, HostPattern, Refusal};
use rustix::fs::OFlags;
use store::real_path;
use trust_ledger::Ledger;

use super::{LOCAL_FILE, REPO_FILE, Selection, check_not_home, exists, locate};

const MAX_IGNORE_SIZE: u64 = 1 << 20;

/// A project's first config file, not yet written.
#[derive(Debug)]
pub struct Starter {
    root: PathBuf,
    path: PathBuf,
    /// The hosts that its dependencies come from, each with the file or variable that says so.
    pub suggested_hosts: Vec<(HostPattern, String)>,
}

impl Starter {
    /// Refuses if the file exists.
    pub fn new(caller: &HostContext, selection: &Selection) -> Result<Self, Refusal> {
        let (root, files) = locate(caller, &Ledger::open(&caller.app_dirs)?, selection)?;
        check_not_home(&root, &real_path(&caller.app_dirs.home), false)?;
        let path = files.into_iter().next().map_or_else(|| root.join(REPO_FILE), |(_, path)| path);
        if exists(&path) {
            let remedy = "Edit it, or remove it first. It was left as it is.";
            return Err(Refusal::new(
                Code::ConfigInvalid,
                format!("{path:?} already exists"),
                remedy,
            ));
        }
        Ok(Self { suggested_hosts: super::package_hosts::find(caller, &root), root, path })
    }

    /// Writes it, allowing `hosts`; has git ignore the local file; and returns its path.
    pub fn write(self, hosts: &[HostPattern]) -> Result<PathBuf, Refusal> {
        let ignore = self.root.join(".gitignore");
        ignore_local_file(&ignore).map_err(|error| {
            let cause = format!("could not add {LOCAL_FILE} to {ignore:?}: {error}");
            let remedy = "Make it an ordinary file that you can write, on a disk with free space.";
            Refusal::new(Code::IoFailed, cause, remedy)
        })?;
        let text = config_layers::starter(|name| exists(&self.root.join(name)));
        let text = config_layers::with_allowed_hosts(&text, hosts).unwrap_or(text);
        let written = File::create_new(&self.path).and_then(|mut file| {
            // Half a file would stand in the way of the next try.
            file.write_all(text.as_bytes()).inspect_err(|_| _ = std::fs::remove_file(&self.path))
        });
        written.map_err(Refusal::io(format!("write {:?}", self.path)))?;
        Ok(self.path)
    }
}

/// An agent may have left a link or a FIFO in the file's place.
pub(super) fn ignore_local_file(path: &Path) -> io::Result<()> {
    let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
    let mut file =
        OpenOptions::new().read(true).append(true).create(true).custom_flags(flags).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut text = Vec::new();
    (&file).take(MAX_IGNORE_SIZE).read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    if text.lines().any(|line| line.trim_end().trim_start_matches('/') == LOCAL_FILE) {
        return Ok(());
    }
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let gap = if text.is_empty() || text.ends_with('\n') { "" } else { line_end };
    file.write_all(format!("{gap}{LOCAL_FILE}{line_end}").as_bytes())
}
