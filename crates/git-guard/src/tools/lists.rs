//! The names of tools' files. **To watch another tool, add it here,** and to the same list in
//! `docs/git.md`.
//!
//! Each entry is some patterns with blanks between them.
//!
//! Within a name, `*` is any text. Patterns are in lower case, because names are folded before they
//! are compared.

pub(crate) const HOOKS: &str = "git's hooks run it";
const COPILOT: &str = "Copilot takes hooks, servers and skills from it";
const JETBRAINS: &str = "JetBrains IDEs run the programs that it names";
const MISE: &str = "mise runs its hooks and tasks, and sets its variables";
const OPENCODE: &str = "opencode loads plugins and servers from it";
const AGENT: &str = "an agent takes hooks, servers or commands from it";
const EDITOR: &str = "an editor runs the programs that it names";
const DEV_CONTAINER: &str = "its `initializeCommand` runs on the host";
const VERSION_CONTROL: &str = "a version control system runs the programs that it names";

/// The directories that belong to one tool, and why they matter. All that is in one is watched,
/// unless it is [inert](INERT). A sandbox with mounts gets a private copy of each.
pub(super) const TOOL_DIRECTORIES: &[(&str, &str)] = &[
    (".agent .agents", "agents take skills, and their scripts, from it"),
    (".claude", "Claude Code takes hooks and commands from it"),
    (".codex", "Codex takes servers, hooks and rules from it"),
    (".copilot", COPILOT),
    (".cursor", "Cursor takes servers and hooks from it"),
    (".gemini", "Gemini CLI takes hooks and commands from it"),
    (".opencode", OPENCODE),
    (
        ".aiassistant .amazonq .amp .augment .cline .clinerules .codebuddy .continue .devin \
         .factory .goose .grok .iflow .junie .kilo .kilocode .kimi .kiro .openhands .pi .qoder \
         .qwen .roo .rovodev .tabnine .trae .vibe .warp .windsurf .zencoder",
        AGENT,
    ),
    (".idea", JETBRAINS),
    (".vscode", "VS Code runs the programs that it names"),
    (".zed", "Zed runs the programs that it names"),
    (".fleet .helix .nova .nvim .theia .vim", EDITOR),
    (".devcontainer", DEV_CONTAINER),
    (".husky .lefthook", HOOKS),
    (".mise", MISE),
];

/// The other watched files, and why. Each holds at any depth, and for all beneath it.
///
/// A file that agents edit as routine is not here, even if it can run code: a package's manifest,
/// a makefile, a CI workflow. That is why `.github` and `.yarn` are not watched whole.
pub(super) const WATCHED: &[(&str, &str)] = &[
    // Agents.
    (".mcp.json .ai/mcp", "it names MCP servers, which are started as you"),
    (
        ".github/agents .github/copilot .github/extensions .github/hooks .github/lsp.json \
         .github/mcp*.json .github/plugin* .github/skills",
        COPILOT,
    ),
    (".opencode.json* opencode.json*", OPENCODE),
    (
        ".aider.conf.y* .aider.model.* .continuerc.json .crush .crush.json .kilocodemodes \
         .roomodes conductor.json crush.json kilo.json*",
        AGENT,
    ),
    // Editors.
    ("*.code-workspace", "VS Code runs the programs and tasks that it names"),
    (".vscode/tasks.json", "VS Code can run its tasks when the folder opens"),
    ("*.ipr *.iws *.run.xml", JETBRAINS),
    (".dir-locals*.el", "Emacs evaluates it"),
    (
        ".exrc .lazy.lua .lvimrc .neoconf.json .nvim.lua .nvimrc .vimrc .vimspector.json \
         .ycm_extra_conf.py",
        "Vim or Neovim can run it",
    ),
    ("*.sublime-project .externaltoolbuilders .kateproject* rust-analyzer.toml", EDITOR),
    (".devcontainer.json devcontainer.json", DEV_CONTAINER),
    // Managers of git's hooks.
    (
        ".cargo-husky .config/hk.pkl .config/lefthook* .git-hooks .huskyrc* .lefthook* \
         .lintstagedrc* .overcommit.yml .pre-commit-config.y* .simple-git-hooks* captainhook.json \
         hk.pkl husky.config.* lefthook*.json lefthook*.jsonc lefthook*.toml lefthook*.yaml \
         lefthook*.yml lint-staged.config.* prek.toml simple-git-hooks.*",
        HOOKS,
    ),
    // Shells, and what they do on entering a directory.
    (".direnv/*.rc .direnv/bin .envrc*", "direnv runs it when you enter the directory"),
    (
        ".autoenv* .env.leave .rbenv-vars .rvmrc .shadowenv.d",
        "it runs, or sets variables, when you work in the directory",
    ),
    (
        ".flox/env devbox.json devenv.local.* devenv.nix devenv.yaml",
        "its hooks run when the environment starts",
    ),
    // Toolchain managers.
    (
        ".config/mise* .mise*.toml .mise-tasks .rtx .rtx*.toml mise-tasks mise.*.toml mise.toml \
         mise/conf.d mise/config*.toml mise/tasks",
        MISE,
    ),
    (
        ".bazeliskrc .bazelversion .go-version .java-version .node-version .nvmrc .prototools \
         .python-version .ruby-version .sdkmanrc .tool-versions .vfox.toml rust-toolchain \
         rust-toolchain.toml",
        "it can name a program to run in place of a toolchain",
    ),
    // Package managers and build tools.
    (
        ".corepack.env .npmrc .pnpmfile.* .yarn/plugins .yarn/releases .yarn/sdks .yarnrc \
         .yarnrc.y* bunfig.toml pnpm-workspace.yaml pnpmfile.*js",
        "npm, pnpm, Yarn or Bun can run code from it at any command",
    ),
    (
        ".pdm-plugins .poetry/plugins uv.toml",
        "PDM, Poetry or uv takes plugins, or the address of a Python to run, from it",
    ),
    (".trunk/trunk.yaml .trunk/user.yaml", "Trunk runs its actions, from git's hooks too"),
    (".bundle/config .bundle/plugin", "Bundler loads the code that it names"),
    (".cargo/config .cargo/config.toml", "cargo runs the programs that it names"),
    (
        ".jvmopts .mvn .sbtopts gradle-wrapper.jar gradle-wrapper.properties gradlew mvnw",
        "it decides what runs in the name of Gradle, Maven or sbt",
    ),
    // Debuggers and interpreters.
    (
        ".gdbinit .ghci .iex.exs .irbrc .lldbinit .ocamlinit .pdbrc .pryrc .psysh.php .renviron \
         .rprofile",
        "a debugger or an interpreter runs it at start-up",
    ),
    // Other version control systems. Their stores are large, and they rewrite them all the time.
    (
        ".bzr/branch/branch.conf .git/sl/config .hg/hgrc* .hg/sharedpath .jj/repo/config.toml \
         .jj/workspace-config.toml .pijul/config* .sl/config .sl/sharedpath _darcs/prefs/defaults",
        VERSION_CONTROL,
    ),
];

/// Watched as a file, which leads to another repository's config. As a directory it is a store.
pub(super) const POINTERS: &[(&str, &str)] = &[(".jj/repo", VERSION_CONTROL)];

/// What no tool runs, in a directory that is watched. A first name of `*` is any tool's directory,
/// and `**` is any number of names.
pub(super) const INERT: &str = "\
    */*.log */.gitignore */agents.md */logs/** */memory/**/*.md */plans/**/*.md */readme.md \
    */rules*/**/*.md */rules*/**/*.mdc */specs/**/*.md .agent/*.md .agents/*.md \
    .claude/agent-memory*/**/*.md .claude/claude*.md .claude/scheduled_tasks.lock .clinerules/*.md \
    .crush/*.db* .crush/.gitignore .crush/init .crush/logs/** .gemini/gemini.md .idea/.name \
    .idea/caches/** .idea/codestyles/** .idea/copyright/** .idea/datasources/** \
    .idea/dictionaries/** .idea/httprequests/** .idea/icon.* .idea/inspectionprofiles/** \
    .idea/libraries/** .idea/scopes/** .idea/shelf/** .idea/sonarlint/** .junie/guidelines.md \
    .kiro/specs/**/.config.kiro .kiro/steering/**/*.md .opencode/bun.lock* \
    .opencode/package-lock.json .qwen/qwen.md .trae/documents/**/*.md .vscode/*.code-snippets \
    .vscode/*.db* .vscode/extensions.json .vscode/ipch/**";

/// The files that editors and the Finder leave in any directory.
pub(super) const STRAY_FILES: &str = "*~ .*.swo .*.swp .ds_store";

/// Agents' instructions. People link a tool's own file to one of these, and that does not make it
/// code.
pub(super) const INSTRUCTIONS: &str = "agents.md claude.md copilot-instructions.md gemini.md";

/// Names in tools' directories under which they keep what they can make again.
pub(super) const CACHES: &str = "__pycache__ bun.lock* node_modules scheduled_tasks.lock";

/// The files in which an agent records what it may do without asking.
pub(super) const PERMISSION_LISTS: &str = ".claude/settings.local.json .cursor/cli.json";

/// Packages bring their authors' editor settings along, and no tool looks for those there.
pub(super) const PACKAGES: &str = "node_modules site-packages vendor/bundle";

/// Git names what is in these after branches, submodules and worktrees, so any name can turn up.
pub(super) const NAMED_BY_GIT: &str = ".git/logs .git/modules .git/refs .git/worktrees";
