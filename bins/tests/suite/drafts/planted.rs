//! A draft is hostile: nothing in it runs on the host, or arrives there to run later.

use super::*;
use crate::rig::require;

/// The user's everyday commands, which say `ran` if they start `~/mark`.
const EVERYDAY: &str = "git status > /dev/null; git commit -q --allow-empty -m mine
    for nested in */.git; do git -C ${nested%/*} status > /dev/null 2>&1 || true; done
    if test -e ~/marker; then echo ran; fi";

#[test]
fn hooks_and_config_never_arrive_and_never_run() {
    for rig in on_both_backends() {
        let mark = rig.path("~/mark").display().to_string();
        let plant = format!(
            "echo two > file; commit two; git init -q nested; echo text > nested/file
            for git in .git nested/.git; do
                for hook in pre-commit reference-transaction post-checkout; do ln -s {mark} $git/hooks/$hook || true; done
                for key in core.fsmonitor uploadpack.packObjectsHook core.alternateRefsCommand; do
                    git config -f $git/config $key {mark} || true
                done
            done"
        );
        let config = rig.read(".git/config");
        in_draft(&rig, "one", &plant);
        host(&rig, "airlock draft diff one; airlock draft apply one --yes");
        assert_eq!(host(&rig, &format!("cat file nested/file; {EVERYDAY}")), "two\ntext");
        assert_eq!(rig.read(".git/config"), config);
        assert!(!host(&rig, "airlock review").contains("mark"));
        assert_eq!(host(&rig, &format!("rm -r nested; echo > file; {plant}; {EVERYDAY}")), "ran");
    }
}

#[test]
fn watched_files_go_through_review() {
    for rig in on_both_backends() {
        host(&rig, "put .vscode/tasks.json '{}'; commit");
        let plant = "for path in .envrc .vscode/tasks.json deep/.mcp.json plain; do put $path planted; done; commit";
        in_draft(&rig, "one", plant);
        assert!(!host(&rig, "airlock review").contains("planted"));
        let ran = apply(&rig, "one");
        assert!(ran.status == Some(0) && ran.stderr.contains("airlock review"), "{ran:?}");

        let live = "grep -rl planted --exclude-dir=.git . | sort | xargs";
        assert_eq!(host(&rig, live), "./plain");
        host(&rig, "airlock review --keep");
        assert_eq!(host(&rig, live), "./.envrc ./.vscode/tasks.json ./deep/.mcp.json ./plain");
    }
}

#[test]
fn a_drafts_config_widens_nothing() {
    for rig in on_both_backends() {
        let secret = rig.write("~/notes/secret", "text");
        rig.approve("");
        in_draft(&rig, "one", "echo \"agent.filesystem.read = ['~/notes']\" > airlock.toml");
        let read = format!("cat {}", secret.display());
        assert_eq!(session(&rig, "one", &read).run().status, Some(1));
        apply(&rig, "one").ok();
        assert_ne!(rig.inside(&read).run().status, Some(0));
    }
}

#[test]
fn a_write_grant_cannot_reach_the_project_from_a_draft() {
    for mut rig in on_both_backends() {
        rig.project = rig.mkdir("~/work/app");
        rig.global("agent.filesystem.write = ['~/work']");
        rig.inside("true").run().ok();
        session(&rig, "one", "true").run().refused("config-invalid");
    }
}

#[test]
fn objects_that_are_unsound_stop_the_apply() {
    let spoilers = [
        "echo two > file; commit; object=.git/objects/$(git rev-parse HEAD:file | sed 's|..|&/|'); rm -f $object; echo spoilt > $object",
        "echo two > file; tree=$(printf '100644 blob %s\\t.git\\n' $(git rev-parse HEAD:file) | git mktree)
        git update-ref HEAD $(git commit-tree -m evil $tree)",
    ];
    for spoil in spoilers {
        let rig = on_both_backends().next().unwrap();
        in_draft(&rig, "one", spoil);
        assert!(apply(&rig, "one").refused("draft-conflict").contains("--files-only"));
        assert_eq!(host(&rig, "git fsck 2>&1; git branch; cat file"), "* main\none");
        apply(&rig, "one --files-only").ok();
        assert_eq!(rig.read("file"), "two\n");
    }
}

#[test]
fn a_draft_cannot_have_another_repositorys_commits_fetched() {
    require!(USER_NAMESPACES);
    let rig = on_both_backends().next().unwrap();
    let id = host(
        &rig,
        "git init -q ~/private; cd ~/private; echo secret > key; commit; git rev-parse HEAD",
    );
    let objects = rig.path("~/private/.git/objects").display().to_string();
    let plants = [
        format!("echo {objects} >> .git/objects/info/alternates"),
        format!("rm -rf .git/objects/*; ln -s {objects}/{id:.2} .git/objects"),
    ];
    for (number, plant) in plants.iter().enumerate() {
        let name = format!("try{number}");
        in_draft(&rig, &name, &format!("{plant} || true; echo {id} > .git/refs/heads/main"));
        apply(&rig, &name).refused("draft-conflict");
        assert_eq!(rig.outside(&format!("git cat-file -e {id}")).run().status, Some(1));
    }
}

#[test]
fn links_fifos_and_closed_directories_in_a_draft_are_only_data() {
    for rig in on_both_backends() {
        let outside = rig.write("~/outside/secret", "private words");
        let plant = format!(
            "ln -s {} link; rm file; mkfifo file; put shut/in text; chmod 0 shut; rm .git/HEAD; mkfifo .git/HEAD .git/packed-refs",
            outside.display()
        );
        in_draft(&rig, "one", &plant);
        assert!(!host(&rig, "airlock draft diff one").contains("private words"));
        apply(&rig, "one").ok();
        assert_eq!(
            host(&rig, "test -L link; chmod 700 shut; cat shut/in; git log --format=%s"),
            "text\none"
        );
        host(&rig, "airlock draft discard one --yes");
    }
}

#[test]
fn a_marker_from_a_draft_takes_nothing_out_of_the_checkpoints() {
    let rig = Rig::new();
    host(&rig, "put notes/plan mine");
    in_draft(
        &rig,
        "one",
        "put notes/CACHEDIR.TAG 'Signature: 8a477f597d28d172789f06886806bc55'; put notes/pyvenv.cfg x",
    );
    apply(&rig, "one").ok();
    let wreck = "airlock run --checkpoint -- rm -r notes; airlock undo --yes; cat notes/plan";
    assert_eq!(host(&rig, wreck), "mine");
}
