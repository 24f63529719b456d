//! Credentials, and where in a request they go.

use std::fmt;
use std::sync::Arc;

use hyper::Uri;
use hyper::header::{HeaderName, HeaderValue};
use records::{Code, Refusal};

use super::request::RequestView;
use crate::policy::RouteRefusal;

/// The headers in which model APIs and their gateways take a key.
///
/// A stand-in is replaced only in these. The server might keep any other header, and show it later.
const KEY_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

/// A header that replaces the client's own.
#[derive(Clone)]
pub struct Credential {
    /// Its name.
    pub header: String,
    /// Its value, with `{secret}` where the secret goes.
    pub template: String,
    /// Returns the secret's current value. It is called for each request, so a refresh takes effect.
    pub secret: Arc<dyn Fn() -> Result<Vec<u8>, Refusal> + Send + Sync>,
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Credential({})", self.header)
    }
}

/// The credentials that one request gets.
#[derive(Default)]
pub(crate) struct Attachment<'a> {
    headers: Vec<HeaderTemplate<'a>>,
    /// Stand-ins to take out of the query, where the server would read them as a wrong key.
    stand_ins_to_strip: Vec<&'a str>,
}

/// One of the agent's own API keys, and the placeholder that the agent holds instead.
#[derive(Clone, Copy)]
pub(super) struct AgentKey<'a> {
    pub(super) stand_in: &'a str,
    pub(super) credential: &'a Credential,
}

/// A header to set, before the secret is put into it.
struct HeaderTemplate<'a> {
    name: &'a str,
    template: &'a str,
    credential: &'a Credential,
}

impl<'a> HeaderTemplate<'a> {
    /// The header that the credential was configured with.
    fn usual(credential: &'a Credential) -> Self {
        Self { name: &credential.header, template: &credential.template, credential }
    }

    fn fill(&self) -> Result<(HeaderName, HeaderValue), Refusal> {
        let unusable =
            || Refusal::new(Code::SecretUnavailable, "its secret cannot be sent in a header", "");
        let secret = (self.credential.secret)()?;

        let pieces: Vec<_> = self.template.split("{secret}").map(str::as_bytes).collect();
        let name = HeaderName::from_bytes(self.name.as_bytes()).map_err(|_| unusable())?;
        let mut value = HeaderValue::from_bytes(&pieces.join(&*secret)).map_err(|_| unusable())?;
        // This keeps it out of HTTP/2's compression, where the client's own headers could be used to
        // guess it.
        value.set_sensitive(true);
        Ok((name, value))
    }
}

impl<'a> Attachment<'a> {
    /// A route's own credential, which goes on every request that the route allows.
    pub(super) fn for_route(credential: &'a Credential) -> Self {
        Self { headers: vec![HeaderTemplate::usual(credential)], stand_ins_to_strip: Vec::new() }
    }

    /// Those of the agent's keys whose stand-in the request holds.
    ///
    /// An agent that sends no stand-in has chosen another login, perhaps because its user
    /// declined the key.
    pub(super) fn for_agent_keys(keys: &[AgentKey<'a>], request: &RequestView<'_>) -> Self {
        let mut attachment = Self::default();
        for &AgentKey { stand_in, credential } in keys {
            let in_place = headers_in_place(stand_in, credential, request);
            if !in_place.is_empty() {
                attachment.headers.extend(in_place);
                attachment.stand_ins_to_strip.push(stand_in);
            } else if belongs_in_usual_header(stand_in, credential, request) {
                attachment.headers.push(HeaderTemplate::usual(credential));
                attachment.stand_ins_to_strip.push(stand_in);
            }
        }
        attachment
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    /// The headers to set, with the secrets in them.
    pub(crate) fn headers(&self) -> Result<Vec<(HeaderName, HeaderValue)>, RouteRefusal> {
        let filled: Result<_, Refusal> = self.headers.iter().map(HeaderTemplate::fill).collect();
        filled.map_err(|refusal| RouteRefusal::NoCredential(refusal.into()))
    }

    /// The path and query to send on.
    pub(crate) fn path_and_query(&self, uri: &Uri) -> String {
        let path = if uri.path().is_empty() { "/" } else { uri.path() };
        let Some(query) = uri.query() else { return path.to_owned() };
        let is_wanted = |parameter: &&str| {
            parameter
                .split_once('=')
                .is_none_or(|(_, value)| !self.stand_ins_to_strip.contains(&value))
        };
        let kept: Vec<_> = query.split('&').filter(is_wanted).collect();
        if kept.is_empty() { path.to_owned() } else { format!("{path}?{}", kept.join("&")) }
    }
}

/// The key headers that hold the stand-in, alone or as a bearer token. The real key replaces it
/// there.
fn headers_in_place<'a>(
    stand_in: &str,
    credential: &'a Credential,
    request: &RequestView<'_>,
) -> Vec<HeaderTemplate<'a>> {
    let mut headers = Vec::new();
    for name in KEY_HEADERS {
        let value = request.headers.get(name).and_then(|value| value.to_str().ok());
        let template = match value.and_then(|value| value.strip_suffix(stand_in)) {
            Some("") => "{secret}",
            Some(scheme) if scheme.eq_ignore_ascii_case("Bearer ") => "Bearer {secret}",
            _ => continue,
        };
        headers.push(HeaderTemplate { name, template, credential });
    }
    headers
}

/// Whether the stand-in is somewhere else in the headers or the query, and the key's usual header
/// does not hold another login.
fn belongs_in_usual_header(
    stand_in: &str,
    credential: &Credential,
    request: &RequestView<'_>,
) -> bool {
    if let Some(value) = request.headers.get(&credential.header) {
        return has_word(value.as_bytes(), stand_in);
    }
    has_word(request.query.as_bytes(), stand_in)
        || request.headers.values().any(|value| has_word(value.as_bytes(), stand_in))
}

/// Whether `text` has `word` as a whole word. A part of one does not count, because one variable's
/// name can be the start of another's.
fn has_word(text: &[u8], word: &str) -> bool {
    let is_separator = |byte: &u8| !(byte.is_ascii_alphanumeric() || b"-_".contains(byte));
    text.split(is_separator).any(|found| found == word.as_bytes())
}
