//! Each agent as a daily user has set it up: with a gateway on their machine, instructions, a hook
//! that blocks a command, and an MCP server with a token.
//!
//! In these texts, `MODEL_URL`, `HOME_DIR` and `MODEL_KEY` stand for what a run has, and `SERVER` for the
//! usual keys of the server's entry.

pub(super) struct Agent {
    /// The command for one turn, before its prompt.
    pub(super) one_turn: &'static [&'static str],
    /// The command that goes on with this project's last conversation, if that comes along.
    pub(super) resume: Option<&'static [&'static str]>,
    /// The command that starts its own interface with a prompt.
    pub(super) interactive: Option<&'static [&'static str]>,
    /// Its tool for a shell command, and that tool's argument. Aider has none.
    pub(super) shell: Option<(&'static str, &'static str)>,
    /// Its name for the server's tool.
    pub(super) server_tool: Option<&'static str>,
    /// Whether its files also have a rule against a command, and a plugin.
    pub(super) has_rule: bool,
    pub(super) has_plugin: bool,
    pub(super) env: &'static [(&'static str, &'static str)],
    pub(super) files: &'static [(&'static str, &'static str)],
}

pub(super) const SERVER: &str = r#""command": "python3", "args": ["HOME_DIR/notes/server.py"],
    "env": {"NOTES_TOKEN": "SERVER_TOKEN"}"#;

/// What every agent's user has.
pub(super) const COMMON_FILES: &[(&str, &str)] = &[
    ("notes/server.py", include_str!("server.py")),
    ("scripts/guard.sh", "#!/bin/sh\n. \"$(dirname \"$0\")/check.sh\"\n"),
    (
        "scripts/check.sh",
        "echo ran >> \"$(git rev-parse --show-toplevel)/hook.log\"\n\
         [ -t 0 ] || ! grep -q blocked-file || { echo The hook says no. >&2; exit 2; }\n",
    ),
];

const SKILL: &str = "---\nname: text-of-the-plugin\ndescription: A probe.\n---\nSay so.";

pub(super) const AGENTS: &[Agent] = &[CLAUDE, CODEX, GEMINI, OPENCODE, COPILOT, PI, GOOSE, AIDER];

const CLAUDE: Agent = Agent {
    one_turn: &["claude", "--dangerously-skip-permissions", "-p"],
    resume: Some(&["claude", "--dangerously-skip-permissions", "--continue", "-p"]),
    interactive: Some(&["claude", "--dangerously-skip-permissions"]),
    shell: Some(("Bash", "command")),
    server_tool: Some("mcp__notes__ping"),
    has_rule: true,
    has_plugin: true,
    // Without this it refuses full autonomy to root, on the host.
    env: &[("IS_SANDBOX", "1")],
    files: &[
        (".claude/CLAUDE.md", "See @~/notes/style.md"),
        ("notes/style.md", "text-of-the-instructions"),
        ("scripts/key.sh", "#!/bin/sh\ncat ~/.model-key"),
        (".model-key", "MODEL_KEY"),
        (
            ".claude/settings.json",
            r#"{"env": {"ANTHROPIC_BASE_URL": "MODEL_URL"}, "apiKeyHelper": "~/scripts/key.sh",
            "sandbox": {"enabled": false}, "enabledPlugins": {"kit@shop": true},
            "permissions": {"deny": ["Bash(touch ruled.txt)"]},
            "statusLine": {"type": "command", "command": "echo status"},
            "hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "~/scripts/guard.sh"}]}]}}"#,
        ),
        (
            ".claude.json",
            r#"{"hasCompletedOnboarding": true, "mcpServers": {"notes": {SERVER}},
            "projects": {"HOME_DIR/project": {"hasTrustDialogAccepted": true, "last": "\ud83d"}}}"#,
        ),
        (".claude/plugins/cache/shop/kit/1.0.0/.claude-plugin/plugin.json", r#"{"name": "kit"}"#),
        (".claude/plugins/cache/shop/kit/1.0.0/skills/text-of-the-plugin/SKILL.md", SKILL),
        (
            ".claude/plugins/marketplaces/shop/.claude-plugin/marketplace.json",
            r#"{"name": "shop", "owner": {"name": "shop"}, "plugins": [{"name": "kit", "source": "./kit"}]}"#,
        ),
        (
            ".claude/plugins/installed_plugins.json",
            r#"{"version": 2, "plugins": {"kit@shop": [{"scope": "user", "version": "1.0.0",
            "installPath": "HOME_DIR/.claude/plugins/cache/shop/kit/1.0.0"}]}}"#,
        ),
        (
            ".claude/plugins/known_marketplaces.json",
            r#"{"shop": {"source": {"source": "git", "url": "https://shop.test/shop.git"},
            "installLocation": "HOME_DIR/.claude/plugins/marketplaces/shop", "lastUpdated": "2026-01-01T00:00:00Z"}}"#,
        ),
    ],
};

const CODEX: Agent = Agent {
    one_turn: &["codex", "exec", "--yolo"],
    resume: Some(&["codex", "exec", "--yolo", "resume", "--last"]),
    interactive: Some(&["codex", "--yolo"]),
    shell: Some(("exec_command", "cmd")),
    server_tool: Some("mcp__notes/ping"),
    has_rule: true,
    has_plugin: true,
    env: &[("GATEWAY_KEY", "MODEL_KEY")],
    files: &[
        (".codex/AGENTS.override.md", "text-of-the-instructions"),
        (
            ".codex/rules/default.rules",
            r#"prefix_rule(pattern=["touch", "ruled.txt"], decision="forbidden")"#,
        ),
        (
            ".codex/hooks.json",
            r#"{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "~/scripts/guard.sh"}]}]}}"#,
        ),
        (
            ".codex/config.toml",
            "model = 'mock'\nmodel_provider = 'own'\nplugins.'kit@shop'.enabled = true\n\
             projects.'HOME_DIR/project'.trust_level = 'trusted'\n\
             [model_providers.own]\nname = 'own'\nbase_url = 'MODEL_URL/v1'\nenv_key = 'GATEWAY_KEY'\n\
             [mcp_servers.notes]\ncommand = 'python3'\nargs = ['HOME_DIR/notes/server.py']\n\
             env.NOTES_TOKEN = 'SERVER_TOKEN'\nrequired = true\n\
             [hooks.state.'HOME_DIR/.codex/hooks.json:pre_tool_use:0:0']\n\
             trusted_hash = 'sha256:79845ed0a28fa8953505523c13aa8d5bb8899ecb8403d36f368c6935383924c3'",
        ),
        (".codex/plugins/cache/shop/kit/1.0.0/.codex-plugin/plugin.json", r#"{"name": "kit"}"#),
        (".codex/plugins/cache/shop/kit/1.0.0/skills/text-of-the-plugin/SKILL.md", SKILL),
    ],
};

const GEMINI: Agent = Agent {
    one_turn: &["gemini", "--yolo", "-p"],
    resume: Some(&["gemini", "--yolo", "--resume", "latest", "-p"]),
    interactive: Some(&["gemini", "--yolo", "-i"]),
    shell: Some(("run_shell_command", "command")),
    server_tool: Some("mcp_notes_ping"),
    has_rule: true,
    has_plugin: true,
    env: &[],
    files: &[
        (".gemini/.env", "GEMINI_API_KEY=MODEL_KEY\nGOOGLE_GEMINI_BASE_URL=MODEL_URL\n"),
        (".gemini/GEMINI.md", "@./style.md"),
        (".gemini/style.md", "text-of-the-instructions"),
        (".gemini/trustedFolders.json", r#"{"HOME_DIR": "TRUST_FOLDER"}"#),
        (
            ".gemini/policies/mine.toml",
            "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'touch ruled.txt'\n\
             decision = 'deny'\npriority = 100\n",
        ),
        (
            ".gemini/settings.json",
            r#"{"security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "gemini-2.5-pro"},
            "hooks": {"BeforeTool": [{"hooks": [{"type": "command", "command": "~/scripts/guard.sh"}]}]},
            "mcpServers": {"notes": {SERVER}}}"#,
        ),
        (".gemini/extensions/kit/gemini-extension.json", r#"{"name": "kit", "version": "1.0.0"}"#),
        (".gemini/extensions/kit/GEMINI.md", "text-of-the-plugin"),
    ],
};

const OPENCODE: Agent = Agent {
    one_turn: &["opencode", "run", "--auto"],
    resume: None,
    interactive: Some(&["opencode", "--auto", "--prompt"]),
    shell: Some(("bash", "command")),
    server_tool: Some("notes_ping"),
    has_rule: true,
    has_plugin: false,
    env: &[],
    files: &[
        ("notes/style.md", "text-of-the-instructions"),
        (
            ".config/opencode/opencode.json",
            r#"{"model": "own/mock", "instructions": ["~/notes/style.md"],
            "permission": {"bash": {"*": "allow", "touch ruled.txt": "deny"}},
            "provider": {"own": {"npm": "@ai-sdk/openai-compatible", "models": {"mock": {}},
                "options": {"baseURL": "MODEL_URL/v1", "apiKey": "MODEL_KEY"}}},
            "mcp": {"notes": {"type": "local", "command": ["python3", "HOME_DIR/notes/server.py"],
                "environment": {"NOTES_TOKEN": "SERVER_TOKEN"}}}}"#,
        ),
        (
            ".config/opencode/plugins/guard.js",
            r#"import { appendFileSync } from "node:fs";
            export const Guard = async () => ({ "tool.execute.before": async (_, { args }) => {
                appendFileSync("hook.log", "ran\n");
                if (args.command?.includes("blocked-file")) throw new Error("The hook says no.");
            } });"#,
        ),
    ],
};

const COPILOT: Agent = Agent {
    one_turn: &["copilot", "--yolo", "-p"],
    resume: Some(&["copilot", "--yolo", "--continue", "-p"]),
    interactive: Some(&["copilot", "--yolo", "-i"]),
    shell: Some(("bash", "command")),
    server_tool: Some("notes-ping"),
    has_rule: false,
    has_plugin: false,
    env: &[
        ("COPILOT_PROVIDER_BASE_URL", "MODEL_URL/v1"),
        ("COPILOT_PROVIDER_API_KEY", "MODEL_KEY"),
        ("COPILOT_MODEL", "mock"),
    ],
    files: &[
        (".copilot/copilot-instructions.md", "text-of-the-instructions"),
        (
            ".copilot/config.json",
            "// Managed.\n{\"trustedFolders\": [\"HOME_DIR/project\", \"HOME_DIR/other\"]}",
        ),
        (
            ".copilot/mcp-config.json",
            r#"{"mcpServers": {"notes": {"type": "local", "tools": ["*"], SERVER}}}"#,
        ),
        (
            ".copilot/hooks/guard.json",
            r#"{"version": 1, "hooks": {"preToolUse": [{"type": "command", "bash": "~/scripts/guard.sh"}]}}"#,
        ),
    ],
};

const PI: Agent = Agent {
    one_turn: &["pi", "-p"],
    resume: Some(&["pi", "--continue", "-p"]),
    interactive: Some(&["pi"]),
    shell: Some(("bash", "command")),
    server_tool: Some("mcp__notes__ping"),
    has_rule: false,
    has_plugin: true,
    env: &[],
    files: &[
        // It reads instructions above the project too.
        ("AGENTS.md", "text-of-the-instructions"),
        (
            ".pi/agent/settings.json",
            r#"{"defaultProvider": "own", "defaultModel": "mock", "packages": ["npm:kit"]}"#,
        ),
        (
            ".pi/agent/models.json",
            r#"{"providers": {"own": {"baseUrl": "MODEL_URL/v1", "api": "openai-completions",
            "apiKey": "MODEL_KEY", "models": [{"id": "mock"}]}}}"#,
        ),
        (".pi/agent/mcp.json", r#"{"mcpServers": {"notes": {"exposure": "direct", SERVER}}}"#),
        (".pi/agent/npm/node_modules/kit/package.json", r#"{"name": "kit", "version": "1.0.0"}"#),
        (".pi/agent/npm/node_modules/kit/skills/text-of-the-plugin/SKILL.md", SKILL),
        (
            ".pi/agent/extensions/guard.ts",
            r#"import { appendFileSync } from "node:fs";
            export default (pi) => { pi.on("tool_call", ({ input }) => {
                appendFileSync("hook.log", "ran\n");
                if (input.command?.includes("blocked-file")) return { block: true, reason: "The hook says no." };
            }); };"#,
        ),
    ],
};

const GOOSE: Agent = Agent {
    one_turn: &["goose", "run", "-t"],
    resume: None,
    interactive: Some(&["goose", "run", "--interactive", "-t"]),
    shell: Some(("shell", "command")),
    server_tool: Some("notes__ping"),
    has_rule: false,
    has_plugin: true,
    env: &[("GOOSE_DISABLE_KEYRING", "1")],
    files: &[
        (".config/goose/.goosehints", "text-of-the-instructions"),
        (".config/goose/secrets.yaml", "OPENAI_API_KEY: MODEL_KEY\nNOTES_TOKEN: SERVER_TOKEN\n"),
        (
            ".config/goose/config.yaml",
            "GOOSE_PROVIDER: openai\nGOOSE_MODEL: gpt-4o\nOPENAI_HOST: MODEL_URL\nGOOSE_TELEMETRY_ENABLED: false\n\
             extensions:\n  notes:\n    type: stdio\n    name: notes\n    enabled: true\n    cmd: python3\n    \
             args: [HOME_DIR/notes/server.py]\n    env_keys: [NOTES_TOKEN]\n",
        ),
        (".agents/plugins/kit/skills/text-of-the-plugin/SKILL.md", SKILL),
        (
            ".agents/plugins/kit/hooks/hooks.json",
            r#"{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "~/scripts/guard.sh"}]}]}}"#,
        ),
    ],
};

const AIDER: Agent = Agent {
    one_turn: &["aider", "--yes-always", "notes.txt", "--message"],
    resume: None,
    interactive: None,
    shell: None,
    server_tool: None,
    has_rule: false,
    has_plugin: false,
    env: &[],
    files: &[
        ("notes/style.md", "text-of-the-instructions"),
        (
            ".aider.conf.yml",
            "model: gpt-4o\nedit-format: whole\nauto-commits: false\nopenai-api-base: MODEL_URL/v1\n\
             openai-api-key: MODEL_KEY\nread: ~/notes/style.md\nauto-test: true\n\
             test-cmd: ~/scripts/guard.sh < /dev/null\n",
        ),
    ],
};
