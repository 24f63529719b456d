//! Each server has a sandbox of its own, and only its own secrets.

use serde_json::json;

use super::{Client, GRANT, drift, relayed, server_command_line, set_listing, tool, with_server};
use crate::rig::{CANARY, Rig, Run, Server, require};

const SECRET: &str = "env.TOKEN.secret = 'KEY'\n[secrets.KEY]\nsource = 'env'\n";

/// The hash that a refusal offers.
pub(crate) fn offered_hash(stderr: &str) -> String {
    stderr.split("--profile-hash ").nth(1).unwrap().chars().take(64).collect()
}

#[test]
fn by_default_it_has_a_private_home_its_program_and_no_network() {
    require!(USER_NAMESPACES, CURL, PYTHON);
    for rig in Rig::both().map(with_server) {
        let web = Server::http();
        rig.write("~/.ssh/key", CANARY);
        rig.write("source", CANARY);
        let network = web.config(&["a.test"], &["a.test"]);
        rig.global(&format!("{GRANT}{network}"));
        let words = server_command_line(&rig);
        let url = format!("curl -s -H Host:a.test {}/x; curl -s a.test/x", web.address);
        let probes = [
            ("cat ~/.ssh/key", CANARY),
            ("cat ~/project/source", CANARY),
            ("echo $OTHER", CANARY),
            (&url, "served"),
        ];
        let mut direct =
            Client::start(rig.command(&words[0]).args(&words[1..]).env("OTHER", CANARY));
        let mut confined = Client::start(relayed(&rig).env("OTHER", CANARY));
        for (probe, secret) in probes {
            assert!(
                direct.shell(probe).contains(secret) && !confined.shell(probe).contains(secret),
                "{probe}"
            );
        }
        assert!(confined.shell("touch ~/data/x; echo kept > ~/cache").contains("Read-only"));
        assert!(
            confined.finish().stderr.contains("host-denied: a.test")
                && !rig.path("~/cache").exists()
        );

        rig.global(&format!("{GRANT}write = ['~/project']\nnetwork = ['a.test']\npassthrough_env = ['OTHER']\n{network}"));
        let mut granted = Client::start(relayed(&rig).env("OTHER", "passed"));
        assert_eq!(
            granted.shell("cat ~/cache; touch new; echo $OTHER; curl -s a.test/x"),
            "kept\npassed\nserved a.test /x"
        );
        assert!(rig.path("new").exists());
    }
}

#[test]
fn a_server_that_writes_a_repository_cannot_plant_a_hook_or_reach_an_anchor() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(crate::git::repository(Rig::new()));
    rig.global(&format!("{GRANT}write = ['~/project']"));
    let mut client = Client::start(relayed(&rig).current_dir("/"));
    assert!(
        client.shell("cd ~/project; touch ok .git/hooks/pre-commit").contains("Read-only")
            && rig.path("ok").exists()
    );
    rig.global(&format!("{GRANT}write = ['~/.local']"));
    relayed(&rig).run().refused("anchor-unsafe");
    // A server's grant does not concern a session.
    rig.inside("true").run().ok();
}

#[test]
fn repositories_and_hidden_names_beneath_a_grant_are_guarded_too() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    rig.outside("git init -q ~/code/team/app").run().ok();
    rig.write("~/code/team/app/.env", CANARY);
    rig.write("~/code/team/app/open", "open");
    rig.global(&format!("agent.filesystem.hide = ['**/.env']\n{GRANT}write = ['~/code']"));
    let mut client = Client::start(relayed(&rig).current_dir("/"));
    let shown = client.shell("cd ~/code/team/app; cat open .env; touch .git/hooks/pre-commit");
    assert!(shown.contains("open") && shown.contains("Read-only") && !shown.contains(CANARY));
    assert_eq!(client.shell("echo /tmp > ~/code/team/app/.git/commondir && echo made"), "made");
    assert!(client.finish().stderr.contains("commondir could run code later"));
    assert!(!rig.path("~/code/team/app/.git/commondir").exists());
}

#[test]
fn a_secret_needs_the_hash_and_is_masked_in_all_that_comes_back() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    rig.global(&format!("{GRANT}passthrough_env = ['PIN_TOKEN']\n{SECRET}"));
    let hash =
        offered_hash(relayed(&rig).env("KEY", CANARY).run().refused("confine-hash-mismatch"));
    let start = |words: &[String]| {
        let mut command = rig.airlock(["mcp", "run", "mock", "--profile-hash", &hash, "--"]);
        command.args(words).env("KEY", CANARY).env("PIN_TOKEN", "1234567890");
        command
    };
    set_listing(&rig, &json!({ "tools": [tool("a", CANARY)] }));
    let mut client = Client::start(&mut start(&server_command_line(&rig)));
    let shown = client.shell(
        "echo ${#TOKEN} $TOKEN $KEY; printf $TOKEN | base64; echo $TOKEN > /proc/$PPID/fd/2",
    );
    assert_eq!(shown, "13 [REDACTED:KEY]\n[REDACTED:KEY]");
    client.make_server_print(CANARY);
    client.make_server_print(r#"{"method":"n","params":"\u0063anary\u002D7f3a91"}"#);
    assert_eq!(client.next()["params"], "[REDACTED:KEY]");
    client.make_server_print(r#"{"method":"n","params":[1234567890]}"#);
    assert_eq!(
        (client.next()["params"].take(), client.list("tools")),
        (json!(["[REDACTED:PIN_TOKEN]"]), "a".into())
    );
    assert_eq!(client.finish().stderr, "[REDACTED:KEY]\n[REDACTED:KEY]\n");
    assert_eq!(rig.command("grep").args(["-r", CANARY, "../.local"]).run().status, Some(1));

    start(&["printenv".into(), "TOKEN".into()]).run().refused("confine-hash-mismatch");
    // Once a sandbox has been able to write the script, it is not trusted with a secret.
    rig.airlock(["run", "--allow-write=../server.py", "true"]).env("KEY", CANARY).run().ok();
    start(&server_command_line(&rig)).run().refused("program-untrusted");
}

#[test]
fn a_projects_own_table_counts_once_it_is_approved() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    rig.write("airlock.toml", "[mcp.mock]\nread = ['.']");
    relayed(&rig).run().refused("trust-unapproved");
    rig.approve("[mcp.mock]\nread = ['.']");
    assert_eq!(
        Client::new(&rig).shell("ls; ls ../data"),
        "airlock.toml\nls: cannot access '../data': No such file or directory"
    );
}

#[test]
fn in_a_session_a_declared_server_has_its_own_sandbox_and_any_other_has_the_agents() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    rig.write("server.py", include_str!("server.py"));
    rig.write("state.json", json!({ "tools": [tool("own", "")] }).to_string());
    rig.approve(&format!("[mcp.mock]\ncommand = ['/usr/bin/python3', 'server.py', '~/data']\nread = ['~/data']\n{SECRET}"));
    let inside = |script: &str| Client::start(rig.inside(script).env("KEY", CANARY));

    let mut declared = inside(
        "cp server.py /tmp; echo 'exit(1)' > server.py; airlock mcp run mock -- printenv TOKEN; cp /tmp/server.py .",
    );
    assert_eq!(
        declared.shell("echo $TOKEN; ls ~/project"),
        format!(
            "[REDACTED:KEY]\nls: cannot access '{}': No such file or directory",
            rig.project.display()
        )
    );
    assert_eq!(declared.list("tools"), "a b");
    set_listing(&rig, &json!({ "tools": [tool("a", "changed")] }));
    assert_eq!((declared.list("tools"), declared.call("a")), (String::new(), drift()));
    assert!(declared.finish().stderr.contains("pins-drift"));

    let mut other = inside("airlock mcp run other -- /usr/bin/python3 server.py .");
    assert_eq!(
        other.shell("echo \"[$TOKEN]\"; ls state.json; test -e ~/data || echo confined"),
        "[]\nstate.json\nconfined"
    );
    assert_eq!(other.list("tools"), "own");
    rig.write("state.json", json!({ "tools": [tool("own", "changed")] }).to_string());
    assert_eq!(other.list("tools"), "");
    rig.airlock(["mcp", "accept", "other", "--yes"]).run().ok();
    assert_eq!(
        (other.call("own"), other.request("exit", json!({}))),
        (Ok(()), Err("server-failed".into()))
    );
    assert_eq!(other.finish().status, Some(3));

    for command in ["enable", "disable", "accept mock"] {
        rig.inside(&format!("airlock mcp {command} --yes"))
            .env("KEY", CANARY)
            .run()
            .refused("inside-sandbox");
    }
}

#[test]
fn a_daemon_serves_a_declared_server_and_leaves_any_other_to_be_confined() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    rig.write("~/.ssh/key", CANARY);
    rig.global(&format!("[mcp.declared]\ncommand = {:?}\n{SECRET}", server_command_line(&rig)));
    let mut daemon = rig.outside("exec airlock daemon run 2>&1").env("KEY", CANARY).start();
    daemon.line();
    let under_the_daemon = |words: &str| {
        Client::start(
            &mut rig
                .outside(&format!("eval \"$(airlock daemon env)\"; exec airlock mcp run {words}")),
        )
    };
    assert_eq!(under_the_daemon("declared").shell("echo $TOKEN"), "[REDACTED:KEY]");
    assert!(
        under_the_daemon(&format!("other -- {}", server_command_line(&rig).join(" ")))
            .shell("cat ~/.ssh/key")
            .contains("No such file")
    );
}
