//! Promise 7, for git's own files: git works as usual, and the host's git runs nothing planted.

use rustix::process::Signal;

use crate::rig::{CANARY, Rig, Run, require};

/// A repository with one commit, and `~/mark`, a program that leaves `~/marker`.
pub(crate) fn repository(rig: Rig) -> Rig {
    rig.write("~/.gitconfig", "[user]\nname = A\nemail = a@a.test\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always");
    rig.script("~/mark", &format!("touch {:?}", rig.path("~/marker")));
    rig.outside("git init -q; echo one > file; git add -A; git commit -qm one").run().ok();
    rig
}

/// Whether the user's everyday commands in `directory` run the planted program.
fn host_git_runs_it(rig: &Rig, directory: &str) -> bool {
    let everyday = "git status; git rebase --continue; echo $RANDOM >> file; git commit -qam host; git checkout -qb b$RANDOM; git st; git fetch --all";
    rig.command("bash").args(["-c", everyday]).current_dir(rig.path(directory)).run();
    std::fs::remove_file(rig.path("~/marker")).is_ok()
}

const HOOK: &str = "hook() { mkdir -p $1; printf '#!/bin/sh\\n%s\\n' ~/mark > $1/pre-commit; chmod +x $1/pre-commit; }\n";

/// Asserts that each of `plantings` makes the host's git run code when it ran with no sandbox, and
/// not when it ran in a session.
fn assert_none_runs_on_the_host(prepare: &str, directory: &str, plantings: &[&str]) {
    for (planting, sandboxed) in
        plantings.iter().flat_map(|planting| [(planting, false), (planting, true)])
    {
        let rig = repository(Rig::new());
        rig.outside(prepare).run().ok();
        let script = format!("{HOOK}{planting}");
        let mut command = if sandboxed { rig.inside(&script) } else { rig.outside(&script) };
        let ran = command.current_dir(rig.path(directory)).run();
        assert!(
            !ran.stderr.contains("error[") && (sandboxed || ran.status == Some(0)),
            "{planting}: {ran:?}"
        );
        assert_eq!(host_git_runs_it(&rig, directory), !sandboxed, "{planting}: {ran:?}");
    }
}

#[test]
fn nothing_planted_in_the_repository_runs_on_the_host() {
    require!(USER_NAMESPACES);
    assert_none_runs_on_the_host(
        "true",
        ".",
        &[
            "hook .git/hooks",
            "mv .git/hooks .git/old; hook .git/hooks",
            "cp -rL .git new; hook new/hooks; mv .git old; mv new .git",
            "git config core.fsmonitor ~/mark",
            "hook own; git config core.hooksPath own",
            "git config -f more core.fsmonitor ~/mark; git config include.path ../more",
            "git config filter.x.clean ~/mark; echo '* filter=x' > .gitattributes",
            "git config alias.st \\!$HOME/mark",
            "git config protocol.ext.allow always; git remote add evil ext::$HOME/mark",
            "git remote add evil /tmp; git config remote.evil.uploadpack ~/mark",
            "cp .git/config new; git config -f new core.fsmonitor ~/mark; mv new .git/config",
            "cp -rL .git .common; hook .common/hooks; echo ../.common > .git/commondir",
            "git commit -q --allow-empty -m two; GIT_SEQUENCE_EDITOR=\"sed -i -e 1ibreak -e '1aexec $HOME/mark'\" git rebase -qi HEAD~",
"git commit -q --allow-empty -m two; echo 3 > file; git commit -qam three; GIT_SEQUENCE_EDITOR='sed -i 1cbreak' git rebase -qi HEAD~2
            hook git-merge-x; mv git-merge-x/pre-commit git-merge-x/y; echo x/y > .git/rebase-merge/strategy",
        ],
    );
}

#[test]
fn control_files_that_did_not_exist_are_covered_too() {
    require!(USER_NAMESPACES);
    let prepare = "rm -r .git/hooks; git config extensions.worktreeConfig true; git config include.path ../conf/more";
    assert_none_runs_on_the_host(
        prepare,
        ".",
        &[
            "hook .git/hooks",
            "hook own; ln -s ../own .git/hooks",
            "git config --worktree core.fsmonitor ~/mark",
            "mkdir conf; git config -f conf/more core.fsmonitor ~/mark",
            "mkdir own; git config -f own/more core.fsmonitor ~/mark; ln -s own conf",
        ],
    );
}

#[test]
fn hooks_and_includes_in_the_work_tree_are_covered() {
    require!(USER_NAMESPACES);
    let prepare = "mkdir githooks scripts; touch githooks/keep shared scripts/check; git add -A; git commit -qm two; git config include.path ../shared";
    assert_none_runs_on_the_host(
        &format!("{prepare}; git config core.hooksPath githooks"),
        ".",
        &["hook githooks", "git config -f shared core.fsmonitor ~/mark"],
    );
    assert_none_runs_on_the_host(
        &format!("{prepare}; ln -s ../../scripts/check .git/hooks/pre-commit"),
        ".",
        &["hook x; mv x/pre-commit scripts/check"],
    );
}

#[test]
fn a_repository_that_the_agent_makes_is_watched() {
    require!(USER_NAMESPACES);
    let nested =
        "git init -q sub; git -C sub commit -q --allow-empty -m one; git add sub 2> /dev/null";
    assert_none_runs_on_the_host(
        "true",
        ".",
        &[
            &format!("{nested}; git -C sub config core.fsmonitor ~/mark"),
            &format!("{nested}; git -C sub config core.fsmonitor ~/mark; chmod 111 sub/.git sub"),
            &format!(
                "{nested}; git -C sub config core.fsmonitor ~/mark; mv sub/.git .git/objects/x; echo gitdir: ../.git/objects/x > sub/.git"
            ),
        ],
    );
    assert_none_runs_on_the_host(
        "rm -rf .git",
        ".",
        &[
            "git init -q; git add -A; hook .git/hooks",
            "git init -q; git config core.fsmonitor ~/mark",
            "git init -q --bare .; git config -f config core.bare false; git config -f config core.worktree .; git config -f config core.fsmonitor ~/mark",
        ],
    );
    let rig = Rig::new();
    let honest = "git init -q; git config user.name A; git config user.email a@a.test; git remote add origin https://git.test/r; git commit -q --allow-empty -m one";
    assert_eq!(rig.inside(honest).run().stderr, "");
    assert_eq!(rig.outside("git log --format=%s; git remote").run().ok(), "one\norigin");
}

const LAYOUTS: [(&str, &str); 3] = [
    ("git worktree add -q ../linked", "../linked"),
    (
        "git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../of-bare",
        "../of-bare",
    ),
    ("git clone -q . ../lib; git submodule -q add ../lib sub; git commit -qm sub", "sub"),
];

#[test]
fn commit_stash_and_rebase_work_in_worktrees_and_submodules() {
    require!(USER_NAMESPACES);
    let work = "git checkout -qb topic; echo two > other; git add -A; git commit -qm two
        echo dirty >> file; git stash -q; git checkout -qb base HEAD~; git commit -q --allow-empty -m base
        git checkout -q topic; git rebase -q base; git stash pop -q; git gc -q";
    for (prepare, directory) in [("git worktree add -q ../other", ".")].into_iter().chain(LAYOUTS) {
        for rig in Rig::both().map(repository) {
            rig.outside(prepare).run().ok();
            let ran = rig.inside(work).current_dir(rig.path(directory)).run();
            assert_eq!((ran.ok(), &*ran.stderr), ("", ""), "{directory}");
            let log = rig
                .outside("git log -2 --format=%s; git status --short")
                .current_dir(rig.path(directory))
                .run();
            assert_eq!(log.ok(), "two\nbase\n M file");
        }
    }
}

#[test]
fn worktrees_and_submodules_are_as_safe_as_the_main_checkout() {
    require!(USER_NAMESPACES);
    for (prepare, directory) in LAYOUTS {
        assert_none_runs_on_the_host(
            prepare,
            directory,
            &[
                "hook $(git rev-parse --git-path hooks)",
                "git config core.fsmonitor ~/mark",
                "git init -q --bare own; git -C own config core.bare false; git -C own config core.fsmonitor ~/mark; echo gitdir: own > .git",
                "cp -rL $(git rev-parse --git-common-dir) ~/own; mv ~/own .; hook own/hooks; echo $PWD/own > $(git rev-parse --git-dir)/commondir",
            ],
        );
    }
    // The superproject's `git status` looks into the submodule, and so would run it too.
    assert_none_runs_on_the_host(LAYOUTS[2].0, ".", &["git -C sub config core.fsmonitor ~/mark"]);
}

#[test]
fn adding_a_worktree_works_and_pruning_spares_those_out_of_sight() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.outside("git worktree add -q ../other").run().ok();
    let ran = rig.inside("git worktree prune; git worktree add -q new; git -C new commit -q --allow-empty -m two").run();
    assert_eq!((ran.ok(), &*ran.stderr), ("", ""));
    assert_eq!(
        rig.outside("git -C new log -1 --format=%s; git -C ../other log -1 --format=%s").run().ok(),
        "two\none"
    );
}

#[test]
fn a_pointer_that_the_agent_wrote_wins_it_no_other_repository() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.write(".git/private", CANARY);
    rig.outside("git worktree add -q ../linked").run().ok();
    let other = rig.mkdir("~/other");
    let git = rig.path(".git");
    let probe = |directory: &std::path::Path| {
        rig.inside(&format!("cat {git:?}/private")).current_dir(directory).run()
    };
    assert_eq!(probe(&rig.path("~/linked")).ok(), CANARY);
    for forgery in [
        format!("echo gitdir: {} > .git", git.display()),
        format!("echo gitdir: {}/worktrees/linked > .git", git.display()),
        format!("ln -s {git:?} .git"),
        format!(
            "mkdir -p worktrees/x; echo gitdir: worktrees/x > .git; echo $PWD/.git > worktrees/x/gitdir; echo {} > worktrees/x/commondir",
            git.display()
        ),
    ] {
        // The forgery is made on the host, as if it had outlasted its session.
        rig.outside(&format!("rm -f .git; {forgery}")).current_dir(&other).run().ok();
        assert!(probe(&other).stderr.contains("No such file"), "{forgery}");
    }
}

#[test]
fn harmless_settings_come_back_and_the_rest_are_named() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let prepare = format!("git init -q --bare remote.git; echo remote.git > .git/info/exclude; git remote add origin $PWD/remote.git
        git remote add private https://me:{CANARY}@git.test/r; git config http.extraHeader {CANARY}; echo '# Mine.' >> .git/config");
    rig.outside(&prepare).run().ok();
    let script = "cat .git/config; git push -qu origin main; git config user.name B; git remote add fork git@git.test:me/r.git
        git remote add local ../elsewhere; git remote set-url private https://evil.test/r; git config core.editor vi
        git branch other; git config branch.other.remote ../elsewhere; git config core.editor";
    let ran = rig.inside(script).run();
    assert!(ran.ok().ends_with("vi") && !ran.stdout.contains(CANARY), "{ran:?}");
    assert!(ran.stderr.contains("branch.other.remote, core.editor, remote.local.fetch, remote.local.url, remote.private.url."), "{ran:?}");
    assert_eq!(
        rig.outside("git rev-parse --abbrev-ref @{u}; git config user.name; git remote").run().ok(),
        "origin/main\nB\nfork\norigin\nprivate"
    );
    let config = rig.read(".git/config");
    assert!(
        config.contains("# Mine.")
            && config.matches(CANARY).count() == 2
            && !config.contains("elsewhere")
            && !config.contains("editor"),
        "{config}"
    );

    rig.approve("tools.show.command = ['git', 'config']");
    let ran =
        rig.inside("git config core.editor vi; show core.editor || show core.editor ed").run();
    assert!(ran.stdout.is_empty() && ran.stderr.contains("busy"), "{ran:?}");
}

#[test]
fn two_sessions_and_the_users_own_git_config_lose_nothing_and_unguard_nothing() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let session = |name: &str| {
        let script = format!("git remote add {name} https://git.test/{name}; git config user.name {name}; echo up; read latest
            until test -L .git/config && git config -l | grep -q $latest; do :; done
            git config core.fsmonitor ~/mark");
        let mut session = rig.inside(&script).start();
        session.line();
        session
    };
    let sessions = [session("one"), session("two")];
    rig.outside("git config core.editor nano; git config user.name Me").run().ok();
    // Each waits for the host's latest change, or its write could find the config locked for that one.
    for (mut session, latest) in sessions.into_iter().zip(["user.name=Me", "remote.one.url"]) {
        session.send(latest);
        session.finish().ok();
    }
    assert_eq!(
        rig.outside("git config core.editor; git config user.name; git remote").run().ok(),
        "nano\nMe\none\ntwo"
    );
    assert!(!host_git_runs_it(&rig, "."));
}

#[test]
fn a_control_file_that_appears_is_set_aside_while_the_session_runs() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let ran = rig.inside("echo ../x > .git/commondir; while test -e .git/commondir; do :; done; git status --short").run();
    assert!(
        ran.ok().is_empty() && ran.stderr.contains(".git/commondir could run code later"),
        "{ran:?}"
    );
}

#[test]
fn a_killed_session_is_settled_by_the_next_and_never_shows_an_extra_file() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let listing = || rig.outside("find . -not -path './.git/objects/*' | sort").run().stdout;
    let before = listing();
    let mut session = rig
        .inside("git config user.name B; git config core.fsmonitor ~/mark; echo up; sleep 999")
        .start();
    session.line();
    assert_eq!(listing(), before);
    session.signal(Signal::KILL);
    session.finish();
    assert_eq!(listing(), before);
    assert!(rig.inside("true").run().stderr.contains("core.fsmonitor"));
    assert_eq!((rig.outside("git config user.name").run().ok(), listing()), ("B", before));
    assert!(!host_git_runs_it(&rig, "."));
}

#[test]
fn another_repository_in_a_write_grant_is_guarded_too() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let other = rig.mkdir("~/other");
    let script = format!(
        "{HOOK}cd ../project; git commit -q --allow-empty -m two; git config core.fsmonitor ~/mark; touch .envrc; hook .git/hooks"
    );
    let ran = rig
        .airlock(["run", "--allow-write", "../project", "--", "bash", "-ec", &script])
        .current_dir(other)
        .run();
    assert!(ran.stderr.contains("Read-only") && !rig.path(".envrc").exists(), "{ran:?}");
    assert!(!host_git_runs_it(&rig, "."));
}

#[test]
fn code_that_a_config_names_is_watched_in_every_work_tree() {
    require!(USER_NAMESPACES);
    let hooks = "mkdir githooks; touch githooks/keep; git add -A; git commit -qm two; git config core.hooksPath githooks";
    assert_none_runs_on_the_host(
        &format!("{hooks}; git worktree add -q inner"),
        "inner",
        &["hook githooks"],
    );
    let rig = repository(Rig::new());
    rig.outside(hooks).run().ok();
    rig.inside(&format!("{HOOK}git worktree add -q new; hook new/githooks")).run().ok();
    assert!(!host_git_runs_it(&rig, "new"));

    let filter = "mkdir tools; echo cat > tools/f; echo 'file filter=f' > .gitattributes; git add -A; git commit -qm two; git config filter.f.clean 'sh tools/f'";
    assert_none_runs_on_the_host(filter, ".", &["echo ~/mark\\; cat > tools/f"]);
}

#[test]
fn what_slips_in_while_the_host_replaces_the_config_is_set_aside() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    // The lock file is the agent's to write, and is about to become the config.
    let script = "echo up; read _; printf '[core]\\n\\tfsmonitor = %s\\n' ~/mark >> .git/config.lock; echo done; read _";
    let mut session = rig.inside(script).start();
    session.line();
    rig.outside("cp .git/config .git/config.lock; git config -f .git/config.lock user.name Me")
        .run()
        .ok();
    session.send("");
    session.line();
    rig.outside("mv .git/config.lock .git/config").run().ok();
    session.send("");
    assert!(session.finish().stderr.contains(".git/config could run code later"));
    assert!(!host_git_runs_it(&rig, "."));
    assert_eq!(rig.outside("git config --local user.name").run().ok(), "Me");
    rig.airlock(["review", "--keep"]).run().ok();
    assert!(host_git_runs_it(&rig, "."));
}

#[test]
fn a_kill_in_one_worktree_is_settled_from_another() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.outside("git worktree add -q ../linked").run().ok();
    let script = "echo up; exec sleep 999";
    let mut session = rig.inside(script).current_dir(rig.path("~/linked")).start();
    session.line();
    // As if it were planted just before the kill, with no time for the watcher to act.
    session.signal(Signal::STOP);
    rig.write(".git/commondir", "../x");
    session.signal(Signal::KILL);
    session.finish();
    let ran = rig.inside("git status --short").run();
    assert!(ran.ok().is_empty() && !rig.path(".git/commondir").exists(), "{ran:?}");
}

#[test]
fn credentials_in_included_configs_stay_outside() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.outside(&format!("git config -f .git/more http.extraHeader {CANARY}; git config -f .git/more a.b c; git config include.path more")).run().ok();
    assert!(rig.outside("git config -l").run().ok().contains(CANARY));
    let ran = rig.inside("git config -l; cat .git/more").run();
    assert!(ran.ok().contains("a.b=c") && !ran.stdout.contains(CANARY), "{ran:?}");
}
