//! Promise 3: a sandbox sees and signals only its own, and dies whole when its session does.

use rustix::process::Signal;

use crate::rig::{Rig, Run, require};

/// Leaves a process that is in a session of its own, ignores signals, and holds a lock.
const DAEMON: &str =
    "exec 9> lock; flock 9; (trap '' TERM HUP INT; setsid sleep 999 <&- >&- 2>&- &); echo up";

#[test]
fn host_processes_cannot_be_seen_or_signalled() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        let mut host = rig.outside("echo up; read _").start();
        host.line();
        rig.assert_denied(&format!("kill -0 {}", host.id()), "No such process");
        rig.assert_denied(&format!("cat /proc/{}/environ", host.id()), "No such file");
        rig.inside("sleep 999 & kill $!; wait $! || test $? = 143").run().ok();
    }
}

#[test]
fn privileges_cannot_be_regained_nor_init_traced() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        rig.assert_denied("unshare --user --map-root-user true", "Operation not permitted");
        let status =
            rig.inside("grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status | cut -f2").run();
        assert_eq!(status.ok(), "1\n2");
        let ran = rig.inside("cat /proc/1/environ").run();
        assert!(ran.stderr.contains("Permission denied"), "{ran:?}");
        assert_eq!(rig.inside("id -u").run().ok(), rig.outside("id -u").run().ok());
    }
}

#[test]
fn host_shared_memory_is_out_of_reach() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        let made = rig.outside("ipcmk -M 4096 | grep -o '[0-9]*$'").run();
        rig.assert_denied(&format!("ipcrm -m {}", made.ok()), "invalid id");
    }
}

#[test]
fn nothing_survives_the_command() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        assert_eq!(rig.inside(DAEMON).run().ok(), "up");
        rig.outside("flock --nonblock lock true").run().ok();
    }
}

#[test]
fn nothing_survives_sigkill_of_the_session_or_of_its_shim() {
    require!(USER_NAMESPACES);
    for rig in Rig::both() {
        for victim in ["session", "shim"] {
            let mut session = rig.inside(&format!("{DAEMON}; sleep 999")).start();
            assert_eq!(session.line(), "up");
            assert_eq!(rig.outside("flock --nonblock lock true").run().status, Some(1));
            if victim == "session" {
                session.signal(Signal::KILL);
            } else {
                let children = format!("/proc/{0}/task/{0}/children", session.id());
                rig.outside(&format!("kill -KILL $(cat {children})")).run().ok();
            }
            rig.outside("flock lock true").run().ok();
            assert_eq!(session.finish().status, (victim == "shim").then_some(137));
        }
    }
}

#[test]
fn status_and_signals_pass_through() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    assert_eq!(rig.inside("exit 42").run().status, Some(42));
    assert_eq!(rig.inside("kill -SEGV $$").run().status, Some(139));
    for (signal, name) in
        [(Signal::TERM, "TERM"), (Signal::INT, "INT"), (Signal::HUP, "HUP"), (Signal::USR1, "USR1")]
    {
        let script = format!("trap 'echo got {name}; exit 7' {name}; sleep 999 & echo up; wait");
        let mut session = rig.inside(&script).start();
        session.line();
        session.signal(signal);
        assert_eq!(session.line(), format!("got {name}"));
        assert_eq!(session.finish().status, Some(7));
    }
}

#[test]
fn orphans_are_reaped() {
    require!(USER_NAMESPACES);
    // A zombie can still be signalled, so `tail` ends only once init has reaped the orphan.
    let script = "orphan=$(true & echo $!); tail -s 0.01 --pid=$orphan -f /dev/null; test ! -e /proc/$orphan";
    Rig::new().inside(script).run().ok();
}

#[test]
fn a_timeout_ends_even_a_command_that_ignores_it() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("[agent]\ntimeout = 1");
    rig.inside("trap '' TERM; sleep 999").run().refused("timeout");
}

#[test]
fn pipes_are_exact_and_end_as_usual() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let script = "head -c 5000000 /dev/urandom > data; cat data | airlock run cat | cmp - data
        airlock run cat < data > copy; cmp copy data
        airlock run yes | head -1
        airlock run -- sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1
        printf 'a\\nb\\n' | while read line; do airlock run echo $line; done";
    assert_eq!(rig.outside(script).run().ok(), "y\n1\n2\n3\na\nb");
}

#[test]
fn fifty_launches_at_once_all_succeed() {
    require!(USER_NAMESPACES, MANY_OPEN_FILES);
    let rig = Rig::new();
    rig.write("~/.claude/settings.json", r#"{"model": "large"}"#);
    rig.write("~/.claude/skills/one/SKILL.md", "skill");
    rig.write("~/.gitconfig", "[user]\nname = Someone");
    let script = "grep -q large ~/.claude/settings.json; cat ~/.claude/skills/one/SKILL.md";
    let start = |_| rig.airlock(["run", "--profile", "claude", "--", "sh", "-ec", script]).start();
    for session in (0..50).map(start).collect::<Vec<_>>() {
        let ran = session.finish();
        assert_eq!((ran.ok(), &*ran.stderr), ("skill", ""));
    }
}
