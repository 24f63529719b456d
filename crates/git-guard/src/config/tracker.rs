//! Follows one of the host's git configs while a session runs.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use git_repo::Changes;
use platform::{EventKind, FileEvent, WatchId};
use records::Refusal;
use store::Contents;

use super::private::PrivateConfigs;
use super::settings_of;
use super::writes::{Batch, Taint, Writes};

/// How soon to try again while the agent's git has its copy locked.
const RETRY_INTERVAL: Duration = Duration::from_millis(50);
/// How often to read a config whose changes are not reported.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Decides which changes to one of the host's configs are the user's, and passes them on.
#[derive(Debug)]
pub(crate) struct ConfigTracker {
    /// Where the config was at launch, which is how the sandbox knows it.
    pub(crate) path: PathBuf,
    /// The watch on its directory. With none, nobody can tell who writes it.
    watch: Option<WatchId>,
    writes: Writes,
    at_launch: Contents,
    last_seen: Contents,
    /// How many times its mount had been put back when it was last read.
    times_restored: u64,
    /// The host's changes that the agent's copy does not have yet.
    unsent: Changes,
}

/// The host's config at one moment.
pub(crate) struct ConfigSnapshot {
    /// The writes that had been reported before the rest of this was found out.
    pub(crate) batch: PendingWrites,
    /// How often its mount had been put back, if the sandbox could still say.
    pub(crate) times_restored: Option<u64>,
    pub(crate) contents: Option<Contents>,
    pub(crate) has_other_names: bool,
}

/// The writes that have been reported since the config was last read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct PendingWrites(Batch);

impl ConfigTracker {
    /// `contents` must have been read after the watch was added.
    pub(crate) fn new(path: &Path, watch: Option<WatchId>, contents: &Contents) -> Self {
        Self {
            path: path.to_owned(),
            watch,
            writes: Writes::new(path.file_name().unwrap_or_default()),
            at_launch: contents.clone(),
            last_seen: contents.clone(),
            times_restored: 0,
            unsent: Changes::new(),
        }
    }

    /// Takes note of `event`, if it is about this config's directory.
    pub(crate) fn observe(&mut self, event: &FileEvent) {
        if Some(event.watch) == self.watch || event.kind == EventKind::Lost {
            self.writes.observe(&event.name, event.kind, Instant::now());
        }
    }

    pub(crate) fn pending(&self) -> PendingWrites {
        PendingWrites(self.writes.batch())
    }

    pub(crate) fn has_pending_writes(&self) -> bool {
        !self.writes.batch().is_empty()
    }

    /// How soon to read the config again, even if no write is reported.
    pub(crate) fn next_read_delay(&self) -> Option<Duration> {
        if !self.unsent.is_empty() {
            Some(RETRY_INTERVAL)
        } else if self.watch.is_none() {
            Some(POLL_INTERVAL)
        } else {
            None
        }
    }

    /// Vouches for what has changed if the host alone changed it, and passes it on to the agent's
    /// copy. `path` is where the config is now.
    pub(crate) fn record(
        &mut self,
        snapshot: ConfigSnapshot,
        path: &Path,
        configs: &mut PrivateConfigs<'_>,
    ) -> Result<(), Refusal> {
        let batch = self.writes.batch();
        self.writes.start_next_batch();
        // The shim puts the mount back once after each rename that found it on, and at no other
        // time. So fewer restorations than renames means that one rename found it off.
        let restorations =
            snapshot.times_restored.unwrap_or_default().saturating_sub(self.times_restored);
        self.times_restored = snapshot.times_restored.unwrap_or(self.times_restored);
        if batch.taint == Taint::AllWrites {
            configs.set_vouched(path, &self.at_launch);
        }

        let mut has_changed = false;
        // An editor may leave the file empty for a moment.
        if let Some(now) = snapshot.contents.filter(|now| !settings_of(Some(now)).is_empty()) {
            let changes = settings_of(Some(&self.last_seen)).changes_to(&settings_of(Some(&now)));
            let keys_set = changes.values().filter(|values| !values.is_empty()).count() as u64;
            let is_the_hosts = batch.taint == Taint::None
                && !batch.is_empty()
                && snapshot.batch.0 == batch
                && restorations >= batch.renames
                && !snapshot.has_other_names
                && (batch.has_edit || keys_set <= batch.renames);
            if is_the_hosts && !now.is_link() {
                configs.vouch(path, &self.last_seen, &now);
            }
            has_changed = !changes.is_empty();
            if has_changed {
                tracing::debug!(?path, is_the_hosts, ?batch, "a git config changed on the host");
            }
            self.unsent.extend(changes);
            self.last_seen = now;
        }

        // The tools' copy is updated first, so that a tool which the agent calls next has every
        // setting that the agent has seen.
        let mut shown = Ok(());
        if has_changed {
            shown = configs.update_tools_copy(&self.path, &settings_of(Some(&self.last_seen)));
        }
        // What has been vouched for is saved even if a copy cannot be written.
        let sent = self.send(path, configs);
        configs.save()?;
        sent.and(shown)
    }

    fn send(&mut self, path: &Path, configs: &mut PrivateConfigs<'_>) -> Result<(), Refusal> {
        if !self.unsent.is_empty() && configs.sync_from_host(path, &self.unsent)? {
            self.unsent.clear();
        }
        Ok(())
    }
}
