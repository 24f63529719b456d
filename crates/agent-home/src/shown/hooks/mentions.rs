//! Finds the paths that a script mentions, in whatever language, and tells their kinds by name. Pure.

use std::collections::BTreeSet;
use std::path::Path;

const SCRIPT_EXTENSIONS: &[&str] =
    &["awk", "bash", "cjs", "jq", "js", "lua", "mjs", "pl", "py", "rb", "sh", "ts", "zsh"];
/// The files in which a script's lists and rules are kept.
const DATA_EXTENSIONS: &[&str] =
    &["cfg", "conf", "csv", "ini", "json", "list", "md", "rules", "toml", "txt", "yaml", "yml"];

/// A line with one of these reads a file.
const READING: &[&str] = &[
    "open(",
    "readFile",
    "read_text",
    "load(",
    "require(",
    ".file(",
    "cat ",
    "< \"$",
    "f \"$",
    "jq ",
];

/// How scripts spell the home directory within a string.
const HOME_SPELLINGS: &[&str] = &[
    "${process.env.HOME}",
    "${os.homedir()}",
    "${homedir()}",
    "{Path.home()}",
    "${HOME}",
    "$HOME",
];
/// What stands between two strings that a script joins into one path: an operator, or a call's comma.
const JOINTS: [&[&str]; 2] =
    [&["\" / \"", "\"/\"", "' / '", "'/'"], &["\", \"", "\",\"", "', '", "','"]];

/// The words of `text` that may be paths or names of files. The home is spelled `~` in them.
pub(super) fn paths_in(text: &str) -> BTreeSet<String> {
    let mut plain = text.to_owned();
    for spelling in HOME_SPELLINGS {
        plain = plain.replace(spelling, "~");
    }
    plain = plain.replace("~\"/", "~/");
    let mut readings = vec![plain.clone()];
    for joints in JOINTS {
        let mut joined = plain.clone();
        for joint in joints {
            joined = joined.replace(joint, "/");
        }
        readings.push(joined);
    }

    let is_in_path = |c: char| c.is_alphanumeric() || "_-./~@+".contains(c);
    let words = readings.iter().flat_map(|it| it.split(|c| !is_in_path(c)));
    words.filter(|word| word.contains(['.', '/'])).map(String::from).collect()
}

/// `text`, less the lines that are comments.
pub(super) fn without_comments(text: &str) -> String {
    let is_comment =
        |line: &&str| ["#", "//", "/*", "* "].iter().any(|it| line.trim_start().starts_with(it));
    text.lines().filter(|line| !is_comment(line)).collect::<Vec<_>>().join("\n")
}

/// The lines of `code` that read a file, and those that give one of them a path in a variable.
pub(super) fn reading_lines(code: &str) -> String {
    let mut lines: Vec<&str> =
        code.lines().filter(|line| READING.iter().any(|call| line.contains(call))).collect();
    let is_in_variable = |c: char| c.is_alphanumeric() || c == '_';
    let used: BTreeSet<&str> =
        lines.iter().flat_map(|it| it.split(|c| !is_in_variable(c))).collect();
    for line in code.lines() {
        if let Some((before, value)) = line.split_once('=')
            && before.split_whitespace().last().is_some_and(|name| used.contains(name))
            && !value.trim_start().starts_with(['[', '(', '{'])
        {
            lines.push(line);
        }
    }
    lines.join("\n")
}

/// The names of the files that `code` mentions, and of the modules that it imports.
pub(super) fn names_in(code: &str) -> BTreeSet<&str> {
    let is_in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    let mut names = BTreeSet::new();
    for line in code.lines() {
        let imports = line.contains("import") || line.contains("require") || line.contains("from ");
        for part in line.split_inclusive(|c| !is_in_name(c)) {
            let name = part.trim_end_matches(|c| !is_in_name(c));
            if name.contains('.') || part.ends_with('/') {
                names.insert(name);
            }
            if imports {
                // As in Python's `from utils.rules import check`.
                names.extend(name.split('.'));
            }
        }
    }
    names
}

/// Whether a Python script lists packages for `uv run` to fetch, as PEP 723 has it.
pub(super) fn lists_dependencies(text: &str) -> bool {
    let Some((_, block)) = text.split_once("# /// script") else { return false };
    let Some((_, list)) = block.split_once("dependencies") else { return false };
    list.split(']').next().is_some_and(|items| items.contains(['"', '\'']))
}

pub(super) fn is_script(path: &Path) -> bool {
    has_extension(path, SCRIPT_EXTENSIONS)
}

pub(super) fn is_data(path: &Path) -> bool {
    has_extension(path, DATA_EXTENSIONS) && !is_log(path)
}

pub(super) fn is_log(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let is_named_log = stem.rsplit(['-', '_']).next() == Some("log");
    has_extension(path, &["jsonl", "log"]) || (is_named_log && has_extension(path, DATA_EXTENSIONS))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().and_then(|extension| extension.to_str());
    extension.is_some_and(|extension| extensions.contains(&extension))
}

#[test]
fn paths_are_found_as_each_language_spells_them() {
    let found =
        paths_in(r#"cat "$HOME"/a.txt; Path.home() / ".claude" / "b.json"; require('../c')"#);
    for path in ["~/a.txt", ".claude/b.json", "../c"] {
        assert!(found.contains(path), "{path} is not in {found:?}");
    }
}
