//! Decides whether a tool's `allow_args` and `deny_args` let it take some arguments. It does no I/O.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use records::wildcard_matches;

/// Whether arguments are allowed, and if not, why.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict<'a> {
    Allowed,
    DeniedBy(&'a str),
    Unlisted,
}

/// Deny beats allow, and an empty `allow` allows all that is not denied.
pub(super) fn verdict<'a>(allow: &[String], deny: &'a [String], args: &[OsString]) -> Verdict<'a> {
    let args: Vec<&[u8]> = args.iter().map(|arg| arg.as_bytes()).collect();
    match deny.iter().find(|rule| denies(rule, &args)) {
        Some(rule) => Verdict::DeniedBy(rule),
        None if allow.is_empty() => Verdict::Allowed,
        None if allow.iter().any(|rule| allows(rule, &args)) => Verdict::Allowed,
        None => Verdict::Unlisted,
    }
}

/// Whether one of `rules` matches, if each is read as widely as a deny rule is.
pub(super) fn matches_any(rules: &[String], args: &[OsString]) -> bool {
    matches!(verdict(&[], rules, args), Verdict::DeniedBy(_))
}

/// Whether `args` match the rule word by word. A last `*` matches all that remain.
fn allows(rule: &str, args: &[&[u8]]) -> bool {
    let mut words: Vec<&str> = rule.split_whitespace().collect();
    let takes_the_rest = words.pop_if(|word| *word == "*").is_some();
    let has_right_count =
        if takes_the_rest { args.len() >= words.len() } else { args.len() == words.len() };
    has_right_count && words.iter().zip(args).all(|(word, arg)| wildcard_matches(word, arg))
}

/// Whether `args` start with the rule's words. `--key=value` is the same as `--key value`, and
/// `-Xvalue` as `-X value`.
fn denies(rule: &str, args: &[&[u8]]) -> bool {
    let mut words: Vec<&str> = rule.split_whitespace().collect();
    words.pop_if(|word| matches!(*word, "*" | "**" | "..."));
    let flags = with_flags_apart(&words);
    let flags: Vec<&str> = flags.iter().map(String::as_str).collect();
    if [&words, &flags, &with_values_apart(&words)].iter().any(|words| has_words(args, words)) {
        return true;
    }
    let mut split_args = Vec::new();
    for arg in args {
        let pieces = if arg.starts_with(b"-") { 2 } else { 1 };
        split_args.extend(arg.splitn(pieces, |byte| *byte == b'='));
    }
    let mut split_words = Vec::new();
    for word in &words {
        let pieces = if word.starts_with('-') { 2 } else { 1 };
        split_words.extend(word.splitn(pieces, '='));
    }
    has_words(&split_args, &split_words)
}

/// The words, with `-r` and `-f` in place of `-rf`. A longer word is more likely one option.
fn with_flags_apart(words: &[&str]) -> Vec<String> {
    let mut apart = Vec::new();
    for &word in words {
        let letters = word.strip_prefix('-').unwrap_or_default();
        if matches!(letters.len(), 2 | 3) && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
        {
            apart.extend(letters.chars().map(|letter| format!("-{letter}")));
        } else {
            apart.push(word.to_owned());
        }
    }
    apart
}

/// The words, with `-X` and `DELETE` in place of `-XDELETE`.
fn with_values_apart<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let mut apart = Vec::new();
    for &word in words {
        match word.split_at_checked(2) {
            // `-f*` also stands for `-f` alone, and for `-force`.
            Some((option, value)) if is_short_option(option) && !matches!(value, "" | "*") => {
                apart.extend([option, value]);
            }
            _ => apart.push(word),
        }
    }
    apart
}

fn is_short_option(word: &str) -> bool {
    matches!(word.as_bytes(), [b'-', letter] if letter.is_ascii_alphanumeric())
}

/// Whether `args` start with `words`, where each option, with the word after it, may stand anywhere.
fn has_words(args: &[&[u8]], words: &[&str]) -> bool {
    if starts_with(args, words) {
        return true;
    }
    let mut plain_words = Vec::new();
    let mut words = words.iter().copied().peekable();
    while let Some(word) = words.next() {
        if word.starts_with('-') {
            let mut option = vec![word];
            option.extend(words.next_if(|value| !value.starts_with('-')));
            if !starts_with(args, &option) {
                return false;
            }
        } else {
            plain_words.push(word);
        }
    }
    starts_with(args, &plain_words)
}

/// Whether `args` start with `words`.
///
/// Any option, and the word after it, may be passed over: `--repo x auth` is still `auth`. An
/// option among `words` may come after any arguments: `push origin --force` is `push --force`.
fn starts_with(args: &[&[u8]], words: &[&str]) -> bool {
    /// One way to read the arguments so far.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Reading {
        /// How many of `words` it has matched.
        matched: usize,
        /// Whether it has just passed over an option, whose value may come next.
        is_after_option: bool,
    }

    let mut readings = BTreeSet::from([Reading { matched: 0, is_after_option: false }]);
    for arg in args {
        let is_option = arg.starts_with(b"-");
        let mut next = BTreeSet::new();
        for Reading { matched, is_after_option } in readings {
            let Some(remaining @ [word, ..]) = words.get(matched..) else { return true };
            if fits(word, arg) {
                next.insert(Reading { matched: matched + 1, is_after_option: false });
            }
            for count in matches_in_short_options(arg, remaining) {
                next.insert(Reading { matched: matched + count, is_after_option: true });
            }
            if is_option || is_after_option || may_come_anywhere(word) {
                next.insert(Reading { matched, is_after_option: is_option });
            }
        }
        readings = next;
    }
    readings.iter().any(|reading| reading.matched == words.len())
}

/// Whether a rule's word may match at any position. An option may, and so may a word such as
/// `*token*`, which is written to catch any argument.
fn may_come_anywhere(word: &str) -> bool {
    word.starts_with('-') || (word.starts_with('*') && word != "*")
}

/// Whether an argument matches a rule's word. Case is ignored, since many programs take `delete` for
/// `DELETE`, but not in an option, since `-d` and `-D` differ.
fn fits(word: &str, arg: &[u8]) -> bool {
    if word.starts_with('-') {
        return wildcard_matches(word, arg);
    }
    wildcard_matches(&word.to_ascii_lowercase(), &arg.to_ascii_lowercase())
}

/// Each number of `words` that an argument such as `-uf` or `-iXDELETE` could stand for.
///
/// Only the program knows which of its options take a value, so any letter may be an option, and
/// what follows it may be its value.
fn matches_in_short_options(arg: &[u8], words: &[&str]) -> Vec<usize> {
    let mut counts = Vec::new();
    let Some(options) = arg.strip_prefix(b"-") else { return counts };
    let letters = options.iter().take_while(|byte| byte.is_ascii_alphanumeric());
    for (index, word) in words.iter().enumerate() {
        if !is_short_option(word) {
            break;
        }
        let Some(at) = letters.clone().position(|letter| word.as_bytes().ends_with(&[*letter]))
        else {
            break;
        };
        counts.push(index + 1);
        let value = options.get(at + 1..).unwrap_or_default();
        if !value.is_empty() && words.get(index + 1).is_some_and(|next| fits(next, value)) {
            counts.push(index + 2);
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(allow: &[&str], deny: &[&str], line: &str) -> bool {
        let own = |rules: &[&str]| rules.iter().map(ToString::to_string).collect::<Vec<_>>();
        let args: Vec<_> =
            line.split_whitespace().map(|arg| arg.replace('_', " ").into()).collect();
        verdict(&own(allow), &own(deny), &args) == Verdict::Allowed
    }

    #[test]
    fn an_allow_rule_matches_word_by_word() {
        let rules = ["pr *", "repo view", "api * --method=G*T"];
        for line in ["pr", "pr list --all", "repo view", "api user --method=GET"] {
            assert!(allowed(&rules, &[], line), "{line}");
        }
        for line in
            ["", "prs", "pr_list", "-R x pr", "repo view x", "api --method=GET", "api a --method=G"]
        {
            assert!(!allowed(&rules, &[], line), "{line}");
        }
    }

    #[test]
    fn options_do_not_get_past_a_deny_rule() {
        let rules = ["auth *", "repo delete"];
        for line in ["auth", "auth token", "-v auth token", "--repo x auth", "repo -y delete --yes"]
        {
            assert!(!allowed(&["*"], &rules, line), "{line}");
        }
        for line in ["", "pr list --search auth", "author", "repo view delete", "-a b c auth"] {
            assert!(allowed(&[], &rules, line), "{line}");
        }
    }

    #[test]
    fn more_arguments_do_not_get_past_a_deny_rule() {
        let rules = ["repo delete", "push --force", "--jq", "api --method=DELETE"];
        for line in [
            "repo delete x",
            "push origin main --force",
            "pr list --jq .",
            "pr --jq=.",
            "api user --method DELETE",
        ] {
            assert!(!allowed(&[], &rules, line), "{line}");
        }
        for line in ["repo", "push origin", "pull --force", "pr --json", "api --method GET DELETE"]
        {
            assert!(allowed(&[], &rules, line), "{line}");
        }
    }

    #[test]
    fn short_options_do_not_get_past_a_deny_rule_by_being_run_together() {
        let rules = ["api -X DELETE", "call -XPUT", "push -f", "rm -r -f", "set -f key=*"];
        for line in [
            "api -XDELETE",
            "api user -iXdelete",
            "api -iX DELETE",
            "api -X=DELETE",
            "call -X PUT",
            "call -iXPUT",
            "push origin -uf",
            "push -fu",
            "rm -fr a",
            "set -fkey=1",
        ] {
            assert!(!allowed(&[], &rules, line), "{line}");
        }
        for line in [
            "api -XGET",
            "api -xDELETE",
            "call -X GET",
            "push -uF",
            "push --ff",
            "rm -rv",
            "set -fa=1",
        ] {
            assert!(allowed(&[], &rules, line), "{line}");
        }
    }

    #[test]
    fn the_order_of_options_does_not_matter_to_a_deny_rule() {
        let rules = ["delete pod --all", "api -X DELETE /repos/*", "rm -rf"];
        for line in ["delete --all pod", "api /repos/a -X DELETE", "rm -fr a", "rm -f a -r"] {
            assert!(!allowed(&[], &rules, line), "{line}");
        }
        for line in ["delete pod a", "get --all pod", "api /user -X DELETE", "rm -r a"] {
            assert!(allowed(&[], &rules, line), "{line}");
        }
    }

    #[test]
    fn a_denied_word_that_starts_with_a_star_is_found_anywhere() {
        let rules = ["*token*", "* delete"];
        for line in ["auth token", "auth status --show-token", "repo delete"] {
            assert!(!allowed(&[], &rules, line), "{line}");
        }
        assert!(allowed(&[], &rules, "issue create --title delete"));
    }
}
