//! Shows changes to the user. Every line is escaped.

use std::collections::BTreeSet;

use records::escape;
use store::Contents;
use trust_ledger::{DiffSide, unified_diff};

use super::group::{ReviewGroup, ReviewItem};
use crate::check::findings::ChangeLocation;
use crate::report::{group_of, name_in};
use crate::state::quarantine::ChangeKind;
use crate::tools::{HOOKS, tool_directory};

/// A small terminal, less the lines for a prompt and for what to do next.
const SCREEN_ROWS: usize = 21;
const SCREEN_COLUMNS: usize = 80;
/// The most directories that a group's name lists.
const MAX_NAMED_PLACES: usize = 4;
/// The most git settings that a summary shows.
const MAX_SETTINGS_IN_SUMMARY: usize = 4;
/// A diff starts with a line for the old version and one for the new.
const DIFF_HEADER_LINES: usize = 2;

/// The groups on one screen, if their headings fit on one. The shortest diffs are shown whole.
pub fn overview(groups: &[ReviewGroup]) -> Vec<String> {
    let mut shown: Vec<Vec<String>> = groups.iter().map(ReviewGroup::summary).collect();
    let mut detailed: Vec<(usize, Vec<String>)> =
        groups.iter().map(ReviewGroup::short_diffs).enumerate().collect();
    detailed.sort_by_key(|(_, lines)| rows(lines));
    let mut used: usize = shown.iter().map(|lines| rows(lines)).sum();
    for (index, lines) in detailed {
        let Some(summary) = shown.get_mut(index) else { continue };
        let with_it = used - rows(summary) + rows(&lines);
        if with_it <= SCREEN_ROWS {
            used = with_it;
            *summary = lines;
        }
    }
    shown.concat()
}

impl ReviewGroup {
    /// Its file, or its directory and the number of its files.
    pub fn name(&self) -> String {
        let files: BTreeSet<_> = self.items.iter().map(|item| &*item.record.path.0).collect();
        let places: BTreeSet<_> = files.iter().map(|file| group_of(&self.root, file)).collect();
        if files.len() == 1
            && let Some(file) = files.first()
        {
            return name_in(&self.root, file);
        }
        let places: Vec<String> =
            places.iter().take(MAX_NAMED_PLACES).map(|place| name_in(&self.root, place)).collect();
        format!("{} ({} files)", places.join(", "), files.len())
    }

    /// Each change with its reason and its whole diff.
    pub fn diffs(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for item in &self.items {
            let name = name_in(&self.root, &item.record.path.0);
            lines.push(escape(&format!("{name}: {}{}", item.record.reason, item.state())));
            lines.extend(item.diff(&name));
        }
        lines
    }

    /// Whether [`diffs`](Self::diffs) fit on a screen.
    pub fn is_short(&self) -> bool {
        self.items.len() <= SCREEN_ROWS && rows(&self.diffs()) <= SCREEN_ROWS
    }

    /// A heading, the names of the files, and any git settings, which are short and matter most.
    fn summary(&self) -> Vec<String> {
        let mut lines = vec![self.heading()];
        if self.items.len() > 1 {
            let names: Vec<String> =
                self.items.iter().take(SCREEN_COLUMNS).map(|item| self.short_name(item)).collect();
            lines.push(cut(&format!("  {}", names.join(", "))));
        }
        let settings = self.items.iter().filter(|item| item.record.kind == ChangeKind::GitSettings);
        lines.extend(
            settings
                .flat_map(ReviewItem::changed_lines)
                .take(MAX_SETTINGS_IN_SUMMARY)
                .map(|line| cut(&line)),
        );
        lines
    }

    /// A heading, and the lines that change in each file.
    fn short_diffs(&self) -> Vec<String> {
        let mut lines = vec![self.heading()];
        // More would not fit in any case.
        for item in self.items.iter().take(SCREEN_ROWS) {
            if self.items.len() > 1 {
                lines.push(format!("  {}", self.short_name(item)));
            }
            lines.extend(item.changed_lines());
        }
        lines
    }

    fn heading(&self) -> String {
        let Some(first) = self.items.first() else { return self.name() };
        let has_one_reason =
            self.items.iter().all(|item| item.record.reason == first.record.reason);
        let reason = match &self.place {
            _ if has_one_reason => &first.record.reason,
            Some(place) => place.file_name().and_then(tool_directory).unwrap_or(HOOKS),
            None => "git's hooks and settings",
        };
        escape(&format!("{}: {reason}{}", self.name(), first.state()))
    }

    fn short_name(&self, item: &ReviewItem) -> String {
        let path = &item.record.path.0;
        let group = group_of(&self.root, path);
        name_in(if group == path { &self.root } else { group }, path)
    }
}

impl ReviewItem {
    fn state(&self) -> &'static str {
        match (&self.live_in, self.record.kind) {
            (Some(ChangeLocation::Host | ChangeLocation::TrackedConfig), _) => {
                " (live on the host)"
            }
            (None, ChangeKind::File) => "",
            (Some(_) | None, _) => " (in use inside)",
        }
    }

    /// The file before and after the change.
    fn sides(&self) -> (Option<Contents>, Option<Contents>) {
        let record = &self.record;
        match (record.kind, &self.live_in) {
            // Keeping it would replace what is there now. One that cannot be read is a conflict
            // then.
            (ChangeKind::File | ChangeKind::Hook, None) => {
                (crate::files::read_if_possible(&record.path.0), record.contents.clone())
            }
            _ => (record.earlier.clone(), record.contents.clone()),
        }
    }

    fn diff(&self, name: &str) -> Vec<String> {
        let (old, new) = self.sides();
        let describe = |contents: &Contents| {
            if contents.is_link() {
                "a link".into()
            } else {
                format!("mode {:o}", contents.mode & 0o777)
            }
        };
        let was = old.as_ref().map_or("absent".into(), describe);
        let state = if self.live_in.is_some() { "changed" } else { "set aside" };
        let is = new.as_ref().map_or("deleted".into(), |new| format!("{state}, {}", describe(new)));
        let old_side = DiffSide { label: &was, bytes: old.as_ref().map(|old| &*old.bytes) };
        let new_side = DiffSide { label: &is, bytes: new.as_ref().map(|new| &*new.bytes) };
        let lines = unified_diff(name, old_side, new_side);
        if lines.is_empty() {
            return vec![format!("  (the same bytes; {was} before, and {is})")];
        }
        lines
    }

    /// The lines of the diff that are added or removed.
    fn changed_lines(&self) -> Vec<String> {
        let mut lines = self.diff("it");
        if lines.len() >= DIFF_HEADER_LINES {
            lines.drain(..DIFF_HEADER_LINES);
            lines.retain(|line| line.starts_with(['+', '-']));
        }
        if self.record.contents.as_ref().is_some_and(Contents::is_link) {
            lines.push("  (a link)".into());
        }
        lines
    }
}

fn rows(lines: &[String]) -> usize {
    lines.iter().map(|line| line.chars().count().div_ceil(SCREEN_COLUMNS).max(1)).sum()
}

fn cut(line: &str) -> String {
    if line.chars().count() <= SCREEN_COLUMNS {
        return line.to_owned();
    }
    line.chars().take(SCREEN_COLUMNS - 3).chain("...".chars()).collect()
}
