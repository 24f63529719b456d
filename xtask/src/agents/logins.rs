//! Has the real agents sign in, work and refresh against a mock, with their login kept outside.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use crate::scratch::Scratch;
use crate::workspace;

/// Every host that the two profiles allow. All lead to the mock, so nothing leaves this machine.
const HOSTS: &[&str] = &[
    "api.anthropic.com",
    "claude.ai",
    "claude.com",
    "platform.claude.com",
    "api.openai.com",
    "auth.openai.com",
    "chatgpt.com",
];
/// Matches each secret that the mock issues, and not itself.
const REAL_PATTERN: &str = "real-secre[t]";
const REAL: &str = "real-secret";
const DONE: &str = "the-turn-is-done";

/// Stands for the user's browser, inside the sandbox. It calls the agent back with the code `$CODE`.
const BROWSER: &str = r#"#!/bin/sh
parameter() { echo "$2" | tr '?&' '\n\n' | sed -n "s/^$1=//p" | sed 's/%3A/:/g; s/%2F/\//g'; }
url="$(parameter redirect_uri "$1")?code=$CODE&state=$(parameter state "$1")"
# Only the agent's own pages are followed.
while case $url in http://localhost* | http://127.0.0.1*) true ;; *) false ;; esac; do
    url=$(curl -s --noproxy '*' -o /dev/null -w '%{redirect_url}' "$url")
done
"#;

struct Agent {
    name: &'static str,
    sign_in: &'static [&'static str],
    /// What the mock sees of the sign-in.
    sign_in_events: &'static str,
    turn: &'static [&'static str],
    sign_out: &'static [&'static str],
}

const CLAUDE: Agent = Agent {
    name: "claude",
    sign_in: &["auth", "login"],
    sign_in_events: "signed in\n",
    turn: &["-p", "hi"],
    sign_out: &["auth", "logout"],
};

const CODEX: Agent = Agent {
    name: "codex",
    sign_in: &["login"],
    sign_in_events: "signed in\nmade a key\n",
    turn: &["exec", "--skip-git-repo-check", "hi"],
    sign_out: &["logout"],
};

/// Checks Claude Code and Codex, which are in the directories `agents_on_path`.
pub(super) fn check(binaries: &Path, agents_on_path: &[PathBuf]) -> Result<()> {
    for agent in [&CLAUDE, &CODEX] {
        check_subscription(&User::new(agent, Scratch::new(binaries, agents_on_path)?)?)?;
        check_migration(&User::new(agent, Scratch::new(binaries, agents_on_path)?)?)?;
    }
    check_console_key(&User::new(&CLAUDE, Scratch::new(binaries, agents_on_path)?)?)
}

fn check_subscription(user: &User) -> Result<()> {
    let agent = user.agent;
    user.sign_in(agent.sign_in, "subscription")?;
    user.expect_events(agent.sign_in_events)?;
    user.finish_turns(&["first"])?;
    user.expect_events("")?;

    for projects in [&["first"][..], &["first", "second"]] {
        user.scratch.write("mock/expire", &projects.len().to_string())?;
        user.finish_turns(projects)?;
        user.expect_events("refreshed\n")?;
    }
    user.finish_turns(&["third"])?;
    user.check_kept_outside()?;

    succeed(&mut user.session("first", agent.sign_out)?)?;
    user.expect_events("revoked\n")?;
    println!(
        "ok: {} signed in, refreshed once for two sessions and signed out, and had no real token",
        agent.name
    );
    Ok(())
}

/// A login that was made inside moves outside, and back.
fn check_migration(user: &User) -> Result<()> {
    user.configure("login = 'inside'")?;
    user.sign_in(user.agent.sign_in, "subscription")?;
    user.expect_events(user.agent.sign_in_events)?;
    ensure!(!user.search_sandbox()?.is_empty(), "inside, the search should find the real tokens");

    user.configure("")?;
    user.scratch.write("mock/expire", "1")?;
    user.finish_turns(&["first"])?;
    user.check_kept_outside()?;

    user.configure("login = 'inside'")?;
    user.scratch.write("mock/expire", "1")?;
    let output = succeed(&mut user.session("first", user.agent.turn)?)?;
    ensure!(output.contains(DONE), "back inside, the turn did not finish: {output}");
    user.expect_events("refreshed\nrefreshed\n")?;
    println!("ok: {}'s login moved outside and back, with no new sign-in", user.agent.name);
    Ok(())
}

fn check_console_key(user: &User) -> Result<()> {
    user.sign_in(&["auth", "login", "--console"], "console")?;
    user.finish_turns(&["first", "second"])?;
    user.expect_events("signed in\nmade a key\n")?;
    user.check_kept_outside()?;
    println!("ok: claude made a console key, used it, and never had it");
    Ok(())
}

/// Runs a command that must succeed. The agents say much, so that is shown only if it fails.
fn succeed(command: &mut Command) -> Result<String> {
    text_if_successful(command.output()?)
}

fn text_if_successful(output: Output) -> Result<String> {
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "the session failed with {}: {text}", output.status);
    Ok(text)
}

/// A throwaway user of one agent, with a mock of its vendor that is killed when this is dropped.
struct User {
    agent: &'static Agent,
    scratch: Scratch,
    mock: Child,
    port: String,
}

impl User {
    fn new(agent: &'static Agent, scratch: Scratch) -> Result<Self> {
        scratch.write("mock/mock.js", include_str!("logins.js"))?;
        scratch.write("first/browser", BROWSER)?;
        let names: Vec<_> = HOSTS.iter().map(|host| format!("DNS:{host}")).collect();
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let script = format!(
            "chmod +x ~/first/browser; cd ~/mock
            {new} -subj /CN=Test -keyout ca.key -out ca.pem 2> openssl.log
            {new} -subj /CN=mock -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
                -addext basicConstraints=CA:FALSE -addext subjectAltName={} 2> openssl.log
            exec node mock.js",
            names.join(",")
        );
        let mock = scratch.command("sh").args(["-ec", &script]).stdout(Stdio::piped()).spawn()?;
        let mut user = Self { agent, scratch, mock, port: String::new() };
        BufReader::new(user.mock.stdout.take().context("no pipe")?).read_line(&mut user.port)?;
        ensure!(!user.port.is_empty(), "the mock did not start; it needs openssl and node");
        user.configure("")?;
        Ok(user)
    }

    /// Writes the global config, with one more line under `[agent]`.
    fn configure(&self, line: &str) -> Result<()> {
        let mut config = format!(
            "[agent]\ntimeout = 90\npassthrough_env = ['BROWSER', 'CODE']\n{line}\n\
             [network]\nextra_ca = ['~/mock/ca.pem']\n[network.hosts]\n"
        );
        for host in HOSTS {
            config += &format!("'{host}' = '127.0.0.1:{}'\n", self.port.trim());
        }
        self.scratch.write(".config/airlock/airlock.toml", &config)
    }

    fn session(&self, project: &str, args: &[&str]) -> Result<Command> {
        let directory = self.scratch.home().join(project);
        fs::create_dir_all(&directory)?;
        let mut command = self.scratch.airlock(&["run", "--", self.agent.name]);
        command.args(args).current_dir(directory);
        Ok(command)
    }

    fn sign_in(&self, args: &[&str], code: &str) -> Result<()> {
        let mut session = self.session("first", args)?;
        session.env("BROWSER", self.scratch.home().join("first/browser")).env("CODE", code);
        succeed(&mut session).map(drop)
    }

    /// Runs a turn in each of `projects`, all at once.
    fn finish_turns(&self, projects: &[&str]) -> Result<()> {
        let mut sessions = Vec::new();
        for project in projects {
            let mut session = self.session(project, self.agent.turn)?;
            sessions.push(session.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?);
        }
        let outputs: Vec<_> = sessions.into_iter().map(Child::wait_with_output).collect();
        for output in outputs {
            let text = text_if_successful(output?)?;
            ensure!(text.contains(DONE), "the turn did not finish: {text}");
            ensure!(
                !text.contains(REAL),
                "the agent got the token that the model repeated: {text}"
            );
        }
        Ok(())
    }

    /// Checks what the mock has seen since the last call. It notes each stand-in that reaches it.
    fn expect_events(&self, expected: &str) -> Result<()> {
        let events = fs::read_to_string(self.scratch.home().join("mock/events"))?;
        ensure!(events == expected, "the mock saw {events:?}, and not {expected:?}");
        self.scratch.write("mock/events", "")
    }

    /// The places that a session of the agent can read, and that have a real secret.
    fn search_sandbox(&self) -> Result<String> {
        let search =
            format!("grep -rls '{REAL_PATTERN}' ~ . /tmp /.airlock/*.* /proc/[0-9]*/environ; true");
        let mut session = self.scratch.airlock(&["run", "--profile", self.agent.name, "--"]);
        session.args(["sh", "-c", &search]).current_dir(self.scratch.home().join("first"));
        workspace::output(&mut session)
    }

    /// Checks that no real secret is in the sandbox, a private home, a record or the log.
    fn check_kept_outside(&self) -> Result<()> {
        let inside = self.search_sandbox()?;
        ensure!(inside.is_empty(), "the sandbox has a real secret in {inside}");
        let search = format!("cd; grep -rl --exclude-dir=mock '{REAL_PATTERN}' .");
        let found = workspace::output(self.scratch.command("sh").args(["-c", &search]))?;
        let store = format!("./.local/share/airlock/login-tokens/{}.json", self.agent.name);
        ensure!(found.trim() == store, "only {store} should have a real secret, and not {found}");
        Ok(())
    }
}

impl Drop for User {
    fn drop(&mut self) {
        if let Err(error) = self.mock.kill().and_then(|()| self.mock.wait()) {
            eprintln!("could not end the mock: {error}");
        }
    }
}
