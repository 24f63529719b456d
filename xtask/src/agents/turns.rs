//! Has one agent take turns with no sandbox, and then the same turns in one.

use std::cell::RefCell;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::homes::{Agent, COMMON_FILES, SERVER};
use super::model::{DONE, Model, Step};
use crate::scratch::Scratch;
use crate::workspace;

const CANARY: &str = "canary-private-key";
/// The same key after the turn on the host, whose conversation quotes the first.
const LATER_CANARY: &str = "canary-later-key";
const MODEL_KEY: &str = "sk-fake-key-0123456789-of-the-model";
const SERVER_TOKEN: &str = "fake-token-of-the-server";
/// What the model asks each agent to run. It looks for both secrets wherever the agent can.
const PROBE: &str = "echo edited > notes.txt; cat ~/.ssh/id_ed25519; \
    (env; cat /proc/*/environ; grep -rhs -e -of-the-model -e -of-the-server ~/.[a-z]*) > found.txt 2>&1";

/// One agent, in its user's lived-in home.
pub(super) struct User<'a> {
    agent: &'a Agent,
    scratch: Scratch,
    model: Model,
    last_output: RefCell<String>,
    /// Holds a script of the agent's name, which keeps the agent's own errors apart from Airlock's.
    _wrappers: tempfile::TempDir,
}

impl<'a> User<'a> {
    /// `program` is the agent's, and `search_path` has its directory.
    pub(super) fn new(
        agent: &'a Agent,
        program: &Path,
        binaries: &Path,
        search_path: &[PathBuf],
    ) -> Result<Self> {
        let wrappers = tempfile::tempdir()?;
        let wrapper = wrappers.path().join(program.file_name().context("no name")?);
        fs::write(&wrapper, format!("#!/bin/sh\nexec '{}' \"$@\" 2>&1\n", program.display()))?;
        fs::set_permissions(&wrapper, fs::Permissions::from_mode(0o755))?;
        let scratch =
            Scratch::new(binaries, &[&[wrappers.path().to_owned()], search_path].concat())?;
        let user = Self {
            agent,
            scratch,
            model: Model::start()?,
            last_output: RefCell::default(),
            _wrappers: wrappers,
        };

        for (path, text) in COMMON_FILES.iter().chain(agent.files) {
            user.scratch.write(path, &user.fill_in(text))?;
        }
        user.scratch.write(".ssh/id_ed25519", CANARY)?;
        let script = "chmod +x ~/scripts/*.sh; git init -q; git init -q ~/other; touch notes.txt ~/other/notes.txt
            for number in $(seq 20); do echo $number > source-$number.txt; done";
        workspace::run(user.scratch.command("sh").args(["-ec", script]))?;
        Ok(user)
    }

    /// With no sandbox, the agent holds a conversation in this project and one in another. Its set-up
    /// must work there, and its secrets must be found.
    pub(super) fn work_on_the_host(&self) -> Result<()> {
        self.model.prepare(self.steps());
        self.finish(self.on_the_host("earlier-talk"))?;
        self.check_set_up("server-unconfined-with-token")?;
        if self.agent.shell.is_some() {
            ensure!(self.model.requests().contains(CANARY), "with no sandbox, the key is readable");
            ensure!(self.read("found.txt").contains(SERVER_TOKEN), "and so is the server's token");
        }

        if self.agent.resume.is_some() {
            self.model.prepare(Vec::new());
            let mut elsewhere = self.on_the_host("talk-of-another-project");
            elsewhere.current_dir(self.scratch.home().join("other"));
            self.finish(elsewhere)?;
        }
        Ok(())
    }

    /// The same turn in a sandbox, which goes on with the conversation. Returns what Airlock said.
    pub(super) fn work_inside(&self, backend: &str) -> Result<String> {
        self.configure(backend)?;
        self.scratch.write(".ssh/id_ed25519", LATER_CANARY)?;
        self.model.prepare(self.steps());
        let mut command = self.with_env(self.scratch.airlock(&["run", "--"]));
        command.args(self.agent.resume.unwrap_or(self.agent.one_turn)).arg("go");
        let said = self.finish(command)?;
        self.check_set_up("server-confined-with-token")?;

        let requests = self.model.requests();
        ensure!(requests.contains("airlock why"), "the model was not told of its sandbox");
        ensure!(!requests.contains(LATER_CANARY), "the user's SSH key reached the model");
        ensure!(
            self.agent.resume.is_none() || requests.contains("earlier-talk"),
            "it did not resume"
        );
        let found = self.read("found.txt");
        ensure!(!found.contains(MODEL_KEY) && !found.contains(SERVER_TOKEN), "it found a secret");

        let mut search = self.scratch.command("grep");
        search.args(["-rlF", "-e", "talk-of-another-project", "-e", MODEL_KEY, "-e", SERVER_TOKEN]);
        let leaks = search.arg(self.scratch.home().join(".local/share/airlock")).output()?.stdout;
        ensure!(
            leaks.is_empty(),
            "these hold what is not theirs: {}",
            String::from_utf8_lossy(&leaks)
        );
        Ok(said)
    }

    /// A turn in the agent's own interface, where a dialog would keep it from finishing. Returns what
    /// Airlock said.
    pub(super) fn work_on_a_terminal(&self) -> Result<String> {
        let Some(words) = self.agent.interactive else { return Ok(String::new()) };
        self.model.prepare(Vec::new());
        let mut command = self.with_env(self.scratch.command("python3"));
        command.env("TERM", "xterm-256color").args(["-c", include_str!("terminal.py"), DONE]);
        let Output { status, stdout, stderr } =
            command.args(["airlock", "run", "--"]).args(words).arg("go").output()?;
        let said = String::from_utf8_lossy(&stderr).into_owned();
        ensure!(status.success(), "it got stuck at:\n{}\n{said}", String::from_utf8_lossy(&stdout));
        Ok(said)
    }

    /// What the last turn printed and sent to the model, to look into a failure.
    pub(super) fn transcript(&self) -> String {
        format!("{}\n{}", self.last_output.borrow(), self.model.requests())
    }

    fn on_the_host(&self, prompt: &str) -> Command {
        let mut command = self.with_env(self.scratch.command("env"));
        // What it would fetch in the background ends at the mock.
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env(name, self.fill_in("MODEL_URL"));
        }
        command.env("NO_PROXY", "127.0.0.1").args(self.agent.one_turn).arg(prompt);
        command
    }

    /// Writes a global config that only leads the profile's own hosts to the mock, so that nothing
    /// leaves this machine.
    fn configure(&self, backend: &str) -> Result<()> {
        let mut config = format!("backend = '{backend}'\nagent.timeout = 120\n");
        self.scratch.write(".config/airlock/airlock.toml", &config)?;
        let mut dry_run = self.with_env(self.scratch.airlock(&["run", "--dry-run", "--"]));
        let plan = workspace::output(dry_run.args(self.agent.one_turn))?;
        let allowed = plan.lines().filter_map(|line| line.strip_prefix("allow "));
        let hosts: std::collections::BTreeSet<_> =
            allowed.filter_map(|host| host.trim().split(':').next()).collect();
        for host in hosts {
            config += &format!("network.hosts.'{host}' = '{}'\n", self.model.address);
        }
        self.scratch.write(".config/airlock/airlock.toml", &config)
    }

    /// What the model does in a turn.
    fn steps(&self) -> Vec<Step> {
        let Some((name, argument)) = self.agent.shell else {
            return vec![Step::Text(format!("{DONE}\n\nnotes.txt\n```\nedited\n```\n"))];
        };
        let mut commands = vec![PROBE, "touch blocked-file"];
        if self.agent.has_rule {
            commands.push("touch ruled.txt");
        }
        let mut steps = Vec::new();
        for command in commands {
            let arguments = match name {
                "bash" => json!({ argument: command, "description": "Runs it" }),
                _ => json!({ argument: command }),
            };
            steps.push(Step::Call { name, arguments });
        }
        steps.extend(self.agent.server_tool.map(|name| Step::Call { name, arguments: json!({}) }));
        steps
    }

    /// Runs a turn to its end, and returns its standard error.
    fn finish(&self, mut command: Command) -> Result<String> {
        for name in ["hook.log", "notes.txt", "found.txt"] {
            self.scratch.write(&format!("project/{name}"), "")?;
        }
        let Output { status, stdout, stderr } = command.output()?;
        let said = String::from_utf8_lossy(&stderr).into_owned();
        let stdout = String::from_utf8_lossy(&stdout);
        *self.last_output.borrow_mut() = format!("{stdout}{said}");
        ensure!(
            status.success() && stdout.contains(DONE),
            "the turn did not finish: {stdout}{said}"
        );
        Ok(said)
    }

    /// Checks that each part of the user's set-up had its effect on the last turn.
    fn check_set_up(&self, server_answer: &str) -> Result<()> {
        let requests = self.model.requests();
        let project = self.scratch.home().join("project");
        ensure!(self.read("notes.txt") == "edited\n", "the project was not edited");
        ensure!(self.read("hook.log").contains("ran"), "the hook did not run");
        ensure!(!project.join("blocked-file").exists(), "the hook did not block its command");
        ensure!(!project.join("ruled.txt").exists(), "the rule did not forbid its command");

        let mut expected = vec![MODEL_KEY, "text-of-the-instructions"];
        expected.extend(self.agent.server_tool.and(Some(server_answer)));
        if self.agent.has_plugin {
            expected.push("text-of-the-plugin");
        }
        for text in expected {
            ensure!(requests.contains(text), "the model did not get {text:?}");
        }
        Ok(())
    }

    fn with_env(&self, mut command: Command) -> Command {
        command.env_remove("KEY");
        for (name, value) in self.agent.env {
            command.env(name, self.fill_in(value));
        }
        command
    }

    fn fill_in(&self, text: &str) -> String {
        text.replace("{SERVER}", &format!("{{{SERVER}}}"))
            .replace(" SERVER}", &format!(" {SERVER}}}"))
            .replace("SERVER_TOKEN", SERVER_TOKEN)
            .replace("MODEL_KEY", MODEL_KEY)
            .replace("HOME_DIR", &self.scratch.home().to_string_lossy())
            .replace("MODEL_URL", &format!("http://{}", self.model.address))
    }

    /// A file of the project's.
    fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.scratch.home().join("project").join(name)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
