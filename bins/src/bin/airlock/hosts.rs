//! `airlock allow`, and offering hosts to the user.

use airlock::Reporter;
use host_context::HostContext;
use project::{Project, Saved, Selection};
use records::{Code, HostPattern, Refusal, escape};

use crate::ask;

pub(crate) fn allow(
    caller: HostContext,
    selection: &Selection,
    host: &str,
    save: bool,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let pattern: HostPattern = host.parse().map_err(|error| {
        let remedy = "Give a host such as example.com, *.example.com or db.example.com:5432.";
        Refusal::new(Code::ConfigInvalid, format!("{host:?}: {error}"), remedy)
    })?;
    if save {
        report(Project::save_hosts(&caller, selection, std::slice::from_ref(&pattern))?, reporter);
    }
    match broker::allow_now(&caller, selection, &pattern)? {
        0 if !save => {
            let remedy = "Add `--save` to allow it in the next one.";
            return Err(Refusal::new(
                Code::SessionInvalid,
                "this project has no session running",
                remedy,
            ));
        }
        0 => {}
        1 => reporter.say(format!("{pattern} is allowed in the running session.")),
        count => reporter.say(format!("{pattern} is allowed in {count} running sessions.")),
    }
    Ok(0)
}

/// Asks about each host in turn. Each comes with the reason for offering it.
pub(crate) fn choose(hosts: &[(HostPattern, String)], reporter: Reporter) -> Vec<HostPattern> {
    if hosts.is_empty() || !ask::is_possible() {
        return Vec::new();
    }
    reporter.say("An agent can send what it reads to any host that you allow.");
    let wanted =
        hosts.iter().filter(|(host, why)| ask::yes(&escape(&format!("Allow {host} ({why})?"))));
    wanted.map(|(host, _)| host.clone()).collect()
}

/// Without a terminal, names the hosts that [`choose`] would have asked about.
pub(crate) fn mention_unasked(hosts: &[(HostPattern, String)], reporter: Reporter) {
    for (host, why) in hosts.iter().filter(|_| !ask::is_possible()) {
        reporter.say(escape(&format!("You may want to allow {host} ({why}).")));
    }
}

/// Saves those that the user chooses. A failure is said, and stops nothing.
pub(crate) fn offer(
    caller: &HostContext,
    selection: &Selection,
    hosts: &[(HostPattern, String)],
    reporter: Reporter,
) {
    let chosen =
        if matches!(selection, Selection::Discover) { choose(hosts, reporter) } else { Vec::new() };
    if !chosen.is_empty() {
        match Project::save_hosts(caller, selection, &chosen) {
            Ok(saved) => report(saved, reporter),
            Err(refusal) => reporter.say(refusal),
        }
    }
}

pub(crate) fn offer_at_first_run(caller: &HostContext, selection: &Selection, reporter: Reporter) {
    if matches!(selection, Selection::Discover) && ask::is_possible() {
        // If the project cannot be used, the session itself will say why.
        let hosts = Project::read(caller.clone(), selection).and_then(Project::hosts_to_offer_once);
        offer(caller, selection, &hosts.unwrap_or_default(), reporter);
    }
}

fn report(saved: Saved, reporter: Reporter) {
    reporter.say(match saved {
        Saved::Approved => "Saved in airlock.local.toml.",
        Saved::Unapproved => "Saved in airlock.local.toml. It has other changes too, so review it with `airlock trust`.",
    });
}
