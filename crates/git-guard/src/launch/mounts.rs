//! Adds one tree's private copies to the policies of a session's sandboxes.

use std::path::{Path, PathBuf};

use confine::Policy;
use git_repo::{Config, Repository};
use records::{Environment, Refusal};
use store::{PrivateDir, real_path};

use super::private_state::{PRIVATE_CONFIG, write_settings_without_mounts};
use crate::GuardSpec;
use crate::config::covers::{self, Covers};
use crate::config::private::{COPIES, PrivateConfigs};
use crate::config::visible::{Reader, visible_to};
use crate::config::{tools_copies, urls};
use crate::control_files::ControlFiles;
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

pub(crate) struct Mounts<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) spec: &'a GuardSpec,
    pub(crate) control: &'a ControlFiles,
    pub(crate) journal: &'a Journal,
    pub(crate) set_aside: &'a [SetAside],
    pub(crate) copied: &'a [PathBuf],
    pub(crate) session: &'a PrivateDir,
    /// Tells this tree's files under `/.airlock` from another's.
    pub(crate) number: usize,
}

impl Mounts<'_> {
    /// Masks the passwords in reflogs. Without mounts, it refuses a config that has a credential.
    pub(crate) fn secure_what_has_no_cover(&self) -> Result<(), Refusal> {
        let repositories = self.repositories();
        for repository in &repositories {
            self.tree.add_notices(&covers::mask_reflogs(repository)?)?;
        }
        if self.spec.backend.has_mounts() {
            return Ok(());
        }
        self.covers(&repositories).refuse_credentials(self.spec.backend.on_this_host())
    }

    pub(crate) fn add_to_agent(
        &self,
        policy: &mut Policy,
        env: &mut Environment,
        configs: &mut PrivateConfigs<'_>,
    ) -> Result<(), Refusal> {
        if self.spec.can_protect() {
            for hooks in self.control.hook_directories.iter().filter(|it| !self.copied.contains(it))
            {
                policy.protect(hooks);
            }
        }
        self.secure_what_has_no_cover()?;
        if !self.spec.backend.has_mounts() {
            return self.add_settings_by_variable(policy, env);
        }
        let mut covers = self.covers(&self.repositories());
        covers.retain(|path| !(self.is_own_config(path) && gets_copy(path, self.spec)));
        let grants = self.grants_of(policy);
        covers.add_to(policy, Reader::Agent, |path| is_beneath_one(path, &grants));
        self.add_copies(policy, self.copied.iter());

        let inside = PathBuf::from(format!("/.airlock/git/{}", self.number));
        for path in self.control.configs.iter().filter(|path| gets_copy(path, self.spec)) {
            let Some(host) = Config::read(path) else {
                policy.hide(path);
                continue;
            };
            let is_private = |record: &&SetAside| {
                record.kind == ChangeKind::GitSettings && record.path.0 == *path
            };
            let private: Vec<&SetAside> = self.set_aside.iter().filter(is_private).collect();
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
            policy.places().map(real_path).filter(|it| self.spec.can_write(it)).collect();
        let is_in_sight = |path: &Path| {
            writable_grants.iter().any(|it| path.starts_with(it) || it.starts_with(path))
        };
        let is_gits_own = |path: &&PathBuf| {
            self.control.repositories.iter().any(|it| **path == it.common.join("hooks"))
        };
        self.add_copies(
            policy,
            self.copied.iter().filter(|path| !is_gits_own(path) && is_in_sight(path)),
        );
        for hooks in self.copied.iter().filter(is_gits_own) {
            policy.protect(hooks);
        }
        if !self.spec.backend.has_mounts() {
            return;
        }
        let grants = self.grants_of(policy);
        let mut covers = self.covers(&self.repositories());
        covers.retain(|path| !self.is_own_config(path));
        covers.add_to(policy, Reader::Tool, |path| is_beneath_one(path, &grants));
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
        let Ok(copy) = tools_copies::create(self.session, path, &host) else {
            // This needs no room on the disk, and only fails to follow the host.
            policy.file(path, visible_to(Reader::Tool, &host).render());
            return;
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
    fn covers(&self, repositories: &[Repository]) -> Covers {
        let mut covers = Covers::default();
        for repository in repositories {
            covers.add_repository(repository);
        }
        for path in &self.control.included {
            covers.add_config(path, &self.control.top, 0);
        }
        covers.retain(|path| self.spec.can_write(path) && !self.is_hidden(path));
        // The guard of a repository in another grant covers its own files.
        covers.retain(|path| {
            let is_in_repository =
                self.control.repositories.iter().any(|it| path.starts_with(&it.common));
            path.starts_with(&self.control.top)
                || is_in_repository
                || self.control.included.contains(path)
        });
        covers
    }

    fn is_own_config(&self, path: &Path) -> bool {
        self.control.configs.iter().any(|config| config == path)
    }

    fn is_hidden(&self, path: &Path) -> bool {
        self.journal.hidden.iter().any(|hidden| path.starts_with(&hidden.0))
    }

    /// The real paths at which `policy` shows the host's own files.
    fn grants_of(&self, policy: &Policy) -> Vec<PathBuf> {
        let mut own = vec![Path::new("/tmp"), Path::new("/var/tmp")];
        // A sandbox's own home moves away when a grant shows the host's.
        if !policy.places().any(|place| place == Path::new("/.airlock/home")) {
            own.push(&self.spec.host.app_dirs.home);
        }
        let own: Vec<PathBuf> = own.into_iter().map(real_path).collect();
        let mut grants: Vec<PathBuf> = policy.places().map(real_path).collect();
        grants.retain(|place| !own.contains(place));
        grants
    }

    fn add_copies<'p>(&self, policy: &mut Policy, directories: impl Iterator<Item = &'p PathBuf>) {
        for directory in directories {
            let location = copies::location(self.tree.data.path(), &self.control.top, directory);
            let is_in_both = |name: &&str| {
                [directory, &location]
                    .iter()
                    .all(|it| it.join(name).symlink_metadata().is_ok_and(|it| it.is_dir()))
            };
            policy.private_copy(directory, &location, checkouts_in(directory).filter(is_in_both));
        }
    }

    fn fetch_heads(&self) -> impl Iterator<Item = &PathBuf> {
        self.control.fetch_heads.iter().filter(|path| {
            self.spec.backend.has_mounts()
                && self.journal.covered.contains_key(&***path)
                && path.is_file()
        })
    }

    fn add_settings_by_variable(
        &self,
        policy: &mut Policy,
        env: &mut Environment,
    ) -> Result<(), Refusal> {
        let is_private =
            |record: &SetAside| matches!(record.kind, ChangeKind::Hook | ChangeKind::GitSettings);
        if self.control.top != self.spec.root || !self.set_aside.iter().any(is_private) {
            return Ok(());
        }
        let directory = self.session.create_child("private")?;
        let written =
            write_settings_without_mounts(self.control, self.journal, self.set_aside, &directory)?;
        let Some(git_directory) = written else { return Ok(()) };
        policy.substitute(PRIVATE_SETTINGS, directory.path());

        let mut key = String::from("includeIf.gitdir:");
        for character in git_directory.to_string_lossy().chars() {
            // The path is a pattern there.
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

/// A config that the user's own `hide` or `protect` names, or that only a tool may write, gets none.
pub(crate) fn gets_copy(config: &Path, spec: &GuardSpec) -> bool {
    spec.backend.has_mounts()
        && spec.agent_grants.iter().any(|grant| config.starts_with(grant))
        && !spec.off_limits.iter().any(|pattern| pattern.compile().covers(config))
}
