//! What the proxy refused and why, in the words that the client and the user are shown.

use std::{fmt, io};

use records::{Code, HostError, HostPattern, Refusal};

use super::route_refusal::RouteRefusal;
use super::target::Target;

/// How many bytes of a malformed host are shown.
const MAX_SHOWN_HOST: usize = 80;

/// Why a client gets no connection or no response.
#[derive(Debug)]
pub(crate) enum Failure {
    Denied(Denial),
    /// The target is allowed, but connecting or talking to it failed.
    Unreachable(Target, io::Error),
}

/// What was refused, and why.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Denial {
    /// What was refused, escaped for display: a host, or a request's method, host and path.
    pub(crate) subject: String,
    /// Where the client wanted to connect, unless that could not be parsed.
    pub(crate) target: Option<Target>,
    pub(crate) reason: Reason,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Reason {
    /// No `allow` pattern lists the target.
    Unlisted,
    /// This `deny` pattern covers the target, or the address that it leads to.
    Denied(HostPattern),
    /// This host leads to a private address, and the user has not accepted that.
    Private(String),
    /// The host could not be parsed.
    Malformed(HostError),
    /// The TLS server name or Host header is not the host that the connection was for.
    OtherName,
    /// The start of the connection looks like TLS or HTTP, and gives no name that can be checked.
    Unnamed,
    /// A route refused one request.
    Route(RouteRefusal),
}

impl Denial {
    pub(crate) fn new(target: &Target, reason: Reason) -> Self {
        Self { subject: target.to_string(), target: Some(target.clone()), reason }
    }

    /// The denial of a host that could not be parsed.
    pub(crate) fn malformed(spelling: &[u8], error: HostError) -> Self {
        // What stands before an `@` may be a password.
        let host = spelling.rsplit(|&byte| byte == b'@').next().unwrap_or_default();
        let subject = records::escape_bytes(host.get(..MAX_SHOWN_HOST).unwrap_or(host));
        Self { subject, target: None, reason: Reason::Malformed(error) }
    }

    /// The same denial, with `mask` applied to all the text that it shows and that a client chose.
    pub(crate) fn masked(&self, mask: impl Fn(&str) -> String) -> Self {
        let reason = match &self.reason {
            Reason::Private(host) => Reason::Private(mask(host)),
            other => other.clone(),
        };
        Self { subject: mask(&self.subject), target: self.target.clone(), reason }
    }

    pub(crate) fn refusal(&self) -> Refusal {
        let cause = format!("Airlock refused {}: {}", self.subject, self.reason);
        Refusal::new(self.code(), cause, self.remedy())
    }

    pub(crate) fn code(&self) -> Code {
        match &self.reason {
            Reason::Route(
                RouteRefusal::NoCredential(refusal)
                | RouteRefusal::Login(refusal)
                | RouteRefusal::NoYes(refusal),
            ) => refusal.code(),
            Reason::Route(_) => Code::RouteDenied,
            _ => Code::HostDenied,
        }
    }

    pub(super) fn remedy(&self) -> String {
        match &self.reason {
            Reason::Unlisted => format!(
                "The user can allow it with `airlock allow {0}`, `--allow-host {0}` or `[network] allow`.",
                self.subject
            ),
            Reason::Route(refusal) => refusal.remedy(),
            Reason::Denied(rule) => format!(
                "To allow it, take \"{rule}\" out of `[network] deny`. `airlock allow` takes back an `airlock deny`."
            ),
            Reason::Private(host) => {
                format!("To accept that, add `\"{host}\" = \"private\"` to `[network.hosts]`.")
            }
            Reason::Malformed(_) => "Use the host's plain name, or its address in standard form.".into(),
            Reason::OtherName | Reason::Unnamed => {
                "Send the name of the host that you connect to as the TLS server name and Host header."
                    .into()
            }
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unlisted => f.write_str("it is not on the allowlist"),
            Self::Denied(rule) => write!(f, "it is denied by \"{rule}\""),
            Self::Private(_) => f.write_str("it leads to a private address"),
            Self::Malformed(error) => error.fmt(f),
            Self::Route(refusal) => refusal.fmt(f),
            Self::OtherName => f.write_str("the request named another host"),
            Self::Unnamed => f.write_str("the request named no host that could be checked"),
        }
    }
}
