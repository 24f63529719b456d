//! The cost of a brokered call, and of redaction.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::timing::{self, Comparison, ROUNDS};
use crate::scratch::Scratch;
use crate::{processes, workspace};

const SECRETS: u64 = 50;
const REDACTION_ROUNDS: usize = 5;
/// The number of copies of the sample text that make 1 GiB.
const COPIES: usize = 64;

/// The variables with which a client finds the daemon. The first has the path of its socket.
const CLIENT_VARIABLES: [&str; 3] = ["AIRLOCK_ADDR", "AIRLOCK_SESSION", "PATH"];

/// The config of the project `~/tools`.
pub(super) fn config() -> String {
    let mut config = String::new();
    for number in 0..SECRETS {
        config += &format!("secrets.S{number}.source = 'env'\n");
    }
    config
        + "tools.nothing = { command = ['true'], env.S.secret = 'S0' }\n\
           tools.show = { command = ['cat'], env.S.secret = 'S0' }"
}

/// The calls go to a daemon, so that the clock is outside any sandbox. It is the same broker.
pub(super) fn measure(scratch: &Scratch) -> Result<()> {
    let project = scratch.home().join("tools");
    scratch.airlock(&["trust", "--yes"]).current_dir(&project).output()?;
    let secrets = (0..SECRETS).map(|number| (format!("S{number}"), fake_token(number)));
    workspace::run(scratch.airlock(&["daemon", "start"]).current_dir(&project).envs(secrets))?;

    let measured = measure_calls(scratch, &project);
    workspace::run(scratch.airlock(&["daemon", "stop"]).current_dir(&project))?;
    measured
}

fn measure_calls(scratch: &Scratch, project: &Path) -> Result<()> {
    let script = "eval \"$(airlock daemon env 2> /dev/null)\"; printenv \"$@\"";
    let mut shell = scratch.command("sh");
    shell.args(["-c", script, "sh"]).args(CLIENT_VARIABLES).current_dir(project);
    let values = workspace::output(&mut shell)?;
    let client = |program: &str| -> Command {
        let mut command = scratch.command(program);
        command.current_dir(project).envs(CLIENT_VARIABLES.into_iter().zip(values.lines()));
        command
    };

    let call =
        Comparison::of_commands(&mut timing::bwrap(scratch), &mut client("nothing"), ROUNDS)?;
    call.report("a brokered call of `true`", "at most 2x");

    let copy_a_gibibyte_with = |program: &str| {
        let mut shell = client("sh");
        shell.arg("-c").arg(format!("{program} {} | cat > /dev/null", "text ".repeat(COPIES)));
        shell
    };
    let Comparison { ours, baseline } = Comparison::of_commands(
        &mut copy_a_gibibyte_with("cat"),
        &mut copy_a_gibibyte_with("show"),
        REDACTION_ROUNDS,
    )?;
    let speed = baseline.div_duration_f64(ours);
    let peak = daemon_peak_kib(values.lines().next().context("the daemon has no socket")?)?;
    println!(
        "  1 GiB through {SECRETS} secrets' masks     {ours:>8.2?} against {baseline:>8.2?}: \
         {speed:.2}x the speed of a pipe (goal: at least 0.3x), peak memory {peak} kB"
    );
    Ok(())
}

/// A token in GitHub's form, with digits that look random.
fn fake_token(number: u64) -> String {
    const SCRAMBLE: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;
    format!("ghp_{:036x}", u128::from(number + 1).wrapping_mul(SCRAMBLE))
}

fn daemon_peak_kib(socket: &str) -> Result<u64> {
    let pid = std::fs::read_to_string(Path::new(socket).with_file_name("pid"))?;
    processes::field(pid.trim().parse()?, "status", "VmHWM:").context("the daemon has gone")
}
