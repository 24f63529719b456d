//! Reads a secret from the desktop's keyring: the Secret Service, or on macOS the Keychain.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::time::Duration;

use secret_service::{EncryptionType, SecretService};

use super::command::SecretCommand;
use super::fetch::{FetchError, Prompting};

/// Long enough to type a password into the keyring's own dialog.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The attributes that may hold an entry's account. `secret-tool` and keytar use the first, and the
/// keyring libraries of Python, Go and Rust use the second.
const ACCOUNT_ATTRIBUTES: [&str; 2] = ["account", "username"];

/// Asks the Secret Service on the session bus `bus` for one entry.
pub(super) fn secret_service(
    bus: Option<&OsStr>,
    service: &str,
    account: &str,
    prompting: Prompting,
) -> Result<Vec<u8>, FetchError> {
    let bus = bus.and_then(OsStr::to_str).ok_or("there is no session bus to reach a keyring on")?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(|error| error.to_string())?;

    let lookup =
        async { tokio::time::timeout(TIMEOUT, look_up(bus, service, account, prompting)).await };
    match runtime.block_on(lookup) {
        Ok(Ok(Some(value))) => Ok(value),
        Ok(Ok(None)) => {
            Err(format!("the keyring has no entry for service {service:?}, account {account:?}")
                .into())
        }
        Ok(Err(error)) => Err(format!("the keyring cannot be used: {error}").into()),
        Err(_) => Err("the keyring did not answer".into()),
    }
}

async fn look_up(
    bus: &str,
    service: &str,
    account: &str,
    prompting: Prompting,
) -> Result<Option<Vec<u8>>, secret_service::Error> {
    let connection = zbus::connection::Builder::address(bus).build().await?;
    // The session is encrypted, so that the value does not cross the bus in the clear.
    let keyring = SecretService::connect_with_existing(EncryptionType::Dh, connection).await?;
    for attribute in ACCOUNT_ATTRIBUTES {
        let wanted = HashMap::from([("service", service), (attribute, account)]);
        let found = keyring.search_items(wanted).await?;
        match (found.unlocked.first(), found.locked.first()) {
            (Some(item), _) => return item.get_secret().await.map(Some),
            (None, Some(item)) if prompting == Prompting::Allowed => {
                item.unlock().await?;
                return item.get_secret().await.map(Some);
            }
            (None, Some(_)) => return Err(secret_service::Error::Locked),
            (None, None) => {}
        }
    }
    Ok(None)
}

/// The command that prints one entry of the Keychain. It is Apple's own tool, so that the user's
/// "Always Allow" survives an upgrade of Airlock.
pub(super) fn keychain(service: &str, account: &str) -> SecretCommand {
    let words = ["/usr/bin/security", "find-generic-password", "-w", "-s", service, "-a", account];
    SecretCommand {
        words: words.map(Into::into).into(),
        env: records::Environment::default(),
        directory: "/".into(),
        timeout: TIMEOUT,
    }
}
