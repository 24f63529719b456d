//! Reads the user's SSH files. None is taken from a place that a sandbox can write.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use config_layers::{Origin, Sourced};
use project::ApprovedProject;
use records::{Code, HostPattern, Refusal};
use ssh_filter::known_hosts::{self, KnownHost};
use ssh_filter::wire::Reader;
use store::{Links, ReadOnce};

const MAX_KEY_SIZE: usize = 64 << 10;
const MAX_KNOWN_HOSTS_SIZE: usize = 16 << 20;

/// One of `[ssh] keys`.
#[derive(Debug)]
pub(super) struct PublicKey {
    pub(super) path: PathBuf,
    /// Its type and its base64, without the comment.
    pub(super) text: String,
    /// The key in SSH's wire format.
    pub(super) blob: Vec<u8>,
}

impl PublicKey {
    pub(super) fn read(
        project: &ApprovedProject,
        file: &Sourced<PathBuf>,
    ) -> Result<Self, Refusal> {
        let resolved = project.writable().resolve_safely(&file.value)?;
        if project.writable().controlling_path(&resolved).is_some() {
            let cause =
                "a sandbox can write this file, and so could choose which of your keys it uses";
            let remedy = "Keep it outside every project.";
            return Err(file.origin.refuse(Code::AnchorUnsafe, cause, remedy));
        }

        if let Ok(Some(contents)) = ReadOnce::open(&resolved.real, Links::Refuse, MAX_KEY_SIZE)
            && let Some(key) = Self::parse(&file.value, contents.bytes())
        {
            return Ok(key);
        }
        let cause = "this is not a public SSH key";
        Err(file.origin.refuse(Code::ConfigInvalid, cause, "Name the `.pub` file."))
    }

    fn parse(path: &Path, contents: &[u8]) -> Option<Self> {
        let mut words = str::from_utf8(contents).ok()?.split_whitespace();
        let key_type = words.next()?;
        let encoded = words.next()?;
        let blob = STANDARD.decode(encoded).ok()?;
        // A public key begins by naming its type again.
        if Reader(&blob).string()? != key_type.as_bytes() {
            return None;
        }
        Some(Self { path: path.to_owned(), text: format!("{key_type} {encoded}"), blob })
    }
}

/// The real path of the user's ssh-agent socket. `needed_by` is the setting that lists a key.
pub(super) fn users_agent_socket(
    project: &ApprovedProject,
    needed_by: &Origin,
) -> Result<PathBuf, Refusal> {
    let socket = project.host().env.non_empty("SSH_AUTH_SOCK");
    socket.and_then(|path| safe_real_path(project, Path::new(path))).ok_or_else(|| {
        let cause = "SSH_AUTH_SOCK names no ssh-agent outside the project";
        needed_by.refuse(Code::SecretUnavailable, cause, "Start ssh-agent, and `ssh-add` the key.")
    })
}

/// The keys that the user already trusts for the `listed` hosts, each of which has its port.
pub(super) fn known_host_keys(project: &ApprovedProject, listed: &[HostPattern]) -> Vec<KnownHost> {
    let users_file = project.bases().home.join(".ssh/known_hosts");
    let mut text = String::new();
    for path in [&users_file, Path::new("/etc/ssh/ssh_known_hosts")] {
        let Some(real) = safe_real_path(project, path) else { continue };
        match ReadOnce::open(&real, Links::Refuse, MAX_KNOWN_HOSTS_SIZE) {
            Ok(Some(file)) => {
                text += &String::from_utf8_lossy(file.bytes());
                text.push('\n');
            }
            Ok(None) => {}
            // The user is warned of each host that is left with no key.
            Err(error) => tracing::debug!(?path, ?error, "could not read known hosts"),
        }
    }
    known_hosts::parse(&text, listed)
}

/// Where `path` leads, unless a sandbox could have written or redirected it.
pub(super) fn safe_real_path(project: &ApprovedProject, path: &Path) -> Option<PathBuf> {
    let resolved = confine::resolve(path).ok()?;
    if project.writable().controlling_path(&resolved).is_some() {
        None
    } else {
        Some(resolved.real)
    }
}
