//! The hash that binds a wrapped entry to what the user was shown. Pure.
//!
//! The hash is stored in users' config files, so the JSON that it is taken of must never change.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use config_layers::{CommandLine, EnvValue, McpServer, Scope};
use records::Digest;
use serde_json::{Value, json};
use store::StoredPath;

use crate::target::ServerTarget;

/// The first element of the JSON that is hashed.
const FORMAT_VERSION: u32 = 1;

/// The hash of the server's name, its command or URL, and all that `[mcp.NAME]` grants it.
pub(crate) fn of(name: &str, target: &ServerTarget, policy: &McpServer) -> String {
    let mut env = BTreeMap::new();
    for (variable, value) in &policy.env {
        env.insert(variable.as_str(), env_value_as_json(value));
    }
    let mut hashed = json!([
        FORMAT_VERSION,
        name,
        target_as_json(target),
        policy.command.as_ref().map(CommandLine::words),
        sorted_paths(&policy.read),
        sorted_paths(&policy.write),
        sorted_texts(&policy.network),
        sorted_texts(&policy.passthrough_env),
        env,
    ]);
    if let Some(list) = hashed.as_array_mut()
        && !policy.host_ports.is_empty()
    {
        list.push(json!(sorted_texts(&policy.host_ports)));
    }
    Digest::of(hashed.to_string().as_bytes()).to_string()
}

fn target_as_json(target: &ServerTarget) -> Value {
    match target {
        ServerTarget::Command(words) => {
            // A `StoredPath` serialises any bytes, and not only UTF-8.
            let words: Vec<_> = words.iter().map(|word| StoredPath(word.into())).collect();
            json!(words)
        }
        ServerTarget::Url { url, headers } => json!([url, headers]),
        ServerTarget::Declared => Value::Null,
    }
}

/// Of a secret, only which one it is goes into the hash, and never its value.
fn env_value_as_json(value: &EnvValue) -> Value {
    match value {
        EnvValue::Text(text) => json!(text),
        EnvValue::Secret(secret) => {
            json!([secret.id.scope == Scope::Global, secret.id.label.as_str(), secret.field])
        }
    }
}

fn sorted_paths(paths: &[PathBuf]) -> BTreeSet<StoredPath> {
    paths.iter().cloned().map(StoredPath).collect()
}

fn sorted_texts(items: &[impl ToString]) -> BTreeSet<String> {
    items.iter().map(ToString::to_string).collect()
}

#[test]
fn the_hash_is_as_it_was_released() {
    let mut policy = McpServer::default();
    policy.read = vec!["/b".into(), "/a".into()];
    policy.network = vec!["a.test:8".parse().unwrap()];
    let spelled = r#"[1,"files",["run","it"],null,["/a","/b"],[],["a.test:8"],[],{}]"#;
    let target = ServerTarget::Command(vec!["run".into(), "it".into()]);
    assert_eq!(of("files", &target, &policy), Digest::of(spelled.as_bytes()).to_string());
}
