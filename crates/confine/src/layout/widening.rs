//! Works out how one more grant fits into the layout of a sandbox that is running.
//!
//! The result is what a launch with that grant would have given. What was hidden or protected stays
//! so, and what the sandbox already has beneath the grant stays on top of it.

use std::path::{Path, PathBuf};

use super::{Entry, FileKind, Layout};
use crate::policy::Access;
use crate::resolve::Resolved;
use crate::{Error, Facts, Policy};

/// One grant that is to be added to a layout.
#[derive(Debug)]
pub(crate) struct Widening {
    /// The grant's real path.
    pub(crate) path: PathBuf,
    /// Whether the sandbox has that access already. It may still lack a link that leads there.
    pub(crate) is_redundant: bool,
    /// The sandbox's mounts beneath the grant that must be put on top of it.
    pub(crate) kept: Vec<PathBuf>,
    /// Those of them that are copied there, and not moved. Each lies in an older grant, and a process
    /// that holds that open would see what the mount has covered.
    pub(crate) copied: Vec<PathBuf>,
    /// The new rules, with those of the sandbox's own that hold beneath the grant.
    pub(crate) policy: Policy,
}

impl Widening {
    /// `rules` has the grant, whose path leads to `grant`, and whatever is to hold inside it.
    pub(crate) fn new(
        layout: &Layout,
        rules: &Policy,
        grant: &Resolved,
        access: Access,
    ) -> Result<Self, Error> {
        let path = &grant.real;
        if layout.hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return Err(Error::conflict(path, "it is hidden"));
        }
        if access == Access::Write && layout.protected.iter().any(|it| path.starts_with(it)) {
            return Err(Error::conflict(path, "it is kept read-only"));
        }

        let is_redundant = layout.access(path) >= Some(access);
        let policy = rules.clone();
        let mut widening =
            Self { path: path.clone(), is_redundant, kept: Vec::new(), copied: Vec::new(), policy };
        if is_redundant {
            return Ok(widening);
        }
        for link in &grant.links {
            if layout.access(&link.at) == Some(Access::Write) {
                return Err(Error::RewritableLink { path: path.clone(), link: link.at.clone() });
            }
        }
        check_place_is_free(layout, path)?;
        widening.sort_entries_beneath(layout, access);
        widening.carry_over_rules(layout);
        Ok(widening)
    }

    /// The layout to mount. `facts` are those of [`policy`](Self::policy).
    pub(crate) fn added_layout(&self, layout: &Layout, facts: &Facts) -> Result<Layout, Error> {
        let mut added = Layout::new(&self.policy, facts).map_err(|error| match error {
            // The host has nothing on which to mount one of the sandbox's own files.
            Error::Path { path, .. } if layout.entries.contains_key(&path) => Error::InUse(path),
            other => other,
        })?;
        if self.is_redundant {
            let mut links = Layout::default();
            for (path, entry) in &added.entries {
                if matches!(entry, Entry::Link(_)) && added.entry_above(path).is_none() {
                    links.entries.insert(path.clone(), entry.clone());
                }
            }
            added = links;
        } else if added.access(&self.path).is_none() {
            return Err(Error::conflict(&self.path, "it is hidden"));
        }

        for path in &self.kept {
            // Nothing is ever created inside a grant, so the host must have something to mount on.
            let kind = layout.entries.get(path).map(kind_of);
            if added.entries.get(path) != kind.map(Entry::Hidden).as_ref() {
                return Err(needs_a_restart(path));
            }
        }

        // A link needs no recreating where the sandbox has it, or sees the host's own.
        let is_shown = |path: &Path| layout.access(path).is_some();
        added.entries.retain(|path, entry| {
            let is_outer_link = matches!(entry, Entry::Link(_)) && !path.starts_with(&self.path);
            !is_outer_link || !(is_shown(path) || layout.entries.contains_key(path))
        });
        Ok(added)
    }

    /// Whether `path` lies beneath the grant, and is not in one of the mounts that are kept.
    pub(crate) fn replaces(&self, path: &Path) -> bool {
        !self.is_redundant && path.starts_with(&self.path) && !self.is_in_kept(path)
    }

    pub(crate) fn is_in_kept(&self, path: &Path) -> bool {
        self.kept.iter().any(|kept| path.starts_with(kept))
    }

    pub(crate) fn is_in_copied(&self, path: &Path) -> bool {
        self.copied.iter().any(|copied| path.starts_with(copied))
    }

    /// Brings `layout` up to date, once `added` has been mounted.
    pub(crate) fn record_in(&self, layout: &mut Layout, mut added: Layout) {
        layout.entries.retain(|path, _| !self.replaces(path));
        added.entries.retain(|path, _| !self.is_in_kept(path));
        added.hidden.retain(|path| !self.is_in_kept(path));
        added.protected.retain(|path| !self.is_in_kept(path));

        layout.entries.append(&mut added.entries);
        layout.hidden.append(&mut added.hidden);
        layout.protected.append(&mut added.protected);
        layout.private_copies.append(&mut added.private_copies);
        layout.moved.extend(self.kept.iter().cloned());
    }

    /// Decides, for all that the sandbox has beneath the grant, whether it is kept or covered.
    fn sort_entries_beneath(&mut self, layout: &Layout, access: Access) {
        for (path, entry) in layout.entries_under(&self.path) {
            if self.is_in_kept(path) {
                continue;
            }
            match entry {
                Entry::Host { access: Access::Read, .. } if access == Access::Write => {}
                Entry::Link(_) => {}
                // The new rules have their own say about the host's files.
                Entry::Hidden(_) | Entry::File { .. } if layout.is_inside_grant(path) => {}
                Entry::File { contents, is_executable: false } => {
                    self.policy.file(path, contents.clone());
                }
                Entry::File { contents, is_executable: true } => {
                    self.policy.program(path, contents.clone());
                }
                _ => {
                    if layout.is_inside_grant(path) && !layout.moved.contains(path) {
                        self.copied.push(path.clone());
                    }
                    self.kept.push(path.clone());
                }
            }
        }
    }

    fn carry_over_rules(&mut self, layout: &Layout) {
        for path in &layout.hidden {
            if self.replaces(path) {
                self.policy.hide(path);
            }
        }
        for path in &layout.protected {
            if self.replaces(path) {
                self.policy.protect(path);
            }
        }
        for (path, source) in &layout.private_copies {
            if self.replaces(path) && path != source {
                self.policy.private_copy(path, source, None::<&str>);
            }
        }
        // Until a mount has been moved on top of the grant, the host's own files there are hidden.
        for path in &self.kept {
            self.policy.hide(path);
        }
    }
}

/// Refuses a place at which the sandbox has something of its own, or cannot be given a mount point.
fn check_place_is_free(layout: &Layout, path: &Path) -> Result<(), Error> {
    let is_free = match layout.deciding_entry(path) {
        None => true,
        Some((_, Entry::Host { .. })) => layout.source_of(path) == path,
        Some((at, Entry::Temporary | Entry::Substitute { access: Access::Write, .. })) => {
            at != path
        }
        Some(_) => false,
    };
    if is_free { Ok(()) } else { Err(needs_a_restart(path)) }
}

fn needs_a_restart(path: &Path) -> Error {
    Error::InUse(path.to_owned())
}

/// Whether an entry is mounted on a directory or on a file.
pub(crate) fn kind_of(entry: &Entry) -> FileKind {
    match entry {
        Entry::Host { kind, .. } | Entry::Hidden(kind) => *kind,
        Entry::Substitute { .. } | Entry::Temporary => FileKind::Directory,
        Entry::Alias { .. } | Entry::File { .. } | Entry::Link(_) => FileKind::File,
    }
}
