//! Reads OpenSSH's `known_hosts`. Pure.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use records::{Host, HostPattern};
use ring::hmac;

#[derive(Debug)]
pub struct KnownHost {
    /// As `known_hosts` spells it.
    name: String,
    kind: String,
    pub key: Vec<u8>,
    pub listed_by: HostPattern,
}

impl KnownHost {
    pub fn line(&self) -> String {
        format!("{} {} {}\n", self.name, self.kind, STANDARD.encode(&self.key))
    }
}

pub fn parse(text: &str, listed: &[HostPattern]) -> Vec<KnownHost> {
    let (mut found, mut revoked) = (Vec::new(), Vec::<Vec<u8>>::new());
    for line in text.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["@revoked", _, _, key, ..] => revoked.extend(STANDARD.decode(key)),
            [names, kind, key, ..] if !names.starts_with(['#', '@']) => {
                let named = listed.iter().flat_map(|host| {
                    names_of(host, names).into_iter().map(move |name| (host, name))
                });
                found.extend(named.filter_map(|(host, name)| {
                    Some(KnownHost {
                        name,
                        kind: kind.into(),
                        key: STANDARD.decode(key).ok()?,
                        listed_by: host.clone(),
                    })
                }));
            }
            _ => {}
        }
    }
    found.retain(|known: &KnownHost| !revoked.contains(&known.key));
    found
}

/// The names in an entry's first field that `listed` covers. A hashed one can only be compared.
fn names_of(listed: &HostPattern, field: &str) -> Vec<String> {
    let spell = |host: &Host, port: Option<u16>| {
        let bare = host.to_string().replace(['[', ']'], "");
        if port == Some(22) { bare } else { format!("[{bare}]:{}", port.unwrap_or(22)) }
    };
    if let Some((salt, digest)) = field.strip_prefix("|1|").and_then(|rest| rest.split_once('|')) {
        let name = Host::from_authority(listed.to_string().as_bytes())
            .ok()
            .map(|(host, port)| spell(&host, port));
        let key = hmac::Key::new(
            hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            &STANDARD.decode(salt).unwrap_or_default(),
        );
        let is_it = |name: &String| {
            hmac::verify(&key, name.as_bytes(), &STANDARD.decode(digest).unwrap_or_default())
                .is_ok()
        };
        return name.filter(is_it).into_iter().collect();
    }
    let covered = |name: &&str| {
        let bare = name
            .strip_prefix('[')
            .and_then(|rest| rest.split_once("]:"))
            .map_or(*name, |(bare, _)| bare);
        bare.parse::<Host>().is_ok_and(|host| {
            listed.covers(&host) && spell(&host, listed.port()).eq_ignore_ascii_case(name)
        })
    };
    field.split(',').filter(covered).map(str::to_owned).collect()
}
