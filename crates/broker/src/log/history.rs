//! Reads a project's log, and follows it from one file to the next.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use host_context::HostContext;
use platform::Changes;
use records::Refusal;
use store::ProjectState;

use super::{CURRENT, Entry, PREVIOUS, VERSION};
use project::{Project, Selection};

/// A project's log, read so far.
#[derive(Debug)]
pub struct History {
    directory: PathBuf,
    file: Option<File>,
    /// Read, and not yet ended by a line break.
    partial: Vec<u8>,
    changes: Option<Changes>,
}

impl History {
    /// With `follow`, it can [`wait`](Self::wait) for more.
    pub fn open(
        caller: &HostContext,
        selection: &Selection,
        follow: bool,
    ) -> Result<Self, Refusal> {
        let project = ProjectState::peek(&caller.app_dirs, &Project::root(caller, selection)?)?;
        Self::named(caller, project.name().into(), follow)
    }

    /// The takeover's log.
    pub fn of_takeover(caller: &HostContext, follow: bool) -> Result<Self, Refusal> {
        Self::named(caller, crate::takeover::LOG.into(), follow)
    }

    fn named(caller: &HostContext, project: String, follow: bool) -> Result<Self, Refusal> {
        let state = &caller.app_dirs.state;
        let watch = || {
            let directory = super::directory(state, &project)?;
            let watched =
                Changes::new().and_then(|mut it| it.add(directory.path(), true).map(|()| it));
            watched.map_err(Refusal::io("follow the log"))
        };
        let (changes, directory) =
            (follow.then(watch).transpose()?, state.join("log").join(&project));
        Ok(Self {
            file: File::open(directory.join(PREVIOUS)).ok(),
            directory,
            partial: Vec::new(),
            changes,
        })
    }

    /// The entries that have not been returned yet. A damaged line is skipped.
    pub fn read_new(&mut self) -> Vec<Entry> {
        let current = File::open(self.directory.join(CURRENT)).ok();
        let inode = |file: &Option<File>| {
            file.as_ref().and_then(|file| file.metadata().ok()).map(|meta| meta.ino())
        };
        self.read_on();
        if current.is_some() && inode(&current) != inode(&self.file) {
            self.file = current;
            self.read_on();
        }
        let whole = self.partial.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let lines: Vec<u8> = self.partial.drain(..whole).collect();
        let entries = lines
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Entry>(line).ok());
        entries.filter(|entry| entry.version == VERSION).collect()
    }

    /// Returns once there may be more.
    pub fn wait(&self) -> Result<(), Refusal> {
        let Some(changes) = &self.changes else { return Ok(()) };
        changes.wait().map_err(Refusal::io("follow the log"))
    }

    fn read_on(&mut self) {
        let _ = self.file.as_mut().map(|file| file.read_to_end(&mut self.partial));
    }
}
