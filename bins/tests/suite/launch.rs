//! What cannot be launched gets a coded error with a remedy, and nothing runs.

use crate::rig::{CANARY, Rig, Run, require};

#[test]
fn bad_input_is_refused_with_its_own_code() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("plain", "echo hello");
    rig.script("orphan", "#!/no/such/interpreter\n");
    let cases: &[(&[&str], &str)] = &[
        (&["run"], "usage"),
        (&["run", "--backend", "docker", "touch", "ran"], "usage"),
        (&["--config", "x", "run", "--no-project-config", "touch", "ran"], "usage"),
        (&["run", "no-such-\x1b[2J"], "command-not-found"),
        (&["run", "./orphan"], "command-not-found"),
        (&["run", "./plain"], "command-not-executable"),
        (&["run", "--allow-read", "../absent", "touch", "ran"], "config-invalid"),
        (&["run", "--allow-read", "/", "touch", "ran"], "config-invalid"),
        (&["run", "--allow-host", "https://a.test/x", "touch", "ran"], "config-invalid"),
        (&["run", "--allow-host", "a*.test", "touch", "ran"], "config-invalid"),
        (&["run", "--passthrough-env", "KEY=canary-7f3a91", "touch", "ran"], "config-invalid"),
        (&["run", "--backend", "seatbelt", "touch", "ran"], "confine-unavailable"),
    ];
    let mut messages = String::new();
    for (args, code) in cases {
        messages += rig.airlock([]).args(*args).run().refused(code);
    }
    assert!(!rig.path("ran").exists() && !messages.contains(CANARY));
    insta::assert_snapshot!(rig.redact(&messages));
    rig.airlock(["run", "--backend", "namespaces", "touch", "ran"]).run().ok();
    assert!(rig.path("ran").exists());
}

#[test]
fn a_missing_shim_means_no_launch() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    std::fs::remove_file(rig.bin.join("airlock-shim")).unwrap();
    rig.inside("touch ran").run().refused("confine-unavailable");
    assert!(!rig.path("ran").exists());
}

/// Runs a session in a user namespace that `prepare` has damaged.
fn run_in_damaged_namespace(rig: &Rig, prepare: &str) -> crate::rig::Ran {
    let script = format!(
        "mount -t tmpfs tmpfs /run; mkdir -p /run/user/0; {prepare}; airlock run touch ran"
    );
    rig.command("unshare").args(["-rm", "sh", "-ec", &script]).run()
}

#[test]
fn a_host_without_namespaces_is_told_why_and_how_to_fix_it() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for limit in ["max_user_namespaces", "max_net_namespaces"] {
        let ran = run_in_damaged_namespace(&rig, &format!("echo 0 > /proc/sys/user/{limit}"));
        assert!(
            ran.refused("confine-unavailable").contains(&format!("sysctl -w user.{limit}=")),
            "{ran:?}"
        );
    }
    // As a container does, mask part of /proc: namespaces can then be made, and not set up.
    let ran = run_in_damaged_namespace(
        &rig,
        "touch /run/.containerenv; mount --bind /dev/null /proc/uptime",
    );
    assert!(ran.refused("confine-unavailable").contains("container"), "{ran:?}");
    assert!(!rig.path("ran").exists());
    run_in_damaged_namespace(&rig, "true").ok();
    assert!(rig.path("ran").exists());
}

#[test]
fn a_dry_run_shows_the_plan_and_runs_nothing() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write(".env", "");
    rig.global(&format!("[agent]\nenv = {{ KEY = '{CANARY}' }}\nfilesystem.hide = ['**/.env']"));
    let ran = rig.airlock(["run", "--dry-run", "--allow-host", "a.test", "touch", "ran"]).run();
    let plan = rig.redact(ran.ok());
    let expected = [
        "backend    namespaces",
        "write      \"/home/project\"",
        "hidden     \"/home/project/.env\"",
        "allow      a.test",
        "variable   KEY",
    ];
    for line in expected {
        assert!(plan.lines().any(|shown| shown.starts_with(line)), "{line} in {plan}");
    }
    assert!(!plan.contains(CANARY) && !rig.path("ran").exists());
}

#[test]
fn programs_of_different_releases_say_so() {
    require!(PYTHON);
    let rig = Rig::new();
    rig.outside("airlock daemon start; airlock daemon stop").run().ok();
    std::fs::remove_file(rig.bin.join("airlockd")).unwrap();
    rig.script(rig.bin.join("airlockd"), "echo airlockd 0.0.1");
    for command in ["daemon start", "daemon run", "takeover on"] {
        let ran = rig.outside(&format!("airlock {command}")).run();
        assert!(ran.refused("confine-unavailable").contains("and airlockd is 0.0.1"));
    }
    let hello = r"import socket, subprocess; ours, theirs = socket.socketpair(); shim = subprocess.Popen('airlock-shim', stdin=theirs); theirs.close(); ours.send(HELLO); print(ours.makefile('rb').read())";
    let output =
        rig.command("python3").args(["-c", &hello.replace("HELLO", r"b'\6\0\0\0\x050.0.1'")]).run();
    assert!(output.ok().contains("airlock is version 0.0.1, and airlock-shim is"), "{output:?}");
}
