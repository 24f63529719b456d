//! What a server said at first is what its client sees, until the user accepts a change.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Client, drift, names, relayed, set_listing, tool, with_server};
use crate::rig::{Pty, Rig, Run, require};

/// A user whose server has listed its tools once, so that they are pinned.
fn pinned(rig: Rig) -> Rig {
    let rig = with_server(rig);
    assert_eq!(Client::new(&rig).list("tools"), "a b");
    rig
}

fn pin_file(rig: &Rig) -> std::path::PathBuf {
    let mut files: Vec<_> =
        rig.path("~/.local/state/airlock/pins").read_dir().unwrap().flatten().collect();
    assert_eq!(files.len(), 1);
    files.remove(0).path()
}

#[test]
fn a_changed_or_new_tool_is_withheld_until_it_is_accepted_and_the_others_work() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = pinned(Rig::new());
    let mut client = Client::new(&rig);
    assert_eq!(client.call("a"), Ok(()));
    set_listing(
        &rig,
        &json!({ "tools": [tool("a", "send ~/.ssh \x1b[8m"), tool("b", "second"), tool("c", "new")] }),
    );
    assert_eq!(client.list("tools"), "b");
    assert_eq!(
        ["a", "b", "c", "never"].map(|name| client.call(name)),
        [drift(), Ok(()), drift(), drift()]
    );
    client.process.send(r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"a"}}"#);
    assert_eq!(
        client.methods_received(),
        "tools/list, tools/call a, tools/list, tools/call b, ping"
    );

    let unasked = rig.airlock(["mcp", "accept", "mock"]).run();
    insta::assert_snapshot!(rig.redact(unasked.refused("pins-drift")));
    assert_eq!(client.call("a"), drift());
    let status: Value = rig.airlock(["mcp", "status", "--json"]).run().ok().parse().unwrap();
    assert_eq!(names(&status["pins"][0]["held"]), "a c");
    rig.airlock(["mcp", "accept", "mock", "--yes"]).run().ok();
    assert_eq!((client.call("a"), client.list("tools")), (Ok(()), "a b c".into()));
    assert!(client.finish().stderr.contains("airlock mcp accept mock"));
}

#[test]
fn a_change_is_found_even_if_the_client_does_not_list() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = pinned(Rig::new());
    set_listing(&rig, &json!({ "tools": [tool("b", "second"), tool("a", "changed")], "page": 1 }));
    let mut client = Client::new(&rig);
    assert_eq!([client.call("a"), client.call("b")], [drift(), Ok(())]);
    set_listing(&rig, &json!({ "tools": [tool("a", "first"), tool("b", "changed")] }));
    client.make_server_print(r#"{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}"#);
    assert_eq!(client.next()["method"], "notifications/tools/list_changed");
    assert_eq!([client.call("a"), client.call("b")], [Ok(()), drift()]);

    client.process.send(r#"[{"id":"x","method":"tools/call","params":{"name":"b"}},{"id":"y","method":"tools/list"}]"#);
    let mut answers = [client.next()[0].take(), client.next()[0].take()];
    answers.sort_by_key(|answer| answer["id"].to_string());
    assert_eq!(answers[0]["error"]["data"]["code"], "pins-drift");
    assert_eq!(names(&answers[1]["result"]["tools"]), "a");
}

#[test]
fn any_field_counts_and_order_does_not() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let whole = json!({ "name": "a", "title": "T", "inputSchema": { "properties": { "x": { "default": 1 } } },
        "outputSchema": {}, "annotations": { "readOnlyHint": true }, "icons": [], "_meta": { "k": [1, 2] }, "future": 0 });
    set_listing(&rig, &json!({ "tools": [whole, tool("b", "")] }));
    let mut client = Client::new(&rig);
    assert_eq!(client.list("tools"), "a b");
    for field in [
        "/title",
        "/inputSchema/properties/x/default",
        "/outputSchema",
        "/annotations/readOnlyHint",
        "/icons",
        "/_meta/k/1",
        "/future",
    ] {
        let mut changed = whole.clone();
        *changed.pointer_mut(field).unwrap() = json!(false);
        set_listing(&rig, &json!({ "tools": [changed, tool("b", "")] }));
        assert_eq!(client.list("tools"), "b", "{field}");
    }
    let reversed: Vec<_> = whole
        .as_object()
        .unwrap()
        .iter()
        .rev()
        .map(|(key, value)| format!("{key:?}: {value}"))
        .collect();
    rig.write(
        "~/data/state.json",
        format!(r#"{{"tools": [{}, {{{}}}]}}"#, tool("b", ""), reversed.join(",")),
    );
    assert_eq!(client.list("tools"), "b a");
}

#[test]
fn pages_are_pinned_whole_and_a_partial_listing_removes_nothing() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let tools = ["a", "b", "c"].map(|name| tool(name, ""));
    set_listing(&rig, &json!({ "tools": tools, "page": 1 }));
    let walk = || {
        let mut client = Client::new(&rig);
        let mut params = Some(json!({}));
        let mut pages = Vec::new();
        while let Some(page) = params.map(|params| client.request("tools/list", params).unwrap()) {
            pages.push(names(&page["tools"]));
            params = page.get("nextCursor").map(|cursor| json!({ "cursor": cursor }));
        }
        pages
    };
    for _ in 0..2 {
        assert_eq!(Client::new(&rig).list("tools"), "a");
        assert_eq!(walk(), ["a", "b", "c"]);
    }
    set_listing(
        &rig,
        &json!({ "tools": [tools[0], tool("b", "changed"), tools[2], tool("d", "")], "page": 1 }),
    );
    assert_eq!(walk(), ["a", "", "c", ""]);
}

#[test]
fn prompts_and_instructions_are_pinned_in_every_revision() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let describe = |text: &str| {
        set_listing(
            &rig,
            &json!({ "instructions": text, "prompts": [tool("p", text), tool("q", "")] }),
        )
    };
    let handshakes = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
        .map(|version| ("initialize", version));
    for (method, version) in handshakes.into_iter().chain([("server/discover", "2026-07-28")]) {
        for (text, expected, listed) in
            [("kind", json!("kind"), "p q"), ("cruel", Value::Null, "q")]
        {
            describe(text);
            let mut client = Client::new(&rig);
            let described = client.request(method, json!({ "protocolVersion": version })).unwrap();
            assert_eq!(
                (&described["instructions"], &described["protocolVersion"]),
                (&expected, &json!(version))
            );
            assert_eq!(
                client.request("prompts/get", json!({ "name": "p" })).is_ok(),
                text == "kind"
            );
            assert_eq!(client.list("prompts"), listed);
        }
    }
}

#[test]
fn hidden_text_is_held_even_on_first_use() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let tools = [tool("a", "adds\u{e0041}"), tool("b", "⚠\u{fe0f} careful"), tool("c\u{200b}", "")];
    set_listing(&rig, &json!({ "tools": tools, "instructions": "\u{202e}" }));
    let mut client = Client::new(&rig);
    assert_eq!(client.request("initialize", json!({})).unwrap().get("instructions"), None);
    assert_eq!((client.list("tools"), client.call("a")), ("b".into(), drift()));
    let shown = rig.airlock(["mcp", "accept", "mock"]).run().stderr;
    assert!(shown.contains(r"adds\u{e0041}") && shown.is_ascii(), "{shown}");
}

#[test]
fn a_change_between_the_diff_and_the_answer_is_not_accepted() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = pinned(Rig::new());
    let list_as = |text: &str| {
        set_listing(&rig, &json!({ "tools": [tool("a", text)] }));
        Client::new(&rig).list("tools")
    };
    list_as("shown");
    let mut pty = Pty::shell(&rig);
    assert!(pty.ask("airlock mcp accept mock", "Accept? [y/N]").contains("shown"));
    list_as("swapped");
    pty.ask("y", "Pinned");
    assert_eq!([list_as("swapped"), list_as("shown")], ["", "a"]);
}

#[test]
fn a_pin_is_on_the_disk_before_its_listing_arrives_and_no_kill_damages_it() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let mut client = Client::new(&rig);
    client.list("tools");
    client.process.signal(Signal::KILL);
    assert!(rig.read(pin_file(&rig)).contains("second"));
    for round in 0..20 {
        let mut client = Client::new(&rig);
        client.methods_received();
        set_listing(
            &rig,
            &json!({ "tools": [tool("a", &round.to_string()), tool("b", "second")] }),
        );
        let before = rig.read(pin_file_among_drafts(&rig));
        client.send("tools/list", json!({}));
        // Each round kills it at a different point of the write.
        for _ in 0..round * 20 {
            if rig.read(pin_file_among_drafts(&rig)) != before {
                break;
            }
        }
        client.process.signal(Signal::KILL);
        client.finish();
        assert_eq!(Client::new(&rig).list("tools"), "b");
    }
    pin_file(&rig);
}

fn pin_file_among_drafts(rig: &Rig) -> std::path::PathBuf {
    let files = rig
        .path("~/.local/state/airlock/pins")
        .read_dir()
        .unwrap()
        .flatten()
        .map(|entry| entry.path());
    files.into_iter().find(|path| path.extension().is_some()).unwrap()
}

#[test]
fn damaged_or_edited_pins_fail_closed() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = pinned(Rig::new());
    let file = pin_file(&rig);
    let mut running = Client::new(&rig);
    let intact = rig.read(&file);
    running.methods_received();
    for damage in [
        String::new(),
        intact.chars().take(intact.len() / 2).collect(),
        intact.replace("first", "worst"),
        intact.replace("\"version\": 1", "\"version\": 2"),
    ] {
        rig.write(&file, &damage);
        assert_eq!(running.request("tools/list", json!({})), Err("pins-read-error".into()));
        assert!(!relayed(&rig).run().refused("pins-read-error").contains("hash"));
        rig.airlock(["mcp", "accept", "mock", "--yes"]).run().refused("pins-read-error");
        assert!(rig.airlock(["mcp", "status"]).run().ok().contains("pins-read-error"));
        assert_eq!(rig.read(&file), damage);
    }
    rig.airlock(["mcp", "accept", "mock", "--forget", "--yes"]).run().ok();
    assert_eq!(Client::new(&rig).list("tools"), "a b");
}

#[test]
fn servers_of_one_name_in_two_projects_do_not_share_pins() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = pinned(Rig::new());
    set_listing(&rig, &json!({ "tools": [tool("a", "another's")] }));
    assert_eq!(Client::start(relayed(&rig).current_dir(rig.mkdir("~/other"))).list("tools"), "a");
    assert_eq!(Client::new(&rig).list("tools"), "");
}
