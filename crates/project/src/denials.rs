//! Which denials the user takes back by allowing a host, and which stand in the way of that.

use std::path::{Path, PathBuf};

use config_layers::{Config, Layer, Origin, takes_back};
use records::{Code, Host, HostPattern, Refusal};

/// One pattern that denies hosts.
#[derive(Debug, Clone)]
pub struct DenyRule {
    /// The hosts.
    pub pattern: HostPattern,
    /// Where the config has it, or `None` if it was given to a running session.
    pub origin: Option<Origin>,
}

impl DenyRule {
    /// The rules in `[network] deny`.
    pub fn all_in(config: &Config) -> Vec<Self> {
        let rules = config.network.deny.iter();
        rules
            .map(|rule| Self { pattern: rule.value.clone(), origin: Some(rule.origin.clone()) })
            .collect()
    }

    /// Whether the user made it, and not the project's team.
    pub fn is_users_own(&self) -> bool {
        matches!(self.layer(), None | Some(Layer::Global | Layer::Local))
    }

    pub(crate) fn is_in(&self, file: &Path) -> bool {
        self.file() == Some(file)
    }

    fn layer(&self) -> Option<Layer> {
        self.origin.as_ref().map(Origin::layer)
    }

    fn file(&self) -> Option<&Path> {
        Some(self.origin.as_ref()?.file_and_line()?.0)
    }

    /// The refusal for allowing `host`, which this rule covers.
    fn refusal(&self, host: &HostPattern) -> Refusal {
        let rule = &self.pattern;
        let place = match self.file() {
            Some(file) => format!("in {file:?}"),
            None => "in a running session".into(),
        };
        let cause = format!("{host} is denied by \"{rule}\" {place}, and a denial always wins");
        let remedy = match self.layer() {
            None => format!("`airlock allow '{rule}'` takes that back, and allows it."),
            Some(Layer::Local) => format!(
                "`airlock allow --save '{rule}'`, beside that file, takes that back and allows it."
            ),
            Some(Layer::Global) => format!(
                "`airlock allow --global '{rule}'` takes that back, and allows it in every project."
            ),
            Some(_) => "Take it out of `[network] deny`, and start again.".into(),
        };
        Refusal::new(Code::HostDenied, cause, remedy)
    }
}

/// The `rules` that remain once `hosts` are allowed, and that has been saved in `files`.
///
/// Allowing a host takes back its denial in those files, and in a running session. It is refused if
/// another rule covers the host, because it would then do nothing.
pub fn rules_left_after_allowing(
    rules: &[DenyRule],
    hosts: &[HostPattern],
    files: &[PathBuf],
) -> Result<Vec<DenyRule>, Refusal> {
    let mut left = Vec::new();
    for rule in rules {
        let is_within_reach = rule.origin.is_none() || files.iter().any(|file| rule.is_in(file));
        if is_within_reach && hosts.iter().any(|host| takes_back(host, &rule.pattern)) {
            continue;
        }
        if let Some(host) = hosts.iter().find(|host| denies_all_of(&rule.pattern, host)) {
            return Err(rule.refusal(host));
        }
        left.push(rule.clone());
    }
    Ok(left)
}

/// Whether the `deny` pattern `rule` covers all that `allowed` would allow.
pub fn denies_all_of(rule: &HostPattern, allowed: &HostPattern) -> bool {
    // A wildcard does not parse as one host, and so is covered only by the very same rule.
    let single_host = Host::from_authority(allowed.to_string().as_bytes());
    let covers_host = single_host.is_ok_and(|(host, _)| rule.covers(&host));
    let covers_port = rule.port().is_none() || rule.port() == allowed.port();
    rule == allowed || (covers_port && covers_host)
}
