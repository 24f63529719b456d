//! Checks that a crate's files use each other in one direction only.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use super::modules::Imports;

const BROKER: &str = "crates/broker/src";

/// The top-level modules of `broker`. Each may use only those before it.
const BROKER_ORDER: &[&str] = &[
    "briefing",
    "secrets",
    "events",
    "policy",
    "requests",
    "guard",
    "history",
    "egress",
    "workloads",
    "steering",
    "control",
    "session",
    "commands",
];

/// The broken rules of the crate whose root file is `root`.
pub(super) fn problems(root: &Path, imports: &Imports) -> Vec<String> {
    let mut problems = Vec::new();
    for file in imports.keys() {
        // A cycle is reported once, from its first file.
        if let Some(cycle) = shortest_cycle(file, imports)
            && cycle.iter().all(|other| *other >= file.as_path())
        {
            let names: Vec<_> = cycle.iter().map(|file| file.display().to_string()).collect();
            problems.push(format!("import cycle: {} -> {}", names.join(" -> "), file.display()));
        }
    }
    if root.starts_with(BROKER) {
        problems.extend(broker_problems(root, imports));
    }
    problems
}

/// The files on the shortest way from `start` back to itself, beginning with `start`.
fn shortest_cycle<'a>(start: &'a Path, imports: &'a Imports) -> Option<Vec<&'a Path>> {
    let mut reached_from: BTreeMap<&Path, &Path> = BTreeMap::new();
    let mut pending = VecDeque::from([start]);
    while let Some(file) = pending.pop_front() {
        for used in imports.get(file).into_iter().flatten().map(PathBuf::as_path) {
            if used == start {
                let back = std::iter::successors(Some(file), |it| reached_from.get(it).copied());
                let mut cycle: Vec<_> = back.collect();
                cycle.reverse();
                return Some(cycle);
            }
            if !reached_from.contains_key(used) {
                reached_from.insert(used, file);
                pending.push_back(used);
            }
        }
    }
    None
}

fn broker_problems(root: &Path, imports: &Imports) -> Vec<String> {
    let mut problems = Vec::new();
    for (file, used_files) in imports {
        if file == root {
            continue;
        }
        let Some(rank) = broker_rank(file) else {
            problems.push(format!("{}: add its module to BROKER_ORDER in xtask", file.display()));
            continue;
        };
        for used in used_files {
            if broker_rank(used) > Some(rank) {
                let used = used.display();
                problems.push(format!("{}: uses {used}, of a later module", file.display()));
            }
        }
    }
    problems
}

/// The position in [`BROKER_ORDER`] of the module that has `file`.
fn broker_rank(file: &Path) -> Option<usize> {
    let module = Path::new(file.strip_prefix(BROKER).ok()?.iter().next()?).file_stem()?;
    BROKER_ORDER.iter().position(|name| module == *name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(directory: &str, uses: &[(&str, &str)]) -> Vec<String> {
        let directory = Path::new(directory);
        let mut imports = Imports::new();
        for (file, used) in uses {
            imports.entry(directory.join(file)).or_default().insert(directory.join(used));
        }
        problems(&directory.join("lib.rs"), &imports)
    }

    #[test]
    fn a_cycle_is_reported_once() {
        assert!(check("x", &[("a", "b"), ("b", "c"), ("a", "c")]).is_empty());
        assert_eq!(
            check("x", &[("a", "b"), ("b", "c"), ("c", "a")]),
            ["import cycle: x/a -> x/b -> x/c -> x/a"]
        );
    }

    #[test]
    fn brokers_modules_use_only_earlier_ones() {
        assert!(check(BROKER, &[("session/mod.rs", "egress/mod.rs")]).is_empty());
        assert_eq!(check(BROKER, &[("egress/mod.rs", "session/mod.rs")]).len(), 1);
        assert_eq!(check(BROKER, &[("unlisted.rs", "egress/mod.rs")]).len(), 1);
    }
}
