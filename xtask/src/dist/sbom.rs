//! The crates that are in the binaries, as a CycloneDX document.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::workspace::{cargo, output, root};

/// One line of `cargo tree`.
struct Entry<'a> {
    depth: usize,
    name: &'a str,
    version: &'a str,
    licence: &'a str,
}

/// The crates come from `cargo tree`, because `cargo metadata` also counts the features that only
/// tests turn on.
pub(super) fn generate(release_version: &str, triple: &str) -> Result<Value> {
    let mut tree = cargo(&["tree", "--locked", "--package=airlock", "--edges=normal"]);
    let tree = output(tree.args(["--prefix=depth", "--format= {p}|{l}|", "--target", triple]))?;
    let lock_file = std::fs::read_to_string(root().join("Cargo.lock"))?;

    let mut components = BTreeMap::new();
    let mut dependencies = BTreeMap::<String, BTreeSet<String>>::new();
    // The path from the top of the tree to the current line.
    let mut ancestors: Vec<String> = Vec::new();
    for line in tree.lines() {
        let mut entry = parse(line).with_context(|| format!("in {line:?}"))?;
        let checksum = checksum(&lock_file, entry.name, entry.version);
        if checksum.is_none() {
            // Only this workspace's own crates have no checksum.
            entry.version = release_version;
        }
        let id = format!("{}@{}", entry.name, entry.version);
        components.insert(id.clone(), component(&entry, &id, checksum));

        ancestors.truncate(entry.depth);
        if let Some(parent) = ancestors.last() {
            dependencies.entry(parent.clone()).or_default().insert(id.clone());
        }
        dependencies.entry(id.clone()).or_default();
        ancestors.push(id);
    }

    let application = components.remove(&format!("airlock@{release_version}"));
    let dependencies: Vec<_> =
        dependencies.iter().map(|(id, used)| json!({ "ref": id, "dependsOn": used })).collect();
    Ok(json!({
        "bomFormat": "CycloneDX", "specVersion": "1.5", "version": 1,
        "metadata": { "component": application },
        "components": components.values().collect::<Vec<_>>(),
        "dependencies": dependencies,
    }))
}

fn component(entry: &Entry<'_>, id: &str, checksum: Option<&str>) -> Value {
    let mut component = json!({
        "type": if entry.depth == 0 { "application" } else { "library" },
        "bom-ref": id, "name": entry.name, "version": entry.version,
        "licenses": [{ "expression": entry.licence.replace('/', " OR ") }],
    });
    if let Some(checksum) = checksum
        && let Some(fields) = component.as_object_mut()
    {
        fields.insert("purl".into(), format!("pkg:cargo/{}", id.replace('+', "%2B")).into());
        fields.insert("hashes".into(), json!([{ "alg": "SHA-256", "content": checksum }]));
    }
    component
}

/// A line is `DEPTH NAME vVERSION ...|LICENCE|...`.
fn parse(line: &str) -> Option<Entry<'_>> {
    let mut fields = line.split('|');
    let mut words = fields.next()?.split(' ');
    Some(Entry {
        depth: words.next()?.parse().ok()?,
        name: words.next()?,
        version: words.next()?.strip_prefix('v')?,
        licence: fields.next()?,
    })
}

fn checksum<'a>(lock_file: &'a str, name: &str, version: &str) -> Option<&'a str> {
    let (_, rest) =
        lock_file.split_once(&format!("name = \"{name}\"\nversion = \"{version}\"\n"))?;
    rest.lines().take(2).find_map(|line| line.strip_prefix("checksum = \"")?.strip_suffix('"'))
}
