//! A wrapper script that keeps cargo from stopping at a config that it cannot read.

use std::path::Path;

use records::shell_quote;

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
