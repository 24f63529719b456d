//! An agent's keys, and the variables and settings that choose where its requests go.

use std::collections::BTreeMap;
use std::path::PathBuf;

use records::HostPattern;
use schemars::JsonSchema;
use serde::Deserialize;

use super::home_path;
use crate::schema::Parsed;
use crate::values::{HeaderName, HeaderTemplate, RequestRule};
use crate::{CommandLine, VarName};

/// The variables that configure an agent. Names may have a `*`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OwnVariables {
    /// All of them. One that is a switch or a number comes along, and any other is named.
    pub all: Vec<String>,
    /// Those that come along with any text that is no obvious secret.
    pub values: Vec<String>,
    /// Those that mean nothing in a sandbox.
    pub ignored: Vec<String>,
}

/// The key to a model's API: where the user has it, and how it is sent.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ApiKey {
    /// The variable that holds it. Inside, that holds the stand-in.
    pub variable: VarName,
    /// Other variables from which the agent takes it.
    #[serde(default)]
    pub other_variables: Vec<VarName>,
    /// The setting that may hold it.
    pub setting: Option<String>,
    /// The file in which the agent may have stored it.
    pub stored: Option<StoredKey>,
    /// The setting with a shell command that prints it.
    pub helper: Option<String>,

    /// The vendor's host.
    host: Option<Parsed<HostPattern>>,
    /// More hosts of the vendor's that need it.
    #[serde(default)]
    other_hosts: Vec<Parsed<HostPattern>>,
    /// The requests that get it, such as "POST /v1/**". With none, all do.
    #[serde(default)]
    requests: Vec<RequestRule>,
    /// The name of the header that carries it. The default is Authorization.
    header: Option<HeaderName>,
    /// The header's value, with `{secret}` where the key goes. The default is a bearer token in
    /// Authorization, and the key alone in any other header.
    value: Option<HeaderTemplate>,

    /// The variable that points the agent at a gateway instead of the vendor.
    pub base_url: Option<VarName>,
    /// Other variables that do so.
    #[serde(default)]
    pub other_base_urls: Vec<VarName>,
    /// The setting that does so, if no variable does.
    pub base_url_setting: Option<String>,
}

impl ApiKey {
    /// The vendor's hosts that get the key.
    pub fn hosts(&self) -> impl Iterator<Item = &HostPattern> {
        self.host.iter().chain(&self.other_hosts).map(|host| &host.0)
    }

    /// The rules for the requests that get the key.
    pub fn requests(&self) -> Vec<String> {
        self.requests.iter().map(ToString::to_string).collect()
    }

    /// The name of the header that carries the key.
    pub fn header(&self) -> &str {
        self.header.as_ref().map_or("Authorization", HeaderName::as_str)
    }

    /// The header's value, with `{secret}` where the key goes.
    pub fn template(&self) -> &str {
        match &self.value {
            Some(value) => value.as_str(),
            None if self.header().eq_ignore_ascii_case("Authorization") => "Bearer {secret}",
            None => "{secret}",
        }
    }
}

/// Where an agent stores an API key on the host.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct StoredKey {
    /// The file.
    #[serde(deserialize_with = "home_path::one")]
    pub path: PathBuf,
    /// The key in it, written with dots.
    pub key: String,
}

/// The variables and settings that choose where an agent's requests go.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Provider {
    /// The key under which a settings file sets variables. They outrank the environment.
    pub variables_key: Option<String>,
    /// Files of variables that the agent loads: in the home, or with `./` in the project. The
    /// first outranks the others.
    pub dotenv: Vec<PathBuf>,
    /// Whether those files outrank the environment.
    pub dotenv_outranks: bool,
    /// The project's own settings files, which the agent reads inside as it does outside.
    #[serde(deserialize_with = "home_path::list")]
    pub project_settings: Vec<PathBuf>,
    /// Variables that add headers to each request.
    pub headers: Vec<HeaderVariable>,
    /// Settings with the URL of a server that gets the agent's login.
    pub login_urls: Vec<String>,
    /// Settings that define providers in a form that is not understood, each with its remedy.
    pub unsupported: BTreeMap<String, String>,
    /// The ways to choose another provider.
    pub switches: Vec<Switch>,
    /// The providers that a settings file can define.
    pub table: Option<ProviderTable>,
}

/// A variable with a list of headers, each with its value after a colon or an equals sign.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct HeaderVariable {
    /// The variable.
    pub variable: VarName,
    /// What stands between two headers.
    pub separator: char,
}

/// Another provider, such as a cloud, and what chooses it.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Switch {
    /// Each of these chooses the provider, unless it is empty or off.
    pub variables: Vec<VarName>,
    /// Settings or variables, each with the value that chooses it. A value may have a `*`.
    pub settings: BTreeMap<String, String>,
    /// Variables with no secret in them that come along with it. A name may have a `*`.
    pub with: Vec<String>,
    /// Its URLs. `{A|B|c}` stands for the variable A, or else B, or else the text `c`. With no URL
    /// at all, the launch is refused unless the config sets the variable.
    pub urls: Vec<String>,
    /// The variable with a URL to use instead.
    pub base_url: Option<VarName>,
    /// Its keys. With none, it needs no credential.
    pub keys: Vec<ApiKey>,
    /// The variable that tells the agent to use no credential of the cloud's.
    pub skips_auth: Option<VarName>,
    /// A command that prints a token, for a user who has no key.
    pub token: Option<TokenCommand>,
    /// How to supply its credential, as a sentence.
    pub remedy: String,
}

/// A command on the host that prints a short-lived token.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TokenCommand {
    /// The program and its arguments.
    pub command: CommandLine,
    /// Seconds after which it is run again.
    pub refresh: u32,
    /// How the agent is given the stand-in, and how the token is sent.
    pub key: ApiKey,
}

/// A table of providers in a settings file. Keys are written with dots, and may have a `*`.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ProviderTable {
    /// The table's key.
    pub key: String,
    /// In a provider, the key of its URL.
    pub url: String,
    /// In a provider, the keys whose values name variables with a key or a header.
    pub variables: Vec<String>,
    /// In a provider, the keys whose values are a key or a header.
    pub secrets: Vec<String>,
    /// In a provider, the table with the `command` and `args` that print its key.
    pub helper: Option<String>,
    /// In a provider, the switch that has the agent send its login there.
    pub takes_login: Option<String>,
    /// In a provider, the keys that it cannot work without, if it has them.
    pub needed: Vec<String>,
    /// The keys whose values start with a provider's name. `{layer}` is the settings' layer.
    pub chosen_by: Vec<String>,
    /// The options of the agent's whose values can name one.
    pub options: Vec<String>,
    /// The providers that the agent knows itself, each with its URL.
    pub built_in: BTreeMap<String, String>,
    /// Whether the agent takes another provider, unasked, when the chosen one has no key.
    pub falls_back: bool,
}
