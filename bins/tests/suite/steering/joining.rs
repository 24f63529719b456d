//! `airlock shell`.

use super::Agent;
use crate::rig::{CANARY, Pty, Rig, Run, Server, require};

#[test]
fn a_shell_has_exactly_the_agents_confinement() {
    require!(USER_NAMESPACES, LANDLOCK, CURL);
    for rig in Rig::on_both_backends() {
        let server = Server::http();
        rig.global(&server.config(&["listed.test"], &["listed.test", "other.test"]));
        rig.outside("git init -q").run().ok();
        let secret = rig.write("~/secret", CANARY);
        let mut agent = Agent::start(&rig);
        let probe = format!(
            "grep -E '^(Cap|NoNew|Seccomp|Uid|Gid|Groups|Umask|Sig(Blk|Ign))' /proc/self/status
            readlink /proc/self/ns/*; cat /proc/self/cgroup /proc/self/limits; ls /proc/self/fd
            env | grep -v '^SHLVL\\|^_=' | sort; pwd; cat {}; echo work > made; cat made
            curl -s http://listed.test http://other.test {}; unshare -U true",
            secret.display(),
            server.address
        );
        let expected = agent.run(&probe);
        assert!(expected.contains("served listed.test") && expected.contains("host-denied"));

        let mut shell = rig.airlock(["shell", "--", "bash", "-c", &format!("exec 2>&1; {probe}")]);
        let ran = shell.env("API_TOKEN", CANARY).run();
        let seen: Vec<_> = ran.stdout.trim_end().lines().map(str::trim_end).collect();
        assert_eq!(seen, expected.lines().collect::<Vec<_>>());
        assert!(!ran.stdout.contains(CANARY));
    }
}

#[test]
fn a_command_gets_its_streams_and_passes_its_status_on() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in Rig::on_both_backends() {
        let mut agent = Agent::start(&rig);
        agent.run("echo agents > ${TMPDIR:-/tmp}/note");
        let script =
            "echo in | airlock shell -- sh -c 'cat - ${TMPDIR:-/tmp}/note; echo err >&2; exit 7'";
        let ran = rig.outside(script).run();
        assert_eq!((ran.status, &*ran.stdout, &*ran.stderr), (Some(7), "in\nagents\n", "err\n"));
        let killed = rig.outside("airlock shell -- sh -c 'kill -KILL $$' || echo $?").run();
        assert_eq!(killed.ok(), "137");
        rig.airlock(["shell", "--", "no-such-program"]).run().refused("command-not-found");
        assert_eq!(agent.run("echo alive"), "alive");

        let mut shell = rig.airlock(["shell", "--", "sh", "-c", "echo in; exec sleep 999"]).start();
        shell.line();
        agent.0.finish().ok();
        assert_ne!(shell.finish().status, Some(0));
    }
}

#[test]
fn a_shell_has_a_terminal_of_its_own_with_job_control() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in Rig::on_both_backends() {
        let mut agent = Agent::start(&rig);
        let mut terminal = Pty::shell(&rig);
        let settings = terminal.settings();
        terminal.ask("airlock shell; echo status=$?", "$ ");
        terminal.ask("echo sandbox=$AIRLOCK_SANDBOX", "sandbox=1");
        terminal.resize(30, 100);
        terminal
            .ask("until [ \"$(stty size)\" = '30 100' ]; do :; done; echo re''sized", "resized");

        terminal.ask("sh -c 'echo sl''eeps; exec sleep 999'", "sleeps");
        terminal.keys("\x1a");
        terminal.expect("Stopped");
        // `wait` skips a job that is stopped, and the shell will not exit until it has seen that end.
        terminal
            .ask("kill -KILL %1; while jobs %1 > /dev/null 2>&1; do :; done; echo go''ne", "gone");
        terminal.ask("sh -c 'echo sl''eeps; exec sleep 999'", "sleeps");
        terminal.keys("\x03");
        terminal.ask("exit 5", "status=5");
        terminal.expect("host> ");
        assert_eq!(terminal.settings(), settings);
        assert_eq!(agent.run("echo alive"), "alive");
    }
}
