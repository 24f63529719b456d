//! Finds the key or value that a misspelt one was meant to be.

use serde_json::Value;

use crate::schema::json_schema;

/// How many characters of an unknown name an error repeats.
const MAX_NAME_LENGTH: usize = 80;

/// The two halves of an error about an unknown name.
pub(crate) struct Suggestion {
    pub(crate) cause: String,
    pub(crate) remedy: String,
}

/// A suggestion, if serde's `message` is about an unknown key or value.
pub(crate) fn for_unknown_name(message: &str) -> Option<Suggestion> {
    let (kind, rest) = match message.strip_prefix("unknown field `") {
        Some(rest) => ("key", rest),
        None => ("value", message.strip_prefix("unknown variant `")?),
    };
    // Split from the right, because the name comes from the file and could contain the separator.
    let (name, expected) = rest.rsplit_once("`, expected ")?;
    let name: String = name.chars().take(MAX_NAME_LENGTH).collect();
    // Serde puts each expected name between backticks.
    let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();

    let mut tables = Vec::new();
    find_tables(&json_schema(), "", &name, &mut tables);
    let is_misplaced = kind == "key" && !tables.is_empty();
    // A very short name, such as `ide`, is near to many that were not meant for it.
    let remedy = match nearest(&name, &known).filter(|near| near.len() > 3 || !is_misplaced) {
        Some(near) => format!("Did you mean `{near}`?"),
        None if is_misplaced => {
            format!("It belongs {}.", tables.join(" or "))
        }
        None => format!("Use one of: {}.", known.join(", ")),
    };
    Some(Suggestion { cause: format!("unknown {kind} `{name}`"), remedy })
}

/// The one of `known` that `name` is probably a typo of, if any is close.
pub(crate) fn nearest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase().replace('-', "_");
    let distance = |known: &str| strsim::damerau_levenshtein(&name, &known.to_lowercase());
    let is_close = |known: &&str| {
        // Allow one edit for every three characters, and one more unless the name is short.
        let max_distance = name.len().max(known.len()) / 3 + usize::from(name.len() > 4);
        let shares_prefix = known.starts_with(&name) || name.starts_with(*known);
        distance(known) <= max_distance || (name.len() > 3 && shares_prefix)
    };
    known.iter().copied().filter(is_close).min_by_key(|known| distance(known))
}

/// Adds to `found` each table that has a key called `name`, in the words of an error message.
/// `schema` describes the table whose dotted key is `path`.
fn find_tables(schema: &Value, path: &str, name: &str, found: &mut Vec<String>) {
    let join = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    let properties = schema.get("properties").and_then(Value::as_object);
    for (key, inner) in properties.into_iter().flatten() {
        if key == name && path.is_empty() {
            found.push("above the first table".into());
        } else if key == name {
            found.push(format!("in [{path}]"));
        }
        find_tables(inner, &join(key), name, found);
    }
    if let Some(inner) = schema.get("additionalProperties") {
        find_tables(inner, &join("NAME"), name, found);
    }
}
