//! Checks that each crate depends only on what it may know.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// Each library, and the workspace crates that it may use. `tokio` is listed as if it were one.
const ALLOWED: &[(&str, &[&str])] = &[
    ("ci-job", &["confine"]),
    ("confine", &[]),
    ("platform", &[]),
    ("records", &[]),
    ("config-layers", &["confine", "records"]),
    (
        "git-guard",
        &["confine", "git-repo", "platform", "records", "session-shim", "store", "trust-ledger"],
    ),
    ("git-repo", &["records", "store"]),
    ("host-context", &["confine", "records", "store"]),
    ("mcp-guard", &["platform", "pins-tofu", "proxy-core", "records", "tokio"]),
    ("pins-tofu", &["records", "store"]),
    ("proxy-core", &["platform", "records", "tokio"]),
    ("secrets", &["platform", "records", "store", "tokio"]),
    ("session-shim", &["platform", "confine", "records"]),
    ("snapshot", &["platform", "records", "store"]),
    ("store", &["platform", "confine", "records"]),
    ("takeover", &["proxy-core", "records", "store", "tokio"]),
    ("test-fixtures", &["store"]),
    ("trust-ledger", &["git-repo", "records", "store"]),
];

/// These compose the rest.
const UNRESTRICTED: &[&str] = &["airlock", "broker", "fuzz", "xtask"];

pub(crate) fn check() -> Result<()> {
    let metadata = crate::workspace::metadata()?;
    for package in list(&metadata, "packages") {
        let name = text(package, "name");
        if UNRESTRICTED.contains(&name) {
            continue;
        }
        let (_, allowed) = (ALLOWED.iter().find(|(known, _)| *known == name))
            .with_context(|| format!("say in xtask/src/layering.rs what `{name}` may depend on"))?;
        for dependency in list(package, "dependencies").filter(|used| text(used, "kind") != "dev") {
            let used = text(dependency, "name");
            let restricted = dependency.get("path").is_some() || used == "tokio";
            ensure!(!restricted || allowed.contains(&used), "`{name}` must not know `{used}`");
        }
    }
    Ok(())
}

fn list<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    value.get(key).and_then(Value::as_array).into_iter().flatten()
}

fn text<'a>(value: &'a Value, key: &str) -> &'a str {
    value.get(key).and_then(Value::as_str).unwrap_or_default()
}
