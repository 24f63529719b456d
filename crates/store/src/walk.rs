//! Visits a tree's directories, on several threads if there are many.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// How many directories are visited before threads start. A small tree is done sooner than a thread
/// could start.
const VISITS_BEFORE_THREADS: usize = 64;
const MAX_THREADS: usize = 8;

/// Calls `visit` for each job, and for each that it adds. Returns each thread's output.
pub fn walk<Job: Send, Output: Default + Send>(
    mut pending: Vec<Job>,
    visit: impl Fn(Job, &mut Output, &mut Vec<Job>) + Sync,
) -> Vec<Output> {
    let mut first = Output::default();
    for _ in 0..VISITS_BEFORE_THREADS {
        match pending.pop() {
            Some(job) => visit(job, &mut first, &mut pending),
            None => return vec![first],
        }
    }
    let queue = Queue { state: Mutex::new(State { pending, busy: 0 }), changed: Condvar::new() };
    let outputs = Mutex::new(vec![first]);
    let work = || {
        let mut output = Output::default();
        let mut found = Vec::new();
        while let Some(job) = queue.take() {
            visit(job, &mut output, &mut found);
            queue.finish(&mut found);
        }
        lock(&outputs).push(output);
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    std::thread::scope(|scope| {
        for _ in 1..threads {
            let spawned = std::thread::Builder::new().name("walk".into()).spawn_scoped(scope, work);
            if let Err(error) = spawned {
                // The threads that have started, and this one, do all the work.
                tracing::debug!(%error, "could not start a thread for the walk");
                break;
            }
        }
        work();
    });
    outputs.into_inner().unwrap_or_else(PoisonError::into_inner)
}

struct Queue<Job> {
    state: Mutex<State<Job>>,
    changed: Condvar,
}

struct State<Job> {
    pending: Vec<Job>,
    /// How many jobs are under way, and so may add more.
    busy: usize,
}

impl<Job> Queue<Job> {
    fn take(&self) -> Option<Job> {
        let must_wait = |state: &mut State<Job>| state.pending.is_empty() && state.busy > 0;
        let waited = self.changed.wait_while(lock(&self.state), must_wait);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        let job = state.pending.pop()?;
        state.busy += 1;
        Some(job)
    }

    fn finish(&self, found: &mut Vec<Job>) {
        let mut state = lock(&self.state);
        let others_may_be_waiting = state.pending.is_empty();
        state.pending.append(found);
        state.busy -= 1;
        if others_may_be_waiting {
            self.changed.notify_all();
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
