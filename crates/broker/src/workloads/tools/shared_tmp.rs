//! The `/tmp` that tools share with each other, and with an agent if there is one.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use confine::Policy;
use records::Refusal;
use store::{AppDirs, ClaimedDir, PrivateDir, real_path};

use super::tool_set::Tools;
use crate::workloads::scratch::claim_scratch_directory;

/// The `/tmp` of tools that have no agent. It is removed when this is dropped.
#[derive(Debug)]
pub(crate) struct SharedTmp {
    _claim: ClaimedDir,
}

impl Tools {
    /// Gives the tools a `/tmp` of their own. Call it once their policies are otherwise whole.
    pub(crate) fn add_tmp(&mut self, app_dirs: &AppDirs) -> Result<Option<SharedTmp>, Refusal> {
        if self.by_name.is_empty() {
            return Ok(None);
        }
        let claim = claim_scratch_directory(app_dirs)?;
        // It is one level down, so that no sandbox can lock the claimed directory or change its mode.
        let tmp = claim.directory().create_child("tmp")?;
        self.share_tmp(&tmp, BTreeSet::new())?;
        Ok(Some(SharedTmp { _claim: claim }))
    }

    /// Shows the empty directory `tmp` at `/tmp`, to the agent and to each tool. Call it once their
    /// policies are otherwise whole.
    pub(crate) fn share_tmp_with_agent(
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

        let reserved = self.share_tmp(tmp, agent.places().flat_map(names_in_tmp).collect())?;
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
    /// and those on the way to a tool's own grants. No sandbox can replace a reserved name, so the
    /// agent cannot redirect a tool's grant with a link.
    fn share_tmp(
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
    let Ok(resolved) = confine::resolve(path) else { return Vec::new() };
    let mut names = Vec::new();
    for step in resolved.links.iter().map(|link| &link.at).chain([&resolved.real]) {
        if let Ok(in_tmp) = step.strip_prefix("/tmp")
            && let Some(name) = in_tmp.iter().next()
        {
            names.push(name.to_owned());
        }
    }
    names
}
