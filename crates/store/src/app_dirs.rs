//! The directories and files that Airlock trusts, and what chose each one's path.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use records::{Code, Environment, Refusal};
use rustix::fs::Access;

use crate::known_dirs::{self, KnownDirs};
use crate::{PrivateDir, StoredPath};

/// Where Airlock keeps one user's files.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AppDirs {
    /// The user's home directory.
    pub home: PathBuf,
    /// The global config file.
    pub global_config: PathBuf,
    /// The directory of approvals and other records.
    pub state: PathBuf,
    /// The directory of private homes and tools' state.
    pub data: PathBuf,
    /// The directory that holds each session's sockets. It never comes from the environment.
    pub runtime: PathBuf,
    /// The default state directories of `HOME` and of the account's home, less the one in use.
    unused_default_states: Vec<PathBuf>,
    /// The anchors that no sandbox may read either.
    private_anchors: Vec<Anchor>,
    /// The anchors that a sandbox only must not change.
    readable_anchors: Vec<Anchor>,
}

/// A path that no sandbox may write or redirect.
#[derive(Debug, Clone)]
pub(crate) struct Anchor {
    /// What it is, in the words of an error message.
    pub(crate) description: &'static str,
    pub(crate) path: PathBuf,
    pub(crate) origin: Origin,
}

/// Why an anchor is where it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// This launch uses it.
    InUse {
        /// The environment variable that can move it.
        variable: &'static str,
        /// Its path relative to the home directory, unless the variable has moved it.
        in_home: Option<&'static str>,
    },
    /// A launch with no variable set would use it, as one from another of the user's shells may.
    Default,
    /// A launch with other variables has used it.
    UsedBefore,
    /// No variable moves it.
    Fixed,
}

impl AppDirs {
    /// Works out the paths from the environment. `binaries` are Airlock's own programs.
    pub fn locate(env: &Environment, binaries: &[PathBuf]) -> Result<Self, Refusal> {
        let homes = Homes::locate(env)?;
        let global_config = CONFIG.path_in_use(env, &homes)?;
        let state = STATE.path_in_use(env, &homes)?;
        let data = DATA.path_in_use(env, &homes)?;
        let runtime = platform::runtime_directory();

        let mut private_anchors = CONFIG.anchors(&homes, &global_config);
        private_anchors.extend(STATE.anchors(&homes, &state));
        private_anchors.extend(DATA.anchors(&homes, &data));
        private_anchors.push(Anchor::fixed("the runtime directory", runtime.clone()));
        let list = known_dirs::list_beside(&runtime);
        private_anchors.push(Anchor::fixed("the list of Airlock's directories", list));

        let mut readable_anchors = Vec::new();
        for binary in binaries {
            readable_anchors.push(Anchor::fixed("Airlock's own program", binary.clone()));
        }
        readable_anchors.push(Anchor::fixed("other sandboxes' own files", confine::stages()));

        let mut app_dirs = Self {
            unused_default_states: STATE.unused_defaults(&homes, &state),
            home: homes.in_use,
            global_config,
            state,
            data,
            runtime,
            private_anchors,
            readable_anchors,
        };
        app_dirs.add_anchors_of_other_launches();
        Ok(app_dirs)
    }

    /// Refuses if one of Airlock's directories is a link, or is open to other users.
    pub fn check_directories(&self) -> Result<(), Refusal> {
        for path in [&self.state, &self.data, &self.runtime] {
            PrivateDir::open(path)?;
        }
        Ok(())
    }

    /// The directory that has the guard's journal for each project whose sessions have not been
    /// checked yet.
    pub fn open_journals_dir(&self) -> PathBuf {
        self.state.join("guard/open")
    }

    /// The paths that no sandbox may read, even through a grant.
    pub fn private_paths(&self) -> impl Iterator<Item = &Path> {
        self.private_anchors
            .iter()
            .filter(|anchor| anchor.origin != Origin::Default || anchor.path.exists())
            .map(|anchor| anchor.path.as_path())
    }

    /// Every anchor.
    pub(crate) fn anchors(&self) -> impl Iterator<Item = &Anchor> {
        self.private_anchors.iter().chain(&self.readable_anchors)
    }

    /// The data directory in use, and each other one that this user is known to have.
    pub(crate) fn data_directories(&self) -> impl Iterator<Item = &Path> {
        self.anchors()
            .filter(|anchor| anchor.description == DATA.description)
            .map(|anchor| anchor.path.as_path())
    }

    /// Adds these directories to the lists from which other launches learn to protect them. Call
    /// it before anything is stored in them.
    pub(crate) fn register(&self) -> Result<(), Refusal> {
        let mut states: Vec<&PathBuf> = self.unused_default_states.iter().collect();
        if self.is_moved_by_xdg_variable() {
            states.push(&self.state);
        }

        let mut lists = vec![known_dirs::list_beside(&self.runtime)];
        for state in states {
            // A home that cannot be written is a common reason to move the state.
            if rustix::fs::access(state, Access::WRITE_OK).is_ok() {
                lists.push(known_dirs::list_in(state));
            }
        }

        let entry = KnownDirs {
            global_config: StoredPath(self.global_config.clone()),
            state: StoredPath(self.state.clone()),
            data: StoredPath(self.data.clone()),
        };
        for list in lists {
            entry.add_to_list(&list)?;
        }
        Ok(())
    }

    /// Makes an anchor of each existing path that a launch with other variables has registered.
    fn add_anchors_of_other_launches(&mut self) {
        let states = self.unused_default_states.iter().chain([&self.state]);
        let mut lists: Vec<PathBuf> = states.map(|state| known_dirs::list_in(state)).collect();
        lists.push(known_dirs::list_beside(&self.runtime));

        for known in lists.iter().flat_map(|list| known_dirs::read_list(list)) {
            self.add_used_anchor(&CONFIG, known.global_config.0);
            self.add_used_anchor(&STATE, known.state.0);
            self.add_used_anchor(&DATA, known.data.0);
        }
    }

    fn add_used_anchor(&mut self, location: &XdgLocation, path: PathBuf) {
        let is_new = self.private_anchors.iter().all(|anchor| anchor.path != path);
        if is_new && path.exists() {
            self.private_anchors.push(location.anchor(path, Origin::UsedBefore));
        }
    }

    fn is_moved_by_xdg_variable(&self) -> bool {
        self.anchors().any(|anchor| matches!(anchor.origin, Origin::InUse { in_home: None, .. }))
    }
}

impl Anchor {
    fn fixed(description: &'static str, path: PathBuf) -> Self {
        Self { description, path, origin: Origin::Fixed }
    }
}

/// One of the three paths that an XDG variable can move.
struct XdgLocation {
    description: &'static str,
    variable: &'static str,
    /// Its path beneath the directory that the variable names.
    in_base: &'static str,
    /// Its path beneath the home directory, if the variable is not set.
    in_home: &'static str,
}

const CONFIG: XdgLocation = XdgLocation {
    description: "the global config",
    variable: "XDG_CONFIG_HOME",
    in_base: "airlock/airlock.toml",
    in_home: ".config/airlock/airlock.toml",
};
const STATE: XdgLocation = XdgLocation {
    description: "the ledger of approvals",
    variable: "XDG_STATE_HOME",
    in_base: "airlock",
    in_home: ".local/state/airlock",
};
const DATA: XdgLocation = XdgLocation {
    description: "the store of private homes",
    variable: "XDG_DATA_HOME",
    in_base: "airlock",
    in_home: ".local/share/airlock",
};

impl XdgLocation {
    fn path_in_use(&self, env: &Environment, homes: &Homes) -> Result<PathBuf, Refusal> {
        match absolute_path_from(env, self.variable)? {
            Some(base) => Ok(base.join(self.in_base)),
            None => Ok(homes.in_use.join(self.in_home)),
        }
    }

    /// An anchor for the path in use, and one for each default path that is not in use.
    fn anchors(&self, homes: &Homes, in_use: &Path) -> Vec<Anchor> {
        let is_default = in_use == homes.in_use.join(self.in_home);
        let in_home = if is_default { Some(self.in_home) } else { None };
        let origin = Origin::InUse { variable: self.variable, in_home };

        let mut anchors = vec![self.anchor(in_use.to_owned(), origin)];
        for path in self.unused_defaults(homes, in_use) {
            anchors.push(self.anchor(path, Origin::Default));
        }
        anchors
    }

    fn anchor(&self, path: PathBuf, origin: Origin) -> Anchor {
        Anchor { description: self.description, path, origin }
    }

    /// The default path in each of `homes`, other than `in_use`.
    fn unused_defaults(&self, homes: &Homes, in_use: &Path) -> Vec<PathBuf> {
        let homes = std::iter::once(&homes.in_use).chain(&homes.of_account);
        homes.map(|home| home.join(self.in_home)).filter(|path| path != in_use).collect()
    }
}

/// The user's home directories.
struct Homes {
    /// The one that `HOME` names, or else the account's.
    in_use: PathBuf,
    /// The account's own, if `HOME` names another.
    of_account: Option<PathBuf>,
}

impl Homes {
    fn locate(env: &Environment) -> Result<Self, Refusal> {
        let of_account = crate::accounts::own_home();
        let Some(in_use) = absolute_path_from(env, "HOME")?.or(of_account.clone()) else {
            let cause = "this account has no home directory";
            return Err(Refusal::new(Code::ConfigInvalid, cause, "Set HOME."));
        };
        // A service's account often names a home that does not exist, or that is someone else's.
        let of_account = of_account.filter(|home| *home != in_use && is_owned_by_user(home));
        Ok(Self { in_use, of_account })
    }
}

fn is_owned_by_user(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.uid() == rustix::process::geteuid().as_raw())
}

/// The path in `variable`, if that is set. A relative path is refused, because it would lead into
/// whichever project is the working directory.
fn absolute_path_from(env: &Environment, variable: &str) -> Result<Option<PathBuf>, Refusal> {
    match env.non_empty(variable).map(PathBuf::from) {
        Some(path) if path.is_relative() => {
            tracing::debug!(variable, "refused an anchor: the variable holds a relative path");
            Err(Refusal::new(
                Code::AnchorUnsafe,
                format!("{variable} is the relative path {path:?}"),
                format!("Unset {variable}, or set it to an absolute path outside the project."),
            ))
        }
        path => Ok(path),
    }
}
