//! Which remotes and branches the user follows. It does no I/O.
//!
//! The agent's `git remote add` and `git push -u` reach the host's config too. They are on record,
//! so that a remote or a branch of the agent's own choosing vouches for nothing.

use std::collections::BTreeSet;

use git_repo::{Config, Key};
use serde::{Deserialize, Serialize};

/// What a `git pull` would fetch.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Upstream {
    pub(crate) url: String,
    /// The full name of the remote's branch. With none, this stands for the remote itself.
    pub(crate) branch: Option<String>,
}

impl Upstream {
    /// What `git pull` would fetch on `branch`. One that tracks nothing is taken to follow
    /// `origin`.
    pub(crate) fn of(config: &Config, branch: Option<&str>) -> Option<Self> {
        let setting = |name| config.last("branch", Some(branch?), name);
        let tracked = setting("remote").filter(|remote| *remote != ".");
        let url = url_of(config, tracked.unwrap_or("origin"))?;
        let branch = tracked.and(setting("merge")).filter(|name| git_repo::is_ref_name(name));
        Some(Self { url, branch: branch.map(str::to_owned) })
    }

    /// Each remote in `config`, and each branch of theirs that is tracked.
    pub(crate) fn all_in(config: &Config) -> BTreeSet<Self> {
        let mut all = BTreeSet::new();
        for remote in config.remotes() {
            all.extend(url_of(config, &remote).map(|url| Self { url, branch: None }));
        }
        for key in config.keys().filter(|key| key.section == "branch" && key.name == "merge") {
            all.extend(Self::of(config, key.subsection.as_deref()));
        }
        all
    }

    /// The remote's branch that the remote-tracking ref `REMOTE/BRANCH` follows.
    pub(crate) fn behind(config: &Config, name: &str) -> Option<Self> {
        let (remote, branch) = name.split_once('/')?;
        Some(Self { url: url_of(config, remote)?, branch: Some(format!("refs/heads/{branch}")) })
    }

    /// Whether this is among `others`, or its remote is.
    pub(crate) fn is_covered_by(&self, others: &BTreeSet<Self>) -> bool {
        others.contains(self) || others.contains(&Self { url: self.url.clone(), branch: None })
    }

    /// Whether this is what a line of `FETCH_HEAD` names, where git shortens the URL.
    pub(crate) fn is_source_of(&self, fetched: &Self) -> bool {
        self.branch == fetched.branch && shortened(&self.url) == shortened(&fetched.url)
    }
}

fn url_of(config: &Config, remote: &str) -> Option<String> {
    let url = config.values(&Key::new("remote", Some(remote), "url")).first()?;
    Some(git_repo::without_account(url))
}

fn shortened(url: &str) -> &str {
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    let after_user = after_scheme.split_once('@').map_or(after_scheme, |(_, rest)| rest);
    after_user.trim_end_matches('/').trim_end_matches(".git")
}
