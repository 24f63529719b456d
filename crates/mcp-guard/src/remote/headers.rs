//! Builds the HTTP headers in which MCP revision 2026-07-28 repeats parts of a request, such as its
//! method. It does no I/O.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};

use crate::json::{self, Object};
use crate::message::Message;

pub(super) const VERSION_HEADER: HeaderName = HeaderName::from_static("mcp-protocol-version");
const METHOD_HEADER: HeaderName = HeaderName::from_static("mcp-method");
const NAME_HEADER: HeaderName = HeaderName::from_static("mcp-name");

/// The key in `_meta` that only requests of that revision have.
const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
const MAX_SCHEMA_DEPTH: usize = 16;
const MAX_TOOLS: usize = 10_000;

/// Knows which arguments of each tool are repeated in headers.
#[derive(Debug, Default)]
pub(super) struct RequestHeaders {
    by_tool: HashMap<String, Vec<ArgumentHeader>>,
}

/// An argument that a tool's schema marks with `x-mcp-header`.
#[derive(Debug)]
struct ArgumentHeader {
    header: HeaderName,
    /// The keys that lead to the argument from the call's `arguments`.
    path: Vec<String>,
}

impl RequestHeaders {
    /// Reads the schemas in the result of a `tools/list`.
    pub(super) fn record_tools(&mut self, result: &Object<'_>) {
        let Some(tools) = result.get("tools").and_then(json::array_items) else { return };
        for tool in tools.into_iter().filter_map(Object::parse) {
            let Some(name) = tool.string("name") else { continue };
            if self.by_tool.len() < MAX_TOOLS || self.by_tool.contains_key(&name) {
                let mut headers = Vec::new();
                find_argument_headers(&tool.object("inputSchema"), &[], &mut headers);
                self.by_tool.insert(name, headers);
            }
        }
    }

    /// The headers for `message`. A message of an earlier revision has none.
    pub(super) fn for_message(&self, message: &Message<'_>) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let params = message.params();
        let Some(version) = params.object("_meta").string(VERSION_KEY) else { return headers };
        append(&mut headers, VERSION_HEADER, &version);

        let Some(method) = message.method.as_deref() else { return headers };
        append(&mut headers, METHOD_HEADER, method);

        let name = match method {
            "tools/call" | "prompts/get" => params.string("name"),
            "resources/read" => params.string("uri"),
            _ if method.starts_with("tasks/") => params.string("taskId"),
            _ => None,
        };
        let Some(name) = name else { return headers };
        append(&mut headers, NAME_HEADER, &name);

        if method == "tools/call"
            && let Some(arguments) = self.by_tool.get(&name)
        {
            for argument in arguments {
                if let Some(value) = argument.value_in(&params) {
                    append(&mut headers, argument.header.clone(), &value);
                }
            }
        }
        headers
    }
}

impl ArgumentHeader {
    /// The argument's value in a call: a string decoded, and anything else as JSON text.
    fn value_in(&self, params: &Object<'_>) -> Option<String> {
        let mut json = params.non_null("arguments")?;
        for key in &self.path {
            json = Object::parse(json)?.non_null(key)?;
        }
        Some(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()))
    }
}

/// Adds to `found` the marked arguments in `schema`, which describes the value at `path`.
fn find_argument_headers(schema: &Object<'_>, path: &[String], found: &mut Vec<ArgumentHeader>) {
    if path.len() >= MAX_SCHEMA_DEPTH {
        return;
    }
    for (key, property) in schema.object("properties").members {
        let Some(property) = Object::parse(property) else { continue };
        let path = [path, &[key]].concat();
        if let Some(name) = property.string("x-mcp-header")
            && let Ok(header) = format!("mcp-param-{name}").parse()
        {
            found.push(ArgumentHeader { header, path: path.clone() });
        }
        find_argument_headers(&property, &path, found);
    }
}

/// Adds a header. A value that HTTP could not carry unchanged is encoded as `=?base64?...?=`.
fn append(headers: &mut HeaderMap, name: HeaderName, value: &str) {
    let is_plain = value.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic())
        && value.trim() == value
        && !(value.starts_with("=?base64?") && value.ends_with("?="));
    let encoded = if is_plain {
        HeaderValue::from_str(value)
    } else {
        HeaderValue::from_str(&format!("=?base64?{}?=", STANDARD.encode(value)))
    };
    // Both forms are printable ASCII, which is always a valid value.
    if let Ok(encoded) = encoded {
        headers.append(name, encoded);
    }
}
