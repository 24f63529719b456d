//! The methods and fields of the protocol's version 1 that may pass.
//!
//! Before you add one, ask what an editor does with it when a hostile agent has chosen its value,
//! and whether an editor may put a secret in it. These are left out on purpose:
//!
//! | Left out | Because |
//! |---|---|
//! | `fs/*`, `terminal/*`, and a tool call's `terminal` | The editor does the work, with no sandbox. |
//! | `mcp/message`, and servers of the type `acp` | The server runs in the editor. |
//! | Authentication methods with a `type` other than `agent` | The editor runs a command with the agent's arguments and variables, or hands over a key. |
//! | Elicitations other than forms, and an image's `uri` | The editor opens the URL, past the proxy. |
//! | A plan's `path`, and a subagent's directories | The editor may open them, and needs neither. |
//! | `providers/*` | The editor sends a provider's key. |
//! | `nes/*`, `document/*` | The editor sends any file that is open, and applies edits to it. |
//! | Suggested prompts | One may link to a file, which the editor then attaches. |
//! | `_meta`, methods that start with `_`, `proxy/*` | They can mean anything. `_meta.terminal-auth` is a command to run. |

use crate::shape::Shape::{Data, Exactly, List, Tagged};
use crate::shape::{Fields, Shape};

/// The version of the protocol that this file describes, as JSON text.
pub(crate) const VERSION: &str = "1";

/// A request or a notification that may pass.
#[derive(Debug)]
pub(crate) struct Method {
    pub(crate) name: &'static str,
    pub(crate) params: Shape,
    /// A notification has none.
    pub(crate) result: Option<Shape>,
}

/// What the editor may ask of the agent.
pub(crate) static FROM_EDITOR: &[Method] = &[
    request("initialize", INITIALIZE, INITIALIZED),
    request("authenticate", flat("methodId"), EMPTY),
    request("logout", EMPTY, EMPTY),
    request("auth/status", EMPTY, AUTH_STATUS),
    request("session/new", SESSION_SETUP, SESSION_STATE),
    request("session/load", SESSION_SETUP, SESSION_STATE),
    request("session/resume", SESSION_SETUP, SESSION_STATE),
    request("session/fork", SESSION_SETUP, SESSION_STATE),
    request("session/list", flat("cwd cursor"), SESSION_LIST),
    request("session/close", flat("sessionId"), EMPTY),
    request("session/delete", flat("sessionId"), EMPTY),
    request("session/set_title", flat("sessionId title"), flat("title")),
    request("session/set_mode", flat("sessionId modeId"), EMPTY),
    // Configuration options have replaced this, but released agents still use it.
    request("session/set_model", flat("sessionId modelId"), EMPTY),
    request("session/set_config_option", CONFIG_CHOICE, SESSION_STATE),
    request("session/prompt", PROMPT, TURN_END),
    notification("session/cancel", flat("sessionId")),
    notification("$/cancel_request", flat("requestId")),
];

/// What the agent may ask of the editor. Each only shows something, or asks the user a question.
pub(crate) static FROM_AGENT: &[Method] = &[
    request("session/request_permission", PERMISSION_REQUEST, PERMISSION_ANSWER),
    request("elicitation/create", FORM, FORM_ANSWER),
    notification("session/update", object("sessionId", &[("update", SESSION_UPDATE)])),
    notification("auth/status_update", AUTH_STATUS),
    notification("$/cancel_request", flat("requestId")),
];

/// The `error` of a response. Its `data` has had authentication methods in it, so is not any JSON.
pub(crate) const ERROR: Shape =
    object("code message", &[("data", flat("details error message method reason sessionId uri"))]);

const EMPTY: Shape = flat("");
const STRINGS: Shape = List(&EMPTY);
const PROGRAM_INFO: Shape = flat("name title version");

// Initialization.

const INITIALIZE: Shape = object(
    "protocolVersion",
    &[("clientInfo", PROGRAM_INFO), ("clientCapabilities", CLIENT_CAPABILITIES)],
);

/// A capability that is absent is off, so the agent uses its own tools for files and commands.
const CLIENT_CAPABILITIES: Shape = object(
    "",
    &[
        ("elicitation", object("", &[("form", EMPTY)])),
        ("plan", EMPTY),
        ("session", CLIENT_SESSION_CAPABILITIES),
        ("subagents", EMPTY),
    ],
);

const CLIENT_SESSION_CAPABILITIES: Shape = object(
    "",
    &[
        ("compaction", EMPTY),
        ("configOptions", object("", &[("boolean", EMPTY)])),
        ("notices", EMPTY),
    ],
);

const INITIALIZED: Shape = object(
    "",
    &[
        ("protocolVersion", Exactly(VERSION)),
        ("agentInfo", PROGRAM_INFO),
        ("agentCapabilities", AGENT_CAPABILITIES),
        ("authMethods", List(&object("id name description", &[("type", Exactly("\"agent\""))]))),
    ],
);

const AGENT_CAPABILITIES: Shape = object(
    "loadSession",
    &[
        ("auth", object("", &[("logout", EMPTY), ("status", EMPTY)])),
        ("mcpCapabilities", flat("http sse")),
        ("promptCapabilities", flat("image audio embeddedContext")),
        ("sessionCapabilities", AGENT_SESSION_CAPABILITIES),
    ],
);

const AGENT_SESSION_CAPABILITIES: Shape = object(
    "",
    &[
        ("additionalDirectories", EMPTY),
        ("close", EMPTY),
        ("delete", EMPTY),
        ("fork", EMPTY),
        ("list", EMPTY),
        ("resume", EMPTY),
        ("systemPrompt", object("", &[("mode", object("", &[("override", EMPTY)]))])),
        ("title", EMPTY),
    ],
);

const AUTH_STATUS: Shape = object(
    "state",
    &[("accounts", List(&flat("label description active name email organization")))],
);

// Sessions.

const SESSION_SETUP: Shape = object(
    "sessionId cwd",
    &[
        ("additionalDirectories", STRINGS),
        ("configOptions", List(&CONFIG_CHOICE)),
        // The gate replaces this with what `servers` makes of it.
        ("mcpServers", Data),
        ("systemPrompt", object("mode", &[("content", List(&CONTENT))])),
    ],
);

const SESSION_STATE: Shape = object(
    "sessionId",
    &[
        ("configOptions", List(&CONFIG_OPTION)),
        ("models", object("currentModelId", &[("availableModels", List(&CHOICE))])),
        ("modes", object("currentModeId", &[("availableModes", List(&CHOICE))])),
    ],
);

const SESSION_LIST: Shape = object("nextCursor", &[("sessions", List(&SESSION_INFO))]);
const SESSION_INFO: Shape =
    object("sessionId cwd title updatedAt", &[("additionalDirectories", STRINGS)]);

/// A mode, a model, or a value of a configuration option.
const CHOICE: Shape = flat("id modelId value name description");
const CHOICE_OR_GROUP: Shape =
    object("value group name description", &[("options", List(&CHOICE))]);
const CONFIG_OPTION: Shape = object(
    "id name description category type currentValue",
    &[("options", List(&CHOICE_OR_GROUP))],
);
const CONFIG_CHOICE: Shape = flat("sessionId configId type value");

// Turns.

const PROMPT: Shape = object("sessionId", &[("prompt", List(&CONTENT))]);
const TURN_END: Shape = object("stopReason", &[("usage", USAGE)]);
const USAGE: Shape =
    flat("totalTokens inputTokens outputTokens thoughtTokens cachedReadTokens cachedWriteTokens");

const ANNOTATIONS: (&str, Shape) =
    ("annotations", object("lastModified priority", &[("audience", STRINGS)]));

const CONTENT: Shape = Tagged {
    tag: "type",
    variants: &[
        ("text", fields("text", &[ANNOTATIONS])),
        ("image", fields("data mimeType", &[ANNOTATIONS])),
        ("audio", fields("data mimeType", &[ANNOTATIONS])),
        ("resource_link", fields("uri name title description mimeType size", &[ANNOTATIONS])),
        ("resource", fields("", &[("resource", flat("uri mimeType text blob")), ANNOTATIONS])),
    ],
};

const TOOL_CALL: Fields = fields(
    "toolCallId title name kind status",
    &[
        ("content", List(&TOOL_CONTENT)),
        ("locations", List(&flat("path line"))),
        ("rawInput", Data),
        ("rawOutput", Data),
    ],
);

const TOOL_CONTENT: Shape = Tagged {
    tag: "type",
    variants: &[
        ("content", fields("", &[("content", CONTENT)])),
        ("diff", fields("path oldText newText", &[])),
        ("session", fields("sessionId", &[])),
    ],
};

const CHUNK: Fields = fields("messageId", &[("content", CONTENT)]);
const PLAN_ENTRIES: (&str, Shape) = ("entries", List(&flat("content priority status")));
const COMMAND: Shape = object("name description", &[("input", flat("hint"))]);

const SUBAGENT: Fields = fields(
    "sessionId title description",
    &[
        ("capabilities", object("", &[("cancel", EMPTY)])),
        ("state", object("state stopReason", &[("usage", USAGE), ("error", ERROR)])),
    ],
);

const SESSION_MESSAGE: Fields = fields(
    "messageId senderSessionId recipientSessionId senderMessageId recipientMessageId",
    &[("content", List(&CONTENT))],
);

const SESSION_UPDATE: Shape = Tagged {
    tag: "sessionUpdate",
    variants: &[
        ("agent_message_chunk", CHUNK),
        ("agent_thought_chunk", CHUNK),
        ("user_message_chunk", CHUNK),
        ("tool_call", TOOL_CALL),
        ("tool_call_update", TOOL_CALL),
        ("plan", fields("", &[PLAN_ENTRIES])),
        ("plan_update", fields("", &[("plan", object("type planId content", &[PLAN_ENTRIES]))])),
        ("plan_removed", fields("planId", &[])),
        ("available_commands_update", fields("", &[("availableCommands", List(&COMMAND))])),
        ("current_mode_update", fields("currentModeId", &[])),
        ("config_option_update", fields("", &[("configOptions", List(&CONFIG_OPTION))])),
        ("session_info_update", fields("title updatedAt", &[])),
        ("usage_update", fields("used size", &[("cost", flat("amount currency"))])),
        ("notice", fields("severity title description", &[])),
        ("compaction_update", fields("compactionId status error", &[("summary", List(&CONTENT))])),
        ("compaction_summary_chunk", fields("compactionId", &[("content", CONTENT)])),
        ("subagent_update", SUBAGENT),
        ("session_message", SESSION_MESSAGE),
        ("session_message_chunk", CHUNK),
    ],
};

// Questions for the user.

const PERMISSION_REQUEST: Shape = object(
    "sessionId",
    &[("toolCall", Shape::Object(TOOL_CALL)), ("options", List(&flat("optionId name kind")))],
);
const PERMISSION_ANSWER: Shape = object("", &[("outcome", flat("outcome optionId"))]);

const FORM: Shape = Tagged {
    tag: "mode",
    variants: &[(
        "form",
        fields("message sessionId toolCallId requestId", &[("requestedSchema", FORM_SCHEMA)]),
    )],
};
/// The agent chooses the names of a form's fields.
const FORM_SCHEMA: Shape =
    object("type title description", &[("properties", Data), ("required", STRINGS)]);
const FORM_ANSWER: Shape = object("action", &[("content", Data)]);

const fn request(name: &'static str, params: Shape, result: Shape) -> Method {
    Method { name, params, result: Some(result) }
}

const fn notification(name: &'static str, params: Shape) -> Method {
    Method { name, params, result: None }
}

const fn fields(scalars: &'static str, nested: &'static [(&'static str, Shape)]) -> Fields {
    Fields { scalars, nested }
}

const fn object(scalars: &'static str, nested: &'static [(&'static str, Shape)]) -> Shape {
    Shape::Object(fields(scalars, nested))
}

/// An object with no object or list in it.
const fn flat(scalars: &'static str) -> Shape {
    object(scalars, &[])
}
