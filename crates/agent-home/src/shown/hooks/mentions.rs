//! Finds the paths that a script mentions, in whatever language, and tells their kinds by name. Pure.

use std::collections::BTreeSet;
use std::path::Path;

const SCRIPT_EXTENSIONS: &[&str] =
    &["awk", "bash", "cjs", "jq", "js", "lua", "mjs", "pl", "py", "rb", "sh", "ts", "zsh"];
/// The files in which a script's lists and rules are kept.
const DATA_EXTENSIONS: &[&str] =
    &["cfg", "conf", "csv", "ini", "json", "list", "md", "rules", "toml", "txt", "yaml", "yml"];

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

/// The names in `text`, such as those of the files and modules beside it.
pub(super) fn names_in(text: &str) -> BTreeSet<&str> {
    let is_in_name = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    let mut names: BTreeSet<&str> = text.split(|c| !is_in_name(c)).collect();
    // As in Python's `from utils.rules import check`.
    let modules: Vec<&str> = names.iter().flat_map(|name| name.split('.')).collect();
    names.extend(modules);
    names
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
