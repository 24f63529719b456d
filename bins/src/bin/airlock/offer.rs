//! Offers hosts to the user, in one question.

use airlock::Reporter;
use config_layers::{HostDecision, MirrorGrants};
use host_context::HostContext;
use project::{Project, Selection, Suggestion};
use records::{HostPattern, Refusal, escape};

use crate::{hosts, prompt};

/// How many hosts one question is about. Each is on the screen when the user answers.
const MAX_OFFERED: usize = 20;

/// What the user has said of the hosts that were offered. The others stay as they are.
#[derive(Debug, Default)]
pub(crate) struct Answers {
    pub(crate) allowed: Vec<HostPattern>,
    /// The user's own registries that are allowed, with all that each needs.
    pub(crate) mirrors: Vec<MirrorGrants>,
    /// The hosts never to ask about again.
    pub(crate) denied: Vec<HostPattern>,
}

impl Answers {
    /// Notes what `answer` says of a host. Anything that is not understood means no.
    fn add(&mut self, suggestion: &Suggestion, answer: &str) {
        let Suggestion { host, mirror, tokens_asked_by_project, .. } = suggestion;
        if prompt::is_yes(answer) || ["a", "all"].contains(&answer) {
            match mirror {
                Some(mirror) if confirm_tokens(host, tokens_asked_by_project) => {
                    self.mirrors.push(mirror.clone());
                }
                // It is one of this machine's ports, which was offered only for the token's sake.
                Some(_) if host.is_loopback() => {}
                Some(_) | None => self.allowed.push(host.clone()),
            }
        } else if ["v", "ne", "nev", "never"].contains(&answer) {
            // A lone `n` is no, as in every other question.
            self.denied.push(host.clone());
        }
    }
}

/// A hostile project can ask for any variable or login, so `all` is no answer to that.
fn confirm_tokens(host: &HostPattern, tokens: &[String]) -> bool {
    tokens.iter().all(|token| {
        prompt::confirm(&escape(&format!("Only the project's files say so. Send {host} {token}?")))
    })
}

/// Asks one question about all the hosts, and one about each only if the user wants to choose.
pub(crate) fn ask(suggestions: &[Suggestion], reporter: Reporter) -> Answers {
    let mut answers = Answers::default();
    if suggestions.is_empty() || !prompt::can_ask() {
        return answers;
    }
    let (offered, left_out) = suggestions.split_at(suggestions.len().min(MAX_OFFERED));
    reporter.show("An agent can send what it reads to any host that you allow.");
    for Suggestion { host, reason, .. } in offered {
        reporter.show(escape(&format!("  {host} ({reason})")));
    }
    if !left_out.is_empty() {
        reporter
            .show(format!("Your answer leaves out {} more, which stay closed.", left_out.len()));
    }

    let question = match offered {
        [only] => format!("Allow {}?", only.host),
        _ => format!("Allow these {} hosts?", offered.len()),
    };
    let question = format!("{question} [a]ll, [N]one, [c]hoose, ne[v]er:");
    let Some(answer) = prompt::read_answer(&question, None) else { return answers };
    let is_choosing = ["c", "choose"].contains(&answer.as_str());
    for suggestion in offered {
        if !is_choosing {
            answers.add(suggestion, &answer);
            continue;
        }
        let question = format!("Allow {}? [y]es, [N]o, ne[v]er:", suggestion.host);
        let Some(answer) = prompt::read_answer(&question, None) else { break };
        answers.add(suggestion, &answer);
    }
    answers
}

/// Asks about the hosts, and saves the answers. A failure is printed, and stops nothing.
pub(crate) fn ask_and_save(
    host: &HostContext,
    selection: &Selection,
    suggestions: &[Suggestion],
    reporter: Reporter,
) {
    // Any other selection reads no `airlock.local.toml`, where they would be saved.
    if !matches!(selection, Selection::Discover) {
        return;
    }
    if let Err(refusal) = save(host, selection, &ask(suggestions, reporter), reporter) {
        reporter.error(&refusal);
    }
}

/// Offers the hosts that the project seems to need, unless they have been offered before.
pub(crate) fn at_first_run(host: &HostContext, selection: &Selection, reporter: Reporter) {
    if !matches!(selection, Selection::Discover) || !prompt::can_ask() {
        return;
    }
    match Project::read(host.clone(), selection).and_then(Project::hosts_to_offer_once) {
        Ok(suggestions) => ask_and_save(host, selection, &suggestions, reporter),
        // If the project cannot be used, the session itself will say why.
        Err(refusal) => tracing::debug!(code = ?refusal.code(), "offered no hosts"),
    }
}

/// Saves `answers` in the local layer.
pub(crate) fn save(
    host: &HostContext,
    selection: &Selection,
    answers: &Answers,
    reporter: Reporter,
) -> Result<(), Refusal> {
    let mut saved = Vec::new();
    if !answers.allowed.is_empty() {
        saved = Project::save_hosts(host, selection, HostDecision::Allow, &answers.allowed)?;
    }
    if !answers.mirrors.is_empty() {
        let file = Project::save_mirrors(host, selection, &answers.mirrors)?;
        saved.retain(|earlier: &project::SavedHosts| earlier.path != file.path);
        saved.push(file);
    }
    if !answers.denied.is_empty() {
        let denials = Project::read(host.clone(), selection)?.denials_for(&answers.denied)?;
        for file in Project::save_hosts(host, selection, HostDecision::Deny, &denials)? {
            if saved.iter().all(|earlier| earlier.path != file.path) {
                saved.push(file);
            }
        }
    }
    for file in &saved {
        hosts::report_saved(file, host, reporter);
    }
    if !answers.denied.is_empty() {
        reporter.notice("`airlock allow --save HOST` takes back a never.");
    }
    Ok(())
}
