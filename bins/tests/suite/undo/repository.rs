//! Git's state comes back with the files.

use super::*;
use crate::guard::{paused, resume};
use crate::rig::require;

/// Work of every kind that git has not been told to keep for good.
const WORK_IN_PROGRESS: &str = "git branch topic; git tag v1; echo two > file; commit two
    echo stashed > file; git stash -q; echo staged > new; git add new; echo unstaged >> file";

/// What git says about the repository.
const STATE: &str =
    "git fsck --no-dangling 2>&1; git symbolic-ref HEAD; git for-each-ref; git stash list
    git ls-files --stage; git --no-optional-locks status --short";

const ACCIDENTS: &[&str] = &[
    "git reset -q --hard HEAD~",
    "git stash clear; git branch -qD topic; git tag -d v1; git reflog expire --expire=now --all; git gc -q --prune=now",
    "git checkout -qb other; commit three; git checkout -q --detach",
    "for object in $(git rev-parse --git-path objects)/??/*; do chmod u+w $object; echo spoilt > $object; done",
    "rm -rf $(git rev-parse --git-common-dir) .git 2> /dev/null || true",
];

#[track_caller]
fn assert_accidents_are_undone(rig: &Rig) {
    host(rig, WORK_IN_PROGRESS);
    let state = host(rig, STATE);
    for accident in ACCIDENTS {
        let files = listing(rig);
        agent(rig, accident);
        assert_ne!(rig.outside(STATE).run().stdout.trim_end(), state, "{accident}");
        undo(rig, "").ok();
        assert_same(&files, &listing(rig), accident);
        assert_eq!(host(rig, STATE), state, "{accident}");
    }
}

#[test]
fn branches_the_index_the_stash_and_head_come_back() {
    for rig in on_both_backends() {
        assert_accidents_are_undone(&rig);
    }
}

#[test]
fn they_come_back_in_a_linked_worktree() {
    for mut rig in on_both_backends() {
        host(&rig, "git worktree add -q ../linked");
        rig.project = rig.path("~/linked");
        assert_accidents_are_undone(&rig);
    }
}

#[test]
fn they_come_back_with_reftables_and_sha256() {
    require!(GIT_REFTABLE);
    let rig = on_both_backends().next().unwrap();
    host(&rig, "rm -rf .git; git init -q --ref-format=reftable --object-format=sha256; commit one");
    assert_accidents_are_undone(&rig);
}

#[test]
fn a_submodule_comes_back() {
    for rig in on_both_backends() {
        host(&rig, "git clone -q . ~/library; git submodule -q add ~/library lib; commit");
        assert_is_undone(&rig, "cd lib; echo two > file; commit; cd ..; commit");
        assert_is_undone(&rig, "rm -rf lib .git/modules 2> /dev/null || true");
    }
}

#[test]
fn a_look_at_the_repository_is_no_conflict() {
    for rig in on_both_backends() {
        host(&rig, WORK_IN_PROGRESS);
        let state = host(&rig, STATE);
        for look in ["touch file; git status", "git gc -q", "git pack-refs --all; git status"] {
            agent(&rig, "git checkout -qb other; git branch -qD topic; commit three");
            host(&rig, look);
            undo(&rig, "").ok();
            assert_eq!(host(&rig, STATE), state, "{look}");
        }
    }
}

#[test]
fn a_later_commit_stays_with_all_that_it_rests_on() {
    for rig in on_both_backends() {
        host(&rig, "git branch topic");
        agent(&rig, "echo agent > theirs; commit agent; git branch -qD topic");
        host(&rig, "echo mine > mine; commit mine");
        assert!(undo(&rig, "").refused("undo-conflict").contains("refs/heads/main"));
        let look =
            "git fsck --no-dangling 2>&1; git log --format=%s; git branch --list topic; cat mine";
        assert_eq!(host(&rig, look), "mine\nagent\none\n  topic\nmine");
    }
}

#[test]
fn a_commit_in_another_worktree_during_the_session_stays() {
    for rig in on_both_backends() {
        host(&rig, "git worktree add -q ../linked");
        let session = paused(&rig, "echo agent > file; commit agent", "");
        host(&rig, "cd ../linked; echo mine > mine; commit mine");
        resume(session);
        undo(&rig, "").ok();
        let look = "git log --format=%s; cd ../linked; git fsck --no-dangling 2>&1; git status -s; git log --format=%s";
        assert_eq!(host(&rig, look), "one\nmine\none");
    }
}

#[test]
fn a_ref_comes_back_with_the_objects_that_a_later_gc_has_pruned() {
    for rig in on_both_backends() {
        host(&rig, WORK_IN_PROGRESS);
        let state = host(&rig, STATE);
        agent(&rig, "git stash clear; git reset -q --hard HEAD~");
        host(
            &rig,
            "git reflog expire --expire=now --all; git gc -q --prune=now; airlock clean --yes",
        );
        undo(&rig, "").ok();
        assert_eq!(host(&rig, STATE), state);
    }
}

#[test]
fn the_commits_that_an_undo_would_drop_are_shown_by_name() {
    let rig = on_both_backends().next().unwrap();
    let session = paused(&rig, "", "");
    host(&rig, "echo mine > file; commit 'my own work'");
    resume(session);
    assert!(rig.airlock(["undo"]).run().refused("not-confirmed").contains("commit: my own work"));
}

#[test]
fn a_stash_that_cannot_come_back_is_named_by_its_commit() {
    let rig = on_both_backends().next().unwrap();
    let stash = host(&rig, "echo first > file; git stash -q; git rev-parse stash");
    agent(&rig, "git stash pop -q");
    host(&rig, "echo second > other; git add other; git stash -q -- other");
    assert!(undo(&rig, "").refused("undo-conflict").contains(&stash));
}

#[test]
fn a_session_can_be_named_after_the_user_has_made_a_new_repository() {
    for rig in on_both_backends() {
        host(&rig, "echo precious > notes");
        agent(&rig, "rm -r notes .git/objects");
        let id = latest_id(&rig);
        host(&rig, "mv .git ~/broken; git init -q; commit again");
        assert!(undo(&rig, "").refused("session-invalid").contains(&id));
        undo(&rig, &format!("{id} -- notes")).ok();
        assert_eq!(rig.read("notes"), "precious\n");
    }
}
