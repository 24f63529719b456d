//! `airlock diff` and `airlock undo`.

use std::path::{Path, PathBuf};

use checkpoint::{Diff, History, Outcome, Proposal, Session, UndoRequest};
use git_guard::GuardSpec;
use host_context::HostContext;
use project::{Project, Selection};
use records::{Code, Refusal};
use snapshot::ShowProgress;
use store::{ProjectState, WritablePaths, real_path};

use crate::guard::{guard_host, guard_spec, show_report};
use crate::history::{GuardScreen, finish_killed_sessions, isolation};

/// A project's past sessions. Its config is not read, since a session may have wrecked that too.
#[derive(Debug)]
pub struct ProjectHistory {
    pub(super) host: HostContext,
    pub(super) selection: Selection,
    pub(super) history: History,
}

impl ProjectHistory {
    /// Finds the project that the working directory is in, and finishes its killed sessions. `warn`
    /// is given what the guard has to say of those.
    pub fn open(
        host: HostContext,
        selection: Selection,
        warn: &dyn Fn(&str),
    ) -> Result<Self, Refusal> {
        let history = find_history(&host, &selection)?;
        let root = history.root();
        let outside = git_repo::repository_outside(root);
        let places: Vec<&Path> = [root].into_iter().chain(outside.as_deref()).collect();
        let check = || git_guard::check_abandoned_trees(&guard_host(&host), &places, None);
        let (report, finished) = finish_killed_sessions(&host, Some(&history), check);
        show_report(&report?, warn);
        finished?;
        Ok(Self { host, selection, history })
    }

    /// The real path of the project.
    pub fn root(&self) -> &Path {
        self.history.root()
    }

    /// Turns to the history of an earlier project at this path, if only that has the session which
    /// the user has `typed`. Someone whose repository was wrecked may have made a new one before they
    /// thought of an undo. Without a name, it refuses and gives one, since the projects may be unrelated.
    pub fn find_session(&mut self, typed: Option<&str>) -> Result<(), Refusal> {
        let is_wanted = |session: &Session| match typed {
            Some(typed) => session.id.matches(typed),
            None => session.has_checkpoint(),
        };
        let own = self.history.sessions()?;
        if own.past.iter().chain(&own.running).any(is_wanted) {
            return Ok(());
        }
        let mut earlier = self.history.earlier_at_same_path(&self.host.app_dirs)?;
        earlier.retain(|(session, _)| is_wanted(session));
        let Some((session, history)) = earlier.pop() else { return Ok(()) };
        if typed.is_none() {
            return Err(Refusal::new(
                Code::SessionInvalid,
                format!(
                    "no session has had a checkpoint since the repository in {:?} was replaced",
                    self.root()
                ),
                format!("To use the last from before that, name it: {}", session.id),
            ));
        }
        self.history = history;
        Ok(())
    }

    /// What the user has typed, with each path made absolute. A path may be gone, and may be a link.
    pub fn select(&self, session: Option<String>, paths: &[PathBuf]) -> checkpoint::Selection {
        let locate = |path: &PathBuf| {
            let path = self.host.directory.join(path);
            // A link in the project may be the session's, so only the way to the project is resolved.
            let mut resolved = PathBuf::new();
            for component in path.components() {
                match component {
                    std::path::Component::ParentDir => drop(resolved.pop()),
                    name if resolved.starts_with(self.root()) => resolved.push(name),
                    name => resolved = real_path(&resolved.join(name)),
                }
            }
            resolved
        };
        checkpoint::Selection { session, paths: paths.iter().map(locate).collect() }
    }

    /// What a session has changed.
    pub fn diff(&self, selection: &checkpoint::Selection) -> Result<(Session, Diff), Refusal> {
        self.history.diff(selection, &isolation(&self.host, self.root())?)
    }

    /// Plans an undo, and carries it out if `agree` accepts the plan.
    pub fn undo(
        &self,
        selection: &checkpoint::Selection,
        show_progress: ShowProgress<'_>,
        agree: impl FnOnce(&Proposal) -> Result<bool, Refusal>,
    ) -> Result<Option<Outcome>, Refusal> {
        let open_screen = || GuardScreen::open(self.spec_for_screen()?, None);
        let request = UndoRequest { selection, open_screen: &open_screen, show_progress };
        let proposal = self.history.plan_undo(&request)?;
        if !agree(&proposal)? {
            return Ok(None);
        }

        // An undo may make `.git` anew, and that must not make this another project.
        let project = ProjectState::locate(&self.host.app_dirs, self.root())?;
        project.expect_any_repository()?;
        let outcome = self.history.undo(&request, &proposal)?;
        if outcome.failure.is_none() && !self.history.is_in_use()? {
            project.record_repository(self.root())?;
        }
        Ok(Some(outcome))
    }

    /// The guard of the project's config if that is approved, and otherwise the built-in lists alone.
    fn spec_for_screen(&self) -> Result<GuardSpec, Refusal> {
        match Project::read(self.host.clone(), &self.selection).and_then(Project::approved) {
            Ok(project) if project.bases().root == self.root() => Ok(guard_spec(&project, &[])),
            _ => GuardSpec::for_project_alone(guard_host(&self.host), self.root()),
        }
    }
}

/// The history of the nearest project that has sessions on record.
///
/// That is the project root's, unless a session has removed what marked the root. Then a root is
/// found that is further up, or none at all.
fn find_history(host: &HostContext, selection: &Selection) -> Result<History, Refusal> {
    let root = Project::root(host, selection)?;
    let mut candidates = vec![root.as_path()];
    if !matches!(selection, Selection::File(_)) {
        let is_marked = root != host.directory || Project::is_marked_as_root(&root);
        let is_in_range = |directory: &&Path| !is_marked || directory.starts_with(&root);
        candidates = host.directory.ancestors().filter(is_in_range).collect();
    }
    for directory in candidates {
        if let Some(history) = History::find(&host.app_dirs, directory)?
            && !history.is_empty()?
        {
            // A store that a sandbox of this project could write proves nothing.
            WritablePaths::new([directory])?.check_anchors(&host.app_dirs)?;
            return History::open(&host.app_dirs, directory);
        }
    }
    WritablePaths::new([&root])?.check_anchors(&host.app_dirs)?;
    History::open(&host.app_dirs, &root)
}
