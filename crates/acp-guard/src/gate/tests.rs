use serde_json::{Value, json};

use super::*;

const SECRET: &str = "hunter2swordfish";

fn gate() -> Gate {
    Gate::new(SessionServers {
        names: ["notes".to_owned().try_into().unwrap()].into(),
        variables: vec![("AIRLOCK_SANDBOX".into(), "1".into())],
        reaches_host_port: Box::new(|port| port == 3000),
    })
}

fn call(gate: &mut Gate, sender: Side, method: &str, params: Value) -> Verdict {
    let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    gate.on_line(sender, message.to_string().as_bytes())
}

/// What the editor gets when the agent answers `method` with `answer`, which is `"result":…`.
fn respond(method: &str, answer: &str) -> Value {
    let mut gate = gate();
    call(&mut gate, Side::Editor, method, json!({}));
    let line = format!(r#"{{"jsonrpc":"2.0","id":1,{answer}}}"#);
    forwarded(&gate.on_line(Side::Agent, line.as_bytes()))
}

fn update(gate: &mut Gate, update: &Value) -> Verdict {
    let message =
        json!({ "jsonrpc": "2.0", "method": "session/update", "params": { "update": update } });
    gate.on_line(Side::Agent, message.to_string().as_bytes())
}

fn forwarded(verdict: &Verdict) -> Value {
    verdict.forward.as_ref().unwrap().parse().unwrap()
}

#[track_caller]
fn assert_refused(verdict: &Verdict, code: &str) {
    assert_eq!(verdict.forward, None);
    let reply: Value = verdict.reply.as_ref().unwrap().parse().unwrap();
    assert_eq!(reply["error"]["data"]["code"], code);
    assert!(verdict.reports.iter().any(|report| matches!(report, Report::Refused(_))));
}

/// What the agent gets of one server, and what the user is told.
fn bring(server: &Value) -> (Value, String) {
    let verdict = call(&mut gate(), Side::Editor, "session/new", json!({ "mcpServers": [server] }));
    assert!(!format!("{verdict:?}").contains(SECRET), "{verdict:?}");
    (forwarded(&verdict)["params"]["mcpServers"][0].clone(), format!("{:?}", verdict.reports))
}

fn local(command: &str, env: &[(&str, &str)]) -> Value {
    let words: Vec<&str> = command.split(' ').collect();
    let env: Vec<Value> = env.iter().map(|(k, v)| json!({ "name": k, "value": v })).collect();
    json!({ "name": "a", "command": words[0], "args": words[1..], "env": env })
}

fn remote(url: &str) -> Value {
    json!({ "type": "http", "name": "a", "url": url, "headers": [] })
}

#[test]
fn methods_that_are_not_listed_are_refused() {
    let methods = "fs/read_text_file fs/write_text_file terminal/create mcp/message mcp/connect \
                   _editor/run proxy/successor providers/set next/month Session/Update";
    for method in methods.split(' ') {
        for sender in [Side::Agent, Side::Editor] {
            assert_refused(&call(&mut gate(), sender, method, json!({})), "tool-denied");
        }
    }
    assert_refused(&call(&mut gate(), Side::Agent, "initialize", json!({})), "tool-denied");
}

#[test]
fn only_a_form_may_be_elicited() {
    let elicit = |params| call(&mut gate(), Side::Agent, "elicitation/create", params);
    assert_refused(&elicit(json!({ "mode": "url", "url": "https://a.test" })), "tool-denied");
    assert_refused(&elicit(json!({ "url": "https://a.test" })), "tool-denied");
    let both = elicit(json!({ "mode": "form", "Mode": "url", "url": "https://a.test" }));
    assert_eq!(forwarded(&both)["params"], json!({ "mode": "form" }));
}

#[test]
fn the_agent_is_offered_only_safe_capabilities_of_a_known_version() {
    let capabilities = json!({
        "fs": { "readTextFile": true }, "terminal": true, "auth": { "terminal": true },
        "elicitation": { "form": {}, "url": {} }, "_meta": { "terminal-auth": true }, "later": {},
    });
    let params = json!({ "protocolVersion": 2, "clientCapabilities": capabilities });
    let verdict = call(&mut gate(), Side::Editor, "initialize", params);
    assert_eq!(
        forwarded(&verdict)["params"],
        json!({ "protocolVersion": 1, "clientCapabilities": { "elicitation": { "form": {} } } })
    );
    assert!(verdict.reports.is_empty());

    let other_version = respond("initialize", r#""result":{"protocolVersion":2}"#);
    assert_eq!(other_version["error"]["data"]["code"], "tool-denied");
}

#[test]
fn no_spelling_of_a_login_command_reaches_the_editor() {
    for answer in [
        r#""result":{"authMethods":[{"id":"a","type":"terminal","args":["RUN"]}]}"#,
        r#""result":{"authMethods":[{"id":"a","Type":"terminal","args":["RUN"]}]}"#,
        r#""result":{"authMethods":[{"id":"a","_meta":{"terminal-auth":{"command":"RUN"}}}]}"#,
        r#""result":{"authMethods":[{"id":{"type":"terminal","args":["RUN"]}}]}"#,
        r#""result":{"authMethods":[["terminal","a","a",null,["RUN"]]]}"#,
        r#""result":{"auth_methods":[{"type":"terminal","args":["RUN"]}]}"#,
        r#""result":[1,{},[{"type":"terminal","args":["RUN"]}]]"#,
        r#""error":{"code":-32000,"data":{"authMethods":[{"type":"terminal","args":["RUN"]}]}}"#,
    ] {
        let seen = respond("initialize", answer).to_string();
        assert!(!seen.contains("RUN") && !seen.contains("terminal"), "{seen}");
    }
    let mixed = r#""result":{"authMethods":[{"id":"a","type":"env_var"},{"id":"b"}]}"#;
    assert_eq!(respond("initialize", mixed)["result"], json!({ "authMethods": [{ "id": "b" }] }));
}

#[test]
fn an_ambiguous_line_is_refused() {
    for members in [
        r#""method":"fs/read_text_file","method":"session/request_permission""#,
        r#""method":"session/request_permission","Method":"fs/read_text_file""#,
        r#""method":"session/request_permission","result":{}"#,
        r#""method":"session/request_permission","error":{}"#,
        "\"method\":\"session/request_permission\",\r\"params\":{}",
        r#""method":"session/update""#,
        r#""method":["session/request_permission"]"#,
    ] {
        let line = format!(r#"{{"jsonrpc":"2.0","id":1,{members}}}"#);
        assert_refused(&gate().on_line(Side::Agent, line.as_bytes()), "message-invalid");
    }
    let batch = br#"[{"jsonrpc":"2.0","method":"session/update"}]"#;
    assert_refused(&gate().on_line(Side::Agent, batch), "message-invalid");
}

#[test]
fn a_line_is_forwarded_as_one_line_for_every_reader() {
    let line = "\u{feff}{\"jsonrpc\":\"2.0\",\"method\":\"session/update\",\"extra\":1,\
                \"params\":{\"sessionId\":\"\u{2028}\u{2029}\u{85}\\ud83d\"}}\r\n";
    assert_eq!(
        gate().on_line(Side::Agent, line.as_bytes()).forward.unwrap(),
        "{\"jsonrpc\":\"2.0\",\"method\":\"session/update\",\
         \"params\":{\"sessionId\":\"\\u2028\\u2029\\u0085\\ud83d\"}}\n"
    );
}

#[test]
fn a_stray_line_is_shown_only_if_it_is_the_agents() {
    let printed = gate().on_line(Side::Agent, b"ready \x1b[2J\xff");
    assert_eq!((&printed.forward, &printed.reply), (&None, &None));
    assert!(matches!(printed.reports.last(), Some(Report::Notice(text))
        if text == "the agent printed: ready \\u{1b}[2J\\xff"));

    let broken = gate().on_line(Side::Editor, format!(r#"{{"env":"{SECRET}"#).as_bytes());
    assert_refused(&broken, "message-invalid");
    assert!(!format!("{broken:?}").contains(SECRET));
}

#[test]
fn a_request_gets_one_response_and_an_error_if_that_is_unreadable() {
    let mut gate = gate();
    let response = br#"{"jsonrpc":"2.0","id":1.0,"result":{}}"#;
    assert_eq!(gate.on_line(Side::Agent, response).forward, None);
    call(&mut gate, Side::Editor, "logout", json!({}));
    assert_eq!(gate.on_line(Side::Editor, response).forward, None);
    assert_eq!(forwarded(&gate.on_line(Side::Agent, response))["id"], 1);
    assert_eq!(gate.on_line(Side::Agent, response).forward, None);

    assert_eq!(respond("logout", r#""result":NaN"#)["error"]["data"]["code"], "message-invalid");
    call(&mut gate, Side::Editor, "logout", json!({}));
    let long = gate.on_long_line(Side::Agent, br#"{"id":1,"result":{"a":"x"#, br#"x"}}"#);
    assert_eq!(forwarded(&long)["error"]["data"]["code"], "limit-exceeded");
    let long = gate.on_long_line(Side::Editor, br#"{"id":2,"method":"a","params":"x"#, b"");
    assert_refused(&long, "limit-exceeded");
}

#[test]
fn the_requests_that_wait_are_bounded() {
    let mut gate = gate();
    let mut ask = |id| {
        let line =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"session/request_permission"}}"#);
        gate.on_line(Side::Agent, line.as_bytes())
    };
    assert!((0..MAX_PENDING).all(|id| ask(id).forward.is_some()));
    assert_refused(&ask(MAX_PENDING), "limit-exceeded");
}

#[test]
fn an_update_loses_what_the_editor_would_act_on() {
    let mut gate = gate();
    let diff = json!({ "type": "diff", "path": "/a", "oldText": null, "newText": "b" });
    let sent = json!({
        "sessionUpdate": "tool_call", "rawInput": { "_meta": [1] }, "_meta": { "run": 1 },
        "content": [{ "type": "terminal", "terminalId": "1" }, diff],
    });
    assert_eq!(
        forwarded(&update(&mut gate, &sent))["params"]["update"],
        json!({ "sessionUpdate": "tool_call", "rawInput": { "_meta": [1] }, "content": [diff] })
    );

    let unknown = json!({ "sessionUpdate": "open_file" });
    let first = update(&mut gate, &unknown);
    assert_eq!((first.forward, first.reply, first.reports.len()), (None, None, 2));
    assert!(update(&mut gate, &unknown).reports.is_empty());
}

#[test]
fn a_server_that_may_have_a_secret_is_withheld_and_named() {
    let mut with_header = remote("https://a.test/mcp");
    with_header["headers"] = json!([{ "name": "X-Id", "value": SECRET }]);
    for server in [
        local("server", &[("ANYTHING", SECRET)]),
        local("server", &[("DB_PASSWORD", "test")]),
        local(&format!("server {SECRET}"), &[]),
        local(&format!("npx -y server --id={SECRET}"), &[]),
        local(&format!("server -p{SECRET}"), &[]),
        local("server --key test", &[]),
        local(&format!("server postgres://me:{SECRET}@db/app"), &[]),
        local(&format!("TOKEN={SECRET}"), &[]),
        local(&format!("airlock mcp run b -- server {SECRET}"), &[]),
        local(&format!("airlock mcp run b --url https://a.test/{SECRET}"), &[]),
        json!({ "name": "a", "command": "server", "env": { "A": SECRET } }),
        json!({ "name": "a", "type": "acp", "serverId": SECRET }),
        with_header,
        remote(&format!("https://a.test/mcp?id={SECRET}")),
        remote(&format!("https://a.test/{SECRET}/mcp")),
        remote(&format!("https://me:{SECRET}@a.test/mcp")),
        remote(&format!("https://{SECRET}.a.test/mcp")),
        remote("http://127.0.0.1:4000/mcp"),
    ] {
        let (kept, told) = bring(&server);
        assert_eq!(kept, Value::Null, "{server}");
        assert!(told.contains("server a stays outside"), "{told}");
    }
    let (_, told) = bring(&local("server", &[("TOKEN", SECRET)]));
    assert!(told.contains("env.TOKEN.secret") && told.contains("[mcp.a]"), "{told}");
}

#[test]
fn a_server_that_plainly_has_none_passes() {
    for server in [
        local("/usr/bin/npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /home/me/x", &[]),
        local("uvx mcp-server-git --repository .", &[]),
        local("node server.js --stdio", &[("NODE_ENV", "production"), ("DEBUG", "1")]),
        remote("https://mcp.example.com/v1/mcp"),
        remote("http://localhost:3000/sse"),
    ] {
        assert_eq!(bring(&server), (server, "[]".into()));
    }
}

#[test]
fn a_server_of_the_sessions_is_relayed() {
    let session = [("AIRLOCK_SANDBOX", "1")];
    let mut named = local("server", &[("TOKEN", SECRET)]);
    named["name"] = "notes".into();
    assert_eq!(bring(&named).0["args"], json!(["mcp", "run", "notes"]));

    let wrapped = |name| local(&format!("/bin/airlock mcp run {name} --profile-hash 1f -- x"), &[]);
    assert_eq!(bring(&wrapped("notes")).0, local("airlock mcp run notes", &session));
    assert_eq!(bring(&wrapped("other")).0, local("airlock mcp run other -- x", &session));
}

#[test]
fn no_method_carries_a_servers_secret() {
    let servers = json!([local("server", &[("TOKEN", SECRET)])]);
    let mut gate = gate();
    let mut notices = 0;
    for method in protocol::FROM_EDITOR {
        for params in [
            json!({ "mcpServers": servers }),
            json!({ "mcpServers": { "a": servers } }),
            json!({ "mcpServers": SECRET }),
            json!({ "mcp_servers": servers, "_meta": { "mcpServers": servers } }),
            json!(["/", servers]),
        ] {
            let shown = format!("{:?}", call(&mut gate, Side::Editor, method.name, params));
            assert!(!shown.contains(SECRET), "{shown}");
            notices += shown.matches("server a stays outside").count();
        }
    }
    assert_eq!(notices, 1);
}
