//! Compares paths with the patterns of the lists, whatever their case.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use records::{fold_case, wildcard_matches};

/// One name of a path, with its case folded.
pub(super) type Name<'a> = Cow<'a, [u8]>;

/// Folds the case of a name, as `records::fold_case` does. A walk asks about every file, so ASCII
/// has a fast path that seldom allocates.
pub(crate) fn folded(name: &[u8]) -> Cow<'_, [u8]> {
    if !name.is_ascii() {
        Cow::Owned(fold_case(OsStr::from_bytes(name)).into_vec())
    } else if name.iter().any(u8::is_ascii_uppercase) {
        Cow::Owned(name.to_ascii_lowercase())
    } else {
        Cow::Borrowed(name)
    }
}

pub(crate) fn folded_name(name: &OsStr) -> OsString {
    OsString::from_vec(folded(name.as_bytes()).into_owned())
}

pub(crate) fn folded_path(path: &Path) -> PathBuf {
    folded_name(path.as_os_str()).into()
}

/// Whether `name` opens the file called `lower_case` on a disk that ignores case, as a Mac's does.
/// For ASCII it never allocates.
pub(crate) fn is_named(name: &[u8], lower_case: &str) -> bool {
    if name.is_ascii() {
        name.eq_ignore_ascii_case(lower_case.as_bytes())
    } else {
        fold_case(OsStr::from_bytes(name)) == lower_case
    }
}

pub(super) fn names_of(path: &Path) -> Vec<Name<'_>> {
    path.iter().map(|name| folded(name.as_bytes())).collect()
}

/// One pattern of a list, split into its names.
#[derive(Debug)]
pub(super) struct ListPattern {
    /// Those before `**`, or all of them.
    first: Vec<NamePattern>,
    /// Those after `**`, if the pattern has that.
    last: Option<Vec<NamePattern>>,
}

#[derive(Debug)]
enum NamePattern {
    Literal(&'static str),
    Wildcard { whole: &'static str, start: &'static str, end: &'static str },
}

impl ListPattern {
    pub(super) fn all_in(list: &'static str) -> Vec<Self> {
        list.split_whitespace().map(Self::new).collect()
    }

    pub(super) fn new(text: &'static str) -> Self {
        let split = |text: &'static str| {
            text.split('/').filter(|name| !name.is_empty()).map(NamePattern::new).collect()
        };
        match text.split_once("**") {
            Some((first, last)) => Self { first: split(first), last: Some(split(last)) },
            None => Self { first: split(text), last: None },
        }
    }

    /// How many names it has before any `**`.
    pub(super) fn depth(&self) -> usize {
        self.first.len()
    }

    pub(super) fn starts_with(&self, name: &[u8]) -> bool {
        self.first.first().is_some_and(|pattern| pattern.fits(name))
    }

    /// Whether it agrees with `names` for as far as both go.
    pub(super) fn agrees_with(&self, names: &[Name<'_>]) -> bool {
        self.first.iter().zip(names).all(|(pattern, name)| pattern.fits(name))
    }

    /// Whether it matches `names`, or a directory above them.
    pub(super) fn covers(&self, names: &[Name<'_>]) -> bool {
        names.len() >= self.depth() && self.agrees_with(names)
    }

    /// Whether it matches all of `names`.
    pub(super) fn matches(&self, names: &[Name<'_>]) -> bool {
        let Some(last) = &self.last else {
            return names.len() == self.depth() && self.agrees_with(names);
        };
        let mut from_the_end = last.iter().rev().zip(names.iter().rev());
        names.len() >= self.depth() + last.len()
            && self.agrees_with(names)
            && from_the_end.all(|(pattern, name)| pattern.fits(name))
    }

    /// Whether it matches the last few of `names`.
    pub(super) fn matches_end_of(&self, names: &[Name<'_>]) -> bool {
        (0..names.len()).any(|start| names.get(start..).is_some_and(|end| self.matches(end)))
    }
}

impl NamePattern {
    fn new(text: &'static str) -> Self {
        match (text.split_once('*'), text.rsplit_once('*')) {
            (Some((start, _)), Some((_, end))) => Self::Wildcard { whole: text, start, end },
            _ => Self::Literal(text),
        }
    }

    fn fits(&self, name: &[u8]) -> bool {
        match self {
            Self::Literal(text) => name == text.as_bytes(),
            // Nearly every name fails at one end, and that is quicker to see.
            Self::Wildcard { whole, start, end } => {
                name.starts_with(start.as_bytes())
                    && name.ends_with(end.as_bytes())
                    && wildcard_matches(whole, name)
            }
        }
    }
}
