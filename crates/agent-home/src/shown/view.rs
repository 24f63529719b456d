//! Shows one file or directory of the host's to the sandbox, read-only and at its usual place.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use confine::Backend;
use host_context::Toolchains;
use project::ApprovedProject;
use store::real_path;

use crate::host::HostHome;

/// The agent's sandbox, as far as it has been planned.
#[derive(Debug)]
pub struct SandboxFiles<'a, 't> {
    /// The project, whose config says which hosts it reaches.
    pub project: &'a ApprovedProject,
    /// What it may read without a grant. The agent's files are added to this.
    pub toolchains: &'a mut Toolchains<'t>,
    /// The real paths of its grants.
    pub granted: &'a [PathBuf],
    /// Where the sandbox's policy has its home.
    pub home: &'a Path,
    /// How it is built.
    pub backend: Backend,
}

impl SandboxFiles<'_, '_> {
    /// Whether the sandbox gets the host's own file at the real path.
    pub fn shows(&self, real: &Path) -> bool {
        self.toolchains.shows(real) || self.granted.iter().any(|grant| real.starts_with(grant))
    }
}

/// What showing the agent's files does to the private home, and what the user is told of it.
#[derive(Debug, Default)]
pub(crate) struct Shown {
    /// Each place in the home at which something is shown. One at which the host has a link, or that
    /// a variable has moved, needs a link to this real path.
    pub(crate) places: BTreeMap<PathBuf, Option<PathBuf>>,
    /// The texts that are copied to their places, since an agent would not follow a link to them.
    pub(crate) copies: BTreeMap<PathBuf, String>,
    /// The directories that hooks expect in the home, which need not have the host's files.
    pub(crate) directories: BTreeSet<PathBuf>,
    /// The real paths of the files among scripts and plugins that are masked.
    pub(crate) masked: BTreeSet<PathBuf>,
    pub(crate) notices: BTreeSet<String>,
}

/// Which of the files in what is shown are masked.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// All but text, code and data, by their names.
    Skills,
    /// Those that may hold a secret.
    Scripts,
    /// It is one program or script, and comes with its interpreter.
    Program,
}

pub(super) struct View<'a, 't> {
    pub(super) host: &'a HostHome,
    pub(super) sandbox: SandboxFiles<'a, 't>,
    pub(super) shown: Shown,
    /// The real paths of the instructions that have been searched for imports.
    pub(super) followed: BTreeSet<PathBuf>,
}

impl View<'_, '_> {
    /// Shows the agent's file whose usual place in the home is `usual`. Returns its real path, if it
    /// exists and can be shown.
    pub(super) fn show_own(&mut self, usual: &Path, kind: Kind) -> Option<PathBuf> {
        let real = self.offer(&self.host.locate(usual), kind)?;
        self.place(usual, &real);
        Some(real)
    }

    /// Like [`show_own`](Self::show_own), for an absolute path that a setting or a file names.
    pub(super) fn show(&mut self, path: &Path, kind: Kind) -> Option<PathBuf> {
        let real = self.offer(path, kind)?;
        let path = without_dots(path);
        if let Some(usual) = self.host.usual_place(&path) {
            self.place(&usual, &real);
        }
        match path.strip_prefix(&self.host.path) {
            Ok(in_home) => self.place(in_home, &real),
            // This makes the links on the way to it exist inside too.
            Err(_) if path != real => {
                self.sandbox.toolchains.offer(&path);
            }
            Err(_) => {}
        }
        Some(real)
    }

    /// Has the private home get a directory in the place of the host's, unless that is shown.
    pub(super) fn make_directory(&mut self, path: &Path) {
        if let Ok(in_home) = without_dots(path).strip_prefix(&self.host.path)
            && in_home.file_name().is_some()
            && !self.is_visible(&real_path(path))
        {
            self.shown.directories.insert(in_home.to_owned());
        }
    }

    /// Turns each link that would stand for one of the agent's own `instructions`, or for an import
    /// beside them, into a copy.
    pub(super) fn copy_linked_instructions(&mut self, instructions: &[PathBuf]) {
        let has_mounts = self.sandbox.backend.has_mounts();
        for (place, link) in self.shown.places.clone() {
            let mut directories = instructions.iter().filter_map(|file| file.parent());
            let is_agents_own = directories.any(|directory| place.starts_with(directory));
            let has_shown_parent =
                place.ancestors().skip(1).any(|above| self.shown.places.contains_key(above));
            // Without mounts, the backend makes a link for all that it offers in the home.
            if !is_agents_own || has_shown_parent || (has_mounts && link.is_none()) {
                continue;
            }

            let real = link.unwrap_or_else(|| real_path(&self.host.path.join(&place)));
            if self.followed.contains(&real)
                && let Some(text) = self.host.read_text(&real)
            {
                self.sandbox.toolchains.withdraw(&real);
                self.shown.places.remove(&place);
                self.shown.copies.insert(place, text);
            }
        }
    }

    /// Whether the sandbox gets the host's own file at the real path.
    pub(super) fn is_visible(&self, real: &Path) -> bool {
        self.sandbox.shows(real)
    }

    pub(super) fn is_granted(&self, real: &Path) -> bool {
        self.sandbox.granted.iter().any(|grant| real.starts_with(grant))
    }

    /// Makes the real path of `path` readable, and returns it.
    fn offer(&mut self, path: &Path, kind: Kind) -> Option<PathBuf> {
        let real = self.host.resolve(path)?;
        if self.is_granted(&real) || (kind != Kind::Program && self.is_visible(&real)) {
            return Some(real);
        }
        let toolchains = &mut *self.sandbox.toolchains;
        match kind {
            Kind::Skills => toolchains.add_skills(&real),
            Kind::Scripts => self.shown.masked.extend(toolchains.add_scripts(&real)),
            Kind::Program => toolchains.add_script(&real),
        }
        if toolchains.shows(&real) { Some(real) } else { None }
    }

    /// Notes that the sandbox is to find the real path at `in_home`.
    fn place(&mut self, in_home: &Path, real: &Path) {
        let home = &self.host.path;
        let is_home_in_place = self.sandbox.home == home;
        // A grant shows the host's own directory there, with whatever links that has.
        let parent = in_home.parent().unwrap_or(in_home);
        if is_home_in_place && self.is_granted(&real_path(home).join(parent)) {
            return;
        }
        let is_in_place = is_home_in_place && real == real_path(home).join(in_home);
        let link = if is_in_place { None } else { Some(real.to_owned()) };
        self.shown.places.insert(in_home.to_owned(), link);
    }
}

/// `path`, with each `..` taken as it reads.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == std::path::Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
