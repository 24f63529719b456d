//! Decides, by an entry's name, whether it is part of a program. It does no I/O.

use records::wildcard_matches;

/// How much of a directory is known to have been put there by an installer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TreeKind {
    /// The top of a checkout, of which only the programs are offered, and not the source.
    Checkout,
    /// A directory that merely has a `bin`, such as `~/.cargo`.
    Prefix,
    /// A directory with programs at its top, and their settings and state among them.
    Mixed,
    /// One installed version of a program.
    Release,
    /// Such a version with no `bin`. Its layout is its own, and programs keep no state in a
    /// directory that the next version replaces.
    FlatRelease,
}

impl TreeKind {
    /// Whether the directory is one installed version, of either layout.
    pub(super) fn is_release(self) -> bool {
        matches!(self, Self::Release | Self::FlatRelease)
    }
}

/// What an entry of a directory is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum EntryKind {
    Directory,
    Executable,
    File,
}

/// The parts of a Unix prefix that run. `boot` is Maven's, and the last three are Homebrew's.
const PARTS: &[&str] = &[
    "bin", "boot", "condabin", "include", "lib", "lib32", "lib64", "libexec", "sbin", "share",
    "shims", "Cellar", "Homebrew", "opt",
];

/// Where else programs keep their code. The patterns are compilers' targets.
const CODE_DIRECTORIES: &[&str] = &[
    "*-apple-*",
    "*-linux-*",
    "*-none-*",
    "_internal",
    "compiler_compat",
    "dist",
    "jbr",
    "jmods",
    "jre",
    "locales",
    "man",
    "modules",
    "node_modules",
    "platform",
    "resources",
    "vendor",
];

/// Files that tell a program what it is, or where its own parts are.
const MANIFESTS: &[&str] = &[
    "*.deps.json",
    "*.runtimeconfig.json",
    "VERSION",
    "build.txt",
    "package.json",
    "product-info.json",
    "pyvenv.cfg",
    "release",
];

/// The extensions of scripts, libraries and what they load.
/// A shared library may have a version after `so`.
const CODE_EXTENSIONS: &[&str] = &[
    "awk", "bash", "bat", "bin", "c", "cjs", "cmd", "cpp", "cs", "dat", "dll", "dylib", "exe",
    "fish", "go", "h", "jar", "java", "js", "jsx", "kt", "lua", "mjs", "node", "pak", "php", "pl",
    "pm", "ps1", "py", "pyc", "r", "rb", "rs", "sh", "so", "sql", "swift", "ts", "tsx", "wasm",
    "zsh",
];

/// The extensions of text for people, and of pictures, fonts and templates.
const DOCUMENT_EXTENSIONS: &[&str] = &[
    "css", "docx", "dot", "gif", "hbs", "html", "ico", "j2", "jinja", "jpeg", "jpg", "markdown",
    "md", "mdc", "mdx", "otf", "pdf", "png", "pptx", "rst", "svg", "template", "tex", "tmpl",
    "ttf", "webp", "woff", "woff2", "xlsx", "xsd",
];

/// Formats in which programs keep both their resources and their settings.
const DATA_EXTENSIONS: &[&str] =
    &["csv", "json", "jsonc", "jsonl", "lock", "toml", "tsv", "txt", "xml", "yaml", "yml"];

/// Formats that hold only settings, keys or state.
const SETTINGS_EXTENSIONS: &[&str] = &[
    "bak",
    "cfg",
    "conf",
    "db",
    "env",
    "ini",
    "key",
    "log",
    "p12",
    "pem",
    "pfx",
    "properties",
    "sqlite",
];

/// The words in the names of files that hold credentials, whatever their format.
const SECRET_WORDS: &[&str] =
    &["apikey", "credential", "credentials", "creds", "passwd", "passwords", "secret", "secrets"];

/// The words in the names of files and directories that hold settings or state.
const SETTINGS_WORDS: &[&str] = &[
    "account", "accounts", "auth", "conf", "config", "cookie", "cookies", "env", "etc", "history",
    "id", "key", "keys", "login", "logs", "netrc", "npmrc", "oauth", "password", "private",
    "session", "sessions", "settings", "state", "token", "tokens",
];

/// Files in which package managers and other clients keep a login.
const LOGIN_FILES: &[&str] = &[
    ".git-credentials",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".yarnrc.yml",
    "auth.json",
    "pip.conf",
    "token.json",
    "token.txt",
];

/// Whether an entry at the top of `tree` is offered.
pub(super) fn is_offered_in(tree: TreeKind, name: &str, kind: EntryKind) -> bool {
    match (tree, kind) {
        (TreeKind::Checkout, EntryKind::Executable) => is_program(name),
        (TreeKind::Checkout, _) | (TreeKind::Prefix, EntryKind::Executable | EntryKind::File) => {
            false
        }
        (TreeKind::Prefix, EntryKind::Directory) => PARTS.contains(&name),
        (TreeKind::Mixed | TreeKind::Release, EntryKind::Directory) => {
            PARTS.contains(&name) || matches_any(CODE_DIRECTORIES, name)
        }
        (TreeKind::FlatRelease, EntryKind::Directory) => !is_named_as_settings(name),
        (_, EntryKind::Executable) => is_program(name) || matches_any(MANIFESTS, name),
        (TreeKind::Mixed | TreeKind::Release, EntryKind::File) => {
            is_code(name) || matches_any(MANIFESTS, name)
        }
        (TreeKind::FlatRelease, EntryKind::File) => {
            matches_any(MANIFESTS, name)
                || !(is_named_as_settings(name) || is_data(name) || is_rc_file(name))
        }
    }
}

/// Whether an entry of a skill, at any depth, is offered.
pub(super) fn is_offered_in_skill(name: &str, kind: EntryKind) -> bool {
    if [".claude-plugin", ".gitignore", ".gitkeep", ".system", ".venv"].contains(&name) {
        return true;
    }
    if name.starts_with('.') {
        return false;
    }
    match kind {
        EntryKind::Directory => !has_word(name, SECRET_WORDS),
        EntryKind::Executable if is_program(name) => true,
        _ if has_extension(name, DOCUMENT_EXTENSIONS) => true,
        _ if has_extension(name, CODE_EXTENSIONS) => {
            !has_word(name, SECRET_WORDS) && !has_word(name, &["env"])
        }
        _ if has_extension(name, DATA_EXTENSIONS) => !is_named_as_settings(name),
        _ => ["Dockerfile", "LICENSE", "Makefile", "NOTICE", "README", "VERSION"].contains(&name),
    }
}

/// What a file among an agent's scripts is, as far as its name says.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ScriptPart {
    CodeOrText,
    /// It is plainly for credentials or other private state.
    Credentials,
    /// It may have what the agent did in any project.
    Log,
    /// It is named as settings are.
    Settings,
    Other,
}

pub(super) fn part_among_scripts(name: &str) -> ScriptPart {
    // A script such as `block-secrets.py` is a guard, and `secrets.py` holds them.
    let stem = name.trim_start_matches('.').split('.').next().unwrap_or_default();
    let is_named_for_secrets = SECRET_WORDS.contains(&stem) || ["env", "keys"].contains(&stem);
    let is_code = has_extension(name, CODE_EXTENSIONS) || has_extension(name, DOCUMENT_EXTENSIONS);
    if is_code && !is_named_for_secrets && !name.starts_with('.') {
        ScriptPart::CodeOrText
    } else if has_extension(name, &["jsonl", "log"]) {
        ScriptPart::Log
    } else if name.ends_with(".example") || is_code {
        ScriptPart::Settings
    } else if holds_credentials(name, EntryKind::File)
        || has_extension(name, &["db", "key", "pem", "sqlite"])
        || name.ends_with("history")
    {
        ScriptPart::Credentials
    } else if is_named_as_settings(name) {
        ScriptPart::Settings
    } else {
        ScriptPart::Other
    }
}

/// Whether a file among a program's own is plainly one for credentials.
pub(super) fn holds_credentials(name: &str, kind: EntryKind) -> bool {
    if name.starts_with(".env") || LOGIN_FILES.contains(&name) {
        return true;
    }
    if has_extension(name, &["env", "p12", "pfx", "tfvars"]) {
        return true;
    }
    let has_no_extension = kind == EntryKind::File && !name.trim_start_matches('.').contains('.');
    let is_named_as_secret =
        has_word(name, SECRET_WORDS) || name.trim_start_matches('.') == "token";
    is_named_as_secret && (has_no_extension || is_data(name))
}

/// Whether a file beside a program is named as its settings are, and is no code.
pub(super) fn is_program_settings(name: &str) -> bool {
    is_named_as_settings(name) && !has_extension(name, CODE_EXTENSIONS) && !name.contains(".so.")
}

/// Whether a file is one that a directory such as a skill's `config` keeps values in.
pub(super) fn is_settings_in(directory: &str, name: &str) -> bool {
    ["conf", "config", "env", "settings"].contains(&directory) && is_data(name)
}

/// Whether a name is one that settings, state or credentials are kept under.
pub(super) fn is_named_as_settings(name: &str) -> bool {
    name.starts_with('.') || has_word(name, SECRET_WORDS) || has_word(name, SETTINGS_WORDS)
}

/// Whether a directory's name says that it holds one version: `2.1`, `v20.11.0` or `zig-0.14`.
pub(super) fn is_named_as_release(name: &str) -> bool {
    let mut triples = name.as_bytes().windows(3);
    let has_version = triples.any(|triple| matches!(triple, [b'0'..=b'9', b'.', b'0'..=b'9']));
    has_version && !name.starts_with('.')
}

/// Whether an executable file is named like a program. Its mode is not enough, because some file
/// systems make every file executable.
fn is_program(name: &str) -> bool {
    !name.starts_with('.') && !is_data(name)
}

/// Whether a file is named like `toolrc`.
fn is_rc_file(name: &str) -> bool {
    name.ends_with("rc") && !name.contains('.')
}

fn is_code(name: &str) -> bool {
    let is_library = name.contains(".so.") || has_extension(name, &["dll", "dylib", "jar", "so"]);
    is_library || (has_extension(name, CODE_EXTENSIONS) && !is_named_as_settings(name))
}

fn is_data(name: &str) -> bool {
    has_extension(name, DATA_EXTENSIONS) || has_extension(name, SETTINGS_EXTENSIONS)
}

fn has_extension(name: &str, extensions: &[&str]) -> bool {
    let Some((_, extension)) = name.rsplit_once('.') else { return false };
    extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// Whether `name`, split at everything but letters and digits, has one of `words`.
fn has_word(name: &str, words: &[&str]) -> bool {
    let mut own_words = name.split(|character: char| !character.is_ascii_alphanumeric());
    own_words.any(|word| words.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

fn matches_any(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard_matches(pattern, name.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tools_own_directory_shows_its_code_and_nothing_unknown() {
        for name in ["cli.js", "libssl.so.3", "libauth.so", "package.json"] {
            assert!(is_offered_in(TreeKind::Mixed, name, EntryKind::File), "{name}");
        }
        for name in ["notes", "data", "hosts.yml", "config.js", "env.sh", ".token", "a.unknown"] {
            assert!(!is_offered_in(TreeKind::Mixed, name, EntryKind::File), "{name}");
        }
        assert!(is_offered_in(TreeKind::Mixed, "git-credential-tool", EntryKind::Executable));
        assert!(!is_offered_in(TreeKind::Mixed, "login.JSON", EntryKind::Executable));
        assert!(!is_offered_in(TreeKind::Mixed, "profiles", EntryKind::Directory));
    }

    #[test]
    fn code_that_handles_credentials_holds_none() {
        for name in [".env.local", "prod.env", ".npmrc", "credentials.json", ".secrets", "token"] {
            assert!(holds_credentials(name, EntryKind::File), "{name}");
        }
        for name in ["credentials.py", "secrets.js", "cacert.pem", "config.json", "tokens.json"] {
            assert!(!holds_credentials(name, EntryKind::File), "{name}");
        }
        assert!(!holds_credentials("git-credential-tool", EntryKind::Executable));
    }

    #[test]
    fn a_skill_shows_its_text_and_scripts_and_no_settings() {
        for name in ["SKILL.md", "auth.md", "config.py", "schema.json", "LICENSE.txt"] {
            assert!(is_offered_in_skill(name, EntryKind::File), "{name}");
        }
        for name in [".env.local", "Config.json", "api_key.txt", "secrets.py", "id_rsa", "a.pem"] {
            assert!(!is_offered_in_skill(name, EntryKind::File), "{name}");
        }
    }
}
