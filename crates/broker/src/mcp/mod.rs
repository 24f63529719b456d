//! MCP servers: each in a sandbox of its own, behind a relay that pins what it says.

mod accept;
mod hash;
mod offered;
mod overview;
mod propose;
mod registry;
mod remote;
mod run;
mod server;
mod survey;
mod wrap;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use mcp_guard::{Mask, Reporter, Settings};
use pins_tofu::{PinFile, Scope, ServerId};
use records::Refusal;
use secrets::{Masks, Value};
use store::{AppDirs, StoredPath};

pub use self::accept::Acceptance;
pub(crate) use self::offered::Servers;
pub use self::overview::Overview;
pub(crate) use self::overview::State;
pub use self::run::{ServerRequest, Subject, run_server};
pub use self::survey::Reach;
pub use self::wrap::Rewrapping;
use crate::tools::sources::Vault;

/// A refusal for each record of a wrapping, and each file of pins, that cannot be read.
pub(crate) fn unreadable_records(places: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    let mut refusals = registry::Record::all_unreadable(places)?;
    for file in PinFile::all(&pins_directory(places))? {
        refusals.extend(file.read().err());
    }
    Ok(refusals)
}

fn pins_directory(places: &AppDirs) -> PathBuf {
    places.state.join("pins")
}

/// A server that `enable` has wrapped keeps its pins wherever it starts.
fn identify(name: &str, record: Option<&registry::Record>, root: &Path) -> ServerId {
    let scope = match record {
        Some(record) => record.project.clone().map_or(Scope::User, Scope::Project),
        None => Scope::Project(StoredPath(root.into())),
    };
    ServerId { name: name.into(), scope }
}

fn settings(pins: &Path, server: ServerId, mask: Option<Mask>, reporter: Reporter) -> Settings {
    Settings { pins: PinFile::of(pins, &server), server, mask, reporter }
}

/// Masks the vault's secrets, and `others` under their names. Nothing, if there are none.
fn mask_for(vault: Option<&Arc<Vault>>, others: &[(String, Value)]) -> Option<Mask> {
    let vault = vault.cloned();
    let own = (!others.is_empty())
        .then(|| Masks::new(others.iter().map(|(name, value)| (&**name, [value]))));
    (vault.is_some() || own.is_some()).then(|| -> Mask {
        Arc::new(move |text| {
            let first = vault.as_ref().and_then(|vault| vault.masks().mask_if_found(text));
            own.as_ref()
                .and_then(|own| own.mask_if_found(first.as_deref().unwrap_or(text)))
                .or(first)
        })
    })
}
