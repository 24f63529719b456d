//! Claude Code's worktrees, which lie in a tool's directory and are not part of its private copy.

use super::*;

const PREPARE: &str = "put .claude/settings.json {}; echo .claude/worktrees > .gitignore; commit";
const ADD: &str = "git worktree add -q .claude/worktrees/a";

#[test]
fn their_watched_files_are_checked_and_their_other_files_stay() {
    let work = "cd .claude/worktrees/a; put file work; put .envrc planted; put .claude/settings.json planted
        git init -q inner; git -C inner config core.fsmonitor planted";
    for (on_host, inside) in [(ADD, "true"), ("true", ADD), ("mkdir .claude/worktrees", ADD)] {
        for rig in on_both_backends() {
            host(&rig, &format!("{PREPARE}; {on_host}"));
            agent(&rig, &format!("{inside}; {work}"));
            assert_eq!(rig.read(".claude/worktrees/a/file"), "work\n");
            for file in [".envrc", ".claude/settings.json", "inner/.git/config"] {
                assert_is_held(&rig, &format!(".claude/worktrees/a/{file}"), on_host);
            }
            assert_eq!(rig.read(".claude/worktrees/a/.claude/settings.json"), "{}\n");
        }
    }
}

#[test]
fn their_hard_links_are_separated() {
    for rig in on_both_backends() {
        host(
            &rig,
            &format!("{PREPARE}; {ADD}; put ~/cached old; ln ~/cached .claude/worktrees/a/linked"),
        );
        assert_eq!(agent(&rig, "put .claude/worktrees/a/linked new").stderr, "");
        assert_eq!(host(&rig, "cat ~/cached .claude/worktrees/a/linked"), "old\nnew");
    }
}
