//! `airlock exec` and `airlock list`, which are clients of a running session.

use std::ffi::OsString;

use airlock::cli::FormatArgs;
use records::{Environment, Refusal};
use session_shim::{Client, ListedTool};

pub(crate) fn exec(env: &Environment, command: Vec<OsString>) -> Result<u8, Refusal> {
    let mut words = command.into_iter();
    // Clap has required at least one word.
    let tool = words.next().unwrap_or_default();
    Client::connect(env)?.call(tool, words.collect())
}

pub(crate) fn list(env: &Environment, args: &FormatArgs) -> Result<u8, Refusal> {
    let listing = Client::connect(env)?.list(env)?;
    if args.json {
        return airlock::print_json(&serde_json::json!(listing));
    }

    let mut lines: Vec<String> = listing.tools.iter().flat_map(describe).collect();
    if lines.is_empty() {
        lines.push("This session has no tools.".into());
    }
    lines.push(format!("How to work here: {}", listing.guide));
    let trimmed: Vec<String> = lines.iter().map(|line| line.trim_end().into()).collect();
    airlock::print_escaped(&trimmed)
}

fn describe(tool: &ListedTool) -> Vec<String> {
    let description = tool.description.as_deref().unwrap_or_default();
    let mut lines = vec![format!("{}  {description}", tool.name)];
    for (verb, items) in [
        ("takes", &tool.allow_args),
        ("refuses", &tool.deny_args),
        ("asks the user for", &tool.ask_args),
        ("reaches", &tool.network),
    ] {
        if !items.is_empty() {
            lines.push(format!("    {verb}: {}", items.join(", ")));
        }
    }
    lines
}
