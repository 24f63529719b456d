//! What the user is told of their package managers' settings that stay outside.

use config_layers::{Config, SecretSource};
use package_settings::{LoginId, Manager, Source, UserSettings};
use store::real_path;

use crate::host::HostHome;
use crate::notices::{list, read_line};
use crate::shown::SandboxFiles;

/// The logins that the config has a secret for.
pub(super) fn routed_logins(config: &Config) -> impl Iterator<Item = &LoginId> {
    config.secrets.values().filter_map(|secret| match &secret.value.source {
        SecretSource::PackageManager(id) => Some(id),
        _ => None,
    })
}

pub(super) fn for_packages(
    settings: &UserSettings,
    host: &HostHome,
    sandbox: &SandboxFiles<'_, '_>,
) -> Vec<String> {
    let config = sandbox.project.config();
    let mut notices = Vec::new();
    let mut unrouted = Vec::new();
    for source in &settings.sources {
        let manager = source.manager();
        let is_granted = |path| sandbox.granted.iter().any(|it| real_path(path).starts_with(it));
        if source.path.as_deref().is_some_and(is_granted) {
            continue;
        }
        let place = match &source.path {
            Some(path) => host.display(path),
            None => format!("your variables for {manager}"),
        };
        if source.is_unreadable {
            notices.push(format!(
                "{place} cannot be read or does not parse. Until it does, {manager} fetches nothing \
                 in the sandbox, since that file may name a mirror."
            ));
            continue;
        }

        let mut left_out = source.left_out();
        left_out.retain(|name| {
            config.agent.passthrough_env.iter().all(|it| it.value.as_str() != *name)
        });
        if !left_out.is_empty() {
            let remedy = how_to_bring(source, &place);
            notices.push(format!(
                "these settings in {place} stay outside: {}. {remedy}.",
                list(&left_out)
            ));
        }
        if !source.cut_addresses().is_empty() {
            notices.push(format!(
                "an address in {place} ({}) may hold a token in its path or query, so that part stays \
                 outside. Give the token as a login instead. {}.",
                list(&source.cut_addresses()),
                how_to_bring(source, &place)
            ));
        }
        // That file has logins for much else than registries.
        if manager != Manager::Netrc && has_unrouted_login(source, config) {
            unrouted.push(place);
        }
    }
    if !unrouted.is_empty() {
        notices.push(format!(
            "the registry tokens in {} stay outside. `airlock init --mirrors` offers a route for each \
             that this project needs.",
            list(&unrouted)
        ));
    }
    notices
}

fn has_unrouted_login(source: &Source, config: &Config) -> bool {
    // One route can stand for several spellings of a registry, so any of a file's logins will do.
    let is_routed = |id: &LoginId| {
        routed_logins(config).any(|routed| routed.is_same_as(id))
            || config
                .network
                .routes
                .iter()
                .any(|it| id.host().is_some_and(|host| it.value.host.overlaps(&host)))
    };
    !source.logins().is_empty() && !source.logins().iter().any(|login| is_routed(&login.id))
}

fn how_to_bring(source: &Source, place: &str) -> String {
    let prefix = source.manager().variable_prefix().filter(|prefix| !prefix.is_empty());
    match (&source.path, prefix) {
        (None, _) => "To bring one, add it to `passthrough_env` under `[agent]`".into(),
        (Some(_), _) if !source.has_credential() && source.cut_addresses().is_empty() => {
            format!("To bring the whole file, {}", read_line(place))
        }
        (Some(_), Some(prefix)) => {
            format!("To bring one, set its `{prefix}` variable under `[agent.env]`")
        }
        (Some(_), None) => {
            format!("To bring the whole file, with its credentials, {}", read_line(place))
        }
    }
}
