//! One config file, read once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use config_layers::{Bases, Document, Layer, MAX_CONFIG_SIZE, PathPattern, Sourced};
use confine::Found;
use records::{Code, Refusal};
use store::{Links, ReadOnce};
use trust_ledger::Bundle;

use super::{Fingerprint, programs};

/// A project file as it is now, approved or not.
#[derive(Debug)]
pub(super) struct ProjectFile {
    pub(super) layer: Layer,
    pub(super) path: PathBuf,
    contents: Option<ReadOnce>,
    /// Parsed from `contents`. Nothing, if there is no such file.
    pub(super) document: Result<Option<Document>, Refusal>,
}

impl ProjectFile {
    /// `path` is directly in the project root.
    pub(super) fn read(layer: Layer, path: PathBuf, root: &Path) -> Result<Self, Refusal> {
        let resolved = confine::resolve(&path).map_err(Refusal::io(format!("open {path:?}")))?;
        let linked = !resolved.links.is_empty();
        // An error or a diff would show the user whichever file a planted link leads to.
        if linked && (resolved.found == Found::Missing || !resolved.real.starts_with(root)) {
            return Err(Refusal::new(
                Code::ConfigInvalid,
                format!("{path:?} is a link that does not lead to a file in the project"),
                "Put an ordinary file in its place.",
            ));
        }
        let contents = ReadOnce::open(&resolved.real, Links::Refuse, MAX_CONFIG_SIZE)
            .map_err(|error| error.refusal(&path, Code::ConfigInvalid))?;
        let document = contents.as_ref().map(|file| Document::parse(layer, &path, file.bytes()));
        match document.transpose() {
            Err(refusal) if refusal.code() == Code::LimitExceeded => Err(refusal),
            document => Ok(Self { layer, path, contents, document }),
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.contents.is_some()
    }

    pub(super) fn bytes(&self) -> Option<&[u8]> {
        self.contents.as_ref().map(ReadOnce::bytes)
    }

    /// The file together with the project files that its commands name.
    pub(super) fn bundle(
        &self,
        bases: &Bases,
        hide: &[Sourced<PathPattern>],
    ) -> Result<Bundle, Refusal> {
        let programs = match &self.document {
            Ok(Some(document)) => programs::read_named(document, bases, hide)?,
            _ => BTreeMap::new(),
        };
        Ok(Bundle::new(&self.path, self.contents.clone(), programs))
    }
}

/// The user's own file needs no approval, so nobody else may be able to write it.
pub(super) fn read_global(
    path: &Path,
    seen: &mut Fingerprint,
) -> Result<Option<Document>, Refusal> {
    let file = ReadOnce::open(path, Links::Follow, MAX_CONFIG_SIZE)
        .map_err(|error| error.refusal(path, Code::ConfigInvalid))?;
    seen.add(path, file.as_ref().map(ReadOnce::bytes));
    match file {
        None if path.is_symlink() => Err(Refusal::new(
            Code::ConfigInvalid,
            format!("the global config {path:?} is a link that leads nowhere"),
            "Repair the link, or remove it.",
        )),
        None => Ok(None),
        Some(file) if file.others_can_write() => Err(Refusal::new(
            Code::AnchorUnsafe,
            format!("another user can write the global config {path:?}"),
            "Check what is in it, make it yours, and `chmod o-w` it.",
        )),
        Some(file) => Document::parse(Layer::Global, path, file.bytes()).map(Some),
    }
}
