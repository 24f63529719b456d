//! `mcp enable`, `status` and `disable` on Claude Code's state file as it really is.

use crate::rig::{Rig, Run};

const FILE: &str = "~/.claude.json";

fn state(history: &str) -> String {
    format!(
        r#"{{"tip \ud83d": "\udc00", "projects": {{"/a\ud83d": {{"history": [{history}], "mcpServers": {{}}}},
        "/b": {{"mcpServers": {{"inner": {{"command": "cat", "env": {{"A": "\ud83d"}}}}}}, "cut": "\ud83d"}}}},
        "mcpServers": {{"outer": {{"command": "cat", "args": ["-u"]}}}}}}"#
    )
}

fn assert_round_trip(original: &str) {
    let rig = Rig::new();
    rig.write(FILE, original);
    rig.airlock(["mcp", "enable", "--yes"]).run().ok();
    assert_eq!(rig.read(FILE).matches("--profile-hash").count(), 2);
    let status = rig.airlock(["mcp", "status"]).run();
    assert!(status.ok().contains("inner") && status.ok().contains("outer"), "{status:?}");
    rig.airlock(["mcp", "disable", "--yes"]).run().ok();
    assert!(rig.read(FILE) == original);
}

#[test]
fn lone_surrogates_stay_as_they_are() {
    assert_round_trip(&state(""));
    assert_round_trip(&format!("// A comment.\n{}", state("")));
}

#[test]
fn a_file_of_more_than_64_megabytes_is_edited() {
    let entry = format!(r#"{{"display": "{}\ud83d"}}"#, "x".repeat(1 << 16));
    assert_round_trip(&state(&vec![entry; 1100].join(",")));
}

#[test]
fn a_fault_outside_the_servers_still_leaves_the_file_alone() {
    let rig = Rig::new();
    let broken = state("{\"display\": }");
    rig.write(FILE, &broken);
    rig.airlock(["mcp", "enable", "--yes"]).run().refused("config-invalid");
    assert_eq!(rig.read(FILE), broken);
}
