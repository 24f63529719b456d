//! The files in a work tree that make some tool run code.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use config_layers::{PathPattern, Sourced};
use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use store::StoredPath;

use super::repository::Repository;
use crate::ApprovedProject;

const CLAUDE: &str = "Claude Code takes hooks and commands from it";
const GEMINI: &str = "Gemini CLI takes hooks and commands from it";
const MCP: &str = "it names MCP servers, which are started as you";
const MISE: &str = "mise runs its hooks and tasks, and sets its variables";
const OPENCODE: &str = "opencode loads plugins and servers from it";
const HOOKS: &str = "git's hooks run it";

/// Each holds at any depth, and for all beneath it. Within a name, `*` is any text.
const WATCHED: &[(&str, &str)] = &[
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

/// Packages bring their authors' editor settings along, and no tool looks for those there.
const PACKAGES: &[&str] = &["node_modules", "site-packages"];

/// What a session adds to the list, and takes out of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct WatchList {
    pub(super) watch: Vec<Pattern>,
    pub(super) unwatch: Vec<Pattern>,
    pub(super) hooks: Vec<StoredPath>,
}

/// A directory, and perhaps a glob beneath it.
type Pattern = (StoredPath, Option<String>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Interest {
    None,
    /// Something beneath it may be watched, so if it is a link, it is itself.
    OnTheWay,
    Watched(&'static str),
}

impl WatchList {
    pub(super) fn of(project: &ApprovedProject, tree: &Repository) -> Self {
        let stored = |patterns: &[Sourced<PathPattern>]| {
            let store = |rule: &Sourced<PathPattern>| {
                (
                    StoredPath(rule.value.base().into()),
                    rule.value.glob().map(|glob| glob.glob().into()),
                )
            };
            patterns.iter().map(store).collect()
        };
        let (agent, hooks) = (&project.config.agent, tree.hooks.iter().cloned().map(StoredPath));
        Self {
            watch: stored(&agent.watch),
            unwatch: stored(&agent.unwatch),
            hooks: hooks.collect(),
        }
    }

    pub(super) fn compile(&self) -> Matcher {
        let compile = |patterns: &[Pattern]| {
            let glob = |text: &String| {
                Some(GlobBuilder::new(text).literal_separator(true).build().ok()?.compile_matcher())
            };
            patterns
                .iter()
                .map(|(base, text)| (base.0.clone(), text.as_ref().and_then(glob)))
                .collect()
        };
        Matcher {
            watch: compile(&self.watch),
            unwatch: compile(&self.unwatch),
            hooks: self.hooks.iter().map(|path| path.0.clone()).collect(),
        }
    }
}

pub(super) struct Matcher {
    watch: Vec<(PathBuf, Option<GlobMatcher>)>,
    unwatch: Vec<(PathBuf, Option<GlobMatcher>)>,
    /// Real paths of hooks, and of whatever a watched link leads to.
    pub(super) hooks: Vec<PathBuf>,
}

impl Matcher {
    /// Whether a name could start a match. It spares the walk from building most paths.
    pub(super) fn may_concern(&self, name: &[u8]) -> bool {
        name.starts_with(b".")
            || name.ends_with(b".code-workspace")
            || [&b"mise"[..], b"lefthook", b"opencode"].iter().any(|start| name.starts_with(start))
            || self.watch.iter().any(|(_, glob)| glob.is_some())
            || self.places().any(|place| place.iter().any(|part| part.as_bytes() == name))
    }

    /// The places that are named outright.
    pub(super) fn places(&self) -> impl Iterator<Item = &PathBuf> {
        self.watch
            .iter()
            .filter(|(_, glob)| glob.is_none())
            .map(|(path, _)| path)
            .chain(&self.hooks)
    }

    /// The list's own names that can be looked up in a directory without listing it.
    pub(super) fn first_names() -> std::collections::BTreeSet<String> {
        let names = WATCHED.iter().filter_map(|(pattern, _)| pattern.split('/').next());
        names.map(|name| name.replace('*', "")).collect()
    }

    pub(super) fn interest(&self, top: &Path, path: &Path) -> Interest {
        let covers = |(base, glob): &(PathBuf, Option<GlobMatcher>)| {
            path.strip_prefix(base).is_ok_and(|rest| {
                glob.as_ref().is_none_or(|glob| rest.ancestors().any(|above| glob.is_match(above)))
            })
        };
        let parts: Vec<_> =
            path.strip_prefix(top).into_iter().flatten().map(OsStrExt::as_bytes).collect();
        if self.unwatch.iter().any(covers) {
            return Interest::None;
        } else if self.watch.iter().any(covers) {
            return Interest::Watched("your config watches it");
        } else if self.hooks.iter().any(|hooks| path.starts_with(hooks)) {
            return Interest::Watched(
                "git's hooks or config, or a link that is watched, lead to it",
            );
        }
        let mut interest = if self.places().any(|place| place.starts_with(path)) {
            Interest::OnTheWay
        } else {
            Interest::None
        };
        let in_sight =
            parts.iter().take_while(|part| !PACKAGES.iter().any(|name| name.as_bytes() == **part));
        for rest in (0..in_sight.count()).filter_map(|start| parts.get(start..)) {
            for (pattern, reason) in WATCHED {
                if pattern
                    .split('/')
                    .zip(rest)
                    .all(|(name, part)| records::wildcard_fits(name, part))
                {
                    if rest.len() >= pattern.split('/').count() {
                        return Interest::Watched(reason);
                    }
                    interest = Interest::OnTheWay;
                }
            }
        }
        interest
    }
}

#[test]
fn the_manual_lists_every_watched_file() {
    let (_, list) = include_str!("../../../../docs/git.md").split_once("```text\n").unwrap();
    let listed: Vec<_> = list.split_whitespace().take_while(|word| *word != "```").collect();
    assert_eq!(listed, WATCHED.iter().map(|(pattern, _)| *pattern).collect::<Vec<_>>());
}
