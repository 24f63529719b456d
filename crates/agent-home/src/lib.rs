//! The private directory that stands in for `$HOME`, and what is brought into it from the host.

#![forbid(unsafe_code)]

mod allowlist;
mod directories;
mod document;
mod git;
mod host;
mod login;
mod migration;
mod provider;
mod rules;
mod settings;
mod sharing;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use config_layers::{Config, LoginFile, Profile};
use confine::Policy;
use records::{Environment, Refusal};
use serde::{Deserialize, Serialize};
use store::{AppDirs, PrivateDir, Versioned};

use self::directories::Directories;
pub use self::directories::location as home_location;
pub use self::git::{GitFiles, GitIgnore, GitPlace};
use self::host::HostHome;
use self::login::{Copies, Logins, SessionLogins};
use self::settings::HostSettings;
use self::sharing::Moment;
use project::ApprovedProject;

const RECORD: &str = "seeded.json";
const MAX_FILE_SIZE: usize = 16 << 20;
const LOGINS: &str = "logins";
const EXCHANGE_AFTER: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct PrivateHome {
    data: PrivateDir,
    directories: Directories,
    host: HostHome,
    profile: Profile,
    /// The user's own arguments to the agent.
    args: Vec<OsString>,
    settings: Vec<HostSettings>,
    /// Variables of the user's that add to the agent's requests, and do not come along.
    left_out_variables: BTreeSet<String>,
    logins: Mutex<SessionLogins>,
}

/// What Airlock last put into a project's homes, so that it can tell who has changed what since.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
struct Record {
    /// The seeded keys of each settings file.
    settings: BTreeMap<PathBuf, document::Table>,
    logins: login::Files,
    /// What the user has been told does not come along: of each settings file, and under an agent's
    /// name, of the environment.
    #[serde(default)]
    named: BTreeMap<PathBuf, BTreeSet<String>>,
}

impl Versioned for Record {
    const VERSION: u32 = 1;
}

impl PrivateHome {
    /// `args` are the command's, with the profile's own first if it has been given them.
    pub fn open(
        project: &ApprovedProject,
        profile: Profile,
        args: &[OsString],
    ) -> Result<Self, Refusal> {
        let own_args: Vec<OsString> = profile.args.iter().map(OsString::from).collect();
        let args = args.strip_prefix(&*own_args).unwrap_or(args).to_vec();
        let host = HostHome::of(project, &profile);
        let mut settings = settings::read_all(&host, &profile, &args);
        if let Some(key) = &profile.provider.variables_key {
            for file in &mut settings {
                file.yield_to(project.config(), key);
            }
        }
        let places = &project.host().app_dirs;
        let holder =
            store::ProjectState::locate(places, &project.bases().root)?.data_directory()?;
        Ok(Self {
            data: PrivateDir::create(&places.data)?,
            directories: Directories::open(holder, &profile)?,
            logins: Mutex::new(SessionLogins::new(&profile, &args)),
            left_out_variables: BTreeSet::new(),
            host,
            profile,
            args,
            settings,
        })
    }

    /// Where the directory is on the host.
    pub fn path(&self) -> &Path {
        self.directories.home.path()
    }

    /// The directory that holds all of the project's homes.
    pub fn holder(&self) -> &Path {
        self.directories.holder.path()
    }

    /// Whose home it is, unless it is that of plain commands.
    pub fn agent(&self) -> Option<&'static str> {
        Some(self.profile.name).filter(|name| !name.is_empty())
    }

    /// Shows the caches that the project's homes share. Call it once `policy` has all its grants.
    pub fn add_caches(&self, policy: &mut Policy, inside: &Path) {
        self.directories.add_caches(policy, inside);
    }

    /// Refuses the launch unless the agent, with `env`, would send its requests where it does on the
    /// host. Adds to `env` what the provider needs.
    pub fn bring_provider(
        &mut self,
        config: &Config,
        env: &mut Environment,
    ) -> Result<(), Refusal> {
        let setup = provider::Setup::read(&self.profile, &self.host, &self.settings, &self.args);
        self.left_out_variables = setup.bring(config, env)?;
        Ok(())
    }

    /// Read-only files that carry the user's git identity.
    pub fn git_files(&self, signing_keys: Vec<(&Path, &str)>) -> GitFiles {
        git::files(&self.host, &signing_keys)
    }

    /// The ports that a sign-in needs, if there is one to come.
    pub fn callback_ports(&self, args: &[OsString]) -> &[u16] {
        let ports = &self.profile.callback_ports;
        let is_due = || {
            self.session_logins().is_for_signing_in()
                || args.iter().any(|arg| arg == "login")
                || !login::is_signed_in(&self.profile.login, &self.directories.home)
        };
        if !ports.is_empty() && is_due() { ports } else { &[] }
    }

    /// Brings in the user's settings and the login. Returns warnings.
    pub fn arrive(&self) -> Result<Vec<String>, Refusal> {
        let home = &self.directories.home;
        // With none, `git config --global` would try to write the read-only file instead.
        home.create_empty(".gitconfig".as_ref());
        self.update(|record, logins| {
            let mut warnings = Vec::new();
            for file in &self.settings {
                let seeded = record.settings.entry(file.path.clone()).or_default();
                warnings.extend(file.seed(home, seeded).err());
                warnings.extend(file.notices(record.named.entry(file.path.clone()).or_default()));
            }
            let named = record.named.entry(self.profile.name.into()).or_default();
            for name in &self.left_out_variables - named {
                warnings.push(format!(
                    "{name} may hold a secret, so it stays outside. To hand it over, use \
                     `--passthrough-env {name}`."
                ));
            }
            named.clone_from(&self.left_out_variables);
            warnings.extend(self.settle_logins(record, logins, Moment::Start));
            warnings
        })
    }

    /// Does `work`, and meanwhile exchanges the login with other sessions: a token that one has
    /// refreshed is dead in the rest. Returns warnings too.
    pub fn while_keeping_login<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<String>) {
        let result = std::thread::scope(|scope| {
            let Ok((done, _working)) = std::io::pipe() else { return work() };
            let keep = move || {
                let own = self.profile.login.iter().map(|file| self.path().join(&file.path));
                let shared = self.data.path().join(LOGINS).join(self.shared_name());
                let mut path_watcher =
                    platform::PathWatcher::new(own.chain([shared]).collect(), EXCHANGE_AFTER);
                while path_watcher.wait(Some(done.as_fd())) {
                    // What is still wrong at the end is said then.
                    self.exchange_login(Moment::Running);
                }
            };
            if !self.profile.login.is_empty() {
                let _ = std::thread::Builder::new().name("login".into()).spawn_scoped(scope, keep);
            }
            work()
        });
        (result, self.exchange_login(Moment::End))
    }

    fn shared_name(&self) -> String {
        format!("{}.json", self.profile.name)
    }

    fn session_logins(&self) -> MutexGuard<'_, SessionLogins> {
        self.logins.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn exchange_login(&self, moment: Moment) -> Vec<String> {
        self.update(|record, logins| self.settle_logins(record, logins, moment))
            .unwrap_or_else(|refusal| vec![format!("the login was not kept: {}", refusal.cause())])
    }

    fn settle_logins(
        &self,
        record: &mut Record,
        shared: &mut Logins,
        moment: Moment,
    ) -> Vec<String> {
        let files: Vec<&LoginFile> =
            self.profile.login.iter().filter(|file| !self.is_set_on_host(file)).collect();
        let mut copies =
            Copies { home: &self.directories.home, shared, agreed: &mut record.logins };
        let mut session = self.session_logins();
        let mut warnings = session.settle(&files, &mut copies, moment);
        if moment != Moment::Running {
            warnings.extend(std::mem::take(&mut session.notices));
        }
        warnings
    }

    /// Whether the user's own settings decide this part of the login, such as the way to sign in.
    fn is_set_on_host(&self, login: &LoginFile) -> bool {
        let has_field = |file: &HostSettings, pointer: &String| {
            let key = pointer.trim_start_matches('/').replace('/', ".");
            !allowlist::select(&file.sorted.kept, &key).is_empty()
        };
        let mut same_file = self.settings.iter().filter(|file| file.path == login.path);
        same_file.any(|file| login.fields.iter().all(|pointer| has_field(file, pointer)))
    }

    /// `change` returns warnings.
    fn update(
        &self,
        change: impl FnOnce(&mut Record, &mut Logins) -> Vec<String>,
    ) -> Result<Vec<String>, Refusal> {
        if self.agent().is_none() {
            return Ok(Vec::new());
        }
        // One lock for every project, because they share the logins.
        let shared = self.data.create_child(LOGINS)?;
        let _lock = shared.lock()?;
        let name = self.shared_name();
        let holder = &self.directories.holder;
        let mut old_record: Record = holder.read_record(RECORD)?.unwrap_or_default();
        let old_logins = shared.read_record::<Logins>(&name)?;
        if old_logins.is_none() {
            // Without the shared copy, what was agreed with it would read as a logout.
            for file in &self.profile.login {
                old_record.logins.remove(&file.path);
            }
        }
        let old_logins = old_logins.unwrap_or_default();
        let mut record = old_record.clone();
        let mut logins = old_logins.clone();
        let warnings = change(&mut record, &mut logins);
        if logins != old_logins {
            shared.save(&name, &logins)?;
        }
        if record != old_record {
            holder.save(RECORD, &record)?;
        }
        Ok(warnings.iter().map(|warning| records::escape(warning)).collect())
    }
}

/// A refusal for each shared login, and each record of a private home, that cannot be read.
pub fn unreadable_records(places: &AppDirs) -> Result<Vec<Refusal>, Refusal> {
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

#[test]
fn saved_copies_open_whole() {
    test_fixtures::assert_opens_whole::<Record>("*/seeded.json");
    test_fixtures::assert_opens_whole::<Logins>("*/logins/*.json");
}
