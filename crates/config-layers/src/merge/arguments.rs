//! Reads a tool's `allow_args`, `deny_args` and `ask_args`.
//!
//! A rule matches only the arguments that the caller passes, but people often write the program
//! too, or use another tool's syntax. Such a rule would match nothing. So each rule either applies
//! as its author meant it, or is refused.

use records::Refusal;

use super::reader::{LayerReader, items};
use crate::schema::{self, Located};
use crate::values::ArgumentRule;
use crate::{CommandLine, Name};

impl LayerReader<'_> {
    /// The rules of `allow_args`. None is ever read more widely than it is written.
    pub(super) fn allow_args(
        &self,
        tool: &schema::Tool,
        command: &CommandLine,
    ) -> Result<Vec<String>, Refusal> {
        let mut rules = Vec::new();
        for rule in items(&tool.allow_args) {
            rules.push(self.allow_rule(rule, command)?);
        }
        Ok(rules)
    }

    /// Each rule of `deny_args` or `ask_args` as it is written, and then as it may have been meant.
    pub(super) fn wide_rules(
        &self,
        list: &schema::List<ArgumentRule>,
        name: &Name,
        command: &CommandLine,
    ) -> Result<Vec<String>, Refusal> {
        let mut rules = Vec::new();
        for rule in items(list) {
            rules.push(rule.value.to_string());
            rules.extend(other_readings(&self.words(rule)?, name, command));
        }
        Ok(rules)
    }

    fn allow_rule(
        &self,
        rule: &Located<ArgumentRule>,
        command: &CommandLine,
    ) -> Result<String, Refusal> {
        let words = self.words(rule)?;
        let (first, rest) = match words.as_slice() {
            [first, rest @ ..] if is_program(first, command) => (first, rest),
            _ => return Ok(rule.value.to_string()),
        };
        // `deploy deploy *` is the program, and then a subcommand of the same name.
        if rest.first().is_some_and(|second| is_program(second, command)) {
            return Ok(join(rest));
        }

        let arguments = without_fixed_arguments(rest, command).unwrap_or(rest);
        let cause = format!(
            "{:?} starts with the program, and a rule matches only its arguments",
            rule.value.as_str()
        );
        let remedy = format!(
            "Write {:?}. If the first argument really is {first:?}, write that word twice.",
            join(arguments)
        );
        Err(self.invalid(rule, cause, remedy))
    }

    /// Splits a rule into words, and refuses one that is in some other syntax.
    fn words<'a>(&self, rule: &'a Located<ArgumentRule>) -> Result<Vec<&'a str>, Refusal> {
        let text = rule.value.as_str();
        let words: Vec<&str> = text.split_whitespace().collect();
        match words.iter().find_map(|word| find_mistake(word)) {
            Some((problem, remedy)) => {
                Err(self.invalid(rule, format!("{text:?} {problem}"), remedy))
            }
            None => Ok(words),
        }
    }
}

/// What else a deny rule may have meant: the same without what the caller does not pass, which is
/// the tool's name and the words of its `command`.
fn other_readings(words: &[&str], name: &Name, command: &CommandLine) -> Vec<String> {
    let mut readings = vec![words];
    let mut rest = words;
    if let [first, after @ ..] = words
        && (*first == name.as_str() || is_program(first, command))
    {
        rest = after;
        readings.push(rest);
    }
    // A rule that repeats a fixed option is there to keep the caller from giving that option again.
    if rest.first().is_some_and(|word| !word.starts_with('-')) {
        readings.extend(without_fixed_arguments(rest, command));
    }

    let mut rules: Vec<String> = readings.into_iter().map(join).collect();
    // Claude Code's permission rules write `auth:*` for `auth *`.
    let prefixes = rules.iter().filter_map(|rule| rule.strip_suffix(":*"));
    let prefix_rules: Vec<String> = prefixes.map(|prefix| format!("{prefix} *")).collect();
    rules.extend(prefix_rules);
    // The first is the rule as it was written.
    rules.split_off(1)
}

fn is_program(word: &str, command: &CommandLine) -> bool {
    command.words().first().is_some_and(|program| file_name(program) == file_name(word))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What follows the command's own arguments, if `words` starts with them all.
fn without_fixed_arguments<'a>(
    words: &'a [&'a str],
    command: &CommandLine,
) -> Option<&'a [&'a str]> {
    let fixed = command.words().get(1..)?;
    let (start, rest) = words.split_at_checked(fixed.len())?;
    if !fixed.is_empty() && fixed == start { Some(rest) } else { None }
}

/// The rule with these words. With none left, it matches any arguments.
fn join(words: &[&str]) -> String {
    if words.is_empty() { "*".into() } else { words.join(" ") }
}

/// Why no argument would be equal to `word`, and what to write instead.
fn find_mistake(word: &str) -> Option<(&'static str, &'static str)> {
    let one_each = "Write one rule for each, as in [\"auth *\", \"secret *\"].";
    let is_enclosed_in =
        |open, close| word.len() > 2 && word.starts_with(open) && word.ends_with(close);
    let is_json = word.contains('"');
    // A filter such as `.[]|.name` is one real argument.
    let is_plain_words = word.chars().all(|c| c.is_alphanumeric() || "-_*=:|()".contains(c));
    if word.starts_with("Bash(") {
        Some(("is an agent's permission rule", "Give the arguments alone, as in \"auth *\"."))
    } else if word.starts_with(['"', '\'']) {
        Some((
            "has quotes, which no argument keeps",
            "Leave them out. `*` matches a space within an argument.",
        ))
    } else if (word.contains('|') && is_plain_words)
        || word.ends_with(',')
        || (is_enclosed_in('{', '}') && word.contains(',') && !is_json)
    {
        Some(("gives choices, which a rule cannot", one_each))
    } else if word.starts_with('^') {
        Some((
            "is a regular expression",
            "Give plain words, with `*` for any text, as in \"auth *\".",
        ))
    } else if is_enclosed_in('<', '>') {
        Some(("has a placeholder", "Write `*` for any argument."))
    } else {
        None
    }
}
