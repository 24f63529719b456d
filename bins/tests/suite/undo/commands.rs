//! When a checkpoint is taken, and what `diff`, `undo` and `status --all` print.

use serde_json::json;

use super::*;
use crate::git::repository;
use crate::guard::{kill, paused, resume};
use crate::rig::{CANARY, Pty};

#[test]
fn a_checkpoint_is_taken_under_a_profile_or_when_asked_for() {
    let cases = [
        ("", "", false),
        ("", "--profile claude", true),
        ("", "--checkpoint", true),
        ("", "--profile claude --no-checkpoint", false),
        ("agent.checkpoint = 'auto'", "--profile codex", true),
        ("agent.checkpoint = true", "", true),
        ("agent.checkpoint = true", "--no-checkpoint", false),
        ("agent.checkpoint = false", "--profile claude", false),
        ("agent.checkpoint = false", "--checkpoint", true),
    ];
    for (config, flags, is_taken) in cases {
        let rig = Rig::new();
        rig.global(config);
        host(&rig, &format!("echo old > file; airlock run {flags} -- rm file"));
        let ran = undo(&rig, "");
        if !is_taken {
            ran.refused("session-invalid");
        }
        assert_eq!(rig.path("file").exists(), is_taken, "{config} {flags}: {ran:?}");
    }
}

#[test]
fn diff_shows_a_patch_a_summary_or_json() {
    let rig = with_checkpoints(repository(Rig::new()));
    host(&rig, "put src/gone 'a\\nb'; put src/same same; put tool text");
    agent(
        &rig,
        r"echo two >> file; rm src/gone; echo new > src/new; chmod +x tool; printf '\0' > binary; commit",
    );
    host(&rig, "echo later > later; echo later >> file");

    let all =
        ["added binary", "modified file", "deleted src/gone", "added src/new", "modified tool"];
    assert_eq!(changes(&rig, "diff --json"), all);
    assert_eq!(changes(&rig, "diff --json -- src"), all[2..4]);
    assert_eq!(json(&rig, "diff --json")["refs"][0]["name"], "refs/heads/main");
    assert_eq!(
        host(&rig, "cd src; airlock diff -- new ../file"),
        host(&rig, "airlock diff -- file src/new")
    );
    insta::assert_snapshot!(host(&rig, "{ airlock diff; airlock diff --stat; } | grep -v ^git"));
}

#[test]
fn an_agents_names_and_text_cannot_drive_the_terminal() {
    let rig = with_checkpoints(Rig::new());
    agent(&rig, r"printf '\033[2J\r\n' > $'\033]0;name\a\xff'");
    for command in ["diff", "diff --stat", "diff --json", "undo --dry-run", "undo --yes"] {
        let shown = host(&rig, &format!("airlock {command} 2>&1"));
        assert!(shown.contains("name") && !shown.contains(['\x1b', '\r', '\x07']), "{shown:?}");
    }
}

#[test]
fn a_dry_run_changes_nothing_and_paths_narrow_an_undo() {
    let rig = with_checkpoints(Rig::new());
    host(&rig, "put a/one 1; put a/two 2; put b/three 3");
    agent(&rig, "rm -r a b; echo new > new");
    assert!(host(&rig, "airlock undo --dry-run").contains("b/three"));
    assert_eq!(host(&rig, "find *"), "new");
    undo(&rig, "-- a/one").ok();
    undo(&rig, "-- b").ok();
    assert_eq!(host(&rig, "find * -type f"), "a/one\nb/three\nnew");
    undo(&rig, "-- ../elsewhere").refused("usage");
    undo(&rig, "no-such-session").refused("session-invalid");
}

#[test]
fn one_line_names_undo_after_much_was_lost_and_none_after_ordinary_work() {
    let rig = with_checkpoints(repository(Rig::new()));
    let cases = [
        ("echo more >> 1; rm 2; touch new-{1..200}", None),
        ("mkdir moved; mv [0-9]* moved", None),
        ("rm {1..20}", Some("deleted 20 files")),
        ("sed -i s/^/x/ {1..60}", Some("rewrote 60 files")),
        ("rm -rf .git 2> /dev/null || true", Some("destroyed a git repository")),
    ];
    host(&rig, "for name in {1..100}; do echo $name > $name; done");
    for (script, words) in cases {
        let stderr = agent(&rig, script).stderr;
        let lines: Vec<_> = stderr.lines().filter(|line| line.contains("`airlock undo`")).collect();
        match words {
            Some(words) => assert!(lines.len() == 1 && lines[0].contains(words), "{stderr}"),
            None => assert_eq!(stderr, "", "{script}"),
        }
        undo(&rig, "").ok();
    }
}

#[test]
fn status_all_lists_past_sessions_with_how_they_ended() {
    let rig = Rig::new();
    assert!(sessions(&rig).is_empty());
    rig.airlock(["run", "--checkpoint", "sh", "-c", "touch new; exit 3"]).run();
    kill(paused(&rig, "", ""));
    undo(&rig, "").ok();
    let running = paused(&rig, "", "");

    let [failed, killed, undone, live] = <[Value; 4]>::try_from(sessions(&rig)).unwrap();
    assert_eq!(failed["command"], json!(["sh", "-c", "touch new; exit 3"]));
    assert!(failed["status"] == 3 && failed["ended"].as_str() > failed["started"].as_str());
    assert!(killed["status"].is_null() && killed["running"] == false, "{killed}");
    assert_eq!(undone["command"], json!(["airlock", "undo", failed["id"]]));
    assert!(live["ended"].is_null() && live["running"] == true, "{live}");
    assert!(host(&rig, "airlock status --all").contains(failed["id"].as_str().unwrap()));
    resume(running);
}

#[test]
fn a_secret_in_a_command_is_not_kept() {
    let rig = Rig::new();
    rig.write("~/token", CANARY);
    rig.global("secrets.TOKEN = { source = 'file', path = '~/token' }\ntools.show = { command = ['true'], env.KEY.secret = 'TOKEN' }");
    rig.airlock(["run", "--checkpoint", "echo", "word", CANARY]).run().ok();
    assert_eq!(sessions(&rig)[0]["command"][1], "word");
    assert_eq!(host(&rig, &format!("grep -rl {CANARY} ~/.local || true")), "");
}

#[test]
fn none_of_the_commands_works_from_inside() {
    for rig in on_both_backends() {
        agent(&rig, "rm file");
        for command in ["diff", "undo --yes", "status --all", "clean --yes", "draft list"] {
            rig.inside(&format!("airlock {command}")).run().refused("inside-sandbox");
        }
        undo(&rig, "").ok();
    }
}

#[test]
fn a_large_first_checkpoint_has_a_progress_bar_on_a_terminal_only() {
    let rig = with_checkpoints(Rig::new());
    host(&rig, "seq 6000 | split -l 1 -a 4");
    assert_eq!(agent(&rig, "true").stderr, "");
    host(&rig, "seq 6001 12000 | split -l 1 -a 4");
    let mut terminal = Pty::shell(&rig);
    let shown = terminal.ask("TERM=xterm airlock run -- expr 40 + 2", "42\r\n");
    assert!(shown.contains("Saving a checkpoint") && shown.contains("/6,000 files"), "{shown:?}");
}
