//! Everything that planning needs to know about the host. All of planning's I/O starts here.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use crate::landlock_abi::LandlockAbi;
#[cfg(target_os = "linux")]
use crate::linux::features;
use crate::policy::Effect;
use crate::resolve::{Resolved, resolve, resolve_no_follow};
use crate::system::{self, Survey};
use crate::{Error, Policy, staging};

/// The most paths that one policy may name.
const MAX_RULES: usize = 8192;

/// How the `namespaces` backend keeps a sandbox from a host's Unix socket that lies inside a grant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SocketProtection {
    /// Landlock refuses the connection.
    Landlock,
    /// The seccomp supervisor checks each `connect`.
    Supervisor,
    /// The sockets that exist at launch are hidden. This is a [`Shortfall`](crate::Shortfall).
    HideExisting,
}

/// What the host looked like when one policy was about to be planned.
#[derive(Debug, Clone)]
#[cfg_attr(target_os = "macos", allow(dead_code))]
pub struct Facts {
    pub(crate) uid: u32,
    pub(crate) gid: u32,
    /// The user's other groups, if a supervisor can give the sandbox's files to them.
    pub(crate) other_groups: Vec<u32>,
    pub(crate) landlock: Option<LandlockAbi>,
    pub(crate) socket_protection: SocketProtection,
    /// Whether `pidfd_getfd` is allowed.
    pub(crate) can_copy_descriptors: bool,
    /// Whether Yama keeps a process from tracing its own children.
    pub(crate) forbids_tracing: bool,
    /// Where staging directories go, for a backend without mounts.
    pub(crate) staging_parent: PathBuf,
    /// The top-level directories that the policy puts things in, and that the host does not have.
    pub(crate) missing_top_directories: BTreeSet<PathBuf>,
    /// The system's paths, if the policy asks for them.
    pub(crate) system_paths: Vec<Resolved>,
    /// What must be hidden although the policy does not name it: the system's secrets, and the
    /// host's sockets if nothing else protects them.
    pub(crate) implicitly_hidden: Vec<Resolved>,
    /// Where each of the policy's paths leads, by its spelling. An optional grant that could not be
    /// resolved is absent.
    pub(crate) paths: BTreeMap<PathBuf, Resolved>,
    /// The same for the files and links that the policy generates. These replace a link that has
    /// their name, so such a link is not followed.
    pub(crate) generated_paths: BTreeMap<PathBuf, Resolved>,
}

impl Facts {
    /// Looks at the kernel, and at each path that `policy` names. It changes nothing.
    pub fn gather(policy: &Policy) -> Result<Self, Error> {
        Self::gather_after(policy, None)
    }

    /// Like [`gather`](Self::gather). A `scan` from the last tenth of a second is not repeated.
    pub fn gather_after(policy: &Policy, scan: Option<Survey>) -> Result<Self, Error> {
        let _span = tracing::debug_span!("look up facts").entered();
        let fresh_scan = scan.filter(Survey::is_fresh);
        let landlock = LandlockAbi::of_this_kernel();
        Self::gather_for_kernel(policy, landlock, can_supervise_namespaces, fresh_scan)
    }

    /// Gathers the facts for a kernel with these features. Tests use it to simulate older kernels.
    pub(crate) fn gather_for_kernel(
        policy: &Policy,
        landlock: Option<LandlockAbi>,
        can_supervise: impl Fn() -> bool,
        scan: Option<Survey>,
    ) -> Result<Self, Error> {
        if policy.rules.len() > MAX_RULES {
            return Err(Error::TooManyPaths { count: policy.rules.len(), limit: MAX_RULES });
        }
        let mut facts = Self::empty(landlock);
        for rule in &policy.rules {
            facts.resolve_rule(Path::new(&rule.path), &rule.effect)?;
        }

        if policy.reads_system {
            let scan = match scan {
                Some(scan) => scan,
                None => Survey::take()?,
            };
            facts.system_paths = scan.readable;
            facts.implicitly_hidden = scan.secrets;
        }

        if policy.backend.has_mounts() {
            facts.choose_socket_protection(&can_supervise)?;
            let groups = rustix::process::getgroups().map_err(Error::step("list your groups"))?;
            let others = groups.iter().map(|group| group.as_raw()).filter(|gid| *gid != facts.gid);
            let others: Vec<u32> = others.collect();
            if !others.is_empty() && can_supervise() {
                facts.other_groups = others;
            }
        } else {
            facts.gather_for_staging(policy);
        }
        Ok(facts)
    }

    fn empty(landlock: Option<LandlockAbi>) -> Self {
        Self {
            uid: rustix::process::geteuid().as_raw(),
            gid: rustix::process::getegid().as_raw(),
            other_groups: Vec::new(),
            landlock,
            socket_protection: SocketProtection::HideExisting,
            can_copy_descriptors: true,
            forbids_tracing: false,
            staging_parent: PathBuf::new(),
            missing_top_directories: BTreeSet::new(),
            system_paths: Vec::new(),
            implicitly_hidden: Vec::new(),
            paths: BTreeMap::new(),
            generated_paths: BTreeMap::new(),
        }
    }

    /// Resolves every path that one rule names.
    fn resolve_rule(&mut self, path: &Path, effect: &Effect) -> Result<(), Error> {
        match effect {
            Effect::File { .. } | Effect::Link(_) => {
                let resolved = resolve_no_follow(path).map_err(Error::unusable_path(path))?;
                self.generated_paths.insert(path.to_owned(), resolved);
            }
            Effect::OptionalRead => {
                if let Err(error) = self.resolve_path(path) {
                    tracing::debug!(%error, "skipping an optional grant");
                }
            }
            Effect::Share { source, reserved, .. } => {
                for name in reserved {
                    self.resolve_path(&Path::new(source).join(name))?;
                }
                self.resolve_path(path)?;
                self.resolve_path(Path::new(source))?;
            }
            Effect::Substitute(source)
            | Effect::Redirect(source)
            | Effect::Alias { source, .. }
            | Effect::PrivateCopy { source, .. } => {
                self.resolve_path(path)?;
                self.resolve_path(Path::new(source))?;
            }
            Effect::Grant(_) | Effect::Hide | Effect::Protect | Effect::Temporary => {
                self.resolve_path(path)?;
            }
        }
        Ok(())
    }

    fn resolve_path(&mut self, path: &Path) -> Result<(), Error> {
        if !self.paths.contains_key(path) {
            let resolved = resolve(path).map_err(Error::unusable_path(path))?;
            self.paths.insert(path.to_owned(), resolved);
        }
        Ok(())
    }

    /// Takes the strongest protection that this kernel offers.
    fn choose_socket_protection(
        &mut self,
        can_supervise: impl FnOnce() -> bool,
    ) -> Result<(), Error> {
        if self.landlock.is_some_and(LandlockAbi::restricts_unix_sockets) {
            self.socket_protection = SocketProtection::Landlock;
        } else if can_supervise() {
            self.socket_protection = SocketProtection::Supervisor;
        } else {
            self.socket_protection = SocketProtection::HideExisting;
            self.hide_existing_sockets()?;
        }
        tracing::debug!(by = ?self.socket_protection, "the host's Unix sockets are protected");
        Ok(())
    }

    fn hide_existing_sockets(&mut self) -> Result<(), Error> {
        for path in system::bound_sockets().map_err(Error::step("list the host's sockets"))? {
            // The kernel lists the name that a socket was bound to, even if that has been removed.
            if !path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket()) {
                continue;
            }
            match resolve(&path) {
                Ok(resolved) => self.implicitly_hidden.push(resolved),
                Err(error) => tracing::debug!(?path, %error, "could not resolve a host socket"),
            }
        }
        Ok(())
    }

    /// Gathers what only the backends without mounts need.
    fn gather_for_staging(&mut self, policy: &Policy) {
        self.staging_parent = staging::stages();

        // The first component is the root itself.
        let top_directories: BTreeSet<PathBuf> =
            policy.places().map(|path| path.components().take(2).collect()).collect();
        self.missing_top_directories =
            top_directories.into_iter().filter(|top| top.symlink_metadata().is_err()).collect();

        #[cfg(target_os = "linux")]
        {
            self.can_copy_descriptors = features::can_copy_descriptors();
            self.forbids_tracing = features::ptrace_scope() >= features::PTRACE_NEEDS_CAPABILITY;
        }
    }
}

/// Whether a seccomp supervisor in this process could check the calls of a sandbox with namespaces.
/// The owner of a user namespace may trace what is in it, unless Yama forbids all tracing.
#[cfg(target_os = "linux")]
fn can_supervise_namespaces() -> bool {
    features::ptrace_scope() < features::PTRACE_FORBIDDEN
        && features::can_copy_descriptors()
        && features::can_install_supervisor()
}

#[cfg(target_os = "macos")]
fn can_supervise_namespaces() -> bool {
    false
}

#[cfg(test)]
impl Facts {
    /// Facts for an imaginary host. Each path is a directory, unless it ends in `.file` or
    /// `.missing`, or is among `links`, which pairs a link with its target.
    pub(crate) fn invented(policy: &Policy, links: &[(&str, &str)]) -> Self {
        use crate::resolve::{Found, Link};

        let describe = |path: &Path| {
            let link = links.iter().find(|(at, _)| path == Path::new(at));
            let link = link.map(|(at, target)| Link { at: at.into(), target: target.into() });
            let real = link.as_ref().map_or(path, |link| &link.target).to_owned();
            let found = match real.extension().and_then(|extension| extension.to_str()) {
                Some("file") => Found::File,
                Some("missing") => Found::Missing,
                _ => Found::Directory,
            };
            Resolved { real, found, links: link.into_iter().collect() }
        };

        let mut paths = BTreeMap::new();
        for rule in &policy.rules {
            paths.insert(PathBuf::from(&rule.path), describe(rule.path.as_ref()));
            if let Effect::Substitute(source)
            | Effect::Redirect(source)
            | Effect::Alias { source, .. }
            | Effect::PrivateCopy { source, .. } = &rule.effect
            {
                paths.insert(PathBuf::from(source), describe(source.as_ref()));
            }
        }
        Self { generated_paths: paths.clone(), paths, ..Self::empty(None) }
    }
}
