//! Values that are checked as they are parsed.

mod checkpoint;
mod ports;
mod request_rule;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::checkpoint::Checkpoint;
pub use self::ports::{MAX_HOST_PORTS, PortRange, PublishedPort};
pub(crate) use self::request_rule::RequestRule;

/// The longest name of a variable, a header, a secret or a tool.
const MAX_WORD_LENGTH: usize = 128;

/// Declares string types that can hold only valid text. Each entry has the type's name, the test,
/// and the end of the error message that starts `"TEXT" is not`.
macro_rules! checked_strings {
    ($($(#[$doc:meta])* $vis:vis $name:ident, $valid:expr, $expected:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline)]
        $vis struct $name(String);

        impl $name {
            /// The text.
            $vis fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let valid: fn(&str) -> bool = $valid;
                if valid(&text) { Ok(Self(text)) } else { Err(format!("{text:?} is not {}", $expected)) }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    )*};
}

checked_strings! {
    /// The name of an environment variable.
    pub VarName,
    |text| is_word(text, "_") && !text.starts_with(|c: char| c.is_ascii_digit()),
    "a variable's name: use letters, digits and `_`, and no wildcard";

    /// The name of a secret, tool, snapshot or server. It is safe as a file name.
    pub Name,
    |text| is_word(text, "_-.+") && !text.starts_with(['-', '.']),
    "a usable name: use letters, digits, `_`, `-` and `.`, and start with a letter or digit";

    /// Any text that can be passed to a program.
    pub(crate) PlainText,
    |text| !text.contains('\0'),
    "usable: it holds a NUL character";

    /// A JSON pointer.
    pub(crate) JsonPointer,
    |text| text.starts_with('/'),
    "a JSON pointer, such as \"/Credentials/AccessKeyId\"";

    /// The name of an HTTP header.
    pub(crate) HeaderName,
    |text| is_word(text, "-_"),
    "a header's name";

    /// A header's value, with `{secret}` where the secret goes.
    pub(crate) HeaderTemplate,
    |text| text.contains("{secret}") && !text.contains(char::is_control),
    "a header's value with `{secret}` in it";

    /// Words to match against a tool's arguments.
    pub(crate) ArgumentRule,
    |text| !text.trim().is_empty() && !text.contains('\0'),
    "a rule for arguments, such as \"pr *\"";

    /// An `http://`, `https://` or `socks5://` URL.
    pub(crate) ProxyUrl,
    is_proxy_url,
    "a proxy's URL, such as \"http://proxy.example:3128\"";
}

impl From<&VarName> for Name {
    /// Every variable's name is a valid name too.
    fn from(variable: &VarName) -> Self {
        Self(variable.0.clone())
    }
}

fn is_proxy_url(text: &str) -> bool {
    let Some((scheme, rest)) = text.split_once("://") else { return false };
    let host = rest.trim_end_matches('/').rsplit('@').next().unwrap_or_default();
    matches!(scheme, "http" | "https" | "socks" | "socks5" | "socks5h")
        && records::Host::from_authority(host.as_bytes()).is_ok()
}

/// Whether `text` is of a usable length, and has only ASCII letters, digits and `symbols`.
fn is_word(text: &str, symbols: &str) -> bool {
    (1..=MAX_WORD_LENGTH).contains(&text.len())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || symbols.contains(c))
}

/// A program and its arguments. No shell is involved.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Vec<String>")]
#[schemars(inline)]
pub struct CommandLine(Vec<String>);

impl CommandLine {
    /// The program, then each argument.
    pub fn words(&self) -> &[String] {
        &self.0
    }
}

impl From<&Name> for CommandLine {
    fn from(name: &Name) -> Self {
        Self(vec![name.0.clone()])
    }
}

impl TryFrom<Vec<String>> for CommandLine {
    type Error = &'static str;

    fn try_from(words: Vec<String>) -> Result<Self, Self::Error> {
        if words.first().is_none_or(String::is_empty) {
            Err("a command needs a program")
        } else if words.iter().any(|word| word.contains('\0')) {
            Err("a command cannot hold a NUL character")
        } else {
            Ok(Self(words))
        }
    }
}

/// What happens to a connection to a host that no list names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unlisted {
    /// Refuse it.
    Deny,
    /// Hold it until the user allows it.
    Ask,
    /// Let it through, and log it.
    Allow,
}

/// Where an agent's subscription login is kept. They are in order, from the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LoginPlace {
    /// With Airlock. The agent holds stand-ins, and the proxy attaches the real tokens.
    Outside,
    /// In the private home, where the agent can read it.
    Inside,
}

/// What a tool may do with the project.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ProjectAccess {
    /// The tool can read and write the project.
    #[default]
    Write,
    /// The tool can only read the project.
    Read,
    /// The tool cannot see the project.
    None,
}
