//! One setting, and what it means for what a sandbox may do.

use std::fmt;

use serde_json::Value;

use crate::{Name, Origin};

/// One scalar, or one item of a list.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Setting {
    /// Its dotted key.
    pub key: String,
    /// Its value. Paths are absolute.
    pub value: Value,
    /// Where it was set.
    pub origin: Origin,
    pub(crate) meaning: Meaning,
    /// A rule that asks the user may both forbid and permit.
    pub(crate) second_meaning: Option<Meaning>,
    /// A wider permission that includes this one, as writing a path includes reading it.
    pub(crate) included_in: Option<Meaning>,
}

impl Setting {
    pub(crate) fn meanings(&self) -> impl Iterator<Item = &Meaning> {
        [&self.meaning].into_iter().chain(&self.second_meaning)
    }
}

/// The effect of a setting.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Meaning {
    Permits(Capability),
    Forbids(Capability),
    /// It sets a value that is neither wider nor narrower in itself.
    Sets,
    /// It says nothing that another setting, or a default, does not say already.
    Implied,
}

/// Something that may be permitted or forbidden, such as that "the agent" may "write ~/notes".
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Capability {
    pub(crate) subject: Subject,
    pub(crate) action: String,
}

/// Whom a setting is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Session,
    Agent,
    AllTools,
    Tool(Name),
    Server(Name),
    DesktopPrograms,
    Airlock,
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Session => f.write_str("the session"),
            Self::Agent => f.write_str("the agent"),
            Self::AllTools => f.write_str("tools"),
            Self::Tool(name) => write!(f, "the tool `{name}`"),
            Self::Server(name) => write!(f, "the MCP server `{name}`"),
            Self::DesktopPrograms => f.write_str("desktop programs"),
            Self::Airlock => f.write_str("Airlock"),
        }
    }
}
