//! `airlock doctor`. It looks at how things are, and repairs nothing.

mod apparmor;
mod checks;
mod disk;
mod findings;
mod reset;
mod sandbox;
mod unreadable;

use host_context::HostContext;
use project::Selection;

pub use self::apparmor::install_apparmor_profile;
pub use self::findings::Checkup;
pub use self::reset::ResetRecord;

impl Checkup {
    /// Checks the host, the user's own state, and the project in the working directory.
    pub fn run(host: &HostContext, selection: &Selection) -> Self {
        let mut checkup = Self::default();
        if let Err(refusal) = HostContext::refuse_inside_sandbox(&host.env, "airlock doctor") {
            checkup.warning(refusal);
            return checkup;
        }

        // A check that fails is an error too, and the others still run.
        let results = [
            checks::system_proxy(&mut checkup, host),
            checks::sessions(&mut checkup, host),
            checks::reviews(&mut checkup, host),
            checks::mcp_servers(&mut checkup, host),
            disk::check(&host.app_dirs.state),
            disk::check(&host.app_dirs.data),
            disk::check(&host.app_dirs.runtime),
            sandbox::check(&mut checkup, host, selection),
            checks::project(&mut checkup, host, selection),
        ];
        for result in results {
            if let Err(refusal) = result {
                checkup.error(refusal);
            }
        }
        for refusal in unreadable::find(host) {
            checkup.error(refusal);
        }
        checkup.put_errors_first();
        checkup
    }
}
