//! What every relay is started with: pipes, pins and a mask for secrets.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use mcp_guard::{Mask, PeerStreams, RelaySettings, Reporter};
use pins_tofu::{PinFile, ServerId};
use records::Refusal;
use secrets::{Masks, SecretValue};

use crate::secrets::Vault;

/// A secret that is not in the vault, with the name that replaces it when it is masked.
pub(crate) type NamedSecret = (String, SecretValue);

/// Two pipes between the relay and one of its peers, a client or a server.
pub(crate) struct DuplexPipe {
    /// The relay's ends.
    pub(crate) relay: PeerStreams,
    /// What the peer reads.
    pub(crate) peer_input: OwnedFd,
    /// What the peer writes.
    pub(crate) peer_output: OwnedFd,
}

impl DuplexPipe {
    pub(crate) fn open() -> Result<Self, Refusal> {
        let (peer_input, to) = pipe()?;
        let (from, peer_output) = pipe()?;
        Ok(Self { relay: PeerStreams { from, to }, peer_input, peer_output })
    }
}

/// Opens a pipe. Returns the end to read, then the end to write.
pub(super) fn pipe() -> Result<(OwnedFd, OwnedFd), Refusal> {
    let (reader, writer) = std::io::pipe().map_err(Refusal::io("open a pipe"))?;
    Ok((reader.into(), writer.into()))
}

pub(crate) fn relay_settings(
    pins_directory: &Path,
    server: ServerId,
    mask: Option<Mask>,
    reporter: Reporter,
) -> RelaySettings {
    RelaySettings { pins: PinFile::of(pins_directory, &server), server, mask, reporter }
}

/// Masks the vault's secrets, and `others`. It is `None` if there is nothing to mask.
pub(crate) fn mask_for(vault: Option<Arc<Vault>>, others: &[NamedSecret]) -> Option<Mask> {
    let mut other_masks = None;
    if !others.is_empty() {
        other_masks = Some(Masks::new(others.iter().map(|(name, value)| (name.as_str(), [value]))));
    } else if vault.is_none() {
        return None;
    }

    // It returns `None` for text that holds no secret.
    Some(Arc::new(move |text| {
        let masked_once = vault.as_ref().and_then(|vault| vault.masks().mask_if_found(text));
        let text = masked_once.as_deref().unwrap_or(text);
        let masked_twice = other_masks.as_ref().and_then(|masks| masks.mask_if_found(text));
        masked_twice.or(masked_once)
    }))
}
