//! A registry's address, and the places in it where a credential can be.

use std::fmt;

use percent_encoding::percent_decode_str;
use records::{Host, HostPattern, has_obvious_secret, is_made_of_words};

use crate::STAND_IN;

const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;
/// A longer number in a path is no project's or account's.
const MAX_DIGITS: usize = 12;
/// A longer run of small letters may be a token.
const MAX_LETTERS: usize = 18;

/// An address with nothing secret in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Address {
    /// All that comes before `://`, such as `https` or `sparse+https`.
    scheme: String,
    authority: String,
    pub(crate) path: String,
}

/// What was taken out of an address.
#[derive(Default)]
pub(crate) struct Secrets {
    /// The user's name and password.
    pub(crate) account: Option<(String, String)>,
    /// What followed conda's `/t/`.
    pub(crate) channel_token: Option<String>,
    /// Whether a query, or a part of the path, could have been a token.
    pub(crate) has_doubtful_part: bool,
}

impl Address {
    /// Splits `text` into an address and its secrets. It is `None` if `text` has no `://`.
    pub(crate) fn parse(text: &str) -> Option<(Self, Secrets)> {
        let (scheme, mut rest) = text.split_once("://")?;
        let mut secrets = Secrets::default();
        // A password may have a slash that nobody escaped. An npm scope's `@` comes right after one.
        if let Some((account, after)) = rest
            .rsplit_once('@')
            .filter(|(before, _)| !before.ends_with('/'))
            .or(rest.split_once('@').filter(|(before, _)| !before.contains('/')))
        {
            let (user, password) = account.split_once(':').unwrap_or((account, ""));
            let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
            secrets.account = Some((decoded(user), decoded(password)));
            rest = after;
        }
        if let Some((before, _query)) = rest.split_once(['?', '#']) {
            secrets.has_doubtful_part = true;
            rest = before;
        }

        let (mut authority, mut path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if let Some(after) = path.strip_prefix("/t/") {
            let (token, channel) = after.split_at(after.find('/').unwrap_or(after.len()));
            secrets.channel_token = Some(token.into());
            path = channel;
        }
        if !authority.is_empty() && Host::from_authority(authority.as_bytes()).is_err() {
            secrets.has_doubtful_part = true;
            authority = "address.invalid";
        }
        let safe_path = without_tokens(path);
        secrets.has_doubtful_part |= safe_path != path;
        Some((
            Self { scheme: scheme.into(), authority: authority.into(), path: safe_path },
            secrets,
        ))
    }

    /// How npm names a registry when it stores a token: `//host/path/`.
    pub(crate) fn login_name(&self) -> String {
        let default_port = if self.is_cleartext() { ":80" } else { ":443" };
        let authority = self.authority.strip_suffix(default_port).unwrap_or(&self.authority);
        format!("//{}{}/", authority.to_ascii_lowercase(), self.path.trim_end_matches('/'))
    }

    pub(crate) fn is_cleartext(&self) -> bool {
        self.scheme.ends_with("http")
    }

    /// The pattern that allows this address, if it is one of the web's.
    pub(crate) fn host(&self) -> Option<HostPattern> {
        if !self.is_cleartext() && !self.scheme.ends_with("https") {
            return None;
        }
        // Maven's own settings block plain HTTP with a mirror at this address.
        if self.authority == "0.0.0.0" {
            return None;
        }
        let (host, port) = Host::from_authority(self.authority.as_bytes()).ok()?;
        let pattern = HostPattern::from(host);
        let port = port.unwrap_or(if self.is_cleartext() { HTTP_PORT } else { HTTPS_PORT });
        let needs_port = pattern.is_loopback() || ![HTTP_PORT, HTTPS_PORT].contains(&port);
        Some(if needs_port { pattern.with_port(port) } else { pattern })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}

/// Whether `text` has no account, and no part that could be a token.
pub fn is_plain_address(text: &str) -> bool {
    match Address::parse(text) {
        Some((address, _)) => address.to_string() == text,
        None => without_tokens(text) == text,
    }
}

/// `path`, with a stand-in for each segment that is not made of words. Some registries put a token there.
pub(crate) fn without_tokens(path: &str) -> String {
    // Azure's feeds name their project by a UUID, and take no token in the path.
    let is_azure_feed = path.contains("/_packaging/");
    let mut segments: Vec<&str> = Vec::new();
    for segment in path.split('/') {
        // Nexus and Artifactory have a repository's name in these places.
        let is_name = matches!(
            segments[..],
            [.., "repository" | "repositories" | "artifactory"] | [.., "artifactory", "api", _]
        ) && !has_obvious_secret(segment);
        let is_safe = (is_azure_feed || is_name || is_plain_segment(segment))
            && segments.last() != Some(&"t");
        segments.push(if is_safe { segment } else { STAND_IN });
    }
    segments.join("/")
}

fn is_plain_segment(segment: &str) -> bool {
    let is_plain_word = |word: &str| {
        let is_number = word.len() <= MAX_DIGITS && word.bytes().all(|byte| byte.is_ascii_digit());
        let without_year = word.rsplit_once("20").filter(|(_, year)| year.parse::<u8>().is_ok());
        let letters = without_year.map_or(word, |(letters, _)| letters);
        let is_lower_case = letters.bytes().all(|byte| byte.is_ascii_lowercase());
        is_number || is_made_of_words(word) || (is_lower_case && word.len() <= MAX_LETTERS)
            // These are names such as `cu121` and `s3x`.
            || (word.len() <= 5 && word.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    };
    let spaced = segment.replace("%20", "-");
    !has_obvious_secret(segment) && spaced.split(['-', '_', '.', '+', '~', '@']).all(is_plain_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn safe(text: &str) -> String {
        Address::parse(text).unwrap().0.to_string()
    }

    #[test]
    fn real_registries_keep_their_addresses() {
        for address in [
            "https://repo.test:8443/api/v4/projects/1234/packages/npm/",
            "https://repo.test/MyOrg/0f8fad5b-d9cb-469f-a165-70867728950e/_packaging/MyFeed/npm/",
            "sparse+https://repo.test/artifactory/api/cargo/cargo-virtual/index/",
            "https://repo.test/root/pypi/+simple/",
            "https://repo.test/whl/cu121",
            "https://repo.test/pypi2024/simple",
            "https://repo.test/repository/pypi3rdparty/simple",
            "https://repo.test/artifactory/api/pypi/PyPIProxy/simple",
            "https://repo.test/npm/@team",
            "file:///srv/wheels",
        ] {
            assert_eq!(safe(address), address);
        }
    }

    #[test]
    fn a_secret_goes_and_the_host_stays() {
        for (address, expected) in [
            ("https://me:p@ss@repo.test/simple", "https://repo.test/simple"),
            ("https://me:pa/ss@repo.test/", "https://repo.test/"),
            ("https://me:pass@repo.test/npm/@team", "https://repo.test/npm/@team"),
            ("https://repo.test/aB3dE9/team/", "https://repo.test/airlock-stand-in/team/"),
            ("https://repo.test/t/word/channel", "https://repo.test/channel"),
            ("https://repo.test/conda/t/word/c", "https://repo.test/conda/t/airlock-stand-in/c"),
            ("https://repo.test/simple?key=word", "https://repo.test/simple"),
        ] {
            assert_eq!(safe(address), expected);
        }
    }
}
