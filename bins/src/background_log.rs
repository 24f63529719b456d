//! Where the diagnostics go of a process that has no terminal.

use std::fs::File;

use records::Refusal;
use store::{AppDirs, PrivateDir};

/// The directory of the logs, in the state directory, which no sandbox can read.
const DIRECTORY: &str = "diagnostics";
/// A log that has grown past this is emptied when it is next opened.
const MAX_SIZE: u64 = 16 << 20;

/// A file that is ready to become standard error.
#[derive(Debug)]
pub struct BackgroundLog {
    file: File,
}

impl BackgroundLog {
    /// Opens the log `name` for appending. With diagnostics off, it does nothing and returns `None`.
    pub fn open(app_dirs: &AppDirs, name: &str) -> Result<Option<Self>, Refusal> {
        if diagnostics::current_filter().is_none() {
            return Ok(None);
        }
        let directory = PrivateDir::create(&app_dirs.state)?.create_child(DIRECTORY)?;
        let path = directory.path().join(name);
        let file = directory.append(name)?;
        let size = file.metadata().map_err(Refusal::io(format!("examine {path:?}")))?.len();
        if size > MAX_SIZE {
            file.set_len(0).map_err(Refusal::io(format!("empty {path:?}")))?;
        }
        tracing::debug!(?path, "further diagnostics go to a file");
        Ok(Some(Self { file }))
    }

    /// Makes the log this process's standard error, and so that of each shim that it starts.
    pub fn become_stderr(self) -> Result<(), Refusal> {
        rustix::stdio::dup2_stderr(&self.file).map_err(Refusal::io("write diagnostics to a file"))
    }
}
