//! Compares a project's files, as they were read, with what the user has approved.

use std::collections::BTreeMap;
use std::path::Path;

use config_layers::{Config, Layer};
use records::Refusal;
use store::real_path;
use trust_ledger::{Approved, Pending};

use crate::layers::Project;
use crate::root::{self, exists};
use crate::{moved, worktree};

/// The ledger's verdict on each project file. Every selected file is in exactly one of the maps.
#[derive(Debug, Default)]
pub(crate) struct LedgerVerdicts {
    /// The files that are as the user approved them.
    pub(crate) approved: BTreeMap<Layer, Approved>,
    /// The files that are new, changed or deleted.
    pub(crate) pending: BTreeMap<Layer, Pending>,
}

impl Project {
    /// Asks the ledger about each project file, together with the programs that it names.
    ///
    /// `config` is the merged config, if that is valid. It only says which files are hidden.
    pub(crate) fn check_ledger(&self, config: Option<&Config>) -> Result<LedgerVerdicts, Refusal> {
        let hidden = match config {
            Some(config) => config.agent.hide.as_slice(),
            None => &[],
        };
        let home = real_path(&self.bases.home);
        let is_in_repository = root::repositories(&self.bases.root, &home, exists).next().is_some();

        let mut verdicts = LedgerVerdicts::default();
        for file in &self.files {
            let layer = file.layer;
            let mut bundle = file.bundle(&self.bases, hidden)?;
            // An agent can put back any version that stays approved, so only a file that differs
            // between branches has more than one.
            if layer == Layer::Repo && is_in_repository {
                bundle = bundle.keeping_earlier_versions();
            }
            if !worktree::means_the_same_in_main_checkout(file) {
                bundle = bundle.needing_own_approval();
            }
            let survives_move_from = |old_root: &Path| {
                moved::means_the_same(file.bytes().unwrap_or_default(), old_root, &self.bases)
            };
            match self.ledger.admit(bundle, survives_move_from)? {
                Ok(approved) => {
                    tracing::debug!(%layer, "nothing in this layer awaits approval");
                    verdicts.approved.insert(layer, approved);
                }
                Err(pending) => {
                    tracing::debug!(%layer, path = ?file.path, "this layer awaits approval");
                    verdicts.pending.insert(layer, pending);
                }
            }
        }
        if let Some(shared) = self.shared_approval()
            && let Some(local) = verdicts.approved.get_mut(&Layer::Local)
        {
            local.share_programs_of(shared);
        }
        Ok(verdicts)
    }

    /// The main checkout's approval of its local layer, if this is a worktree that shares it.
    pub(crate) fn shared_approval(&self) -> Option<&Approved> {
        self.shared_layer()?.shared.as_ref()
    }

    /// Forgets every approval of the project's files, and returns those that had one.
    pub fn revoke(&self) -> Result<Vec<&Path>, Refusal> {
        let mut revoked = Vec::new();
        for file in &self.files {
            if self.ledger.revoke(&file.path)? {
                revoked.push(file.path.as_path());
            }
        }
        Ok(revoked)
    }
}
