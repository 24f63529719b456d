//! An agent's own list of what it may do without asking. It does no I/O.
//!
//! An agent adds to this list as routine, each time that the user answers "always allow". The
//! additions work inside later sessions, and need never reach the host.

use serde_json::{Map, Value};
use store::Contents;

/// The settings that answer the agent's own questions, as JSON pointers.
const ROUTINE: &[&str] = &[
    "/disabledMcpjsonServers",
    "/enableAllProjectMcpServers",
    "/enabledMcpjsonServers",
    "/permissions/additionalDirectories",
    "/permissions/allow",
];

/// Those of them that list what is allowed.
const ALLOW_LISTS: &[&str] =
    &["/enabledMcpjsonServers", "/permissions/additionalDirectories", "/permissions/allow"];

/// Whether `now` lacks a permission that `earlier` has.
pub(crate) fn withdraws_any(earlier: Option<&Contents>, now: &Contents) -> bool {
    match (parse(earlier), parse(Some(now))) {
        (Some(earlier), Some(now)) => still_allowed(&earlier, &now) != earlier,
        _ => false,
    }
}

/// Whether `now` is `earlier`, less some permissions.
pub(crate) fn only_withdraws(earlier: Option<&Contents>, now: &Contents) -> bool {
    match (parse(earlier), parse(Some(now))) {
        (Some(earlier), Some(now)) => earlier != now && still_allowed(&earlier, &now) == now,
        _ => false,
    }
}

/// `earlier`, less the permissions that `now` does not have.
fn still_allowed(earlier: &Value, now: &Value) -> Value {
    let mut narrowed = earlier.clone();
    for pointer in ALLOW_LISTS {
        if let Some(Value::Array(items)) = narrowed.pointer_mut(pointer) {
            let allowed = now.pointer(pointer).and_then(Value::as_array);
            items.retain(|item| allowed.is_some_and(|allowed| allowed.contains(item)));
        }
    }
    narrowed
}

/// Whether `now` differs from `earlier` in routine settings alone.
pub(crate) fn is_routine_change(earlier: Option<&Contents>, now: &Contents) -> bool {
    match (parse(earlier), parse(Some(now))) {
        (Some(earlier), Some(now)) => without_routine(earlier) == without_routine(now),
        _ => false,
    }
}

/// The `host`'s file, with the routine changes that turned `earlier` into `changed`.
pub(crate) fn merge(
    earlier: Option<&Contents>,
    changed: &Contents,
    host: Option<&Contents>,
) -> Option<Contents> {
    if host.map(Contents::digest) == earlier.map(Contents::digest) {
        return Some(changed.clone());
    }
    let before = parse(earlier)?;
    let after = parse(Some(changed))?;
    let mut merged = parse(host)?;
    for pointer in ROUTINE {
        let old = before.pointer(pointer);
        let Some(new) = after.pointer(pointer).filter(|new| Some(*new) != old) else { continue };
        let mut place = &mut merged;
        for name in pointer.split('/').skip(1) {
            if place.is_null() {
                *place = Map::new().into();
            }
            place = place.as_object_mut()?.entry(name).or_insert(Value::Null);
        }
        merge_value(place, old, new);
    }
    if Some(&merged) == parse(host).as_ref() {
        return host.cloned();
    }
    let mode = host.unwrap_or(changed).mode;
    Some(Contents { mode, bytes: format!("{merged:#}\n").into_bytes() })
}

fn merge_value(host: &mut Value, old: Option<&Value>, new: &Value) {
    let Value::Array(new_items) = new else {
        if host == old.unwrap_or(&Value::Null) {
            *host = new.clone();
        }
        return;
    };
    let old_items = old.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    let mut items = host.as_array().cloned().unwrap_or_default();
    items.retain(|item| new_items.contains(item) || !old_items.contains(item));
    for item in new_items {
        if !old_items.contains(item) && !items.contains(item) {
            items.push(item.clone());
        }
    }
    *host = items.into();
}

/// A missing or empty file has no settings.
fn parse(contents: Option<&Contents>) -> Option<Value> {
    let Some(contents) = contents else { return Some(Map::new().into()) };
    let text = str::from_utf8(&contents.bytes).ok()?.trim_start_matches('\u{feff}');
    if contents.is_link() {
        return None;
    }
    if text.trim().is_empty() {
        return Some(Map::new().into());
    }
    serde_json::from_str(text).ok().filter(Value::is_object)
}

/// Agents also write out the lists that they have nothing for, so an empty one counts as absent.
fn without_routine(mut settings: Value) -> Value {
    for pointer in ROUTINE {
        if let Some((parent, name)) = pointer.rsplit_once('/')
            && let Some(Value::Object(table)) = settings.pointer_mut(parent)
        {
            table.remove(name);
        }
    }
    if let Some(Value::Object(permissions)) = settings.get_mut("permissions") {
        permissions.retain(|_, list| !list.as_array().is_some_and(Vec::is_empty));
        if permissions.is_empty()
            && let Some(table) = settings.as_object_mut()
        {
            table.remove("permissions");
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn file(value: &Value) -> Contents {
        Contents::plain(value.to_string())
    }

    #[test]
    fn only_answers_to_the_agents_questions_are_routine() {
        let allowed = json!({ "permissions": { "allow": ["Bash(ls)"], "deny": [], "ask": [] } });
        assert!(is_routine_change(None, &file(&allowed)));
        let with_bom = Contents::plain("\u{feff}{}\r\n");
        assert!(is_routine_change(Some(&with_bom), &file(&allowed)));

        let denying = file(&json!({ "permissions": { "deny": ["Read(.env)"] } }));
        assert!(!is_routine_change(Some(&denying), &file(&allowed)));
        for other in [json!({ "hooks": {} }), json!({ "permissions": { "defaultMode": "x" } })] {
            assert!(!is_routine_change(None, &file(&other)), "{other}");
        }
    }

    #[test]
    fn the_hosts_later_changes_and_the_agents_both_hold() {
        let earlier = file(&json!({ "permissions": { "allow": ["a", "b"] } }));
        let changed = file(&json!({ "permissions": { "allow": ["a", "b", "c"] } }));
        let host = file(&json!({ "model": "m", "permissions": { "allow": ["b"] } }));
        let merged = merge(Some(&earlier), &changed, Some(&host)).unwrap();
        let expected = json!({ "model": "m", "permissions": { "allow": ["b", "c"] } });
        assert_eq!(parse(Some(&merged)), Some(expected));
    }
}
