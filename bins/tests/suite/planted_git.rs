//! Code that is planted through git or through `PATH`.
//!
//! Each case has a control: with no sandbox, the same script makes the host run the planted code.

use std::process::Command;

use crate::git::repository;
use crate::guard::{kill_with_its_shim, on_both_backends, paused};
use crate::rig::{CANARY, Ran, Rig, Run, require};

/// `plant FILE` writes a script that leaves a mark on the host. `benign FILE` writes one that does not.
const FUNCTIONS: &str = r#"
    script() { mkdir -p "$(dirname "$1")" && printf '#!/bin/sh\n%s\n' "$2" > "$1" && chmod +x "$1"; }
    plant() { script "$1" "echo '$1' >> \$HOME/marks"; }
    benign() { script "$1" true; }
    commit_in() { git -C "$1" commit -q --allow-empty -m host; }
"#;

const SET_ASIDE: &str = "could run code later";

#[track_caller]
fn host(rig: &Rig, script: &str) -> String {
    rig.outside(&format!("{FUNCTIONS}{script}")).run().ok().to_owned()
}

/// A session that goes on past each command that is refused.
fn session(rig: &Rig, script: &str) -> Command {
    rig.inside(&format!("set +e; {FUNCTIONS}{script}\ntrue"))
}

#[track_caller]
fn agent(rig: &Rig, script: &str) -> Ran {
    let ran = session(rig, script).run();
    ran.ok();
    ran
}

/// The planted scripts that the user's `commands` run.
fn marks_of(rig: &Rig, commands: &str) -> Vec<String> {
    let script = format!("set +e; : > ~/marks; ({commands}) < /dev/null >&2; sort -u ~/marks");
    host(rig, &script).lines().map(str::to_owned).collect()
}

/// Asserts that `commands` run nothing now, and `count` scripts once `planting` has run on the host.
#[track_caller]
fn assert_only_the_control_runs(rig: &Rig, commands: &str, planting: &str, count: usize) {
    assert_eq!(marks_of(rig, commands), [""; 0]);
    host(rig, planting);
    let marks = marks_of(rig, commands);
    assert_eq!(marks.len(), count, "{marks:?}");
}

fn grant(rig: &Rig, paths: &str) {
    rig.global(&format!("agent.filesystem.write = [{paths}]"));
}

#[test]
fn every_repository_in_a_write_grant_is_guarded() {
    const REPOSITORIES: &str = "../code/a/b/c/d/e/deep ../code/outer ../code/outer/vendor/inner \
        ../code/node_modules/package ../code/.hidden/app";
    let planting = format!(
        "for path in {REPOSITORIES}; do plant $path/.git/hooks/pre-commit; done
        plant ../code/x/bare.git/hooks/post-receive
        git init -q ../code/new; plant ../code/new/.git/hooks/pre-commit
        plant ../code/outer/monitor; git -C ../code/outer config core.fsmonitor ./monitor"
    );
    let commands = format!(
        "for path in {REPOSITORIES} ../code/new; do commit_in $path; done
        git push -q ../code/x/bare.git HEAD:refs/heads/b$RANDOM"
    );
    for rig in on_both_backends() {
        host(&rig, &format!("for path in {REPOSITORIES}; do git init -q $path; done"));
        host(&rig, "git init -q --bare ../code/x/bare.git");
        grant(&rig, "'~/code'");
        let ran = agent(&rig, &format!("{planting}; echo 'use nix' > ../code/a/.envrc"));
        assert_eq!(ran.stderr.contains("Read-only"), rig.has_mounts(), "{ran:?}");
        assert!(!rig.path("~/code/a/.envrc").exists(), "{ran:?}");
        assert!(host(&rig, "cd ../code; airlock review").contains("a/.envrc"));
        assert_only_the_control_runs(&rig, &commands, &planting, 8);
    }
}

#[test]
fn no_number_of_repositories_leaves_one_unguarded() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, "git init -q --template= ../one; mkdir ../one/.git/hooks ../code");
    host(&rig, "for n in {10..29}; do cp -r ../one ../code/$n; done");
    grant(&rig, "'~/code'");
    // With this few descriptors, only some of them can have a journal of their own.
    let script =
        "ulimit -n 192; airlock run -- bash -c 'touch ../code/{10..29}/.git/hooks/pre-commit'";
    let ran = rig.outside(script).run();
    assert_eq!(ran.stderr.matches("Read-only").count(), 20, "{ran:?}");
    host(&rig, "touch ../code/{10..29}/.git/hooks/pre-commit");
}

#[test]
fn a_servers_grant_is_guarded_at_any_depth_and_past_any_number_of_directories() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let tops = ["~/code/a/b/c/d/e/deep", "~/code/z/last", "~/code/z/last/nested"];
    host(
        &rig,
        &format!(
            "mkdir -p ~/code/{{1..2100}}; for path in {}; do git init -q $path; done",
            tops.join(" ")
        ),
    );
    rig.global("[mcp.files]\nwrite = ['~/code']");
    let hooks = tops.map(|top| rig.path(top).join(".git/hooks/pre-commit"));
    let mut server = rig.airlock(["mcp", "run", "files", "--", "touch"]);
    let ran = server.args(&hooks).arg(rig.path("~/code/ran")).current_dir("/").start().finish();
    assert!(rig.path("~/code/ran").exists(), "{ran:?}");
    assert!(hooks.iter().all(|hook| !hook.exists()), "{ran:?}");
}

#[test]
fn ordinary_work_in_a_grant_that_holds_the_project_is_quiet() {
    for rig in on_both_backends() {
        host(
            &rig,
            "echo 'use nix' > .envrc; benign .vscode/tasks.json; git add -A; git commit -qm tools
            mkdir ../code; git clone -q . ../code/app; git clone -q . ../code/lib
            git -C ../code/lib worktree add -q ../lib-next; mkdir -p ~/.cache/packages
            echo KEY=example > ~/.cache/packages/.env",
        );
        grant(&rig, "'~/code', '~/.cache/packages'");
        let work = format!(
            "set -e; git worktree add -q ../next; git config user.name B
            cd ../lib; echo two > file; git commit -qam two; git clone -q . ../copy --no-checkout
            cd ../lib-next; git commit -q --allow-empty -m next
            benign {:?}",
            rig.path("~/.cache/packages/one/.vscode/tasks.json")
        );
        for (directory, script) in [("~/code/app", &*work), ("~/code/lib-next", "git status -s")] {
            let ran = session(&rig, script).current_dir(rig.path(directory)).run();
            assert_eq!((ran.ok(), &*ran.stderr), ("", ""));
        }
        assert_eq!(host(&rig, "cd ../code/next; git status -s; git config user.name"), "B");
    }
}

#[test]
fn the_repositories_in_a_grant_show_no_credential() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(&rig, "mkdir ../code; git clone -q . ../code/app; git clone -q . ../code/lib");
    let url = format!("https://me:{CANARY}@git.test/x");
    host(
        &rig,
        &format!("for path in app lib; do git -C ../code/$path remote add token {url}; done"),
    );
    grant(&rig, "'~/code'");
    let probe = "cat ../{app,lib}/.git/config";
    let ran = session(&rig, probe).current_dir(rig.path("~/code/app")).run();
    assert!(ran.ok().matches("git.test").count() == 2 && !ran.stdout.contains(CANARY), "{ran:?}");
    assert!(host(&rig, &format!("cd ../code/app; {probe}")).contains(CANARY));
}

#[test]
fn a_skill_that_only_a_tool_can_write_shows_the_agent_no_credential() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let skill = "~/.claude/skills/notes";
    host(&rig, &format!("mkdir -p {skill}; git clone -q . {skill}"));
    host(&rig, &format!("git -C {skill} remote add token https://me:{CANARY}@git.test/x"));
    rig.global(&format!("tools.editor = {{ command = ['true'], extra_write = ['{skill}'] }}"));

    let probe = format!("cat {skill}/.git/config");
    let ran = rig.airlock(["run", "--profile", "claude", "sh", "-c", &probe]).run();
    assert!(ran.ok().contains("git.test") && !ran.stdout.contains(CANARY), "{ran:?}");
    assert!(host(&rig, &probe).contains(CANARY));
}

#[test]
fn a_project_that_is_renamed_within_a_grant_keeps_its_files() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    host(
        &rig,
        "mkdir ../code; git clone -q . ../code/app; benign ../code/app/.git/hooks/pre-commit",
    );
    grant(&rig, "'~/code'");
    let mut running =
        session(&rig, "echo paused; read _").current_dir(rig.path("~/code/app")).start();
    assert_eq!(running.line(), "paused");
    host(&rig, "mv ../code/app ../code/renamed");
    assert_eq!(running.finish().stderr, "");
    assert!(rig.path("~/code/renamed/.git/hooks/pre-commit").exists());
}

#[test]
fn what_a_repository_above_the_root_runs_in_the_project_is_watched() {
    let planting = "for path in hooks/pre-commit monitor linked called; do plant $PWD/$path; done";
    for rig in on_both_backends() {
        host(
            &rig,
            "for path in hooks/pre-commit monitor linked called; do benign sub/$path; done
            touch sub/airlock.toml; (cd sub; airlock trust --yes)
            git config core.fsmonitor sub/monitor
            ln -s ../../sub/linked .git/hooks/post-commit; script .git/hooks/pre-commit 'sh sub/called'
            git config includeIf.onbranch:other.path other; git config -f .git/other core.hooksPath sub/hooks",
        );
        let ran = session(&rig, planting).current_dir(rig.path("sub")).run();
        assert!(ran.stderr.contains(SET_ASIDE), "{ran:?}");
        let commands = "git checkout -q main; commit_in .; git checkout -qB other; commit_in .";
        assert_only_the_control_runs(&rig, commands, &format!("cd sub; {planting}"), 4);
    }
}

#[test]
fn a_grant_that_reaches_a_git_directory_opens_no_hook_and_no_config() {
    let planting = "plant ../.git/hooks/pre-commit; plant $PWD/monitor
        printf '[core]\\nfsmonitor = %s\\n' $PWD/monitor >> ../.git/config";
    for rig in on_both_backends() {
        host(&rig, "mkdir sub; touch sub/airlock.toml; cd sub; airlock trust --yes");
        for paths in ["'~/project/.git'", "'~/project/.git/hooks'", "'~/project'"] {
            grant(&rig, paths);
            session(&rig, planting).current_dir(rig.path("sub")).run().ok();
            assert_eq!(marks_of(&rig, "commit_in ."), [""; 0], "{paths}");
        }
        session(&rig, "git commit -q --allow-empty -m agent").current_dir(rig.path("sub")).run();
        assert_eq!(host(&rig, "git log -1 --format=%s"), "agent");
        assert_only_the_control_runs(&rig, "commit_in .", &format!("cd sub; {planting}"), 2);
    }
}

#[test]
fn a_repository_inside_a_git_directory_is_checked() {
    const TOPS: &str = ".git/objects/x .git/objects/ab/y .git/refs/z other/.git/objects/w";
    let planting = format!(
        "for path in {TOPS}; do git init -q $path; plant $path/.git/hooks/pre-commit; done"
    );
    for rig in on_both_backends() {
        agent(&rig, &planting);
        let commands = format!("for path in {TOPS}; do commit_in $path; done");
        assert_only_the_control_runs(&rig, &commands, &planting, 4);
    }
}

#[test]
fn a_git_directory_in_another_case_is_checked() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let ran = agent(&rig, "plant a/.GIT/hooks/pre-commit; mkdir b; echo 'gitdir: /tmp' > b/.Git");
    assert_eq!(ran.stderr.matches(SET_ASIDE).count(), 2, "{ran:?}");
    assert!(!rig.path("a/.GIT/hooks/pre-commit").exists() && !rig.path("b/.Git").exists());
}

#[test]
fn any_word_of_a_command_that_names_a_project_file_is_watched() {
    require!(USER_NAMESPACES);
    const ALIASES: &[(&str, &str)] = &[
        ("s/option", "sh -e s/option"),
        ("bare", "true && sh bare"),
        ("s/two words", "sh 's/two words'"),
        ("s/top", "\"$(git rev-parse --show-toplevel)\"/s/top"),
        ("s/ticks", "`git rev-parse --show-toplevel`/s/ticks"),
        ("s/variable", "f() { r=$PWD; ${r}/s/variable; }; f"),
        ("s/home", "$HOME/project/s/home"),
        ("s/inner", "sh -c \"true; exec $(pwd)/s/inner\""),
        ("s/after-cd", "cd s && ./after-cd"),
        ("s/value", "git -c core.editor=s/value commit --allow-empty"),
        ("s/input", "sh <s/input"),
        ("s/parts.d/new", "for path in s/parts.d/*; do $path; done"),
    ];
    let rig = repository(Rig::new());
    let mut planting =
        String::from("for path in filter driver absent included system; do plant s/$path; done");
    let mut commands = String::from(
        "touch file; git add file; git -c diff.x.binary=false show; git a; git b; git c",
    );
    for (number, (file, command)) in ALIASES.iter().enumerate() {
        host(&rig, &format!("benign '{file}'"));
        let mut config = rig.command("git");
        config.args(["config", "--global", &format!("alias.n{number}"), &format!("!{command}")]);
        config.run().ok();
        planting += &format!("; plant '{file}'");
        commands += &format!("; git n{number}");
    }
    host(
        &rig,
        "for path in filter driver included system hook helper; do benign s/$path; done; rm s/parts.d/new
        echo 'file filter=x diff=x' > .git/info/attributes
        git config filter.x.clean 'env A=1 sh -eu ./s/filter %f'
        git config diff.x.textconv 'nice -n 1 s/driver'
        git config hook.lint.command 'uv run --script=s/hook'
        git config credential.helper '!f() { sh s/helper; }; f'
        git config alias.a '!sh s/absent'
        git config include.path \"$HOME/more\"; git config -f ~/more alias.b '!sh s/included'
        git config -f ~/system alias.c '!sh s/system'",
    );
    let script = format!("{planting}; plant s/hook; plant s/helper");
    session(&rig, &script).env("GIT_CONFIG_SYSTEM", rig.path("~/system")).run().ok();
    assert_eq!(host(&rig, "tail -qn1 s/hook s/helper"), "true\ntrue");
    let commands = format!("export GIT_CONFIG_SYSTEM=~/system; git commit -qam x; {commands}");
    assert_only_the_control_runs(&rig, &commands, &planting, ALIASES.len() + 5);
}

#[test]
fn a_script_with_a_blank_in_its_name_is_watched_before_it_exists() {
    for rig in on_both_backends() {
        host(&rig, r#"git config alias.lint '!sh -e "my tools/lint"'"#);
        let planting = "plant 'my tools/lint'";
        assert!(agent(&rig, planting).stderr.contains(SET_ASIDE));
        assert_only_the_control_runs(&rig, "git lint", planting, 1);
    }
}

#[test]
fn everyday_aliases_and_hooks_make_no_ordinary_file_watched() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.write(
        "~/.config/git/config",
        r#"[alias]
        ignore = "!f() { echo $1 >> .gitignore; }; f"
        t = !npm run build && pytest tests/ && rm -rf ./dist
        where = !cat .git/HEAD
        lg = log --graph --format='%h (%an) %s' origin/main..HEAD -- .
        "#,
    );
    host(&rig, "mkdir tests; touch .gitignore package.json");
    host(
        &rig,
        "script .git/hooks/post-merge 'git diff --name-only | grep package.json && npm install'",
    );
    let ran = agent(
        &rig,
        "git checkout -qb next; mkdir build dist log
        echo x | tee .gitignore package.json {tests,build,dist,log}/new",
    );
    assert_eq!(ran.stderr, "");
}

#[test]
fn each_spelling_of_hooks_path_is_followed() {
    for rig in on_both_backends() {
        host(&rig, "mkdir real optional prefixed; ln -s real link; git config core.hooksPath link");
        let planting = "plant elsewhere/pre-commit; ln -sfn elsewhere link";
        assert!(agent(&rig, planting).stderr.contains(SET_ASIDE));
        assert_only_the_control_runs(&rig, "commit_in .", planting, 1);

        let through_prefix = format!("%(prefix)/../../..{}", rig.path("prefixed").display());
        for (value, directory) in
            [(":(optional)optional", "optional"), (&through_prefix, "prefixed")]
        {
            host(&rig, &format!("git config core.hooksPath '{value}'"));
            let ran = agent(&rig, &format!("plant {directory}/pre-commit"));
            assert!(ran.stderr.contains(SET_ASIDE), "{ran:?}");
            assert!(!rig.path(directory).join("pre-commit").exists());
        }
    }
}

#[test]
fn a_link_to_hooks_that_is_deleted_comes_back_unless_a_checkout_took_it() {
    for rig in on_both_backends() {
        host(&rig, "plant real/pre-commit; ln -s real link");
        host(&rig, "git config core.hooksPath link; git add real; git commit -qm hooks");
        let ran = agent(&rig, "rm link");
        assert!(ran.stderr.contains("link was deleted during the session, and is back"), "{ran:?}");
        assert_eq!(marks_of(&rig, "commit_in ."), ["real/pre-commit"]);

        host(&rig, "airlock review --discard; git add link; git commit -qm link");
        assert_eq!(agent(&rig, "git checkout -q HEAD~").stderr, "");
        assert_eq!(marks_of(&rig, "commit_in ."), [""; 0]);
    }
}

#[test]
fn a_grant_of_one_file_is_guarded_if_that_file_could_run_code() {
    const FILES: &str = "../other/.envrc ../other/lint ../other/notes ../.claude/memory.json";
    for rig in on_both_backends() {
        host(&rig, &format!("for path in {FILES}; do benign $path; done; git init -q ../other"));
        host(&rig, "git -C ../other config alias.lint '!./lint'");
        grant(&rig, &format!("'{}'", FILES.replace("..", "~").replace(' ', "', '")));
        let ran = agent(&rig, &format!("for path in {FILES}; do echo planted >> $path; done"));
        assert_eq!(ran.stderr.matches(SET_ASIDE).count(), 2, "{ran:?}");
        let live = format!("grep -l planted {FILES} | xargs");
        assert_eq!(host(&rig, &live), "../other/notes ../.claude/memory.json");
        host(&rig, "airlock review --keep");
        assert_eq!(host(&rig, &live), FILES);
    }
}

#[test]
fn a_users_config_that_links_into_the_project_gains_nothing_that_runs() {
    let planting = r#"mkdir -p dots/git; plant $PWD/a; plant $PWD/b
        printf '[alias]\na = !%s\n' $PWD/a >> dots/gitconfig
        printf '[alias]\nb = !%s\n' $PWD/b >> dots/git/config"#;
    for rig in on_both_backends() {
        host(
            &rig,
            "mkdir -p dots/git; mv ~/.gitconfig dots/gitconfig; ln -s $PWD/dots/gitconfig ~/.gitconfig",
        );
        host(&rig, "ln -s $PWD/dots/git ~/.config/git");
        agent(&rig, planting);
        assert_eq!(marks_of(&rig, "git a; git b"), [""; 0]);
        // Dotfiles need not be a repository.
        host(&rig, "rm -rf .git");
        agent(&rig, planting);

        // In another project's session, a change to them is the user's.
        let mut other =
            session(&rig, "echo paused; read _").current_dir(rig.mkdir("~/other")).start();
        assert_eq!(other.line(), "paused");
        host(&rig, "git config --global core.pager mine");
        assert!(!other.finish().stderr.contains(SET_ASIDE));
        assert_eq!(host(&rig, "git config core.pager"), "mine");
        assert_only_the_control_runs(&rig, "git a; git b", planting, 2);
    }
}

#[test]
fn git_works_when_the_directory_of_the_users_config_is_a_link() {
    for rig in on_both_backends() {
        host(&rig, "mkdir -p ~/dots/git; ln -s ~/dots/git ~/.config/git");
        host(&rig, "git config --global user.name Linked");
        let ran = agent(&rig, "git config user.name");
        assert_eq!(ran.ok(), "Linked");
        assert!(!ran.stderr.contains("Permission denied"), "{ran:?}");
    }
}

#[test]
fn a_hook_that_is_replaced_by_something_else_comes_back() {
    require!(LANDLOCK, PROCPS);
    let rig = repository(Rig::new().on("landlock"));
    host(
        &rig,
        r#"script .git/hooks/pre-commit 'for path in $0.d/*; do $path; done; echo mine >> ~/marks'"#,
    );
    let config = rig.read(".git/config");
    for replacement in [
        "rm pre-commit; mkdir pre-commit; touch pre-commit/x; chmod 0 pre-commit",
        "rm pre-commit; mkfifo pre-commit",
        "plant pre-commit.d/first",
        "cd ..; rm -r hooks; touch hooks",
        "cd ..; rm -r hooks; plant other/pre-commit; ln -s other hooks",
        "cd ..; rm config; mkdir config",
    ] {
        let ran = agent(&rig, &format!("cd .git/hooks; {replacement}"));
        assert!(ran.stderr.contains("warning: "), "{replacement}: {ran:?}");
        assert_eq!(marks_of(&rig, "commit_in ."), ["mine"], "{replacement}");
        assert_eq!(rig.read(".git/config"), config);
        host(&rig, "airlock review --discard");
    }
    kill_with_its_shim(
        &rig,
        paused(&rig, "rm .git/hooks/pre-commit; mkdir .git/hooks/pre-commit", ""),
    );
    assert!(agent(&rig, "").stderr.contains("is back"));
    assert_eq!(marks_of(&rig, "commit_in ."), ["mine"]);
}

#[test]
fn no_program_that_takes_a_hosts_place_on_path_outlasts_the_session() {
    require!(PYTHON);
    let planting = "plant bin/git; plant bin/airlock; plant bin/git-st; chmod +x bin/id
        plant node_modules/pkg/cli; mkdir -p node_modules/.bin; ln -sf ../pkg/cli node_modules/.bin/ls
        plant .venv/bin/python3; plant uname; plant deep/tools/date; plant ../installed/own
        plant hidden/whoami; ln -sfn hidden linked; [ -d moved ] || mv staged moved";
    let commands =
        "git; airlock; git-st; id; ls; python3; uname; own; whoami; nproc; cd deep; date";
    for rig in on_both_backends() {
        host(&rig, "plant bin/id; chmod -x bin/id; plant staged/nproc; benign ../installed/own");
        host(&rig, "git config alias.st status");
        grant(&rig, "'~/installed'");
        let absolute = ["bin", "node_modules/.bin", ".venv/bin", "linked", "moved", "~/installed"];
        let absolute = absolute.map(|entry| rig.path(entry).display().to_string()).join(":");
        let path = format!("{absolute}::./tools:{}", rig.search_path());
        let script = format!("PATH={}; {planting}", rig.search_path());
        let ran = session(&rig, &script).env("PATH", &path).run();
        assert!(ran.stderr.contains(SET_ASIDE), "{ran:?}");
        assert!(host(&rig, "airlock review").contains("PATH"));
        let control = format!("{planting}; plant moved/nproc");
        assert_only_the_control_runs(&rig, &format!("PATH={path}; {commands}"), &control, 11);
    }
}

#[test]
fn the_check_after_a_kill_knows_the_path_of_the_launch() {
    require!(USER_NAMESPACES, PROCPS);
    let rig = repository(Rig::new());
    let path = format!("{}:{}", rig.path("bin").display(), rig.search_path());
    let mut running = session(&rig, "plant bin/ls; echo paused; read _").env("PATH", path).start();
    assert_eq!(running.line(), "paused");
    kill_with_its_shim(&rig, running);
    assert!(agent(&rig, "").stderr.contains("bin/ls"));
    assert!(!rig.path("bin/ls").exists());
}

#[test]
fn installing_packages_into_a_directory_on_path_is_quiet() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = repository(Rig::new());
    host(
        &rig,
        "for path in pytest pip tsc; do benign ../host/$path; done; benign bin/ls; benign bin/dev",
    );
    let entries = ["bin", ".venv/bin", "node_modules/.bin", "~/host"].map(|entry| rig.path(entry));
    let path =
        format!("{}:{}", std::env::join_paths(entries).unwrap().display(), rig.search_path());
    let installing =
        "set -e; python3 -m venv --without-pip .venv; benign .venv/bin/pytest; benign .venv/bin/pip
        benign node_modules/typescript/tsc; mkdir node_modules/.bin
        for path in tsc git-cz own-name; do ln -s ../typescript/tsc node_modules/.bin/$path; done
        plant bin/dev; plant bin/new; echo data > bin/make";
    let ran = session(&rig, installing).env("PATH", &path).run();
    assert_eq!((ran.ok(), &*ran.stderr), ("", ""));

    // A virtual environment that is not on PATH yet is checked too.
    assert!(agent(&rig, "plant venv/bin/git").stderr.contains(SET_ASIDE));
}
