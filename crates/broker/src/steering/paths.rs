//! Adds a path to the agent's sandbox while it runs.
//!
//! The steps are those of a launch, in the same order: the anchors, the links, the rules that hide and
//! protect, and the guard. Only then is anything mounted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use config_layers::{Flags, SecretSource};
use confine::{Facts, Plan, Policy, Sight};
use git_guard::{GuardPlan, Report};
use project::{ApprovedProject, is_session_tmp};
use records::{Code, Event, Refusal};
use session_shim::refusal_for;
use store::{FileId, real_path};

use super::agent::{AddedPath, Guards, RunningAgent};
use super::grant::{Grant, Lifetime};
use crate::guard::{AddedGrant, AddedGuard, check_abandoned_in, guard_spec};
use crate::history::DraftPlan;
use crate::policy::{Access, Restrictions, resolve_grant};
use crate::requests::WantedGrant;

impl RunningAgent {
    /// Grants `path`. It returns what the user should know about that, escaped.
    pub(super) fn add_path(
        &self,
        guards: &mut Guards,
        path: &Path,
        access: Access,
        lifetime: Lifetime,
    ) -> Result<Vec<String>, Refusal> {
        let _phase = tracing::debug_span!("add a path", ?path, ?access).entered();
        if is_session_tmp(path) {
            return Ok(vec!["`/tmp` means the session's own. Name a path in the host's.".into()]);
        }

        // 1. The anchors, the links, and the programs that are given secrets.
        let before = self.project();
        let project = ApprovedProject::clone(&before).with_flags(&flags_for(path, access))?;
        let real = resolve_grant(project.writable(), path, &lifetime.source(()).origin)?;
        if access == Access::Write {
            self.check_trusted_programs(&before, &project, &real)?;
        }
        if real_path(&project.bases().home).starts_with(&real) {
            return Err(needs_restart(&real, "the sandbox has a home of its own in that place"));
        }

        // 2. What is hidden and protected. The sandbox says whether it has room for the grant.
        let Restrictions { policy: mut rules, hidden, .. } = Restrictions::of(&project)?;
        match access {
            Access::Read => rules.read(path),
            Access::Write => rules.write(path),
        };
        self.parts.control.check_widening(rules.clone())?;

        // 3. The guard, unless the agent has the path already.
        let agents_own = self.write_grants();
        let is_new = !agents_own.iter().any(|own| real.starts_with(own));
        let mut report = Report::default();
        let mut guard = None;
        if is_new && access == Access::Read {
            hide_git_credentials(&real, &agents_own, &hidden, &mut rules);
            let grant = AddedGrant { project: &project, path: &real, rules: &mut rules };
            report = grant.hide_env_files(&hidden)?;
        } else if is_new {
            let grant = AddedGrant { project: &project, path: &real, rules: &mut rules };
            guard = Some(self.guard_write_grant(guards, grant, &hidden, &mut report)?);
        }

        let is_single_file = access == Access::Write && real.is_file();
        let is_granted_again = agents_own.contains(&real);
        if is_single_file && is_granted_again {
            // The host may have replaced it, with a file that has another name.
            GuardPlan::separate_links_of(&real, &project.host().app_dirs)?;
        }

        // 4. The mount. The guard stays even if that fails, since it may have failed half way.
        let widened = self.parts.control.widen(rules.clone());
        if let Some(guard) = guard {
            guards.roots.extend(guard.roots());
            guards.added.push(guard);
        }
        widened?;
        if is_single_file && (is_new || is_granted_again) {
            guards.files.add(&real);
        }

        let mut current = self.current();
        current.project = Arc::new(project);
        current.mounted.insert(real.clone(), FileId::at(&real));
        if is_new {
            current.paths.push(AddedPath { real, access, lifetime, rules });
        }
        drop(current);
        self.record(Event::Grant { what: grant_of(path, access).to_string() });
        self.settle_requests_for_paths();
        report.mark_as_shown()?;
        Ok(report.lines())
    }

    /// Starts the guard of a write grant that is new to the agent, and adds its rules to the grant's.
    fn guard_write_grant(
        &self,
        guards: &mut Guards,
        grant: AddedGrant<'_>,
        hidden: &[PathBuf],
        report: &mut Report,
    ) -> Result<AddedGuard, Refusal> {
        let AddedGrant { project, path, rules } = grant;
        report.append(check_abandoned_in(project, path)?);
        let plan = self.plan_guard(project, hidden)?;
        let Some(plan) = plan.for_added_grant(path, &guards.roots, &self.write_grants()) else {
            let why = "it could run code later, and can be guarded only from a launch";
            return Err(needs_restart(path, why));
        };
        let is_ignore_file_covered = gives(self.sight(&guards.git_ignore.path)?, Access::Read);

        let grant = AddedGrant { project, path, rules };
        let (guard, at_start) = grant.start_guard(plan, &self.parts.control)?;
        report.append(at_start);
        if !guard.hidden_env_files().is_empty() && !is_ignore_file_covered {
            guards.git_ignore.add_to(rules, guard.hidden_env_files());
        }
        Ok(guard)
    }

    /// What the agent finds at the real path `path`.
    pub(super) fn sight(&self, path: &Path) -> Result<Sight, Refusal> {
        let policy = self.policy_for(path);
        let facts = Facts::gather(&policy).map_err(refusal_for)?;
        Ok(Plan::new(&policy, &facts).map_err(refusal_for)?.sight(path).0)
    }

    /// Whether the real path `path` lies in a grant that the host has since replaced with another
    /// file or directory.
    pub(super) fn is_replaced(&self, path: &Path) -> bool {
        let current = self.current();
        let mut grants = path.ancestors().filter_map(|above| current.mounted.get_key_value(above));
        grants.next().is_some_and(|(grant, mounted)| FileId::at(grant) != *mounted)
    }

    fn settle_requests_for_paths(&self) {
        let is_granted = |wanted: &WantedGrant| match wanted {
            WantedGrant::Path { real, access, .. } => {
                self.sight(real).is_ok_and(|sight| gives(sight, *access)) && !self.is_replaced(real)
            }
            WantedGrant::Host(_) => false,
        };
        self.parts.services.requests.settle(is_granted, &Ok(()));
    }

    /// The real paths that the agent can write.
    fn write_grants(&self) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = self.parts.policy.write_grants().map(real_path).collect();
        let current = self.current();
        let added = current.paths.iter().filter(|added| added.access == Access::Write);
        paths.extend(added.map(|added| added.real.clone()));
        paths
    }

    /// The guard that a launch of `project` would have.
    fn plan_guard(
        &self,
        project: &ApprovedProject,
        hidden: &[PathBuf],
    ) -> Result<GuardPlan, Refusal> {
        let spec = guard_spec(project, hidden);
        if self.parts.is_on_draft {
            return DraftPlan::plan_guard_beside_draft(&spec);
        }
        Ok(GuardPlan::for_session(spec))
    }

    /// Refuses a write grant through which the agent could change what a tool, an MCP server or a
    /// secret's command runs. A launch would refuse it too, or leave that place off their `PATH`.
    fn check_trusted_programs(
        &self,
        before: &ApprovedProject,
        after: &ApprovedProject,
        grant: &Path,
    ) -> Result<(), Refusal> {
        let config = after.config();
        let mut commands = Vec::new();
        commands.extend(config.tools.values().map(|tool| (&tool.value.command, &tool.origin)));
        for server in config.mcp.values() {
            commands.extend(server.value.command.as_ref().map(|it| (it, &server.origin)));
        }
        for secret in config.secrets.values() {
            if let SecretSource::Command { command, .. } = &secret.value.source {
                commands.push((command, &secret.origin));
            }
        }
        let programs = after.programs();
        for (command, origin) in &commands {
            programs.vet(command, origin)?;
        }

        let overlaps = |code: PathBuf| code.starts_with(grant) || grant.starts_with(code);
        let offered = &self.parts.offered_to_others;
        let is_their_code = offered.iter().flatten().map(|path| real_path(path)).any(overlaps);
        let has_any = !commands.is_empty() || offered.is_some();
        if is_their_code || (has_any && programs.search_path() != before.programs().search_path()) {
            let why = "this session's tools, servers or secrets run programs from there";
            return Err(needs_restart(grant, why));
        }
        Ok(())
    }
}

/// What the sandboxes with these policies are offered beyond their grants: toolchains, and their own
/// installed code. It is `None` if there is no policy.
pub(crate) fn offered_paths<'a>(
    policies: impl Iterator<Item = &'a mut Policy>,
) -> Option<BTreeSet<PathBuf>> {
    let mut offered = None;
    for policy in policies {
        let grants: BTreeSet<&Path> = policy.grants().collect();
        let others = policy.host_paths().filter(|path| !grants.contains(path));
        offered.get_or_insert_with(BTreeSet::new).extend(others.map(Path::to_owned));
    }
    offered
}

/// Whether an agent that finds this at a path has `access` to the host's own.
pub(super) fn gives(sight: Sight, access: Access) -> bool {
    sight == Sight::Writable || (sight == Sight::ReadOnly && access == Access::Read)
}

pub(super) fn grant_of(path: &Path, access: Access) -> Grant {
    match access {
        Access::Read => Grant::Read(path.into()),
        Access::Write => Grant::Write(path.into()),
    }
}

fn flags_for(path: &Path, access: Access) -> Flags {
    let mut flags = Flags::default();
    match access {
        Access::Read => flags.read.push(path.to_owned()),
        Access::Write => flags.write.push(path.to_owned()),
    }
    flags
}

/// Hides the credentials in the git configs of the repositories that a read grant shows.
fn hide_git_credentials(grant: &Path, guarded: &[PathBuf], hidden: &[PathBuf], rules: &mut Policy) {
    let hidden: Vec<PathBuf> = hidden.iter().map(|path| real_path(path)).collect();
    let has_other_rule = |path: &Path| guarded.iter().chain(&hidden).any(|it| path.starts_with(it));
    GuardPlan::redact_credentials_in(grant, has_other_rule, rules);
}

fn needs_restart(path: &Path, why: &str) -> Refusal {
    let cause = format!("{path:?} cannot be added to a running session: {why}");
    Refusal::new(Code::ConfineUnavailable, cause, "That needs a new session.")
}
