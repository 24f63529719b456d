//! Where a secret comes from.

mod clean;
mod command;
mod fetch;
mod keyring;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use store::{Links, ReadError, ReadOnce, WritablePaths};

pub use self::command::SecretCommand;
use self::fetch::MAX_RAW_SIZE;
pub(crate) use self::fetch::{FetchError, Prompting};
use crate::value::{MAX_SIZE, SecretValue};

/// Where a secret comes from.
#[derive(Debug)]
pub enum Source {
    /// The variable of this name, and its value at start-up.
    Variable(String, Option<SecretValue>),
    /// A command's output.
    Command(SecretCommand),
    /// A file's contents. The file is refused if its path goes through a link in one of these
    /// places, which a sandbox could have written.
    File(PathBuf, WritablePaths),
    /// The Secret Service, or on macOS the Keychain.
    Keyring {
        /// The address of the session bus, if there is one.
        bus: Option<OsString>,
        /// The entry's service.
        service: String,
        /// The entry's account.
        account: String,
    },
}

impl Source {
    /// Reads the secret, cleans it, and checks that it can be used.
    pub(crate) fn fetch(&self, prompting: Prompting) -> Result<SecretValue, FetchError> {
        let bytes = match self {
            Self::Variable(name, value) => {
                let value = value.as_ref().ok_or(format!("${name} is not set"))?;
                clean::variable(value.expose())
            }
            Self::Command(program) => clean::saved_text(program.output(prompting)?)?,
            Self::File(path, writable) => clean::saved_text(read_file(path, writable)?)?,
            Self::Keyring { service, account, .. } if cfg!(target_os = "macos") => {
                clean::saved_text(keyring::keychain(service, account).output(prompting)?)?
            }
            Self::Keyring { bus, service, account } => {
                let found = keyring::secret_service(bus.as_deref(), service, account, prompting)?;
                clean::saved_text(found)?
            }
        };

        let value = SecretValue::new(bytes);
        if value.expose().len() > MAX_SIZE {
            return Err(FetchError::too_large());
        }
        Ok(value.check_usable()?)
    }

    /// The kind of source, as the log names it.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Variable(..) => "variable",
            Self::Command(_) => "command",
            Self::File(..) => "file",
            Self::Keyring { .. } => "keyring",
        }
    }

    /// Whether a fetch does I/O, and so may take a long time.
    pub(crate) fn may_block(&self) -> bool {
        !matches!(self, Self::Variable(..))
    }

    /// What the user can do when a fetch fails.
    pub(crate) fn remedy(&self) -> &'static str {
        match self {
            Self::Variable(..) => "Export it in the shell that starts Airlock.",
            Self::Command(_) => {
                "Run the command yourself to see why. Airlock never repeats its output."
            }
            Self::File(..) => "Check the file, and name it by its own path.",
            Self::Keyring { .. } => {
                "Unlock the keyring, and check the entry's service and account."
            }
        }
    }
}

fn read_file(path: &Path, writable: &WritablePaths) -> Result<Vec<u8>, FetchError> {
    let real_path = writable
        .resolve_strictly(path)
        .map_err(|refusal| FetchError { code: refusal.code(), cause: refusal.cause() })?;
    match ReadOnce::open(&real_path, Links::Refuse, MAX_RAW_SIZE) {
        Ok(Some(file)) => Ok(file.into_bytes()),
        Ok(None) => Err(format!("{path:?} does not exist").into()),
        Err(ReadError::TooLarge(_)) => Err(FetchError::too_large()),
        Err(error) => Err(format!("{path:?} cannot be read: {error}").into()),
    }
}
