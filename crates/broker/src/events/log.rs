//! Writes one session's events.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use host_context::HostContext;
use project::{Project, Selection};
use records::{Code, Event, Refusal};
use serde_json::{Map, Value};
use store::{AppDirs, ProjectState, WritablePaths};

use super::entry::Entry;
use super::files::{CURRENT_FILE, PREVIOUS_FILE, TAKEOVER_LOG, create_log_directory};
use crate::secrets::TextMask;

/// At this size, the current file becomes the previous one.
const MAX_FILE_SIZE: u64 = 4 << 20;
/// How many denials are kept in memory, for `airlock why` inside the sandbox.
const MAX_RECENT_DENIALS: usize = 100;

/// Writes one session's events, with its secrets masked. A log that cannot be written stops nothing.
#[derive(Debug)]
pub(crate) struct EventLog {
    state_directory: PathBuf,
    name: String,
    session_id: String,
    mask: Option<TextMask>,
    /// Why the first event that is missing from the log could not be written.
    failure: OnceLock<String>,
    /// The current file. It is opened at the first event.
    file: Mutex<Option<File>>,
    /// The oldest is first.
    recent_denials: Mutex<VecDeque<Entry>>,
}

impl EventLog {
    /// The log of the project at `root`.
    pub(crate) fn for_project(
        app_dirs: &AppDirs,
        root: &Path,
        session_id: String,
        mask: Option<TextMask>,
    ) -> Result<Self, Refusal> {
        let project = ProjectState::locate(app_dirs, root)?;
        Ok(Self::new(app_dirs, project.name(), session_id, mask))
    }

    pub(crate) fn for_takeover(app_dirs: &AppDirs) -> Self {
        Self::new(app_dirs, TAKEOVER_LOG, TAKEOVER_LOG.into(), None)
    }

    fn new(app_dirs: &AppDirs, name: &str, session_id: String, mask: Option<TextMask>) -> Self {
        Self {
            state_directory: app_dirs.state.clone(),
            name: name.into(),
            session_id,
            mask,
            failure: OnceLock::new(),
            file: Mutex::default(),
            recent_denials: Mutex::default(),
        }
    }

    /// Records why a session did not start, unless the state directory itself may be unsafe.
    pub(crate) fn record_refused_launch(
        host: &HostContext,
        selection: &Selection,
        refusal: &Refusal,
    ) {
        if refusal.code() == Code::AnchorUnsafe {
            return;
        }
        let open = || {
            let root = Project::root(host, selection)?;
            WritablePaths::new([&root])?.check_anchors(&host.app_dirs)?;
            Self::for_project(&host.app_dirs, &root, String::new(), None)
        };
        match open() {
            Ok(log) => log.record_refusal(refusal),
            // The user is about to be shown the refusal, so it is not lost.
            Err(error) => tracing::debug!(code = %error.code(), "the refusal is not logged"),
        }
    }

    pub(crate) fn record_refusal(&self, refusal: &Refusal) {
        self.record(Event::Refusal { code: refusal.code(), cause: refusal.cause() });
    }

    pub(crate) fn record(&self, event: Event) {
        let mut entry = Entry::now(self.session_id.clone(), event);
        let mut line = entry.to_json();

        // A tool can put its secret in a host's name or a path.
        if let Some(mask) = &self.mask
            && mask.mask_if_found(line.as_bytes()).is_some()
        {
            let Ok(masked) = mask_event(&entry.event, mask) else {
                self.note_failure("a secret in an event could not be masked".into());
                return;
            };
            entry.event = masked;
            line = entry.to_json();
        }

        if let Err(refusal) = self.append(line.as_bytes()) {
            self.note_failure(refusal.cause());
        }
        if entry.event.is_denial() {
            let mut denials = self.recent_denials.lock().unwrap_or_else(PoisonError::into_inner);
            if denials.len() == MAX_RECENT_DENIALS {
                denials.pop_front();
            }
            denials.push_back(entry);
        }
    }

    /// A warning for the user, escaped, if an event could not be written.
    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.get().map(|cause| format!("`airlock log` is missing events: {cause}"))
    }

    fn note_failure(&self, cause: String) {
        tracing::debug!(cause, "could not log an event");
        self.failure.get_or_init(|| cause);
    }

    /// This session's latest denials, oldest first.
    pub(crate) fn recent_denials(&self) -> Vec<Entry> {
        let denials = self.recent_denials.lock().unwrap_or_else(PoisonError::into_inner);
        denials.iter().cloned().collect()
    }

    fn append(&self, line: &[u8]) -> Result<(), Refusal> {
        let mut current = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        // A file that another session has renamed is full, so that is noticed here too.
        let mut file = match current.take() {
            Some(file) if !is_full(&file) => file,
            _ => self.open_current_file()?,
        };
        file.write_all(line).map_err(Refusal::io("write the log"))?;
        *current = Some(file);
        Ok(())
    }

    /// Opens the current file, or a new one if that is full.
    fn open_current_file(&self) -> Result<File, Refusal> {
        let directory = create_log_directory(&self.state_directory, &self.name)?;
        let _lock = directory.lock()?;
        if is_full(&directory.append(CURRENT_FILE)?) {
            directory.rename(CURRENT_FILE, PREVIOUS_FILE)?;
        }
        directory.append(CURRENT_FILE)
    }
}

fn is_full(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.len() >= MAX_FILE_SIZE)
}

/// The event, with every secret in its text fields masked.
fn mask_event(event: &Event, mask: &TextMask) -> serde_json::Result<Event> {
    let mut fields: Map<String, Value> = serde_json::from_value(serde_json::to_value(event)?)?;
    for value in fields.values_mut() {
        if let Value::String(text) = value {
            *text = mask.mask(text);
        }
    }
    serde_json::from_value(fields.into())
}
