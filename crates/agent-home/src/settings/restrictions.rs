//! What the user forbids through the agent's own sandbox, which is off inside Airlock's.

use std::ffi::OsString;

use config_layers::{AgentNeeds, Profile};
use records::Refusal;
use serde_json::Value;

use super::HostSettings;
use super::keys::{KeyMatcher, get_at, split_key, strings_in};
use crate::host::HostHome;
use crate::notices::lost_guard;

/// Adds to `needs` the paths and hosts that the files forbid, so that Airlock's sandbox does.
pub(crate) fn add_restrictions(
    files: &mut [HostSettings],
    profile: &Profile,
    host: &HostHome,
    needs: &mut AgentNeeds,
) {
    let matcher = KeyMatcher(&host.project);
    for file in files.iter_mut().filter(|file| file.is_in_use) {
        let Some(sandbox) = file.keys.sandbox.clone() else { continue };
        let is_on =
            get_at(&file.whole, &split_key(&sandbox.enabled_by)) == Some(&Value::Bool(true));
        for (key, list) in [
            (&sandbox.unreadable, &mut needs.hide),
            (&sandbox.read_only, &mut needs.protect),
            (&sandbox.denied_hosts, &mut needs.deny),
        ] {
            let path = split_key(key);
            if is_on
                && !matcher.covers(&profile.skip, &path)
                && let Some(value) = get_at(&file.whole, &path)
            {
                list.extend(strings_in(value).into_iter().map(String::from));
            }
            file.filtered.left_out.remove(&path);
        }
    }
    // Such a rule leaves only the project readable, and Airlock's sandbox does that already.
    needs.hide.retain(|text| {
        let path =
            host.absolute(text.trim_end_matches('*')).or((text == "~").then(|| host.path.clone()));
        !path.is_some_and(|path| host.project.root.starts_with(store::real_path(&path)))
    });
}

/// Refuses if the settings forbid the agent to write, and its `args` do not lift that.
pub(crate) fn check_may_write(
    files: &[HostSettings],
    profile: &Profile,
    args: &[OsString],
) -> Result<(), Refusal> {
    // Later files outrank earlier ones.
    for file in files.iter().rev().filter(|file| file.is_in_use) {
        let Some(mode) = &file.keys.read_only_mode else { continue };
        let path = split_key(&mode.key);
        let Some(value) = get_at(&file.whole, &path) else { continue };
        let is_lifted =
            args.iter().any(|arg| mode.lifted_by.iter().any(|option| arg == option.as_str()));
        if value.as_str() != Some(&mode.value) || is_lifted || profile.skip.contains(&mode.key) {
            return Ok(());
        }
        let cause =
            format!("{} needs the agent's own sandbox, which is off", file.describe_key(&path));
        let remedy = "To keep its changes from the project, use `--draft NAME`.";
        return Err(lost_guard(cause, remedy, profile, &mode.key));
    }
    Ok(())
}
