//! Saves the user's decisions about hosts, paths and ports, in the local layer or the global one.

use std::path::{Path, PathBuf};

use config_layers::{
    Config, Document, HostDecision, Layer, MAX_CONFIG_SIZE, MirrorGrants, PathBases, WEB_PORTS,
};
use host_context::HostContext;
use records::{Code, HostPattern, Refusal};
use store::{Contents, NoFollowPath, ProjectState, real_path};
use trust_ledger::Pending;

use crate::denials::{DenyRule, rules_left_after_allowing};
use crate::fingerprint::Fingerprint;
use crate::layers::{Project, read_global};
use crate::mirrors::Suggestion;
use crate::root::{LOCAL_FILE, Selection};
use crate::{anchors, gitignore, package_hosts};

/// A regular file that only its owner can read and write.
const LOCAL_FILE_MODE: u32 = 0o100_600;

/// This file in the project's state says that its dependencies' hosts have been offered.
const HOSTS_OFFERED: &str = "hosts-offered";

/// Gives the new text of a config file, or `None` if its keys have other types than it expects.
pub type Edit<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What came of saving hosts in one config file.
#[derive(Debug)]
pub struct SavedHosts {
    /// The file.
    pub path: PathBuf,
    /// Whether the file is approved now. The global one always is.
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
    /// Saves `decision` in the local layer, and returns each file that was edited.
    ///
    /// From a linked worktree it goes to the main checkout's file, which all worktrees share.
    pub fn save_hosts(
        host_context: &HostContext,
        selection: &Selection,
        decision: HostDecision,
        hosts: &[HostPattern],
    ) -> Result<Vec<SavedHosts>, Refusal> {
        let here = Self::read_for_saving(host_context, selection)?;
        let config = here.preview()?;
        let main = here.main_checkout_to_save_in()?;

        let own_file = here.local_path();
        let rules = DenyRule::all_in(&config);
        let mut takes_back_own_rule = false;
        if decision == HostDecision::Allow {
            let mut files = vec![own_file.clone()];
            files.extend(main.as_ref().map(Self::local_path));
            let left = rules_left_after_allowing(&rules, hosts, &files)?;
            let count_own =
                |rules: &[DenyRule]| rules.iter().filter(|rule| rule.is_in(&own_file)).count();
            takes_back_own_rule = count_own(&left) < count_own(&rules);
        }

        let edit = |text: &str| config_layers::with_hosts(text, decision, hosts);
        let Some(main) = main else { return Ok(vec![here.save_in_own_file(&edit)?]) };
        let mut saved = Vec::new();
        // A copy of the main checkout's file rests on that file's approval, which is about to change.
        // Saving in the copy first gives it an approval of its own.
        let is_copy = here.local_bytes().is_some() && here.local_bytes() == main.local_bytes();
        if takes_back_own_rule || is_copy {
            saved.push(here.save_in_own_file(&edit)?);
        }
        saved.push(main.save_in_own_file(&edit)?);
        Ok(saved)
    }

    /// Saves what the user's own registries need in the local layer, as `save_hosts` saves a host.
    pub fn save_mirrors(
        host_context: &HostContext,
        selection: &Selection,
        mirrors: &[MirrorGrants],
    ) -> Result<SavedHosts, Refusal> {
        Self::edit_local(host_context, selection, &|text| {
            config_layers::with_mirrors(text, mirrors)
        })
    }

    /// Edits the local layer that this project takes its grants from, and keeps it approved.
    pub fn edit_local(
        host_context: &HostContext,
        selection: &Selection,
        edit: Edit<'_>,
    ) -> Result<SavedHosts, Refusal> {
        let here = Self::read_for_saving(host_context, selection)?;
        // A worktree that has a file of its own gets only hosts from the main checkout's.
        let main =
            if here.local_bytes().is_some() { None } else { here.main_checkout_to_save_in()? };
        main.unwrap_or(here).save_in_own_file(edit)
    }

    fn read_for_saving(host_context: &HostContext, selection: &Selection) -> Result<Self, Refusal> {
        if !matches!(selection, Selection::Discover) {
            let cause = format!("grants are saved in {LOCAL_FILE}, which this flag leaves out");
            let remedy = "Leave out `--config` and `--no-project-config`.";
            return Err(Refusal::new(Code::Usage, cause, remedy));
        }
        let here = Self::read(host_context.clone(), selection)?;
        anchors::check_root(&here.host, &here.bases, Some(&here.preview()?))?;
        Ok(here)
    }

    /// Saves `decision` in the global config, which is created if there is none. It needs no project.
    pub fn save_hosts_globally(
        host_context: &HostContext,
        decision: HostDecision,
        hosts: &[HostPattern],
    ) -> Result<SavedHosts, Refusal> {
        let app_dirs = &host_context.app_dirs;
        let path = &app_dirs.global_config;
        let bases = PathBases { home: app_dirs.home.clone(), root: host_context.directory.clone() };
        let document = read_global(path, &mut Fingerprint::default())?;
        let rules = DenyRule::all_in(&Config::merge(&document, &bases)?);
        if decision == HostDecision::Allow {
            rules_left_after_allowing(&rules, hosts, std::slice::from_ref(path))?;
        }
        Self::edit_global(host_context, &|text| config_layers::with_hosts(text, decision, hosts))
    }

    /// Edits the global config, which is created if there is none.
    pub fn edit_global(host_context: &HostContext, edit: Edit<'_>) -> Result<SavedHosts, Refusal> {
        let path = &host_context.app_dirs.global_config;
        // The user's dotfiles may hold the file, with a link in its place. The link stays.
        let real = real_path(path);
        std::fs::create_dir_all(real.parent().unwrap_or(&real))
            .map_err(Refusal::io(format!("create {real:?}")))?;
        store::rewrite(&real, MAX_CONFIG_SIZE, |old| {
            edited(Layer::Global, path, old.unwrap_or_default(), edit)
        })?;
        let approval = LocalFileApproval::Approved;
        Ok(SavedHosts { path: path.clone(), approval, gitignore_failure: None })
    }

    /// The patterns that deny what was refused as `refused`, and no port that the config allows.
    ///
    /// As a denial, a host with no port stands for every port, and not only for the web's.
    pub fn denials_for(&self, refused: &[HostPattern]) -> Result<Vec<HostPattern>, Refusal> {
        let allowed = self.preview()?.egress().allow;
        let mut denials = Vec::new();
        for host in refused {
            if host.port().is_none() && allowed.iter().any(|rule| rule.overlaps(host)) {
                denials.extend(WEB_PORTS.map(|port| host.with_port(port)));
            } else {
                denials.push(host.clone());
            }
        }
        Ok(denials)
    }

    /// The hosts that the project's dependencies come from, and that the config has not settled.
    pub fn hosts_to_offer(&self) -> Result<Vec<Suggestion>, Refusal> {
        package_hosts::find(&self.host, &self.bases, &self.preview()?)
    }

    /// The same for an approved config. Only the first call for a project returns any.
    pub fn hosts_to_offer_once(self) -> Result<Vec<Suggestion>, Refusal> {
        let project = self.approved()?;
        let root = &project.bases().root;
        if !package_hosts::has_manifest(root) {
            return Ok(Vec::new());
        }
        let state = ProjectState::locate(&project.host().app_dirs, root)?.data_directory()?;
        // This usually fails because the file exists. If it fails for another reason, an offer
        // would be repeated at every start, so none is made then either.
        if let Err(refusal) = state.write_new(HOSTS_OFFERED, b"") {
            tracing::trace!(cause = refusal.cause(), "not offering the dependencies' hosts");
            return Ok(Vec::new());
        }
        package_hosts::find(project.host(), project.bases(), project.config())
    }

    /// The main checkout's project, if this is a worktree that would share what is saved there.
    fn main_checkout_to_save_in(&self) -> Result<Option<Self>, Refusal> {
        let Some(path) = self.shared_local_path()? else { return Ok(None) };
        let Some(root) = path.parent().filter(|root| root.is_dir()) else { return Ok(None) };

        let mut host = self.host.clone();
        root.clone_into(&mut host.directory);
        let main = Self::read(host, &Selection::Discover)?;
        // This branch may have a sub-project that the main checkout lacks.
        Ok(if main.bases.root == root { Some(main) } else { None })
    }

    /// Edits this project's local file. It approves the result only if nothing else in it is new.
    fn save_in_own_file(&self, edit: Edit<'_>) -> Result<SavedHosts, Refusal> {
        let config = self.preview()?;
        anchors::check_root(&self.host, &self.bases, Some(&config))?;
        let was_approved = self.check_ledger(Some(&config))?.approved.contains_key(&Layer::Local);

        let path = self.local_path();
        let old = self.local_bytes().unwrap_or_default();
        let written = edited(Layer::Local, &path, old, edit)?;
        self.write_local_file(written.clone())?;
        let mut gitignore_failure = None;
        if self.local_bytes().is_none() && self.root_is_repository() {
            gitignore_failure = gitignore::ignore_local_file(&self.bases.root).err();
        }

        // An agent may be running, so the file is read again, and must be just what was written.
        let after = Self::read(self.host.clone(), &Selection::Discover)?;
        let is_as_written =
            after.bases.root == self.bases.root && after.local_bytes() == Some(&written);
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
        Ok(SavedHosts { path, approval, gitignore_failure })
    }

    fn write_local_file(&self, bytes: Vec<u8>) -> Result<(), Refusal> {
        let path = self.local_path();
        if path.is_symlink() {
            return Err(cannot_edit(&path));
        }
        let staging =
            ProjectState::locate(&self.host.app_dirs, &self.bases.root)?.data_directory()?;
        let contents = Contents { mode: LOCAL_FILE_MODE, bytes };
        NoFollowPath::open(&path)
            .and_then(|file| file.write(&contents, &staging))
            .map_err(Refusal::io(format!("write {path:?}")))
    }

    fn local_path(&self) -> PathBuf {
        self.bases.root.join(LOCAL_FILE)
    }

    /// The change to the local layer that awaits approval, if there is one.
    fn pending_local_layer(&self, config: &Config) -> Result<Option<Pending>, Refusal> {
        Ok(self.check_ledger(Some(config))?.pending.remove(&Layer::Local))
    }

    fn local_bytes(&self) -> Option<&[u8]> {
        self.files.iter().find(|file| file.layer == Layer::Local)?.bytes()
    }
}

/// The `old` bytes of the config file at `path`, after `edit`.
fn edited(layer: Layer, path: &Path, old: &[u8], edit: Edit<'_>) -> Result<Vec<u8>, Refusal> {
    let old = str::from_utf8(old).map_err(|_| cannot_edit(path))?;
    let new = edit(old).ok_or_else(|| cannot_edit(path))?;
    // The edit must not leave a file that no session would accept, such as one that is too large.
    Document::parse(layer, path, new.as_bytes())?;
    Ok(new.into_bytes())
}

fn cannot_edit(path: &Path) -> Refusal {
    let cause = format!("{path:?} cannot be edited");
    Refusal::new(Code::ConfigInvalid, cause, "Edit it yourself.")
}
