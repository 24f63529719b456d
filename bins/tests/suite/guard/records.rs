//! The guard's own records, when they cannot be read.

use super::*;

#[test]
fn an_unreadable_record_is_named_and_never_overwritten_and_has_a_way_out() {
    let records = ["*/commits.json", "*/set-aside/*.json", "*/guard/open/*.json"];
    for pattern in records {
        for damage in ["{\"vers", "{\"version\": 999}", ""] {
            let rig = repository(Rig::new());
            agent(&rig, "put .envrc planted; commit");
            kill_with_its_shim(&rig, paused(&rig, "put mise.toml planted", ""));
            let record = host(&rig, &format!("find ~/.local/state -path '{pattern}' | head -1"));
            rig.write(&record, damage);

            let ran = rig.inside("true").run();
            let message = ran.refused("state-unreadable");
            assert!(
                message.contains(&record) && message.contains("doctor --reset-record"),
                "{message}"
            );
            assert_eq!(rig.read(&record), damage);

            host(&rig, &format!("airlock doctor --reset-record {record}"));
            agent(&rig, "true");
            assert_is_held(&rig, "mise.toml", pattern);
        }
    }
}
