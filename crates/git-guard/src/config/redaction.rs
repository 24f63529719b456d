//! Keeps credentials out of sight in the files of a repository that get no private copy: included
//! configs, the configs of other repositories, backups, reflogs and `FETCH_HEAD`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use confine::Policy;
use git_repo::{Config, GitDirs, Index, MAX_INCLUDE_DEPTH, Repository};
use records::{Code, Refusal};
use rustix::fs::{CWD, OFlags};
use store::real_path;

use super::urls;
use super::visible::{Reader, find_credential, is_all_visible, visible_to};
use crate::survey::repositories::{RepositoryPaths, repositories_in_read_grant};

/// Files that a sandbox must not read as they are, by their real paths.
#[derive(Debug, Default)]
pub(crate) struct Redactions(BTreeMap<PathBuf, Redaction>);

/// What a sandbox is shown in place of one file.
#[derive(Debug)]
struct Redaction {
    /// The settings to show in the file's place, less what the reader may not see.
    settings: Config,
    /// For a file that is no config, the text to show.
    text: Vec<u8>,
    /// Where the file plainly has a credential, if it does.
    credential: Option<String>,
}

impl Redaction {
    fn shown_to(&self, reader: Reader) -> Vec<u8> {
        [visible_to(reader, &self.settings).render().as_bytes(), &self.text].concat()
    }
}

/// Redacts the credentials in the repositories that a read grant of the real path `grant` shows.
/// The files for which `has_other_rule` holds are left as they are.
pub(crate) fn redact_read_grant(
    grant: &Path,
    has_other_rule: impl Fn(&Path) -> bool,
    policy: &mut Policy,
) {
    let mut redactions = Redactions::default();
    for RepositoryPaths { common, work_tree } in repositories_in_read_grant(grant) {
        for repository in Repository::with_submodules(&common, &work_tree) {
            redactions.add_repository_with_logs(&repository);
        }
    }
    redactions.retain(|path| path.starts_with(grant) && !has_other_rule(path));
    if policy.chosen_backend().has_mounts() {
        redactions.add_to(policy, Reader::Agent, |_| true);
        return;
    }
    // Git refuses a repository whose config it cannot read, so only a plain case is hidden.
    for (path, redaction) in &redactions.0 {
        if redaction.credential.is_some() {
            tracing::debug!(?path, "hiding a git file that has a credential");
            policy.hide(path);
        }
    }
}

impl Redactions {
    /// Adds each config of the repository that has something to withhold, with what it includes.
    pub(crate) fn add_repository(&mut self, repository: &Repository) {
        for directory in git_directories(repository) {
            for path in git_repo::children(&directory) {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                // `config`, `config.worktree`, and backups such as `config~`.
                if name.starts_with("config") && !name.ends_with(".lock") {
                    self.add_config(&path, &repository.work_tree, 0);
                }
            }
        }
    }

    /// Like [`add_repository`](Self::add_repository), with its `FETCH_HEAD` and its reflogs.
    pub(crate) fn add_repository_with_logs(&mut self, repository: &Repository) {
        self.add_repository(repository);
        for directory in git_directories(repository) {
            self.add_list_of_urls(&directory.join("FETCH_HEAD"));
            for reflog in reflogs_with_credentials(&directory) {
                self.add_list_of_urls(&reflog);
            }
        }
    }

    /// Adds a config of the repository that is checked out at `work_tree`.
    pub(crate) fn add_config(&mut self, path: &Path, work_tree: &Path, depth: usize) {
        let real = real_path(path);
        if self.0.contains_key(&real) || depth > MAX_INCLUDE_DEPTH {
            return;
        }
        let Some(bytes) = git_repo::read_file(&real) else { return };
        let settings = Config::parse(&bytes).unwrap_or_default();
        let credential = find_credential(&bytes);
        // A tracked file is left alone: git would take the redaction for a change, and its history
        // shows the bytes anyway.
        let is_needed =
            credential.is_some() || !(is_all_visible(&bytes) || is_tracked(&real, work_tree));
        let redaction = Redaction { settings: settings.clone(), text: Vec::new(), credential };
        // It is noted even if it is not needed, so that a loop of includes ends.
        self.0.insert(real.clone(), redaction);
        for (key, value) in settings.entries() {
            match key.parts() {
                ("include" | "includeif", _, "path") => {
                    let included = path.parent().unwrap_or(path).join(value);
                    self.add_config(&included, work_tree, depth + 1);
                }
                ("credential", _, "helper") => self.add_credential_store(value, work_tree),
                _ => {}
            }
        }
        if !is_needed {
            self.0.remove(&real);
        }
    }

    /// Adds a reflog or a `FETCH_HEAD`, if a URL in it has an account or a query.
    fn add_list_of_urls(&mut self, path: &Path) {
        let bytes = git_repo::read_file(path).unwrap_or_default();
        let text = urls::masked(&bytes);
        if text != bytes {
            let redaction =
                Redaction { settings: Config::default(), text, credential: Some("a URL".into()) };
            self.0.insert(path.to_owned(), redaction);
        }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&Path) -> bool) {
        self.0.retain(|path, _| keep(path));
    }

    /// Shows a read-only file in the place of each that the sandbox `sees`. It needs mounts.
    pub(crate) fn add_to(&self, policy: &mut Policy, reader: Reader, sees: impl Fn(&Path) -> bool) {
        for (path, redaction) in self.0.iter().filter(|(path, _)| sees(path)) {
            tracing::debug!(?path, "showing a git file without its credentials");
            policy.file(path, redaction.shown_to(reader));
        }
    }

    /// What the agent is shown in the place of each.
    pub(crate) fn for_agent(self) -> BTreeMap<PathBuf, Vec<u8>> {
        self.0
            .into_iter()
            .map(|(path, redaction)| (path, redaction.shown_to(Reader::Agent)))
            .collect()
    }

    /// Refuses the launch if a file has a credential. It is for a backend that can redact nothing
    /// inside a write grant.
    pub(crate) fn refuse_credentials(&self, backend: confine::Backend) -> Result<(), Refusal> {
        for (path, redaction) in &self.0 {
            if let Some(credential) = &redaction.credential {
                return Err(Refusal::new(
                    Code::ConfineUnavailable,
                    format!(
                        "{path:?} has a credential in {credential}, and the {backend} backend cannot \
                         keep it from the sandbox"
                    ),
                    "Move it to ~/.gitconfig or to a credential helper, or use another backend. In \
                     GitHub Actions, check out with `persist-credentials: false`.",
                ));
            }
        }
        Ok(())
    }

    /// Adds the file of `git credential-store --file PATH`.
    fn add_credential_store(&mut self, helper: &str, work_tree: &Path) {
        let Some((_, option)) = helper.split_once("--file") else { return };
        let path = real_path(&work_tree.join(option.trim_matches(['=', ' ', '"', '\''])));
        if path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() > 0) {
            let credential = Some("a stored login".into());
            self.0.insert(
                path,
                Redaction { settings: Config::default(), text: Vec::new(), credential },
            );
        }
    }
}

/// Overwrites the passwords that `git pull URL` has left in a repository's reflogs.
///
/// Git appends to these as it works, so a read-only copy would lose the agent's entries. Nothing
/// reads a password back from there. Returns a message for each log that it has changed.
pub(crate) fn mask_reflogs(repository: &Repository) -> Result<Vec<String>, Refusal> {
    let mut messages = Vec::new();
    for directory in git_directories(repository) {
        for path in reflogs_with_credentials(&directory) {
            mask_in_place(&path).map_err(Refusal::io(format!("mask a password in {path:?}")))?;
            messages.push(format!(
                "git had logged a URL's password in {path:?}. Stars stand in its place now."
            ));
        }
    }
    Ok(messages)
}

fn mask_in_place(path: &Path) -> io::Result<()> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut file = File::from(platform::open_without_links(CWD, path, flags)?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    // The length is the same, so an entry that git appends meanwhile is left whole.
    file.write_all_at(&urls::masked(&bytes), 0)
}

/// A pull is logged for `HEAD` too, so the other logs are read only if that one has a credential.
fn reflogs_with_credentials(git: &Path) -> Vec<PathBuf> {
    let has_credential =
        |path: &Path| git_repo::read_file(path).is_some_and(|bytes| urls::masked(&bytes) != bytes);
    if !has_credential(&git.join("logs/HEAD")) {
        return Vec::new();
    }
    let common = git_repo::follow_path_file(&git.join("commondir"));
    let mut pending = vec![git.join("logs")];
    // A linked worktree's branches are logged by the repository that holds its record.
    pending
        .extend(common.filter(|common| git.starts_with(common)).map(|common| common.join("logs")));
    let mut found = Vec::new();
    while let Some(path) = pending.pop() {
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            pending.extend(git_repo::children(&path));
        } else if has_credential(&path) {
            found.push(path);
        }
    }
    found
}

/// The repository's own directory, and that of each linked worktree.
fn git_directories(repository: &Repository) -> Vec<PathBuf> {
    let mut directories = vec![repository.common.clone()];
    directories.extend(repository.linked.iter().map(|worktree| worktree.record.clone()));
    directories
}

fn is_tracked(path: &Path, work_tree: &Path) -> bool {
    let Ok(relative) = path.strip_prefix(work_tree) else { return false };
    if relative.starts_with(".git") {
        return false;
    }
    let index = GitDirs::of(work_tree).and_then(|dirs| Index::read(&dirs));
    index.is_some_and(|index| index.get(relative).is_some())
}
