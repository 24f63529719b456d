//! One walk for all patterns. It lists each directory once, and follows no link.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::DirEntry;
use std::path::{Path, PathBuf};

use config_layers::{PathPattern, PatternScope, PatternSet, is_foreign_directory};
use records::Refusal;

/// Leaves room under the kernel's limit for one more name.
const MAX_PATH: usize = 4096 - 2 * 256;

/// What a rule does to the paths that it matches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Hide,
    Protect,
}

#[derive(Clone, Copy)]
pub(super) struct Rule<'a> {
    pub(super) pattern: &'a PathPattern,
    pub(super) effect: Effect,
}

pub(super) struct Match {
    pub(super) path: PathBuf,
    pub(super) effect: Effect,
    /// The index of the rule. It is `None` for a directory that could not be searched.
    pub(super) rule: Option<usize>,
}

/// How far to search beneath a directory.
#[derive(Clone, Copy, Default)]
pub(super) struct Depth {
    levels: usize,
    /// Whether to search on past `levels`, in everything but git's directories and installed packages.
    own_files: bool,
}

impl Depth {
    pub(super) const OWN_FILES: Self = Self { levels: 0, own_files: true };

    pub(super) fn levels(levels: usize) -> Self {
        Self { levels, own_files: false }
    }

    fn is_zero(self) -> bool {
        self.levels == 0 && !self.own_files
    }

    fn widen(&mut self, other: Self) {
        self.levels = self.levels.max(other.levels);
        self.own_files |= other.own_files;
    }

    /// What is left in the subdirectory `name`.
    fn within(self, name: &OsStr) -> Self {
        Self {
            levels: self.levels.saturating_sub(1),
            own_files: self.own_files && !is_foreign_directory(name),
        }
    }
}

/// How far to search for each effect.
#[derive(Clone, Copy, Default)]
struct Search {
    hide: Depth,
    protect: Depth,
}

impl Search {
    fn depth(&mut self, effect: Effect) -> &mut Depth {
        match effect {
            Effect::Hide => &mut self.hide,
            Effect::Protect => &mut self.protect,
        }
    }
}

/// The directories to search.
#[derive(Default)]
pub(super) struct Walk {
    /// Parents sort first, so a walk takes over each start that it passes.
    starts: BTreeMap<PathBuf, Search>,
}

impl Walk {
    pub(super) fn add(&mut self, directory: &Path, effect: Effect, depth: Depth) {
        self.starts.entry(directory.to_owned()).or_default().depth(effect).widen(depth);
    }

    /// A directory that cannot be searched to its end counts as a match: the agent may have closed
    /// it to keep what is in it from being found.
    pub(super) fn run(mut self, rules: &[Rule<'_>]) -> Result<Vec<Match>, Refusal> {
        let mut searched: Vec<(usize, Rule<'_>)> = rules.iter().copied().enumerate().collect();
        searched.retain(|(_, rule)| {
            rule.pattern.max_depth() > 0 || rule.pattern.scope() != PatternScope::AsWritten
        });
        let patterns = PatternSet::new(searched.iter().map(|(_, rule)| rule.pattern).collect())?;
        let mut matches = Vec::new();
        let mut pending = Vec::new();
        while let Some((directory, mut search)) = pending.pop().or_else(|| self.starts.pop_first())
        {
            if let Some(more) = self.starts.remove(&directory) {
                search.hide.widen(more.hide);
                search.protect.widen(more.protect);
            }
            let Some(entries) = list(&directory) else {
                if directory.is_dir() {
                    let effect = if search.hide.is_zero() { Effect::Protect } else { Effect::Hide };
                    matches.push(Match { path: directory, effect, rule: None });
                }
                continue;
            };
            for entry in entries {
                let name = entry.file_name();
                let mut below = Search {
                    hide: search.hide.within(&name),
                    protect: search.protect.within(&name),
                };
                for index in patterns.matching(&directory, &name) {
                    let Some(&(rule, Rule { effect, .. })) = searched.get(index) else { continue };
                    if !search.depth(effect).is_zero() {
                        matches.push(Match { path: entry.path(), effect, rule: Some(rule) });
                        // A match covers all that is beneath it.
                        *below.depth(effect) = Depth::default();
                    }
                }
                let goes_on = !(below.hide.is_zero() && below.protect.is_zero());
                if goes_on && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    pending.push((entry.path(), below));
                }
            }
        }
        Ok(matches)
    }
}

/// The entries of a directory. It is `None` for one that is too deep, or cannot be read whole.
fn list(directory: &Path) -> Option<Vec<DirEntry>> {
    if directory.as_os_str().len() > MAX_PATH {
        return None;
    }
    directory.read_dir().and_then(Iterator::collect).ok()
}
