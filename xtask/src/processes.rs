//! What `/proc` says of the processes that a task has started.
//!
//! A process may exit at any moment, so one that cannot be read counts as gone.

use std::fs;

/// The children of every thread of `process`.
pub(crate) fn children(process: u32) -> Vec<u32> {
    let mut children = Vec::new();
    for thread in threads(process) {
        if let Some(list) = read(process, &format!("task/{thread}/children")) {
            children.extend(list.split_whitespace().filter_map(|id| id.parse::<u32>().ok()));
        }
    }
    children
}

/// `process`, and then all its descendants.
pub(crate) fn tree(process: u32) -> Vec<u32> {
    let mut tree = vec![process];
    for child in children(process) {
        tree.extend(self::tree(child));
    }
    tree
}

pub(crate) fn name(process: u32) -> Option<String> {
    Some(read(process, "comm")?.trim_end().to_owned())
}

pub(crate) fn is_airlock(process: u32) -> bool {
    name(process).is_some_and(|name| name.starts_with("airlock"))
}

/// The number that follows `label` in one of the process's files.
pub(crate) fn field(process: u32, file: &str, label: &str) -> Option<u64> {
    let text = read(process, file)?;
    let value = text.lines().find_map(|line| line.strip_prefix(label))?;
    value.split_whitespace().next()?.parse().ok()
}

/// How often the process's threads have gone to sleep.
pub(crate) fn sleep_count(process: u32) -> u64 {
    let threads = threads(process).into_iter();
    threads.filter_map(|thread| field(thread, "status", "voluntary_ctxt_switches:")).sum()
}

fn threads(process: u32) -> Vec<u32> {
    let Ok(entries) = fs::read_dir(format!("/proc/{process}/task")) else {
        return Vec::new();
    };
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}

fn read(process: u32, file: &str) -> Option<String> {
    fs::read_to_string(format!("/proc/{process}/{file}")).ok()
}
