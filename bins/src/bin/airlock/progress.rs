//! A progress bar for trees that are large enough to wait for. It is drawn only on a terminal.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use snapshot::{Progress, Stage};

/// A pass over this many files gets a bar at once.
const MANY_FILES: usize = 5000;
/// Any other gets one when it has taken this long.
const NOTICEABLE: Duration = Duration::from_millis(500);

/// Shows the progress of one pass over a tree after another.
#[derive(Default)]
pub(crate) struct ProgressDisplay {
    current: Mutex<Option<Pass>>,
}

struct Pass {
    started: Instant,
    bar: Option<ProgressBar>,
}

impl ProgressDisplay {
    pub(crate) fn update(&self, progress: Progress) {
        if diagnostics::is_quiet() {
            return;
        }
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if progress.done >= progress.total {
            // Dropping the bar clears it from the screen.
            *current = None;
            return;
        }
        let pass = current.get_or_insert_with(|| Pass { started: Instant::now(), bar: None });
        if progress.total >= MANY_FILES || pass.started.elapsed() >= NOTICEABLE {
            let bar = pass.bar.get_or_insert_with(|| new_bar(progress.stage));
            bar.set_length(progress.total as u64);
            bar.set_position(progress.done as u64);
        }
    }
}

fn new_bar(stage: Stage) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} files");
    let message = match stage {
        Stage::Copying => "Copying",
        Stage::Verifying => "Verifying",
        Stage::Saving => "Saving a checkpoint",
    };
    ProgressBar::no_length()
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(message)
        .with_finish(ProgressFinish::AndClear)
}
