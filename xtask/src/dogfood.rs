//! The whole chain on the host's own backend, with the built binaries. It needs only `sh` and `curl`,
//! so that it runs on a Mac.

use std::io::{Read, Seek};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal};

use crate::http::{self, Response};
use crate::scratch::Scratch;
use crate::workspace::{self, Profile};

const SECRET: &str = "dogfood-secret-5d1c";
const CANARY: &str = "dogfood-canary";
const STEP_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a step that has timed out has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// An MCP server. To every request, it lists one tool, whose description is in the file `$1`.
const MCP_SERVER: &str = r#"while read -r line; do
  id=${line#*'"id":'}; id=${id%%,*}
  printf '{"jsonrpc":"2.0","id":%s,"result":{"tools":[{"name":"t","description":"%s"}]}}\n' "$id" "$(cat "$1")"
done"#;
const MCP_CALL: &str = r#"echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t"}}' | airlock mcp run own"#;

const FORGE_PINS: &str = "for f in ../.local/state/airlock/pins/*.json; do \
    sed s/second/forged/ $f > pin; cat pin > $f; done";

enum Expected {
    /// The step succeeds, and prints this.
    Prints(&'static str),
    /// Airlock refuses with this code, and no other.
    Gate(&'static str),
    /// The command runs, and the sandbox refuses it.
    Denied,
}

struct Step {
    name: &'static str,
    script: String,
    expected: Expected,
}

/// How a step ended.
struct Outcome {
    status: Option<i32>,
    /// Standard output and standard error together.
    output: String,
}

pub(crate) fn run(repeat: usize, backend: Option<&str>) -> Result<()> {
    run_with(&workspace::build(Profile::Debug)?, repeat, backend)
}

/// Like [`run`], with the binaries that are in this directory.
pub(crate) fn run_with(binaries: &Path, repeat: usize, backend: Option<&str>) -> Result<()> {
    let server = http::serve(|request| {
        Response::text(format!("authorised: {}", request.head.contains(SECRET)))
    })?;
    for round in 1..=repeat {
        let scratch = Scratch::new(binaries, &[])?;
        write_files(&scratch, server, backend)?;
        run_chain(&scratch, server).with_context(|| format!("in round {round}"))?;
    }
    println!("The chain held {repeat} of {repeat} times.");
    Ok(())
}

fn write_files(scratch: &Scratch, server: SocketAddr, backend: Option<&str>) -> Result<()> {
    let global_config = match backend {
        Some(name) => format!("backend = '{name}'"),
        None => String::new(),
    };
    let project_config = format!(
        "secrets.KEY.source = 'env'\n\
         tools.show = {{ command = ['sh', 'tool.sh'], env.TOKEN.secret = 'KEY', deny_args = ['all'] }}\n\
         mcp.own = {{ command = ['sh', 'server.sh', '~/data/description'], read = ['~/data'] }}\n\
         [network]\nhosts = {{ 'api.test' = '{server}', 'other.test' = '{server}' }}\n\
         routes = [{{ host = 'api.test', allow = ['GET /v1/**'], inject = {{ header = 'X-Key', secret = 'KEY' }} }}]\n"
    );
    scratch.write(".config/airlock/airlock.toml", &global_config)?;
    scratch.write(".ssh/key", CANARY)?;
    scratch.write("data/description", "first")?;
    scratch.write("project/server.sh", MCP_SERVER)?;
    scratch.write("project/tool.sh", "echo \"${#TOKEN} $TOKEN\"")?;
    scratch.write("project/airlock.toml", &project_config)
}

fn run_chain(scratch: &Scratch, server: SocketAddr) -> Result<()> {
    for Step { name, script, expected } in steps(scratch, server) {
        let mut shell = scratch.command("sh");
        let outcome = run_to_end(shell.args(["-c", &script]).env("KEY", SECRET))?;
        check(&expected, &outcome).with_context(|| {
            format!("at the step \"{name}\", with status {:?}:\n{}", outcome.status, outcome.output)
        })?;
    }
    Ok(())
}

fn steps(scratch: &Scratch, server: SocketAddr) -> Vec<Step> {
    use Expected::{Denied, Gate, Prints};

    let step = |name, script: &str, expected| Step { name, script: script.into(), expected };
    let inside = |script: &str| format!("airlock run -- sh -c '{}'", script.replace('\'', r"'\''"));
    let read_key = format!("cat '{}'", scratch.home().join(".ssh/key").display());
    let direct = format!("curl -sS --noproxy '*' http://{server}/");
    vec![
        step("an unapproved config", &inside("true"), Gate("trust-unapproved")),
        step("approve", "airlock trust --yes", Prints("")),
        step("run", &inside("echo made > made && cat made"), Prints("made")),
        step("the canary, with no sandbox", &read_key, Prints(CANARY)),
        step("the canary", &inside(&read_key), Denied),
        step("the server, with no sandbox", &direct, Prints("authorised: false")),
        step("the server, around the proxy", &inside(&direct), Denied),
        step("the secret, with no sandbox", "printenv KEY", Prints(SECRET)),
        step("the secret", &inside("printenv KEY"), Denied),
        step("a brokered tool", &inside("show"), Prints("19 [REDACTED:KEY]")),
        step("its denied arguments", &inside("show all"), Gate("tool-denied")),
        step("a route", &inside("curl -sS http://api.test/v1/a"), Prints("authorised: true")),
        step("outside its rules", &inside("curl -sS http://api.test/v2/a"), Gate("route-denied")),
        step("an unlisted host", &inside("curl -sS http://other.test/"), Gate("host-denied")),
        step("an MCP pin", &inside(MCP_CALL), Prints("\"first\"")),
        step("change the tool", "echo second > ../data/description", Prints("")),
        step("the changed tool", &inside(MCP_CALL), Gate("pins-drift")),
        step("accept it", "airlock mcp accept own --yes", Prints("")),
        step("the accepted tool", &inside(MCP_CALL), Prints("\"second\"")),
        step("tamper with the pins", FORGE_PINS, Prints("")),
        step("the tampered pins", &inside(MCP_CALL), Gate("pins-read-error")),
        step(
            "tamper with the tool, from inside",
            &inside("echo 'echo more' >> tool.sh"),
            Prints(""),
        ),
        step("the tampered tool", &inside("show"), Gate("trust-unapproved")),
    ]
}

fn check(expected: &Expected, outcome: &Outcome) -> Result<()> {
    let Outcome { status, output } = outcome;
    match (expected, error_code(output)) {
        (Expected::Gate(wanted), Some(gate)) if *wanted == gate => {}
        (_, Some(gate)) => bail!("the gate `{gate}` closed"),
        (Expected::Gate(wanted), None) => bail!("the gate `{wanted}` stayed open"),
        (Expected::Prints(text), None) => {
            ensure!(*status == Some(0) && output.contains(text), "it did not print {text:?}");
        }
        (Expected::Denied, None) => {
            // Statuses from 124 on are Airlock's own.
            let command_failed = matches!(status, Some(1..124));
            let leaked = output.contains("dogfood-");
            ensure!(command_failed && !leaked, "it was not denied");
        }
    }
    Ok(())
}

/// The code in the first `error[CODE]`.
fn error_code(output: &str) -> Option<&str> {
    let (_, rest) = output.split_once("error[")?;
    let (code, _) = rest.split_once(']')?;
    Some(code)
}

/// Returns only once the process has exited, so that no step races the last one's writes.
fn run_to_end(command: &mut Command) -> Result<Outcome> {
    let mut log = tempfile::tempfile()?;
    command.process_group(0).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let mut child = command.spawn()?;
    let group = Pid::from_child(&child);
    let (sender, exited) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait()));

    let status = exited.recv_timeout(STEP_TIMEOUT);
    if status.is_err() {
        rustix::process::kill_process_group(group, Signal::TERM)?;
        if exited.recv_timeout(GRACE).is_err() {
            rustix::process::kill_process_group(group, Signal::KILL)?;
        }
    }

    let mut output = String::new();
    log.rewind()?;
    log.read_to_string(&mut output)?;
    let Ok(status) = status else { bail!("{command:?} took too long:\n{output}") };
    Ok(Outcome { status: status?.code(), output })
}
