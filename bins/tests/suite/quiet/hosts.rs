//! `allow` and `deny`.

use crate::rig::{CANARY, Rig, Run, Running, Server, mode, require};

const GLOBAL: &str = "~/.config/airlock/airlock.toml";

/// A session that runs each line that it is sent, and answers with one line.
fn session(rig: &Rig) -> Running {
    let script =
        r#"echo ready; while read -r line; do eval "$line" 2>&1 | tr '\n' ' '; echo; done"#;
    let mut session = rig.inside(script).start();
    assert_eq!(session.line(), "ready");
    session
}

fn answer(session: &mut Running, line: &str) -> String {
    session.send(line);
    session.line()
}

#[test]
fn several_urls_are_saved_at_once_or_not_at_all() {
    let rig = Rig::new();
    let url = format!("https://me:{CANARY}@a.test/path?token={CANARY}");
    for bad in [format!("odd://me:{CANARY}@b.test"), format!("https://me:{CANARY}/x@b.test")] {
        let ran = rig.airlock(["allow", "--save", &url, &bad]).run();
        assert!(!ran.refused("config-invalid").contains(CANARY));
        assert!(!rig.path("airlock.local.toml").exists());
    }

    let ran = rig
        .airlock(["allow", "--save", &url, "git@b.test:team/app.git", "http://c.test:81/"])
        .run();
    ran.ok();
    assert!(!ran.stderr.contains(CANARY));
    let saved = "[network]\nallow = [\"a.test\", \"b.test:22\", \"c.test:81\"]\n";
    assert_eq!(rig.read("airlock.local.toml"), saved);

    rig.approve("network.deny = ['team.test']");
    rig.airlock(["allow", "--save", "d.test", "team.test"]).run().refused("host-denied");
    assert_eq!(rig.read("airlock.local.toml"), saved);
}

#[test]
fn deny_closes_a_host_for_a_running_session_until_allow_takes_that_back() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    let network = server.config(&["a.test"], &["a.test", "b.test"]);
    rig.global(&format!(
        "tools.get = {{ command = ['curl', '-s'], network = ['a.test'] }}\n{network}"
    ));
    rig.airlock(["deny", "a.test"]).run().refused("session-invalid");
    let mut session = session(&rig);
    let fetch = "curl -s a.test; curl -s --noproxy '*' a.test; get a.test";
    assert_eq!(answer(&mut session, fetch).matches("served").count(), 3);
    answer(&mut session, "curl -s other.test unasked.test");

    rig.airlock(["deny", "a.test", "other.test"]).run().ok();
    assert_eq!(answer(&mut session, fetch).matches("error[host-denied]").count(), 3);
    assert!(answer(&mut session, "airlock why a.test").contains("`airlock deny a.test`"));
    assert!(answer(&mut session, "airlock why").contains("host-denied a.test"));
    assert!(rig.airlock(["log"]).run().ok().contains("the user denied a.test"));
    for command in ["airlock allow a.test", "airlock deny --global b.test"] {
        assert!(answer(&mut session, command).contains("error["));
    }

    rig.airlock(["allow", "b.test", "a.test:8080"]).run().refused("host-denied");
    assert!(answer(&mut session, "curl -s b.test").contains("error[host-denied]"));
    rig.airlock(["allow", "b.test", "a.test"]).run().ok();
    assert_eq!(answer(&mut session, fetch).matches("served").count(), 3);

    let summary = session.finish().stderr;
    assert!(summary.contains("unasked.test"), "{summary}");
    assert!(!summary.contains("other.test") && !summary.contains("a.test"), "{summary}");
    assert!(!rig.path("airlock.local.toml").exists());
}

#[test]
fn deny_ends_an_open_tunnel_and_a_hold() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let echo = Server::new(|stream| std::io::copy(&mut &stream, &mut &stream).map(drop));
    let network = echo.config(&["a.test:7000"], &["a.test"]);
    rig.global(&network.replace("[network]", "[network]\nunlisted = 'ask'"));
    let script =
        "exec 3<>/dev/tcp/a.test/7000; printf '\\1\\2open\\n' >&3; read -r line <&3; echo $line
        cat <&3 || true; curl -s held.test";
    let mut log = rig.airlock(["log", "--follow"]).start();
    let mut session = rig.inside(script).start();
    assert!(session.line().ends_with("open"));
    rig.airlock(["deny", "a.test"]).run().ok();
    while !log.line().contains("holding held.test") {}
    rig.airlock(["deny", "held.test"]).run().ok();
    assert!(session.finish().ok().contains("error[host-denied]"));
}

#[test]
fn only_a_host_that_the_user_denied_goes_unreported() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    rig.approve("network.deny = ['team.test', 'both.test']");
    rig.airlock(["deny", "--save", "local.test", "both.test"]).run().ok();
    rig.airlock(["deny", "--global", "*.global.test"]).run().ok();
    let ran = rig.inside("curl -s local.test both.test a.global.test").run();
    assert_eq!(ran.ok().matches("error[host-denied]").count(), 3);
    assert_eq!(ran.stderr, "");
    assert!(rig.airlock(["why"]).run().ok().contains("local.test"));
    assert!(rig.inside("curl -s team.test").run().stderr.contains("team.test"));
}

#[test]
fn one_command_takes_a_saved_denial_back_in_a_running_session_too() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    rig.global(&server.config(&[], &["a.test", "b.test"]));
    rig.airlock(["deny", "--save", "a.test"]).run().ok();
    rig.airlock(["deny", "--global", "b.test"]).run().ok();
    let mut session = session(&rig);

    assert!(rig.airlock(["allow", "a.test"]).run().refused("host-denied").contains("--save"));
    assert!(
        rig.airlock(["allow", "--save", "b.test"])
            .run()
            .refused("host-denied")
            .contains("--global")
    );
    let ran = rig.airlock(["allow", "--global", "a.test"]).run();
    assert!(ran.stderr.contains("warning: it is saved, but a.test is denied"), "{ran:?}");
    assert!(!answer(&mut session, "curl -s a.test b.test").contains("served"));

    rig.airlock(["allow", "--save", "a.test"]).run().ok();
    rig.airlock(["allow", "--global", "b.test"]).current_dir(&rig.home).run().ok();
    assert_eq!(answer(&mut session, "curl -s a.test b.test").matches("served").count(), 2);
    assert_eq!(session.finish().stderr, "");
    assert_eq!(rig.inside("curl -s a.test b.test").run().ok().matches("served").count(), 2);

    rig.airlock(["deny", "--save", "a.test"]).run().ok();
    assert_eq!(rig.read("airlock.local.toml"), "[network]\ndeny = [\"a.test\"]\nallow = []\n");
}

#[test]
fn global_creates_the_file_or_keeps_all_else_in_it() {
    let rig = Rig::new();
    rig.airlock(["allow", "--global", "a.test"]).current_dir("/").run().ok();
    assert_eq!(rig.read(GLOBAL), "[network]\nallow = [\"a.test\"]\n");

    let text = "\u{feff}# Mine.\r\n[network]\r\nallow = ['a.test'] # Why.\r\n";
    let real = rig.write("~/dotfiles/airlock.toml", text);
    rig.link(GLOBAL, &real);
    rig.outside("chmod 640 ~/dotfiles/airlock.toml").run().ok();
    rig.airlock(["allow", "--global", "b.test"]).run().ok();
    assert!(rig.path(GLOBAL).is_symlink());
    assert_eq!(rig.read(&real), text.replace("'a.test'", "'a.test', \"b.test\""));
    assert_eq!(mode(&real) & 0o777, 0o640);

    rig.write(&real, "[network");
    rig.airlock(["deny", "--global", "b.test"]).run().refused("config-invalid");
    assert_eq!(rig.read(&real), "[network");
    rig.airlock(["deny", "--global", "--save", "b.test"]).run().refused("usage");
}

#[test]
fn a_url_on_loopback_is_refused_with_the_key_that_opens_it() {
    let rig = Rig::new();
    let ran = rig.airlock(["allow", "http://localhost:3000/app", "--save"]).run();
    assert!(ran.refused("config-invalid").contains("host_ports = [3000]"), "{ran:?}");
    assert!(!rig.path("airlock.local.toml").exists());
}
