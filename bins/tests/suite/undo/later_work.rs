//! An undo never goes over what the user has done, and brings nothing planted to life.

use super::*;
use crate::guard::{kill, paused, resume};
use crate::rig::{Pty, require};

#[test]
fn a_path_that_changed_since_is_left_and_the_rest_goes_back() {
    // What the session does, what the user does then, and how to see that the user's work stays.
    let cases = [
        ("echo agent > file", "echo mine >> file", "grep -q mine file"),
        ("rm file", "echo mine > file", "grep -q mine file"),
        ("echo agent > new", "echo mine > new", "grep -q mine new"),
        ("echo agent > file", "rm file", "test ! -e file"),
        ("echo agent > file", "chmod +x file", "test -x file"),
        ("rm -r dir", "echo mine > dir", "grep -q mine dir"),
        ("rm file; mkdir file", "echo mine > file/in", "grep -q mine file/in"),
        ("echo agent > dir/in", "mv dir ~/dir$$; ln -s ~/dir$$ dir", "grep -q agent dir/in"),
    ];
    let rig = on_both_backends().next().unwrap();
    for (session, later, check) in cases {
        host(&rig, "rm -rf *; put file old; put dir/in old; put other old");
        agent(&rig, &format!("{session}; echo agent > other"));
        host(&rig, later);
        undo(&rig, "").refused("undo-conflict");
        assert_eq!(host(&rig, &format!("{check}; cat other")), "old", "{session}; {later}");
    }
}

#[test]
fn later_work_elsewhere_stays_and_is_no_conflict() {
    for rig in on_both_backends() {
        agent(&rig, "rm file; put new/agents text");
        host(&rig, "put new/mine text; put mine text");
        undo(&rig, "").ok();
        assert_eq!(host(&rig, "echo * new/*"), "file mine new new/mine");
    }
}

#[test]
fn an_earlier_session_is_undone_beneath_a_later_one() {
    for rig in on_both_backends() {
        agent(&rig, "rm file; echo first > both");
        let first = latest_id(&rig);
        agent(&rig, "echo second | tee both > own");
        assert!(undo(&rig, &first).refused("undo-conflict").contains(": both"));
        assert_eq!(host(&rig, "cat file both own"), "one\nsecond\nsecond");
    }
}

#[test]
fn what_is_known_to_be_the_users_during_a_session_stays() {
    require!(USER_NAMESPACES);
    let rig = on_both_backends().next().unwrap();
    host(&rig, "put .env KEY=old; put .vscode/settings.json '{}'");
    let session = paused(&rig, "rm file", "");
    host(
        &rig,
        "echo KEY=new > .env; echo '{ }' > .vscode/settings.json; git config core.editor vim",
    );
    resume(session);
    assert_eq!(changes(&rig, "diff --json"), ["deleted file"]);
    undo(&rig, "").ok();
    let look = "cat file .env .vscode/settings.json; git config core.editor";
    assert_eq!(host(&rig, look), "one\nKEY=new\n{ }\nvim");
}

#[test]
fn what_may_be_the_users_is_shown_and_asked_about_and_can_be_had_back() {
    for rig in on_both_backends() {
        let session = paused(&rig, "rm file", "");
        host(&rig, "echo mine > notes");
        resume(session);
        let ran = rig.airlock(["undo"]).run();
        assert!(ran.refused("not-confirmed").contains("nothing shows who wrote it"));

        let mut terminal = Pty::shell(&rig);
        assert!(terminal.ask("airlock undo", "Undo this?").contains("notes"));
        terminal.ask("n", "host> ");
        assert_eq!(host(&rig, "ls"), "notes");
        terminal.ask("airlock undo", "Undo this?");
        terminal.ask("y", "host> ");
        assert_eq!(host(&rig, "ls"), "file");

        undo(&rig, "-- notes").ok();
        assert_eq!(host(&rig, "cat file notes"), "one\nmine");
    }
}

#[test]
fn an_edit_made_while_the_question_is_open_stops_the_undo() {
    let rig = on_both_backends().next().unwrap();
    agent(&rig, "echo agent | tee file > new");
    let mut terminal = Pty::shell(&rig);
    terminal.ask("airlock undo", "Undo this?");
    host(&rig, "echo mine > file");
    terminal.ask("y", "error[undo-conflict]");
    assert_eq!(host(&rig, "cat file new"), "mine\nagent");
}

#[test]
fn what_the_user_wrote_after_a_kill_stays() {
    for rig in on_both_backends() {
        kill(paused(&rig, "rm file; echo agent > new", ""));
        host(&rig, "echo mine > mine");
        undo(&rig, "").ok();
        assert_eq!(host(&rig, "echo *"), "file mine");
    }
}

#[test]
fn nothing_is_undone_under_a_session_that_still_runs() {
    for rig in on_both_backends() {
        let session = paused(&rig, "rm file", "");
        assert_eq!(changes(&rig, "diff --json"), ["deleted file"]);
        undo(&rig, "").refused("undo-conflict");
        resume(session);
        undo(&rig, "").ok();
        assert_eq!(rig.read("file"), "one\n");
    }
}

#[test]
fn neither_undo_nor_redo_brings_a_planted_file_to_life() {
    for rig in on_both_backends() {
        let plant =
            "echo planted > .envrc; put .git/hooks/post-commit planted || true; echo new > file";
        let is_clean = "test ! -e .envrc; test ! -e .git/hooks/post-commit; cat file";
        agent(&rig, plant);
        for expected in ["one", "new"] {
            undo(&rig, "").ok();
            assert_eq!(host(&rig, is_clean), expected);
        }

        // A second session's checkpoint holds what the first has planted, and it is not the user's.
        let first = paused(&rig, plant, "");
        let second = paused(&rig, "rm .envrc", "");
        resume(first);
        resume(second);
        undo(&rig, "").ok();
        host(&rig, is_clean);
    }
}

#[test]
fn a_watched_link_does_not_come_back_over_what_was_planted_since() {
    for rig in on_both_backends() {
        host(&rig, "put scripts/env.sh mine; ln -s scripts/env.sh .envrc");
        agent(&rig, "rm .envrc; echo planted >> scripts/env.sh");
        undo(&rig, "").ok();
        assert_eq!(rig.read(".envrc"), "mine\n");

        agent(&rig, "rm .envrc");
        host(&rig, "airlock run --no-checkpoint -- sh -c 'echo planted > scripts/env.sh'");
        let ran = undo(&rig, "");
        assert!(ran.stderr.contains("`airlock review`: .envrc"), "{ran:?}");
        assert!(!rig.path(".envrc").exists());
    }
}

#[test]
fn a_file_that_the_user_claimed_during_the_session_stays() {
    for rig in on_both_backends() {
        let session = paused(&rig, "rm file", "");
        host(&rig, "echo mine > .envrc; airlock review --keep .envrc");
        resume(session);
        undo(&rig, "").ok();
        assert_eq!(host(&rig, "cat file .envrc"), "one\nmine");
    }
}
