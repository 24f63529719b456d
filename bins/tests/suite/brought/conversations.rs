//! This project's conversations, memory and trust come along, and no other project's do.

use std::path::Path;

use serde_json::{Value, json};

use crate::profiles::agent;
use crate::rig::{CANARY, Rig, Run, require};

/// Claude Code's directory for the project at `project`.
fn directory_of(project: &Path) -> String {
    let name = project.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    format!("~/.claude/projects/{name}")
}

fn line(project: &Path, text: &str) -> String {
    format!(
        "{}\n",
        json!({ "cwd": project, "project": project, "payload": { "cwd": project }, "text": text })
    )
}

#[test]
fn only_this_projects_conversations_and_memory_come() {
    for rig in Rig::on_both_backends() {
        let own = rig.mkdir("~/my-app");
        // Claude Code gives both of these the same directory.
        let namesake = rig.mkdir("~/my_app");
        let other = rig.mkdir("~/my-app-2");
        rig.write(format!("{}/1.jsonl", directory_of(&own)), line(&own, "talk"));
        rig.write(format!("{}/memory/MEMORY.md", directory_of(&own)), "memory");
        rig.write(format!("{}/2.jsonl", directory_of(&other)), line(&other, CANARY));
        rig.write("~/.claude/history.jsonl", line(&other, CANARY) + &line(&own, "prompt"));
        rig.write("~/.codex/sessions/2026/01/01/a.jsonl", line(&own, "talk"));
        rig.write("~/.codex/sessions/2026/01/01/b.jsonl", line(&other, CANARY));

        let read_all = |name: &str| {
            let script = format!("find ~/.{name} -type f -exec cat {{}} +");
            agent(&rig, name, &script).current_dir(&own).run().ok().to_owned()
        };
        let found = read_all("claude");
        assert!(["talk", "memory", "prompt"].iter().all(|text| found.contains(text)), "{found}");
        assert!(read_all("codex").contains("talk"));

        rig.write(format!("{}/3.jsonl", directory_of(&namesake)), line(&namesake, CANARY));
        for name in ["claude", "codex"] {
            assert!(!read_all(name).contains(CANARY), "{name}");
        }
    }
}

#[test]
fn a_conversation_follows_the_host_until_both_sides_have_gone_on() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let project = rig.path("~/project");
    let file = format!("{}/1.jsonl", directory_of(&project));
    let first = line(&project, "first");
    rig.write(&file, &first);
    agent(&rig, "claude", "true").run().ok();

    let second = first + &line(&project, "second");
    rig.write(&file, &second);
    let ran = agent(&rig, "claude", &format!("cat {file}; echo inside >> {file}")).run();
    assert_eq!(ran.stdout, second);
    assert_eq!(rig.read(&file), second);

    rig.write(&file, second + &line(&project, "third"));
    let ran = agent(&rig, "claude", &format!("cat {file}")).run();
    assert!(ran.ok().ends_with("inside") && ran.stderr.contains("1.jsonl"), "{ran:?}");
    assert_eq!(agent(&rig, "claude", "true").run().stderr, "");
}

#[test]
fn onboarding_and_trust_come_from_a_large_state_file_with_a_lone_surrogate() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let project = rig.path("~/project").display().to_string();
    let state = json!({
        "hasCompletedOnboarding": true,
        "projects": {
            &project: { "hasTrustDialogAccepted": true, "history": ["HALF", "x".repeat(60 << 20)] },
            "/elsewhere": { "hasTrustDialogAccepted": true, "history": [CANARY] },
        },
    });
    rig.write("~/.claude.json", state.to_string().replace("HALF", "\\ud83d"));

    let ran = agent(&rig, "claude", "cat ~/.claude.json").run();
    let trusted = json!({ project: { "hasTrustDialogAccepted": true } });
    let expected = json!({ "hasCompletedOnboarding": true, "projects": trusted });
    assert_eq!(ran.ok().parse::<Value>().unwrap(), expected);
    assert_eq!(ran.stderr, "");
}

#[test]
fn memory_with_no_conversation_stays_outside_if_it_may_be_a_namesakes() {
    require!(USER_NAMESPACES);
    for has_namesake in [false, true] {
        let rig = Rig::new();
        let own = rig.mkdir("~/my/app");
        rig.write(format!("{}/memory/MEMORY.md", directory_of(&own)), "remembered");
        if has_namesake {
            rig.mkdir("~/my-app");
        }
        let ran =
            agent(&rig, "claude", "cat ~/.claude/projects/*/memory/*; true").current_dir(own).run();
        assert_eq!(ran.ok().contains("remembered"), !has_namesake);
    }
}
