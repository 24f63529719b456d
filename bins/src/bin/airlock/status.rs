//! `airlock status`.

use airlock::cli::FormatArgs;
use broker::{Kind, Sessions, Status};
use host_context::HostContext;
use records::Refusal;

pub(crate) fn show(host: &HostContext, args: &FormatArgs) -> Result<u8, Refusal> {
    let found = Sessions::find(host)?;
    if args.json {
        return airlock::print_json(&serde_json::json!(found));
    }

    let mut lines: Vec<String> = found.sessions.iter().flat_map(describe).collect();
    for id in &found.unresponsive {
        lines.push(format!("{id}  does not answer; it may be suspended"));
    }
    if lines.is_empty() {
        lines.push("No session is running.".into());
    }
    airlock::print_escaped(&lines)
}

fn describe(session: &Status) -> Vec<String> {
    let kind = if session.kind == Kind::Daemon { "daemon" } else { "run" };
    let mut lines = vec![format!("{}  {kind}, process {}", session.root, session.pid)];
    if session.config_changed {
        lines.push("    config changed since it started".into());
    }
    if !session.tools.is_empty() {
        lines.push(format!("    tools: {}", session.tools.join(", ")));
    }
    for secret in &session.secrets {
        if let Some(reason) = &secret.stale {
            lines.push(format!("    secret {} is stale: {reason}", secret.label));
        }
    }
    lines
}
