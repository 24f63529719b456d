//! Reads an MCP server's entry, in whichever agent's spelling. Pure.

use serde_json::Value;

use crate::document::Table;
use crate::variables::as_variables;

const COMMAND: &[&str] = &["command", "cmd"];
const VARIABLES: &[&str] = &["env", "environment", "envs"];
/// Lists with the names of variables that the agent passes on.
const FORWARDED: &[&str] = &["env_vars", "env_keys"];
const URL: &[&str] = &["url", "httpUrl", "serverUrl", "uri"];
const HEADERS: &[&str] = &["headers", "http_headers"];
/// A table from each header's name to that of a variable.
const HEADER_VARIABLES: &str = "env_http_headers";
const BEARER_VARIABLE: &str = "bearer_token_env_var";
/// Commands that print headers.
const HEADER_HELPERS: &[&str] = &["headersHelper", "http_headers_helper"];
/// An entry with one of these has the agent sign in to the server.
const SIGN_IN: &[&str] =
    &["auth", "authProviderType", "client_id", "oauth", "oauthClientId", "oidc", "scopes"];
const OTHERS: &[&str] = &["args", "cwd", "type", HEADER_VARIABLES, BEARER_VARIABLE];

/// One server's entry.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a>(pub(super) &'a Table);

/// A header of a remote server's.
pub(super) enum HeaderValue<'a> {
    Text(String),
    /// A variable's value, after this prefix.
    Variable {
        prefix: &'static str,
        name: &'a str,
    },
}

impl<'a> Entry<'a> {
    /// The program and its arguments, if it is a local server.
    pub(super) fn argv(self) -> Option<Vec<String>> {
        let command = self.first(COMMAND)?;
        let mut words = Vec::new();
        for part in [Some(command), self.0.get("args")].into_iter().flatten() {
            match part {
                Value::Array(items) => words.extend(items.iter().map(text_of)),
                Value::Null => {}
                word => words.push(text_of(word)),
            }
        }
        Some(words)
    }

    pub(super) fn url(self) -> Option<&'a str> {
        self.first(URL)?.as_str()
    }

    pub(super) fn text(self, key: &str) -> Option<&'a str> {
        self.0.get(key)?.as_str()
    }

    /// The variables whose values are written in it.
    pub(super) fn variables(self) -> Vec<(String, String)> {
        self.tables(VARIABLES).flat_map(as_variables).collect()
    }

    /// The names of the variables that the agent passes on from its own environment.
    pub(super) fn forwarded(self) -> Vec<&'a str> {
        let lists = FORWARDED.iter().filter_map(|key| self.0.get(*key)?.as_array());
        // Each is a name, or a table with a `name`.
        lists.flatten().filter_map(|item| item.get("name").unwrap_or(item).as_str()).collect()
    }

    pub(super) fn headers(self) -> Vec<(String, HeaderValue<'a>)> {
        let mut headers = Vec::new();
        for (name, value) in self.tables(HEADERS).flat_map(as_variables) {
            headers.push((name, HeaderValue::Text(value)));
        }
        for (header, name) in self.tables(&[HEADER_VARIABLES]).flatten() {
            let name = name.as_str().unwrap_or_default();
            headers.push((header.clone(), HeaderValue::Variable { prefix: "", name }));
        }
        if let Some(name) = self.text(BEARER_VARIABLE) {
            let value = HeaderValue::Variable { prefix: "Bearer ", name };
            headers.push(("Authorization".into(), value));
        }
        headers
    }

    pub(super) fn is_disabled(self) -> bool {
        self.0.get("enabled") == Some(&Value::Bool(false))
            || self.0.get("disabled") == Some(&Value::Bool(true))
    }

    pub(super) fn has_header_helper(self) -> bool {
        self.first(HEADER_HELPERS).is_some()
    }

    pub(super) fn signs_in(self) -> bool {
        let is_set = |value: &Value| !matches!(value, Value::Null | Value::Bool(false));
        SIGN_IN.iter().filter_map(|key| self.0.get(*key)).any(is_set)
    }

    /// Whether it speaks a transport other than streamable HTTP.
    pub(super) fn has_older_transport(self) -> bool {
        let is_sse_url = self.url().is_some_and(|url| url.trim_end_matches('/').ends_with("/sse"));
        is_sse_url || matches!(self.text("type"), Some("sse" | "ws"))
    }

    /// Whether this module reads `key`.
    pub(super) fn is_known_key(key: &str) -> bool {
        let lists = [COMMAND, VARIABLES, FORWARDED, URL, HEADERS, HEADER_HELPERS, SIGN_IN, OTHERS];
        lists.iter().any(|list| list.contains(&key))
    }

    fn first(self, keys: &[&str]) -> Option<&'a Value> {
        keys.iter().find_map(|key| self.0.get(*key))
    }

    fn tables(self, keys: &'static [&'static str]) -> impl Iterator<Item = &'a Table> {
        keys.iter().filter_map(move |key| self.0.get(*key)?.as_object())
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
