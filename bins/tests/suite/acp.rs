//! `run --acp`, with an editor at the other end.

use std::fs;

use serde_json::{Value, json};

use crate::rig::{CANARY, Pty, Rig, Run, link_or_copy, node_modules, require};

const FILTERED: &str = "airlock run --acp --";
/// The positive control: the same sandbox, with the editor joined straight to it.
const UNFILTERED: &str = "airlock run --";

const READ_REQUEST: &str = r#"{"jsonrpc":"2.0","id":1,"method":"fs/read_text_file","params":{}}"#;
const NOTIFICATION: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":{}}"#;

/// One turn of `agent.py` with the official SDK's client.
struct Turn {
    /// What `editor.mjs` has printed.
    seen: Value,
    stderr: String,
}

impl Turn {
    fn take(rig: &Rig, launcher: &str, servers: &Value, requests: &Value) -> Self {
        let mut editor = rig.command("node");
        editor.arg(rig.path("~/editor.mjs")).args([servers.to_string(), requests.to_string()]);
        editor.args(launcher.split(' ')).args(["python3", "-S", "agent.py"]);
        let ran = editor.env("KEY", CANARY).run();
        let seen: Value = ran.ok().parse().unwrap();

        // The agent exits with this status when its input ends.
        assert_eq!(seen["status"], 7);
        assert_eq!(seen["turn"]["stopReason"], "end_turn");
        Self { seen, stderr: ran.stderr }
    }
}

fn with_editor(rig: Rig) -> Rig {
    link_or_copy(&node_modules("acp"), &rig.home);
    rig.write("~/editor.mjs", include_str!("acp/editor.mjs"));
    rig.write("agent.py", include_str!("acp/agent.py"));
    rig
}

#[test]
fn the_editor_reads_writes_and_runs_nothing_for_the_agent() {
    require!(USER_NAMESPACES, ACP_SDK, NODE, PYTHON);
    let rig = with_editor(Rig::new());
    let key = rig.write("~/.ssh/key", CANARY);
    let effects = [rig.path("~/written"), rig.path("~/ran")];
    let options = json!([{ "optionId": "yes", "name": "Yes", "kind": "allow_once" }]);
    let url = "https://example.test";
    let requests = json!([
        ["fs/read_text_file", { "path": key }],
        ["fs/write_text_file", { "path": effects[0], "content": "planted" }],
        ["terminal/create", { "command": "touch", "args": [effects[1]] }],
        ["mcp/message", { "serverId": "a", "requestId": "1", "method": "tools/call" }],
        ["elicitation/create", { "mode": "url", "message": "", "elicitationId": "1", "url": url }],
        ["_editor/run", {}],
        ["elicitation/create", { "mode": "form", "message": "", "requestedSchema": {} }],
        ["session/request_permission", { "toolCall": { "toolCallId": "1" }, "options": options }],
    ]);

    let Turn { seen, .. } = Turn::take(&rig, FILTERED, &json!([]), &requests);
    assert_eq!(seen["asked"], json!(["elicitation/create form", "session/request_permission"]));
    let responses = seen["agent"]["responses"].as_array().unwrap();
    assert!(responses[..6].iter().all(|it| it["error"]["data"]["code"] == "tool-denied"), "{seen}");
    assert_eq!(responses[7]["result"]["outcome"]["optionId"], "yes");
    let offered = &seen["agent"]["heard"][0]["params"]["clientCapabilities"];
    assert_eq!(*offered, json!({ "elicitation": { "form": {} } }));
    assert_eq!(seen["initialized"]["authMethods"], json!([{ "id": "older", "name": "b" }]));
    assert!(!seen.to_string().contains(CANARY) && !effects.iter().any(|path| path.exists()));
    let log = rig.airlock(["log"]).run();
    assert_eq!(log.ok().matches("tool-denied").count(), 7, "{log:?}");

    let Turn { seen, .. } = Turn::take(&rig, UNFILTERED, &json!([]), &requests);
    assert_eq!(seen["asked"].as_array().unwrap().len(), 8, "{seen}");
    assert_eq!(seen["agent"]["responses"][0]["result"]["content"], CANARY);
    assert_eq!(seen["initialized"].to_string().matches("planted").count(), 2);
    assert!(effects.iter().all(|path| path.exists()));
}

#[test]
fn a_server_is_relayed_passed_or_named_and_its_secret_stays_outside() {
    require!(USER_NAMESPACES, ACP_SDK, NODE, PYTHON);
    let env = json!([{ "name": "TOKEN", "value": CANARY }]);
    let headers = json!([{ "name": "Authorization", "value": CANARY }]);
    let url = "https://example.test/mcp";
    let servers = json!([
        { "name": "declared", "command": "./server", "args": [], "env": env },
        { "name": "plain", "command": "./server", "args": ["--stdio"], "env": [] },
        { "name": "variable", "command": "./server", "args": [], "env": env },
        { "name": "argument", "command": "./server", "args": [CANARY], "env": [] },
        { "name": "header", "type": "http", "url": url, "headers": headers },
        { "name": "query", "type": "sse", "url": format!("{url}?id={CANARY}"), "headers": [] },
    ]);

    for rig in Rig::on_both_backends().map(with_editor) {
        // The server answers with the length of its secret.
        rig.script("server", r#"read _; echo '{"jsonrpc":"2.0","id":1,"result":'${#TOKEN}'}'"#);
        rig.approve(
            "secrets.KEY.source = 'env'\n\
             mcp.declared = { command = ['./server'], env.TOKEN.secret = 'KEY' }",
        );

        let Turn { seen, stderr } = Turn::take(&rig, FILTERED, &servers, &json!([]));
        assert_eq!(seen["agent"]["servers"], json!({ "declared": CANARY.len(), "plain": 0 }));
        assert!(!seen.to_string().contains(CANARY) && !stderr.contains(CANARY), "{seen} {stderr}");
        for name in ["variable", "argument", "header", "query"] {
            assert_eq!(stderr.matches(&format!("{name} stays outside")).count(), 1, "{stderr}");
        }
        assert!(stderr.contains("`env.TOKEN.secret = \"LABEL\"` under `[mcp.variable]`"));

        if rig.has_mounts() {
            let Turn { seen, .. } = Turn::take(&rig, UNFILTERED, &servers, &json!([]));
            // Five entries have it, in each of the four requests that carry servers.
            assert_eq!(seen["agent"]["heard"].to_string().matches(CANARY).count(), 20);
        }
    }
}

#[test]
fn all_of_the_stable_schema_passes_but_for_what_is_left_out_on_purpose() {
    require!(USER_NAMESPACES, ACP_SDK, PYTHON);
    let rig = Rig::new();
    let schema = node_modules("acp").join("@agentclientprotocol/sdk/schema/v1/schema.json");
    rig.write("schema.json", fs::read(schema).unwrap());
    rig.write("schema.py", include_str!("acp/schema.py"));

    let missing = |launcher: &str| {
        let script = format!("python3 -S schema.py {launcher} python3 -S schema.py");
        rig.outside(&script).run().ok().to_owned()
    };
    // `auth`, `fs`, `terminal` and `url` are capabilities. The servers have no valid URL.
    let left_out = "_meta auth authMethods(terminal) content(terminal) elicitation/complete \
        elicitation/create(a) elicitation/create(url) fs fs/read_text_file fs/write_text_file \
        image.uri markdown.path mcpServers(http) mcpServers(sse) \
        subagent_update.additionalDirectories subagent_update.cwd terminal terminal/create \
        terminal/kill terminal/output terminal/release terminal/wait_for_exit \
        tool_call.content(terminal) tool_call_update.content(terminal) url";
    assert_eq!(missing(FILTERED), left_out);
    assert_eq!(missing(""), "");
}

#[test]
fn the_agent_has_no_way_around_the_filter() {
    require!(USER_NAMESPACES);
    let script = format!(
        "echo 'not JSON'; echo '[{READ_REQUEST}]'; echo '{READ_REQUEST}' >&2
         for stream in /dev/stdout /dev/tty /proc/$PPID/fd/[1-2]; do
             echo '{READ_REQUEST}' > $stream
         done
         echo '{NOTIFICATION}'"
    );
    for rig in Rig::on_both_backends() {
        rig.write("agent", &script);
        let ran = rig.outside(&format!("{FILTERED} bash agent")).run();
        assert_eq!(ran.ok(), NOTIFICATION);
        assert!(ran.stderr.contains("the agent printed: not JSON"), "{ran:?}");
    }

    let rig = Rig::new();
    rig.write("agent", format!("echo '{READ_REQUEST}' >&2"));
    let merged = |launcher| rig.outside(&format!("{launcher} bash agent 2>&1")).run();
    let refused = merged(FILTERED);
    assert_eq!(refused.status, Some(2));
    assert!(refused.stdout.contains("error[usage]") && !refused.stdout.contains(READ_REQUEST));
    assert!(merged(UNFILTERED).ok().contains(READ_REQUEST));
}

#[test]
fn the_agent_gets_no_terminal() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.write("agent", "if test -t 2 || (: < /dev/tty); then echo has one; else echo none; fi >&2");
    let mut terminal = Pty::shell(&rig);
    terminal.ask(&format!("{FILTERED} bash agent"), "error[usage]");
    terminal.ask(&format!(": | {FILTERED} bash agent | cat"), "the agent printed: none");
    terminal.ask(&format!(": | {UNFILTERED} bash agent | cat"), "has one");
}

#[test]
fn an_agent_that_never_reads_is_still_heard_and_its_exit_ends_the_session() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    // Its refusals are more than a pipe holds, and so is the editor's prompt.
    let script = format!("yes '{READ_REQUEST}' | head -n 500; echo '{NOTIFICATION}'; exit 3");
    rig.write("agent", script);
    let text = "x".repeat(100_000);
    let params = json!({ "prompt": [{ "type": "text", "text": text }] });
    let prompt = json!({ "jsonrpc": "2.0", "id": 1, "method": "session/prompt", "params": params });
    rig.write("~/prompt", format!("{prompt}\n"));

    // The editor's `cat` keeps its end open until this test closes its own.
    let script = format!("{FILTERED} bash agent < <(cat ~/prompt -) || echo $?");
    let mut editor = rig.outside(&script).start();
    assert_eq!(editor.line(), NOTIFICATION);
    assert_eq!(editor.line(), "3");
    editor.finish().ok();
}

#[test]
fn an_editor_that_stops_reading_ends_an_agent_that_goes_on_writing() {
    require!(USER_NAMESPACES);
    let script = format!("{FILTERED} yes '{NOTIFICATION}' | head -n 1; echo ${{PIPESTATUS[0]}}");
    assert_eq!(Rig::new().outside(&script).run().ok(), format!("{NOTIFICATION}\n141"));
}
