//! The headers that the user has an agent add to its requests. Those with a secret are routed.

use config_layers::{HeaderVariable, RoutedKey, SecretSource, SecretText, VarName, stand_in_for};
use records::{HostPattern, Refusal, is_made_of_words, is_secret_name, may_quote_secret};

use super::keys::{Destination, Header, label_for, routed};
use super::planner::Planner;
use super::refusals::unsupported;
use crate::variables::{Source, Variable};

/// A value that is made of words and no longer than this is taken for a name, such as a team's.
const MAX_NAME_LENGTH: usize = 16;

/// A shorter value is taken for a number or an abbreviation.
const MIN_SECRET_LENGTH: usize = 8;

impl Planner<'_> {
    pub(super) fn bring_headers(&mut self) -> Result<(), Refusal> {
        for HeaderVariable { variable, separator, .. } in &self.profile.provider.headers {
            let name = variable.as_str();
            let Some(list) = self.variables.get(name) else { continue };
            if self.config().decides_variable(name) || list.source == Source::ProjectSettings {
                continue;
            }
            let mut headers = Vec::new();
            for header in list.value.split(*separator).filter(|header| !header.trim().is_empty()) {
                headers.push(self.bring_header(header, &list)?);
            }
            self.set_variable(name, &headers.join(&separator.to_string()));
        }
        Ok(())
    }

    /// One `header` of the variable `list`, as the agent gets it.
    fn bring_header(&mut self, header: &str, list: &Variable) -> Result<String, Refusal> {
        let Some(position) = header.find([':', '=']) else {
            return Err(unsupported(
                format!("{list} has a header with no name"),
                "Write each as `Name: value`.",
            ));
        };
        let (name, rest) = header.split_at(position);
        let (sign, value) = rest.split_at(1);
        let name = name.trim();

        let label = label_for(&["header", name])?;
        let Some(HeaderSecret { mut route, inside }) = HeaderSecret::find(&label, name, value)
        else {
            return Ok(header.trim().to_owned());
        };
        route.hosts = self.hosts_in_use();
        self.route(route, list, Destination::Vendor)?;
        let space = if sign == ":" { " " } else { "" };
        Ok(format!("{name}{sign}{space}{inside}"))
    }

    /// The servers to which the agent sends its requests.
    fn hosts_in_use(&self) -> Vec<HostPattern> {
        let mut hosts = self.plan.gateways.clone();
        if hosts.is_empty() {
            hosts.extend(self.profile.keys.iter().flat_map(|key| key.hosts()).cloned());
        }
        hosts.sort();
        hosts.dedup();
        hosts
    }
}

/// The secret in a header, and what the agent gets instead.
pub(super) struct HeaderSecret {
    /// It has no hosts yet.
    pub(super) route: RoutedKey,
    /// The header's value, with the stand-in.
    pub(super) inside: String,
}

impl HeaderSecret {
    /// It is `None` if the header `name` with this `value` plainly holds no secret.
    pub(super) fn find(label: &VarName, name: &str, value: &str) -> Option<Self> {
        let value = value.trim();
        let is_a_name = value.len() <= MAX_NAME_LENGTH && value.split(' ').all(is_made_of_words);
        let is_short = value.len() < MIN_SECRET_LENGTH;
        let is_plain = (is_a_name || is_short) && !may_quote_secret(value);
        if value.is_empty() || (is_plain && !is_secret_name(name)) {
            return None;
        }

        let secret = value.strip_prefix("Bearer ").unwrap_or(value);
        let template = if secret == value { "{secret}" } else { "Bearer {secret}" };
        let header = Header { name: name.to_owned(), template: template.to_owned() };
        let source = SecretSource::Given(SecretText::new(secret));
        Some(Self {
            route: RoutedKey { source, ..routed(label, header, Destination::Vendor) },
            inside: template.replace("{secret}", &stand_in_for(label)),
        })
    }
}
