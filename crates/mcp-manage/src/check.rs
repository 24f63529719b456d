//! Checks a server that is about to start against the hash that the user approved.

use config_layers::{EnvValue, McpServer, Name};
use project::ApprovedProject;
use records::{Code, Refusal};

use crate::target::ServerTarget;
use crate::wrap_record::WrapRecord;
use crate::{describe, hash};

/// Refuses unless `given_hash` is the hash of the server's command and policy.
///
/// A server may go without a hash only if it is given no secret and was not wrapped with one.
pub fn check_hash(
    project: &ApprovedProject,
    name: &Name,
    target: &ServerTarget,
    given_hash: Option<&str>,
    record: Option<&WrapRecord>,
) -> Result<(), Refusal> {
    let no_grants = McpServer::default();
    let policy = project.config().mcp.get(name).map_or(&no_grants, |declared| &declared.value);
    let actual_hash = hash::of(name.as_str(), target, policy);
    let was_wrapped = record.is_some_and(|record| !record.entries.is_empty());
    let is_given_secret = policy.env.values().any(|value| matches!(value, EnvValue::Secret(_)));

    // The user approved the command as their client's config spells it, which is before the client
    // has expanded its variables.
    let is_hash_before_expansion = |given: &str| {
        let ServerTarget::Command(words) = target else { return false };
        let Some(record) = record else { return false };
        record.templates_of(words).any(|template| {
            hash::of(name.as_str(), &ServerTarget::from_words(template), policy) == given
        })
    };

    let cause = match given_hash {
        Some(given) if given == actual_hash || is_hash_before_expansion(given) => {
            tracing::debug!(server = %name, "the command and the policy are as approved");
            return Ok(());
        }
        Some(_) => format!("the command or the policy of {name} has changed since you approved it"),
        None if was_wrapped => {
            format!("{name} was wrapped with a hash of its command and policy, and now has none")
        }
        None if is_given_secret => {
            format!("{name} is given a secret, so it needs a hash of its command and policy")
        }
        None => {
            tracing::debug!(server = %name, "needs no hash: it is not wrapped, and has no secret");
            return Ok(());
        }
    };
    let remedy = if was_wrapped {
        "To review it and approve it again, run `airlock mcp enable`.".into()
    } else {
        format!("To approve this, add `--profile-hash {actual_hash}`, or run `airlock mcp enable`.")
    };
    let grants = describe::grants(policy, project.bases());
    let detail = grants.iter().map(|line| format!("It {line}"));
    Err(Refusal::new(Code::ConfineHashMismatch, cause, remedy).with_detail(detail))
}
