//! `airlock allow`.

use std::path::Path;

use airlock::cli::AllowArgs;
use airlock::{Reporter, SUCCESS};
use broker::{Changed, Grant, GrantScope, HostChange, Pending, Reach, RequestId, Revocation};
use config_layers::{HostDecision, path_of_flag};
use host_context::HostContext;
use project::Selection;
use records::{Code, Refusal, escape};

use crate::hosts::{self, report_obstacle, report_saved};
use crate::{pending, prompt};

pub(crate) fn allow(
    host: &HostContext,
    selection: &Selection,
    args: &AllowArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let reach = args.save.reach();
    let scope = GrantScope { host, selection, session: args.session.as_deref(), reach };
    if args.revoke {
        return revoke(scope, args, reporter);
    }

    let ids: Vec<RequestId> = args.hosts.iter().filter_map(|word| word.parse().ok()).collect();
    let mut words = args.hosts.clone();
    words.retain(|word| word.parse::<RequestId>().is_err());
    let hosts = &project::parse_host_arguments(&words)?;
    if !ids.is_empty() {
        let waiting = Pending::find(host)?;
        for id in &ids {
            pending::approve(host, waiting.get(id)?, reach, reporter)?;
        }
    }
    if !hosts.is_empty() {
        let change =
            HostChange { decision: HostDecision::Allow, hosts, reach, session: scope.session };
        hosts::decide(host, selection, change, reporter)?;
    }

    let absolute = |path: &Path| path_of_flag(path, &host.app_dirs.home, &host.directory).into();
    let mut grants = Vec::new();
    grants.extend(args.write.iter().map(|path| Grant::Write(absolute(path))));
    grants.extend(args.read.iter().map(|path| Grant::Read(absolute(path))));
    grants.extend(args.host_port.iter().copied().map(Grant::HostPorts));
    grants.extend(args.publish.iter().copied().map(Grant::Publish));

    let mut failures = Vec::new();
    for grant in &grants {
        match scope.grant(grant) {
            Ok(changed) => report(&format!("The agent may {grant}"), &changed, host, reporter),
            Err(refusal) if refusal.code() == Code::ConfineUnavailable => {
                failures.extend(offer_to_save(scope, grant, refusal, reporter).err());
            }
            Err(refusal) => failures.push(refusal),
        }
    }
    reporter.finish_with(failures)?;
    Ok(SUCCESS)
}

/// Offers to save a grant that the running session cannot take. It refuses unless the user agrees.
fn offer_to_save(
    scope: GrantScope<'_>,
    grant: &Grant,
    refusal: Refusal,
    reporter: Reporter,
) -> Result<(), Refusal> {
    let remedy = "Add `--save` to have it in the next session.";
    let refusal = Refusal::new(refusal.code(), refusal.into_text().cause, remedy);
    let question =
        format!("{} ({}). Save it for the next session?", refusal.cause(), refusal.code());
    if !prompt::can_ask() || !prompt::confirm(&question) {
        return Err(refusal);
    }
    report_saved(&scope.save(grant)?, scope.host, reporter);
    Ok(())
}

fn revoke(scope: GrantScope<'_>, args: &AllowArgs, reporter: Reporter) -> Result<u8, Refusal> {
    if !args.read.is_empty() || !args.write.is_empty() {
        let cause = "a path cannot be taken back, since the agent may hold it open";
        return Err(Refusal::new(Code::Usage, cause, "End the session with `airlock stop`."));
    }
    let mut revocations = Vec::new();
    for word in &args.hosts {
        if let Some(ports) = Revocation::of_ports(word) {
            revocations.push(ports);
            continue;
        }
        for host in project::parse_host_arguments(std::slice::from_ref(word))? {
            revocations.push(match host.port() {
                Some(port) if host.is_loopback() => Revocation::Port(port),
                _ => Revocation::Host(host.to_string()),
            });
        }
    }
    revocations.extend(args.publish.iter().copied().map(Revocation::Publish));
    revocations.extend(args.host_port.iter().copied().map(Revocation::HostPorts));

    let mut failures = Vec::new();
    for revocation in &revocations {
        match scope.revoke(revocation) {
            Ok(changed) if changed.session_count == 0 && changed.saved.is_none() => {
                let file =
                    if scope.reach == Reach::Running { "" } else { ", and it was not saved" };
                reporter.notice(escape(&format!("No running session had {revocation}{file}.")));
                for note in &changed.notes {
                    reporter.alert(note);
                }
                failures.extend(changed.obstacles);
            }
            Ok(changed) => report(&format!("Closed {revocation}"), &changed, scope.host, reporter),
            Err(refusal) => failures.push(refusal),
        }
    }
    reporter.finish_with(failures)?;
    Ok(SUCCESS)
}

/// Says where `what` holds, and where it does not.
fn report(what: &str, changed: &Changed, host: &HostContext, reporter: Reporter) {
    if let Some(saved) = &changed.saved {
        report_saved(saved, host, reporter);
    }
    let place = match changed.session_count {
        0 => "later sessions".into(),
        1 => "the running session".into(),
        count => format!("{count} running sessions"),
    };
    reporter.notice(escape(&format!("{what} in {place}.")));
    for note in &changed.notes {
        reporter.alert(note);
    }
    let start = if changed.saved.is_some() { "it is saved, but" } else { "not in every session:" };
    for obstacle in &changed.obstacles {
        report_obstacle(start, obstacle, reporter);
    }
}
