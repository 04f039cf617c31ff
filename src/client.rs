//! Running jails from another program: a client that spawns the binary, and yields its events and its report.

use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};

use nix::unistd::Pid;

use crate::core::base::text::show;
use crate::core::base::{Context, Error, Ignore, Result};
use crate::core::sys::process::{pass_descriptor, send_signal};
use crate::report::{Event, EventKind, History, Report, RunState};
use crate::spec::Spec;
use crate::workspace::git::give_spec;

/// A command to run in a jail.
///
/// The jail is a process of the `wtjail` binary, which must be of this library's version. So the caller can have as
/// many threads and children as it likes.
#[derive(Debug)]
pub struct Job {
    launcher: Command,
    command: Vec<OsString>,
    spec: Option<Spec>,
}

impl Job {
    /// A job for the `wtjail` on `PATH`, in the current worktree.
    pub fn new(command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self::with_launcher(Command::new("wtjail"), command)
    }

    /// The same, where `launcher` says which binary to run, and with which environment and standard streams.
    pub fn with_launcher(
        launcher: Command,
        command: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self {
            launcher,
            command: command.into_iter().map(Into::into).collect(),
            spec: None,
        }
    }

    /// Starts in `dir`, which chooses the repository and the worktree.
    #[must_use]
    pub fn current_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.launcher.current_dir(dir);
        self
    }

    /// Runs in the workspace `name`, which is made if need be, as with `--new`.
    #[must_use]
    pub fn workspace(self, name: &str) -> Self {
        self.option(format!("--new={name}"))
    }

    /// Gives the jail this spec, in place of the one that options and files would give.
    #[must_use]
    pub fn spec(mut self, spec: Spec) -> Self {
        self.spec = Some(spec);
        self
    }

    /// Adds one word to wtjail's own options, such as `--touches=src/**`.
    #[must_use]
    pub fn option(mut self, word: impl AsRef<OsStr>) -> Self {
        self.launcher.arg(word);
        self
    }

    /// Starts the job, with no summary on stderr.
    ///
    /// # Errors
    ///
    /// If the binary cannot be run. A jail that cannot start is an error of [`Worker::wait`].
    pub fn spawn(self) -> Result<Worker> {
        let Self {
            mut launcher,
            command,
            spec,
        } = self;
        spec.iter()
            .try_for_each(|spec| give_spec(&mut launcher, spec))?;
        let (reader, writer) = std::io::pipe().context(|| "cannot make a pipe")?;
        let (sender, events) = channel();
        // The broker waits while the pipe is full, so it is emptied whether or not the caller takes the events.
        let read = move || {
            for line in BufReader::new(reader)
                .split(b'\n')
                .map_while(std::io::Result::ok)
            {
                if let Some(event) =
                    serde_json::from_slice::<Event>(&line).ignore("reading an event")
                {
                    sender.send(event).ignore("handing over an event");
                }
            }
        };
        std::thread::Builder::new()
            .spawn(read)
            .context(|| "cannot start a thread")?;
        let number = pass_descriptor(&mut launcher, writer.into());
        launcher
            .arg(format!("--client-fd={number}"))
            .args(["--quiet", "--"])
            .args(command);
        let process = launcher
            .spawn()
            .context(|| format!("cannot run {}", show(launcher.get_program())))?;
        Ok(Worker {
            process,
            events,
            history: None,
            failure: None,
        })
    }
}

/// A job that has been started. As an iterator, it waits for each of the run's events in turn.
///
/// Dropping it leaves the jail running.
pub struct Worker {
    process: Child,
    events: Receiver<Event>,
    history: Option<History>,
    failure: Option<Error>,
}

impl Worker {
    /// wtjail's own process, with whichever of the command's standard streams are pipes.
    pub fn process(&mut self) -> &mut Child {
        &mut self.process
    }

    /// Sends the command TERM. Its report is still made.
    pub fn terminate(&mut self) {
        // Once the process has been waited for, its id may be another's.
        if let (Ok(None), Ok(pid)) = (self.process.try_wait(), self.process.id().try_into()) {
            send_signal(Pid::from_raw(pid), libc::SIGTERM);
        }
    }

    /// Waits for the end of the run. If the launcher was killed, the report's state is [`RunState::Lost`].
    ///
    /// # Errors
    ///
    /// If the jail could not be started, so that nothing ran. A command that fails is no error: see [`Report::exit`].
    pub fn wait(mut self) -> Result<Report> {
        // A command that reads its input to the end would otherwise wait for ever.
        drop(self.process.stdin.take());
        self.by_ref().for_each(drop);
        let status = self.process.wait().context(|| "cannot wait for wtjail")?;
        let Some(mut history) = self.history else {
            let unexplained = || {
                Error::program(format!(
                    "wtjail ended with {status} before the command started"
                ))
            };
            return Err(self
                .failure
                .unwrap_or_else(|| unexplained().remedy("its stderr says why")));
        };
        if history.run.state == RunState::Running {
            history.run.state = RunState::Lost;
        }
        Ok(history.report())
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
