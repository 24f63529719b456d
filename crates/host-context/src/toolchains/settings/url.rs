//! Takes the credentials out of a registry's address.

/// The bounds within which a part of a path is too plain to be a token.
const MAX_LETTERS: usize = 14;
const MAX_DIGITS_AFTER_LETTERS: usize = 2;
const MAX_DIGITS_ALONE: usize = 8;

/// `url` without its account. It is `None` if a token could be anywhere else in it: in a query, or
/// in a part of its path that is not made of plain words, where some registries put one.
pub(super) fn without_credentials(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, path) = rest.split_at_checked(rest.find('/').unwrap_or(rest.len()))?;
    let host = authority.rsplit('@').next()?;

    let is_host = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c));
    let mut words = path.split(['/', '-', '_', '.', '+']);
    let is_safe = ["http", "https", "sparse+https"].contains(&scheme)
        && is_host
        && words.all(is_plain_word)
        // conda puts a channel's token after `/t/`.
        && !path.starts_with("/t/");
    if is_safe { Some(format!("{scheme}://{host}{path}")) } else { None }
}

/// Whether `text` has an address with an account in it.
pub(super) fn has_account(text: &str) -> bool {
    let mut addresses = text.split("://").skip(1);
    addresses.any(|rest| rest.split(['/', ' ']).next().is_some_and(|host| host.contains('@')))
}

/// Whether `word` is a short word such as `maven2`, or a project's number.
fn is_plain_word(word: &str) -> bool {
    let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let digits = word.len() - letters.len();
    let max_digits = if letters.is_empty() { MAX_DIGITS_ALONE } else { MAX_DIGITS_AFTER_LETTERS };
    digits <= max_digits
        && letters.len() <= MAX_LETTERS
        && letters.chars().all(|c| c.is_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_account_goes_and_a_token_elsewhere_spoils_the_address() {
        let plain = "https://repo.test:8443/api/v4/projects/1234/packages/npm/";
        assert_eq!(without_credentials(plain).as_deref(), Some(plain));
        let with_account = without_credentials("https://me:p@ss@repo.test/simple");
        assert_eq!(with_account.as_deref(), Some("https://repo.test/simple"));
        for url in [
            "https://repo.test/aB3dE9/team/npm/",
            "https://repo.test/t/word/channel",
            "https://repo.test?key=word",
            "https://repo.test/simple?key=word",
            "https://me:pa/ss@repo.test/",
        ] {
            assert_eq!(without_credentials(url), None, "{url}");
        }
    }
}
