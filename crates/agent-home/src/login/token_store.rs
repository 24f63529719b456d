//! The file that holds one agent's real tokens, and the locks under which sessions change it.
//!
//! Locks are taken in this order: that for a refresh or that of the shared logins, then this file's.

use config_layers::Profile;
use records::Refusal;
use store::{Lock, PrivateDir};

use super::grants::Grants;
use super::shared::{LOGINS, SharedLogins, logins_file_name};

/// The directory of the [`Grants`], in Airlock's data directory.
const TOKENS: &str = "login-tokens";

/// One project's access to the grants of one agent.
#[derive(Debug)]
pub(crate) struct TokenStore {
    logins: PrivateDir,
    tokens: PrivateDir,
    agent: String,
    file_name: String,
    /// The project's name.
    pub(super) project: String,
}

/// The grants, which no other session changes until this is dropped.
pub(super) struct LockedGrants<'a> {
    pub(super) grants: Grants,
    pub(super) store: &'a TokenStore,
    saved: Grants,
    _lock: Lock,
}

impl TokenStore {
    pub(crate) fn open(
        app_data: &PrivateDir,
        project_data: &PrivateDir,
        profile: &Profile,
    ) -> Result<Self, Refusal> {
        Ok(Self {
            logins: app_data.create_child(LOGINS)?,
            tokens: app_data.create_child(TOKENS)?,
            agent: profile.name.clone(),
            file_name: logins_file_name(profile),
            project: project_data.path().file_name().unwrap_or_default().to_string_lossy().into(),
        })
    }

    /// A refusal for each agent's grants that cannot be read.
    pub(crate) fn unreadable(app_data: &PrivateDir) -> Result<Vec<Refusal>, Refusal> {
        match app_data.child(TOKENS)? {
            Some(tokens) => tokens.unreadable_records::<Grants>(),
            None => Ok(Vec::new()),
        }
    }

    pub(super) fn path(&self) -> std::path::PathBuf {
        self.tokens.path().join(&self.file_name)
    }

    /// The grants as they are now. The file is replaced in one step, so this needs no lock.
    pub(super) fn read(&self) -> Result<Grants, Refusal> {
        Ok(self.tokens.read_record(&self.file_name)?.unwrap_or_default())
    }

    pub(super) fn read_shared_logins(&self) -> Result<SharedLogins, Refusal> {
        Ok(self.logins.read_record(&self.file_name)?.unwrap_or_default())
    }

    pub(super) fn lock(&self) -> Result<LockedGrants<'_>, Refusal> {
        let lock = self.tokens.lock()?;
        let grants = self.read()?;
        Ok(LockedGrants { saved: grants.clone(), grants, store: self, _lock: lock })
    }

    /// Waits until no other session is refreshing or revoking a token of this agent's. This lock is
    /// held while a server answers, so no launch and no other request waits for it.
    pub(super) fn lock_for_refresh(&self) -> Result<Lock, Refusal> {
        self.tokens.create_child(format!("{}.refresh", self.agent))?.lock()
    }
}

impl LockedGrants<'_> {
    /// Writes the grants to the disk, if they have changed.
    pub(super) fn save(&mut self) -> Result<(), Refusal> {
        if self.grants == self.saved {
            return Ok(());
        }
        // Without the shared logins, it is not known which grants to spare.
        if let Ok(shared) = self.store.read_shared_logins() {
            self.grants.prune(&self.store.project, &shared);
        }
        self.save_even_if_unchanged()
    }

    pub(super) fn save_even_if_unchanged(&mut self) -> Result<(), Refusal> {
        self.store.tokens.save(&self.store.file_name, &self.grants)?;
        self.saved = self.grants.clone();
        Ok(())
    }
}
