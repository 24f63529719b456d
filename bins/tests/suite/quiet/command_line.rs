//! Hints for what a newcomer types.

use crate::rig::{Rig, Run};

#[test]
fn a_program_in_place_of_a_command_gets_a_hint() {
    let rig = Rig::new();
    for program in ["claude", "pi", "bash"] {
        let ran = rig.airlock(["-v", program, "--resume"]).run();
        assert!(ran.refused("usage").contains(&format!("`airlock run -- {program}`")), "{ran:?}");
    }
    assert!(rig.airlock(["stat"]).run().refused("usage").contains("`airlock status`"));
    assert!(!rig.airlock(["statsu"]).run().refused("usage").contains("airlock run"));
    assert!(!rig.airlock(["mcp", "bash"]).run().refused("usage").contains("run -- bash"));
}

#[test]
fn only_a_profile_makes_the_command_optional() {
    let rig = Rig::new();
    rig.airlock(["run"]).run().refused("usage");
    let ran = rig.airlock(["run", "--dry-run", "--profile", "claude"]).run();
    assert!(!ran.stderr.contains("required arguments"), "{ran:?}");
}
