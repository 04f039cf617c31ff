//! A line on the terminal that says which step is taking its time.

use std::io::{IsTerminal, Write};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use super::workspaces::Workspaces;
use crate::core::base::Ignore;
use crate::core::base::text::for_terminal;

const TICK: Duration = Duration::from_millis(250);

impl Workspaces {
    /// Runs `step`, which must print nothing itself.
    pub(super) fn with_progress<T>(&self, label: &str, step: impl FnOnce() -> T) -> T {
        if self.quiet || !std::io::stderr().is_terminal() {
            step()
        } else {
            show_during(label, step)
        }
    }
}

fn show_during<T>(label: &str, step: impl FnOnce() -> T) -> T {
    let (running, ended) = channel::<()>();
    let tick = move || {
        let started = Instant::now();
        let draw =
            |text: &str| drop(std::io::stderr().write_all(format!("\r\x1b[K{text}").as_bytes()));
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            draw(&format!(
                "wtjail: {} ({} s)",
                for_terminal(label),
                started.elapsed().as_secs()
            ));
        }
        if started.elapsed() >= TICK {
            draw("");
        }
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .spawn_scoped(scope, tick)
            .ignore("starting the progress line");
        let result = step();
        drop(running);
        result
    })
}
