//! Says whether a path or host is allowed, by asking the plan and the verdict that enforce it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use config_layers::{Layer, Origin, PathPattern, Sourced};
use confine::{Facts, Plan, Policy, Sight};
use host_context::HostContext;
use proxy_core::{Explanation, Target};
use records::{Code, EgressPolicy, Host, HostPattern, Refusal, Unlisted};
use session_shim::{Question, refusal_for};
use store::real_path;

use crate::service::control::{Kind, Order, order};
use crate::{Entry, History, Session, Sessions};
use project::{Project, Selection};

pub(crate) const MAX_LATEST: usize = 10;

/// Reads what the user typed. It is a path if it is spelled as one, or if there is such a file.
pub fn question(caller: &HostContext, subject: Option<&OsStr>) -> Question {
    let Some(subject) = subject else { return Question::Latest };
    let path = match Path::new(subject).strip_prefix("~") {
        Ok(rest) => caller.app_dirs.home.join(rest),
        Err(_) => caller.directory.join(subject),
    };
    let is_host = |text: &&str| {
        text.contains("://")
            || !(text.contains('/') || text.starts_with(['.', '~']) || path.exists())
    };
    match subject.to_str().filter(is_host) {
        Some(host) => Question::Host(host.into()),
        None => Question::Path(real_path(&path).into()),
    }
}

/// The answer in the user's own terminal, not yet escaped. A running session knows best, because it
/// has its flags, its profile and what was allowed since.
pub fn why(
    caller: HostContext,
    selection: Selection,
    question: Question,
) -> Result<Vec<String>, Refusal> {
    if let Question::Latest = question {
        return Ok(latest(History::open(&caller, &selection, false)?.read_new()));
    }
    let sessions = Sessions::of(&caller, &Project::root(&caller, &selection)?)?;
    match sessions.iter().rfind(|session| session.kind == Kind::Run) {
        Some(session) => order(&caller.app_dirs.runtime, &session.id, Order::Why(question)),
        None => Session::explain(caller, selection, &question),
    }
}

/// The last few distinct denials, oldest first.
pub(crate) fn latest(entries: Vec<Entry>) -> Vec<String> {
    let mut distinct: Vec<&Entry> = Vec::new();
    for entry in entries.iter().rev().filter(|entry| entry.event.is_denial()) {
        if distinct.len() < MAX_LATEST && !distinct.iter().any(|it| it.event == entry.event) {
            distinct.push(entry);
        }
    }
    let mut lines: Vec<_> = distinct.iter().rev().map(ToString::to_string).collect();
    lines.push(
        if lines.is_empty() {
            "Nothing has been denied."
        } else {
            "`airlock why HOST` says what would allow one."
        }
        .into(),
    );
    lines
}

#[derive(Debug)]
pub(crate) struct Explainer {
    pub(crate) project: project::ApprovedProject,
    pub(crate) policy: Policy,
}

impl Explainer {
    pub(crate) fn answer(
        &self,
        question: &Question,
        egress: &EgressPolicy,
    ) -> Result<Vec<String>, Refusal> {
        match question {
            Question::Latest => Ok(Vec::new()),
            Question::Path(path) => self.path(Path::new(path)),
            Question::Host(text) => self.host(text, egress),
        }
    }

    /// It never looks at `path` itself, so the agent learns nothing of the host's files.
    fn path(&self, path: &Path) -> Result<Vec<String>, Refusal> {
        if let Some(answer) = crate::snapshots::explain(self.project.config(), path) {
            return Ok(vec![answer]);
        }
        let plan = Facts::gather(&self.policy)
            .and_then(|facts| Plan::new(&self.policy, &facts))
            .map_err(refusal_for)?;
        let ((sight, at), agent) = (plan.sight(path), &self.project.config().agent);
        let (shown, place) = (self.project.bases().show(path), self.project.bases().show(at));
        let granted = |key, list: &[Sourced<PathBuf>]| {
            list.iter()
                .find(|grant| real_path(&grant.value) == at)
                .map(|grant| self.rule(key, &place, &grant.origin))
        };
        let covered = |key, list: &[Sourced<PathPattern>]| {
            let rule = list.iter().find(|rule| rule.value.resolved(real_path).covers(path))?;
            Some(self.rule(key, &self.project.bases().show(&rule.value.spelled()), &rule.origin))
        };
        let add = |key| {
            format!(
                "  To allow it: `--allow-{key} {shown}`, or under [agent.filesystem], {key} = [{shown:?}]"
            )
        };
        Ok(match (sight, covered("protect", &agent.protect)) {
            (Sight::Writable, _) => {
                let rule =
                    granted("write", &agent.write).filter(|_| at != self.project.bases().root);
                vec![format!(
                    "{shown}: allowed to read and write, by {}",
                    rule.as_deref().unwrap_or("being in the project")
                )]
            }
            (Sight::ReadOnly, Some(rule)) => {
                vec![
                    format!("{shown}: allowed to read; writing is denied by {rule}"),
                    "  To allow it, remove that rule.".into(),
                ]
            }
            (Sight::ReadOnly, None) => {
                if at.components().any(|part| part.as_os_str() == ".git") {
                    return Ok(vec![format!(
                        "{shown}: allowed to read only: git on the host runs what is there"
                    )]);
                }
                let rule = granted("read", &agent.read)
                    .unwrap_or(format!("being in the system or a toolchain, {place}"));
                vec![format!("{shown}: allowed to read only, by {rule}"), add("write")]
            }
            (Sight::Hidden, _) => match covered("hide", &agent.hide) {
                Some(rule) => vec![
                    format!("{shown}: denied by {rule}"),
                    "  To allow it, remove that rule.".into(),
                ],
                None => vec![format!(
                    "{shown}: denied: {place} holds secrets or Airlock's own files, and no grant opens it"
                )],
            },
            (Sight::Private, _)
                if is_env_file(at) && at.starts_with(&self.project.bases().root) =>
            {
                vec![
                    format!("{shown}: reads as empty: it is a `.env` file that git does not track"),
                    format!("  To allow it: under [agent.filesystem], reveal = [{shown:?}]"),
                ]
            }
            (Sight::Private, _) => vec![
                format!(
                    "{shown}: the host's is denied; the sandbox has a private {place} of its own"
                ),
                add("read"),
            ],
            (Sight::Absent, _) => vec![format!("{shown}: denied: no grant covers it"), add("read")],
        })
    }

    fn host(&self, text: &str, egress: &EgressPolicy) -> Result<Vec<String>, Refusal> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("https", text));
        let (authority, path) =
            rest.split_at_checked(rest.find('/').unwrap_or(rest.len())).unwrap_or((rest, ""));
        let (host, port) = Host::from_authority(authority.as_bytes()).map_err(|error| {
            let cause = format!("that is neither a file nor a host: {error}");
            Refusal::new(
                Code::Usage,
                cause,
                "Give HOST[:PORT], a URL, or a path with a slash in it.",
            )
        })?;
        let target = Target { host, port: port.unwrap_or(if scheme == "http" { 80 } else { 443 }) };
        let network = &self.project.config().network;
        if matches!(&target.host, Host::Address(ip) if ip.is_loopback())
            || target.host.to_string() == "localhost"
        {
            return Ok(match network.host_ports.iter().find(|port| port.value == target.port) {
                Some(port) => vec![format!(
                    "{target}: allowed, by {}",
                    self.rule("host_ports", &port.value.to_string(), &port.origin)
                )],
                None => vec![
                    format!(
                        "{target}: the host's is denied; the sandbox has a loopback of its own"
                    ),
                    format!("  To allow it: under [network], host_ports = [{}]", target.port),
                ],
            });
        }
        let find = |key, list: &[Sourced<HostPattern>], is: &dyn Fn(&HostPattern) -> bool| {
            list.iter()
                .find(|rule| is(&rule.value))
                .map(|rule| self.rule(key, &rule.value.to_string(), &rule.origin))
        };
        let denies = |rule: &HostPattern| {
            rule.covers(&target.host) && rule.port().is_none_or(|port| port == target.port)
        };
        let mut lines = match (
            proxy_core::explain(egress, &target),
            find("deny", &network.deny, &denies),
        ) {
            (Explanation::Refused(_), Some(rule)) => {
                return Ok(vec![
                    format!("{target}: denied by {rule}"),
                    "  To allow it, remove that rule.".into(),
                ]);
            }
            (Explanation::Unlisted, _) => {
                let what =
                    if egress.unlisted == Unlisted::Ask { "held for the user" } else { "denied" };
                return Ok(vec![
                    format!("{target}: {what}: it is not on the allowlist"),
                    format!(
                        "  To allow it: `airlock allow {target}`, or under [network], allow = [\"{target}\"]"
                    ),
                ]);
            }
            (Explanation::Refused(refusal), None) => {
                return Ok(refusal.to_string().lines().map(str::to_owned).collect());
            }
            (Explanation::LetThrough, _) => {
                vec![format!("{target}: allowed, by unlisted = \"allow\"")]
            }
            (Explanation::Listed(pattern), _) => {
                let routes: Vec<_> = network
                    .routes
                    .iter()
                    .filter(|it| !it.value.only_restricts)
                    .map(|it| Sourced { value: it.value.host.clone(), origin: it.origin.clone() })
                    .collect();
                let rule = (find("allow", &network.allow, &|rule| *rule == pattern))
                    .or(find("route", &routes, &|rule| *rule == pattern))
                    .or(find("[ssh] hosts", &self.project.config().ssh.hosts, &|rule| {
                        rule.covers(&target.host)
                    }));
                vec![format!(
                    "{target}: allowed, by {}",
                    rule.unwrap_or(format!("`airlock allow {pattern}`"))
                )]
            }
        };
        lines.extend(self.routes(&target, path.split('?').next().unwrap_or_default()));
        Ok(lines)
    }

    fn routes(&self, target: &Target, path: &str) -> Vec<String> {
        let routes: Vec<_> = self
            .project
            .config()
            .network
            .routes
            .iter()
            .map(|route| crate::network::rules_of(&route.value))
            .collect();
        let verdict = |method| {
            proxy_core::explain_request(
                &routes,
                target,
                method,
                if path.is_empty() { "/" } else { path },
            )
        };
        if verdict("GET").is_none() {
            return Vec::new();
        } else if path.is_empty() {
            let covering = routes.iter().filter(|route| route.host.covers(&target.host));
            return covering
                .map(|route| {
                    format!("  It has a route: allow = {:?}, deny = {:?}", route.allow, route.deny)
                })
                .collect();
        }
        let line = |method| match verdict(method) {
            Some(Err(refusal)) => format!("  {}", refusal.cause()),
            _ => format!("  Its route allows {method} {path}"),
        };
        ["GET", "POST", "PUT", "PATCH", "DELETE"].map(line).into()
    }

    fn rule(&self, key: &str, value: &str, origin: &Origin) -> String {
        let place = match (origin.file_and_line(), origin.layer()) {
            (Some((file, line)), _) => format!("{}:{line}", self.project.bases().show(file)),
            (None, Layer::Profile) => "the agent's profile".into(),
            (None, _) => "the command line".into(),
        };
        format!("{key} \"{value}\" ({place})")
    }
}

fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    records::fold_case(name).as_encoded_bytes().starts_with(b".env")
}
