//! What the user's other tools need in the private home, whichever command runs there.

mod notices;
mod record;

use std::collections::BTreeSet;

use package_settings::{BroughtFile, UserSettings};
use records::Environment;
use store::real_path;

pub(crate) use self::record::ToolRecord;
use crate::host::HostHome;
use crate::shown::SandboxFiles;

/// The package managers' files for one launch, and what is said once about any tool.
#[derive(Debug, Default)]
pub(crate) struct ToolSetup {
    pub(crate) files: Vec<BroughtFile>,
    pub(crate) notices: BTreeSet<String>,
}

impl ToolSetup {
    pub(crate) fn add_packages(
        &mut self,
        mut settings: UserSettings,
        host: &HostHome,
        sandbox: &SandboxFiles<'_, '_>,
        env: &mut Environment,
    ) {
        let config = sandbox.project.config();
        for id in notices::routed_logins(config) {
            settings.add_stand_in(id);
        }
        self.notices.extend(notices::for_packages(&settings, host, sandbox));
        for (name, value) in settings.variables {
            if !sandbox.project.is_secret_source(&name) {
                env.set(name, value);
            }
        }

        // Where the sandbox is shown the user's own file, it needs no other.
        self.files = settings.files;
        self.files.retain(|file| {
            let usual = real_path(&host.path).join(&file.in_home);
            !file.table.is_empty() && (sandbox.home != host.path || !sandbox.shows(&usual))
        });
    }
}
