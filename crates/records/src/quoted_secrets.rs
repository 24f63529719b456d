//! Recognises the commands and settings in which people write a secret, of whatever shape.

use crate::plain_text::is_made_of_words;
use crate::secret_names::is_secret_name;
use crate::secret_shapes::{has_obvious_secret, is_literal};

/// A shorter run of letters and digits is taken for a name or an abbreviated hash.
const MIN_RANDOM_LENGTH: usize = 24;

/// The arguments of these programs are text to show or to look for, and no credential.
const PRINTERS: &[&str] = &["echo", "grep", "printf", "touch"];

/// Whether a command or a value may have a secret written in it. Besides the obvious ones, that is a
/// value after an option or a header that is named for one, a URL such as a webhook's, and a long
/// run of random letters and digits.
///
/// This is for text that is of no use unless it comes whole, such as a hook.
pub fn may_quote_secret(text: &str) -> bool {
    if has_obvious_secret(text) {
        return true;
    }
    let mut previous = "";
    let mut is_printed = false;
    for word in text.split_whitespace() {
        let bare = word.trim_matches(['"', '\'', ',', ';']);
        is_printed =
            PRINTERS.contains(&bare) || (is_printed && !previous.ends_with([';', '&', '|']));
        if is_value_of_secret(previous, bare)
            || has_secret_after_colon(bare)
            || is_secret_url(bare)
            || (!is_printed && is_random(bare))
        {
            return true;
        }
        previous = word;
    }
    false
}

/// Whether the text of a settings file, in any usual format, may have a secret in it.
pub fn may_hold_secret(text: &str) -> bool {
    for entry in text.split(['\n', ',', '{']) {
        if let Some((name, value)) = entry.split_once([':', '='])
            && is_secret_name(name.trim().trim_matches(['"', '\'']))
            && is_written_out(value.trim().trim_start_matches("Bearer "))
        {
            return true;
        }
    }
    text.lines().any(may_quote_secret)
}

/// Whether `word` follows an option such as `--token`, or a header's name such as `X-Api-Key:`.
fn is_value_of_secret(previous: &str, word: &str) -> bool {
    let previous = previous.trim_start_matches(['"', '\'']);
    if matches!(previous, "-u" | "--user") {
        return word.split_once(':').is_some_and(|(_, password)| is_written_out(password));
    }
    let is_named = match previous.strip_suffix(':') {
        Some(header) => is_secret_header(header),
        None => previous.starts_with("--") && !previous.contains('=') && is_secret_name(previous),
    };
    // What follows `Bearer` is judged by itself, since it is often a variable.
    is_named && is_written_out(word) && word != "Bearer"
}

/// Whether `word` is a header with no space in it, such as `X-Api-Key:abc`.
fn has_secret_after_colon(word: &str) -> bool {
    word.split_once(':')
        .is_some_and(|(name, value)| is_secret_header(name) && is_written_out(value))
}

/// A word such as `secret:` is more often prose, so only what is spelled like a header counts.
fn is_secret_header(name: &str) -> bool {
    let is_header = name.contains('-') || ["Authorization", "Cookie"].contains(&name);
    is_header && name.chars().all(|c| c.is_ascii_alphabetic() || c == '-') && is_secret_name(name)
}

/// Whether `word` has a URL with an account, a query, or a path that is not made of words.
fn is_secret_url(word: &str) -> bool {
    let Some((scheme, rest)) = word.split_once("://") else { return false };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let is_doubtful = |part: &str| is_literal(part) && part.len() > 8 && !is_made_of_words(part);
    let account = authority.rsplit_once('@').map_or("", |(account, _)| account);
    !scheme.ends_with("file")
        && (is_doubtful(account) || path.split(['/', '?', '&', '=']).any(is_doubtful))
}

/// Whether `word` is no path, and has a long run of both letters and digits.
fn is_random(word: &str) -> bool {
    let value = word.rsplit('=').find(|part| !part.is_empty()).unwrap_or(word);
    if value.trim_start_matches(['"', '\'', '>', '(']).starts_with(['/', '~', '.', '$']) {
        return false;
    }
    word.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        run.len() >= MIN_RANDOM_LENGTH
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(|c: char| c.is_ascii_alphabetic())
    })
}

/// Whether a value is spelled out, and is no option, path, switch or list.
fn is_written_out(value: &str) -> bool {
    let value = value.trim_matches(['"', '\'', '}', ' ', '\r']);
    is_literal(value)
        && !value.starts_with(['-', '/', '~', '[', '|', '&', '>', '<'])
        && !matches!(value, "true" | "false" | "null")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_with_a_credential_is_told_from_one_without() {
        for hook in [
            "curl -H 'X-Api-Key: swordfish' https://a.test",
            "curl -H X-Auth:swordfish https://a.test",
            "curl -H 'Authorization: Basic c3dvcmRmaXNo' https://a.test",
            "curl -u me:swordfish https://a.test",
            "curl -d done https://hooks.a.test/services/T0123/B0456/aB3dE5fG7hI9",
            "~/bin/notify --token swordfish",
            "API_TOKEN=swordfish ~/bin/notify",
            "echo done; ~/bin/notify 0123456789abcdef0123456789abcdef",
        ] {
            assert!(may_quote_secret(hook), "{hook}");
        }
        for hook in [
            "jq -r .tool_input.command | grep -q 'rm -rf' && exit 2",
            "curl -H \"Authorization: Bearer $TOKEN\" https://a.test/v1/notifications",
            "python3 /nix/store/0123456789abcdef0123456789abcdef-guard/main.py --check-secrets -q",
            "echo 'Blocked, this looks like a secret: do not commit it' >&2",
            "~/bin/notify --token-file ~/token --api-key \"$KEY\"",
        ] {
            assert!(!may_quote_secret(hook), "{hook}");
        }
    }

    #[test]
    fn a_settings_file_with_a_credential_is_told_from_one_without() {
        for text in [r#"{"api_key": "swordfish"}"#, "url: a\r\ntoken: swordfish", "PASSWORD=x1"] {
            assert!(may_hold_secret(text), "{text}");
        }
        for text in [r#"{"TOKEN": "${TOKEN}", "secrets": ["*.pem"]}"#, "check_secrets: true"] {
            assert!(!may_hold_secret(text), "{text}");
        }
    }
}
