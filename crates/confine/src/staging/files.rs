//! Fills a new staging directory, and the substitutes, with what a layout puts in them.

use std::io;
use std::path::{Path, PathBuf};

use super::create::{Node, create_beneath};
use super::directory::StagingDir;
use super::plan::{HostAccess, StagingPlan, short_path, staged_path};
use crate::Error;
use crate::layout::Entry;

/// One sandbox's own files. Those in its staging directory are removed when this is dropped.
#[derive(Debug)]
pub(crate) struct StagedFiles {
    plan: StagingPlan,
    directory: StagingDir,
}

impl StagedFiles {
    pub(crate) fn create(plan: &StagingPlan) -> Result<Self, Error> {
        let _span = tracing::debug_span!("stage").entered();
        let directory = StagingDir::create(&plan.parent)
            .map_err(Error::step(&format!("create a directory in {:?}", plan.parent)))?;
        tracing::debug!(path = ?directory.path(), "created a staging directory");
        let staged = Self { plan: plan.clone(), directory };

        for (path, entry) in &plan.layout.entries {
            staged.create_entry(path, entry).map_err(could_not_create(path))?;
        }
        for path in &plan.shared {
            if let Some(Entry::Substitute { source, .. }) = plan.layout.entries.get(path) {
                let link = short_path(staged.root(), path);
                create_beneath(staged.root(), &link, &Node::Link(source.clone()))
                    .map_err(could_not_create(path))?;
            }
        }
        Ok(staged)
    }

    /// Where the command finds what the policy puts at `path`.
    pub(crate) fn locate(&self, path: &Path) -> PathBuf {
        self.plan.locate(self.root(), path)
    }

    pub(crate) fn host_access(&self) -> HostAccess {
        self.plan.host_access(self.root())
    }

    fn root(&self) -> &Path {
        self.directory.path()
    }

    fn create_entry(&self, path: &Path, entry: &Entry) -> io::Result<()> {
        let in_staging_directory = staged_path(self.root(), path);
        if *entry == Entry::Temporary {
            create_beneath(self.root(), &in_staging_directory, &Node::Directory)?;
        }

        let Some(node) = self.stand_in_for(path, entry) else { return Ok(()) };
        match self.plan.private_substitute_above(path) {
            Some(substitute) => {
                create_beneath(substitute.source, &substitute.host_path(path), &node)
            }
            None => create_beneath(self.root(), &in_staging_directory, &node),
        }
    }

    /// The link or file that takes the place of the mount at `path`, if one is needed.
    fn stand_in_for<'a>(&self, path: &Path, entry: &'a Entry) -> Option<Node<'a>> {
        let is_in_substitute = self.plan.private_substitute_above(path).is_some();
        // The command reaches such a path through a directory that is not the host's own.
        let is_in_private_directory = is_in_substitute
            || matches!(self.plan.layout.entry_above(path), Some((_, Entry::Temporary)));
        let is_relocated = is_in_private_directory || self.plan.is_in_missing_top_directory(path);

        match entry {
            Entry::Temporary if is_in_substitute => {
                Some(Node::Link(staged_path(self.root(), path)))
            }
            Entry::Host { .. } if is_in_private_directory => {
                Some(Node::Link(self.plan.layout.source_of(path)))
            }
            Entry::Substitute { source, .. } if is_relocated => Some(Node::Link(source.clone())),
            Entry::Alias { source, .. } => Some(Node::Link(source.clone())),
            // The host's own target is out of reach, and does not have the generated files.
            Entry::Link(target) if is_in_private_directory && self.has_generated_files(target) => {
                Some(Node::Link(self.locate(target)))
            }
            Entry::Link(target) if is_relocated => Some(Node::Link(target.clone())),
            Entry::File { contents, is_executable } => {
                Some(Node::File { contents, is_executable: *is_executable })
            }
            _ => None,
        }
    }

    fn has_generated_files(&self, directory: &Path) -> bool {
        let mut entries = self.plan.layout.entries_under(directory);
        entries.any(|(_, entry)| matches!(entry, Entry::File { .. }))
    }
}

fn could_not_create(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Step { step: format!("make a place for {path:?}"), cause }
}
