//! Changes of branch, stashes and deletions, on either side.

use super::team::Team;
use super::*;

const TWO_BRANCHES: &str = "put .vscode/tasks.json main; put .vscode/gone.json main; commit
    git switch -qc topic; put .vscode/tasks.json topic; put .vscode/new.json topic; git rm -q .vscode/gone.json
    commit; git switch -q main";
const IS_CLEAN: &str = "await 'test -z \"$(git --no-optional-locks status --short)\"'";

#[test]
fn the_agents_change_of_branch_reaches_the_host_during_the_session() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, TWO_BRANCHES);
    let session = paused(&rig, "git switch -q topic", "git switch -q main; cat .vscode/*");
    let commit = "echo mine > file; git commit -qam mine; git show --format= --name-only";
    assert_eq!(host(&rig, &format!("{IS_CLEAN}; {commit}")), "file");
    let ran = resume(session);
    assert_eq!((ran.ok(), &*ran.stderr), ("main\nmain", ""));
    assert_eq!(host(&rig, "git status --short"), "");
}

#[test]
fn what_the_agent_commits_on_the_way_does_not_reach_the_host() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, TWO_BRANCHES);
    let work = "git switch -q topic; put .vscode/tasks.json planted; commit";
    let session = paused(&rig, work, "");
    host(&rig, "await 'test -e .vscode/new.json'");
    assert!(!rig.read(".vscode/tasks.json").contains("planted"));
    resume(session);
    assert_is_held(&rig, ".vscode/tasks.json", "committed");
}

#[test]
fn a_branch_without_the_tools_directory_draws_no_remark() {
    for rig in on_both_backends() {
        host(&rig, "git branch old; put .vscode/tasks.json a; put .claude/skills/a/b c; commit");
        assert_eq!(agent(&rig, "git switch -q old; echo two > file; commit").stderr, "");
        assert_eq!(host(&rig, "git status --short; ls -A"), ".git\nfile");
        assert_eq!(agent(&rig, "git switch -q main").stderr, "");
        assert_eq!(host(&rig, "git status --short"), "");
    }
}

#[test]
fn committing_a_deletion_does_not_vouch_for_it() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, "put .husky/pre-commit scan; put .claude/settings.json deny; commit");
    for work in ["git rm -qr .husky .claude; commit", "rm .husky/* .claude/*"] {
        assert!(agent(&rig, work).stderr.contains("the deletion was set aside"), "{work}");
        assert_eq!(host(&rig, "cat .husky/pre-commit .claude/settings.json"), "scan\ndeny");
    }
}

#[test]
fn several_merges_and_an_older_stash_stay() {
    let prepare = "seq 20 > .envrc; commit
        for line in 1 8 15; do git switch -qc b$line main; sed -i ${line}s/$/x/ .envrc; commit; done
        git switch -q main; for text in old new; do echo $text > .mcp.json; git stash -qu; done";
    let work =
        "for line in 1 8 15; do git merge -q --no-edit b$line; done; git stash pop -q stash@{1}";
    for rig in on_both_backends() {
        host(&rig, prepare);
        assert_eq!(during_a_session(&rig, work), "");
        assert_eq!(host(&rig, "grep -c x .envrc; cat .mcp.json"), "3\nold");
    }
}

#[test]
fn a_commit_or_a_stash_of_the_agents_is_no_step_of_a_merge() {
    for rig in on_both_backends() {
        host(
            &rig,
            "seq 20 > .envrc; commit; git switch -qc topic; sed -i 1s/$/x/ .envrc; commit; git switch -q main",
        );
        agent(&rig, "sed -i 9s/.*/planted/ .envrc; commit; git merge -q --no-edit topic");
        assert_is_held(&rig, ".envrc", "merged");

        host(&rig, "git reset -q --hard");
        agent(&rig, "for text in planted other; do put .mcp.json $text; git stash -qu; done");
        agent(&rig, "git stash pop -q stash@{1}");
        assert_is_held(&rig, ".mcp.json", "stashed");
    }
}

#[test]
fn a_teammates_branch_that_the_user_switches_to_stays() {
    require!(USER_NAMESPACES, PYTHON);
    let team = Team::new(repository(Rig::new()));
    team.teammate_pushes("git switch -qc feature; put .envrc theirs");
    let session = paused(&team.rig, "", "");
    team.user("git fetch -q; git switch -q feature; mv ~/remote.git ~/unreachable.git");
    assert_eq!(resume(session).stderr, "");
    assert_eq!(team.rig.read(".envrc"), "theirs\n");
}

#[test]
fn the_users_fetch_does_not_vouch_for_a_branch_that_the_agent_pushed() {
    require!(USER_NAMESPACES, PYTHON);
    let team = Team::new(repository(Rig::new()));
    let session = paused(
        &team.rig,
        "git switch -qc own; put .envrc planted; commit; git push -qu origin own",
        "",
    );
    team.user("git fetch -q");
    resume(session);
    assert_is_held(&team.rig, ".envrc", "fetched");
}

#[test]
fn a_remote_or_a_branch_that_the_agent_chose_vouches_for_nothing_later() {
    require!(PYTHON);
    let choices = [
        "git switch -qc own; git push -qu origin own",
        "git remote add fork http://git.test/fork.git; git push -qu fork main",
        "git remote remove origin; git remote add origin http://git.test/fork.git; git push -qu origin main",
    ];
    for choice in choices {
        for rig in on_both_backends() {
            let team = Team::new(rig);
            team.user("git clone -q --bare . ~/fork.git");
            agent(&team.rig, choice);
            agent(&team.rig, "echo planted >> .envrc; commit; git push -q || true");
            assert_is_held(&team.rig, ".envrc", choice);
        }
    }
}

#[test]
fn what_the_agent_pulled_stays_when_the_teammate_has_pushed_again() {
    require!(PYTHON);
    for rig in on_both_backends() {
        let team = Team::new(rig);
        team.teammate_pushes("put .envrc first");
        let session = paused(&team.rig, "git fetch -q", "git merge -q origin/main");
        team.teammate_pushes("put .envrc second");
        assert_eq!(resume(session).stderr, "");
        assert_eq!(team.rig.read(".envrc"), "first\n");
    }
}

#[test]
fn what_the_agent_pulled_stays_when_the_session_is_killed() {
    require!(PYTHON);
    for rig in on_both_backends() {
        let team = Team::new(rig);
        team.teammate_pushes("put .envrc theirs; put .vscode/tasks.json theirs");
        let session = paused(&team.rig, "put mise.toml planted; git pull -q", "");
        // The guard saves a verdict for each of the two files, one after the other.
        let verdicts = "ls ~/.local/state/airlock/guard/*/set-aside/*.verdict | wc -l";
        host(&team.rig, &format!("await 'test $({verdicts}) -ge 2'"));
        kill(session);
        assert_eq!(host(&team.rig, "cat .envrc .vscode/tasks.json"), "theirs\ntheirs");
        assert_is_held(&team.rig, "mise.toml", "killed");
    }
}

#[test]
fn the_users_git_counts_for_a_project_below_the_repositorys_top() {
    require!(PYTHON);
    for rig in on_both_backends() {
        let team = Team::new(rig);
        let rig = &team.rig;
        let prepare = "put pkg/airlock.toml ''; put pkg/.envrc main; commit; git push -q; git -C ~/teammate pull -q
            git switch -qc topic; put pkg/mise.toml topic; commit; git switch -q main; cd pkg; airlock trust --yes";
        team.user(prepare);
        let script = "echo paused; read _; echo planted > .mcp.json; echo done; read _";
        let mut session = rig.inside(script).current_dir(rig.path("pkg")).start();
        assert_eq!(session.line(), "paused");
        team.teammate_pushes("put pkg/.envrc theirs");
        team.user("git pull -q; git merge -q --no-edit topic");
        session.send("");
        assert_eq!(session.line(), "done");
        team.user("commit");
        let stderr = resume(session).stderr;
        assert!(stderr.contains(".mcp.json") && stderr.lines().count() == 1, "{stderr}");
        assert_eq!(
            host(rig, "cat pkg/.envrc pkg/mise.toml; test ! -e pkg/.mcp.json"),
            "theirs\ntopic"
        );
    }
}

#[test]
fn a_project_that_a_change_of_branch_removes_during_a_session_keeps_its_state() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(
        &rig,
        "git branch none; put pkg/airlock.toml ''; put pkg/.envrc a; commit; cd pkg; airlock trust --yes",
    );
    let script = "echo kept > ~/.mark; echo paused; read _";
    let mut session = rig.inside(script).current_dir(rig.path("pkg")).start();
    assert_eq!(session.line(), "paused");
    host(&rig, "git switch -q none; git switch -q main; put pkg/.envrc mine");
    resume(session);
    assert_eq!(host(&rig, "cd pkg; airlock run -- sh -c 'cat ~/.mark .envrc'"), "kept\nmine");
}

#[test]
fn a_merge_that_stops_reaches_the_host_so_that_the_user_can_finish_it() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let conflict =
        "git switch -q topic; put file topic; commit; git switch -q main; put file main; commit";
    host(&rig, &format!("{TWO_BRANCHES}; {conflict}"));
    let session = paused(&rig, "git merge topic > /dev/null || true", "");
    host(
        &rig,
        "await 'git --no-optional-locks diff --quiet .vscode'; put file both; git commit -qam merged",
    );
    assert_eq!(resume(session).stderr, "");
    assert_eq!(host(&rig, "git status --short; git diff topic .vscode"), "");
}

#[test]
fn the_agents_uncommitted_notes_wait_for_the_end() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, &format!("put .vscode/README.md old; {TWO_BRANCHES}"));
    let session = paused(&rig, "put .vscode/README.md new; git switch -q topic", "");
    host(&rig, IS_CLEAN);
    assert_eq!(rig.read(".vscode/README.md"), "old\n");
    assert_eq!(resume(session).stderr, "");
    assert_eq!(rig.read(".vscode/README.md"), "new\n");
}

const LINES: &str = "mkdir .vscode; seq 9 > .vscode/tasks.json; commit
    git switch -qc topic; echo topic >> .vscode/tasks.json; commit; git switch -q main
    sed -i 1s/.*/mine/ .vscode/tasks.json";

#[test]
fn the_users_edit_goes_along_with_the_agents_merge_and_not_with_its_reset() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, LINES);
    assert_eq!(agent(&rig, "git merge -q --autostash topic > /dev/null 2>&1").stderr, "");
    assert_eq!(host(&rig, "grep [a-z] .vscode/tasks.json"), "mine\ntopic");

    assert!(agent(&rig, "git reset -q --hard").stderr.contains("tasks.json"));
    assert_eq!(host(&rig, "grep [a-z] .vscode/tasks.json"), "mine\ntopic");
}

#[test]
fn the_users_commit_during_the_session_does_not_hold_up_the_agents_change_of_branch() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, LINES);
    let session = paused(&rig, "", "git switch -q topic");
    host(&rig, "commit");
    assert_eq!(resume(session).stderr, "");
    assert_eq!(agent(&rig, "git switch -q main").stderr, "");
    assert_eq!(host(&rig, "git status --short; head -1 .vscode/tasks.json"), "mine");
}

#[test]
fn a_commit_of_a_session_that_still_runs_vouches_for_nothing_in_another_worktree() {
    for rig in on_both_backends() {
        host(&rig, "git worktree add -q ../other");
        let session = paused(&rig, "put .envrc planted; commit", "");
        let merge = "cd ../other; airlock run git merge -q main; test ! -e .envrc; airlock review";
        assert!(host(&rig, merge).contains("+planted"));
        resume(session);
    }
}

#[test]
fn a_branch_that_the_agent_pushed_and_forgot_vouches_for_nothing_once_it_is_fetched() {
    require!(PYTHON);
    for rig in on_both_backends() {
        let team = Team::new(rig);
        let hide = "git switch -qc own; put .envrc planted; commit; git push -q origin own
            git switch -q main; git branch -qD own; git branch -qdr origin/own";
        agent(&team.rig, hide);
        team.teammate_pushes("put mise.toml theirs");
        team.user("git fetch -q; mv ~/remote.git ~/unreachable.git");
        agent(&team.rig, "git merge -q origin/main; put .envrc planted");
        assert_is_held(&team.rig, ".envrc", "forgotten");
        assert_eq!(team.rig.read("mise.toml"), "theirs\n");
    }
}
