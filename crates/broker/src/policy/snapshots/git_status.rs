//! Notices whether git sees a snapshot's source change during a run.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use confine::{Backend, Policy};
use git_guard::GitCommand;
use host_context::HostContext;
use records::{Environment, Refusal};
use session_shim::SHIM_NAME;
use snapshot::Exclusions;
use store::real_path;

use crate::policy::git_ignore::show_ignore_file;

/// How many changed paths a warning lists.
const MAX_LISTED: usize = 20;
/// In each line of git's output, the path follows two status letters and a space.
const PATH_OFFSET: usize = 3;
const GIT_ARGS: &[&str] = &[
    "--no-optional-locks",
    "-c",
    "core.fsmonitor=false",
    "-c",
    "safe.directory=*",
    "status",
    "--porcelain=v1",
    "-z",
    "--no-renames",
    "--untracked-files=all",
    "--",
    ".",
];

type StatusLines = BTreeSet<Vec<u8>>;

/// What `git status` said of a source at one time.
#[derive(Debug)]
pub(super) struct GitStatus {
    source: PathBuf,
    /// The top of the work tree that holds the source.
    work_tree: PathBuf,
    backend: Backend,
    lines: Result<StatusLines, Refusal>,
}

impl GitStatus {
    /// It is `None` if `source` is in no repository.
    pub(super) fn read(host: &HostContext, backend: Backend, source: &Path) -> Option<Self> {
        let home = real_path(&host.app_dirs.home);
        let work_tree = project::repositories(source, &home, |path| path.exists()).next()?;
        let lines = run_git_status(host, backend, work_tree, source);
        Some(Self { source: source.into(), work_tree: work_tree.into(), backend, lines })
    }

    /// Asks git again, and returns a warning, escaped, if the answer differs.
    pub(super) fn describe_changes(
        &self,
        host: &HostContext,
        exclusions: &Exclusions,
    ) -> Option<String> {
        let source = &self.source;
        let paths = match self.changed_paths(host, exclusions) {
            Ok(paths) if paths.is_empty() => return None,
            Ok(paths) => paths,
            Err(refusal) => {
                let cause = refusal.cause();
                return Some(format!("git's status of {source:?} was not compared: {cause}"));
            }
        };

        let mut warning =
            format!("git's status of the original, {source:?}, changed during the run:");
        for path in paths.iter().take(MAX_LISTED) {
            warning += &format!("\n  {path}");
        }
        if paths.len() > MAX_LISTED {
            warning += &format!("\n  and {} more", paths.len() - MAX_LISTED);
        }
        Some(warning)
    }

    /// The copied paths whose status is no longer the same, escaped.
    fn changed_paths(
        &self,
        host: &HostContext,
        exclusions: &Exclusions,
    ) -> Result<BTreeSet<String>, Refusal> {
        let before = self.lines.as_ref().map_err(Clone::clone)?;
        let after = run_git_status(host, self.backend, &self.work_tree, &self.source)?;

        let mut paths = BTreeSet::new();
        for line in before.symmetric_difference(&after) {
            let path = line.get(PATH_OFFSET..).unwrap_or_default();
            let absolute = self.work_tree.join(OsStr::from_bytes(path));
            if let Ok(in_source) = absolute.strip_prefix(&self.source)
                && !exclusions.excludes(in_source)
            {
                paths.insert(records::escape_bytes(path));
            }
        }
        Ok(paths)
    }
}

/// Runs git in a sandbox that can read only the repository and the user's ignore file.
fn run_git_status(
    host: &HostContext,
    backend: Backend,
    work_tree: &Path,
    source: &Path,
) -> Result<StatusLines, Refusal> {
    let mut policy = Policy::new();
    policy.read(work_tree);
    if let Some(git_directory) = git_repo::repository_outside(work_tree) {
        policy.read(git_directory);
    }
    let mut env = Environment::default();
    show_ignore_file(host, &mut policy, &mut env);

    let command = GitCommand { policy, env, directory: source, args: GIT_ARGS };
    let output = command.spawn(&host.binary(SHIM_NAME), backend)?.finish()?;
    let lines = output.split(|&byte| byte == 0).filter(|line| !line.is_empty());
    Ok(lines.map(Vec::from).collect())
}
