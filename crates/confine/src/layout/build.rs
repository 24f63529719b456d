//! Works out a [`Layout`] from a policy. The kinds of rule are applied in a fixed order, so the
//! order in which the policy has them does not matter.

use std::path::{Path, PathBuf};

use super::checks::RulePath;
use super::rules::{Grant, PrivateCopy, Replacement, Rules, SharedDirectory};
use super::{Entry, FileKind, Layout, is_reserved};
use crate::policy::Access;
use crate::resolve::{Found, Resolved};
use crate::{Error, Facts, Policy};

impl Layout {
    pub(crate) fn new(policy: &Policy, facts: &Facts) -> Result<Self, Error> {
        let rules = Rules::new(policy, facts)?;
        let mut layout = Self::default();
        layout.record_denials(&rules);

        // Replacements come first, because a grant of the same path must be refused.
        for replacement in &rules.replacements {
            layout.add_replacement(replacement)?;
        }
        let grants = layout.usable_grants(&rules)?;
        for source in &rules.sources {
            rules.check_links(*source)?;
        }
        layout.add_grants(&grants);

        // Each of these depends on what the grants show.
        for (path, source) in &rules.redirects {
            layout.add_redirect(*path, source)?;
        }
        for copy in &rules.private_copies {
            layout.add_private_copy(copy);
        }
        for path in &rules.protected {
            layout.protect(*path)?;
        }
        for replacement in &rules.replacements {
            layout.recreate_links_to(replacement.path.resolved);
        }
        for grant in &grants {
            layout.recreate_links_to(grant.path.resolved);
        }
        for replacement in &rules.replacements {
            // Nothing is ever created inside a grant, so there must be something to mount over.
            if layout.is_inside_grant(replacement.path.real()) {
                replacement.path.check_exists()?;
            }
            layout.pin_ancestors_of(replacement.path.resolved);
        }

        // Hiding comes after all that shows something, so that it overrides it.
        for path in &rules.hidden {
            layout.hide(path);
        }

        // Without mounts, no grant is reached through a shared directory.
        if policy.backend.has_mounts() {
            for directory in &rules.shared {
                layout.secure_shared_directory(directory)?;
            }
        }
        Ok(layout)
    }

    fn record_denials(&mut self, rules: &Rules<'_>) {
        for path in &rules.hidden {
            self.hidden.insert(path.real.clone());
            self.denial_ancestors.extend(traversed_paths(path).map(Path::to_owned));
        }
        for path in &rules.protected {
            self.protected.insert(path.real().to_owned());
            self.denial_ancestors.extend(traversed_paths(path.resolved).map(Path::to_owned));
        }
    }

    fn add_replacement(&mut self, replacement: &Replacement<'_>) -> Result<(), Error> {
        let Replacement { path, entry } = replacement;
        path.check_can_hold_entry()?;
        match self.entries.insert(path.real().to_owned(), entry.clone()) {
            Some(earlier) if earlier != *entry => Err(path.conflict("two rules replace it")),
            _ => Ok(()),
        }
    }

    /// The grants that can be made safely. Any other is an error, unless it is optional.
    fn usable_grants<'a>(&self, rules: &Rules<'a>) -> Result<Vec<Grant<'a>>, Error> {
        let mut usable = Vec::new();
        for grant in &rules.grants {
            match self.check_grant(grant.path, rules) {
                Ok(()) => usable.push(*grant),
                Err(error) if grant.is_optional => {
                    tracing::debug!(%error, "skipping an optional grant");
                }
                Err(error) => return Err(error),
            }
        }
        Ok(usable)
    }

    fn check_grant(&self, path: RulePath<'_>, rules: &Rules<'_>) -> Result<(), Error> {
        path.check_exists()?;
        path.check_can_hold_entry()?;
        rules.check_links(path)?;
        if self.entries.contains_key(path.real()) {
            return Err(path.conflict("the sandbox has its own in that place"));
        }
        Ok(())
    }

    /// Adds an entry for each grant that gives more than the grants above it do.
    fn add_grants(&mut self, grants: &[Grant<'_>]) {
        let mut parents_first = grants.to_vec();
        parents_first.sort_by_key(|grant| grant.path.real());
        for grant in parents_first {
            let real = grant.path.real();
            let is_protected = self.protected.iter().any(|protected| real.starts_with(protected));
            let access = if is_protected { Access::Read } else { grant.access };
            if self.access(real) < Some(access) {
                let kind = grant.path.resolved.found.into();
                self.entries.insert(real.to_owned(), Entry::Host { access, kind });
            }
        }
    }

    fn add_redirect(&mut self, path: RulePath<'_>, source: &Path) -> Result<(), Error> {
        if path.resolved.found != Found::Directory {
            return Err(path.conflict("only a directory can be redirected"));
        }
        self.redirect_directory(path.real().to_owned(), source.to_owned());
        self.redirected.insert(path.real().to_owned());
        Ok(())
    }

    fn add_private_copy(&mut self, copy: &PrivateCopy<'_>) {
        let target = &copy.target.real;
        if copy.target.found != Found::Directory || !copy.target.links.is_empty() {
            tracing::debug!(?target, "no private copy: it is no directory, or is behind a link");
            return;
        }
        self.redirect_directory(target.clone(), copy.source.clone());
        for name in copy.shared_names {
            // Inside the copy, this name leads back to the host's own directory.
            self.redirect_directory(target.join(name), target.join(name));
        }
    }

    /// Shows the host's `source` at `path`, with the access that a grant gives to `path`.
    fn redirect_directory(&mut self, path: PathBuf, source: PathBuf) {
        if let Some(access) = self.access(&path) {
            self.entries.insert(path.clone(), Entry::Host { access, kind: FileKind::Directory });
        }
        self.private_copies.insert(path, source);
    }

    fn protect(&mut self, path: RulePath<'_>) -> Result<(), Error> {
        if self.access(path.real()) == Some(Access::Write) {
            if path.resolved.found == Found::Missing {
                return Err(path.conflict("it does not exist, so it cannot be kept read-only"));
            }
            let entry = Entry::Host { access: Access::Read, kind: path.resolved.found.into() };
            self.entries.insert(path.real().to_owned(), entry);
        }
        self.pin_ancestors_of(path.resolved);
        Ok(())
    }

    fn hide(&mut self, path: &Resolved) {
        if path.found == Found::Missing {
            return;
        }
        let is_visible = self.access(&path.real).is_some();

        // Even if no grant shows the path itself, grants beneath it must go.
        let overridden: Vec<PathBuf> = self
            .entries_under(&path.real)
            .filter(|(_, entry)| is_visible || matches!(entry, Entry::Host { .. }))
            .map(|(path, _)| path.clone())
            .collect();
        for path in overridden {
            self.entries.remove(&path);
        }

        if is_visible {
            self.entries.insert(path.real.clone(), Entry::Hidden(path.found.into()));
        }
        self.pin_ancestors_of(path);
    }

    /// Makes each reserved name in a shared directory a mount point, which no sandbox that shares
    /// the directory can move. Refuses an entry that lies beneath any other name there.
    fn secure_shared_directory(&mut self, shared: &SharedDirectory<'_>) -> Result<(), Error> {
        for reserved in &shared.reserved {
            let path = shared.real_path.join(reserved.name);
            // Every entry is mounted, except a link.
            if matches!(self.entries.get(&path), None | Some(Entry::Link(_))) {
                let placeholder = match reserved.kind {
                    FileKind::Directory => Entry::Temporary,
                    FileKind::File => Entry::Hidden(FileKind::File),
                };
                self.entries.insert(path, placeholder);
            }
        }

        for path in self.entries.keys() {
            if let Ok(rest) = path.strip_prefix(shared.real_path)
                && let Some(first_name) = rest.iter().next()
                && shared.reserved.iter().all(|reserved| reserved.name != first_name)
            {
                return Err(Error::conflict(path, "another sandbox could replace it"));
            }
        }
        Ok(())
    }

    /// Pins each directory and link that leads to `target`, if the sandbox could move it.
    fn pin_ancestors_of(&mut self, target: &Resolved) {
        for path in traversed_paths(target) {
            if !self.entries.contains_key(path) && self.access(path) == Some(Access::Write) {
                let is_link = target.links.iter().any(|link| link.at == path);
                let kind = if is_link { FileKind::File } else { FileKind::Directory };
                self.pinned.insert(path.to_owned(), kind);
            }
        }
    }

    /// Recreates the links that lead to `target`, where no grant shows the host's own.
    fn recreate_links_to(&mut self, target: &Resolved) {
        for link in &target.links {
            if self.access(&link.at).is_none() && !is_reserved(&link.at) {
                let entry = Entry::Link(link.target.clone());
                self.entries.entry(link.at.clone()).or_insert(entry);
            }
        }
    }
}

/// The links and directories through which `target` is reached.
fn traversed_paths(target: &Resolved) -> impl Iterator<Item = &Path> {
    let to_links = target.links.iter().flat_map(|link| link.at.ancestors());
    to_links.chain(target.real.ancestors().skip(1))
}
