//! What is known of each tool: which of a project's files make it run code, and which do not.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use records::wildcard_fits;

const CLAUDE: &str = "Claude Code takes hooks and commands from it";
const GEMINI: &str = "Gemini CLI takes hooks and commands from it";
const MCP: &str = "it names MCP servers, which are started as you";
const MISE: &str = "mise runs its hooks and tasks, and sets its variables";
const OPENCODE: &str = "opencode loads plugins and servers from it";
pub(crate) const HOOKS: &str = "git's hooks run it";

/// The watched files, and why. Each holds at any depth, and for all beneath it. Within a name, `*`
/// is any text.
pub(crate) const WATCHED: &[(&str, &str)] = &[
    ("*.code-workspace", "VS Code runs the programs and tasks that it names"),
    (".agents/skills", "agents take skills, and their scripts, from it"),
    (".claude/agents", CLAUDE),
    (".claude/commands", CLAUDE),
    (".claude/hooks", CLAUDE),
    (".claude/scheduled_tasks.json", CLAUDE),
    (".claude/settings*.json", CLAUDE),
    (".claude/skills", CLAUDE),
    (".claude/workflows", CLAUDE),
    (".codex/config.toml", "Codex takes servers and hooks from it"),
    (".codex/hooks*", "Codex runs its hooks"),
    (".config/mise*", MISE),
    (".cursor/hooks*", "Cursor runs its hooks"),
    (".cursor/mcp.json", MCP),
    (".devcontainer.json", "its `initializeCommand` runs on the host"),
    (".devcontainer/*/devcontainer.json", "its `initializeCommand` runs on the host"),
    (".devcontainer/devcontainer.json", "its `initializeCommand` runs on the host"),
    (".dir-locals.el", "Emacs evaluates it"),
    (".envrc*", "direnv runs it when you enter the directory"),
    (".exrc", "Vim can run it"),
    (".gemini/.env", GEMINI),
    (".gemini/commands", GEMINI),
    (".gemini/hooks", GEMINI),
    (".gemini/sandbox*", GEMINI),
    (".gemini/settings.json", GEMINI),
    (".husky", HOOKS),
    (".idea/runConfigurations", "JetBrains IDEs can run it at start-up"),
    (".idea/startup.xml", "JetBrains IDEs run its tasks at start-up"),
    (".idea/watcherTasks.xml", "JetBrains IDEs run it when a file changes"),
    (".lefthook*", HOOKS),
    (".mcp.json", MCP),
    (".mise", MISE),
    (".mise*.toml", MISE),
    (".nvim.lua", "Neovim can run it"),
    (".opencode/opencode.json*", OPENCODE),
    (".opencode/package.json", OPENCODE),
    (".opencode/plugin*", OPENCODE),
    (".opencode/tool*", OPENCODE),
    (".pre-commit-config.yaml", HOOKS),
    (".vscode/launch.json", "VS Code runs the programs that it names"),
    (".vscode/mcp.json", MCP),
    (".vscode/settings.json", "VS Code runs the programs that it names"),
    (".vscode/tasks.json", "VS Code can run its tasks when the folder opens"),
    (".zed/settings.json", "Zed runs the servers that it names"),
    (".zed/tasks.json", "Zed runs its tasks"),
    ("lefthook*.json", HOOKS),
    ("lefthook*.toml", HOOKS),
    ("lefthook*.yaml", HOOKS),
    ("lefthook*.yml", HOOKS),
    ("mise-tasks", MISE),
    ("mise.toml", MISE),
    ("mise.*.toml", MISE),
    ("mise/config*.toml", MISE),
    ("opencode.json*", OPENCODE),
];

/// The directories that belong to one tool. A sandbox with mounts gets a private copy of each.
const TOOL_DIRECTORIES: &[(&str, &str)] = &[
    (".agents", "agents take skills, and their scripts, from it"),
    (".claude", CLAUDE),
    (".codex", "Codex takes servers and hooks from it"),
    (".cursor", "Cursor takes servers and hooks from it"),
    (".devcontainer", "its `initializeCommand` runs on the host"),
    (".gemini", GEMINI),
    (".husky", HOOKS),
    (".idea", "JetBrains IDEs run the programs that it names"),
    (".lefthook", HOOKS),
    (".mise", MISE),
    (".opencode", OPENCODE),
    (".vscode", "VS Code runs the programs that it names"),
    (".zed", "Zed runs the programs that it names"),
];

/// Files in those directories that no tool runs. `**` is any number of directories.
const INERT: &[&str] = &[
    "*/README.md",
    ".claude/CLAUDE*.md",
    ".claude/plans/**/*.md",
    ".claude/rules/**/*.md",
    ".cursor/rules/**/*.md",
    ".cursor/rules/**/*.mdc",
    ".gemini/GEMINI.md",
    ".vscode/*.code-snippets",
    ".vscode/extensions.json",
];

/// Names in those directories under which tools keep what they can make again.
const CACHES: &[&str] = &["node_modules", "__pycache__", "scheduled_tasks.lock", "bun.lock*"];

/// The files in which an agent records what it may do without asking.
const PERMISSION_LISTS: &[&str] = &[".claude/settings.local.json", ".cursor/cli.json"];

/// Packages bring their authors' editor settings along, and no tool looks for those there.
pub(crate) const PACKAGES: &[&str] = &["node_modules", "site-packages"];

/// Why a directory of this name matters, if it is a tool's.
pub(crate) fn tool_directory(name: &OsStr) -> Option<&'static str> {
    TOOL_DIRECTORIES.iter().find(|(known, _)| name == *known).map(|(_, reason)| *reason)
}

/// The name in a tool's directory that holds whole checkouts. They are part of the project, so
/// they are not copied.
pub(crate) fn checkouts_in(directory: &Path) -> Option<&'static str> {
    directory.ends_with(".claude").then_some("worktrees")
}

/// `path` and each directory above it whose mount would cover it.
pub(crate) fn covering_directories(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors()
        .filter(|above| !checkouts_in(above).is_some_and(|name| path.starts_with(above.join(name))))
}

/// Whether a file is known to run nothing. `path` starts with the name of its tool's directory.
pub(crate) fn is_inert(path: &Path) -> bool {
    let names: Vec<&[u8]> = path.iter().map(OsStrExt::as_bytes).collect();
    let Some((file, directories)) = names.split_last() else { return false };
    INERT.iter().any(|pattern| {
        let Some((above, file_pattern)) = pattern.rsplit_once('/') else { return false };
        let fixed: Vec<&str> = above.trim_end_matches("/**").split('/').collect();
        let is_at_its_depth = fixed.len() == directories.len()
            || (above.ends_with("/**") && fixed.len() < directories.len());
        is_at_its_depth
            && fixed.iter().zip(directories).all(|(name, part)| wildcard_fits(name, part))
            && wildcard_fits(file_pattern, file)
    })
}

/// Whether a path in a tool's directory is, or is in, one of the tool's caches.
pub(crate) fn is_cache(path: &Path) -> bool {
    path.iter().any(|part| CACHES.iter().any(|name| wildcard_fits(name, part.as_bytes())))
}

pub(crate) fn is_permission_list(path: &Path) -> bool {
    PERMISSION_LISTS.iter().any(|name| path.ends_with(name))
}

/// Whether `contents` are the hook that git-lfs installs at `path`. It only calls git-lfs, and
/// without it a push from the host would leave the large files behind.
pub(crate) fn is_lfs_hook(path: &Path, contents: &[u8]) -> bool {
    let message = || {
        let hook = path.file_name()?.to_str()?;
        if !["pre-push", "post-checkout", "post-commit", "post-merge"].contains(&hook) {
            return None;
        }
        let text = str::from_utf8(contents).ok()?;
        let text = text.strip_prefix("#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { ")?;
        let text = text.strip_suffix(&format!("\"; exit 2; }}\ngit lfs {hook} \"$@\"\n"))?;
        // Its versions differ in how they print their one message, and in its words.
        text.strip_prefix("echo >&2 \"").or(text.strip_prefix(r#"printf >&2 "\n%s\n\n" ""#))
    };
    let is_plain = |c: char| c.is_ascii_alphanumeric() || " .,'/-()".contains(c);
    message().is_some_and(|message| message.replace("\\n", "").chars().all(is_plain))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words of the manual's block of text that follows `heading`.
    fn listed_after(heading: &str) -> Vec<&'static str> {
        let (_, section) = include_str!("../../../docs/git.md").split_once(heading).unwrap();
        let (_, block) = section.split_once("```text\n").unwrap();
        block.split_whitespace().take_while(|word| *word != "```").collect()
    }

    #[test]
    fn the_manual_has_each_list() {
        let names =
            |list: &[(&'static str, &str)]| list.iter().map(|row| row.0).collect::<Vec<_>>();
        assert_eq!(listed_after("### Watched files"), names(WATCHED));
        assert_eq!(listed_after("### Tools' directories"), names(TOOL_DIRECTORIES));
        assert_eq!(listed_after("are known to run nothing"), INERT);
    }

    #[test]
    fn a_file_is_inert_only_at_its_own_depth() {
        for path in [".zed/README.md", ".claude/rules/a.md", ".claude/rules/a/b.md"] {
            assert!(is_inert(Path::new(path)), "{path}");
        }
        for path in [".claude/commands/README.md", ".claude/rules.md", ".claude/rules/a.sh"] {
            assert!(!is_inert(Path::new(path)), "{path}");
        }
    }
}
