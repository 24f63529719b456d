//! Proposes sandboxes for MCP servers, wraps them in clients' configs, accepts their changes and reports.

#![forbid(unsafe_code)]

mod accept;
mod check;
mod hash;
mod overview;
mod propose;
mod registry;
mod subject;
mod survey;
mod wrap;

use std::path::{Path, PathBuf};

use pins_tofu::{PinFile, Scope, ServerId};
use records::Refusal;
use store::{AppDirs, StoredPath};

pub use self::accept::Acceptance;
pub use self::check::check_hash;
pub use self::overview::{Overview, State};
pub use self::registry::Record;
pub use self::subject::Subject;
pub use self::survey::Reach;
pub use self::wrap::Rewrapping;

/// A refusal for each record of a wrapping, and each file of pins, that cannot be read.
pub fn unreadable_records(places: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    let mut refusals = registry::Record::all_unreadable(places)?;
    for file in PinFile::all(&pins_directory(places))? {
        refusals.extend(file.read().err());
    }
    Ok(refusals)
}

pub fn pins_directory(places: &AppDirs) -> PathBuf {
    places.state.join("pins")
}

/// A server that `enable` has wrapped keeps its pins wherever it starts.
pub fn identify(name: &str, record: Option<&registry::Record>, root: &Path) -> ServerId {
    let scope = match record {
        Some(record) => record.project.clone().map_or(Scope::User, Scope::Project),
        None => Scope::Project(StoredPath(root.into())),
    };
    ServerId { name: name.into(), scope }
}
