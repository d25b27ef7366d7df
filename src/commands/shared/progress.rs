//! Shows progress on stderr: a live line for each measured container on a terminal, and plain lines
//! elsewhere.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use collect::backend::ProgressListener;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use model::safe_text::plain;

use super::console;

/// How often a long step prints a line to show that it is alive, when progress goes to a log and
/// not a terminal.
const HEARTBEAT: Duration = Duration::from_secs(30);

pub enum ProgressDisplay {
    Live { lines: MultiProgress, by_subject: Mutex<HashMap<String, ProgressBar>> },
    Log { started: Instant, last_printed: Mutex<HashMap<String, Instant>> },
}

impl Default for ProgressDisplay {
    fn default() -> Self {
        Self::new()
    }
}

impl ProgressDisplay {
    pub fn new() -> Self {
        if console::can_redraw() {
            Self::Live { lines: MultiProgress::new(), by_subject: Mutex::default() }
        } else {
            Self::Log { started: Instant::now(), last_printed: Mutex::default() }
        }
    }

    pub fn clear(&self) {
        if let Self::Live { by_subject, .. } = self {
            let mut by_subject = by_subject.lock().unwrap_or_else(PoisonError::into_inner);
            by_subject.drain().for_each(|(_, line)| line.finish_and_clear());
        }
    }

    fn show(&self, subject: &str, text: &str, is_event: bool) {
        match self {
            Self::Live { lines, by_subject } => {
                let mut by_subject = by_subject.lock().unwrap_or_else(PoisonError::into_inner);
                let line = by_subject.entry(subject.to_owned()).or_insert_with(|| {
                    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}");
                    lines.add(
                        ProgressBar::new_spinner().with_style(style.expect("a valid template")),
                    )
                });
                line.set_message(plain(&format!("{subject}: {text}")));
                line.tick();
            }
            Self::Log { started, last_printed } => {
                let mut last_printed = last_printed.lock().unwrap_or_else(PoisonError::into_inner);
                if is_event
                    || last_printed.get(subject).is_none_or(|last| last.elapsed() > HEARTBEAT)
                {
                    last_printed.insert(subject.to_owned(), Instant::now());
                    let seconds = started.elapsed().as_secs_f64();
                    console::note(&plain(&format!("[{seconds:6.1}s] {subject}: {text}")));
                }
            }
        }
    }
}

impl ProgressListener for ProgressDisplay {
    fn event(&self, subject: &str, text: &str) {
        self.show(subject, text, true);
    }

    fn status(&self, subject: &str, text: &str) {
        self.show(subject, text, false);
    }
}

impl Drop for ProgressDisplay {
    fn drop(&mut self) {
        self.clear();
    }
}
