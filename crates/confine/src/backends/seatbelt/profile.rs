//! Writes a Seatbelt profile. It does no I/O.
//!
//! The last rule that matches decides, so the allows come before the denies. But a rule that names an
//! operation outranks one with a wildcard wherever it stands, so an operation that is allowed by name
//! must be denied by name. A deny leaves out what the sandbox has of its own beneath that path, such
//! as its home among Airlock's files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::layout::{Entry, Layout};
use crate::policy::Access;
use crate::staging::HostAccess;
use crate::{Backend, Error, Policy};

/// The rules that every profile starts with.
const BASE: &str = include_str!("base.sb");

/// The operations that a read grant allows.
const READ: &str = "file-read* file-map-executable process-exec file-clone";
/// The operations that a write grant adds.
const WRITE: &str = "file-write* file-link";
/// The part of [`READ`] that is denied for a hidden path. Reading metadata stays allowed, so that
/// what the sandbox has beneath a hidden directory can still be reached.
const READ_CONTENTS: &str =
    "file-read-data file-read-xattr file-map-executable process-exec file-clone";

/// What a profile needs of a layout. Rules go by path, so they hold for paths that do not exist yet.
#[derive(Debug, Clone)]
pub(crate) struct SeatbeltPlan {
    hidden: BTreeSet<PathBuf>,
    protected: BTreeSet<PathBuf>,
    pinned: BTreeSet<PathBuf>,
    /// The directories and links that lead to a hidden or protected path.
    denial_ancestors: BTreeSet<PathBuf>,
    /// The host's files and directories that the policy shows at some other path.
    sources: BTreeSet<PathBuf>,
    host_ports: BTreeSet<u16>,
}

impl SeatbeltPlan {
    pub(crate) fn new(layout: &Layout, policy: &Policy) -> Self {
        let mut sources = BTreeSet::new();
        for entry in layout.entries.values() {
            if let Entry::Substitute { source, .. } | Entry::Alias { source, .. } = entry {
                sources.insert(source.clone());
            }
        }
        sources.extend(layout.private_copies.values().cloned());
        // In a directory that is redirected, each denial holds at the source.
        let at_source = |path: &PathBuf| layout.source_of(path);
        Self {
            hidden: layout.hidden.iter().map(at_source).collect(),
            protected: layout.protected.iter().map(at_source).collect(),
            pinned: layout.pinned.keys().map(at_source).collect(),
            denial_ancestors: layout.denial_ancestors.iter().map(at_source).collect(),
            sources,
            host_ports: policy.host_ports.iter().copied().collect(),
        }
    }

    /// The profile for one launch. `terminal` is the path of the sandbox's terminal, if it has one.
    pub(crate) fn profile(
        &self,
        host_access: &HostAccess,
        terminal: Option<&Path>,
    ) -> Result<String, Error> {
        let mut profile = Profile(BASE.to_owned());
        for (path, access) in &host_access.grants {
            match access {
                Access::Read => profile.allow(READ, &subpath(path)?),
                Access::Write => profile.allow(&format!("{READ} {WRITE}"), &subpath(path)?),
            }
        }
        if let Some(terminal) = terminal {
            profile.allow("file-read* file-write* file-ioctl", &literal(terminal)?);
        }
        self.allow_sockets(&mut profile, host_access)?;

        for path in &self.protected {
            profile.deny(WRITE, &self.subpath_except_sources(path)?);
        }
        for path in &self.hidden {
            profile.deny(&format!("{READ_CONTENTS} {WRITE}"), &self.subpath_except_sources(path)?);
        }
        self.deny_moves(&mut profile, host_access)?;
        // A whole tree is cloned after one check, on its top, so hidden files would come along.
        profile.deny("file-clone", "(vnode-type DIRECTORY)");
        Ok(profile.0)
    }

    fn allow_sockets(&self, profile: &mut Profile, host_access: &HostAccess) -> Result<(), Error> {
        for port in &self.host_ports {
            profile.allow("network-outbound", &format!("(remote tcp \"localhost:{port}\")"));
        }
        for socket in &host_access.sockets {
            let filter = format!("(remote unix-socket (path-literal {}))", quote(socket)?);
            profile.allow("network-outbound", &filter);
        }
        // No program of the host has a socket in these, so any that is there is the sandbox's own.
        for directory in &host_access.private_directories {
            if host_access.write_grants().any(|grant| grant == directory) {
                let inside = subpath(directory)?;
                profile.allow(
                    "network-bind network-inbound",
                    &format!("(local unix-socket {inside})"),
                );
                profile.allow("network-outbound", &format!("(remote unix-socket {inside})"));
            }
        }
        Ok(())
    }

    /// Denies the renames that would carry a path out from under its rule.
    ///
    /// With mounts, a grant cannot move, and a mount moves with its directory. Here a project that was
    /// moved into the temporary directory would have left all its rules behind.
    fn deny_moves(&self, profile: &mut Profile, host_access: &HostAccess) -> Result<(), Error> {
        for path in &self.pinned {
            profile.deny("file-write*", &directory_or_link(path)?);
        }

        let write_grants: BTreeSet<&Path> = host_access.write_grants().collect();
        for grant in &write_grants {
            profile.deny("file-write-unlink", &literal(grant)?);
        }
        // These may not exist yet, so the sandbox can still create them.
        for path in self.denial_ancestors.difference(&self.pinned) {
            if path.ancestors().skip(1).any(|above| write_grants.contains(above)) {
                profile.deny("file-write-unlink", &directory_or_link(path)?);
            }
        }
        Ok(())
    }

    /// A filter for `path` and all beneath it, less the sources that lie there.
    fn subpath_except_sources(&self, path: &Path) -> Result<String, Error> {
        let mut exceptions = String::new();
        for source in &self.sources {
            if source.starts_with(path) && source != path {
                exceptions += &format!(" (require-not {})", subpath(source)?);
            }
        }
        if exceptions.is_empty() {
            return subpath(path);
        }
        Ok(format!("(require-all {}{exceptions})", subpath(path)?))
    }
}

/// The text of a profile, with one rule to a line.
struct Profile(String);

impl Profile {
    fn allow(&mut self, operations: &str, filter: &str) {
        self.0 += &format!("(allow {operations} {filter})\n");
    }

    fn deny(&mut self, operations: &str, filter: &str) {
        self.0 += &format!("(deny {operations} {filter})\n");
    }
}

/// A filter for `path` and all beneath it.
fn subpath(path: &Path) -> Result<String, Error> {
    Ok(format!("(subpath {})", quote(path)?))
}

/// A filter for `path` alone.
fn literal(path: &Path) -> Result<String, Error> {
    Ok(format!("(literal {})", quote(path)?))
}

/// A filter for `path` alone, if it is a directory or a link.
fn directory_or_link(path: &Path) -> Result<String, Error> {
    Ok(format!("(require-all {} (vnode-type DIRECTORY SYMLINK))", literal(path)?))
}

/// `path` as a string of the profile's language. Every path goes through here, so none can add a rule.
fn quote(path: &Path) -> Result<String, Error> {
    match path.to_str() {
        Some(text) if !text.contains(char::is_control) => {
            let escaped = text.replace('\\', "\\\\").replace('"', "\\\"");
            Ok(format!("\"{escaped}\""))
        }
        _ => Err(Error::Unenforceable {
            path: path.into(),
            backend: Backend::Seatbelt,
            what: "name it: it is not UTF-8, or has a control character",
        }),
    }
}
