//! The value of `[agent] checkpoint`.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, Unexpected};

/// When a session starts with a checkpoint. They are in order, from the fewest sessions to the most.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Checkpoint {
    /// `false`.
    Never,
    /// `"auto"`: under an agent's profile.
    #[default]
    Auto,
    /// `true`.
    Always,
}

impl<'de> Deserialize<'de> for Checkpoint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Visitor)
    }
}

struct Visitor;

impl de::Visitor<'_> for Visitor {
    type Value = Checkpoint;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("\"auto\", or true or false with no quotes")
    }

    fn visit_bool<E: de::Error>(self, is_on: bool) -> Result<Checkpoint, E> {
        Ok(if is_on { Checkpoint::Always } else { Checkpoint::Never })
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Checkpoint, E> {
        if text == "auto" {
            Ok(Checkpoint::Auto)
        } else {
            Err(E::invalid_value(Unexpected::Str(text), &self))
        }
    }
}

impl JsonSchema for Checkpoint {
    fn schema_name() -> Cow<'static, str> {
        "Checkpoint".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "enum": ["auto", true, false] })
    }
}
