//! Names a rule of the config for the user.

use std::fmt::Display;

use config_layers::{Layer, Origin, PathBases};

/// The advice that follows a denial by one of the user's own rules.
pub(super) const REMOVE_THE_RULE: &str = "  To allow it, remove that rule.";

/// A rule with its place, such as `allow "example.com" (airlock.toml:3)`.
pub(super) fn describe_rule(
    bases: &PathBases,
    key: &str,
    value: impl Display,
    origin: &Origin,
) -> String {
    let place = match origin.file_and_line() {
        Some((file, line)) => format!("{}:{line}", bases.display_path(file)),
        None if origin.layer() == Layer::Profile => "the agent's profile".into(),
        None => "the command line".into(),
    };
    format!("{key} \"{value}\" ({place})")
}
