//! Reads a log, and follows it from one file to the next.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use host_context::HostContext;
use platform::{DirectoryWatcher, WriteEvents};
use project::{Project, Selection};
use records::Refusal;
use store::ProjectState;

use super::entry::Entry;
use super::files::{CURRENT_FILE, PREVIOUS_FILE, TAKEOVER_LOG, create_log_directory, log_path};

/// A reader of one log.
#[derive(Debug)]
pub struct History {
    state_directory: PathBuf,
    name: String,
    /// The file that is being read, if there is one yet.
    file: Option<File>,
    /// The bytes that have been read and not yet returned as entries.
    unparsed: Vec<u8>,
    changes: Option<DirectoryWatcher>,
}

impl History {
    /// The log of the project in the working directory.
    pub fn of_project(host: &HostContext, selection: &Selection) -> Result<Self, Refusal> {
        let root = Project::root(host, selection)?;
        Self::named(host, ProjectState::peek(&host.app_dirs, &root)?.name())
    }

    /// The takeover's log.
    pub fn of_takeover(host: &HostContext) -> Result<Self, Refusal> {
        Self::named(host, TAKEOVER_LOG)
    }

    fn named(host: &HostContext, name: &str) -> Result<Self, Refusal> {
        let state_directory = host.app_dirs.state.clone();
        let previous = log_path(&state_directory, name).join(PREVIOUS_FILE);
        let file = open_if_present(&previous).map_err(Refusal::io(format!("read {previous:?}")))?;
        Ok(Self { state_directory, name: name.into(), file, unparsed: Vec::new(), changes: None })
    }

    /// Lets [`wait`](Self::wait) notice new entries. Call it before the first read.
    pub fn follow(&mut self) -> Result<(), Refusal> {
        let directory = create_log_directory(&self.state_directory, &self.name)?;
        let mut changes = DirectoryWatcher::new().map_err(Refusal::io("follow the log"))?;
        changes
            .add(directory.path(), WriteEvents::EachWrite)
            .map_err(Refusal::io("follow the log"))?;
        self.changes = Some(changes);
        Ok(())
    }

    /// The entries that have not been returned yet. A damaged line is skipped.
    pub fn read_entries(&mut self) -> Result<Vec<Entry>, Refusal> {
        let current = log_path(&self.state_directory, &self.name).join(CURRENT_FILE);
        self.read_to_end_of(&current).map_err(Refusal::io(format!("read {current:?}")))?;

        // A last line with no line break is still being written.
        let last_break = self.unparsed.iter().rposition(|&byte| byte == b'\n');
        let complete_length = last_break.map_or(0, |position| position + 1);
        let lines: Vec<u8> = self.unparsed.drain(..complete_length).collect();
        Ok(lines.split(|&byte| byte == b'\n').filter_map(Entry::parse).collect())
    }

    /// Returns once there may be more entries, and at once if the log is not followed.
    pub fn wait(&self) -> Result<(), Refusal> {
        let Some(changes) = &self.changes else { return Ok(()) };
        changes.wait().map_err(Refusal::io("follow the log"))
    }

    /// Reads the rest of the open file, and then the file at `current` if that is another one.
    fn read_to_end_of(&mut self, current: &Path) -> io::Result<()> {
        // It is opened first. If it is a new file, nothing more will be added to the old one.
        let current = open_if_present(current)?;
        let mut open_inode = None;
        if let Some(file) = &mut self.file {
            file.read_to_end(&mut self.unparsed)?;
            open_inode = Some(file.metadata()?.ino());
        }
        if let Some(mut current) = current
            && open_inode != Some(current.metadata()?.ino())
        {
            current.read_to_end(&mut self.unparsed)?;
            self.file = Some(current);
        }
        Ok(())
    }
}

fn open_if_present(path: &Path) -> io::Result<Option<File>> {
    match File::open(path) {
        Ok(file) => Ok(Some(file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
