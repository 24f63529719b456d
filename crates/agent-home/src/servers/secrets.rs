//! Finds the secrets in a server's entry, so that they can be masked in all that it says. Pure.

use records::{is_made_of_words, is_secret_name, may_quote_secret};

use super::entry::{Entry, HeaderValue};

/// A shorter value is too likely to occur by chance, and is not masked.
const MIN_MASKED_LENGTH: usize = 8;

/// Whether `entry` may have a secret written in it. A reference to a variable is none.
pub(super) fn may_be_in(entry: Entry<'_>) -> bool {
    let mut values = entry.variables();
    for (name, value) in entry.headers() {
        if let HeaderValue::Text(text) = value {
            values.push((name, text));
        }
    }
    values.retain(|(_, value)| !value.contains('$'));
    values.iter().any(|(name, value)| !is_plain(name, value) || is_secret_name(name))
        || !in_words(&entry.argv().unwrap_or_default()).is_empty()
}

/// The secrets in the value of the variable, header or option `name`.
pub(super) fn in_value<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let mut secrets = Vec::new();
    if let Some((_, after_scheme)) = value.split_once("://") {
        let (authority, path) = after_scheme.split_once('/').unwrap_or((after_scheme, ""));
        let account = authority.rsplit_once('@').map(|(account, _)| account);
        secrets.extend(account.and_then(|account| account.rsplit(':').next()));
        let mut in_query = path.split(['?', '&']).filter_map(|part| part.split_once('='));
        let named = in_query.find(|(name, _)| *name == "key" || is_secret_name(name));
        secrets.extend(named.map(|(_, value)| value));
        secrets.extend(path.split(['/', '?', '&', '=']).filter(|part| may_quote_secret(part)));
    } else if !is_path(value) && (is_secret_name(name) || may_quote_secret(value)) {
        // The token is the last word, after any scheme such as `Bearer`.
        secrets.extend(value.rsplit(' ').next());
    }
    secrets.retain(|secret| secret.len() >= MIN_MASKED_LENGTH && !secret.contains('\0'));
    secrets
}

/// The secrets among a command's words.
pub(super) fn in_words(words: &[String]) -> Vec<&str> {
    let mut secrets = Vec::new();
    let mut option = "";
    for word in words {
        match word.split_once('=') {
            Some((name, value)) if !name.contains(':') => secrets.extend(in_value(name, value)),
            _ if word.starts_with('-') => {}
            _ => secrets.extend(in_value(option, word)),
        }
        option = if word.starts_with('-') && !word.contains('=') { word } else { "" };
    }
    secrets
}

/// Whether the variable `name` plainly holds no secret, such as one with a switch or a path.
pub(super) fn is_plain(name: &str, value: &str) -> bool {
    let is_number = value.parse::<f64>().is_ok();
    let is_bare_url = value.contains("://") && !value.contains(['@', '?']);
    let is_harmless = is_number || is_path(value) || is_bare_url || is_made_of_words(value);
    is_harmless && !is_secret_name(name) && !may_quote_secret(value)
}

fn is_path(value: &str) -> bool {
    value.starts_with(['/', '~']) || value.starts_with("./")
}

#[test]
fn tokens_are_found_in_options_urls_and_assignments() {
    let words = ["npx", "a", "--api-key", "swordfish", "--token=hunter222", "--name", "projects"];
    assert_eq!(in_words(&words.map(String::from)), ["swordfish", "hunter222"]);
    assert_eq!(in_value("DB", "postgres://me:swordfish@db/app"), ["swordfish"]);
    assert_eq!(in_value("url", "https://a.test/mcp?apiKey=swordfish"), ["swordfish"]);
    assert_eq!(in_value("KEY_FILE_TOKEN", "/home/me/token"), [""; 0]);
}
