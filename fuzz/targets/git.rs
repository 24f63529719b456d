//! Git's configs, refs and objects, which an agent writes.

#![no_main]
#![allow(
    dead_code,
    unused_imports,
    unreachable_pub,
    reason = "only the parsers of the files below are used"
)]

#[path = "../../crates/broker/src/guard/git_config.rs"]
mod git_config;
#[path = "../../crates/broker/src/guard/object.rs"]
mod object;
#[path = "../../crates/broker/src/guard/replaced.rs"]
mod replaced;

mod sandbox {
    pub(crate) mod environment {
        pub(crate) fn names_a_secret(name: &str) -> bool {
            name.ends_with("token")
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = (object::find(bytes, b"a", 20), object::with_unix_line_ends(bytes));
    let _ = (object::packed_ref(bytes, "a"), object::header_ids(bytes, "parent "));
    replaced::safe_form(b"[core]\n\tbare = false\n", bytes);
    let Some(entries) = git_config::parse(bytes) else { return };
    // What is judged harmless is still so once it has been written and read.
    let harmless = git_config::harmless_part(&entries, |_| false);
    let again = git_config::parse(git_config::render(&harmless).as_bytes());
    // Only the order of one key's values has a meaning.
    let by_key = |mut entries: Vec<git_config::Entry>| {
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries
    };
    assert_eq!(again.map(by_key), Some(by_key(harmless)));
    git_config::render(&git_config::without_credentials(entries));
});
