//! Adding a run's events up to its report.
//!
//! The launcher, `wtjail log` and the library's client all use this, so their reports agree.

use std::collections::{HashMap, HashSet};

use super::event::{Ending, Event, EventKind, Start};
use super::outcome::{Exit, Report, Run, RunState};
use super::time::Time;
use super::violation::Violation;
use crate::core::terms::RunId;

/// How many different violations a report lists. The rest are counted.
const MAX_LISTED: usize = 1000;

/// What the events of one run add up to so far.
pub struct History {
    pub run: Run,
    /// The report so far, without its `run` field. `History::report` adds that.
    report: Report,
    /// The notes that the summary shows.
    pub warnings: Vec<String>,
    /// The report's notes, for finding one quickly.
    known_notes: HashSet<String>,
    /// Where in the report's list each violation is, by its identity.
    positions: HashMap<String, usize>,
}

impl History {
    pub fn new(id: RunId, name: String, started: Time, start: Start) -> Self {
        let known_notes = start.enforcement.notes.iter().cloned().collect();
        let report = Report {
            version: Report::VERSION,
            run: None,
            command: start.command,
            worktree_root: start.worktree_root,
            meta_root: start.meta_root,
            enforcement: start.enforcement,
            exit: Exit::default(),
            meta_root_state_drift: None,
            drift: None,
            violations: Vec::new(),
            violations_dropped: 0,
            changes: None,
            left_in_tmp: Vec::new(),
            others: start.others,
        };
        let run = Run {
            id,
            name,
            started,
            ended: None,
            state: RunState::Running,
            kind: start.kind,
        };
        Self {
            run,
            report,
            warnings: Vec::new(),
            known_notes,
            positions: HashMap::new(),
        }
    }

    /// Returns `None` unless the event is the start of a run, in a format that this version knows.
    pub fn starting_with(event: &Event) -> Option<Self> {
        let EventKind::Started(start) = &event.kind else {
            return None;
        };
        if start.version != Start::VERSION {
            return None;
        }

        let id = event.run.clone();
        Some(Self::new(id, event.name.clone(), event.time, start.clone()))
    }

    pub fn apply(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Refused(violation) => self.add_violation(violation),
            EventKind::Dropped { count } => self.add_unlisted(*count),
            EventKind::Note { text } => self.add_note(text),
            EventKind::Warning { text } if self.has_room_for(text) => {
                self.add_note(text);
                self.warnings.push(text.clone());
            }
            EventKind::Allowed(allowed) => {
                let listed = allowed.listed();
                self.add_note(&format!("the operator allowed {listed} during the run"));
            }
            EventKind::Ended(ending) => self.end(ending, event.time),
            EventKind::Lost if self.run.state == RunState::Running => {
                self.close(RunState::Lost);
            }
            _ => {}
        }
    }

    /// Whether a note would be added, which it is unless the report has it already.
    pub fn has_room_for(&self, note: &str) -> bool {
        !self.known_notes.contains(note)
    }

    /// How many attempts like this one have been counted, or `None` if it is not listed.
    pub fn attempts_like(&self, violation: &Violation) -> Option<u64> {
        let position = *self.positions.get(&violation.identity())?;
        let listed = self.report.violations.get(position)?;
        Some(listed.count)
    }

    /// The violations that are listed, and how many more attempts there were.
    pub fn violations(&self) -> (&[Violation], u64) {
        (&self.report.violations, self.report.violations_dropped)
    }

    /// The number of violations that are listed, plus the number of attempts that are not.
    pub fn refusals(&self) -> u64 {
        let listed = self.report.violations.len() as u64;
        listed.saturating_add(self.report.violations_dropped)
    }

    pub fn report(&self) -> Report {
        let mut report = self.report.clone();
        report.run = Some(self.run.clone());
        report
    }

    fn add_violation(&mut self, violation: &Violation) {
        let identity = violation.identity();
        let listed = &mut self.report.violations;

        if let Some(&position) = self.positions.get(&identity)
            && let Some(known) = listed.get_mut(position)
        {
            known.count = known.count.saturating_add(violation.count);
        } else if listed.len() < MAX_LISTED {
            self.positions.insert(identity, listed.len());
            listed.push(violation.clone());
        } else {
            self.add_unlisted(violation.count);
        }
    }

    fn add_unlisted(&mut self, attempts: u64) {
        self.report.violations_dropped = self.report.violations_dropped.saturating_add(attempts);
    }

    fn add_note(&mut self, text: &str) {
        if self.known_notes.insert(text.to_owned()) {
            self.report.enforcement.notes.push(text.to_owned());
        }
    }

    fn close(&mut self, state: RunState) {
        self.run.state = state;
        let violations = self.report.violations.iter_mut();
        violations.for_each(Violation::withdraw_offer_to_widen);
    }

    fn end(&mut self, ending: &Ending, time: Time) {
        self.close(RunState::Ended);
        self.run.ended = Some(time);

        self.report.exit = ending.exit;
        self.report.meta_root_state_drift = ending.has_drifted();
        self.report.drift.clone_from(&ending.drift);
        self.report.changes.clone_from(&ending.changes);
        self.report.left_in_tmp.clone_from(&ending.left_in_tmp);
        self.report.others.clone_from(&ending.others);
    }
}
