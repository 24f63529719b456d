//! The official SDK's clients get the same from real servers through the relay as directly.

use serde_json::json;

use super::Client;
use super::confined::offered_hash;
use crate::rig::{CANARY, Rig, Run, Running, link_or_copy, node_modules, require};

const EVERYTHING: &str = "node_modules/@modelcontextprotocol/server-everything/dist/index.js";

fn with_packages() -> Rig {
    let rig = Rig::new();
    link_or_copy(&node_modules("mcp"), &rig.project);
    rig.write("official.mjs", include_str!("official.mjs"));
    rig.write("modern.mjs", include_str!("modern.mjs"));
    rig
}

/// Asserts that the official client sees the same of both servers, and returns what it saw.
fn assert_same(rig: &Rig, scenario: &str, direct: &str, relayed: &str) -> String {
    let run_client = |server| rig.outside(&format!("node official.mjs {scenario} {server}")).run();
    let direct = run_client(direct);
    let relayed = run_client(relayed);
    assert_eq!(direct.ok(), relayed.ok());
    assert!(!relayed.stderr.contains("error["), "{}", relayed.stderr);
    direct.stdout
}

/// Starts a server that prints its port, and returns it with that port.
fn serve(rig: &Rig, script: &str) -> (Running, String) {
    let mut server = rig.outside(script).env("KEY", CANARY).start();
    let port =
        std::iter::repeat_with(|| server.line()).find(|line| line.parse::<u16>().is_ok()).unwrap();
    (server, port)
}

#[test]
fn the_everything_server_over_stdio() {
    require!(MCP_PACKAGES, NODE);
    let rig = with_packages();
    let server = "node_modules/.bin/mcp-server-everything";
    let seen = assert_same(&rig, "everything", server, &format!("airlock mcp run all -- {server}"));
    assert!(
        ["sampled", "\"progress\":1", "enough", "is 3"].iter().all(|text| seen.contains(text)),
        "{seen:.4000}"
    );
}

#[test]
fn the_everything_server_over_streamable_http() {
    require!(MCP_PACKAGES, NODE);
    let rig = with_packages();
    let on_loopback = "const net = require('net'), listen = net.Server.prototype.listen;
        net.Server.prototype.listen = function () { return listen.call(this, 0, '127.0.0.1', () => console.log(String(this.address().port))); };";
    // The server uses the global `crypto`, which Debian 12's Node.js 18 does not have.
    let polyfill = "globalThis.crypto ??= require('crypto').webcrypto;";
    rig.write("loopback.cjs", format!("{polyfill}\n{on_loopback}"));
    let (_server, port) =
        serve(&rig, &format!("exec node -r ./loopback.cjs {EVERYTHING} streamableHttp"));
    let url = format!("http://localhost:{port}/mcp");
    assert!(
        assert_same(
            &rig,
            "everything",
            &url.replace("localhost", "127.0.0.1"),
            &format!("airlock mcp run all --url {url}")
        )
        .contains("sampled")
    );
}

#[test]
fn the_filesystem_server() {
    require!(MCP_PACKAGES, NODE);
    let rig = with_packages();
    rig.global("mcp.files.write = ['~/notes']");
    let server = format!("node_modules/.bin/mcp-server-filesystem {:?}", rig.mkdir("~/notes"));
    let seen = assert_same(&rig, "files", &server, &format!("airlock mcp run files -- {server}"));
    assert!(seen.contains("+two") && seen.contains("Access denied"), "{seen}");
}

#[test]
fn the_latest_revision_over_stdio_and_http() {
    require!(MCP_PACKAGES, NODE);
    let rig = with_packages();
    rig.global("mcp.new.read = ['~/project']");
    let (_server, port) = serve(&rig, "exec node modern.mjs http");
    let url = format!("http://127.0.0.1:{port}/mcp");
    for (direct, relayed) in
        [("node modern.mjs", "-- node modern.mjs".into()), (&*url, format!("--url {url}"))]
    {
        let seen = assert_same(&rig, "modern", direct, &format!("airlock mcp run new {relayed}"));
        assert!(
            seen.contains("2026-07-28") && seen.contains("Zürich") && !seen.contains("isError"),
            "{seen}"
        );
    }
}

#[test]
fn a_remote_server_gets_its_secret_only_where_that_is_safe() {
    require!(USER_NAMESPACES, MCP_PACKAGES, NODE);
    let rig = with_packages();
    let (_server, port) = serve(&rig, "exec node modern.mjs http");
    let policy = "mcp.far.env.TOKEN.secret = 'KEY'\nsecrets.KEY.source = 'env'\n";
    rig.global(&format!("{policy}network = {{ deny = ['denied.test'], hosts = {{ 'mcp.test' = '127.0.0.1:{port}' }} }}"));
    let start = |url: &str, header: &str| {
        let command = || {
            let mut command = rig.airlock(["mcp", "run", "far", "--url", url, "--header", header]);
            command.env("KEY", CANARY);
            command
        };
        let hash = offered_hash(command().run().refused("confine-hash-mismatch"));
        let mut command = command();
        command.args(["--profile-hash", &hash]);
        command
    };
    // The client calls without listing first, so that the relay makes its own listing.
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
    let call = json!({ "name": "where", "arguments": { "region": "here", "query": CANARY }, "_meta": meta });
    let url = "http://mcp.test/private";
    let header = "Authorization: Bearer {TOKEN}";
    let answer =
        Client::start(&mut start(url, header)).request("tools/call", call.clone()).unwrap();
    assert_eq!(answer["content"][0]["text"], r#"{"query":"[REDACTED:KEY]","region":"here"}"#);
    assert_eq!(
        Client::start(&mut start(url, "Authorization: wrong")).request("tools/call", call),
        Err("server-failed".into())
    );

    assert!(
        start("http://elsewhere.test", header)
            .run()
            .refused("config-invalid")
            .contains("cleartext")
    );
    start("https://denied.test", header).run().refused("host-denied");
    start("https://me:pw@mcp.test", header).run().refused("config-invalid");
}
