//! What each known agent needs from its sandbox. The facts are in `profiles/`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use records::{Code, HostPattern, Refusal};
use serde::Deserialize;

use crate::VarName;
use crate::schema::Parsed;

/// Each built-in profile's name, which is its agent's command, and its text. A new one is added
/// here.
const PROFILES: &[(&str, &str)] = &[
    ("claude", include_str!("../profiles/claude.toml")),
    ("codex", include_str!("../profiles/codex.toml")),
    ("gemini", include_str!("../profiles/gemini.toml")),
    ("opencode", include_str!("../profiles/opencode.toml")),
];

/// One agent's profile. Its paths are relative to the home directory.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Profile {
    /// The agent's command, which is also the profile's name.
    #[serde(skip)]
    pub name: &'static str,
    /// The hosts of the agent's own vendor.
    hosts: Vec<Parsed<HostPattern>>,
    /// Variables that the agent inherits.
    pub(crate) passthrough_env: Vec<VarName>,
    /// Variables to set, unless the config sets them.
    pub(crate) env: BTreeMap<VarName, String>,
    /// The variables that may hold the agent's API key.
    pub(crate) keys: Vec<ApiKey>,
    /// Ports inside that a browser on the host calls back to, to finish signing in.
    pub callback_ports: Vec<u16>,
    /// Arguments to put before the user's own, when the command is the agent itself.
    pub args: Vec<String>,
    /// Variables that move one of the agent's directories out of the real home.
    pub moved_by: BTreeMap<VarName, PathBuf>,
    /// Skills and instructions, shown read-only from the real home.
    pub read: Vec<PathBuf>,
    /// Where the agent keeps its own state. The last part of each path may have a `*`.
    pub state: Vec<PathBuf>,
    /// Files of the real home that the private home gets a writable copy of.
    pub settings: Vec<SettingsFile>,
    /// Files of the private home that hold the agent's login, which follows it to other projects.
    pub login: Vec<LoginFile>,
    /// The first arguments of each command with which the user signs in or out.
    pub sign_in: Vec<Vec<String>>,
    /// What chooses where the agent's requests go.
    pub provider: Provider,
}

/// A variable that holds the key to a model's API, and how the key is sent.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ApiKey {
    pub(crate) variable: VarName,
    /// The vendor's host.
    pub(crate) host: Parsed<HostPattern>,
    /// The name of the header that carries the key.
    pub(crate) header: String,
    /// The header's value, with `{secret}` where the key goes.
    pub(crate) value: String,
    /// The variable that points the agent at a gateway instead of the vendor.
    pub(crate) base_url: Option<VarName>,
}

/// A JSON or TOML settings file, and the keys of it that are copied. No other key is.
///
/// A key is written with dots. `*` stands for any text within one part, and a last `**` for all
/// that is beneath.
#[derive(Debug, Default, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SettingsFile {
    /// The file.
    pub path: PathBuf,
    /// Other files that the agent reads in the same way.
    pub also: Vec<PathBuf>,
    /// Options of the agent's whose value names a second file of this kind.
    pub layer_options: Vec<String>,
    /// That file, with `{layer}` in place of the name.
    pub layer_path: String,
    /// Keys that are copied if they are on or off.
    pub switches: Vec<String>,
    /// Keys that are copied if they are numbers.
    pub numbers: Vec<String>,
    /// Keys for names, paths and prose.
    pub values: Vec<String>,
    /// Keys for URLs, which are copied if they have no account and no query.
    pub addresses: Vec<String>,
    /// Keys that are copied if they only name a variable, as `{env:NAME}` does.
    pub references: Vec<String>,
    /// Lists of rules that allow. A rule that may quote a secret is left out.
    pub grants: Vec<String>,
    /// Lists of rules that forbid or ask. A rule that may quote a secret is widened.
    pub prohibitions: Vec<String>,
    /// Rules of both kinds in one table, in which the last that matches counts.
    pub rule_tables: Vec<String>,
    /// Keys that mean nothing in a sandbox, so that the user need not hear of them.
    pub ignored: Vec<String>,
}

/// A JSON file with a login in it. Values are named by JSON pointers.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct LoginFile {
    /// The file.
    pub path: PathBuf,
    /// Tells apart the logins of an agent that has several. Files with the same name make one
    /// login.
    pub name: String,
    /// The values that make up the login. Nothing else crosses projects.
    pub fields: Vec<String>,
    /// The credentials among those values that a refresh replaces.
    pub tokens: Vec<String>,
    /// The credentials that a refresh leaves alone.
    pub keys: Vec<String>,
    /// The values that say whose login it is.
    pub account: Vec<String>,
    /// When the tokens expire, in milliseconds since 1970.
    pub expires: Option<String>,
}

/// The variables and settings that choose where an agent's requests go.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Provider {
    /// The key under which a settings file sets variables. They outrank the environment.
    pub variables_key: Option<String>,
    /// Files of variables that the agent loads: in the home, or with `./` in the project. The
    /// environment outranks them.
    pub dotenv: Vec<PathBuf>,
    /// The project's own settings files, which the agent reads inside as it does outside.
    pub project_settings: Vec<PathBuf>,
    /// Variables that add headers to each request.
    pub headers: Vec<VarName>,
    /// Settings that define providers in a form that is not understood, each with its remedy.
    pub unsupported: BTreeMap<String, String>,
    /// The ways to choose another provider.
    pub switches: Vec<Switch>,
    /// The ways to send the vendor's own API elsewhere.
    pub gateways: Vec<Gateway>,
    /// The providers that a settings file can define.
    pub table: Option<ProviderTable>,
}

/// Variables that choose a provider whose credentials a profile does not route.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Switch {
    /// Each of these chooses the provider, unless it is empty or off.
    pub variables: Vec<VarName>,
    /// Settings, each with the value that has the effect of the first variable.
    pub settings: BTreeMap<String, String>,
    /// Variables with no secret in them that come along with it. A name may have a `*`.
    pub with: Vec<String>,
    /// How to supply its credential, as a sentence.
    pub remedy: String,
}

/// A variable or a setting that replaces the address of the vendor's API.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Gateway {
    /// The variable with the URL.
    pub variable: Option<VarName>,
    /// The setting with the URL, which outranks the variable.
    pub setting: Option<String>,
    /// The variables for its key. With none of them, the agent sends its login there.
    pub keys: Vec<VarName>,
    /// The setting with a command that prints the key.
    pub helper: Option<String>,
}

/// A table of providers in a settings file. Keys are written as in [`SettingsFile`].
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProviderTable {
    /// The table's key.
    pub key: String,
    /// In a provider, the key of its URL.
    pub url: String,
    /// In a provider, the keys whose values name variables.
    pub variables: Vec<String>,
    /// In a provider, the keys that it cannot work without, if it has them.
    pub needed: Vec<String>,
    /// The keys whose values start with a provider's name. `{layer}` is as in [`SettingsFile`].
    pub chosen_by: Vec<String>,
    /// The options of the agent's whose values can name one.
    pub options: Vec<String>,
    /// The providers that the profile's own hosts serve.
    pub built_in: Vec<String>,
    /// Whether the agent takes another provider, unasked, when the chosen one has no key.
    pub falls_back: bool,
}

impl Profile {
    /// The profile for a command of this name, if there is one.
    pub fn find(name: &str) -> Result<Option<Self>, Refusal> {
        let Some(&(name, text)) = PROFILES.iter().find(|(known, _)| *known == name) else {
            return Ok(None);
        };
        let profile = toml::from_str(text).map_err(|error| {
            let cause = format!("the built-in profile `{name}` is broken: {}", error.message());
            Refusal::new(Code::ConfigInvalid, cause, "Report this as a bug.")
        })?;
        Ok(Some(Self { name, ..profile }))
    }

    /// The profile that the user asked for by name. `none` is no profile, and an unknown name is an
    /// error.
    pub fn from_flag(name: &str) -> Result<Option<Self>, Refusal> {
        let profile = Self::find(name)?;
        if profile.is_some() || name == "none" {
            return Ok(profile);
        }
        let known: Vec<_> = PROFILES.iter().map(|(name, _)| *name).collect();
        let cause = format!("there is no profile {name:?}");
        let remedy = format!("Use one of: {}, none.", known.join(", "));
        Err(Refusal::new(Code::ConfigInvalid, cause, remedy))
    }

    /// Every built-in profile.
    pub fn all() -> Result<Vec<Self>, Refusal> {
        PROFILES.iter().filter_map(|(name, _)| Self::find(name).transpose()).collect()
    }

    /// The hosts of the agent's own vendor.
    pub fn hosts(&self) -> impl Iterator<Item = &HostPattern> {
        self.hosts.iter().map(|host| &host.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profile_parses_and_stays_inside_the_home() {
        for (name, _) in PROFILES {
            let profile = Profile::find(name).unwrap().unwrap();
            assert!(profile.hosts().count() > 0 && !profile.login.is_empty(), "{name}");
            let settings = profile.settings.iter().map(|file| &file.path);
            for path in settings.chain(profile.login.iter().map(|file| &file.path)) {
                assert!(
                    path.is_relative() && !profile.read.iter().any(|read| path.starts_with(read))
                );
                assert!(profile.state.iter().any(|state| path.starts_with(state)), "{path:?}");
            }
            for file in &profile.login {
                assert!(file.fields.iter().all(|field| field.starts_with('/')), "{name}");
                for pointer in file.tokens.iter().chain(&file.keys).chain(&file.account) {
                    assert!(
                        file.fields.iter().any(|field| pointer.starts_with(field)),
                        "{pointer}"
                    );
                }
            }
        }
    }
}
