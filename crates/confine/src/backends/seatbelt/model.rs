//! A model of how Seatbelt reads a profile, for tests that run with no Mac.
//!
//! Apple documents none of this. The model follows what other projects have measured, and where they
//! disagree it fails the test, so that no profile relies on either reading.

use std::iter::Peekable;
use std::path::Path;
use std::str::Chars;

/// Operations that stay allowed under `(deny default)`, until a rule names them. For `file-clone`
/// and `file-link` that is assumed.
const OPEN_BY_DEFAULT: [&str; 6] =
    ["process-info*", "nvram*", "iokit-get-properties", "system-fcntl", "file-clone", "file-link"];

/// What an operation is done to.
#[derive(Debug, Clone, Copy)]
pub(super) enum Object<'a> {
    File(&'a Path),
    Directory(&'a Path),
    /// `self`, `same-sandbox` or `others`.
    Process(&'a str),
    Sysctl(&'a str),
    Fcntl(u32),
    Other,
}

/// One S-expression of a profile.
#[derive(Debug)]
enum Term {
    Word(String),
    Text(String),
    List(Vec<Term>),
}

pub(super) fn allows_on_file(profile: &str, operation: &str, path: &Path) -> bool {
    allows(profile, operation, Object::File(path))
}

/// Whether `profile` allows `operation` on `object`.
pub(super) fn allows(profile: &str, operation: &str, object: Object<'_>) -> bool {
    // The verdict of the last rule that matches, and of the last that does so without a wildcard.
    let mut last = None;
    let mut last_by_name = None;
    for rule in parse(&mut profile.chars().peekable()) {
        let Term::List(terms) = rule else { panic!("{rule:?} is not a rule") };
        let words: Vec<_> = terms.iter().map_while(word).collect();
        let (action, operations) = words.split_first().unwrap();
        if !operations.iter().any(|listed| includes(listed, operation)) {
            continue;
        }
        let filters = &terms[words.len()..];
        if filters.is_empty() || filters.iter().any(|filter| matches(filter, object)) {
            last = Some(*action == "allow");
            if operations.contains(&operation) {
                last_by_name = last;
            }
        }
    }
    assert!(
        last_by_name.is_none() || last_by_name == last,
        "{operation} on {object:?} depends on whether a name outranks a wildcard"
    );
    assert!(profile.contains("(deny default)"));
    last.unwrap_or_else(|| OPEN_BY_DEFAULT.iter().any(|open| includes(open, operation)))
}

/// Whether an operation that a rule lists, which may end in `*`, includes `operation`.
fn includes(listed: &str, operation: &str) -> bool {
    match listed.strip_suffix('*') {
        Some(family) => operation.starts_with(family),
        None => listed == operation,
    }
}

fn matches(filter: &Term, object: Object<'_>) -> bool {
    let Term::List(terms) = filter else { panic!("{filter:?} is not a filter") };
    let arguments = &terms[1..];
    let any_argument = |fits: &dyn Fn(&str) -> bool| {
        arguments
            .iter()
            .any(|term| matches!(term, Term::Word(value) | Term::Text(value) if fits(value)))
    };
    match (word(&terms[0]).unwrap(), object) {
        ("require-all", _) => arguments.iter().all(|filter| matches(filter, object)),
        ("require-not", _) => !matches(&arguments[0], object),
        ("subpath", Object::File(path) | Object::Directory(path)) => {
            any_argument(&|value| path.starts_with(value))
        }
        ("literal", Object::File(path) | Object::Directory(path)) => {
            any_argument(&|value| path == Path::new(value))
        }
        ("vnode-type", Object::File(_)) => any_argument(&|value| value == "REGULAR-FILE"),
        ("vnode-type", Object::Directory(_)) => any_argument(&|value| value == "DIRECTORY"),
        ("target", Object::Process(target)) => any_argument(&|value| value == target),
        ("sysctl-name", Object::Sysctl(name)) => any_argument(&|value| value == name),
        ("sysctl-name-prefix", Object::Sysctl(name)) => {
            any_argument(&|value| name.starts_with(value))
        }
        ("fcntl-command", Object::Fcntl(command)) => {
            any_argument(&|value| value == command.to_string())
        }
        // Only the rule for terminals has a regular expression.
        ("regex", Object::File(path) | Object::Directory(path)) if !path.starts_with("/dev") => {
            false
        }
        (name, _) => panic!("the model cannot apply {name} to {object:?}"),
    }
}

fn word(term: &Term) -> Option<&str> {
    if let Term::Word(word) = term { Some(word) } else { None }
}

/// Parses terms up to the end of the list, or of the text.
fn parse(characters: &mut Peekable<Chars<'_>>) -> Vec<Term> {
    let mut terms = Vec::new();
    while let Some(first) = characters.next() {
        match first {
            ')' => break,
            '(' => terms.push(Term::List(parse(characters))),
            // A comment runs to the end of its line.
            ';' => while characters.next_if(|c| *c != '\n').is_some() {},
            '"' => {
                let next = || match characters.next().unwrap() {
                    '"' => None,
                    '\\' => characters.next(),
                    other => Some(other),
                };
                terms.push(Term::Text(std::iter::from_fn(next).collect()));
            }
            ' ' | '\n' | '#' => {}
            _ => {
                let rest = std::iter::from_fn(|| characters.next_if(|c| !" \n()".contains(*c)));
                terms.push(Term::Word([first].into_iter().chain(rest).collect()));
            }
        }
    }
    terms
}
