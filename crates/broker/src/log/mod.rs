//! A project's events, as JSON Lines. Its sessions share one file, of bounded size.

mod history;

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use host_context::HostContext;
use records::{Code, Event, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::{AppDirs, PrivateDir, ProjectState};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

pub use self::history::History;
use crate::tools::sources::Vault;
use project::{Project, Selection};

const VERSION: u32 = 1;
const CURRENT: &str = "events.jsonl";
const PREVIOUS: &str = "events.1.jsonl";
/// Past this, the file becomes the previous one.
const MAX_SIZE: u64 = 4 << 20;
const MAX_REMEMBERED: usize = 100;

/// One line of the log.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    version: u32,
    /// When, in RFC 3339.
    pub time: String,
    /// The session's id. It is empty for one that never started.
    pub session: String,
    /// What.
    #[serde(flatten)]
    pub event: Event,
}

impl Entry {
    /// A line of ASCII.
    pub fn to_json(&self) -> String {
        records::ascii_json(&serde_json::to_string(self).unwrap_or_default()) + "\n"
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.19}Z  {}", records::escape(&self.time), self.event)
    }
}

/// Writes one session's events. A log that cannot be written stops nothing.
#[derive(Debug)]
pub(crate) struct Log {
    state: PathBuf,
    project: String,
    session: String,
    vault: Option<Arc<Vault>>,
    /// Opened at the first event.
    file: Mutex<Option<File>>,
    denials: Mutex<VecDeque<Entry>>,
}

impl Log {
    pub(crate) fn new(
        places: &AppDirs,
        root: &Path,
        session: String,
        vault: Option<Arc<Vault>>,
    ) -> Result<Self, Refusal> {
        let project = ProjectState::locate(places, root)?;
        Ok(Self::named(places, project.name().into(), session, vault))
    }

    pub(crate) fn named(
        places: &AppDirs,
        project: String,
        session: String,
        vault: Option<Arc<Vault>>,
    ) -> Self {
        let state = places.state.clone();
        Self { state, project, session, vault, file: Mutex::default(), denials: Mutex::default() }
    }

    /// Records why there was no session, unless the state directory itself may be unsafe.
    pub(crate) fn launch_refused(caller: &HostContext, selection: &Selection, refusal: &Refusal) {
        let safe = |root: &PathBuf| {
            store::Writable::new([root]).and_then(|it| it.check_anchors(&caller.app_dirs)).is_ok()
        };
        if let Some(root) = Project::root(caller, selection)
            .ok()
            .filter(|root| refusal.code() != Code::AnchorUnsafe && safe(root))
            // The user is about to be shown the refusal, so it is not lost if there is no log.
            && let Ok(log) = Self::new(&caller.app_dirs, &root, String::new(), None)
        {
            log.refusal(refusal);
        }
    }

    pub(crate) fn refusal(&self, refusal: &Refusal) {
        self.record(Event::Refusal { code: refusal.code(), cause: refusal.cause() });
    }

    pub(crate) fn record(&self, event: Event) {
        let time = OffsetDateTime::now_utc().format(&Rfc3339).unwrap_or_default();
        let mut entry = Entry { version: VERSION, time, session: self.session.clone(), event };
        let mut line = entry.to_json();
        // A tool can put its secret in a host's name or a path.
        if let Some(masks) = self
            .vault
            .as_ref()
            .map(|vault| vault.masks())
            .filter(|masks| masks.mask(line.as_bytes()) != line.as_bytes())
        {
            let Ok(Value::Object(mut fields)) = serde_json::to_value(&entry.event) else { return };
            for text in fields
                .values_mut()
                .filter_map(|value| if let Value::String(text) = value { Some(text) } else { None })
            {
                *text = String::from_utf8_lossy(&masks.mask(text.as_bytes())).into();
            }
            let Ok(event) = serde_json::from_value(fields.into()) else { return };
            entry.event = event;
            line = entry.to_json();
        }
        let _ = self.append(line.as_bytes());
        if entry.event.is_denial() {
            let mut denials = self.denials.lock().unwrap_or_else(PoisonError::into_inner);
            denials.push_front(entry);
            denials.truncate(MAX_REMEMBERED);
        }
    }

    /// This session's own, oldest first.
    pub(crate) fn latest_denials(&self) -> Vec<Entry> {
        self.denials.lock().unwrap_or_else(PoisonError::into_inner).iter().rev().cloned().collect()
    }

    fn append(&self, line: &[u8]) -> Result<(), Refusal> {
        let is_full = |file: &File| file.metadata().is_ok_and(|meta| meta.len() >= MAX_SIZE);
        let mut slot = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        // A file that another session has set aside is full, so that is noticed here too.
        let mut file = match slot.take().filter(|file| !is_full(file)) {
            Some(file) => file,
            None => {
                let directory = directory(&self.state, &self.project)?;
                let _lock = directory.lock()?;
                if is_full(&directory.append(CURRENT)?) {
                    directory.rename(CURRENT, PREVIOUS)?;
                }
                directory.append(CURRENT)?
            }
        };
        file.write_all(line).map_err(Refusal::io("write the log"))?;
        *slot = Some(file);
        Ok(())
    }
}

fn directory(state: &Path, project: &str) -> Result<PrivateDir, Refusal> {
    PrivateDir::create(state)?.create_child("log")?.create_child(project)
}
