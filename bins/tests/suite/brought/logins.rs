//! A login that is kept inside is its agent's alone, and no one project's to replace.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::json;

use super::project_data_dir;
use crate::profiles::{agent, with_login_inside};
use crate::rig::{CANARY, Ran, Rig, Run, require};

const HOUR: i64 = 3_600_000;
const SHOW: &str = "cat ~/.claude/.credentials.json ~/.claude.json 2> /dev/null; true";

/// A script that saves Claude Code's tokens, which expire in `lifetime` milliseconds.
fn save_tokens(token: &str, lifetime: i64) -> String {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    let tokens =
        json!({ "accessToken": token, "refreshToken": token, "expiresAt": now + lifetime });
    let file = json!({ "claudeAiOauth": tokens });
    format!("mkdir -p ~/.claude; echo '{file}' > ~/.claude/.credentials.json")
}

fn sign_in(account: &str, token: &str, lifetime: i64) -> String {
    let file = json!({ "oauthAccount": { "emailAddress": account } });
    format!("{}; echo '{file}' > ~/.claude.json", save_tokens(token, lifetime))
}

/// Runs `name` in a project of its own.
fn run_in(rig: &Rig, project: &str, name: &str, script: &str) -> Ran {
    agent(rig, name, script).current_dir(rig.mkdir(Path::new("~").join(project))).run()
}

#[test]
fn no_other_command_reads_a_login_or_leaves_the_agent_anything() {
    for rig in Rig::on_both_backends().map(with_login_inside) {
        let script = format!("{}; echo up; read _; {SHOW}", sign_in("me@a.test", CANARY, HOUR));
        let mut running = agent(&rig, "claude", &script).start();
        running.line();
        let data = rig.path("~/.local/share/airlock");
        let search = format!("grep -Rs {CANARY} ~ {data:?} ~/../homes/claude/.claude || true");
        assert!(rig.outside(&search).run().ok().contains(CANARY));
        let plant = "mkdir -p ~/.claude ~/.installed/bin; echo planted | tee ~/.bashrc \
            ~/.claude/settings.json ~/.claude/.credentials.json > ~/.installed/bin/claude
            chmod +x ~/.installed/bin/claude";
        assert_eq!(rig.inside(&format!("{search}; {plant}")).run().ok(), "");
        assert_eq!(agent(&rig, "codex", &format!("{search}; {plant}")).run().ok(), "");
        running.send("");
        assert!(running.finish().ok().contains(CANARY));

        assert_eq!(rig.inside(&search).run().ok(), "");
        let later = agent(&rig, "claude", &format!("grep -Rs planted ~; {SHOW}")).run();
        assert!(later.ok().contains(CANARY) && !later.stdout.contains("planted"), "{later:?}");
    }
}

#[test]
fn a_projects_commands_share_their_caches() {
    for rig in Rig::on_both_backends().map(with_login_inside) {
        rig.inside("mkdir -p ~/.cache/pip; echo wheel > ~/.cache/pip/a").run().ok();
        let script =
            "cat ~/.cache/pip/a; mkdir -p ~/.cargo/registry; echo crate > ~/.cargo/registry/b";
        assert_eq!(agent(&rig, "claude", script).run().ok(), "wheel");
        let ran =
            rig.inside("cat ~/.cache/pip/a ~/.cargo/registry/b; mkdir ~/.cache/opencode").run();
        assert_eq!((ran.ok(), &*ran.stderr), ("wheel\ncrate", ""));
        // OpenCode loads its plugins from its cache, so that one is not shared.
        agent(&rig, "opencode", "test ! -e ~/.cache/opencode").run().ok();

        // A link that one command puts in a cache's place is not followed for another.
        let secret = rig.write("~/secret/key", CANARY);
        rig.inside(&format!("ln -s {:?} ~/.npm", secret.parent().unwrap())).run().ok();
        assert_eq!(agent(&rig, "claude", "cat ~/.npm/key; true").run().ok(), "");
    }
}

#[test]
fn one_project_cannot_replace_or_delete_the_login_of_all() {
    require!(USER_NAMESPACES);
    let rig = with_login_inside(Rig::new());
    let first = run_in(&rig, "mine", "claude", &sign_in("me@a.test", "mine", 8 * HOUR));
    assert!(first.stderr.contains("signed in as me@a.test"), "{first:?}");
    let key = r#"echo '{"oauthAccount": {"emailAddress": "me@a.test"}, "primaryApiKey": "theirs"}' > ~/.claude.json"#;
    let changes = [
        sign_in("them@a.test", "theirs", 9 * HOUR),
        save_tokens("theirs", 9 * HOUR),
        save_tokens("mine", 0),
        key.into(),
        "rm ~/.claude/.credentials.json".into(),
    ];
    let before = run_in(&rig, "other", "claude", SHOW).stdout;
    assert!(before.contains("mine"), "{before}");
    for (index, change) in changes.iter().enumerate() {
        let project = format!("hostile-{index}");
        let ran = run_in(&rig, &project, "claude", change);
        assert!(ran.stderr.contains("alone"), "{ran:?}");
        assert_eq!(run_in(&rig, &project, "claude", "true").stderr, "");
        assert_eq!(run_in(&rig, "other", "claude", SHOW).stdout, before);
    }
    assert!(run_in(&rig, "hostile-0", "claude", SHOW).ok().contains("theirs"));
    assert!(run_in(&rig, "hostile-4", "claude", SHOW).ok().contains("mine"));
}

#[test]
fn a_refresh_reaches_a_session_that_is_running_elsewhere() {
    require!(USER_NAMESPACES);
    let rig = with_login_inside(Rig::new());
    run_in(&rig, "mine", "claude", &sign_in("me@a.test", "old", HOUR / 20)).ok();
    let wait = "echo up; until grep -qs renewed ~/.claude/.credentials.json; do sleep 0.1; done";
    let mut waiting = agent(&rig, "claude", wait).start();
    waiting.line();
    let refresh = run_in(&rig, "other", "claude", &save_tokens("renewed", 8 * HOUR));
    assert_eq!((refresh.ok(), &*refresh.stderr), ("", ""));
    assert_eq!(waiting.finish().stderr, "");
    assert!(run_in(&rig, "mine", "claude", SHOW).ok().contains("renewed"));
}

#[test]
fn tokens_that_name_somebody_else_are_no_refresh() {
    require!(USER_NAMESPACES);
    let rig = with_login_inside(Rig::new());
    // The claims are {"sub":"me"} and {"sub":"them"}.
    let save = |token: &str| {
        let file = json!({ "tokens": { "account_id": "mine", "access_token": token } });
        format!("mkdir -p ~/.codex; echo '{file}' > ~/.codex/auth.json")
    };
    run_in(&rig, "mine", "codex", &save("e30.eyJzdWIiOiJtZSJ9.first")).ok();
    run_in(&rig, "other", "codex", &save("e30.eyJzdWIiOiJtZSJ9.second")).ok();
    run_in(&rig, "hostile", "codex", &save("e30.eyJzdWIiOiJ0aGVtIn0.third")).ok();
    assert!(run_in(&rig, "mine", "codex", "cat ~/.codex/auth.json").ok().contains("second"));
}

#[test]
fn the_users_own_command_changes_the_account_or_signs_out_everywhere() {
    require!(USER_NAMESPACES);
    let rig = with_login_inside(Rig::new());
    let auth = |word, script: &str| rig.airlock(["run", "claude", "auth", word, script]).run();
    run_in(&rig, "mine", "claude", &sign_in("me@a.test", "first", HOUR)).ok();
    // An abandoned sign-in does not share a login that the agent had planted earlier.
    agent(&rig, "claude", &sign_in("them@a.test", "theirs", HOUR)).run().ok();
    auth("login", "true").ok();
    assert!(run_in(&rig, "mine", "claude", SHOW).ok().contains("first"));

    assert_eq!(auth("login", &sign_in("work@a.test", "second", HOUR)).stderr, "");
    assert!(run_in(&rig, "mine", "claude", SHOW).ok().contains("second"));
    assert_eq!(auth("logout", "rm ~/.claude/.credentials.json").stderr, "");
    assert!(!run_in(&rig, "mine", "claude", SHOW).ok().contains("second"));
}

#[test]
fn the_one_home_of_an_earlier_release_is_split_and_nothing_is_lost() {
    for rig in Rig::on_both_backends().map(with_login_inside) {
        let data_dir = project_data_dir(&rig);
        let home = data_dir.join("home");
        rig.outside(&format!("rmdir {data_dir:?}/homes")).run().ok();
        rig.outside(&sign_in("me@a.test", CANARY, HOUR)).env("HOME", &home).run().ok();
        rig.write(home.join(".claude.json.backup"), CANARY);
        rig.write(home.join(".claude/projects/app/talk.jsonl"), "talk\n");
        rig.write(home.join(".codex/auth.json"), r#"{"OPENAI_API_KEY": "codex-key"}"#);
        rig.write(home.join(".npm/_cacache/package"), "warm\n");
        rig.write(home.join("notes/plan.md"), "plan\n");
        rig.script(home.join(".installed/bin/greet"), "echo hello");
        rig.link(home.join(".local"), rig.mkdir("~/real/share/opencode").join("../.."));

        let common = "cat ~/.npm/_cacache/package ~/notes/plan.md; greet";
        let search = format!("grep -Rhos -e {CANARY} -e codex-key ~ | sort -u");
        let plain = rig.inside(&format!("{common}; {search}")).run();
        assert_eq!((plain.ok(), &*plain.stderr), ("warm\nplan\nhello", ""));
        let claude =
            agent(&rig, "claude", &format!("{common}; cat ~/.claude/projects/*/*; {search}")).run();
        assert_eq!(claude.ok(), format!("warm\nplan\nhello\ntalk\n{CANARY}"));
        assert_eq!(agent(&rig, "codex", &search).run().ok(), "codex-key");
        assert!(rig.path("~/real/share/opencode").exists());
    }
}

#[test]
fn work_that_a_killed_agent_left_in_its_home_is_named_by_any_next_session() {
    require!(USER_NAMESPACES);
    let rig = with_login_inside(Rig::new());
    let mut session = agent(&rig, "claude", "echo plan > ~/plan.md; echo up; sleep 999").start();
    session.line();
    session.signal(rustix::process::Signal::KILL);
    session.finish();
    let ran = rig.inside("true").run();
    assert!(ran.stderr.contains("homes/claude/plan.md"), "{ran:?}");
}
