//! The directories and files that Airlock trusts, and what chose each.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use records::{Code, Environment, Refusal};

use crate::{StoredPath, known_places};

/// Where things live for one user.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AppDirs {
    /// The user's home directory.
    pub home: PathBuf,
    /// The global config file.
    pub global_config: PathBuf,
    /// Approvals and other records.
    pub state: PathBuf,
    /// Private homes and tools' state.
    pub data: PathBuf,
    /// The directory that holds each session's sockets. It never comes from the environment.
    pub runtime: PathBuf,
    /// The default state directories of `HOME` and of the account's home, less the one in use.
    pub(crate) usual_states: Vec<PathBuf>,
    pub(crate) anchors: Vec<Anchor>,
    /// How many of the anchors come before the binaries.
    private: usize,
}

/// A place that no sandbox may write or redirect.
#[derive(Debug, Clone)]
pub(crate) struct Anchor {
    pub(crate) what: &'static str,
    pub(crate) path: PathBuf,
    pub(crate) origin: Origin,
}

/// Why an anchor is where it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// This launch uses it, and `variable` moves it. Unless it has been moved, it is `in_home`.
    InUse { variable: &'static str, in_home: Option<&'static str> },
    /// A launch with no variable set would use it. The user's other shells may have none.
    Usual,
    /// A launch with other variables has used it.
    UsedBefore,
    /// No variable moves it.
    Fixed,
}

/// One of the three places that a variable moves.
struct Movable {
    what: &'static str,
    variable: &'static str,
    /// Its path beneath the directory that the variable names.
    name: &'static str,
    /// Its path beneath the home, if the variable is not set.
    default: &'static str,
}

const CONFIG: Movable = Movable {
    what: "the global config",
    variable: "XDG_CONFIG_HOME",
    name: "airlock/airlock.toml",
    default: ".config/airlock/airlock.toml",
};
const STATE: Movable = Movable {
    what: "the ledger of approvals",
    variable: "XDG_STATE_HOME",
    name: "airlock",
    default: ".local/state/airlock",
};
const DATA: Movable = Movable {
    what: "the store of private homes",
    variable: "XDG_DATA_HOME",
    name: "airlock",
    default: ".local/share/airlock",
};

impl Movable {
    /// Returns the path in use. It adds that to `anchors`, and the default in each of `homes`.
    fn locate(
        &self,
        env: &Environment,
        homes: &Homes,
        anchors: &mut Vec<Anchor>,
    ) -> Result<PathBuf, Refusal> {
        let Self { what, variable, .. } = *self;
        let default = homes.in_use.join(self.default);
        let path = absolute(env, variable)?.map_or(default.clone(), |base| base.join(self.name));
        let in_home = (path == default).then_some(self.default);
        anchors.push(Anchor {
            what,
            path: path.clone(),
            origin: Origin::InUse { variable, in_home },
        });
        for usual in self.usual_paths(homes, &path) {
            anchors.push(Anchor { what, path: usual, origin: Origin::Usual });
        }
        Ok(path)
    }

    fn usual_paths(&self, homes: &Homes, in_use: &Path) -> Vec<PathBuf> {
        let all = [&homes.in_use].into_iter().chain(&homes.of_account);
        all.map(|home| home.join(self.default)).filter(|path| path != in_use).collect()
    }
}

struct Homes {
    in_use: PathBuf,
    /// The account's own, if `HOME` names another.
    of_account: Option<PathBuf>,
}

impl Homes {
    fn locate(env: &Environment) -> Result<Self, Refusal> {
        let of_account = crate::accounts::own_home();
        let Some(in_use) = absolute(env, "HOME")?.or(of_account.clone()) else {
            let cause = "this account has no home directory";
            return Err(Refusal::new(Code::ConfigInvalid, cause, "Set HOME."));
        };
        // An account for a service often names a home that is not there, or is another's.
        let is_own = |home: &PathBuf| {
            home.metadata().is_ok_and(|meta| meta.uid() == rustix::process::geteuid().as_raw())
        };
        let of_account = of_account.filter(|home| *home != in_use && is_own(home));
        Ok(Self { in_use, of_account })
    }
}

impl AppDirs {
    /// Works out the places from the environment. `binaries` are Airlock's own.
    pub fn locate(env: &Environment, binaries: &[PathBuf]) -> Result<Self, Refusal> {
        let homes = Homes::locate(env)?;
        let mut anchors = Vec::new();
        let global_config = CONFIG.locate(env, &homes, &mut anchors)?;
        let state = STATE.locate(env, &homes, &mut anchors)?;
        let data = DATA.locate(env, &homes, &mut anchors)?;
        let usual_states = STATE.usual_paths(&homes, &state);
        let runtime = platform::runtime_directory();
        let fixed = |what, path| Anchor { what, path, origin: Origin::Fixed };
        anchors.push(fixed("the runtime directory", runtime.clone()));
        anchors.push(fixed("the list of Airlock's directories", known_places::beside(&runtime)));

        for known in known_places::read(&runtime, usual_states.iter().chain([&state])) {
            let paths = [(CONFIG, known.global_config), (STATE, known.state), (DATA, known.data)];
            for (Movable { what, .. }, StoredPath(path)) in paths {
                if anchors.iter().all(|anchor| anchor.path != path) && path.exists() {
                    anchors.push(Anchor { what, path, origin: Origin::UsedBefore });
                }
            }
        }
        let private = anchors.len();
        for binary in binaries {
            anchors.push(fixed("Airlock's own program", binary.clone()));
        }
        anchors.push(fixed("other sandboxes' own files", confine::stages()));
        let home = homes.in_use;
        Ok(Self { home, global_config, state, data, runtime, usual_states, anchors, private })
    }

    /// Refuses if one of Airlock's directories is a link, or is open to other users.
    pub fn check_directories(&self) -> Result<(), Refusal> {
        let directories = [&self.state, &self.data, &self.runtime];
        directories.into_iter().try_for_each(|path| crate::PrivateDir::open(path).map(drop))
    }

    /// The directory with the guard's journal of each project whose sessions are not yet checked.
    pub fn open_journals(&self) -> PathBuf {
        self.state.join("guard/open")
    }

    /// What no sandbox may read either, even through a grant.
    pub fn private(&self) -> impl Iterator<Item = &Path> {
        let private = self.anchors.iter().take(self.private);
        let matters = |anchor: &&Anchor| anchor.origin != Origin::Usual || anchor.path.exists();
        private.filter(matters).map(|anchor| &*anchor.path)
    }

    /// Whether an XDG variable has moved any of the places out of its default.
    pub(crate) fn has_moved_part(&self) -> bool {
        let is_moved =
            |anchor: &Anchor| matches!(anchor.origin, Origin::InUse { in_home: None, .. });
        self.anchors.iter().any(is_moved)
    }

    /// The data directory in use, and each other that this user is known to have.
    pub(crate) fn data_directories(&self) -> impl Iterator<Item = &Path> {
        self.anchors.iter().filter(|anchor| anchor.what == DATA.what).map(|anchor| &*anchor.path)
    }
}

/// A relative path would lead into whichever project is the working directory.
fn absolute(env: &Environment, variable: &str) -> Result<Option<PathBuf>, Refusal> {
    match env.non_empty(variable).map(PathBuf::from) {
        Some(path) if path.is_relative() => Err(Refusal::new(
            Code::AnchorUnsafe,
            format!("{variable} is the relative path {path:?}"),
            format!("Unset {variable}, or set it to an absolute path outside the project."),
        )),
        path => Ok(path),
    }
}
