//! Copies this project's conversations and memory into the private home, so that resuming works.
//!
//! The host's are never written. One that has gone on there is copied again, unless it has gone on
//! inside too.

mod find;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use config_layers::{ConversationLayout, Conversations};
use serde::{Deserialize, Serialize};
use store::{HostileDir, NoFollowPath, Time, real_path};

use self::find::{find_own, owner_in, owner_of};
use crate::document::left_alone;
use crate::host::{HostHome, children, expand_wildcards};
use crate::notices;
use crate::placed::HomeUse;

/// How much one launch copies. The rest comes with the next.
const MAX_BYTES: u64 = 4 << 30;
/// An index that the agent must build again is renamed to its name and this.
const OLD_INDEX_SUFFIX: &str = ".before-copy";

/// What has been copied into one private home.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Copied {
    /// When each file had last been changed on the host, by its place in the private home.
    files: BTreeMap<String, Time>,
    /// Conversations that have not changed since then have been found to be another project's.
    searched: Option<Time>,
    /// Whether the agent's indexes lack some of these.
    needs_indexing: bool,
}

/// One launch's copying.
struct Copier<'a> {
    host: &'a HostHome,
    home: &'a HostileDir,
    copied: &'a mut Copied,
    bytes: u64,
    /// The files that have changed both on the host and inside.
    diverged: BTreeSet<String>,
    notices: Vec<String>,
}

impl Copied {
    /// Brings the home's copies of all `kinds` up to date. Returns what the user should know.
    pub(crate) fn update(
        &mut self,
        host: &HostHome,
        home: &HostileDir,
        kinds: &[Conversations],
        usage: HomeUse,
    ) -> Vec<String> {
        let _span = tracing::debug_span!("copy conversations").entered();
        let start = Time::now();
        let mut copier = Copier {
            host,
            home,
            copied: self,
            bytes: 0,
            diverged: BTreeSet::new(),
            notices: Vec::new(),
        };
        let mut has_searched = false;
        for kind in kinds {
            let bytes_before = copier.bytes;
            has_searched |= copier.copy_kind(kind);
            copier.copied.needs_indexing |= copier.bytes > bytes_before && !kind.indexes.is_empty();
        }
        if copier.copied.needs_indexing && usage == HomeUse::Idle {
            copier.set_indexes_aside(kinds);
        }

        let Copier { bytes, diverged, mut notices, .. } = copier;
        if bytes > MAX_BYTES {
            notices.push(
                "the conversations are over 4 GiB, so the next launch copies the rest.".into(),
            );
        } else if has_searched && notices.is_empty() {
            self.searched = Some(start);
        }
        if !diverged.is_empty() {
            notices.push(format!(
                "these have changed both on the host and in the sandbox, which keeps its own: {}. To \
                 get the host's, delete one in the sandbox.",
                notices::list(&Vec::from_iter(diverged))
            ));
        }
        notices
    }

    /// Whether the file or a file in the directory at `usual` has been copied.
    fn has(&self, usual: &Path) -> bool {
        let name = usual.to_string_lossy().into_owned();
        let first_beneath = self.files.range(format!("{name}/")..).next();
        self.files.contains_key(&name)
            || first_beneath.is_some_and(|(it, _)| Path::new(it).starts_with(usual))
    }
}

impl Copier<'_> {
    /// Copies the conversations of one kind. Returns whether it had to read any to find its owner.
    fn copy_kind(&mut self, kind: &Conversations) -> bool {
        if kind.layout == ConversationLayout::Lines {
            self.copy_own_lines(kind);
            return false;
        }
        let has_read = std::cell::Cell::new(false);
        let searched = self.copied.searched;
        let worth_reading = |place: &Path| {
            let is_new = |since| place.metadata().is_ok_and(|it| changed(&it).may_be_since(since));
            let is_worth =
                kind.layout == ConversationLayout::ByProject || searched.is_none_or(is_new);
            has_read
                .set(has_read.get() || (is_worth && kind.layout == ConversationLayout::Separate));
            is_worth
        };
        let known =
            |usual: &Path| kind.layout == ConversationLayout::Separate && self.copied.has(usual);

        for usual in find_own(self.host, kind, &known, &worth_reading) {
            let Some(real) = self.host.resolve(&self.host.locate(&usual)) else { continue };
            let in_home = self.place_in_home(kind, &usual, &real);
            if kind.parts.is_empty() {
                self.copy_tree(&real, &in_home);
            }
            for part in &kind.parts {
                self.copy_tree(&real.join(part), &in_home.join(part));
            }
        }
        has_read.get()
    }

    /// Where the conversations at `usual` go. The agent may have a directory for them already.
    fn place_in_home(&self, kind: &Conversations, usual: &Path, real: &Path) -> PathBuf {
        if kind.layout != ConversationLayout::ByProject {
            return usual.to_owned();
        }
        let owner = owner_of(real, kind);
        let home = real_path(self.home.path());
        let mut existing =
            expand_wildcards(&kind.path, |directory| home.join(directory)).into_iter();
        existing.find(|own| owner_of(&home.join(own), kind) == owner).unwrap_or(usual.to_owned())
    }

    /// Copies the file at the real path, or all files beneath it. It follows no link.
    fn copy_tree(&mut self, real: &Path, in_home: &Path) {
        let mut pending = vec![(real.to_owned(), in_home.to_owned())];
        while self.bytes <= MAX_BYTES
            && let Some((source, destination)) = pending.pop()
        {
            let Ok(metadata) = source.symlink_metadata() else { continue };
            if metadata.is_dir() {
                for child in children(&source) {
                    let name = child.file_name().unwrap_or_default().to_owned();
                    pending.push((child, destination.join(name)));
                }
            } else if metadata.is_file() && self.needs_copy(&destination, &metadata) {
                let copied =
                    open(&source).and_then(|mut it| self.copy(&mut it, &destination, &metadata));
                self.note_failure(&destination, copied);
            }
        }
    }

    /// Copies this project's lines of a file that all projects share.
    fn copy_own_lines(&mut self, kind: &Conversations) {
        let place = self.host.locate(&kind.path);
        let Ok(metadata) = place.metadata() else { return };
        let Some(key) = &kind.owner_key else { return };
        let is_first_copy = !self.copied.has(&kind.path);
        // Both sides add to it all the time, which is no news to the user.
        let needs_copy = self.needs_copy(&kind.path, &metadata);
        self.diverged.remove(&format!("~/{}", kind.path.display()));
        let file = if needs_copy { self.host.read(&place) } else { None };
        let Some(file) = file else { return };

        let root = self.host.project.root.as_os_str().as_encoded_bytes();
        let mut own = Vec::new();
        for line in file.bytes().split_inclusive(|byte| *byte == b'\n') {
            let may_be_own = line.windows(root.len()).any(|window| window == root);
            if may_be_own
                && owner_in(line, &place, key)
                    .is_some_and(|it| self.host.project.is_in_checkout(&it))
            {
                own.extend_from_slice(line);
            }
        }
        if !own.is_empty() || !is_first_copy {
            let copied = self.copy(&mut own.as_slice(), &kind.path, &metadata);
            self.note_failure(&kind.path, copied);
        }
    }

    /// Whether the host's file, which has `metadata`, is to be copied to `destination`.
    fn needs_copy(&mut self, destination: &Path, metadata: &Metadata) -> bool {
        let on_host = Time(metadata.mtime(), metadata.mtime_nsec());
        let last_copied = self.copied.files.get(&*destination.to_string_lossy()).copied();
        if last_copied == Some(on_host) {
            return false;
        }
        let in_home = NoFollowPath::open_in(self.home, destination).and_then(|entry| entry.stat());
        let Ok(Some(stat)) = in_home else { return true };
        let modified = Some(Time::modified(&stat));
        // The agent makes some small files itself, with the same contents on both sides.
        let is_same = u64::try_from(stat.st_size) == Ok(metadata.len()) && last_copied.is_none();
        if modified != last_copied && !is_same {
            self.diverged.insert(format!("~/{}", destination.display()));
        }
        modified == last_copied
    }

    fn copy(
        &mut self,
        source: &mut impl Read,
        destination: &Path,
        metadata: &Metadata,
    ) -> io::Result<()> {
        // Agents resume the conversation that was changed last, so the copy keeps that time.
        self.home.copy_in(destination, source, metadata.modified()?)?;
        let modified = Time(metadata.mtime(), metadata.mtime_nsec());
        self.copied.files.insert(destination.to_string_lossy().into_owned(), modified);
        self.bytes += metadata.len();
        Ok(())
    }

    fn note_failure(&mut self, destination: &Path, result: io::Result<()>) {
        // One notice is enough: the rest fail for the same reason.
        if let Err(error) = result
            && self.notices.is_empty()
        {
            self.notices.push(left_alone(destination, error));
        }
    }

    /// Has the agent build its indexes again, with the copies in them.
    fn set_indexes_aside(&mut self, kinds: &[Conversations]) {
        let home = real_path(self.home.path());
        let patterns = kinds.iter().flat_map(|kind| &kind.indexes);
        for index in patterns.flat_map(|it| expand_wildcards(it, |directory| home.join(directory)))
        {
            let old = PathBuf::from(format!("{}{OLD_INDEX_SUFFIX}", index.display()));
            let renamed = NoFollowPath::open_in(self.home, &index)
                .and_then(|it| it.rename_to(&NoFollowPath::open_in(self.home, &old)?));
            self.note_failure(&index, renamed);
        }
        self.copied.needs_indexing = false;
    }
}

fn open(real: &Path) -> io::Result<File> {
    NoFollowPath::open(real)?.open_file()
}

/// When a file's status last changed, which no copy or restore can set back.
fn changed(metadata: &Metadata) -> Time {
    Time(metadata.ctime(), metadata.ctime_nsec())
}
