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

/// The names under which a line holds for `pattern`. `names` is the line's first field.
fn covered_names(names: &str, pattern: &HostPattern) -> Vec<String> {
    let Ok((host, port)) = Host::from_authority(pattern.to_string().as_bytes()) else {
        // A wildcard cannot be compared with a hash. It holds for names that it covers, and for the
        // same wildcard.
        let is_same = |name: &str| pattern.to_string().strip_suffix(":22") == Some(name);
        let covered = names.split(',').filter(|name| covers(pattern, name) || is_same(name));
        let excluded = names.split(',').filter(|name| name.starts_with('!'));
        let excluded: String = excluded.map(|name| format!(",{name}")).collect();
        return covered.map(|name| format!("{name}{excluded}")).collect();
    };
    // With no entry for its port, ssh takes the one for the bare name.
    let name = spell(&host, port);
    let is_named =
        [&name, &spell(&host, Some(DEFAULT_PORT))].iter().any(|it| names_host(names, it));
    if is_named { vec![name] } else { Vec::new() }
}

/// Whether a line's first field holds for the host that ssh spells as `name`.
fn names_host(names: &str, name: &str) -> bool {
    if let Some(hashed) = names.strip_prefix(HASHED_NAME_PREFIX) {
        return hashed.split_once('|').is_some_and(|(salt, digest)| has_hash(name, salt, digest));
    }
    matches_patterns(names.split(','), name)
}

/// Whether `name` matches one of ssh's `patterns`, and none that starts with `!`.
pub fn matches_patterns<'a>(patterns: impl Iterator<Item = &'a str>, name: &str) -> bool {
    let mut is_matched = false;
    for pattern in patterns {
        let plain = pattern.trim_start_matches('!').to_ascii_lowercase();
        if matches_pattern(plain.as_bytes(), name.to_ascii_lowercase().as_bytes()) {
            if pattern.starts_with('!') {
                return false;
            }
            is_matched = true;
        }
    }
    is_matched
}

/// In a pattern, `*` is any text and `?` any one character.
fn matches_pattern(pattern: &[u8], name: &[u8]) -> bool {
    // `can_match[n]` says whether the pattern so far can match exactly the first `n` bytes.
    let mut can_match: Vec<bool> = (0..=name.len()).map(|length| length == 0).collect();
    for &wanted in pattern {
        if wanted == b'*' {
            for longer in can_match.iter_mut().skip_while(|matched| !**matched) {
                *longer = true;
            }
        } else {
            let steps = can_match
                .iter()
                .zip(name)
                .map(|(&so_far, &byte)| so_far && (wanted == byte || wanted == b'?'));
            can_match = [false].into_iter().chain(steps).collect();
        }
    }
    can_match.last() == Some(&true)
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

fn has_hash(name: &str, salt: &str, digest: &str) -> bool {
    let Ok(salt) = STANDARD.decode(salt) else { return false };
    let Ok(digest) = STANDARD.decode(digest) else { return false };
    let Ok(mut hmac) = Hmac::<Sha1>::new_from_slice(&salt) else { return false };
    hmac.update(name.as_bytes());
    hmac.verify_slice(&digest).is_ok()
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
    assert_eq!(found_for("a.test:2222")[0].line(), "[a.test]:2222 ssh-ed25519 a2V5\n");
    for pattern in ["b.test:22", "*.a.test:22"] {
        assert!(found_for(pattern).is_empty(), "{pattern}");
    }
}

#[test]
fn a_wildcard_entry_holds_for_the_hosts_that_it_does_not_exclude() {
    let found_for =
        |pattern: &str| parse("*.corp,!old.corp ssh-ed25519 a2V5", &[pattern.parse().unwrap()]);
    assert_eq!(found_for("git.corp:22")[0].line(), "git.corp ssh-ed25519 a2V5\n");
    assert_eq!(found_for("*.corp:22")[0].line(), "*.corp,!old.corp ssh-ed25519 a2V5\n");
    assert!(found_for("old.corp:22").is_empty());
}
