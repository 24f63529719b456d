//! What sandboxes can write, and what must therefore not be trusted.
//!
//! This file keeps promise 6: no sandbox can write or redirect an anchor, and no trusted path is
//! reached through a link that a sandbox could have written.

use std::path::{Path, PathBuf};

use confine::{Found, Resolved};
use records::{Code, Refusal};

use crate::app_dirs::{Anchor, Origin};
use crate::{AppDirs, WritableHistory, real_path, writable_history};

/// The real paths that sandboxes can write.
#[derive(Debug, Clone, Default)]
pub struct WritablePaths {
    this_session: Vec<PathBuf>,
    /// What other sessions can write, or once could.
    other_sessions: Vec<PathBuf>,
}

impl WritablePaths {
    /// Resolves each of a session's `grants`. One that does not exist yet counts where it would be.
    pub fn new(grants: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, Refusal> {
        let mut this_session = Vec::new();
        for grant in grants {
            this_session.push(resolve(grant.as_ref())?.real);
        }
        Ok(Self { this_session, other_sessions: Vec::new() })
    }

    /// Adds real paths that other sessions may have written.
    #[must_use]
    pub fn with_other_sessions(mut self, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        self.other_sessions.extend(paths);
        self
    }

    /// The paths that this session can write.
    pub fn session_paths(&self) -> impl Iterator<Item = &Path> {
        self.this_session.iter().map(PathBuf::as_path)
    }

    /// The writable path, of any session, through which a sandbox controls what is at `path`. It
    /// contains either the real path or a link on the way to it.
    pub fn controlling_path(&self, path: &Resolved) -> Option<&Path> {
        links_then_target(path).find_map(|step| self.path_containing(step))
    }

    /// Whether `path` may be made readable without the user asking for it: no sandbox chose where
    /// it leads, and this session cannot already write it.
    pub fn may_offer(&self, path: &Resolved) -> bool {
        let is_session_writable =
            self.session_paths().any(|writable| path.real.starts_with(writable));
        self.rewritable_links(path).next().is_none() && !is_session_writable
    }

    /// Resolves `path`. A link that a sandbox can rewrite is refused, unless the link and the real
    /// path both lie in one of this session's writable paths, where redirecting it gains nothing.
    pub fn resolve_safely(&self, path: &Path) -> Result<Resolved, Refusal> {
        let resolved = resolve(path)?;
        for link in self.rewritable_links(&resolved) {
            let stays_inside = self
                .session_paths()
                .any(|writable| link.starts_with(writable) && resolved.real.starts_with(writable));
            if !stays_inside {
                return Err(refuse_rewritable_link(path, link, &resolved.real));
            }
        }
        Ok(resolved)
    }

    /// The real path of `path`. Every link that a sandbox can rewrite is refused.
    pub fn resolve_strictly(&self, path: &Path) -> Result<PathBuf, Refusal> {
        let resolved = resolve(path)?;
        if let Some(link) = self.rewritable_links(&resolved).next() {
            return Err(refuse_rewritable_link(path, link, &resolved.real));
        }
        Ok(resolved.real)
    }

    /// Refuses if this session could write or redirect anything that Airlock trusts, or if an
    /// earlier sandbox could have forged what this launch would trust.
    pub fn check_anchors(&self, app_dirs: &AppDirs) -> Result<(), Refusal> {
        let _span = tracing::debug_span!("check anchors").entered();
        let real_home = real_path(&app_dirs.home);
        for anchor in app_dirs.anchors() {
            self.check_anchor(anchor, &real_home)?;
        }
        check_never_writable(app_dirs)
    }

    /// Refuses if this session could write `anchor`, anything in it, or a link on the way to it.
    fn check_anchor(&self, anchor: &Anchor, real_home: &Path) -> Result<(), Refusal> {
        let resolved = resolve(&anchor.path)?;
        let is_absent_default =
            anchor.origin == Origin::Default && resolved.found == Found::Missing;

        for writable in self.session_paths() {
            // `allow_home_root` could never be used if default paths counted while they are absent.
            if is_absent_default && real_home.starts_with(writable) {
                continue;
            }
            let is_inside_anchor = writable.starts_with(&resolved.real);
            let contains_anchor_or_link =
                links_then_target(&resolved).any(|step| step.starts_with(writable));
            if is_inside_anchor || contains_anchor_or_link {
                return Err(refuse_writable_anchor(anchor, writable));
            }
        }
        Ok(())
    }

    /// The links on the way to `path` that some sandbox can rewrite.
    fn rewritable_links<'a>(&self, path: &'a Resolved) -> impl Iterator<Item = &'a Path> {
        let links = path.links.iter().map(|link| link.at.as_path());
        links.filter(|link| self.path_containing(link).is_some())
    }

    /// The writable path, of any session, that contains the real path `real`.
    fn path_containing(&self, real: &Path) -> Option<&Path> {
        let all = self.this_session.iter().chain(&self.other_sessions);
        all.map(PathBuf::as_path).find(|writable| real.starts_with(writable))
    }
}

/// Refuses if the config or the state in use lies where some sandbox has been able to write.
///
/// The history in use may be part of the forgery, so each other one that is known is read too.
fn check_never_writable(app_dirs: &AppDirs) -> Result<(), Refusal> {
    let mut histories = Vec::new();
    for data in app_dirs.data_directories() {
        match WritableHistory::read_in(data) {
            Ok(history) => histories.push((data, history)),
            // A history that cannot be read stops the launches that use it, and no others.
            Err(refusal) => {
                tracing::debug!(cause = %refusal.cause(), "skipped a history of writable paths");
            }
        }
    }

    for anchor in app_dirs.anchors() {
        let Origin::InUse { variable, in_home } = anchor.origin else { continue };
        let steps: Vec<PathBuf> = match in_home {
            // A link beneath the home, such as one into a repository of dotfiles, is the user's own
            // choice. Only the links that lead to the home itself count.
            Some(relative) => {
                let home = resolve(&app_dirs.home)?;
                let links = home.links.into_iter().map(|link| link.at);
                links.chain([home.real.join(relative)]).collect()
            }
            None => links_then_target(&resolve(&anchor.path)?).cloned().collect(),
        };
        for (data, history) in &histories {
            if let Some(writable) = steps.iter().find_map(|step| history.entry_containing(step)) {
                let history_file = data.join(writable_history::FILE_NAME);
                return Err(refuse_forgeable_anchor(anchor, variable, writable, &history_file));
            }
        }
    }
    Ok(())
}

/// The location of each link on the way to `path`, and then its real path.
fn links_then_target(path: &Resolved) -> impl Iterator<Item = &PathBuf> {
    path.links.iter().map(|link| &link.at).chain([&path.real])
}

fn resolve(path: &Path) -> Result<Resolved, Refusal> {
    confine::resolve(path).map_err(|error| {
        let cause = format!("{path:?} cannot be used: {error}");
        Refusal::new(Code::ConfigInvalid, cause, "Correct the path.")
    })
}

fn refuse_writable_anchor(anchor: &Anchor, writable: &Path) -> Refusal {
    let Anchor { description, path, origin } = anchor;
    tracing::debug!(?path, ?origin, ?writable, "refused an anchor: this session could change it");

    let mut cause =
        format!("a sandbox could write {writable:?}, and so change {description}, {path:?}");
    let remedy = match origin {
        Origin::InUse { variable, .. } => {
            cause += &format!(" (from {variable}, or else HOME)");
            format!(
                "Narrow the grant, or point {variable} outside it. \
                 A project's .envrc or mise settings may have set it."
            )
        }
        Origin::UsedBefore => {
            cause += " (used with another HOME or XDG variable)";
            "Narrow the grant, or delete that if you no longer need it.".into()
        }
        Origin::Default | Origin::Fixed => "Narrow the grant, or move that out of it.".into(),
    };
    Refusal::new(Code::AnchorUnsafe, cause, remedy)
}

fn refuse_forgeable_anchor(
    anchor: &Anchor,
    variable: &str,
    writable: &Path,
    history_file: &Path,
) -> Refusal {
    let Anchor { description, path, .. } = anchor;
    tracing::debug!(?path, ?writable, "refused an anchor: an earlier sandbox could write it");

    let cause = format!(
        "a sandbox has been able to write {writable:?}, and so to forge {description}, {path:?} \
         (from {variable}, or else HOME)"
    );
    let remedy = format!(
        "Point {variable} or HOME elsewhere: a project's .envrc or mise settings may have set it. \
         To trust that place again, check it and take it out of {history_file:?}."
    );
    Refusal::new(Code::AnchorUnsafe, cause, remedy)
}

fn refuse_rewritable_link(path: &Path, link: &Path, real: &Path) -> Refusal {
    tracing::debug!(?path, ?link, "refused a path: a sandbox can rewrite a link on the way");
    Refusal::new(
        Code::AnchorUnsafe,
        format!("{path:?} is reached through {link:?}, a link that a sandbox can rewrite"),
        format!("It now leads to {real:?}. If you mean that place, use its own path."),
    )
}
