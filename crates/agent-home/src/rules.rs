//! An agent's files of rules that allow and forbid commands, without the secrets that they may quote.
//!
//! "Always allow" saves a whole command, token and all. So a rule that allows is copied only if it is
//! plain. A rule that forbids is copied, or else the launch is refused.

use std::collections::BTreeSet;
use std::path::PathBuf;

use config_layers::{Profile, RuleFiles};
use records::{Refusal, is_made_of_words, is_plain_command, may_quote_secret};

use crate::host::HostHome;
use crate::notices::{lost_guard, profile_line};

/// One file of rules, as the sandbox gets it.
#[derive(Debug)]
pub(crate) struct RuleFile {
    /// Its usual place in the home.
    pub(crate) path: PathBuf,
    pub(crate) text: String,
    /// Which of the profile's kinds of rules it has.
    pub(crate) kind: usize,
}

/// Reads the user's files of rules. It adds to `notices` what it leaves out.
pub(crate) fn read_all(
    host: &HostHome,
    profile: &Profile,
    notices: &mut BTreeSet<String>,
) -> Result<Vec<RuleFile>, Refusal> {
    let mut files = Vec::new();
    for (kind, format) in profile.rules.iter().enumerate() {
        for path in host.find(&format.path) {
            let shown = format!("~/{}", path.display());
            if profile.skip.contains(&shown) {
                continue;
            }
            let Some(whole) = host.read_text(&host.locate(&path)) else {
                let remedy = "Make it an ordinary file that you can read.";
                return Err(lost_guard(format!("{shown} cannot be read"), remedy, profile, &shown));
            };
            let bring = profile_line(profile, "bring", &shown);
            let mut text = String::new();
            for rule in split(&whole, format) {
                if profile.bring.contains(&shown) || is_safe(rule, format) {
                    text += rule;
                } else if forbids(rule, format) {
                    let cause = format!("a prohibition in {shown} may quote a secret");
                    let remedy = format!("Shorten it. Or, to hand the file to the agent, {bring}.");
                    return Err(lost_guard(cause, &remedy, profile, &shown));
                } else {
                    notices.insert(format!(
                        "some rules in {shown} that allow a command may quote a secret, and stay \
                         outside. To hand the file to the agent as it is, {bring}."
                    ));
                }
            }
            files.push(RuleFile { path, text, kind });
        }
    }
    Ok(files)
}

/// The rules that the agent has saved in its copy, `in_home`, since `seeded` was put there. Only
/// plain ones that allow are kept.
pub(crate) fn added_inside(in_home: &str, seeded: &str, format: &RuleFiles) -> String {
    let known: BTreeSet<&str> = split(seeded, format).into_iter().map(str::trim).collect();
    let mut added = String::new();
    for rule in split(in_home, format).into_iter().map(str::trim) {
        let is_grant = rule.starts_with(&format.starts) && !forbids(rule, format);
        if is_grant && !known.contains(rule) && is_safe(rule, format) {
            added += &format!("\n{rule}\n");
        }
    }
    added
}

/// `text`, cut before the first line of each rule.
fn split<'a>(text: &'a str, format: &RuleFiles) -> Vec<&'a str> {
    let mut rules = Vec::new();
    let mut rest = text;
    let boundary = format!("\n{}", format.starts);
    while let Some(position) = rest.find(&boundary) {
        let (rule, after) = rest.split_at(position + 1);
        rules.push(rule);
        rest = after;
    }
    rules.push(rest);
    rules
}

fn forbids(rule: &str, format: &RuleFiles) -> bool {
    // What comes before the first rule may define some, in a way that is not understood here.
    !rule.starts_with(&format.starts)
        || quoted_in(rule).iter().any(|text| format.forbids.iter().any(|word| word == text))
}

fn is_safe(rule: &str, format: &RuleFiles) -> bool {
    let mut quoted = quoted_in(rule);
    if forbids(rule, format) {
        return !may_quote_secret(&quoted.join(" "));
    }
    quoted.retain(|text| !format.keywords.iter().any(|keyword| keyword == text));
    let is_tool = |text: &&str| text.contains('_') && is_made_of_words(text);
    let words: Vec<&str> = quoted.into_iter().skip_while(is_tool).collect();
    is_plain_command(&words.join(" "))
}

/// The strings in a rule, outside its comments and the prose with which it explains itself.
fn quoted_in(rule: &str) -> Vec<&str> {
    let mut quoted = Vec::new();
    let mut rest = rule;
    while let Some(start) = rest.find(['"', '\'', '#']) {
        let (before, from_mark) = rest.split_at(start);
        let (mark, inside) = from_mark.split_at(1);
        let end = if mark == "#" { "\n" } else { mark };
        let mut ends = inside.match_indices(end).map(|(position, _)| position);
        let is_escaped =
            |position: &usize| inside.get(..*position).is_some_and(|it| it.ends_with('\\'));
        let (text, after) =
            inside.split_at(ends.find(|it| !is_escaped(it)).unwrap_or(inside.len()));
        let key = before.trim_end_matches([' ', '=']);
        let is_prose = mark == "#" || key.ends_with("justification") || key.ends_with("Message");
        if !is_prose || may_quote_secret(text) {
            quoted.push(text);
        }
        rest = after.get(1..).unwrap_or_default();
    }
    quoted
}
