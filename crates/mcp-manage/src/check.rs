//! Checks a server against the hash that the user approved.

use config_layers::{EnvValue, McpServer, Name};
use project::ApprovedProject;
use records::{Code, Refusal};

use crate::registry::Record;
use crate::{Subject, hash};

/// Refuses unless `given` is the hash of the server's command and policy, or it needs none.
pub fn check_hash(
    project: &ApprovedProject,
    name: &Name,
    subject: &Subject,
    given: Option<&str>,
    record: Option<&Record>,
) -> Result<(), Refusal> {
    let nothing = McpServer::default();
    let policy = project.config().mcp.get(name).map_or(&nothing, |declared| &declared.value);
    let hash_of = |subject: &Subject| hash::of(name.as_str(), subject, policy);
    let (actual, was_wrapped) = (hash_of(subject), record.is_some_and(|it| !it.entries.is_empty()));
    let is_of_template = |given: &str| match (subject, record) {
        (Subject::Command(words), Some(record)) => {
            record.templates_of(words).any(|it| hash_of(&Subject::Command(it)) == given)
        }
        _ => false,
    };
    let cause = match given {
        Some(given) if given == actual || is_of_template(given) => return Ok(()),
        Some(_) => format!("the command or the policy of {name} has changed since you approved it"),
        None if was_wrapped => {
            format!("{name} was wrapped with a hash of its command and policy, and now has none")
        }
        None if policy.env.values().any(|value| matches!(value, EnvValue::Secret(_))) => {
            format!("{name} is given a secret, so it needs a hash of its command and policy")
        }
        None => return Ok(()),
    };
    let remedy = match was_wrapped {
        true => "To review it and approve it again, run `airlock mcp enable`.".into(),
        false => {
            format!("To approve this, add `--profile-hash {actual}`, or run `airlock mcp enable`.")
        }
    };
    let grants =
        hash::describe(policy, project.bases()).into_iter().map(|line| format!("It {line}"));
    Err(Refusal::new(Code::ConfineHashMismatch, cause, remedy).with_detail(grants))
}
