//! Git's configs, refs and objects, which an agent writes.

#![no_main]

use std::path::Path;

use git_guard::{PathChecks, is_merge_of, sanitize_config, without_credentials};
use git_repo::{Config, ObjectId};

/// Knows no path, so that the rules run with no I/O.
struct NoKnownPaths;

impl PathChecks for NoKnownPaths {
    fn is_in_tree(&self, _: &str) -> bool {
        false
    }

    fn is_guarded_repository(&self, _: &Path) -> bool {
        false
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some(id) = ObjectId::parse(&"0".repeat(40)) {
        git_repo::parse_tree(&id, bytes);
    }
    git_repo::with_unix_line_ends(bytes);
    git_repo::header_ids(bytes, "parent");
    git_repo::parse_fetch_head(bytes);
    git_repo::parse_reftable(bytes);
    let versions: Vec<&[u8]> = bytes.splitn(4, |&byte| byte == 0).collect();
    if let [result, ours, others @ ..] = &*versions {
        is_merge_of(result, &[ours], others);
    }

    // What is left in a config's place has no setting that would be taken out again.
    let before = b"[core]\n\tbare = false\n";
    if let Some(safe) = sanitize_config(Some(before), bytes, &NoKnownPaths)
        && let Some(again) = sanitize_config(Some(before), &safe, &NoKnownPaths)
    {
        let settings = |text: &[u8]| Config::parse(text).unwrap_or_default();
        assert!(settings(&safe).changes_to(&settings(&again)).is_empty());
    }
    if let Some(config) = Config::parse(bytes) {
        without_credentials(&config).render();
    }
});
