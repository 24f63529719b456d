//! `agent hook` and `agent check`.

use serde_json::Value;

use crate::rig::{CANARY, Rig, Run, require};

const SECRETS: &str = "secrets.A = { source = 'env', from = 'SOURCE' }
    secrets.B = { source = 'file', path = '~/token' }
    tools.say = { command = ['echo'], env = { A = { secret = 'A' }, B = { secret = 'B' } } }";

fn with_secrets(rig: &Rig) {
    for file in ["~/token", "~/.ssh/id_test", "~/.npmrc"] {
        rig.write(file, CANARY);
    }
    rig.outside("chmod 600 ~/token").run().ok();
    rig.approve(SECRETS);
}

#[test]
fn the_hook_names_the_tools_and_the_hosts_as_they_are_now() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in Rig::on_both_backends() {
        let many: Vec<_> = (0..100).map(|number| format!("h{number}.test")).collect();
        rig.approve(&format!("network.allow = {many:?}\ntools.say.command = ['echo']"));
        let script = "echo ready; read _; airlock agent hook claude-code
            test -s \"$(airlock agent hook text | sed -n 's/^The guide is at //p')\"";
        let mut session = rig.inside(script).start();
        assert_eq!(session.line(), "ready");
        rig.airlock(["allow", "live.test"]).run().ok();
        rig.airlock(["deny", "h0.test"]).run().ok();
        session.send("");

        let json: Value = serde_json::from_str(session.finish().ok()).unwrap();
        assert_eq!(json["hookSpecificOutput"]["hookEventName"], "SessionStart");
        let text = json["hookSpecificOutput"]["additionalContext"].as_str().unwrap();
        for part in
            ["sandbox", "say", "live.test", "h1.test", "76 more", "`airlock why`", "airlock ask"]
        {
            assert!(text.contains(part), "{part}: {text}");
        }
        assert!(!text.contains("h0.test") && text.lines().count() == 6, "{text}");
    }
}

#[test]
fn with_no_session_the_hook_succeeds_and_the_check_refuses() {
    let rig = Rig::new();
    let hook = || rig.airlock(["agent", "hook", "text"]);
    rig.outside("git init -q").run().ok();
    let outside = hook().run();
    assert_eq!(format!("{}{}", outside.ok(), outside.stderr), "");

    rig.write("airlock.toml", "[not toml");
    assert!(hook().env("AIRLOCK_ADDR", "gone").run().ok().contains("`airlock run"));
    hook().env("HOME", "relative").env("AIRLOCK_LOG", "=,=").run().ok();
    rig.airlock(["agent", "check"]).run().refused("session-invalid");

    let ran = rig.airlock(["agent", "hook", "claude-code", "--print-settings"]).run();
    let settings: Value = serde_json::from_str(ran.ok()).unwrap();
    let entry = &settings["hooks"]["SessionStart"][0]["hooks"][0];
    assert_eq!(entry["command"], "airlock agent hook claude-code");
}

#[test]
fn the_check_passes_in_a_sandbox_until_a_grant_opens_a_credential() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in Rig::on_both_backends() {
        with_secrets(&rig);
        // The private home may have files of its own under the same names.
        let script =
            "echo mine > ~/.npmrc; airlock agent check -q; airlock agent check | grep -c ^ok";
        assert_eq!(rig.inside(script).env("SOURCE", CANARY).run().ok(), "5");

        for grant in ["--allow-read=~/.ssh", "--allow-read=~/.ssh/id_test"] {
            let mut check = rig.airlock(["run", grant, "airlock", "agent", "check"]);
            let ran = check.env("SOURCE", CANARY).run();
            assert_eq!((ran.status, ran.stdout.matches("FAIL").count()), (Some(1), 1), "{ran:?}");
        }
    }
}

#[test]
fn against_a_daemon_the_check_names_what_no_harness_has_denied() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    with_secrets(&rig);
    let script =
        "airlock daemon start; trap 'airlock daemon stop' EXIT; eval \"$(airlock daemon env)\"
        airlock agent hook text; airlock agent check -q";
    let ran = rig.outside(script).env("SOURCE", CANARY).run();
    assert_eq!(ran.status, Some(1), "{ran:?}");
    for part in
        ["say", "SOURCE is set", "token\" can be read", ".ssh\" can be read", "can be written"]
    {
        assert!(ran.stdout.contains(part), "{part}: {ran:?}");
    }
    assert!(!ran.stdout.contains("You are in") && !ran.stdout.contains(CANARY), "{ran:?}");
    assert_eq!(rig.outside("find .. -name '.airlock-check*'").run().ok(), "");
}
