//! Adds hosts to the local layer, at the user's word.

use config_layers::Layer;
use host_context::HostContext;
use records::{Code, HostPattern, Refusal};
use store::{Contents, NoFollowPath, ProjectState};

use super::{LOCAL_FILE, Project, Selection, exists, init, package_hosts};

/// What became of the local file's approval when a host was saved in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    /// It was approved, or did not exist, and is approved now.
    Approved,
    /// It had changes that the user has not seen, and still needs approval.
    Unapproved,
}

impl Project {
    /// Adds `hosts` to the local file. It approves the result only if nothing else in it is new.
    pub fn save_hosts(
        caller: &HostContext,
        selection: &Selection,
        hosts: &[HostPattern],
    ) -> Result<Saved, Refusal> {
        if !matches!(selection, Selection::Discover) {
            let cause = format!("hosts are saved in {LOCAL_FILE}, which this flag leaves out");
            return Err(Refusal::new(
                Code::Usage,
                cause,
                "Leave out `--config` and `--no-project-config`.",
            ));
        }
        let before = Self::read(caller.clone(), selection)?;
        let config = before.preview()?;
        before.check_root(Some(&config))?;
        hosts.iter().try_for_each(|host| refuse_if_denied(host, &config.egress().deny))?;
        let was_approved = before.admit(Some(&config))?.0.contains_key(&Layer::Local);

        let (root, old) = (&before.bases.root, before.local_bytes());
        let path = root.join(LOCAL_FILE);
        let text = config_layers::with_allowed_hosts(
            &String::from_utf8_lossy(old.unwrap_or_default()),
            hosts,
        );
        let text = text.filter(|_| !path.is_symlink()).ok_or_else(|| {
            Refusal::new(
                Code::ConfigInvalid,
                format!("{path:?} cannot be edited"),
                "Add the host to it yourself.",
            )
        })?;
        let staging = ProjectState::locate(&caller.app_dirs, root)?.data_directory()?;
        let contents = Contents { mode: 0o100_600, bytes: text.clone().into_bytes() };
        let written = NoFollowPath::open(&path).and_then(|file| file.write(&contents, &staging));
        written.map_err(Refusal::io(format!("write {path:?}")))?;
        if old.is_none() && exists(&root.join(".git")) {
            let _ = init::ignore_local_file(&root.join(".gitignore"));
        }

        // An agent may be running, so what is approved is checked to be what was written.
        let after = Self::read(caller.clone(), selection)?;
        let as_written = after.bases.root == *root && after.local_bytes() == Some(text.as_bytes());
        match after.admit(Some(&config))?.1.get(&Layer::Local) {
            None => Ok(Saved::Approved),
            Some(pending)
                if was_approved && as_written && pending.changed_programs().next().is_none() =>
            {
                let state =
                    format!("It is saved in {LOCAL_FILE}, which now needs `airlock trust`.");
                let approved = after.ledger.approve(pending).map(|()| Saved::Approved);
                approved.map_err(|refusal| refusal.with_detail([state]))
            }
            Some(_) => Ok(Saved::Unapproved),
        }
    }

    /// The hosts that the project's dependencies come from and that no list names, with where each
    /// was found. Only the first call for a project returns any.
    pub fn hosts_to_offer_once(self) -> Result<Vec<(HostPattern, String)>, Refusal> {
        let project = self.approved()?;
        let (caller, root) = (&project.caller, &project.bases.root);
        if ProjectState::locate(&caller.app_dirs, root)?
            .data_directory()?
            .write_new("hosts-offered", b"")
            .is_err()
        {
            return Ok(Vec::new());
        }
        let (mut hosts, policy) = (package_hosts::find(caller, root), project.config.egress());
        hosts.retain(|(host, _)| {
            !policy.allow.iter().chain(&policy.deny).any(|rule| rule.overlaps(host))
        });
        Ok(hosts)
    }

    fn local_bytes(&self) -> Option<&[u8]> {
        self.files.iter().find(|file| file.layer == Layer::Local)?.bytes()
    }
}

/// Allowing a host that a denial covers whole would do nothing.
pub fn refuse_if_denied(pattern: &HostPattern, denied: &[HostPattern]) -> Result<(), Refusal> {
    let one_host = records::Host::from_authority(pattern.to_string().as_bytes()).ok();
    let covers = |rule: &&HostPattern| {
        let on_its_port = rule.port().is_none() || rule.port() == pattern.port();
        *rule == pattern
            || (on_its_port && one_host.as_ref().is_some_and(|(host, _)| rule.covers(host)))
    };
    denied.iter().find(covers).map_or(Ok(()), |rule| {
        let cause = format!("{pattern} is denied by \"{rule}\", and a denial always wins");
        Err(Refusal::new(
            Code::HostDenied,
            cause,
            "Take it out of `[network] deny`, and start again.",
        ))
    })
}
