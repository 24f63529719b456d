//! Whether this host can build a sandbox. It builds one to find out.

use confine::{Backend, Command, Error, Facts, Obstacle, Plan, Policy};
use host_context::{HostContext, is_executable};
use project::{Project, Selection};
use records::{Code, DAEMON_NAME, Refusal};
use session_shim::{Launch, SHIM_NAME, Shim, Stream, refusal_for};

use super::findings::Checkup;

pub(super) fn check(
    checkup: &mut Checkup,
    host: &HostContext,
    selection: &Selection,
) -> Result<(), Refusal> {
    check_installation(host)?;
    // The name of a backend grants nothing, so it may come from a file that is not yet approved. A
    // config that cannot be read is reported by its own check.
    let backend = match Project::read(host.clone(), selection).and_then(|project| project.preview())
    {
        Ok(config) => config.chosen_backend(),
        Err(_) => Backend::Auto,
    };

    let error = match try_backend(backend) {
        Ok(plan) => {
            report_shortfalls(checkup, &plan);
            return Ok(());
        }
        Err(error) => error,
    };
    // The AppArmor profile is for the shim, so only the shim can show whether it is loaded.
    let is_apparmor = matches!(error, Error::Unavailable { obstacle: Obstacle::AppArmor, .. });
    if is_apparmor && shim_can_build(host, backend) {
        return Ok(());
    }
    checkup.error(refusal_for(error));

    // The user may choose Landlock instead, so they are told what that would lack.
    if let Ok(plan) = try_backend(Backend::Landlock) {
        report_shortfalls(checkup, &plan);
    }
    Ok(())
}

/// Refuses unless Airlock's other two programs are beside this one, and of its version.
fn check_installation(host: &HostContext) -> Result<(), Refusal> {
    let names = [SHIM_NAME, DAEMON_NAME];
    for name in names {
        let path = host.binary(name);
        if !is_executable(&path) {
            let cause = format!("{path:?} is missing");
            let remedy = "Install all three of Airlock's programs in one directory.";
            return Err(Refusal::new(Code::ConfineUnavailable, cause, remedy));
        }
    }
    for name in names {
        host.check_version(name)?;
    }
    Ok(())
}

fn report_shortfalls(checkup: &mut Checkup, plan: &Plan) {
    if plan.shortfalls().is_empty() {
        return;
    }
    let cause = format!("the {} backend does not enforce everything here", plan.backend());
    let detail = plan.shortfalls().iter().map(|shortfall| format!("- {shortfall}"));
    let remedy = "A policy that needs more is refused. The manual's page on backends has the rest.";
    checkup.warning(Refusal::new(Code::ConfineUnavailable, cause, remedy).with_detail(detail));
}

/// Runs an empty command in a sandbox, straight from this process.
fn try_backend(backend: Backend) -> Result<Plan, Error> {
    let mut policy = Policy::new();
    policy.read_system();
    policy.backend(backend);
    let plan = Plan::new(&policy, &Facts::gather(&policy)?)?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", ""]);
    plan.spawn(command)?.wait()?;
    Ok(plan)
}

/// Whether the shim can build a sandbox with `backend`. Nothing is run in it.
fn shim_can_build(host: &HostContext, backend: Backend) -> bool {
    let mut policy = Policy::new();
    policy.backend(backend);
    let launch = Launch {
        policy,
        program: "true".into(),
        args: Vec::new(),
        env: Default::default(),
        directory: "/".into(),
        holds_secrets: false,
    };
    let streams = [Stream::Null, Stream::Null, Stream::Null];
    let shim = Shim::spawn(&host.binary(SHIM_NAME));
    shim.and_then(|shim| shim.build(launch, streams)).is_ok()
}
