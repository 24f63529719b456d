//! Copies the listed fields of a JSON value, and leaves the others out. Pure.
//!
//! Only keys with the listed spelling are copied. That matters because parsers accept others: Go's
//! ignores case, Python's takes `auth_methods` for `authMethods`, and Rust's takes an array for an
//! object.

use mcp_guard::protocol::{Object, array_items, quote};

/// How many of the things that one value has lost are remembered.
const MAX_NAMED: usize = 16;

/// What a JSON value may contain. A string, a number, a boolean or `null` may stand for any object
/// or list, since it has no field to hide anything in.
#[derive(Debug)]
pub(crate) enum Shape {
    /// Any JSON, which the receiver shows or stores but does not act on.
    Data,
    /// This JSON text and no other. Another value makes the object around it forbidden.
    Exactly(&'static str),
    /// An object with some of these fields.
    Object(Fields),
    /// An object whose field `tag` names one of the `variants`. Any other is forbidden.
    Tagged { tag: &'static str, variants: &'static [(&'static str, Fields)] },
    /// A list. Its forbidden items are left out, and the rest of it passes.
    List(&'static Shape),
}

/// The fields of an object.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fields {
    /// The names of those that hold neither an object nor a list, separated by spaces.
    pub(crate) scalars: &'static str,
    pub(crate) nested: &'static [(&'static str, Shape)],
}

/// An object of a kind that may not pass, such as an authentication method of the type `terminal`.
#[derive(Debug)]
pub(crate) struct Forbidden {
    /// The field that tells its kind.
    pub(crate) field: String,
    /// The JSON text of that field's value.
    pub(crate) value: String,
}

/// What a copy lacks.
#[derive(Debug, Default)]
pub(crate) struct LeftOut {
    /// The names of fields that are not listed.
    pub(crate) fields: Vec<String>,
    /// Items of lists.
    pub(crate) items: Vec<Forbidden>,
}

impl Shape {
    /// The listed parts of the valid JSON text `json`.
    pub(crate) fn copy(&self, json: &str, left_out: &mut LeftOut) -> Result<String, Forbidden> {
        match self {
            Self::Data | Self::Exactly(_) => Ok(json.to_owned()),
            _ if is_scalar(json) => Ok(json.to_owned()),
            Self::Object(fields) => {
                let object = Object::parse(json).unwrap_or_default();
                fields.copy(&object, None, left_out)
            }
            Self::Tagged { tag, variants } => {
                let object = Object::parse(json).unwrap_or_default();
                let kind = object.string(tag).unwrap_or_default();
                match variants.iter().find(|(name, _)| *name == kind) {
                    Some((_, fields)) => fields.copy(&object, Some(tag), left_out),
                    None => Err(Forbidden { field: (*tag).to_owned(), value: quote(&kind) }),
                }
            }
            Self::List(shape) => Ok(shape.copy_items(json, left_out)),
        }
    }

    fn copy_items(&self, json: &str, left_out: &mut LeftOut) -> String {
        let mut list = String::from("[");
        for item in array_items(json).unwrap_or_default() {
            match self.copy(item, left_out) {
                Ok(copy) => push_item(&mut list, &copy),
                Err(forbidden) if left_out.items.len() < MAX_NAMED => {
                    left_out.items.push(forbidden);
                }
                Err(_) => {}
            }
        }
        list + "]"
    }
}

impl Fields {
    fn copy(
        &self,
        object: &Object<'_>,
        tag: Option<&str>,
        left_out: &mut LeftOut,
    ) -> Result<String, Forbidden> {
        let mut members = String::from("{");
        for (key, value) in &object.members {
            let is_listed_scalar =
                tag == Some(key) || self.scalars.split_whitespace().any(|name| name == key);
            let copy = match self.nested.iter().find(|(name, _)| name == key) {
                Some((_, Shape::Exactly(allowed))) if value != allowed => {
                    return Err(Forbidden { field: key.clone(), value: (*value).to_owned() });
                }
                Some((_, shape)) => shape.copy(value, left_out)?,
                None if is_listed_scalar && is_scalar(value) => (*value).to_owned(),
                None => {
                    if left_out.fields.len() < MAX_NAMED && *value != "null" {
                        left_out.fields.push(key.clone());
                    }
                    continue;
                }
            };
            push_item(&mut members, &format!("{}:{copy}", quote(key)));
        }
        Ok(members + "}")
    }
}

fn is_scalar(json: &str) -> bool {
    !json.starts_with(['{', '['])
}

/// Adds `item` to the text of an object or a list, which has its opening bracket already.
fn push_item(container: &mut String, item: &str) {
    if container.len() > 1 {
        container.push(',');
    }
    container.push_str(item);
}
