//! What `airlock doctor` finds. It looks at how things are, and repairs nothing.

mod disk;
mod reset;
mod sandbox;
mod unreadable;

use git_guard::{Orphaned, Unsettled};
use host_context::HostContext;
use records::{Code, Refusal, escape};
use serde::Serialize;
use store::{AppDirs, Writable};
use takeover::Diagnosis;

pub use self::reset::ResetRecord;
use crate::Sessions;
use mcp_manage::{Overview, State};
use project::{Project, Selection};

/// Everything that was found.
#[derive(Debug, Default, Serialize)]
pub struct Checkup {
    findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
struct Finding {
    code: Code,
    level: Level,
    message: String,
    detail: Vec<String>,
    remedy: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    /// Something does not work.
    Error,
    /// Something waits for the user, or is weaker than it could be.
    Warning,
}

impl Checkup {
    /// Checks the host, the user's own state, and the project in the working directory.
    pub fn run(caller: &HostContext, selection: &Selection) -> Self {
        let mut all = Self::default();
        if let Err(refusal) = HostContext::refuse_inside_sandbox(&caller.env, "airlock doctor") {
            all.add(Level::Warning, refusal);
            return all;
        }
        let checks = [Self::system_proxy, Self::sessions, Self::reviews, Self::servers];
        let results: Vec<_> = checks.iter().map(|check| check(&mut all, caller)).collect();
        let AppDirs { state, data, runtime, .. } = &caller.app_dirs;
        let results = results
            .into_iter()
            .chain([state, data, runtime].map(|directory| disk::check(directory)))
            .chain([sandbox::check(&mut all, caller, selection), all.project(caller, selection)]);
        results.filter_map(Result::err).for_each(|refusal| all.add(Level::Error, refusal));
        for refusal in unreadable::find(caller) {
            all.add(Level::Error, refusal);
        }
        all.findings.sort_by_key(|finding| finding.level);
        all
    }

    /// Whether anything is an error.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(|finding| finding.level == Level::Error)
    }

    /// For a person, escaped.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for Finding { code, level, message, detail, remedy } in &self.findings {
            lines.push(format!("{}[{code}]: {message}", format!("{level:?}").to_lowercase()));
            lines.extend(detail.iter().chain([remedy]).map(|line| format!("  {line}")));
        }
        lines.extend(self.findings.is_empty().then(|| "Nothing is wrong.".into()));
        lines.iter().map(|line| escape(line)).collect()
    }

    fn add(&mut self, level: Level, refusal: Refusal) {
        let (code, (message, detail, remedy)) = (refusal.code(), refusal.into_parts());
        if !self.findings.iter().any(|known| known.message == message) {
            self.findings.push(Finding { code, level, message, detail, remedy });
        }
    }

    fn warn(&mut self, code: Code, cause: String, remedy: &str) {
        self.add(Level::Warning, Refusal::new(code, cause, remedy));
    }

    fn system_proxy(&mut self, caller: &HostContext) -> Result<(), Refusal> {
        let takeover = crate::open_takeover(caller)?;
        for refusal in takeover.unreadable_records() {
            self.add(Level::Error, refusal);
        }
        for diagnosis in takeover.diagnose() {
            match diagnosis {
                Diagnosis::Dangling { proxy, is_ours } => {
                    let remedy = match is_ours {
                        true => "To take it out, and put back what is on record, run `airlock doctor --reset-network`.",
                        false => "Airlock has no record of it. Start that proxy, or change your desktop's network settings.",
                    };
                    let cause = format!("the system's proxy is {proxy}, which does not serve");
                    self.add(Level::Error, Refusal::new(Code::DanglingSystemProxy, cause, remedy));
                }
                Diagnosis::Stopped(reason) => self.warn(
                    Code::TakeoverStopped,
                    format!("the takeover is not in effect, because {reason}; your settings do not name it"),
                    "Run `airlock takeover on`, or `airlock takeover off` to leave it so.",
                ),
                Diagnosis::Unreadable(refusal) => self.add(Level::Warning, refusal),
            }
        }
        Ok(())
    }

    fn project(&mut self, caller: &HostContext, selection: &Selection) -> Result<(), Refusal> {
        caller.app_dirs.check_directories()?;
        let project = Project::read(caller.clone(), selection)?;
        if project.is_in_no_project()? {
            return project.users_own().map(drop);
        }
        // First, since until it passes the rest may be the project's own forgeries.
        Writable::new([&project.bases().root])?.check_anchors(&caller.app_dirs)?;
        match project.approved() {
            Err(refusal) if refusal.code() == Code::TrustUnapproved => {
                self.warn(
                    Code::TrustUnapproved,
                    refusal.cause(),
                    "Review it with `airlock trust`.",
                );
                Ok(())
            }
            approved => approved.and_then(|project| crate::unsupported::refuse(project.config())),
        }
    }

    fn sessions(&mut self, caller: &HostContext) -> Result<(), Refusal> {
        let found = Sessions::find(caller)?;
        for id in found.unresponsive {
            let remedy = "If it is suspended, resume it with `fg`. Otherwise end its process.";
            self.warn(Code::SessionStale, format!("the session {id} does not answer"), remedy);
        }
        for session in found.sessions {
            let name = format!("the session of {} (process {})", session.root, session.pid);
            if session.config_changed {
                let cause = format!("{name} runs with an older config");
                self.warn(Code::SessionStale, cause, "Restart it to use the new one.");
            }
            for (label, why) in
                session.secrets.iter().filter_map(|it| Some((&it.label, it.stale.as_ref()?)))
            {
                let cause = format!("{name} could not refresh {label}: {why}");
                self.warn(
                    Code::SecretStale,
                    cause,
                    "Repair its source. The session tries again by itself.",
                );
            }
        }
        Ok(())
    }

    fn reviews(&mut self, caller: &HostContext) -> Result<(), Refusal> {
        // A project that cannot be read is reported by its own check.
        let project = Project::read(caller.clone(), &Selection::default()).ok();
        let root = project.as_ref().map(|project| &*project.bases().root);
        let Unsettled { abandoned, set_aside, orphaned, .. } =
            Unsettled::find(&crate::guard::host(caller), root)?;
        for Orphaned { old_top, directory } in orphaned {
            let cause =
                format!("changes were set aside from a project that is no longer at {old_top:?}");
            let remedy = format!(
                "Run `airlock review` where it is now. If it is gone for good, delete {directory:?}."
            );
            self.warn(Code::ReviewPending, cause, &remedy);
        }
        for top in abandoned {
            let cause =
                format!("a session in {top:?} was killed, and what it wrote has not been checked");
            self.warn(
                Code::SessionStale,
                cause,
                "Run `airlock review` there before you use other tools on it.",
            );
        }
        for path in set_aside {
            let cause = format!("a change to {path:?} was set aside");
            self.warn(Code::ReviewPending, cause, "Run `airlock review` in its project.");
        }
        Ok(())
    }

    fn servers(&mut self, caller: &HostContext) -> Result<(), Refusal> {
        let Overview { servers, pins, problems } = Overview::gather(caller)?;
        for server in servers {
            let (code, problem) = match server.state {
                State::Broken => (Code::McpWrapBroken, "its path to Airlock leads nowhere"),
                State::HashMismatch => {
                    (Code::ConfineHashMismatch, "its command or policy has changed")
                }
                _ => continue,
            };
            let cause = format!(
                "the MCP server {} in {} will not start: {problem}",
                server.name, server.file
            );
            self.add(Level::Error, Refusal::new(code, cause, "Run `airlock mcp enable`."));
        }
        for pins in pins {
            let (server, accept) = (&pins.server, format!("airlock mcp accept {}", pins.server));
            if let Some(error) = &pins.error {
                let remedy =
                    format!("Restore the file, or trust the server anew with `{accept} --forget`.");
                let cause = error.split_once(": ").map_or(&**error, |(_, cause)| cause);
                self.add(Level::Error, Refusal::new(Code::PinsReadError, cause, remedy));
            } else if !pins.held.is_empty() {
                let cause = format!(
                    "{} of the definitions of the MCP server {server} are withheld",
                    pins.held.len()
                );
                self.warn(Code::PinsDrift, cause, &format!("Review them with `{accept}`."));
            }
        }
        problems
            .into_iter()
            .for_each(|cause| self.warn(Code::ConfigInvalid, cause, "Correct the file."));
        Ok(())
    }
}
