//! The checks of the user's own state. Each adds what it finds, and fails if it cannot look.

use git_guard::{OrphanedChanges, PendingWork};
use host_context::HostContext;
use mcp_manage::{Overview, WrapState};
use project::{Project, Selection};
use records::{Code, Refusal};
use store::WritablePaths;
use takeover::Diagnosis;

use super::findings::Checkup;
use crate::commands::takeover::open_takeover;
use crate::control::Sessions;
use crate::guard::guard_host;
use crate::policy::refuse_unsupported_settings;

pub(super) fn system_proxy(checkup: &mut Checkup, host: &HostContext) -> Result<(), Refusal> {
    let takeover = open_takeover(host)?;
    for refusal in takeover.unreadable_records() {
        checkup.error(refusal);
    }
    for diagnosis in takeover.diagnose() {
        match diagnosis {
            Diagnosis::Dangling { proxy, is_ours } => {
                let cause = format!("the system's proxy is {proxy}, which does not serve");
                let remedy = if is_ours {
                    "To take it out, and put back what is on record, run `airlock doctor --reset-network`."
                } else {
                    "Airlock has no record of it. Start that proxy, or change your desktop's network settings."
                };
                checkup.error(Refusal::new(Code::DanglingSystemProxy, cause, remedy));
            }
            Diagnosis::Stopped(reason) => {
                let cause = format!(
                    "the takeover is not in effect, because {reason}; your settings do not name it"
                );
                let remedy = "Run `airlock takeover on`, or `airlock takeover off` to leave it so.";
                checkup.warning(Refusal::new(Code::TakeoverStopped, cause, remedy));
            }
            Diagnosis::Unreadable(refusal) => checkup.warning(refusal),
        }
    }
    Ok(())
}

pub(super) fn project(
    checkup: &mut Checkup,
    host: &HostContext,
    selection: &Selection,
) -> Result<(), Refusal> {
    host.app_dirs.check_directories()?;
    let project = Project::read(host.clone(), selection)?;
    if project.is_in_no_project()? {
        project.global_only()?;
        return Ok(());
    }
    // Until this has passed, the ledger may be the project's own forgery.
    WritablePaths::new([&project.bases().root])?.check_anchors(&host.app_dirs)?;
    match project.approved() {
        Ok(project) => refuse_unsupported_settings(project.config()),
        Err(refusal) if refusal.code() == Code::TrustUnapproved => {
            let remedy = "Review it with `airlock trust`.";
            checkup.warning(Refusal::new(Code::TrustUnapproved, refusal.cause(), remedy));
            Ok(())
        }
        Err(refusal) => Err(refusal),
    }
}

pub(super) fn sessions(checkup: &mut Checkup, host: &HostContext) -> Result<(), Refusal> {
    let found = Sessions::find(host)?;
    for id in found.unresponsive {
        let cause = format!("the session {id} does not answer");
        let remedy = "If it is suspended, resume it with `fg`. Otherwise end its process.";
        checkup.warning(Refusal::new(Code::SessionStale, cause, remedy));
    }
    for session in found.sessions {
        let name = format!("the session of {} (process {})", session.root, session.pid);
        if session.config_changed {
            let cause = format!("{name} runs with an older config");
            let remedy = "Restart it to use the new one.";
            checkup.warning(Refusal::new(Code::SessionStale, cause, remedy));
        }
        for secret in &session.secrets {
            if let Some(failure) = &secret.stale {
                let cause = format!("{name} could not refresh {}: {failure}", secret.label);
                let remedy = "Repair its source. The session tries again by itself.";
                checkup.warning(Refusal::new(Code::SecretStale, cause, remedy));
            }
        }
    }
    Ok(())
}

pub(super) fn reviews(checkup: &mut Checkup, host: &HostContext) -> Result<(), Refusal> {
    // A project that cannot be read is reported by its own check.
    let project = Project::read(host.clone(), &Selection::default()).ok();
    let root = project.as_ref().map(|project| project.bases().root.as_path());
    let PendingWork { abandoned, set_aside, orphaned, .. } =
        PendingWork::find(&guard_host(host), root)?;

    for OrphanedChanges { old_root, directory } in orphaned {
        let cause =
            format!("changes were set aside from a project that is no longer at {old_root:?}");
        let remedy = format!(
            "Run `airlock review` where it is now. If it is gone for good, delete {directory:?}."
        );
        checkup.warning(Refusal::new(Code::ReviewPending, cause, remedy));
    }
    for root in abandoned {
        let cause =
            format!("a session in {root:?} was killed, and what it wrote has not been checked");
        let remedy = "Run `airlock review` there before you use other tools on it.";
        checkup.warning(Refusal::new(Code::SessionStale, cause, remedy));
    }
    for path in set_aside {
        let cause = format!("a change to {path:?} was set aside");
        let remedy = "Run `airlock review` in its project.";
        checkup.warning(Refusal::new(Code::ReviewPending, cause, remedy));
    }
    Ok(())
}

pub(super) fn mcp_servers(checkup: &mut Checkup, host: &HostContext) -> Result<(), Refusal> {
    let overview = Overview::gather(host)?;
    for server in overview.servers {
        let (code, problem) = match server.state {
            WrapState::Broken => (Code::McpWrapBroken, "its path to Airlock leads nowhere"),
            WrapState::HashMismatch => {
                (Code::ConfineHashMismatch, "its command or policy has changed")
            }
            _ => continue,
        };
        let cause =
            format!("the MCP server {} in {} will not start: {problem}", server.name, server.file);
        checkup.error(Refusal::new(code, cause, "Run `airlock mcp enable`."));
    }

    for pins in overview.pins {
        let server = &pins.server;
        let accept = format!("airlock mcp accept {server}");
        if let Some(error) = &pins.error {
            // The text begins with the refusal's code, which a finding has apart.
            let cause = error.split_once(": ").map_or(error.as_str(), |(_code, cause)| cause);
            let remedy =
                format!("Restore the file, or trust the server anew with `{accept} --forget`.");
            checkup.error(Refusal::new(Code::PinsReadError, cause, remedy));
        } else if !pins.held.is_empty() {
            let count = pins.held.len();
            let cause =
                format!("{count} of the definitions of the MCP server {server} are withheld");
            let remedy = format!("Review them with `{accept}`.");
            checkup.warning(Refusal::new(Code::PinsDrift, cause, remedy));
        }
    }

    for cause in overview.problems {
        checkup.warning(Refusal::new(Code::ConfigInvalid, cause, "Correct the file."));
    }
    Ok(())
}
