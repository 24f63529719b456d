//! Groups a policy's rules by kind, and joins each with where its paths lead.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::checks::RulePath;
use super::{Entry, FileKind};
use crate::policy::{Access, Effect};
use crate::resolve::Resolved;
use crate::{Error, Facts, Policy};

/// A policy's rules, grouped by kind.
#[derive(Default)]
pub(super) struct Rules<'a> {
    pub(super) grants: Vec<Grant<'a>>,
    pub(super) replacements: Vec<Replacement<'a>>,
    /// The host's files and directories that are shown at some other path.
    pub(super) sources: Vec<RulePath<'a>>,
    pub(super) protected: Vec<RulePath<'a>>,
    pub(super) hidden: Vec<&'a Resolved>,
    pub(super) shared: Vec<SharedDirectory<'a>>,
    pub(super) private_copies: Vec<PrivateCopy<'a>>,
    /// Each directory that is redirected, with the real path of its source.
    pub(super) redirects: Vec<(RulePath<'a>, PathBuf)>,
}

#[derive(Clone, Copy)]
pub(super) struct Grant<'a> {
    pub(super) path: RulePath<'a>,
    pub(super) access: Access,
    /// Whether the grant is dropped, rather than refused, when it cannot be made.
    pub(super) is_optional: bool,
}

/// A rule that shows, at its path, something other than what the host has there.
pub(super) struct Replacement<'a> {
    pub(super) path: RulePath<'a>,
    pub(super) entry: Entry,
}

/// See [`Policy::share`].
pub(super) struct SharedDirectory<'a> {
    pub(super) real_path: &'a Path,
    pub(super) reserved: Vec<ReservedName<'a>>,
}

pub(super) struct ReservedName<'a> {
    pub(super) name: &'a OsStr,
    pub(super) kind: FileKind,
}

/// See [`Policy::private_copy`].
pub(super) struct PrivateCopy<'a> {
    pub(super) target: &'a Resolved,
    pub(super) source: PathBuf,
    pub(super) shared_names: &'a [OsString],
}

impl<'a> Rules<'a> {
    pub(super) fn new(policy: &'a Policy, facts: &'a Facts) -> Result<Self, Error> {
        let mut rules = Self::default();
        for resolved in &facts.system_paths {
            rules.add_optional_read(RulePath { spelling: &resolved.real, resolved });
        }
        rules.hidden.extend(&facts.implicitly_hidden);
        for rule in &policy.rules {
            rules.add(Path::new(&rule.path), &rule.effect, facts)?;
        }
        Ok(rules)
    }

    fn add(
        &mut self,
        spelling: &'a Path,
        effect: &'a Effect,
        facts: &'a Facts,
    ) -> Result<(), Error> {
        let known_paths = match effect {
            Effect::File { .. } | Effect::Link(_) => &facts.generated_paths,
            _ => &facts.paths,
        };
        let path = match look_up(known_paths, spelling) {
            Ok(resolved) => RulePath { spelling, resolved },
            // It could not be resolved, which was logged at the time.
            Err(_) if matches!(effect, Effect::OptionalRead) => return Ok(()),
            Err(error) => return Err(error),
        };

        match effect {
            &Effect::Grant(access) => self.grants.push(Grant { path, access, is_optional: false }),
            Effect::OptionalRead => self.add_optional_read(path),
            Effect::Hide => self.hidden.push(path.resolved),
            Effect::Protect => self.protected.push(path),
            Effect::Temporary => self.replace(path, Entry::Temporary),
            Effect::Substitute(source) => {
                let source = self.add_source(source, facts)?;
                self.replace(path, Entry::Substitute { source, access: Access::Write });
            }
            Effect::Share { source, access, reserved } => {
                let reserved = reserved_names(Path::new(source), reserved, facts)?;
                self.shared.push(SharedDirectory { real_path: path.real(), reserved });
                let source = self.add_source(source, facts)?;
                self.replace(path, Entry::Substitute { source, access: *access });
            }
            Effect::PrivateCopy { source, shared } => {
                let source = self.add_source(source, facts)?;
                let copy = PrivateCopy { target: path.resolved, source, shared_names: shared };
                self.private_copies.push(copy);
            }
            Effect::Redirect(source) => {
                let source = self.add_source(source, facts)?;
                self.redirects.push((path, source));
            }
            Effect::Alias { source, is_socket } => {
                let source = self.add_source(source, facts)?;
                self.replace(path, Entry::Alias { source, is_socket: *is_socket });
            }
            Effect::File { contents, is_executable } => {
                let contents = contents.clone();
                self.replace(path, Entry::File { contents, is_executable: *is_executable });
            }
            Effect::Link(target) => self.replace(path, Entry::Link(target.into())),
        }
        Ok(())
    }

    fn add_optional_read(&mut self, path: RulePath<'a>) {
        self.grants.push(Grant { path, access: Access::Read, is_optional: true });
    }

    fn replace(&mut self, path: RulePath<'a>, entry: Entry) {
        self.replacements.push(Replacement { path, entry });
    }

    /// Records something of the host's that is shown at another path, and returns its real path.
    fn add_source(&mut self, source: &'a OsStr, facts: &'a Facts) -> Result<PathBuf, Error> {
        let spelling = Path::new(source);
        let source = RulePath { spelling, resolved: look_up(&facts.paths, spelling)? };
        source.check_exists()?;
        self.sources.push(source);
        Ok(source.real().to_owned())
    }

    /// Refuses a path that is reached through a link in a directory that the sandbox can write,
    /// unless it ends in that same directory. An earlier sandbox could have planted the link.
    pub(super) fn check_links(&self, path: RulePath<'_>) -> Result<(), Error> {
        for link in &path.resolved.links {
            let mut holders =
                self.writable_paths().filter(|top| link.at.starts_with(top)).peekable();
            let is_rewritable = holders.peek().is_some();
            if is_rewritable && !holders.any(|top| path.real().starts_with(top)) {
                let path = path.spelling.to_owned();
                return Err(Error::RewritableLink { path, link: link.at.clone() });
            }
        }
        Ok(())
    }

    /// The real paths that a sandbox may have written. Every source counts as one.
    fn writable_paths(&self) -> impl Iterator<Item = &Path> {
        let write_grants = self.grants.iter().filter(|grant| grant.access == Access::Write);
        let sources = self.sources.iter().map(|source| source.real());
        write_grants.map(|grant| grant.path.real()).chain(sources)
    }
}

fn reserved_names<'a>(
    source: &Path,
    names: &'a [OsString],
    facts: &Facts,
) -> Result<Vec<ReservedName<'a>>, Error> {
    let mut reserved = Vec::new();
    for name in names {
        let resolved = look_up(&facts.paths, &source.join(name))?;
        reserved.push(ReservedName { name, kind: resolved.found.into() });
    }
    Ok(reserved)
}

fn look_up<'a>(known: &'a BTreeMap<PathBuf, Resolved>, path: &Path) -> Result<&'a Resolved, Error> {
    known
        .get(path)
        .ok_or_else(|| Error::conflict(path, "the facts were gathered for another policy"))
}
