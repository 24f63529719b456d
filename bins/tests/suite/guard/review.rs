//! `airlock review`.

use super::*;

#[test]
fn discarding_a_change_to_a_deep_untracked_file_leaves_the_users_copy() {
    for rig in on_both_backends() {
        host(&rig, "echo .envrc > .gitignore; put a/b/c/d/e/f/.envrc 'export KEY=mine'");
        agent(&rig, "echo planted >> a/b/c/d/e/f/.envrc");
        host(&rig, "airlock review --discard");
        assert_eq!(rig.read("a/b/c/d/e/f/.envrc"), "export KEY=mine\n");

        // The same holds for a file that is made between sessions, where the last survey saw none.
        host(&rig, "put a/b/c/d/.envrc 'export KEY=mine'");
        agent(&rig, "echo planted >> a/b/c/d/.envrc");
        host(&rig, "airlock review --discard");
        assert_eq!(rig.read("a/b/c/d/.envrc"), "export KEY=mine\n");
    }
}

#[test]
fn a_forged_time_does_not_hide_a_change_from_a_warm_survey() {
    for rig in on_both_backends() {
        host(&rig, "put a/b/.envrc honesty; put c/d/file other");
        agent(&rig, "true");
        let forge = "touch -r a/b/.envrc old; touch -r c/d older
            put a/b/.envrc planted; touch -r old a/b/.envrc; put c/d/.envrc planted; touch -r older c/d";
        agent(&rig, forge);
        assert_is_held(&rig, "a/b/.envrc", "same size and time");
        assert_is_held(&rig, "c/d/.envrc", "same time on the directory");
    }
}

#[test]
fn an_ordinary_session_fits_one_screen_grouped_by_tool() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, "put .claude/settings.json {}; put .vscode/settings.json {}");
    let work = "for n in $(seq 40); do put .claude/skills/s$n/run.sh \"$(seq 50)\"; done
        for name in tasks launch; do put .vscode/$name.json \"$(seq 30)\"; done
        for name in pre-commit commit-msg; do put .git/hooks/$name \"$(seq 20)\"; done
        put .envrc 'use flake'; git config core.pager less";
    assert!(agent(&rig, work).stderr.lines().count() <= 8);
    let shown = review(&rig, "");
    assert!(shown.lines().count() <= 24, "{shown}");
    insta::assert_snapshot!(rig.redact(&shown));
    assert!(review(&rig, ".claude/skills/s7").contains("+50"));
}

#[test]
fn keeping_during_a_session_says_that_these_bytes_are_the_users() {
    for rig in on_both_backends() {
        host(&rig, "put .envrc first");
        let session = paused(&rig, "", "put mise.toml planted");
        host(&rig, "put .envrc mine; put mise.toml mine");
        assert!(review(&rig, "").contains("+mine"));
        assert_eq!(rig.read(".envrc"), "mine\n");
        host(&rig, "airlock review --keep");
        let ran = resume(session);
        assert!(!ran.stderr.contains(".envrc"), "{ran:?}");
        assert_eq!(host(&rig, "cat .envrc mise.toml"), "mine\nmine");
        assert_is_held(&rig, "mise.toml", "changed after it was kept");
    }
}

#[test]
fn the_agents_change_to_a_tools_directory_can_be_kept_or_discarded_during_a_session() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, "put .vscode/settings.json first");
    let work = "put .vscode/tasks.json wanted; put .vscode/settings.json planted";
    let session = paused(&rig, work, "cat .vscode/*");
    host(&rig, "airlock review --keep .vscode/tasks.json; airlock review --discard");
    assert_eq!(host(&rig, "cat .vscode/*"), "first\nwanted");
    let ran = resume(session);
    assert_eq!((ran.ok(), &*ran.stderr), ("first\nwanted", ""));
}

#[test]
fn the_agent_cannot_keep_its_own_changes() {
    for rig in on_both_backends() {
        agent(&rig, "put .envrc planted; airlock review --keep || true");
        assert_is_held(&rig, ".envrc", "kept from inside");
    }
}
