//! What the rest of the crate needs from a desktop.

use std::collections::BTreeMap;
use std::path::PathBuf;

use records::Refusal;

use crate::settings::ProxySettings;

/// The name of a slot, which is one set of proxy settings. macOS has a slot for each network
/// service, and the other desktops have just one.
pub(crate) type SlotName = String;

/// Each slot's settings as they are now, or `None` for a slot that cannot be read.
pub(crate) type LiveSettings = BTreeMap<SlotName, Option<ProxySettings>>;

pub(crate) trait Desktop {
    fn read(&self) -> Result<LiveSettings, Refusal>;

    /// Writes the fields in which `wanted` differs from `live`.
    fn write(
        &self,
        slot: &str,
        live: &ProxySettings,
        wanted: &ProxySettings,
    ) -> Result<(), Refusal>;

    /// Waits until every write that any process has asked for has landed. It refuses if writes do
    /// not land where [`read`](Self::read) looks.
    fn flush(&self) -> Result<(), Refusal> {
        Ok(())
    }

    /// Whether `live`, which was read back after a write, is what was `wanted`.
    fn is_written(&self, live: &ProxySettings, wanted: &ProxySettings) -> bool {
        live.has_same_values(wanted)
    }

    /// A file that changes whenever the settings do.
    fn settings_file(&self) -> Option<PathBuf> {
        None
    }
}
