//! `airlock why`, in the user's own terminal.

use std::ffi::OsStr;
use std::path::Path;

use config_layers::Flags;
use host_context::HostContext;
use project::{Project, Selection};
use records::Refusal;
use session_shim::WhyQuery;
use store::real_path;

use crate::control::{
    ControlRequest, Kind, Sessions, explain, explain_latest_denials, request_of_session,
};
use crate::events::History;
use crate::session::{Request, SessionPlan};

/// Reads what the user typed. It is a path if it is spelled as one, or if there is such a file.
pub fn question(host: &HostContext, subject: Option<&OsStr>) -> WhyQuery {
    let Some(subject) = subject else { return WhyQuery::Latest };
    let path = match Path::new(subject).strip_prefix("~") {
        Ok(rest) => host.app_dirs.home.join(rest),
        Err(_) => host.directory.join(subject),
    };
    if let Some(text) = subject.to_str() {
        let is_url = text.contains("://");
        let is_spelled_as_path = text.contains('/') || text.starts_with(['.', '~']);
        if is_url || !(is_spelled_as_path || path.exists()) {
            return WhyQuery::Host(text.into());
        }
    }
    WhyQuery::Path(real_path(&path).into())
}

/// The lines of the answer, not yet escaped.
pub fn why(
    host: HostContext,
    selection: Selection,
    question: WhyQuery,
) -> Result<Vec<String>, Refusal> {
    if let WhyQuery::Latest = question {
        let entries = History::of_project(&host, &selection)?.read_entries()?;
        return Ok(explain_latest_denials(&entries));
    }

    // A running session knows best, because it has its flags, its profile and what was allowed since.
    let sessions = Sessions::of_project(&host, &Project::root(&host, &selection)?)?;
    if let Some(session) = sessions.iter().rfind(|session| session.kind == Kind::Run) {
        return request_of_session(&host.app_dirs, &session.id, ControlRequest::Why(question));
    }

    // Otherwise the answer is for a session with no flags and no profile.
    let request = Request {
        draft: None,
        selection,
        flags: Flags::default(),
        profile: None,
        program: "sh".into(),
        args: Vec::new(),
    };
    let plan = SessionPlan::preview(host, request)?.plan;
    explain(&question, &plan.project, &plan.agent.launch.policy, &plan.project.config().egress())
}
