//! The evidence that a change to a watched file was not made by an MCP server.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use records::Refusal;
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use store::{Loaded, StoredPath, Time, Versioned};

use super::idle::IdlePeriods;
use crate::state::journal::Journal;
use crate::state::tree::Tree;
use crate::tools::{checkouts_in, covering_directories};
use crate::watch_list::Matcher;

const READ_ONLY: &str = "read-only.json";

/// Each path is a mount. In one tree, the files past this many are watched like new ones.
const MAX_READ_ONLY: usize = 128;

/// The paths that the server cannot write.
#[derive(Debug, Default, Serialize, Deserialize)]
struct ReadOnly {
    paths: BTreeSet<StoredPath>,
}

impl Versioned for ReadOnly {
    const VERSION: u32 = 1;
}

/// The paths that a server could not write, and the times in which it did not run. For a session,
/// both are empty.
#[derive(Debug, Default)]
pub(crate) struct ServerEvidence {
    read_only: ReadOnly,
    idle: IdlePeriods,
}

impl ServerEvidence {
    /// Reads the records. One that is damaged proves nothing, so the files that it would have
    /// explained are reviewed.
    pub(crate) fn load(tree: &Tree) -> Self {
        let mut server_evidence = Self::default();
        let Some(server) = &tree.server else { return server_evidence };
        server_evidence.idle = IdlePeriods::load(server);
        if let Loaded::Found(read_only) = tree.records.load(READ_ONLY) {
            server_evidence.read_only = read_only;
        }
        server_evidence
    }

    /// Whether the server cannot have put the file with this status at `path`.
    pub(crate) fn rules_out_server(&self, path: &Path, stat: &Stat, matcher: &Matcher) -> bool {
        if path.ancestors().any(|above| self.read_only.paths.contains(above)) {
            return true;
        }
        if !self.idle.contain(Time::changed(stat)) || !platform::has_local_clock(matcher.root()) {
            return false;
        }
        // Moving a directory does not touch the files in it.
        let was_left_alone = |stat: Stat| self.idle.contain(Time::changed(&stat));
        let mut directories =
            path.ancestors().skip(1).filter(|above| matcher.is_tool_directory(above));
        directories.all(|directory| rustix::fs::lstat(directory).is_ok_and(was_left_alone))
    }
}

/// Chooses what the server must not write, and keeps that on record.
pub(crate) fn choose_read_only(tree: &Tree, journal: &Journal) -> Result<Vec<PathBuf>, Refusal> {
    let matcher = Matcher::new(&journal.root.0, &journal.list);
    let mut chosen = BTreeSet::new();
    for StoredPath(file) in journal.files.keys() {
        let is_whole_tool_directory = |above: &&Path| {
            let has_checkouts = checkouts_in(above).is_some_and(|name| above.join(name).exists());
            matcher.is_tool_directory(above) && !has_checkouts
        };
        let path = covering_directories(file).find(is_whole_tool_directory).unwrap_or(file);
        // Git's own files have rules of their own, and a mount cannot cover a link.
        if !path.iter().any(|name| name == ".git") && !path.is_symlink() && path.exists() {
            chosen.insert(path);
        }
    }
    let mut chosen: Vec<PathBuf> = chosen.into_iter().map(Path::to_owned).collect();
    chosen.sort_by_key(|path| path.components().count());
    chosen.truncate(MAX_READ_ONLY);
    let paths = chosen.iter().cloned().map(StoredPath).collect();
    tree.records.save_without_sync(READ_ONLY, &ReadOnly { paths })?;
    Ok(chosen)
}
