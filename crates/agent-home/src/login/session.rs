//! Keeps one session's login in step with the one that all projects share, because a token that one
//! session has refreshed is dead in the rest.

use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use config_layers::{LoginFile, LoginPlace, Profile};
use platform::PathWatcher;
use records::{Code, Refusal, escape};
use store::{HostileDir, Lock, PrivateDir};

use super::backups;
use super::keeper::LoginKeeper;
use super::policy::SessionPhase;
use super::sync::{self, LoginCopies, LoginSync};
use super::translator::Translator;
use crate::settings::{HostSettings, get_at};
use crate::setup::AgentSetup;
use crate::stored::{RecordStore, Records};

/// The least time between two looks at the login files, while the command runs.
const LOGIN_SYNC_PAUSE: Duration = Duration::from_secs(2);

/// In a home's [state directory](RecordStore::login_state), this exists while no backup of the login
/// can have a real secret.
const SCRUBBED: &str = "scrubbed";

#[derive(Debug)]
pub(crate) struct SessionLogin {
    sync: Mutex<LoginSync>,
    /// It is `None` for an agent with no `oauth`.
    keeper: Option<Arc<LoginKeeper>>,
    /// Says to other sessions where this one has the login of their home.
    in_use: Option<Lock>,
}

/// What one sync works on.
#[derive(Clone, Copy)]
struct Context<'a> {
    setup: &'a AgentSetup,
    home: &'a HostileDir,
    store: &'a RecordStore,
}

impl SessionLogin {
    pub(crate) fn open(setup: &AgentSetup, store: &RecordStore) -> Result<Self, Refusal> {
        let sync = LoginSync::new(&setup.profile, &setup.args);
        let mut keeper = None;
        if let Some(oauth) = &setup.profile.oauth {
            keeper = Some(Arc::new(LoginKeeper {
                store: store.tokens(&setup.profile)?,
                oauth: oauth.clone(),
                place: setup.login.place,
                requests: setup.login.requests.clone().unwrap_or_default(),
                is_for_signing_in: sync.is_for_signing_in(),
                exchanging: Mutex::default(),
                is_closed: AtomicBool::new(false),
            }));
        }
        Ok(Self { sync: Mutex::new(sync), keeper, in_use: None })
    }

    /// What answers the proxy, if that has anything to do with the login.
    pub(crate) fn keeper(&self) -> Option<Arc<LoginKeeper>> {
        self.keeper.clone().filter(|keeper| !keeper.requests.endpoints.is_empty())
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
            || !sync::is_signed_in(&profile.login, home)
    }

    /// Gives `home` the shared login. If that stays outside, no real secret is left in the agent's
    /// files, or this refuses. Returns warnings, which are not yet escaped.
    pub(crate) fn start(
        &mut self,
        setup: &AgentSetup,
        home: &HostileDir,
        store: &RecordStore,
    ) -> Result<Vec<String>, Refusal> {
        let context = Context { setup, home, store };
        let warnings = store.update(&setup.profile, |records| {
            if self.keeper.is_some() {
                self.in_use = Some(claim_home(setup, &store.login_state(&setup.profile)?)?);
            }
            self.sync(context, records, SessionPhase::Start)
        })??;
        self.scrub_backups(context)?;
        Ok(warnings)
    }

    fn scrub_backups(&self, Context { setup, home, store }: Context<'_>) -> Result<(), Refusal> {
        let Some(keeper) = &self.keeper else { return Ok(()) };
        let state = store.login_state(&setup.profile)?;
        if keeper.place == LoginPlace::Inside {
            return state.remove(SCRUBBED);
        }
        if state.child(SCRUBBED)?.is_none() {
            let grants = keeper.store.read()?;
            let known = grants.known_to(&keeper.store.project, &keeper.store.read_shared_logins()?);
            for file in &setup.profile.login {
                backups::scrub(home, file, &keeper.oauth, &known)?;
            }
            state.create_child(SCRUBBED)?;
        }
        Ok(())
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
        if let Some(keeper) = &self.keeper {
            keeper.close();
        }
        warnings.extend(self.sync_now(context, SessionPhase::End));
        (result, warnings.iter().map(|warning| escape(warning)).collect())
    }

    fn sync_until(&self, context: Context<'_>, stop: &PipeReader) {
        let profile = &context.setup.profile;
        let mut paths: Vec<PathBuf> =
            profile.login.iter().map(|file| context.home.path().join(&file.path)).collect();
        paths.push(context.store.shared_logins_path(profile));
        // Real tokens die with another session's refresh.
        if let Some(keeper) = self.keeper.as_ref().filter(|it| it.place == LoginPlace::Inside) {
            paths.push(keeper.store.path());
        }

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
        let sync = |records: &mut Records| self.sync(context, records, phase);
        context
            .store
            .update(&context.setup.profile, sync)
            .flatten()
            .unwrap_or_else(|refusal| vec![format!("the login was not kept: {}", refusal.cause())])
    }

    fn sync(
        &self,
        Context { setup, home, store }: Context<'_>,
        records: &mut Records,
        phase: SessionPhase,
    ) -> Result<Vec<String>, Refusal> {
        let files: Vec<&LoginFile> = setup
            .profile
            .login
            .iter()
            .filter(|file| !is_set_on_host(file, &setup.settings))
            .collect();
        let tokens = match &self.keeper {
            Some(keeper) => Some((&keeper.oauth, keeper.store.lock()?)),
            None => None,
        };
        let mut copies = LoginCopies {
            translator: Translator { place: setup.login.place, tokens },
            had_real_secret: false,
            home,
            shared: &mut records.shared_logins,
            agreed: &mut records.seeded.logins,
        };
        let mut login_sync = self.lock();
        let mut warnings = login_sync.sync(&files, &mut copies, phase)?;
        if copies.had_real_secret {
            store.login_state(&setup.profile)?.remove(SCRUBBED)?;
        }
        if phase != SessionPhase::Running {
            warnings.extend(login_sync.take_notices());
        }
        Ok(warnings)
    }

    fn lock(&self) -> MutexGuard<'_, LoginSync> {
        self.sync.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Refuses if a running session has the login of the same home in the other place, since each would
/// find the other's tokens in its files. Call it under the lock of the shared logins.
fn claim_home(setup: &AgentSetup, state: &PrivateDir) -> Result<Lock, Refusal> {
    let (own, other) = match setup.login.place {
        LoginPlace::Outside => ("outside", "inside"),
        LoginPlace::Inside => ("inside", "outside"),
    };
    if state.create_child(other)?.try_lock()?.is_none() {
        let agent = &setup.profile.name;
        let cause = format!(
            "{agent} is running in this project with `login = \"{other}\"`, and its sessions share a home"
        );
        return Err(Refusal::new(Code::ConfigInvalid, cause, "End that session first."));
    }
    state.create_child(own)?.lock_shared()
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
