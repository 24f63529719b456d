//! Rebuilds a `.condarc` with its channels and a few switches.

use records::{has_obvious_secret, is_made_of_words};

use super::rebuilt::Rebuilt;
use super::url;

/// The top-level keys that are kept.
const KEYS: &[&str] = &[
    "always_yes",
    "auto_activate",
    "auto_activate_base",
    "auto_update_conda",
    "changeps1",
    "channel_alias",
    "channel_priority",
    "channels",
    "custom_channels",
    "default_channels",
    "mirrored_channels",
    "notify_outdated_conda",
    "offline",
    "show_channel_urls",
    "solver",
];

/// Keeps the lines of known keys whose every word is safe. Anything that is left out counts as a
/// credential, even a comment.
pub(super) fn rebuild(text: &str) -> Rebuilt {
    let mut rebuilt = Rebuilt::default();
    let mut is_in_known_key = false;
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        // A line that is not indented, a list item or a comment starts a top-level key.
        if !line.starts_with([' ', '\t', '-', '#']) {
            is_in_known_key = line.split_once(':').is_some_and(|(key, _)| KEYS.contains(&key));
        }
        let mut words = line.split([' ', '\t', ',', '[', ']', '"', '\'']);
        if is_in_known_key && words.all(is_safe) {
            rebuilt.push_line(line);
        } else {
            rebuilt.had_credential = true;
        }
    }
    rebuilt
}

fn is_safe(word: &str) -> bool {
    if word.contains("://") {
        return url::without_credentials(word).is_some_and(|safe| safe == word);
    }
    // conda puts a channel's token after `t/`.
    is_made_of_words(word) && !word.starts_with("t/") && !has_obvious_secret(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channels_stay_unless_they_hold_a_token() {
        let plain = "channels:\n  - conda-forge\nmirrored_channels:\n  conda-forge:\n    - https://r.test/conda-forge\n";
        assert_eq!(rebuild(plain), Rebuilt { text: plain.into(), had_credential: false });
        let text = "channels:\r\n- https://r.test/t/sesame/team\r\n# sesame\r\n- defaults\r\n\
                    proxy_servers:\r\n  http: sesame\r\n";
        let expected = Rebuilt { text: "channels:\n- defaults\n".into(), had_credential: true };
        assert_eq!(rebuild(text), expected);
    }
}
