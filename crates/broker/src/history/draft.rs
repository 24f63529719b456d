//! Gives a session's sandboxes a draft in place of the project.
//!
//! The project itself is then out of their reach, so the guard has nothing to do there. A draft is
//! not guarded either: nothing on the host runs what is in it, and `draft apply` screens its files.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use checkpoint::{Borrowed, DraftName, DraftRequest, History, OpenDraft, Placement, StandIn};
use confine::{Backend, Policy};
use git_guard::{GuardPlan, GuardSpec, Withheld};
use project::ApprovedProject;
use records::{Code, Refusal, escape};
use serde::{Deserialize, Serialize};
use session_shim::Launch;
use snapshot::ShowProgress;
use store::{Versioned, WritablePaths, real_path};

use crate::guard::{EnvFileRules, guard_spec};
use crate::policy::BasePolicy;

/// In a draft's directory, the record of its last session's sandbox.
const SANDBOX_FILE: &str = "sandbox.json";

/// How a draft's last session was confined. The git that fetches its commits is confined likewise.
#[derive(Debug, Serialize, Deserialize)]
struct LastSandbox {
    backend: Backend,
}

impl Versioned for LastSandbox {
    const VERSION: u32 = 1;
}

/// A session's draft, before it is made.
#[derive(Debug)]
pub(crate) struct DraftPlan {
    name: DraftName,
    /// The guard that a session in the project itself would have.
    spec: GuardSpec,
    protected: Vec<PathBuf>,
}

/// A draft that is ready for its session.
#[derive(Debug)]
pub(crate) struct DraftSandbox {
    draft: OpenDraft,
    /// The project's `.env` files, which are empty in the draft.
    pub(crate) env_files: Vec<PathBuf>,
    /// What the user should know before it starts, escaped.
    pub(crate) warnings: Vec<String>,
}

/// Without mounts, the agent names its draft's files by their own paths. The policies name them by
/// the project's.
#[derive(Debug, Default, Clone)]
pub(crate) struct DraftPaths(Vec<(PathBuf, PathBuf)>);

impl DraftPaths {
    /// The project's path for `path`, if that is in the draft. Any other stays as it is.
    pub(crate) fn in_project(&self, path: &Path) -> PathBuf {
        for (original, copy) in &self.0 {
            if let Ok(rest) = path.strip_prefix(copy) {
                return original.iter().chain(rest).collect();
            }
        }
        path.to_owned()
    }
}

impl DraftPlan {
    pub(crate) fn new(project: &ApprovedProject, name: DraftName, base: &BasePolicy) -> Self {
        Self { name, spec: guard_spec(project, &base.hidden), protected: base.protected.clone() }
    }

    /// The plan for guarding all else that the session may write.
    pub(crate) fn plan_guard_of_other_grants(&self) -> Result<GuardPlan, Refusal> {
        Self::plan_guard_beside_draft(&self.spec)
    }

    /// The same, from the guard that a session in the project itself would have.
    pub(crate) fn plan_guard_beside_draft(spec: &GuardSpec) -> Result<GuardPlan, Refusal> {
        let mut copied = vec![spec.root.clone()];
        copied.extend(git_repo::repository_outside(&spec.root));

        let mut elsewhere = Vec::new();
        for grant in spec.writable.session_paths() {
            if copied.iter().any(|top| grant.starts_with(top)) {
                continue;
            }
            if let Some(top) = copied.iter().find(|top| top.starts_with(grant)) {
                let cause = format!(
                    "the write grant {grant:?} has {top:?} in it, which a draft must leave untouched"
                );
                return Err(Refusal::new(
                    Code::ConfigInvalid,
                    cause,
                    "Grant the directories beside it instead.",
                ));
            }
            elsewhere.push(grant);
        }
        let mut other_spec = GuardSpec { writable: WritablePaths::new(elsewhere)?, ..spec.clone() };
        other_spec.agent_grants.retain(|grant| !copied.iter().any(|top| grant.starts_with(top)));
        let guard_plan = GuardPlan::for_draft(other_spec);
        guard_plan.refuse_unguarded_files()?;
        Ok(guard_plan)
    }

    /// Puts a placeholder for the draft in a policy that is only to be explained.
    pub(crate) fn add_for_dry_run(&self, policy: &mut Policy) {
        policy.redirect(&self.spec.root, &self.spec.host.app_dirs.data);
    }

    /// Makes the draft, or gets the one of that name ready.
    pub(crate) fn open(
        &self,
        project: &ApprovedProject,
        history: &History,
        show_progress: ShowProgress<'_>,
    ) -> Result<DraftSandbox, Refusal> {
        let backend = self.spec.backend;
        let rules = EnvFileRules::of(project);
        let plan = GuardPlan::for_session(self.spec.clone());
        let env_files = RefCell::new(BTreeSet::new());
        let find_stand_ins = |git_directories: &[PathBuf]| {
            let withheld = Withheld::find(&plan, git_directories, &|path| rules.is_revealed(path))?;
            env_files.replace(withheld.env_files.clone());
            Ok(self.stand_ins(withheld))
        };

        let draft = history.open_draft(&DraftRequest {
            name: &self.name,
            repository: git_repo::repository_outside(&self.spec.root).as_deref(),
            placement: if backend.has_mounts() { Placement::Mounted } else { Placement::OwnPath },
            find_stand_ins: &find_stand_ins,
            mount_points: &self.protected.iter().map(|path| real_path(path)).collect::<Vec<_>>(),
            show_progress,
        })?;
        draft.records.save_without_sync(SANDBOX_FILE, &LastSandbox { backend })?;

        let env_files = Vec::from_iter(env_files.into_inner());
        let mut warnings = Vec::from_iter(draft.warning.clone());
        if let Some((_, own_path)) = draft.copies.first()
            && !backend.has_mounts()
        {
            let secrets =
                if env_files.is_empty() { "" } else { " Untracked `.env` files are empty there." };
            warnings.push(escape(&format!(
                "`{backend}` cannot show a draft at the project's path, so the command works in {own_path:?}.{secrets}"
            )));
        }
        Ok(DraftSandbox { draft, env_files, warnings })
    }

    fn stand_ins(&self, withheld: Withheld) -> BTreeMap<PathBuf, StandIn> {
        let mut stand_ins = BTreeMap::new();
        for (path, text) in withheld.git_files {
            stand_ins.insert(path, StandIn::Text(text));
        }
        for path in withheld.env_files {
            stand_ins.insert(path, StandIn::Text(Vec::new()));
        }
        for path in self.spec.hidden.iter().filter(|path| path.exists()) {
            stand_ins.insert(real_path(path), StandIn::Closed);
        }
        stand_ins
    }
}

impl DraftSandbox {
    /// The backend of the last session of the draft `name`, if that is on record.
    pub(crate) fn last_backend(
        history: &History,
        name: &DraftName,
    ) -> Result<Option<Backend>, Refusal> {
        let last: Option<LastSandbox> =
            history.records_of_draft(name)?.read_record(SANDBOX_FILE)?;
        Ok(last.map(|last| last.backend))
    }

    /// The project's repository, if the draft has a copy of it beside its files.
    pub(crate) fn repository(&self) -> Option<&Path> {
        self.draft.repository.as_deref()
    }

    pub(crate) fn paths(&self) -> DraftPaths {
        DraftPaths(self.draft.copies.clone())
    }

    /// Puts the draft in the place of the project, for the agent and for the `others`.
    pub(crate) fn add_to<'a>(
        &self,
        agent: &mut Launch,
        others: impl Iterator<Item = &'a mut Policy>,
    ) {
        self.redirect(&mut agent.policy);
        self.choose_directory(agent);
        for policy in others {
            self.redirect(policy);
        }
    }

    /// Whatever `policy` shows of the project, it now shows of the draft.
    fn redirect(&self, policy: &mut Policy) {
        let shown: Vec<PathBuf> = policy.host_paths().map(real_path).collect();
        for Borrowed { inside, source } in &self.draft.borrowed {
            if shown.iter().any(|grant| source.starts_with(grant)) {
                policy.share(inside, source, false, None::<&str>);
            }
        }
        for (original, copy) in self.draft.copies.iter().filter(|(original, _)| original.is_dir()) {
            tracing::debug!(?original, ?copy, "a draft takes the place of a directory");
            policy.redirect(original, copy);
        }
    }

    /// Starts the command at the project's root, if the draft lacks the user's working directory.
    fn choose_directory(&self, launch: &mut Launch) {
        let Some((root, copy)) = self.draft.copies.first() else { return };
        if launch.directory.strip_prefix(root).is_ok_and(|rest| !copy.join(rest).is_dir()) {
            launch.directory.clone_from(root);
            launch.env.set("PWD", root);
        }
    }
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<LastSandbox>("*/drafts/*/sandbox.json");
}
