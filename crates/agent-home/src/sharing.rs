//! Decides which of one project's changes to a login reach the others. Pure.
//!
//! A project is hostile, so it may make the first login and refresh it. Another account, another
//! key or a sign-out count only in a session that the user started for that.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use config_layers::LoginFile;
use serde_json::Value;

/// Agents refresh a token some minutes before it expires. This leaves room for a wrong clock.
const DUE_WITHIN: Duration = Duration::from_secs(65 * 60);

/// The values of one login, by file and pointer.
pub(super) type Fields = BTreeMap<(PathBuf, String), Value>;

/// Where the parts of one login are.
pub(super) struct Login<'a> {
    pub(super) files: Vec<&'a LoginFile>,
}

/// How far a session has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Moment {
    Start,
    Running,
    End,
}

pub(super) struct Situation<'a> {
    /// The login in this project's home.
    pub(super) ours: &'a Fields,
    /// What that and the shared one last both were.
    pub(super) agreed: &'a Fields,
    pub(super) shared: &'a Fields,
    pub(super) moment: Moment,
    pub(super) now: SystemTime,
    /// Whether the projects share any login of this agent's, this one or another.
    pub(super) has_shared_login: bool,
    /// Whether the user started the session to sign in or out, and that has happened.
    pub(super) is_users_sign_in: bool,
    /// Whether this session made the first login.
    pub(super) made_the_shared_one: bool,
}

pub(super) enum Outcome {
    /// Both become this.
    Agree(Fields),
    /// The home's login is the first, and becomes the shared one.
    FirstSignIn,
    /// Each stays as it is.
    KeepApart,
}

impl Login<'_> {
    pub(super) fn decide(&self, situation: &Situation<'_>) -> Outcome {
        let Situation { ours, agreed, shared, moment, .. } = *situation;
        let take_shared = || Outcome::Agree(shared.clone());
        if ours == agreed {
            return take_shared();
        }
        // An agent may save the tokens first, and then whose they are.
        let completes_sign_in =
            situation.made_the_shared_one && self.has_same_credentials(ours, shared);
        if situation.is_users_sign_in || completes_sign_in {
            return Outcome::Agree(ours.clone());
        }
        let has_been_renewed_elsewhere = !self.has_same_credentials(agreed, shared);
        if !self.is_signed_in(ours) {
            return if !self.is_signed_in(shared) && !has_been_renewed_elsewhere {
                Outcome::Agree(merge(situation))
            } else if moment == Moment::Start || has_been_renewed_elsewhere {
                take_shared()
            } else {
                Outcome::KeepApart
            };
        }
        if self.identity(ours) != self.identity(shared) {
            return if self.identity(ours) == self.identity(agreed) {
                // The user has signed out, or in as somebody else, in another project.
                take_shared()
            } else if situation.has_shared_login {
                Outcome::KeepApart
            } else {
                Outcome::FirstSignIn
            };
        }
        let is_refresh = !self.has_same_credentials(ours, agreed);
        if !is_refresh && has_been_renewed_elsewhere {
            return take_shared();
        }
        if is_refresh && !self.is_due(shared, situation.now) {
            // Nothing in these tokens says whose they are, so only the time speaks for a refresh.
            let is_settled = has_been_renewed_elsewhere || self.has_same_credentials(ours, shared);
            return if is_settled { take_shared() } else { Outcome::KeepApart };
        }
        Outcome::Agree(merge(situation))
    }

    pub(super) fn is_signed_in(&self, fields: &Fields) -> bool {
        let tokens = self.values(fields, |file| &file.tokens);
        let keys = self.values(fields, |file| &file.keys);
        tokens.iter().chain(&keys).any(Option::is_some)
    }

    /// Whether the two have the same tokens and keys, which expire at the same time.
    pub(super) fn has_same_credentials(&self, one: &Fields, other: &Fields) -> bool {
        let credentials = |fields| {
            [
                self.values(fields, |file| &file.tokens),
                self.values(fields, |file| &file.keys),
                self.values(fields, |file| file.expires.as_slice()),
            ]
        };
        credentials(one) == credentials(other)
    }

    pub(super) fn email<'a>(&self, fields: &'a Fields) -> Option<&'a str> {
        let account = self.values(fields, |file| &file.account);
        account.into_iter().flatten().filter_map(Value::as_str).find(|text| text.contains('@'))
    }

    /// All that a refresh leaves as it is: the account, the keys, and whom each token is for.
    fn identity(&self, fields: &Fields) -> Vec<Option<Value>> {
        let mut identity = Vec::new();
        for token in self.values(fields, |file| &file.tokens) {
            identity.push(token.map(|token| subject_of(token).unwrap_or_default()));
        }
        let keys = self.values(fields, |file| &file.keys);
        let account = self.values(fields, |file| &file.account);
        identity.extend(keys.into_iter().chain(account).map(Option::<&Value>::cloned));
        identity
    }

    /// Whether the tokens expire soon, as far as the login says.
    fn is_due(&self, fields: &Fields, now: SystemTime) -> bool {
        let soon = now.duration_since(UNIX_EPOCH).unwrap_or_default() + DUE_WITHIN;
        let expiries = self.values(fields, |file| file.expires.as_slice());
        let mut expiries = expiries.into_iter().flatten().filter_map(Value::as_u64);
        expiries.all(|expiry| Duration::from_millis(expiry) <= soon)
    }

    /// The value at each of the pointers that `pointers` gives for each file.
    fn values<'a>(
        &self,
        fields: &'a Fields,
        pointers: fn(&LoginFile) -> &[String],
    ) -> Vec<Option<&'a Value>> {
        let mut values = Vec::new();
        for file in &self.files {
            values.extend(pointers(file).iter().map(|pointer| look_up(fields, file, pointer)));
        }
        values
    }
}

/// An empty value is none. Where a table was expected, whatever is there stands for all of it.
fn look_up<'a>(fields: &'a Fields, file: &LoginFile, pointer: &str) -> Option<&'a Value> {
    let field = file.fields.iter().find(|field| pointer.starts_with(*field))?;
    let mut value = fields.get(&(file.path.clone(), field.clone()))?;
    for name in pointer.strip_prefix(field)?.split('/').skip(1) {
        if let Value::Object(table) = value {
            value = table.get(name)?;
        }
    }
    (!value.is_null() && value != "").then_some(value)
}

/// Whom a JSON Web Token is for. A server takes the token only if that is true.
fn subject_of(token: &Value) -> Option<Value> {
    let claims = URL_SAFE_NO_PAD.decode(token.as_str()?.split('.').nth(1)?.trim_end_matches('='));
    serde_json::from_slice::<Value>(&claims.ok()?).ok()?.get("sub").cloned()
}

/// Each field as whichever side changed it. If both did, a running session's is the newer.
fn merge(situation: &Situation<'_>) -> Fields {
    let Situation { ours, agreed, shared, moment, .. } = *situation;
    let mut merged = shared.clone();
    for key in ours.keys().chain(agreed.keys()) {
        let is_ours_newer = moment != Moment::Start || shared.get(key) == agreed.get(key);
        if ours.get(key) != agreed.get(key) && is_ours_newer {
            merged.remove(key);
            merged.extend(ours.get(key).map(|value| (key.clone(), value.clone())));
        }
    }
    merged
}
