//! The progress bar, and Ctrl-C.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use crate::{Monitor, Progress};

const REDRAW: Duration = Duration::from_millis(100);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// A bar on standard error, if that is a terminal.
pub fn bar(quiet: bool, template: &str) -> ProgressBar {
    let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
    bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"))
}

/// Draws a fit's progress. The first Ctrl-C cancels the fit, and a second ends the program.
pub struct Terminal {
    bar: ProgressBar,
    drawn: Mutex<Instant>,
}

impl Terminal {
    pub fn new(quiet: bool) -> Self {
        static HANDLER: Once = Once::new();
        INTERRUPTED.store(false, Ordering::Relaxed);
        HANDLER.call_once(|| {
            // Without a handler, Ctrl-C ends the program as it would any other.
            _ = ctrlc::set_handler(|| {
                if INTERRUPTED.swap(true, Ordering::Relaxed) {
                    std::process::exit(130);
                }
            });
        });
        Self {
            bar: bar(quiet, "{bar:24} {pos}/{len}  {elapsed}  {wide_msg}"),
            drawn: Mutex::new(Instant::now()),
        }
    }
}

impl Monitor for Terminal {
    fn progress(&self, progress: Progress) {
        let Ok(mut drawn) = self.drawn.try_lock() else { return };
        if drawn.elapsed() >= REDRAW {
            *drawn = Instant::now();
            self.bar.update(|state| {
                state.set_len(progress.planned as u64);
                state.set_pos(progress.done as u64);
            });
            self.bar.set_message(format!("{progress} (Ctrl-C keeps the best so far)"));
        }
    }

    fn cancelled(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
