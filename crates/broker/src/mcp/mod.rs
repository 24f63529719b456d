//! MCP servers: each in a sandbox of its own, behind a relay that pins what it says.

mod offered;
mod remote;
mod run;
mod server;

use std::path::Path;
use std::sync::Arc;

use mcp_guard::{Mask, Reporter, Settings};
use pins_tofu::{PinFile, ServerId};
use secrets::{Masks, Value};

pub(crate) use self::offered::Servers;
pub use self::run::{ServerRequest, run_server};
use crate::tools::sources::Vault;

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
