//! `airlock doctor` finds each fault, says how to mend it, and finds nothing once it is mended.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{Rig, Run, require};
use crate::takeover::Desktop;

/// Each finding's level and code. Sessions of other tests belong to the same user, and are left out.
#[track_caller]
fn findings(rig: &Rig, doctor: &mut Command) -> String {
    let ran = doctor.run();
    let report: Value = ran.stdout.parse().unwrap_or_else(|_| panic!("{ran:?}"));
    let all = report["findings"].as_array().unwrap();
    assert!(all.iter().all(|finding| !finding["remedy"].as_str().unwrap().is_empty()));
    assert_eq!(ran.status, Some(all.iter().any(|finding| finding["level"] == "error").into()));
    let is_anothers = |finding: &&Value| {
        let message = finding["message"].as_str().unwrap();
        message.starts_with("the session") && !message.contains(rig.base.to_str().unwrap())
    };
    let own = all.iter().filter(|finding| !is_anothers(finding));
    own.map(|finding| format!("{} {}", finding["level"], finding["code"]).replace('"', ""))
        .collect::<Vec<_>>()
        .join(", ")
}

fn findings_of(rig: &Rig) -> String {
    findings(rig, &mut rig.airlock(["doctor", "--json"]))
}

#[test]
fn doctor_reads_the_live_proxy_settings_and_repairs_them_only_when_told() {
    require!(USER_NAMESPACES, GNOME_SETTINGS, USER_ACCOUNT);
    let desktop = Desktop::gnome();
    let doctor =
        |flag| findings(&desktop.rig, &mut desktop.shell(&format!("airlock doctor --json {flag}")));
    desktop.on();
    assert_eq!(doctor(""), "");
    desktop.kill_everything();
    assert_eq!((doctor(""), desktop.is_ours()), ("error dangling-system-proxy".into(), true));
    assert_eq!((doctor("--reset-network"), desktop.settings()), (String::new(), String::new()));

    desktop.on();
    desktop.kill_everything();
    desktop.run("gsettings set org.gnome.system.proxy mode none").ok();
    assert_eq!(doctor(""), "warning takeover-stopped");

    // With no journal to go by: first our own last port, and then someone else's.
    desktop.run("airlock takeover off").ok();
    desktop.set_proxy("127.0.0.1", desktop.port);
    assert_eq!([doctor(""), doctor("--reset-network")], ["error dangling-system-proxy", ""]);
    desktop.set_proxy("127.0.0.1", crate::rig::free_port());
    assert_eq!(doctor("--reset-network"), "error dangling-system-proxy");
}

#[test]
fn doctor_checks_approval_anchors_sessions_and_reviews() {
    require!(USER_NAMESPACES, PROCPS);
    let rig = crate::git::repository(Rig::new());
    assert_eq!(
        [
            findings_of(&rig),
            findings(&rig, rig.airlock(["doctor", "--json"]).current_dir(&rig.home))
        ],
        ["", ""]
    );
    let mut moved = rig.airlock(["doctor", "--json"]);
    assert_eq!(
        findings(&rig, moved.env("XDG_STATE_HOME", rig.path("state"))),
        "error anchor-unsafe"
    );
    rig.write("airlock.toml", "timeout = 'long'");
    assert!(
        findings_of(&rig).ends_with("config-invalid")
            || findings_of(&rig) == "warning trust-unapproved"
    );
    rig.approve("");

    let mut session = rig.inside("echo 'touch ~/ran' > .envrc; echo up; read _").start();
    session.line();
    rig.write("airlock.toml", "# Changed.");
    assert_eq!(findings_of(&rig), "warning session-stale, warning trust-unapproved");
    rig.approve("");
    session.signal(Signal::KILL);
    session.finish();
    assert_eq!(findings_of(&rig), "warning review-pending");
    let session = crate::guard::paused(&rig, "", "");
    crate::guard::kill_with_its_shim(&rig, session);
    assert_eq!(findings_of(&rig), "warning session-stale, warning review-pending");
    rig.airlock(["review"]).run().ok();
    assert_eq!(findings_of(&rig), "warning review-pending");
    rig.airlock(["review", "--discard"]).run().ok();
    assert_eq!(findings_of(&rig), "");
}

#[test]
fn doctor_checks_pins_and_wraps() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write(
        "~/.cursor/mcp.json",
        json!({ "mcpServers": { "a": { "command": "true" } } }).to_string(),
    );
    rig.airlock(["mcp", "enable", "--yes"]).run().ok();
    let wrapped = rig.read("~/.cursor/mcp.json");
    assert_eq!(findings_of(&rig), "");
    rig.write("~/.cursor/mcp.json", wrapped.replace("\"true\"", "\"false\""));
    assert_eq!(findings_of(&rig), "error confine-hash-mismatch");
    rig.write("~/.cursor/mcp.json", wrapped.replace("bin/airlock", "gone/airlock"));
    rig.write("~/.local/state/airlock/pins/a-0.json", "{");
    assert_eq!(findings_of(&rig), "error mcp-wrap-broken, error pins-read-error");
}

#[test]
fn completions_name_every_command() {
    let rig = Rig::new();
    let script = "source <(airlock completions bash); COMP_WORDS=(airlock tak); COMP_CWORD=1; _airlock airlock tak airlock; echo $COMPREPLY";
    assert_eq!(rig.outside(script).run().ok(), "takeover");
}
