//! `airlock status`.

use std::collections::BTreeMap;

use airlock::cli::StatusArgs;
use airlock::{Reporter, SUCCESS};
use broker::{Kind, ListeningPort, RecordedSession, Sessions, Status};
use host_context::HostContext;
use records::Refusal;
use serde_json::{Value, json};

pub(crate) fn show(
    host: &HostContext,
    args: &StatusArgs,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    let found = Sessions::with_ports(host)?;
    if args.all {
        let (recorded, unreadable) = RecordedSession::all(host)?;
        if args.json {
            airlock::print_json(&all_as_json(&recorded, &found))?;
        } else {
            airlock::print_escaped(&describe_all(&recorded, &found))?;
        }
        reporter.finish_with(unreadable)?;
        return Ok(SUCCESS);
    }
    if args.json {
        return airlock::print_json(&json!(found));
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
    let mut lines =
        vec![format!("{}  {kind}, process {}, session {}", session.root, session.pid, session.id)];
    if session.config_changed {
        lines.push("    config changed since it started".into());
    }
    if !session.tools.is_empty() {
        lines.push(format!("    tools: {}", session.tools.join(", ")));
    }
    if session.pending > 0 {
        lines.push(format!(
            "    waiting for your answer: {}. See `airlock pending`.",
            session.pending
        ));
    }
    for ListeningPort { port, host_port, command, .. } in &session.listening {
        lines.push(match (host_port, command) {
            (Some(host_port), _) => format!("    port {port} is open at localhost:{host_port}"),
            (None, command) => {
                format!(
                    "    port {port} is listened on. To open it: {}",
                    command.as_deref().unwrap_or_default()
                )
            }
        });
    }
    for secret in &session.secrets {
        if let Some(reason) = &secret.stale {
            lines.push(format!("    secret {} is stale: {reason}", secret.label));
        }
    }
    lines
}

/// A running session has the fields of a past one, and those that it has without `--all`.
fn all_as_json(recorded: &[RecordedSession], found: &Sessions) -> Value {
    let mut sessions: Vec<Value> = recorded.iter().map(|session| json!(session)).collect();
    for status in &found.sessions {
        if recorded.iter().all(|session| session.id != status.id) {
            // A daemon is not on record, and nor is a session that has another data directory.
            let command: &[&str] =
                if status.kind == Kind::Daemon { &["airlock", "daemon", "run"] } else { &[] };
            sessions.push(json!({
                "id": status.id, "command": command, "started": null, "ended": null, "status": null,
                "running": true, "checkpoint": false, "draft": null,
            }));
        }
        let session =
            sessions.iter_mut().find(|session| session.get("id") == Some(&json!(status.id)));
        if let (Some(Value::Object(fields)), Value::Object(live)) = (session, json!(status)) {
            fields.extend(live);
        }
    }
    json!({ "sessions": sessions, "unresponsive": found.unresponsive })
}

/// Each project's sessions under its path, the oldest first.
fn describe_all(recorded: &[RecordedSession], found: &Sessions) -> Vec<String> {
    let mut by_project: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for session in recorded {
        let state = match session.status {
            _ if session.running => "running".into(),
            Some(status) => format!("status {status}"),
            None => "killed".into(),
        };
        let mut line = format!(
            "  {:<22}  {:.19}Z  {state:<10}  {}",
            session.id, session.started, session.short_command
        );
        if let Some(draft) = &session.draft {
            line += &format!("  (draft {draft})");
        }
        if !session.checkpoint {
            line += "  (no checkpoint)";
        }
        by_project.entry(&session.root).or_default().push(line);
    }
    for daemon in found.sessions.iter().filter(|session| session.kind == Kind::Daemon) {
        by_project
            .entry(&daemon.root)
            .or_default()
            .push(format!("  a daemon is running, as process {}", daemon.pid));
    }

    let mut lines = Vec::new();
    for (root, sessions) in by_project {
        lines.push(root.to_owned());
        lines.extend(sessions);
    }
    if lines.is_empty() {
        lines.push("No session is on record.".into());
    }
    lines
}
