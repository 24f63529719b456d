//! What every relay is started with: pipes, pins and a mask for secrets.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use mcp_guard::{Mask, PeerStreams, RelaySettings, Reporter};
use pins_tofu::{PinFile, ServerId};
use records::Refusal;

use crate::secrets::{NamedSecret, TextMask, Vault};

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
    if vault.is_none() && others.is_empty() {
        return None;
    }
    let mask = TextMask::new(vault, others);
    Some(Arc::new(move |text| mask.mask_if_found(text)))
}
