//! What a relay is given by whoever starts it.

use std::sync::Arc;

use pins_tofu::{PinFile, ServerId};

/// Returns text with its secrets masked, or `None` if it has none.
pub type Mask = Arc<dyn Fn(&[u8]) -> Option<Vec<u8>> + Send + Sync>;

/// Shows the user a message that is already escaped. It must not write to standard output, which
/// carries the protocol.
pub type Reporter = Arc<dyn Fn(&str) + Send + Sync>;

/// The server that a relay guards, and how.
pub struct RelaySettings {
    /// The server's name and scope.
    pub server: ServerId,
    /// Where its pins are stored.
    pub pins: PinFile,
    /// Masks the server's secrets in its output. It is `None` if the server has none.
    pub mask: Option<Mask>,
    /// Takes the relay's messages for the user.
    pub reporter: Reporter,
}
