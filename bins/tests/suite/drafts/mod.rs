//! Drafts: an agent works on a copy of the project, which the user then applies or discards.

mod apply;
mod planted;
mod working;

use std::process::Command;

use crate::guard::{FUNCTIONS, host, on_both_backends};
use crate::rig::{Ran, Rig, Run, Running};
use crate::undo::{assert_same, changes, json, listing};

fn session(rig: &Rig, name: &str, script: &str) -> Command {
    rig.airlock(["run", "--draft", name, "--", "bash", "-ec", &format!("{FUNCTIONS}{script}")])
}

/// Runs a script in the draft `name`, which must succeed, and returns its output.
#[track_caller]
fn in_draft(rig: &Rig, name: &str, script: &str) -> String {
    session(rig, name, script).run().ok().to_owned()
}

/// A session in the draft `name` that has run `first`, and will run `then` when it is resumed.
#[track_caller]
fn paused(rig: &Rig, name: &str, first: &str, then: &str) -> Running {
    let mut running = session(rig, name, &format!("{first}\necho paused; read _\n{then}")).start();
    assert_eq!(running.line(), "paused");
    running
}

/// Runs `airlock draft apply --yes` with these further arguments.
fn apply(rig: &Rig, arguments: &str) -> Ran {
    rig.outside(&format!("airlock draft apply --yes {arguments}")).run()
}

fn draft_names(rig: &Rig) -> Vec<String> {
    let name = |draft: &serde_json::Value| draft["name"].as_str().unwrap().to_owned();
    json(rig, "draft list --json")["drafts"].as_array().unwrap().iter().map(name).collect()
}
