//! Offers the parts of an install tree that run.

use std::path::Path;

use super::listing::{Entry, entries, expand};
use super::names::{EntryKind, TreeKind, is_named_as_release, is_offered_in};
use super::state::{Mask, Toolchains, is_system};

/// A toolchain that is recognised by one of its files.
struct Layout {
    /// The file or directory that identifies it.
    marker: &'static str,
    /// What it needs besides the usual parts of an install tree.
    extra_parts: &'static [&'static str],
}

const LAYOUTS: &[Layout] = &[
    // Maven
    Layout { marker: "bin/m2.conf", extra_parts: &["conf/logging", "conf/toolchains.xml"] },
    // conda
    Layout {
        marker: "conda-meta",
        extra_parts: &[
            "etc/fonts",
            "etc/profile.d/conda.sh",
            "ssl/cacert.pem",
            "ssl/cert.pem",
            "ssl/openssl.cnf",
        ],
    },
    // Java
    Layout {
        marker: "lib/jrt-fs.jar",
        extra_parts: &["conf/jaxp.properties", "conf/logging.properties", "conf/security"],
    },
    // Rust
    Layout { marker: "lib/rustlib", extra_parts: &[] },
    // Go
    Layout { marker: "pkg/tool", extra_parts: &["api", "misc", "pkg", "src"] },
    // A Python virtual environment
    Layout { marker: "pyvenv.cfg", extra_parts: &[] },
];

/// How many directories deep one install tree may hold another, as conda's base holds its
/// environments.
const MAX_NESTING: usize = 3;

/// Each entry that is offered by itself costs a mount. A directory with more such entries than this
/// is offered whole, and its other entries are masked.
const MAX_SINGLE_ENTRIES: usize = 64;

impl Toolchains<'_> {
    /// Offers the parts of `directory` that an install tree of the kind `tree` needs.
    pub(super) fn add_tree(&mut self, directory: &Path, tree: TreeKind) {
        self.add_nested_tree(directory, tree, 0);
    }

    /// Whether the real directory holds one installed version of a toolchain, and nothing else.
    pub(super) fn is_release(&self, real: &Path) -> bool {
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        has_marker(real)
            || self.manager_roots.iter().any(|root| real.starts_with(root))
            || (is_named_as_release(&name) && (!self.is_in_repository(real) || is_python(real)))
    }

    fn add_nested_tree(&mut self, directory: &Path, mut tree: TreeKind, depth: usize) {
        let Some(resolved) = self.resolve(directory) else { return };
        let real = resolved.real;
        if depth > MAX_NESTING || !real.is_dir() || !self.visited.insert(directory.to_owned()) {
            return;
        }
        if self.spec.hidden.contains(&real) {
            // Nothing in a hidden tree is readable. Offering it puts it in the sandbox, where the
            // rule that hides it then makes access fail as denied, and not as missing.
            tracing::debug!(?directory, "left out an install tree: it is hidden");
            self.offer(directory);
            return;
        }
        if is_system(&real) {
            // The tree is readable already, but links on the way to it may be in the home
            // directory.
            self.offer(directory);
            self.mask_settings_in(&real);
            return;
        }

        let has_known_layout = || real.join("bin").is_dir() || has_marker(&real);
        if tree == TreeKind::Release && !has_known_layout() && !real.join(".git").exists() {
            tree = TreeKind::FlatRelease;
        }
        tracing::debug!(?directory, kind = ?tree, "offering the parts of an install tree that run");
        if tree != TreeKind::Prefix {
            self.listable.insert(directory.to_owned(), real.clone());
        }

        let mut others = Vec::new();
        for entry in entries(directory) {
            let holds_releases = matches!(entry.name.as_str(), "envs" | "versions");
            if holds_releases && tree != TreeKind::Checkout {
                for release in expand(&entry.path, "*") {
                    self.add_nested_tree(&release, TreeKind::Release, depth + 1);
                }
            } else if tree.is_release() && holds_a_tree(&entry) {
                self.add_nested_tree(&entry.path, TreeKind::Release, depth + 1);
            } else {
                others.push(entry);
            }
        }

        self.offer_entries(directory, others, tree);
        if tree == TreeKind::Release {
            self.add_known_parts(directory);
            self.mask_credentials_in_release(&real);
        }
        self.mask_settings_in(&real);
    }

    /// Offers the extra parts of each of the [`LAYOUTS`] that `directory` has.
    fn add_known_parts(&mut self, directory: &Path) {
        for layout in LAYOUTS {
            if directory.join(layout.marker).exists() {
                for part in layout.extra_parts {
                    self.offer(&directory.join(part));
                }
            }
        }
    }

    /// Offers those of the entries of `directory` that are part of a program.
    fn offer_entries(&mut self, directory: &Path, all: Vec<Entry>, tree: TreeKind) {
        let (offered, masked): (Vec<Entry>, Vec<Entry>) =
            all.into_iter().partition(|entry| is_offered_in(tree, &entry.name, entry.kind()));
        if tree != TreeKind::Release {
            for part in offered.iter().filter(|entry| entry.is_directory()) {
                if let Some(resolved) = self.resolve(&part.path) {
                    self.mask_credentials_beneath(&resolved.real);
                }
            }
        }

        if offered.len() > MAX_SINGLE_ENTRIES && tree != TreeKind::Checkout {
            self.offer_without(directory, &masked);
            return;
        }
        for entry in offered {
            // A link could lead to anything, so what it leads to must pass by its own name too.
            if entry.is_link() && !leads_to_a_part(&entry, tree) {
                continue;
            }
            self.offer(&entry.path);
        }
    }

    /// Offers `directory`, and masks some of its entries.
    pub(super) fn offer_without(&mut self, directory: &Path, masked: &[Entry]) {
        if let Some(real) = self.offer(directory) {
            for entry in masked {
                self.mask_entry(&real, entry);
            }
        }
    }

    /// Masks an entry of a directory that is offered. A file becomes empty, so that a program
    /// that loads it goes on without error.
    pub(super) fn mask_entry(&mut self, real_directory: &Path, entry: &Entry) {
        // A link reveals nothing unless its target is offered.
        if entry.is_link() {
            return;
        }
        let path = real_directory.join(entry.path.file_name().unwrap_or_default());
        if entry.is_directory() {
            self.mask(path, Mask::Unreadable);
        } else {
            self.mask(path, Mask::File(Vec::new()));
        }
    }
}

/// Whether `directory` has the marker of one of the [`LAYOUTS`].
fn has_marker(directory: &Path) -> bool {
    LAYOUTS.iter().any(|layout| directory.join(layout.marker).exists())
}

/// Whether `directory` is an installed Python. pyenv keeps those within its own git checkout.
fn is_python(directory: &Path) -> bool {
    expand(directory, "lib/*/os.py").iter().any(|module| module.is_file())
}

/// Whether an entry of a release wraps the real tree, as `go` does in asdf's `golang/1.22`.
fn holds_a_tree(entry: &Entry) -> bool {
    let is_a_part = is_offered_in(TreeKind::Release, &entry.name, EntryKind::Directory);
    let has_bin = || ["bin", "Home/bin"].iter().any(|bin| entry.path.join(bin).is_dir());
    !is_a_part && !entry.name.starts_with('.') && entry.is_directory() && has_bin()
}

/// Whether the target of `link` would be offered under its own name.
fn leads_to_a_part(link: &Entry, tree: TreeKind) -> bool {
    let target = store::real_path(&link.path);
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    is_system(&target) || is_offered_in(tree, &name, link.kind())
}
