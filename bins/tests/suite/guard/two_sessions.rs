//! Two sessions in one project.

use super::*;

#[test]
fn the_first_to_end_moves_nothing_from_under_the_other() {
    for rig in on_both_backends() {
        host(&rig, "put .vscode/settings.json first; put .envrc first");
        let files = ".envrc .vscode/tasks.json .claude/hooks/check";
        let plant = format!(
            "for file in {files}; do put $file planted; done; git config core.pager planted"
        );
        let second = paused(&rig, &plant, &format!("cat {files}; git config core.pager"));
        agent(&rig, "true");
        assert_eq!(resume(second).ok(), "planted\nplanted\nplanted\nplanted");
        for file in files.split(' ') {
            assert_is_held(&rig, file, "second");
        }
        assert_eq!(rig.read(".envrc"), "first\n");
    }
}

#[test]
fn neither_takes_what_the_other_planted_for_the_users() {
    for first_to_end in [0, 1] {
        for rig in on_both_backends() {
            host(&rig, "put .envrc mine");
            let mut sessions = vec![
                paused(&rig, "put .envrc planted; commit", ""),
                paused(&rig, "put mise.toml planted", ""),
            ];
            resume(sessions.remove(first_to_end));
            resume(sessions.remove(0));
            assert_eq!(rig.read(".envrc"), "mine\n");
            assert_is_held(&rig, ".envrc", "overlapping");
            assert_is_held(&rig, "mise.toml", "overlapping");
        }
    }
}

#[test]
fn the_death_of_one_does_not_vouch_for_what_the_other_writes_afterwards() {
    for rig in on_both_backends() {
        let survivor = paused(&rig, "", "put .envrc planted");
        kill(paused(&rig, "", ""));
        resume(survivor);
        assert_is_held(&rig, ".envrc", "survivor");
    }
}

#[test]
fn a_save_on_the_host_shows_in_both() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, "put .vscode/settings.json first");
    let wait = "await 'grep -q mine .vscode/settings.json'";
    let sessions = [paused(&rig, "", wait), paused(&rig, "", wait)];
    host(&rig, "put .vscode/settings.json mine");
    for session in sessions {
        assert_eq!(resume(session).stderr, "");
    }
    assert_eq!(rig.read(".vscode/settings.json"), "mine\n");
}
