//! The records that are kept between sessions: one for each project, and one for each agent's login.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use config_layers::Profile;
use records::Refusal;
use serde::{Deserialize, Serialize};
use store::{AppDirs, PrivateDir, Versioned};

use crate::document::Table;
use crate::home_record::HomeRecords;
use crate::login::{LOGINS, LoginFiles, SharedLogins, TokenStore, logins_file_name};
use crate::tools::ToolRecord;

/// The name of a project's [`SeedRecord`], in the directory that holds its homes.
const SEED_RECORD: &str = "seeded.json";

/// What Airlock last put into a project's homes, so that it can tell who has changed what since.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SeedRecord {
    /// The keys that were copied into each settings file.
    pub(crate) settings: BTreeMap<PathBuf, Table>,
    /// The login as it was when the home's copy and the shared one last agreed.
    pub(crate) logins: LoginFiles,
    /// What the user has been told stays outside. Keys are listed under their settings file, and
    /// other notices under the agent's name.
    #[serde(default, rename = "named")]
    pub(crate) reported: BTreeMap<PathBuf, BTreeSet<String>>,
}

impl Versioned for SeedRecord {
    const VERSION: u32 = 1;
}

/// The two records that a session of an agent works with.
#[derive(Clone)]
pub(crate) struct Records {
    pub(crate) seeded: SeedRecord,
    pub(crate) shared_logins: SharedLogins,
}

/// Where one project's records and the shared logins are.
#[derive(Debug)]
pub(crate) struct RecordStore {
    /// Airlock's data directory, which holds the logins that all projects share.
    app_data: PrivateDir,
    project_data: PrivateDir,
}

impl RecordStore {
    pub(crate) fn open(app_dirs: &AppDirs, project_data: PrivateDir) -> Result<Self, Refusal> {
        Ok(Self { app_data: PrivateDir::create(&app_dirs.data)?, project_data })
    }

    /// Reads the records, lets `change` edit them, and saves whichever has changed, all under a lock.
    pub(crate) fn update<T>(
        &self,
        profile: &Profile,
        change: impl FnOnce(&mut Records) -> T,
    ) -> Result<T, Refusal> {
        // There is one lock for every project, because they share the logins.
        let logins_directory = self.app_data.create_child(LOGINS)?;
        let _lock = logins_directory.lock()?;
        let logins_file = logins_file_name(profile);
        let seed_file = seed_file_name(profile);

        let mut seeded: SeedRecord = self.project_data.read_record(&seed_file)?.unwrap_or_default();
        let shared_logins = logins_directory.read_record::<SharedLogins>(&logins_file)?;
        if shared_logins.is_none() {
            // Without the shared copy, what was agreed with it would read as a logout.
            for file in &profile.login {
                seeded.logins.remove(&file.path);
            }
        }
        let before = Records { seeded, shared_logins: shared_logins.unwrap_or_default() };

        let mut after = before.clone();
        let result = change(&mut after);
        if after.shared_logins != before.shared_logins {
            logins_directory.save(&logins_file, &after.shared_logins)?;
        }
        if after.seeded != before.seeded {
            self.project_data.save(&seed_file, &after.seeded)?;
        }
        Ok(result)
    }

    /// The real tokens behind this agent's stand-ins.
    pub(crate) fn tokens(&self, profile: &Profile) -> Result<TokenStore, Refusal> {
        TokenStore::open(&self.app_data, &self.project_data, profile)
    }

    /// The directory of the locks and marks that concern the login in this agent's home.
    pub(crate) fn login_state(&self, profile: &Profile) -> Result<PrivateDir, Refusal> {
        self.project_data.create_child("login-state")?.create_child(&profile.name)
    }

    /// The path of the login that every project shares for this agent.
    pub(crate) fn shared_logins_path(&self, profile: &Profile) -> PathBuf {
        self.app_data.path().join(LOGINS).join(logins_file_name(profile))
    }
}

/// The built-in profiles share one record, since each has files of its own. One of the user's may
/// have the same files as another.
fn seed_file_name(profile: &Profile) -> String {
    if profile.has_built_in_name() {
        SEED_RECORD.into()
    } else {
        format!("seeded-{}.json", profile.name)
    }
}

/// A refusal for each shared login, and each record of a private home, that cannot be read.
pub fn unreadable_records(app_dirs: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
    let mut refusals = Vec::new();
    let Some(app_data) = PrivateDir::open(&app_dirs.data)? else { return Ok(refusals) };
    if let Some(logins) = app_data.child(LOGINS)? {
        refusals = logins.unreadable_records::<SharedLogins>()?;
    }
    refusals.extend(TokenStore::unreadable(&app_data)?);
    let Some(projects) = app_data.child("projects")? else { return Ok(refusals) };
    for name in projects.names()? {
        // A file manager may have left a file of its own here.
        if !projects.path().join(&name).is_dir() {
            continue;
        }
        let Some(project_data) = projects.child(name)? else { continue };
        for file in project_data.record_names()?.iter().filter(|file| file.starts_with("seeded")) {
            refusals.extend(project_data.read_record::<SeedRecord>(file).err());
        }
        refusals.extend(HomeRecords::unreadable(&project_data)?);
        refusals.extend(ToolRecord::unreadable(&project_data)?);
    }
    Ok(refusals)
}

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<SeedRecord>("*/seeded.json");
    test_fixtures::assert_opens_whole::<SharedLogins>("*/logins/*.json");
}
