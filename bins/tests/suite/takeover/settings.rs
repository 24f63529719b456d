//! What is changed, what comes back, and what is left alone.

use serde_json::json;

use super::{Desktop, KDE, LOGIN_ENTRY, Process};
use crate::rig::{Rig, Run, Server, require};

#[test]
fn the_earlier_settings_come_back_exactly_and_twice_on_is_once() {
    for desktop in Desktop::both() {
        desktop.rig.global("takeover.bypass = ['**.corp.test']");
        for round in 0..3 {
            let before = desktop.settings();
            desktop.on();
            let status = desktop.status();
            let during = desktop.settings();
            assert!(desktop.try_on().stderr.contains("running already"));
            assert_eq!((desktop.status(), desktop.settings()), (status.clone(), during.clone()));
            assert_eq!((&status["state"], &status["port"]), (&json!("on"), &json!(desktop.port)));
            for kept in ["localhost", "127.0.0.0/8", ".local", ".corp.test"] {
                assert!(during.contains(kept), "{during}");
            }
            assert!(round == 0 || (during.contains("it's.test") && during.contains("old.pac")));
            assert_eq!(during.contains("socks.test"), round == 2, "{during}");
            assert!(desktop.rig.path(LOGIN_ENTRY).exists());

            let roles = ["supervisor", "worker", "guardian"];
            let processes = roles.map(|role| Process::of(desktop.pid(role).unwrap()));
            desktop.off();
            for process in processes {
                process.wait();
            }
            assert_eq!(desktop.settings(), before);
            assert!(!desktop.rig.path(LOGIN_ENTRY).exists());
            assert_eq!(
                desktop.status(),
                json!({ "state": "off", "port": null, "desktop": null, "pids": {}, "reason": null })
            );

            desktop.set_proxy("company.test", 3128);
            if round == 0 {
                desktop.run_for_desktop(
                    "p=org.gnome.system.proxy; gsettings set $p mode none; gsettings set $p autoconfig-url http://a.test/old.pac
                     gsettings set $p ignore-hosts \"[\\\"it's.test\\\", '10.0.0.0/8']\"; gsettings set $p.socks host socks.test; gsettings set $p.socks port 9",
                    &format!("w() {{ kwriteconfig5 {KDE} \"$@\"; }}; w ProxyType 0; w 'Proxy Config Script' http://a.test/old.pac
                     w NoProxyFor \"it's.test, 10.0.0.0/8\"; w socksProxy 'socks://socks.test 9'"),
                );
            }
        }
    }
}

#[test]
fn a_proxy_that_someone_else_set_meanwhile_is_left() {
    for desktop in Desktop::both() {
        // As text, our port is a prefix of the other proxy's.
        let desktop = Desktop::on_port(desktop, |port| port / 10);
        desktop.on();
        let supervisor = Process::of(desktop.pid("supervisor").unwrap());
        desktop.set_proxy("127.0.0.1", desktop.port * 10);
        supervisor.wait();
        let settings = desktop.settings();
        assert_eq!(settings.matches(&(desktop.port * 10).to_string()).count(), 2, "{settings}");
        assert!(
            !settings.contains(".local")
                && (settings.contains("manual") || settings.contains("ProxyType=1"))
        );
        assert!(desktop.status()["reason"].as_str().unwrap().contains("someone else"));
        desktop.run("airlock takeover off; airlock doctor --reset-network || true").ok();
        assert_eq!(desktop.settings(), settings);
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_and_nothing_changes() {
    require!(USER_NAMESPACES);
    for desktop in Desktop::both() {
        let refused = |why: &str| {
            let before = desktop.settings();
            assert!(desktop.try_on().refused("takeover-unavailable").contains(why), "{why}");
            assert_eq!(
                (desktop.settings(), desktop.status()["state"].take()),
                (before, json!("off"))
            );
            assert!(!desktop.rig.path(LOGIN_ENTRY).exists());
        };
        desktop.run_for_desktop(
            "gsettings set org.gnome.system.proxy mode auto",
            &format!("kwriteconfig5 {KDE} ProxyType 2"),
        );
        refused("(PAC)");
        desktop.run_for_desktop(
            "p=org.gnome.system.proxy; gsettings set $p mode manual; gsettings set $p.socks host s.test; gsettings set $p.socks port 9",
            &format!("kwriteconfig5 {KDE} ProxyType 1; kwriteconfig5 {KDE} socksProxy 'socks://s.test 9'"),
        );
        refused("SOCKS");
        desktop.set_proxy("me:password@company.test", 3128);
        refused("more than an HTTP host and port");
        desktop.set_proxy("127.0.0.1", desktop.port);
        refused("no record of");
    }
    let rig = Rig::new();
    assert!(
        rig.airlock(["takeover", "on"])
            .env("XDG_CURRENT_DESKTOP", "sway")
            .run()
            .refused("takeover-unavailable")
            .contains("sway")
    );
    for command in ["takeover on", "takeover off", "doctor --reset-network"] {
        rig.inside(&format!("airlock {command}")).run().refused("inside-sandbox");
    }
}

#[test]
fn a_setter_that_changes_nothing_is_caught() {
    require!(GNOME_SETTINGS, KDE_CONFIG, USER_ACCOUNT);
    let gnome = Desktop::gnome();
    let kde = Desktop::kde();
    kde.rig.script("../../bin/kwriteconfig5", "exit 0");
    for (desktop, change, cause) in [
        (&gnome, "export GSETTINGS_BACKEND=memory", "did not change"),
        (&gnome, "unset DBUS_SESSION_BUS_ADDRESS XDG_RUNTIME_DIR", "no session bus"),
        (&gnome, "export XDG_CONFIG_HOME=~/other", "outside XDG_CONFIG_HOME"),
        (&kde, "", "did not change"),
    ] {
        let ran = desktop.run(&format!("{change}\nairlock takeover on --port $PORT"));
        assert!(ran.refused("takeover-unavailable").contains(cause), "{ran:?}");
        assert_eq!(
            (desktop.status()["state"].take(), desktop.settings()),
            (json!("off"), String::new())
        );
        assert!(!desktop.rig.path(LOGIN_ENTRY).exists());
    }
}

/// Debian 12 has no Plasma 6. Its tools take the same arguments.
#[test]
fn plasma_6_has_its_own_tools_used() {
    require!(KDE_CONFIG);
    let desktop = Desktop::kde();
    for tool in ["kreadconfig", "kwriteconfig"] {
        desktop.rig.script(
            format!("../../bin/{tool}6"),
            &format!("echo {tool} >> ~/calls; exec {tool}5 \"$@\""),
        );
    }
    desktop.run("export KDE_SESSION_VERSION=5; airlock takeover on --port $PORT; airlock takeover off; ! test -e ~/calls").ok();
    desktop.on();
    assert!(desktop.rig.read("~/calls").contains("kwriteconfig"));
}

#[test]
fn a_tool_that_a_sandbox_planted_on_path_is_never_run() {
    require!(USER_NAMESPACES, KDE_CONFIG);
    let desktop = Desktop::kde();
    desktop
        .rig
        .inside("mkdir bin; printf '#!/bin/sh\\ntouch ~/ran' > bin/kreadconfig6; chmod +x bin/*")
        .run()
        .ok();
    desktop.run("PATH=$PWD/bin:$PATH airlock takeover on --port $PORT").ok();
    assert!(desktop.is_ours() && !desktop.rig.path("~/ran").exists());
}

#[test]
fn a_second_takeover_disturbs_nothing() {
    require!(GNOME_SETTINGS, USER_ACCOUNT);
    let desktop = Desktop::gnome();
    desktop
        .run("export XDG_STATE_HOME=~/other; airlock takeover on --port 0; airlock takeover off")
        .ok();
    desktop.on();
    let before = (desktop.status(), desktop.settings());
    desktop.run("XDG_CONFIG_HOME=~/other GSETTINGS_BACKEND=memory airlock takeover status").ok();
    for second in [
        "airlock takeover on --port $((PORT + 1))",
        "XDG_STATE_HOME=~/other airlock takeover on --port $PORT",
        "XDG_STATE_HOME=~/other airlock takeover on --port 0",
    ] {
        desktop.run(second).refused("takeover-unavailable");
    }
    desktop
        .run("export XDG_STATE_HOME=~/other; airlock takeover off; airlock takeover status")
        .ok();
    assert_eq!((desktop.status(), desktop.settings()), before);
    assert!(desktop.rig.path(LOGIN_ENTRY).exists());
    desktop.run("XDG_CONFIG_HOME=~/other airlock takeover off").ok();
    assert_eq!(desktop.settings(), "");
}

#[test]
fn an_edit_of_the_bypass_list_stays_and_our_additions_go() {
    require!(KDE_CONFIG);
    let desktop = Desktop::kde();
    desktop.on();
    desktop
        .run(&format!(
            "kwriteconfig5 {KDE} NoProxyFor \"$(kreadconfig5 {KDE} NoProxyFor),mine.test\""
        ))
        .ok();
    desktop.off();
    assert_eq!(desktop.settings(), "[Proxy Settings]\nNoProxyFor=mine.test");
}

#[test]
fn a_failed_start_repairs_a_crash_only_when_nothing_answers() {
    require!(GNOME_SETTINGS, PYTHON, USER_ACCOUNT);
    let desktop = Desktop::gnome();
    let taken = Server::http().address.port();
    let fail = || desktop.run(&format!("airlock takeover on --port {taken}"));
    desktop.on();
    desktop.kill_everything();
    let mut other = desktop.shell("exec python3 -um http.server -b 127.0.0.1 $PORT").start();
    other.line();
    fail().refused("dangling-system-proxy");
    assert!(desktop.status()["state"] == "dangling" && desktop.is_ours());
    drop(other);
    assert!(fail().refused("takeover-unavailable").contains("--port"));
    assert_eq!(desktop.settings(), "");
}

impl Desktop {
    fn on_port(mut self, choose: fn(u16) -> u16) -> Self {
        self.port = choose(self.port);
        self.env.push(("PORT", self.port.to_string()));
        self
    }
}
