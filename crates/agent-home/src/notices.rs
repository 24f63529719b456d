//! The words in which the user is told that something stays outside, and what would bring it.

use std::fmt::Display;

use config_layers::Profile;
use records::{Code, Refusal};

/// No more names than this are spelled out in one notice.
const MAX_NAMES: usize = 24;

/// `names` with commas between them, and a count of those that are too many.
pub(crate) fn list(names: &[impl Display]) -> String {
    let mut shown: Vec<String> = names.iter().take(MAX_NAMES).map(ToString::to_string).collect();
    if names.len() > MAX_NAMES {
        shown.push(format!("and {} more", names.len() - MAX_NAMES));
    }
    shown.join(", ")
}

/// Says how to add `item` to the list `key` of the profile.
pub(crate) fn profile_line(profile: &Profile, key: &str, item: &str) -> String {
    format!("add `{key} = [{item:?}]` under `[profiles.{}]` in the global config", profile.name)
}

/// Says how to let the agent read `path`, which is spelled for the user.
pub(crate) fn read_line(path: &str) -> String {
    format!("add `read = [{path:?}]` under `[agent.filesystem]`")
}

/// The refusal for a setting or a rule that guards against the agent, and would not inside. The user
/// can do without it by naming `key` in the profile's `skip`.
pub(crate) fn lost_guard(
    cause: impl Display,
    remedy: &str,
    profile: &Profile,
    key: &str,
) -> Refusal {
    let remedy = format!("{remedy} To do without it, {}.", profile_line(profile, "skip", key));
    let cause = format!("{cause}, and the agent would run without that guard");
    Refusal::new(Code::ProhibitionUnsupported, cause, remedy)
}

/// Like [`lost_guard`], for the hook at `key`. To do without it leaves the other hooks there alone.
pub(crate) fn lost_hook(
    cause: impl Display,
    remedy: &str,
    profile: &Profile,
    key: &[String],
) -> Refusal {
    let line = profile_line(profile, "optional_guards", &key.join("."));
    let remedy = format!("{remedy} To start though it would fail, {line}.");
    let cause = format!("{cause}, and the agent would run without that guard");
    Refusal::new(Code::ProhibitionUnsupported, cause, remedy)
}
