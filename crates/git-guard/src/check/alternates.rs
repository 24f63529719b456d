//! Remembers the repositories whose objects a sandbox has tried to borrow.
//!
//! A session can read what its repository's `alternates` names, if the user wrote that. But when the user
//! moves, copies or clones a repository in which a sandbox wrote it, nothing shows who did.

use std::collections::BTreeSet;
use std::path::Path;

use git_repo::{ALTERNATES_FILE, alternates_of};
use records::Refusal;
use store::{AppDirs, PrivateDir, Time, file_name_for_path, real_path};

use super::Check;

/// In the data directory. It has an empty file for each directory of objects.
const NAMED_BY_SANDBOX: &str = "named-by-sandbox";

/// Whether any sandbox may have put the real path `objects` in an `alternates` file.
pub fn was_named_by_sandbox(app_dirs: &AppDirs, objects: &Path) -> bool {
    let mark = app_dirs.data.join(NAMED_BY_SANDBOX).join(file_name_for_path(objects));
    mark.try_exists().unwrap_or(true)
}

impl Check<'_> {
    pub(crate) fn note_new_alternates(&self) -> Result<(), Refusal> {
        let mut named_before = BTreeSet::new();
        let mut named_since = BTreeSet::new();
        let at_launch = self.journal.repositories.iter().map(|repository| &repository.common.0);
        for git in self.found.git_directories.iter().chain(at_launch) {
            let objects = git.join("objects");
            let Ok(stat) = rustix::fs::stat(objects.join(ALTERNATES_FILE)) else { continue };
            let changed = Time::changed(&stat);
            let named = alternates_of(&objects).into_iter().map(|path| real_path(&path));
            if !changed.may_be_since(self.journal.since) {
                named_before.extend(named);
            } else if self.journal.died.is_none_or(|died| changed <= died) {
                named_since.extend(named);
            }
        }

        // A clone that is made inside names what the sandbox can read already.
        for objects in named_since.difference(&named_before) {
            if self.journal.writable.iter().all(|place| !objects.starts_with(&place.0)) {
                let data = PrivateDir::create(&self.tree.host.app_dirs.data)?;
                data.create_child(NAMED_BY_SANDBOX)?.write(&file_name_for_path(objects), b"")?;
            }
        }
        Ok(())
    }
}
