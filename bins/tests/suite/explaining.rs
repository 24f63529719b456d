//! `allow`, `why`, `log`, the unlisted modes, and the hosts that are offered to the user.

use serde_json::Value;

use crate::rig::{CANARY, Pty, Rig, Run, Server, require};

#[test]
fn allow_opens_a_host_for_this_projects_running_sessions() {
    require!(USER_NAMESPACES, CURL, DIG);
    let rig = Rig::new();
    let server = Server::http();
    rig.global(&format!(
        "tools.get.command = ['curl', '-s']\n{}",
        server.config(&[], &["api.test"]).replace("[network]", "[network]\ndeny = ['**.ads.test']")
    ));
    rig.airlock(["allow", "api.test"]).run().refused("session-invalid");
    // The address is looked up once, before the host is allowed.
    let script = "address=$(dig +short api.test); try() { get api.test; curl -s api.test; curl -s --noproxy '*' -H 'Host: api.test' $address:8080 || true; }
        try | grep -c served || true; read _; try | grep -c served || true";
    let mut sessions = [rig.project.clone(), rig.project.clone(), rig.mkdir("~/other")]
        .map(|root| rig.inside(script).current_dir(root).start());
    for session in &mut sessions {
        assert_eq!(session.line(), "0");
    }
    rig.airlock(["allow", "a.ads.test"]).run().refused("host-denied");
    rig.airlock(["allow", "api.test"]).run().ok();
    rig.airlock(["allow", "api.test:8080"]).run().ok();
    assert!(
        rig.airlock(["why", "api.test"])
            .run()
            .ok()
            .contains("allowed, by `airlock allow api.test`")
    );
    let after = sessions.map(|mut session| {
        session.send("");
        session.line()
    });
    assert_eq!(after, ["3", "3", "0"]);
    assert!(!rig.path("airlock.local.toml").exists());
}

#[test]
fn save_says_when_the_local_file_cannot_be_ignored() {
    let rig = Rig::new();
    rig.write("~/.bashrc", "mine");
    rig.outside("git init -q; ln -s ~/.bashrc .gitignore").run().ok();

    let saved = rig.airlock(["allow", "--save", "a.test"]).run();
    saved.ok();
    assert!(saved.stderr.contains("warning: could not add airlock.local.toml"), "{saved:?}");
    assert!(rig.read("airlock.local.toml").contains("a.test"));
    assert_eq!(rig.read("~/.bashrc"), "mine");
}

#[test]
fn save_keeps_comments_and_approves_only_what_was_approved() {
    let rig = Rig::new();
    rig.outside("git init -q").run().ok();
    rig.airlock(["allow", "--save", "a.test"]).run().ok();
    rig.airlock(["trust", "--status"]).run().ok();
    assert_eq!(rig.read(".gitignore"), "airlock.local.toml\n");

    let edited =
        "# Mine.\n[network]\nallow = ['a.test'] # Why.\n[agent.filesystem]\nread = ['~/.ssh']\n";
    rig.write("airlock.local.toml", edited);
    assert!(rig.airlock(["allow", "--save", "b.test"]).run().stderr.contains("airlock trust"));
    assert_eq!(rig.read("airlock.local.toml"), edited.replace("'a.test'", "'a.test', \"b.test\""));
    rig.airlock(["trust", "--status"]).run().refused("trust-unapproved");
    rig.airlock(["trust", "--yes"]).run().ok();
    rig.airlock(["allow", "--save", "c.test"]).run().ok();
    rig.airlock(["trust", "--status"]).run().ok();

    // Saving a host does not approve the file's deletion either.
    std::fs::remove_file(rig.path("airlock.local.toml")).unwrap();
    rig.airlock(["allow", "--save", "d.test"]).run().ok();
    rig.airlock(["trust", "--status"]).run().refused("trust-unapproved");
}

#[test]
fn ask_holds_a_connection_until_it_is_allowed_and_allow_only_logs() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    let mode = |mode| {
        server
            .config(&[], &["api.test", "ads.test"])
            .replace("[network]", &format!("[network]\nunlisted = '{mode}'\ndeny = ['ads.test']"))
    };
    rig.global(&mode("ask"));
    let mut log = rig.airlock(["log", "--follow"]).start();
    let session = rig.inside("curl -s api.test & curl -s --noproxy '*' api.test; wait").start();
    assert!(
        log.line().contains("holding api.test:80") && log.line().contains("holding api.test:80")
    );
    assert_eq!(server.connections(), 0);
    rig.airlock(["allow", "api.test"]).run().ok();
    let ran = session.finish();
    assert!(
        ran.ok().matches("served").count() == 2 && ran.stderr.contains("airlock allow api.test"),
        "{ran:?}"
    );

    rig.global(&mode("allow"));
    let ran = rig
        .inside(&format!("curl -s api.test ads.test; curl -s --noproxy '' {}", server.address))
        .run();
    assert!(
        ran.ok().starts_with("served") && ran.stdout.matches("error[host-denied]").count() == 2,
        "{ran:?}"
    );
    assert!(rig.airlock(["log"]).run().ok().contains("allowed api.test:80, though unlisted"));
}

#[test]
fn why_gives_the_same_answers_inside_and_outside() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    for file in [".env", "Makefile", "~/notes/a", "~/.ssh/key"] {
        rig.write(file, "");
    }
    rig.approve("[agent.filesystem]\nread = ['~/notes']\nhide = ['**/.env']\nprotect = ['Makefile']\n\
        [network]\nallow = ['*.a.test']\ndeny = ['ads.a.test']\nroutes = [{ host = 'api.test', allow = ['GET /**'] }]\n");
    let script = "for subject in src/new .env Makefile ~/notes/a ~/.ssh/key /usr/bin /srv/data \
        www.a.test www.a.test:22 ads.a.test b.test api.test https://api.test/items; do airlock why $subject; done";
    let outside = rig.outside(script).run();
    insta::assert_snapshot!(rig.redact(outside.ok()));
    assert_eq!(rig.inside(script).run().ok(), outside.ok());

    assert_eq!(rig.airlock(["run", "no-such-program"]).run().status, Some(127));
    assert_eq!(rig.airlock(["why"]).run().ok(), "Nothing has been denied.");
    let inside = rig.inside("curl -s b.test > /dev/null; airlock why").run();
    assert!(
        inside.ok().contains("Z  host-denied b.test: it is not on the allowlist"),
        "{inside:?}"
    );
    assert_eq!(rig.airlock(["why"]).run().ok(), inside.ok());
}

#[test]
fn the_log_has_a_typed_event_for_each_decision_and_no_secret_or_query() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    let tool =
        "secrets.T.source = 'env'\ntools.sh2 = { command = ['sh', '-c'], env.T.secret = 'T' }\n";
    rig.global(&format!(
        "{tool}{}[[network.routes]]\nhost = 'api.test'\ndeny = ['* /admin']",
        server.config(&[], &["api.test"])
    ));
    let script = "curl -s 'api.test/a?query=private' api.test/admin?private; sh2 'curl -s $T.test; exit 3' || true
        airlock exec $'\\e[2J\\u202e' || true";
    rig.inside(script).env("T", CANARY).run().ok();
    rig.inside("true").run().refused("secret-unavailable");

    let json = rig.airlock(["log", "--json"]).run();
    let text = rig.airlock(["log"]).run();
    for shown in [json.ok(), text.ok()] {
        assert!(
            shown.is_ascii()
                && !shown.contains(['\x1b'])
                && !shown.contains("private")
                && !shown.contains(CANARY),
            "{shown}"
        );
    }
    let without_time = |line: &str| {
        let mut event: Value = serde_json::from_str(line).unwrap();
        for key in ["time", "session"] {
            assert!(event.as_object_mut().unwrap().remove(key).is_some());
        }
        event.to_string() + "\n"
    };
    // A call is logged once its caller has been answered, so the order is not fixed.
    let events: std::collections::BTreeSet<_> = json.ok().lines().map(without_time).collect();
    insta::assert_snapshot!(events.into_iter().collect::<String>());
}

#[test]
fn the_log_is_bounded_and_following_it_survives_rotation() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    rig.global("network.routes = [{ host = 'api.test', deny = ['* /**'] }]");
    let mut log = rig.airlock(["log", "--follow", "--json"]).start();
    let flood = format!(
        "curl -s 'api.test/{}[1-16000]' > /dev/null; curl -s api.test/the-last",
        "a".repeat(490)
    );
    rig.inside(&flood).run().ok();
    while !log.line().contains("the-last") {}
    let sizes = rig.outside("cat ~/.local/state/airlock/log/*/* | wc -c").run();
    assert!((4 << 20..9 << 20).contains(&sizes.ok().parse::<usize>().unwrap()));
}

#[test]
fn a_session_on_a_terminal_offers_each_denied_host_and_the_default_is_no() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let mut pty = Pty::shell(&rig);
    pty.ask(
        "airlock run -- sh -c 'curl -s one.test two.test; exit 4'; echo status $?",
        "Allow these 2 hosts?",
    );
    pty.ask("choose", "Allow one.test");
    pty.ask("", "Allow two.test");
    pty.ask("y", "status 4");
    assert_eq!(rig.read("airlock.local.toml"), "[network]\nallow = [\"two.test\"]\n");
    rig.airlock(["trust", "--status"]).run().ok();
}

#[test]
fn init_and_the_first_interactive_run_offer_the_hosts_that_dependencies_come_from() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("package-lock.json", "\"resolved\": \"https://packages.test/a.tgz\",\n\"url\": \"https://funding.test\"\n\"resolved\": \"https://*.test/\"");
    rig.write("~/.npmrc", format!("registry=https://user:{CANARY}@mirror.test:8443/"));
    rig.write("~/.config/pip/pip.conf", "index-url = https://unused.test");
    assert!(
        !rig.inside("true").run().stderr.contains("Allow"),
        "nothing is asked without a terminal"
    );
    let mut pty = Pty::shell(&rig);
    let shown = pty.ask("airlock run true", "Allow these 2 hosts?");
    assert!(shown.contains("packages.test (from package-lock.json)"), "{shown}");
    assert!(shown.contains("mirror.test:8443 (from ~/.npmrc; "), "{shown}");
    pty.ask("c", "Allow mirror.test:8443?");
    pty.ask("y", "Allow packages.test?");
    assert!(!pty.ask("n", "host> ").contains("Allow"));
    assert!(rig.read("airlock.local.toml").contains("host = \"mirror.test:8443\""));

    // A second run asks nothing, and `init` asks about what is still open.
    pty.ask("airlock run true; airlock init", "Allow packages.test?");
    assert!(!pty.ask("a", "host> ").contains("Allow"));
    assert!(rig.read("airlock.toml").contains("allow = [\"packages.test\"]"));
}
