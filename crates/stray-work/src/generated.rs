//! Recognises the names that programs make up for their temporary files. Pure.

// In these tables `?` is a letter or a digit, `#` is a number, and `*` is anything. A pattern must
// not match a name that someone would give to their work.

/// Directories that a tool can make again.
const CACHE_DIRECTORIES: &[&str] = &[
    // Agents.
    "codex-arg0*",
    "codex-bwrap-*",
    "codex-daemon-#",
    // Node.
    "bunx-#-*",
    "jest_?",
    "jest_??",
    "jest_#??",
    "jest_#???",
    "jiti",
    "metro-cache",
    "node-compile-cache",
    "node-jiti",
    "npm-#-????????",
    "playwright-transform-cache*",
    "tsx-#",
    "v8-compile-cache*",
    "yarn--#*",
    // Python.
    "pytest-of-*",
    "torchinductor_*",
    // Rust.
    "cargo-install??????",
    "rustdoctest??????",
    // Go.
    "go-build#",
    "go-link-#",
    "gopls-#*",
    // The JVM and .NET.
    ".dotnet",
    "MSBuildTemp*",
    "NuGetScratch*",
    "hsperfdata_*",
    "jna-#",
    "jna--#",
    // Browsers.
    ".com.google.Chrome.*",
    ".org.chromium.*",
];

/// Files that a tool can make again.
const CACHE_FILES: &[&str] = &[
    ".#*.node",
    ".#*.so",
    ".X#-lock",
    ".com.google.Chrome.*",
    ".java_pid#",
    ".org.chromium.*",
    "claude-????-cwd",
    "haste-map-*",
    "jansi-#*.so*",
    "metro-file-map-*",
    "sh-thd*",
    "uv-????????????????.lock",
    "uv-setuptools-????????????????.lock",
];

/// Where an agent keeps its own notes and scripts in every session.
const AGENTS_SCRATCH: &[&str] = &["claude-#", "claude-shell-snapshot*", "gemini-client-error-*"];

/// What `mktemp` and libraries like it call a file or directory, whatever is put in it. And tools'
/// names that a person might choose too.
const TEMPORARY: &[&str] = &[
    ".tmp??????*",
    "go-build",
    "jest_???",
    "kotlin-daemon.*",
    "rustc??????",
    "tmp-#-????????????*",
    "tmp.??????????",
    "xfs-????????",
];

/// Whether a well-known tool gives this name to a directory that it can make again.
pub(crate) fn is_a_cache_directory(name: &str) -> bool {
    matches_any(CACHE_DIRECTORIES, name)
}

/// Whether a well-known tool gives this name to a file that it can make again.
pub(crate) fn is_a_cache_file(name: &str) -> bool {
    matches_any(CACHE_FILES, name)
}

/// Whether a well-known agent keeps its scratch files under this name.
pub(crate) fn is_an_agents_scratch(name: &str) -> bool {
    matches_any(AGENTS_SCRATCH, name)
}

/// Whether a well-known tool gives this name to a temporary file or directory.
pub(crate) fn is_a_known_temporary(name: &str) -> bool {
    matches_any(TEMPORARY, name)
}

/// Whether the name has a UUID in it, or a number too long to be a date and time, as Java makes.
pub(crate) fn has_unique_id(name: &str) -> bool {
    const LONGEST_DATE: usize = "20991231235959".len();
    let has_long_number =
        name.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > LONGEST_DATE);
    const UUID_GROUPS: [usize; 5] = [8, 4, 4, 4, 12];
    let groups: Vec<_> = name.split(|c: char| !c.is_ascii_hexdigit()).map(str::len).collect();
    has_long_number || groups.windows(UUID_GROUPS.len()).any(|lengths| lengths == UUID_GROUPS)
}

/// Whether it is shaped as Python's and GCC's temporary files are. A chosen name rarely is.
pub(crate) fn has_a_known_shape(name: &str) -> bool {
    let stem = stem_of(name);
    is_from_python(stem) || matches_pattern(b"cc??????", stem.as_bytes())
}

/// Whether a name of a known shape also reads as a word, as `tmp_results` and `ccsource.c` do.
/// About one in 300 of the names that Python and GCC make does so by chance.
pub(crate) fn spells_a_word(name: &str) -> bool {
    let stem = stem_of(name);
    if let Some(rest) = stem.strip_prefix("tmp_") {
        return is_like_words(rest);
    }
    stem.starts_with("cc") && stem.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// Whether some part of the name could come from `mkstemp` or its like. That alone proves nothing,
/// since a commit's id passes too.
pub(crate) fn has_random_part(name: &str) -> bool {
    const SHORTEST: usize = "XXXXXX".len();
    let mut parts = name.split(|c: char| !c.is_ascii_alphanumeric());
    parts.any(|part| part.len() >= SHORTEST && !is_like_words(part) && !is_like_a_date(part))
}

fn stem_of(name: &str) -> &str {
    name.split('.').next().unwrap_or_default()
}

/// Whether it is a name from Python's `tempfile`: a known prefix, and then eight random characters
/// out of `a-z`, `0-9` and `_`.
fn is_from_python(stem: &str) -> bool {
    const RANDOM_LENGTH: usize = 8;
    let prefix_length = stem.len().saturating_sub(RANDOM_LENGTH);
    let Some((prefix, random)) = stem.split_at_checked(prefix_length) else {
        return false;
    };
    let is_in_alphabet =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    let is_known_prefix = prefix == "tmp"
        || prefix == "pymp-"
        || (prefix.starts_with("pip-") && prefix.ends_with('-'));
    is_known_prefix && random.bytes().all(is_in_alphabet)
}

/// Whether it reads as `report`, `README`, `FinalReport` or `draft2026` do.
fn is_like_words(part: &str) -> bool {
    let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
    let number = part.get(letters.len()..).unwrap_or_default();
    let has_digit_inside = letters.contains(|c: char| c.is_ascii_digit());
    if letters.len() < 3 || has_digit_inside || (number.len() > 5 && !is_like_a_date(number)) {
        return false;
    }
    let is_capitals = !letters.contains(|c: char| c.is_ascii_lowercase());
    // What follows each capital must be long enough for the rest of a word.
    let mut after_capitals = letters.split(|c: char| c.is_ascii_uppercase()).skip(1);
    is_capitals || after_capitals.all(|rest| rest.len() >= 2)
}

/// Whether it reads as `20261231`, `235959` or `20261231T235959` do.
fn is_like_a_date(part: &str) -> bool {
    part.split('T').all(|piece| {
        let is_date = piece.starts_with("20") && [8, 12, 14].contains(&piece.len());
        piece.bytes().all(|byte| byte.is_ascii_digit()) && (is_date || piece.len() == 6)
    })
}

fn matches_any(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| matches_pattern(pattern.as_bytes(), name.as_bytes()))
}

/// Whether `name` matches a pattern of the tables above.
fn matches_pattern(pattern: &[u8], name: &[u8]) -> bool {
    match (pattern, name) {
        ([], _) => name.is_empty(),
        ([b'*', rest @ ..], _) => (0..=name.len())
            .any(|skipped| name.get(skipped..).is_some_and(|tail| matches_pattern(rest, tail))),
        ([b'#', rest @ ..], [first, others @ ..]) => {
            first.is_ascii_digit()
                && (matches_pattern(rest, others) || matches_pattern(pattern, others))
        }
        ([b'?', rest @ ..], [first, others @ ..]) => {
            first.is_ascii_alphanumeric() && matches_pattern(rest, others)
        }
        ([wanted, rest @ ..], [first, others @ ..]) => {
            wanted == first && matches_pattern(rest, others)
        }
        (_, []) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_made_up(name: &str) -> bool {
        is_in_any_table(name)
            || has_unique_id(name)
            || (has_a_known_shape(name) && !spells_a_word(name))
            || has_random_part(name)
    }

    fn is_in_any_table(name: &str) -> bool {
        let tables = [CACHE_DIRECTORIES, CACHE_FILES, AGENTS_SCRATCH, TEMPORARY];
        tables.iter().any(|table| matches_any(table, name))
    }

    #[test]
    fn tools_names_are_recognised() {
        let names = "tmp.aBcDeFgHiJ tmp.abcdefghij tmpabcdefgh tmpa_b_c_d_.json .tmpAbcdef ccAbcdef.s \
            go-build1234567890 hsperfdata_me pytest-of-me pip-unpack-abcdefgh pymp-a_b_c_d_ claude-1000 \
            claude-3fa1-cwd node-compile-cache npm-4242-0a1b2c3d uv-0123456789abcdef.lock jest_rs \
            TestParse2837461925 junit8273645510293847561.xml demo-x7Kq2B build.Zk3pQa \
            sqlite-3.45-123e4567-e89b-12d3-a456-426614174000-libsqlitejdbc.so";
        for name in names.split_whitespace() {
            assert!(is_made_up(name), "{name}");
        }
    }

    #[test]
    fn names_that_someone_chose_are_not() {
        let names = "report.md fix.patch README FinalReport.pdf second-project draft2026.txt \
            backup-20261231.sql dump-20261231235959.sql run20261231 notes-20261231T235959.md \
            tmp_results tmp.results.md claude-notes.md codex-review go-builder jest_results.json \
            pip-requirements.txt 0001-Mend-the-parser.patch ccsource.c issue12345 naïve-résumé.md";
        for name in names.split_whitespace() {
            assert!(!is_made_up(name), "{name}");
        }
    }

    #[test]
    fn a_commits_id_is_not_enough_by_itself() {
        let name = "fix-3f2a9c1b.patch";
        assert!(has_random_part(name) && !is_in_any_table(name) && !has_unique_id(name));
    }
}
