//! Runs the steps of a CI job at once, each with no network and able to write only the current
//! directory. It uses Landlock where the host denies user namespaces.
//!
//! ```text
//! cargo run -p ci-job -- 'make lint' 'make test'
//! ```

use std::error::Error;
use std::path::Path;
use std::process::{ExitCode, ExitStatus};
use std::{env, thread};

use confine::{Backend, Child, Command, Facts, Plan, Policy};

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let steps: Vec<String> = env::args().skip(1).collect();
    let checkout = env::current_dir()?;

    let results: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> =
            steps.iter().map(|step| scope.spawn(|| run_step(&checkout, step))).collect();
        threads.into_iter().map(|thread| thread.join()).collect()
    });

    let mut all_passed = true;
    for result in results {
        let status = result.map_err(|_| "a thread crashed")??;
        all_passed &= status.success();
    }
    Ok(if all_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run_step(checkout: &Path, step: &str) -> Result<ExitStatus, confine::Error> {
    // To choose a backend by name is to accept what it enforces only in part on this host.
    // `Plan::shortfalls` lists that.
    let mut child = match prepare(Backend::Auto.on_this_host(), checkout, step) {
        Err(confine::Error::Unavailable { .. }) => prepare(Backend::Landlock, checkout, step)?,
        prepared => prepared?,
    };
    child.start()?;
    child.wait()
}

/// Builds a sandbox in which `step` is ready to start.
fn prepare(backend: Backend, checkout: &Path, step: &str) -> Result<Child, confine::Error> {
    let mut policy = Policy::new();
    policy.backend(backend).read_system().temporary("/tmp").write(checkout);
    let plan = Plan::new(&policy, &Facts::gather(&policy)?)?;

    let mut command = Command::new("sh");
    command.args(["-c", step]).current_dir(checkout).env("PATH", "/usr/bin:/bin");
    plan.prepare_with(command, |command, locate| {
        // A backend without mounts has the private `/tmp` at another path.
        let tmp = locate(Path::new("/tmp"));
        command.env("HOME", &tmp).env("TMPDIR", &tmp);
    })
}
