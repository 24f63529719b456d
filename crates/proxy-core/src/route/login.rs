//! Decides what part a request has in the agent's login, for which the agent holds only stand-ins.
//!
//! The session keeps the tokens. Its functions here may block, so they never run on the reactor.

use std::sync::Arc;

use records::{Code, HostPattern, Refusal};

use super::path::{Case, path_matches, path_segments};
use super::request::RequestView;
use crate::policy::{RouteRefusal, Target};

/// The fields of a JSON object or of a form.
pub type LoginFields = serde_json::Map<String, serde_json::Value>;

/// Sends fields to an endpoint, and waits. It returns `None` if no answer came that can be read.
pub type SendFields<'a> = &'a dyn Fn(&LoginFields) -> Option<LoginAnswer>;

type Exchange = dyn Fn(LoginFields, SendFields<'_>) -> Result<LoginAnswer, Refusal> + Send + Sync;
type LookUp = dyn Fn(&str) -> Result<Option<String>, Refusal> + Send + Sync;

/// What the proxy does for an agent's login.
pub struct Login {
    /// The text that each of its stand-ins has.
    pub marker: &'static str,
    /// The endpoints that issue or revoke its secrets.
    pub endpoints: Vec<LoginEndpoint>,
    /// The secrets that go in a header. A request gets at most one.
    pub credentials: Vec<LoginCredential>,
    /// Patterns for the paths that get none of those, unless they are among the endpoints.
    pub refused_paths: Vec<String>,
}

/// A host, and a pattern for paths on it.
#[derive(Debug, Clone)]
pub struct Place {
    /// The host.
    pub host: HostPattern,
    /// The pattern, as in a route's rules.
    pub path: String,
}

/// An endpoint whose requests and answers hold secrets, and so pass through the session whole.
pub struct LoginEndpoint {
    /// Where it is.
    pub place: Place,
    /// Makes the answer to a request's fields, and asks the server if it needs to. It runs to its
    /// end even if the client hangs up.
    pub exchange: Arc<Exchange>,
}

/// One kind of secret that replaces its stand-in in a header.
pub struct LoginCredential {
    /// The requests that may get it.
    pub places: Vec<Place>,
    /// The headers that may hold it, in lower case.
    pub headers: &'static [&'static str],
    /// The secret for a stand-in, if that is for one of this kind.
    pub look_up: Arc<LookUp>,
}

/// What an endpoint answered.
pub struct LoginAnswer {
    /// The HTTP status.
    pub status: u16,
    /// The body, if it is a JSON object. No other is passed on.
    pub fields: Option<LoginFields>,
}

/// The part that one request has in the login.
#[derive(Default)]
pub(crate) struct LoginUse<'a> {
    pub(crate) endpoint: Option<&'a LoginEndpoint>,
    pub(crate) stand_in: Option<StandInHeader>,
}

/// A header that holds a stand-in.
pub(crate) struct StandInHeader {
    pub(crate) name: &'static str,
    /// What comes before the stand-in.
    pub(crate) prefix: &'static str,
    pub(crate) stand_in: String,
    /// A function for each kind of secret that this header may get.
    pub(crate) look_ups: Vec<Arc<LookUp>>,
}

impl LoginUse<'_> {
    pub(crate) fn is_empty(&self) -> bool {
        self.endpoint.is_none() && self.stand_in.is_none()
    }
}

impl Login {
    /// Whether `target` may be sent any secret of the login.
    pub(crate) fn covers(&self, target: &Target) -> bool {
        let of_endpoints = self.endpoints.iter().map(|endpoint| &endpoint.place);
        let of_credentials = self.credentials.iter().flat_map(|credential| &credential.places);
        of_endpoints.chain(of_credentials).any(|place| target.is_listed_by(&place.host))
    }

    /// The part that `request` has in the login. One that could be read in two ways is refused if it
    /// has a stand-in or could be meant for an endpoint, since its answer might not be caught.
    pub(crate) fn use_by(
        &self,
        target: &Target,
        request: &RequestView<'_>,
    ) -> Result<LoginUse<'_>, RouteRefusal> {
        let is_on_host = |place: &Place| target.is_listed_by(&place.host);
        let mut credentials: Vec<&LoginCredential> = self.credentials.iter().collect();
        credentials.retain(|credential| credential.places.iter().any(is_on_host));
        let has_stand_in = self.find_stand_in(&credentials, request).is_some();
        // A host of the API has other paths too, and only a stand-in gets the login there.
        let may_be_for_endpoint = credentials.is_empty()
            && self.endpoints.iter().any(|endpoint| is_on_host(&endpoint.place));
        if has_stand_in || may_be_for_endpoint {
            request.check_unambiguous()?;
        }
        let Some(segments) = path_segments(request.path) else {
            if has_stand_in || may_be_for_endpoint {
                return Err(RouteRefusal::Ambiguous("path"));
            }
            return Ok(LoginUse::default());
        };

        let is_at =
            |place: &Place, case| is_on_host(place) && path_matches(&place.path, &segments, case);
        let endpoint = self.endpoints.iter().find(|endpoint| is_at(&endpoint.place, Case::Ignored));
        credentials.retain(|it| it.places.iter().any(|place| is_at(place, Case::Exact)));
        let stand_in = self.find_stand_in(&credentials, request);

        if endpoint.is_some() && request.method != "POST" {
            return Err(refuse("this endpoint of the login takes only POST", "Use POST."));
        }
        let is_refused = |path: &String| path_matches(path, &segments, Case::Ignored);
        if endpoint.is_none() && stand_in.is_some() && self.refused_paths.iter().any(is_refused) {
            return Err(refuse(
                "it could make a lasting secret from the login",
                "The user can do that outside the sandbox.",
            ));
        }
        Ok(LoginUse { endpoint, stand_in })
    }

    /// The first header of any of `credentials` that holds a stand-in, alone or as a bearer token.
    fn find_stand_in(
        &self,
        credentials: &[&LoginCredential],
        request: &RequestView<'_>,
    ) -> Option<StandInHeader> {
        for &name in credentials.iter().flat_map(|credential| credential.headers) {
            let value = request.headers.get(name).and_then(|value| value.to_str().ok());
            let Some(value) = value.filter(|value| value.contains(self.marker)) else { continue };
            let (prefix, stand_in) = match value.split_once(' ') {
                None => ("", value),
                Some((scheme, token)) if scheme.eq_ignore_ascii_case("Bearer") => {
                    ("Bearer ", token)
                }
                Some(_) => continue,
            };
            let in_this_header = credentials.iter().filter(|it| it.headers.contains(&name));
            let look_ups = in_this_header.map(|credential| credential.look_up.clone()).collect();
            return Some(StandInHeader { name, prefix, stand_in: stand_in.into(), look_ups });
        }
        None
    }
}

fn refuse(cause: &str, remedy: &str) -> RouteRefusal {
    RouteRefusal::Login(Refusal::new(Code::RouteDenied, cause, remedy).into())
}
