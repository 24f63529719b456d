//! The guard's own records, when they cannot be read.

use super::*;

#[test]
fn an_unreadable_record_is_named_and_never_overwritten_and_has_a_way_out() {
    require!(USER_NAMESPACES, PROCPS);
    let records =
        ["*/commits.json", "*/set-aside/*.json", "*/guard/open/*.json", "*/git/*/copies.json"];
    for pattern in records {
        for damage in ["{\"vers", "{\"version\": 999}", ""] {
            let rig = repository(Rig::new());
            agent(&rig, "put .envrc planted; commit");
            kill_with_its_shim(&rig, paused(&rig, "put mise.toml planted", ""));
            let record = host(&rig, &format!("find ~/.local -path '{pattern}' | head -1"));
            rig.write(&record, damage);

            let ran = rig.inside("true").run();
            let message = ran.refused("state-unreadable");
            assert!(
                message.contains(&record) && message.contains("doctor --reset-record"),
                "{message}"
            );
            assert_eq!(rig.read(&record), damage);
            assert!(rig.airlock(["doctor"]).run().stdout.contains(&record), "{pattern}");

            host(&rig, &format!("airlock doctor --reset-record {record}"));
            agent(&rig, "true");
            assert_is_held(&rig, "mise.toml", pattern);
        }
    }
}

#[test]
fn an_unreadable_verdict_is_named_and_keeps_nothing() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    agent(&rig, "put .envrc planted");
    let record = host(&rig, "airlock review --discard; find ~/.local/state -name '*.verdict'");
    rig.write(&record, "junk");
    assert!(rig.airlock(["doctor"]).run().stdout.contains(&record));
    let stderr = agent(&rig, "put .envrc planted").stderr;
    assert!(stderr.contains(&format!("--reset-record '{record}'")), "{stderr}");
    assert_is_held(&rig, ".envrc", "verdict");
    assert_eq!(rig.read(&record), "junk");
}

#[test]
fn a_damaged_copy_of_an_earlier_version_is_named_and_gits_version_serves() {
    require!(USER_NAMESPACES);
    for damage in ["truncate -s 0", "chmod 0", "rm"] {
        let rig = repository(Rig::new());
        host(&rig, "put .envrc committed; commit");
        let session = paused(&rig, "put .envrc planted", "");
        host(
            &rig,
            &format!("{damage} $(grep -rl committed ~/.local/state/airlock/guard/*/earlier)"),
        );
        let stderr = resume(session).stderr;
        assert!(
            stderr.contains("/earlier/") && stderr.contains("is damaged"),
            "{damage}: {stderr}"
        );
        assert_is_held(&rig, ".envrc", damage);
        assert_eq!(rig.read(".envrc"), "committed\n");
    }
}

#[test]
fn doctor_follows_a_project_that_has_moved_and_says_where_a_lost_ones_changes_are() {
    require!(USER_NAMESPACES, PROCPS);
    let rig = repository(Rig::new());
    agent(&rig, "put .envrc planted");
    kill_with_its_shim(&rig, paused(&rig, "", ""));
    let stdout = host(&rig, "cd; mv project moved; cd moved; airlock doctor");
    assert!(stdout.contains("session-stale") && stdout.contains("moved/.envrc"), "{stdout}");

    let stdout = rig.command("airlock").arg("doctor").current_dir("/").run().stdout;
    assert!(stdout.contains("no longer at") && stdout.contains("/set-aside"), "{stdout}");
}
