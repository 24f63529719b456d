//! Why a route refuses one request, and what to do about it.

use std::fmt;

use records::Refusal;

/// Why a route refuses a request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum RouteRefusal {
    /// This `deny` rule matches it.
    Denied(String),
    /// No `allow` rule matches it.
    Unlisted,
    /// A server might read this part of it otherwise than the rules did.
    Ambiguous(&'static str),
    /// Its credential would cross a network without TLS.
    Cleartext,
    /// The response could hold the credential in a form that cannot be masked.
    Unmaskable,
    /// The response is a compressed file, and the client would not expect it decompressed.
    StoredCompressed,
    /// A range cannot be served both correctly and masked.
    Range(RangeRefusal),
    /// The secret has no fresh value.
    NoCredential(Box<Refusal>),
    /// The agent's login may not be used so, or cannot be for now.
    Login(Box<Refusal>),
    /// An `ask` rule matches it, and the user has not said yes.
    NoYes(Box<Refusal>),
}

/// Why a request for a range, or a response that is one, is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RangeRefusal {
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

impl RouteRefusal {
    pub(super) fn remedy(&self) -> String {
        let remedy = match self {
            Self::Login(refusal) | Self::NoYes(refusal) => {
                return refusal.clone().into_text().remedy;
            }
            Self::Denied(_) | Self::Unlisted => {
                "The user can change the route's `allow` and `deny`."
            }
            Self::Ambiguous(_) => "Send a plain path, the real method, and one framing header.",
            Self::Cleartext => "Use https.",
            Self::Unmaskable => "The server must answer uncompressed, or with gzip or deflate.",
            Self::StoredCompressed => {
                "Use a client that decompresses, as `curl --compressed` does."
            }
            Self::Range(RangeRefusal::Unreadable) => {
                "Send one range header, as in `Range: bytes=0-99`."
            }
            Self::Range(RangeRefusal::Signed) => {
                "Leave the range out of the signature, as a presigned URL does, or ask for no range."
            }
            Self::Range(_) => "Ask for the whole object.",
            Self::NoCredential(_) => {
                "Airlock keeps trying to refresh it. `airlock status` says more."
            }
        };
        remedy.into()
    }
}

impl fmt::Display for RouteRefusal {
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
            Self::Range(refusal) => refusal.fmt(f),
            Self::NoCredential(refusal) | Self::Login(refusal) | Self::NoYes(refusal) => {
                f.write_str(&refusal.cause())
            }
        }
    }
}

impl From<RangeRefusal> for RouteRefusal {
    fn from(refusal: RangeRefusal) -> Self {
        Self::Range(refusal)
    }
}

impl fmt::Display for RangeRefusal {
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
