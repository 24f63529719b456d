//! Where a server's pins are stored, and which stored files cannot be read.

use std::path::{Path, PathBuf};

use pins_tofu::{PinFile, Scope, ServerId};
use records::Refusal;
use store::{AppDirs, StoredPath};

use crate::wrap_record::WrapRecord;

/// The directory that holds every server's pins.
pub fn pins_directory(app_dirs: &AppDirs) -> PathBuf {
    app_dirs.state.join("pins")
}

/// The id under which the server `name` has its pins, when it starts in the project at `root`.
///
/// A server that `enable` has wrapped has a `record`, and keeps its pins wherever it starts.
pub fn server_id(name: &str, record: Option<&WrapRecord>, root: &Path) -> ServerId {
    let scope = match record {
        Some(WrapRecord { project: Some(project), .. }) => Scope::Project(project.clone()),
        Some(WrapRecord { project: None, .. }) => Scope::User,
        None => Scope::Project(StoredPath(root.into())),
    };
    ServerId { name: name.into(), scope }
}

/// A refusal for each record of a wrapping, and each file of pins, that cannot be read.
pub fn unreadable_records(app_dirs: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    let mut refusals = WrapRecord::all_unreadable(app_dirs)?;
    for file in PinFile::all(&pins_directory(app_dirs))? {
        if let Err(refusal) = file.read() {
            refusals.push(refusal);
        }
    }
    Ok(refusals)
}
