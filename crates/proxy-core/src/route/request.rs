//! A request, as a route's rules see it.

use hyper::HeaderMap;

use crate::policy::{Denial, Reason, RouteRefusal, Target};

/// How many characters of a method and of a path go into an event or a denial.
const MAX_SHOWN_METHOD: usize = 32;
const MAX_SHOWN_PATH: usize = 512;

/// Headers with which some frameworks let a client replace the method or the path.
const OVERRIDE_HEADERS: &[&str] = &[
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

/// Query parameters that replace the method, in lower case. The headers' names can be used so too.
const OVERRIDE_PARAMETERS: &[&str] = &["_method", "$httpmethod"];

/// The parts of a request that rules are about.
pub(crate) struct RequestView<'a> {
    pub(crate) method: &'a str,
    pub(crate) path: &'a str,
    pub(crate) query: &'a str,
    pub(crate) headers: &'a HeaderMap,
    /// Whether servers could disagree about where the request ends.
    pub(crate) has_ambiguous_framing: bool,
}

impl RequestView<'_> {
    /// Refuses a request that a server might take for another than the one that the rules see.
    pub(super) fn check_unambiguous(&self) -> Result<(), RouteRefusal> {
        if self.has_ambiguous_framing {
            return Err(RouteRefusal::Ambiguous("framing"));
        }
        if self.has_override_header() || self.has_override_parameter() {
            return Err(RouteRefusal::Ambiguous("method"));
        }
        Ok(())
    }

    fn has_override_header(&self) -> bool {
        // The test of the first letter spares most names an allocation.
        self.headers
            .keys()
            .any(|name| name.as_str().starts_with('x') && is_override_header(name.as_str()))
    }

    fn has_override_parameter(&self) -> bool {
        self.query.split(['&', ';']).any(|parameter| {
            let name = parameter.split_once('=').map_or(parameter, |(name, _value)| name);
            let name =
                percent_encoding::percent_decode_str(name).decode_utf8_lossy().to_lowercase();
            OVERRIDE_PARAMETERS.contains(&name.as_str()) || is_override_header(&name)
        })
    }

    /// The method, cut short for an event or a message.
    pub(crate) fn shown_method(&self) -> String {
        self.method.chars().take(MAX_SHOWN_METHOD).collect()
    }

    /// The path, cut short likewise. The query is never shown, because it may hold anything.
    pub(crate) fn shown_path(&self) -> String {
        self.path.chars().take(MAX_SHOWN_PATH).collect()
    }

    pub(crate) fn denial(&self, target: &Target, refusal: RouteRefusal) -> Denial {
        let subject = format!("{} {target}{}", self.shown_method(), self.shown_path());
        Denial {
            subject: records::escape(&subject),
            target: Some(target.clone()),
            reason: Reason::Route(refusal),
        }
    }
}

/// Servers in the CGI tradition do not tell `_` from `-`.
fn is_override_header(name: &str) -> bool {
    OVERRIDE_HEADERS.contains(&name.replace('_', "-").as_str())
}
