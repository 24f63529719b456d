//! Promise 3: which processes a sandbox can reach, and that its own end with it.

use rustix::process::{Pid, Signal};

use super::{each_user_and_backend, failures_inside};
use crate::rig::{CANARY, Rig, Run, require};

#[test]
fn p3_no_process_of_the_hosts_is_signalled_or_traced() {
    require!(PYTHON);
    for rig in each_user_and_backend() {
        // It lets any process trace it, so that only the sandbox stands in the way.
        let open = "import ctypes; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_ulong(-1), 0, 0, 0); print(flush=True); input()";
        let mut host =
            rig.command("setsid").args(["python3", "-Sc", open]).env("KEY", CANARY).start();
        host.line();
        let id = host.id();
        let lines = [
            format!("os.kill({id}, signal.SIGCONT)"),
            format!("os.killpg({id}, signal.SIGCONT)"),
            format!("signal.pidfd_send_signal(os.open('/proc/{id}', os.O_RDONLY), signal.SIGCONT)"),
            format!("open('/proc/{id}/environ').read()"),
            format!("open('/proc/{id}/mem')"),
            format!("resource.prlimit({id}, resource.RLIMIT_CPU, (9999, 9999))"),
            format!("os.setpriority(os.PRIO_PROCESS, {id}, 19)"),
            format!("call('ptrace', 0x4206, {id}, 0, 0)"),
        ];
        super::assert_all_refused(&rig, &lines);
        let init: [String; 1] =
            ["open('/proc/%d/environ' % int(open('parent').read())).read()".into()];
        rig.write("lines", &init[0]);
        assert_eq!(
            rig.inside("echo $PPID > parent; python3 -S attempt.py < lines").run().ok(),
            init[0]
        );
    }
}

#[test]
fn p3_its_own_processes_and_terminals_work_and_it_types_into_none() {
    require!(PYTHON);
    for rig in each_user_and_backend() {
        let script = "sleep 999 & kill $!; wait $! || echo $?; setsid sleep 999 & until kill -- -$! 2> /dev/null; do :; done; wait $! || echo $?; nice -n1 timeout 999 echo done";
        assert_eq!(rig.inside(script).run().ok(), "143\n143\ndone");
        let typing = "a, b = os.openpty(); fcntl.ioctl(b, termios.TIOCSTI, b'x')";
        let lines = [
            "a, b = os.openpty(); os.write(b, b'x'); assert os.read(a, 1) == b'x'".into(),
            typing.into(),
        ];
        assert_eq!(failures_inside(&rig, &lines), [typing]);
    }
}

/// Starts processes that try to outlive the session. Each holds `lock`, so that can be taken only
/// once all are dead.
const SURVIVORS: &str = "exec 9> lock; flock 9; setsid sleep 999 & (setsid nohup sleep 999 > /dev/null 2>&1 &); echo $PPID";

#[test]
fn p3_the_whole_tree_ends_with_the_session() {
    for rig in each_user_and_backend() {
        rig.inside(SURVIVORS).run().ok();
        rig.outside("flock -n lock true").run().ok();
        let mut session = rig.inside(&format!("{SURVIVORS}; wait")).start();
        session.line();
        assert_eq!(rig.outside("flock -n lock true").run().status, Some(1));
        session.signal(Signal::KILL);
        rig.outside("flock lock true").run().ok();
    }
}

#[test]
fn with_landlock_the_tree_ends_even_if_its_init_is_killed() {
    require!(LANDLOCK);
    let rig = Rig::new().on("landlock");
    let mut session = rig.inside(&format!("{SURVIVORS}; wait")).start();
    let init = Pid::from_raw(session.line().parse().unwrap()).unwrap();
    rustix::process::kill_process(init, Signal::KILL).unwrap();
    assert_eq!(session.finish().status, Some(137));
    rig.outside("flock -n lock true").run().ok();
}
