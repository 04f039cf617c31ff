//! Appending one run's events to the log, within a limit on its size.
//!
//! A jail can cause any number of refusals. As the file grows they are written less fully, but
//! every attempt is still counted.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use super::dir::{LogDir, mark_alive};
use super::prune;
use crate::core::base::files::is_full;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::store::lines::json_line;
use crate::core::store::{Creation, open_for_appending};
use crate::core::terms::RunId;
use crate::report::{Changes, Drift, Ending, Event, EventKind, Violation};

/// Beyond this size, repeats are added up and are written when the run ends.
const REPEATS_LIMIT: u64 = 256 << 10;
/// Beyond this size, new violations are only counted. A report's 1,000 fit in it, unless their
/// paths are very long.
const VIOLATIONS_LIMIT: u64 = 2 << 20;
/// Beyond this size, even the repeats that were added up are only counted.
const TOTALS_LIMIT: u64 = 2 * VIOLATIONS_LIMIT;
/// The limit on each list of paths in a run's last event.
const MAX_PATHS: usize = 5000;
/// The log is given up once this much waits for room on the disk.
const MAX_BACKLOG: usize = 8 << 20;

/// Whether the report has a line for a refusal.
#[derive(Clone, Copy, PartialEq)]
pub enum Novelty {
    /// This attempt began the line.
    First,
    Repeat,
    /// The report's list is full.
    Unlisted,
}

impl Novelty {
    /// `attempts` is how many like it the report lists, with this one.
    pub fn after(attempts: Option<u64>) -> Self {
        match attempts {
            None => Self::Unlisted,
            Some(1) => Self::First,
            Some(_) => Self::Repeat,
        }
    }
}

pub struct LogWriter {
    dir: LogDir,
    file: File,
    /// It is more than zero when the many jails of one subagent share the file.
    length_before: u64,
    length: u64,
    /// Repeats that have yet to be written, by their identity.
    held_back: HashMap<String, Event>,
    /// The attempts that are only counted, and have yet to be written.
    dropped: u64,
    /// What the disk had no room for. It may begin in the middle of a line.
    backlog: Vec<u8>,
}

impl LogWriter {
    pub fn open(dir: LogDir, run: &RunId, root: &Path) -> Result<Self> {
        let failed = || format!("cannot write in {}", show(dir.path()));
        dir.private.make().context(failed)?;

        let file = open_for_appending(&dir.file_of(run), Creation::Allowed).context(failed)?;
        mark_alive(&file).context(failed)?;
        let length = file.metadata().context(failed)?.len();

        dir.mark_newest(root, run)
            .ignore("noting a worktree's newest run");
        Ok(Self {
            dir,
            file,
            length_before: length,
            length,
            held_back: HashMap::new(),
            dropped: 0,
            backlog: Vec::new(),
        })
    }

    /// Writes any event but a refusal.
    pub(super) fn write(&mut self, event: &Event) -> io::Result<()> {
        match &event.kind {
            // A shared file has one start, and gets no more endings once it is large.
            EventKind::Started(_) if self.length_before > 0 => Ok(()),
            EventKind::Ended(_) if self.length_before > REPEATS_LIMIT => self.write_totals(event),
            EventKind::Ended(ending) => {
                self.write_totals(event)?;
                self.write_ending(event, ending.clone())
            }
            _ => self.append(event),
        }
    }

    /// Writes or counts `event`, which is the refusal of `violation`.
    pub(super) fn write_refusal(
        &mut self,
        event: &Event,
        violation: &Violation,
        novelty: Novelty,
    ) -> io::Result<()> {
        let limit = match novelty {
            Novelty::First => VIOLATIONS_LIMIT,
            Novelty::Repeat | Novelty::Unlisted => REPEATS_LIMIT,
        };
        if self.length < limit {
            return self.append(event);
        }

        if novelty == Novelty::Repeat {
            self.hold_back(event, violation);
        } else {
            self.dropped += violation.count;
        }
        Ok(())
    }

    fn hold_back(&mut self, event: &Event, violation: &Violation) {
        let identity = violation.identity();
        if let Some(held) = self.held_back.get_mut(&identity)
            && let EventKind::Refused(total) = &mut held.kind
        {
            total.count += violation.count;
        } else {
            self.held_back.insert(identity, event.clone());
        }
    }

    /// Writes what has only been counted so far. `ended` is the run's last event.
    fn write_totals(&mut self, ended: &Event) -> io::Result<()> {
        for event in std::mem::take(&mut self.held_back).into_values() {
            match &event.kind {
                EventKind::Refused(total) if self.length > TOTALS_LIMIT => {
                    self.dropped += total.count;
                }
                _ => self.append(&event)?,
            }
        }

        let count = std::mem::take(&mut self.dropped);
        if count > 0 {
            self.append_like(ended, EventKind::Dropped { count })?;
        }
        Ok(())
    }

    fn write_ending(&mut self, ended: &Event, mut ending: Ending) -> io::Result<()> {
        ending.left_in_tmp.truncate(MAX_PATHS);
        self.shorten(ended, &mut ending.changes, &mut ending.drift)?;
        for other in &mut ending.others {
            self.shorten(ended, &mut other.changes, &mut other.drift)?;
        }
        self.append_like(ended, EventKind::Ended(ending))
    }

    /// Cuts one repository's lists of paths to the limit.
    fn shorten(
        &mut self,
        ended: &Event,
        changes: &mut Option<Changes>,
        drift: &mut Option<Drift>,
    ) -> io::Result<()> {
        changes.take_if(|changes| changes.files.len() > MAX_PATHS);

        if let Some(drift) = drift
            && drift.paths.len() > MAX_PATHS
        {
            let count = drift.paths.len();
            let text = format!("the log keeps {MAX_PATHS} of the {count} paths that drifted");
            drift.paths.truncate(MAX_PATHS);
            self.append_like(ended, EventKind::Note { text })?;
        }
        Ok(())
    }

    /// Appends an event of another kind, with the run and the time of `model`.
    fn append_like(&mut self, model: &Event, kind: EventKind) -> io::Result<()> {
        self.append(&Event {
            kind,
            ..model.clone()
        })
    }

    fn append(&mut self, event: &Event) -> io::Result<()> {
        let line = json_line(event);
        self.length += line.len() as u64;
        self.backlog.extend(line);
        self.write_backlog()
    }

    /// A full disk is no error here, since the jail may free it again.
    pub(super) fn write_backlog(&mut self) -> io::Result<()> {
        while self.is_behind() {
            match self.file.write(&self.backlog) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => drop(self.backlog.drain(..written)),
                Err(error) if is_full(&error) && self.backlog.len() < MAX_BACKLOG => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) fn is_behind(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// Ends the writing, and removes old runs if it is time to.
    pub(super) fn close(mut self) -> io::Result<()> {
        self.write_backlog()?;
        prune::after_adding(&self.dir, self.length - self.length_before)
    }
}
