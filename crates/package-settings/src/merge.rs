//! Puts the user's settings into the sandbox's own file, and keeps what was set there.

use std::collections::HashSet;

use serde_json::Value;

use crate::formats::{Format, Table};

/// The new text of a file that has `current` now. It was given `earlier` by the last session, and is to
/// have `wanted`. It is `None` if the file is right as it is, and empty if nothing is left in it.
///
/// The user's keys outrank the sandbox's. A file that does not parse has none of its own.
pub fn merge(format: Format, current: &str, earlier: &Table, wanted: &Table) -> Option<String> {
    let parsed = format.parse(current);
    let mut merged = parsed.clone().unwrap_or_default();
    take_back(&mut merged, earlier);
    overlay(&mut merged, wanted.clone());
    if parsed.as_ref() == Some(&merged) {
        return None;
    }
    if merged.is_empty() {
        return Some(String::new());
    }
    format.render(&merged).or_else(|| format.render(wanted))
}

/// Removes each key of `earlier` that still has the same value.
fn take_back(table: &mut Table, earlier: &Table) {
    for (key, earlier_value) in earlier {
        let is_gone = match (table.get_mut(key), earlier_value) {
            (Some(Value::Object(inner)), Value::Object(earlier_inner)) => {
                take_back(inner, earlier_inner);
                inner.is_empty()
            }
            (value, _) => value.is_some_and(|value| value == earlier_value),
        };
        if is_gone {
            table.remove(key);
        }
    }
}

/// Sets each key of `upper` in `table`. Tables are merged, and any other value is replaced.
pub(crate) fn overlay(table: &mut Table, upper: Table) {
    for (key, value) in upper {
        match (table.get_mut(&key), value) {
            (Some(Value::Object(inner)), Value::Object(upper_inner)) => overlay(inner, upper_inner),
            (_, value) => drop(table.insert(key, value)),
        }
    }
}

/// Like [`overlay`], but a list in `upper` comes before the one in `table`, as conda has it.
pub(crate) fn overlay_joining_lists(table: &mut Table, mut upper: Table) {
    for (key, value) in &mut upper {
        if let (Value::Array(items), Some(Value::Array(lower))) = (value, table.get(key)) {
            let own: HashSet<Value> = items.iter().cloned().collect();
            items.extend(lower.iter().filter(|item| !own.contains(item)).cloned());
        }
    }
    overlay(table, upper);
}

#[test]
fn the_users_keys_win_and_the_sandboxs_own_stay() {
    let table = |text| Format::Npmrc.parse(text).unwrap();
    let earlier = table("fund=false\nignore-scripts=true");
    let wanted = table("ignore-scripts=true");
    let merged = merge(Format::Npmrc, "fund=false\nignore-scripts=false\nown=1", &earlier, &wanted);
    assert_eq!(merged.as_deref(), Some("ignore-scripts=true\nown=1\n"));
    assert_eq!(merge(Format::Npmrc, "; mine\nignore-scripts=true", &wanted, &wanted), None);
}
