//! Refuses patterns in the syntax of a shell, Windows or a regular expression, which would match
//! nothing.

use crate::paths::PathError;

/// How many of the choices in braces an error repeats.
const MAX_CHOICES_SHOWN: usize = 4;

/// Refuses a pattern with one of the known mistakes, and says what to write instead.
pub(super) fn check(text: &str) -> Result<(), PathError> {
    check_negation(text)?;
    check_other_syntax(text)?;
    check_variable(text)?;
    check_braces(text)?;
    check_several_in_one(text)?;
    check_double_star(text)
}

fn check_negation(text: &str) -> Result<(), PathError> {
    if text.starts_with('!') {
        let remedy = "Name only what the rule is to cover. \
                      `reveal` and `unwatch` make exceptions to the defaults.";
        return Err(PathError::new(text, "starts with `!`, and no rule can be negated", remedy));
    }
    Ok(())
}

fn check_other_syntax(text: &str) -> Result<(), PathError> {
    if text.contains(char::is_control) {
        let remedy = "Give each path as a string of its own, with `/` between directories.";
        return Err(PathError::new(text, "has a control character", remedy));
    }

    let is_regex = text.starts_with('^') || (text.contains("\\.") && text.ends_with('$'));
    if is_regex || text.contains('|') || text.contains("[:") {
        let remedy = "Write a glob, such as \"*.{pem,key}\" or \"key[0-9]\".";
        return Err(PathError::new(text, "is not a glob", remedy));
    }

    if text.starts_with(['"', '\'']) && text.ends_with(['"', '\'']) {
        let remedy = format!("Write {:?}.", text.trim_matches(['"', '\'']));
        return Err(PathError::new(text, "is quoted twice", remedy));
    }

    let mut after_backslashes = text.split('\\').skip(1);
    if after_backslashes.any(|rest| !rest.starts_with(['[', ']', '{', '}'])) {
        let unescaped = text.replace("\\ ", " ").replace("\\#", "#").replace("\\!", "[?!]");
        let problem = "has a backslash, which is neither a separator nor an escape";
        let remedy = format!("Write {:?}.", unescaped.replace('\\', "/"));
        return Err(PathError::new(text, problem, remedy));
    }
    Ok(())
}

/// Refuses a variable. A leading `./` turns the check off, for a file that really has such a name.
fn check_variable(text: &str) -> Result<(), PathError> {
    let is_variable = |part: &str| {
        let after_dollar = part.strip_prefix('$').unwrap_or_default();
        after_dollar.starts_with(|first: char| first.is_ascii_uppercase() || first == '{')
            || (part.len() > 2 && part.starts_with('%') && part.ends_with('%'))
            || matches!(part, "{sandbox_root}" | "{tool_state}")
    };
    if text.starts_with("./") || !text.split('/').any(is_variable) {
        return Ok(());
    }
    let remedy =
        "Start it with `~/` for your home, or `./` for the project. `[$]` is a dollar sign.";
    Err(PathError::new(text, "has a variable, which is not expanded", remedy))
}

fn check_braces(text: &str) -> Result<(), PathError> {
    for after_brace in text.split('{').skip(1) {
        let Some((group, _)) = after_brace.split_once('}') else { continue };
        if is_range(group) {
            let remedy = "Use brackets, as in \"key[1-3]\".";
            return Err(PathError::new(text, "has a range in braces", remedy));
        }
        if group.contains(',') {
            check_choices(text, group)?;
        }
    }
    Ok(())
}

/// Whether the text between two braces is a shell's range, such as `1..3`.
fn is_range(group: &str) -> bool {
    let is_bound = |bound: &str| !bound.is_empty() && bound.chars().all(char::is_alphanumeric);
    group.split_once("..").is_some_and(|(from, to)| is_bound(from) && is_bound(to))
}

/// Checks the comma-separated choices in `group`, which is what a pair of braces in `text` holds.
fn check_choices(text: &str, group: &str) -> Result<(), PathError> {
    if group.split(',').any(|choice| choice.trim() != choice) {
        let choices: Vec<&str> = group.split(',').map(str::trim).collect();
        let remedy = format!("Write {:?}.", text.replace(group, &choices.join(",")));
        return Err(PathError::new(text, "has a space beside a choice in braces", remedy));
    }

    let is_unusable = |choice: &str| {
        choice.starts_with('~') || choice.split('/').any(|part| matches!(part, "" | "." | ".."))
    };
    if group.split(',').any(is_unusable) {
        let with_braces = format!("{{{group}}}");
        let choices = group.split(',').take(MAX_CHOICES_SHOWN);
        let expanded: Vec<String> =
            choices.map(|choice| text.replace(&with_braces, choice)).collect();
        let problem = "has a choice in braces that is empty, or is a path of its own";
        let remedy = format!("Give each choice as a string of its own: {expanded:?}.");
        return Err(PathError::new(text, problem, remedy));
    }
    Ok(())
}

/// Refuses a list of paths, or a path and a comment. A leading `./` turns the check off.
fn check_several_in_one(text: &str) -> Result<(), PathError> {
    if text.starts_with("./") {
        return Ok(());
    }
    // Commas and spaces have their own meaning in braces and brackets.
    let plain = text.split(['{', '[']).next().unwrap_or_default();
    // `.env *.pem` is two patterns, and `Screenshot *.png` is one.
    let has_second_glob =
        plain.split_once(" *").is_some_and(|(first, _)| first.contains(['.', '*']));
    let has_comma = plain.contains(',') && !text.starts_with(['/', '~']);
    let starts_of_another = [" .", " ~/", " /", " #", ",.", ",*", ",~/", ",/"];
    let has_second_path = starts_of_another.iter().any(|start| plain.contains(start));

    if has_second_glob || has_comma || has_second_path {
        let problem = "looks like several paths, or a comment, in one string";
        let remedy = "Give each path as a string of its own. \
                      In a name, write `[ ]` for the space or `[,]` for the comma.";
        return Err(PathError::new(text, problem, remedy));
    }
    Ok(())
}

/// Refuses `dir/**.pem`. A pattern with no slash is left alone, since it applies at any depth
/// anyway.
fn check_double_star(text: &str) -> Result<(), PathError> {
    if let Some((directory, name)) = text.rsplit_once('/')
        && let Some(ending) = name.strip_prefix("**")
        && !ending.is_empty()
    {
        let problem = "has a `**` within a name, where it does not cross directories";
        let remedy = format!("Write \"{directory}/**/*{ending}\".");
        return Err(PathError::new(text, problem, remedy));
    }
    Ok(())
}
