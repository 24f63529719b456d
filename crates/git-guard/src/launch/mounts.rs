//! Adds one tree's private copies to the policies of a session's sandboxes.

use std::path::{Path, PathBuf};

use confine::Policy;
use git_repo::Config;
use records::{Environment, Refusal};
use store::{PrivateDir, real_path};

use super::private_state::{PRIVATE_CONFIG, write_settings_without_mounts};
use crate::GuardSpec;
use crate::config::private::{COPIES, PrivateConfigs};
use crate::config::rules::without_credentials;
use crate::control_files::ControlFiles;
use crate::copies;
use crate::state::journal::Journal;
use crate::state::quarantine::{ChangeKind, SetAside};
use crate::state::tree::Tree;
use crate::tools::checkouts_in;

/// Where a tool keeps its own `FETCH_HEAD`.
const TOOLS_FETCHES: &str = "/.airlock/fetched";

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
        if !self.spec.backend.has_mounts() {
            return self.add_settings_by_variable(policy, env);
        }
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
        for path in self.control.included.iter().filter(|path| gets_copy(path, self.spec)) {
            let config = Config::read(path).unwrap_or_default();
            let visible = without_credentials(&config);
            if visible != config {
                policy.file(path, visible.render());
            }
        }
        for (index, path) in self.fetch_heads().enumerate() {
            let name = format!("FETCH_HEAD-{index}");
            let listed = git_repo::read_file(path).unwrap_or_default();
            self.session.create_child(COPIES)?.write_new(&name, &listed)?;
            policy.link(path, inside.join(name));
        }
        if let Some(copies) = self.session.child(COPIES)? {
            policy.substitute(inside, copies.path());
        }
        Ok(())
    }

    /// A tool or an MCP server shares the agent's copies, except that it has the host's git hooks.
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
        for (index, path) in self.fetch_heads().enumerate() {
            if writable_grants.iter().any(|grant| path.starts_with(grant)) {
                let own = Path::new(TOOLS_FETCHES).join(format!("{}-{index}", self.number));
                policy.temporary(TOOLS_FETCHES).link(path, own);
            }
        }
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

/// A config that the user's own `hide` or `protect` names, or that only a tool may write, gets none.
pub(crate) fn gets_copy(config: &Path, spec: &GuardSpec) -> bool {
    spec.backend.has_mounts()
        && spec.agent_grants.iter().any(|grant| config.starts_with(grant))
        && !spec.off_limits.iter().any(|pattern| pattern.compile().covers(config))
}
