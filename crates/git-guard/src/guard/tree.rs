//! Starts the guard in one tree.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use confine::Backend;
use git_repo::GitDirs;
use records::{Digest, Refusal};
use store::{FileId, PrivateDir};

use crate::check::checkouts::Checkouts;
use crate::config::private::PrivateConfigs;
use crate::control_files::{ControlFiles, protect};
use crate::launch::Launch;
use crate::launch::mounts::Mounts;
use crate::report::reminder;
use crate::state::journal::Journal;
use crate::state::sessions::SessionDir;
use crate::state::tree::Tree;
use crate::watcher::{WatchedTree, Watcher};
use crate::{GuardSpec, Report, Sandboxes, server};

/// One tree of a session, with its control files and the session's directory in its state.
#[derive(Debug)]
pub(super) struct GuardedTree {
    pub(super) tree: Arc<Tree>,
    pub(super) control: ControlFiles,
    pub(super) session: SessionDir,
}

/// What starting the guard in one tree yields.
pub(super) struct StartedTree {
    pub(super) watched: WatchedTree,
    /// The `.env` files that the survey has found.
    pub(super) env_files: BTreeSet<PathBuf>,
}

impl GuardedTree {
    /// Opens or joins the tree's journal, and adds its private copies to the sandboxes' policies.
    pub(super) fn start(
        &self,
        number: usize,
        spec: &GuardSpec,
        sandboxes: &mut Sandboxes<'_>,
        watcher: &mut Watcher,
        report: &mut Report,
    ) -> Result<StartedTree, Refusal> {
        let Self { tree, control, .. } = self;
        let session = &self.session.directory;
        let _lock = tree.lock()?;
        let set_aside = tree.quarantine()?.list()?;
        report.add_notices_of(tree)?;
        report.add(reminder(&control.root, &set_aside));
        let launch =
            Launch { tree, spec, control, set_aside: &set_aside, outcome: Default::default() };
        let (journal, launched) = launch.run()?;
        report.add(launched.messages);

        let mut configs = PrivateConfigs::open(tree, session)?;
        let mut trackers = Vec::new();
        let tracked_configs: &[PathBuf] = if spec.can_protect() { &control.configs } else { &[] };
        for path in tracked_configs {
            // The identity is taken before the mount is made. If the host replaces the file later,
            // the mount comes off, and the new identity shows that.
            let identity = FileId::at(path);
            if let Some((tracker, contents)) = watcher.follow_config(path)? {
                configs.track(path, identity, contents);
                trackers.push(tracker);
            }
        }
        let copied = launched.copied;
        let mounts = Mounts {
            tree,
            spec,
            control,
            journal: &journal,
            set_aside: &set_aside,
            copied: &copied,
            session,
            number,
        };
        match &mut sandboxes.agent {
            Some((policy, env)) => mounts.add_to_agent(policy, env, &mut configs)?,
            None => mounts.mask_or_refuse_credentials()?,
        }
        for policy in &mut sandboxes.others {
            mounts.add_to_tool(policy);
        }
        configs.save()?;

        let watched = self.to_watch(&journal, launched.new_blobs)?;
        let watched = WatchedTree { copied, configs: trackers, ..watched };
        Ok(StartedTree { watched, env_files: launched.env_files })
    }

    /// A server gets no private copies, and none of the agent's private hooks or settings.
    pub(super) fn start_for_server(
        &self,
        number: usize,
        spec: &GuardSpec,
        sandboxes: &mut Sandboxes<'_>,
        report: &mut Report,
    ) -> Result<StartedTree, Refusal> {
        let Self { tree, control, .. } = self;
        let _lock = tree.lock()?;
        report.add_notices_of(tree)?;
        report.add(reminder(&control.root, &tree.quarantine()?.list()?));
        // The journal is opened as if for Seatbelt, the backend that keeps files read-only and has
        // no copies. No sandbox is built from this spec.
        let backend = if spec.can_protect() { Backend::Seatbelt } else { spec.backend };
        let without_copies = &GuardSpec { backend, ..spec.clone() };
        let launch = Launch {
            tree,
            spec: without_copies,
            control,
            set_aside: &[],
            outcome: Default::default(),
        };
        let (mut journal, launched) = launch.run()?;
        report.add(launched.messages);

        // Nothing follows who writes git's configs, so they are judged as other files are.
        journal.tracked_configs.clear();
        journal.save(tree)?;

        let mut read_only = Vec::new();
        if spec.can_protect() {
            read_only = server::choose_read_only(tree, &journal)?;
        }
        let mounts = Mounts {
            tree,
            spec,
            control,
            journal: &journal,
            set_aside: &[],
            copied: &[],
            session: &self.session.directory,
            number,
        };
        mounts.mask_or_refuse_credentials()?;
        for policy in &mut sandboxes.others {
            mounts.add_to_tool(policy);
            for path in &read_only {
                protect(policy, path);
            }
        }
        let watched = self.to_watch(&journal, launched.new_blobs)?;
        Ok(StartedTree { watched, env_files: launched.env_files })
    }

    fn to_watch(&self, journal: &Journal, new_blobs: Vec<Digest>) -> Result<WatchedTree, Refusal> {
        let Self { tree, control, .. } = self;
        let control_files: Vec<PathBuf> =
            journal.absent.iter().chain(&journal.exposed).map(|path| path.0.clone()).collect();
        let mut fetch_heads = control.fetch_heads.clone();
        fetch_heads.retain(|path| journal.protected.contains_key(&**path));
        if let Some(dirs) =
            journal.enclosing.as_ref().and_then(|repository| GitDirs::of(&repository.work_tree.0))
        {
            fetch_heads.push(dirs.own.join("FETCH_HEAD"));
        }
        let reopened = PrivateDir::create(self.session.directory.path())?;
        Ok(WatchedTree {
            tree: tree.clone(),
            session: reopened,
            root: control.root.clone(),
            control_files,
            fetch_heads,
            copied: Vec::new(),
            configs: Vec::new(),
            new_blobs,
            checkouts: Checkouts::since(journal),
        })
    }
}
