//! The two things that `draft apply` asks of git, which runs in a sandbox with no network.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use checkpoint::Commits;
use confine::{Backend, Policy};
use git_guard::{GitCommand, GitOutput};
use host_context::HostContext;
use records::{Code, Environment, Refusal};
use session_shim::SHIM_NAME;

use crate::policy::show_ignore_file;

/// A repository that Airlock writes itself, and that borrows the draft's objects. So git never reads
/// the draft's config, hooks or refs.
const SOURCE: &str = "/.airlock/draft.git";
const DRAFT_OBJECTS: &str = "/.airlock/draft-objects";
/// All of the project's git directory that a fetch may write.
const WRITTEN_BY_FETCH: [&str; 4] = ["logs", "objects", "refs", "reftable"];
const FETCH_TIMEOUT: Duration = Duration::from_secs(600);
const QUERY_TIMEOUT: Duration = Duration::from_secs(30);

/// These override the project's config.
const SETTINGS: [&str; 9] = [
    "core.fsmonitor=false",
    "core.hooksPath=/dev/null",
    "core.logAllRefUpdates=false",
    "fetch.fsckObjects=true",
    "fetch.writeCommitGraph=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "protocol.file.allow=always",
    "safe.directory=*",
];

pub(super) struct DraftGit<'a> {
    pub(super) host: &'a HostContext,
    pub(super) backend: Backend,
}

impl DraftGit<'_> {
    pub(super) fn fetch_all(&self, all: &[Commits]) -> Result<(), Refusal> {
        for commits in all {
            self.fetch(commits)?;
        }
        Ok(())
    }

    /// Fetches the branches into the project's repository. Git checks each object that it receives,
    /// and that none is missing.
    fn fetch(&self, commits: &Commits) -> Result<(), Refusal> {
        let repository = &commits.repository;
        let mut policy = Policy::new();
        policy.read(repository);
        for path in WRITTEN_BY_FETCH.map(|name| repository.join(name)) {
            if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
                policy.write(path);
            }
        }
        self.add_source(&mut policy, commits);

        let refspecs: Vec<String> = commits
            .branches
            .iter()
            .map(|(name, _)| format!("+refs/heads/{name}:refs/heads/{name}"))
            .collect();
        let mut args = vec!["--git-dir=.", "--work-tree=.", "fetch", "--quiet", "--no-tags"];
        args.extend(["--no-recurse-submodules", "--no-write-fetch-head", "--no-prune", SOURCE]);
        args.extend(refspecs.iter().map(String::as_str));
        if self.run(policy, Environment::default(), repository, &args, &[], FETCH_TIMEOUT)?.status
            == 0
        {
            return Ok(());
        }
        Err(Refusal::new(
            Code::DraftConflict,
            format!(
                "git could not take the draft's commits into {repository:?}: an object is damaged or missing, or the disk is full"
            ),
            "No file was changed. To take the draft's files without its commits, add `--files-only`.",
        ))
    }

    fn add_source(&self, policy: &mut Policy, commits: &Commits) {
        let source = Path::new(SOURCE);
        let mut config = String::from("[core]\nbare = true\nrepositoryformatversion = 1\n");
        if commits.branches.iter().any(|(_, id)| id.is_sha256()) {
            config += "[extensions]\nobjectformat = sha256\n";
        }
        policy.file(source.join("config"), config);
        policy.file(source.join("HEAD"), "ref: refs/heads/unborn\n");
        for (name, id) in &commits.branches {
            policy.file(source.join("refs/heads").join(name), format!("{id}\n"));
        }
        if let Some(shallow) = git_repo::read_file(&commits.repository.join("shallow")) {
            policy.file(source.join("shallow"), shallow);
        }

        policy.share(DRAFT_OBJECTS, &commits.objects, false, None::<&str>);
        let draft_objects =
            if self.backend.has_mounts() { Path::new(DRAFT_OBJECTS) } else { &commits.objects };
        let mut alternates = Vec::new();
        for directory in [&commits.repository.join("objects"), draft_objects] {
            alternates.extend(directory.as_os_str().as_bytes().iter().chain(b"\n"));
        }
        policy.file(source.join("objects/info/alternates"), alternates);
    }

    /// Those of `paths` that git ignores in the project at `root`. Outside a repository, it is none.
    pub(super) fn ignored(&self, root: &Path, paths: &[PathBuf]) -> Result<Vec<PathBuf>, Refusal> {
        if !root.join(".git").exists() {
            return Ok(Vec::new());
        }
        let mut policy = Policy::new();
        policy.read(root);
        if let Some(repository) = git_repo::repository_outside(root) {
            policy.read(repository);
        }
        let mut env = Environment::default();
        show_ignore_file(self.host, &mut policy, &mut env);

        let mut input = Vec::new();
        for path in paths {
            input.extend(path.as_os_str().as_bytes().iter().chain(b"\0"));
        }
        // Git fails if none is ignored, and stops at a path in a submodule. What it has named by
        // then is right, and the rest stay conflicts.
        let named = self
            .run(policy, env, root, &["check-ignore", "--stdin", "-z"], &input, QUERY_TIMEOUT)?
            .output;
        let names = named.split(|&byte| byte == 0).filter(|name| !name.is_empty());
        Ok(names.map(|name| OsStr::from_bytes(name).into()).collect())
    }

    fn run(
        &self,
        policy: Policy,
        env: Environment,
        directory: &Path,
        args: &[&str],
        input: &[u8],
        timeout: Duration,
    ) -> Result<GitOutput, Refusal> {
        let settings = SETTINGS.into_iter().flat_map(|setting| ["-c", setting]);
        let args: Vec<&str> = settings.chain(args.iter().copied()).collect();
        let command = GitCommand { policy, env, directory, args: &args };
        command.spawn(&self.host.binary(SHIM_NAME), self.backend)?.exchange(input, timeout)
    }
}
