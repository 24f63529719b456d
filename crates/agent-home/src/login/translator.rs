//! Turns the stand-ins in a login's fields into the real secrets, and back.
//!
//! The policy compares logins with their real secrets as they are now. So a refresh that the proxy
//! has made is no change to any copy.

use std::collections::BTreeSet;
use std::path::PathBuf;

use config_layers::{LoginFile, LoginPlace, OAuth};
use records::Refusal;
use serde_json::Value;

use super::grants::{Found, Issued, MAX_SECRET_SIZE};
use super::policy::{Fields, Login};
use super::stand_in::{GrantId, SecretKind, ending_of, is_real};
use super::token_store::LockedGrants;

/// Translates the logins of one agent. For one with no `oauth`, it changes nothing.
pub(super) struct Translator<'a> {
    pub(super) place: LoginPlace,
    pub(super) tokens: Option<(&'a OAuth, LockedGrants<'a>)>,
}

/// Where a value is among a login's fields.
struct Slot {
    field: (PathBuf, String),
    /// The rest of its JSON pointer.
    within: String,
}

/// A secret that a login has, or its stand-in.
struct Held {
    kind: SecretKind,
    slot: Slot,
    text: String,
}

impl Translator<'_> {
    /// Whether `fields` have a real secret that could be kept outside.
    pub(super) fn has_real_secret(&self, login: &Login<'_>, fields: &Fields) -> bool {
        self.held(login, fields).iter().any(|held| can_be_kept(&held.text))
    }

    /// `fields` with each known secret as it is now.
    pub(super) fn reveal(&self, login: &Login<'_>, fields: &Fields) -> Fields {
        self.replace(login, fields, |found| found.real.to_owned())
    }

    /// `fields` with a stand-in for each known secret. If the login stays outside, the others become
    /// known first.
    pub(super) fn conceal(
        &mut self,
        login: &Login<'_>,
        fields: &Fields,
    ) -> Result<Fields, Refusal> {
        if self.place == LoginPlace::Outside {
            self.adopt(login, fields)?;
        }
        Ok(self.replace(login, fields, |found| found.stand_in()))
    }

    /// `fields` as this session's home is to have them.
    pub(super) fn for_home(
        &mut self,
        login: &Login<'_>,
        fields: &Fields,
    ) -> Result<Fields, Refusal> {
        match self.place {
            LoginPlace::Outside => self.conceal(login, fields),
            LoginPlace::Inside => Ok(fields.clone()),
        }
    }

    /// Records a refresh that did not pass through the proxy, so that the stand-ins for the `old`
    /// tokens lead to the `new` ones.
    pub(super) fn renew(&mut self, login: &Login<'_>, old: &Fields, new: &Fields) {
        let held = self.held(login, old);
        let issued = self.unknown_tokens(login, new);
        let mut tokens = held.iter().filter(|held| held.kind != SecretKind::Key);
        let id = tokens.find_map(|held| Some(self.find(held)?.id.clone()));
        if let (Some(id), Some((_, locked))) = (id, &mut self.tokens)
            && !issued.secrets.is_empty()
        {
            locked.grants.renew(&id, issued);
        }
    }

    /// Deletes the secrets that `old` has and `new` has not.
    pub(super) fn forget(&mut self, login: &Login<'_>, old: &Fields, new: &Fields) {
        let gone = &self.grants_of(login, old) - &self.grants_of(login, new);
        if let Some((_, locked)) = &mut self.tokens {
            for id in &gone {
                locked.grants.remove(id);
            }
        }
    }

    /// Call this before a stand-in takes the place of a secret in any file.
    pub(super) fn save(&mut self) -> Result<(), Refusal> {
        self.tokens.as_mut().map_or(Ok(()), |(_, locked)| locked.save())
    }

    /// Makes a grant of the unknown tokens in `fields`, and one of each unknown key.
    fn adopt(&mut self, login: &Login<'_>, fields: &Fields) -> Result<(), Refusal> {
        let mut all = vec![self.unknown_tokens(login, fields)];
        for Held { kind, text, .. } in self.unknown(login, fields) {
            if kind == SecretKind::Key {
                all.push(Issued { secrets: [(kind, text)].into(), ..Issued::default() });
            }
        }
        let Some((_, locked)) = &mut self.tokens else { return Ok(()) };
        for issued in all.into_iter().filter(|issued| !issued.secrets.is_empty()) {
            locked.grants.add(&locked.store.project, issued)?;
        }
        Ok(())
    }

    fn unknown_tokens(&self, login: &Login<'_>, fields: &Fields) -> Issued {
        let tokens =
            self.unknown(login, fields).into_iter().filter(|it| it.kind != SecretKind::Key);
        Issued {
            secrets: tokens.map(|held| (held.kind, held.text)).collect(),
            expires_at: expiry_slot(login).and_then(|slot| slot.get(fields)?.as_u64()),
            ..Issued::default()
        }
    }

    fn unknown(&self, login: &Login<'_>, fields: &Fields) -> Vec<Held> {
        let mut held = self.held(login, fields);
        held.retain(|held| can_be_kept(&held.text) && self.find(held).is_none());
        held
    }

    fn grants_of(&self, login: &Login<'_>, fields: &Fields) -> BTreeSet<GrantId> {
        let held = self.held(login, fields);
        held.iter().filter_map(|held| Some(self.find(held)?.id.clone())).collect()
    }

    /// `fields` with `text_of` each known secret in its place, and with the time when they expire.
    fn replace(
        &self,
        login: &Login<'_>,
        fields: &Fields,
        text_of: fn(&Found<'_>) -> String,
    ) -> Fields {
        let mut replaced = fields.clone();
        for held in self.held(login, fields) {
            let Some(found) = self.find(&held) else { continue };
            let text = text_of(&found);
            if held.kind == SecretKind::Key
                && let (Some(old), Some(new)) = (ending_of(&held.text), ending_of(&text))
            {
                for value in replaced.values_mut() {
                    replace_in_lists(value, old, new);
                }
            }
            if held.kind == SecretKind::Access
                && let (Some(slot), Some(expiry)) = (expiry_slot(login), found.grant.expires_at)
            {
                slot.set(&mut replaced, expiry.into());
            }
            held.slot.set(&mut replaced, text.into());
        }
        replaced
    }

    fn find(&self, held: &Held) -> Option<Found<'_>> {
        self.tokens.as_ref()?.1.grants.find(held.kind, &held.text)
    }

    fn held(&self, login: &Login<'_>, fields: &Fields) -> Vec<Held> {
        let Some((oauth, _)) = &self.tokens else { return Vec::new() };
        let mut held = Vec::new();
        for file in &login.files {
            for (kind, pointer) in secret_pointers(file, oauth) {
                if let Some(slot) = Slot::of(file, pointer)
                    && let Some(text) = slot.get(fields).and_then(Value::as_str)
                {
                    held.push(Held { kind, slot, text: text.into() });
                }
            }
        }
        held
    }
}

impl Slot {
    fn of(file: &LoginFile, pointer: &str) -> Option<Self> {
        file.fields.iter().find_map(|field| {
            let within = pointer.strip_prefix(field)?;
            let is_beneath = within.is_empty() || within.starts_with('/');
            is_beneath
                .then(|| Self { field: (file.path.clone(), field.clone()), within: within.into() })
        })
    }

    fn get<'a>(&self, fields: &'a Fields) -> Option<&'a Value> {
        fields.get(&self.field)?.pointer(&self.within)
    }

    /// Replaces the value, if there is one.
    fn set(&self, fields: &mut Fields, new: Value) {
        if let Some(value) = fields.get_mut(&self.field).and_then(|it| it.pointer_mut(&self.within))
        {
            *value = new;
        }
    }
}

/// The JSON pointer of each secret in `file`, with its kind.
pub(super) fn secret_pointers<'a>(
    file: &'a LoginFile,
    oauth: &OAuth,
) -> Vec<(SecretKind, &'a str)> {
    let mut pointers: Vec<_> = file.keys.iter().map(|key| (SecretKind::Key, &**key)).collect();
    for token in &file.tokens {
        if *token == oauth.access_token {
            pointers.push((SecretKind::Access, token));
        } else if Some(token) == oauth.refresh_token.as_ref() {
            pointers.push((SecretKind::Refresh, token));
        } else if Some(token) == oauth.id_token.as_ref() {
            pointers.push((SecretKind::Id, token));
        }
    }
    pointers
}

fn expiry_slot(login: &Login<'_>) -> Option<Slot> {
    login.files.iter().find_map(|file| Slot::of(file, file.expires.as_ref()?))
}

fn can_be_kept(text: &str) -> bool {
    is_real(text) && text.len() <= MAX_SECRET_SIZE
}

/// Replaces each item that is `old`, in any list within `value`.
fn replace_in_lists(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::Array(items) => {
            for item in items.iter_mut().filter(|item| **item == old) {
                *item = new.into();
            }
        }
        Value::Object(table) => {
            for inner in table.values_mut() {
                replace_in_lists(inner, old, new);
            }
        }
        _ => {}
    }
}
