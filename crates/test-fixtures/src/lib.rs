//! Opens the records in `fixtures/`, which earlier releases stored. Only tests use this crate.
//!
//! **Invariant:** it works on copies, so no test can change a fixture.
//!
//! **Never knows:** what a record means.

#![forbid(unsafe_code)]
#![expect(clippy::unwrap_used, clippy::expect_used, reason = "a test fails by panicking")]

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use store::{PrivateDir, Versioned};

/// The name of a fixture's copy in its temporary directory.
const COPY: &str = "record";

/// Asserts that every fixture whose path matches `pattern` loads as a `T`, and loses no field.
pub fn assert_opens_whole<T: Versioned>(pattern: &str) {
    assert_survives(pattern, |directory, name| {
        let directory = PrivateDir::create(directory).unwrap();
        let record: T = directory.read_record(name).expect(pattern).expect(pattern);
        directory.save(name, &record).unwrap();
    });
}

/// Asserts that no fixture that matches `pattern` loses a field when `load_and_save` is given the
/// directory and the name of a copy of it.
///
/// This is for `store`'s own unit tests, whose `Versioned` is not the trait that this crate links.
pub fn assert_survives(pattern: &str, load_and_save: impl Fn(&Path, &str)) {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures");
    let found = Command::new("find").args([fixtures, "-path", pattern]).output().unwrap();
    let found = String::from_utf8(found.stdout).unwrap();
    assert!(!found.is_empty(), "no fixture matches {pattern}");

    for path in found.lines() {
        let saved = fs::read(path).unwrap();
        let temporary = tempfile::tempdir().unwrap();
        let directory = PrivateDir::create(&temporary.path().join("private")).unwrap();
        directory.write(COPY, &saved).unwrap();

        load_and_save(directory.path(), COPY);

        let saved_again = fs::read(directory.path().join(COPY)).unwrap();
        let before: Value = serde_json::from_slice(&saved).unwrap();
        let after: Value = serde_json::from_slice(&saved_again).unwrap();
        assert!(is_contained_in(&before, &after), "{path} became {after}");
    }
}

/// Whether `after` has all that `before` has. A later release may add fields.
fn is_contained_in(before: &Value, after: &Value) -> bool {
    match (before, after) {
        (Value::Object(fields), _) => fields
            .iter()
            .all(|(key, value)| is_contained_in(value, after.get(key).unwrap_or(&Value::Null))),
        (Value::Array(before), Value::Array(after)) => {
            before.len() == after.len()
                && before.iter().zip(after).all(|(old, new)| is_contained_in(old, new))
        }
        _ => before == after,
    }
}
