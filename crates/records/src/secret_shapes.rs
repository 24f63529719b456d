//! Recognises the secrets that are obvious. Text that passes may still hold one.

use crate::secret_names::is_secret_name;

/// How well-known credentials begin.
const TOKEN_PREFIXES: &[&str] = &[
    "AIza",
    "AKIA",
    "ASIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "hf_",
    "npm_",
    "sk-",
    "sk_",
    "xoxb-",
    "xoxp-",
];

/// A shorter word with one of those prefixes is taken for an ordinary word.
const MIN_TOKEN_LENGTH: usize = 14;

/// Whether `text` has a well-known kind of token, a PEM block, a bearer token, a URL with a
/// password, or an assignment such as `token=VALUE`.
pub fn has_obvious_secret(text: &str) -> bool {
    let mut words = text.split(|c: char| !(c.is_ascii_alphanumeric() || "-_".contains(c)));
    let mut assignments = text.split([' ', '?', '&', '(']).filter_map(|word| word.split_once('='));
    words.any(is_known_token)
        || text.contains("-----BEGIN")
        || text.split("Bearer ").skip(1).any(is_literal)
        || text.split("://").skip(1).any(starts_with_a_password)
        || assignments.any(|(name, value)| is_literal(value) && is_secret_parameter(name))
}

/// Whether a script has a secret written in it: a well-known kind of token, or a value for a variable
/// that is named like one. The patterns with which a script looks for secrets are none.
pub fn has_written_secret(code: &str) -> bool {
    let mut words = code.split(|c: char| !(c.is_ascii_alphanumeric() || "-_".contains(c)));
    words.any(|word| is_known_token(word) && !word.ends_with("EXAMPLE"))
        || code.lines().any(assigns_a_secret)
}

fn assigns_a_secret(line: &str) -> bool {
    const MIN_LENGTH: usize = 8;
    let Some((before, after)) = line.split_once('=') else { return false };
    let name = before.split_whitespace().last().unwrap_or_default();
    let written = after.trim().trim_end_matches(';');
    let value = written.trim_matches(['"', '\'']);
    // Without quotes, only a shell takes it for text, and there no blank follows the sign.
    let is_text = value != written || !after.starts_with(' ');
    is_text
        && is_secret_name(name)
        && value.len() >= MIN_LENGTH
        && value.contains(|c: char| c.is_ascii_digit())
        && value.starts_with(|c: char| c.is_ascii_alphanumeric())
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_+/=.:!@#".contains(c))
}

fn is_known_token(word: &str) -> bool {
    word.len() >= MIN_TOKEN_LENGTH
        && word.contains(|c: char| c.is_ascii_digit())
        && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}

/// In `name=value`, a bare `key` is an API key, and git's `credential.*` settings are no secrets.
fn is_secret_parameter(name: &str) -> bool {
    name == "key" || (is_secret_name(name) && !name.starts_with("credential."))
}

/// Whether the text after a URL's `://` starts with `user:password@`.
fn starts_with_a_password(after_scheme: &str) -> bool {
    let authority = after_scheme.split(['/', ' ']).next().unwrap_or_default();
    let Some((userinfo, _host)) = authority.rsplit_once('@') else {
        return false;
    };
    userinfo.split_once(':').is_some_and(|(_user, password)| is_literal(password))
}

/// Whether a value is spelled out, and is no variable, command or wildcard.
pub(crate) fn is_literal(value: &str) -> bool {
    let value = value.trim_start_matches(['"', '\'']);
    // A search for secrets has `token=|secret=` or `token=[a-z]+`.
    let is_pattern = value.starts_with(['|', '\\'])
        || [".*", ".+", "[a-", "[A-", "[^", "[0-"].iter().any(|it| value.starts_with(it));
    !value.is_empty() && !value.starts_with(['$', '`', '*', '%', '{']) && !is_pattern
}
