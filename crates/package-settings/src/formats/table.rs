//! What every format is read into.

use serde_json::Value;

/// The contents of a settings file, whichever its format.
pub type Table = serde_json::Map<String, Value>;

/// A string as it is, and any other value as JSON writes it.
pub(crate) fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The items of a list, or else the value itself.
pub(crate) fn items_of(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        other => std::slice::from_ref(other),
    }
}
