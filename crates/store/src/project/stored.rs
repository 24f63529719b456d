//! The stored formats of the registry of projects.

use std::path::{Path, PathBuf};

use records::{Digest, Digester};
use serde::{Deserialize, Serialize};

use super::name::{file_name_for_path, name_with_digest};
use super::observed::Position;
use crate::{FileId, StoredPath, Versioned};

/// What never changes about a project.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Project {
    pub(super) name: ProjectName,
    pub(super) first_root: StoredPath,
}

impl Project {
    /// The file name of the guard's journal for this project.
    pub(super) fn journal_name(&self) -> String {
        format!("{}.json", self.name.as_str())
    }

    /// The first project at `root`. Release 0.1 named all state after the path, so it has that
    /// state.
    pub(super) fn first_at(root: &Path) -> Self {
        Self {
            name: ProjectName(file_name_for_path(root)),
            first_root: StoredPath(root.to_owned()),
        }
    }

    /// A project at a path where another has been. Its name is made from what identifies it, so
    /// that every process arrives at the same one, whether or not it has been recorded yet.
    pub(super) fn later_at(
        root: &Path,
        directory: Option<FileId>,
        repository: Option<FileId>,
    ) -> Self {
        let mut digester = Digester::default();
        digester.add(root.as_os_str().as_encoded_bytes());
        for identity in [directory, repository] {
            digester.add(b"\0");
            digester.add(identity.map(id_to_string).unwrap_or_default().as_bytes());
        }
        let name = ProjectName(name_with_digest(root, digester.finish()));
        Self { name, first_root: StoredPath(root.to_owned()) }
    }
}

/// A project's name. It is safe as a file name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct ProjectName(String);

impl ProjectName {
    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for ProjectName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if is_plain && !name.is_empty() { Ok(Self(name)) } else { Err("not a project's name") }
    }
}

/// Which project a directory holds, wherever the directory is.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct DirectoryRecord {
    /// The identity that the registry's own directory had when this was written.
    pub(super) registry: FileId,
    pub(super) last_root: StoredPath,
    pub(super) project: Project,
    /// The project's `.git` directory. With none on record, any is taken for the project's own.
    pub(super) repository: Option<FileId>,
    /// The projects that the directory held before, each with another `.git`.
    pub(super) earlier: Vec<EarlierProject>,
    /// Where the directory last was in a repository around it.
    #[serde(default)]
    pub(super) position: Option<Position>,
}

impl Versioned for DirectoryRecord {
    const VERSION: u32 = 1;
}

impl DirectoryRecord {
    pub(super) const PREFIX: &str = "directory-";

    pub(super) fn file_name(directory: FileId) -> String {
        format!("{}{}.json", Self::PREFIX, id_to_string(directory))
    }

    /// The directory that the record with this file name is about.
    pub(super) fn directory_in(file_name: &str) -> Option<FileId> {
        let mut numbers = file_name.strip_prefix(Self::PREFIX)?.strip_suffix(".json")?.split('-');
        let inode = numbers.next()?.parse().ok()?;
        let birth_time = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
        Some(FileId::new(inode, birth_time))
    }
}

/// A project whose `.git` directory was replaced. It comes back if that directory does.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct EarlierProject {
    pub(super) project: Project,
    pub(super) repository: FileId,
}

/// Which project was last at a path.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PathRecord {
    /// The identity that the registry's own directory had when this was written.
    pub(super) registry: FileId,
    /// The path. It is stored for people to read, since the file's name has only its digest.
    pub(super) root: StoredPath,
    pub(super) project: Project,
    /// The identity of its directory. It is `None` if the project is identified by its path.
    pub(super) directory: Option<FileId>,
    /// Whether the project has since been seen at another path.
    pub(super) moved_away: bool,
}

impl Versioned for PathRecord {
    const VERSION: u32 = 1;
}

impl PathRecord {
    pub(super) const PREFIX: &str = "path-";

    pub(super) fn file_name(root: &Path) -> String {
        format!("{}{}.json", Self::PREFIX, Digest::of(root.as_os_str().as_encoded_bytes()))
    }
}

/// Which sub-project was last at a position in a repository.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct PositionRecord {
    pub(super) project: Project,
    /// The directory that was last there.
    pub(super) directory: FileId,
    pub(super) last_root: StoredPath,
}

impl Versioned for PositionRecord {
    const VERSION: u32 = 1;
}

impl PositionRecord {
    pub(super) const PREFIX: &str = "position-";

    pub(super) fn file_name(position: &Position) -> String {
        let path = Digest::of(position.path.0.as_os_str().as_encoded_bytes());
        format!("{}{}-{path}.json", Self::PREFIX, id_to_string(position.repository))
    }
}

/// What one record says of a project.
pub(super) struct Sighting {
    pub(super) name: String,
    pub(super) root: PathBuf,
    pub(super) directory: Option<FileId>,
    /// Whether it is a part of a repository, where a switch of branches may bring it back.
    pub(super) is_in_repository: bool,
}

/// An identity as it is written in a file's name.
fn id_to_string(identity: FileId) -> String {
    let (seconds, nanoseconds) = identity.birth_time().unwrap_or_default();
    format!("{}-{seconds}-{nanoseconds}", identity.inode())
}

#[test]
fn saved_copies_open_whole() {
    crate::versioned::assert_opens_whole::<DirectoryRecord>("*/identity/directory-*.json");
    crate::versioned::assert_opens_whole::<PathRecord>("*/identity/path-*.json");
    crate::versioned::assert_opens_whole::<PositionRecord>("*/position-*.json");
}
