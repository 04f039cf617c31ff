//! A command to jail, and the command line of the `wtjail` that will run it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::Command;

use super::handover::give_spec;
use super::worker::{Worker, read_events_in_background};
use crate::core::base::text::show;
use crate::core::base::{Context, Result};
use crate::core::sys::process::pass_descriptor;
use crate::spec::Spec;

/// A command to run in a jail.
///
/// The jail is a process of the `wtjail` binary, which must be of this library's version. So the
/// caller can have as many threads and children as it likes.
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

    /// The same, where `launcher` says which binary to run, and with which environment and standard
    /// streams.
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
        let mut launcher = self.launcher;
        if let Some(spec) = &self.spec {
            give_spec(&mut launcher, spec)?;
        }

        let (reader, writer) = io::pipe().context(|| "cannot make a pipe")?;
        let events = read_events_in_background(reader).context(|| "cannot start a thread")?;
        let number = pass_descriptor(&mut launcher, writer.into());
        launcher.arg(format!("--client-fd={number}"));
        launcher.args(["--quiet", "--"]).args(self.command);

        let process = launcher
            .spawn()
            .context(|| format!("cannot run {}", show(launcher.get_program())))?;
        Ok(Worker::new(process, events))
    }
}
