//! Finds what the built-in lists say of a path.

use std::path::Path;
use std::sync::LazyLock;

use super::lists::{
    INERT, NAMED_BY_GIT, PACKAGES, POINTERS, STRAY_FILES, TOOL_DIRECTORIES, WATCHED,
};
use super::names::{ListPattern, Name, names_of};

/// The name in a tool's directory that holds whole checkouts.
pub(super) const CHECKOUTS: &str = "worktrees";

static LISTS: LazyLock<Lists> = LazyLock::new(Lists::new);

/// Whether a path is watched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interest {
    None,
    /// Something beneath it may be watched. So if it is a link, it is watched itself.
    Ancestor,
    /// It is watched, for this reason.
    Watched(&'static str),
}

/// What the lists say of a path.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Match {
    pub(crate) interest: Interest,
    /// How many of the path's names come before the part that matches.
    pub(crate) start: usize,
}

/// The best match for a path that is relative to the root of its tree.
pub(crate) fn best_match(relative: &Path) -> Option<Match> {
    let names = names_of(relative);
    let mut best = None;
    for start in 0..names.len() {
        let rest = names.get(start..)?;
        if LISTS.is_unsearched(rest) {
            break;
        }
        match LISTS.interest(rest) {
            Interest::None => {}
            interest @ Interest::Ancestor => best = Some(Match { interest, start }),
            interest @ Interest::Watched(_) => return Some(Match { interest, start }),
        }
    }
    best
}

/// Whether a folded name could start a match.
pub(crate) fn may_start_a_match(name: &[u8]) -> bool {
    LISTS.rules_for(name).next().is_some()
}

/// Whether a relative path is in a package, or anywhere else that no tool looks for its files.
pub(crate) fn is_unsearched(relative: &Path) -> bool {
    let names = names_of(relative);
    (0..names.len()).any(|start| names.get(start..).is_some_and(|rest| LISTS.is_unsearched(rest)))
}

/// Whether a file is known to run nothing. `path` starts with the name of its tool's directory.
pub(crate) fn is_inert(path: &Path) -> bool {
    let names = names_of(path);
    LISTS.is_inert(&names) || LISTS.is_stray_file(&names)
}

/// Whether a link in a tool's directory leads to nothing that the tool would run. `path` starts
/// with the name of that directory.
pub(crate) fn is_harmless_link(path: &Path) -> bool {
    LISTS.is_exempt(&names_of(path))
}

/// Why a directory with this folded name matters, if it is a tool's.
pub(super) fn reason_for_directory(name: &[u8]) -> Option<&'static str> {
    LISTS.rules_for(name).find(|rule| rule.scope == RuleScope::Inside).map(|rule| rule.reason)
}

/// The built-in lists, indexed for a walk that asks about every name.
struct Lists {
    /// The rules whose patterns start with a literal byte, by that byte.
    by_first_byte: Vec<Vec<Rule>>,
    /// Those that start with `*`.
    by_ending: Vec<Rule>,
    inert_in_any_tool: Vec<ListPattern>,
    inert_in_one_tool: Vec<ListPattern>,
    stray_files: Vec<ListPattern>,
    unsearched: Vec<ListPattern>,
}

struct Rule {
    pattern: ListPattern,
    scope: RuleScope,
    reason: &'static str,
}

/// What a rule watches, of the path that its pattern matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum RuleScope {
    Itself,
    Inside,
    ItselfAndInside,
}

impl Lists {
    fn new() -> Self {
        let mut lists = Self {
            by_first_byte: (0..=u8::MAX).map(|_| Vec::new()).collect(),
            by_ending: Vec::new(),
            inert_in_any_tool: Vec::new(),
            inert_in_one_tool: Vec::new(),
            stray_files: ListPattern::all_in(STRAY_FILES),
            unsearched: ListPattern::all_in(PACKAGES),
        };
        lists.unsearched.extend(ListPattern::all_in(NAMED_BY_GIT));
        // The first rule that matches gives the reason, so single files come before directories.
        lists.add_rules(WATCHED, RuleScope::ItselfAndInside);
        lists.add_rules(POINTERS, RuleScope::Itself);
        lists.add_rules(TOOL_DIRECTORIES, RuleScope::Inside);
        for text in INERT.split_whitespace() {
            if text.starts_with("*/") {
                lists.inert_in_any_tool.push(ListPattern::new(text));
            } else {
                lists.inert_in_one_tool.push(ListPattern::new(text));
            }
        }
        lists
    }

    fn add_rules(&mut self, list: &[(&'static str, &'static str)], scope: RuleScope) {
        for &(patterns, reason) in list {
            for text in patterns.split_whitespace() {
                let rule = Rule { pattern: ListPattern::new(text), scope, reason };
                let first_byte = text.bytes().next().filter(|byte| *byte != b'*');
                match first_byte.and_then(|byte| self.by_first_byte.get_mut(usize::from(byte))) {
                    Some(rules) => rules.push(rule),
                    None => self.by_ending.push(rule),
                }
            }
        }
    }

    /// The rules whose first name fits `name`.
    fn rules_for(&self, name: &[u8]) -> impl Iterator<Item = &Rule> {
        let alike = name.first().and_then(|byte| self.by_first_byte.get(usize::from(*byte)));
        let candidates = alike.into_iter().flatten().chain(&self.by_ending);
        candidates.filter(move |rule| rule.pattern.starts_with(name))
    }

    /// The interest in a path, by the rules that start at its first name.
    fn interest(&self, names: &[Name<'_>]) -> Interest {
        let Some(first) = names.first() else { return Interest::None };
        let mut interest = Interest::None;
        for rule in self.rules_for(first).filter(|rule| rule.pattern.agrees_with(names)) {
            let depth = rule.pattern.depth();
            let is_reached = match rule.scope {
                RuleScope::Itself => names.len() == depth,
                RuleScope::Inside => names.len() > depth,
                RuleScope::ItselfAndInside => names.len() >= depth,
            };
            if is_reached {
                return self.apply_exemptions(names, rule.reason);
            }
            if names.len() <= depth {
                interest = Interest::Ancestor;
            }
        }
        interest
    }

    fn apply_exemptions(&self, names: &[Name<'_>], reason: &'static str) -> Interest {
        if self.is_exempt(names) {
            Interest::None
        } else if self.is_stray_file(names) {
            // A directory or a link of such a name could still hold a skill.
            Interest::Ancestor
        } else {
            Interest::Watched(reason)
        }
    }

    fn is_exempt(&self, names: &[Name<'_>]) -> bool {
        let [directory, inside @ ..] = names else { return false };
        let is_checkout = inside.first().is_some_and(|name| **name == *CHECKOUTS.as_bytes());
        let is_apart = is_checkout || self.is_unsearched(inside);
        (is_apart && reason_for_directory(directory).is_some()) || self.is_inert(names)
    }

    fn is_inert(&self, names: &[Name<'_>]) -> bool {
        if self.inert_in_any_tool.iter().any(|pattern| pattern.matches(names)) {
            return names.first().is_some_and(|name| reason_for_directory(name).is_some());
        }
        self.inert_in_one_tool.iter().any(|pattern| pattern.matches(names))
    }

    fn is_stray_file(&self, names: &[Name<'_>]) -> bool {
        names
            .last()
            .is_some_and(|name| self.stray_files.iter().any(|pattern| pattern.starts_with(name)))
    }

    fn is_unsearched(&self, names: &[Name<'_>]) -> bool {
        self.unsearched.iter().any(|pattern| pattern.covers(names))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_watched(path: &str) -> bool {
        matches!(best_match(Path::new(path)), Some(Match { interest: Interest::Watched(_), .. }))
    }

    #[test]
    fn a_tools_whole_directory_is_watched_in_any_case() {
        let watched = ".codex/rules/a.rules a/b/.KIRO/new .claude/commands/README.md .claude/rules.md \
            .claude/rules/a.sh .claude/worktrees/a/.envrc .claude/skills/a~/SKILL.md .jj/repo \
            .claude/rules/.claude/commands/a.md mise-tasks/logs/a .\u{212a}iro/a .v\u{17f}code/a \
            .devcontainer/logs/devcontainer.json .git/checkouts/a/.envrc";
        for path in watched.split_whitespace() {
            assert!(is_watched(path), "{path}");
        }
    }

    #[test]
    fn what_runs_nothing_is_not_watched() {
        let unwatched = ".zed/README.md .claude/rules/a/b.md .claude/worktrees/a/src/main.rs .codex \
            .opencode/node_modules/a/.envrc .github/workflows/ci.yml .yarn/cache/a.zip \
            .jj/repo/store/a .git/refs/heads/gradlew .git/modules/.vim/index .crush/crush.db-wal \
            .vscode/.tasks.json.swp package.json";
        for path in unwatched.split_whitespace() {
            assert!(!is_watched(path), "{path}");
        }
    }
}
