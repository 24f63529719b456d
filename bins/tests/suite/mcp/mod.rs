//! MCP servers: confined, pinned, and wrapped.

mod chain;
mod clients;
pub(crate) mod confined;
mod guarded;
mod official;
mod pins;
mod relay;

use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{Ran, Rig, Run, Running};

const GRANT: &str = "[mcp.mock]\nread = ['~/data']\n";

/// A user with a server at `~/server.py`, which lists the tools `a` and `b`.
fn with_server(rig: Rig) -> Rig {
    rig.write("~/server.py", include_str!("server.py"));
    rig.global(GRANT);
    set_listing(&rig, &json!({ "tools": [tool("a", "first"), tool("b", "second")] }));
    rig
}

/// Sets what the server lists from now on.
fn set_listing(rig: &Rig, state: &Value) {
    rig.write("~/data/state.json", state.to_string());
}

fn tool(name: &str, description: &str) -> Value {
    json!({ "name": name, "description": description, "inputSchema": { "type": "object" } })
}

fn server_command_line(rig: &Rig) -> Vec<String> {
    let script = rig.path("~/server.py").display().to_string();
    let data = rig.path("~/data").display().to_string();
    vec!["/usr/bin/python3".into(), "-S".into(), script, data]
}

/// The server, behind Airlock's relay.
fn relayed(rig: &Rig) -> Command {
    let mut command = rig.airlock(["mcp", "run", "mock", "--"]);
    command.args(server_command_line(rig));
    command
}

/// An MCP client, which talks to a process over its standard streams.
struct Client {
    process: Running,
    /// The id of the last request.
    id: u32,
}

impl Client {
    fn start(command: &mut Command) -> Self {
        Self { process: command.start(), id: 0 }
    }

    fn new(rig: &Rig) -> Self {
        Self::start(&mut relayed(rig))
    }

    fn send(&mut self, method: &str, params: Value) -> u32 {
        self.id += 1;
        self.process.send(
            &json!({ "jsonrpc": "2.0", "id": self.id, "method": method, "params": params })
                .to_string(),
        );
        self.id
    }

    /// Has the server write `text` as a line.
    fn make_server_print(&mut self, text: &str) {
        self.process.send(&json!({ "method": "say", "params": { "text": text } }).to_string());
    }

    #[track_caller]
    fn next(&mut self) -> Value {
        self.process.line().parse().unwrap()
    }

    /// The result, or the code of Airlock's error.
    #[track_caller]
    fn request(&mut self, method: &str, params: Value) -> Result<Value, String> {
        let id = self.send(method, params);
        let mut answer = self.next();
        assert_eq!(answer["id"], id, "{answer}");
        match answer["error"]["data"]["code"].as_str() {
            Some(code) => Err(code.into()),
            None => Ok(answer["result"].take()),
        }
    }

    #[track_caller]
    fn call(&mut self, tool: &str) -> Result<(), String> {
        self.request("tools/call", json!({ "name": tool })).map(drop)
    }

    /// The names in the first page of a listing.
    #[track_caller]
    fn list(&mut self, kind: &str) -> String {
        names(&self.request(&format!("{kind}/list"), json!({})).unwrap()[kind])
    }

    /// Has the server run `script`, and returns its output.
    #[track_caller]
    fn shell(&mut self, script: &str) -> String {
        self.request("shell", json!({ "script": script })).unwrap().as_str().unwrap().into()
    }

    /// Each method that has reached the server.
    fn methods_received(&mut self) -> String {
        let methods = self.request("ping", json!({})).unwrap()["heard"].take();
        serde_json::from_value::<Vec<String>>(methods).unwrap().join(", ")
    }

    fn finish(self) -> Ran {
        self.process.finish()
    }
}

fn names(list: &Value) -> String {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item["name"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

/// The result of calling a tool that has changed since it was pinned.
fn drift() -> Result<(), String> {
    Err("pins-drift".into())
}
