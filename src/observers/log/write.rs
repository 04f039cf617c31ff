//! Appending one run's events to the log, within a bound on its size.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::dir::{LogDir, mark_alive};
use super::prune;
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::store::lines::json_line;
use crate::core::terms::RunId;
use crate::report::{Ending, Event, EventKind};

/// Beyond this, repeats are only counted, and are written when the run ends.
const REPEATS_UNTIL: u64 = 256 << 10;
/// Beyond this, new violations are only counted too. A report's 1,000 fit in it, unless their paths are very long.
const VIOLATIONS_UNTIL: u64 = 2 << 20;
/// Of the paths that drifted, and of the files that changed.
const MOST_PATHS: usize = 5000;

/// Whether a report lists a refusal on a line of its own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Novelty {
    First,
    Repeat,
    /// The report's list is full.
    Unlisted,
}

pub struct LogWriter {
    dir: LogDir,
    file: File,
    /// More than zero when the file is shared by the many jails of one subagent.
    length_before: u64,
    length: u64,
    /// Repeats that have yet to be written, by their identity.
    held_back: HashMap<String, Event>,
    dropped: u64,
}

impl LogWriter {
    pub fn open(dir: LogDir, run: &RunId, root: &Path) -> Result<Self> {
        let open = || {
            dir.0.make()?;
            let mut options = File::options();
            options
                .read(true)
                .append(true)
                .create(true)
                .mode(0o600)
                .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
            let file = options.open(dir.file_of(run))?;
            mark_alive(&file)?;
            io::Result::Ok((file.metadata()?.len(), file))
        };
        let (length, file) = open().context(|| format!("cannot write in {}", show(&dir.0.path)))?;
        dir.mark_newest(root, run)
            .ignore("noting a worktree's newest run");
        Ok(Self {
            dir,
            file,
            length_before: length,
            length,
            held_back: HashMap::new(),
            dropped: 0,
        })
    }

    pub(super) fn write(&mut self, event: &Event) -> io::Result<()> {
        match &event.kind {
            EventKind::Started(_) if self.length_before > 0 => Ok(()),
            EventKind::Ended(_) if self.length_before > REPEATS_UNTIL => self.flush(event),
            EventKind::Ended(ending) => {
                self.flush(event)?;
                self.write_ending(event, ending.clone())
            }
            _ => self.append(event),
        }
    }

    pub(super) fn write_refusal(&mut self, event: &Event, novelty: Novelty) -> io::Result<()> {
        let EventKind::Refused(violation) = &event.kind else {
            return Ok(());
        };
        match novelty {
            _ if self.length < REPEATS_UNTIL => return self.append(event),
            Novelty::First if self.length < VIOLATIONS_UNTIL => return self.append(event),
            Novelty::First | Novelty::Unlisted => self.dropped += violation.count,
            Novelty::Repeat => match self
                .held_back
                .get_mut(&violation.identity())
                .map(|held| &mut held.kind)
            {
                Some(EventKind::Refused(held)) => held.count += violation.count,
                _ => drop(self.held_back.insert(violation.identity(), event.clone())),
            },
        }
        Ok(())
    }

    /// Writes what was only counted so far, at the time of `now`.
    fn flush(&mut self, now: &Event) -> io::Result<()> {
        for event in std::mem::take(&mut self.held_back).into_values() {
            match &event.kind {
                EventKind::Refused(violation) if self.length > 2 * VIOLATIONS_UNTIL => {
                    self.dropped += violation.count
                }
                _ => self.append(&event)?,
            }
        }
        match std::mem::take(&mut self.dropped) {
            0 => Ok(()),
            count => self.append(&Event {
                kind: EventKind::Dropped { count },
                ..now.clone()
            }),
        }
    }

    fn write_ending(&mut self, event: &Event, mut ending: Ending) -> io::Result<()> {
        ending.left_in_tmp.truncate(MOST_PATHS);
        ending
            .changes
            .take_if(|changes| changes.files.len() > MOST_PATHS);
        if let Some(paths) = ending
            .drift
            .as_mut()
            .map(|drift| &mut drift.paths)
            .filter(|paths| paths.len() > MOST_PATHS)
        {
            let text = format!(
                "the log keeps {MOST_PATHS} of the {} paths that drifted",
                paths.len()
            );
            paths.truncate(MOST_PATHS);
            self.append(&Event {
                kind: EventKind::Note { text },
                ..event.clone()
            })?;
        }
        self.append(&Event {
            kind: EventKind::Ended(ending),
            ..event.clone()
        })
    }

    fn append(&mut self, event: &Event) -> io::Result<()> {
        let line = json_line(event);
        self.length += line.len() as u64;
        self.file.write_all(&line)
    }

    /// Removes old runs, if it is time to.
    pub(super) fn close(self) -> io::Result<()> {
        prune::after_adding(&self.dir, self.length - self.length_before)
    }
}
