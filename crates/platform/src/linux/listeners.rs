//! Which TCP ports are listened on, and by whom.

use std::collections::BTreeMap;
use std::fs;

use rustix::process::Pid;

use super::process::children_of;
use crate::types::ListeningPorts;

/// How `/proc/net/tcp` writes the state of a socket that listens.
const LISTENING: &str = "0A";

/// Looks at the ports of this process's network, and of the descendants of `ancestor`. What cannot
/// be read counts as not listening.
pub fn listening_ports(ancestor: Option<u32>) -> Option<ListeningPorts> {
    let mut in_own_network = listeners_seen_by("self");
    let mut ports = ListeningPorts::default();
    let ancestor = ancestor.and_then(|pid| Pid::from_raw(pid.try_into().ok()?));
    let mut by_network = BTreeMap::new();
    let mut pending = ancestor.map(children_of).unwrap_or_default();
    while let Some(process) = pending.pop() {
        pending.extend(children_of(process));
        let process = process.as_raw_pid().to_string();
        let Ok(descriptors) = fs::read_dir(format!("/proc/{process}/fd")) else { continue };
        let Ok(network) = fs::read_link(format!("/proc/{process}/ns/net")) else { continue };
        let in_their_network =
            by_network.entry(network).or_insert_with(|| listeners_seen_by(&process));
        for target in descriptors.flatten().filter_map(|entry| entry.path().read_link().ok()) {
            let name = target.to_string_lossy();
            ports.of_descendants.extend(in_their_network.get(&*name));
            in_own_network.remove(&*name);
        }
    }
    ports.of_others = in_own_network.into_values().collect();
    Some(ports)
}

/// The port of each listener in a process's network, by the name that a link to it has.
fn listeners_seen_by(process: &str) -> BTreeMap<String, u16> {
    let mut listeners = BTreeMap::new();
    for table in ["tcp", "tcp6"] {
        let text = fs::read_to_string(format!("/proc/{process}/net/{table}")).unwrap_or_default();
        for line in text.lines() {
            let columns: Vec<_> = line.split_whitespace().collect();
            if let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = columns[..]
                && let Some(Ok(port)) =
                    local.rsplit(':').next().map(|it| u16::from_str_radix(it, 16))
            {
                listeners.insert(format!("socket:[{inode}]"), port);
            }
        }
    }
    listeners
}
