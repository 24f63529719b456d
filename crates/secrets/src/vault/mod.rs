//! The secrets of one session: their values now and before, and whether each is fresh.

mod history;
mod spec;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, SystemTime};

use records::{Code, Refusal};
use tracing::{debug, debug_span};

use self::history::{History, Version};
pub use self::spec::{FailureWording, RefreshSchedule, SecretSpec};
use crate::redact::{MIN_MASKED_LENGTH, Masks};
use crate::source::{FetchError, Prompting};
use crate::value::SecretValue;

/// How often a refresh thread that is waiting looks at the wall clock.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// How many secrets one session may come by while it runs. None is ever forgotten.
const MAX_CAUGHT: usize = 2048;
/// What such a secret is called in masked output.
const CAUGHT_LABEL: &str = "login";

/// The secrets of one session, under keys of the caller's choosing.
#[derive(Debug)]
pub struct Vault<K> {
    specs: BTreeMap<K, SecretSpec>,
    state: Mutex<State<K>>,
}

/// Whether one secret is fresh.
#[derive(Debug)]
pub struct SecretHealth {
    /// The secret's label.
    pub label: String,
    /// Why its last refresh failed, if it did.
    pub refresh_error: Option<String>,
}

#[derive(Debug)]
struct State<K> {
    /// It has the same keys as the vault's `specs`, so the two iterate in step.
    histories: BTreeMap<K, History>,
    /// The masks for those values. They are built when first needed after a change.
    masks: Option<Arc<Masks>>,
    /// The secrets that have no source, because the session came by them while it ran.
    caught: Vec<SecretValue>,
    /// The masks for both kinds, which are built likewise.
    masks_with_caught: Option<Arc<Masks>>,
}

impl<K: Ord + Clone + Send + Sync + 'static> Vault<K> {
    /// Fetches every secret, in parallel. A source may prompt the user.
    pub fn open(specs: BTreeMap<K, SecretSpec>) -> Result<Arc<Self>, Refusal> {
        let _span = debug_span!("fetch secrets").entered();
        let histories = fetch_all(&specs)?;
        let state = Mutex::new(State {
            histories,
            masks: None,
            caught: Vec::new(),
            masks_with_caught: None,
        });
        Ok(Arc::new(Self { specs, state }))
    }

    /// Starts a thread for each secret that is to be refreshed. The threads end with the vault.
    pub fn start_refreshing(self: &Arc<Self>) -> Result<(), Refusal> {
        for (key, spec) in &self.specs {
            let Some(schedule) = spec.refresh else { continue };
            let vault = Arc::downgrade(self);
            let key = key.clone();
            thread::Builder::new()
                .name("refresh".into())
                .spawn(move || Self::refresh_until_dropped(&vault, &key, schedule))
                .map_err(Refusal::io("start a thread"))?;
        }
        Ok(())
    }

    /// The secret's current value, or one field of it. A stale secret is refused.
    pub fn get(&self, key: &K, field: Option<&str>) -> Result<SecretValue, Refusal> {
        let label = self.specs.get(key).map_or("", |spec| &spec.label);
        let state = self.state();
        let history = state.histories.get(key);

        // The agent sees this refusal, so it leaves out why the refresh failed: that can name files
        // and keyring entries.
        if history.is_some_and(|history| history.refresh_error.is_some()) {
            let cause = format!("the secret {label} could not be refreshed");
            let remedy =
                "Airlock keeps trying, so try again soon. The user's `airlock status` says why.";
            return Err(Refusal::new(Code::SecretStale, cause, remedy));
        }

        let current = history.and_then(History::current);
        let Some(value) = current.and_then(|version| version.get(field)) else {
            let cause = format!("the session holds no such secret {label}");
            return Err(Refusal::new(Code::SecretUnavailable, cause, "Start the session again."));
        };
        Ok(value.clone())
    }

    /// What to mask: the current and earlier values of every secret.
    pub fn masks(&self) -> Arc<Masks> {
        let State { histories, masks, .. } = &mut *self.state();
        let masks = masks.get_or_insert_with(|| {
            let labels = self.specs.values().map(|spec| spec.label.as_str());
            let values = histories.values().map(History::values);
            Arc::new(Masks::new(labels.zip(values)))
        });
        masks.clone()
    }

    /// Adds a secret that the session has come by, such as a login's token, to
    /// [`masks_with_caught`](Self::masks_with_caught). If this refuses, the secret must not be used.
    pub fn add_caught(&self, value: SecretValue) -> Result<(), Refusal> {
        let mut state = self.state();
        if state.caught.iter().any(|known| known.expose() == value.expose()) {
            return Ok(());
        }
        if state.caught.len() >= MAX_CAUGHT {
            let cause = "this session has used more tokens than can be masked";
            return Err(Refusal::new(Code::LimitExceeded, cause, "Start the session again."));
        }
        state.caught.push(value);
        state.masks_with_caught = None;
        Ok(())
    }

    /// The [`masks`](Self::masks), with the secrets that were caught.
    ///
    /// A sandbox can choose such a secret, so these must not decide what a log or a report hides.
    pub fn masks_with_caught(&self) -> Arc<Masks> {
        if self.state().caught.is_empty() {
            return self.masks();
        }
        let State { histories, caught, masks_with_caught, .. } = &mut *self.state();
        let masks = masks_with_caught.get_or_insert_with(|| {
            let mut secrets: Vec<(&str, Vec<&SecretValue>)> = Vec::new();
            for (spec, history) in self.specs.values().zip(histories.values()) {
                secrets.push((&spec.label, history.values().collect()));
            }
            secrets.push((CAUGHT_LABEL, caught.iter().collect()));
            Arc::new(Masks::new(secrets))
        });
        masks.clone()
    }

    /// The secret's index among the [`masks`](Self::masks).
    pub fn index_of(&self, key: &K) -> Option<usize> {
        self.specs.keys().position(|known| known == key)
    }

    /// Whether each secret is fresh.
    pub fn secret_health(&self) -> Vec<SecretHealth> {
        let state = self.state();
        let mut health = Vec::new();
        for (spec, history) in self.specs.values().zip(state.histories.values()) {
            let refresh_error = history.refresh_error.as_ref().map(|error| error.cause.clone());
            health.push(SecretHealth { label: spec.label.clone(), refresh_error });
        }
        health
    }

    /// A sentence for each value that is too short to mask.
    pub fn warnings(&self) -> Vec<String> {
        let is_too_short = |value: &SecretValue| value.expose().len() < MIN_MASKED_LENGTH;
        let state = self.state();
        let mut warnings = Vec::new();

        for (SecretSpec { label, .. }, history) in self.specs.values().zip(state.histories.values())
        {
            let Some(current) = history.current() else { continue };
            if is_too_short(&current.whole) {
                warnings.push(too_short_warning(&format!("the secret {label}")));
            }
            for (pointer, value) in &current.fields {
                if is_too_short(value) {
                    let subject = format!("the field {pointer} of the secret {label}");
                    warnings.push(too_short_warning(&subject));
                }
            }
        }
        warnings
    }

    /// The body of a refresh thread. It does not keep the vault alive while it sleeps.
    fn refresh_until_dropped(vault: &Weak<Self>, key: &K, schedule: RefreshSchedule) {
        let mut failures: u32 = 0;
        loop {
            sleep_by_wall_clock(schedule.wait_after(failures));
            let Some(vault) = vault.upgrade() else { return };
            let Some(spec) = vault.specs.get(key) else { return };

            // The fetch can be slow, so the lock is taken only after it.
            let fetched = Version::fetch(spec, Prompting::Forbidden);
            failures = if fetched.is_ok() { 0 } else { failures.saturating_add(1) };
            let changed = vault.record_refresh(key, fetched);
            debug!(
                name = spec.label,
                changed,
                failures,
                next_in = ?schedule.wait_after(failures),
                "a secret's refresh has ended",
            );
        }
    }

    /// Stores the result of a refresh, and returns whether it brought a new value.
    fn record_refresh(&self, key: &K, fetched: Result<Version, FetchError>) -> bool {
        let mut state = self.state();
        let Some(history) = state.histories.get_mut(key) else { return false };
        let is_new = history.update(fetched);
        if is_new {
            state.masks = None;
            state.masks_with_caught = None;
        }
        is_new
    }

    fn state(&self) -> MutexGuard<'_, State<K>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Fetches every secret for the first time. Each source that may block gets a thread of its own.
fn fetch_all<K: Ord + Clone>(
    specs: &BTreeMap<K, SecretSpec>,
) -> Result<BTreeMap<K, History>, Refusal> {
    thread::scope(|scope| {
        let mut threads = BTreeMap::new();
        for (key, spec) in specs {
            if spec.source.may_block() {
                let fetch = move || Version::fetch(spec, Prompting::Allowed);
                threads.insert(key, thread::Builder::new().spawn_scoped(scope, fetch));
            }
        }

        let mut histories = BTreeMap::new();
        for (key, spec) in specs {
            let fetched = match threads.remove(key) {
                Some(spawned) => {
                    let thread = spawned.map_err(Refusal::io("start a thread"))?;
                    thread.join().unwrap_or_else(|_panic| Err("its source crashed".into()))
                }
                None => Version::fetch(spec, Prompting::Allowed),
            };
            let version = fetched.map_err(|error| unavailable(spec, &error))?;
            histories.insert(key.clone(), History::new(version));
        }
        Ok(histories)
    })
}

fn unavailable(spec: &SecretSpec, error: &FetchError) -> Refusal {
    let (code, subject) = match &spec.failure {
        Some(FailureWording { code, subject }) => (*code, subject.clone()),
        None => (error.code, format!("the secret {}", spec.label)),
    };
    Refusal::new(code, format!("{subject} is unavailable: {}", error.cause), spec.source.remedy())
}

fn too_short_warning(subject: &str) -> String {
    records::escape(&format!(
        "{subject} is too short to mask safely (under {MIN_MASKED_LENGTH} bytes), so a tool's output can \
         show it"
    ))
}

/// Sleeps until the wall clock has moved on by `duration`. Tokens expire while a laptop is
/// suspended, and a plain sleep does not count that time.
fn sleep_by_wall_clock(duration: Duration) {
    let started = SystemTime::now();
    let mut time_left = duration;
    while !time_left.is_zero() {
        thread::sleep(time_left.min(CLOCK_CHECK_INTERVAL));
        // If the clock was set back past the start, the wait ends: an early refresh is harmless.
        let elapsed = started.elapsed().unwrap_or(duration);
        time_left = duration.saturating_sub(elapsed);
    }
}
