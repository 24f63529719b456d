//! The providers that a settings file defines, such as Codex's `model_providers`.

mod choice;
mod credentials;

use config_layers::ProviderTable;
use records::{HostPattern, Refusal, Unlisted};

use super::endpoint::{Chooser, Endpoint};
use super::keys::Destination;
use super::planner::Planner;
use super::refusals::unsupported;
use crate::expansion::sole_variable;
use crate::settings::{get_at, split_key};
use crate::variables::Variable;

/// One provider of the table.
#[derive(Clone, Copy)]
struct Defined<'a> {
    table: &'a ProviderTable,
    name: &'a str,
    endpoint: &'a Endpoint,
}

impl Planner<'_> {
    /// Brings each provider that this launch may use.
    pub(super) fn bring_table(&mut self) -> Result<(), Refusal> {
        let Some(table) = &self.profile.provider.table else { return Ok(()) };
        let chosen = self.chosen_providers();
        for name in &chosen {
            self.bring_defined(table, name)?;
        }
        if !table.falls_back {
            return Ok(());
        }
        // Such an agent lets the user pick any other during a session, and works without them.
        for name in self.defined_providers().difference(&chosen) {
            if let Err(refusal) = self.bring_defined(table, name) {
                let text = refusal.into_text();
                self.plan.notices.insert(format!("{}. {}", text.cause, text.remedy));
            }
        }
        Ok(())
    }

    fn bring_defined(&mut self, table: &ProviderTable, name: &str) -> Result<(), Refusal> {
        let built_in = match table.built_in.get(name) {
            Some(url) => {
                Some(Endpoint::parse(&format!("the provider {name}"), url, Chooser::Profile)?)
            }
            None => None,
        };
        let endpoint = match (self.url_of(table, name)?, &built_in) {
            (Some(url), _) => self.endpoint_of(&url)?,
            (None, Some(built_in)) => built_in.clone(),
            (None, None) => return self.check_well_known(table, name),
        };
        if !self.is_vendors(&endpoint) || built_in.is_none() {
            self.open(&endpoint)?;
        } else {
            self.plan.needs.hosts.push(endpoint.pattern());
        }

        if let Some(switch) = &table.takes_login {
            let path = [table.key.clone(), name.to_owned(), switch.clone()];
            if self.files().any(|file| get_at(&file.whole, &path).is_some_and(|it| it == true)) {
                self.send_login_to(&endpoint);
            }
        }

        let defined = Defined { table, name, endpoint: &endpoint };
        self.bring_credentials(defined)?;
        // A built-in provider that has been given another address takes its usual keys there.
        if let Some(built_in) = built_in.filter(|built_in| built_in.pattern() != endpoint.pattern())
        {
            for key in &self.profile.keys {
                if key.hosts().any(|host| built_in.is_covered_by(host)) {
                    self.bring_key(key, Destination::Servers(std::slice::from_ref(&endpoint)))?;
                }
            }
        }
        self.check_nothing_is_lost(defined)
    }

    /// The URL that the settings give the provider `name`.
    fn url_of(&mut self, table: &ProviderTable, name: &str) -> Result<Option<Variable>, Refusal> {
        let path = [vec![table.key.clone(), name.to_owned()], split_key(&table.url)].concat();
        let named_by = format!("{}.{name}", table.key);
        let url = self.files().rev().find_map(|file| {
            let url = get_at(&file.whole, &path)?.as_str()?;
            Some(Variable::in_file(&named_by, url.to_owned(), &file.path, &file.author))
        });
        let Some(url) = url else { return Ok(None) };
        let Some(variable) = sole_variable(&url.value, &self.profile.expansions) else {
            return Ok(Some(url));
        };
        let Some(mut exported) = self.variable(variable) else {
            let cause = format!("{url} takes its URL from {variable}, which is not set");
            return Err(unsupported(cause, format!("Export {variable}.")));
        };
        self.bring_address(&exported);
        if url.source.is_projects() {
            exported.source = url.source;
        }
        Ok(Some(exported))
    }

    /// Refuses if the provider has a key that it cannot work without, and that stays outside.
    fn check_nothing_is_lost(&self, defined: Defined<'_>) -> Result<(), Refusal> {
        let Defined { table, name, endpoint } = defined;
        if self.has_users_route(endpoint) {
            return Ok(());
        }
        for file in self.files() {
            for key in &file.filtered.left_out {
                if let [table_key, provider, first, ..] = key.as_slice()
                    && *table_key == table.key
                    && provider == name
                    && table.needed.contains(first)
                {
                    let cause = format!(
                        "{} may hold a secret, and so stays outside, though the provider needs it",
                        file.describe_key(key)
                    );
                    let line = crate::notices::profile_line(self.profile, "bring", &key.join("."));
                    let remedy = format!(
                        "Add a route for {endpoint} that injects it. If it is no secret, {line}."
                    );
                    return Err(unsupported(cause, remedy));
                }
            }
        }
        Ok(())
    }

    /// Checks a provider whose address only the agent knows. If the agent cannot use it, it may fall
    /// back to another, so some allowed host must be named after it.
    fn check_well_known(&self, table: &ProviderTable, name: &str) -> Result<(), Refusal> {
        let egress = self.config().egress();
        let vendor = name.split('-').next().unwrap_or(name);
        let is_vendors = |host: &HostPattern| host.to_string().replace('.', "").contains(vendor);
        if !table.falls_back
            || egress.unlisted != Unlisted::Deny
            || egress.allow.iter().chain(&self.plan.gateways).any(is_vendors)
        {
            return Ok(());
        }
        Err(unsupported(
            format!(
                "{} is set to use the provider {name:?}, and no host of that is allowed",
                self.profile.name
            ),
            format!(
                "Add a route for its host that injects its key, with the key's variable as \
                 `placeholder_env`. If the host is not named after it, set `{}.{name}.{}` too.",
                table.key, table.url
            ),
        ))
    }
}
