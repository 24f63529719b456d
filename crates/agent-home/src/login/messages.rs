//! Reads and makes the fields of OAuth requests and answers.

use config_layers::OAuth;
use records::{Code, Refusal};
use serde_json::Value;

use super::grants::{Grant, Issued, MAX_SECRET_SIZE, now};
use super::stand_in::SecretKind;
use crate::document::Table;

/// The `grant_type` with which an id token is exchanged for an API key.
pub(super) const TOKEN_EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

/// The field of an answer that holds each kind of secret.
pub(super) type SecretFields<'a> = [(&'a str, SecretKind); 3];

/// Those fields in the answer to a sign-in or a refresh.
pub(super) const TOKEN_FIELDS: SecretFields<'static> =
    with_tokens(("access_token", SecretKind::Access));

/// The field of what was asked for, and those of the tokens that may come with it.
pub(super) const fn with_tokens(asked_for: (&str, SecretKind)) -> SecretFields<'_> {
    [asked_for, ("refresh_token", SecretKind::Refresh), ("id_token", SecretKind::Id)]
}

/// The text of a field. It is empty if there is none.
pub(super) fn text_at<'a>(fields: &'a Table, name: &str) -> &'a str {
    fields.get(name).and_then(Value::as_str).unwrap_or_default()
}

/// Refuses a request that has a field which the profile forbids. Some servers ignore case.
pub(super) fn check_fields(oauth: &OAuth, request: &Table) -> Result<(), Refusal> {
    for (refused, remedy) in &oauth.refused_fields {
        if request.keys().any(|name| name.eq_ignore_ascii_case(refused)) {
            let cause =
                format!("a token that is asked for with `{refused}` cannot be used from a sandbox");
            return Err(Refusal::new(Code::RouteDenied, cause, remedy));
        }
    }
    Ok(())
}

/// Refuses a refresh that would leave every project with a token that can do too little.
pub(super) fn check_scopes(oauth: &OAuth, request: &Table) -> Result<(), Refusal> {
    for (_, scopes) in request.iter().filter(|(name, _)| name.eq_ignore_ascii_case("scope")) {
        let asked: Vec<&str> = scopes.as_str().unwrap_or_default().split(' ').collect();
        if let Some(needed) = oauth.needed_scopes.iter().find(|it| !asked.contains(&it.as_str())) {
            let cause = format!("this refresh would take the scope {needed} from the login");
            return Err(Refusal::new(Code::RouteDenied, cause, "Ask for the login's own scopes."));
        }
    }
    Ok(())
}

/// Splits a successful answer into its secrets and the rest. One that has none where they belong
/// is refused, since it may have them elsewhere.
pub(super) fn issued_in(mut answer: Table, names: SecretFields<'_>) -> Result<Issued, Refusal> {
    let mut issued = Issued::default();
    for (name, kind) in names {
        if let Some(Value::String(secret)) = answer.remove(name)
            && (1..=MAX_SECRET_SIZE).contains(&secret.len())
        {
            issued.secrets.insert(kind, secret);
        }
    }
    if issued.secrets.is_empty() {
        return Err(Refusal::new(
            Code::SecretUnavailable,
            "the server's answer has no token where the agent's profile expects one",
            "Try again. If this lasts, the user can set `login = \"inside\"` under `[agent]`.",
        ));
    }
    let seconds = answer.get("expires_in").and_then(Value::as_u64);
    issued.expires_at = seconds.map(|seconds| now().saturating_add(seconds.saturating_mul(1000)));
    // The rest is stored, and given to sessions whose masks no longer know these tokens.
    answer.retain(|_, value| {
        let text = value.to_string();
        issued.secrets.values().all(|secret| !text.contains(secret.as_str()))
    });
    issued.answer = answer;
    Ok(issued)
}

/// The server's latest answer about `grant` as it would be now, less its tokens.
pub(super) fn answer_again(grant: &Grant, request: &Table) -> Table {
    // Another session's masks do not know a secret that the answer had in some unusual place.
    let mut fields = grant.answer.clone();
    fields.retain(|_, value| secrets_within(value, TOKEN_FIELDS).is_empty());
    fields.entry("token_type").or_insert("Bearer".into());
    if let Some(scope) = request.get("scope") {
        fields.entry("scope").or_insert(scope.clone());
    }
    if let Some(expiry) = grant.expires_at {
        fields.insert("expires_in".into(), (expiry.saturating_sub(now()) / 1000).into());
    }
    fields
}

/// The text of each field, at any depth, that is named as a secret is.
pub(super) fn secrets_within<'a>(value: &'a Value, names: SecretFields<'_>) -> Vec<&'a str> {
    let mut secrets = Vec::new();
    for item in value.as_array().into_iter().flatten() {
        secrets.extend(secrets_within(item, names));
    }
    for (name, inner) in value.as_object().into_iter().flatten() {
        if names.iter().chain(&TOKEN_FIELDS).any(|(secret_name, _)| secret_name == name) {
            secrets.extend(inner.as_str());
        }
        secrets.extend(secrets_within(inner, names));
    }
    secrets
}

#[test]
fn a_token_that_an_answer_repeats_is_not_kept_with_the_rest() {
    let text = r#"{"access_token": "real-1", "session": {"token": "real-1"}, "scope": "all"}"#;
    let issued = issued_in(serde_json::from_str(text).unwrap(), TOKEN_FIELDS).unwrap();
    assert_eq!(Vec::from_iter(issued.answer.keys()), ["scope"]);
}
