//! Gives a git that Airlock runs for itself the user's own ignore file.

use confine::Policy;
use host_context::HostContext;
use records::Environment;
use store::real_path;

pub(crate) fn show_ignore_file(host: &HostContext, policy: &mut Policy, env: &mut Environment) {
    let ignore_file = real_path(&host.app_dirs.home.join(".config/git/ignore"));
    if ignore_file.is_file() {
        policy.alias("/.airlock/git/ignore", ignore_file);
    }
    env.set("XDG_CONFIG_HOME", "/.airlock");
}
