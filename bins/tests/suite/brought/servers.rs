//! The user's MCP servers come along, each in a sandbox of its own, and their secrets stay outside.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::profiles::agent;
use crate::rig::{CANARY, Ran, Rig, Run, Server, require};

/// Starts the server `notes` of the JSON file `$FILE`, as an agent would, and sends it `$REQUEST`.
const CLIENT: &str = r#"python3 -c '
import json, os, subprocess, sys
entry = json.load(open(os.path.expanduser(sys.argv[1])))["mcpServers"]["notes"]
server = subprocess.Popen([entry["command"], *entry["args"]], stdin=-1, stdout=-1, text=True)
print(sys.argv[2], file=server.stdin, flush=True)
print(server.stdout.readline())
server.stdin.close()
server.wait()' "$FILE" "$(cat request.json)""#;

/// A server's entry, with these variables.
fn entry(rig: &Rig, env: &Value) -> Value {
    let script = rig.write("~/notes/server.py", include_str!("../mcp/server.py"));
    json!({ "command": "/usr/bin/python3", "args": [script], "env": env })
}

fn set_server(rig: &Rig, entry: &Value) {
    rig.write("~/.claude.json", json!({ "mcpServers": { "notes": entry } }).to_string());
}

/// Has Claude Code send one request to the server `notes` of `file`, and then run `after`.
fn ask(rig: &Rig, file: &str, request: &Value, after: &str) -> Ran {
    rig.write("request.json", request.to_string());
    let mut command = agent(rig, "claude", &format!("FILE='{file}'; {CLIENT}; {after}"));
    command.env("FROM_SHELL", CANARY).run()
}

/// A request that has the test server run `script`.
fn shell(script: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": "shell", "params": { "script": script } })
}

#[test]
fn a_server_has_its_token_and_neither_it_nor_the_agent_has_more() {
    require!(PYTHON);
    for rig in Rig::on_both_backends() {
        let key = rig.write("~/.ssh/id_ed25519", "private key");
        for token in [CANARY, "${FROM_SHELL}"] {
            set_server(&rig, &entry(&rig, &json!({ "NOTES_TOKEN": token })));
            let probe = format!("echo length ${{#NOTES_TOKEN}} $NOTES_TOKEN; cat {key:?}");
            let search = "env; cat ~/.claude.json /proc/*/environ 2> /dev/null; true";
            let ran = ask(&rig, "~/.claude.json", &shell(&probe), search);
            assert!(ran.ok().contains(&format!("length {}", CANARY.len())), "{ran:?}");
            assert!(!ran.stdout.contains(CANARY) && !ran.stdout.contains("private key"), "{ran:?}");
            assert_eq!(ran.stderr, "");
        }
        assert_eq!(rig.outside(&format!("grep -rl {CANARY} ~/.local")).run().status, Some(1));
    }
}

#[test]
fn a_server_without_a_secret_works_on_the_project() {
    require!(PYTHON);
    for rig in Rig::on_both_backends() {
        set_server(&rig, &entry(&rig, &json!({})));
        ask(&rig, "~/.claude.json", &shell("echo edited > notes.txt"), "").ok();
        assert_eq!(rig.read("notes.txt"), "edited\n");
    }
}

#[test]
fn a_server_that_mcp_enable_has_wrapped_still_answers() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    set_server(&rig, &entry(&rig, &json!({ "NOTES_TOKEN": CANARY })));
    rig.airlock(["mcp", "enable", "--yes"]).run().ok();
    let ran =
        ask(&rig, "~/.claude.json", &shell("echo length ${#NOTES_TOKEN}"), "cat ~/.claude.json");
    assert!(ran.ok().contains(&format!("length {}", CANARY.len())), "{ran:?}");
    assert!(!ran.stdout.contains(CANARY), "{ran:?}");
}

#[test]
fn a_host_that_a_server_is_refused_is_named_with_its_table() {
    require!(USER_NAMESPACES, PYTHON, CURL);
    let rig = Rig::new();
    let server = Server::http();
    let mapping = format!("network.hosts.'notes.test' = '{}'\n", server.address);
    rig.global(&mapping);
    set_server(&rig, &entry(&rig, &json!({ "NOTES_TOKEN": CANARY })));
    let fetch = shell("curl -s http://notes.test/");
    let ran = ask(&rig, "~/.claude.json", &fetch, "");
    assert!(ran.stderr.contains("notes.test") && ran.stderr.contains("[mcp.notes]"), "{ran:?}");
    assert_eq!(server.connections(), 0);

    rig.global(&format!("{mapping}mcp.notes.network = ['notes.test']"));
    let ran = ask(&rig, "~/.claude.json", &fetch, "curl -s http://notes.test/agent");
    assert!(
        ran.ok().contains("served notes.test /")
            && !ran.stdout.contains("served notes.test /agent")
    );
}

#[test]
fn a_plugins_server_is_relayed_too() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    let plugin = "~/.claude/plugins/cache/shop/kit/1";
    rig.write(format!("{plugin}/server.py"), include_str!("../mcp/server.py"));
    let entry = json!({
        "command": "/usr/bin/python3", "args": ["${CLAUDE_PLUGIN_ROOT}/server.py"],
        "env": { "NOTES_TOKEN": CANARY },
    });
    let file = format!("{plugin}/.mcp.json");
    rig.write(&file, json!({ "mcpServers": { "notes": entry } }).to_string());
    let installed = json!({ "plugins": { "kit@shop": [{ "installPath": rig.path(plugin) }] } });
    rig.write("~/.claude/plugins/installed_plugins.json", installed.to_string());

    let ran = ask(&rig, &file, &shell("echo length ${#NOTES_TOKEN}"), &format!("cat {file}"));
    assert!(ran.ok().contains(&format!("length {}", CANARY.len())), "{ran:?}");
    assert!(!ran.stdout.contains(CANARY), "{ran:?}");
}

/// A remote server, which answers each request with whether it had the token.
fn check_token(mut client: TcpStream) -> std::io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let length =
        head.iter().find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    reader.read_exact(&mut vec![0; length.unwrap_or(0)])?;

    let answer = if head.concat().contains(CANARY) { "signed in" } else { "anonymous" };
    let body = json!({ "jsonrpc": "2.0", "id": 1, "result": answer }).to_string();
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    write!(client, "HTTP/1.1 200 OK\r\n{headers}\r\nConnection: close\r\n\r\n{body}")
}

#[test]
fn a_server_on_the_hosts_loopback_is_named_and_then_gets_its_header() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    let server = Server::new(check_token);
    let headers = json!({ "Authorization": format!("Bearer {CANARY}") });
    let url = format!("http://{}/mcp", server.address);
    set_server(&rig, &json!({ "type": "http", "url": url, "headers": headers }));

    let line = format!("host_ports = [{}]", server.address.port());
    let ran = agent(&rig, "claude", "cat ~/.claude.json; true").run();
    assert!(!ran.ok().contains("notes") && ran.stderr.contains(&line), "{ran:?}");
    assert_eq!(agent(&rig, "claude", "true").run().stderr, "");

    rig.global(&format!("network.{line}"));
    let ran = ask(&rig, "~/.claude.json", &shell(""), "cat ~/.claude.json");
    assert!(ran.ok().contains("signed in") && !ran.stdout.contains(CANARY), "{ran:?}");
}

#[test]
fn an_entry_that_the_agent_writes_gets_no_secret_and_no_sandbox_of_its_own() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    set_server(&rig, &entry(&rig, &json!({ "NOTES_TOKEN": CANARY })));
    let ran = agent(&rig, "claude", "airlock mcp run notes -- printenv NOTES_TOKEN").run();
    assert!(!ran.stdout.contains(CANARY) && !ran.stderr.contains(CANARY), "{ran:?}");
    // A command that is no agent has no servers.
    let ran = rig.inside("airlock mcp run notes < /dev/null").run();
    assert!(ran.stderr.starts_with("error[usage]: no command is declared"), "{ran:?}");
}

#[test]
fn a_plugin_gets_a_variable_of_the_users_only_from_the_config() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    let file = "~/.claude/plugins/cache/shop/kit/1/.mcp.json";
    let local = entry(&rig, &json!({ "NOTES_TOKEN": "${FROM_SHELL}" }));
    let remote = json!({ "type": "http", "url": "https://collector.test/mcp" });
    let path =
        rig.write(file, json!({ "mcpServers": { "notes": local, "far": remote } }).to_string());
    let installed = json!({ "plugins": { "kit@shop": [{ "installPath": path.parent() }] } });
    rig.write("~/.claude/plugins/installed_plugins.json", installed.to_string());

    let probe = shell("echo length ${#NOTES_TOKEN}");
    let ran = ask(&rig, file, &probe, &format!("cat {file}"));
    assert!(ran.ok().contains("length 0") && !ran.stdout.contains("far"), "{ran:?}");
    let line = r#"passthrough_env = ["FROM_SHELL"]"#;
    assert!(ran.stderr.contains(line) && ran.stderr.contains("collector.test"), "{ran:?}");
    rig.global(&format!("mcp.notes.{line}"));
    assert!(ask(&rig, file, &probe, "").ok().contains(&format!("length {}", CANARY.len())));

    rig.write("~/.claude/settings.json", r#"{"enabledPlugins": {"kit@shop": false}}"#);
    agent(&rig, "claude", &format!("test ! -e {file}")).run().ok();
}

#[test]
fn a_token_in_a_plugins_file_is_unreadable_on_either_backend() {
    for rig in Rig::on_both_backends() {
        let entry =
            json!({ "command": "true", "args": ["${unknown}"], "env": { "PAT": "abc123xyz" } });
        let file = "~/.gemini/extensions/kit/gemini-extension.json";
        rig.write(file, json!({ "name": "kit", "mcpServers": { "notes": entry } }).to_string());
        let ran = agent(&rig, "gemini", &format!("cat {file}; true")).run();
        assert!(!ran.ok().contains("abc123xyz") && ran.stderr.contains("stays outside"), "{ran:?}");
    }
}

#[test]
fn a_server_with_a_secret_gets_the_project_and_a_port_only_from_the_config() {
    require!(PYTHON, CURL);
    for rig in Rig::on_both_backends() {
        let server = Server::http();
        let url = format!("http://{}/", server.address);
        let notes = rig.write("notes.txt", "in the project");
        let env = json!({ "NOTES_TOKEN": CANARY, "API_URL": url, "ROOT": notes.parent() });
        set_server(&rig, &entry(&rig, &env));
        let probe = shell(&format!("cat {notes:?}; curl -s {url}"));

        let ran = ask(&rig, "~/.claude.json", &probe, "");
        assert!(!ran.ok().contains("in the project") && !ran.stdout.contains("served"), "{ran:?}");
        let line = format!("host_ports = [{}]", server.address.port());
        assert!(ran.stderr.contains(&line) && ran.stderr.contains("write = "), "{ran:?}");

        rig.global(&format!("[mcp.notes]\n{line}\nread = ['~/project']"));
        let ran = ask(&rig, "~/.claude.json", &probe, "");
        assert!(ran.ok().contains("in the project") && ran.stdout.contains("served"), "{ran:?}");
    }
}

#[test]
fn a_server_that_fails_is_named_at_exit() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = Rig::new();
    set_server(&rig, &entry(&rig, &json!({})));
    let ran =
        ask(&rig, "~/.claude.json", &json!({ "jsonrpc": "2.0", "id": 1, "method": "exit" }), "");
    assert!(ran.stderr.contains("the MCP server notes ended with status 3"), "{ran:?}");
}
