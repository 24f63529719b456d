//! What the agent will find in its sandbox, as far as it matters to its provider.

use config_layers::{Config, EnvValue, Layer, Origin, VarName, stand_in_for};
use records::Environment;

/// The config and the environment that the agent's sandbox will have.
pub(super) struct SandboxView<'a> {
    pub(super) config: &'a Config,
    pub(super) env: &'a Environment,
}

impl SandboxView<'_> {
    /// Whether the agent will have a value for this variable, if only a stand-in.
    pub(super) fn has(&self, name: &str) -> bool {
        // A secret is put into the environment only later, once it has been fetched.
        let is_given_secret = self.config.agent.env.iter().any(|(variable, setting)| {
            variable.as_str() == name && matches!(setting.value, EnvValue::Secret(_))
        });
        is_given_secret || self.env.non_empty(name).is_some()
    }

    /// Whether this variable holds a stand-in, which a route replaces with the real key.
    pub(super) fn has_stand_in(&self, name: &str) -> bool {
        let Ok(variable) = VarName::try_from(name.to_owned()) else { return false };
        self.env.get(name).is_some_and(|value| *value == *stand_in_for(&variable))
    }

    /// Whether the user's own config or flags, and not the profile, say what becomes of this variable.
    pub(super) fn is_set_by_user(&self, name: &str) -> bool {
        let is_users = |variable: &VarName, origin: &Origin| {
            variable.as_str() == name && origin.layer() != Layer::Profile
        };
        let agent = &self.config.agent;
        let is_passed_through =
            agent.passthrough_env.iter().any(|passed| is_users(&passed.value, &passed.origin));
        let is_set =
            agent.env.iter().any(|(variable, setting)| is_users(variable, &setting.origin));
        let is_routed = self.config.network.routes.iter().any(|route| {
            let placeholder = route.value.placeholder_env.as_ref();
            placeholder.is_some_and(|variable| is_users(variable, &route.origin))
        });
        is_passed_through || is_set || is_routed
    }
}
