//! A project with a remote on a server, and a teammate who pushes to it.

use super::{FUNCTIONS, host};
use crate::rig::{Rig, Run, Running};

pub(super) struct Team {
    pub(super) rig: Rig,
    _server: Running,
}

/// Ten numbered lines, so that two edits can merge or conflict.
const FILES: &str = "mkdir -p .vscode; seq 10 | tee .envrc > .vscode/tasks.json";

impl Team {
    /// The remote is `http://git.test/remote.git`, which is `~/remote.git`.
    pub(super) fn new(rig: Rig) -> Self {
        let program = rig.write("~/git_server.py", include_str!("git_server.py"));
        let mut server = rig.command("/usr/bin/python3").arg(program).start();
        let address = format!("127.0.0.1:{}", server.line());
        let backend = if rig.has_mounts() { "auto" } else { "landlock" };
        let network =
            format!("network.allow = ['git.test:80']\nnetwork.hosts.'git.test' = '{address}'");
        rig.write("~/.config/airlock/airlock.toml", format!("backend = '{backend}'\n{network}"));
        // The host's git has nothing to map the name, so it uses the server as its proxy.
        rig.write("~/host.gitconfig", format!("[http]\nproxy = http://{address}/"));
        let script = format!(
            "{FILES}; commit; git clone -q --bare . ~/remote.git; git clone -q ~/remote.git ~/teammate
            git -C ~/remote.git config uploadpack.allowFilter true
            git remote add origin http://git.test/remote.git; git fetch -q; git branch -qu origin/main"
        );
        let team = Self { rig, _server: server };
        team.user(&script);
        team
    }

    /// Runs a script on the host, with a git that reaches the server.
    #[track_caller]
    pub(super) fn user(&self, script: &str) -> String {
        let mut command = self.rig.outside(&format!("{FUNCTIONS}{script}"));
        command.env("GIT_CONFIG_SYSTEM", self.rig.path("~/host.gitconfig")).run().ok().to_owned()
    }

    /// Has the teammate run `script` in their clone, and push the result.
    #[track_caller]
    pub(super) fn teammate_pushes(&self, script: &str) {
        host(
            &self.rig,
            &format!("cd ~/teammate; {script}; commit theirs; git push -q origin HEAD"),
        );
    }
}
