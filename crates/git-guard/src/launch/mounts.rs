//! Adds one tree's private copies to the policies of a session's sandboxes.

use std::path::{Path, PathBuf};

use confine::Policy;
use git_repo::{Config, Repository};
use records::{Environment, Refusal};
use store::{PrivateDir, real_path};
use tracing::debug;

use super::private_state::{PRIVATE_CONFIG, write_settings_without_mounts};
use crate::GuardSpec;
use crate::config::private::{COPIES, PrivateConfigs};
use crate::config::redaction::{self, Redactions};
use crate::config::visible::{Reader, visible_to};
use crate::config::{tools_copies, urls};
use crate::control_files::{ControlFiles, protect};
use crate::copies;
use crate::state::journal::Journal;
use crate::state::quarantine::{ChangeKind, SetAside};
use crate::state::tree::Tree;
use crate::tools::checkouts_in;

/// Where a tool keeps its own `FETCH_HEAD`.
const TOOLS_FETCHES: &str = "/.airlock/fetched";

/// Where a tool has its copies of the host's configs.
const TOOLS_CONFIGS: &str = "/.airlock/git-configs";

/// Where a sandbox without mounts finds its private hooks and settings.
const PRIVATE_SETTINGS: &str = "/.airlock/git/private";

/// What one tree contributes to the sandboxes of one session.
pub(crate) struct Mounts<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) spec: &'a GuardSpec,
    pub(crate) control: &'a ControlFiles,
    pub(crate) journal: &'a Journal,
    pub(crate) set_aside: &'a [SetAside],
    pub(crate) copied: &'a [PathBuf],
    pub(crate) session: &'a PrivateDir,
    /// The tree's index, which keeps its files under `/.airlock` apart from other trees'.
    pub(crate) number: usize,
}

impl Mounts<'_> {
    /// Masks the passwords in reflogs. Without mounts, it refuses a config that has a credential.
    pub(crate) fn mask_or_refuse_credentials(&self) -> Result<(), Refusal> {
        let repositories = self.repositories();
        for repository in &repositories {
            self.tree.add_notices(&redaction::mask_reflogs(repository)?)?;
        }
        if self.spec.backend.has_mounts() {
            return Ok(());
        }
        self.redactions(&repositories).refuse_credentials(self.spec.backend.on_this_host())
    }

    /// Gives the agent its private copies of tools' directories, hooks, configs and `FETCH_HEAD`.
    pub(crate) fn add_to_agent(
        &self,
        policy: &mut Policy,
        env: &mut Environment,
        configs: &mut PrivateConfigs<'_>,
    ) -> Result<(), Refusal> {
        if self.spec.can_protect() {
            for hooks in
                self.control.hook_directories.iter().filter(|hooks| !self.copied.contains(hooks))
            {
                protect(policy, hooks);
            }
        }
        self.mask_or_refuse_credentials()?;
        if !self.spec.backend.has_mounts() {
            return self.add_settings_by_variable(policy, env);
        }
        let mut redactions = self.redactions(&self.repositories());
        redactions.retain(|path| !(self.is_own_config(path) && self.spec.gets_private_copy(path)));
        let grants = real_grants(policy);
        redactions.add_to(policy, Reader::Agent, |path| is_beneath_one(path, &grants));
        self.add_copies(policy, self.copied.iter());

        let inside = PathBuf::from(format!("/.airlock/git/{}", self.number));
        for path in self.control.configs.iter().filter(|path| self.spec.gets_private_copy(path)) {
            let Some(host) = Config::read(path) else {
                debug!(?path, "hiding a git config that cannot be read");
                policy.hide(path);
                continue;
            };
            let is_private = |record: &&SetAside| {
                record.kind == ChangeKind::GitSettings && record.path.0 == *path
            };
            let private: Vec<&SetAside> = self.set_aside.iter().filter(is_private).collect();
            debug!(?path, "the agent gets a private copy of a git config");
            policy.link(path, inside.join(configs.add_copy(path, &host, &private)?));
        }
        for (index, path) in self.fetch_heads().enumerate() {
            let name = format!("FETCH_HEAD-{index}");
            let listed = git_repo::read_file(path).unwrap_or_default();
            self.session.create_child(COPIES)?.write_new(&name, &urls::masked(&listed))?;
            policy.link(path, inside.join(name));
        }
        if let Some(copies) = self.session.child(COPIES)? {
            policy.substitute(inside, copies.path());
        }
        Ok(())
    }

    /// A tool or an MCP server shares the agent's copies, except that it has the host's git hooks,
    /// and the host's git config without its credentials.
    pub(crate) fn add_to_tool(&self, policy: &mut Policy) {
        let writable_grants: Vec<PathBuf> =
            policy.places().map(real_path).filter(|place| self.spec.can_write(place)).collect();
        let is_visible = |path: &Path| {
            writable_grants.iter().any(|grant| path.starts_with(grant) || grant.starts_with(path))
        };
        let is_gits_own = |path: &&PathBuf| {
            self.control
                .repositories
                .iter()
                .any(|repository| **path == repository.common.join("hooks"))
        };
        self.add_copies(
            policy,
            self.copied.iter().filter(|path| !is_gits_own(path) && is_visible(path)),
        );
        for hooks in self.copied.iter().filter(is_gits_own) {
            protect(policy, hooks);
        }
        if !self.spec.backend.has_mounts() {
            return;
        }
        let grants = real_grants(policy);
        let mut redactions = self.redactions(&self.repositories());
        redactions.retain(|path| !self.is_own_config(path));
        redactions.add_to(policy, Reader::Tool, |path| is_beneath_one(path, &grants));
        for (index, path) in self.control.configs.iter().enumerate() {
            if is_beneath_one(path, &grants) && !self.is_hidden(path) {
                self.add_tools_config(policy, path, index);
            }
        }
        for (index, path) in self.fetch_heads().enumerate() {
            if is_beneath_one(path, &grants) {
                let own = Path::new(TOOLS_FETCHES).join(format!("{}-{index}", self.number));
                policy.temporary(TOOLS_FETCHES).link(path, own);
            }
        }
    }

    /// Each launch of the tool has the copy as it is then, and so follows the host's changes.
    fn add_tools_config(&self, policy: &mut Policy, path: &Path, index: usize) {
        let Some(host) = Config::read(path) else {
            policy.hide(path);
            return;
        };
        let copy = match tools_copies::create(self.session, path, &host) {
            Ok(copy) => copy,
            Err(refusal) => {
                // A fixed copy needs no room on the disk. It only misses the host's later changes.
                debug!(?path, cause = refusal.cause(), "a tool gets a fixed copy of a git config");
                policy.file(path, visible_to(Reader::Tool, &host).render());
                return;
            }
        };
        // Unlike an alias, a link is put back when the host replaces the file beneath it.
        let inside = Path::new(TOOLS_CONFIGS).join(format!("{}-{index}", self.number));
        policy.temporary(TOOLS_CONFIGS).alias(&inside, copy).link(path, &inside);
    }

    /// The tree's own repository and its submodules, and each other that the survey found in it.
    fn repositories(&self) -> Vec<Repository> {
        let mut repositories = self.control.repositories.clone();
        for found in &self.journal.repositories {
            if !repositories.iter().any(|known| known.common == found.common.0) {
                repositories
                    .extend(Repository::with_submodules(&found.common.0, &found.work_tree.0));
            }
        }
        repositories.retain(|repository| self.spec.can_write(&repository.common));
        repositories
    }

    /// The files of `repositories` that have something to withhold.
    fn redactions(&self, repositories: &[Repository]) -> Redactions {
        let mut redactions = Redactions::default();
        for repository in repositories {
            redactions.add_repository(repository);
        }
        for path in &self.control.included {
            redactions.add_config(path, &self.control.root, 0);
        }
        redactions.retain(|path| self.spec.can_write(path) && !self.is_hidden(path));
        // The guard of a repository in another grant redacts its own files.
        redactions.retain(|path| {
            let is_in_repository = self
                .control
                .repositories
                .iter()
                .any(|repository| path.starts_with(&repository.common));
            path.starts_with(&self.control.root)
                || is_in_repository
                || self.control.included.contains(path)
        });
        redactions
    }

    fn is_own_config(&self, path: &Path) -> bool {
        self.control.configs.iter().any(|config| config == path)
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.journal.hidden.iter().any(|hidden| path.starts_with(&hidden.0))
    }

    /// Mounts the private copy of each of `directories` in its place.
    fn add_copies<'p>(&self, policy: &mut Policy, directories: impl Iterator<Item = &'p PathBuf>) {
        for directory in directories {
            let location = copies::location(self.tree.data.path(), &self.control.root, directory);
            let is_in_both = |name: &&str| {
                [directory, &location].iter().all(|side| {
                    side.join(name).symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
                })
            };
            debug!(?directory, "mounting a private copy");
            policy.private_copy(directory, &location, checkouts_in(directory).filter(is_in_both));
        }
    }

    fn fetch_heads(&self) -> impl Iterator<Item = &PathBuf> {
        self.control.fetch_heads.iter().filter(|path| {
            self.spec.backend.has_mounts()
                && self.journal.protected.contains_key(&***path)
                && path.is_file()
        })
    }

    /// Without mounts, gives the agent its private hooks and settings through `GIT_CONFIG_*`.
    fn add_settings_by_variable(
        &self,
        policy: &mut Policy,
        env: &mut Environment,
    ) -> Result<(), Refusal> {
        let is_private =
            |record: &SetAside| matches!(record.kind, ChangeKind::Hook | ChangeKind::GitSettings);
        if self.control.root != self.spec.root || !self.set_aside.iter().any(is_private) {
            return Ok(());
        }
        let directory = self.session.create_child("private")?;
        let written =
            write_settings_without_mounts(self.control, self.journal, self.set_aside, &directory)?;
        let Some(git_directory) = written else { return Ok(()) };
        policy.substitute(PRIVATE_SETTINGS, directory.path());

        let mut key = String::from("includeIf.gitdir:");
        for character in git_directory.to_string_lossy().chars() {
            // Git reads the path in `includeIf.gitdir` as a glob, so its wildcards are escaped.
            if "*?[\\".contains(character) {
                key.push('\\');
            }
            key.push(character);
        }
        key += ".path";
        let count =
            env.get("GIT_CONFIG_COUNT").and_then(|count| count.to_str()?.parse::<u16>().ok());
        let index = u32::from(count.unwrap_or(0));
        env.set(format!("GIT_CONFIG_KEY_{index}"), key);
        env.set(
            format!("GIT_CONFIG_VALUE_{index}"),
            Path::new(PRIVATE_SETTINGS).join(PRIVATE_CONFIG),
        );
        env.set("GIT_CONFIG_COUNT", (index + 1).to_string());
        Ok(())
    }
}

fn is_beneath_one(path: &Path, directories: &[PathBuf]) -> bool {
    directories.iter().any(|directory| path.starts_with(directory))
}

/// The real paths at which `policy` shows the host's own files.
fn real_grants(policy: &Policy) -> Vec<PathBuf> {
    policy.host_paths().map(real_path).collect()
}
