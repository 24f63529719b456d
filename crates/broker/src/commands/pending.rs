//! `airlock pending`, and the answers to what it lists.

use std::io::Read;

use config_layers::HostDecision;
use host_context::HostContext;
use project::{Project, SavedHosts, Selection};
use records::{Code, Refusal};
use serde::Serialize;

use super::allow::Reach;
use super::grants::GrantScope;
use crate::control::{
    ControlRequest, Sessions, Status, open_stream_to_session, read_response, refusal_from,
    request_of_session,
};
use crate::requests::{PendingRequest, RequestId, no_such_request};
use crate::steering::{Granted, Lifetime, parse_host};

/// What waits for the user, in all their sessions.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Pending {
    /// The requests. Each session's oldest is first.
    pub requests: Vec<PendingRequest>,
    /// The ids of the sessions that did not answer.
    pub unresponsive: Vec<String>,
}

/// What came of a yes.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Approved {
    /// The files in which the grant was saved.
    pub saved: Vec<SavedHosts>,
    /// What the user should know about it, escaped.
    pub notes: Vec<String>,
}

impl Pending {
    /// Asks each session.
    pub fn find(host: &HostContext) -> Result<Self, Refusal> {
        let Sessions { sessions, unresponsive } = Sessions::of_home(host)?;
        let mut pending = Self { requests: Vec::new(), unresponsive };
        for session in sessions.into_iter().filter(|session| session.pending > 0) {
            match request_of_session::<Vec<_>>(&host.app_dirs, &session.id, ControlRequest::Pending)
            {
                Ok(requests) => pending.requests.extend(requests),
                Err(_) => pending.unresponsive.push(session.id),
            }
        }
        Ok(pending)
    }

    /// The request with this id.
    pub fn get(&self, id: &RequestId) -> Result<&PendingRequest, Refusal> {
        self.requests.iter().find(|request| request.id == *id).ok_or_else(|| no_such_request(id))
    }
}

impl PendingRequest {
    /// Says yes, and saves the grant as far as `reach` says.
    pub fn approve(&self, host: &HostContext, reach: Reach) -> Result<Approved, Refusal> {
        if reach != Reach::Running && self.kind.is_single() {
            let cause = format!("{} is for one call, so a yes cannot be saved", self.id);
            return Err(Refusal::new(Code::Usage, cause, "Allow it once, or change the config."));
        }
        let status: Status =
            request_of_session(&host.app_dirs, &self.session, ControlRequest::Status)?;
        let lifetime = if reach == Reach::Running { Lifetime::Session } else { Lifetime::Saved };
        let request = ControlRequest::Approve { id: self.id.clone(), lifetime };
        let granted = request_of_session(&host.app_dirs, &self.session, request)?;

        // It is saved for the project that asked, wherever the user answers from.
        let mut host = host.clone();
        host.directory = status.root.into();
        let selection = &Selection::Discover;
        let mut approved = Approved::default();
        match (granted, reach) {
            (Granted::Path { notes, grant }, _) => {
                approved.notes = notes;
                if reach != Reach::Running {
                    let scope = GrantScope { host: &host, selection, session: None, reach };
                    approved.saved.push(scope.save(&grant)?);
                }
            }
            (Granted::Host(pattern), Reach::Project) => {
                let hosts = [parse_host(&pattern)?];
                approved.saved =
                    Project::save_hosts(&host, selection, HostDecision::Allow, &hosts)?;
            }
            (Granted::Host(pattern), Reach::Global) => {
                let hosts = [parse_host(&pattern)?];
                approved.saved.push(Project::save_hosts_globally(
                    &host,
                    HostDecision::Allow,
                    &hosts,
                )?);
            }
            (Granted::Host(_) | Granted::Once, _) => {}
        }
        Ok(approved)
    }

    /// Says no.
    pub fn refuse(&self, host: &HostContext) -> Result<(), Refusal> {
        request_of_session(&host.app_dirs, &self.session, ControlRequest::Refuse(self.id.clone()))
    }

    /// Its whole body, with the session's secrets masked. It is not escaped.
    pub fn whole_body(&self, host: &HostContext) -> Result<Vec<u8>, Refusal> {
        let request = ControlRequest::Body(self.id.clone());
        let mut stream = open_stream_to_session(&host.app_dirs, &self.session, request)?;
        let mut body = Vec::new();
        let read = read_response::<()>(&stream).and_then(|()| stream.read_to_end(&mut body));
        read.map_err(|error| refusal_from(&self.session, error))?;
        Ok(body)
    }
}
