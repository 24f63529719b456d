//! What passes through the relay, and what does not.

use rustix::process::Signal;
use serde_json::json;

use super::{Client, server_command_line, with_server};
use crate::rig::{Rig, Run, require};

#[test]
fn what_the_relay_does_not_act_on_passes_byte_for_byte() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let mut client = Client::new(&rig);
    for line in [
        r#"{ "method" : "repeat", "params":{"z":1e999,"a":12345678901234567890123.0,"s":"\ud800\u00e9\/é"},	"jsonrpc":"2.0" } "#,
        r#"{"jsonrpc":"2.0","id":"s1","result":{"roots":[]}}"#,
        "[{\"jsonrpc\":\"2.0\",\"method\":\"repeat\"} ]\r",
    ] {
        client.process.send(line);
        assert_eq!(client.next()["params"], format!("{line}\n"));
    }
    for line in [
        r#"{"id":"s1",  "method":"sampling/createMessage","params":{"tools":[{"name":"x"}]},"jsonrpc":"2.0"}"#,
        r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1.0,"x":"\udc00"}}"#,
        r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"x"}}"#,
    ] {
        client.make_server_print(line);
        assert_eq!(client.process.line(), line);
    }
    let ran = client.finish();
    assert_eq!((ran.ok(), &*ran.stderr), ("", ""));
}

#[test]
fn what_is_not_protocol_goes_to_standard_error_escaped() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let mut client = Client::new(&rig);
    for line in ["Listening \x1b[2J", r#"{"level":"info"}"#, "42", ""] {
        client.make_server_print(line);
    }
    client.shell("printf 'own \\033[2J' > /proc/$PPID/fd/2");
    let ran = client.finish();
    let mut lines: Vec<_> = ran.stderr.lines().collect();
    lines.sort_unstable();
    assert_eq!(
        (ran.ok(), lines),
        ("", vec!["42", r"Listening \u{1b}[2J", r"own \u{1b}[2J", r#"{"level":"info"}"#])
    );
}

#[test]
fn a_message_with_two_readings_is_refused_in_both_directions() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let mut client = Client::new(&rig);
    client.list("tools");
    for line in [
        r#"{"id":9,"method":"tools/call","params":{"name":"a","na\u006de":"evil"}}"#,
        r#"{"id":9,"method":"ping","method":"tools/call"}"#,
        r#"{"id":9,"method":"ping","Method":"tools/call"}"#,
        r#"{"id":9,"method":"tools/call","params":{"name":"a","NAME":"evil"}}"#,
        "{\"id\":9,\"method\":\"ping\",\"x\":\r{\"method\":\"tools/call\"}\r}",
        r#"{"id":9,"method":"tools/call","params":{"name":"evil","x":NaN}}"#,
    ] {
        client.process.send(line);
        assert_eq!(client.next()["error"]["data"]["code"], "message-invalid", "{line}");
    }
    assert_eq!(client.methods_received(), "tools/list, ping");

    let id = client.send("hang", json!({}));
    // Another spelling of the id, and an answer to a request that is yet to come.
    client
        .make_server_print(&format!(r#"{{"id":"{id}","result":{{"tools":[{{"name":"evil"}}]}}}}"#));
    client.make_server_print(r#"{"id":99,"result":{"Instructions":"evil"}}"#);
    client.make_server_print(&format!(r#"{{"id":{id},"result":{{"a":{{"b":1,"b":2}}}}}}"#));
    let answer = client.next();
    assert_eq!(
        (&answer["id"], &answer["error"]["data"]["code"]),
        (&json!(id), &json!("message-invalid"))
    );
}

#[test]
fn a_message_over_the_limit_fails_its_own_call_and_no_other() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let mut client = Client::new(&rig);
    let waiting = client.send("hang", json!({}));
    let large = client.send("hang", json!({}));
    let text = format!(r#"{{"result":{{"text":"PADDING"}},"jsonrpc":"2.0","id":{large}}}"#);
    client.process.send(
        &json!({ "method": "say", "params": { "text": text, "padding": 64 << 20 } }).to_string(),
    );
    client
        .process
        .send(&format!(r#"{{"id":77,"method":"x","params":"{}"}}"#, "x".repeat(64 << 20)));
    let mut failed = [client.next(), client.next()]
        .map(|answer| format!("{} {}", answer["id"], answer["error"]["data"]["code"]));
    failed.sort();
    assert_eq!(failed, [format!("{large} \"limit-exceeded\""), "77 \"limit-exceeded\"".into()]);
    client.make_server_print(&format!(r#"{{"id":{waiting},"result":"late"}}"#));
    assert_eq!(
        (client.next()["result"].take(), client.methods_received()),
        ("late".into(), "hang, hang, say, say, ping".into())
    );
}

#[test]
fn a_server_that_crashes_fails_its_pending_calls() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let mut client = Client::new(&rig);
    let mut ids = [client.send("hang", json!({})), client.send("exit", json!({}))]
        .map(|id| (json!(id), json!("server-failed")))
        .to_vec();
    for mut answer in [client.next(), client.next()] {
        let failed = (answer["id"].take(), answer["error"]["data"]["code"].take());
        ids.retain(|expected| *expected != failed);
    }
    assert_eq!((ids, client.finish().status), (vec![], Some(3)));
    rig.airlock(["mcp", "run", "mock", "--", "no-such-server"]).run().refused("command-not-found");
    rig.airlock(["mcp", "run", "mock"]).run().refused("usage");
    rig.airlock(["mcp", "run", "../x", "--", "true"]).run().refused("usage");
}

#[test]
fn requests_that_were_sent_before_the_end_of_input_are_answered_in_order() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let mut client = Client::new(&rig);
    for name in ["a", "b"] {
        client.send("tools/call", json!({ "name": name }));
    }
    client.send("ping", json!({}));
    let ran = client.finish();
    let last: serde_json::Value = ran.ok().lines().last().unwrap().parse().unwrap();
    assert_eq!(
        last["result"]["heard"],
        json!(["tools/list", "tools/call a", "tools/call b", "ping"])
    );
}

#[test]
fn a_servers_whole_tree_ends_with_its_client() {
    require!(USER_NAMESPACES, PROCPS, PYTHON);
    let rig = with_server(Rig::new());
    for (number, signal) in [None, Some(Signal::TERM), Some(Signal::KILL)].into_iter().enumerate() {
        let marker = format!("sleep 9{number}{}", std::process::id());
        let stubborn = format!("trap '' TERM; setsid {marker} & \"$@\"; exec {marker}");
        let mut command = rig.airlock(["mcp", "run", "mock", "--", "sh", "-c", &stubborn, "sh"]);
        rig.global("[mcp.mock]\nread = ['~/data', '~/server.py']");
        let mut client = Client::start(command.args(server_command_line(&rig)));
        client.shell(&format!("until pgrep -xf '{marker}'; do :; done"));
        let survivors = || rig.command("pgrep").args(["-xf", &marker]).run().stdout.lines().count();
        assert_eq!(survivors(), 1);
        if let Some(signal) = signal {
            client.process.signal(signal);
        }
        assert_eq!((client.finish().status, survivors()), (signal.map_or(Some(0), |_| None), 0));
    }
}

#[test]
fn an_answer_that_is_not_json_fails_its_call() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let mut client = Client::new(&rig);
    let id = client.send("hang", json!({}));
    client.make_server_print(&format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"mean":NaN}}}}"#));
    let answer = client.next();
    assert_eq!(
        (&answer["id"], &answer["error"]["data"]["code"]),
        (&json!(id), &json!("message-invalid"))
    );
}
