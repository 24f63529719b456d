//! The directories and files that Airlock trusts, and what chose each.

use std::path::{Path, PathBuf};

use records::{Code, Environment, Refusal};

/// Where things live for one user.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Places {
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
    pub(crate) anchors: Vec<Anchor>,
    /// How many of the anchors come before the binaries.
    private: usize,
}

/// A place that no sandbox may write or redirect.
#[derive(Debug, Clone)]
pub(crate) struct Anchor {
    pub(crate) what: &'static str,
    pub(crate) path: PathBuf,
    /// The variable that moves it, if one does.
    pub(crate) variable: Option<&'static str>,
}

impl Places {
    /// Works out the places from the environment. `binaries` are Airlock's own.
    pub fn locate(env: &Environment, binaries: &[PathBuf]) -> Result<Self, Refusal> {
        let user = nix::unistd::geteuid();
        let home = match absolute(env, "HOME")? {
            Some(home) => home,
            None => {
                nix::unistd::User::from_uid(user).ok().flatten().map(|user| user.dir).ok_or_else(
                    || {
                        Refusal::new(
                            Code::ConfigInvalid,
                            "this account has no home directory",
                            "Set HOME.",
                        )
                    },
                )?
            }
        };
        let mut anchors = Vec::new();
        let mut place = |what, variable, default, name| {
            let path = absolute(env, variable)?.unwrap_or_else(|| home.join(default)).join(name);
            anchors.push(Anchor { what, path: path.clone(), variable: Some(variable) });
            // The user's other shells may not have the variable set.
            let usual = home.join(default).join(name);
            if usual != path && usual.exists() {
                anchors.push(Anchor { what, path: usual, variable: None });
            }
            Ok::<_, Refusal>(path)
        };
        let global_config =
            place("the global config", "XDG_CONFIG_HOME", ".config", "airlock/airlock.toml")?;
        let state = place("the ledger of approvals", "XDG_STATE_HOME", ".local/state", "airlock")?;
        let data = place("the store of private homes", "XDG_DATA_HOME", ".local/share", "airlock")?;

        let runtime = platform::runtime_directory();
        anchors.push(Anchor {
            what: "the runtime directory",
            path: runtime.clone(),
            variable: None,
        });
        let private = anchors.len();
        let binary = |path: &PathBuf| Anchor {
            what: "Airlock's own program",
            path: path.clone(),
            variable: None,
        };
        anchors.extend(binaries.iter().map(binary));
        let what = "other sandboxes' own files";
        anchors.push(Anchor { what, path: confine::stages(), variable: None });
        Ok(Self { home, global_config, state, data, runtime, anchors, private })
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
        self.anchors.iter().take(self.private).map(|anchor| &*anchor.path)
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
