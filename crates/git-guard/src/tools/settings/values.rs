//! The values with which a setting is harmless.

use serde_json::Value;

#[derive(Debug, Clone, Copy)]
pub(super) enum AllowedValues {
    Any,
    /// A flag, a number, a name that is no path, or a list of those.
    Word,
    /// One of these, which have blanks between them.
    OneOf(&'static str),
    /// Versions of a toolchain, such as `22.1.0`, `temurin-21` or `lts/iron`, and no path or
    /// address.
    Version,
    /// A version of Python. uv takes any other word for the name of a file to run.
    PythonVersion,
    /// Packages by name and version, in a list or a table, and none from a path or an address.
    Packages,
    /// Options of rustc that name no program.
    RustFlags,
    /// The arguments of a cargo alias that runs a package of the workspace.
    CargoRun,
}

const CHANNELS: &str = "beta current latest lts nightly node stable system";
const CODEGEN_OPTIONS: &str =
    "codegen-units debuginfo force-frame-pointers opt-level strip target-cpu target-feature";

impl AllowedValues {
    pub(super) fn include(self, value: &Value) -> bool {
        match self {
            Self::Any => true,
            Self::Word => has_words(value, |words| all(words, is_word)),
            Self::OneOf(known) => {
                has_words(value, |words| words.iter().all(|word| has(known, word)))
            }
            Self::Version => has_words(value, |words| !words.is_empty() && all(words, is_version)),
            Self::PythonVersion => has_words(value, |words| all(words, is_python_version)),
            Self::Packages => are_packages(value),
            Self::RustFlags => has_words(value, are_rust_flags),
            Self::CargoRun => has_words(value, is_cargo_run),
        }
    }
}

/// Whether `value` is made of words, and `are_allowed` accepts them.
fn has_words(value: &Value, are_allowed: impl Fn(&[String]) -> bool) -> bool {
    words_of(value).is_some_and(|words| are_allowed(&words))
}

/// The words of a single value, or of a list. A table has none.
fn words_of(value: &Value) -> Option<Vec<String>> {
    match value {
        Value::String(text) => Some(text.split_ascii_whitespace().map(str::to_owned).collect()),
        Value::Bool(_) | Value::Number(_) => Some(vec![value.to_string()]),
        Value::Array(items) => {
            let lists: Option<Vec<Vec<String>>> = items.iter().map(words_of).collect();
            Some(lists?.concat())
        }
        Value::Null | Value::Object(_) => None,
    }
}

fn all(words: &[String], is_known: fn(&str) -> bool) -> bool {
    words.iter().all(|word| is_known(word))
}

fn has(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn is_word(text: &str) -> bool {
    !text.contains("..")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.,+@^~*:".contains(c))
}

fn is_version(word: &str) -> bool {
    if let Some(name) = word.strip_prefix("lts/") {
        return is_word(name);
    }
    // `path:` and `ref:` choose a directory and a commit.
    let is_plain = is_word(word) && !word.contains(':') && !word.starts_with(['-', '.']);
    is_plain && (has(CHANNELS, word) || word.contains(|c: char| c.is_ascii_digit()))
}

fn is_python_version(word: &str) -> bool {
    let mut number = word;
    for implementation in ["cpython", "pypy"] {
        if let Some(rest) = word.strip_prefix(implementation) {
            number = rest.strip_prefix(['-', '@']).unwrap_or(rest);
        }
    }
    let parts: Vec<&str> = number.strip_suffix('t').unwrap_or(number).split('.').collect();
    let is_number = |part: &&str| part.len() <= 2 && part.bytes().all(|byte| byte.is_ascii_digit());
    word == "system" || (parts.len() <= 3 && !parts.contains(&"") && parts.iter().all(is_number))
}

fn are_packages(value: &Value) -> bool {
    let is_name = |word: &str| is_word(word) && !word.contains(':') && !word.starts_with('.');
    match value {
        Value::Object(table) => {
            table.iter().all(|(name, value)| is_name(name) && are_packages(value))
        }
        _ => words_of(value).is_some_and(|words| all(&words, is_name)),
    }
}

fn are_rust_flags(words: &[String]) -> bool {
    let mut words = words.iter().map(String::as_str);
    while let Some(word) = words.next() {
        let (option, attached) = match word.strip_prefix("--cfg") {
            Some(rest) => ("--cfg", rest.trim_start_matches('=')),
            None => word.split_at_checked(2).unwrap_or((word, "")),
        };
        let argument =
            if attached.is_empty() { words.next().unwrap_or_default() } else { attached };
        let is_harmless = match option {
            // A word that starts with `@` names a file with more options.
            _ if argument.starts_with('@') => false,
            "--cfg" | "-A" | "-D" | "-F" | "-W" => true,
            "-C" => has(CODEGEN_OPTIONS, argument.split('=').next().unwrap_or_default()),
            _ => false,
        };
        if !is_harmless {
            return false;
        }
    }
    true
}

fn is_cargo_run(words: &[String]) -> bool {
    let is_known = |word: &String| {
        has("-- --bin --package --quiet --release -p -q", word)
            || (is_word(word) && !word.starts_with(['-', '+']))
    };
    words.first().is_some_and(|command| command == "run") && words.iter().all(is_known)
}
