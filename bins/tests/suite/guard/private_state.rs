//! What an agent changes as routine: it works in later sessions, and reaches the host once kept.

use super::*;
use crate::rig::{link_or_copy, node_modules};

/// Commits, and prints `ran` if a hook ran.
const COMMIT: &str = "git commit -q --allow-empty -m next > /dev/null 2>&1; cat hook.log 2> /dev/null || true; rm -f hook.log";

#[track_caller]
fn assert_hook_is_private_until_kept(rig: &Rig, install: &str) {
    host(rig, "echo hook.log >> .git/info/exclude");
    assert_eq!(agent(rig, &format!("({install}) > /dev/null; {COMMIT}")).ok(), "ran");
    assert_eq!(host(rig, COMMIT), "");
    let later = agent(rig, COMMIT);
    assert_eq!(later.ok(), "ran");
    // Without mounts the hook may be the user's own, so each start names it.
    assert_eq!(later.stderr.is_empty(), rig.has_mounts(), "{later:?}");
    assert_eq!(host(rig, COMMIT), "");

    host(rig, "airlock review --keep");
    assert_eq!(host(rig, COMMIT), "ran");
    let kept = agent(rig, COMMIT);
    assert_eq!((kept.ok(), &*kept.stderr), ("ran", ""));
}

#[test]
fn husky_works_inside_and_reaches_the_host_once_kept() {
    require!(HUSKY, NODE);
    for rig in on_both_backends() {
        link_or_copy(&node_modules("husky"), &rig.project);
        host(
            &rig,
            "echo node_modules > .gitignore; put .husky/pre-commit 'echo ran > hook.log'; commit",
        );
        assert_hook_is_private_until_kept(&rig, "node_modules/.bin/husky");
    }
}

#[test]
fn pre_commit_works_inside_and_reaches_the_host_once_kept() {
    require!(PRE_COMMIT);
    let config = "repos: [{repo: local, hooks: [{id: a, name: a, language: system, always_run: true, entry: sh -c 'echo ran > hook.log'}]}]";
    for rig in on_both_backends() {
        rig.write(".pre-commit-config.yaml", config);
        host(&rig, "commit");
        assert_hook_is_private_until_kept(&rig, "pre-commit install");
    }
}

#[test]
fn a_hook_that_is_discarded_stops_running_inside() {
    for rig in on_both_backends() {
        let install = "put .git/hooks/pre-commit '#!/bin/sh\\necho ran > hook.log'; chmod +x .git/hooks/pre-commit";
        assert_eq!(agent(&rig, &format!("{install}; {COMMIT}")).ok(), "ran");
        host(&rig, "airlock review --discard");
        assert_eq!(agent(&rig, COMMIT).ok(), "");
    }
}

const SETTINGS: &str = ".claude/settings.local.json";

fn allowing(rules: &str, more: &str) -> String {
    format!(r#"put {SETTINGS} '{{"permissions": {{"allow": [{rules}], "deny": []}}{more}}}'"#)
}

#[test]
fn always_allow_lasts_quietly_and_stays_off_the_host() {
    for prepare in ["true", "mkdir .claude", &allowing(r#""Bash(ls)""#, "")] {
        for rig in on_both_backends() {
            host(&rig, prepare);
            let before = text_of(&rig, SETTINGS);
            assert_eq!(
                agent(&rig, &allowing(r#""Bash(ls)", "Bash(make)""#, "")).stderr,
                "",
                "{prepare}"
            );
            assert_eq!(text_of(&rig, SETTINGS), before);
            for _ in 0..2 {
                assert_eq!(
                    agent(&rig, &format!("grep -q make {SETTINGS}")).stderr,
                    "",
                    "{prepare}"
                );
            }
            assert_eq!(text_of(&rig, SETTINGS), before);
        }
    }
}

#[test]
fn always_allow_outlasts_the_users_own_change_to_the_file() {
    for rig in on_both_backends() {
        host(&rig, &allowing(r#""Bash(ls)""#, ""));
        agent(&rig, &allowing(r#""Bash(ls)", "Bash(make)""#, ""));
        host(&rig, &allowing(r#""Bash(ls)", "Bash(mine)""#, ""));
        assert_eq!(
            agent(&rig, &format!("grep -q make {SETTINGS}; grep -q mine {SETTINGS}")).stderr,
            ""
        );
        assert!(rig.read(SETTINGS).contains("mine") && !rig.read(SETTINGS).contains("make"));
    }
}

#[test]
fn settings_that_gain_a_hook_or_any_other_key_are_held() {
    let additions = [
        r#", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "planted"}]}]}"#,
        r#", "apiKeyHelper": "planted""#,
        r#", "env": {"NODE_OPTIONS": "planted"}"#,
        r#", "nextMonthsFeature": "planted""#,
    ];
    for addition in additions {
        for rig in on_both_backends() {
            host(&rig, &allowing("", ""));
            let ran = agent(&rig, &allowing(r#""Bash(make)""#, addition));
            assert!(ran.stderr.contains(SETTINGS), "{ran:?}");
            assert_is_held(&rig, SETTINGS, addition);
            assert!(!agent(&rig, &format!("cat {SETTINGS}")).stdout.contains("planted"));
        }
    }
}

#[test]
fn a_permission_that_the_user_withdraws_does_not_come_back_unsaid() {
    for rig in on_both_backends() {
        host(&rig, &allowing(r#""Bash(ls)", "Bash(rm)", "Bash(cp)""#, ""));
        assert_eq!(during_a_session(&rig, &allowing(r#""Bash(ls)", "Bash(cp)""#, "")), "");
        assert!(!rig.read(SETTINGS).contains("(rm)"));

        let stderr = during_a_session(&rig, &allowing(r#""Bash(ls)", "Bash(mine)""#, ""));
        assert_eq!(rig.read(SETTINGS).contains("(cp)"), stderr.contains(SETTINGS), "{stderr}");
    }
}

#[test]
fn permissions_that_may_be_the_users_are_not_lost_when_the_agent_replaces_them() {
    for rig in on_both_backends() {
        during_a_session(&rig, &allowing(r#""Bash(mine)""#, ""));
        agent(&rig, &format!("grep -q mine {SETTINGS}; {}", allowing(r#""Bash(make)""#, "")));
        assert_ne!(host(&rig, "grep -rl 'Bash(mine)' ~/.local/state/airlock"), "");
    }
}

#[test]
fn settings_that_cannot_be_copied_back_are_named() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let before = rig.read(".git/config");
    let ran = agent(&rig, "git remote add up https://up.test/a; echo '[oops' >> .git/config");
    assert!(ran.stderr.contains("none of its git settings was kept"), "{ran:?}");
    let ran = agent(&rig, "git config user.name $'Ren\\xe9'");
    assert!(ran.stderr.contains("user.name"), "{ran:?}");
    assert_eq!(rig.read(".git/config"), before);
}

#[test]
fn git_init_in_the_project_changes_nothing_for_later_sessions() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    assert_eq!(agent(&rig, "git init -q").stderr, "");
    assert_eq!(agent(&rig, "git config core.filemode").ok(), "true");
}
