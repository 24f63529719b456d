//! Promise 12: a session can be undone, whatever it did to the project.

mod commands;
pub(crate) mod faults;
mod files;
mod later_work;
mod property;
mod repository;
mod store;

use serde_json::Value;

use crate::guard::{agent, host};
use crate::rig::{Ran, Rig, Run};

/// Prints the type, mode, target and contents of all that is in the working directory.
pub(crate) const LIST: &str = r"export LC_ALL=C
    { find . -printf '%p %y %m %l\0'; find . -type f -execdir sha256sum -z {} +; } | sort -z | tr '\0' '\n' | cat -v";

/// Has every session of `rig` take a checkpoint.
pub(crate) fn with_checkpoints(rig: Rig) -> Rig {
    rig.global("agent.checkpoint = true");
    rig
}

/// A repository whose sessions take checkpoints, on each backend.
fn on_both_backends() -> impl Iterator<Item = Rig> {
    crate::guard::on_both_backends().map(with_checkpoints)
}

/// The whole project as text, `.git` included.
#[track_caller]
pub(crate) fn listing(rig: &Rig) -> String {
    host(rig, LIST)
}

/// Like [`listing`], for a project that has files or directories with no permissions. It needs user
/// namespaces.
#[track_caller]
fn listing_of_closed(rig: &Rig) -> String {
    let mut command = rig.command("unshare");
    command.args(["--map-root-user", "bash", "-ec", LIST]).run().ok().to_owned()
}

/// Asserts that two listings are equal, and shows only the lines that differ.
#[track_caller]
pub(crate) fn assert_same(expected: &str, actual: &str, case: &str) {
    let only_in = |one: &str, other: &str| -> Vec<String> {
        let is_missing = |line: &&str| !other.lines().any(|its| its == *line);
        one.lines().filter(is_missing).map(String::from).collect()
    };
    assert!(
        expected == actual,
        "{case}\nmissing: {:#?}\nunexpected: {:#?}",
        only_in(expected, actual),
        only_in(actual, expected)
    );
}

/// Runs `airlock undo --yes` with these further arguments.
fn undo(rig: &Rig, arguments: &str) -> Ran {
    rig.outside(&format!("airlock undo --yes {arguments}")).run()
}

/// Runs `script` in a session, and asserts that it changes the project, that an undo brings back
/// every byte, and that a second undo brings back what the session left.
#[track_caller]
fn assert_is_undone(rig: &Rig, script: &str) {
    assert_is_undone_with(listing, rig, script);
}

#[track_caller]
fn assert_is_undone_with(list: fn(&Rig) -> String, rig: &Rig, script: &str) {
    let before = list(rig);
    agent(rig, script);
    let after = list(rig);
    assert_ne!(before, after, "{script}");
    for expected in [&before, &after, &before] {
        undo(rig, "").ok();
        assert_same(expected, &list(rig), script);
    }
}

/// The JSON that `airlock` prints for these arguments.
#[track_caller]
pub(crate) fn json(rig: &Rig, arguments: &str) -> Value {
    serde_json::from_str(&host(rig, &format!("airlock {arguments}"))).unwrap()
}

/// Each of a diff's `changes`, as its kind and its path.
#[track_caller]
pub(crate) fn changes(rig: &Rig, arguments: &str) -> Vec<String> {
    let describe = |change: &Value| {
        format!("{} {}", change["kind"].as_str().unwrap(), change["path"].as_str().unwrap())
    };
    json(rig, arguments)["changes"].as_array().unwrap().iter().map(describe).collect()
}

/// The sessions on record, the oldest first.
#[track_caller]
fn sessions(rig: &Rig) -> Vec<Value> {
    let mut all = json(rig, "status --all --json")["sessions"].as_array().unwrap().clone();
    // Other tests' sessions run as the same user.
    all.retain(|session| session["root"].as_str() == rig.project.to_str());
    all
}

#[track_caller]
fn latest_id(rig: &Rig) -> String {
    sessions(rig).last().unwrap()["id"].as_str().unwrap().to_owned()
}
