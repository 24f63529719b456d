//! macOS and Windows, against recording stand-ins for their commands.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::Desktop;
use crate::rig::{Rig, require};

const STORE: &str = "~/.config/store.json";

impl Desktop {
    fn with_stand_in(program: &str, stored: &Value) -> Self {
        let rig = Rig::new();
        rig.script(rig.bin.join(program), include_str!("stand_in.py"));
        rig.write(STORE, stored.to_string());
        Self::new(
            rig,
            "",
            &format!("cat {STORE}"),
            &format!("grep -q \"127.0.0.1.*$PORT\" {STORE}"),
        )
    }

    fn stored(&self) -> Value {
        self.rig.read(STORE).parse().unwrap()
    }

    fn store(&self, key: &str, value: &Value) {
        let edit = format!(
            "import json; p = '.config/store.json'; s = json.load(open(p)); s[{key:?}] = {value}; json.dump(s, open(p, 'w'))"
        );
        self.rig.write("~/edit.py", edit);
        self.run("cd; flock calls python3 edit.py").ok();
    }
}

fn service(proxy: [&str; 3], bypass: &[&str]) -> Value {
    json!({ "webproxy": proxy, "securewebproxy": proxy, "bypass": bypass })
}

#[test]
fn every_network_service_of_a_mac_is_set_and_restored_and_so_is_a_later_one() {
    require!(PYTHON);
    let none = service(["No", "", "0"], &[]);
    let agent = "~/Library/LaunchAgents/airlock-takeover.plist";
    let mut before = json!({ "Wi-Fi": service(["No", "old.test", "8"], &["*.mine"]), "Office LAN": service(["Yes", "company.test", "3128"], &[]) });
    before["Office LAN"]["disabled"] = 1.into();
    let desktop = Desktop::with_stand_in("networksetup", &before);
    desktop.on();
    desktop.store("iPhone USB", &none);
    let ours = json!(["Yes", "127.0.0.1", desktop.port.to_string()]);
    let is_set = |service: &Value| {
        service["webproxy"] == ours
            && service["securewebproxy"] == ours
            && service["bypass"].to_string().contains("*.local")
    };
    desktop.wait_until("set", || desktop.stored().as_object().unwrap().values().all(is_set));
    assert!(desktop.rig.read(agent).contains("<string>repair</string>"));
    assert!(
        desktop.rig.read("~/calls").contains(r#"["-setsecurewebproxy", "Office LAN", "127.0.0.1""#)
    );

    desktop.signal("supervisor", Signal::KILL);
    desktop.wait_until("over", || {
        !desktop.rig.read("~/.local/state/airlock/takeover/journal.json").contains("\"hold\"")
    });
    desktop.off();
    before["iPhone USB"] = none;
    assert_eq!((desktop.stored(), desktop.rig.path(agent).exists()), (before, false));
}

#[test]
fn a_setting_that_cannot_be_read_is_not_touched_until_it_can() {
    require!(CURL, PYTHON);
    let none = service(["No", "", "0"], &[]);
    let desktop = Desktop::with_stand_in("networksetup", &json!({ "A": none, "B": none }));
    desktop.on();
    let held = desktop.stored()["B"].take();
    let mut broken = desktop.stored()["B"].take();
    broken["broken"] = 1.into();
    desktop.store("B", &broken);
    desktop.run("airlock takeover off").refused("takeover-unavailable");
    assert_eq!(desktop.stored(), json!({ "A": none, "B": broken }));
    // The proxy keeps serving, since service B may still be set to use it.
    desktop.run("curl -sf -x 127.0.0.1:$PORT probe.airlock.invalid").ok();
    desktop.store("B", &held);
    desktop.off();
    assert_eq!(desktop.stored(), json!({ "A": none, "B": none }));

    desktop.store("A", &json!({ "pac": "Yes", "bypass": [] }));
    assert!(desktop.try_on().refused("takeover-unavailable").contains("A is set to use automatic"));
}

#[test]
fn windows_keeps_the_other_schemes_of_its_list() {
    require!(PYTHON);
    for earlier in [
        json!({}),
        json!({ "ProxyEnable": 0, "ProxyServer": "old.test:80", "ProxyOverride": "<local>;*.mine" }),
        json!({ "ProxyEnable": 1, "ProxyServer": "https=b.test:2;ftp=f.test:21;HTTP=a.test:1;socks=s.test:9" }),
    ] {
        let before = json!({ "Internet Settings": earlier, "Run": {} });
        let desktop = Desktop::with_stand_in("reg.exe", &before);
        desktop.on();
        let during = desktop.stored();
        let us = format!("127.0.0.1:{}", desktop.port);
        let list = during["Internet Settings"]["ProxyServer"].as_str().unwrap();
        assert!(
            list.contains(&format!("http={us};https={us}"))
                && during["Internet Settings"]["ProxyEnable"] == 1
        );
        assert_eq!(
            list.contains("ftp=f.test:21") && list.contains("socks="),
            earlier["ProxyEnable"] == 1
        );
        assert!(during["Run"]["airlock-takeover"].as_str().unwrap().starts_with("wsl.exe"));
        desktop.off();
        assert_eq!(desktop.stored(), before);
    }
}

#[test]
fn on_windows_only_our_own_entry_of_a_list_is_taken_out() {
    require!(PYTHON);
    let desktop = Desktop::with_stand_in(
        "reg.exe",
        &json!({ "Internet Settings": { "ProxyServer": "old.test:80" } }),
    );
    desktop.on();
    let list = format!("http=127.0.0.1:{0};https=127.0.0.11:{0}", desktop.port);
    desktop.store("Internet Settings", &json!({ "ProxyEnable": 1, "ProxyServer": list }));
    desktop.off();
    let theirs = format!("https=127.0.0.11:{}", desktop.port);
    assert_eq!(
        desktop.stored()["Internet Settings"],
        json!({ "ProxyEnable": 1, "ProxyServer": theirs })
    );

    desktop.store("Internet Settings", &json!({ "AutoConfigURL": "http://a.test/p.pac" }));
    assert!(desktop.try_on().refused("takeover-unavailable").contains("(PAC)"));
}
