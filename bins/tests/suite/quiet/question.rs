//! The one question about hosts.

use crate::rig::{Pty, Rig, Run, require};

const LOCAL: &str = "airlock.local.toml";

#[test]
fn each_answer_settles_all_the_hosts() {
    require!(USER_NAMESPACES, CURL);
    let allowed = Some("[network]\nallow = [\"a.test\", \"b.test\"]\n");
    let denied = Some("[network]\ndeny = [\"a.test\", \"b.test\"]\n");
    for (answer, saved) in [("", None), ("n", None), ("A", allowed), ("never", denied)] {
        let rig = Rig::new();
        let mut pty = Pty::shell(&rig);
        pty.ask("airlock -q run curl -so /dev/null a.test b.test", "Allow these 2 hosts?");
        assert!(!pty.ask(answer, "host> ").contains("Allow"));
        assert_eq!(std::fs::read_to_string(rig.path(LOCAL)).ok().as_deref(), saved);
        rig.airlock(["trust", "--status"]).run().ok();
    }
}

#[test]
fn a_never_is_not_asked_again_and_spares_the_ports_that_are_allowed() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    rig.approve("network.allow = ['db.test:5432']");
    let mut pty = Pty::shell(&rig);
    let run = "airlock run curl -s a.test b.test db.test > /dev/null";
    pty.ask(run, "Allow these 3 hosts?");
    pty.ask("c", "Allow a.test?");
    pty.ask("", "Allow b.test?");
    pty.ask("v", "Allow db.test?");
    pty.ask("never", "host> ");
    assert!(rig.airlock(["why", "db.test:5432"]).run().ok().contains("allowed"));

    let shown = pty.ask(run, "Allow a.test?");
    assert!(!shown.contains("b.test:") && !shown.contains("b.test ("), "{shown}");
    pty.ask("", "host> ");
    rig.airlock(["allow", "--save", "db.test"]).run().ok();
    assert_eq!(rig.read(LOCAL), "[network]\ndeny = [\"b.test\"]\nallow = [\"db.test\"]\n");
}

#[test]
fn all_allows_only_the_hosts_that_were_shown() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let mut pty = Pty::shell(&rig);
    let shown = pty.ask("airlock run curl -s 'h[10-39].test' > /dev/null", "Allow these 20 hosts?");
    assert!(shown.contains("leaves out 10 more"), "{shown}");
    pty.ask("all", "host> ");
    let saved = rig.read(LOCAL);
    for host in (10..40).map(|number| format!("h{number}.test")) {
        assert_eq!(saved.contains(&host), shown.contains(&host), "{host}");
    }
}

#[test]
fn init_keeps_a_never_out_of_the_teams_file() {
    let rig = Rig::new();
    rig.write("package-lock.json", "\"resolved\": \"https://packages.test/a.tgz\"");
    let mut pty = Pty::shell(&rig);
    pty.ask("airlock init", "Allow packages.test?");
    pty.ask("never", "host> ");
    assert!(!rig.read("airlock.toml").contains("packages.test"));
    assert_eq!(rig.read(LOCAL), "[network]\ndeny = [\"packages.test\"]\n");
    assert!(!pty.ask("rm airlock.toml; airlock init", "Wrote").contains("Allow"));
}
