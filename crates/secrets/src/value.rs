//! The value of a secret.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretSlice};

/// The largest secret, in bytes.
pub(crate) const MAX_SIZE: usize = 64 << 10;

/// Bytes that `Debug` does not show, and that are wiped when the last clone is dropped.
#[derive(Debug, Clone)]
pub struct SecretValue(Arc<SecretSlice<u8>>);

impl SecretValue {
    /// Takes the bytes as they are.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new(bytes.into()))
    }

    /// The secret's bytes. Whoever calls this must keep them out of logs and errors.
    pub fn expose(&self) -> &[u8] {
        self.0.expose_secret()
    }

    /// One field of a JSON value. A string is taken without its quotes.
    pub(crate) fn field(&self, pointer: &str) -> Result<Self, String> {
        // The parser's own error could quote the secret.
        let whole: serde_json::Value =
            serde_json::from_slice(self.expose()).map_err(|_| "its value is not JSON")?;
        match whole.pointer(pointer) {
            None | Some(serde_json::Value::Null) => {
                Err(format!("its value has no field {pointer}"))
            }
            Some(serde_json::Value::String(text)) => {
                Self::new(without_line_ends(text).into()).check_usable()
            }
            Some(other) => Ok(Self::new(other.to_string().into())),
        }
    }

    /// Returns the value, unless it could not be put in a variable or a header.
    pub(crate) fn check_usable(self) -> Result<Self, String> {
        match self.expose() {
            [] => Err("its value is empty".into()),
            bytes if bytes.contains(&0) => {
                Err("its value holds a NUL byte, so it is not UTF-8 text".into())
            }
            _ => Ok(self),
        }
    }
}

/// Trims the line break and byte order mark that a one-line JSON string may have kept from the file
/// that it was made from. Spaces stay, because inside quotes they are deliberate.
fn without_line_ends(text: &str) -> &str {
    let line = text.trim_matches(['\r', '\n', '\u{feff}']);
    if line.contains('\n') { text } else { line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_debug_nor_an_error_shows_a_value() {
        let value = SecretValue::new(br#"{"a": {"key": "hunter2", "n": 7}} hunter2"#.to_vec());
        let shown = format!("{value:?} {:?}", value.field("/a"));
        assert!(!shown.contains("hunter2") && !shown.contains("104"), "{shown}");

        let value = SecretValue::new(br#"{"a": {"key": "hunter2", "n": 7}}"#.to_vec());
        assert_eq!(value.field("/a/key").unwrap().expose(), b"hunter2");
        assert_eq!(value.field("/a/n").unwrap().expose(), b"7");
        assert_eq!(value.field("/b").unwrap_err(), "its value has no field /b");
    }
}
