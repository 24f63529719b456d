//! Tests a directory's entries against many patterns at once.

use std::ffi::OsStr;
use std::path::Path;

use globset::{GlobSet, GlobSetBuilder};
use records::{Code, Refusal, fold_case};

use super::{PathPattern, build_glob, fold_text, with_literal_groups};

/// Patterns, indexed by the file names that each could match.
#[derive(Debug)]
pub struct PatternSet<'a> {
    patterns: Vec<&'a PathPattern>,
    /// A fast filter. These globs match the case-folded file name of every path that the patterns
    /// match, and perhaps of more.
    names: GlobSet,
    /// For each of those globs, the index of its pattern.
    pattern_of_glob: Vec<usize>,
}

impl<'a> PatternSet<'a> {
    /// Compiles `patterns`.
    pub fn new(patterns: Vec<&'a PathPattern>) -> Result<Self, Refusal> {
        let too_complex = |error: globset::Error| {
            let cause = format!("the path patterns are too complex: {}", error.kind());
            Refusal::new(Code::LimitExceeded, cause, "Use fewer or simpler patterns.")
        };
        let mut names = GlobSetBuilder::new();
        let mut pattern_of_glob = Vec::new();
        for (index, pattern) in patterns.iter().enumerate() {
            for glob in name_globs(pattern) {
                // The filter may let too much through, so `*` stands in for a glob that is invalid.
                let glob = build_glob(&glob).or_else(|_| build_glob("*")).map_err(too_complex)?;
                names.add(glob);
                pattern_of_glob.push(index);
            }
        }
        Ok(Self { patterns, names: names.build().map_err(too_complex)?, pattern_of_glob })
    }

    /// The index of each pattern that matches the entry `name` of `directory`.
    pub fn matching(&self, directory: &Path, name: &OsStr) -> Vec<usize> {
        let globs = self.names.matches(fold_case(name));
        let mut indices: Vec<usize> =
            globs.iter().filter_map(|glob| self.pattern_of_glob.get(*glob).copied()).collect();
        indices.dedup();
        if !indices.is_empty() {
            let path = directory.join(name);
            indices.retain(|index| {
                self.patterns.get(*index).is_some_and(|pattern| pattern.matches(&path))
            });
        }
        indices
    }
}

/// Globs that between them match the case-folded file name of every path that `pattern` matches.
fn name_globs(pattern: &PathPattern) -> Vec<String> {
    let Some(wildcards) = &pattern.wildcards else {
        let name = pattern.base.file_name().unwrap_or_default();
        return vec![globset::escape(&fold_text(&name.to_string_lossy()))];
    };
    let name = fold_text(wildcards.rsplit('/').next().unwrap_or_default());
    let is_paired = |open, close| name.matches(open).count() == name.matches(close).count();
    // A group may have begun before the slash.
    if !is_paired('{', '}') || !is_paired('[', ']') || name.contains('\\') {
        return vec!["*".into()];
    }
    // `?` and `[` mean something else once the name is folded, so only the plain text at each end
    // is used.
    if name.contains(['?', '[']) {
        let mut plain = name.split(['*', '?', '[', ']', '{', '}']);
        let first = plain.next().unwrap_or_default();
        return vec![format!("{first}*{}", plain.next_back().unwrap_or_default())];
    }
    if name.contains('{') { vec![with_literal_groups(&name), name] } else { vec![name] }
}

#[test]
fn the_index_of_names_loses_no_match() {
    use super::{Purpose, read};

    let bases = crate::PathBases { home: "/home".into(), root: "/project".into() };
    for (spelled, path) in [
        ("*.{PEM,key}", "a/b.pem"),
        ("{a/b,c}", "c"),
        ("{a/b[1],c}", "c"),
        ("{a[1],b[2]}", "b2"),
        ("{{name}}.key", "{{name}}.key"),
        ("[!a-z]*.id", "A.id"),
        ("[id].key", "a/[id].key"),
        ("a/\\[id\\]", "a/[id]"),
        ("key?.*", "a/KEY1.txt"),
        ("straße", "a/STRASSE"),
        ("**/vault/**", "a/vault"),
    ] {
        let Ok(patterns) = read(spelled, Purpose::Hide, crate::Layer::Repo, &bases) else {
            panic!("{spelled} is refused")
        };
        let set = PatternSet::new(patterns.iter().collect()).unwrap();
        let path = bases.root.join(path);
        assert_eq!(
            set.matching(path.parent().unwrap(), path.file_name().unwrap()),
            [0],
            "{spelled}"
        );
    }
}
