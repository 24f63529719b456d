//! What this crate reads is what git itself says.

#![cfg(test)]

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use git_repo::{GitDirs, ObjectId, Refs, Repository};
use xtask::requirements::GIT_REFTABLE;
use xtask::skips::can_run_part;

fn shell(directory: &Path, script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).current_dir(directory).env("HOME", directory);
    for role in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{role}_NAME"), "A").env(format!("GIT_{role}_EMAIL"), "a@a.test");
    }
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn refs_are_read_in_every_format() {
    for format in ["", "--ref-format=reftable", "--ref-format=reftable --object-format=sha256"] {
        if format.contains("reftable") && !can_run_part(&[GIT_REFTABLE]) {
            continue;
        }
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let script = format!(
            "git init -q -b main {format}
            for n in 1 2 3; do git commit -q --allow-empty -m $n; git tag -am $n v$n; done
            seq 600 | sed 's,.*,create refs/heads/many/& HEAD~,' | git update-ref --stdin
            git pack-refs --all; git tag -d v2 > /dev/null; git commit -q --allow-empty -m 4
            git worktree add -q -b side linked HEAD~2"
        );
        shell(&top, &script);
        for (work_tree, branch) in [(top.clone(), "main"), (top.join("linked"), "side")] {
            let refs = Refs::read(&GitDirs::of(&work_tree).unwrap());
            let listed = shell(&work_tree, "git for-each-ref");
            let tips: BTreeSet<_> = listed.lines().filter_map(ObjectId::parse).collect();
            let head = ObjectId::parse(&shell(&work_tree, "git rev-parse HEAD"));
            assert_eq!(refs.tips(), tips, "{format}");
            assert_eq!(refs.head(), head.as_ref(), "{format}");
            assert_eq!(refs.branch(), Some(branch), "{format}");
        }
    }
}

#[test]
fn worktrees_and_submodules_are_found() {
    let top = tempfile::tempdir().unwrap();
    let top = top.path().canonicalize().unwrap();
    let script = "for name in lib main; do git init -q $name; git -C $name commit -q --allow-empty -m one; done
        cd main; git -c protocol.file.allow=always submodule -q add ../lib deep/sub; git worktree add -q ../linked";
    shell(&top, script);
    let main = top.join("main");
    let found = Repository::with_submodules(&main.join(".git"), &main);
    assert_eq!(found.len(), 2);
    assert_eq!(found[0].linked[0].work_tree, Some(top.join("linked")));
    assert_eq!(found[1].work_tree, main.join("deep/sub"));
    assert_eq!(
        git_repo::repository_outside(&main.join("deep/sub")).as_ref(),
        Some(&found[1].common)
    );
    assert_eq!(git_repo::in_main_checkout(&top.join("linked/file")), Some(main.join("file")));
}
