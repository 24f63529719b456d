//! The text that an agent holds in place of a token or key of its login.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use config_layers::LOGIN_STAND_IN;
use records::Refusal;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How the stand-in for a key in the user's environment or settings starts.
const KEY_STAND_IN: &str = "airlock-stand-in-for-";

/// The kinds of secret in a login. Each goes only where its kind belongs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretKind {
    /// An access token.
    Access,
    /// A refresh token.
    Refresh,
    /// An id token.
    Id,
    /// An API key.
    Key,
}

impl SecretKind {
    pub(super) const ALL: [Self; 4] = [Self::Access, Self::Refresh, Self::Id, Self::Key];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Access => "access",
            Self::Refresh => "refresh",
            Self::Id => "id",
            Self::Key => "key",
        }
    }
}

/// Names one grant. It is random, so that one project cannot use a login that another keeps apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct GrantId(String);

impl GrantId {
    pub(super) fn new() -> Result<Self, Refusal> {
        Ok(Self(store::random_name()? + &store::random_name()?))
    }
}

/// What a stand-in says.
pub(super) struct StandIn {
    pub(super) kind: SecretKind,
    /// How often the grant had been refreshed when the agent got this.
    pub(super) generation: u64,
    pub(super) grant: GrantId,
}

impl StandIn {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let own_part = text.rsplit('.').next()?.strip_prefix(LOGIN_STAND_IN)?;
        let (name, rest) = own_part.split_once('-')?;
        let (generation, grant) = rest.split_once('-')?;
        Some(Self {
            kind: SecretKind::ALL.into_iter().find(|kind| kind.name() == name)?,
            generation: generation.parse().ok()?,
            grant: GrantId(grant.into()),
        })
    }

    /// The stand-in for `real`. Agents read the claims of a JSON Web Token, so of that only the
    /// signature is replaced, without which it is worth nothing.
    pub(super) fn text_for(&self, real: &str) -> String {
        let Self { kind, generation, grant: GrantId(grant) } = self;
        let own_part = format!("{LOGIN_STAND_IN}{}-{generation}-{grant}", kind.name());
        match real.rsplit_once('.') {
            Some((signed, signature)) if !signature.is_empty() && claims_of(real).is_some() => {
                format!("{signed}.{own_part}")
            }
            _ => own_part,
        }
    }
}

/// Whether `text` is a real secret, and no stand-in of any kind.
pub(super) fn is_real(text: &str) -> bool {
    !text.is_empty() && !text.contains(LOGIN_STAND_IN) && !text.starts_with(KEY_STAND_IN)
}

/// The claims of a JSON Web Token. It is not verified here: a server rejects a token that lies.
pub(super) fn claims_of(token: &str) -> Option<Value> {
    let [_header, payload, _signature] = token.split('.').collect::<Vec<_>>()[..] else {
        return None;
    };
    let json = URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).ok()?;
    serde_json::from_slice(&json).ok().filter(Value::is_object)
}

/// The end of a key, by which an agent may remember that its user has approved it.
pub(super) fn ending_of(key: &str) -> Option<&str> {
    const LENGTH: usize = 20;
    key.get(key.len().checked_sub(LENGTH)?..)
}
