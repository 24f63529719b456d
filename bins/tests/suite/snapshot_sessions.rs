//! `[snapshots]`: a session sees a frozen copy, and never the original.

use rustix::process::Signal;

use crate::rig::{CANARY, Pty, Rig, Run, require};
use crate::snapshots::{drift_in, stored, with_plugin};

const PLUGIN: &str = "[snapshots.plugin]\npath = '../plugin'\nenv = 'PLUGIN'\n";

#[test]
fn the_copy_is_read_only_and_the_original_is_invisible() {
    require!(USER_NAMESPACES);
    for rig in Rig::both().map(with_plugin) {
        rig.write("~/plugin/debug.log", "");
        rig.write("~/plugin/lib/.env", CANARY);
        rig.approve(&format!(
            "agent.filesystem.hide = ['../plugin/**/.env']\n{PLUGIN}exclude = ['*.log']"
        ));
        let mut session = rig
            .inside("$PLUGIN/run; read; cat $PLUGIN/lib/readme; cd $PLUGIN; echo * lib/.e*")
            .start();
        assert_eq!(session.line(), "ran");
        rig.write("~/plugin/README", "edited meanwhile");
        session.send("");
        let ran = session.finish();
        assert_eq!((ran.ok(), &*ran.stderr), ("original\nREADME lib run lib/.e*", ""));

        let probe = "PLUGIN=${PLUGIN:-../plugin}; touch $PLUGIN/new";
        rig.assert_denied(probe, "Read-only file system");
        rig.assert_denied("cat ../plugin/README", "No such file");
        rig.assert_denied(
            "cat ${PLUGIN:-}/../../manifest.json || exec cat ../plugin/run",
            "No such file",
        );
        // The original stays unreadable even when it is on PATH.
        let on_path = format!("{}:{}", rig.search_path(), rig.path("~/plugin").display());
        assert!(
            rig.inside("cat ../plugin/run")
                .env("PATH", on_path)
                .run()
                .stderr
                .contains("Permission denied")
        );
        assert!(!rig.inside("env").run().ok().contains("home/plugin"));
        assert!(rig.airlock(["run", "--dry-run", "true"]).run().ok().contains("/copy/plugin"));
        let litter = rig.outside("find ~/.local/share/airlock -name copy").run();
        assert_eq!((litter.ok(), stored(&rig)), ("", 0));
    }
}

#[test]
fn a_write_to_a_writable_copy_fails_the_run() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_plugin(Rig::new());
    rig.approve(&format!("{PLUGIN}writable = true"));
    let clean = rig.inside("cd $PLUGIN/lib; python3 -c 'import code'; test -d __pycache__").run();
    assert_eq!((clean.ok(), &*clean.stderr, stored(&rig)), ("", "", 0));
    let ran = rig.inside("echo changed > $PLUGIN/README").run();
    assert_eq!(drift_in(ran.refused("snapshot-drift")), ["modified README"]);
    assert_eq!((stored(&rig), &*rig.read("~/plugin/README")), (1, "original\n"));
    assert!(rig.airlock(["log"]).run().ok().contains("snapshot-drift"));
}

#[test]
fn a_source_that_a_sandbox_sees_or_chose_is_refused() {
    require!(USER_NAMESPACES);
    let rig = with_plugin(Rig::new());
    rig.approve(PLUGIN);
    rig.airlock(["run", "true"]).run().ok();
    for flag in ["--allow-read=..", "--allow-read=../plugin", "--allow-write=../plugin/lib"] {
        assert!(
            rig.airlock(["run", flag, "true"]).run().refused("config-invalid").contains("overlaps")
        );
    }
    rig.mkdir("inner");
    rig.link("planted", rig.path("~/plugin"));
    for (change, code) in [
        (("../plugin", "inner"), "config-invalid"),
        (("../plugin", "../missing"), "config-invalid"),
        (("PLUGIN", "PATH"), "config-invalid"),
        (("../plugin", "planted"), "anchor-unsafe"),
    ] {
        rig.approve(&PLUGIN.replace(change.0, change.1));
        rig.airlock(["run", "true"]).run().refused(code);
        assert_eq!(stored(&rig), 0);
    }
}

#[test]
fn sessions_adopt_an_enclosing_runs_copy() {
    require!(USER_NAMESPACES);
    let rig = with_plugin(Rig::new());
    rig.approve(&format!("{PLUGIN}writable = true"));
    let script = "echo edited > ../plugin/README
        for n in 1 2 3 4; do airlock run -- sh -c \"test \\$PLUGIN = $COPY && cat $COPY/README\" & done; wait
        airlock run -- airlock snapshot run ../plugin --env INNER -- sh -c 'touch $INNER/new'; echo passed";
    let ran = rig
        .airlock(["snapshot", "run", "../plugin", "--env", "COPY", "--", "bash", "-ec", script])
        .run();
    assert_eq!(ran.stdout, "original\n".repeat(4) + "passed\n", "{ran:?}");
    assert_eq!(
        (drift_in(ran.refused("snapshot-drift")), stored(&rig)),
        (vec!["added new".into()], 1)
    );
}

#[test]
fn a_created_copy_can_be_granted_and_is_read_only() {
    require!(USER_NAMESPACES);
    let rig = with_plugin(Rig::new());
    let copy = rig.airlock(["snapshot", "create", "../plugin"]).run().ok().to_owned();
    let ran = rig
        .airlock(["run", "--allow-read", &copy, "sh", "-c", "cat $0/README; touch $0/new", &copy])
        .run();
    assert!(ran.stdout == "original\n" && ran.stderr.contains("Read-only"), "{ran:?}");
    rig.airlock(["run", "--allow-write", &copy, "true"]).run().refused("anchor-unsafe");
}

#[test]
fn a_grant_over_the_store_moves_the_copy() {
    require!(USER_NAMESPACES);
    let rig = with_plugin(Rig::new());
    rig.approve(PLUGIN);
    let ran = rig
        .airlock(["run", "--allow-read=../.local", "sh", "-c", "echo $PLUGIN; cat $PLUGIN/README"])
        .run();
    assert_eq!(ran.ok(), "/.airlock/snapshots/plugin/plugin\noriginal");
}

#[test]
fn an_interrupted_session_leaves_nothing() {
    require!(USER_NAMESPACES);
    let rig = with_plugin(Rig::new());
    rig.approve(PLUGIN);
    let mut pty = Pty::shell(&rig);
    pty.ask("airlock run sh -c 'echo re''ady; exec cat'", "ready");
    assert_eq!(stored(&rig), 1);
    pty.keys("\x03");
    pty.expect("host> ");
    assert_eq!(stored(&rig), 0);

    let mut session = rig.inside("echo; exec sleep 999").start();
    session.line();
    session.signal(Signal::TERM);
    assert_eq!((session.finish().status, stored(&rig)), (Some(143), 0));
}

#[test]
fn no_copy_shows_what_is_hidden_in_its_source() {
    require!(USER_NAMESPACES);
    let rig = with_plugin(Rig::new());
    rig.write("~/plugin/key.pem", CANARY);
    rig.approve(&format!("agent.filesystem.hide = ['../plugin/**/*.pem']\n{PLUGIN}"));
    let script = "cat $COPY/key.pem; rm ../plugin/key.pem; airlock run -- sh -c 'echo; ls $PLUGIN'
        airlock run --allow-read $COPY true";
    let ran = rig
        .airlock(["snapshot", "run", "../plugin", "--env", "COPY", "--", "bash", "-ec", script])
        .run();
    assert!(ran.refused("config-invalid").contains("key.pem"));
    assert_eq!(ran.stdout, format!("{CANARY}\nREADME\nlib\nrun\n"));
    assert!(rig.airlock(["why", "../plugin/run"]).run().ok().contains("The copy is at $PLUGIN"));
}
