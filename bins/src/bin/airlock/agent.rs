//! `airlock agent`.

use airlock::cli::{AgentCommand, HookFormat};
use airlock::{Reporter, SUCCESS};
use project::Selection;
use records::{Environment, Refusal};
use serde_json::json;

/// The status of a check that has found something within reach.
const CHECK_FAILED: u8 = 1;

pub(crate) fn dispatch(
    env: &Environment,
    selection: &Selection,
    command: &AgentCommand,
    reporter: Reporter,
) -> Result<u8, Refusal> {
    match *command {
        AgentCommand::Desktop { ref command } => desktop(env, command),
        AgentCommand::Check => check(env),
        AgentCommand::Hook { format, print_settings: true } => print_settings(format, reporter),
        AgentCommand::Hook { format, print_settings: false } => hook(env, selection, format),
    }
}

fn check(env: &Environment) -> Result<u8, Refusal> {
    let mut status = SUCCESS;
    let mut lines = Vec::new();
    for finding in broker::check_from_inside(env)? {
        if !finding.failures.is_empty() {
            status = CHECK_FAILED;
            lines.push(format!("FAIL  {}", finding.claim));
            lines.extend(finding.failures.iter().map(|failure| format!("        {failure}")));
            lines.push(format!("      {}", finding.remedy));
        } else if !diagnostics::is_quiet() {
            lines.push(format!("ok    {}", finding.claim));
        }
    }
    airlock::print_escaped(&lines)?;
    Ok(status)
}

fn desktop(env: &Environment, command: &[String]) -> Result<u8, Refusal> {
    let (name, args) = command.split_first().map_or(("", command), |(name, args)| (name, args));
    let request = broker::desktop_request_for(name, args)?;
    airlock::print_bytes(&session_shim::Client::connect(env)?.desktop(request)?)
}

fn hook(env: &Environment, selection: &Selection, format: HookFormat) -> Result<u8, Refusal> {
    let Some(text) = broker::briefing_for_hook(env, selection)? else { return Ok(SUCCESS) };
    match format {
        HookFormat::Text => airlock::print(text),
        HookFormat::ClaudeCode => airlock::print_json(&json!({
            "hookSpecificOutput": { "hookEventName": "SessionStart", "additionalContext": text }
        })),
    }
}

fn print_settings(format: HookFormat, reporter: Reporter) -> Result<u8, Refusal> {
    match format {
        HookFormat::Text => {
            reporter.notice("Have your agent run this as it starts, and read what it prints:");
            airlock::print("airlock agent hook text\n")
        }
        HookFormat::ClaudeCode => {
            let hook = json!({ "type": "command", "command": "airlock agent hook claude-code" });
            airlock::print_json(&json!({ "hooks": { "SessionStart": [{ "hooks": [hook] }] } }))
        }
    }
}
