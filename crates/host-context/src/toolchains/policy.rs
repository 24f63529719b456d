//! Turns what was discovered into the rules of one sandbox.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use confine::Policy;
use records::Environment;

use super::listing::entries;
use super::state::{Mask, Toolchains, is_system};

impl Toolchains<'_> {
    /// Adds the rules to `policy`, which must already have the user's grants.
    pub fn add_to(&self, policy: &mut Policy) {
        if self.spec.backend.has_mounts() {
            self.add_masks_as_mounts(policy);
        } else {
            self.add_without_mounts(policy);
        }
        for path in self.offered.keys() {
            policy.read_if_possible(path);
        }
    }

    /// Sets the variables that go with [`add_to`](Self::add_to).
    pub fn add_variables(&self, env: &mut Environment) {
        self.workarounds.add_variables(env);
    }

    /// Mounts each mask over its path.
    fn add_masks_as_mounts(&self, policy: &mut Policy) {
        // A mount leaves an empty directory in the private home. A version manager would still list
        // that version after the user has removed it, so its directory is made anew each time. It
        // is writable, because rustup insists on making its own directories there.
        for root in &self.manager_roots {
            let is_nested =
                root.ancestors().skip(1).any(|ancestor| self.manager_roots.contains(ancestor));
            if !is_nested && !self.is_fully_readable(root) {
                policy.temporary(root);
            }
        }

        for (path, mask) in &self.masks {
            match mask {
                Mask::File(contents) => policy.file(path, contents.clone()),
                Mask::Unreadable => policy.hide(path),
            };
        }
    }

    /// Without mounts, a directory can be listed only if it is granted. So each listable directory
    /// is granted, and every entry in it that is not offered is hidden.
    fn add_without_mounts(&self, policy: &mut Policy) {
        let mut kept: BTreeSet<PathBuf> = self.offered.values().cloned().collect();
        kept.extend(policy.places().map(store::real_path));

        let mut pruned: BTreeSet<&Path> = BTreeSet::new();
        for (path, real) in &self.listable {
            if self.is_fully_readable(real) || self.overlaps_credentials(real) {
                continue;
            }
            policy.read_if_possible(path);
            if !real.ancestors().any(|ancestor| pruned.contains(ancestor)) {
                hide_all_but(&kept, real, policy);
                pruned.insert(real);
            }
        }

        for path in self.masks.keys() {
            policy.hide(path);
        }
        self.workarounds.add_files(policy);
    }

    /// Whether the real path is readable anyway, as part of the system or of a grant.
    fn is_fully_readable(&self, real: &Path) -> bool {
        is_system(real) || self.spec.grants.iter().any(|grant| real.starts_with(grant))
    }
}

/// Hides each entry beneath `top` that neither is in `kept` nor leads to something that is.
fn hide_all_but(kept: &BTreeSet<PathBuf>, top: &Path, policy: &mut Policy) {
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        // Paths sort by component, so the first kept path from here on is `path` itself or lies
        // beneath it, if any does.
        let from_here = (Bound::Included(&*path), Bound::Unbounded);
        match kept.range::<Path, _>(from_here).next() {
            Some(next) if *next == path => {}
            Some(next) if next.starts_with(&path) => {
                // To hide a link would hide what it leads to.
                let children = entries(&path).into_iter().filter(|entry| !entry.is_link());
                pending.extend(children.map(|entry| entry.path));
            }
            _ => {
                policy.hide(path);
            }
        }
    }
}
