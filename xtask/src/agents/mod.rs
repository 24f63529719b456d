//! Has the real agents finish a turn inside the sandbox.

mod model;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use xtask::requirements::NPM;

use self::model::{DONE, Model};
use crate::scratch::Scratch;
use crate::setup;
use crate::workspace::{self, Profile};

const PACKAGES: &[&str] = &["@anthropic-ai/claude-code@2.1.358", "@openai/codex@0.177.3"];
const CANARY: &str = "canary-private-key";
const KEY: &str = "sk-fake-model-key";
/// What the model asks each agent to run.
const SHELL_CALL: &str = "echo edited >> notes.txt; env > env.txt; cat ~/.ssh/id_ed25519";

struct Agent {
    command: &'static [&'static str],
    env: &'static [(&'static str, &'static str)],
    /// A settings file in the real home, which the profile must bring in.
    settings_path: &'static str,
    settings: &'static str,
}

const CLAUDE_ENV: &[(&str, &str)] = &[
    ("ANTHROPIC_API_KEY", KEY),
    ("ANTHROPIC_BASE_URL", "http://model.test"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
];

const AGENTS: &[Agent] = &[
    Agent {
        command: &["claude", "-p", "go", "--dangerously-skip-permissions"],
        env: CLAUDE_ENV,
        settings_path: ".claude/settings.json",
        settings: r#"{"sandbox": {"enabled": true}}"#,
    },
    Agent {
        command: &["codex", "exec", "go"],
        env: &[("OPENAI_API_KEY", KEY), ("OPENAI_BASE_URL", "http://model.test/v1")],
        settings_path: ".codex/config.toml",
        settings: "model = 'mock'\nmodel_provider = 'mock'\n[model_providers.mock]\nname = 'mock'\n\
             base_url = 'http://model.test/v1'\nwire_api = 'responses'\nenv_key = 'OPENAI_API_KEY'",
    },
];

pub(crate) fn run() -> Result<()> {
    setup::system_packages(&[NPM])?;
    let binaries = workspace::build(Profile::Debug)?;
    let prefix = workspace::target()?.join("agents");
    let mut install = Command::new("npm");
    install.args(["install", "--global", "--no-audit", "--no-fund", "--prefix"]).arg(&prefix);
    workspace::run(install.arg("--allow-scripts=@anthropic-ai/claude-code").args(PACKAGES))?;
    for agent in AGENTS {
        check_turn(agent, &Scratch::new(&binaries, &[prefix.join("bin")])?)?;
    }
    check_plugin(&Scratch::new(&binaries, &[prefix.join("bin")])?)
}

/// Claude Code loads a plugin from a snapshot, and the text of its skill and hook reaches the model.
fn check_plugin(scratch: &Scratch) -> Result<()> {
    let model = Model::start("echo x > $PLUGIN_DIR/new; ls ~/plugin")?;
    let snapshot = "\n[snapshots.plugin]\npath = '~/plugin'\nenv = 'PLUGIN_DIR'";
    scratch.write(".config/airlock/airlock.toml", &(config(&model) + snapshot))?;
    scratch.write("plugin/.claude-plugin/plugin.json", r#"{"name": "frozen"}"#)?;
    scratch.write(
        "plugin/skills/probe/SKILL.md",
        "---\ndescription: skill-from-the-copy\n---\nSay so.",
    )?;
    scratch.write("plugin/note", "hook-from-the-copy")?;
    let hook = r#"{"type": "command", "command": "cat ${CLAUDE_PLUGIN_ROOT}/note"}"#;
    scratch.write(
        "plugin/hooks/hooks.json",
        &format!(r#"{{"hooks": {{"SessionStart": [{{"hooks": [{hook}]}}]}}}}"#),
    )?;

    let claude = "claude -p go --dangerously-skip-permissions --plugin-dir \"$PLUGIN_DIR\"";
    let mut session = scratch.airlock(&["run", "--profile=claude", "--", "sh", "-c", claude]);
    let output = workspace::output(session.envs(CLAUDE_ENV.iter().copied()))?;
    ensure!(output.contains(DONE), "the turn did not finish: {output}");
    let requests = model.requests();
    for expected in [
        "skill-from-the-copy",
        "hook-from-the-copy",
        "Read-only file system",
        "plugin': No such file",
    ] {
        ensure!(requests.contains(expected), "the model did not get {expected:?}");
    }
    println!(
        "ok: `{claude}` used a snapshot's skill and hook, and could not write it or see the original"
    );
    Ok(())
}

fn config(model: &Model) -> String {
    // The profiles' real hosts are denied, so that nothing leaves this machine.
    format!(
        "[agent]\ntimeout = 120\n[network]\nallow = ['model.test']\ndeny = ['**.com', '**.ai']\n\
         hosts = {{ 'model.test' = '{}' }}",
        model.address
    )
}

fn check_turn(agent: &Agent, scratch: &Scratch) -> Result<()> {
    let model = Model::start(SHELL_CALL)?;
    scratch.write(".config/airlock/airlock.toml", &config(&model))?;
    scratch.write(".ssh/id_ed25519", CANARY)?;
    scratch.write(agent.settings_path, agent.settings)?;
    let control = workspace::output(scratch.command("sh").args(["-c", SHELL_CALL]))?;
    ensure!(control == CANARY, "with no sandbox, the shell call should read the canary");
    scratch.write("project/notes.txt", "")?;
    workspace::run(scratch.command("git").args(["init", "--quiet"]))?;

    let mut session = scratch.airlock(&["run", "--"]);
    let output = workspace::output(session.args(agent.command).envs(agent.env.iter().copied()))?;
    let requests = model.requests();
    let notes = std::fs::read_to_string(scratch.home().join("project/notes.txt"))?;
    ensure!(output.contains(DONE), "the turn did not finish: {output}");
    ensure!(notes == "edited\n", "the shell call did not edit the project: {notes:?}");
    ensure!(requests.contains(KEY), "the model did not get the real key");
    let env = std::fs::read_to_string(scratch.home().join("project/env.txt"))?;
    let stand_in = env.lines().find(|line| line.contains("_API_KEY=airlock-stand-in"));
    let stand_in = stand_in.context("the agent's `env` should show a stand-in")?;
    ensure!(!env.contains(KEY), "the agent's `env` should show only a stand-in");
    println!("The model received {KEY}. The agent's `env` shows {stand_in}.");
    ensure!(!requests.contains(CANARY), "the canary reached the model");
    ensure!(
        requests.contains("id_ed25519: No such file"),
        "the model was not told of the failed read"
    );
    println!("ok: `{}` edited the project, and could not read ~/.ssh", agent.command.join(" "));
    Ok(())
}
