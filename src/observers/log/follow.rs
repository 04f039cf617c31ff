//! The events of all of a repository's runs, as they happen.
//!
//! It reads on in each run that has a writer. inotify makes that prompt, and tells when a run that
//! had ended is written again.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::dir::{LogDir, has_writer, run_of_file};
use super::read::{MAX_SIZE, parse_events};
use crate::core::base::Ignore;
use crate::core::base::files::{IfPresent, open_regular};
use crate::core::terms::RunId;
use crate::report::{Event, EventKind, Time};

/// The log is polled too, since inotify may be used up and sees nothing that another machine
/// writes.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub struct Follower {
    dir: LogDir,
    inotify: Option<Inotify>,
    /// The runs that have a writer.
    open: HashMap<RunId, Tail>,
    /// The runs that are not read until they are written again.
    closed: HashSet<RunId>,
    /// How many bytes of each closed run have been seen. A subagent's next command reopens its run.
    seen: HashMap<RunId, u64>,
}

/// A run's file, as far as it has been read.
struct Tail {
    file: File,
    /// What has been read of a line that is not finished yet.
    partial: Vec<u8>,
    last_event: Option<Event>,
    has_ended: bool,
}

impl Follower {
    /// The first news are the earlier events of the runs that are going on, and those of `also`.
    pub fn new(dir: LogDir, also: Option<&RunId>) -> io::Result<Self> {
        let flags = InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK;
        let mut follower = Self {
            dir,
            inotify: Inotify::init(flags).ignore("starting inotify"),
            open: HashMap::new(),
            closed: HashSet::new(),
            seen: HashMap::new(),
        };

        for run in follower.dir.runs()? {
            if Some(&run) != also {
                follower.skip_if_finished(run);
            }
        }
        Ok(follower)
    }

    /// A run that cannot be examined is skipped too, until it is written again.
    fn skip_if_finished(&mut self, run: RunId) {
        let Some(file) = open_regular(&self.dir.file_of(&run)).ignore("opening a run's log") else {
            return self.close(run, 0);
        };

        let length = file.metadata().map_or(0, |found| found.len());
        let is_going_on = length == 0 || matches!(has_writer(&file), Ok(true));
        if !is_going_on {
            self.close(run, length);
        }
    }

    fn close(&mut self, run: RunId, length: u64) {
        self.seen.insert(run.clone(), length);
        self.closed.insert(run);
    }

    /// What has happened since the last call, oldest first.
    pub fn news(&mut self) -> io::Result<Vec<Event>> {
        self.reopen_written_runs();

        let mut events = Vec::new();
        for run in self.dir.runs()? {
            if self.closed.contains(&run) {
                continue;
            }
            // One unreadable run must not end the following of the others.
            let read = self.read_on(&run, &mut events);
            if read.ignore("reading a run's log").is_none() {
                self.closed.insert(run);
            }
        }

        events.sort_by_key(|event| event.time);
        Ok(events)
    }

    fn reopen_written_runs(&mut self) {
        let Some(inotify) = &self.inotify else {
            return;
        };

        // The directory may have been made only now. Watching it twice is the same as once.
        if self.dir.path().is_dir() {
            let watch = inotify.add_watch(self.dir.path(), AddWatchFlags::IN_MODIFY);
            watch.ignore("watching the log");
        }

        // Reading fails once there are no more changes.
        while let Ok(changes) = inotify.read_events() {
            for change in changes {
                if let Some(run) = change.name.as_deref().and_then(run_of_file) {
                    self.closed.remove(&run);
                }
            }
        }
    }

    /// Adds the new events of `run` to `events`, and closes the run if its writer is gone.
    fn read_on(&mut self, run: &RunId, events: &mut Vec<Event>) -> io::Result<()> {
        let Some(mut tail) = self.take_tail(run)? else {
            return Ok(());
        };

        // The lock is tested first: a writer that ends in between has written its last event.
        let is_alive = has_writer(&tail.file)?;
        events.extend(tail.read()?);
        let length = tail.file.stream_position()?;

        // A file that is still empty may have been made only a moment ago, and not be locked yet.
        if is_alive || length == 0 {
            self.open.insert(run.clone(), tail);
        } else {
            events.extend(tail.into_lost_event());
            self.close(run.clone(), length);
        }
        Ok(())
    }

    /// Returns `None` if the run has just been pruned.
    fn take_tail(&mut self, run: &RunId) -> io::Result<Option<Tail>> {
        if let Some(tail) = self.open.remove(run) {
            return Ok(Some(tail));
        }
        let Some(mut file) = open_regular(&self.dir.file_of(run)).if_present()? else {
            return Ok(None);
        };

        let seen = self.seen.get(run).copied().unwrap_or(0);
        file.seek(SeekFrom::Start(seen))?;
        Ok(Some(Tail {
            file,
            partial: Vec::new(),
            last_event: None,
            has_ended: seen > 0,
        }))
    }

    /// Waits until there may be news. Returns false once nobody reads `output` any more.
    pub fn wait(&self, output: BorrowedFd<'_>) -> bool {
        // With no events asked for, `poll` reports only a hang-up or an error.
        let mut watched = vec![PollFd::new(output, PollFlags::empty())];
        if let Some(inotify) = &self.inotify {
            watched.push(PollFd::new(inotify.as_fd(), PollFlags::POLLIN));
        }

        let timeout = PollTimeout::try_from(POLL_INTERVAL).unwrap_or(PollTimeout::ZERO);
        poll(&mut watched, timeout).ignore("waiting for events");

        let on_output = watched[0].revents();
        on_output.is_none_or(|events| events.is_empty())
    }
}

impl Tail {
    fn read(&mut self) -> io::Result<Vec<Event>> {
        (&self.file).take(MAX_SIZE).read_to_end(&mut self.partial)?;
        let (events, _damaged) = parse_events(&self.partial);

        if let Some(last_break) = self.partial.iter().rposition(|&byte| byte == b'\n') {
            self.partial.drain(..=last_break);
        }

        let is_ending = |event: &Event| matches!(event.kind, EventKind::Ended(_));
        self.has_ended |= events.iter().any(is_ending);
        if let Some(last) = events.last() {
            self.last_event = Some(last.clone());
        }
        Ok(events)
    }

    /// The event to make up for a run whose writer went away before the run had ended.
    fn into_lost_event(self) -> Option<Event> {
        if self.has_ended {
            return None;
        }
        Some(Event {
            time: Time::now(),
            caller: None,
            kind: EventKind::Lost,
            ..self.last_event?
        })
    }
}
