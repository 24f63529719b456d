//! `airlock snapshot`: a frozen copy, and proof of whether it changed.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::git::repository;
use crate::rig::{CANARY, Pty, Rig, Run, require};

pub(crate) const STORE: &str = "~/.local/share/airlock/snapshots";

/// Adds a small tree at `~/plugin`, to take snapshots of.
pub(crate) fn with_plugin(rig: Rig) -> Rig {
    rig.write("~/plugin/lib/code.py", "x = 1\n");
    rig.write("~/plugin/README", "original\n");
    rig.script("~/plugin/run", "echo ran");
    rig.link("~/plugin/lib/readme", "../README");
    rig
}

pub(crate) fn stored(rig: &Rig) -> usize {
    rig.path(STORE).read_dir().map_or(0, Iterator::count)
}

fn wrapped(rig: &Rig, script: &str) -> Command {
    rig.airlock(["snapshot", "run", "../plugin", "--env", "COPY", "--", "bash", "-ec", script])
}

/// The lines of a refusal between its cause and its remedy.
pub(crate) fn drift_in(stderr: &str) -> Vec<String> {
    let lines =
        stderr.lines().skip_while(|line| !line.starts_with("error[snapshot-drift]")).skip(1);
    let lines = lines.take_while(|line| !line.contains("kept for inspection"));
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn a_copy_keeps_modes_and_links_and_leaves_out_history_and_caches() {
    for rig in Rig::both().map(with_plugin) {
        for left_out in
            [".git/HEAD", ".venv/x", "lib/__pycache__/a.pyc", ".ruff_cache/x", "lib/a.log"]
        {
            rig.write(format!("~/plugin/{left_out}"), "x");
        }
        rig.write("~/plugin/target/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n");
        rig.outside("cd ../plugin; mkdir empty; chmod 750 . ; chmod 666 README; chmod 555 lib")
            .run()
            .ok();
        let made =
            rig.outside("umask 077; airlock snapshot create ../plugin --exclude '*.log'").run();
        assert_eq!(made.stderr, "");
        let copy = made.ok();
        let list = "find . -printf '%p %m %y %l\\n' | sort; find . -type f -links +1";
        assert_eq!(
            rig.outside(list)
                .current_dir(copy)
                .run()
                .ok()
                .lines()
                .map(str::trim)
                .collect::<Vec<_>>(),
            [
                ". 750 d",
                "./README 666 f",
                "./empty 755 d",
                "./lib 555 d",
                "./lib/code.py 644 f",
                "./lib/readme 777 l ../README",
                "./run 755 f"
            ]
        );

        rig.outside("chmod 755 ../plugin/lib; echo edited > ../plugin/README").run().ok();
        assert_eq!(rig.read(format!("{copy}/README")), "original\n");
        let verified = rig.airlock(["snapshot", "verify", copy]).run();
        assert_eq!((verified.ok(), &*verified.stderr), ("", ""));
        rig.airlock(["snapshot", "remove", copy]).run().ok();
        assert_eq!(stored(&rig), 0);
    }
}

#[test]
fn verify_gives_json_and_remove_takes_only_snapshots() {
    let rig = with_plugin(Rig::new());
    let copy = rig.airlock(["snapshot", "create", "../plugin"]).run().ok().to_owned();
    let verify = || rig.airlock(["snapshot", "verify", "--json", &copy]).run();
    let report = |drift: serde_json::Value| json!({ "ok": drift == json!([]), "snapshot": copy, "source": rig.path("~/plugin"), "drift": drift });
    assert_eq!(verify().ok().parse::<serde_json::Value>().unwrap(), report(json!([])));
    rig.write(format!("{copy}/\x1b[2J"), "");
    let ran = verify();
    assert_eq!(drift_in(ran.refused("snapshot-drift")), [r"added \u{1b}[2J"]);
    let expected = report(json!([{ "path": "\x1b[2J", "change": "added" }]));
    assert_eq!(ran.stdout.parse::<serde_json::Value>().unwrap(), expected);

    for other in ["../plugin", &format!("{copy}/lib"), &format!("{copy}x"), &format!("{copy}/..")] {
        for action in ["verify", "remove"] {
            rig.airlock(["snapshot", action, other]).run().refused("snapshot-invalid");
        }
    }
    rig.write(format!("{copy}/../../manifest.json"), "{}");
    assert!(verify().refused("snapshot-invalid").contains("manifest"));
    rig.airlock(["snapshot", "remove", &format!("{copy}/")]).run().ok();
    assert_eq!((stored(&rig), &*rig.read("~/plugin/README")), (0, "original\n"));
}

#[test]
fn a_clean_run_is_silent_keeps_its_status_and_leaves_nothing() {
    require!(PYTHON);
    let rig = with_plugin(Rig::new());
    let script = "cd $COPY/lib; python3 -c 'import code'; test -d __pycache__; cat readme; echo x > ~/plugin/new; exit 3";
    let ran = wrapped(&rig, script).run();
    assert_eq!(
        (ran.status, &*ran.stdout, &*ran.stderr, stored(&rig)),
        (Some(3), "original\n", "", 0)
    );
    rig.airlock(["snapshot", "run", ".", "--env", "A", "--", "no-such"])
        .run()
        .refused("command-not-found");
    rig.airlock(["snapshot", "run", ".", "--env", "A=", "--", "true"]).run().refused("usage");
    // The snapshot store lies inside this source, and is left out of the copy.
    let script = "test ! -e $A/.local/share/airlock; cat $A/plugin/README";
    let home =
        rig.airlock(["snapshot", "run", "..", "--env", "A", "--", "sh", "-ec", script]).run();
    assert_eq!((home.ok(), stored(&rig)), ("original", 0));
}

#[test]
fn any_change_fails_the_run_by_its_path_and_the_copy_is_kept() {
    let rig = with_plugin(Rig::new());
    let changes: [(&str, &[&str]); 9] = [
        ("cp -p README ~/was; echo Original > README; touch -r ~/was README", &["modified README"]),
        ("mkdir a; touch a/$'x\\n\\xff'", &["added a", r"added a/x\n\xff"]),
        ("rm -r lib", &["deleted lib", "deleted lib/code.py", "deleted lib/readme"]),
        ("chmod -x run", &["mode run"]),
        ("chmod 0 lib", &["mode lib"]),
        ("ln -sf ../run lib/readme", &["modified lib/readme"]),
        (
            "rm run; mkfifo run; touch __pycache__ .git",
            &["added .git", "added __pycache__", "modified run"],
        ),
        ("mv $COPY ~/moved; ln -s ~/moved $COPY", &["modified ."]),
        // The manifest on the disk is not the one that counts.
        ("rm run; cp $(airlock snapshot create .)/../../manifest.json ../..", &["deleted run"]),
    ];
    for (change, expected) in changes {
        let ran = wrapped(&rig, &format!("echo $COPY; cd $COPY; {change}")).run();
        assert_eq!(drift_in(ran.refused("snapshot-drift")), expected);
        let again = rig.airlock(["snapshot", "verify", ran.stdout.trim()]).run();
        assert_eq!(drift_in(again.refused("snapshot-drift")), expected);
        rig.airlock(["snapshot", "remove", ran.stdout.trim()]).run().ok();
    }
}

#[test]
fn a_write_by_a_detached_process_after_the_command_has_exited_is_caught() {
    let rig = with_plugin(Rig::new());
    let late = "tail --pid=$1 -s 0.01 -f /dev/null; echo orphaned; read; echo late > $COPY/README";
    let mut run = wrapped(&rig, &format!("setsid -f bash -c '{late}' - $$")).start();
    assert_eq!(run.line(), "orphaned");
    run.send("");
    assert_eq!(drift_in(run.finish().refused("snapshot-drift")), ["modified README"]);
}

#[test]
fn ctrl_c_and_sigterm_leave_nothing_and_a_kill_is_cleared_up_later() {
    let rig = with_plugin(Rig::new());
    let mut pty = Pty::shell(&rig);
    let start = "airlock snapshot run ../plugin --env A -- sh -c";
    for (script, sign) in
        [("echo re''ady; exec cat", "ready"), ("setsid -f sleep 999", "left running: sleep")]
    {
        pty.ask(&format!("{start} '{script}'"), sign);
        assert_eq!(stored(&rig), 1);
        pty.keys("\x03");
        pty.expect("host> ");
        pty.ask("echo status=$?", "status=130");
        pty.expect("host> ");
        assert_eq!(stored(&rig), 0);
    }

    let mut run =
        wrapped(&rig, "trap '' TERM; sleep 999 & trap - TERM; echo $COPY; exec sleep 999").start();
    let copy = run.line();
    assert!(
        rig.airlock(["snapshot", "remove", &copy])
            .run()
            .refused("snapshot-invalid")
            .contains("not ended")
    );
    run.signal(Signal::TERM);
    assert_eq!((run.finish().status, stored(&rig)), (Some(143), 0));

    let mut run = wrapped(&rig, "echo; exec sleep 999").start();
    run.line();
    run.signal(Signal::KILL);
    assert_eq!((run.finish().status, stored(&rig)), (None, 1));
    wrapped(&rig, "true").run().ok();
    assert_eq!(stored(&rig), 0);
}

#[test]
fn a_large_tree_gets_a_bar_and_ctrl_c_during_the_copy_leaves_nothing() {
    let rig = with_plugin(Rig::new());
    rig.outside("cd ../plugin; seq 5000 | xargs touch").run().ok();
    assert_eq!(wrapped(&rig, "true").run().stderr, "");
    rig.outside("truncate -s 64G ../plugin/sparse").run().ok();
    let mut pty = Pty::shell(&rig);
    pty.ask("airlock snapshot create ../plugin", "/5,005 files");
    pty.keys("\x03");
    pty.expect("host> ");
    pty.ask("echo status=$?", "status=130");
    assert_eq!(stored(&rig), 0);
}

#[test]
fn nested_runs_adopt_the_copy_and_only_the_owner_verifies_it() {
    let rig = with_plugin(Rig::new());
    let script = "nested() { airlock snapshot run $1 --env B ${@:3} -- sh -ec \"$2\"; }
        echo edited > ../plugin/README
        nested ../plugin 'test $B = $COPY'
        HOME=$PWD nested ~/plugin 'test $B = $COPY'
        nested $COPY 'test $B = $COPY'
        nested . 'test $B != $COPY'
        nested ../plugin 'test $B != $COPY -a ! -e $B/run; cat $B/README' --exclude run
        nested ../plugin 'touch $B/new'; echo the nested run passed";
    let ran = wrapped(&rig, script).run();
    assert_eq!(ran.stdout, "original\nthe nested run passed\n");
    assert_eq!(
        (drift_in(ran.refused("snapshot-drift")), stored(&rig)),
        (vec!["added new".into()], 1)
    );

    // With its owner gone, nobody would verify a copy, so it is not adopted.
    let lent = wrapped(&rig, "env | grep ^AIRLOCK_SNAPSHOT_; touch $COPY/new").run().stdout;
    let (name, copy) = lent.trim().split_once('=').unwrap();
    wrapped(&rig, "test ! -e $COPY/new").env(name, copy).run().ok();
}

#[test]
fn only_what_changed_in_the_original_during_the_run_draws_a_warning() {
    require!(USER_NAMESPACES);
    let rig = repository(Rig::new());
    rig.outside("echo wip >> file; touch untracked; git config core.fsmonitor ~/mark").run().ok();
    rig.write(".gitattributes", "* filter=x");
    rig.outside("git config filter.x.clean \"$HOME/mark; cat\"; echo uno > file").run().ok();
    let run = |script| {
        rig.airlock(["snapshot", "run", ".", "--env", "A", "--", "sh", "-ec", script]).run()
    };
    assert_eq!(run("true").stderr, "");
    let ran = run("touch stray");
    assert_eq!((ran.ok(), ran.stderr.lines().skip(1).collect::<Vec<_>>()), ("", vec!["  stray"]));
    assert!(!rig.path("~/marker").exists());
    rig.outside("git status").run().ok();
    assert!(rig.path("~/marker").exists());
}

#[test]
fn what_cannot_be_copied_is_refused_by_name_and_leaves_nothing() {
    let rig = with_plugin(Rig::new());
    rig.write("~/secret", CANARY);
    for plant in [
        "ln -s ~/secret bad",
        "ln -s ../../secret bad",
        "ln -s ~/plugin/README bad",
        "ln -s .. top; ln -s top/../secret bad",
        "mkfifo bad",
        "touch bad; chmod 0 bad",
    ] {
        rig.outside(plant).current_dir(rig.path("~/plugin/lib")).run().ok();
        let ran = wrapped(&rig, "echo ran").run();
        assert!(ran.refused("snapshot-invalid").contains("plugin/lib/bad\""), "{ran:?}");
        assert_eq!((&*ran.stdout, stored(&rig)), ("", 0));
        rig.airlock(["snapshot", "run", "../plugin", "--exclude=bad", "--env=A", "--", "true"])
            .run()
            .ok();
        std::fs::remove_file(rig.path("~/plugin/lib/bad")).unwrap();
    }
    for source in ["missing", "../secret"] {
        assert!(
            rig.airlock(["snapshot", "create", source])
                .run()
                .refused("snapshot-invalid")
                .contains(source.trim_start_matches("../"))
        );
    }
}

#[test]
fn a_full_disk_is_said_plainly_and_leaves_no_partial_copy() {
    require!(USER_NAMESPACES);
    let rig = with_plugin(Rig::new());
    rig.write("~/plugin/large", vec![1; 1 << 20]);
    let on_a_disk_of = |size: &str| {
        let script = format!(
            "mount -t tmpfs -o size={size},mode=700 none $XDG_DATA_HOME; airlock snapshot create ../plugin > /dev/null
            status=$?; ls $XDG_DATA_HOME/airlock/snapshots | wc -l; exit $status"
        );
        rig.command("unshare")
            .args(["-Urm", "sh", "-c", &script])
            .env("XDG_DATA_HOME", rig.mkdir("~/disk"))
            .run()
    };
    assert_eq!(on_a_disk_of("2m").ok(), "1");
    let full = on_a_disk_of("512k");
    assert!(
        full.refused("io-failed").contains("No space left") && full.stdout == "0\n",
        "{full:?}"
    );
}

#[test]
fn the_callers_own_children_and_signal_settings_do_not_hold_a_run_up() {
    let rig = with_plugin(Rig::new());
    let run = "exec airlock snapshot run ../plugin --env COPY -- sh -c";
    assert_eq!(rig.outside(&format!("{run} 'echo hi' > >(cat)")).run().ok(), "hi");
    let ran = rig.outside(&format!("trap '' CHLD; {run} 'touch $COPY/new'")).run();
    assert_eq!(drift_in(ran.refused("snapshot-drift")), ["added new"]);
    rig.outside("airlock snapshot create ../plugin > /dev/full").run().refused("io-failed");
    assert_eq!(stored(&rig), 1);
}

#[test]
fn a_nested_run_verifies_in_place_of_an_owner_that_was_killed() {
    let rig = with_plugin(Rig::new());
    let nested = "airlock snapshot run ../plugin --env B -- sh -c 'echo up; tail --pid=$0 -s 0.01 -f /dev/null
        airlock snapshot run . --env C -- true; touch $B/new' $PPID || echo status $?";
    let mut run = wrapped(&rig, &format!("({nested}) & wait")).start();
    run.line();
    run.signal(Signal::KILL);
    let ran = run.finish();
    assert_eq!((&*ran.stdout, drift_in(&ran.stderr)), ("status 125\n", vec!["added new".into()]));
}
