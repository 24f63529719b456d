//! Answers the proxy for one session: gives it the token to attach, and catches, refreshes and
//! revokes tokens. Each call may wait for a lock, the disk or a server.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use config_layers::{LoginPlace, OAuth};
use records::{Code, Refusal};
use serde_json::Value;

use super::grants::{Grant, Grants, now};
use super::messages::{
    SecretFields, TOKEN_EXCHANGE, TOKEN_FIELDS, answer_again, check_fields, check_scopes,
    issued_in, secrets_within, text_at, with_tokens,
};
use super::plan::{Endpoint, LoginRequests};
use super::stand_in::{GrantId, SecretKind, StandIn};
use super::token_store::TokenStore;
use crate::document::Table;

/// Has the proxy mask a secret from now on. If that refuses, the secret is not used.
pub type Mask<'a> = &'a dyn Fn(&str) -> Result<(), Refusal>;

/// The way to one endpoint.
#[derive(Clone, Copy)]
pub struct Server<'a> {
    /// Sends fields, and waits. It returns `None` if no answer came.
    pub send: &'a dyn Fn(&Table) -> Option<Answer>,
    /// Masks a secret in what the agent gets from this server or any other.
    pub mask: Mask<'a>,
}

/// What an endpoint answered, or what the agent is told that it did.
pub struct Answer {
    /// The HTTP status.
    pub status: u16,
    /// The body, if it is a JSON object.
    pub fields: Option<Table>,
}

/// Holds an agent's real tokens for one session's proxy.
#[derive(Debug)]
pub struct LoginKeeper {
    pub(super) store: TokenStore,
    pub(super) oauth: OAuth,
    pub(super) place: LoginPlace,
    pub(super) requests: LoginRequests,
    /// Whether the user started the session to sign in or out.
    pub(super) is_for_signing_in: bool,
    /// Held during each exchange, so that the session does not end in the middle of one.
    pub(super) exchanging: Mutex<()>,
    pub(super) is_closed: AtomicBool,
}

impl LoginKeeper {
    /// The requests that the proxy is to handle.
    pub fn requests(&self) -> &LoginRequests {
        &self.requests
    }

    /// Masks the secrets that an earlier session of this project may have left a server to echo.
    pub fn mask_known_secrets(&self, mask: Mask<'_>) -> Result<(), Refusal> {
        if self.place == LoginPlace::Outside {
            let shared = self.store.read_shared_logins()?;
            for found in self.store.read()?.known_to(&self.store.project, &shared) {
                mask(found.real)?;
            }
        }
        Ok(())
    }

    /// The secret of this `kind` that `stand_in` leads to now, whichever session last refreshed it.
    pub fn secret_for(
        &self,
        kind: SecretKind,
        stand_in: &str,
        mask: Mask<'_>,
    ) -> Result<Option<String>, Refusal> {
        if StandIn::parse(stand_in).is_none_or(|parsed| parsed.kind != kind) {
            return Ok(None);
        }
        let grants = self.store.read().map_err(for_agent)?;
        let Some(found) = grants.find(kind, stand_in) else { return Ok(None) };
        self.mask_grant(found.grant, mask)?;
        Ok(Some(found.real.into()))
    }

    /// Answers a request to an endpoint. Any new secret is on the disk before this returns.
    pub fn exchange(
        &self,
        endpoint: &Endpoint,
        request: Table,
        server: Server<'_>,
    ) -> Result<Answer, Refusal> {
        let _exchanging = self.exchanging.lock().unwrap_or_else(PoisonError::into_inner);
        self.check_open()?;
        let answer = match endpoint {
            Endpoint::Token => self.issue(request, server),
            Endpoint::Revoke => self.revoke(request, server),
            Endpoint::Key(field) => {
                self.catch(&request, with_tokens((field, SecretKind::Key)), server)
            }
        };
        answer.map_err(for_agent)
    }

    /// Waits for the exchange that is under way, and refuses all later ones.
    pub(super) fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        drop(self.exchanging.lock().unwrap_or_else(PoisonError::into_inner));
    }

    fn check_open(&self) -> Result<(), Refusal> {
        if self.is_closed.load(Ordering::SeqCst) {
            return Err(Refusal::new(
                Code::SecretUnavailable,
                "the session has ended",
                "Start another.",
            ));
        }
        Ok(())
    }

    fn issue(&self, mut request: Table, server: Server<'_>) -> Result<Answer, Refusal> {
        if self.place == LoginPlace::Outside {
            check_fields(&self.oauth, &request)?;
        }
        match text_at(&request, "grant_type") {
            "refresh_token" => self.refresh(request, server),
            TOKEN_EXCHANGE => {
                let grants = self.store.read()?;
                if let Some(found) = grants.find(SecretKind::Id, text_at(&request, "subject_token"))
                {
                    self.mask_grant(found.grant, server.mask)?;
                    request.insert("subject_token".into(), found.real.into());
                }
                self.catch(&request, with_tokens(("access_token", SecretKind::Key)), server)
            }
            _ => self.catch(&request, TOKEN_FIELDS, server),
        }
    }

    /// Refreshes a grant, unless another session has done so since this agent got its token.
    fn refresh(&self, mut request: Table, server: Server<'_>) -> Result<Answer, Refusal> {
        let _one_at_a_time = self.store.lock_for_refresh()?;
        self.check_open()?;
        let grants = self.store.read()?;
        let Some(found) = grants.find(SecretKind::Refresh, text_at(&request, "refresh_token"))
        else {
            return self.catch(&request, TOKEN_FIELDS, server);
        };
        self.mask_grant(found.grant, server.mask)?;
        if found.is_outdated && found.grant.is_fresh(now()) {
            tracing::debug!("answered a refresh with the tokens that another session got");
            let mut fields = answer_again(found.grant, &request);
            self.put_secrets(&mut fields, TOKEN_FIELDS, &grants, found.id);
            return Ok(Answer { status: 200, fields: Some(fields) });
        }

        check_scopes(&self.oauth, &request)?;
        // The old refresh token dies with this request, so it is sent only if the new one can be saved.
        self.store.lock()?.save_even_if_unchanged()?;
        request.insert("refresh_token".into(), found.real.into());
        let answer = send(&request, server)?;
        self.keep(answer, TOKEN_FIELDS, Some(found.id), server.mask)
    }

    /// Revokes a token, unless that would end a login that is not this session's to end.
    fn revoke(&self, mut request: Table, server: Server<'_>) -> Result<Answer, Refusal> {
        let _one_at_a_time = self.store.lock_for_refresh()?;
        let grants = self.store.read()?;
        let token = text_at(&request, "token");
        let Some(found) = grants
            .find(SecretKind::Refresh, token)
            .or_else(|| grants.find(SecretKind::Access, token))
        else {
            return send(&request, server);
        };
        let is_shared = grants.shared_ids(&self.store.read_shared_logins()?).contains(found.id);
        let is_own = !is_shared && found.grant.project == self.store.project;
        if !(is_own || self.is_for_signing_in) {
            tracing::debug!("did not pass on a request to revoke the shared login");
            return Ok(Answer { status: 200, fields: Some(Table::new()) });
        }

        self.mask_grant(found.grant, server.mask)?;
        request.insert("token".into(), found.real.into());
        let answer = send(&request, server)?;
        if answer.is_success() && found.kind == SecretKind::Refresh {
            let mut locked = self.store.lock()?;
            locked.grants.remove(found.id);
            locked.save()?;
        }
        Ok(answer)
    }

    /// Sends a request, and makes a new grant of the secrets in its answer.
    fn catch(
        &self,
        request: &Table,
        names: SecretFields<'_>,
        server: Server<'_>,
    ) -> Result<Answer, Refusal> {
        let answer = send(request, server)?;
        match self.place {
            LoginPlace::Outside => self.keep(answer, names, None, server.mask),
            LoginPlace::Inside => Ok(answer),
        }
    }

    /// Saves the secrets in `answer`, as a new grant or in the one that it has `refreshed`.
    fn keep(
        &self,
        mut answer: Answer,
        names: SecretFields<'_>,
        refreshed: Option<&GrantId>,
        mask: Mask<'_>,
    ) -> Result<Answer, Refusal> {
        let received = Value::Object(answer.fields.clone().unwrap_or_default());
        if answer.is_success() {
            let issued = issued_in(answer.fields.take().unwrap_or_default(), names)?;
            let mut fields = issued.answer.clone();
            let mut locked = self.store.lock()?;
            let id = match refreshed {
                Some(id) => {
                    locked.grants.renew(id, issued);
                    id.clone()
                }
                None => locked.grants.add(&self.store.project, issued)?,
            };
            locked.save()?;
            self.put_secrets(&mut fields, names, &locked.grants, &id);
            answer.fields = Some(fields);
        }
        if self.place == LoginPlace::Outside {
            for secret in secrets_within(&received, names) {
                mask(secret)?;
            }
        }
        Ok(answer)
    }

    /// Gives `fields` each secret of the grant `id`, or its stand-in.
    fn put_secrets(
        &self,
        fields: &mut Table,
        names: SecretFields<'_>,
        grants: &Grants,
        id: &GrantId,
    ) {
        for (name, kind) in names {
            let Some(found) = grants.get(id, kind) else { continue };
            let text = match self.place {
                LoginPlace::Outside => found.stand_in(),
                LoginPlace::Inside => found.real.into(),
            };
            fields.insert(name.into(), text.into());
        }
    }

    fn mask_grant(&self, grant: &Grant, mask: Mask<'_>) -> Result<(), Refusal> {
        if self.place == LoginPlace::Outside {
            for secret in grant.secrets.values() {
                mask(secret)?;
            }
        }
        Ok(())
    }
}

impl Answer {
    fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }
}

fn send(request: &Table, server: Server<'_>) -> Result<Answer, Refusal> {
    let no_answer = || Refusal::new(Code::SecretStale, "the server did not answer", "Try again.");
    (server.send)(request).ok_or_else(no_answer)
}

/// The agent sees the result, so a fault of the disk loses its details, which name the user's files.
fn for_agent(refusal: Refusal) -> Refusal {
    if !matches!(refusal.code(), Code::IoFailed | Code::StateUnreadable | Code::AnchorUnsafe) {
        return refusal;
    }
    tracing::debug!(cause = refusal.cause(), "could not read or save the login");
    let remedy = "Try again soon. The user can check the disk's free space, and `airlock doctor`.";
    Refusal::new(Code::SecretUnavailable, "the login could not be read or saved", remedy)
}
