//! Reading a run's file back into its history.
//!
//! A file may be damaged, or still be growing. Whether it has a writer tells the two apart.

use std::cmp::Reverse;
use std::io;
use std::path::Path;

use super::dir::{LogDir, has_writer};
use crate::core::base::files::{IfPresent, open_regular, read_at_most};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::store::lines::json_lines;
use crate::core::terms::RunId;
use crate::report::{Event, EventKind, History, RunState};
use crate::wording::counted;

/// This is several times the size that a writer keeps to.
pub const MAX_SIZE: u64 = 64 << 20;

#[derive(Default)]
pub struct RunListing {
    /// The runs that could be read, newest first.
    pub runs: Vec<History>,
    /// What was wrong with the others.
    pub problems: Vec<Error>,
}

/// A run's file at one moment.
struct RunContent {
    bytes: Vec<u8>,
    has_writer: bool,
}

impl LogDir {
    /// The runs whose id starts with `prefix`.
    pub fn list(&self, prefix: &str) -> RunListing {
        let mut listing = RunListing::default();
        let failed = || format!("cannot read the log in {}", show(self.path()));
        let runs = match self.runs().context(failed) {
            Ok(runs) => runs,
            Err(error) => {
                listing.problems.push(error);
                return listing;
            }
        };

        for run in runs.iter().filter(|run| run.as_str().starts_with(prefix)) {
            match self.read(run) {
                Ok(Some(history)) => listing.runs.push(history),
                Ok(None) => {}
                Err(error) => listing.problems.push(error),
            }
        }

        let newest_first =
            |history: &History| Reverse((history.run.started, history.run.id.clone()));
        listing.runs.sort_by_key(newest_first);
        listing
    }

    /// Returns `None` if the run has been pruned, or has yet to write its first event.
    pub fn read(&self, run: &RunId) -> Result<Option<History>> {
        let path = self.file_of(run);
        let content = RunContent::read(&path).context(|| format!("cannot read {}", show(&path)))?;
        let Some(content) = content else {
            return Ok(None);
        };
        if content.has_not_begun() {
            return Ok(None);
        }

        match content.history() {
            Some(history) => Ok(Some(history)),
            None => {
                let message = format!("{} is damaged, or is from a newer wtjail", show(&path));
                Err(Error::data(message))
            }
        }
    }
}

impl RunContent {
    fn read(path: &Path) -> io::Result<Option<Self>> {
        let Some(file) = open_regular(path).if_present()? else {
            return Ok(None);
        };

        // The lock is tested first: a writer that ends in between has written its last event.
        let has_writer = has_writer(&file)?;
        let bytes = read_at_most(file, MAX_SIZE)?;
        Ok(Some(Self { bytes, has_writer }))
    }

    fn has_not_begun(&self) -> bool {
        self.bytes.is_empty() || (self.has_writer && !self.bytes.contains(&b'\n'))
    }

    /// Returns `None` unless the first event is a start that this version can read.
    fn history(&self) -> Option<History> {
        let (events, mut damaged_lines) = parse_events(&self.bytes);
        let first = events.first()?;
        let mut history = History::starting_with(first)?;
        for event in &events {
            history.apply(event);
        }

        let made_up = |kind| Event {
            kind,
            ..first.clone()
        };
        if !self.has_writer && !self.bytes.ends_with(b"\n") {
            damaged_lines += 1;
        }
        if damaged_lines > 0 {
            let damage = counted(damaged_lines, "damaged line");
            let text = format!("the log of this run has {damage}, so events may be missing");
            history.apply(&made_up(EventKind::Warning { text }));
        }
        if !self.has_writer && history.run.state == RunState::Running {
            history.apply(&made_up(EventKind::Lost));
        }
        Some(history)
    }
}

/// The events on the finished lines, and the number of finished lines that hold no event.
pub fn parse_events(content: &[u8]) -> (Vec<Event>, usize) {
    let mut events = Vec::new();
    let mut damaged_lines = 0;

    for line in json_lines(content).filter(|line| line.is_finished()) {
        match line.parse() {
            Ok(event) => events.push(event),
            Err(_) => damaged_lines += 1,
        }
    }
    (events, damaged_lines)
}
