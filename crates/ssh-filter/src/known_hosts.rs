//! Finds the keys of the listed hosts in OpenSSH's `known_hosts`. Pure.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use records::{Host, HostPattern};
use sha1::Sha1;

const DEFAULT_PORT: u16 = 22;

/// A hashed name is written `|1|SALT|DIGEST`, with both parts in base64.
const HASHED_NAME_PREFIX: &str = "|1|";

/// One key of one listed host.
#[derive(Debug)]
pub struct KnownHost {
    /// The host's name as `known_hosts` spells it, but never hashed.
    name: String,
    /// The name of the key's algorithm, such as `ssh-ed25519`.
    key_type: String,
    /// The public key, in SSH's encoding.
    pub key: Vec<u8>,
    /// The entry of `[ssh] hosts` that covers the host.
    pub listed_by: HostPattern,
}

impl KnownHost {
    /// The line for this key in the sandbox's own `known_hosts`.
    pub fn line(&self) -> String {
        format!("{} {} {}\n", self.name, self.key_type, STANDARD.encode(&self.key))
    }
}

/// The keys that `text` has for the `listed` hosts, less any that it revokes. Lines that do not
/// parse are skipped, as `ssh` skips them, and so are certificate authorities.
pub fn parse(text: &str, listed: &[HostPattern]) -> Vec<KnownHost> {
    let mut found = Vec::new();
    let mut revoked_keys = Vec::new();
    for line in text.lines() {
        let fields: Vec<&str> = line.split_whitespace().collect();
        match fields[..] {
            ["@revoked", _names, _key_type, key, ..] => {
                if let Ok(key) = STANDARD.decode(key) {
                    revoked_keys.push(key);
                }
            }
            [names, key_type, key, ..] if !names.starts_with(['#', '@']) => {
                let Ok(key) = STANDARD.decode(key) else { continue };
                for pattern in listed {
                    for name in covered_names(names, pattern) {
                        found.push(KnownHost {
                            name,
                            key_type: key_type.into(),
                            key: key.clone(),
                            listed_by: pattern.clone(),
                        });
                    }
                }
            }
            _ => {}
        }
    }
    found.retain(|host| !revoked_keys.contains(&host.key));
    found
}

/// Those of `names`, which is a line's first field, that `pattern` covers.
fn covered_names(names: &str, pattern: &HostPattern) -> Vec<String> {
    if let Some(hashed) = names.strip_prefix(HASHED_NAME_PREFIX)
        && let Some((salt, digest)) = hashed.split_once('|')
    {
        return Vec::from_iter(name_if_hashed_as(pattern, salt, digest));
    }
    names.split(',').filter(|name| covers(pattern, name)).map(str::to_owned).collect()
}

/// Whether `pattern` covers the host and the port of a name that is not hashed.
fn covers(pattern: &HostPattern, name: &str) -> bool {
    let without_port = match name.strip_prefix('[').and_then(|rest| rest.split_once("]:")) {
        Some((host, _port)) => host,
        None => name,
    };
    let Ok(host) = without_port.parse::<Host>() else { return false };
    pattern.covers(&host) && spell(&host, pattern.port()).eq_ignore_ascii_case(name)
}

/// The name of the one host that `pattern` stands for, if it has this hash. A hash can only be
/// compared, so a wildcard never matches one.
fn name_if_hashed_as(pattern: &HostPattern, salt: &str, digest: &str) -> Option<String> {
    let (host, port) = Host::from_authority(pattern.to_string().as_bytes()).ok()?;
    let name = spell(&host, port);
    let salt = STANDARD.decode(salt).ok()?;
    let digest = STANDARD.decode(digest).ok()?;

    let mut hmac = Hmac::<Sha1>::new_from_slice(&salt).ok()?;
    hmac.update(name.as_bytes());
    if hmac.verify_slice(&digest).is_ok() { Some(name) } else { None }
}

/// How `known_hosts` writes a host: bare on the default port, and otherwise as `[HOST]:PORT`.
fn spell(host: &Host, port: Option<u16>) -> String {
    // An IPv6 address is displayed with brackets of its own.
    let bare = host.to_string().replace(['[', ']'], "");
    match port {
        Some(DEFAULT_PORT) => bare,
        _ => format!("[{bare}]:{}", port.unwrap_or(DEFAULT_PORT)),
    }
}

#[test]
fn a_hashed_name_matches_only_its_own_host() {
    let line = "|1|c2FsdHNhbHRzYWx0c2FsdHNhbHQ=|HuthFxym9MudRM32Zlj/bNtJLUc= ssh-ed25519 a2V5";
    let found_for = |pattern: &str| parse(line, &[pattern.parse().unwrap()]);

    assert_eq!(found_for("a.test:22")[0].line(), "a.test ssh-ed25519 a2V5\n");
    for pattern in ["b.test:22", "a.test:2222", "*.a.test:22"] {
        assert!(found_for(pattern).is_empty(), "{pattern}");
    }
}
