//! Points to `airlock run` when a program's name is typed in place of a command.

use airlock::cli::Cli;
use clap::error::{ContextKind, ContextValue};
use clap::{CommandFactory, Parser};
use records::{Code, Environment, Refusal};

/// These get the hint even where they are not installed.
const AGENTS: &[&str] =
    &["aider", "claude", "codex", "copilot", "gemini", "goose", "opencode", "pi"];

/// Replaces `refusal`, which is for the command line, if that has a program where a command belongs.
pub(crate) fn add_to(refusal: Refusal, env: &Environment) -> Refusal {
    let Err(error) = Cli::try_parse() else { return refusal };
    let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidSubcommand) else {
        return refusal;
    };
    let is_agent = AGENTS.contains(&word.as_str());
    if follows_a_command(word) || !(is_agent || is_program(word, env)) {
        return refusal;
    }

    let program = records::escape_bytes(&quoted(word));
    let mut remedy = format!("To run it in a sandbox: `airlock run -- {program}`.");
    if !is_agent
        && let Some(ContextValue::Strings(similar)) = error.get(ContextKind::SuggestedSubcommand)
        && let Some(closest) = similar.last()
    {
        remedy += &format!(" Or did you mean `airlock {closest}`?");
    }
    Refusal::new(Code::Usage, format!("{word:?} is not one of Airlock's commands"), remedy)
}

/// Whether one of Airlock's commands comes before `word`, or is `word` itself.
fn follows_a_command(word: &str) -> bool {
    let cli = Cli::command();
    let mut earlier = std::env::args_os().skip(1).take_while(|argument| argument != word);
    earlier.any(|argument| cli.find_subcommand(argument).is_some())
        || cli.find_subcommand(word).is_some()
}

fn is_program(word: &str, env: &Environment) -> bool {
    if word.contains('/') {
        return std::path::Path::new(word).is_file();
    }
    let directories: Vec<_> = std::env::split_paths(env.get("PATH").unwrap_or_default()).collect();
    host_context::find_on_path(word.as_ref(), &directories).is_some()
}

fn quoted(word: &str) -> Vec<u8> {
    let is_plain =
        word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./+".contains(&byte));
    if is_plain { word.into() } else { records::shell_quote(word.as_bytes()) }
}
