//! Shares the files of a tree among several threads, and reports their progress.

use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;

use records::{Code, Refusal};

/// Small enough to share out one large directory, and large enough to be worth opening it for.
const BATCH_SIZE: usize = 64;
const MAX_THREADS: usize = 8;
const BUFFER_SIZE: usize = 128 << 10;

/// Is called with the progress, from any thread. It returns whether to go on.
pub type Observer<'a> = &'a (dyn Fn(Progress) -> bool + Sync);

/// Is told how far a pass has come, from any thread.
pub type ShowProgress<'a> = &'a (dyn Fn(Progress) + Sync);

/// How far a pass over a tree has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// Which pass it is.
    pub stage: Stage,
    /// How many files are done.
    pub done: usize,
    /// How many files have been found.
    pub total: usize,
}

/// A pass over a tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Making the copy.
    Copying,
    /// Comparing the copy with its manifest.
    Verifying,
    /// Saving files in a checkpoint.
    Saving,
}

/// Some files of one directory, which one thread takes together.
pub(crate) struct Batch {
    pub(crate) directory: PathBuf,
    pub(crate) names: Vec<OsString>,
}

/// The files of one pass. They are all added first, and then processed.
pub(crate) struct WorkQueue<'a> {
    stage: Stage,
    observer: Observer<'a>,
    batches: Vec<Batch>,
    next_batch: AtomicUsize,
    total_files: usize,
    done_files: AtomicUsize,
    /// Set after the first error, so that the other threads stop too.
    is_stopped: AtomicBool,
}

/// The state of one thread.
pub(crate) struct Worker<'a> {
    queue: &'a WorkQueue<'a>,
    /// Room to read files into, which is reused for each.
    pub(crate) buffer: Vec<u8>,
}

impl Worker<'_> {
    pub(crate) fn should_stop(&self) -> bool {
        self.queue.report_progress().is_err()
    }
}

impl<'a> WorkQueue<'a> {
    pub(crate) fn new(stage: Stage, observer: Observer<'a>) -> Self {
        Self {
            stage,
            observer,
            batches: Vec::new(),
            next_batch: AtomicUsize::new(0),
            total_files: 0,
            done_files: AtomicUsize::new(0),
            is_stopped: AtomicBool::new(false),
        }
    }

    pub(crate) fn add(&mut self, directory: &Path, names: &[OsString]) {
        for names in names.chunks(BATCH_SIZE) {
            self.batches.push(Batch { directory: directory.into(), names: names.into() });
        }
        self.total_files += names.len();
    }

    /// Tells the observer how far the pass has come. It refuses if the pass should stop.
    pub(crate) fn report_progress(&self) -> Result<(), Refusal> {
        let done = self.done_files.load(Relaxed);
        let progress = Progress { stage: self.stage, done, total: self.total_files };
        if self.is_stopped.load(Relaxed) || !(self.observer)(progress) {
            return Err(Refusal::new(Code::IoFailed, "it was interrupted", "Run it again."));
        }
        Ok(())
    }

    /// Calls `process` for every batch, and returns all that it pushed, in no particular order.
    /// The first error stops every thread.
    pub(crate) fn run<T: Send>(
        self,
        process: impl Fn(&Batch, &mut Worker<'_>, &mut Vec<T>) -> Result<(), Refusal> + Sync,
    ) -> Result<Vec<T>, Refusal> {
        let processors = thread::available_parallelism().map_or(1, NonZero::get);
        let threads = processors.min(MAX_THREADS).min(self.batches.len());
        let _span =
            tracing::debug_span!("read the files", files = self.total_files, threads).entered();

        let first_error = OnceLock::new();
        let work = || {
            self.take_batches(&process).unwrap_or_else(|refusal| {
                // The error is stored before the others stop, so theirs cannot take its place.
                first_error.get_or_init(|| refusal);
                self.is_stopped.store(true, Relaxed);
                Vec::new()
            })
        };
        let results = thread::scope(|scope| {
            // This thread works too, so the pass completes even if no other can be started.
            let mut helpers = Vec::new();
            for _ in 1..threads {
                match thread::Builder::new().spawn_scoped(scope, work) {
                    Ok(helper) => helpers.push(helper),
                    Err(error) => tracing::debug!(%error, "could not start a thread"),
                }
            }
            let mut results = work();
            for helper in helpers {
                results
                    .extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            results
        });

        match first_error.into_inner() {
            Some(refusal) => Err(refusal),
            None => Ok(results),
        }
    }

    /// Processes batches on this thread until none is left.
    fn take_batches<T>(
        &self,
        process: impl Fn(&Batch, &mut Worker<'_>, &mut Vec<T>) -> Result<(), Refusal>,
    ) -> Result<Vec<T>, Refusal> {
        let mut worker = Worker { queue: self, buffer: vec![0; BUFFER_SIZE] };
        let mut results = Vec::new();
        while let Some(batch) = self.batches.get(self.next_batch.fetch_add(1, Relaxed)) {
            process(batch, &mut worker, &mut results)?;
            self.done_files.fetch_add(batch.names.len(), Relaxed);
            self.report_progress()?;
        }
        Ok(results)
    }
}
