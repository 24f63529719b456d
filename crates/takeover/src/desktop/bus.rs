//! Connects to the desktop's D-Bus session bus.

use std::time::Duration;

use records::Refusal;

use super::tools::DesktopTools;
use crate::error::settings_unusable;

/// This is long because the bus may have to start a service first.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Connects to the session bus, and runs `exchange` on the connection.
/// It starts an async runtime of its own, so call it from a plain thread.
pub(super) fn with_session_bus(
    tools: &DesktopTools,
    exchange: impl AsyncFnOnce(&zbus::Connection) -> zbus::Result<()>,
) -> Result<(), Refusal> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(settings_unusable)?;
    let connect_and_exchange = async { exchange(&connect(tools).await?).await };

    match runtime.block_on(async { tokio::time::timeout(TIMEOUT, connect_and_exchange).await }) {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error)) => Err(settings_unusable(format!("D-Bus: {error}"))),
        Err(_) => Err(settings_unusable("the session bus did not answer")),
    }
}

/// Tries each address that the bus may have. If none works, it returns the last error.
async fn connect(tools: &DesktopTools) -> zbus::Result<zbus::Connection> {
    let mut last_error = zbus::Error::Failure("there is no session bus".into());
    for address in tools.bus_addresses() {
        match zbus::connection::Builder::address(&*address).build().await {
            Ok(connection) => return Ok(connection),
            Err(error) => last_error = error,
        }
    }
    Err(last_error)
}
