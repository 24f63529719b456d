//! One session's private home, from before its sandbox is built until its command has ended.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, Scope};
use std::time::Duration;

use config_layers::{Config, LoginFile, Profile};
use confine::Policy;
use platform::PathWatcher;
use project::ApprovedProject;
use records::{Environment, Refusal, escape};
use store::{PrivateDir, ProjectState};

use crate::directories::Directories;
use crate::git::{self, GitFiles};
use crate::host::HostHome;
use crate::login::{self, LoginCopies, LoginSync};
use crate::login_policy::SessionPhase;
use crate::provider::ProviderSetup;
use crate::settings::{self, HostSettings};
use crate::stored::{self, Records};
use crate::{allowlist, layout};

/// The least time between two looks at the login files, while the command runs.
const LOGIN_SYNC_PAUSE: Duration = Duration::from_secs(2);

/// The directory that a session's sandbox has for `$HOME`. It lasts from one session to the next,
/// and belongs to one agent in one project.
#[derive(Debug)]
pub struct PrivateHome {
    /// Airlock's data directory, which holds the logins that all projects share.
    app_data: PrivateDir,
    directories: Directories,
    host: HostHome,
    profile: Profile,
    /// The user's own arguments to the agent.
    args: Vec<OsString>,
    settings: Vec<HostSettings>,
    /// Variables of the user's that add to the agent's requests, and that stay outside.
    left_out_variables: BTreeSet<String>,
    login_sync: Mutex<LoginSync>,
}

impl PrivateHome {
    /// Opens or creates the home for `profile`, and reads the agent's settings on the host.
    ///
    /// `args` are the command's, with the profile's own first if it has been given them.
    pub fn open(
        project: &ApprovedProject,
        profile: Profile,
        args: &[OsString],
    ) -> Result<Self, Refusal> {
        let _span = tracing::debug_span!("open private home").entered();
        let profile_args: Vec<OsString> = profile.args.iter().map(OsString::from).collect();
        let args = args.strip_prefix(profile_args.as_slice()).unwrap_or(args).to_vec();

        let host = HostHome::of(project, &profile);
        let mut settings = settings::read_all(&host, &profile, &args);
        if let Some(variables_key) = &profile.provider.variables_key {
            for file in &mut settings {
                file.drop_variables_set_by(project.config(), variables_key);
            }
        }

        let app_dirs = &project.host().app_dirs;
        let project_data =
            ProjectState::locate(app_dirs, &project.bases().root)?.data_directory()?;
        let app_data = PrivateDir::create(&app_dirs.data)?;
        let directories = Directories::open(project, project_data, &profile)?;
        tracing::debug!(path = ?directories.home.path(), "opened the private home");
        Ok(Self {
            app_data,
            directories,
            login_sync: Mutex::new(LoginSync::new(&profile, &args)),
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

    /// The project's data directory, which holds all of its homes.
    pub fn project_data_dir(&self) -> &Path {
        self.directories.project_data.path()
    }

    /// The agent whose home it is, or `None` for the home of commands with no profile.
    pub fn agent(&self) -> Option<&'static str> {
        layout::agent_of(&self.profile)
    }

    /// Mounts the caches that the project's homes share. The sandbox has its home at `home_inside`.
    /// Call it once `policy` has all its grants.
    pub fn add_caches(&self, policy: &mut Policy, home_inside: &Path) {
        self.directories.add_caches(policy, home_inside);
    }

    /// Adds to `env` what the agent's provider needs. Refuses the launch unless the agent would
    /// then send its requests where it does on the host.
    pub fn bring_provider(
        &mut self,
        config: &Config,
        env: &mut Environment,
    ) -> Result<(), Refusal> {
        let setup = ProviderSetup::read(&self.profile, &self.host, &self.settings, &self.args);
        self.left_out_variables = setup.bring(config, env)?;
        Ok(())
    }

    /// Read-only files that carry the user's git identity. `signing_keys` are the public SSH keys
    /// that may sign, each with the path of its file.
    pub fn git_files(&self, signing_keys: Vec<(&Path, &str)>) -> GitFiles {
        git::files(&self.host, &signing_keys)
    }

    /// The ports on which the agent awaits the browser during a sign-in, if one is to be expected.
    pub fn callback_ports(&self, args: &[OsString]) -> &[u16] {
        let ports = &self.profile.callback_ports;
        if ports.is_empty() {
            return &[];
        }
        let expects_sign_in = self.login_sync().is_for_signing_in()
            || args.iter().any(|arg| arg == "login")
            || !login::is_signed_in(&self.profile.login, &self.directories.home);
        if expects_sign_in { ports } else { &[] }
    }

    /// Copies in the user's settings and the shared login. Returns warnings, escaped.
    pub fn seed(&self) -> Result<Vec<String>, Refusal> {
        let _span = tracing::debug_span!("seed private home").entered();
        let home = &self.directories.home;
        // Without this file, `git config --global` would try to write the read-only one instead.
        home.create_empty(".gitconfig".as_ref());

        self.update_records(|records| {
            let mut warnings = Vec::new();
            for file in &self.settings {
                let seeded = records.seeded.settings.entry(file.path.clone()).or_default();
                if let Err(warning) = file.seed(home, seeded) {
                    warnings.push(warning);
                }
                let reported = records.seeded.reported.entry(file.path.clone()).or_default();
                warnings.extend(file.new_notices(reported));
            }
            let reported = records.seeded.reported.entry(self.profile.name.into()).or_default();
            warnings.extend(self.new_variable_notices(reported));
            warnings.extend(self.sync_logins(records, SessionPhase::Start));
            warnings
        })
    }

    /// Does `work`, and meanwhile keeps the login in step with other sessions, because a token that
    /// one of them has refreshed is dead in the rest. Returns its result, and escaped warnings.
    pub fn while_syncing_login<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<String>) {
        let mut warnings = Vec::new();
        let result = thread::scope(|scope| {
            // The thread runs until this is dropped, which is before the scope waits for it.
            let _keep_running = self.spawn_login_thread(scope).unwrap_or_else(|error| {
                warnings.push(format!(
                    "the login was not shared with other sessions while this one ran: {error}"
                ));
                None
            });
            work()
        });
        let _span = tracing::debug_span!("save login").entered();
        warnings.extend(self.sync_logins_now(SessionPhase::End));
        (result, warnings)
    }

    /// Starts a thread that syncs the login whenever it changes, unless the agent has no login. The
    /// thread ends when the returned pipe is closed.
    fn spawn_login_thread<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
    ) -> io::Result<Option<PipeWriter>> {
        if self.profile.login.is_empty() {
            return Ok(None);
        }
        let (stop, keep_running) = io::pipe()?;
        let builder = thread::Builder::new().name("login".into());
        builder.spawn_scoped(scope, move || self.sync_logins_until(&stop))?;
        Ok(Some(keep_running))
    }

    fn sync_logins_until(&self, stop: &PipeReader) {
        let mut paths: Vec<PathBuf> =
            self.profile.login.iter().map(|file| self.path().join(&file.path)).collect();
        paths.push(stored::shared_logins_path(&self.app_data, &self.profile));

        let mut watcher = PathWatcher::new(paths, LOGIN_SYNC_PAUSE);
        while watcher.wait(Some(stop.as_fd())) {
            // The agent has the terminal now. What is still wrong at the end is reported then.
            let problems = self.sync_logins_now(SessionPhase::Running);
            if !problems.is_empty() {
                tracing::debug!(count = problems.len(), "could not sync a login for now");
            }
        }
    }

    /// Locks the records and syncs the login. Returns warnings, escaped.
    fn sync_logins_now(&self, phase: SessionPhase) -> Vec<String> {
        self.update_records(|records| self.sync_logins(records, phase))
            .unwrap_or_else(|refusal| vec![format!("the login was not kept: {}", refusal.cause())])
    }

    /// Returns warnings, which are not yet escaped.
    fn sync_logins(&self, records: &mut Records, phase: SessionPhase) -> Vec<String> {
        let files: Vec<&LoginFile> =
            self.profile.login.iter().filter(|file| !self.is_set_on_host(file)).collect();
        let mut copies = LoginCopies {
            home: &self.directories.home,
            shared: &mut records.shared_logins,
            agreed: &mut records.seeded.logins,
        };
        let mut login_sync = self.login_sync();
        let mut warnings = login_sync.sync(&files, &mut copies, phase);
        if phase != SessionPhase::Running {
            warnings.extend(login_sync.take_notices());
        }
        warnings
    }

    fn login_sync(&self) -> MutexGuard<'_, LoginSync> {
        self.login_sync.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the user's own settings decide this part of the login, such as the way to sign in.
    fn is_set_on_host(&self, login: &LoginFile) -> bool {
        let has_field = |file: &HostSettings, pointer: &String| {
            let key = pointer.trim_start_matches('/').replace('/', ".");
            !allowlist::select(&file.filtered.kept, &key).is_empty()
        };
        let mut same_file = self.settings.iter().filter(|file| file.path == login.path);
        same_file.any(|file| login.fields.iter().all(|pointer| has_field(file, pointer)))
    }

    /// Names each variable that stays outside and is not yet `reported`, and updates that set.
    fn new_variable_notices(&self, reported: &mut BTreeSet<String>) -> Vec<String> {
        let mut notices = Vec::new();
        for name in self.left_out_variables.difference(reported) {
            notices.push(format!(
                "{name} may hold a secret, so it stays outside. To hand it over, use \
                 `--passthrough-env {name}`."
            ));
        }
        reported.clone_from(&self.left_out_variables);
        notices
    }

    /// Lets `change` edit the records, and escapes the warnings that it returns. Commands with no
    /// profile have neither settings nor a login, so for them it does nothing.
    fn update_records(
        &self,
        change: impl FnOnce(&mut Records) -> Vec<String>,
    ) -> Result<Vec<String>, Refusal> {
        if self.agent().is_none() {
            return Ok(Vec::new());
        }
        let project_data = &self.directories.project_data;
        let warnings = stored::update(&self.app_data, project_data, &self.profile, change)?;
        Ok(warnings.iter().map(|warning| escape(warning)).collect())
    }
}
