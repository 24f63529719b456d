//! Tells work from what tools keep for themselves, by name. Pure.
//!
//! Every path here starts at the top of its area. In doubt, a thing is work: a needless line at exit
//! costs less than a lost file.

use std::ffi::OsStr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::generated;
use crate::tree::{Entry, EntryKind};

/// A directory that holds this can be rebuilt, with all that is in it.
pub(crate) const CACHE_TAG: &str = "CACHEDIR.TAG";

/// A directory that holds one of these is an environment of Python's or conda's.
pub(crate) const ENVIRONMENT_MARKERS: &[&str] = &["pyvenv.cfg", "conda-meta"];

/// What such an environment has at its top. Anything else there was put beside it.
const PARTS_OF_AN_ENVIRONMENT: &[&str] = &[
    ".condarc",
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
    "aarch64-conda-linux-gnu",
    "bin",
    "compiler_compat",
    "conda-meta",
    "condabin",
    "etc",
    "include",
    "lib",
    "lib64",
    "libexec",
    "man",
    "pkgs",
    "pyvenv.cfg",
    "sbin",
    "share",
    "ssl",
    "x86_64-conda-linux-gnu",
    "x86_64-conda_cos7-linux-gnu",
];

/// The extensions of documents and source files. Those in which tools commonly write their own
/// temporary files, such as `txt`, `json` and `xml`, are left out.
const WORK_EXTENSIONS: &str = "adoc bash c cc cjs cpp cs css csv cxx dart diff doc docx el ex exs go \
    h hpp hs html ipynb java jl js jsx kt lua md mdx mjs ml nix odp ods odt org patch pdf php pl pptx \
    proto py qmd r rb rmd rs rst rtf scala scss sh sql svelte svg swift tex tf ts tsv tsx vue xlsx zig";

/// The ends of paths that are caches wherever they are. Of `.git`, these are the parts that change
/// when a repository is only read, or that change only along with a ref.
const CACHES: &[&str] = &[
    ".DS_Store",
    ".cache",
    ".git/FETCH_HEAD",
    ".git/index",
    ".git/objects",
    ".gradle",
    ".npm",
    ".pnpm-store",
    "__pycache__",
    "go/pkg/mod",
    "go/pkg/sumdb",
    "node_modules",
];

/// Where tools keep things in a home directory, other than under a name that starts with a dot.
const TOOLS_IN_HOME: &[&str] = &["Library", "nltk_data", "scikit_learn_data", "snap"];

/// Where tools install packages, in directories that people also keep their own code in.
const INSTALLED_PACKAGES: &[&str] =
    &["go/bin", "go/pkg", "perl5/bin", "perl5/lib", "perl5/man", "perl5/perlbrew"];

/// Directories of a home in which each entry is some tool's, even if one of them is the project.
const HOLD_TOOLS_SETTINGS: &[&str] =
    &["", ".cache", ".claude", ".codex", ".config", ".local", ".local/share", ".local/state"];

/// Files in `/tmp` that take a command's output for a moment.
const SCRATCH_EXTENSIONS: &[&str] = &["err", "log", "out", "pid", "tmp"];

/// What a session's umask does to a file that is made in the ordinary way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Umask {
    /// Its group, or everyone, can read it.
    Open,
    /// Only its owner can.
    OwnerOnly,
}

/// What a name at the top of a temporary directory says about the file or directory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TemporaryName {
    /// A tool can make it again, so it is removed.
    Cache,
    /// It is kept, and never named.
    Scratch,
    /// A program made the name up. It is kept, and named if it holds what is clearly work.
    Generated,
    /// Someone chose the name, so it is work.
    Chosen,
}

/// Whether `path` is a cache, at whatever depth.
pub(crate) fn is_cache(path: &Path) -> bool {
    CACHES.iter().any(|end| path.ends_with(end))
}

/// Whether Go, Perl or R installs packages at `path`.
pub(crate) fn holds_installed_packages(path: &Path) -> bool {
    // R's is named after the platform, as in `R/x86_64-pc-linux-gnu-library`.
    let is_r_library = path.parent() == Some(Path::new("R"))
        && path.as_os_str().as_encoded_bytes().ends_with(b"library");
    is_r_library || is_one_of(path, INSTALLED_PACKAGES)
}

/// Whether an environment of Python's or conda's has something of this name at its top.
pub(crate) fn is_part_of_an_environment(name: &OsStr) -> bool {
    is_one_of(Path::new(name), PARTS_OF_AN_ENVIRONMENT)
}

/// Whether `entry` is a document or a source file, by its extension.
pub(crate) fn is_document_or_source(name: &OsStr, entry: &Entry) -> bool {
    let extension = Path::new(name).extension().unwrap_or_default();
    let is_known =
        WORK_EXTENSIONS.split_whitespace().any(|known| extension.eq_ignore_ascii_case(known));
    // `mkstemp` shuts other users out, so a text file that they can read was written on purpose.
    let is_written_text = extension == "txt" && !entry.is_owner_only;
    entry.kind == EntryKind::File && (is_known || is_written_text)
}

/// Whether a tool or an agent keeps `path` in the home for itself. `beside_project` is the
/// directory that holds the project, if the home does.
pub(crate) fn belongs_to_a_tool(path: &Path, beside_project: Option<&Path>) -> bool {
    if is_cache(path) || holds_installed_packages(path) {
        return true;
    }
    // A project can lie in a tool's directory, and `../second-project` is work there too.
    if let Some(parent) = beside_project
        && !is_one_of(parent, HOLD_TOOLS_SETTINGS)
        && path.starts_with(parent)
    {
        return false;
    }
    let is_hidden = path.as_os_str().as_encoded_bytes().starts_with(b".");
    is_hidden || TOOLS_IN_HOME.iter().any(|place| path.starts_with(place))
}

/// Judges `path` in a temporary directory by its name.
pub(crate) fn judge_temporary(path: &Path, entry: &Entry, umask: Umask) -> TemporaryName {
    let file_name = path.file_name().unwrap_or_default();
    let name = file_name.to_string_lossy();
    let is_known_cache = match entry.kind {
        EntryKind::Directory => generated::is_a_cache_directory(&name),
        EntryKind::File | EntryKind::NoContents => generated::is_a_cache_file(&name),
    };
    if is_cache(path) || (is_known_cache && !is_document_or_source(file_name, entry)) {
        return TemporaryName::Cache;
    }
    if generated::is_an_agents_scratch(&name) || is_scratch(path, entry) {
        return TemporaryName::Scratch;
    }
    // `mkstemp` and `mkdtemp` shut other users out. With the usual umask little else does, so
    // a file like that is taken for theirs on weaker evidence from its name.
    let looks_random = match umask {
        Umask::Open => generated::has_a_known_shape(&name) || generated::has_random_part(&name),
        Umask::OwnerOnly => generated::has_a_known_shape(&name) && !generated::spells_a_word(&name),
    };
    let is_from_mkstemp = entry.is_owner_only && looks_random;
    if is_from_mkstemp || generated::is_a_known_temporary(&name) || generated::has_unique_id(&name)
    {
        return TemporaryName::Generated;
    }
    TemporaryName::Chosen
}

/// Whether `path` in a temporary directory is a scratch file, such as `x` or `build.log`.
fn is_scratch(path: &Path, entry: &Entry) -> bool {
    let is_one_letter = path.file_name().is_some_and(|name| name.len() == 1);
    let extension = path.extension().unwrap_or_default();
    let takes_output = SCRATCH_EXTENSIONS.iter().any(|known| extension == *known);
    entry.kind == EntryKind::File && (is_one_letter || takes_output)
}

fn is_one_of(path: &Path, list: &[&str]) -> bool {
    list.iter().any(|listed| path == Path::new(listed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_home_has_tools_directories_and_work() {
        let is_tool_owned = |path: &str, beside_project: &str| {
            belongs_to_a_tool(Path::new(path), Some(Path::new(beside_project)))
        };
        for path in [".npm", ".claude.json", ".installed", "go/pkg", "Library", "node_modules"] {
            assert!(is_tool_owned(path, ""), "{path}");
        }
        for path in ["notes.md", "go", "go/src", "R", "Results", "code/.second", "Library.md"] {
            assert!(!is_tool_owned(path, ""), "{path}");
        }
        assert!(is_tool_owned(".config/gh", ".config"));
        assert!(is_tool_owned(".codex/sessions", ".codex/worktrees/1"));
        assert!(!is_tool_owned(".codex/worktrees/1/second", ".codex/worktrees/1"));
    }
}
