//! Random values that prove who is asking.

use std::fmt;

use subtle::ConstantTimeEq;

/// A session's token or key. `Debug` does not show it.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// A token made of bytes that the caller drew at random.
    pub fn new(random: [u8; 32]) -> Self {
        Self(hex::encode(random))
    }

    /// The text, to give to whoever is to hold it.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether `offered` is this token. The comparison takes constant time, so that it does not
    /// reveal how much of a guess was right.
    pub fn accepts(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}

impl From<String> for Token {
    /// Wraps existing text as a token. The text must contain something drawn at random.
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
