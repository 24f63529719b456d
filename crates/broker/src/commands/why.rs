//! `airlock why`, in the user's own terminal.

use std::ffi::OsStr;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use config_layers::Flags;
use host_context::HostContext;
use project::{Project, Selection};
use records::Refusal;
use session_shim::WhyQuery;
use store::real_path;

use crate::control::{
    Asker, ControlRequest, Kind, Sandbox, Sessions, explain, explain_latest_denials,
    request_of_session,
};
use crate::events::History;
use crate::session::{Request, SessionPlan, StdioProtocol};

/// Reads what the user typed. It is a path if it is spelled as one, or if there is such a file.
pub fn question(host: &HostContext, subject: Option<&OsStr>) -> WhyQuery {
    let Some(subject) = subject else { return WhyQuery::Latest };
    if let Some(name) = subject.to_str().and_then(|text| text.strip_prefix("env:")) {
        return WhyQuery::Variable(name.trim_start_matches('$').into());
    }
    // This is how Docker and others write a socket's path.
    let as_socket = subject.to_str().and_then(|text| text.strip_prefix("unix://"));
    let subject = as_socket.map_or(subject, OsStr::new);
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
    let real = real_path(&path);
    if as_socket.is_some() || is_socket(&real) {
        WhyQuery::Socket(real.into())
    } else {
        WhyQuery::Path(real.into())
    }
}

/// A sandbox does not see the host's sockets, so there their names must tell.
fn is_socket(path: &Path) -> bool {
    if let Ok(metadata) = path.metadata() {
        return metadata.file_type().is_socket();
    }
    let text = path.to_string_lossy();
    [".sock", ".socket", "/bus", "_bus_socket"].iter().any(|end| text.ends_with(end))
        || ["/.s.PGSQL.", "/.X11-unix/", "/wayland-", "/agent.", "/S.gpg-agent"].iter().any(
            |part| {
                text.contains(part)
                    && (path.starts_with("/tmp")
                        || path.starts_with("/run")
                        || path.starts_with("/var/run"))
            },
        )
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
    let sessions = Sessions::of_project(&host, &Project::root(&host, &selection)?)?.sessions;
    if let Some(session) = sessions.iter().rfind(|session| session.kind == Kind::Run) {
        return request_of_session(&host.app_dirs, &session.id, ControlRequest::Why(question));
    }

    // Otherwise the answer is for a session with no flags and no profile.
    let request = Request {
        protocol: StdioProtocol::None,
        draft: None,
        selection,
        flags: Flags::default(),
        profile: None,
        program: "sh".into(),
        args: Vec::new(),
    };
    let plan = SessionPlan::preview(host, request)?.plan;
    let sandbox = Sandbox {
        project: &plan.project,
        ports: &plan.project.config().network,
        policy: &plan.agent.launch.policy,
        egress: &plan.project.config().egress(),
        variables: &plan.agent.variables,
        shim_pid: None,
    };
    explain(&question, &sandbox, Asker::User)
}
