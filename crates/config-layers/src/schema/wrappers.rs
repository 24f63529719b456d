//! Wrappers that change how a value is deserialized.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::{self, Deserializer};

/// A value and its byte offset in the file.
///
/// It sorts by offset first. So a map with such keys keeps the file's order, and keeps both of two
/// keys that parse to the same value.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Located<T> {
    pub(crate) offset: usize,
    pub(crate) value: T,
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Located<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = toml::Spanned::<OwnErrorSpan<T>>::deserialize(deserializer)?;
        Ok(Self { offset: spanned.span().start, value: spanned.into_inner().0 })
    }
}

/// Makes an error in a list's item point at the item, rather than at the list. `toml` gives an
/// error the span of the newtype in which it arose.
struct OwnErrorSpan<T>(T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for OwnErrorSpan<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = T;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a key or a value")
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<T, D::Error> {
                T::deserialize(value)
            }

            fn visit_str<E: de::Error>(self, key: &str) -> Result<T, E> {
                T::deserialize(de::value::StrDeserializer::new(key))
            }
        }

        deserializer.deserialize_newtype_struct("OwnErrorSpan", Visitor(PhantomData)).map(Self)
    }
}

impl<T: JsonSchema> JsonSchema for Located<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// A string that is parsed as a `T`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "String", inline, bound = "", description = "")]
pub(crate) struct Parsed<T>(pub(crate) T);

impl<'de, T: FromStr<Err: fmt::Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let unusable = |error| de::Error::custom(format!("{text:?} cannot be used: {error}"));
        text.parse().map(Self).map_err(unusable)
    }
}
