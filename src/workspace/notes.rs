//! What an operation says on stderr as it goes: notes, and a line that names a slow step.

use std::io::{IsTerminal, Write, stderr};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use crate::core::base::Ignore;
use crate::core::base::text::for_terminal;
use crate::wording::warn;

/// How often the progress line is drawn.
const TICK: Duration = Duration::from_millis(250);

/// Whether the user wants to see notes.
#[derive(Clone, Copy, PartialEq)]
pub enum Notes {
    Shown,
    Hidden,
}

impl Notes {
    pub(super) fn print(self, text: impl AsRef<str>) {
        if self == Self::Shown {
            warn(text);
        }
    }

    /// Runs `step`, and shows `label` on a terminal meanwhile. The step must print nothing itself.
    pub(super) fn with_progress<T>(self, label: &str, step: impl FnOnce() -> T) -> T {
        if self == Self::Hidden || !stderr().is_terminal() {
            return step();
        }

        let (running, ended) = channel();
        thread::scope(|scope| {
            thread::Builder::new()
                .spawn_scoped(scope, move || draw_until(&ended, label))
                .ignore("starting the progress line");
            let result = step();
            drop(running);
            result
        })
    }
}

/// Redraws the progress line until the sender of `ended` is dropped, and then erases it.
fn draw_until(ended: &Receiver<()>, label: &str) {
    let started = Instant::now();
    while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        let seconds = started.elapsed().as_secs();
        replace_line(&format!("wtjail: {} ({seconds} s)", for_terminal(label)));
    }
    if started.elapsed() >= TICK {
        replace_line("");
    }
}

fn replace_line(text: &str) {
    // A terminal that has gone away is no reason to stop the step.
    let _ = stderr().write_all(format!("\r\x1b[K{text}").as_bytes());
}
