//! Tells the parts of a server's entry that plainly hold no secret. Pure.
//!
//! A token can have any shape, so all that is not recognised counts as one.

use records::{
    Host, HostPattern, is_login_name, is_made_of_words, is_plain_command, is_plain_text,
    may_quote_secret,
};

/// The first argument of these programs, after `-y`, names a package.
const PACKAGE_RUNNERS: &[&str] = &["bunx", "npx", "uvx"];
/// Words that are usual in a server's arguments or URL, besides the everyday ones.
const MCP_WORDS: &[&str] = &["mcp", "sse", "stdio"];

/// Whether a variable is a switch, such as `NODE_ENV=production`.
pub(super) fn is_variable(name: &str, value: &str) -> bool {
    let has_plain_name = !name.is_empty() && is_made_of_words(&name.to_ascii_lowercase());
    has_plain_name && !is_for_secret(name) && !value.contains(['$', ' ']) && is_plain_text(value)
}

/// Whether a command has only a program, a package, options, paths and everyday words.
pub(super) fn is_command(argv: &[String]) -> bool {
    let Some((program, mut args)) = argv.split_first() else { return false };
    if !is_file_or_package(program) {
        return false;
    }
    if PACKAGE_RUNNERS.contains(&program.rsplit('/').next().unwrap_or_default()) {
        if let [flag, rest @ ..] = args
            && (flag == "-y" || flag == "--yes")
        {
            args = rest;
        }
        if let [package, rest @ ..] = args
            && is_file_or_package(package)
        {
            args = rest;
        }
    }
    args.iter().all(|argument| is_argument(argument))
}

/// The host and port of a URL that has no account, no query, and only everyday words in its path.
pub(super) fn server_of(url: &str) -> Option<HostPattern> {
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"))?;
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = Host::from_authority(authority.as_bytes()).ok()?;

    // Some services give each user a secret subdomain.
    let is_plain_host = match &host {
        Host::Name(name) => is_made_of_words(name.as_str()),
        Host::Address(_) => true,
    };
    let is_plain_path = !path.contains(['?', '#', '$', '%'])
        && path.split('/').all(|part| MCP_WORDS.contains(&part) || is_plain_text(part));
    if !is_plain_host || !is_plain_path {
        return None;
    }
    let server = HostPattern::from(host);
    Some(port.map_or_else(|| server.clone(), |port| server.with_port(port)))
}

fn is_file_or_package(word: &str) -> bool {
    let has_only_path_characters = word.chars().all(|c| c.is_alphanumeric() || "/@._-".contains(c));
    has_only_path_characters && !word.starts_with('-') && !may_quote_secret(word)
}

fn is_argument(argument: &str) -> bool {
    let option = argument.split('=').next().unwrap_or_default();
    if (option.starts_with('-') || argument.contains('=')) && is_for_secret(option) {
        return false;
    }
    if argument.contains("://") {
        return server_of(argument).is_some();
    }
    // Any word is plain as a command's first, so this is judged as the second.
    let is_plain = MCP_WORDS.contains(&argument) || is_plain_command(&format!("x {argument}"));
    is_plain && !argument.contains(['$', ' ']) && !may_quote_secret(argument)
}

/// Whether the name of a variable or an option says that its value is a secret, however plain.
fn is_for_secret(name: &str) -> bool {
    let name = name.trim_start_matches('-');
    is_login_name(name) || name.eq_ignore_ascii_case("key")
}
