//! The places on the host from which an agent takes its provider, and the plan that is made from them.

use std::collections::BTreeSet;
use std::ffi::OsString;

use config_layers::{AgentNeeds, Config, EnvValue, Layer, Profile, VarName};
use project::ApprovedProject;
use records::HostPattern;

use crate::host::HostHome;
use crate::settings::{HostSettings, get_at, split_key};
use crate::variables::{Source, Variable, Variables};

/// Works out a [`ProviderPlan`].
pub(crate) struct Planner<'a> {
    pub(crate) project: &'a ApprovedProject,
    pub(crate) profile: &'a Profile,
    pub(crate) host: &'a HostHome,
    pub(crate) settings: &'a mut [HostSettings],
    /// The user's own arguments to the agent.
    pub(crate) args: &'a [OsString],
    pub(crate) variables: &'a Variables<'a>,
    pub(crate) plan: ProviderPlan,
}

/// What a session does so that the agent has its provider.
#[derive(Debug, Default)]
pub(crate) struct ProviderPlan {
    pub(crate) needs: AgentNeeds,
    /// The servers that the user has chosen in place of the vendor's.
    pub(crate) gateways: Vec<HostPattern>,
    /// Those of them to which the agent sends its login.
    pub(crate) login_gateways: Vec<HostPattern>,
    /// What stays outside, and is named once.
    pub(crate) notices: BTreeSet<String>,
    /// What the user is told at each launch.
    pub(crate) warnings: Vec<String>,
}

impl<'a> Planner<'a> {
    pub(super) fn config(&self) -> &'a Config {
        self.project.config()
    }

    /// The settings files that count in this launch. Later ones outrank earlier.
    pub(super) fn files(&self) -> impl DoubleEndedIterator<Item = &HostSettings> {
        self.settings.iter().filter(|file| file.is_in_use)
    }

    /// The text at `key`, from the last settings file in which that is not empty.
    pub(super) fn setting(&self, key: &str) -> Option<Variable> {
        let path = split_key(key);
        self.files().rev().find_map(|file| {
            let text = get_at(&file.whole, &path)?.as_str().filter(|text| !text.is_empty())?;
            Some(Variable::in_file(key, text.to_owned(), &file.path, &file.author))
        })
    }

    /// A variable as the agent is to have it: from `[agent.env]`, or else as it is on the host. The
    /// project's own settings outrank both. It is `None` if it is empty.
    pub(super) fn variable(&self, name: &str) -> Option<Variable> {
        let on_host = self.variables.get(name);
        let in_config = self.config().agent.env.iter().find(|(set, _)| set.as_str() == name);
        let is_in_project = on_host.as_ref().is_some_and(|it| it.source == Source::ProjectSettings);
        let Some((_, setting)) = in_config else { return on_host };
        if is_in_project {
            return on_host;
        }
        let source =
            if setting.origin.layer() == Layer::Repo { Source::Project } else { Source::User };
        match &setting.value {
            EnvValue::Text(text) if !text.is_empty() => {
                Some(Variable::new(name, text.clone(), source))
            }
            _ => None,
        }
    }

    /// Gives the agent a variable that has no secret in it.
    pub(super) fn set_variable(&mut self, name: &str, value: &str) {
        if let Ok(variable) = VarName::try_from(name.to_owned()) {
            tracing::debug!(name, "brought a variable of the agent's");
            self.plan.needs.variables.insert(variable, value.to_owned());
            self.mark_variable_handled(name);
        }
    }

    /// Notes that a variable which a settings file may set reaches the agent in another way.
    pub(super) fn mark_variable_handled(&mut self, name: &str) {
        if let Some(key) = &self.profile.provider.variables_key {
            for file in self.settings.iter_mut() {
                file.filtered.left_out.remove(&vec![key.clone(), name.to_owned()]);
            }
        }
    }

    /// Notes that a setting takes effect in another way, in whichever files have it.
    pub(super) fn mark_setting_handled(&mut self, key: &str) {
        for file in self.settings.iter_mut() {
            file.filtered.left_out.remove(&split_key(key));
        }
    }
}
