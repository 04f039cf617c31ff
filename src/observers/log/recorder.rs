//! The one place that a run's events pass through, on their way to the report, the log, `--events`
//! and the library's client.
//!
//! Secrets are redacted here, before an event goes anywhere. One lock keeps the order the same for
//! all of them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use nix::errno::Errno;

use super::perspective::RepositoryLog;
use super::redact::Redactor;
use super::write::Novelty;
use crate::agents::cause::AgentTag;
use crate::core::base::{Ignore, debug, lock};
use crate::core::store::lines::json_line;
use crate::core::terms::RunId;
use crate::report::{Event, EventKind, History, Process, Report, Start, Time, Violation};

/// Only the latest violations wait to be shown to an agent.
const MAX_UNSEEN: usize = 100;

/// Who has yet to hear of a violation.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// The user, and whichever agent in the jail asks first.
    UserAndAgent,
    /// The user, and only this one of the agents in the jail.
    UserAnd(AgentTag),
    /// Only the user. No model caused it, or the model knows, as it does when the hook denied it.
    User,
}

impl Audience {
    /// An agent that does not say which one it is may be the one that is meant.
    fn includes(self, agent: Option<AgentTag>) -> bool {
        match self {
            Self::UserAndAgent => true,
            Self::UserAnd(meant) => agent.is_none_or(|agent| agent == meant),
            Self::User => false,
        }
    }
}

/// Where events go as they happen.
#[derive(Default)]
pub struct Sinks {
    /// One for each of the run's repositories.
    pub logs: Vec<RepositoryLog>,
    /// The file of `--events`, which takes only violations.
    pub violations: Option<File>,
    /// The library's client, which takes everything.
    pub client: Option<File>,
}

pub struct Recorder {
    pub run: RunId,
    start: Arc<Start>,
    pub redactor: Redactor,
    state: Mutex<RecorderState>,
}

struct RecorderState {
    start: Arc<Start>,
    history: History,
    sinks: Sinks,
    /// The violations that no agent has been shown, oldest first.
    unseen: VecDeque<(Violation, Audience)>,
}

impl Recorder {
    /// Nothing is written until `begin`.
    pub fn new(run: RunId, name: String, mut start: Start, redactor: Redactor) -> Self {
        redactor.redact_start(&mut start);

        let history = History::new(run.clone(), name, Time::now(), start.clone());
        let start = Arc::new(start);
        let state = RecorderState {
            start: Arc::clone(&start),
            history,
            sinks: Sinks::default(),
            unseen: VecDeque::new(),
        };
        Self {
            run,
            start,
            redactor,
            state: Mutex::new(state),
        }
    }

    pub fn removed_variables(&self) -> &[String] {
        &self.start.enforcement.removed_variables
    }

    /// Call it once nothing can keep the command from starting.
    pub fn begin(&self, sinks: Sinks) {
        let mut state = lock(&self.state);
        state.sinks = sinks;

        let mut started = state.event(EventKind::Started(Start::clone(&self.start)));
        started.time = state.history.run.started;
        state.publish(&started);
    }

    pub fn emit(&self, mut kind: EventKind) {
        match &mut kind {
            EventKind::Note { text } | EventKind::Warning { text } => {
                self.redactor.redact_text(text);
            }
            EventKind::Ended(ending) => self.redactor.redact_ending(ending),
            EventKind::Allowed(allowed) => self.redactor.redact_allowed(allowed),
            _ => {}
        }
        lock(&self.state).emit(kind);
    }

    /// Adds a remark to the report and the summary.
    pub fn warn(&self, text: impl Into<String>) {
        self.emit(EventKind::Warning { text: text.into() });
    }

    /// Records one attempt, whatever the count of `violation` is.
    pub fn refused(&self, violation: &Violation, caller: Option<Process>, audience: Audience) {
        let mut attempt = violation.clone();
        attempt.count = 1;
        self.redactor.redact_violation(&mut attempt);

        let mut state = lock(&self.state);
        if audience != Audience::User {
            state.keep_for_agent(&attempt, audience);
        }

        let mut event = state.event(EventKind::Refused(attempt));
        event.caller = caller;
        state.publish(&event);
    }

    /// The violations that are listed, and how many more attempts there were.
    pub fn violations(&self) -> (Vec<Violation>, u64) {
        let state = lock(&self.state);
        let (listed, dropped) = state.history.violations();
        (listed.to_vec(), dropped)
    }

    /// The report so far, and those of its notes that the summary shows.
    pub fn report(&self) -> (Report, Vec<String>) {
        let mut state = lock(&self.state);
        if state.sinks.logs.iter().any(|log| log.writer.is_behind()) {
            state.warn_if_failed("the log of this run", Err(Errno::ENOSPC.into()));
        }
        (state.history.report(), state.history.warnings.clone())
    }

    /// What was refused in the worktrees at `roots` that `agent` has yet to be shown.
    pub fn take_unseen(&self, roots: &[String], agent: Option<AgentTag>) -> Vec<Violation> {
        let mut state = lock(&self.state);

        let mut taken = Vec::new();
        for (violation, audience) in std::mem::take(&mut state.unseen) {
            if roots.contains(&violation.worktree_root) && audience.includes(agent) {
                taken.push(violation);
            } else {
                state.unseen.push_back((violation, audience));
            }
        }
        taken
    }

    /// Writes what the log has had to hold back because the disk was full.
    pub fn catch_up(&self) {
        let mut state = lock(&self.state);
        let written = write_to_each(&mut state.sinks.logs, |log| log.writer.write_backlog());
        state.warn_if_failed("the log of this run", written);
    }

    /// Lets the client see the end of the events, although kept orphans may cause more.
    pub fn release_client(&self) {
        lock(&self.state).sinks.client = None;
    }

    pub fn close(&self) {
        let sinks = std::mem::take(&mut lock(&self.state).sinks);
        for log in sinks.logs {
            log.writer.close().ignore("pruning the log");
        }
    }
}

impl RecorderState {
    /// An event of this run, at the present time.
    fn event(&self, kind: EventKind) -> Event {
        let run = &self.history.run;
        Event {
            run: run.id.clone(),
            name: run.name.clone(),
            time: Time::now(),
            caller: None,
            kind,
        }
    }

    fn keep_for_agent(&mut self, violation: &Violation, audience: Audience) {
        let unseen = (violation.clone(), audience);
        if self.unseen.contains(&unseen) {
            return;
        }

        if self.unseen.len() == MAX_UNSEEN {
            self.unseen.pop_front();
        }
        self.unseen.push_back(unseen);
    }

    /// A note is left out if the report has it already.
    fn emit(&mut self, kind: EventKind) {
        if let EventKind::Note { text } | EventKind::Warning { text } = &kind
            && !self.history.has_room_for(text)
        {
            return;
        }
        self.publish(&self.event(kind));
    }

    /// A sink that fails is given up, with a warning to the others.
    fn publish(&mut self, event: &Event) {
        debug!("event: {:?}", event.kind);
        self.history.apply(event);

        let logged;
        let mut listed = Ok(());
        if let EventKind::Refused(violation) = &event.kind {
            let attempts = self.history.attempts_like(violation);
            logged = write_to_each(&mut self.sinks.logs, |log| {
                let event = log.view_of(event, &self.start);
                log.writer
                    .write_refusal(&event, violation, Novelty::after(attempts))
            });
            listed = write_to(&mut self.sinks.violations, |file| {
                file.write_all(&line_with_total(event, attempts.unwrap_or(1)))
            });
        } else {
            logged = write_to_each(&mut self.sinks.logs, |log| {
                let event = log.view_of(event, &self.start);
                log.writer.write(&event)
            });
        }

        // A client that has gone away is no fault of the run.
        let told = write_to(&mut self.sinks.client, |pipe| {
            pipe.write_all(&json_line(event))
        });
        told.ignore("telling the client");

        self.warn_if_failed("the log of this run", logged);
        self.warn_if_failed("the events file", listed);
    }

    fn warn_if_failed(&mut self, sink: &str, written: io::Result<()>) {
        if let Err(error) = written {
            let text = format!("{sink} is incomplete: {error}");
            self.emit(EventKind::Warning { text });
        }
    }
}

/// The line for `--events`, where a violation's count is that of all attempts so far.
fn line_with_total(event: &Event, total: u64) -> Vec<u8> {
    let mut event = event.clone();
    if let EventKind::Refused(violation) = &mut event.kind {
        violation.count = total;
    }
    json_line(&event)
}

/// Writes to `sink` if it is open, and closes it if that fails.
fn write_to<T>(
    sink: &mut Option<T>,
    write: impl FnOnce(&mut T) -> io::Result<()>,
) -> io::Result<()> {
    let Some(open) = sink else {
        return Ok(());
    };

    let written = write(open);
    if written.is_err() {
        *sink = None;
    }
    written
}

/// Writes to each of `sinks`, and closes those where that fails. Returns the last error.
fn write_to_each<T>(
    sinks: &mut Vec<T>,
    write: impl Fn(&mut T) -> io::Result<()>,
) -> io::Result<()> {
    let mut result = Ok(());
    sinks.retain_mut(|sink| match write(sink) {
        Ok(()) => true,
        Err(error) => {
            result = Err(error);
            false
        }
    });
    result
}
