//! What comes in from the host with an agent: its set-up, its provider, its login and git's config.

mod conversations;
mod git_config;
mod guards;
mod hooks;
mod logins;
mod outside_login;
mod own_profiles;
mod provider;
mod servers;
mod settings;

use std::path::PathBuf;

use crate::rig::{Rig, Run};

/// The directory in which Airlock keeps the project's homes. It runs a session to have it made.
fn project_data_dir(rig: &Rig) -> PathBuf {
    rig.inside("true").run().ok();
    rig.outside("ls -d ~/.local/share/airlock/projects/project-*").run().ok().into()
}
