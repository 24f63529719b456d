//! Decides which of one project's changes to a login reach the others. Pure.
//!
//! A project is hostile, so it may make the first login and refresh it. Another account, another
//! key or a sign-out count only in a session that the user started for that.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use config_layers::LoginFile;
use serde_json::Value;

use super::stand_in::claims_of;

/// Agents refresh a token some minutes before it expires. This leaves room for a wrong clock.
const REFRESH_WINDOW: Duration = Duration::from_secs(65 * 60);

/// The values of one login, by file and JSON pointer.
pub(crate) type Fields = BTreeMap<(PathBuf, String), Value>;

/// Where the parts of one login are.
pub(crate) struct Login<'a> {
    pub(crate) files: Vec<&'a LoginFile>,
}

/// How far a session has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SessionPhase {
    Start,
    Running,
    End,
}

/// The three copies of one login, and what else the decision depends on.
pub(crate) struct LoginState<'a> {
    /// The login in this project's home.
    pub(crate) in_home: &'a Fields,
    /// The login as it was when that copy and the shared one last agreed.
    pub(crate) agreed: &'a Fields,
    /// Airlock's own copy, which every project gets.
    pub(crate) shared: &'a Fields,
    pub(crate) phase: SessionPhase,
    pub(crate) now: SystemTime,
    /// Whether the projects share any login of this agent's, this one or another.
    pub(crate) has_shared_login: bool,
    /// Whether the user started the session to sign in or out, and that has happened.
    pub(crate) is_users_sign_in: bool,
    /// Whether this session made the first login.
    pub(crate) made_the_shared_one: bool,
    /// Whether the agent has held the real tokens, and so could have refreshed them by itself.
    /// Otherwise each refresh has passed through the proxy, and new tokens are another login.
    pub(crate) held_real_tokens: bool,
}

/// What becomes of the home's login and the shared one.
pub(crate) enum Outcome {
    /// Both become this.
    Agree(Fields),
    /// Both become this, which has tokens that the agent has refreshed by itself.
    Refreshed(Fields),
    /// The home's login is the first, and becomes the shared one.
    FirstSignIn,
    /// Each stays as it is.
    KeepApart,
}

impl Login<'_> {
    /// Decides which copy wins, where the home's login and the shared one may differ.
    pub(crate) fn decide(&self, state: &LoginState<'_>) -> Outcome {
        let LoginState { in_home, agreed, shared, phase, .. } = *state;
        let take_shared = || Outcome::Agree(shared.clone());
        if in_home == agreed {
            return take_shared();
        }
        // An agent may save the tokens first, and then whose they are.
        let completes_sign_in =
            state.made_the_shared_one && self.has_same_credentials(in_home, shared);
        if state.is_users_sign_in || completes_sign_in {
            return Outcome::Agree(in_home.clone());
        }

        let has_been_renewed_elsewhere = !self.has_same_credentials(agreed, shared);
        // A sign-out that the user did not ask for lasts only as long as its session.
        if !self.is_signed_in(in_home) {
            return if !self.is_signed_in(shared) && !has_been_renewed_elsewhere {
                Outcome::Agree(merge(state))
            } else if phase == SessionPhase::Start || has_been_renewed_elsewhere {
                take_shared()
            } else {
                Outcome::KeepApart
            };
        }

        // Another account, or another key, is shared only as the very first login.
        if self.identity(in_home) != self.identity(shared) {
            return if self.identity(in_home) == self.identity(agreed) {
                // The user has signed out, or in as somebody else, in another project.
                take_shared()
            } else if state.has_shared_login {
                Outcome::KeepApart
            } else {
                Outcome::FirstSignIn
            };
        }

        // The account is the same, so what remains is a refresh, or a change to some other field.
        let is_refresh = !self.has_same_credentials(in_home, agreed);
        if !is_refresh && has_been_renewed_elsewhere {
            return take_shared();
        }
        if is_refresh && !(state.held_real_tokens && self.expires_soon(shared, state.now)) {
            // Nothing in these tokens says whose they are, so only the time speaks for a refresh.
            let is_settled =
                has_been_renewed_elsewhere || self.has_same_credentials(in_home, shared);
            return if is_settled { take_shared() } else { Outcome::KeepApart };
        }
        if is_refresh { Outcome::Refreshed(merge(state)) } else { Outcome::Agree(merge(state)) }
    }

    /// Whether `fields` have any token or key.
    pub(crate) fn is_signed_in(&self, fields: &Fields) -> bool {
        let tokens = self.values(fields, |file| &file.tokens);
        let keys = self.values(fields, |file| &file.keys);
        tokens.iter().chain(&keys).any(Option::is_some)
    }

    /// Whether the two have the same tokens and keys, which expire at the same time.
    pub(crate) fn has_same_credentials(&self, one: &Fields, other: &Fields) -> bool {
        let credentials = |fields| {
            [
                self.values(fields, |file| &file.tokens),
                self.values(fields, |file| &file.keys),
                self.values(fields, |file| file.expires.as_slice()),
            ]
        };
        credentials(one) == credentials(other)
    }

    /// The account's address, if the login has one.
    pub(crate) fn email<'a>(&self, fields: &'a Fields) -> Option<&'a str> {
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
    fn expires_soon(&self, fields: &Fields, now: SystemTime) -> bool {
        let soon = now.duration_since(UNIX_EPOCH).unwrap_or_default() + REFRESH_WINDOW;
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

/// The value at `pointer` in `file`, unless it is null or empty.
///
/// If something other than a table lies on the way, that is returned, so that a change to it counts.
fn look_up<'a>(fields: &'a Fields, file: &LoginFile, pointer: &str) -> Option<&'a Value> {
    let field = file.fields.iter().find(|field| pointer.starts_with(*field))?;
    let mut value = fields.get(&(file.path.clone(), field.clone()))?;
    for name in pointer.strip_prefix(field)?.split('/').skip(1) {
        if let Value::Object(table) = value {
            value = table.get(name)?;
        }
    }
    if value.is_null() || value == "" { None } else { Some(value) }
}

/// Whom a JSON Web Token is for.
fn subject_of(token: &Value) -> Option<Value> {
    claims_of(token.as_str()?)?.get("sub").cloned()
}

/// Takes each field from whichever side changed it. If both did, the home's wins, except at the
/// start of a session, when the shared one is the newer.
fn merge(state: &LoginState<'_>) -> Fields {
    let LoginState { in_home, agreed, shared, phase, .. } = *state;
    let mut merged = shared.clone();
    for key in in_home.keys().chain(agreed.keys()) {
        let is_newer_in_home = phase != SessionPhase::Start || shared.get(key) == agreed.get(key);
        if in_home.get(key) != agreed.get(key) && is_newer_in_home {
            match in_home.get(key) {
                Some(value) => merged.insert(key.clone(), value.clone()),
                None => merged.remove(key),
            };
        }
    }
    merged
}
