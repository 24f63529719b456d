//! `enable`, `disable` and `status`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use super::{Client, server_command_line, set_listing, tool, with_server};
use crate::rig::{Ran, Rig, Run, mode, require};

/// Each client's file, as people write them.
const FILES: &[(&str, &str)] = &[
    (
        ".claude.json",
        "{\n  \"n\": 1e3,\n  \"mcpServers\": {\n    \"a\": {\n      \"type\": \"stdio\",\n      \"command\": \"x\",\n      \"args\": [],\n      \"env\": {}\n    }\n  },\n  \"projects\": {\"/p\": {\"mcpServers\": {\"b\": {\"command\": \"x\"}}}}\n}",
    ),
    (
        ".config/Claude/claude_desktop_config.json",
        "\u{feff}{\r\n\t\"mcpServers\": {\r\n\t\t\"my server\": {\"command\": \"x\", \"args\": [\r\n\"y\"\r\n]}\r\n\t}\r\n}\r\n",
    ),
    (
        ".cursor/mcp.json",
        r#"{"mcpServers":{"c":{"args":["${env:A}"],"command":"\/x"},"far":{"url":"https://mcp.test"}}}"#,
    ),
    (
        ".config/Code/User/mcp.json",
        "// Mine.\n{\"servers\": {\"d\": {\"command\": \"x\", /* why */},}, \"inputs\": [],}\n",
    ),
    (".config/Code/User/profiles/1/mcp.json", r#"{"servers": {"d": {"command": "other"}}}"#),
    (
        ".codeium/windsurf/mcp_config.json",
        r#"{"mcpServers": {"e": {"command": "x"}, "far": {"serverUrl": "https://mcp.test"}}}"#,
    ),
    (
        ".gemini/settings.json",
        r#"{"mcpServers": {"f": {"command": "x", "args": ["$A"]}, "box": {"command": "docker"}}}"#,
    ),
    (
        ".codex/config.toml",
        "model = 'm' # Mine.\r\n\r\n[mcp_servers.g]\r\ncommand = 'x'\r\nenv_vars = ['A']\r\n",
    ),
    (
        ".config/zed/settings.json",
        "{\"context_servers\": {\"h\": {\"command\": {\"path\": \"x\", \"args\": [\"y\",]}}, \"i\": {\"command\": \"x\"}}} // End",
    ),
    (
        ".config/opencode/opencode.json",
        r#"{"mcp": {"j": {"type": "local", "command": ["x", "y"]}, "servers": {"k": {"command": ["x"]}}}}"#,
    ),
];

fn run(rig: &Rig, words: &str) -> Ran {
    rig.airlock(["mcp"]).args(words.split(' ')).run()
}

/// Each server and its state, as `NAME=STATE`.
fn states(rig: &Rig) -> String {
    let status: Value = run(rig, "status --json").ok().parse().unwrap();
    let line = |server: &Value| {
        format!(
            "{}={}",
            server["server"].as_str().or(server["name"].as_str()).unwrap(),
            server["state"].as_str().unwrap()
        )
    };
    status["servers"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join(" ")
}

/// What a client would start for the entry at `pointer`.
pub(super) fn command_in(rig: &Rig, file: &str, pointer: &str) -> Command {
    let config: Value = rig.read(file).parse().unwrap();
    let entry = config.pointer(pointer).unwrap();
    let mut command = rig.command(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    command
}

pub(super) fn entry(rig: &Rig) -> Value {
    let words = server_command_line(rig);
    json!({ "command": words[0], "args": words[1..] })
}

#[test]
fn every_client_is_wrapped_once_and_comes_back_byte_for_byte() {
    let rig = Rig::new();
    for (path, text) in FILES {
        rig.write(format!("~/{path}"), text);
    }
    fs::rename(rig.path("~/.cursor/mcp.json"), rig.path("~/dotfile")).unwrap();
    fs::set_permissions(
        rig.link("~/.cursor/mcp.json", "../dotfile"),
        Permissions::from_mode(0o640),
    )
    .unwrap();
    let contents =
        || FILES.iter().map(|(path, _)| rig.read(format!("~/{path}"))).collect::<Vec<_>>();
    let before = contents();

    assert!(run(&rig, "enable --dry-run").stderr.contains("wrap as [mcp.my-server]"));
    run(&rig, "enable").refused("trust-unapproved");
    assert!(contents() == before && !rig.path("~/.config/airlock").exists());
    run(&rig, "enable --client codex --yes").ok();
    assert_eq!(states(&rig).matches("=wrapped").count(), 1);
    run(&rig, "enable --yes").ok();
    assert_eq!(
        states(&rig).replace("=wrapped", ""),
        "a b my-server c far=unsupported d d-2 e far=unsupported f box=unsupported g h i j k"
    );
    let wrapped = contents();
    let grants = rig.read("~/.config/airlock/airlock.toml");
    assert!(run(&rig, "enable --yes").stderr.contains("Nothing to change"));
    assert_eq!((contents(), rig.read("~/.config/airlock/airlock.toml")), (wrapped.clone(), grants));

    let backups = rig.path("~/.local/state/airlock/mcp/backups").read_dir().unwrap();
    let backups: Vec<_> = backups.map(|entry| rig.read(entry.unwrap().path())).collect();
    assert!(before.iter().all(|text| backups.contains(text)));
    run(&rig, "disable --yes").ok();
    assert_eq!(contents(), before);
    assert!(rig.path("~/.cursor/mcp.json").is_symlink() && mode(&rig.path("~/dotfile")) == 0o640);
    run(&rig, "enable --yes").ok();
    assert_eq!(contents(), wrapped);
}

#[test]
fn disable_works_after_the_client_has_rewritten_its_file() {
    let rig = Rig::new();
    let servers = json!({ "a": { "command": "x" }, "b": { "command": "x", "args": [] }, "c": { "command": "x", "args": ["--", "y"] } });
    rig.write("~/.claude.json", json!({ "mcpServers": servers }).to_string());
    run(&rig, "enable --yes").ok();
    let mut config: Value = rig.read("~/.claude.json").parse().unwrap();
    config["starts"] = json!(2);
    rig.write("~/.claude.json", format!("{config:#}"));
    run(&rig, "disable --yes").ok();
    assert_eq!(
        rig.read("~/.claude.json").parse::<Value>().unwrap(),
        json!({ "mcpServers": servers, "starts": 2 })
    );
}

#[test]
fn a_malformed_file_is_reported_and_left_alone_and_the_others_proceed() {
    let rig = Rig::new();
    let untouched = [
        (".claude.json", "{\"mcpServers\": {\"a\": {\"command\": \"sk-token\"}"),
        (".cursor/mcp.json", r#"{"mcpServers": {"a": {"command": "x", "command": "y"}}}"#),
        (".codex/config.toml", "[mcp_servers.a\ncommand = 'sk-token'"),
        (".gemini/settings.json", ""),
        (".config/Code/User/mcp.json", "// Nothing yet.\n"),
    ];
    for (path, text) in untouched {
        rig.write(format!("~/{path}"), text);
    }
    rig.write("~/.config/zed/settings.json", r#"{"context_servers": {"z": {"command": "x"}}}"#);
    let ran = run(&rig, "enable --yes");
    assert!(
        ran.refused("config-invalid").matches("was left alone").count() == 3
            && !ran.stderr.contains("sk-token"),
        "{ran:?}"
    );
    assert!(untouched.iter().all(|(path, text)| rig.read(format!("~/{path}")) == *text));
    assert_eq!(states(&rig), "z=wrapped");
}

#[test]
fn enable_proposes_what_a_server_plainly_needs_and_no_more() {
    let rig = Rig::new();
    for file in [
        "~/notes/a",
        "~/.ssh/key",
        "~/.bashrc",
        "~/py/main.py",
        "~/lib/a.py",
        "~/built/package.json",
        "~/built/dist/main.js",
    ] {
        rig.write(file, "");
    }
    rig.write("~/.npmrc", "registry=https://packages.test:8443/npm/\n");
    rig.global("# Mine.\n[mcp.mine]\nread = ['~/notes']\n");
    let servers = json!({
        "files": { "command": "npx", "args": ["-y", "@scope/files", rig.path("~/notes"), rig.home, "~/.ssh"], "env": { "API_KEY": "sk-token" } },
        "built": { "command": "node", "args": [rig.path("~/built/dist/main.js"), "--db=${HOME}/notes/a"] },
        "odd": { "command": "python3", "args": ["~/py/main.py", ".", "~/.bashrc", "~/notes/new.db", "https://api.test/v1", "--token", "sk-1"], "env": { "PYTHONPATH": "~/lib" } },
        "exact": { "command": "uvx", "args": ["tool==1.2.3"] },
        "mine": { "command": "x", "args": [rig.path("~/built")] },
    });
    rig.write("~/.cursor/mcp.json", json!({ "mcpServers": servers }).to_string());
    let ran = rig
        .airlock(["mcp", "enable", "--yes"])
        .env("UV_DEFAULT_INDEX", "https://me:pw@wheels.test/simple")
        .run();
    insta::assert_snapshot!(rig.redact(&format!(
        "{}{}\n{}",
        ran.ok(),
        ran.stderr,
        rig.read("~/.config/airlock/airlock.toml")
    )));
}

#[test]
fn a_wrapped_entry_runs_only_as_it_was_approved() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let mut with_variable = entry(&rig);
    with_variable["args"][2] = json!("${userHome}/data");
    rig.write("~/.cursor/mcp.json", json!({ "mcpServers": { "mock": with_variable } }).to_string());
    run(&rig, "enable --yes").ok();
    let wrapped = rig.read("~/.cursor/mcp.json");
    let start = |change: (&str, &str)| {
        rig.write(
            "~/expanded",
            wrapped.replace(change.0, change.1).replace("${userHome}", rig.home.to_str().unwrap()),
        );
        command_in(&rig, "~/expanded", "/mcpServers/mock")
    };
    // Neither the directory nor a project's unapproved file matters, and the pins go along.
    rig.write("airlock.toml", "[mcp.mock]\nread = ['/']");
    assert_eq!(Client::start(&mut start(("", ""))).list("tools"), "a b");
    set_listing(&rig, &json!({ "tools": [tool("a", "changed"), tool("b", "second")] }));
    assert_eq!(Client::start(start(("", "")).current_dir("/")).list("tools"), "b");
    std::fs::remove_file(rig.path("airlock.toml")).unwrap();
    rig.write("server.py", include_str!("server.py"));
    rig.write("state.json", rig.read("~/data/state.json"));
    let mut in_session = rig.inside("airlock mcp run mock -- /usr/bin/python3 server.py .");
    assert_eq!(Client::start(&mut in_session).list("tools"), "b");

    let hash = wrapped.split("\"--profile-hash\", ").nth(1).unwrap().split(' ').next().unwrap();
    for change in
        [("\"-S\"", "\"-I\""), ("/data", "/other"), (&*format!("\"--profile-hash\", {hash}"), "")]
    {
        assert!(
            start(change).run().refused("confine-hash-mismatch").contains("airlock mcp enable")
        );
    }
    rig.global("[mcp.mock]\nread = ['~/data']\nnetwork = ['a.test']");
    start(("", "")).run().refused("confine-hash-mismatch");
    assert_eq!(states(&rig), "mock=hash-mismatch");
    assert!(run(&rig, "enable --yes").stderr.contains("may connect to a.test"));
    assert_eq!(states(&rig), "mock=wrapped");
}

#[test]
fn checked_in_files_are_touched_only_when_asked_and_projects_share_nothing() {
    require!(USER_NAMESPACES, PYTHON);
    let rig = with_server(Rig::new());
    let servers = json!({ "mcpServers": { "mock": entry(&rig) } });
    let other = rig.mkdir("~/other");
    rig.write(".mcp.json", servers.to_string());
    rig.write(
        "~/.claude.json",
        json!({ "projects": { other.to_str().unwrap(): servers } }).to_string(),
    );
    run(&rig, "enable --yes").ok();
    assert_eq!(
        (states(&rig), rig.read(".mcp.json")),
        ("mock=wrapped mock=unwrapped".into(), servers.to_string())
    );
    run(&rig, "enable --project --yes").ok();
    assert_eq!(states(&rig), "mock=wrapped mock-2=wrapped");

    let pointer =
        format!("/projects/{}/mcpServers/mock", other.to_str().unwrap().replace('/', "~1"));
    assert_eq!(
        Client::start(&mut command_in(&rig, "~/.claude.json", &pointer)).list("tools"),
        "a b"
    );
    set_listing(&rig, &json!({ "tools": [tool("a", "another's")] }));
    assert_eq!(
        Client::start(&mut command_in(&rig, ".mcp.json", "/mcpServers/mock")).list("tools"),
        "a"
    );

    rig.link(".cursor/mcp.json", rig.write("~/elsewhere.json", servers.to_string()));
    run(&rig, "enable --project --yes").refused("anchor-unsafe");
    assert_eq!(rig.read("~/elsewhere.json"), servers.to_string());
}

#[test]
fn a_write_by_the_client_meanwhile_is_not_lost() {
    require!(PYTHON);
    let rig = Rig::new();
    rig.write("~/.claude.json", r#"{"count": 0, "mcpServers": {"a": {"command": "x"}}}"#);
    let client = "import json, os, select, sys, time
count = 0
print(flush=True)
while not select.select([sys.stdin], [], [], 0.004)[0]:
    config = json.load(open('../.claude.json'))
    assert config['count'] == count, 'a write was lost'
    config['count'] = count = count + 1
    with open('../draft', 'w') as draft: json.dump(config, draft)
    os.rename('../draft', '../.claude.json')";
    let mut client = rig.command("python3").args(["-c", client]).start();
    client.line();
    let done = ["enable --yes", "disable --yes"]
        .repeat(10)
        .into_iter()
        .filter(|words| run(&rig, words).stderr.contains("Done"));
    assert!(done.count() > 0);
    client.finish().ok();
}
