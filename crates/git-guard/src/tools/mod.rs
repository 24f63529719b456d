//! What is known of each tool: which of a project's files make it run code, and which do not.
//!
//! Names are compared with their case folded, on every platform. On a Mac's default disk
//! `.MCP.json` opens as `.mcp.json`, and a project that is written on Linux may be checked out
//! there.

pub(crate) mod built_in;
mod lists;
mod names;
pub(crate) mod settings;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use records::Digest;

pub(crate) use self::lists::HOOKS;
use self::lists::{CACHES, INSTRUCTIONS, PERMISSION_LISTS};
use self::names::{ListPattern, names_of};
pub(crate) use self::names::{folded, folded_name, folded_path, is_named};

/// A digest that tells these lists from those of a release that watched other files.
pub(crate) fn digest_of_lists() -> Digest {
    static DIGEST: LazyLock<Digest> = LazyLock::new(|| {
        let rules = [lists::TOOL_DIRECTORIES, lists::WATCHED, lists::POINTERS].concat();
        let mut patterns: Vec<&str> = rules.iter().map(|(patterns, _)| *patterns).collect();
        patterns.extend([lists::INERT, lists::STRAY_FILES, lists::PACKAGES, lists::NAMED_BY_GIT]);
        Digest::of(patterns.join("\n").as_bytes())
    });
    *DIGEST
}

/// If a directory of this name is a tool's, the reason why it is watched.
pub(crate) fn tool_directory(name: &OsStr) -> Option<&'static str> {
    built_in::reason_for_directory(&folded(name.as_bytes()))
}

/// The name in a tool's directory that holds whole checkouts. They are part of the project, so
/// they are not copied.
pub(crate) fn checkouts_in(directory: &Path) -> Option<&'static str> {
    tool_directory(directory.file_name()?)?;
    Some(built_in::CHECKOUTS)
}

/// `path`, and each directory above it whose mount would cover it. The mount of a tool's directory
/// leaves out the checkouts in it.
pub(crate) fn covering_directories(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors()
        .filter(|above| !checkouts_in(above).is_some_and(|name| path.starts_with(above.join(name))))
}

/// Whether a path in a tool's directory is, or is in, one of the tool's caches.
pub(crate) fn is_cache(path: &Path) -> bool {
    static PATTERNS: LazyLock<Vec<ListPattern>> = LazyLock::new(|| ListPattern::all_in(CACHES));
    names_of(path).iter().any(|name| PATTERNS.iter().any(|pattern| pattern.starts_with(name)))
}

/// Whether `path` is a file in which an agent records what it may do without asking.
pub(crate) fn is_permission_list(path: &Path) -> bool {
    let path = folded_path(path);
    PERMISSION_LISTS.split_whitespace().any(|name| path.ends_with(name))
}

/// Whether a file has the name of an agent's instructions, such as `AGENTS.md`.
pub(crate) fn is_instructions(path: &Path) -> bool {
    let name = folded(path.file_name().unwrap_or_default().as_bytes());
    INSTRUCTIONS.split_whitespace().any(|known| *name == *known.as_bytes())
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
    use std::collections::BTreeSet;

    use super::*;

    /// The words of the manual's block of text that follows `heading`, in lower case.
    fn listed_after(heading: &str) -> BTreeSet<String> {
        let (_, section) = include_str!("../../../../docs/git.md").split_once(heading).unwrap();
        let (_, block) = section.split_once("```text\n").unwrap();
        block.split_whitespace().take_while(|word| *word != "```").map(str::to_lowercase).collect()
    }

    fn words<'a>(lists: impl IntoIterator<Item = &'a str>) -> BTreeSet<String> {
        lists.into_iter().flat_map(str::split_whitespace).map(str::to_owned).collect()
    }

    #[test]
    fn the_manual_has_each_list() {
        let watched = lists::WATCHED.iter().chain(lists::POINTERS).map(|row| row.0);
        assert_eq!(listed_after("### Watched files"), words(watched));
        let directories = lists::TOOL_DIRECTORIES.iter().map(|row| row.0);
        assert_eq!(listed_after("### Tools' directories"), words(directories));
        assert_eq!(
            listed_after("### Files that run nothing"),
            words([lists::INERT, lists::STRAY_FILES])
        );
    }
}
