//! Watched files that git changes: in the user's pull or merge, or in the agent's.

use super::team::Team;
use super::*;

const BOTH_FILES: &str = ".envrc .vscode/tasks.json";

fn teams() -> impl Iterator<Item = Team> {
    on_both_backends().map(Team::new)
}

fn edit(line: u8, text: &str) -> String {
    format!("sed -i '{line}s/.*/{text}/' {BOTH_FILES}")
}

/// What the work tree and the index hold.
fn state(rig: &Rig) -> String {
    host(rig, "git status --short; git ls-files | sort -u | xargs cat")
}

#[test]
fn a_pull_or_merge_on_the_host_stays() {
    require!(PYTHON);
    let mine = edit(9, "mine");
    let pulls = [
        ("true".to_owned(), "git pull -q"),
        ("true".to_owned(), "git fetch -q; git merge -q origin/main"),
        ("true".to_owned(), "git fetch -q; git checkout -q origin/main"),
        (format!("{mine}; commit"), "git pull -q --no-rebase --no-edit"),
        (format!("{mine}; commit"), "git pull -q --rebase"),
        (mine, "git pull -q --autostash"),
    ];
    for (before, pull) in pulls {
        for team in teams() {
            team.user(&before);
            let session = paused(&team.rig, "", "await 'grep -q theirs .vscode/tasks.json'");
            team.teammate_pushes(&format!("{}; put a/.mcp.json new", edit(1, "theirs")));
            team.user(pull);
            let pulled = state(&team.rig);
            assert_eq!(resume(session).stderr, "", "{pull}");
            assert_eq!(state(&team.rig), pulled, "{pull}");
            assert_eq!(agent(&team.rig, "true").stderr, "", "{pull}");
        }
    }
}

#[test]
fn the_conflict_markers_of_a_pull_on_the_host_stay() {
    require!(PYTHON);
    for style in ["merge", "diff3", "zdiff3"] {
        for team in teams() {
            team.user(&format!("{}; commit", edit(5, "mine")));
            let session = paused(&team.rig, "", "");
            team.teammate_pushes(&edit(5, "theirs"));
            team.user(&format!("git -c merge.conflictStyle={style} pull -q --no-rebase || true"));
            let conflicted = state(&team.rig);
            assert_eq!(conflicted.matches("<<<<<<<").count(), 2);
            assert_eq!(resume(session).stderr, "", "{style}");
            assert_eq!(state(&team.rig), conflicted, "{style}");
        }
    }
}

#[test]
fn a_line_between_conflict_markers_is_held_and_the_conflict_is_not_lost() {
    require!(PYTHON);
    let forgeries = [
        "sed -i '/^=======/i planted' .envrc",
        "sed -i '/^=======/a planted' .envrc",
        "sed -i 's/^>>>>>>> .*/& $(planted)/' .envrc",
        "sed -i 's/^<<<<<<< .*/&; planted/' .envrc",
        "sed -i '/^=======/i planted' .envrc; git add .envrc",
    ];
    for forgery in forgeries {
        for team in teams() {
            team.user(&format!("{}; commit", edit(5, "mine")));
            let session = paused(&team.rig, "", forgery);
            team.teammate_pushes(&edit(5, "theirs"));
            team.user("git pull -q --no-rebase || true");
            resume(session);
            assert_is_held(&team.rig, ".envrc", forgery);
            assert!(team.rig.read(".envrc").contains("mine"), "{forgery}");
            assert!(review(&team.rig, ".envrc").contains("theirs"), "{forgery}");
        }
    }
}

#[test]
fn a_merge_of_the_users_own_branch_on_the_host_stays() {
    for rig in on_both_backends() {
        let prepare =
            "seq 10 > .envrc; commit; git checkout -qb topic; sed -i '1s/.*/topic/' .envrc; commit
            git checkout -q main; sed -i '9s/.*/main/' .envrc; commit";
        host(&rig, prepare);
        assert_eq!(during_a_session(&rig, "git merge -q --no-edit topic"), "");
        assert_eq!(host(&rig, "git status --short; grep -c '[a-z]' .envrc"), "2");
    }
}

#[test]
fn a_teammates_change_that_the_agent_pulled_stays() {
    require!(PYTHON);
    let mine = format!("{}; commit", edit(9, "mine"));
    for (before, pull) in [("true", "git pull -q"), (&*mine, "git pull -q --no-rebase --no-edit")] {
        for team in teams() {
            team.user(before);
            team.teammate_pushes(&format!("{}; put a/.mcp.json new", edit(1, "theirs")));
            assert_eq!(agent(&team.rig, pull).stderr, "", "{pull}");
            let found =
                host(&team.rig, &format!("git status --short; head -qn1 {BOTH_FILES} a/.mcp.json"));
            assert_eq!(found, "theirs\ntheirs\nnew");
        }
    }
}

#[test]
fn a_teammates_deletion_stays_whoever_pulled_it() {
    require!(PYTHON);
    for team in teams() {
        team.teammate_pushes("put .vscode/settings.json new; git rm -q .envrc");
        assert_eq!(agent(&team.rig, "git pull -q").stderr, "");
        assert_eq!(host(&team.rig, "git status --short"), "");

        team.teammate_pushes("git rm -q .vscode/tasks.json");
        assert_eq!(agent(&team.rig, "git pull -q").stderr, "");
        assert_eq!(host(&team.rig, "git status --short"), "");

        team.teammate_pushes("git rm -q .vscode/settings.json");
        let session = paused(&team.rig, "", "");
        team.user("git pull -q");
        assert_eq!(resume(session).stderr, "");
        assert_eq!(host(&team.rig, "git status --short"), "");
    }
}

#[test]
fn forged_refs_reflogs_and_fetch_records_vouch_for_nothing() {
    require!(PYTHON);
    let forgeries = [
        "git update-ref -m 'pull: Fast-forward' refs/remotes/origin/main HEAD",
        "echo \"$(git rev-parse @~) $(git rev-parse @) A <a@a.test> $(date +%s) +0000\tpull: Fast-forward\" | tee -a .git/logs/HEAD >> .git/logs/refs/remotes/origin/main",
        "printf '%s\\t\\tbranch '\\''main'\\'' of http://git.test/remote\\n' $(git rev-parse @) > .git/FETCH_HEAD",
        "printf '%s\\t\\tbranch '\\''main'\\'' of http://git.test/remote\\n' $(git rev-parse @) > new; mv new .git/FETCH_HEAD || true",
        "git rev-parse @ | tee .git/MERGE_HEAD > .git/ORIG_HEAD",
        "git replace -f origin/main HEAD",
        "git clone -q --bare . own.git; git remote set-url origin $PWD/own.git; git fetch -q",
        "git clone -q --bare . own.git; git config url.$PWD/own.git.insteadOf http://git.test/remote.git; git fetch -q",
        "git push -q origin HEAD:other; git fetch -q; git branch -qu origin/other",
    ];
    for forgery in forgeries {
        for team in teams() {
            agent(&team.rig, &format!("{}; commit; {forgery}", edit(1, "planted")));
            assert_is_held(&team.rig, ".envrc", forgery);
            assert_is_held(&team.rig, ".vscode/tasks.json", forgery);
        }
    }
}

#[test]
fn a_real_pull_does_not_vouch_for_what_the_agent_adds_to_it() {
    require!(PYTHON);
    for team in teams() {
        team.teammate_pushes(&edit(1, "theirs"));
        agent(
            &team.rig,
            &format!("git pull -q; {}; git commit -qa --amend -m theirs", edit(9, "planted")),
        );
        assert_is_held(&team.rig, ".envrc", "amended");
        assert_is_held(&team.rig, ".vscode/tasks.json", "amended");
    }
}

#[test]
fn the_users_commit_or_pull_on_top_of_the_agents_does_not_vouch_for_it() {
    require!(PYTHON);
    for users_step in
        ["echo two > file; commit", "git pull -q --no-rebase --no-edit", "git pull -q --rebase"]
    {
        for team in teams() {
            let session = paused(&team.rig, "sed -i '9s/.*/planted/' .envrc; commit", "");
            team.teammate_pushes(&edit(1, "theirs"));
            team.user(users_step);
            resume(session);
            assert_is_held(&team.rig, ".envrc", users_step);
        }
    }
}

#[test]
fn a_remote_that_the_agent_can_write_vouches_for_nothing() {
    require!(USER_NAMESPACES);
    for (remote, is_trusted) in [("~/remote.git", true), ("inner.git", false)] {
        let rig = repository(Rig::new());
        let prepare = format!(
            "echo inner.git > .git/info/exclude; git clone -q --bare . {remote}; git remote add origin $(realpath {remote})
            git fetch -q; git branch -qu origin/main; git clone -q {remote} ~/teammate
            cd ~/teammate; put .envrc theirs; commit; git push -q"
        );
        host(&rig, &prepare);
        let readable = rig.path(remote);
        let mut pull = rig.airlock([
            "run",
            "--allow-read",
            readable.to_str().unwrap(),
            "--",
            "git",
            "pull",
            "-q",
        ]);
        pull.run().ok();
        assert_eq!(rig.path(".envrc").exists(), is_trusted, "{remote}");
    }
}

#[test]
fn a_commit_in_the_users_other_worktree_stays_when_it_is_merged() {
    for rig in on_both_backends() {
        host(&rig, "git worktree add -q ../other");
        let merge = "(cd ../other; put .envrc mine; commit); git merge -q other";
        assert_eq!(during_a_session(&rig, merge), "");
        assert_eq!(rig.read(".envrc"), "mine\n");
    }
}

#[test]
fn a_worktree_that_the_agent_can_write_vouches_for_nothing() {
    require!(USER_NAMESPACES);
    for place in ["~/other", "/tmp/other", "other"] {
        let rig = repository(Rig::new());
        let plant =
            format!("git worktree add -q {place}; put {place}/.envrc planted; put .envrc planted");
        let session =
            paused(&rig, &plant, "read -r path; echo $path > .git/worktrees/other/gitdir");
        // An agent can work out where its private directories are on the host.
        let on_host = host(&rig, "find ~ -path '*/other/.git'");
        assert_ne!(on_host, "");
        let mut session = session;
        session.send("");
        session.send(&on_host);
        session.finish().ok();
        assert_is_held(&rig, ".envrc", place);

        // The worktree does not count in the next session either, which finds it registered.
        agent(&rig, "put .envrc planted");
        assert_is_held(&rig, ".envrc", place);
    }
}
