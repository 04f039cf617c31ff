//! The events of all of a repository's runs, as they happen.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use super::dir::{LogDir, has_writer};
use super::read::{MAX_SIZE, parse};
use crate::core::base::Ignore;
use crate::core::base::files::{IfPresent, open_regular};
use crate::core::terms::RunId;
use crate::report::{Event, EventKind, Time};

/// inotify may be used up, and sees nothing that another machine writes.
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub struct Follower {
    dir: LogDir,
    inotify: Option<Inotify>,
    /// The runs that have a writer.
    open: HashMap<RunId, Tail>,
    /// The runs that have none.
    closed: HashSet<RunId>,
    /// How much has been seen of closed runs. A subagent's next command opens its run again.
    seen: HashMap<RunId, u64>,
}

struct Tail {
    file: File,
    /// What has been read of a line that is not complete yet.
    partial: Vec<u8>,
    /// The last event, until one has ended the run.
    unended: Option<Event>,
    has_ended: bool,
}

impl Follower {
    /// The first events are the earlier ones of the runs that are going on, and of `also`.
    pub fn new(dir: LogDir, also: Option<&RunId>) -> io::Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK)
            .ignore("starting inotify");
        let mut follower = Self {
            dir,
            inotify,
            open: HashMap::new(),
            closed: HashSet::new(),
            seen: HashMap::new(),
        };
        for run in follower
            .dir
            .runs()?
            .into_iter()
            .filter(|run| Some(run) != also)
        {
            let file = open_regular(&follower.dir.file_of(&run)).ignore("opening a run's log");
            let length = file
                .as_ref()
                .and_then(|file| file.metadata().ok())
                .map_or(0, |found| found.len());
            if !file.is_some_and(|file| length == 0 || has_writer(&file).unwrap_or(false)) {
                follower.close(run, length);
            }
        }
        Ok(follower)
    }

    fn close(&mut self, run: RunId, length: u64) {
        self.seen.insert(run.clone(), length);
        self.closed.insert(run);
    }

    /// What has happened since the last call, oldest first.
    pub fn news(&mut self) -> io::Result<Vec<Event>> {
        for run in self.written_to() {
            self.closed.remove(&run);
        }
        let mut events = Vec::new();
        for run in self.dir.runs()? {
            if !self.closed.contains(&run)
                && self
                    .read_on(&run, &mut events)
                    .ignore("reading a run's log")
                    .is_none()
            {
                self.open.remove(&run);
                self.closed.insert(run);
            }
        }
        events.sort_by_key(|event| event.time);
        Ok(events)
    }

    fn written_to(&self) -> BTreeSet<RunId> {
        let Some(inotify) = &self.inotify else {
            return BTreeSet::new();
        };
        // The directory may have been made only now. Watching it twice is the same as once.
        if self.dir.0.path.is_dir() {
            inotify
                .add_watch(&self.dir.0.path, AddWatchFlags::IN_MODIFY)
                .ignore("watching the log");
        }
        let changes = std::iter::from_fn(|| inotify.read_events().ok()).flatten();
        changes
            .filter_map(|change| super::dir::run_of_file(&change.name?))
            .collect()
    }

    fn read_on(&mut self, run: &RunId, events: &mut Vec<Event>) -> io::Result<()> {
        let mut tail = match self.open.remove(run) {
            Some(tail) => tail,
            None => {
                let Some(mut file) = open_regular(&self.dir.file_of(run)).if_present()? else {
                    return Ok(());
                };
                let seen = self.seen.get(run).copied().unwrap_or(0);
                io::Seek::seek(&mut file, io::SeekFrom::Start(seen))?;
                Tail {
                    file,
                    partial: Vec::new(),
                    unended: None,
                    has_ended: seen > 0,
                }
            }
        };
        let is_alive = has_writer(&tail.file)?;
        events.extend(tail.read()?);
        let length = io::Seek::stream_position(&mut tail.file)?;
        // A file that is still empty may have been made only a moment ago, and not be locked yet.
        if is_alive || length == 0 {
            self.open.insert(run.clone(), tail);
        } else {
            events.extend(tail.unended.map(|last| Event {
                time: Time::now(),
                caller: None,
                kind: EventKind::Lost,
                ..last
            }));
            self.close(run.clone(), length);
        }
        Ok(())
    }

    /// Waits until there may be news. Returns false once nobody reads `output` any more.
    pub fn wait(&self, output: BorrowedFd<'_>) -> bool {
        let mut watched = vec![PollFd::new(output, PollFlags::empty())];
        watched.extend(
            self.inotify
                .iter()
                .map(|inotify| PollFd::new(inotify.as_fd(), PollFlags::POLLIN)),
        );
        poll(
            &mut watched,
            PollTimeout::try_from(LOOK_EVERY).unwrap_or(PollTimeout::ZERO),
        )
        .ignore("waiting for events");
        watched
            .first()
            .and_then(PollFd::revents)
            .is_none_or(|events| events.is_empty())
    }
}

impl Tail {
    fn read(&mut self) -> io::Result<Vec<Event>> {
        (&self.file).take(MAX_SIZE).read_to_end(&mut self.partial)?;
        let (events, _) = parse(&self.partial);
        let complete = self
            .partial
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |newline| newline + 1);
        self.partial.drain(..complete);
        self.has_ended |= events
            .iter()
            .any(|event| matches!(event.kind, EventKind::Ended(_)));
        self.unended = events
            .last()
            .cloned()
            .or(self.unended.take())
            .filter(|_| !self.has_ended);
        Ok(events)
    }
}
