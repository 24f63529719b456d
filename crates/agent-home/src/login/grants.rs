//! The real tokens and keys behind one agent's stand-ins.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use records::{Digest, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use store::Versioned;

use super::shared::SharedLogins;
use super::stand_in::{GrantId, SecretKind, StandIn, claims_of};
use crate::document::Table;

/// Far above any real token, and above what a server takes in a header.
pub(super) const MAX_SECRET_SIZE: usize = 32 << 10;
/// How many grants one project keeps besides the shared ones, so that it cannot fill the record.
const MAX_GRANTS_PER_PROJECT: usize = 32;
/// How many replaced tokens of a grant are still recognised.
const MAX_EARLIER: usize = 96;
/// An access token that expires within this many milliseconds is not worth handing on.
const NEARLY_EXPIRED: u64 = 5 * 60_000;
/// Unless it is younger than this, and so as good as the server gives.
const JUST_RENEWED: u64 = 30_000;

pub(super) type Secrets = BTreeMap<SecretKind, String>;

/// Every grant of one agent, for all projects.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Grants {
    grants: BTreeMap<GrantId, Grant>,
}

impl Versioned for Grants {
    const VERSION: u32 = 1;
}

/// The tokens of one sign-in as its latest refresh left them, or one API key.
#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Grant {
    /// The name of the project whose session came by it.
    pub(super) project: String,
    /// How often it has been refreshed.
    generation: u64,
    pub(super) secrets: Secrets,
    /// Digests of the tokens that refreshes have replaced, the oldest first.
    earlier: Vec<Digest>,
    /// When it was made or last refreshed. Times are in milliseconds since 1970.
    renewed_at: u64,
    pub(super) expires_at: Option<u64>,
    /// The server's latest answer, less its tokens.
    pub(super) answer: Table,
}

/// New secrets, with what is known about them.
#[derive(Default)]
pub(super) struct Issued {
    pub(super) secrets: Secrets,
    pub(super) expires_at: Option<u64>,
    pub(super) answer: Table,
}

/// The grant that a stand-in or a real secret belongs to.
pub(super) struct Found<'a> {
    pub(super) id: &'a GrantId,
    pub(super) grant: &'a Grant,
    /// The secret of that kind, as it is now.
    pub(super) real: &'a str,
    /// Whether the grant has been refreshed since.
    pub(super) is_outdated: bool,
    pub(super) kind: SecretKind,
}

impl Found<'_> {
    /// The stand-in for the secret as it is now.
    pub(super) fn stand_in(&self) -> String {
        let generation = self.grant.generation;
        StandIn { kind: self.kind, generation, grant: self.id.clone() }.text_for(self.real)
    }
}

impl Grants {
    /// Finds `text`, which is a stand-in or a real secret, if it is of this `kind`.
    pub(super) fn find(&self, kind: SecretKind, text: &str) -> Option<Found<'_>> {
        if let Some(stand_in) = StandIn::parse(text) {
            if stand_in.kind != kind {
                return None;
            }
            let mut found = self.get(&stand_in.grant, kind)?;
            found.is_outdated = stand_in.generation < found.grant.generation;
            return Some(found);
        }
        let digest = Digest::of(text.as_bytes());
        let mut of_kind = self.grants.keys().filter_map(|id| self.get(id, kind));
        let found = of_kind.find(|it| it.real == text || it.grant.earlier.contains(&digest))?;
        Some(Found { is_outdated: found.real != text, ..found })
    }

    /// The secret of this `kind` in the grant `id`.
    pub(super) fn get(&self, id: &GrantId, kind: SecretKind) -> Option<Found<'_>> {
        let (id, grant) = self.grants.get_key_value(id)?;
        Some(Found { id, grant, real: grant.secrets.get(&kind)?, is_outdated: false, kind })
    }

    pub(super) fn add(&mut self, project: &str, issued: Issued) -> Result<GrantId, Refusal> {
        let id = GrantId::new()?;
        let mut grant = Grant { project: project.into(), ..Grant::default() };
        grant.take_in(issued);
        self.grants.insert(id.clone(), grant);
        Ok(id)
    }

    /// Records a refresh. A token that it has not replaced stays.
    pub(super) fn renew(&mut self, id: &GrantId, issued: Issued) {
        if let Some(grant) = self.grants.get_mut(id) {
            grant.generation += 1;
            grant.take_in(issued);
        }
    }

    pub(super) fn remove(&mut self, id: &GrantId) {
        self.grants.remove(id);
    }

    /// Removes the oldest grants of `project` that are not `shared`, if it has too many.
    pub(super) fn prune(&mut self, project: &str, shared: &SharedLogins) {
        let shared = self.shared_ids(shared);
        let mut own = Vec::new();
        for (id, grant) in &self.grants {
            if grant.project == project && !shared.contains(id) {
                own.push((grant.renewed_at, id.clone()));
            }
        }
        own.sort();
        for (_, id) in own.iter().rev().skip(MAX_GRANTS_PER_PROJECT) {
            self.remove(id);
        }
    }

    /// The grants that every project has.
    pub(super) fn shared_ids(&self, shared: &SharedLogins) -> BTreeSet<GrantId> {
        let mut ids = BTreeSet::new();
        for text in shared.texts() {
            let found = SecretKind::ALL.into_iter().find_map(|kind| self.find(kind, text));
            ids.extend(found.map(|found| found.id.clone()));
        }
        ids
    }

    /// Each secret of the shared grants, and of those that `project` came by.
    pub(super) fn known_to(&self, project: &str, shared: &SharedLogins) -> Vec<Found<'_>> {
        let shared = self.shared_ids(shared);
        let mut secrets = Vec::new();
        for (id, grant) in &self.grants {
            if grant.project == project || shared.contains(id) {
                secrets.extend(SecretKind::ALL.into_iter().filter_map(|kind| self.get(id, kind)));
            }
        }
        secrets
    }
}

impl Grant {
    /// Whether an agent that asks for a refresh can do with the access token as it is.
    pub(super) fn is_fresh(&self, now: u64) -> bool {
        let is_just_renewed = now.abs_diff(self.renewed_at) < JUST_RENEWED;
        let margin = if is_just_renewed { 0 } else { NEARLY_EXPIRED };
        self.expires_at.is_none_or(|expiry| expiry > now.saturating_add(margin))
    }

    fn take_in(&mut self, issued: Issued) {
        for (kind, secret) in issued.secrets {
            if let Some(old) = self.secrets.insert(kind, secret) {
                self.earlier.push(Digest::of(old.as_bytes()));
            }
        }
        self.earlier.drain(..self.earlier.len().saturating_sub(MAX_EARLIER));
        self.renewed_at = now();
        self.expires_at = issued.expires_at.or_else(|| self.expiry_in_access_token());
        self.answer.extend(issued.answer);
    }

    fn expiry_in_access_token(&self) -> Option<u64> {
        let claims = claims_of(self.secrets.get(&SecretKind::Access)?)?;
        claims.get("exp").and_then(Value::as_u64)?.checked_mul(1000)
    }
}

/// The present, in milliseconds since 1970.
pub(super) fn now() -> u64 {
    let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    since_1970.as_millis().try_into().unwrap_or(u64::MAX)
}

#[test]
fn saved_grants_open_whole() {
    test_fixtures::assert_opens_whole::<Grants>("*/login-tokens/*.json");
}
