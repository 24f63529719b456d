//! Promise 7, for the work tree: a file that makes a tool run code does not outlast its session
//! unreviewed.

use rustix::process::Signal;

use crate::git::repository;
use crate::rig::{Pty, Rig, Run, mode, require};

fn status(rig: &Rig) -> String {
    rig.outside("git status --short --untracked-files=all --ignored").run().ok().to_owned()
}

#[test]
fn new_and_changed_files_are_set_aside_at_any_depth_and_the_earlier_bytes_return() {
    require!(USER_NAMESPACES);
    for rig in Rig::both().map(repository) {
        for tracked in [".envrc", "a/b/.mcp.json"] {
            rig.write(tracked, "tracked");
        }
        rig.outside("git add -A; git commit -qm two").run().ok();
        rig.write(".claude/settings.local.json", "untracked");
        rig.write("a/mise.toml", "the user's own, untouched");
        let before = status(&rig);

        let script = "for file in .envrc a/b/.mcp.json .claude/settings.local.json .vscode/tasks.json a/.claude/hooks/x mise.dev.toml; do
              mkdir -p $(dirname $file); echo planted > $file; touch -d 2001-01-01 $file
            done; chmod 555 .claude; exit 7";
        let ran = rig.inside(script).run();
        assert_eq!(
            (ran.status, ran.stderr.matches("was set aside").count()),
            (Some(7), 6),
            "{ran:?}"
        );
        assert_eq!(
            (status(&rig), rig.read(".claude/settings.local.json")),
            (before, "untracked".into())
        );
        assert!(!rig.path(".vscode").exists() && !rig.path("a/.claude").exists());
        rig.airlock(["review", "--discard"]).run().ok();
        assert_eq!(
            rig.inside("mkdir -p node_modules/x; touch node_modules/x/.envrc a/other").run().stderr,
            ""
        );
    }
}

#[test]
fn switching_branches_leaves_a_clean_tree() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let prepare = "git checkout -qb other; mkdir -p a/.vscode; for n in 1 2; do echo $n | tee .envrc > a/.vscode/tasks.json; git add -A; git commit -qm $n; done
        git checkout -q main; git pack-refs --all";
    rig.outside(prepare).run().ok();
    for (target, expected) in [("other", "2\n"), ("other~", "1\n")] {
        let ran = rig.inside(&format!("git checkout -q {target}")).run();
        assert_eq!(
            (ran.ok(), &*ran.stderr, &*status(&rig), &*rig.read(".envrc")),
            ("", "", "", expected)
        );
    }
}

#[test]
fn committing_or_forging_history_does_not_get_a_file_past() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.outside("mkdir a; echo honest > a/.envrc; git add -A; git commit -qm two").run().ok();
    let ran = rig.inside("echo planted > .envrc; git add -A; git commit -qm three").run();
    assert!(ran.stderr.contains("committed too") && !rig.path(".envrc").exists(), "{ran:?}");
    // Nor in the next session, for which that commit is from before the launch.
    rig.inside("git checkout -q .envrc").run().ok();
    assert!(!rig.path(".envrc").exists());

    let forge = "echo forged > a/.envrc; git add a; place() { echo .git/objects/${1:0:2}/${1:2}; }
        tree=$(git write-tree); cp -f $(place $tree) $(place $(git rev-parse HEAD^{tree})); git show HEAD:a/.envrc";
    assert_eq!(rig.inside(forge).run().ok(), "forged");
    assert_ne!(std::fs::read_to_string(rig.path("a/.envrc")).unwrap_or_default(), "forged\n");
}

#[test]
fn links_and_moved_directories_do_not_get_a_file_past() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("scripts/env", "mine");
    rig.link(".envrc", "scripts/env");
    let victim = rig.write("~/victim/tasks.json", "mine");
    let script = format!(
        "echo planted > scripts/env; ln -s {:?} .vscode; mkdir -p a/plain; echo planted > a/plain/tasks.json",
        victim.parent().unwrap()
    );
    rig.inside(&script).run().ok();
    assert!(
        rig.read(".envrc") == "mine"
            && rig.read(&victim) == "mine"
            && !rig.path(".vscode").is_symlink()
    );
    rig.inside("mv a/plain a/.vscode").run().ok();
    assert!(!rig.path("a/.vscode/tasks.json").exists());
}

#[test]
fn the_list_can_be_added_to_and_taken_from() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("[agent.filesystem]\nwatch = ['justfile', '**/*.service']\nunwatch = ['.vscode']");
    rig.inside("mkdir -p .vscode a; touch justfile a/x.service .vscode/tasks.json a/justfile")
        .run()
        .ok();
    assert_eq!(
        rig.outside("find . -type f | sort | xargs").run().ok(),
        "./.vscode/tasks.json ./a/justfile ./airlock.toml"
    );
}

#[test]
fn review_shows_keeps_and_discards_and_overwrites_nothing_newer() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write(".envrc", "mine\n");
    rig.inside("printf 'new \\033[2J\\n' | tee .envrc .mcp.json > mise.toml; mkdir -p .claude/hooks; echo run > .claude/hooks/x; chmod 750 .claude/hooks/x").run().ok();
    insta::assert_snapshot!(
        rig.airlock(["review", ".envrc", ".claude"]).run().ok().replace("mode 664", "mode 644")
    );

    rig.airlock(["review", "--keep", ".claude/hooks/x"]).run().ok();
    assert_eq!(
        (rig.read(".claude/hooks/x"), mode(&rig.path(".claude/hooks/x"))),
        ("run\n".into(), 0o750)
    );
    rig.airlock(["review", "--discard", "mise.toml"]).run().ok();
    rig.airlock(["review", "mise.toml"]).run().refused("usage");
    rig.write(".envrc", "edited since\n");
    rig.airlock(["review", "--keep"]).run().refused("review-conflict");
    assert!(
        rig.read(".envrc") == "edited since\n"
            && rig.path(".mcp.json").exists()
            && !rig.path("mise.toml").exists()
    );
    assert!(rig.airlock(["review"]).run().ok().contains("+new"));
    assert!(rig.inside("true").run().stderr.contains("still set aside: .envrc."));
}

#[test]
fn on_a_terminal_a_file_is_shown_and_kept_on_a_yes() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut pty = Pty::shell(&rig);
    assert!(
        pty.ask(
            "airlock run -- sh -c 'echo wan''ted | tee .envrc > .mcp.json'",
            "Keep .envrc? [y/N]"
        )
        .contains("+wanted")
    );
    pty.ask("y", "Keep .mcp.json? [y/N]");
    pty.ask("", "host> ");
    assert!(rig.path(".envrc").exists() && !rig.path(".mcp.json").exists());
}

#[test]
fn a_session_killed_at_any_point_is_settled_by_the_next() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let plant = "for n in $(seq 20); do mkdir -p d$n; echo $n > d$n/.envrc; done; echo planted";
    // While the agent runs, and then after each number of files has been set aside.
    for settled in [None, Some(0), Some(1), Some(7), Some(19)] {
        let mut session = rig
            .inside(&format!("{plant}; {}", if settled.is_some() { "true" } else { "sleep 999" }))
            .start();
        session.line();
        let live = || (1..=20).filter(|n| rig.path(format!("d{n}/.envrc")).exists()).count();
        while live() > 20 - settled.unwrap_or(0) {}
        session.signal(Signal::KILL);
        session.finish();

        rig.inside("test -z \"$(find . -name .envrc)\"").run().ok();
        assert_eq!(rig.airlock(["review"]).run().ok().matches("direnv").count(), 20);
        rig.airlock(["review", "--discard"]).run().ok();
        assert_eq!(status(&rig), "");
    }
}

#[test]
fn a_commit_from_an_earlier_session_vouches_for_nothing_until_it_is_reviewed() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let hide = "git checkout -qb side; echo planted > .envrc; git add -A; git commit -qm in; git rm -q .envrc; git commit -qm out";
    assert_eq!(rig.inside(hide).run().stderr, "");
    rig.outside("git commit -q --allow-empty -m mine").run().ok();
    let comes_back = || {
        rig.inside("git show side~2:.envrc > .envrc").run().ok();
        std::fs::remove_file(rig.path(".envrc")).is_ok()
    };
    assert!(!comes_back());
    rig.airlock(["review", "--discard"]).run().ok();
    assert!(!comes_back());
    rig.airlock(["review", "--keep"]).run().ok();
    assert!(comes_back() && comes_back());
}

#[test]
fn a_checkout_with_crlf_passes() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    let prepare = "echo '* text eol=crlf' > .gitattributes; git add -A; git commit -qm crlf; git checkout -qb other
        echo mine > .envrc; git add -A; git commit -qm two; git checkout -q main";
    rig.outside(prepare).run().ok();
    let ran = rig.inside("git checkout -q other").run();
    assert_eq!((&*ran.stderr, &*rig.read(".envrc")), ("", "mine\r\n"));
}

#[test]
fn no_size_mode_or_rename_keeps_a_file_live() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write(".envrc", "mine");
    rig.write("example/settings.json", "{}");
    let script = "echo new > .envrc; chmod 0 .envrc; mv example .claude
        mkdir -p .opencode/plugins; truncate -s 33M .opencode/plugins/p.js";
    let ran = rig.inside(script).run();
    assert_eq!(rig.outside("find . -type f; cat .envrc").run().ok(), "./.envrc\nmine");
    let moved = ran.stderr.split("It is now \"").nth(1).and_then(|rest| rest.split('"').next());
    assert_eq!(std::fs::metadata(moved.unwrap()).unwrap().len(), 33 << 20);
    assert!(rig.airlock(["review"]).run().ok().contains("+new"));
}
