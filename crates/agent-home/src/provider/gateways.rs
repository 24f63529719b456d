//! The variables and settings that point an agent at a gateway, in place of its vendor's API.

use config_layers::VarName;
use records::Refusal;

use super::endpoint::Endpoint;
use super::refusals::{credential_in_url, unsupported};
use super::sandbox_view::SandboxView;
use super::setup::ProviderSetup;
use super::variables::{Source, Variable};
use crate::allowlist::is_bare_address;

/// The ways in which an agent can be given the key for a gateway.
struct KeySources<'a> {
    /// The variables that can hold it.
    variables: Vec<&'a str>,
    /// The setting that names a command which prints it.
    helper: Option<&'a str>,
}

impl ProviderSetup<'_> {
    /// Refuses unless each gateway that the user has set up can be reached from the sandbox, and
    /// gets the key that it gets on the host. Returns whether there is one.
    pub(super) fn check_gateways(&self, sandbox: &SandboxView<'_>) -> Result<bool, Refusal> {
        let mut has_gateway = false;
        for gateway in &self.profile.provider.gateways {
            let url_variable = gateway.variable.as_ref().map(VarName::as_str);
            let is_users_choice = url_variable.is_some_and(|name| sandbox.is_set_by_user(name));
            let keys = KeySources {
                variables: gateway.keys.iter().map(VarName::as_str).collect(),
                helper: gateway.helper.as_deref(),
            };

            // The shell's value comes along even where a file outranks it, so it is checked too.
            if !is_users_choice
                && let Some(name) = url_variable
                && let Some(url) = sandbox.env.get(name)
                && !is_bare_address(&url.to_string_lossy())
            {
                return Err(credential_in_url(name));
            }

            let setting = gateway.setting.as_deref().and_then(|key| self.setting(key));
            let url = setting.or_else(|| self.url_in_variable(url_variable?, sandbox));
            let Some(url) = url else { continue };
            // The project's own key goes with the project's own gateway.
            if self.project_supplies(&keys) {
                continue;
            }

            let endpoint = if is_users_choice {
                Endpoint::parse_allowing_credentials(&url.to_string(), &url.value)?
            } else {
                Endpoint::parse(&url.to_string(), &url.value)?
            };
            if url.source == Source::Dotenv {
                let remedy = format!("Export {} in the shell that starts Airlock.", url.name);
                return Err(unsupported(format!("{url} does not come along"), remedy));
            }
            let is_vendors_own = self.profile.hosts().any(|host| endpoint.is_covered_by(host));
            if is_vendors_own {
                continue;
            }

            tracing::debug!(%endpoint, named_by = url.name, "the agent uses a gateway");
            has_gateway = true;
            self.check_key_is_not_lost(&endpoint, &url, &keys, sandbox)?;
            let stand_in = keys.variables.iter().copied().find(|key| sandbox.has_stand_in(key));
            endpoint.check_reachable(sandbox, stand_in)?;
            for key in &keys.variables {
                endpoint.check_route(key, sandbox)?;
            }
        }
        Ok(has_gateway)
    }

    /// Whether the key comes from the project's own settings, which the agent reads inside too.
    fn project_supplies(&self, keys: &KeySources<'_>) -> bool {
        let mut variables = keys.variables.iter().filter_map(|name| self.variables.get(name));
        variables.any(|key| key.source.is_seen_inside())
            || keys.helper.is_some_and(|helper| self.variables.project_has_setting(helper))
    }

    /// Refuses if the gateway gets a key on the host, and would get another or the login inside.
    fn check_key_is_not_lost(
        &self,
        endpoint: &Endpoint,
        url: &Variable,
        keys: &KeySources<'_>,
        sandbox: &SandboxView<'_>,
    ) -> Result<(), Refusal> {
        let refuse = |lost: &Variable, key_variable: &str| {
            let cause = format!(
                "{lost} gives the key for {endpoint}, and does not come along, so the agent could \
                 send your login there"
            );
            let mut remedy = endpoint.how_to_supply(key_variable);
            if url.name.ends_with("_URL") && !endpoint.is_local() {
                remedy += &format!(
                    " Or export both {} and {key_variable}, and allow that host.",
                    url.name
                );
            }
            Err(unsupported(cause, remedy))
        };
        let has_key_inside = keys.variables.iter().any(|name| sandbox.has(name));
        let has_users_key_inside =
            keys.variables.iter().any(|name| sandbox.has(name) && sandbox.is_set_by_user(name));

        for name in &keys.variables {
            let Some(key) = self.variables.get(name) else { continue };
            // A profile takes keys only from the shell. So where a file gives the key, the one
            // inside is another, unless the user has chosen it.
            let is_replaced = key.source != Source::Shell && !has_users_key_inside;
            if !has_key_inside || is_replaced {
                return refuse(&key, &key.name);
            }
        }
        if !has_key_inside
            && let Some(helper) = keys.helper.and_then(|key| self.setting(key))
            && let Some(name) = keys.variables.first()
        {
            return refuse(&helper, name);
        }
        Ok(())
    }

    /// The value of a gateway's variable: the one that `[agent.env]` gives it, or else the host's.
    /// The project's own settings outrank both.
    fn url_in_variable(&self, name: &str, sandbox: &SandboxView<'_>) -> Option<Variable> {
        let on_host = self.variables.get(name);
        let is_in_config = sandbox.config.agent.env.keys().any(|key| key.as_str() == name);
        if !is_in_config || on_host.as_ref().is_some_and(|url| url.source.is_seen_inside()) {
            return on_host;
        }
        let value = sandbox.env.non_empty(name)?.to_string_lossy().into_owned();
        Some(Variable::in_shell(name, value))
    }
}
