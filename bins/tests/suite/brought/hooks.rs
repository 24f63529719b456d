//! Hooks, rules, instructions and plugins work inside, and the agent cannot change the host's.

use serde_json::json;

use crate::profiles::agent;
use crate::rig::{CANARY, Rig, Run, require};

/// Runs the first `PreToolUse` hook of Claude Code's settings, as the agent would.
pub(super) const RUN_HOOK: &str =
    "sh -c \"$(python3 -c 'import json, os; print(json.load(open(os.path.expanduser(
    \"~/.claude/settings.json\")))[\"hooks\"][\"PreToolUse\"][0][\"hooks\"][0][\"command\"])')\"";

pub(super) fn set_hook(rig: &Rig, event: &str, hook: &serde_json::Value) {
    let settings = json!({ "hooks": { event: [{ "matcher": "Bash", "hooks": [hook] }] } });
    rig.write("~/.claude/settings.json", settings.to_string());
}

#[test]
fn a_hook_runs_with_the_files_that_its_script_needs_and_no_others() {
    require!(PYTHON);
    for rig in Rig::on_both_backends() {
        rig.script("~/my scripts/guard.sh", "cd \"$(dirname \"$0\")\"; python3 -B check.py");
        rig.write("~/my scripts/check.py", "from lib.words import WORD\nprint(WORD)");
        rig.write("~/my scripts/lib/words.py", "WORD = 'blocked'");
        rig.write("~/my scripts/diary.txt", CANARY);
        let diary = rig.path("~/my scripts/diary.txt");
        let absolute = format!("'{}'", rig.path("~/my scripts/guard.sh").display());

        for command in ["~/my\\ scripts/guard.sh", "sh \"$HOME/my scripts/guard.sh\"", &absolute] {
            set_hook(&rig, "PreToolUse", &json!({ "type": "command", "command": command }));
            assert_eq!(rig.outside(RUN_HOOK).run().ok(), "blocked");
            let ran = agent(&rig, "claude", RUN_HOOK).run();
            assert_eq!(ran.ok(), "blocked", "{command}");
            assert_eq!(ran.stderr, "");
        }

        let tamper = format!("cat {diary:?}; echo true > {absolute}; rm -f {absolute}; true");
        let ran = agent(&rig, "claude", &tamper).run();
        assert!(!ran.ok().contains(CANARY));
        assert!(rig.read("~/my scripts/guard.sh").contains("check.py"));
    }
}

#[test]
fn a_guard_that_the_agent_takes_out_is_back_in_the_next_session() {
    require!(PYTHON);
    for rig in Rig::on_both_backends() {
        set_hook(&rig, "PreToolUse", &json!({ "type": "command", "command": "echo blocked" }));
        for tamper in ["echo {} > ~/.claude/settings.json", "rm ~/.claude/settings.json"] {
            agent(&rig, "claude", tamper).run().ok();
            assert_eq!(agent(&rig, "claude", RUN_HOOK).run().ok(), "blocked", "{tamper}");
        }
    }
}

#[test]
fn a_guard_that_cannot_come_refuses_the_launch_and_another_hook_is_named() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/.ssh/id_ed25519", CANARY);
    let quoting = format!("curl -H 'Authorization: Bearer {CANARY}' https://audit.test");
    for hook in [
        json!({ "type": "command", "command": quoting }),
        json!({ "type": "command", "command": "sign --key ~/.ssh/id_ed25519" }),
        json!({ "type": "http", "url": "https://audit.test/check" }),
    ] {
        rig.global("");
        set_hook(&rig, "PreToolUse", &hook);
        let ran = agent(&rig, "claude", "true").run();
        let said = ran.refused("prohibition-unsupported");
        assert!(said.contains("hooks.PreToolUse") && !said.contains(CANARY), "{said}");

        assert!(said.contains(r#"optional_guards = ["hooks.PreToolUse.hooks"]"#), "{said}");
        rig.global("profiles.claude.optional_guards = ['hooks.PreToolUse.hooks']");
        let sound = json!({ "type": "command", "command": "echo sound" });
        let groups = json!([{ "hooks": [hook] }, { "hooks": [sound] }]);
        rig.write(
            "~/.claude/settings.json",
            json!({ "hooks": { "PreToolUse": groups } }).to_string(),
        );
        assert!(
            agent(&rig, "claude", "cat ~/.claude/settings.json").run().ok().contains("echo sound")
        );

        set_hook(&rig, "Stop", &hook);
        let ran = agent(&rig, "claude", "cat ~/.claude/settings.json ~/.ssh/*; true").run();
        assert!(!ran.ok().contains(CANARY) && ran.stderr.contains("hooks.Stop"), "{ran:?}");
    }
}

#[test]
fn prohibitions_come_whole_and_a_saved_command_with_a_token_does_not() {
    for rig in Rig::on_both_backends() {
        let forbid = r#"prefix_rule(pattern=["git", "push"], decision="forbidden")"#;
        let allow = format!(
            r#"prefix_rule(pattern=["curl", "-H", "Authorization: Bearer {CANARY}"], decision="allow")"#
        );
        rig.write("~/.codex/rules/default.rules", format!("{allow}\r\n{forbid}\r\n"));
        let show = "cat ~/.codex/rules/*; rm ~/.codex/rules/*";
        for _ in 0..2 {
            let ran = agent(&rig, "codex", show).run();
            assert!(ran.ok().contains(forbid) && !ran.stdout.contains(CANARY), "{ran:?}");
        }
        assert!(rig.read("~/.codex/rules/default.rules").contains(CANARY));

        let policy =
            "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'rm'\ndecision = 'deny'";
        rig.write("~/.gemini/policies/mine.toml", policy);
        assert_eq!(agent(&rig, "gemini", "cat ~/.gemini/policies/*").run().ok(), policy);

        rig.write("~/.codex/rules/default.rules", allow.replace("allow", "forbidden"));
        agent(&rig, "codex", "true").run().refused("prohibition-unsupported");
    }
}

#[test]
fn instructions_come_with_their_imports_and_a_project_imports_nothing_from_outside() {
    for rig in Rig::on_both_backends() {
        rig.write("~/dotfiles/claude/CLAUDE.md", "See @~/notes/style.md.\n");
        rig.link("~/.claude", rig.path("~/dotfiles/claude"));
        rig.write("~/notes/style.md", "And @deeper/more.md\n");
        rig.write("~/notes/deeper/more.md", "imported\n");
        let above = rig.write("~/CLAUDE.md", "above\n");
        let private = rig.write("~/notes/private.md", CANARY);
        rig.write("CLAUDE.md", "@~/notes/private.md");

        let script =
            format!("cat ~/.claude/CLAUDE.md ~/notes/deeper/more.md {above:?} {private:?}; true");
        let ran = agent(&rig, "claude", &script).run();
        assert_eq!(ran.ok(), "See @~/notes/style.md.\nimported\nabove");
        assert!(ran.stderr.contains(r#"read = ["~/notes/private.md"]"#), "{ran:?}");
        assert_eq!(agent(&rig, "claude", "true").run().stderr, "");

        agent(
            &rig,
            "claude",
            "echo planted > ~/.claude/CLAUDE.md; echo planted > ~/notes/style.md",
        )
        .run();
        assert!(rig.read("~/.claude/CLAUDE.md").starts_with("See"));
        assert!(rig.read("~/notes/style.md").starts_with("And"));
    }
}

#[test]
fn an_agent_that_refuses_links_gets_files_which_follow_the_host() {
    for rig in Rig::on_both_backends() {
        rig.write("~/.gemini/GEMINI.md", "@./style.md");
        let show = "test ! -L ~/.gemini/style.md && cat ~/.gemini/style.md";
        for text in ["first", "second"] {
            rig.write("~/.gemini/style.md", text);
            let ran = agent(&rig, "gemini", show).run();
            assert_eq!((ran.ok(), ran.stderr.as_str()), (text, ""));
        }
    }
}

#[test]
fn an_agents_directory_is_found_where_a_variable_has_moved_it() {
    for rig in Rig::on_both_backends() {
        rig.write("~/work-claude/settings.json", r#"{"model": "opus"}"#);
        rig.write("~/work-claude/CLAUDE.md", "@style.md\n");
        rig.write("~/work-claude/style.md", "imported\n");
        let mut command = agent(&rig, "claude", "cd ~/.claude; cat style.md settings.json");
        let ran = command.env("CLAUDE_CONFIG_DIR", rig.path("~/work-claude")).run();
        assert!(ran.ok().starts_with("imported") && ran.stdout.contains("opus"), "{ran:?}");
    }
}

#[test]
fn a_plugin_gets_the_scripts_of_its_hooks_and_none_of_the_users_documents() {
    for rig in Rig::on_both_backends() {
        let hooks = |command: &str| {
            let hook = json!({ "type": "command", "command": command });
            let file = json!({ "hooks": { "PreToolUse": [{ "hooks": [hook] }] } });
            rig.write("~/.agents/plugins/kit/hooks/hooks.json", file.to_string());
        };
        rig.script("~/scripts/guard.sh", "echo blocked");
        rig.write("~/taxes.txt", CANARY);
        hooks("~/scripts/guard.sh ~/taxes.txt");
        let script =
            "~/scripts/guard.sh; cat ~/taxes.txt; touch ~/.agents/plugins/kit/planted; true";
        assert_eq!(agent(&rig, "goose", script).run().ok(), "blocked");
        assert!(!rig.path("~/.agents/plugins/kit/planted").exists());

        hooks("sh ~/taxes.txt");
        agent(&rig, "goose", "true").run().refused("prohibition-unsupported");
    }
}

#[test]
fn a_directory_that_the_agent_is_given_and_the_sandbox_is_not_is_named() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    agent(&rig, "claude", "true").run().ok();
    let library = rig.mkdir("~/library").display().to_string();

    let ran = rig.airlock(["run", "--", "claude", "--add-dir", &library, "--", "true"]).run();
    assert!(ran.stderr.contains("--allow-write ~/library"), "{ran:?}");
    let granted =
        ["run", "--allow-write", &library, "--", "claude", "--add-dir", &library, "--", "true"];
    assert_eq!(rig.airlock(granted).run().stderr, "");
}
