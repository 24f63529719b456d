//! The hash that binds a wrapped entry to what the user was shown. Pure.
//!
//! It stands in users' config files, so what it covers must never be spelled differently.

use std::collections::{BTreeMap, BTreeSet};

use config_layers::{Bases, EnvValue, McpServer, Scope};
use records::Digest;
use serde_json::{Value, json};
use store::StoredPath;

use super::Subject;

/// Of the server's command or URL, and of all that `[mcp.NAME]` grants it.
pub(super) fn of(name: &str, subject: &Subject, policy: &McpServer) -> String {
    let subject = match subject {
        Subject::Command(words) => {
            json!(words.iter().map(|word| StoredPath(word.into())).collect::<Vec<_>>())
        }
        Subject::Url { url, headers } => json!([url, headers]),
        Subject::Declared => Value::Null,
    };
    let paths = |paths: &[std::path::PathBuf]| {
        paths.iter().cloned().map(StoredPath).collect::<BTreeSet<_>>()
    };
    let value = |value: &EnvValue| match value {
        EnvValue::Text(text) => json!(text),
        EnvValue::Secret(secret) => {
            json!([secret.id.scope == Scope::Global, secret.id.label.as_str(), secret.field])
        }
    };
    let covered = json!([
        1,
        name,
        subject,
        policy.command.as_ref().map(config_layers::CommandLine::words),
        paths(&policy.read),
        paths(&policy.write),
        policy.network.iter().map(ToString::to_string).collect::<BTreeSet<_>>(),
        policy.passthrough_env.iter().map(ToString::to_string).collect::<BTreeSet<_>>(),
        policy.env.iter().map(|(name, it)| (name.as_str(), value(it))).collect::<BTreeMap<_, _>>(),
    ]);
    Digest::of(covered.to_string().as_bytes()).to_string()
}

/// What a policy grants, a line for each kind of thing. Not yet escaped.
pub(super) fn describe(policy: &McpServer, bases: &Bases) -> Vec<String> {
    let bases = Bases { root: bases.home.clone(), ..bases.clone() };
    let variable = |(name, value): (_, &EnvValue)| match value {
        EnvValue::Text(text) => format!("{name}={text}"),
        EnvValue::Secret(secret) => format!("{name}, from {}", secret.id),
    };
    let grants: [(_, Vec<String>); 5] = [
        ("may read", policy.read.iter().map(|path| bases.show(path)).collect()),
        ("may read and write", policy.write.iter().map(|path| bases.show(path)).collect()),
        ("may connect to", policy.network.iter().map(ToString::to_string).collect()),
        ("inherits", policy.passthrough_env.iter().map(ToString::to_string).collect()),
        ("is given", policy.env.iter().map(variable).collect()),
    ];
    let lines = grants
        .iter()
        .filter(|(_, all)| !all.is_empty())
        .map(|(verb, all)| format!("{verb} {}", all.join("; ")));
    let lines: Vec<_> = lines.collect();
    if lines.is_empty() {
        vec!["has a private home and its own program files, and nothing else".into()]
    } else {
        lines
    }
}

/// Whether a client that expands its own variables in `template` could have made `word` of it.
pub(super) fn fits(template: &str, word: &[u8]) -> bool {
    template.as_bytes() == word
        || pattern_of(template).is_some_and(|it| records::wildcard_fits(&it, word))
}

/// `template` with `*` for each `${NAME}`, `$NAME`, `{env:NAME}`, `{file:PATH}` and first `~`, if it has any.
pub(super) fn pattern_of(template: &str) -> Option<String> {
    let (mut pattern, mut rest) =
        template.strip_prefix('~').map_or((String::new(), template), |rest| ("*".into(), rest));
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    while let Some(first) = rest.chars().next() {
        let braced = ["${", "{env:", "{file:"].iter().any(|start| rest.starts_with(start));
        let after = match rest.strip_prefix('$') {
            _ if braced => rest.split_once('}').map(|(_, after)| after),
            Some(name) if name.starts_with(is_name) => Some(name.trim_start_matches(is_name)),
            _ => None,
        };
        pattern.push(if after.is_some() { '*' } else { first });
        rest = after.or(rest.strip_prefix(first))?;
    }
    (pattern != template).then_some(pattern)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_as_it_was_released() {
        let mut policy = McpServer::default();
        (policy.read, policy.network) =
            (vec!["/b".into(), "/a".into()], vec!["a.test:8".parse().unwrap()]);
        let spelled = r#"[1,"files",["run","it"],null,["/a","/b"],[],["a.test:8"],[],{}]"#;
        let subject = Subject::Command(vec!["run".into(), "it".into()]);
        assert_eq!(of("files", &subject, &policy), Digest::of(spelled.as_bytes()).to_string());
    }

    #[test]
    fn only_variables_may_differ() {
        for (template, word) in [
            ("${workspaceFolder}/a", "/w/a"),
            ("--k=$KEY,b", "--k=1,b"),
            ("~/x", "/h/x"),
            ("{env:A}", ""),
        ] {
            assert!(fits(template, word.as_bytes()), "{template}");
        }
        for (template, word) in [("${A}/a", "/w/b"), ("*.js", "a.js"), ("a$", "ab"), ("${A", "x")] {
            assert!(!fits(template, word.as_bytes()), "{template}");
        }
    }
}
