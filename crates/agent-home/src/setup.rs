//! How the user has set an agent up on the host, read once for a launch.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;

use config_layers::{AgentNeeds, Profile};
use project::ApprovedProject;
use records::{HostPattern, Refusal, escape};

use crate::host::HostHome;
use crate::login::LoginPlan;
use crate::provider::{self, ProviderPlan};
use crate::rules::{self, RuleFile};
use crate::servers::{self, BroughtServer, ServerPlan};
use crate::settings::{self, HostSettings, NamedKind};
use crate::variables::Variables;

/// An agent's set-up on the host, with all that may hold a secret taken out.
#[derive(Debug)]
pub struct AgentSetup {
    pub(crate) host: HostHome,
    pub(crate) profile: Profile,
    /// The user's own arguments to the agent.
    pub(crate) args: Vec<OsString>,
    pub(crate) settings: Vec<HostSettings>,
    pub(crate) rules: Vec<RuleFile>,
    pub(crate) login: LoginPlan,
    /// The directories of the plugins that the settings name.
    pub(crate) named_plugins: Vec<PathBuf>,
    /// The real paths of those, and of the plugins in the profile's own places.
    pub(crate) plugins: Vec<PathBuf>,
    /// What the sandbox gets in place of a plugin's file, by its real path.
    pub(crate) replaced_files: BTreeMap<PathBuf, Vec<u8>>,
    /// What stays outside, and is named once.
    pub(crate) notices: BTreeSet<String>,
}

/// What the rest of a session must supply, so that the agent works as it does on the host.
#[derive(Debug)]
pub struct SessionNeeds {
    /// What to add to the config.
    pub config: AgentNeeds,
    /// The MCP servers to run.
    pub servers: Vec<BroughtServer>,
    /// What the user should know at each launch, escaped.
    pub warnings: Vec<String>,
}

impl AgentSetup {
    /// Reads the set-up for `profile`, given the user's own arguments to the agent. Refuses if the
    /// agent would then miss a guard, or send its requests elsewhere.
    pub fn read(
        project: &ApprovedProject,
        profile: Profile,
        args: Vec<OsString>,
    ) -> Result<(Self, SessionNeeds), Refusal> {
        let _span = tracing::debug_span!("read the agent's set-up").entered();
        let host = HostHome::of(project, &profile);
        let mut settings = settings::read_all(&host, &profile, &args);
        let mut notices = BTreeSet::new();
        for file in &settings {
            notices.extend(file.check_hooks(&profile, &host)?);
        }
        settings::check_may_write(&settings, &profile, &args)?;
        let rules = rules::read_all(&host, &profile, &mut notices)?;

        let variables = Variables::read(&profile, &host, &settings);
        drop_variables_set_by_session(&mut settings, project, &profile);
        let providers = provider::Planner {
            project,
            profile: &profile,
            host: &host,
            settings: &mut settings,
            args: &args,
            variables: &variables,
            plan: ProviderPlan::default(),
        };
        let ProviderPlan { mut needs, notices: of_provider, warnings, login_gateways, .. } =
            providers.plan()?;
        notices.extend(of_provider);
        let login = LoginPlan::new(project, &profile, &args, &login_gateways)?;
        settings::add_restrictions(&mut settings, &profile, &host, &mut needs);
        needs.login_hosts = login.hosts();

        let named_plugins = named_plugins(&settings, &profile, &host, &variables);
        let plan = ServerPlan::default();
        let mut planner = servers::Planner {
            project,
            profile: &profile,
            host: &host,
            variables: &variables,
            plan,
        };
        for file in &mut settings {
            planner.bring_from_settings(file);
        }
        let plugins = all_plugins(&profile, &named_plugins, &host);
        for plugin in &plugins {
            planner.bring_from_plugin(plugin);
        }
        let ServerPlan { servers, secrets, replaced_files, notices: of_servers } = planner.plan;
        notices.extend(of_servers);
        needs.servers = servers.iter().map(|server| server.name.clone()).collect();
        needs.server_secrets = secrets;

        let warnings = warnings.iter().map(|warning| escape(warning)).collect();
        let setup = Self {
            host,
            profile,
            args,
            settings,
            rules,
            login,
            named_plugins,
            plugins,
            replaced_files,
            notices,
        };
        Ok((setup, SessionNeeds { config: needs, servers, warnings }))
    }

    /// The agent's profile.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The hosts that the agent tries unasked, and does without.
    pub(crate) fn expected_hosts(&self) -> Vec<HostPattern> {
        let mut hosts: Vec<HostPattern> = self.profile.expected_hosts().cloned().collect();
        for file in &self.settings {
            for setting in file.keys.set.iter().filter(|setting| file.is_exempt_from(setting)) {
                hosts.extend(setting.hosts_expected_without().cloned());
            }
        }
        hosts
    }
}

/// Takes out of the settings the variables that the config or the profile sets.
fn drop_variables_set_by_session(
    settings: &mut [HostSettings],
    project: &ApprovedProject,
    profile: &Profile,
) {
    let Some(variables_key) = &profile.provider.variables_key else { return };
    for file in settings {
        for name in project.config().agent.env.keys().chain(profile.env.keys()) {
            file.drop_variable(variables_key, name.as_str());
        }
    }
}

/// The plugins' directories that `settings` name, and may. Those that are turned off are left out.
fn named_plugins(
    settings: &[HostSettings],
    profile: &Profile,
    host: &HostHome,
    variables: &Variables,
) -> Vec<PathBuf> {
    let is_off = |key: &[String]| {
        let Some(table) = &profile.plugins.enabled_by else { return false };
        let switches = settings.iter().filter_map(|file| file.whole.get(table));
        let mut values = switches.flat_map(|it| key.iter().filter_map(|name| it.get(name)));
        values.any(|value| value == false) && !variables.project_has_setting(table)
    };

    let mut plugins = Vec::new();
    for file in settings {
        for named in file.filtered.named.iter().filter(|named| named.kind == NamedKind::Plugin) {
            if let Some(path) = host.absolute(&named.text)
                && host.resolve(&path).is_some_and(|real| file.author.may_name(&real))
                && !is_off(&named.key)
                && !plugins.contains(&path)
            {
                plugins.push(path);
            }
        }
    }
    plugins
}

/// The real paths of the plugins in the places that `profile` lists, and of the `named` ones.
fn all_plugins(profile: &Profile, named: &[PathBuf], host: &HostHome) -> Vec<PathBuf> {
    let listed = profile.plugins.paths.iter().flat_map(|pattern| host.find(pattern));
    let all = listed.map(|usual| host.locate(&usual)).chain(named.iter().cloned());
    all.filter_map(|plugin| host.resolve(&plugin)).collect()
}
