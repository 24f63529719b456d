//! Decides whether one of cargo's config files can be offered as it is, and provides a wrapper
//! script that keeps cargo from stopping at one that cannot.

use std::path::Path;

use records::{shell_quote, wildcard_matches};
use toml::{Table, Value};

use super::url;

/// The keys that hold no credential. A `*` stands for any text.
const SAFE_KEYS: &[&str] = &[
    "build.*",
    "cargo-new.vcs",
    "future-incompat-report.frequency",
    "http.check-revoke",
    "http.multiplexing",
    "http.timeout",
    "net.git-fetch-with-cli",
    "net.offline",
    "net.retry",
    "profile.*",
    "registries.*.index",
    "registries.*.protocol",
    "registry.default",
    "resolver.incompatible-rust-versions",
    "source.*.directory",
    "source.*.registry",
    "source.*.replace-with",
    "target.*.linker",
    "target.*.rustflags",
    "term.*",
];

/// The wrapper script, up to the path of cargo itself.
///
/// Cargo's search for a config can be ended at one directory only, and the private home lies
/// beneath the real one. `cargo install` searches from cargo's own home too, so it gets that by
/// another path.
const WRAPPER: &[u8] = br#"#!/bin/sh
case "$PWD/" in "$HOME"/*) export __CARGO_TEST_ROOT="$HOME" ;; esac
case " $* " in *" install "*)
    if test -z "$CARGO_HOME"; then
        CARGO_HOME=${TMPDIR:-/tmp}/.cargo-home
        mkdir -p "$HOME/.cargo" && ln -sfn "$HOME/.cargo" "$CARGO_HOME" && export CARGO_HOME
    fi
esac
exec "#;

/// A script that runs `program`, which is the user's cargo.
pub(super) fn wrapper(program: &Path) -> Vec<u8> {
    [WRAPPER, &*shell_quote(program.as_os_str().as_encoded_bytes()), b" \"$@\"\n"].concat()
}

/// Whether `text` parses, and has only safe keys and no comment, which could hold an old token.
pub(super) fn has_only_safe_keys(text: &str) -> bool {
    let Ok(table) = text.parse::<Table>() else { return false };
    !text.contains('#') && table.iter().all(|(key, value)| is_safe(key, value))
}

fn is_safe(key: &str, value: &Value) -> bool {
    match value {
        Value::Table(table) => {
            table.iter().all(|(name, value)| is_safe(&format!("{key}.{name}"), value))
        }
        Value::Array(items) => items.iter().all(|item| is_safe(key, item)),
        Value::String(text) if text.contains("://") => {
            is_listed(key) && url::without_credentials(text).as_ref() == Some(text)
        }
        _ => is_listed(key),
    }
}

fn is_listed(key: &str) -> bool {
    SAFE_KEYS.iter().any(|pattern| wildcard_matches(pattern, key.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unknown_key_keeps_the_file_out() {
        assert!(has_only_safe_keys(
            "[build]\njobs = 2\n[source.a]\nregistry = 'sparse+https://r.test/'"
        ));
        for text in [
            "[env]\nDATABASE = 'hunter2'",
            "[registries.corp]\ntoken = 'hunter2'",
            "[registries.corp]\nindex = 'https://me:hunter2@r.test/'",
            "# hunter2",
        ] {
            assert!(!has_only_safe_keys(text), "{text}");
        }
    }
}
