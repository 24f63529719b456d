//! `airlock ask`: turns what the agent wants into a request, and the user's yes into a grant.

use std::path::{Path, PathBuf};
use std::time::Duration;

use confine::{Found, Sight};
use host_context::CredentialPaths;
use project::is_session_tmp;
use records::{Code, Event, Refusal};
use session_shim::{Ask, Connection, Wanted, refusal_for};
use store::{WritablePaths, real_path};

use super::agent::RunningAgent;
use super::apply::parse_host;
use super::grant::{Grant, Granted, Lifetime};
use super::hosts;
use super::paths::{gives, grant_of};
use crate::egress::SessionServices;
use crate::policy::{Access, is_hidden_by};
use crate::requests::{Question, RequestId, RequestKind, WantedGrant, refused};

/// The system's own limit on a path.
const MAX_PATH: usize = 4096;

/// Serves one `airlock ask` to its end. An error means that the client has not had its last answer.
/// A daemon has no `agent`.
pub(crate) fn ask(
    services: &SessionServices,
    agent: Option<&RunningAgent>,
    ask: Ask,
    client: &Connection,
) -> Result<(), Refusal> {
    let question = match (ask.wanted, agent) {
        (Wanted::Host(host), _) => question_about_host(services, &host)?,
        (Wanted::Read(path), Some(agent)) => question_about_path(agent, path.into(), Access::Read)?,
        (Wanted::Write(path), Some(agent)) => {
            question_about_path(agent, path.into(), Access::Write)?
        }
        (Wanted::Read(_) | Wanted::Write(_), None) => {
            let cause = "a daemon does not confine the agent, so it has no path to give";
            return Err(Refusal::new(Code::SessionInvalid, cause, "Tell the user what you need."));
        }
    };
    let Some(mut question) = question else {
        client.answer(&Ok(None::<String>));
        return Ok(());
    };

    question.reason = Some(ask.reason);
    let what =
        format!("{}, {}", question.kind.action(), String::from_utf8_lossy(&question.subject));
    let mut ticket = services.requests.submit(question)?;
    ticket.timeout = ask.timeout.map(Duration::from_secs);
    services.log.record(Event::Ask { id: ticket.id().to_string(), what });
    client.answer(&Ok(Some(ticket.id().to_string())));
    ticket.wait(client)?;
    client.answer(&Ok(()));
    Ok(())
}

/// Carries out the user's yes to one request. If the grant fails, the request goes on waiting.
pub(crate) fn approve(
    services: &SessionServices,
    agent: Option<&RunningAgent>,
    id: &RequestId,
    lifetime: Lifetime,
) -> Result<Granted, Refusal> {
    let (listing, question) = services.requests.find(id)?;
    let (wanted, granted) = match (&question.grant, agent) {
        (Some(wanted @ WantedGrant::Host(host)), _) => {
            hosts::allow(services, agent, std::slice::from_ref(host), &[])?;
            if lifetime == Lifetime::Saved {
                services.decisions().note_saved(host);
            }
            (wanted, Granted::Host(host.to_string()))
        }
        (Some(wanted @ WantedGrant::Path { path, real, access }), Some(agent)) => {
            if real_path(path) != *real {
                let cause = format!("{path:?} no longer leads to {real:?}");
                let remedy = "Refuse the request. If you mean a place, allow it by its own path.";
                return Err(Refusal::new(Code::AnchorUnsafe, cause, remedy));
            }
            let grant = grant_of(path, *access);
            match agent.grant(&grant, lifetime) {
                Err(refusal) if refusal.code() == Code::ConfineUnavailable => {
                    return only_save(services, wanted, grant, lifetime, &refusal);
                }
                notes => (wanted, Granted::Path { grant, notes: notes? }),
            }
        }
        _ => {
            services.requests.approve(id)?;
            let what = format!("{} ({id})", listing.kind.action());
            services.log.record(Event::Grant { what });
            return Ok(Granted::Once);
        }
    };
    services.requests.settle(|grant| grant == wanted, &Ok(()));
    Ok(granted)
}

/// Carries out a yes to a grant that the session cannot take, for the reason in `refusal`.
fn only_save(
    services: &SessionServices,
    wanted: &WantedGrant,
    grant: Grant,
    lifetime: Lifetime,
    refusal: &Refusal,
) -> Result<Granted, Refusal> {
    if lifetime == Lifetime::Session {
        let remedy = "Save it for the next session, with `--save` or the key `s`. Or refuse it.";
        return Err(Refusal::new(refusal.code(), refusal.cause(), remedy));
    }
    let cause = "the user has said yes, but only a new session can have that path";
    let answer = Refusal::new(refusal.code(), cause, "Ask the user to start you again.");
    services.requests.settle(|grant| grant == wanted, &Err(answer));
    let note = format!("this session does not have it: {}", refusal.cause());
    Ok(Granted::Path { grant, notes: vec![note] })
}

/// It is `None` if the host is open already.
fn question_about_host(
    services: &SessionServices,
    text: &str,
) -> Result<Option<Question>, Refusal> {
    let host = parse_host(text)?;
    if host.is_loopback() {
        let port = host.port().map_or("PORT".to_owned(), |port| port.to_string());
        let remedy = format!("For the host's, tell the user: `airlock allow --host-port {port}`.");
        let cause = format!("{host} is the sandbox's own loopback");
        return Err(Refusal::new(Code::ConfigInvalid, cause, remedy));
    }
    let policy = services.decisions().agent_egress();
    if hosts::is_denied(&policy, &host) {
        return Err(refused("that host is denied, and the user is not asked about it"));
    }
    if hosts::is_open(&policy, &host) {
        return Ok(None);
    }
    let has_wildcard = host.has_wildcard();
    let mut question = Question::for_host(RequestKind::Host, host);
    if has_wildcard {
        question.warnings.push("That is a pattern, which stands for many hosts.".into());
    }
    Ok(Some(question))
}

/// It is `None` if the agent has that access already. Only the user is told whether the path exists.
fn question_about_path(
    agent: &RunningAgent,
    path: PathBuf,
    access: Access,
) -> Result<Option<Question>, Refusal> {
    if !path.is_absolute() || path.as_os_str().len() > MAX_PATH {
        let remedy = "Give an absolute path of at most 4096 bytes.";
        return Err(Refusal::new(Code::Usage, "that is not a path", remedy));
    }
    if is_session_tmp(&path) {
        let remedy = "For something in the user's, ask for it by its own path.";
        return Err(Refusal::new(Code::ConfigInvalid, "`/tmp` is the sandbox's own", remedy));
    }
    let project = agent.project();
    let mut path = agent.parts.draft_paths.in_project(&path);
    // Without mounts, `HOME` names the private home, and the agent's shell turns `~` into that.
    if let Ok(rest) = path.strip_prefix(real_path(&agent.parts.private_home)) {
        path = project.bases().home.join(rest);
    }
    // The refusal would say where the link leads.
    let resolved = project.writable().resolve_safely(&path).map_err(|refusal| {
        let cause =
            "that path cannot be used, or is reached through a link that a sandbox can rewrite";
        Refusal::new(refusal.code(), cause, "Ask for the place by its own path.")
    })?;
    let real = resolved.real;
    let sight = agent.sight(&real)?;
    if gives(sight, access) && !agent.is_replaced(&real) {
        return Ok(None);
    }
    if sight == Sight::Hidden || is_hidden_by(project.config(), &real) {
        return Err(refused("that path is hidden, and no grant opens it"));
    }
    if access == Access::Write {
        WritablePaths::new([&real])?.check_anchors(&project.host().app_dirs)?;
    }
    check_backend(agent, &path, access)?;

    let kind = if access == Access::Write { RequestKind::Write } else { RequestKind::Read };
    let mut question = Question::new(kind, real.as_os_str().as_encoded_bytes());
    if resolved.found == Found::Missing {
        question.warnings.push("It does not exist. Create it before you allow it.".into());
    }
    let credentials = CredentialPaths::of(&real_path(&project.bases().home));
    if let Some(place) = credentials.overlapping(&real).find(|place| place.exists()) {
        question.warnings.push(format!("That would show your credentials in {place:?}."));
    }
    // Two spellings of one place make one request, unless a link must be shown too.
    let path = if resolved.links.is_empty() { real.clone() } else { path };
    question.grant = Some(WantedGrant::Path { path, real, access });
    Ok(Some(question))
}

/// Refuses at once where no answer could help this session.
fn check_backend(agent: &RunningAgent, path: &Path, access: Access) -> Result<(), Refusal> {
    let backend = agent.parts.policy.chosen_backend();
    if backend.has_mounts() {
        return Ok(());
    }
    let cause =
        refusal_for(confine::Error::Unchangeable { backend, what: "add a path to" }).cause();
    let flag = if access == Access::Write { "--write" } else { "--read" };
    let remedy =
        format!("Tell the user to run `airlock allow --save {flag} {path:?}`, and to start again.");
    Err(Refusal::new(Code::ConfineUnavailable, cause, remedy))
}
