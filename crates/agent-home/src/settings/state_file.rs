//! Reads the few settings in a file that is mostly the agent's state, and may be very large.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

use super::allowlist::Allowlist;
use super::keys::KeyPath;
use crate::document::Table;

/// The parts of the JSON `text` that `allowlist` knows. The rest is only checked for its syntax.
pub(super) fn parse_known(text: &str, allowlist: Allowlist<'_>) -> serde_json::Result<Table> {
    known_in(text, allowlist, &mut KeyPath::new())
}

fn known_in(text: &str, allowlist: Allowlist<'_>, path: &mut KeyPath) -> serde_json::Result<Table> {
    let mut table = Table::new();
    for (key, raw) in serde_json::from_str::<BTreeMap<String, &RawValue>>(text)? {
        path.push(key.clone());
        let text = raw.get();
        let leads_on = allowlist.leads_to_known_key(path);
        if leads_on && text.starts_with('{') && !allowlist.knows(path) {
            table.insert(key, Value::Object(known_in(text, allowlist, path)?));
        } else if leads_on || allowlist.knows(path) {
            table.insert(key, serde_json::from_str(text)?);
        }
        path.pop();
    }
    Ok(table)
}
