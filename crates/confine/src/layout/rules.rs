//! Sorts a policy's rules for planning.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{Entry, check_exists, conflict};
use crate::policy::{Access, Effect};
use crate::resolve::{Found, Resolved};
use crate::{Error, Facts, Policy};

/// A policy's rules, sorted by kind and joined with where their paths lead.
#[derive(Default)]
pub(super) struct Rules<'a> {
    pub(super) grants: Vec<Grant<'a>>,
    pub(super) private: Vec<(&'a Path, &'a Resolved, Entry)>,
    pub(super) sources: Vec<(&'a Path, &'a Resolved)>,
    pub(super) protected: Vec<(&'a Path, &'a Resolved)>,
    pub(super) hidden: Vec<&'a Resolved>,
    /// Each shared directory, with its reserved names and whether each is a directory.
    pub(super) shared: Vec<(&'a Resolved, Vec<(&'a OsStr, bool)>)>,
    pub(super) copies: Vec<Copy<'a>>,
}

pub(super) struct Copy<'a> {
    pub(super) place: &'a Resolved,
    pub(super) source: PathBuf,
    pub(super) shared: &'a [OsString],
}

#[derive(Clone, Copy)]
pub(super) struct Grant<'a> {
    pub(super) path: &'a Path,
    pub(super) place: &'a Resolved,
    pub(super) access: Access,
    pub(super) optional: bool,
}

impl<'a> Rules<'a> {
    pub(super) fn sort(policy: &'a Policy, facts: &'a Facts) -> Result<Self, Error> {
        let offer = |path, place| Grant { path, place, access: Access::Read, optional: true };
        let mut rules = Self {
            grants: facts.system.iter().map(|place| offer(&*place.real, place)).collect(),
            hidden: facts.concealed.iter().collect(),
            ..Self::default()
        };
        for rule in &policy.rules {
            let path = Path::new(&rule.path);
            let place = || look_up(&facts.paths, path);
            match &rule.effect {
                &Effect::Grant(access) => {
                    rules.grants.push(Grant { path, place: place()?, access, optional: false });
                }
                Effect::Offer => rules.grants.extend(place().ok().map(|place| offer(path, place))),
                Effect::Hide => rules.hidden.push(place()?),
                Effect::Protect => rules.protected.push((path, place()?)),
                Effect::Temporary => rules.private.push((path, place()?, Entry::Temporary)),
                Effect::Substitute(source) => {
                    let entry = Entry::Substitute(rules.source(facts, source)?, Access::Write);
                    rules.private.push((path, place()?, entry));
                }
                Effect::Share(source, access, reserved) => {
                    let kind = |name: &'a OsString| {
                        let place = look_up(&facts.paths, &Path::new(source).join(name))?;
                        Ok((&**name, place.found != Found::File))
                    };
                    let reserved = reserved.iter().map(kind).collect::<Result<_, Error>>()?;
                    rules.shared.push((place()?, reserved));
                    let entry = Entry::Substitute(rules.source(facts, source)?, *access);
                    rules.private.push((path, place()?, entry));
                }
                Effect::Copy { source, shared } => {
                    let source = rules.source(facts, source)?;
                    rules.copies.push(Copy { place: place()?, source, shared });
                }
                &Effect::Alias { ref source, socket } => {
                    let entry = Entry::Alias { source: rules.source(facts, source)?, socket };
                    rules.private.push((path, place()?, entry));
                }
                &Effect::File { ref contents, executable } => {
                    let entry = Entry::File { contents: contents.clone(), executable };
                    rules.private.push((path, look_up(&facts.places, path)?, entry));
                }
                Effect::Link(target) => {
                    let entry = Entry::Link(target.into());
                    rules.private.push((path, look_up(&facts.places, path)?, entry));
                }
            }
        }
        Ok(rules)
    }

    /// The real path of something that is shown elsewhere.
    fn source(&mut self, facts: &'a Facts, source: &'a OsStr) -> Result<PathBuf, Error> {
        let (source, origin) = (Path::new(source), look_up(&facts.paths, source.as_ref())?);
        check_exists(source, origin)?;
        self.sources.push((source, origin));
        Ok(origin.real.clone())
    }

    /// A link that the sandbox can rewrite must not lead out of the directory that it can write.
    pub(super) fn check_links(&self, path: &Path, place: &Resolved) -> Result<(), Error> {
        let granted = self.grants.iter().filter(|grant| grant.access == Access::Write);
        let writable = granted.map(|grant| grant.place).chain(self.sources.iter().map(|s| s.1));
        for link in &place.links {
            let mut holders = writable.clone().filter(|w| link.at.starts_with(&w.real)).peekable();
            if holders.peek().is_some() && !holders.any(|w| place.real.starts_with(&w.real)) {
                return Err(Error::RewritableLink { path: path.to_owned(), link: link.at.clone() });
            }
        }
        Ok(())
    }
}

fn look_up<'a>(known: &'a BTreeMap<PathBuf, Resolved>, path: &Path) -> Result<&'a Resolved, Error> {
    known.get(path).ok_or_else(|| conflict(path, "the facts were gathered for another policy"))
}
