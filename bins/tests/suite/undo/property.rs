//! For any tree and any changes, an undo gives back the original, with kills at random points.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};

use super::faults::{Effect, Fault, WRITING_CALLS};
use super::*;
use crate::guard::{kill, paused};
use crate::rig::require;

/// Few names, as a shell reads them, so that changes often meet at one path.
const NAMES: &[&str] = &["a", "b", "c.log", r"$'\xff\n'"];
const MODES: &[&str] = &["0", "111", "444", "555", "600", "755", "2770"];

const GIT_COMMANDS: &[&str] = &[
    "commit",
    "git add -A",
    "git stash -qu",
    "git checkout -qb topic",
    "git checkout -q --detach",
    "git reset -q --hard HEAD~",
    "git clean -qfdx",
    "git gc -q --prune=now",
];
/// Only a session does these, since the next could not start in what they leave.
const DISASTERS: &[&str] = &[
    "rm -rf .git",
    "find . -mindepth 1 -delete",
    "chmod -R u+w .git/objects; find .git/objects -type f -exec shred -n 1 {} +",
];

#[derive(Debug, Clone)]
struct Case {
    has_git: bool,
    backend: &'static str,
    /// The commands that make the tree.
    tree: Vec<String>,
    /// It strikes a launch that comes before the session.
    launch_fault: Option<Fault>,
    /// The session's commands.
    changes: Vec<String>,
    is_session_killed: bool,
    /// Each strikes one attempt to undo.
    undo_faults: Vec<Fault>,
}

fn path() -> impl Strategy<Value = String> {
    prop::collection::vec(select(NAMES), 1..4).prop_map(|names| names.join("/"))
}

fn command() -> impl Strategy<Value = String> {
    let pair = || (path(), path());
    prop_oneof![
        6 => (path(), 10..99).prop_map(|(path, text)| format!("clear {path}; echo {text} > {path}")),
        1 => (path(), 0..3_000_000).prop_map(|(path, size)| format!("clear {path}; yes | head -c {size} > {path}")),
        2 => path().prop_map(|path| format!("clear {path}; mkdir {path}")),
        1 => path().prop_map(|path| format!("clear {path}; mkfifo {path}")),
        2 => pair().prop_map(|(path, target)| format!("clear {path}; ln -s {target} {path}")),
        1 => pair().prop_map(|(path, other)| format!("clear {path}; ln {other} {path}")),
        2 => pair().prop_map(|(path, other)| format!("mv -fT {path} {other}")),
        3 => path().prop_map(|path| format!("rm -rf {path}")),
        3 => (path(), select(MODES)).prop_map(|(path, mode)| format!("chmod {mode} {path}")),
        1 => Just("edit_unnoticed".to_owned()),
        3 => select(GIT_COMMANDS).prop_map(String::from),
    ]
}

/// `commands` as a script that goes on past those that fail.
fn script(commands: &[String]) -> String {
    let functions = r#"set +e
        clear() { mkdir -p "$1"; rm -rf "$1"; }
        edit_unnoticed() {
            find . -name .git -prune -o -type f -size +0 -exec sh -c \
                'touch -r "$0" ~/when; printf X | dd of="$0" conv=notrunc; touch -r ~/when "$0"' {} \;
        }"#;
    format!("{functions}\n{{\n{}\n}} > /dev/null 2>&1; true", commands.join("\n"))
}

fn kill_at_any_call() -> impl Strategy<Value = Fault> {
    (select(&WRITING_CALLS[..]), 1..8_u32).prop_map(|(call, number)| Fault {
        call,
        number,
        effect: Effect::Kill,
    })
}

fn case() -> impl Strategy<Value = Case> {
    let change = prop_oneof![12 => command(), 1 => select(DISASTERS).prop_map(String::from)];
    let parts = (
        prop::bool::weighted(0.7),
        select(&["auto", "landlock"][..]),
        prop::collection::vec(command(), 1..30),
        prop::option::of(kill_at_any_call()),
        prop::collection::vec(change, 1..15),
        prop::bool::weighted(0.3),
        prop::collection::vec(kill_at_any_call(), 0..4),
    );
    parts.prop_map(
        |(has_git, backend, tree, launch_fault, changes, is_session_killed, undo_faults)| Case {
            has_git,
            backend,
            tree,
            launch_fault,
            changes,
            is_session_killed,
            undo_faults,
        },
    )
}

fn check(case: &Case) {
    let mut rig = with_checkpoints(Rig::new().on(case.backend));
    if case.has_git {
        rig.write(".gitignore", "*.log\n");
        rig = crate::git::repository(rig);
    }
    host(&rig, &script(&case.tree));
    if let Some(fault) = case.launch_fault {
        fault.interrupts(&rig, "run true");
        host(&rig, "airlock clean --yes");
    }
    let original = listing_of_closed(&rig);

    if case.is_session_killed {
        kill(paused(&rig, &script(&case.changes), ""));
    } else {
        agent(&rig, &script(&case.changes));
    }
    // This settles a session that was killed.
    let id = json(&rig, "diff --json")["session"].as_str().unwrap().to_owned();
    let changed = listing_of_closed(&rig);

    for fault in &case.undo_faults {
        fault.interrupts(&rig, &format!("undo --yes {id}"));
    }
    undo(&rig, &id).ok();
    assert_same(&original, &listing_of_closed(&rig), "the undo");
    undo(&rig, "").ok();
    assert_same(&changed, &listing_of_closed(&rig), "the redo");
    host(&rig, "chmod -R u+rwx .");
}

fn check_cases(seed: u64, cases: u32) {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(seed),
        cases,
        max_shrink_iters: 60,
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let outcome = TestRunner::new(config).run(&case(), |case| {
        check(&case);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}

#[test]
fn any_changes_to_any_tree_are_undone() {
    require!(USER_NAMESPACES, LANDLOCK, STRACE);
    check_cases(1, 40);
}

#[test]
#[ignore = "slow"]
fn any_changes_to_any_tree_are_undone_in_many_more_cases() {
    require!(USER_NAMESPACES, LANDLOCK, STRACE);
    check_cases(2, 400);
}
