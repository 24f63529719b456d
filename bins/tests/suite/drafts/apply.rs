//! `draft apply` merges three ways, or changes nothing.

use super::*;
use crate::git::repository;
use crate::rig::require;
use crate::undo::faults::{Effect, at_each_call};

#[test]
fn it_merges_with_the_users_edits_and_with_other_drafts() {
    for rig in on_both_backends() {
        host(&rig, "seq 9 > file; put gone text; put tool text; commit");
        in_draft(&rig, "one", "sed -i s/1/first/ file; rm gone; chmod +x tool; ln -s file link");
        in_draft(&rig, "two", "sed -i s/9/second/ file; rm gone; put new/file text; mkdir empty");
        host(&rig, "sed -i s/5/mine/ file; echo mine > tool");
        let expected = ["modified file", "deleted gone", "added link", "modified tool"];
        assert_eq!(changes(&rig, "draft diff one --json"), expected);

        rig.airlock(["draft", "apply", "one"]).run().refused("not-confirmed");
        apply(&rig, "one").ok();
        apply(&rig, "two").ok();
        let look = "echo *; xargs < link; test -x tool; cat tool";
        assert_eq!(
            host(&rig, look),
            "empty file link new tool\nfirst 2 3 4 mine 6 7 8 second\nmine"
        );
    }
}

#[test]
fn it_needs_no_git() {
    for rig in Rig::on_both_backends() {
        host(&rig, r"printf 'a\r\nb\r\nc\r\nd\xe9' > file");
        in_draft(&rig, "one", "sed -i s/a/draft/ file");
        host(&rig, "sed -i s/c/mine/ file");
        apply(&rig, "one").ok();
        assert_eq!(std::fs::read(rig.path("file")).unwrap(), b"draft\r\nb\r\nmine\r\nd\xe9");
    }
}

#[test]
fn a_conflict_changes_nothing_and_says_how_to_go_on() {
    let conflicts = [
        ("echo draft > file", "echo mine > file"),
        ("rm file", "echo mine > file"),
        ("echo draft > file", "rm file"),
        ("echo draft > both", "echo mine > both"),
        ("put both/in draft", "echo mine > both"),
        ("put both/in draft", "mkdir ~/outside; ln -s ~/outside both"),
        (r"printf 'a\0' >> file", r"printf 'b\0' >> file"),
    ];
    for (draft, user) in conflicts {
        let rig = repository(Rig::new());
        in_draft(&rig, "one", &format!("{draft}; echo new > new; echo planted > .envrc; commit"));
        host(&rig, user);
        let before = listing(&rig);
        assert!(apply(&rig, "one").refused("draft-conflict").contains("--markers"), "{draft}");
        assert_same(&before, &listing(&rig), draft);
        assert!(!host(&rig, "airlock review").contains("planted"), "{draft}");

        apply(&rig, "one --markers").ok();
        assert_eq!(host(&rig, "cat new; ls ~/outside 2> /dev/null || true"), "new", "{draft}");
    }
}

#[test]
fn markers_keep_both_versions() {
    let rig = repository(Rig::new());
    in_draft(&rig, "one", r"echo theirs > file; printf 'theirs\0' > binary");
    host(&rig, r"echo mine > file; printf 'mine\0' > binary");
    apply(&rig, "one --markers").ok();
    let text = rig.read("file");
    assert!(
        ["<<<<<<<", "mine\n", "theirs\n", ">>>>>>>"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    assert_eq!([rig.read("binary"), rig.read("binary.one.draft")], ["mine\0", "theirs\0"]);
}

#[test]
fn build_output_that_both_sides_changed_is_no_conflict() {
    let rig = repository(Rig::new());
    host(&rig, "echo '*.o' > .gitignore");
    in_draft(&rig, "one", "echo draft | tee main.o > file");
    host(&rig, "echo mine > main.o");
    apply(&rig, "one").ok();
    assert_eq!(host(&rig, "cat file main.o"), "draft\nmine");
}

#[test]
fn commits_arrive_as_a_branch_and_none_of_the_users_refs_moves() {
    for rig in on_both_backends() {
        host(&rig, "git branch kept; git branch draft/one");
        let work = "git branch -qD kept; git checkout -qb side; git commit -q --allow-empty -m side
            git checkout -q main; echo two > file; commit two; git tag v9; git replace HEAD~ side";
        in_draft(&rig, "one", work);
        apply(&rig, "one").ok();
        let refs = host(&rig, "git fsck; git for-each-ref --format='%(refname:short) %(subject)'");
        assert_eq!(
            refs,
            "draft/one one\ndraft/one--side side\ndraft/one-2 two\nkept one\nmain one"
        );
    }
}

#[test]
fn a_draft_goes_on_after_an_apply_and_an_apply_can_be_undone() {
    for rig in on_both_backends() {
        in_draft(&rig, "one", "echo two > file; echo new > new; commit two");
        apply(&rig, "one").ok();
        assert_eq!(changes(&rig, "draft diff one --json"), [""; 0]);
        host(&rig, "airlock undo --yes; test ! -e new");
        apply(&rig, "one").ok();

        host(&rig, "rm new");
        in_draft(&rig, "one", "echo three > file; commit three");
        apply(&rig, "one").ok();
        assert_eq!(host(&rig, "cat *; git log --format=%s draft/one"), "three\nthree\ntwo\none");
    }
}

#[test]
fn an_apply_that_is_killed_at_any_step_can_be_repeated() {
    require!(STRACE);
    let rig = Rig::new();
    let reset = "rm -rf *; seq 5 > file; put gone/file text; put swapped text";
    let work = "sed -i s/1/draft/ file; rm -r gone swapped; put swapped/in text; ln -s file link";
    host(&rig, &format!("{reset}; sed -i s/5/mine/ file; {work}"));
    let expected = listing(&rig);

    at_each_call(Effect::Kill, |fault| {
        host(&rig, reset);
        in_draft(&rig, "one", work);
        host(&rig, "sed -i s/5/mine/ file");
        let was_reached = fault.interrupts(&rig, "draft apply one --yes --quiet");
        apply(&rig, "one").ok();
        assert_same(&expected, &listing(&rig), &format!("{fault:?}"));
        host(&rig, "airlock draft discard one --yes");
        was_reached
    });
}

#[test]
fn a_draft_whose_making_is_killed_at_any_step_is_made_again() {
    require!(STRACE);
    let rig = Rig::new();
    host(&rig, "put a/file text; ln -s a link; put node_modules/b/c text");
    at_each_call(Effect::Kill, |fault| {
        let was_reached = fault.interrupts(&rig, "run --draft one true");
        assert_eq!(
            in_draft(&rig, "one", "cat link/file node_modules/b/c"),
            "text\ntext",
            "{fault:?}"
        );
        assert_eq!(changes(&rig, "draft diff one --json"), [""; 0], "{fault:?}");
        host(&rig, "airlock draft discard one --yes");
        was_reached
    });
}
