//! Adds hosts to the local layer, when the user asks for that.

use config_layers::{Config, Layer};
use host_context::HostContext;
use records::{Code, Host, HostPattern, Refusal};
use store::{Contents, NoFollowPath, ProjectState};
use trust_ledger::Pending;

use crate::layers::Project;
use crate::root::{LOCAL_FILE, Selection};
use crate::{anchors, gitignore, package_hosts};

/// A regular file that only its owner can read and write.
const LOCAL_FILE_MODE: u32 = 0o100_600;

/// This file in the project's state says that its dependencies' hosts have been offered.
const HOSTS_OFFERED: &str = "hosts-offered";

/// What came of saving hosts in the local file.
#[derive(Debug)]
pub struct SavedHosts {
    /// Whether the file is approved now.
    pub approval: LocalFileApproval,
    /// Why the file, which is new, could not be added to `.gitignore`. Show it as a warning, or the
    /// user may commit the file.
    pub gitignore_failure: Option<Refusal>,
}

/// Whether the local file is approved, after a host was saved in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LocalFileApproval {
    /// It was approved, or did not exist, and is approved now.
    Approved,
    /// It had changes that the user has not seen, and still needs approval.
    Unapproved,
}

impl Project {
    /// Adds `hosts` to the local file. It approves the result only if nothing else in it is new.
    pub fn save_allowed_hosts(
        host_context: &HostContext,
        selection: &Selection,
        hosts: &[HostPattern],
    ) -> Result<SavedHosts, Refusal> {
        if !matches!(selection, Selection::Discover) {
            let cause = format!("hosts are saved in {LOCAL_FILE}, which this flag leaves out");
            let remedy = "Leave out `--config` and `--no-project-config`.";
            return Err(Refusal::new(Code::Usage, cause, remedy));
        }
        let before = Self::read(host_context.clone(), selection)?;
        let config = before.preview()?;
        anchors::check_root(&before.host, &before.bases, Some(&config))?;
        let denied = config.egress().deny;
        for host in hosts {
            refuse_if_denied(host, &denied)?;
        }
        let was_approved = before.check_ledger(Some(&config))?.approved.contains_key(&Layer::Local);

        let written = before.write_local_file_with(hosts)?;
        let mut gitignore_failure = None;
        if before.local_bytes().is_none() && before.root_is_repository() {
            gitignore_failure = gitignore::ignore_local_file(&before.bases.root).err();
        }

        // An agent may be running, so the file is read again, and must be just what was written.
        let after = Self::read(host_context.clone(), selection)?;
        let is_as_written = after.bases.root == before.bases.root
            && after.local_bytes() == Some(written.as_bytes());
        let approval = match after.pending_local_layer(&config)? {
            None => LocalFileApproval::Approved,
            Some(pending)
                if was_approved && is_as_written && pending.program_changes().next().is_none() =>
            {
                let state =
                    format!("It is saved in {LOCAL_FILE}, which now needs `airlock trust`.");
                after.ledger.approve(&pending).map_err(|refusal| refusal.with_detail([state]))?;
                LocalFileApproval::Approved
            }
            Some(_) => LocalFileApproval::Unapproved,
        };
        tracing::debug!(?approval, was_approved, is_as_written, "saved hosts in the local layer");
        Ok(SavedHosts { approval, gitignore_failure })
    }

    /// The hosts that the project's dependencies come from and that no list names, each with a
    /// phrase that says where it was found. Only the first call for a project returns any.
    pub fn hosts_to_offer_once(self) -> Result<Vec<(HostPattern, String)>, Refusal> {
        let project = self.approved()?;
        let root = &project.bases().root;
        let state = ProjectState::locate(&project.host().app_dirs, root)?.data_directory()?;
        // This usually fails because the file exists. If it fails for another reason, an offer
        // would be repeated at every start, so none is made then either.
        if let Err(refusal) = state.write_new(HOSTS_OFFERED, b"") {
            tracing::trace!(cause = refusal.cause(), "not offering the dependencies' hosts");
            return Ok(Vec::new());
        }

        let egress = project.config().egress();
        let is_listed = |host: &HostPattern| {
            egress.allow.iter().chain(&egress.deny).any(|rule| rule.overlaps(host))
        };
        let mut hosts = package_hosts::find(project.host(), root);
        hosts.retain(|(host, _)| !is_listed(host));
        Ok(hosts)
    }

    /// Replaces the local file with one that also allows `hosts`, and returns its new text.
    fn write_local_file_with(&self, hosts: &[HostPattern]) -> Result<String, Refusal> {
        let path = self.bases.root.join(LOCAL_FILE);
        let old_text = String::from_utf8_lossy(self.local_bytes().unwrap_or_default());
        let text = match config_layers::with_allowed_hosts(&old_text, hosts) {
            Some(text) if !path.is_symlink() => text,
            _ => {
                let cause = format!("{path:?} cannot be edited");
                let remedy = "Add the host to it yourself.";
                return Err(Refusal::new(Code::ConfigInvalid, cause, remedy));
            }
        };

        let staging =
            ProjectState::locate(&self.host.app_dirs, &self.bases.root)?.data_directory()?;
        let contents = Contents { mode: LOCAL_FILE_MODE, bytes: text.clone().into_bytes() };
        NoFollowPath::open(&path)
            .and_then(|file| file.write(&contents, &staging))
            .map_err(Refusal::io(format!("write {path:?}")))?;
        Ok(text)
    }

    /// The change to the local layer that awaits approval, if there is one.
    fn pending_local_layer(&self, config: &Config) -> Result<Option<Pending>, Refusal> {
        Ok(self.check_ledger(Some(config))?.pending.remove(&Layer::Local))
    }

    fn local_bytes(&self) -> Option<&[u8]> {
        self.files.iter().find(|file| file.layer == Layer::Local)?.bytes()
    }
}

/// Refuses to allow `pattern` if one of the `denied` rules covers all of it, because allowing it
/// would then do nothing.
pub fn refuse_if_denied(pattern: &HostPattern, denied: &[HostPattern]) -> Result<(), Refusal> {
    // A wildcard does not parse as one host, and so is covered only by the very same rule.
    let single_host = Host::from_authority(pattern.to_string().as_bytes()).ok();
    for rule in denied {
        let covers_port = rule.port().is_none() || rule.port() == pattern.port();
        let covers_host = single_host.as_ref().is_some_and(|(host, _)| rule.covers(host));
        if rule == pattern || (covers_port && covers_host) {
            let cause = format!("{pattern} is denied by \"{rule}\", and a denial always wins");
            let remedy = "Take it out of `[network] deny`, and start again.";
            return Err(Refusal::new(Code::HostDenied, cause, remedy));
        }
    }
    Ok(())
}
