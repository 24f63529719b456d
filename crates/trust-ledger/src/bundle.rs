//! The bytes that are approved together, and how they differ from what was approved before.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use records::escape_bytes;
use store::ReadOnce;

use crate::diff;

/// The most bytes that the programs of one config file may have between them.
pub const MAX_PROGRAMS_SIZE: usize = 64 << 20;

/// A config file and the project files that it names. They are approved together.
#[derive(Debug)]
pub struct Bundle {
    pub(crate) path: PathBuf,
    pub(crate) contents: Contents,
    /// Whether other versions stay approved when this one is.
    pub(crate) keeps_earlier_versions: bool,
    /// Whether a worktree may inherit the approval of its main checkout.
    pub(crate) shares_approval: bool,
}

/// The bytes of a bundle.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Contents {
    /// The config file, or `None` if there is no such file.
    pub(crate) config: Option<Vec<u8>>,
    /// Each program, by its path in the project.
    pub(crate) programs: BTreeMap<String, Vec<u8>>,
}

impl Bundle {
    /// The config file at `path`, whose directory is a real path, as it was read or found missing.
    /// Approving it withdraws the approval of every other version.
    pub fn new(
        path: &Path,
        config: Option<ReadOnce>,
        programs: BTreeMap<String, ReadOnce>,
    ) -> Self {
        let programs = programs.into_iter().map(|(name, file)| (name, file.into_bytes())).collect();
        Self {
            path: path.to_owned(),
            contents: Contents { config: config.map(ReadOnce::into_bytes), programs },
            keeps_earlier_versions: false,
            shares_approval: true,
        }
    }

    /// Leaves the earlier versions approved too, for a file that differs between branches.
    #[must_use]
    pub fn keeping_earlier_versions(mut self) -> Self {
        self.keeps_earlier_versions = true;
        self
    }

    /// Keeps a worktree from using its main checkout's approval, for a file that means something
    /// else there.
    #[must_use]
    pub fn needing_own_approval(mut self) -> Self {
        self.shares_approval = false;
        self
    }
}

/// Bytes that the user approved. Only a [`Ledger`](crate::Ledger) makes one.
#[derive(Debug, Clone)]
pub struct Approved {
    contents: Contents,
    /// The programs in `contents` that were approved with another config file.
    shared_programs: BTreeSet<String>,
}

impl Approved {
    pub(crate) fn new(contents: Contents) -> Self {
        Self { contents, shared_programs: BTreeSet::new() }
    }

    /// Adds the programs of `other`, except where this has one of the same name.
    pub fn share_programs_of(&mut self, other: &Self) {
        for (name, bytes) in other.programs() {
            if !self.contents.programs.contains_key(name) {
                self.contents.programs.insert(name.clone(), bytes.clone());
                self.shared_programs.insert(name.clone());
            }
        }
    }

    /// The programs that were read from this project, and not shared from another checkout.
    pub fn own_programs(&self) -> impl Iterator<Item = (&String, &Vec<u8>)> {
        self.programs().iter().filter(|(name, _)| !self.shared_programs.contains(*name))
    }

    /// The config file's bytes, unless there is no such file.
    pub fn config(&self) -> Option<&[u8]> {
        self.contents.config.as_deref()
    }

    /// Each approved program, by its path in the project.
    pub fn programs(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.contents.programs
    }
}

/// A bundle that is not approved.
#[derive(Debug)]
pub struct Pending {
    pub(crate) bundle: Bundle,
    pub(crate) baseline: Baseline,
}

/// What a pending bundle is compared with.
#[derive(Debug)]
pub(crate) enum Baseline {
    /// Nothing is approved.
    Nothing,
    /// The approved version that was used last.
    LastUsed(Contents),
    /// The version that was used last, in a worktree that inherits it from its main checkout.
    Inherited(Contents),
    /// What was approved holds only for the project at this earlier root.
    ApprovedAt(PathBuf),
    /// What was approved holds only in the main checkout.
    ApprovedInMainCheckout,
    /// This file of the ledger cannot be read.
    Unreadable(PathBuf),
}

/// A program that is new, or that differs from its approved copy.
#[derive(Debug, Clone, Copy)]
pub struct ProgramChange<'a> {
    /// Its path in the project.
    pub name: &'a str,
    /// Whether it is a binary, whose contents no diff shows.
    pub is_binary: bool,
}

/// Which programs a diff covers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DiffScope {
    /// Every program, for a user who has asked to review them.
    AllPrograms,
    /// Only those that the approved config names. Unapproved config could name any file, and must
    /// not get that file printed.
    ApprovedPrograms,
}

impl Pending {
    /// The config file's bytes in the approved version that was used last.
    pub fn earlier_config(&self) -> Option<&[u8]> {
        self.earlier()?.config.as_deref()
    }

    /// Whether the version that was used last would still be approved after this one is.
    pub fn leaves_earlier_version_approved(&self) -> bool {
        match self.baseline {
            Baseline::LastUsed(_) => self.bundle.keeps_earlier_versions,
            Baseline::Inherited(_) => true,
            _ => false,
        }
    }

    /// The file of the ledger that cannot be read, if that is why this is pending.
    pub fn unreadable_record(&self) -> Option<&Path> {
        match &self.baseline {
            Baseline::Unreadable(path) => Some(path),
            _ => None,
        }
    }

    /// What happened, as in "airlock.toml was deleted".
    pub fn summary(&self) -> String {
        format!("{} {}", self.name(), self.reason())
    }

    /// Why the bundle is pending, as in "was deleted". It quotes nothing from the files.
    pub(crate) fn reason(&self) -> String {
        let config = &self.bundle.contents.config;
        match &self.baseline {
            Baseline::Unreadable(path) => format!(
                "has a record of approval that is damaged, or is from a later release: {path:?}"
            ),
            Baseline::ApprovedAt(root) => format!("was approved when the project was at {root:?}"),
            Baseline::ApprovedInMainCheckout => {
                "has a path with `..` that leads elsewhere than in the main checkout".into()
            }
            _ if config.is_none() => "was deleted".into(),
            _ if self.earlier_config() == config.as_deref() => {
                "names a program that has changed".into()
            }
            _ if self.earlier_config().is_some() => "has changed".into(),
            _ => "is not approved".into(),
        }
    }

    /// The programs that are new or have changed.
    pub fn program_changes(&self) -> impl Iterator<Item = ProgramChange<'_>> {
        let approved = |name| self.earlier().and_then(|earlier| earlier.programs.get(name));
        let programs = self.bundle.contents.programs.iter();
        programs
            .filter(move |(name, bytes)| approved(*name) != Some(bytes))
            .map(|(name, bytes)| ProgramChange { name, is_binary: diff::is_binary(bytes) })
    }

    /// The programs, as they were read.
    pub fn programs(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.bundle.contents.programs
    }

    /// The escaped lines of a unified diff of the config file, and of the programs in `scope`.
    pub fn diff_lines(&self, scope: DiffScope) -> Vec<String> {
        let nothing = Contents::default();
        let old = self.earlier().unwrap_or(&nothing);
        let new = &self.bundle.contents;
        let mut lines =
            diff::since_approval(&self.name(), old.config.as_deref(), new.config.as_deref());

        let mut names: BTreeSet<_> = old.programs.keys().collect();
        if scope == DiffScope::AllPrograms {
            names.extend(new.programs.keys());
        }
        for name in names {
            let before = old.programs.get(name).map(Vec::as_slice);
            let after = new.programs.get(name).map(Vec::as_slice);
            lines.extend(diff::since_approval(name, before, after));
        }
        lines
    }

    /// The approved bytes that this bundle is compared with.
    fn earlier(&self) -> Option<&Contents> {
        match &self.baseline {
            Baseline::LastUsed(contents) | Baseline::Inherited(contents) => Some(contents),
            _ => None,
        }
    }

    /// The config file's name, escaped.
    fn name(&self) -> String {
        escape_bytes(self.bundle.path.file_name().unwrap_or_default().as_bytes())
    }
}
