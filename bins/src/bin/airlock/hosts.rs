//! `airlock allow` and `airlock deny`, for hosts.

use airlock::cli::HostArgs;
use airlock::{Reporter, SUCCESS};
use broker::HostChange;
use config_layers::HostDecision;
use host_context::HostContext;
use project::{LocalFileApproval, SavedHosts, Selection};
use records::{HostPattern, Refusal, escape};

pub(crate) fn deny(
    host: &HostContext,
    selection: &Selection,
    args: &HostArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let hosts = &project::parse_host_arguments(&args.hosts)?;
    let reach = args.save.reach();
    let change = HostChange { decision: HostDecision::Deny, hosts, reach, session: None };
    decide(host, selection, change, reporter)
}

pub(crate) fn decide(
    host: &HostContext,
    selection: &Selection,
    change: HostChange<'_>,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let HostChange { decision, hosts, .. } = change;
    let changed = change.apply(host, selection)?;

    for saved in &changed.saved {
        report_saved(saved, host, reporter);
    }
    let verb = if hosts.len() == 1 { "is" } else { "are" };
    let state = match decision {
        HostDecision::Allow => format!("{} {verb} allowed", listed(hosts)),
        HostDecision::Deny => format!("{} {verb} denied", listed(hosts)),
    };
    match changed.session_count {
        0 if changed.obstacles.is_empty() => reporter.notice(format!("{state} in later sessions.")),
        0 => {}
        1 => reporter.notice(format!("{state} in the running session.")),
        count => reporter.notice(format!("{state} in {count} running sessions.")),
    }
    for obstacle in &changed.obstacles {
        let start =
            if changed.saved.is_empty() { "not every session has it:" } else { "it is saved, but" };
        report_obstacle(start, obstacle, reporter);
    }
    Ok(SUCCESS)
}

/// Warns that a decision does not hold somewhere. The cause follows `start`.
pub(crate) fn report_obstacle(start: &str, obstacle: &Refusal, reporter: Reporter) {
    let text = obstacle.clone().into_text();
    let code = obstacle.code();
    reporter.alert(&escape(&format!("{start} {} ({code}). {}", text.cause, text.remedy)));
}

/// `hosts`, with commas between them.
fn listed(hosts: &[HostPattern]) -> String {
    let names: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    names.join(", ")
}

pub(crate) fn report_saved(saved: &SavedHosts, host: &HostContext, reporter: Reporter) {
    let is_own_local_file = saved.path != host.app_dirs.global_config
        && saved.path.parent().is_some_and(|root| host.directory.starts_with(root));
    let file = if is_own_local_file {
        "airlock.local.toml".into()
    } else {
        escape(&format!("{:?}", saved.path))
    };
    let place = if is_own_local_file { "" } else { " in that directory" };
    reporter.notice(match saved.approval {
        LocalFileApproval::Approved => format!("Saved in {file}."),
        LocalFileApproval::Unapproved => format!(
            "Saved in {file}. It has other changes too, so review it with `airlock trust`{place}."
        ),
    });
    if let Some(failure) = &saved.gitignore_failure {
        reporter.alert(&format!(
            "{}. Add airlock.local.toml to .gitignore yourself, so that it is not committed.",
            failure.cause()
        ));
    }
}
