//! The secrets of one session: their values now and before, and whether each is fresh.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, SystemTime};

use records::{Code, Refusal};

use crate::source::Failure;
use crate::{MIN_MASKED, Masks, Source, Value};

/// How many values of one secret stay masked, and how many bytes they may have between them.
const MAX_REMEMBERED: usize = 256;
const MAX_REMEMBERED_SIZE: usize = 256 << 10;
const FIRST_RETRY: Duration = Duration::from_secs(1);

/// One secret to keep.
#[derive(Debug)]
pub struct Spec {
    /// What it is called in messages and in masked output.
    pub label: String,
    /// Where it comes from.
    pub source: Source,
    /// The JSON pointers that will be asked for.
    pub fields: BTreeSet<String>,
    /// When to fetch it again.
    pub refresh: Option<Refresh>,
}

/// When to fetch a secret again.
#[derive(Debug, Clone, Copy)]
pub struct Refresh {
    /// After a success.
    pub every: Duration,
    /// After a failure the wait starts at a second, and doubles up to this.
    pub max_backoff: Duration,
}

/// The secrets of one session, by the caller's own keys.
#[derive(Debug)]
pub struct Vault<K> {
    specs: BTreeMap<K, Spec>,
    state: Mutex<State<K>>,
}

#[derive(Debug)]
struct State<K> {
    held: BTreeMap<K, Held>,
    /// Built when first needed after a change.
    masks: Option<Arc<Masks>>,
}

#[derive(Debug, Default)]
struct Held {
    /// The newest first.
    values: VecDeque<Fetched>,
    stale: Option<Failure>,
}

/// The whole value under `None`, and each field under its pointer.
type Fetched = BTreeMap<Option<String>, Value>;

impl<K: Ord + Clone + Send + Sync + 'static> Vault<K> {
    /// Fetches every secret, all at once. A source may prompt the user.
    pub fn open(specs: BTreeMap<K, Spec>) -> Result<Arc<Self>, Refusal> {
        let held = thread::scope(|scope| {
            let start =
                |spec| thread::Builder::new().spawn_scoped(scope, move || fetch(spec, true));
            let may_wait = |spec: &Spec| !matches!(spec.source, Source::Variable(..));
            let threads: Vec<_> =
                specs.values().map(|spec| may_wait(spec).then(|| start(spec))).collect();
            let finished = specs.iter().zip(threads).map(|((key, spec), thread)| {
                let fetched = match thread {
                    Some(thread) => thread.map_err(Refusal::io("start a thread"))?.join(),
                    None => Ok(fetch(spec, true)),
                };
                match fetched.unwrap_or_else(|_| Err("its source crashed".into())) {
                    Ok(value) => Ok((key.clone(), Held { values: [value].into(), stale: None })),
                    Err(Failure { code, cause }) => {
                        let cause = format!("the secret {} is unavailable: {cause}", spec.label);
                        Err(Refusal::new(code, cause, spec.source.remedy()))
                    }
                }
            });
            finished.collect::<Result<_, _>>()
        })?;
        Ok(Arc::new(Self { specs, state: Mutex::new(State { held, masks: None }) }))
    }

    /// Starts a thread for each secret that is to be refreshed. They end with the vault.
    pub fn keep_fresh(self: &Arc<Self>) -> Result<(), Refusal> {
        for (key, spec) in &self.specs {
            if let Some(refresh) = spec.refresh {
                let (vault, key) = (Arc::downgrade(self), key.clone());
                let work = move || Self::refresh_forever(&vault, &key, refresh);
                let started = thread::Builder::new().name("refresh".into()).spawn(work);
                started.map_err(Refusal::io("start a thread"))?;
            }
        }
        Ok(())
    }

    /// The secret's current value, or one field of it.
    pub fn get(&self, key: &K, field: Option<&str>) -> Result<Value, Refusal> {
        let state = self.state();
        let (held, label) =
            (state.held.get(key), self.specs.get(key).map_or("", |spec| &spec.label));
        // The cause can name files and keyring entries, so only the user's `status` gives it.
        if held.is_some_and(|held| held.stale.is_some()) {
            let remedy =
                "Airlock keeps trying, so try again soon. The user's `airlock status` says why.";
            let cause = format!("the secret {label} could not be refreshed");
            return Err(Refusal::new(Code::SecretStale, cause, remedy));
        }
        let value = held.and_then(|held| held.values.front()?.get(&field.map(str::to_owned)));
        value.cloned().ok_or_else(|| {
            let cause = format!("the session holds no such secret {label}");
            Refusal::new(Code::SecretUnavailable, cause, "Start the session again.")
        })
    }

    /// What to mask: every value that any secret has had.
    pub fn masks(&self) -> Arc<Masks> {
        let State { held, masks } = &mut *self.state();
        let build = || {
            let labelled =
                self.specs.values().zip(held.values()).map(|(spec, held)| {
                    (&*spec.label, held.values.iter().flat_map(BTreeMap::values))
                });
            Arc::new(Masks::new(labelled))
        };
        masks.get_or_insert_with(build).clone()
    }

    /// The secret's number among the [`masks`](Self::masks).
    pub fn owner(&self, key: &K) -> Option<usize> {
        self.specs.keys().position(|known| known == key)
    }

    /// Each secret's label, and why it is stale if it is.
    pub fn health(&self) -> Vec<(String, Option<String>)> {
        let state = self.state();
        let causes = state.held.values().map(|held| Some(held.stale.as_ref()?.cause.clone()));
        self.specs.values().map(|spec| spec.label.clone()).zip(causes).collect()
    }

    /// A sentence for each value that is too short to mask.
    pub fn warnings(&self) -> Vec<String> {
        let (state, mut warnings) = (self.state(), Vec::new());
        for (spec, held) in self.specs.values().zip(state.held.values()) {
            let values = held.values.front().into_iter().flatten();
            for (field, _) in values.filter(|(_, value)| value.expose().len() < MIN_MASKED) {
                let part = field
                    .as_ref()
                    .map(|field| format!("the field {field} of "))
                    .unwrap_or_default();
                warnings.push(records::escape(&format!(
                    "{part}the secret {} is too short to mask safely (under {MIN_MASKED} bytes), so \
                     a tool's output can show it",
                    spec.label
                )));
            }
        }
        warnings
    }

    fn refresh_forever(vault: &Weak<Self>, key: &K, refresh: Refresh) -> Option<()> {
        let mut failures = 0;
        loop {
            sleep_by_the_clock(refresh.wait_after(failures));
            let vault = vault.upgrade()?;
            let fetched = fetch(vault.specs.get(key)?, false);
            failures = if fetched.is_ok() { 0 } else { failures.saturating_add(1) };
            let State { held, masks } = &mut *vault.state();
            if held.get_mut(key)?.update(fetched) {
                *masks = None;
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State<K>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Held {
    /// Returns whether there is a new value to mask.
    fn update(&mut self, fetched: Result<Fetched, Failure>) -> bool {
        self.stale = fetched.as_ref().err().cloned();
        let Ok(fetched) = fetched else { return false };
        let before = self.values.len();
        self.values.retain(|old| {
            old.get(&None).map(Value::expose) != fetched.get(&None).map(Value::expose)
        });
        self.values.push_front(fetched);
        let is_new = self.values.len() > before;
        let mut size = 0;
        self.values.retain(|fetched| {
            size += fetched.get(&None).map_or(0, |value| value.expose().len());
            size <= MAX_REMEMBERED_SIZE
        });
        self.values.truncate(MAX_REMEMBERED);
        is_new
    }
}

impl Refresh {
    fn wait_after(self, failures: u32) -> Duration {
        match failures.checked_sub(1) {
            None => self.every,
            Some(retries) => {
                FIRST_RETRY.saturating_mul(2u32.saturating_pow(retries)).min(self.max_backoff)
            }
        }
    }
}

fn fetch(spec: &Spec, attended: bool) -> Result<Fetched, Failure> {
    let whole = spec.source.fetch(attended)?;
    let field = |pointer: &String| Ok((Some(pointer.clone()), whole.field(pointer)?));
    spec.fields.iter().map(field).chain([Ok((None, whole.clone()))]).collect()
}

/// Tokens expire while a laptop is suspended, and a plain sleep does not count that time.
fn sleep_by_the_clock(duration: Duration) {
    let (start, mut left) = (SystemTime::now(), duration);
    while !left.is_zero() {
        thread::sleep(left.min(Duration::from_secs(5)));
        left = duration.saturating_sub(start.elapsed().unwrap_or(duration));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_back_off_to_their_limit() {
        let refresh =
            Refresh { every: Duration::from_secs(3000), max_backoff: Duration::from_secs(5) };
        let waits =
            [0, 1, 2, 3, 4, u32::MAX].map(|failures| refresh.wait_after(failures).as_secs());
        assert_eq!(waits, [3000, 1, 2, 4, 5, 5]);
    }
}
