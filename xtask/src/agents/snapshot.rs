//! Has Claude Code use a plugin that it can neither change nor see the original of.

use anyhow::{Result, ensure};
use serde_json::json;

use super::model::{DONE, Model, Step};
use crate::scratch::{KEY, Scratch};
use crate::workspace;

/// Claude Code loads a plugin from a snapshot, and the text of its skill and hook reaches the model.
pub(super) fn check(scratch: &Scratch) -> Result<()> {
    let model = Model::start()?;
    let arguments = json!({ "command": "echo x > $PLUGIN_DIR/new; ls ~/plugin" });
    model.prepare(vec![Step::Call { name: "Bash", arguments }]);
    // The profile's real hosts are denied, so that nothing leaves this machine.
    let config = "agent.timeout = 120\nnetwork.deny = ['**.com', '**.ai']\n\
        snapshots.plugin = { path = '~/plugin', env = 'PLUGIN_DIR' }";
    scratch.write(".config/airlock/airlock.toml", config)?;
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
    session.env("ANTHROPIC_BASE_URL", format!("http://{}", model.address));
    let output = workspace::output(session.env("ANTHROPIC_API_KEY", KEY))?;
    ensure!(output.contains(DONE), "the turn did not finish: {output}");
    let requests = model.requests();
    for expected in [
        "skill-from-the-copy",
        "hook-from-the-copy",
        // Bash starts this message with a capital, and zsh does not.
        "-only file system",
        "plugin': No such file",
    ] {
        ensure!(requests.contains(expected), "the model did not get {expected:?}");
    }
    println!(
        "ok: `{claude}` used a snapshot's skill and hook, and could not write it or see the original"
    );
    Ok(())
}
