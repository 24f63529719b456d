//! Profiles that users write, and what every profile does: it starts its agent, tells it where it
//! is, and keeps quiet about its background traffic.

use crate::profiles::agent;
use crate::rig::{CANARY, Rig, Run, Server, require};

#[test]
fn a_users_profile_has_the_keys_of_a_built_in_one() {
    require!(CURL);
    for rig in Rig::on_both_backends() {
        let server = Server::http();
        rig.global(&format!(
            "network.hosts.'model.test' = '{}'
            [profiles.mine]
            command = ['mine', 'curl -s http://model.test/; cat ~/.mine/*; echo $NOTE']
            hosts = ['model.test']
            env.NOTE = '{{briefing}}'
            instructions = ['.mine/rules.md']
            settings = [{{ path = '.mine/settings.json', values = ['theme'] }}]",
            server.address
        ));
        rig.write("~/.mine/rules.md", "my rules");
        rig.write("~/.mine/settings.json", format!(r#"{{"theme": "dusk", "key": "{CANARY}"}}"#));
        agent(&rig, "mine", "");

        let ran = rig.airlock(["run", "--profile", "mine"]).run();
        for text in ["served model.test", "my rules", "dusk", "airlock why"] {
            assert!(ran.ok().contains(text), "{text}: {ran:?}");
        }
        assert!(!ran.stdout.contains(CANARY), "{ran:?}");
    }
}

#[test]
fn a_profile_extends_another_and_only_the_global_config_has_any() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/.claude/settings.json", r#"{"model": "opus", "later": "on"}"#);
    let profile = "[profiles.work]\nextends = 'claude'\nbring = ['later']";
    rig.global(profile);
    let show = ["run", "--profile", "work", "--", "sh", "-c", "cat ~/.claude/settings.json"];
    let ran = rig.airlock(show).run();
    assert!(ran.ok().contains("opus") && ran.stdout.contains("later"), "{ran:?}");

    for broken in
        ["[profiles.a]\nextends = 'a'", "[profiles.a]\nextends = 'b'", "[profiles.a]\nhost = []"]
    {
        rig.global(broken);
        rig.airlock(["run", "--profile", "a", "--", "true"]).run().refused("config-invalid");
    }
    rig.global("");
    rig.write("airlock.toml", profile);
    rig.airlock(["trust", "--yes"]).run().refused("config-invalid");
}

#[test]
fn a_profile_alone_starts_its_agent_at_full_autonomy() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for (name, option) in [
        ("claude", "--dangerously-skip-permissions"),
        ("codex", "--dangerously-bypass-approvals-and-sandbox"),
        ("gemini", "--yolo"),
        ("opencode", "--auto"),
        ("aider", "--yes-always"),
    ] {
        rig.script(rig.bin.join(name), "printf '%s\\n' \"$@\"");
        let ran = rig.airlock(["run", "--profile", name]).run();
        assert!(ran.ok().lines().any(|word| word == option), "{ran:?}");
        let ran = rig.airlock(["run", "--profile", name, "--", "--resume"]).run();
        assert!(ran.ok().ends_with(&format!("{option}\n--resume")), "{ran:?}");
        assert!(!rig.airlock(["run", "--", name]).run().ok().contains(option));
    }
}

#[test]
fn every_agent_is_told_its_tools_and_hosts() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("network.allow = ['docs.test', 'closed.test']\nnetwork.deny = ['closed.test']\ntools.deploy.command = ['true']");
    for name in ["claude", "codex", "gemini", "opencode", "copilot", "pi", "goose", "aider"] {
        let ran = agent(&rig, name, "env; grep -rhI '' ~/.[a-z]*; true").run();
        for text in ["Airlock sandbox", "deploy", "docs.test", "airlock why"] {
            assert!(ran.ok().contains(text), "{name} lacks {text}: {ran:?}");
        }
        assert!(!ran.stdout.contains("closed.test"), "{ran:?}");
        assert_eq!(ran.stderr, "");
    }
}

#[test]
fn a_refusal_of_background_traffic_is_logged_and_not_reported() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let fetch = |host: &str| agent(&rig, "codex", &format!("curl -s https://{host}/; true")).run();
    assert_eq!(fetch("raw.githubusercontent.com").stderr, "");
    assert!(rig.airlock(["log"]).run().ok().contains("raw.githubusercontent.com"));
    assert!(fetch("docs.test").stderr.contains("docs.test"));
}
