//! What a sandbox may touch, described in the same way for every backend.

use std::ffi::OsString;
use std::fmt;
use std::net::IpAddr;
use std::path::Path;

/// What a sandbox may touch. A new policy allows nothing.
///
/// Paths must be absolute. They may pass through symbolic links, which then work inside as well,
/// but a link that the sandbox could rewrite never leads to a grant. The order of calls does not
/// matter: grants add up, and [`hide`](Self::hide) and [`protect`](Self::protect) override them.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Policy {
    pub(crate) backend: Backend,
    pub(crate) reads_system: bool,
    pub(crate) rules: Vec<Rule>,
    pub(crate) local_addresses: Vec<LocalAddress>,
    pub(crate) host_ports: Vec<u16>,
    pub(crate) allows_profiling: bool,
    pub(crate) allows_widening: bool,
}

impl Policy {
    /// A policy that allows nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the mechanism. The default is [`Backend::Auto`].
    pub fn backend(&mut self, backend: Backend) -> &mut Self {
        self.backend = backend;
        self
    }

    /// The backend that will be used. Never [`Backend::Auto`].
    pub fn chosen_backend(&self) -> Backend {
        self.backend.on_this_host()
    }

    /// Allows reading the system's programs, libraries and settings, but not its secrets.
    pub fn read_system(&mut self) -> &mut Self {
        self.reads_system = true;
        self
    }

    /// Allows reading and executing `path` and all beneath it. It must exist.
    pub fn read(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::Grant(Access::Read))
    }

    /// Like [`read`](Self::read), but skips a path that is missing or cannot be granted safely.
    pub fn read_if_possible(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::OptionalRead)
    }

    /// Allows reading and writing `path` and all beneath it. It must exist.
    pub fn write(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::Grant(Access::Write))
    }

    /// Makes `path` unreadable and immovable, if it exists.
    pub fn hide(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::Hide)
    }

    /// Makes `path` read-only and immovable. Inside a write grant, it must exist.
    pub fn protect(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::Protect)
    }

    /// Puts an empty writable directory at `path`, which vanishes with the sandbox.
    pub fn temporary(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::Temporary)
    }

    /// Shows the host directory `source`, writable, at `path`.
    ///
    /// Grants beneath `path` leave empty directories, empty files and links in `source`. Whatever
    /// already has one of those names is renamed to `.displaced-<inode>`.
    pub fn substitute(&mut self, path: impl AsRef<Path>, source: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::Substitute(source.as_ref().into()))
    }

    /// Like [`substitute`](Self::substitute), for a `source` that other sandboxes write at the same
    /// time.
    ///
    /// Any of them could swap a directory that leads to another's grant. So other rules may reach
    /// beneath `path` only through the `reserved` names, which every sharer must be given. Each
    /// name must exist in `source`, as the file or directory that it is on the host, and is made
    /// immovable.
    #[expect(clippy::fn_params_excessive_bools, reason = "other programs rely on this signature")]
    pub fn share(
        &mut self,
        path: impl AsRef<Path>,
        source: impl AsRef<Path>,
        writable: bool,
        reserved: impl IntoIterator<Item: Into<OsString>>,
    ) -> &mut Self {
        let access = if writable { Access::Write } else { Access::Read };
        let reserved = reserved.into_iter().map(Into::into).collect();
        self.add_rule(path, Effect::Share { source: source.as_ref().into(), access, reserved })
    }

    /// Where a grant shows the directory `path`, shows the host directory `source` instead, with
    /// the same access. It needs mounts.
    ///
    /// Other rules hold beneath `path` as before, so `source` must have what they name. Each of the
    /// `shared` names is a directory in both, and leads to the host's own. The directories above
    /// `path` can still be moved.
    pub fn private_copy(
        &mut self,
        path: impl AsRef<Path>,
        source: impl AsRef<Path>,
        shared: impl IntoIterator<Item: Into<OsString>>,
    ) -> &mut Self {
        let shared = shared.into_iter().map(Into::into).collect();
        self.add_rule(path, Effect::PrivateCopy { source: source.as_ref().into(), shared })
    }

    /// Makes each rule at or beneath the directory `path` hold for the same place in the host
    /// directory `source`. The host's own `path` is then out of reach.
    ///
    /// With mounts, this is a [`private_copy`](Self::private_copy) that shares nothing. Without
    /// them, the command finds `source` at its own path, and no grant may lie above `path`.
    pub fn redirect(&mut self, path: impl AsRef<Path>, source: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::Redirect(source.as_ref().into()))
    }

    /// Shows the host file `source`, read-only, at `path`.
    pub fn alias(&mut self, path: impl AsRef<Path>, source: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::Alias { source: source.as_ref().into(), is_socket: false })
    }

    /// Shows the host's Unix socket `source` at `path`, and allows connecting to it.
    pub fn socket(&mut self, path: impl AsRef<Path>, source: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::Alias { source: source.as_ref().into(), is_socket: true })
    }

    /// Shows a read-only file with these contents at `path`. Inside a grant, `path` must exist.
    pub fn file(&mut self, path: impl AsRef<Path>, contents: impl Into<Vec<u8>>) -> &mut Self {
        self.add_rule(path, Effect::File { contents: contents.into(), is_executable: false })
    }

    /// Like [`file`](Self::file), and executable.
    pub fn program(&mut self, path: impl AsRef<Path>, contents: impl Into<Vec<u8>>) -> &mut Self {
        self.add_rule(path, Effect::File { contents: contents.into(), is_executable: true })
    }

    /// Puts a symbolic link at `path`. Inside a grant, it replaces a file that must exist.
    pub fn link(&mut self, path: impl AsRef<Path>, target: impl AsRef<Path>) -> &mut Self {
        self.add_rule(path, Effect::Link(target.as_ref().into()))
    }

    /// The paths at which rules so far put something, as they were spelled.
    pub fn places(&self) -> impl Iterator<Item = &Path> {
        let puts_something = |rule: &&Rule| {
            !matches!(
                rule.effect,
                Effect::Hide | Effect::Protect | Effect::PrivateCopy { .. } | Effect::Redirect(_)
            )
        };
        self.rules.iter().filter(puts_something).map(|rule| Path::new(&rule.path))
    }

    /// The paths that [`read`](Self::read) and [`write`](Self::write) have granted, as they were
    /// spelled.
    pub fn grants(&self) -> impl Iterator<Item = &Path> {
        let grants = self.rules.iter().filter(|rule| matches!(rule.effect, Effect::Grant(_)));
        grants.map(|rule| Path::new(&rule.path))
    }

    /// The [`grants`](Self::grants), and the paths of [`read_if_possible`](Self::read_if_possible).
    pub fn host_paths(&self) -> impl Iterator<Item = &Path> {
        let shows_host =
            |rule: &&Rule| matches!(rule.effect, Effect::Grant(_) | Effect::OptionalRead);
        self.rules.iter().filter(shows_host).map(|rule| Path::new(&rule.path))
    }

    /// Those of the [`grants`](Self::grants) that may be written.
    pub fn write_grants(&self) -> impl Iterator<Item = &Path> {
        let is_writable = |rule: &&Rule| matches!(rule.effect, Effect::Grant(Access::Write));
        self.rules.iter().filter(is_writable).map(|rule| Path::new(&rule.path))
    }

    /// Adds an address to the sandbox's loopback interface. With IPv4, every address under the
    /// prefix becomes local. IPv6 addresses are skipped on a host without IPv6.
    pub fn local_address(&mut self, address: IpAddr, prefix_length: u8) -> &mut Self {
        self.local_addresses.push(LocalAddress { address, prefix_length });
        self
    }

    /// Allows TCP connections to this port of the host's loopback. It is for backends that share
    /// the host's network; with namespaces, use [`Child::listen_tcp`](crate::Child::listen_tcp).
    pub fn host_port(&mut self, port: u16) -> &mut Self {
        self.host_ports.push(port);
        self
    }

    /// Lets the sandbox measure its own processes with `perf_event_open`, as far as the host lets its
    /// users. It has no effect on macOS.
    pub fn allow_profiling(&mut self) -> &mut Self {
        self.allows_profiling = true;
        self
    }

    /// Lets the caller [add grants](crate::Child::widen) while the sandbox runs. It needs mounts, and
    /// has no effect without them.
    ///
    /// Landlock's rules can never be widened, so they then allow whatever is mounted in the sandbox,
    /// and leave it to each mount to be read-only. They still refuse all that is not mounted there.
    pub fn allow_widening(&mut self) -> &mut Self {
        self.allows_widening = true;
        self
    }

    fn add_rule(&mut self, path: impl AsRef<Path>, effect: Effect) -> &mut Self {
        self.rules.push(Rule { path: path.as_ref().into(), effect });
        self
    }
}

/// The mechanism that enforces a policy.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum Backend {
    /// Namespaces on Linux, and Seatbelt on macOS. It never falls back to a weaker one.
    #[default]
    Auto,
    /// Linux namespaces and seccomp, with Landlock as a second wall.
    Namespaces,
    /// Landlock and seccomp, for Linux hosts that deny user namespaces.
    Landlock,
    /// The sandbox of macOS.
    Seatbelt,
}

impl Backend {
    /// The backend that this choice means on this host. Never [`Auto`](Self::Auto).
    #[must_use]
    pub fn on_this_host(self) -> Self {
        match self {
            Self::Auto if cfg!(target_os = "macos") => Self::Seatbelt,
            Self::Auto => Self::Namespaces,
            named => named,
        }
    }

    /// Whether the backend can show a file at a different path from the one it has on the host.
    pub fn has_mounts(self) -> bool {
        self.on_this_host() == Self::Namespaces
    }
}

#[cfg(feature = "serde")]
impl std::str::FromStr for Backend {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde::Deserialize::deserialize(serde::de::value::StrDeserializer::new(text))
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Namespaces => "namespaces",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
        })
    }
}

/// What a grant allows. `Write` includes `Read`, and is the greater of the two.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Access {
    /// Reading and executing.
    Read,
    /// Reading, executing and writing.
    Write,
}

/// An address for the sandbox's loopback interface.
#[derive(Debug, Clone, Copy)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(target_os = "macos", allow(dead_code))]
pub(crate) struct LocalAddress {
    pub(crate) address: IpAddr,
    pub(crate) prefix_length: u8,
}

/// One call of a [`Policy`] method that names a path.
///
/// Paths are kept as `OsString` because serde refuses a `PathBuf` that is not UTF-8.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Rule {
    pub(crate) path: OsString,
    pub(crate) effect: Effect,
}

/// What a rule does at its path. The [`Policy`] method of the same name describes each.
#[derive(Debug, Clone)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Effect {
    Grant(Access),
    /// A read grant that is dropped, rather than refused, when it cannot be made.
    OptionalRead,
    Hide,
    Protect,
    Temporary,
    Substitute(OsString),
    Share {
        source: OsString,
        access: Access,
        reserved: Vec<OsString>,
    },
    PrivateCopy {
        source: OsString,
        shared: Vec<OsString>,
    },
    Alias {
        source: OsString,
        is_socket: bool,
    },
    File {
        contents: Vec<u8>,
        is_executable: bool,
    },
    Link(OsString),
    Redirect(OsString),
}
