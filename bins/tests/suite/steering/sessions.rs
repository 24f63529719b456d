//! `reload` and `stop`, and what holds for every command that steers a session.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::Signal;

use super::{Agent, Feed, id_of, sessions};
use crate::rig::{Rig, Run, Server, require};

#[test]
fn reload_applies_what_was_approved_and_says_what_must_wait() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    rig.global(&server.config(&[], &["old.test", "new.test"]));
    rig.write("~/data/a", "a\n");
    rig.approve("network.allow = ['old.test']");
    let mut agent = Agent::start(&rig);
    let probe = format!(
        "for host in old.test new.test {}; do curl -fs http://$host || echo closed; done; cat ~/data/a",
        server.address
    );
    let before = agent.run(&probe);
    assert!(before.starts_with("served old.test /\nclosed\nclosed\ncat: "), "{before}");

    let config = format!(
        "network = {{ allow = ['new.test'], host_ports = [{}] }}
        agent = {{ filesystem.read = ['~/data'], env.COLOR = 'red' }}",
        server.address.port()
    );
    rig.write("airlock.toml", &config);
    rig.airlock(["reload"]).run().refused("trust-unapproved");
    assert_eq!(agent.run(&probe), before);

    rig.approve(&config);
    let ran = rig.airlock(["reload"]).run();
    ran.ok();
    let (applied, waiting) = ran.stderr.split_once("wait for a restart").unwrap();
    assert!(applied.contains("new.test") && applied.contains("data"), "{ran:?}");
    assert!(waiting.contains("COLOR") && !waiting.contains("new.test"), "{ran:?}");
    let after = format!("closed\nserved new.test /\nserved {} /\na", server.address);
    assert_eq!(agent.run(&probe), after);
}

#[test]
fn a_reload_keeps_what_was_revoked_and_drops_what_is_no_longer_saved() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    let port = server.address.port();
    rig.global(&server.config(&[], &["new.test"]));
    rig.approve(&format!("network.host_ports = ['{}-{port}']", port - 1));
    let mut agent = Agent::start(&rig);
    let mut feed = Feed::open(&rig);
    agent.begin("airlock ask new.test --reason x");
    rig.airlock(["allow", "--save", id_of(&feed.until(1)[0])]).run().ok();
    agent.output();
    let probe = format!("curl -s http://new.test {} | grep -c served", server.address);
    assert_eq!(agent.run(&probe), "2");

    rig.airlock(["allow", "--revoke", &port.to_string()]).run().ok();
    rig.write("airlock.local.toml", "");
    rig.approve(&format!("network.host_ports = ['{}-{port}']", port - 2));
    rig.airlock(["reload"]).run().ok();
    assert_eq!(agent.run(&probe), "0");
}

#[test]
fn stop_ends_a_session_as_an_ordinary_exit_does() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in Rig::on_both_backends() {
        let script =
            "git init -q new; echo evil > new/.git/hooks/pre-commit; chmod +x new/.git/hooks/*
            trap 'echo saved > state; exit 3' TERM; echo up; read _";
        let mut session = rig.inside(script).start();
        session.line();
        rig.airlock(["stop"]).run().ok();

        // All of this is done by the time that `stop` returns.
        assert_eq!(rig.read("state"), "saved\n");
        assert!(!rig.path("new/.git/hooks/pre-commit").exists());
        assert!(sessions(&rig).is_empty());
        let ran = session.finish();
        assert!(ran.status == Some(3) && ran.stderr.contains("set aside"), "{ran:?}");
        rig.airlock(["stop"]).run().refused("session-invalid");
    }
}

#[test]
fn stop_ends_an_agent_that_ignores_it() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut session = rig.inside("trap '' TERM HUP; echo up; read _").start();
    session.line();
    rig.airlock(["stop"]).run().ok();
    assert!(sessions(&rig).is_empty());
}

#[test]
fn a_daemon_is_stopped_and_says_what_it_cannot_do() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.approve("[tools.echo]");
    rig.airlock(["daemon", "start"]).run().ok();
    let refused = ["reload", "shell", "allow --host-port 80"]
        .map(|command| rig.outside(&format!("airlock {command}")).run());
    rig.airlock(["stop"]).run().ok();
    for ran in refused {
        assert!(ran.refused("session-invalid").contains("airlock daemon restart"));
    }
    assert!(sessions(&rig).is_empty());
}

#[test]
fn of_several_sessions_one_is_named() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/data/a", "a");
    let mut first = Agent::start(&rig);
    let id = sessions(&rig)[0]["id"].as_str().unwrap().to_owned();
    let mut second = Agent::start(&rig);
    for command in ["stop", "reload", "shell"] {
        assert!(rig.airlock([command]).run().refused("usage").contains(&id));
    }

    rig.airlock(["allow", "--session", &id, "--read", "~/data"]).run().ok();
    assert_eq!(first.run("cat ~/data/a"), "a");
    assert!(second.run("cat ~/data/a").contains("No such file"));
    rig.airlock(["stop", &id]).run().ok();
    assert_eq!(second.run("echo alive"), "alive");
    assert_eq!(sessions(&rig).len(), 1);
}

#[test]
fn a_stopped_session_keeps_no_command_from_the_others() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/data/a", "a");
    let stopped = Agent::start(&rig);
    let stopped_id = sessions(&rig)[0]["id"].as_str().unwrap().to_owned();
    let mut agent = Agent::start(&rig);
    let ids = sessions(&rig);
    let id = ids.iter().map(|it| it["id"].as_str().unwrap()).find(|id| *id != stopped_id).unwrap();
    stopped.0.signal(Signal::STOP);

    let ran = rig.airlock(["allow", "--read", "~/data"]).run();
    assert!(ran.stderr.contains(&stopped_id), "{ran:?}");
    assert_eq!(agent.run("cat ~/data/a"), "a");
    let mut feed = Feed::open(&rig);
    agent.begin("airlock ask new.test --reason x; echo $?");
    feed.answer(&rig, "allow");
    assert!(agent.output().ends_with("\n0"));
    assert_eq!(rig.airlock(["shell", id, "--", "echo", "in"]).run().ok(), "in");
    rig.airlock(["stop", id]).run().ok();
}

#[test]
fn a_session_whose_shim_is_stopped_keeps_no_grant_from_the_others() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/data/a", "a");
    let stuck = Agent::start(&rig);
    let mut agent = Agent::start(&rig);
    let pid = stuck.0.id();
    let script = format!(
        "shim=$(cat /proc/{pid}/task/*/children); trap 'kill -CONT $shim' EXIT; kill -STOP $shim
        for pid in $shim; do until grep -q '^State:.T' /proc/$pid/status; do :; done; done
        airlock allow --read ~/data"
    );
    let ran = rig.outside(&script).run();
    assert!(ran.status == Some(0) && ran.stderr.contains("session-stale"), "{ran:?}");
    assert_eq!(agent.run("cat ~/data/a"), "a");
}

#[test]
fn nothing_steers_a_session_from_inside_a_sandbox() {
    require!(USER_NAMESPACES, LANDLOCK);
    for rig in Rig::on_both_backends() {
        let data = rig.write("~/data/a", "a");
        let mut agent = Agent::start(&rig);
        let mut feed = Feed::open(&rig);
        agent.run("airlock ask new.test --reason x > /dev/null 2>&1 &");
        let request = feed.until(1).remove(0);
        let id = id_of(&request);
        let session = request["session"].as_str().unwrap();
        // Without its variables, Airlock cannot tell where it is, and looks for the session.
        let disguise = format!("env -i HOME={} {}/airlock", rig.home.display(), rig.bin.display());
        for command in [
            format!("allow --read {}", data.display()),
            format!("allow --write {}", data.display()),
            "allow --publish 4100".into(),
            "allow --host-port 4100".into(),
            "allow --revoke old.test".into(),
            format!("allow {id}"),
            format!("refuse {id}"),
            "pending".into(),
            "reload".into(),
            format!("shell {session} -- true"),
            format!("stop {session}"),
        ] {
            let refused = agent.run(&format!("airlock {command}; echo $?"));
            assert!(refused.starts_with("error[inside-sandbox]"), "{command}: {refused}");
            assert!(refused.ends_with("\n125"), "{command}: {refused}");
            let output = agent.run(&format!("{disguise} {command}"));
            assert!(!output.contains("new.test"), "{command}: {output}");
        }

        let pending = rig.airlock(["pending"]).run();
        assert!(pending.ok().contains(id));
        assert!(agent.run(&format!("cat {}", data.display())).starts_with("cat: "));
        assert!(!rig.airlock(["log"]).run().ok().contains("the user"));
    }
}

/// By thread, how often each thread of `pid` and its descendants has been switched out.
fn switch_counts(pid: u32, counts: &mut BTreeMap<String, String>) {
    for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
        let read = |name| fs::read_to_string(task.path().join(name)).unwrap_or_default();
        let status = read("status");
        let switches: Vec<_> = status.lines().filter(|line| line.contains("ctxt_")).collect();
        let name = format!("{} {}", task.file_name().display(), read("comm").trim());
        counts.insert(name, switches.concat());
        for child in read("children").split_whitespace() {
            switch_counts(child.parse().unwrap(), counts);
        }
    }
}

#[test]
#[ignore = "slow: it watches an idle session for half a minute"]
fn a_session_that_was_steered_and_is_followed_never_wakes() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.mkdir("~/data");
    let mut agent = Agent::start(&rig);
    let mut feed = Feed::open(&rig);
    let port = crate::rig::free_port().to_string();
    rig.airlock(["allow", "--write", "~/data", "--publish", &port, "--host-port", "9"]).run().ok();
    agent.begin("airlock ask new.test --reason x");
    feed.answer(&rig, "allow");
    agent.output();
    let mut shell = rig.airlock(["shell", "--", "sh", "-c", "echo in; read _"]).start();
    shell.line();

    let count = || {
        // Time is what is being tested. The first span also lets spare threads end.
        std::thread::sleep(std::time::Duration::from_secs(15));
        let mut counts = BTreeMap::new();
        for pid in [agent.0.id(), shell.id()] {
            switch_counts(pid, &mut counts);
        }
        counts
    };
    let before = count();
    assert!(before.len() > 5, "{before:?}");
    assert_eq!(count(), before);
}
