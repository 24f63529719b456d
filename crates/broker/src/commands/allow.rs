//! `airlock allow` and `airlock deny`: open or close hosts for running sessions, and for later ones.

use config_layers::HostDecision;
use host_context::HostContext;
use project::{DenyRule, Project, SavedHosts, Selection, rules_left_after_allowing};
use records::{Code, HostPattern, Refusal};

use crate::control::{ControlRequest, Sessions, Status, request_of_session};

/// How far a decision reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The project's running sessions.
    Running,
    /// Its later sessions too, through the local layer.
    Project,
    /// Every project, through the global config.
    Global,
}

/// The user's decision about some hosts.
#[derive(Debug, Clone, Copy)]
pub struct HostChange<'a> {
    /// Whether they are allowed or denied.
    pub decision: HostDecision,
    /// The hosts.
    pub hosts: &'a [HostPattern],
    /// Where the decision holds.
    pub reach: Reach,
    /// The one running session that it is for, if not for all of the project's.
    pub session: Option<&'a str>,
}

/// What came of a [`HostChange`].
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct ChangedHosts {
    /// The files in which it was saved.
    pub saved: Vec<SavedHosts>,
    /// How many running sessions have taken it.
    pub session_count: usize,
    /// Why it does not hold somewhere.
    pub obstacles: Vec<Refusal>,
}

impl HostChange<'_> {
    /// Saves the decision if it is to last, and tells the sessions that it concerns.
    pub fn apply(self, host: &HostContext, selection: &Selection) -> Result<ChangedHosts, Refusal> {
        if self.decision == HostDecision::Allow
            && let Some(local) = self.hosts.iter().find(|host| host.is_loopback())
        {
            let port = local.port().map_or("PORT".to_owned(), |port| port.to_string());
            return Err(Refusal::new(
                Code::ConfigInvalid,
                format!("{local} is the sandbox's own loopback"),
                format!(
                    "To reach the host's, run `airlock allow --host-port {port}`, or add `host_ports = [{port}]` under `[network]`."
                ),
            ));
        }

        let mut changed = ChangedHosts::default();
        let mut root = None;
        match self.reach {
            Reach::Running => return self.apply_to_running(host, selection),
            Reach::Project => {
                changed.saved = Project::save_hosts(host, selection, self.decision, self.hosts)?;
                root = Some(Project::root(host, selection)?.to_string_lossy().into_owned());
            }
            Reach::Global => {
                changed.saved.push(Project::save_hosts_globally(host, self.decision, self.hosts)?);
                changed.obstacles.extend(self.denial_in_project(host, selection));
            }
        }

        let mut sessions = Sessions::find(host)?.sessions;
        if let Ok(own) = Sessions::chosen(host, selection, self.session) {
            changed.obstacles.extend(own.failures());
        }
        sessions.retain(|session| {
            Some(&session.root) == root.as_ref() || reads_any_of(session, &changed.saved)
        });
        for session in sessions {
            match request_of_session(&host.app_dirs, &session.id, self.request(&changed.saved)) {
                Ok(()) => changed.session_count += 1,
                Err(refusal) if changed.obstacles.contains(&refusal) => {}
                Err(refusal) => changed.obstacles.push(refusal),
            }
        }
        Ok(changed)
    }

    fn apply_to_running(
        self,
        host: &HostContext,
        selection: &Selection,
    ) -> Result<ChangedHosts, Refusal> {
        let found = Sessions::chosen(host, selection, self.session)?;
        let mut obstacles = found.failures();
        if found.sessions.is_empty() && obstacles.is_empty() {
            let cause = "this project has no session running";
            let remedy = match self.decision {
                HostDecision::Allow => "Add `--save` to allow it in the next one.",
                HostDecision::Deny => "Add `--save` to deny it in the next one.",
            };
            return Err(Refusal::new(Code::SessionInvalid, cause, remedy));
        }
        // No session may change unless all of them can. One that does not answer has no say.
        let mut sessions = Vec::new();
        for session in &found.sessions {
            let mut checked = Ok(());
            if self.decision == HostDecision::Allow {
                let request = ControlRequest::CheckHosts(self.patterns());
                checked = request_of_session(&host.app_dirs, &session.id, request);
            }
            match checked {
                Ok(()) => sessions.push(session),
                Err(refusal) if refusal.code() == Code::HostDenied => return Err(refusal),
                Err(refusal) => obstacles.push(refusal),
            }
        }
        let mut session_count = 0;
        for session in sessions {
            match request_of_session(&host.app_dirs, &session.id, self.request(&[])) {
                Ok(()) => session_count += 1,
                Err(refusal) => obstacles.push(refusal),
            }
        }
        match obstacles.first() {
            Some(refusal) if session_count == 0 => Err(refusal.clone()),
            _ => Ok(ChangedHosts { saved: Vec::new(), session_count, obstacles }),
        }
    }

    /// Why a host that is now allowed globally stays closed in this project, if it does.
    fn denial_in_project(self, host: &HostContext, selection: &Selection) -> Option<Refusal> {
        if self.decision == HostDecision::Deny {
            return None;
        }
        match Project::read(host.clone(), selection).and_then(|project| project.preview()) {
            Ok(config) => {
                rules_left_after_allowing(&DenyRule::all_in(&config), self.hosts, &[]).err()
            }
            Err(refusal) => {
                tracing::debug!(code = %refusal.code(), "there is no project to compare with");
                None
            }
        }
    }

    fn request(self, saved: &[SavedHosts]) -> ControlRequest {
        let saved_in = saved.iter().map(|file| file.path.clone().into()).collect();
        ControlRequest::Hosts { decision: self.decision, patterns: self.patterns(), saved_in }
    }

    fn patterns(self) -> Vec<String> {
        self.hosts.iter().map(ToString::to_string).collect()
    }
}

fn reads_any_of(session: &Status, files: &[SavedHosts]) -> bool {
    files
        .iter()
        .any(|file| session.config_files.iter().any(|path| file.path.as_os_str() == path.as_str()))
}
