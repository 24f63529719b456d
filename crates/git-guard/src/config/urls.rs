//! Takes the credentials out of the URLs that git stores. It does no I/O.

use std::ops::Range;

use records::{has_obvious_secret, is_made_of_words};

/// Stands for a URL that cannot be shown. With no URL at all, git would fall back to another.
const WITHHELD: &str = "withheld://by-airlock";

/// An account's name is shorter than this, and most tokens are longer.
const TOKEN_LENGTH: usize = 20;

/// A shorter word is taken for a name, however random it looks. Each part of a UUID is shorter.
const RANDOM_LENGTH: usize = 13;

/// A repository's URL or path, without its password and its query. Over HTTP it loses the user's
/// name too, since that may be a token.
pub(crate) fn of_repository(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        let has_password = url.split_once('@').is_some_and(|(user, _)| user.contains(':'));
        let is_safe = !url.contains("::") && !has_password && !has_obvious_secret(url);
        return if is_safe { url.to_owned() } else { WITHHELD.into() };
    };
    let (account, place) = split_account(rest);
    let place = place.split(['?', '#']).next().unwrap_or_default();
    let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c));
    let has_token = scheme.contains("http") && token_in_path(place).is_some();
    // `ext::` is followed by a command.
    if !is_scheme || scheme.starts_with("ext::") || has_obvious_secret(place) || has_token {
        return WITHHELD.into();
    }
    let user = account.split(':').next().unwrap_or_default();
    if user.is_empty() || !(scheme.contains("ssh") || scheme.contains("codecommit")) {
        format!("{scheme}://{place}")
    } else {
        format!("{scheme}://{user}@{place}")
    }
}

/// Like [`of_repository`], for a service whose path may be its password.
pub(crate) fn of_service(url: &str) -> String {
    let url = of_repository(url);
    let after_scheme = url.split_once("://").map_or(&*url, |(_, rest)| rest);
    let path = after_scheme.split_once('/').map_or("", |(_, path)| path);
    if is_made_of_words(path) { url } else { WITHHELD.into() }
}

/// Whether `url` has a password, or a token for a user or in its path. It needs no scheme.
pub(crate) fn has_credential(url: &str) -> bool {
    let (account, place) = split_account(url.split_once("://").map_or(url, |(_, rest)| rest));
    let (user, password) = account.split_once(':').unwrap_or((account, ""));
    let is_user_a_token = user.len() >= TOKEN_LENGTH && !is_made_of_words(user);
    let is_token = url.starts_with("http") && (is_user_a_token || token_in_path(place).is_some());
    !url.contains(' ') && (is_token || !password.is_empty() || has_obvious_secret(url))
}

/// Overwrites the account, the query and any token in the path of each URL in `text`. The length
/// stays.
pub(crate) fn masked(text: &[u8]) -> Vec<u8> {
    let mut bytes = text.to_vec();
    for word in bytes.split_mut(u8::is_ascii_whitespace) {
        let Some(at) = word.windows(3).position(|window| window == b"://") else { continue };
        let is_http = word.starts_with(b"http");
        let rest = word.get_mut(at + 3..).unwrap_or_default();
        let Ok(spelled) = str::from_utf8(rest) else { continue };
        let (account, _) = split_account(spelled);
        let secret_length = if is_http || account.contains(':') { account.len() } else { 0 };
        // In a reflog, a colon follows the last word of the command.
        let end = spelled.trim_end_matches(':').len();
        let query = spelled.find('?').map_or(end, |mark| mark + 1)..end;
        let token = if is_http { token_in_path(spelled).unwrap_or_default() } else { 0..0 };
        for range in [0..secret_length, token, query] {
            rest.get_mut(range).unwrap_or_default().fill(b'*');
        }
    }
    bytes
}

/// Where a directory of the path is named at random. `rest` follows a URL's scheme. The last name
/// does not count, since a gist has such a name, and nor does what follows a repository's `.git`.
fn token_in_path(rest: &str) -> Option<Range<usize>> {
    let (directories, _) = rest.trim_end_matches('/').rsplit_once('/')?;
    let mut start = 0;
    for name in directories.split('/') {
        if name.ends_with(".git") && start > 0 {
            break;
        }
        if start > 0 && name.split(['-', '_', '.']).any(is_random) {
            return Some(start..start + name.len());
        }
        start += name.len() + 1;
    }
    None
}

/// Whether letters and digits, or small letters and capitals, take turns as they do in no name.
fn is_random(word: &str) -> bool {
    let changes = |is_of_kind: fn(&u8) -> bool| {
        let kinds: Vec<bool> = word.as_bytes().iter().map(is_of_kind).collect();
        kinds.windows(2).filter(|pair| pair.first() != pair.last()).count()
    };
    word.len() >= RANDOM_LENGTH
        && word.chars().all(|c| c.is_ascii_alphanumeric())
        && (changes(u8::is_ascii_digit) > 3 || changes(u8::is_ascii_uppercase) * 2 > word.len())
}

/// Splits what follows a URL's scheme into the account, which may be empty, and the rest.
fn split_account(rest: &str) -> (&str, &str) {
    let authority = rest.split('/').next().unwrap_or_default();
    let server = authority.rsplit('@').next().unwrap_or_default();
    // People paste a password with a slash in it, and then what follows the colon is no port.
    let is_cut_short = !server.starts_with('[')
        && server.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let at = if is_cut_short { rest.rfind('@') } else { authority.rfind('@') };
    match at.and_then(|at| rest.split_at_checked(at)) {
        Some((account, place)) => (account, place.trim_start_matches('@')),
        None => ("", rest),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_keeps_only_the_place() {
        for (url, shown) in [
            ("https://sesame@a.test/r.git?token=sesame", "https://a.test/r.git"),
            ("https://me:se/sa@me@a.test/r", "https://a.test/r"),
            ("ssh://git:sesame@a.test:22/r", "ssh://git@a.test:22/r"),
            ("hg::https://me:sesame@a.test/r", "hg::https://a.test/r"),
            ("https://a.test/@scope/r", "https://a.test/@scope/r"),
            ("git@a.test:o/r", "git@a.test:o/r"),
            ("https://a.test/t/4f2a9c1e77b0d3a5/r.git", WITHHELD),
            ("https://a.test/me/4f2a9c1e77b0d3a5", "https://a.test/me/4f2a9c1e77b0d3a5"),
            ("https://a.test/MyWeb3Company2024/r", "https://a.test/MyWeb3Company2024/r"),
            ("me:sesame@a.test:o/r", WITHHELD),
            ("ext::sshpass -p sesame ssh a.test", WITHHELD),
        ] {
            assert_eq!(of_repository(url), shown);
        }
        assert_eq!(of_service("https://lfs.test/4f2a9c1e/app"), WITHHELD);
    }

    #[test]
    fn masking_keeps_the_length() {
        let line = b"pull https://me:sesame@a.test/r?k=v: done ssh://git@a.test/r\n";
        assert_eq!(masked(line), b"pull https://*********@a.test/r?***: done ssh://git@a.test/r\n");
    }
}
