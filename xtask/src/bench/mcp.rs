//! The MCP relay, in front of the official filesystem server.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::inputs::sample_text;
use super::timing::{self, Comparison, ROUNDS};
use crate::scratch::Scratch;
use crate::{processes, setup};

/// The server sends a file's text twice, so this makes a result of just over 1 MiB.
const LARGE_FILE_BYTES: usize = 530_000;

/// A server that takes next to no time to give its one answer.
const QUICK_SERVER: &str = r#"read _; echo '{"jsonrpc":"2.0","id":1,"result":{}}'"#;

struct Client {
    server: Child,
    answers: BufReader<ChildStdout>,
    last_answer: Vec<u8>,
}

pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    let script =
        setup::mcp_packages()?.join("@modelcontextprotocol/server-filesystem/dist/index.js");
    let text = sample_text()?;
    scratch.write(".config/airlock/airlock.toml", "mcp.files.read = ['~/project']")?;
    scratch.write("project/small", "hello")?;
    scratch.write("project/large", text.get(..LARGE_FILE_BYTES).context("too little text")?)?;

    let mut direct = Client::start(scratch.command("node").arg(&script).arg("."))?;
    let mut relay = scratch.airlock(&["mcp", "run", "files", "--", "node"]);
    let mut relayed = Client::start(relay.arg(&script).arg("."))?;
    direct.initialize()?;
    relayed.initialize()?;

    println!(
        "\nThrough the MCP relay, against the same server directly. Medians of interleaved calls."
    );
    for (what, file, rounds, goal) in [
        ("a small call", "small", 10 * ROUNDS, "at most 2x"),
        ("a result of 1 MiB", "large", ROUNDS, "at most 1.3x"),
    ] {
        let path = scratch.home().join("project").join(file);
        let call = json!({ "name": "read_text_file", "arguments": { "path": path } });
        let times = Comparison::measure(
            || direct.request("tools/call", &call),
            || relayed.request("tools/call", &call),
            rounds,
        )?;
        ensure!(direct.last_answer == relayed.last_answer, "the answers differ");
        ensure!(file == "small" || direct.last_answer.len() >= 1 << 20, "the answer is too short");
        times.report(what, goal);

        let resident = airlock_memory_kib(&relayed.server, "Rss:");
        let proportional = airlock_memory_kib(&relayed.server, "Pss:");
        println!(
            "    then resident: {resident} KiB in all of Airlock's processes, {proportional} KiB proportional (goal: under 10 MiB)"
        );
    }
    measure_start_up(scratch)
}

/// Measures how much later the first answer comes through the relay.
fn measure_start_up(scratch: &Scratch) -> Result<()> {
    let time_first_answer = |mut shell: Command| -> Result<Duration> {
        let start = Instant::now();
        let mut client = Client::start(shell.args(["-c", QUICK_SERVER]))?;
        client.request("initialize", &json!({}))?;
        Ok(start.elapsed())
    };
    let time_added = || {
        let direct = time_first_answer(scratch.command("sh"))?;
        let relayed = time_first_answer(scratch.airlock(&["mcp", "run", "quick", "--", "sh"]))?;
        Ok(relayed.saturating_sub(direct))
    };
    let time_bwrap = || timing::time(&mut timing::bwrap(scratch));

    let times = Comparison::measure(time_bwrap, time_added, ROUNDS)?;
    times.report("added start-up, against bwrap", "at most 2x");
    Ok(())
}

/// The sum of one figure of `smaps_rollup`, over Airlock's own processes in the relay's tree.
fn airlock_memory_kib(relay: &Child, label: &str) -> u64 {
    let mut tree = processes::tree(relay.id());
    tree.retain(|process| processes::is_airlock(*process));
    tree.iter().filter_map(|process| processes::field(*process, "smaps_rollup", label)).sum()
}

impl Client {
    fn start(command: &mut Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut server = command.spawn()?;
        let answers = BufReader::with_capacity(1 << 16, server.stdout.take().context("no output")?);
        Ok(Self { server, answers, last_answer: Vec::new() })
    }

    fn initialize(&mut self) -> Result<()> {
        let params = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": { "name": "bench", "version": "1" },
        });
        self.request("initialize", &params)?;
        self.request("tools/list", &json!({}))?;
        Ok(())
    }

    /// Returns the time until the answer has been parsed, since any client must parse it.
    fn request(&mut self, method: &str, params: &Value) -> Result<Duration> {
        let start = Instant::now();
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        let input = self.server.stdin.as_mut().context("no input")?;
        input.write_all(format!("{request}\n").as_bytes())?;

        self.last_answer.clear();
        self.answers.read_until(b'\n', &mut self.last_answer)?;
        let answer: Value = serde_json::from_slice(&self.last_answer)?;
        let succeeded = answer.get("result").is_some_and(|result| result.get("isError").is_none());
        ensure!(succeeded, "{answer}");
        Ok(start.elapsed())
    }
}

impl Drop for Client {
    /// Waiting closes the server's input, which ends it.
    fn drop(&mut self) {
        if let Err(error) = self.server.wait() {
            eprintln!("could not wait for an MCP server: {error}");
        }
    }
}
