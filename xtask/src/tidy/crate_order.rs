//! Checks that each crate depends only on what it may know.

use anyhow::Result;
use serde_json::Value;

/// Each library, and the workspace crates that it may use. `tokio` is listed as if it were one.
const ALLOWED: &[(&str, &[&str])] = &[
    ("ci-job", &["confine"]),
    ("confine", &[]),
    ("platform", &[]),
    ("records", &[]),
    ("package-settings", &["records"]),
    ("config-layers", &["confine", "package-settings", "records"]),
    ("checkpoint", &["git-repo", "platform", "records", "snapshot", "store", "trust-ledger"]),
    ("diagnostics", &["records"]),
    (
        "git-guard",
        &["confine", "git-repo", "platform", "records", "session-shim", "store", "trust-ledger"],
    ),
    ("git-repo", &["records", "store"]),
    ("host-context", &["confine", "package-settings", "records", "store"]),
    ("mcp-guard", &["platform", "pins-tofu", "proxy-core", "records", "tokio"]),
    ("acp-guard", &["config-layers", "mcp-guard", "records"]),
    ("pins-tofu", &["records", "store"]),
    ("proxy-core", &["platform", "records", "tokio"]),
    ("secrets", &["platform", "records", "store", "tokio"]),
    ("session-shim", &["confine", "diagnostics", "platform", "records"]),
    ("snapshot", &["platform", "records", "store"]),
    ("store", &["platform", "confine", "records"]),
    ("takeover", &["diagnostics", "proxy-core", "records", "store", "tokio"]),
    (
        "project",
        &[
            "config-layers",
            "confine",
            "git-repo",
            "host-context",
            "package-settings",
            "records",
            "store",
            "trust-ledger",
        ],
    ),
    (
        "agent-home",
        &[
            "config-layers",
            "confine",
            "git-repo",
            "host-context",
            "mcp-guard",
            "mcp-manage",
            "package-settings",
            "platform",
            "project",
            "records",
            "store",
        ],
    ),
    (
        "stray-work",
        &[
            "agent-home",
            "config-layers",
            "confine",
            "git-repo",
            "platform",
            "project",
            "records",
            "secrets",
            "store",
        ],
    ),
    (
        "mcp-manage",
        &[
            "config-layers",
            "host-context",
            "mcp-guard",
            "pins-tofu",
            "project",
            "records",
            "store",
            "trust-ledger",
        ],
    ),
    ("ssh-filter", &["records"]),
    ("test-fixtures", &["store"]),
    ("trust-ledger", &["git-repo", "records", "store"]),
];

/// These compose the rest.
const UNRESTRICTED: &[&str] = &["airlock", "broker", "fuzz", "xtask"];

/// Each dependency that [`ALLOWED`] does not allow.
pub(super) fn problems() -> Result<Vec<String>> {
    let metadata = crate::workspace::metadata()?;
    let mut problems = Vec::new();
    for package in list(&metadata, "packages") {
        let name = text(package, "name");
        if UNRESTRICTED.contains(&name) {
            continue;
        }
        let Some((_, allowed)) = ALLOWED.iter().find(|(known, _)| *known == name) else {
            problems.push(format!("say in {} what `{name}` may depend on", file!()));
            continue;
        };
        for dependency in list(package, "dependencies") {
            let used = text(dependency, "name");
            let is_restricted = dependency.get("path").is_some() || used == "tokio";
            if is_restricted && text(dependency, "kind") != "dev" && !allowed.contains(&used) {
                problems.push(format!("`{name}` must not know `{used}`"));
            }
        }
    }
    Ok(problems)
}

fn list<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    value.get(key).and_then(Value::as_array).into_iter().flatten()
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value.get(key).and_then(Value::as_str).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::ALLOWED;

    #[test]
    fn the_manual_lists_each_crate_below_those_that_it_may_use() {
        let page = include_str!("../../../docs/architecture.md");
        let (_, table) = page.split_once("## Crates").unwrap();
        let row_of = |name: &str| table.find(&format!("\n| `{name}` |"));

        for (name, allowed) in ALLOWED {
            if ["ci-job", "test-fixtures"].contains(name) {
                continue;
            }
            assert!(row_of(name).is_some(), "{name}");
            for used in *allowed {
                assert!(row_of(used) < row_of(name), "{name} uses {used}");
            }
        }
    }
}
