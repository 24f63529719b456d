//! A guard that stops the agent on the host stops it inside too, or the launch is refused.

use serde_json::json;

use super::hooks::{RUN_HOOK, set_hook};
use crate::profiles::agent;
use crate::rig::{CANARY, Rig, Run, Server, require};

/// Writes each file as a program, with its text as it is.
fn write_all(rig: &Rig, files: &[(&str, &str)]) {
    for (path, text) in files {
        rig.script(path, "");
        std::fs::write(rig.path(path), text).unwrap();
    }
}

fn set_guard(rig: &Rig, command: &str) {
    set_hook(rig, "PreToolUse", &json!({ "type": "command", "command": command }));
}

/// Asserts that `command` prints `blocked`, on the host and inside, and that Airlock says nothing.
fn assert_blocks(rig: &Rig, command: &str) {
    set_guard(rig, command);
    assert_eq!(rig.outside(RUN_HOOK).run().ok(), "blocked", "{command}");
    let ran = agent(rig, "claude", RUN_HOOK).run();
    assert_eq!((ran.stdout.trim(), ran.stderr.as_str()), ("blocked", ""), "{command}");
}

#[test]
fn a_guard_has_its_lists_its_libraries_and_a_place_for_its_log() {
    require!(PYTHON, NODE);
    for rig in Rig::on_both_backends() {
        write_all(
            &rig,
            &[
                ("~/.config/guard/deny.txt", "blocked\n"),
                (
                    "~/.claude/hooks/list.sh",
                    "#!/bin/sh\necho blocked | grep -Ff \"$HOME/.config/guard/deny.txt\"",
                ),
                ("~/.claude/rules.json", "\"blocked\""),
                ("~/.claude/logs/guard.log", ""),
                (
                    "~/.claude/hooks/rules.py",
                    "from pathlib import Path\nimport json\n\
                open(Path.home() / '.claude' / 'logs' / 'guard.log', 'a')\n\
                print(json.load(open(Path.home() / '.claude' / 'rules.json')))",
                ),
                ("~/tools/js/package.json", "{}"),
                ("~/tools/js/node_modules/word/index.js", "module.exports = 'blocked'"),
                ("~/tools/js/dist/index.js", "console.log(require('word'))"),
                ("~/tools/sh/lib/common.sh", "echo blocked"),
                (
                    "~/tools/sh/hooks/run.sh",
                    "#!/bin/sh\nD=$(dirname \"$0\")\n. \"$D/../lib/common.sh\"",
                ),
                ("~/tools/py/guard/__main__.py", "print('blocked')"),
                // It only names what it protects, and what it looks for.
                ("~/.aws/credentials", CANARY),
                (
                    "~/.claude/hooks/names.sh",
                    "#!/bin/bash\nPROTECTED=(\n~/.bashrc\n)\n\
                grep -qE 'api_key=|ghp_[a-z0-9]{36}' /dev/null; echo ~/.aws/credentials > /dev/null; echo blocked",
                ),
            ],
        );
        rig.write("~/.bashrc", "");
        let make = "python3 -m venv --without-pip ~/tools/env; cd ~/tools/env/lib/*/site-packages
            echo 'print(\"blocked\")' > word.py";
        rig.outside(make).run().ok();

        for command in [
            "~/.claude/hooks/list.sh",
            "python3 ~/.claude/hooks/rules.py",
            "node ~/tools/js/dist/index.js",
            "cd ~/tools/sh/hooks && ./run.sh",
            "PYTHONPATH=~/tools/py python3 -B -m guard",
            "~/tools/env/bin/python -B -m word",
            "~/.claude/hooks/names.sh",
            "grep -qE 'api_key=|secret=' /dev/null || echo blocked",
        ] {
            assert_blocks(&rig, command);
        }
    }
}

#[test]
fn what_a_guard_would_miss_is_named_with_a_line_that_mends_it() {
    require!(USER_NAMESPACES, PYTHON, CURL);
    let rig = Rig::new();
    let server = Server::http();
    let port = server.address.port();
    write_all(
        &rig,
        &[
            ("~/.claude/hooks/log.txt", ""),
            (
                "~/.claude/hooks/logs.sh",
                "#!/bin/sh\necho ran >> ~/.claude/hooks/log.txt && echo blocked",
            ),
            ("~/notes/words.txt", "blocked"),
            (
                "~/.claude/hooks/reads.py",
                "import os\nprint(open(os.path.expanduser('~/notes/words.txt')).read())",
            ),
            ("~/bin/token.sh", "#!/bin/sh\nAUDIT_TOKEN=abc123abc123\necho blocked"),
        ],
    );
    for (command, table, line) in [
        ("~/.claude/hooks/logs.sh", "agent.filesystem", r#"write = ["~/.claude/hooks/log.txt"]"#),
        ("python3 ~/.claude/hooks/reads.py", "agent.filesystem", r#"read = ["~/notes/words.txt"]"#),
        ("~/bin/token.sh", "agent.filesystem", r#"read = ["~/bin/token.sh"]"#),
        (
            &format!("curl -sfo /dev/null http://127.0.0.1:{port}/ && echo blocked"),
            "network",
            &format!("host_ports = [{port}]"),
        ),
    ] {
        rig.global("");
        set_guard(&rig, command);
        let ran = agent(&rig, "claude", "true").run();
        assert!(ran.refused("prohibition-unsupported").contains(line), "{ran:?}");
        rig.global(&format!("[{table}]\n{line}"));
        assert_blocks(&rig, command);
    }

    set_guard(&rig, "npx -y some-guard");
    let ran =
        agent(&rig, "claude", "true").env("npm_config_registry", "https://packages.test").run();
    assert!(ran.refused("prohibition-unsupported").contains("packages.test"), "{ran:?}");
}

#[test]
fn a_token_in_a_script_of_hooks_stays_outside() {
    for rig in Rig::on_both_backends() {
        rig.script("~/.claude/hooks/notify.sh", "TOKEN=abc123abc123");
        rig.script("~/.claude/hooks/plain.sh", "echo plain");
        let ran =
            agent(&rig, "claude", "cat ~/.claude/hooks/notify.sh; ~/.claude/hooks/plain.sh").run();
        assert_eq!(ran.ok(), "plain");
        assert!(ran.stderr.contains(r#"read = ["~/.claude/hooks/notify.sh"]"#), "{ran:?}");
    }
}

#[test]
fn a_guard_in_the_projects_settings_or_in_an_unreadable_file_is_not_lost() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.script("~/scripts/guard.sh", "exit 2");
    set_guard(&rig, "~/scripts/guard.sh");
    let settings = rig.read("~/.claude/settings.json");
    agent(&rig, "claude", "true").run().ok();

    rig.write("~/.claude/settings.json", settings.trim_end_matches('}'));
    agent(&rig, "claude", "true").run().refused("prohibition-unsupported");

    rig.write("~/.claude/settings.json", "{}");
    rig.write(".claude/settings.local.json", &settings);
    agent(&rig, "claude", "true").run().refused("prohibition-unsupported");
    rig.global("agent.filesystem.read = ['~/scripts/guard.sh']");
    assert_eq!(agent(&rig, "claude", "~/scripts/guard.sh").run().status, Some(2));
}

#[test]
fn what_the_agents_own_sandbox_forbids_stays_forbidden() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    rig.global(&server.config(&["docs.test"], &["docs.test"]));
    rig.write("secrets/key", CANARY);
    rig.write("Makefile", "");
    let probe = "cat secrets/key; touch Makefile && echo written; curl -s http://docs.test/; true";
    for is_on in [false, true] {
        let sandbox = json!({
            "enabled": is_on,
            "filesystem": { "denyRead": ["./secrets", "~/.ssh", "~/"], "denyWrite": ["./Makefile"] },
            "network": { "deniedDomains": ["docs.test"] },
        });
        rig.write("~/.claude/settings.json", json!({ "sandbox": sandbox }).to_string());
        let ran = agent(&rig, "claude", probe).run();
        for text in [CANARY, "written", "served"] {
            assert_eq!(ran.ok().contains(text), !is_on, "{text}: {ran:?}");
        }
    }

    rig.write("~/.codex/review.config.toml", "sandbox_mode = 'read-only'");
    agent(&rig, "codex", "true").run().ok();
    rig.airlock(["run", "--", "codex", "-p", "review", "true"])
        .run()
        .refused("prohibition-unsupported");
    rig.airlock(["run", "--", "codex", "-p", "review", "--yolo", "true"]).run().ok();
}

#[test]
fn instructions_above_the_project_import_only_what_lies_beside_them() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/archive/CLAUDE.md", "@style.md @~/diary.md");
    rig.write("~/archive/style.md", "style");
    rig.write("~/diary.md", CANARY);
    let project = rig.mkdir("~/archive/app");
    let ran = agent(&rig, "claude", "cat ../style.md ~/diary.md; true").current_dir(project).run();
    assert_eq!(ran.ok(), "style");
}

#[test]
fn a_hook_does_not_show_what_it_protects_or_only_speaks_of() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let private = ["~/taxes.csv", "~/.claude/notes.md", "~/bin/backup.sh", "~/work/src/main.js"];
    for path in private {
        rig.write(path, CANARY);
    }
    write_all(
        &rig,
        &[
            (
                "~/bin/guard.py",
                "# Like backup.sh; see ~/taxes.csv\nbackup = 1\n\
            PROTECTED = ['~/.claude/notes.md', '~/taxes.csv', 'AKIAIOSFODNN7EXAMPLE']\nopen(0).read() in PROTECTED",
            ),
            ("~/work/package.json", "{}"),
            ("~/work/scripts/guard.js", "process.exit(0)"),
        ],
    );
    for command in [
        "grep -qF ~/taxes.csv && echo ~/taxes.csv",
        "python3 ~/bin/guard.py",
        "node ~/work/scripts/guard.js",
    ] {
        set_guard(&rig, command);
        let ran =
            agent(&rig, "claude", &format!("cat {} 2> /dev/null; true", private.join(" "))).run();
        assert_eq!((ran.ok(), ran.stderr.as_str()), ("", ""), "{command}");
    }
}

#[test]
fn a_guards_script_that_fetches_or_starts_a_log_does_not_fail_in_silence() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    set_guard(&rig, "~/.claude/hooks/guard");
    for (text, named) in [
        ("#!/bin/sh\necho ran >> ~/.claude/hooks/new.log", "new.log"),
        ("#!/bin/sh\ncurl -sf http://localhost:38472/check", "host_ports = [38472]"),
        (
            "#!/usr/bin/env -S uv run\n# /// script\n# dependencies = [\"dotenv\"]\n# ///",
            "packages.test",
        ),
    ] {
        write_all(&rig, &[("~/.claude/hooks/guard", text)]);
        let ran =
            agent(&rig, "claude", "true").env("UV_DEFAULT_INDEX", "https://packages.test").run();
        assert!(ran.refused("prohibition-unsupported").contains(named), "{ran:?}");
    }
}
