//! Refuses patterns in the syntax of a shell, Windows or a regular expression, which would match nothing.

use crate::paths::PathFault;

/// A mistake, and what to write instead.
type Mistake = (&'static str, String);

pub(super) fn check(spelled: &str) -> Result<(), PathFault> {
    let mistake = negation(spelled)
        .or_else(|| other_syntax(spelled))
        .or_else(|| variable(spelled))
        .or_else(|| braces(spelled))
        .or_else(|| several_in_one(spelled))
        .or_else(|| double_star(spelled));
    match mistake {
        Some((problem, remedy)) => Err(PathFault(format!("{spelled:?} {problem}"), remedy)),
        None => Ok(()),
    }
}

fn negation(spelled: &str) -> Option<Mistake> {
    let remedy = "Name only what the rule is to cover. `reveal` and `unwatch` make exceptions to the defaults.";
    spelled.starts_with('!').then(|| ("starts with `!`, and no rule can be negated", remedy.into()))
}

fn other_syntax(spelled: &str) -> Option<Mistake> {
    if spelled.contains(char::is_control) {
        let remedy = "Give each path as a string of its own, with `/` between directories.";
        return Some(("has a control character", remedy.into()));
    }
    let is_regex = spelled.starts_with('^') || (spelled.contains("\\.") && spelled.ends_with('$'));
    if is_regex || spelled.contains('|') || spelled.contains("[:") {
        let remedy = "Write a glob, such as \"*.{pem,key}\" or \"key[0-9]\".";
        return Some(("is not a glob", remedy.into()));
    }
    if spelled.starts_with(['"', '\'']) && spelled.ends_with(['"', '\'']) {
        return Some((
            "is quoted twice",
            format!("Write {:?}.", spelled.trim_matches(['"', '\''])),
        ));
    }
    let mut after_backslashes = spelled.split('\\').skip(1);
    if after_backslashes.any(|rest| !rest.starts_with(['[', ']', '{', '}'])) {
        let unescaped = spelled.replace("\\ ", " ").replace("\\#", "#").replace("\\!", "[?!]");
        let remedy = format!("Write {:?}.", unescaped.replace('\\', "/"));
        return Some(("has a backslash, which is neither a separator nor an escape", remedy));
    }
    None
}

/// `./` keeps a path as it is, for the file that really has such a name.
fn variable(spelled: &str) -> Option<Mistake> {
    let is_variable = |part: &str| {
        let after_dollar = part.strip_prefix('$').unwrap_or_default();
        after_dollar.starts_with(|letter: char| letter.is_ascii_uppercase() || letter == '{')
            || (part.len() > 2 && part.starts_with('%') && part.ends_with('%'))
            || matches!(part, "{sandbox_root}" | "{tool_state}")
    };
    if spelled.starts_with("./") || !spelled.split('/').any(is_variable) {
        return None;
    }
    let remedy =
        "Start it with `~/` for your home, or `./` for the project. `[$]` is a dollar sign.";
    Some(("has a variable, which is not expanded", remedy.into()))
}

fn braces(spelled: &str) -> Option<Mistake> {
    for after_brace in spelled.split('{').skip(1) {
        let Some((group, _)) = after_brace.split_once('}') else { continue };
        let is_range = group.split_once("..").is_some_and(|(from, to)| {
            [from, to].iter().all(|end| !end.is_empty() && end.chars().all(char::is_alphanumeric))
        });
        if is_range {
            return Some(("has a range in braces", "Use brackets, as in \"key[1-3]\".".into()));
        }
        if !group.contains(',') {
            continue;
        }
        if group.split(',').any(|choice| choice.trim() != choice) {
            let choices: Vec<&str> = group.split(',').map(str::trim).collect();
            let remedy = format!("Write {:?}.", spelled.replace(group, &choices.join(",")));
            return Some(("has a space beside a choice in braces", remedy));
        }
        let is_unusable = |choice: &str| {
            choice.starts_with('~') || choice.split('/').any(|part| matches!(part, "" | "." | ".."))
        };
        if group.split(',').any(is_unusable) {
            let whole = format!("{{{group}}}");
            let each: Vec<String> =
                group.split(',').take(4).map(|it| spelled.replace(&whole, it)).collect();
            let remedy = format!("Give each choice as a string of its own: {each:?}.");
            return Some(("has a choice in braces that is empty, or is a path of its own", remedy));
        }
    }
    None
}

fn several_in_one(spelled: &str) -> Option<Mistake> {
    if spelled.starts_with("./") {
        return None;
    }
    let text = spelled.split(['{', '[']).next().unwrap_or_default();
    let starts_another = [" .", " ~/", " /", " #", ",.", ",*", ",~/", ",/"];
    // `.env *.pem` is two patterns, and `Screenshot *.png` is one.
    let has_second_glob =
        text.split_once(" *").is_some_and(|(first, _)| first.contains(['.', '*']));
    let has_comma = text.contains(',') && !spelled.starts_with(['/', '~']);
    let is_list =
        has_second_glob || has_comma || starts_another.iter().any(|mark| text.contains(mark));
    let remedy = "Give each path as a string of its own. In a name, write `[ ]` for the space or `[,]` for the comma.";
    is_list.then(|| ("looks like several paths, or a comment, in one string", remedy.into()))
}

/// Without a slash the pattern holds at any depth anyway.
fn double_star(spelled: &str) -> Option<Mistake> {
    let (directory, name) = spelled.rsplit_once('/')?;
    let ending = name.strip_prefix("**").filter(|ending| !ending.is_empty())?;
    let remedy = format!("Write \"{directory}/**/*{ending}\".");
    Some(("has a `**` within a name, where it does not cross directories", remedy))
}
