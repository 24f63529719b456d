//! All the places on the host from which an agent takes its choice of provider.

use std::ffi::OsString;

use config_layers::Profile;
use serde_json::Value;

use super::variables::{Variable, Variables};
use crate::allowlist::select;
use crate::host::HostHome;
use crate::settings::HostSettings;

/// How the user has set an agent up on the host.
pub(crate) struct ProviderSetup<'a> {
    pub(super) profile: &'a Profile,
    pub(super) settings: &'a [HostSettings],
    /// The user's own arguments to the agent.
    pub(super) args: &'a [OsString],
    pub(super) variables: Variables<'a>,
}

impl<'a> ProviderSetup<'a> {
    pub(crate) fn read(
        profile: &'a Profile,
        host: &'a HostHome,
        settings: &'a [HostSettings],
        args: &'a [OsString],
    ) -> Self {
        Self { profile, settings, args, variables: Variables::read(profile, host, settings) }
    }

    /// The text at `key`, from the last settings file in which that is not empty.
    pub(super) fn setting(&self, key: &str) -> Option<Variable> {
        for file in self.settings.iter().rev() {
            if let Some(text) = select(&file.whole, key).into_iter().find_map(Value::as_str)
                && !text.is_empty()
            {
                return Some(Variable::in_settings(key, text.to_owned(), file));
            }
        }
        None
    }
}
