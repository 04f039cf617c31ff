//! From the log's files to reports.

use std::cmp::Reverse;
use std::io;

use super::dir::{LogDir, has_writer};
use crate::core::base::files::{IfPresent, open_regular, read_at_most};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::terms::RunId;
use crate::report::{Event, EventKind, History, RunState};
use crate::wording::counted;

/// Several times what a writer keeps to.
pub(super) const MAX_SIZE: u64 = 64 << 20;

/// The runs that could be read, newest first, and what was wrong with the others.
#[derive(Default)]
pub struct Listing {
    pub runs: Vec<History>,
    pub problems: Vec<Error>,
}

impl LogDir {
    /// The runs whose id starts with `prefix`.
    pub fn list(&self, prefix: &str) -> Listing {
        let mut listing = Listing::default();
        let runs = self
            .runs()
            .context(|| format!("cannot read the log in {}", show(&self.0.path)));
        let runs = runs
            .map_err(|error| listing.problems.push(error))
            .unwrap_or_default();
        for run in runs.iter().filter(|run| run.as_str().starts_with(prefix)) {
            match self.read(run) {
                Ok(history) => listing.runs.extend(history),
                Err(error) => listing.problems.push(error),
            }
        }
        listing
            .runs
            .sort_by_key(|history| Reverse((history.run.started, history.run.id.clone())));
        listing
    }

    /// `None` if the run has been pruned, or has yet to write its first event.
    pub fn read(&self, run: &RunId) -> Result<Option<History>> {
        let path = self.file_of(run);
        let load = || {
            let Some(file) = open_regular(&path).if_present()? else {
                return Ok(None);
            };
            // In this order: a writer that ends in between has written its last event.
            let is_alive = has_writer(&file)?;
            io::Result::Ok(Some((is_alive, read_at_most(file, MAX_SIZE)?)))
        };
        let loaded = load().context(|| format!("cannot read {}", show(&path)))?;
        let Some((is_alive, content)) = loaded.filter(|(_, content)| !content.is_empty()) else {
            return Ok(None);
        };
        let (events, damaged) = parse(&content);
        let Some((mut history, first)) = events
            .first()
            .and_then(|first| Some((History::starting_with(first)?, first)))
        else {
            let unknown = || {
                Error::data(format!(
                    "{} is damaged, or is from a newer wtjail",
                    show(&path)
                ))
            };
            return if is_alive && !content.contains(&b'\n') {
                Ok(None)
            } else {
                Err(unknown())
            };
        };
        events.iter().for_each(|event| history.apply(event));
        let damaged = damaged + usize::from(!is_alive && !content.ends_with(b"\n"));
        if damaged > 0 {
            let text = format!(
                "the log of this run has {}, so events may be missing",
                counted(damaged, "damaged line")
            );
            history.apply(&Event {
                kind: EventKind::Warning { text },
                ..first.clone()
            });
        }
        if !is_alive && history.run.state == RunState::Running {
            history.apply(&Event {
                kind: EventKind::Lost,
                ..first.clone()
            });
        }
        Ok(Some(history))
    }
}

/// The events on the complete lines, and the number of such lines that hold none.
pub fn parse(content: &[u8]) -> (Vec<Event>, usize) {
    let lines: Vec<_> = content
        .split_inclusive(|&byte| byte == b'\n')
        .filter(|line| line.ends_with(b"\n"))
        .collect();
    let events: Vec<_> = lines
        .iter()
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect();
    let damaged = lines.len() - events.len();
    (events, damaged)
}
