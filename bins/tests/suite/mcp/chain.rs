//! The whole chain, many times over: the gates stay distinct, and nothing is left half done.

use serde_json::json;

use super::clients::{command_in, entry};
use super::{Client, server_command_line, with_server};
use crate::rig::{CANARY, Rig, Run, require};

#[test]
fn enable_exchange_deny_exit_tamper_and_the_confine_gate_refuses() {
    require!(USER_NAMESPACES, PYTHON);
    for _ in 0..200 {
        let rig = with_server(Rig::new());
        rig.global("");
        rig.write("~/.ssh/key", CANARY);
        rig.write(
            "~/.cursor/mcp.json",
            json!({ "mcpServers": { "mock": entry(&rig) } }).to_string(),
        );
        rig.airlock(["mcp", "enable", "--yes"]).run().ok();
        let wrapped = || command_in(&rig, "~/.cursor/mcp.json", "/mcpServers/mock");

        let mut client = Client::start(&mut wrapped());
        let words = server_command_line(&rig);
        let mut control = Client::start(rig.command(&words[0]).args(&words[1..]));
        client.request("initialize", json!({ "protocolVersion": "2025-11-25" })).unwrap();
        assert_eq!((client.list("tools"), client.call("a")), ("a b".into(), Ok(())));
        assert!(client.shell("cat ~/.ssh/key").contains("No such file"));
        assert_eq!(control.shell("cat ~/.ssh/key"), CANARY);
        assert_eq!(client.finish().ok(), "");

        rig.global(&(rig.read("~/.config/airlock/airlock.toml") + "read = ['~/.ssh']\n"));
        let ran = wrapped().run();
        assert!(!ran.refused("confine-hash-mismatch").contains("pins") && ran.stdout.is_empty());
    }
}
