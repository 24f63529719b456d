//! Seeds the private home with the user's own settings, less their secrets.

use config_layers::SettingsFile;
use serde_json::Value;
use store::HostileDir;

use super::HostHome;
use super::document::{self, Table};
use records::names_a_secret;

/// How well-known credentials begin.
const SECRET_PREFIXES: &[&str] = &[
    "-----BEGIN",
    "AIza",
    "AKIA",
    "ASIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "hf_",
    "npm_",
    "sk-",
    "sk_",
    "xoxb-",
    "xoxp-",
];

/// Copies the keys that changed on the host since `seeded`. The agent's own changes to others stay.
pub(super) fn seed(
    file: &SettingsFile,
    host: &HostHome,
    home: &HostileDir,
    seeded: &mut Table,
) -> Result<(), String> {
    let theirs = match host.read(&file.path) {
        None => Table::new(),
        Some(bytes) => document::parse(&file.path, bytes.bytes()).ok_or_else(|| {
            format!("~/{} does not parse, so the sandbox did not get it", file.path.display())
        })?,
    };
    let wanted = shareable(theirs, file);
    if wanted.is_empty() && seeded.is_empty() {
        return Ok(());
    }
    let mut ours = match document::load(home, &file.path)? {
        Some(_) if wanted == *seeded => return Ok(()),
        Some(ours) => ours,
        None => std::mem::replace(seeded, Table::new()),
    };
    ours.retain(|key, _| wanted.contains_key(key) || !seeded.contains_key(key));
    let changed = wanted.iter().filter(|(key, value)| seeded.get(*key) != Some(value));
    ours.extend(changed.map(|(key, value)| (key.clone(), value.clone())));
    document::save(home, &file.path, &ours)?;
    *seeded = wanted;
    Ok(())
}

fn shareable(mut table: Table, file: &SettingsFile) -> Table {
    let kept = |key: &String| file.keep.as_ref().is_none_or(|keep| keep.contains(key));
    table.retain(|key, value| kept(key) && !file.omit.contains(key) && scrub(key, value));
    table
}

/// Removes the secrets in `value`, and returns whether the rest may stay.
fn scrub(key: &str, value: &mut Value) -> bool {
    match value {
        Value::String(text) => is_reference(text) || !(names_a_secret(key) || holds_secret(text)),
        // Dropping one of the user's prohibitions would do more harm than copying it.
        Value::Array(_) if ["deny", "ask"].contains(&key) => true,
        Value::Array(items) => {
            items.retain_mut(|item| scrub(key, item));
            true
        }
        Value::Object(_) if key.to_ascii_lowercase().ends_with("headers") => false,
        Value::Object(table) => {
            let variables = ["env", "environment"].contains(&key);
            table
                .retain(|name, value| (!variables || is_tuning(name, value)) && scrub(name, value));
            true
        }
        _ => true,
    }
}

/// A variable can hold a secret under any name, so only those that plainly do not are kept.
fn is_tuning(name: &str, value: &Value) -> bool {
    let plain = |text: &str| text.parse::<u32>().is_ok() || text.parse::<bool>().is_ok();
    name.ends_with("_MODEL") || name.ends_with("_BASE_URL") || value.as_str().is_none_or(plain)
}

/// `{env:NAME}` or `${NAME}`, which the agent expands itself.
fn is_reference(text: &str) -> bool {
    let name = text.strip_prefix("{env:").or(text.strip_prefix("${"));
    let name = name.and_then(|name| name.strip_suffix('}'));
    name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

fn holds_secret(text: &str) -> bool {
    let mut words = text.split(|c: char| !(c.is_ascii_alphanumeric() || "-_".contains(c)));
    let known =
        |word: &str| word.len() >= 10 && SECRET_PREFIXES.iter().any(|p| word.starts_with(p));
    let authority = text.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    let mut assignments = text.split([' ', '?', '&', '(']).filter_map(|word| word.split_once('='));
    words.any(known)
        || text.contains("Bearer ")
        || authority.is_some_and(|authority| authority.contains('@'))
        || assignments.any(|(name, _)| name == "key" || names_a_secret(name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_go_at_any_depth_and_preferences_stay() {
        let mut settings = json!({
            "model": "large",
            "includeCoAuthoredBy": false,
            "max_output_tokens": 100,
            "apiKeyHelper": "pass show key",
            "env": { "DB": "hunter2", "MAX_TOKENS": "8000", "A_BASE_URL": "https://u:p@a.test" },
            "allow": ["Bash(ls)", "Bash(PGPASSWORD=x psql)", "Bash(x ghp_0123456789)"],
            "provider": { "env_key": "KEY", "apiKey": "{env:KEY}", "token": "t", "headers": {} },
        });
        assert!(scrub("", &mut settings));
        let expected = json!({
            "model": "large",
            "includeCoAuthoredBy": false,
            "max_output_tokens": 100,
            "env": { "MAX_TOKENS": "8000" },
            "allow": ["Bash(ls)"],
            "provider": { "env_key": "KEY", "apiKey": "{env:KEY}" },
        });
        assert_eq!(settings, expected);
    }
}
