//! What sandboxes can write, and what must therefore not be trusted.

use std::path::{Path, PathBuf};

use confine::{Found, Resolved};
use records::{Code, Refusal};

use crate::app_dirs::{Anchor, Origin};
use crate::{AppDirs, OnceWritable, real_path};

/// The real paths of the places that sandboxes can write.
#[derive(Debug, Clone, Default)]
pub struct Writable {
    /// Those of one session.
    now: Vec<PathBuf>,
    /// Those of other sessions, past or present.
    elsewhere: Vec<PathBuf>,
}

impl Writable {
    /// Resolves each of a session's `grants`. One that does not exist yet counts where it would be.
    pub fn new(grants: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, Refusal> {
        let resolved =
            grants.into_iter().map(|grant| resolve(grant.as_ref()).map(|grant| grant.real));
        Ok(Self { now: resolved.collect::<Result<_, _>>()?, elsewhere: Vec::new() })
    }

    /// Adds real paths that other sessions may have written.
    #[must_use]
    pub fn and_elsewhere(mut self, places: impl IntoIterator<Item = PathBuf>) -> Self {
        self.elsewhere.extend(places);
        self
    }

    /// The session's own places.
    pub fn places(&self) -> impl Iterator<Item = &Path> {
        self.now.iter().map(PathBuf::as_path)
    }

    /// The place, of any session, that holds `path`'s end or a link on the way to it.
    pub fn influence(&self, path: &Resolved) -> Option<&Path> {
        way(path).find_map(|path| self.holder(path))
    }

    /// Whether `path` may be shown read-only unasked: no sandbox chose where it leads, and it is
    /// not this session's to write already.
    pub fn may_offer(&self, path: &Resolved) -> bool {
        path.links.iter().all(|link| self.holder(&link.at).is_none())
            && !self.places().any(|place| path.real.starts_with(place))
    }

    /// Resolves `path`, unless a link that some sandbox can rewrite leads out of this session's reach.
    pub fn resolve_safely(&self, path: &Path) -> Result<Resolved, Refusal> {
        let resolved = resolve(path)?;
        let stays = |at: &Path| {
            self.places().any(|place| at.starts_with(place) && resolved.real.starts_with(place))
        };
        match resolved.links.iter().find(|link| self.holder(&link.at).is_some() && !stays(&link.at))
        {
            Some(link) => Err(rewritable(path, &link.at, &resolved.real)),
            None => Ok(resolved),
        }
    }

    /// The real path of `path`, unless any link on the way is one that a sandbox can rewrite.
    pub fn resolve_strictly(&self, path: &Path) -> Result<PathBuf, Refusal> {
        let resolved = resolve(path)?;
        match resolved.links.iter().find(|link| self.holder(&link.at).is_some()) {
            Some(link) => Err(rewritable(path, &link.at, &resolved.real)),
            None => Ok(resolved.real),
        }
    }

    /// Refuses if a sandbox could write or redirect anything that Airlock trusts, or if an earlier
    /// one could have forged what this launch would trust.
    pub fn check_anchors(&self, places: &AppDirs) -> Result<(), Refusal> {
        let home = real_path(&places.home);
        for anchor in &places.anchors {
            let resolved = resolve(&anchor.path)?;
            let reaches = |place: &Path| {
                place.starts_with(&resolved.real)
                    || way(&resolved).any(|path| path.starts_with(place))
            };
            // `allow_home_root` could never be used if the usual places counted while they are absent.
            let is_excused = |place: &Path| {
                anchor.origin == Origin::Usual
                    && resolved.found == Found::Missing
                    && home.starts_with(place)
            };
            if let Some(place) = self.places().find(|place| reaches(place) && !is_excused(place)) {
                return Err(within_reach(anchor, place));
            }
        }
        check_never_writable(places)
    }

    fn holder(&self, real: &Path) -> Option<&Path> {
        self.now
            .iter()
            .chain(&self.elsewhere)
            .map(PathBuf::as_path)
            .find(|place| real.starts_with(place))
    }
}

fn within_reach(anchor: &Anchor, place: &Path) -> Refusal {
    let Anchor { what, path, .. } = anchor;
    let mut cause = format!("a sandbox could write {place:?}, and so change {what}, {path:?}");
    let remedy = match anchor.origin {
        Origin::InUse { variable, .. } => {
            cause += &format!(" (from {variable}, or else HOME)");
            format!(
                "Narrow the grant, or point {variable} outside it. A project's .envrc or mise settings may have set it."
            )
        }
        Origin::UsedBefore => {
            cause += " (used with another HOME or XDG variable)";
            "Narrow the grant, or delete that if you no longer need it.".into()
        }
        Origin::Usual | Origin::Fixed => "Narrow the grant, or move that out of it.".into(),
    };
    Refusal::new(Code::AnchorUnsafe, cause, remedy)
}

/// Refuses if the config or the state in use lies where some sandbox has been able to write.
///
/// The record in use may be part of the forgery, so each other one that is known is read too.
fn check_never_writable(places: &AppDirs) -> Result<(), Refusal> {
    let mut records = Vec::new();
    for data in places.data_directories() {
        // One that cannot be read stops the launches that use it, and no other.
        records.extend(OnceWritable::located_in(data).ok());
    }
    for anchor in &places.anchors {
        let Origin::InUse { variable, in_home } = anchor.origin else { continue };
        let mut paths = Vec::new();
        if let Some(relative) = in_home {
            // A link beneath the home, as into a repository of dotfiles, is the user's own choice.
            let home = resolve(&places.home)?;
            paths.extend(home.links.into_iter().map(|link| link.at));
            paths.push(home.real.join(relative));
        } else {
            paths.extend(way(&resolve(&anchor.path)?).cloned());
        }
        for (record, file) in &records {
            let Some(place) = paths.iter().find_map(|path| record.holder_of(path)) else {
                continue;
            };
            let Anchor { what, path, .. } = anchor;
            let cause = format!(
                "a sandbox has been able to write {place:?}, and so to forge {what}, {path:?} (from {variable}, or else HOME)"
            );
            let remedy = format!(
                "Point {variable} or HOME elsewhere: a project's .envrc or mise settings may have set it. To trust that place again, check it and take it out of {file:?}."
            );
            return Err(Refusal::new(Code::AnchorUnsafe, cause, remedy));
        }
    }
    Ok(())
}

/// Each link on the way, then the end.
fn way(path: &Resolved) -> impl Iterator<Item = &PathBuf> {
    path.links.iter().map(|link| &link.at).chain([&path.real])
}

fn rewritable(path: &Path, link: &Path, real: &Path) -> Refusal {
    Refusal::new(
        Code::AnchorUnsafe,
        format!("{path:?} is reached through {link:?}, a link that a sandbox can rewrite"),
        format!("It now leads to {real:?}. If you mean that place, use its own path."),
    )
}

fn resolve(path: &Path) -> Result<Resolved, Refusal> {
    confine::resolve(path).map_err(|error| {
        Refusal::new(
            Code::ConfigInvalid,
            format!("{path:?} cannot be used: {error}"),
            "Correct the path.",
        )
    })
}
