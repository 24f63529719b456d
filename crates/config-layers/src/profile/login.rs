//! Where an agent keeps its login, and the servers that issue and take it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use records::HostPattern;
use schemars::JsonSchema;
use serde::Deserialize;

use super::home_path;

/// A JSON file with a login in it. Values are named by JSON pointers.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct LoginFile {
    /// The file.
    #[serde(deserialize_with = "home_path::one")]
    pub path: PathBuf,
    /// Tells apart the logins of an agent that has several. Files with the same name make one
    /// login.
    #[serde(default)]
    pub name: String,
    /// The values that make up the login. Nothing else crosses projects.
    pub fields: Vec<String>,
    /// The credentials among those values that a refresh replaces.
    #[serde(default)]
    pub tokens: Vec<String>,
    /// The credentials that a refresh leaves alone.
    #[serde(default)]
    pub keys: Vec<String>,
    /// The values that say whose login it is.
    #[serde(default)]
    pub account: Vec<String>,
    /// When the tokens expire, in milliseconds since 1970.
    pub expires: Option<String>,
}

/// How an agent gets and uses its tokens, so that the proxy can keep them outside the sandbox.
///
/// The endpoints follow OAuth 2.0: a request is JSON or a form, and an answer is JSON.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuth {
    /// Which of the login's `tokens` is the access token.
    pub access_token: String,
    /// Which of them is the refresh token.
    pub refresh_token: Option<String>,
    /// Which of them is the id token.
    pub id_token: Option<String>,
    /// Directories where the agent keeps backups of the login's files, other than beside them.
    #[serde(default, deserialize_with = "home_path::list")]
    pub backups: Vec<PathBuf>,

    /// The endpoint that issues tokens. What it gives in exchange for an id token is an API key.
    pub token_url: UrlPattern,
    /// The endpoint that revokes them.
    pub revoke_url: Option<UrlPattern>,
    /// Endpoints that make an API key, each with the field of its answer that holds the key.
    #[serde(default)]
    pub key_urls: BTreeMap<UrlPattern, String>,
    /// The requests that get the access token. A path may have `*` and `**`.
    pub access_token_for: Vec<UrlPattern>,
    /// The requests that get one of the login's `keys`.
    #[serde(default)]
    pub key_for: Vec<UrlPattern>,

    /// Paths that never get the login, because the answer would hold a lasting secret.
    #[serde(default)]
    pub refused_paths: Vec<String>,
    /// Fields that a request for tokens may not have, each with a sentence on what to do instead.
    #[serde(default)]
    pub refused_fields: BTreeMap<String, String>,
    /// The scopes that a refresh must keep, since other projects get its tokens.
    #[serde(default)]
    pub needed_scopes: Vec<String>,
    /// The first argument of each command that prints a token, which would be a useless stand-in.
    #[serde(default)]
    pub prints_token: Vec<String>,
}

/// A host and a path, as in `auth.example.com/oauth/token`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", inline)]
#[non_exhaustive]
pub struct UrlPattern {
    /// The host, perhaps with a port.
    pub host: HostPattern,
    /// The path, which starts with a slash.
    pub path: String,
}

impl UrlPattern {
    /// The pattern for every request to `host`.
    pub fn all_of(host: HostPattern) -> Self {
        Self { host, path: "/**".into() }
    }
}

impl TryFrom<String> for UrlPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let unusable = || {
            format!("{text:?} is not a host and a path, such as \"auth.example.com/oauth/token\"")
        };
        let address = text.strip_prefix("https://").unwrap_or(&text);
        let (host, path) = address.split_once('/').ok_or_else(unusable)?;
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"?#".contains(&byte);
        if path.starts_with('/') || !path.bytes().all(is_plain) {
            return Err(unusable());
        }
        Ok(Self { host: host.parse().map_err(|_| unusable())?, path: format!("/{path}") })
    }
}
