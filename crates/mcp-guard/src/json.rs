//! Looks into JSON text without rebuilding it, so that what is not changed stays byte for byte.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Parsers differ in what they do with deeper nesting than this.
const MAX_DEPTH: usize = 512;

/// An object's members in their order, each with the JSON text of its value.
#[derive(Debug, Default)]
pub struct Object<'a> {
    /// Each member's key, decoded, and its value.
    pub members: Vec<(String, &'a str)>,
}

impl<'a> Object<'a> {
    /// Returns `None` unless `json` is an object.
    pub fn parse(json: &'a str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// The JSON text of a member's value.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.members.iter().find(|(name, _)| name == key).map(|(_, value)| *value)
    }

    /// Whether it has a member of this name.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Like [`get`](Self::get), but `null` counts as absent.
    pub fn non_null(&self, key: &str) -> Option<&'a str> {
        self.get(key).filter(|value| *value != "null")
    }

    /// A member that is an object. If it is absent or of another type, the result is empty.
    pub(crate) fn object(&self, key: &str) -> Self {
        self.get(key).and_then(Self::parse).unwrap_or_default()
    }

    /// A member that is a string, decoded.
    pub fn string(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.get(key)?).ok()
    }

    /// Whether a parser that ignores case, as Go's does, would take another key for one of `keys`.
    pub(crate) fn has_lookalike_of(&self, keys: &[&str]) -> bool {
        for (name, _) in &self.members {
            if keys.contains(&name.as_str()) {
                continue;
            }
            // Going through upper case also folds letters such as `ſ` to ASCII.
            let folded = name.to_uppercase().to_lowercase();
            if keys.iter().any(|key| key.eq_ignore_ascii_case(&folded)) {
                return true;
            }
        }
        false
    }
}

impl fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let members: Vec<_> =
            self.members.iter().map(|(key, value)| format!("{}:{value}", quote(key))).collect();
        write!(f, "{{{}}}", members.join(","))
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor;
        impl<'de> Visitor<'de> for ObjectVisitor {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::new();
                while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
                    members.push((key, value.get()));
                }
                Ok(Object { members })
            }
        }
        deserializer.deserialize_map(ObjectVisitor)
    }
}

/// The JSON text of each item of an array.
pub fn array_items(json: &str) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// `whole` with `replacement` in place of `part`. `part` is found by its address, so it must be a
/// slice of `whole`.
pub(crate) fn replace_slice(whole: &str, part: &str, replacement: &str) -> String {
    let start = (part.as_ptr() as usize).wrapping_sub(whole.as_ptr() as usize);
    let before = whole.get(..start).unwrap_or_default();
    let after = whole.get(start.saturating_add(part.len())..).unwrap_or_default();
    [before, replacement, after].concat()
}

/// Why two parsers could read the valid JSON text `json` differently, if they could.
pub fn ambiguity(json: &str) -> Option<&'static str> {
    // The keys of all the objects that are open, and where each object's own keys start.
    let mut keys: Vec<Cow<'_, str>> = Vec::new();
    let mut first_keys = Vec::new();
    for (token, range) in Tokens::new(json) {
        match token {
            Token::Open if first_keys.len() == MAX_DEPTH => return Some("it is nested too deeply"),
            Token::Open => first_keys.push(keys.len()),
            Token::Key => match decode_string(json.get(range)?) {
                Some(key) if !key.contains('\0') => keys.push(key),
                _ => return Some("a key is not text"),
            },
            Token::Close => {
                let first_key = first_keys.pop()?;
                let own_keys = keys.get_mut(first_key..)?;
                own_keys.sort_unstable();
                if own_keys.array_windows().any(|[key, next]| key == next) {
                    return Some("it has a duplicate key");
                }
                keys.truncate(first_key);
            }
            // Some readers end a line there.
            Token::CarriageReturn => return Some("it has a carriage return inside"),
            Token::String | Token::Scalar => {}
        }
    }
    None
}

/// Applies `mask` to each key, string and number of valid JSON by itself, so that the result is
/// valid JSON too. Strings are decoded first, so a secret is found even if it has escapes.
pub fn mask_values(json: &str, mask: impl Fn(&[u8]) -> Option<Vec<u8>>) -> String {
    let mut result = String::with_capacity(json.len());
    let mut copied_up_to = 0;
    for (token, range) in Tokens::new(json) {
        let Some(raw) = json.get(range.clone()) else { continue };
        let text = match token {
            Token::Key | Token::String => {
                decode_string(raw).unwrap_or(raw.trim_matches('"').into())
            }
            Token::Scalar => raw.into(),
            Token::Open | Token::Close | Token::CarriageReturn => continue,
        };
        if let Some(masked) = mask(text.as_bytes()) {
            result.push_str(json.get(copied_up_to..range.start).unwrap_or_default());
            result.push_str(&quote(&String::from_utf8_lossy(&masked)));
            copied_up_to = range.end;
        }
    }
    result.push_str(json.get(copied_up_to..).unwrap_or_default());
    result
}

/// The value of a JSON string, which is given with its quotes.
fn decode_string(quoted: &str) -> Option<Cow<'_, str>> {
    if quoted.contains('\\') {
        return serde_json::from_str::<String>(quoted).ok().map(Cow::from);
    }
    quoted.get(1..quoted.len().checked_sub(1)?).map(Cow::from)
}

#[derive(Clone, Copy)]
enum Token {
    /// The start of an object or an array.
    Open,
    /// The end of an object or an array.
    Close,
    Key,
    String,
    /// A number, `true`, `false` or `null`.
    Scalar,
    CarriageReturn,
}

/// The tokens of JSON text that is known to be valid, each with its position.
struct Tokens<'a> {
    bytes: &'a [u8],
    offset: usize,
}

impl<'a> Tokens<'a> {
    fn new(json: &'a str) -> Self {
        Self { bytes: json.as_bytes(), offset: 0 }
    }

    fn rest(&self) -> Option<&'a [u8]> {
        self.bytes.get(self.offset..)
    }

    /// Moves past the closing quote of a string. A string that has a colon after it is a key.
    fn finish_string(&mut self) -> Option<Token> {
        loop {
            let quote = self.offset + memchr::memchr(b'"', self.rest()?)?;
            self.offset = quote + 1;
            let before = self.bytes.get(..quote)?;
            let backslashes = before.iter().rev().take_while(|&&byte| byte == b'\\').count();
            let is_escaped = backslashes % 2 == 1;
            if !is_escaped {
                break;
            }
        }
        let next = self.rest()?.iter().find(|byte| !byte.is_ascii_whitespace());
        Some(if next == Some(&b':') { Token::Key } else { Token::String })
    }

    fn finish_scalar(&mut self) -> Option<Token> {
        self.offset += self.rest()?.iter().take_while(|byte| !b",]} \t\r\n".contains(byte)).count();
        Some(Token::Scalar)
    }
}

impl Iterator for Tokens<'_> {
    type Item = (Token, Range<usize>);

    fn next(&mut self) -> Option<Self::Item> {
        let separators = self.rest()?.iter().position(|byte| !b" \t\n,:".contains(byte))?;
        let start = self.offset + separators;
        self.offset = start + 1;
        let token = match self.bytes.get(start)? {
            b'{' | b'[' => Token::Open,
            b'}' | b']' => Token::Close,
            b'\r' => Token::CarriageReturn,
            b'"' => self.finish_string()?,
            _ => self.finish_scalar()?,
        };
        Some((token, start..self.offset))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::Value;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let text = || "[ab\"\\\\:,{}\n é]{0,6}";
        let leaf = prop_oneof![
            text().prop_map(Value::from),
            any::<i32>().prop_map(Value::from),
            Just(Value::Null)
        ];
        leaf.prop_recursive(4, 30, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::btree_map(text(), inner, 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    /// A mask that treats the letter `a` as a secret.
    fn mask(text: &[u8]) -> Option<Vec<u8>> {
        text.contains(&b'a').then(|| String::from_utf8_lossy(text).replace('a', "<A>").into())
    }

    /// What [`mask`] should make of `value`.
    fn expected_masking(value: &Value) -> Value {
        match value {
            Value::String(text) => text.replace('a', "<A>").into(),
            Value::Array(items) => items.iter().map(expected_masking).collect(),
            Value::Object(members) => members
                .iter()
                .map(|(key, value)| (key.replace('a', "<A>"), expected_masking(value)))
                .collect(),
            other => other.clone(),
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() })]

        #[test]
        fn tokens_agree_with_a_real_parser(value in values()) {
            for json in [value.to_string(), format!("{value:#}")] {
                prop_assert_eq!(ambiguity(&json), None);
                let doubled = format!(r#"[{json},{{"k":{json}, "\u006b" :1}}]"#);
                prop_assert_eq!(ambiguity(&doubled), Some("it has a duplicate key"));
                prop_assert_eq!(mask_values(&json, mask).parse::<Value>().unwrap(), expected_masking(&value));
            }
        }
    }
}
