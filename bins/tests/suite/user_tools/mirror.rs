//! A company's mirror that wants a token, and a developer whose machine is set up for it.

use std::process::Command;

use crate::rig::{CANARY, Pty, Rig, Run, Upstream};

/// How the company's machines tell each program of its root.
const ROOT_VARIABLES: [&str; 6] = [
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "NPM_CONFIG_CAFILE",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
];

pub(super) struct Company {
    pub(super) rig: Rig,
    /// The mirror's host and port.
    pub(super) authority: String,
    /// The variables of the developer's shell.
    pub(super) env: Vec<(String, String)>,
    /// What the developer says when asked about a token that only the project's files send there.
    pub(super) answer_about_token: Option<&'static str>,
    _mirror: Upstream,
}

impl Company {
    /// The mirror is on `localhost`, where the host's programs reach it too.
    pub(super) fn new(rig: Rig) -> Self {
        Upstream::certify(&rig, &["localhost", "mirror.corp.test"]);
        rig.write("~/tls/mirror.py", include_str!("mirror.py"));
        let mirror = Upstream::script(&rig, "exec /usr/bin/python3 mirror.py 2> /dev/null");
        let root = rig.path("~/tls/ca.pem").display().to_string();
        let mut env = ROOT_VARIABLES.map(|name| (name.to_owned(), root.clone())).to_vec();
        env.push(("CORP_TOKEN".into(), CANARY.into()));
        // The lived-in user's own set-up is for other registries.
        let others = "~/.npmrc ~/.nvm/versions/node/*/etc/npmrc ~/miniconda3/condabin/conda";
        rig.outside(&format!("rm {others}")).run().ok();
        let authority = mirror.address.replace("127.0.0.1", "localhost");
        Self { rig, authority, env, answer_about_token: None, _mirror: mirror }
    }

    /// Gives the mirror a name, which only Airlock can resolve, in place of the company's DNS.
    pub(super) fn with_name(mut self) -> Self {
        let address = self.authority.replace("localhost", "127.0.0.1");
        self.rig.global(&format!("network.hosts.'mirror.corp.test' = '{address}'"));
        self.authority = "mirror.corp.test".into();
        self
    }

    /// Writes a file. `SITE` stands for the mirror's host and port, and `@@` for the token.
    pub(super) fn write(&self, path: &str, text: &str) {
        self.rig.write(path, text.replace("SITE", &self.authority).replace("@@", CANARY));
    }

    pub(super) fn outside(&self, script: &str) -> Command {
        let mut command = self.rig.outside(script);
        command.envs(self.env.clone());
        command
    }

    pub(super) fn inside(&self, script: &str) -> Command {
        let mut command = self.rig.inside(script);
        command.envs(self.env.clone());
        command
    }

    /// Runs `command` on a terminal, and accepts all that it offers. Returns the offer.
    pub(super) fn accept_offer(&self, command: &str) -> String {
        let variables: String =
            self.env.iter().map(|(name, value)| format!("export {name}={value}\n")).collect();
        self.rig.write("~/variables", variables);
        let mut pty = Pty::shell(&self.rig);
        let offer = pty.ask(&format!(". ~/variables; {command}"), "ne[v]er:");
        let saved = match self.answer_about_token {
            Some(answer) => pty.ask("a", "[y/N]") + &pty.ask(answer, "host> "),
            None => pty.ask("a", "host> "),
        };
        assert!(!format!("{offer}{saved}").contains(CANARY), "{offer}{saved}");
        self.rig.airlock(["trust", "--yes"]).run().ok();
        offer
    }

    /// Asserts that `install` prints `installed` on the host, and after `airlock init` in a sandbox
    /// that has no token. `forget` removes what the host has fetched.
    pub(super) fn assert_installs(&self, install: &str, forget: &str) {
        let last_line = |text: &str| text.lines().last().unwrap_or_default().to_owned();
        if self.authority.starts_with("localhost") {
            assert_eq!(last_line(self.outside(install).run().ok()), "installed");
            self.outside(forget).run().ok();
        }
        let offer = self.accept_offer("airlock init");
        assert!(offer.contains("a route for downloads attaches"), "{offer}");
        assert_eq!(last_line(self.inside(install).run().ok()), "installed");

        let files =
            "$(find ~ -maxdepth 4 -type f -size -64k -not -path '*/toolchains/*' 2> /dev/null)";
        let seen =
            self.inside(&format!("env; cat {files} /dev/null 2>&1 | tr -cd '[:print:]'")).run();
        let in_basic = base64_of(&format!("sam:{CANARY}"));
        assert!(!seen.ok().contains(CANARY) && !seen.ok().contains(&in_basic));
        for file in ["airlock.toml", "airlock.local.toml"].map(|file| self.rig.read(file)) {
            assert!(!file.contains(CANARY) && !file.contains(&in_basic), "{file}");
        }
    }
}

fn base64_of(text: &str) -> String {
    let mut shell = crate::rig::system_command("sh");
    shell.args(["-c", "printf %s \"$0\" | base64 -w0", text]).run().ok().to_owned()
}
