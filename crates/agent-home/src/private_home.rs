//! One session's private home, from before its sandbox is built until its command has ended.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use confine::Policy;
use package_settings::UserSettings;
use project::ApprovedProject;
use records::{Code, Environment, HostPattern, Refusal, escape};
use store::{HostileDir, Lock, ProjectState, real_path};

use crate::briefing::Briefing;
use crate::directories::Directories;
use crate::git::{self, GitFiles};
use crate::home_record::HomeRecords;
use crate::layout;
use crate::login::{LoginKeeper, SessionLogin};
use crate::placed::HomeUse;
use crate::settings::SeedContext;
use crate::setup::AgentSetup;
use crate::shown::{self, SandboxFiles, Shown};
use crate::stored::{RecordStore, Records};
use crate::tools::{ToolRecord, ToolSetup};

/// How many different notices from the end of a session are remembered as given.
const MAX_REMEMBERED: usize = 256;

/// The directory that a session's sandbox has for `$HOME`. It lasts from one session to the next,
/// and belongs to one agent in one project.
#[derive(Debug)]
pub struct PrivateHome {
    directories: Directories,
    setup: AgentSetup,
    records: RecordStore,
    login: SessionLogin,
    shown: Shown,
    tools: ToolSetup,
    /// The value of `HOME` in the sandbox.
    path_inside: PathBuf,
    briefing: Briefing,
    /// Says to other sessions that this one has mounts in the home.
    in_use: Option<Lock>,
}

impl PrivateHome {
    /// Opens or creates the home of the agent that `setup` is for.
    pub fn open(
        project: &ApprovedProject,
        setup: AgentSetup,
        briefing: Briefing,
    ) -> Result<Self, Refusal> {
        let _span = tracing::debug_span!("open private home").entered();
        let app_dirs = &project.host().app_dirs;
        let project_state = ProjectState::locate(app_dirs, &project.bases().root)?;
        let directories =
            Directories::open(project, project_state.data_directory()?, &setup.profile)?;
        tracing::debug!(path = ?directories.home.path(), "opened the private home");
        let records = RecordStore::open(app_dirs, project_state.data_directory()?)?;
        Ok(Self {
            login: SessionLogin::open(&setup, &records)?,
            records,
            path_inside: real_path(directories.home.path()),
            shown: Shown::default(),
            tools: ToolSetup::default(),
            in_use: None,
            directories,
            setup,
            briefing,
        })
    }

    /// Where the directory is on the host.
    pub fn path(&self) -> &Path {
        self.directories.home.path()
    }

    /// The project's data directory, which holds all of its homes.
    pub fn project_data_dir(&self) -> &Path {
        self.directories.project_data.path()
    }

    /// The agent whose home it is, or `None` for the home of commands with no profile.
    pub fn agent(&self) -> Option<&str> {
        layout::agent_of(&self.setup.profile)
    }

    /// Mounts the caches that the project's homes share. The sandbox has its home at `home_inside`.
    /// Call it once `policy` has all its grants.
    pub fn add_caches(&self, policy: &mut Policy, home_inside: &Path) {
        self.directories.add_caches(policy, home_inside);
    }

    /// Lets `sandbox` read the agent's instructions, skills, hook scripts and plugins. `env` has its
    /// variables. Refuses the launch if a hook that guards against the agent would not work.
    pub fn show_files(
        &mut self,
        sandbox: SandboxFiles<'_, '_>,
        env: &Environment,
    ) -> Result<(), Refusal> {
        if sandbox.backend.has_mounts() {
            self.path_inside = sandbox.home.to_owned();
        }
        self.shown = shown::show_files(&self.setup, sandbox, env)?;
        Ok(())
    }

    /// Adds to what [`seed`](Self::seed) names once. The `notices` are not yet escaped.
    pub fn add_notices(&mut self, notices: Vec<String>) {
        self.setup.notices.extend(notices);
    }

    /// Read-only files that carry the user's git settings. `signing_keys` are the public SSH keys
    /// that may sign, each with the path of its file.
    pub fn git_files(
        &mut self,
        sandbox: &mut SandboxFiles<'_, '_>,
        signing_keys: &[(&Path, &str)],
    ) -> GitFiles {
        let (files, notices) = git::files(&self.setup.host, sandbox, signing_keys);
        self.add_tool_notices(notices);
        files
    }

    /// Has [`seed`](Self::seed) write the package managers' files, and sets their variables in `env`.
    pub fn add_packages(
        &mut self,
        settings: UserSettings,
        sandbox: &SandboxFiles<'_, '_>,
        env: &mut Environment,
    ) {
        self.tools.add_packages(settings, &self.setup.host, sandbox, env);
    }

    /// Like [`add_notices`](Self::add_notices), for what concerns any command, and not only an agent.
    pub fn add_tool_notices(&mut self, notices: impl IntoIterator<Item = String>) {
        self.tools.notices.extend(notices);
    }

    /// A directory that this project's sandboxes may use for a cache which lies outside the home.
    pub fn cache_outside(&self, name: &str) -> Result<PathBuf, Refusal> {
        Ok(self.directories.project_data.hostile_child(name)?.path().to_owned())
    }

    /// Lets `change` edit files in the home, while no other session of the project does.
    pub fn edit_alone<T>(&self, change: impl FnOnce(&HostileDir) -> T) -> Result<T, Refusal> {
        let _lock = self.directories.project_data.create_child("editing")?.lock()?;
        Ok(change(&self.directories.home))
    }

    /// The value of `HOME` in the sandbox, once that runs.
    pub fn path_inside(&self) -> &Path {
        &self.path_inside
    }

    /// The hosts that the agent tries unasked, and does without.
    pub fn expected_hosts(&self) -> Vec<HostPattern> {
        self.setup.expected_hosts()
    }

    /// The ports on which the agent awaits the browser during a sign-in, if one is to be expected.
    pub fn callback_ports(&self, args: &[OsString]) -> &[u16] {
        let ports = &self.setup.profile.callback_ports;
        let expects_sign_in =
            || self.login.expects_sign_in(&self.setup.profile, &self.directories.home, args);
        if !ports.is_empty() && expects_sign_in() { ports } else { &[] }
    }

    /// Copies in the user's set-up and the shared login. Returns warnings, escaped.
    pub fn seed(&mut self) -> Result<Vec<String>, Refusal> {
        let _span = tracing::debug_span!("seed private home").entered();
        // Without this file, `git config --global` would try to write the read-only one instead.
        self.directories.home.create_empty(".gitconfig".as_ref());
        let Directories { project_data, home, .. } = &self.directories;
        let name = self.agent().unwrap_or(layout::PLAIN_HOME);
        let of_tools = ToolRecord::update(project_data, name, home, &self.tools)?;
        let mut warnings = self.seed_for_agent()?;
        warnings.extend(of_tools);
        Ok(warnings.iter().map(|warning| escape(warning)).collect())
    }

    fn seed_for_agent(&mut self) -> Result<Vec<String>, Refusal> {
        let Some(agent) = self.agent().map(str::to_owned) else { return Ok(Vec::new()) };

        let mut notices = self.setup.notices.clone();
        notices.extend(self.shown.notices.clone());
        let mut warnings = self.seed_files(&agent, &mut notices)?;
        // The login comes first, because the user's own settings outrank what is shared with it.
        warnings.extend(self.login.start(&self.setup, &self.directories.home, &self.records)?);
        warnings.extend(self.records.update(&self.setup.profile, |records| {
            let mut warnings = self.seed_settings(records);
            let reported = records.seeded.reported.entry(agent.into()).or_default();
            warnings.extend(notices.difference(reported).cloned());
            reported.clone_from(&notices);
            warnings
        })?);
        Ok(warnings)
    }

    /// What holds the login's real tokens for the proxy, if that has anything to do with them.
    pub fn login_keeper(&self) -> Option<Arc<LoginKeeper>> {
        self.login.keeper()
    }

    /// Does `work`, and meanwhile keeps the login in step with other sessions. Returns its result,
    /// and escaped warnings.
    pub fn while_syncing_login<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<String>) {
        self.login.while_syncing(&self.setup, &self.directories.home, &self.records, work)
    }

    /// Those of `notices` that no earlier session of this agent has given at its end, escaped.
    pub fn new_at_exit(&self, notices: BTreeSet<String>) -> Vec<String> {
        let mut new = Vec::from_iter(notices);
        if new.is_empty() {
            return new;
        }
        let profile = &self.setup.profile;
        let remembered = self.records.update(profile, |records| {
            let key = format!("{} at exit", profile.name);
            let reported = records.seeded.reported.entry(key.into()).or_default();
            new.retain(|notice| !reported.contains(notice));
            let room = MAX_REMEMBERED.saturating_sub(reported.len());
            reported.extend(new.iter().take(room).cloned());
        });
        if let Err(refusal) = remembered {
            new.push(refusal.cause());
        }
        new.iter().map(|notice| escape(notice)).collect()
    }

    /// Puts links, rules, the profile's own files and conversations in the home. Returns warnings,
    /// and adds to `notices` what is to be said only once.
    fn seed_files(
        &mut self,
        agent: &str,
        notices: &mut BTreeSet<String>,
    ) -> Result<Vec<String>, Refusal> {
        let home = &self.directories.home;
        let setup = &self.setup;
        let records = HomeRecords::lock(&self.directories.project_data, agent)?;
        let usage: HomeUse = records.usage()?;
        let mut record = records.read()?;

        let mut warnings = record.placed.update_links(home, &self.shown, usage);
        let written = record.placed.update_files(home, setup, &self.shown, &self.briefing);
        warnings.extend(written.map_err(|(path, error)| {
            let cause = format!("your rules in ~/{} cannot be copied: {error}", path.display());
            let remedy = format!("Remove what is in the way, in {:?}.", home.path());
            Refusal::new(Code::ProhibitionUnsupported, cause, remedy)
        })?);
        notices.extend(record.copied.update(
            &setup.host,
            home,
            &setup.profile.conversations,
            usage,
        ));
        self.in_use = Some(records.save(&record)?);
        Ok(warnings)
    }

    /// Copies the settings files. Returns warnings.
    fn seed_settings(&self, records: &mut Records) -> Vec<String> {
        let AgentSetup { host, profile, settings, .. } = &self.setup;
        let context = SeedContext {
            host,
            home: &self.directories.home,
            home_inside: &self.path_inside,
            briefing: &self.briefing,
        };
        let mut warnings = Vec::new();
        for file in settings {
            let seeded = records.seeded.settings.entry(file.path.clone()).or_default();
            if let Err(warning) = file.seed(file.allowlist(profile, host), context, seeded) {
                warnings.push(warning);
            }
            let reported = records.seeded.reported.entry(file.path.clone()).or_default();
            warnings.extend(file.new_notices(profile, reported));
        }
        warnings
    }
}
