//! A jail that has been started. Its report is rebuilt from its events, as `wtjail log` does.

use std::io::{self, BufReader, PipeReader};
use std::process::Child;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use nix::unistd::Pid;

use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::store::lines::LineReader;
use crate::core::sys::process::send_signal;
use crate::report::{Event, EventKind, History, Report, RunState};

/// A job that has been started. As an iterator, it waits for each of the run's events in turn.
///
/// Dropping it leaves the jail running.
pub struct Worker {
    process: Child,
    events: Receiver<Event>,
    /// The run so far. It is `None` until the command has started.
    history: Option<History>,
    /// Why the jail could not be started, if wtjail has said so.
    failure: Option<Error>,
}

impl Worker {
    pub(super) fn new(process: Child, events: Receiver<Event>) -> Self {
        Self {
            process,
            events,
            history: None,
            failure: None,
        }
    }

    /// wtjail's own process, with whichever of the command's standard streams are pipes.
    pub fn process(&mut self) -> &mut Child {
        &mut self.process
    }

    /// Sends the command TERM. Its report is still made.
    pub fn terminate(&mut self) {
        // Once the process has been waited for, its id may be another's.
        let is_running = matches!(self.process.try_wait(), Ok(None));
        if is_running && let Ok(pid) = self.process.id().try_into() {
            send_signal(Pid::from_raw(pid), libc::SIGTERM);
        }
    }

    /// Waits for the end of the run. If the launcher was killed, the report's state is
    /// [`RunState::Lost`].
    ///
    /// # Errors
    ///
    /// If the jail could not be started, so that nothing ran. A command that fails is no error: see
    /// [`Report::exit`].
    pub fn wait(mut self) -> Result<Report> {
        // A command that reads its input to the end would otherwise wait for ever.
        drop(self.process.stdin.take());
        while self.next().is_some() {}
        let status = self.process.wait().context(|| "cannot wait for wtjail")?;

        if let Some(mut history) = self.history {
            if history.run.state == RunState::Running {
                history.run.state = RunState::Lost;
            }
            return Ok(history.report());
        }
        if let Some(failure) = self.failure {
            return Err(failure);
        }
        let message = format!("wtjail ended with {status} before the command started");
        Err(Error::program(message).remedy("its stderr says why"))
    }
}

impl Iterator for Worker {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let event = self.events.recv().ok()?;
        match (&mut self.history, &event.kind) {
            (Some(history), _) => history.apply(&event),
            (None, EventKind::Failed { error }) => self.failure = Some(error.clone()),
            (None, _) => self.history = History::starting_with(&event),
        }
        Some(event)
    }
}

/// The broker waits while the pipe is full, so a thread empties it whether or not the caller takes
/// the events.
pub(super) fn read_events_in_background(pipe: PipeReader) -> io::Result<Receiver<Event>> {
    let (sender, events) = channel();
    thread::Builder::new().spawn(move || pass_events_on(pipe, &sender).ignore("reading events"))?;
    Ok(events)
}

fn pass_events_on(pipe: PipeReader, sender: &Sender<Event>) -> io::Result<()> {
    let mut lines = LineReader::new(BufReader::new(pipe), u64::MAX);
    while let Some(line) = lines.next_line()? {
        if let Some(event) = line.parse().ignore("reading an event") {
            sender.send(event).ignore("handing over an event");
        }
    }
    Ok(())
}
