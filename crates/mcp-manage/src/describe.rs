//! Puts a server's grants and command into words for the user. Pure, and not yet escaped.

use config_layers::{EnvValue, McpServer, PathBases};
use records::is_secret_name;

/// What a policy grants, with a line for each kind of grant. Each line starts with a verb.
pub(crate) fn grants(policy: &McpServer, bases: &PathBases) -> Vec<String> {
    // The server may start in any project, so paths are shown from the home and not from the root.
    let bases = PathBases { root: bases.home.clone(), home: bases.home.clone() };

    let mut lines = Vec::new();
    let mut add_line = |verb: &str, items: Vec<String>| {
        if !items.is_empty() {
            lines.push(format!("{verb} {}", items.join("; ")));
        }
    };
    add_line("may read", policy.read.iter().map(|path| bases.display_path(path)).collect());
    add_line(
        "may read and write",
        policy.write.iter().map(|path| bases.display_path(path)).collect(),
    );
    add_line("may connect to", policy.network.iter().map(ToString::to_string).collect());
    add_line(
        "may reach this machine's port",
        policy.host_ports.iter().map(ToString::to_string).collect(),
    );
    add_line("inherits", policy.passthrough_env.iter().map(ToString::to_string).collect());
    let variables = policy.env.iter().map(|(name, value)| match value {
        EnvValue::Text(text) => format!("{name}={text}"),
        EnvValue::Secret(secret) => format!("{name}, from {}", secret.id),
    });
    add_line("is given", variables.collect());

    if lines.is_empty() {
        lines.push("has a private home and its own program files, and nothing else".into());
    }
    lines
}

/// A command line with `...` for the value of each flag whose name suggests a secret.
pub(crate) fn command_without_secrets(words: &[String]) -> Vec<String> {
    let is_secret_flag = |word: &str| word.starts_with('-') && is_secret_name(word);

    let mut shown = Vec::new();
    let mut follows_secret_flag = false;
    for word in words {
        shown.push(match word.split_once('=') {
            Some((flag, _)) if is_secret_flag(flag) => format!("{flag}=..."),
            _ if follows_secret_flag && !word.starts_with('-') => "...".into(),
            _ => word.clone(),
        });
        follows_secret_flag = is_secret_flag(word) && !word.contains('=');
    }
    shown
}
