//! Decides which of the agent's changes to its private config reach the host's. It does no I/O.

use std::collections::BTreeSet;

use git_repo::{Changes, Config, Key, edit_config, rename_remote};

use super::rules::{PathChecks, is_everyday, is_remote_name};
use super::visible::{visible_values, without_credentials};

/// What becomes of each change that the agent made to its private config.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct CopyBack {
    renamed: Vec<RemoteRename>,
    /// The changes to make on the host, after the renames.
    pub(crate) accepted: Changes,
    /// The rest. They stay private.
    pub(crate) held: Changes,
}

/// A remote that the agent has renamed. Its hidden credentials move with it.
#[derive(Debug, PartialEq, Eq)]
struct RemoteRename {
    old_name: String,
    new_name: String,
}

/// The three versions of one config.
pub(crate) struct Versions {
    /// What the agent's copy would hold if it had changed nothing.
    pub(crate) started: Config,
    /// What the agent's copy holds.
    pub(crate) now: Config,
    /// What the host's file holds.
    pub(crate) host: Config,
}

impl CopyBack {
    /// Sorts the agent's changes. A key that the user has changed on the host meanwhile keeps the
    /// user's value.
    pub(crate) fn plan(versions: &Versions, path_checks: &dyn PathChecks) -> Self {
        let Versions { started, now, host } = versions;
        let mut plan = Self::default();
        let mut started = started.clone();
        let mut host = host.clone();

        // A remote that is gone has been renamed if a new one has its URL, and otherwise removed.
        for old_name in removed_remotes(&started, now, &host) {
            let url = |config: &Config, remote: &str| config.values(&url_key(remote)).to_vec();
            let mut added = &now.remotes() - &(&host.remotes() | &started.remotes());
            added.retain(|name| is_remote_name(name) && url(now, name) == url(&started, &old_name));
            if let Some(new_name) = added.pop_first() {
                started = with_remote_renamed(&started, &old_name, &new_name);
                host = with_remote_renamed(&host, &old_name, &new_name);
                plan.renamed.push(RemoteRename { old_name, new_name });
            } else {
                // The agent never saw the keys with credentials, and they go too.
                for key in host.keys().filter(|key| is_of_remote(key, &old_name)) {
                    plan.accepted.insert(key.clone(), Vec::new());
                }
            }
        }

        // Every other key is accepted only if its values are on the allowlist.
        let remotes = safe_remotes(now, &host, path_checks);
        for (key, values) in started.changes_to(now) {
            let on_host = visible_values(&key, host.values(&key));
            // `git init` tests the file system on the config, and is misled by the link to the
            // copy.
            let is_misjudged = key.parts() == ("core", None, "filemode") && values == ["false"];
            if plan.accepted.contains_key(&key) || on_host == values || is_misjudged {
                continue;
            }
            let is_allowed = |value: &String| is_everyday(&key, value, &remotes, path_checks);
            // Taking a setting away is allowed if making it would have been.
            let judged = if values.is_empty() { host.values(&key) } else { &values };
            let redirects = key.name == "url" && !values.is_empty() && !on_host.is_empty();
            let drops_url = key.section == "remote" && key.name == "url" && values.is_empty();
            let is_untouched_on_host = host.values(&key) == started.values(&key);
            let drops_submodule = key.section == "submodule" && values.is_empty();
            let is_harmless = judged.iter().all(is_allowed) || drops_submodule;
            if is_untouched_on_host && is_harmless && !redirects && !drops_url {
                plan.accepted.insert(key, values);
            } else {
                plan.held.insert(key, values);
            }
        }

        plan.hold_merge_with_its_remote(now);
        plan
    }

    pub(crate) fn changes_the_host(&self) -> bool {
        !(self.renamed.is_empty() && self.accepted.is_empty())
    }

    /// The host's file with the accepted changes made.
    pub(crate) fn apply_to(&self, host: &[u8]) -> Option<Vec<u8>> {
        let mut bytes = host.to_vec();
        for RemoteRename { old_name, new_name } in &self.renamed {
            bytes = rename_remote(&bytes, old_name, new_name)?;
        }
        edit_config(&bytes, &self.accepted)
    }

    /// Holds back a branch's `merge` if its `remote` is held back, since one means nothing without
    /// the other.
    fn hold_merge_with_its_remote(&mut self, now: &Config) {
        let is_tracking = |key: &&Key| key.section == "branch" && key.name == "remote";
        let held: Vec<Key> = self.held.keys().filter(is_tracking).cloned().collect();
        for remote in held {
            let merge = Key { name: "merge".into(), ..remote };
            if self.accepted.remove(&merge).is_some() {
                self.held.insert(merge.clone(), now.values(&merge).to_vec());
            }
        }
    }
}

/// The remotes that the agent has wholly removed, and that the user has not changed meanwhile.
fn removed_remotes(started: &Config, now: &Config, host: &Config) -> Vec<String> {
    let changed_on_host = without_credentials(host).changes_to(started);
    let mut removed = Vec::new();
    for name in &started.remotes() & &host.remotes() {
        // Git would take a name that is no remote's for a path.
        let names_remote = |(key, value): (&Key, &str)| {
            ["remote", "pushremote", "pushdefault", "partialclone"].contains(&&*key.name)
                && value == name
        };
        let is_gone =
            !now.keys().any(|key| is_of_remote(key, &name)) && !now.entries().any(names_remote);
        if is_gone && !changed_on_host.keys().any(|key| is_of_remote(key, &name)) {
            removed.push(name);
        }
    }
    removed
}

/// The host's remotes, and the new ones whose URLs it will take.
fn safe_remotes(now: &Config, host: &Config, path_checks: &dyn PathChecks) -> BTreeSet<String> {
    let mut remotes = host.remotes();
    for name in now.remotes() {
        let key = url_key(&name);
        if now.values(&key).iter().all(|url| is_everyday(&key, url, &remotes, path_checks)) {
            remotes.insert(name);
        }
    }
    remotes
}

fn with_remote_renamed(config: &Config, old_name: &str, new_name: &str) -> Config {
    let mut renamed = Config::default();
    for (key, value) in config.entries() {
        let mut key = key.clone();
        if is_of_remote(&key, old_name) {
            key.subsection = Some(new_name.to_owned());
        }
        renamed.add(key, value.to_owned());
    }
    renamed
}

fn is_of_remote(key: &Key, name: &str) -> bool {
    key.section == "remote" && key.subsection.as_deref() == Some(name)
}

fn url_key(remote: &str) -> Key {
    Key::new("remote", Some(remote), "url")
}
