//! Where an agent keeps its login.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::home_path;

/// A JSON file with a login in it. Values are named by JSON pointers.
#[derive(Debug, Default, Deserialize, JsonSchema)]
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
