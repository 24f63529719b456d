//! `airlock allow` for paths and ports, and `airlock allow --revoke`.

use std::cell::Cell;
use std::path::{Component, Path, PathBuf};

use config_layers::{Flags, GrantList, Layer, Sourced};
use confine::{Facts, Plan, Policy};
use host_context::HostContext;
use project::{Edit, Project, SavedHosts, Selection, ever_writable, is_session_tmp};
use records::{Code, Refusal};
use session_shim::refusal_for;
use store::WritablePaths;

use super::allow::Reach;
use crate::control::{ControlRequest, Sessions, on_own_threads, only_a_daemon, request_of_session};
use crate::egress::ports;
use crate::policy::{is_hidden_by, resolve_grant};
use crate::steering::{Grant, Lifetime, ListeningPort, Revocation, parse_host};

/// Which sessions and files a grant is for.
#[derive(Debug, Clone, Copy)]
pub struct GrantScope<'a> {
    /// The user's host.
    pub host: &'a HostContext,
    /// Which config files count.
    pub selection: &'a Selection,
    /// The one running session that it is for, if not for all of the project's.
    pub session: Option<&'a str>,
    /// Where it holds.
    pub reach: Reach,
}

/// What came of one grant or revocation.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Changed {
    /// The file in which it was saved.
    pub saved: Option<SavedHosts>,
    /// How many running sessions it has changed.
    pub session_count: usize,
    /// Why it does not hold in the others.
    pub obstacles: Vec<Refusal>,
    /// What the user should know about it, escaped.
    pub notes: Vec<String>,
}

impl GrantScope<'_> {
    /// Gives `grant` to the running sessions. It is saved only if no check has refused it.
    pub fn grant(self, grant: &Grant) -> Result<Changed, Refusal> {
        let is_saved = self.reach != Reach::Running;
        if is_saved {
            self.check_for_later_sessions(grant)?;
        }
        let found = Sessions::chosen(self.host, self.selection, self.session)?;
        let mut changed = Changed { obstacles: found.failures(), ..Changed::default() };
        let lifetime = if is_saved { Lifetime::Saved } else { Lifetime::Session };

        for answer in self.send(grant, lifetime, &found) {
            match answer {
                Ok(notes) => {
                    changed.session_count += 1;
                    changed.notes.extend(notes);
                }
                Err(refusal) if changed.obstacles.contains(&refusal) => {}
                Err(refusal) => changed.obstacles.push(refusal),
            }
        }

        if changed.session_count == 0 {
            // These are about the sessions, and not about the grant.
            let may_be_saved = [Code::ConfineUnavailable, Code::SessionStale, Code::SessionInvalid];
            let is_final = |it: &&Refusal| !is_saved || !may_be_saved.contains(&it.code());
            if let Some(refusal) = changed.obstacles.iter().rfind(is_final) {
                return Err(refusal.clone());
            }
            if !is_saved && !found.sessions.is_empty() {
                return Err(only_a_daemon());
            }
            if !is_saved {
                return Err(no_session("Add `--save` to have it in the next one."));
            }
        }
        if is_saved {
            changed.saved = Some(self.write_grant(grant)?);
        }
        Ok(changed)
    }

    /// Saves `grant` for later sessions, and tells no running one.
    pub fn save(self, grant: &Grant) -> Result<SavedHosts, Refusal> {
        self.check_for_later_sessions(grant)?;
        self.write_grant(grant)
    }

    /// Takes back a host or a port, in the running sessions and in the file that `reach` names.
    pub fn revoke(self, revocation: &Revocation) -> Result<Changed, Refusal> {
        let found = Sessions::chosen(self.host, self.selection, self.session)?;
        let mut changed = Changed { obstacles: found.failures(), ..Changed::default() };
        let mut has_answered = false;
        for session in &found.sessions {
            let request = ControlRequest::Revoke(revocation.clone());
            match request_of_session::<bool>(&self.host.app_dirs, &session.id, request) {
                Ok(was_open) => {
                    has_answered = true;
                    changed.session_count += usize::from(was_open);
                }
                Err(refusal) => changed.obstacles.push(refusal),
            }
        }
        if self.reach != Reach::Running {
            self.remove_from_file(revocation, &mut changed)?;
        } else if !has_answered {
            let no_session = || no_session("Add `--save` to take it out of the config.");
            return Err(changed.obstacles.pop().unwrap_or_else(no_session));
        }
        Ok(changed)
    }

    /// Each session's answer to `grant`: what the user should know about it, or why it was refused.
    fn send(
        self,
        grant: &Grant,
        lifetime: Lifetime,
        found: &Sessions,
    ) -> Vec<Result<Vec<String>, Refusal>> {
        let app_dirs = &self.host.app_dirs;
        let send_to = |id: &&str| {
            request_of_session(
                app_dirs,
                id,
                ControlRequest::Grant { grant: grant.clone(), lifetime },
            )
        };
        let ids = self.order_for(grant, found);
        if !matches!(grant, Grant::Publish(_)) {
            let answers = on_own_threads(&ids, send_to).into_iter();
            return answers.map(|it| it.map_err(Refusal::io("start a thread"))?).collect();
        }

        // A port of the host's can lead to one sandbox only.
        let mut answers = Vec::new();
        for id in &ids {
            answers.push(send_to(id));
            if answers.last().is_some_and(Result::is_ok) {
                break;
            }
        }
        answers
    }

    /// The ids of the sessions to ask. For a port to publish, those that listen on it come first.
    fn order_for<'s>(self, grant: &Grant, found: &'s Sessions) -> Vec<&'s str> {
        let mut ids: Vec<&str> = found.agents().map(|session| session.id.as_str()).collect();
        if let Grant::Publish(port) = grant
            && ids.len() > 1
        {
            ids.sort_by_cached_key(|id| {
                let listening =
                    request_of_session(&self.host.app_dirs, id, ControlRequest::Listening);
                let listening: Vec<ListeningPort> = listening.unwrap_or_default();
                !listening.iter().any(|it| it.port == port.inside && it.host_port.is_none())
            });
        }
        ids
    }

    /// Refuses a grant that would keep the next session from starting.
    fn check_for_later_sessions(self, grant: &Grant) -> Result<(), Refusal> {
        let mut flags = Flags::default();
        match grant {
            Grant::Read(path) | Grant::Write(path) if is_session_tmp(path.as_ref()) => {
                return Ok(());
            }
            Grant::Read(path) | Grant::Write(path) => {
                let origin = Sourced::without_file(Layer::Flag, ()).origin;
                let real = resolve_grant(&ever_writable(self.host)?, path.as_ref(), &origin)?;
                if let Grant::Write(_) = grant {
                    WritablePaths::new([&real])?.check_anchors(&self.host.app_dirs)?;
                }
                return self.check_place(&real);
            }
            Grant::Publish(port) => flags.publish.push(*port),
            Grant::HostPorts(range) => flags.host_ports.push(*range),
        }
        let project = Project::read(self.host.clone(), self.selection)?;
        let mut config = project.preview()?;
        config.add_flags(&flags, project.bases(), &self.host.directory)?;
        ports::check(&config, &[])
    }

    /// Refuses a real path at which every sandbox has its own, or that the config hides.
    fn check_place(self, path: &Path) -> Result<(), Refusal> {
        let mut policy = Policy::new();
        policy.read(path);
        if let Err(error @ confine::Error::Conflict { .. }) =
            Facts::gather(&policy).and_then(|facts| Plan::new(&policy, &facts))
        {
            return Err(refusal_for(error));
        }
        let config = Project::read(self.host.clone(), self.selection)?.preview()?;
        if is_hidden_by(&config, path) {
            let remedy = "Take that rule out first. `airlock config` shows where it is.";
            return Err(Refusal::new(
                Code::ConfigInvalid,
                format!("`hide` covers {path:?}"),
                remedy,
            ));
        }
        Ok(())
    }

    fn write_grant(self, grant: &Grant) -> Result<SavedHosts, Refusal> {
        let mut list = GrantList::default();
        match grant {
            Grant::Read(path) => list.read.push(self.spelling_of(path.as_ref())?),
            Grant::Write(path) => list.write.push(self.spelling_of(path.as_ref())?),
            Grant::Publish(port) => list.publish.push(*port),
            Grant::HostPorts(range) => list.host_ports.push(*range),
        }
        self.edit(&|text| config_layers::with_grants(text, &list))
    }

    fn remove_from_file(
        self,
        revocation: &Revocation,
        changed: &mut Changed,
    ) -> Result<(), Refusal> {
        let mut hosts = Vec::new();
        let mut list = GrantList::default();
        match revocation {
            Revocation::Host(host) => hosts.push(parse_host(host)?),
            Revocation::Publish(port) => list.publish.push(*port),
            Revocation::HostPorts(range) => list.host_ports.push(*range),
            Revocation::Port(port) => {
                list.publish.push((*port).into());
                list.host_ports.push((*port).into());
            }
        }
        let has_none = Cell::new(false);
        let edited = self.edit(&|text| {
            let new = config_layers::without_grants(text, &hosts, &list)?;
            has_none.set(new == text);
            (new != text).then_some(new)
        });
        if !has_none.get() {
            changed.saved = Some(edited?);
        }

        let network = Project::read(self.host.clone(), self.selection)?.preview()?.network;
        let names_host = |rule| hosts.iter().any(|host| host.overlaps(rule));
        let is_left = network.allow.iter().any(|rule| names_host(&rule.value))
            || network.routes.iter().any(|route| names_host(&route.value.host))
            || network
                .publish
                .iter()
                .any(|open| list.publish.iter().any(|it| it.names(open.value)))
            || list.host_ports.iter().flat_map(|it| it.ports()).any(|it| network.has_host_port(it));
        if is_left {
            changed.notes.push(records::escape(&format!(
                "another rule still opens {revocation} to later sessions. `airlock config` shows it."
            )));
        }
        Ok(())
    }

    fn edit(self, edit: Edit<'_>) -> Result<SavedHosts, Refusal> {
        match self.reach {
            Reach::Global => Project::edit_global(self.host, edit),
            Reach::Project | Reach::Running => Project::edit_local(self.host, self.selection, edit),
        }
    }

    /// How a config file spells `path`. It is never relative, since worktrees share one file.
    fn spelling_of(self, path: &Path) -> Result<String, Refusal> {
        let mut spelled: PathBuf = path.components().collect();
        if path.components().any(|part| part == Component::ParentDir) {
            spelled = store::real_path(path);
        }
        if let Ok(rest) = spelled.strip_prefix(&self.host.app_dirs.home) {
            spelled = Path::new("~").join(rest);
        }
        let Some(text) = spelled.to_str() else {
            let cause = format!("{path:?} is not UTF-8, so a config file cannot name it");
            return Err(Refusal::new(Code::ConfigInvalid, cause, "Grant it with `run`'s flags."));
        };
        // A config refuses a path with a space at its end, which is usually a slip.
        Ok(if text.ends_with(char::is_whitespace) { format!("{text}/") } else { text.to_owned() })
    }
}

fn no_session(remedy: &str) -> Refusal {
    Refusal::new(Code::SessionInvalid, "this project has no session running", remedy)
}
