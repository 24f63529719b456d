//! Where the logs are.

use std::path::{Path, PathBuf};

use records::Refusal;
use store::PrivateDir;

/// The file that events are added to.
pub(super) const CURRENT_FILE: &str = "events.jsonl";
/// The file that was current until it grew too large.
pub(super) const PREVIOUS_FILE: &str = "events.1.jsonl";
/// The name of the takeover's log. Every other log has its project's name.
pub(super) const TAKEOVER_LOG: &str = "takeover";

const ALL_LOGS: &str = "log";

/// The directory of the log called `name`, which may not exist.
pub(super) fn log_path(state: &Path, name: &str) -> PathBuf {
    state.join(ALL_LOGS).join(name)
}

/// Opens the directory of the log called `name`, and creates it if need be.
pub(super) fn create_log_directory(state: &Path, name: &str) -> Result<PrivateDir, Refusal> {
    PrivateDir::create(state)?.create_child(ALL_LOGS)?.create_child(name)
}
