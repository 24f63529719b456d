//! Finds the records of checkpoints and drafts that cannot be read, for `airlock doctor`.

use records::Refusal;
use store::AppDirs;

use crate::draft::record::{DRAFT_FILE, DraftRecord};
use crate::history::{History, WITH_CHECKPOINT, read_running};
use crate::session::Session;

/// A refusal for each such record, in any project.
pub fn unreadable_records(app_dirs: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    let mut refusals = Vec::new();
    for history in History::all(app_dirs)? {
        if let Some(sessions) = history.directory.child(WITH_CHECKPOINT)? {
            refusals.extend(sessions.unreadable_records::<Session>()?);
        }
        for directory in history.running_directories()? {
            refusals.extend(read_running(&directory).err());
        }
        for directory in history.draft_directories()? {
            refusals.extend(directory.read_record::<DraftRecord>(DRAFT_FILE).err());
        }
    }
    Ok(refusals)
}
