//! MCP clients' configs: whatever can be wrapped can be unwrapped.

#![no_main]

use std::path::Path;

use mcp_guard::{Client, ConfigFile, EmptyArgs, Wrapping};
use records::Environment;

/// Only a file's first entries are tried, to keep each run short.
const MAX_ENTRIES: usize = 3;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for client in Client::all() {
        // Only the path's extension matters, since it chooses the format.
        if let Some(path) = client.user_files(Path::new("/h"), &Environment::default()).pop() {
            wrap_and_unwrap(client, &path, bytes);
        }
    }
});

fn wrap_and_unwrap(client: Client, path: &Path, bytes: &[u8]) {
    let wrapping = Wrapping { program: "/bin/airlock".into(), name: "a".into(), hash: None };
    let Ok(file) = ConfigFile::parse(client, path, bytes) else { return };

    for entry in file.entries().into_iter().take(MAX_ENTRIES) {
        let Ok(command) = entry.command else { continue };
        let empty_args = if command.has_args { EmptyArgs::Keep } else { EmptyArgs::Remove };
        let Ok(file) = ConfigFile::parse(client, path, bytes) else { continue };
        if let Some(wrapped) = file.set_wrapping(&entry.key_path, Some(&wrapping), empty_args) {
            assert!(wrapped.set_wrapping(&entry.key_path, None, empty_args).is_some());
        }
    }
}
