//! Git's config as a list of entries, and which of them are harmless. Pure.

use std::collections::BTreeMap;

use gix_config::File;
use gix_config::file::Metadata;

use crate::sandbox::environment::names_a_secret;

/// What `git init`, `clone`, `submodule` and `sparse-checkout` write. None names a program or a path.
const PLAIN_KEYS: &[(&str, &str)] = &[
    ("core", "bare"),
    ("core", "filemode"),
    ("core", "ignorecase"),
    ("core", "logallrefupdates"),
    ("core", "precomposeunicode"),
    ("core", "repositoryformatversion"),
    ("core", "sparsecheckout"),
    ("core", "sparsecheckoutcone"),
    ("core", "symlinks"),
    ("extensions", "objectformat"),
    ("extensions", "refstorage"),
    ("index", "sparse"),
    ("submodule", "active"),
];

/// Section and key are in lower case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) section: String,
    pub(super) subsection: Option<String>,
    pub(super) name: String,
}

pub(super) type Entry = (Key, String);

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [Some(&self.section), self.subsection.as_ref(), Some(&self.name)];
        f.write_str(&parts.into_iter().flatten().cloned().collect::<Vec<_>>().join("."))
    }
}

fn open(bytes: &[u8]) -> Option<File> {
    File::from_bytes_no_includes(bytes, Metadata::api(), Default::default()).ok()
}

/// Includes are not followed. A key with no value has the value `true`.
pub(super) fn parse(bytes: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    for section in open(bytes)?.sections() {
        let header = section.header();
        let mut names: Vec<_> = section.value_names().map(|name| name.to_lowercase()).collect();
        let mut seen = std::collections::BTreeSet::new();
        names.retain(|name| seen.insert(name.clone()));
        for name in names {
            let values = match section.value_implicit(&name) {
                Some(None) => vec!["true".into()],
                _ => section.values(&name),
            };
            let subsection = header.subsection_name().map(ToString::to_string);
            let key = Key { section: header.name().to_string().to_lowercase(), subsection, name };
            entries.extend(values.iter().map(|value| (key.clone(), value.to_string())));
        }
    }
    Some(entries)
}

pub(super) fn values<'a>(
    entries: &'a [Entry],
    section: &'a str,
    name: &'a str,
) -> impl Iterator<Item = &'a str> {
    entries
        .iter()
        .filter(move |(key, _)| key.section == section && key.name == name)
        .map(|(_, value)| &**value)
}

pub(super) fn values_of(entries: &[Entry], key: &Key) -> Vec<String> {
    entries.iter().filter(|entry| entry.0 == *key).map(|entry| entry.1.clone()).collect()
}

/// `bytes`, with these values in place of each key's own. Comments and layout are kept.
pub(super) fn with_values(bytes: &[u8], values: &BTreeMap<Key, Vec<String>>) -> Option<Vec<u8>> {
    let mut file = open(bytes)?;
    for (Key { section, subsection, name }, values) in values {
        let subsection = subsection.as_deref().map(gix_config::AsBStr::as_bstr);
        if let Ok(mut old) = file.raw_values_mut_by(section, subsection, name) {
            old.delete_all();
        }
        let mut table = file.section_mut_or_create_new(section, subsection).ok()?;
        for value in values {
            table.push(name, &**value).ok()?;
        }
        if table.num_values() == 0 {
            file.remove_section(section, subsection);
        }
    }
    Some(file.to_bstring().into())
}

/// Text that git reads as exactly these entries.
pub(super) fn render(entries: &[Entry]) -> String {
    let escaped = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let (mut text, mut last) = (String::new(), None);
    for (Key { section, subsection, name }, value) in entries {
        if last.replace((section, subsection)) != Some((section, subsection)) {
            let subsection = subsection.as_deref().map(|name| format!(" \"{}\"", escaped(name)));
            text += &format!("[{section}{}]\n", subsection.unwrap_or_default());
        }
        let quote = if value.trim() != value || value.contains(['#', ';']) { "\"" } else { "" };
        text += &format!("\t{name} = {quote}{}{quote}\n", escaped(value));
    }
    text
}

/// The entries that the agent may see: none that holds or fetches a credential.
pub(super) fn without_credentials(entries: Vec<Entry>) -> Vec<Entry> {
    let is_secret = |key: &Key| {
        let in_url = key.subsection.as_deref().is_some_and(|url| without_account(url) != url);
        let named = names_a_secret(&key.name) && key.name != "signingkey";
        in_url
            || named
            || key.section == "credential"
            || ["extraheader", "smtppass", "pass"].contains(&&*key.name)
    };
    entries
        .into_iter()
        .filter(|(key, _)| !is_secret(key))
        .map(|(key, value)| (key, without_account(&value)))
        .collect()
}

/// Over HTTP even the user's name may be a token.
fn without_account(url: &str) -> String {
    let stripped = url.split_once("://").and_then(|(scheme, rest)| {
        let (account, _) = rest.split('/').next()?.rsplit_once('@')?;
        let secret = scheme.contains("http") || account.contains(':');
        secret.then(|| Some(format!("{scheme}://{}", rest.get(account.len() + 1..)?)))?
    });
    stripped.unwrap_or_else(|| url.into())
}

/// Whether an entry may reach the host's config: an identity, a remote over https or ssh, or
/// tracking. `remotes` are those that are configured.
pub(super) fn is_harmless((key, value): &Entry, remotes: &[&str]) -> bool {
    let subsection = key.subsection.as_deref();
    !value.contains(char::is_control)
        && match (&*key.section, subsection, &*key.name) {
            ("user", None, "name" | "email") => true,
            ("remote", Some(name), "url") => {
                is_ref_name(name) && !name.contains(['/', ':']) && is_network_url(value)
            }
            ("remote", Some(name), "fetch") => {
                let sides = value.trim_start_matches('+').split_once(':');
                let is_under = |side: &str, prefix: &str| {
                    side.starts_with(prefix) && is_ref_name(&side.replacen('*', "x", 1))
                };
                remotes.contains(&name)
                    && sides.is_some_and(|(theirs, ours)| {
                        is_under(theirs, "refs/")
                            && is_under(ours, &format!("refs/remotes/{name}/"))
                    })
            }
            ("branch", Some(branch), "remote") => {
                is_ref_name(branch) && remotes.contains(&&**value)
            }
            ("branch", Some(branch), "merge") => {
                is_ref_name(branch) && value.starts_with("refs/") && is_ref_name(value)
            }
            _ => false,
        }
}

/// Of a repository's whole config, what can run nothing. `is_own_tree` judges a `core.worktree`.
pub(super) fn harmless_part(entries: &[Entry], is_own_tree: impl Fn(&str) -> bool) -> Vec<Entry> {
    let urls = entries.iter().filter(|entry| entry.0.name == "url" && is_harmless(entry, &[]));
    let remotes: Vec<_> = urls.filter_map(|(key, _)| key.subsection.as_deref()).collect();
    let is_plain = |entry @ (key, value): &Entry| match (&*key.section, &*key.name) {
        ("core", "worktree") => is_own_tree(value),
        ("submodule", "url") => is_network_url(value),
        pair => PLAIN_KEYS.contains(&pair) || is_harmless(entry, &remotes),
    };
    entries.iter().filter(|entry| is_plain(entry)).cloned().collect()
}

/// Whether `bytes` are just what [`render`] gives, case aside. Then no parser could find more in them.
pub(super) fn is_rendering_of(bytes: &[u8], entries: &[Entry]) -> bool {
    render(entries).as_bytes().eq_ignore_ascii_case(bytes)
}

fn is_ref_name(name: &str) -> bool {
    let odd = |c: char| c.is_whitespace() || c.is_control() || "~^:?*[\\\"".contains(c);
    !(name.is_empty()
        || name.starts_with(['-', '.', '/'])
        || name.contains("..")
        || name.contains(odd))
}

/// `https://`, `ssh://` or `user@host:path`, with nothing in it that ssh could take for an option.
fn is_network_url(url: &str) -> bool {
    let (place, path) = match url.split_once("://") {
        Some(("https" | "ssh", rest)) => rest.split_once('/').unwrap_or((rest, "")),
        Some(_) => return false,
        None => url.split_once(':').unwrap_or_default(),
    };
    let (user, host) = place.split_once('@').unwrap_or(("git", place));
    let is_word = |text: &str, symbols: &str| {
        !text.starts_with(['-', ':'])
            && text.chars().all(|c| c.is_ascii_alphanumeric() || symbols.contains(c))
    };
    records::Host::from_authority(host.as_bytes()).is_ok()
        && is_word(host, ".-:[]")
        && is_word(user, "._-")
        && is_word(path, "._-/~+@")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_and_ssh_are_network_urls() {
        for url in
            ["https://a.test/o/r.git", "ssh://git@a.test:2222/~o/r", "git@a.test:o/r.git", "work:r"]
        {
            assert!(is_network_url(url), "{url}");
        }
        for url in [
            "ext::sh -c x",
            "ext::x",
            "/srv/r",
            "../r",
            "./a:b",
            "file:///r",
            "http://a.test/r",
            "helper://a.test",
            "ssh://-oProxyCommand=x/r",
            "-oProxyCommand=x@a.test:r",
            "a.test:-r",
            "https://u:p@a.test/r",
            "ssh://a`x`/r",
            "",
        ] {
            assert!(!is_network_url(url), "{url}");
        }
    }

    #[test]
    fn rendering_keeps_hostile_text_as_text() {
        let key = Key {
            section: "branch".into(),
            subsection: Some("a\"] [core] \\".into()),
            name: "merge".into(),
        };
        let entries = vec![(key, " x\n[core]\nfsmonitor = \"y\" ; \\".to_owned())];
        assert_eq!(parse(render(&entries).as_bytes()), Some(entries));
    }

    #[test]
    fn a_keys_values_keep_their_order_when_its_sections_are_joined() {
        let entries = parse(b"[a]\nx = 1\ny = 2\n[a]\nx = 3\ny = 4\n").unwrap();
        let again = parse(render(&entries).as_bytes()).unwrap();
        let of = |name| values(&again, "a", name).collect::<Vec<_>>();
        assert_eq!([of("x"), of("y")], [["1", "3"], ["2", "4"]]);
    }
}
