//! One of a project's config files, read once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config_layers::{Document, Layer, MAX_CONFIG_SIZE, PathBases, PathPattern, Sourced};
use confine::Found;
use records::{Code, Refusal};
use store::{Links, ReadOnce};
use trust_ledger::Bundle;

use crate::programs;

/// A project file as it was when it was read, approved or not.
#[derive(Debug)]
pub(crate) struct ProjectFile {
    pub(crate) layer: Layer,
    pub(crate) path: PathBuf,
    /// `None` if there is no such file.
    contents: Option<ReadOnce>,
    /// What `contents` parses to. A syntax error is kept for later, because the user must first
    /// hear that the file is not approved.
    pub(crate) document: Result<Option<Document>, Refusal>,
}

impl ProjectFile {
    /// Reads and parses the file at `path`, which is directly in `root`.
    pub(crate) fn read(layer: Layer, path: PathBuf, root: &Path) -> Result<Self, Refusal> {
        let resolved = confine::resolve(&path).map_err(Refusal::io(format!("open {path:?}")))?;
        let is_link = !resolved.links.is_empty();
        // An error or a diff would show the user whichever file a planted link leads to.
        if is_link && (resolved.found == Found::Missing || !resolved.real.starts_with(root)) {
            return Err(Refusal::new(
                Code::ConfigInvalid,
                format!("{path:?} is a link that does not lead to a file in the project"),
                "Put an ordinary file in its place.",
            ));
        }

        let contents = ReadOnce::open(&resolved.real, Links::Refuse, MAX_CONFIG_SIZE)
            .map_err(|error| error.refusal(&path, Code::ConfigInvalid))?;
        log_layer(layer, &path, contents.as_ref());

        let document = match &contents {
            Some(file) => Document::parse(layer, &path, file.bytes()).map(Some),
            None => Ok(None),
        };
        match document {
            Err(refusal) if refusal.code() == Code::LimitExceeded => Err(refusal),
            document => Ok(Self { layer, path, contents, document }),
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.contents.is_some()
    }

    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        self.contents.as_ref().map(ReadOnce::bytes)
    }

    /// What the user approves as one: this file, and the project files that its commands name.
    pub(crate) fn bundle(
        &self,
        bases: &PathBases,
        hidden: &[Sourced<PathPattern>],
    ) -> Result<Bundle, Refusal> {
        let programs = match &self.document {
            Ok(Some(document)) => programs::read_named_files(document, bases, hidden)?,
            Ok(None) | Err(_) => BTreeMap::new(),
        };
        Ok(Bundle::new(&self.path, self.contents.clone(), programs))
    }
}

/// Logs whether a layer's file was there to read.
pub(crate) fn log_layer(layer: Layer, path: &Path, contents: Option<&ReadOnce>) {
    if contents.is_some() {
        tracing::debug!(%layer, ?path, "read a config layer");
    } else {
        tracing::debug!(%layer, ?path, "a config layer is absent");
    }
}
