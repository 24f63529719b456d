//! The `/tmp` that tools share with each other, and with an agent if there is one.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use confine::Policy;
use records::Refusal;
use rustix::io::Errno;
use store::{AppDirs, Claim, PrivateDir, real_path};

use super::Tools;

/// The `/tmp` of tools that have no agent. It is removed when this is dropped.
#[derive(Debug)]
pub(crate) struct SharedTmp {
    _claim: Claim,
}

impl Tools {
    /// Gives the tools a `/tmp` of their own. Call it once their policies are otherwise whole.
    pub(crate) fn add_tmp(&mut self, places: &AppDirs) -> Result<Option<SharedTmp>, Refusal> {
        if self.by_name.is_empty() {
            return Ok(None);
        }
        let all = PrivateDir::create(&places.data)?.create_child("tmp")?;
        // One level down, so that no sandbox can lock or close the claimed directory itself.
        let claimed = all.claim(&store::random_name()?, |holder| holder.create_child("tmp"))?;
        let (claim, tmp) =
            claimed.ok_or(Errno::EXIST).map_err(Refusal::io("create the session's /tmp"))?;
        self.share(&tmp, BTreeSet::new())?;
        Ok(Some(SharedTmp { _claim: claim }))
    }

    /// Shows the empty directory `tmp` at `/tmp`, to the agent and to each tool. Call it once their
    /// policies are otherwise whole.
    pub(crate) fn share_tmp(
        &mut self,
        tmp: &PrivateDir,
        agent: &mut Policy,
    ) -> Result<(), Refusal> {
        let has_mounts = agent.chosen_backend().has_mounts();
        if self.by_name.is_empty() {
            if has_mounts {
                agent.substitute("/tmp", tmp.path());
            } else {
                // Without mounts, a shared directory gets a short path, which sockets need.
                agent.share("/tmp", tmp.path(), true, BTreeSet::<OsString>::new());
            }
            return Ok(());
        }

        let reserved = self.share(tmp, agent.places().flat_map(names_in_tmp).collect())?;
        if has_mounts {
            // Each reserved directory would be covered by an empty one in memory, and the agent's
            // writes there lost: those beside a project that lies under /tmp, for one. So the agent
            // gets the directory on disk. In every tool's sandbox it stays covered.
            let taken: BTreeSet<_> = agent.places().map(real_path).collect();
            for name in &reserved {
                let path = real_path(Path::new("/tmp")).join(name);
                let is_directory = path.symlink_metadata().is_ok_and(|found| found.is_dir());
                if is_directory && !taken.contains(&path) {
                    agent.substitute(path, tmp.path().join(name));
                }
            }
        }
        agent.share("/tmp", tmp.path(), true, reserved);
        Ok(())
    }

    /// Whether a tool that holds a secret may write the session's `/tmp`.
    pub(crate) fn can_write_a_secret_to_tmp(&self) -> bool {
        self.by_name.values().any(|tool| tool.writes_tmp && !tool.secrets.is_empty())
    }

    /// Shows `tmp` at `/tmp` to each tool. Returns the names that are reserved in it: those given,
    /// and those on the way to a tool's own grants.
    fn share(
        &mut self,
        tmp: &PrivateDir,
        mut reserved: BTreeSet<OsString>,
    ) -> Result<BTreeSet<OsString>, Refusal> {
        for tool in self.by_name.values() {
            reserved.extend(tool.policy.places().flat_map(names_in_tmp));
        }
        for name in &reserved {
            if Path::new("/tmp").join(name).is_file() {
                tmp.write_new(name, b"")?;
            } else {
                tmp.create_child(name)?;
            }
        }
        for tool in self.by_name.values_mut() {
            tool.policy.share("/tmp", tmp.path(), tool.writes_tmp, &reserved);
        }
        Ok(reserved)
    }
}

/// The names directly in the host's `/tmp` that lie on the way to `path`.
fn names_in_tmp(path: &Path) -> Vec<OsString> {
    let Ok(place) = confine::resolve(path) else { return Vec::new() };
    let way = place.links.iter().map(|link| &link.at).chain([&place.real]);
    way.filter_map(|path| Some(path.strip_prefix("/tmp").ok()?.iter().next()?.to_owned())).collect()
}
