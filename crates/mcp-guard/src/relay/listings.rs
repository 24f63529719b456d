//! The parts of MCP that list definitions, and that use them.

use pins_tofu::DefinitionKind;

use crate::json::Object;
use crate::message::Message;

/// The keys of a result that pins cover.
pub(super) const PINNED_KEYS: &[&str] = &["tools", "prompts", "instructions"];

/// A kind of definition that a server lists, and its names in the protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ListedKind {
    pub(super) kind: DefinitionKind,
    /// Its key in a listing and in the server's capabilities, and its name in notifications.
    pub(super) key: &'static str,
    pub(super) list_method: &'static str,
    use_method: &'static str,
}

pub(super) const LISTED_KINDS: [ListedKind; 2] = [
    ListedKind {
        kind: DefinitionKind::Tool,
        key: "tools",
        list_method: "tools/list",
        use_method: "tools/call",
    },
    ListedKind {
        kind: DefinitionKind::Prompt,
        key: "prompts",
        list_method: "prompts/list",
        use_method: "prompts/get",
    },
];

impl ListedKind {
    /// The kind that `message` asks for a listing of.
    pub(super) fn listed_by(message: &Message<'_>) -> Option<Self> {
        let method = message.method.as_deref()?;
        LISTED_KINDS.into_iter().find(|listed| listed.list_method == method)
    }

    /// The kind that `message` calls or gets one of.
    pub(super) fn used_by(message: &Message<'_>) -> Option<Self> {
        let method = message.method.as_deref()?;
        LISTED_KINDS.into_iter().find(|listed| listed.use_method == method)
    }

    /// The kind whose list has changed, if `message` announces that.
    pub(super) fn changed_by(message: &Message<'_>) -> Option<Self> {
        let method = message.method.as_deref()?;
        let key = method.strip_prefix("notifications/")?.strip_suffix("/list_changed")?;
        LISTED_KINDS.into_iter().find(|listed| listed.key == key)
    }
}

/// Whether a page of a listing was asked for with a cursor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum PagePosition {
    First,
    Later,
}

/// The JSON text of the next page's cursor, if there is a next page.
pub(super) fn next_cursor<'a>(result: &Object<'a>) -> Option<&'a str> {
    result.non_null("nextCursor").filter(|cursor| *cursor != "\"\"")
}

/// Whether a result has anything that a client could take for a listing or for instructions.
pub(super) fn has_pinned_keys(result: &str) -> bool {
    let Some(result) = Object::parse(result) else { return false };
    result.has_lookalike_of(PINNED_KEYS) || PINNED_KEYS.iter().any(|key| result.has(key))
}
