//! Whether this host can build a sandbox. It builds one to find out.

use std::path::Path;

use confine::{Backend, Command, Error, Facts, Obstacle, Plan, Policy};
use host_context::{HostContext, is_executable};
use records::{Code, DAEMON_NAME, Refusal};
use session_shim::{Launch, SHIM_NAME, Shim, Stream, refusal_for};

use super::{Checkup, Level};
use project::{Project, Selection};

pub(super) fn check(
    found: &mut Checkup,
    caller: &HostContext,
    selection: &Selection,
) -> Result<(), Refusal> {
    let programs = [SHIM_NAME, DAEMON_NAME].map(|name| caller.binary(name));
    if let Some(path) = programs.iter().find(|it| !is_executable(it)) {
        let remedy = "Install all three of Airlock's programs in one directory.";
        return Err(Refusal::new(Code::ConfineUnavailable, format!("{path:?} is missing"), remedy));
    }
    [SHIM_NAME, DAEMON_NAME].into_iter().try_for_each(|name| caller.check_version(name))?;
    // The name of a backend grants nothing, so it may come from a file that is not yet approved.
    let config = Project::read(caller.clone(), selection).and_then(|it| it.preview());
    let backend = config.as_ref().map_or(Backend::Auto, config_layers::Config::chosen_backend);
    let tried = try_out(backend);
    let describe = |plan: Plan| {
        let detail = plan.shortfalls().iter().map(|it| format!("- {it}")).collect::<Vec<_>>();
        let cause = format!("the {} backend does not enforce everything here", plan.backend());
        let remedy =
            "A policy that needs more is refused. The manual's page on backends has the rest.";
        (!detail.is_empty())
            .then(|| Refusal::new(Code::ConfineUnavailable, cause, remedy).with_detail(detail))
    };
    let plan = match tried {
        Ok(plan) => Some(plan),
        Err(error) => {
            let is_apparmor =
                matches!(error, Error::Unavailable { obstacle: Obstacle::AppArmor, .. });
            let shim = caller.binary(SHIM_NAME);
            let profile = if is_apparmor { apparmor_profile(&shim) } else { Vec::new() };
            // The profile is for the shim, and so only that can show whether it has been loaded.
            if is_apparmor && can_start(caller, backend) {
                return Ok(());
            }
            found.add(Level::Error, refusal_for(error).with_detail(profile));
            try_out(Backend::Landlock).ok()
        }
    };
    plan.and_then(describe).into_iter().for_each(|it| found.add(Level::Warning, it));
    Ok(())
}

fn try_out(backend: Backend) -> Result<Plan, Error> {
    let mut policy = Policy::new();
    policy.read_system().backend(backend);
    let plan = Plan::new(&policy, &Facts::gather(&policy)?)?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", ""]);
    plan.spawn(command)?.wait().map(|_| plan)
}

/// Commands for root's shell. It lets the shim, at its real path, use user namespaces.
fn apparmor_profile(shim: &Path) -> Vec<String> {
    let escaped = |c: char| if "\\\"*?[]{}^,@".contains(c) { format!("\\{c}") } else { c.into() };
    let path: String = shim.to_string_lossy().chars().map(escaped).collect();
    let profile =
        format!("abi <abi/4.0>, profile airlock-shim \"{path}\" flags=(unconfined) {{ userns, }}");
    let quoted = String::from_utf8_lossy(&records::shell_quote(profile.as_bytes())).into_owned();
    vec![
        format!("  printf '%s\\n' {quoted} > /etc/apparmor.d/airlock-shim"),
        "  apparmor_parser -r /etc/apparmor.d/airlock-shim".into(),
    ]
}

/// Whether the shim can build a sandbox with `backend`. Nothing is run in it.
fn can_start(caller: &HostContext, backend: Backend) -> bool {
    let launch = Launch {
        policy: Policy::new().backend(backend).clone(),
        program: "true".into(),
        args: Vec::new(),
        env: Default::default(),
        directory: "/".into(),
        holds_secrets: false,
    };
    let streams = [Stream::Null, Stream::Null, Stream::Null];
    let shim = Shim::spawn(&caller.binary(SHIM_NAME));
    shim.and_then(|shim| shim.prepare(launch, streams, false)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_profile_names_one_path_whatever_is_in_it() {
        assert_eq!(
            apparmor_profile(Path::new("/o p/*'\"/airlock-shim"))[0],
            r#"  printf '%s\n' 'abi <abi/4.0>, profile airlock-shim "/o p/\*'\''\"/airlock-shim" flags=(unconfined) { userns, }' > /etc/apparmor.d/airlock-shim"#
        );
    }
}
