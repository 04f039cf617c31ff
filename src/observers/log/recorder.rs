//! The one place that a run's events pass through, on their way to the report and to whoever else wants them.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Mutex;

use super::redact::Redactor;
use super::write::{LogWriter, Novelty};
use crate::agents::cause::AgentTag;
use crate::core::base::{Ignore, debug, lock};
use crate::core::store::lines::json_line;
use crate::core::terms::RunId;
use crate::report::{Event, EventKind, History, Process, Report, Start, Time, Violation};

const MAX_UNSEEN: usize = 100;

/// Who has yet to hear of a violation.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    UserAndAgent,
    /// Of the agents in the jail, only this one.
    UserAnd(AgentTag),
    /// No model caused it, or the model knows, as it does when the hook denied the call.
    User,
}

/// Where events go as they happen.
#[derive(Default)]
pub struct Sinks {
    pub log: Option<LogWriter>,
    /// `--events`, which takes only violations.
    pub violations: Option<File>,
    /// The library's client, which takes everything.
    pub client: Option<File>,
}

pub struct Recorder {
    pub run: RunId,
    start: Start,
    redactor: Redactor,
    state: Mutex<State>,
}

struct State {
    history: History,
    sinks: Sinks,
    /// The violations that no agent has been shown.
    unseen: VecDeque<(Violation, Audience)>,
}

impl Recorder {
    /// Nothing is written until `begin`.
    pub fn new(run: RunId, name: String, mut start: Start, redactor: Redactor) -> Self {
        redactor.start(&mut start);
        let history = History::new(run.clone(), name, Time::now(), start.clone());
        Self {
            run,
            start,
            redactor,
            state: Mutex::new(State {
                history,
                sinks: Sinks::default(),
                unseen: VecDeque::new(),
            }),
        }
    }

    /// Call it once nothing can keep the command from starting.
    pub fn begin(&self, sinks: Sinks) {
        let state = &mut *lock(&self.state);
        state.sinks = sinks;
        let started = Event {
            time: state.history.run.started,
            ..state.event(EventKind::Started(self.start.clone()))
        };
        state.publish(&started);
    }

    pub fn emit(&self, mut kind: EventKind) {
        match &mut kind {
            EventKind::Note { text } | EventKind::Warning { text } => self.redactor.words(text),
            EventKind::Ended(ending) => {
                self.redactor.names(
                    ending
                        .changes
                        .iter_mut()
                        .flat_map(|changes| &mut changes.files)
                        .chain(&mut ending.left_in_tmp),
                );
            }
            _ => {}
        }
        lock(&self.state).emit(kind);
    }

    /// A remark for the report and the summary.
    pub fn warn(&self, text: impl Into<String>) {
        self.emit(EventKind::Warning { text: text.into() });
    }

    /// Records one attempt.
    pub fn refused(&self, violation: &Violation, caller: Option<Process>, audience: Audience) {
        let state = &mut *lock(&self.state);
        let mut violation = Violation {
            count: 1,
            ..violation.clone()
        };
        self.redactor.violation(&mut violation);
        if audience != Audience::User && !state.unseen.contains(&(violation.clone(), audience)) {
            if state.unseen.len() == MAX_UNSEEN {
                state.unseen.pop_front();
            }
            state.unseen.push_back((violation.clone(), audience));
        }
        let event = Event {
            caller,
            ..state.event(EventKind::Refused(violation))
        };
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
        let history = &lock(&self.state).history;
        (history.report(), history.warnings.clone())
    }

    /// What was refused in the jail of `worktree_root` since this was last asked.
    pub fn take_unseen(&self, worktree_root: &str, agent: Option<AgentTag>) -> Vec<Violation> {
        let unseen = &mut lock(&self.state).unseen;
        let (taken, left): (Vec<_>, Vec<_>) = unseen.drain(..).partition(|(violation, audience)| {
            let is_anothers = matches!((*audience, agent), (Audience::UserAnd(cause), Some(agent)) if cause != agent);
            violation.worktree_root == worktree_root && !is_anothers
        });
        *unseen = left.into();
        taken.into_iter().map(|(violation, _)| violation).collect()
    }

    /// Lets the client see the end of the events, although kept orphans may cause more.
    pub fn release_client(&self) {
        lock(&self.state).sinks.client = None;
    }

    pub fn close(&self) {
        let sinks = std::mem::take(&mut lock(&self.state).sinks);
        sinks.log.map(|log| log.close().ignore("pruning the log"));
    }
}

impl State {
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

    fn emit(&mut self, kind: EventKind) {
        match &kind {
            EventKind::Note { text } | EventKind::Warning { text }
                if !self.history.has_room_for(text) => {}
            _ => self.publish(&self.event(kind)),
        }
    }

    /// A sink that fails is given up, with a warning to the others.
    fn publish(&mut self, event: &Event) {
        debug!("event: {:?}", event.kind);
        self.history.apply(event);
        let Sinks {
            log,
            violations,
            client,
        } = &mut self.sinks;
        let (logged, listed) = match &event.kind {
            EventKind::Refused(violation) => {
                let attempts = self.history.attempts_like(violation);
                let novelty = match attempts {
                    None => Novelty::Unlisted,
                    Some(1) => Novelty::First,
                    Some(_) => Novelty::Repeat,
                };
                // In `--events`, the count is that of all attempts so far.
                let so_far = Violation {
                    count: attempts.unwrap_or(1),
                    ..violation.clone()
                };
                let line = || {
                    json_line(&Event {
                        kind: EventKind::Refused(so_far),
                        ..event.clone()
                    })
                };
                (
                    write_to(log, |log| log.write_refusal(event, novelty)),
                    write_to(violations, |file| file.write_all(&line())),
                )
            }
            _ => (write_to(log, |log| log.write(event)), Ok(())),
        };
        write_to(client, |pipe| pipe.write_all(&json_line(event))).ignore("telling the client");
        for (what, outcome) in [("the log of this run", logged), ("the events file", listed)] {
            if let Err(error) = outcome {
                self.emit(EventKind::Warning {
                    text: format!("{what} is incomplete: {error}"),
                });
            }
        }
    }
}

fn write_to<T>(
    sink: &mut Option<T>,
    write: impl FnOnce(&mut T) -> io::Result<()>,
) -> io::Result<()> {
    sink.as_mut()
        .map_or(Ok(()), write)
        .inspect_err(|_| *sink = None)
}
