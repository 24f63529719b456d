//! Fills in the variables and files that an agent's setting refers to, as the agent would. Pure.

use config_layers::Expansion;

/// What a setting refers to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reference<'a> {
    Variable(&'a str),
    File(&'a str),
}

/// One reference at the start of a text.
struct Parsed<'a> {
    reference: Reference<'a>,
    /// What stands for a variable that is not set.
    default: Option<&'a str>,
    /// The text after it.
    rest: &'a str,
}

/// `text`, with each reference in one of the `kinds` replaced by what `look_up` gives for it. One for
/// which that gives nothing stays as it is.
pub(crate) fn expand(
    text: &str,
    kinds: &[Expansion],
    mut look_up: impl FnMut(Reference<'_>) -> Option<String>,
) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    loop {
        if let Some(parsed) = parse(rest, kinds)
            && let Some(value) = look_up(parsed.reference).or(parsed.default.map(String::from))
        {
            expanded += &value;
            rest = parsed.rest;
            continue;
        }
        let mut characters = rest.chars();
        let Some(literal) = characters.next() else { return expanded };
        expanded.push(literal);
        rest = characters.as_str();
    }
}

/// The variable that `text` names, if it is nothing else but perhaps `Bearer` before that.
pub(crate) fn sole_variable<'a>(text: &'a str, kinds: &[Expansion]) -> Option<&'a str> {
    match parse(text.trim_start_matches("Bearer "), kinds)? {
        Parsed { reference: Reference::Variable(name), default: None, rest: "" } => Some(name),
        _ => None,
    }
}

/// The shell command whose output `text` stands for, if it is one.
pub(crate) fn command_in<'a>(text: &'a str, kinds: &[Expansion]) -> Option<&'a str> {
    if kinds.contains(&Expansion::Command) { text.strip_prefix('!') } else { None }
}

fn parse<'a>(text: &'a str, kinds: &[Expansion]) -> Option<Parsed<'a>> {
    kinds.iter().find_map(|kind| parse_as(text, *kind))
}

fn parse_as(text: &str, kind: Expansion) -> Option<Parsed<'_>> {
    let mut default = None;
    let (name, rest) = match kind {
        Expansion::Braces => {
            let (inner, rest) = text.strip_prefix("${")?.split_once('}')?;
            default = inner.split_once(":-").map(|(_, default)| default);
            (inner.split(":-").next()?, rest)
        }
        Expansion::Dollar => {
            let after = text.strip_prefix('$')?;
            after.split_at(after.find(|c| !is_in_name(c)).unwrap_or(after.len()))
        }
        Expansion::Env => text.strip_prefix("{env:")?.split_once('}')?,
        Expansion::File => {
            let (path, rest) = text.strip_prefix("{file:")?.split_once('}')?;
            return Some(Parsed { reference: Reference::File(path), default, rest });
        }
        Expansion::Command => return None,
    };
    if !is_variable_name(name) {
        return None;
    }
    Some(Parsed { reference: Reference::Variable(name), default, rest })
}

pub(crate) fn is_variable_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_in_name)
}

fn is_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

#[test]
fn only_the_agents_own_kinds_are_expanded() {
    let look_up = |reference: Reference<'_>| match reference {
        Reference::Variable("A") => Some("1".to_owned()),
        Reference::File("f") => Some("2".to_owned()),
        _ => None,
    };
    let text = "${A}/$A/${B:-d}/${B}/{env:A}/{file:f}/$";
    assert_eq!(expand(text, &[Expansion::Braces], look_up), "1/$A/d/${B}/{env:A}/{file:f}/$");
    let others = [Expansion::Dollar, Expansion::Env, Expansion::File];
    assert_eq!(expand(text, &others, look_up), "${A}/1/${B:-d}/${B}/1/2/$");
}
