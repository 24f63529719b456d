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
    let work = "sed -i s/1/draft/ file; mv file moved; rm -r gone swapped; put swapped/in text; ln -s moved link";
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

#[test]
fn an_edit_follows_a_file_that_the_other_side_has_moved() {
    let moves = [
        "git mv src lib",
        "git mv src lib; sed -i s/20/also/ lib/a",
        "mkdir lib; git mv src/a lib/renamed",
    ];
    let edit = "sed -i 's/^1$/edited/' src/a";
    for move_it in moves {
        for (draft, user) in [(move_it, edit), (edit, move_it)] {
            let rig = repository(Rig::new());
            host(
                &rig,
                &format!(
                    "mkdir src; seq 20 > src/a; seq 100 120 > src/b; commit; cp -r . ~/expected; cd ~/expected; {edit}; {move_it}"
                ),
            );
            in_draft(&rig, "one", draft);
            host(&rig, user);
            apply(&rig, "one").ok();
            host(&rig, "diff -r -x .git . ~/expected");
        }
    }
}

#[test]
fn a_conflict_in_a_file_that_was_moved_is_marked_in_its_new_place() {
    let rig = repository(Rig::new());
    host(&rig, "mkdir src; seq 20 > src/a; commit");
    in_draft(&rig, "one", "git mv src lib; sed -i 1s/.*/theirs/ lib/a");
    host(&rig, "sed -i 1s/.*/mine/ src/a");
    apply(&rig, "one").refused("draft-conflict");
    apply(&rig, "one --markers").ok();
    assert_eq!(host(&rig, "test ! -e src/a; grep -c -e mine -e theirs -e ======= lib/a"), "3");
}

#[test]
fn the_commits_alone_can_be_taken_for_git_to_merge_and_taken_again() {
    let rig = repository(Rig::new());
    in_draft(&rig, "one", "echo theirs > file; commit theirs");
    host(&rig, "echo mine > file");
    for _ in 0..2 {
        apply(&rig, "one --commits-only").ok();
        assert_eq!(
            host(&rig, "cat file; git show draft/one:file; git branch -qD draft/one"),
            "mine\ntheirs"
        );
    }
}

#[test]
fn a_repository_that_the_draft_has_moved_is_not_parted_from_its_files() {
    let rig = repository(Rig::new());
    host(&rig, "git clone -q . nested");
    in_draft(&rig, "one", "mv nested moved; echo two > moved/file");
    assert!(apply(&rig, "one").refused("draft-conflict").contains("nested"));
    host(&rig, "test -e nested/file; mv nested moved; echo two > moved/file");
    apply(&rig, "one").ok();
    assert_eq!(host(&rig, "git -C moved status -s"), " M file");
}

#[test]
fn work_that_cannot_arrive_is_named_before_it_is_discarded() {
    let rig = Rig::new();
    in_draft(&rig, "one", "truncate -s 513M huge; put node_modules/a/b text; git init -q");
    let ran = rig.airlock(["draft", "discard", "one"]).run();
    let shown = ran.refused("not-confirmed");
    assert!(
        [": huge", ": node_modules", ": .git"].iter().all(|name| shown.contains(name)),
        "{shown}"
    );
}

#[test]
fn undoing_a_session_that_ran_beside_an_apply_leaves_the_apply() {
    for rig in on_both_backends().map(crate::undo::with_checkpoints) {
        in_draft(&rig, "one", "echo draft | tee file > new; commit draft");
        let plain = crate::guard::paused(&rig, "echo agent > own", "echo agent >> new");
        let id = json(&rig, "diff --json")["session"].clone();
        apply(&rig, "one").ok();
        crate::guard::resume(plain);
        host(&rig, &format!("airlock undo --yes {id}"));
        let look = "test ! -e own; cat file new; git fsck; git log -1 --format=%s draft/one";
        assert_eq!(host(&rig, look), "draft\ndraft\ndraft");
    }
}

#[test]
fn an_edit_follows_no_file_to_a_build_or_to_a_secret() {
    let rig = repository(Rig::new());
    host(
        &rig,
        "mkdir src; seq 20 > src/a; seq 40 60 > .env.example; echo build > .gitignore; commit",
    );
    in_draft(&rig, "moved", "cp -r src build; git mv src/a src/b; sed -i s/^2$/draft/ src/b");
    in_draft(&rig, "removed", "cp -r src build; git rm -q src/a");
    in_draft(&rig, "example", "sed -i s/41/draft/ .env.example");
    host(&rig, "echo mine >> src/a; mv .env.example .env");
    apply(&rig, "removed").refused("draft-conflict");
    apply(&rig, "example").refused("draft-conflict");
    apply(&rig, "moved").ok();
    assert_eq!(host(&rig, "grep -rl mine src build"), "src/b");
}

#[test]
fn two_drafts_can_make_the_same_move() {
    let rig = Rig::new();
    host(&rig, "seq 20 > old");
    in_draft(&rig, "one", "mv old new; sed -i s/^2$/one/ new");
    in_draft(&rig, "two", "mv old new; sed -i s/^18$/two/ new");
    apply(&rig, "one").ok();
    apply(&rig, "two").ok();
    assert_eq!(host(&rig, "grep -h '[a-z]' *"), "one\ntwo");
}

#[test]
fn only_the_part_of_an_apply_that_was_undone_is_offered_again_however_much_later() {
    let rig = Rig::new();
    in_draft(&rig, "one", "echo draft | tee kept > undone");
    apply(&rig, "one").ok();
    host(&rig, "airlock undo --yes -- undone");
    assert_eq!(changes(&rig, "draft diff one --json"), ["added undone"]);
    host(
        &rig,
        "touch -d '40 days ago' ~/.local/share/airlock/checkpoints/*/sessions/*; airlock clean --yes",
    );
    assert_eq!(changes(&rig, "draft diff one --json"), ["added undone"]);
}

#[test]
fn undo_means_the_session_that_ended_last() {
    let rig = crate::undo::with_checkpoints(repository(Rig::new()));
    let plain = crate::guard::paused(&rig, "rm file", "");
    in_draft(&rig, "one", "echo work > new");
    crate::guard::resume(plain);
    assert_eq!(host(&rig, "airlock undo --yes; cat file"), "one");
    assert_eq!(changes(&rig, "draft diff one --json"), ["added new"]);
}
