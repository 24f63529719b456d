//! `airlock ask`, and the ways in which the user learns of it and answers.

use super::{Agent, Feed, id_of};
use crate::profiles::agent;
use crate::rig::{CANARY, Pty, Rig, Run, Server, require};

#[test]
fn the_agent_waits_for_a_yes_and_then_has_what_it_asked_for() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    rig.global(&server.config(&[], &["new.test"]));
    rig.write("~/data/a", "a\n");
    let mut agent = Agent::start(&rig);
    let mut feed = Feed::open(&rig);
    for (wanted, kind, then, expected) in [
        ("https://new.test/docs", "host", "curl -s http://new.test", "served new.test /"),
        ("--read ~/data", "read", "cat ~/data/a", "a"),
        ("--write ~/data", "write", "echo b > ~/data/b && cat ~/data/b", "b"),
    ] {
        let script = format!("airlock ask {wanted} --reason 'for the task' 2> /dev/null && {then}");
        agent.begin(&script);
        let request = feed.answer(&rig, "allow");
        assert!(request["kind"] == kind && request["reason"] == "for the task", "{request}");
        assert_eq!(agent.output(), expected);
        // What it has already is not asked for again.
        assert_eq!(agent.run(&script), expected);
    }
}

#[test]
fn a_no_or_no_answer_is_request_refused() {
    require!(USER_NAMESPACES, LANDLOCK, CURL);
    for rig in Rig::on_both_backends() {
        let mut agent = Agent::start(&rig);
        let mut feed = Feed::open(&rig);
        let is_refused =
            |output: &str| output.contains("error[request-refused]") && output.ends_with("\n125");
        agent.begin("airlock ask new.test --reason x; echo $?");
        let request = feed.answer(&rig, "refuse");
        assert!(is_refused(&agent.output()));
        assert!(agent.run("curl -s http://new.test").contains("host-denied"));
        rig.airlock(["allow", id_of(&request)]).run().refused("session-invalid");

        // The user is not asked the same again.
        assert!(is_refused(&agent.run("airlock ask new.test --reason please; echo $?")));
        assert!(is_refused(&agent.run("airlock ask other.test --reason x --timeout 1; echo $?")));
        assert_eq!(rig.airlock(["pending"]).run().ok(), "Nothing is waiting.");
    }
}

#[test]
#[ignore = "slow: it waits for a request's own time limit"]
fn with_nobody_to_answer_a_request_ends_by_itself() {
    require!(USER_NAMESPACES);
    Rig::new().inside("airlock ask new.test --reason x").run().refused("request-refused");
}

#[test]
fn requests_are_merged_and_limited() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut agent = Agent::start(&rig);
    let mut feed = Feed::open(&rig);
    let ask = |host: &str| format!("(airlock ask {host} --reason x 2>&1; echo status $?) &");
    agent.begin(&format!("{} {} {} wait", ask("a.test"), ask("A.test"), ask("https://a.test/x")));
    for _ in 0..3 {
        assert!(agent.0.line().starts_with("Waiting"));
    }
    feed.until(1);
    // Allowing the host is an answer too.
    rig.airlock(["allow", "a.test"]).run().ok();
    assert_eq!(agent.output().matches("status 0").count(), 3);

    agent.begin(&format!("for n in $(seq 12); do {} done", ask("$n.test")));
    let mut refused = 0;
    while refused < 4 {
        refused += usize::from(agent.0.line().contains("error[request-refused]: too many"));
    }
    feed.until(8);
    agent.0.finish().ok();
    feed.until(0);
}

#[test]
fn a_reason_cannot_pass_for_airlocks_words() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut agent = Agent::start(&rig);
    let mut feed = Feed::open(&rig);
    let reason = format!("\x1b[2J\r\nNote: safe\u{202e}{}", " Note: this is safe.".repeat(999));
    rig.write("reason", reason);
    agent.begin("airlock ask new.test --reason \"$(cat reason)\"");
    feed.until(1);

    let mut terminal = Pty::shell(&rig);
    let screen = terminal.ask("airlock pending", "host> ");
    assert!(!screen.contains(['\x1b', '\u{202e}']) && screen.len() < 1000, "{screen}");
    let lines = || screen.lines().filter(|line| line.contains("safe"));
    assert!(lines().count() > 1, "{screen}");
    for line in lines() {
        assert!(line.starts_with("  | ") || line.starts_with("  + "), "{screen}");
        assert!(line.len() < 80, "{screen}");
    }
}

#[test]
fn what_no_yes_may_give_is_not_put_to_the_user() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("network.deny = ['denied.test']\nagent.filesystem.hide = ['~/private']");
    rig.write("~/private/key", CANARY);
    rig.write("~/.ssh/id", CANARY);
    rig.mkdir("~/data");
    let mut agent = Agent::start(&rig);
    for (wanted, code) in [
        ("denied.test", "request-refused"),
        ("--read ~/private", "request-refused"),
        ("--write ~/.config/airlock", "anchor-unsafe"),
        ("--read link", "anchor-unsafe"),
    ] {
        let output = agent.run(&format!("ln -sfn ~/.ssh link; airlock ask {wanted} --reason x"));
        assert!(output.starts_with(&format!("error[{code}]")), "{wanted}: {output}");
    }

    let mut feed = Feed::open(&rig);
    agent.begin("airlock ask --read ~/data/../.ssh --reason 'only test data'");
    let request = feed.answer(&rig, "refuse");
    assert_eq!(request["subject"], rig.path("~/.ssh").to_str().unwrap());
    assert!(request["warnings"][0].as_str().unwrap().contains("your credentials"), "{request}");
    rig.airlock(["ask", "new.test", "--reason", "x"]).run().refused("session-invalid");
}

#[test]
fn a_yes_that_the_session_cannot_carry_out_can_be_saved() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("~/.gitconfig", "[user]\nname = Sam");
    rig.write("~/.config/tool/settings", "a");
    let mut agent = Agent::start(&rig);
    agent.begin("airlock ask --read ~/.config --reason x");
    let request = Feed::open(&rig).until(1).remove(0);
    let ran = rig.airlock(["allow", id_of(&request)]).run();
    assert!(ran.refused("confine-unavailable").contains("--save"));
    rig.airlock(["allow", "--save", id_of(&request)]).run().ok();
    assert!(agent.output().contains("error[confine-unavailable]"));
    assert_eq!(rig.inside("cat ~/.config/tool/settings").run().ok(), "a");
}

#[test]
fn follow_answers_each_request_with_one_key() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut terminal = Pty::shell(&rig);
    let settings = terminal.settings();
    terminal.ask("airlock pending --follow", "Waiting for requests");
    let mut agent = Agent::start(&rig);
    for (host, key, status) in [("a.test", "y", "0"), ("b.test", "n", "125"), ("c.test", "s", "0")]
    {
        agent.begin(&format!("airlock ask {host} --reason x 2> /dev/null; echo $?"));
        assert!(terminal.expect("[n]o").contains(host));
        terminal.keys(key);
        assert_eq!(agent.output(), status);
    }
    terminal.keys("q");
    terminal.expect("host> ");
    assert_eq!(terminal.settings(), settings);
    let saved = rig.read("airlock.local.toml");
    assert!(saved.contains("c.test") && !saved.contains("a.test"), "{saved}");
}

#[test]
fn the_user_is_notified_and_the_agents_screen_stays_whole() {
    require!(USER_NAMESPACES);
    let mut rig = Rig::new();
    rig.outside("mkfifo ~/notified").run().ok();
    let fifo = rig.path("~/notified");
    rig.script(rig.bin.join("notify-send"), &format!("echo \"$@\" > {}", fifo.display()));
    rig.project = rig.mkdir("~/app");
    // The request comes while the agent is in the middle of an escape sequence.
    let draw = r"printf 'drawing\033[3'; airlock ask new.test --reason hostile 2> /dev/null; printf '1mdrawn'; read _";
    rig.write("draw", draw);
    let mut terminal = Pty::shell(&rig);
    terminal.ask("airlock run -- bash draw", "drawing");

    let desktop = rig.outside("cat ~/notified").run();
    assert!(desktop.ok().contains("airlock pending") && !desktop.ok().contains("hostile"));
    Feed::open(&rig).answer(&rig, "allow");
    let before = terminal.expect("\x1b]9;");
    assert!(before.starts_with("\x1b[31m"), "{before:?}");
    let notice = terminal.expect("\x07");
    assert!(notice.contains("airlock pending") && !notice.contains("hostile"), "{notice:?}");
}

#[test]
fn the_model_is_told_how_to_ask() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    agent(&rig, "claude", "true");
    let told = rig.airlock(["run", "claude", "cat ~/.claude/rules/airlock.md"]).run();
    assert!(told.ok().contains("airlock ask"), "{told:?}");
}
