//! Saves a tree as it is now. The cost is one look at each file, and a read of those that have
//! changed since the last scan.

mod left_out;
mod list;
mod options;
mod save;

use std::collections::HashSet;
use std::path::PathBuf;

use records::{Digest, Refusal};
use snapshot::ShowProgress;

pub(crate) use self::left_out::could_mark_directory;
use self::list::{Contents, list_tree};
pub(crate) use self::options::{Previous, Purpose};
use self::save::save_contents;
use crate::manifest::{Directory, Manifest};
use crate::objects::Objects;
use crate::path::TreePath;
use crate::tree::Tree;

/// A tree whose manifest and files are safely in the store.
#[derive(Debug)]
pub(crate) struct Scan {
    pub(crate) manifest: Manifest,
    /// Names the manifest in the store.
    pub(crate) digest: Digest,
    pub(crate) facts: ScanFacts,
}

#[derive(Debug, Default)]
pub(crate) struct ScanFacts {
    /// How many files the work tree has.
    pub(crate) files: usize,
    /// The directories and files whose contents are not in the store, in order.
    pub(crate) unsaved: Vec<TreePath>,
    /// How many of those files were left out only to keep the checkpoint within its size.
    pub(crate) over_budget: usize,
    /// The directories that have a `.git`.
    pub(crate) work_trees: HashSet<TreePath>,
    /// The real paths of the directories in which no file has a second name.
    pub(crate) without_hard_links: HashSet<PathBuf>,
}

pub(crate) fn scan(
    tree: &Tree<'_>,
    objects: &mut Objects,
    previous: &Previous,
    purpose: Purpose,
    show_progress: ShowProgress<'_>,
) -> Result<Scan, Refusal> {
    let _span = tracing::debug_span!("scan", ?purpose).entered();
    let mut visited = list_tree(tree, objects, previous, purpose)?;
    objects.write(|writer| {
        let over_budget = save_contents(tree, writer, &mut visited, purpose, show_progress)?;
        let mut facts = ScanFacts { over_budget, ..ScanFacts::default() };
        let mut directories = Vec::with_capacity(visited.len());
        for directory in visited {
            let path = directory.path;
            let listing = match directory.contents {
                Contents::Unchanged(digest) => Ok(digest),
                Contents::Changed(listing) => {
                    let unsaved = listing.iter().filter(|(_, entry)| entry.is_unsaved());
                    facts.unsaved.extend(unsaved.map(|(name, _)| path.join(name)));
                    Ok(writer.put_value(&listing)?)
                }
                Contents::LeftOut(reason) => {
                    facts.unsaved.push(path.clone());
                    Err(reason)
                }
            };
            if directory.has_dot_git {
                facts.work_trees.insert(path.clone());
            }
            if !path.is_gits() {
                facts.files += directory.files;
            }
            if directory.has_no_hard_links && purpose == Purpose::Checkpoint {
                facts.without_hard_links.insert(tree.location.real_path(&path));
            }
            let record = Directory {
                mode: directory.mode,
                owner: directory.owner,
                stamp: directory.stamp,
                listing,
            };
            directories.push((path, record));
        }
        facts.unsaved.sort();
        let manifest = Manifest { directories: directories.into_iter().collect() };
        Ok(Scan { digest: writer.put_value(&manifest)?, manifest, facts })
    })
}
