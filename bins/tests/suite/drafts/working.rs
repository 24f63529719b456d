//! What an agent finds in a draft, and what it cannot reach from there.

use super::*;
use crate::guard::{kill, resume};
use crate::rig::{CANARY, require};
use crate::tools::with_shell;

#[test]
fn a_draft_is_the_whole_project_and_the_hosts_tree_is_not_touched() {
    for rig in on_both_backends() {
        let prepare =
            "put src/a old; put .gitignore 'node_modules\\n*.log'; commit; git branch topic
            put node_modules/left/index.js installed; put run.log ignored; echo edited >> file";
        host(&rig, prepare);
        let before = listing(&rig);
        let work = "cat node_modules/left/index.js run.log; git status -s; git rev-parse -q --verify topic > /dev/null
            git mv src lib; commit moved; echo changed > node_modules/left/index.js; git gc -q --prune=now; git fsck";
        assert_eq!(in_draft(&rig, "one", work), "installed\nignored\n M file");
        assert_eq!(in_draft(&rig, "one", "ls lib; git log -1 --format=%s"), "a\nmoved");
        in_draft(&rig, "one", "find . -mindepth 1 -delete 2> /dev/null || true");
        assert_same(&before, &listing(&rig), "after three sessions in a draft");
    }
}

#[test]
fn it_is_at_the_projects_path_or_says_that_it_is_not() {
    for rig in on_both_backends() {
        let directory = rig.mkdir("src");
        let script = format!("pwd; echo draft > {}/new || true", directory.display());
        let ran = session(&rig, "one", &script).current_dir(&directory).run();
        if rig.has_mounts() {
            assert_eq!((ran.ok(), &*ran.stderr), (directory.to_str().unwrap(), ""));
        } else {
            let own_path = json(&rig, "draft list --json")["drafts"][0]["path"].clone();
            let own_path = own_path.as_str().unwrap();
            assert_eq!(ran.ok(), format!("{own_path}/src"));
            assert!(ran.stderr.contains(own_path), "{ran:?}");
        }
        assert!(!rig.path("src/new").exists());
    }
}

#[test]
fn several_run_at_once_and_none_sees_another() {
    for rig in on_both_backends() {
        let names = ["first", "second", "third"];
        let start = |name| {
            paused(&rig, name, &format!("echo {name} > file; git commit -qam {name}"), "cat file")
        };
        let running = names.map(start);
        host(&rig, "echo mine > file; commit");
        assert_eq!(draft_names(&rig), names);
        apply(&rig, "first").refused("draft-conflict");
        rig.airlock(["draft", "discard", "first", "--yes"]).run().refused("draft-conflict");

        let other = json(&rig, "draft list --json")["drafts"][0]["path"].clone();
        rig.outside(&format!("cat {other}/file")).run().ok();
        assert_eq!(session(&rig, "four", &format!("cat {other}/file")).run().status, Some(1));
        for (session, name) in running.into_iter().zip(names) {
            assert_eq!(resume(session).ok(), name);
        }
        assert_eq!(rig.read("file"), "mine\n");
    }
}

#[test]
fn a_tool_works_in_the_draft_too_and_why_answers_for_it() {
    for rig in on_both_backends() {
        with_shell(&rig, "");
        let script = "echo agent > file; sh2 'cat file; echo tool > new'; cat new; airlock why file | head -1";
        let shown = in_draft(&rig, "one", script);
        assert!(shown.starts_with("agent\ntool\n") && shown.contains("writ"), "{shown}");
        assert_eq!(host(&rig, "cat file; test ! -e new"), "one");
    }
}

#[test]
fn what_is_hidden_in_the_project_is_hidden_in_a_draft_and_stays_after_it() {
    require!(USER_NAMESPACES);
    let rig = Rig::lived_in().with_project_secrets();
    rig.write("private/key", CANARY);
    rig.approve("agent.filesystem.hide = ['private']");
    let search =
        "grep -rlsa $(printf canary-%s 7f3a91) . $(ls -d /.airlock/objects 2> /dev/null) || true";
    let secrets = host(&rig, search);
    assert!(secrets.lines().count() > 4, "{secrets}");

    let script = format!("mv services moved || true; echo new > new; {search}");
    assert_eq!(in_draft(&rig, "one", &script), "");
    assert_eq!(in_draft(&rig, "one", &format!("mv moved services || true; {search}")), "");
    assert_eq!(changes(&rig, "draft diff one --json"), ["added new"]);
    apply(&rig, "one").ok();
    assert_eq!(host(&rig, search), secrets);
}

#[test]
fn commits_work_in_each_kind_of_repository() {
    require!(GIT_REFTABLE);
    let kinds = [
        "git worktree add -q ../other",
        "echo two > file; commit; git clone -q --depth 1 file://$PWD ../other",
        "git init -q --ref-format=reftable --object-format=sha256 ../other; cd ../other; touch file; commit",
        "git init -q ../other; touch ../other/file",
    ];
    for kind in kinds {
        for mut rig in on_both_backends() {
            host(&rig, kind);
            let main = listing(&rig);
            let project = std::mem::replace(&mut rig.project, rig.home.join("other"));
            in_draft(&rig, "one", "mv file moved; commit moved; git fsck");
            let other = std::mem::replace(&mut rig.project, project);
            assert_same(&main, &listing(&rig), kind);

            rig.project = other;
            apply(&rig, "one").ok();
            let look = "ls; git fsck 2> /dev/null; git log -1 --format=%s draft/one";
            assert_eq!(host(&rig, look), "moved\nmoved", "{kind}");
        }
    }
}

#[test]
fn a_commit_in_a_submodule_arrives_there() {
    for rig in on_both_backends() {
        host(&rig, "git clone -q . ~/library; git submodule -q add ~/library lib; commit");
        in_draft(&rig, "one", "cd lib; echo two > file; commit inner; cd ..; commit outer");
        assert_eq!(rig.read("lib/file"), "one\n");
        apply(&rig, "one").ok();
        let look = "cat lib/file; git log -1 --format=%s draft/one; git -C lib log -1 --format=%s draft/one";
        assert_eq!(host(&rig, look), "two\nouter\ninner");
    }
}

#[test]
fn a_draft_keeps_its_history_whatever_becomes_of_the_projects() {
    let losses = [
        "git commit -q --amend -m other; git reflog expire --expire=now --all; git gc -q --prune=now",
        "rm -rf .git/*; git init -q; commit other",
    ];
    for loss in losses {
        for rig in on_both_backends() {
            in_draft(&rig, "one", "true");
            in_draft(&rig, "two", "echo two > file; commit two");
            host(&rig, &format!("{loss}; airlock clean --yes"));
            assert_eq!(in_draft(&rig, "one", "git fsck > /dev/null; git log --format=%s"), "one");
            apply(&rig, "two").ok();
            assert_eq!(host(&rig, "git fsck; git log --format=%s draft/two"), "two\none");
        }
    }
}

#[test]
fn a_session_in_a_draft_can_be_killed_and_undone() {
    for rig in on_both_backends() {
        in_draft(&rig, "one", "echo good > file");
        rig.global("agent.checkpoint = true");
        kill(paused(&rig, "one", "rm file", ""));
        assert_eq!(changes(&rig, "draft diff one --json"), ["deleted file"]);
        host(&rig, "airlock undo --yes");
        assert_eq!(in_draft(&rig, "one", "cat file"), "good");
        assert_eq!(rig.read("file"), "one\n");
    }
}

#[test]
fn discard_asks_and_then_removes_all_of_it() {
    for rig in on_both_backends() {
        let outside = rig.write("~/outside/file", "mine");
        let script = format!(
            "ln -s {} link; put shut/in text; chmod 0 shut",
            outside.parent().unwrap().display()
        );
        in_draft(&rig, "one", &script);
        assert!(
            rig.airlock(["draft", "discard", "one"])
                .run()
                .refused("not-confirmed")
                .contains("has work")
        );
        host(&rig, "airlock draft discard one --yes; test -e ~/outside/file");
        assert_eq!(draft_names(&rig), [""; 0]);
        assert_eq!(in_draft(&rig, "one", "ls"), "file");
    }
}

#[test]
fn a_name_that_is_unknown_or_is_not_a_plain_word_is_refused() {
    let rig = Rig::new();
    for name in ["", "..", "a/b", ".hidden", "a b", "a.lock", &"a".repeat(300)] {
        session(&rig, name, "true").run().refused("usage");
    }
    in_draft(&rig, "fix-1.2_b", "true");
    for command in ["diff", "apply", "discard"] {
        rig.airlock(["draft", command, "other"]).run().refused("usage");
    }
}

#[test]
fn a_credential_in_an_installed_packages_repository_is_not_copied() {
    let rig = Rig::new();
    let prepare = format!(
        "put .venv/pyvenv.cfg 'home = /usr'
        for checkout in .venv/src/dep node_modules/dep; do
            git init -q $checkout; git -C $checkout remote add origin https://sam:{CANARY}@git.test/dep
        done"
    );
    host(&rig, &prepare);
    let search = "grep -rl $(printf canary-%s 7f3a91) . | wc -l; grep -rl git.test/dep . | wc -l";
    assert_eq!(host(&rig, search), "2\n2");
    assert_eq!(in_draft(&rig, "one", search), "0\n2");
}

#[test]
fn a_draft_follows_what_the_user_reveals_and_hides_later() {
    for rig in on_both_backends() {
        rig.write(".env", "KEY=old\n");
        assert_eq!(in_draft(&rig, "one", "cat .env"), "");
        rig.write(".env", "KEY=new\n");
        rig.approve("agent.filesystem.reveal = ['.env']");
        assert_eq!(in_draft(&rig, "one", "cat .env"), "KEY=new");
        assert_eq!(changes(&rig, "draft diff one --json"), [""; 0]);
        in_draft(&rig, "one", "echo MORE=1 >> .env");
        assert_eq!(changes(&rig, "draft diff one --json"), ["modified .env"]);

        assert_eq!(in_draft(&rig, "two", "cat .env"), "KEY=new");
        rig.approve("");
        session(&rig, "one", "cat .env").run().refused("draft-conflict");
        assert_eq!(in_draft(&rig, "two", "cat .env; echo KEY=agent > .env"), "");
        let ran = apply(&rig, "two");
        assert!(ran.status == Some(0) && ran.stderr.contains("stays in it: .env"), "{ran:?}");
        assert_eq!(rig.read(".env"), "KEY=new\n");
    }
}

#[test]
fn a_directory_with_a_hidden_file_can_be_moved_and_the_file_stays() {
    for rig in on_both_backends() {
        host(&rig, "put src/a text; commit; put src/.env KEY=mine");
        in_draft(&rig, "one", "git mv src lib");
        let ran = apply(&rig, "one");
        assert!(ran.status == Some(0) && ran.stderr.contains("yours stay: src/.env"), "{ran:?}");
        assert_eq!(host(&rig, "cat src/.env; ls -A lib"), "KEY=mine\na");
    }
}

#[test]
fn a_python_environment_works_on_each_backend() {
    require!(USER_NAMESPACES, LANDLOCK, PYTHON_VENV);
    let rig = Rig::new();
    let prepare = r#"python3 -m venv --without-pip .venv; put src/app.py 'word = "host"'
        echo $PWD/src > $(echo .venv/lib/*/site-packages)/app.pth
        put .venv/bin/tool '#!'"$PWD/.venv/bin/python\nimport app; print(app.word)"; chmod +x .venv/bin/tool"#;
    host(&rig, prepare);
    in_draft(&rig, "one", "sed -i s/host/draft/ src/app.py");
    for backend in ["landlock", "namespaces"] {
        rig.global(&format!("backend = '{backend}'"));
        assert_eq!(
            in_draft(&rig, "one", ". .venv/bin/activate; ln -sf $PWD/src link-$$; tool"),
            "draft"
        );
    }
    host(
        &rig,
        "airlock draft apply one --yes; airlock draft discard one --yes; cat link-*/app.py; .venv/bin/tool",
    );
}

#[test]
fn git_lfs_works_and_its_new_files_arrive() {
    require!(GIT_LFS);
    for rig in on_both_backends() {
        host(&rig, "git lfs install; git lfs track '*.bin'; echo old > a.bin; commit");
        assert_eq!(
            in_draft(&rig, "one", "echo junk > a.bin; git checkout -q a.bin; cat a.bin"),
            "old"
        );
        assert_eq!(host(&rig, "airlock draft diff one"), "");
        in_draft(&rig, "one", "echo new > a.bin; commit");
        apply(&rig, "one").ok();
        assert_eq!(host(&rig, "git show draft/one:a.bin | git lfs smudge"), "new");
    }
}

#[test]
fn the_agents_own_env_file_stays_in_the_draft_once_it_is_applied() {
    for rig in on_both_backends() {
        in_draft(&rig, "one", "echo PORT=1 > .env.test");
        apply(&rig, "one").ok();
        assert_eq!(in_draft(&rig, "one", "cat .env.test"), "PORT=1");
    }
}
