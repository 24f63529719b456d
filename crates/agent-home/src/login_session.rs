//! Keeps one session's login in step with the one that all projects share, because a token that one
//! session has refreshed is dead in the rest.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use config_layers::{LoginFile, Profile};
use platform::PathWatcher;
use records::escape;
use store::HostileDir;

use crate::login::{self, LoginCopies, LoginSync};
use crate::login_policy::SessionPhase;
use crate::settings::{HostSettings, get_at};
use crate::setup::AgentSetup;
use crate::stored::{RecordStore, Records};

/// The least time between two looks at the login files, while the command runs.
const LOGIN_SYNC_PAUSE: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(crate) struct SessionLogin(Mutex<LoginSync>);

/// What one sync works on.
#[derive(Clone, Copy)]
struct Context<'a> {
    setup: &'a AgentSetup,
    home: &'a HostileDir,
    store: &'a RecordStore,
}

impl SessionLogin {
    pub(crate) fn new(setup: &AgentSetup) -> Self {
        Self(Mutex::new(LoginSync::new(&setup.profile, &setup.args)))
    }

    /// Whether the user is likely to sign in during this session.
    pub(crate) fn expects_sign_in(
        &self,
        profile: &Profile,
        home: &HostileDir,
        args: &[OsString],
    ) -> bool {
        self.lock().is_for_signing_in()
            || args.iter().any(|arg| arg == "login")
            || !login::is_signed_in(&profile.login, home)
    }

    /// Gives `home` the shared login. Returns warnings, which are not yet escaped.
    pub(crate) fn start(
        &self,
        setup: &AgentSetup,
        home: &HostileDir,
        records: &mut Records,
    ) -> Vec<String> {
        self.sync(setup, home, records, SessionPhase::Start)
    }

    /// Does `work`, and syncs the login whenever it changes meanwhile, and once more at the end.
    /// Returns its result, and escaped warnings.
    pub(crate) fn while_syncing<T>(
        &self,
        setup: &AgentSetup,
        home: &HostileDir,
        store: &RecordStore,
        work: impl FnOnce() -> T,
    ) -> (T, Vec<String>) {
        if setup.profile.login.is_empty() {
            return (work(), Vec::new());
        }
        let context = Context { setup, home, store };
        let mut warnings = Vec::new();
        let result = thread::scope(|scope| {
            // The thread runs until the pipe is closed, which is before the scope waits for it.
            let keep_running = io::pipe().and_then(|(stop, keep_running)| {
                let builder = thread::Builder::new().name("login".into());
                builder.spawn_scoped(scope, move || self.sync_until(context, &stop))?;
                Ok(keep_running)
            });
            if let Err(error) = &keep_running {
                warnings.push(format!(
                    "the login was not shared with other sessions while this one ran: {error}"
                ));
            }
            work()
        });
        let _span = tracing::debug_span!("save login").entered();
        warnings.extend(self.sync_now(context, SessionPhase::End));
        (result, warnings.iter().map(|warning| escape(warning)).collect())
    }

    fn sync_until(&self, context: Context<'_>, stop: &PipeReader) {
        let profile = &context.setup.profile;
        let mut paths: Vec<PathBuf> =
            profile.login.iter().map(|file| context.home.path().join(&file.path)).collect();
        paths.push(context.store.shared_logins_path(profile));

        let mut watcher = PathWatcher::new(paths, LOGIN_SYNC_PAUSE);
        while watcher.wait(Some(stop.as_fd())) {
            // The agent has the terminal now. What is still wrong at the end is reported then.
            let problems = self.sync_now(context, SessionPhase::Running);
            if !problems.is_empty() {
                tracing::debug!(count = problems.len(), "could not sync a login for now");
            }
        }
    }

    /// Locks the records and syncs the login. Returns warnings.
    fn sync_now(&self, context: Context<'_>, phase: SessionPhase) -> Vec<String> {
        let Context { setup, home, store } = context;
        store
            .update(&setup.profile, |records| self.sync(setup, home, records, phase))
            .unwrap_or_else(|refusal| vec![format!("the login was not kept: {}", refusal.cause())])
    }

    fn sync(
        &self,
        setup: &AgentSetup,
        home: &HostileDir,
        records: &mut Records,
        phase: SessionPhase,
    ) -> Vec<String> {
        let files: Vec<&LoginFile> = setup
            .profile
            .login
            .iter()
            .filter(|file| !is_set_on_host(file, &setup.settings))
            .collect();
        let mut copies = LoginCopies {
            home,
            shared: &mut records.shared_logins,
            agreed: &mut records.seeded.logins,
        };
        let mut login_sync = self.lock();
        let mut warnings = login_sync.sync(&files, &mut copies, phase);
        if phase != SessionPhase::Running {
            warnings.extend(login_sync.take_notices());
        }
        warnings
    }

    fn lock(&self) -> MutexGuard<'_, LoginSync> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether the user's own settings decide this part of the login, such as the way to sign in.
fn is_set_on_host(login: &LoginFile, settings: &[HostSettings]) -> bool {
    let has_field = |file: &HostSettings, pointer: &String| {
        let keys: Vec<String> = pointer.split('/').skip(1).map(String::from).collect();
        get_at(&file.filtered.kept, &keys).is_some()
    };
    let mut same_file = settings.iter().filter(|file| file.path == login.path);
    same_file.any(|file| login.fields.iter().all(|pointer| has_field(file, pointer)))
}
