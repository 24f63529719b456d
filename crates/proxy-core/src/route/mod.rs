//! Routes, and their verdict on one request. Pure.

mod path;

use std::fmt;
use std::sync::Arc;

use hyper::HeaderMap;
use records::{HostPattern, Refusal};

use crate::verdict::{Denial, Reason, Target};

/// Headers with which some frameworks let a client replace the method or the path.
const OVERRIDES: &[&str] = &[
    "x-forwarded-method",
    "x-forwarded-uri",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-method",
    "x-original-uri",
    "x-original-url",
    "x-rewrite-url",
];

/// A host whose requests are read, ruled on, and given a credential.
#[derive(Debug, Clone)]
pub struct Route {
    /// With no port, it covers every port that is allowed.
    pub host: HostPattern,
    /// What to attach.
    pub credential: Option<Credential>,
    /// Rules such as `GET /v1/**`. With none, all that is not denied is allowed.
    pub allow: Vec<String>,
    /// These beat the `allow` of every route of the host.
    pub deny: Vec<String>,
}

/// A header that replaces the client's own.
#[derive(Clone)]
pub struct Credential {
    /// Its name.
    pub header: String,
    /// Gives its value, as that is now.
    pub value: Arc<dyn Fn() -> Result<Vec<u8>, Refusal> + Send + Sync>,
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Credential({})", self.header)
    }
}

/// Why a route refuses a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Fault {
    Denied(String),
    Unlisted,
    /// A server might read it otherwise than the rules did.
    Ambiguous(&'static str),
    Cleartext,
    /// The response could hold the credential in a form that cannot be masked.
    Unmaskable,
    /// The response is a compressed file, and the client would not expect it decompressed.
    StoredCompressed,
    /// A range cannot be served both correctly and masked.
    Range(RangeFault),
    /// The secret has no fresh value.
    NoCredential(Box<Refusal>),
}

/// Why a request for a range, or a response that is one, is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RangeFault {
    /// It is malformed, or not in bytes, or two headers disagree.
    Unreadable,
    /// With this method, a range could select what is read or what is written.
    Method,
    /// Widening it broke the client's signature, and the server refused the request.
    Signed,
    /// The response does not hold the range with its margins, or does not say so.
    OtherRange,
    /// The response is a part, though no range was widened for it.
    Unasked,
    /// The response is a part of a compressed stream.
    Compressed,
}

/// The parts of a request that rules are about.
pub(crate) struct Asked<'a> {
    pub(crate) method: &'a str,
    pub(crate) path: &'a str,
    pub(crate) query: &'a str,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) ambiguous_framing: bool,
}

impl Route {
    pub(crate) fn covers(&self, target: &Target) -> bool {
        self.host.port().is_none_or(|port| port == target.port) && self.host.covers(&target.host)
    }

    pub(crate) fn has_rules(&self) -> bool {
        !(self.allow.is_empty() && self.deny.is_empty())
    }
}

/// What the routes would do with a request. `None` means that its host has no route.
pub fn explain_request<'a>(
    routes: &'a [Route],
    target: &Target,
    method: &str,
    path: &str,
) -> Option<Result<&'a Route, Refusal>> {
    let asked =
        Asked { method, path, query: "", headers: &HeaderMap::new(), ambiguous_framing: false };
    let routed = routes.iter().any(|route| route.covers(target));
    routed.then(|| {
        choose(routes, target, &asked).map_err(|fault| asked.denial(target, fault).refusal())
    })
}

/// The first of the target's routes that allows the request, unless one of them denies it.
pub(crate) fn choose<'a>(
    routes: &'a [Route],
    target: &Target,
    asked: &Asked<'_>,
) -> Result<&'a Route, Fault> {
    let mut covering = routes.iter().filter(|route| route.covers(target));
    if asked.method.eq_ignore_ascii_case("TRACE") {
        return Err(Fault::Denied("TRACE /**".into()));
    } else if !covering.clone().any(Route::has_rules) {
        return covering.next().ok_or(Fault::Unlisted);
    }
    asked.check_plain()?;
    let segments = path::segments(asked.path).ok_or(Fault::Ambiguous("path"))?;
    // Servers that ignore case, and treat HEAD as GET, must not get past a denial.
    let lowered: Vec<_> = segments.iter().map(|segment| segment.to_ascii_lowercase()).collect();
    let denies = |rule: &&String| {
        let (method, pattern) = rule.split_once(' ').unwrap_or_default();
        let same =
            method.eq_ignore_ascii_case(asked.method) || (method, asked.method) == ("GET", "HEAD");
        (method == "*" || same) && path::matches(&pattern.to_ascii_lowercase(), &lowered)
    };
    if let Some(rule) = covering.clone().flat_map(|route| &route.deny).find(denies) {
        return Err(Fault::Denied(rule.clone()));
    }
    let allows = |rule: &String| {
        let (method, pattern) = rule.split_once(' ').unwrap_or_default();
        (method == "*" || method == asked.method) && path::matches(pattern, &segments)
    };
    covering
        .find(|route| route.allow.is_empty() || route.allow.iter().any(allows))
        .ok_or(Fault::Unlisted)
}

impl Asked<'_> {
    fn check_plain(&self) -> Result<(), Fault> {
        let overrides = |name: &str| OVERRIDES.contains(&&*name.replace('_', "-"));
        let parameters = self.query.split(['&', ';']).filter_map(|pair| pair.split('=').next());
        let mut parameters = parameters.map(|name| {
            percent_encoding::percent_decode_str(name).decode_utf8_lossy().to_lowercase()
        });
        if self.ambiguous_framing {
            Err(Fault::Ambiguous("framing"))
        } else if self
            .headers
            .keys()
            .any(|name| name.as_str().starts_with('x') && overrides(name.as_str()))
            || parameters
                .any(|name| ["_method", "$httpmethod"].contains(&&*name) || overrides(&name))
        {
            Err(Fault::Ambiguous("method"))
        } else {
            Ok(())
        }
    }

    /// Short, and without the query, which may hold anything.
    pub(crate) fn shown(&self) -> (String, String) {
        (self.method.chars().take(32).collect(), self.path.chars().take(512).collect())
    }

    pub(crate) fn denial(&self, target: &Target, fault: Fault) -> Denial {
        let (method, path) = self.shown();
        Denial {
            subject: records::escape(&format!("{method} {target}{path}")),
            reason: Reason::Route(fault),
        }
    }
}

impl Fault {
    pub(crate) fn remedy(&self) -> &'static str {
        match self {
            Self::Denied(_) | Self::Unlisted => {
                "The user can change the route's `allow` and `deny`."
            }
            Self::Ambiguous(_) => "Send a plain path, the real method, and one framing header.",
            Self::Cleartext => "Use https.",
            Self::Unmaskable => "The server must answer uncompressed, or with gzip or deflate.",
            Self::StoredCompressed => {
                "Use a client that decompresses, as `curl --compressed` does."
            }
            Self::Range(RangeFault::Unreadable) => {
                "Send one range header, as in `Range: bytes=0-99`."
            }
            Self::Range(RangeFault::Signed) => {
                "Leave the range out of the signature, as a presigned URL does, or ask for no range."
            }
            Self::Range(_) => "Ask for the whole object.",
            Self::NoCredential(_) => {
                "Airlock keeps trying to refresh it. `airlock status` says more."
            }
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(rule) => write!(f, "its route denies \"{rule}\""),
            Self::Unlisted => f.write_str("no rule of its route allows it"),
            Self::Ambiguous(part) => write!(f, "its {part} could be read in two ways"),
            Self::Cleartext => f.write_str("its credential would travel in cleartext"),
            Self::Unmaskable => {
                f.write_str("the response is encoded in a way that cannot be masked")
            }
            Self::StoredCompressed => {
                f.write_str("the file is stored compressed, and can be masked only if decompressed")
            }
            Self::Range(fault) => fault.fmt(f),
            Self::NoCredential(refusal) => f.write_str(&refusal.cause()),
        }
    }
}

impl From<RangeFault> for Fault {
    fn from(fault: RangeFault) -> Self {
        Self::Range(fault)
    }
}

impl fmt::Display for RangeFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unreadable => "its range is not one plain list of byte ranges",
            Self::Method => "a range cannot be masked with this method",
            Self::Signed => {
                "its range is signed, and the server refused the wider one that masking needs"
            }
            Self::OtherRange => "the server did not answer with the range that masking needs",
            Self::Unasked => "the server answered with a part that cannot be masked",
            Self::Compressed => "a range of a compressed response cannot be masked",
        })
    }
}
