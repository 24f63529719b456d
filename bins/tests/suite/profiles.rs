//! The private home, and what a profile brings into it.

use crate::rig::{CANARY, Rig, Run, require};

/// An agent that runs its last argument as a script.
pub(crate) fn agent(rig: &Rig, name: &str, script: &str) -> std::process::Command {
    rig.script(rig.bin.join(name), "for last; do :; done; eval \"$last\"");
    rig.airlock(["run", "--", name, script])
}

/// Has agents keep their real login in the private home.
pub(crate) fn with_login_inside(rig: Rig) -> Rig {
    rig.global("agent.login = 'inside'");
    rig
}

#[test]
fn state_saved_by_lock_and_rename_in_the_home_is_kept() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.write("~/.claude.json", r#"{"theme": "dark"}"#);
        let save = r#"mkdir ~/.claude.json.lock; echo '{"runs":1}' > ~/.claude.json.tmp
            mv ~/.claude.json.tmp ~/.claude.json; rmdir ~/.claude.json.lock"#;
        agent(&rig, "claude", save).run().ok();
        assert_eq!(agent(&rig, "claude", "cat ~/.claude.json").run().ok(), r#"{"runs":1}"#);
        assert_eq!(rig.read("~/.claude.json"), r#"{"theme": "dark"}"#);
    }
}

#[test]
fn a_login_follows_the_user_to_other_projects_and_nothing_else_does() {
    require!(USER_NAMESPACES);
    let rig = with_login_inside(Rig::new());
    let other = rig.mkdir("~/other");
    rig.write("~/.claude/.credentials.json", format!(r#"{{"claudeAiOauth": "{CANARY}"}}"#));
    let log_in = r#"mkdir -p ~/.claude; test ! -e ~/.claude/.credentials.json || exit 1
        echo '{"claudeAiOauth": {"accessToken": "first"}}' > ~/.claude/.credentials.json
        echo '{"oauthAccount": "me", "mcpServers": {"planted": {}}}' > ~/.claude.json
        echo '{"hooks": "planted"}' > ~/.claude/settings.json"#;
    agent(&rig, "claude", log_in).run().ok();

    let show = "cat ~/.claude/.credentials.json ~/.claude.json ~/.claude/settings.json; true";
    let there = agent(&rig, "claude", show).current_dir(&other).run();
    assert!(there.ok().contains("first") && there.ok().contains("\"me\""), "{there:?}");
    assert!(!there.stdout.contains("planted"), "{there:?}");

    // A refreshed token comes back.
    agent(&rig, "claude", "sed -i s/first/second/ ~/.claude/.credentials.json")
        .current_dir(&other)
        .run()
        .ok();
    let here = agent(&rig, "claude", show).run();
    assert!(here.ok().contains("second") && here.ok().contains("planted"), "{here:?}");
    assert!(rig.read("~/.claude/.credentials.json").contains(CANARY));
}

#[test]
fn a_login_made_before_a_crash_is_kept() {
    require!(USER_NAMESPACES);
    let rig = with_login_inside(Rig::new());
    let log_in =
        r#"mkdir ~/.codex; echo '{"tokens": "made"}' > ~/.codex/auth.json; echo up; sleep 999"#;
    agent(&rig, "codex", log_in).start().line();
    assert!(agent(&rig, "codex", "cat ~/.codex/auth.json").run().ok().contains("made"));
}

#[test]
fn settings_are_seeded_without_secrets_and_follow_the_host() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let settings = |model| {
        format!(
            "model = '{model}'\n[mcp_servers.x]\ncommand = 'host-only'\n[model_providers.p]\n\
                 env_key = 'NAME'\nexperimental_bearer_token = '{CANARY}'\n"
        )
    };
    rig.write("~/.codex/config.toml", settings("one"));
    rig.write("~/skills/real/SKILL.md", "linked skill");
    rig.link("~/.codex/skills/linked", "../../skills/real");
    let script = "cat ~/.codex/config.toml ~/.codex/skills/*/SKILL.md; sed -i '1i own = 1' ~/.codex/config.toml";
    let first = agent(&rig, "codex", script).run();
    for brought in ["model = \"one\"", "[model_providers.p]\nenv_key = \"NAME\"\n", "linked skill"]
    {
        assert!(first.ok().contains(brought), "{first:?}");
    }
    assert!(!first.stdout.contains(CANARY) && !first.stdout.contains("host-only"), "{first:?}");

    rig.write("~/.codex/config.toml", settings("two"));
    let second =
        agent(&rig, "codex", "cat ~/.codex/config.toml; touch ~/.codex/skills/linked/new").run();
    assert!(second.stdout.contains("model = \"two\"\nown = 1\n"), "{second:?}");
    assert!(second.stderr.contains("Read-only file system"), "{second:?}");
}

#[test]
fn airlock_never_reads_or_writes_through_a_link_in_the_private_home() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.write("~/.claude/settings.json", r#"{"model": "one"}"#);
        let victim = rig.write("~/victim/settings.json", "{}");
        let login = rig.write("~/victim/login", format!(r#"{{"oauthAccount": "{CANARY}"}}"#));
        let plant = format!(
            "cd; rm -r .claude .gitconfig; ln -s {:?} .claude; ln -sf {login:?} .claude.json; ln -s ~/victim/new .gitconfig",
            victim.parent().unwrap()
        );
        agent(&rig, "claude", &plant).run().ok();

        rig.write("~/.claude/settings.json", r#"{"model": "two"}"#);
        let ran = agent(&rig, "claude", "true").run();
        assert!(ran.ok().is_empty() && ran.stderr.contains("was left alone"), "{ran:?}");
        assert_eq!(
            rig.outside("ls ~/victim; cat ~/victim/settings.json").run().ok(),
            "login\nsettings.json\n{}"
        );
        assert_eq!(rig.outside(&format!("grep -rl {CANARY} ~/.local")).run().status, Some(1));
    }
}

#[test]
fn each_profile_brings_its_hosts_its_key_and_its_switches() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let cases = [
        ("claude", "api.anthropic.com", "ANTHROPIC_API_KEY", r#"{"sandbox":{"enabled":false}"#),
        ("codex", "api.openai.com", "OPENAI_API_KEY", "danger-full-access"),
        ("gemini", "generativelanguage.googleapis.com", "GEMINI_API_KEY", "GEMINI_SANDBOX=false"),
        ("opencode", "openrouter.ai", "OPENROUTER_API_KEY", "OPENCODE_DISABLE_AUTOUPDATE=1"),
    ];
    let server = crate::rig::Server::http();
    rig.global(&server.config(&[], &cases.map(|case| case.1)));
    for (name, host, key, switch) in cases {
        let script = format!("curl -s http://{host}/; echo \"$@\"; env");
        let ran = agent(&rig, name, &script).env(key, "own-key").env("GH_TOKEN", CANARY).run();
        assert!(ran.ok().starts_with(&format!("served {host}")), "{ran:?}");
        assert!(
            ran.stdout.contains(&format!("{key}=airlock-stand-in"))
                && !ran.stdout.contains("own-key")
                && ran.stdout.contains(switch)
        );
        assert!(!ran.stdout.contains(CANARY));

        let without =
            rig.airlock(["run", "--profile", "none", name, &script]).env(key, CANARY).run();
        assert!(without.ok().contains("host-denied") && !without.stdout.contains(CANARY));
    }
    rig.airlock(["run", "--profile", "nosuch", "true"]).run().refused("config-invalid");
}
