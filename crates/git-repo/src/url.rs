//! The addresses of remotes.

use std::path::PathBuf;

use records::Host;

/// Where a remote is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RemoteUrl {
    /// On a server, over a transport that is built into git.
    Network {
        /// The server.
        host: Host,
        /// Its port, or the transport's usual one.
        port: u16,
    },
    /// In a directory of this machine. The path may be relative.
    Local(PathBuf),
}

impl RemoteUrl {
    /// Returns `None` for a URL that names a helper program, holds a password, or has anything in
    /// it that ssh could take for an option.
    pub fn parse(url: &str) -> Option<Self> {
        if url.is_empty() || url.starts_with('-') || url.contains(char::is_control) {
            return None;
        }
        if let Some((scheme, rest)) = url.split_once("://") {
            let usual_port = match scheme {
                "file" if rest.starts_with('/') && !rest.contains('%') => {
                    return Some(Self::Local(rest.into()));
                }
                "https" => 443,
                "http" => 80,
                "ssh" => 22,
                _ => return None,
            };
            let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
            return Self::network(authority, path, usual_port);
        }
        match url.split_once(':') {
            Some((authority, path)) if !authority.contains('/') => {
                Self::network(authority, path, 22)
            }
            _ => Some(Self::Local(url.into())),
        }
    }

    fn network(authority: &str, path: &str, usual_port: u16) -> Option<Self> {
        let (user, server) = authority.split_once('@').unwrap_or(("git", authority));
        if !(is_word(server, ".-:[]") && is_word(user, "._-") && is_word(path, "._-/~+@%")) {
            return None;
        }
        let (host, port) = Host::from_authority(server.as_bytes()).ok()?;
        Some(Self::Network { host, port: port.unwrap_or(usual_port) })
    }
}

fn is_word(text: &str, symbols: &str) -> bool {
    !text.starts_with(['-', ':'])
        && text.chars().all(|c| c.is_ascii_alphanumeric() || symbols.contains(c))
}

/// A URL without its user and password. Over HTTP, even the user's name may be a token.
pub fn without_account(url: &str) -> String {
    if let Some((scheme, rest)) = url.split_once("://")
        && let Some(authority) = rest.split('/').next()
        && let Some((account, _)) = authority.rsplit_once('@')
        && (scheme.contains("http") || account.contains(':'))
        && let Some(remainder) = rest.get(account.len() + 1..)
    {
        return format!("{scheme}://{remainder}");
    }
    url.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_gits_own_transports_are_network_urls() {
        let network = [
            "https://a.test/o/r.git",
            "http://a.test:8080/r",
            "ssh://git@a.test:2222/~o/r",
            "git@a.test:o/r.git",
            "work:r",
        ];
        for url in network {
            assert!(matches!(RemoteUrl::parse(url), Some(RemoteUrl::Network { .. })), "{url}");
        }
        for url in ["/srv/r", "../r", "./a:b", "file:///r"] {
            assert!(matches!(RemoteUrl::parse(url), Some(RemoteUrl::Local(_))), "{url}");
        }
        let refused = [
            "ext::sh -c x",
            "ext::x",
            "helper://a.test",
            "ssh://-oProxyCommand=x/r",
            "-oProxyCommand=x@a.test:r",
            "a.test:-r",
            "https://u:p@a.test/r",
            "ssh://a`x`/r",
            "",
        ];
        for url in refused {
            assert_eq!(RemoteUrl::parse(url), None, "{url}");
        }
    }
}
