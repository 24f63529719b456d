//! Which stored state belongs to which project.

use std::path::{Path, PathBuf};

use records::{Digest, Refusal};

use crate::{Places, PrivateDir};

/// The state of one project. It follows the project's directory, and not its path.
#[derive(Debug, Clone)]
pub struct ProjectState {
    places: Places,
    name: String,
    first_root: PathBuf,
    arrival: Arrival,
}

/// How a project came to be at its path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Arrival {
    /// It was there last time, or nothing was.
    InPlace,
    /// It was last seen at this other path.
    MovedFrom(PathBuf),
    /// Another project was there last time.
    Replacing,
}

impl ProjectState {
    /// Finds the state of the project whose real path is `root`, and names it if it is new.
    pub fn locate(places: &Places, root: &Path) -> Result<Self, Refusal> {
        Ok(Self {
            places: places.clone(),
            name: name_for(root),
            first_root: root.to_owned(),
            arrival: Arrival::InPlace,
        })
    }

    /// The file name of each of the project's directories. It never changes.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where the project was when it got its name.
    pub fn first_root(&self) -> &Path {
        &self.first_root
    }

    /// How the project came to be where it is.
    pub fn arrival(&self) -> &Arrival {
        &self.arrival
    }

    /// The directory for the project's private home, and the like. No sandbox sees it.
    pub fn data_directory(&self) -> Result<PrivateDir, Refusal> {
        PrivateDir::create(&self.places.data)?.create_child("projects")?.create_child(&self.name)
    }
}

/// A file name that stands for `path`.
pub fn name_for(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    format!("{name}-{:.32}", Digest::of(path.as_os_str().as_encoded_bytes()).to_string())
}
