//! An agent's permission rules, without the secrets that they may quote. Pure.
//!
//! "Always allow" saves a whole command, token and all. So a rule is copied only if it is plain,
//! which means that no part of it could be a secret. Any other rule that allows is left out, and any
//! other that forbids is widened to the part that is plain.

use std::collections::BTreeSet;

use records::{Host, has_obvious_secret, is_made_of_words, is_plain_text, plain_start_of_command};
use serde_json::Value;

use crate::document::split_pair;

/// Tools whose rules hold a pattern for a command.
const SHELLS: &[&str] = &["Bash", "PowerShell", "bash", "shell"];
/// Tools whose rules hold the start of a command.
const PREFIX_SHELLS: &[&str] = &["ShellTool", "run_shell_command"];
/// Tools whose rules hold a pattern for files.
const FILE_TOOLS: &[&str] = &[
    "edit",
    "external_directory",
    "glob",
    "grep",
    "list",
    "ls",
    "multiedit",
    "notebookedit",
    "read",
    "write",
];
/// Tools whose rules hold the name of a subagent, a skill or a command.
const NAMING_TOOLS: &[&str] = &["agent", "skill", "slashcommand", "subagent", "task"];

/// What has become of the rules that are not plain.
#[derive(Debug, Default)]
pub(crate) struct RuleChanges {
    pub(crate) has_dropped_a_rule: bool,
    /// The wider rules that have replaced prohibitions.
    pub(crate) widened: BTreeSet<String>,
}

/// The plain ones of a list of rules such as `Bash(npm test)`.
pub(crate) fn grants(list: &[Value], changes: &mut RuleChanges) -> Value {
    let is_plain =
        |rule: &&Value| rule.as_str().is_some_and(|text| widen(text).as_deref() == Some(text));
    let kept: Vec<Value> = list.iter().filter(is_plain).cloned().collect();
    changes.has_dropped_a_rule |= kept.len() < list.len();
    Value::Array(kept)
}

/// A list of such rules that forbids at least what `list` does.
pub(crate) fn prohibitions(list: &[Value], changes: &mut RuleChanges) -> Value {
    let mut seen = BTreeSet::new();
    let mut kept = Vec::new();
    for rule in list {
        // A rule that names no tool has no effect in the agent either, so it is safe to drop.
        let Some(wider) = rule.as_str().and_then(widen) else {
            changes.has_dropped_a_rule = true;
            continue;
        };
        if rule.as_str() != Some(&wider) {
            changes.widened.insert(wider.clone());
        }
        if seen.insert(wider.clone()) {
            kept.push(Value::String(wider));
        }
    }
    Value::Array(kept)
}

/// opencode's rules: an action, or for each tool an action or a table of patterns and actions.
pub(crate) fn table(rules: &Value, changes: &mut RuleChanges) -> Value {
    if let Some(action) = action_of(rules) {
        return action.into();
    }
    if let Some(rows) = rules.as_array().filter(|rows| rows.iter().all(Value::is_object)) {
        return rule_rows(rows, changes);
    }
    let mut kept = Vec::new();
    for (tool, value) in pairs_of(rules) {
        if !is_tool_name(tool) {
            changes.has_dropped_a_rule = true;
            continue;
        }
        let value = match action_of(value) {
            Some(action) => action.into(),
            None => patterns(tool, value, changes),
        };
        kept.push(Value::Array(vec![tool.into(), value]));
    }
    Value::Array(kept)
}

/// The rules of opencode 2, each with a tool, a pattern and an effect. The last that matches counts.
fn rule_rows(rows: &[Value], changes: &mut RuleChanges) -> Value {
    let mut kept: Vec<Value> = Vec::new();
    for row in rows {
        let field = |key| row.get(key).and_then(Value::as_str).unwrap_or("*");
        let written_tool = field("action");
        let written_pattern = field("resource");
        let effect = row.get("effect").and_then(action_of).unwrap_or("deny");

        let tool = if is_tool_name(written_tool) { written_tool } else { "*" };
        let pattern = widen_pattern(tool, written_pattern).unwrap_or_else(|| "*".into());
        let mut earlier_denials = Vec::new();
        if pattern != written_pattern || tool != written_tool {
            if effect == "allow" {
                changes.has_dropped_a_rule = true;
                continue;
            }
            changes.widened.insert(format!("{tool}({pattern})"));
            // A wider question must not take the place of an earlier denial, so those move after it.
            if effect == "ask" {
                let is_denial =
                    |row: &mut Value| row.get("effect").is_some_and(|effect| effect == "deny");
                earlier_denials = kept.extract_if(.., is_denial).collect();
            }
        }
        kept.push(serde_json::json!({ "action": tool, "resource": pattern, "effect": effect }));
        kept.append(&mut earlier_denials);
    }
    Value::Array(kept)
}

/// One tool's patterns. The last that matches counts.
fn patterns(tool: &str, rules: &Value, changes: &mut RuleChanges) -> Value {
    let mut kept: Vec<(String, &str)> = Vec::new();
    for (pattern, action) in pairs_of(rules) {
        // The agent would refuse an action that it does not know.
        let action = action_of(action).unwrap_or("deny");
        let wider = widen_pattern(tool, pattern).unwrap_or_else(|| "*".into());
        let mut denials = Vec::new();
        if wider != pattern {
            if action == "allow" {
                changes.has_dropped_a_rule = true;
                continue;
            }
            changes.widened.insert(format!("{tool}({wider})"));
            // A wider question must not take the place of an earlier denial.
            if action == "ask" {
                denials = kept.extract_if(.., |(_, earlier)| *earlier == "deny").collect();
            }
        }
        for (pattern, action) in [(wider, action)].into_iter().chain(denials) {
            kept.retain(|(earlier, _)| *earlier != pattern);
            kept.push((pattern, action));
        }
    }
    kept.into_iter().map(|(pattern, action)| Value::from(vec![pattern, action.into()])).collect()
}

fn action_of(value: &Value) -> Option<&'static str> {
    ["allow", "ask", "deny"].into_iter().find(|action| value == action)
}

/// The entries of a table, which [`document`](crate::document) has as pairs if their order counts.
fn pairs_of(table: &Value) -> Vec<(&str, &Value)> {
    match table {
        Value::Object(table) => table.iter().map(|(key, value)| (&**key, value)).collect(),
        Value::Array(pairs) => pairs.iter().filter_map(split_pair).collect(),
        _ => Vec::new(),
    }
}

/// `rule` itself if it is plain, or else a plain one that matches all that it does.
fn widen(rule: &str) -> Option<String> {
    let Some((tool, rest)) = rule.split_once('(') else {
        return if is_tool_name(rule.trim()) { Some(rule.to_owned()) } else { None };
    };
    let tool = tool.trim();
    if !is_tool_name(tool) {
        return None;
    }
    let pattern = rest.trim_end().strip_suffix(')').unwrap_or(rest);
    match widen_pattern(tool, pattern) {
        Some(wider) if wider == pattern => Some(rule.to_owned()),
        Some(wider) => Some(format!("{tool}({wider})")),
        None => Some(tool.to_owned()),
    }
}

/// Like [`widen`], for what a rule says of one tool. `None` is every use of the tool.
fn widen_pattern(tool: &str, pattern: &str) -> Option<String> {
    if SHELLS.contains(&tool) || PREFIX_SHELLS.contains(&tool) {
        return widen_command(tool, pattern);
    }
    let tool = tool.to_ascii_lowercase();
    if FILE_TOOLS.contains(&&*tool) {
        return widen_path(pattern);
    }
    let is_name = NAMING_TOOLS.contains(&&*tool) && is_made_of_words(pattern);
    let is_domain = pattern
        .strip_prefix("domain:")
        .is_some_and(|domain| Host::from_authority(domain.replace('*', "any").as_bytes()).is_ok());
    if is_name || is_domain || is_plain_text(pattern) { Some(pattern.to_owned()) } else { None }
}

/// Cuts a command's pattern back to its plain start, followed by a wildcard.
fn widen_command(tool: &str, pattern: &str) -> Option<String> {
    let start = plain_start_of_command(pattern);
    if start == pattern.trim() {
        return Some(pattern.to_owned());
    }
    // A quotation that is cut in two would read as a mistake.
    let start = start.split(" \"").next().unwrap_or_default();
    let start = start.split(" '").next().unwrap_or_default();
    let start = start.trim_end_matches(['*', ':', ' ']);
    if !start.is_empty() {
        let wildcard = if PREFIX_SHELLS.contains(&tool) { "" } else { " *" };
        // If a wildcard followed at once, as in `git push*`, a space would make the rule narrower.
        let had_wildcard = pattern.trim().get(start.len()..)?.starts_with(['*', ':']);
        let wildcard = if had_wildcard { wildcard.trim() } else { wildcard };
        return Some(format!("{start}{wildcard}"));
    }

    // A command that starts with `NAME=value` can keep the variable's name.
    let (variable, _) = pattern.trim().split_once('=')?;
    let is_variable = variable.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    if is_variable && SHELLS.contains(&tool) { Some(format!("{variable}=*")) } else { None }
}

/// Cuts a pattern for files back to the directory above the first part that looks like a secret.
fn widen_path(pattern: &str) -> Option<String> {
    if !has_obvious_secret(pattern) {
        return Some(pattern.to_owned());
    }
    let plain: Vec<&str> =
        pattern.split('/').take_while(|part| !has_obvious_secret(part)).collect();
    let directory = plain.join("/");
    if plain.is_empty() || directory == pattern {
        return None;
    }
    Some(format!("{directory}/**"))
}

fn is_tool_name(name: &str) -> bool {
    let is_identifier = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.*".contains(c));
    !name.is_empty() && is_identifier && !has_obvious_secret(name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_widened_rule_matches_all_that_it_did() {
        for (rule, wider) in [
            ("Bash(curl -H \"X-Auth: abc123\" https://a.test)", "Bash(curl -H *)"),
            ("Bash(mysql -phunter2:*)", "Bash(mysql *)"),
            ("Bash(git push* sesame)", "Bash(git push*)"),
            ("Bash(PGPASSWORD=sesame psql)", "Bash(PGPASSWORD=*)"),
            ("Bash(*sesame*)", "Bash"),
            ("run_shell_command(mysql -phunter2)", "run_shell_command(mysql)"),
            ("Read(~/keys/ghp_0123456789abcdef)", "Read(~/keys/**)"),
            ("WebFetch(https://a.test/?t=sesame)", "WebFetch"),
        ] {
            assert_eq!(widen(rule).unwrap(), wider);
        }
    }

    #[test]
    fn a_widened_question_does_not_undo_a_denial() {
        let rules =
            json!([["git push *", "deny"], ["git -c sesame fetch", "ask"], ["x sesame", "allow"]]);
        let kept = patterns("bash", &rules, &mut RuleChanges::default());
        assert_eq!(kept, json!([["git -c *", "ask"], ["git push *", "deny"]]));
    }
}
