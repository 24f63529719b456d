//! The private directory that stands in for `$HOME`. Each project has its own, and keeps it.

mod document;
mod git;
mod login;
mod settings;

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use config_layers::Profile;
use records::{Environment, Refusal};
use serde::{Deserialize, Serialize};
use store::{HostileDir, Links, Places, PrivateDir, ReadOnce, Versioned, Writable};

use self::login::{Logins, Side};
use crate::{ApprovedProject, Session};

const RECORD: &str = "seeded.json";
const MAX_FILE_SIZE: usize = 16 << 20;
const LOGINS: &str = "logins";
const EXCHANGE_AFTER: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct PrivateHome {
    data: PrivateDir,
    /// Holds the home and Airlock's record of it. No sandbox sees this directory.
    holder: PrivateDir,
    home: HostileDir,
    host: HostHome,
    profile: Profile,
}

/// What Airlock last put into one private home, so that it can tell who has changed what since.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    /// The seeded keys of each settings file.
    settings: BTreeMap<PathBuf, document::Table>,
    /// The login fields of each file, by pointer.
    logins: BTreeMap<PathBuf, document::Table>,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

impl PrivateHome {
    pub(super) fn open(project: &ApprovedProject, profile: Profile) -> Result<Self, Refusal> {
        let ApprovedProject { caller, bases, .. } = project;
        let moved = profile.moved_by.iter().filter_map(|(name, usual)| {
            Some((usual.clone(), PathBuf::from(caller.env.non_empty(name.as_str())?)))
        });
        let host = HostHome {
            path: bases.home.clone(),
            moved: moved.collect(),
            root: bases.root.clone(),
            env: caller.env.clone(),
            writable: project.writable.clone(),
        };
        let holder = crate::sandbox::holder(&caller.places, &bases.root)?;
        let (data, home) =
            (PrivateDir::create(&caller.places.data)?, holder.hostile_child("home")?);
        Ok(Self { data, holder, home, host, profile })
    }

    /// Where the directory is on the host.
    pub(super) fn path(&self) -> &Path {
        self.home.path()
    }

    /// Read-only files that carry the user's git identity, by their paths in the home.
    pub(super) fn git_files(
        &self,
        signing_keys: Vec<(&Path, &str)>,
    ) -> Vec<(&'static str, Vec<u8>)> {
        git::files(&self.host, &signing_keys)
    }

    /// The ports that a sign-in needs, if there is one to come.
    pub(super) fn callback_ports(&self, args: &[std::ffi::OsString]) -> &[u16] {
        let has_login = |file: &config_layers::LoginFile| {
            let table = document::load(&self.home, &file.path)
                .ok()
                .flatten()
                .map(serde_json::Value::Object);
            table
                .is_some_and(|table| file.fields.iter().any(|field| table.pointer(field).is_some()))
        };
        let ports = &self.profile.callback_ports;
        let due =
            || args.iter().any(|arg| arg == "login") || !self.profile.login.iter().any(has_login);
        if !ports.is_empty() && due() { ports } else { &[] }
    }

    /// Brings in the user's settings and the login. Returns warnings.
    pub(super) fn arrive(&self) -> Result<Vec<String>, Refusal> {
        // With none, `git config --global` would try to write the read-only file instead.
        self.home.create_empty(".gitconfig".as_ref());
        self.update(|record, logins, warnings| {
            for file in &self.profile.settings {
                let seeded = record.settings.entry(file.path.clone()).or_default();
                warnings.extend(settings::seed(file, &self.host, &self.home, seeded).err());
            }
            self.settle_logins(record, logins, Side::Shared, warnings);
        })
    }

    /// Does `work`, and meanwhile exchanges the login with other sessions: a token that one has
    /// refreshed is dead in the rest. Returns warnings too.
    pub(super) fn while_keeping_login<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<String>) {
        let result = std::thread::scope(|scope| {
            let Ok((done, _working)) = std::io::pipe() else { return work() };
            let keep = move || {
                let own = self.profile.login.iter().map(|file| self.home.path().join(&file.path));
                let shared = self.data.path().join(LOGINS).join(self.shared_name());
                let mut lookout =
                    platform::Lookout::new(own.chain([shared]).collect(), EXCHANGE_AFTER);
                while lookout.wait(Some(done.as_fd())) {
                    self.exchange_login();
                }
            };
            if !self.profile.login.is_empty() {
                let _ = std::thread::Builder::new().name("login".into()).spawn_scoped(scope, keep);
            }
            work()
        });
        (result, self.exchange_login())
    }

    fn shared_name(&self) -> String {
        format!("{}.json", self.profile.name)
    }

    fn exchange_login(&self) -> Vec<String> {
        let updated = self.update(|record, logins, warnings| {
            self.settle_logins(record, logins, Side::Home, warnings);
        });
        updated
            .unwrap_or_else(|refusal| vec![format!("the login was not kept: {}", refusal.cause())])
    }

    fn settle_logins(
        &self,
        record: &mut Record,
        logins: &mut Logins,
        prefer: Side,
        warnings: &mut Vec<String>,
    ) {
        for file in &self.profile.login {
            let agreed = record.logins.entry(file.path.clone()).or_default();
            warnings.extend(logins.settle(file, &self.home, agreed, prefer).err());
        }
    }

    fn update(
        &self,
        change: impl FnOnce(&mut Record, &mut Logins, &mut Vec<String>),
    ) -> Result<Vec<String>, Refusal> {
        if self.profile.name.is_empty() {
            return Ok(Vec::new());
        }
        // One lock for every project, because they share the logins.
        let shared = self.data.create_child(LOGINS)?;
        let _lock = shared.lock()?;
        let name = self.shared_name();
        let mut old_record: Record = self.holder.read_record(RECORD)?.unwrap_or_default();
        let old_logins = shared.read_record::<Logins>(&name)?;
        if old_logins.is_none() {
            // Without the shared copy, what was agreed with it would read as a logout.
            for file in &self.profile.login {
                old_record.logins.remove(&file.path);
            }
        }
        let old_logins = old_logins.unwrap_or_default();
        let (mut record, mut logins, mut warnings) =
            (old_record.clone(), old_logins.clone(), vec![]);
        change(&mut record, &mut logins, &mut warnings);
        if logins != old_logins {
            shared.save(&name, &logins)?;
        }
        if record != old_record {
            self.holder.save(RECORD, &record)?;
        }
        Ok(warnings.iter().map(|warning| records::escape(warning)).collect())
    }
}

impl Session {
    /// A refusal for each shared login, and each record of a private home, that cannot be read.
    pub(crate) fn unreadable_home_records(places: &Places) -> Result<Vec<Refusal>, Refusal> {
        let mut refusals = Vec::new();
        let Some(data) = PrivateDir::open(&places.data)? else { return Ok(refusals) };
        if let Some(logins) = data.child(LOGINS)? {
            refusals = logins.unreadable_records::<Logins>()?;
        }
        let Some(projects) = data.child("projects")? else { return Ok(refusals) };
        for name in projects.names()? {
            // A file manager may have left a file of its own here.
            if projects.path().join(&name).is_dir()
                && let Some(holder) = projects.child(name)?
            {
                refusals.extend(holder.read_record::<Record>(RECORD).err());
            }
        }
        Ok(refusals)
    }
}

/// The user's real home directory, to copy from.
#[derive(Debug)]
struct HostHome {
    path: PathBuf,
    /// Directories that a variable has moved: the usual place, and the actual one.
    moved: Vec<(PathBuf, PathBuf)>,
    root: PathBuf,
    env: Environment,
    writable: Writable,
}

impl HostHome {
    /// Reads a file, unless a link that a sandbox could have written leads to it.
    fn read(&self, path: &Path) -> Option<ReadOnce> {
        let moved =
            self.moved.iter().find_map(|(usual, to)| Some(to.join(path.strip_prefix(usual).ok()?)));
        let path = self.path.join(moved.as_deref().unwrap_or(path));
        let place = path.exists().then(|| self.writable.resolve_safely(&path))?.ok()?;
        ReadOnce::open(&place.real, Links::Refuse, MAX_FILE_SIZE).ok()?
    }
}

#[test]
fn saved_copies_open_whole() {
    crate::saved::assert_opens_whole::<Record>("*/seeded.json");
    crate::saved::assert_opens_whole::<Logins>("*/logins/*.json");
}
