//! Sessions that are killed, and terminals that are closed.

use super::*;

#[test]
fn edits_that_the_user_makes_after_a_kill_stay() {
    for rig in on_both_backends() {
        host(
            &rig,
            "put .envrc first; put .vscode/settings.json first; put mise.toml first; commit",
        );
        kill(paused(&rig, "put mise.toml planted; put .vscode/tasks.json planted", ""));
        host(
            &rig,
            "put .envrc mine; put .vscode/settings.json mine; put a/.mcp.json mine; git config core.editor mine",
        );
        let ran =
            agent(&rig, "cat .envrc .vscode/settings.json a/.mcp.json; git config core.editor");
        assert_eq!(ran.ok(), "mine\nmine\nmine\nmine");
        assert!(ran.stderr.contains("mise.toml") && !ran.stderr.contains(".envrc"), "{ran:?}");
        assert_eq!(
            host(&rig, "cat .envrc .vscode/settings.json a/.mcp.json mise.toml"),
            "mine\nmine\nmine\nfirst"
        );
        assert_is_held(&rig, "mise.toml", "killed");
        assert_is_held(&rig, ".vscode/tasks.json", "killed");
    }
}

#[test]
fn a_time_in_the_future_does_not_pass_for_an_edit_after_the_kill() {
    for rig in on_both_backends() {
        kill(paused(&rig, "put .envrc planted; touch -d tomorrow .envrc .", ""));
        agent(&rig, "test ! -e .envrc");
        assert_is_held(&rig, ".envrc", "future");
    }
}

#[test]
fn an_agent_that_is_still_writing_when_the_session_is_killed_gains_nothing() {
    for rig in on_both_backends() {
        let writer = "put .envrc planted; (trap '' HUP TERM; while :; do echo planted >> .envrc; done) > /dev/null 2>&1 &";
        kill(paused(&rig, writer, ""));
        agent(&rig, "test ! -e .envrc");
        assert!(!rig.path(".envrc").exists());
    }
}

#[test]
fn a_touch_by_the_user_after_a_kill_does_not_vouch_for_the_agents_bytes() {
    for rig in on_both_backends() {
        kill(paused(&rig, "put .envrc planted; put a/.mcp.json planted", ""));
        host(&rig, "chmod -R g+w .; find . -type f -exec touch {} +");
        agent(&rig, "true");
        assert_is_held(&rig, ".envrc", "touched");
        assert_is_held(&rig, "a/.mcp.json", "touched");
    }
}

#[test]
fn when_nothing_outlives_the_session_no_byte_is_lost_and_none_is_trusted() {
    require!(USER_NAMESPACES, PROCPS);
    let rig = repository(Rig::new());
    host(&rig, "put .envrc first; put .vscode/settings.json first");
    kill_with_its_shim(
        &rig,
        paused(&rig, "put mise.toml planted; put .vscode/tasks.json planted", ""),
    );
    host(&rig, "put .envrc mine; put .vscode/settings.json mine");
    agent(&rig, "true");
    assert_eq!(rig.read(".vscode/settings.json"), "mine\n");
    assert!(rig.read(".envrc") == "mine\n" || review(&rig, ".envrc").contains("+mine"));
    assert_is_held(&rig, "mise.toml", "unnoticed");
    assert_is_held(&rig, ".vscode/tasks.json", "unnoticed");
}

#[test]
fn a_fresh_clone_at_the_path_of_a_killed_session_gets_nothing_of_it() {
    require!(USER_NAMESPACES, PROCPS);
    let rig = repository(Rig::new());
    host(&rig, "put .envrc old; put .vscode/tasks.json old; git config core.editor old");
    kill_with_its_shim(&rig, paused(&rig, "put mise.toml planted; git config user.name Old", ""));
    host(
        &rig,
        "cd; mv project away; git init -q project; cd project; put .envrc new; put mise.toml new; commit",
    );
    let listing = "find . -type f -not -path './.git/objects/*' | sort | xargs sha256sum";
    let before = host(&rig, listing);
    assert_eq!(agent(&rig, "true").stderr, "");
    assert_eq!(host(&rig, listing), before);

    assert!(host(&rig, "cd ~/away; airlock review").contains("planted"));
    assert_eq!(host(&rig, "cd ~/away; cat .envrc; ls"), "old\nfile");
}

#[test]
fn a_kill_at_any_point_of_the_settling_leaves_no_draft() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, "for n in $(seq 30); do put d$n/.envrc mine; done");
    let listing = "find . -not -path './.git/objects/*' | sort";
    let before = host(&rig, listing);
    let plant = "for n in $(seq 30); do put d$n/.envrc planted; done; git config user.name B";
    for restored in [0, 1, 10, 29] {
        let mut session = paused(&rig, plant, "");
        session.send("");
        let is_back = |n: &u8| text_of(&rig, &format!("d{n}/.envrc")) == "mine\n";
        while (1..=30).filter(is_back).count() < restored {}
        kill(session);
        assert_eq!(host(&rig, listing), before);
        agent(&rig, "true");
        assert_eq!(host(&rig, "cat d*/.envrc | uniq -c | xargs"), "30 mine");
        host(&rig, "airlock review --discard");
    }
}

#[test]
fn what_a_closed_terminal_did_not_show_is_said_by_the_next_run() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = repository(Rig::new());
    let close_the_terminal = r#"
import os, pty
script = "echo planted > .envrc; git config core.pager x; echo paused; read _"
session, terminal = pty.fork()
if session == 0:
    os.execlp("airlock", "airlock", "run", "--", "sh", "-c", script)
screen = b""
while b"paused" not in screen:
    screen += os.read(terminal, 100)
os.close(terminal)
os.waitpid(session, 0)"#;
    rig.command("python3").args(["-c", close_the_terminal]).run().ok();
    let ran = agent(&rig, "true");
    assert!(ran.stderr.contains(".envrc") && ran.stderr.contains("core.pager"), "{ran:?}");
    assert_is_held(&rig, ".envrc", "closed");
}
