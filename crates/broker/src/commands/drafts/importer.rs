//! Gives `draft apply` the project's config, its guard and a confined git.

use std::path::{Path, PathBuf};

use checkpoint::{Commits, Importer, Screen};
use confine::Backend;
use git_guard::{Guard, GuardPlan, GuardSpec, Sandboxes};
use project::ApprovedProject;
use records::{Code, Refusal};
use store::{WritablePaths, real_path};

use super::git::DraftGit;
use crate::guard::{guard_spec, show_report};
use crate::history::GuardScreen;
use crate::policy::BasePolicy;

pub(super) struct ProjectImporter<'a> {
    /// A guard for the project and its repository, and for no other grant.
    spec: GuardSpec,
    read_only: Vec<PathBuf>,
    git: DraftGit<'a>,
    warn: &'a dyn Fn(&str),
}

impl<'a> ProjectImporter<'a> {
    /// `root` is where the draft's project is, and `backend` is that of the draft's last session.
    pub(super) fn new(
        project: &'a ApprovedProject,
        root: &Path,
        backend: Option<Backend>,
        warn: &'a dyn Fn(&str),
    ) -> Result<Self, Refusal> {
        if project.bases().root != root {
            let cause =
                format!("the draft is of {root:?}, and the config here is that of another project");
            return Err(Refusal::new(Code::Usage, cause, "Apply it from that directory."));
        }
        let BasePolicy { hidden, protected, .. } = BasePolicy::for_project(project)?;
        let mut spec = guard_spec(project, &hidden);
        spec.agent_grants =
            [root.to_owned()].into_iter().chain(git_repo::repository_outside(root)).collect();
        spec.writable = WritablePaths::new(&spec.agent_grants)?;
        spec.backend = backend.unwrap_or(spec.backend);

        let read_only = spec.hidden.iter().chain(&protected).map(|path| real_path(path)).collect();
        let git = DraftGit { host: project.host(), backend: spec.backend };
        Ok(Self { spec, read_only, git, warn })
    }
}

impl Importer for ProjectImporter<'_> {
    fn screen(&self, draft_root: &Path) -> Result<Box<dyn Screen>, Refusal> {
        GuardScreen::open(self.spec.clone(), Some(draft_root))
    }

    fn read_only_paths(&self) -> Vec<PathBuf> {
        self.read_only.clone()
    }

    fn ignored(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>, Refusal> {
        self.git.ignored(&self.spec.root, paths)
    }

    /// The fetch is guarded as a session is. So its commits are on record as an agent's, and are no
    /// evidence in later sessions, and the user hears of the watched files that they have.
    fn fetch(&self, commits: &[Commits]) -> Result<(), Refusal> {
        let id = format!("call-{}", store::random_name()?);
        let mut guard = Guard::open(GuardPlan::for_session(self.spec.clone()), &id)?;
        // Its report is not shown: it lists only earlier changes that await review.
        guard.start(&mut Sandboxes { agent: None, others: Vec::new() })?;
        let fetched = self.git.fetch_all(commits);
        show_report(&guard.finish(None, None), self.warn);
        fetched
    }
}
