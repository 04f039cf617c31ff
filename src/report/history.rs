//! From a run's events to its report.

use std::collections::HashMap;

use crate::core::terms::RunId;
use crate::report::{Drift, Event, EventKind, Exit, Report, Run, RunState, Start, Time, Violation};

/// How many different violations a report lists. The rest are counted.
const MAX_LISTED: usize = 1000;
const MAX_NOTES: usize = 30;

/// What the events of one run add up to so far.
pub struct History {
    pub run: Run,
    /// Its `run` is filled in by `report`.
    report: Report,
    /// The notes that the summary shows.
    pub warnings: Vec<String>,
    /// Where in the report's list each violation is, by its identity.
    positions: HashMap<String, usize>,
}

impl History {
    pub fn new(id: RunId, name: String, started: Time, start: Start) -> Self {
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
        };
        let run = Run {
            id,
            name,
            started,
            ended: None,
            state: RunState::Running,
        };
        Self {
            run,
            report,
            warnings: Vec::new(),
            positions: HashMap::new(),
        }
    }

    /// `None` unless the event is the start of a run, in a format that this version knows.
    pub fn starting_with(event: &Event) -> Option<Self> {
        match &event.kind {
            EventKind::Started(start) if start.version == Start::VERSION => Some(Self::new(
                event.run.clone(),
                event.name.clone(),
                event.time,
                start.clone(),
            )),
            _ => None,
        }
    }

    pub fn apply(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Refused(violation) => self.count(violation),
            EventKind::Dropped { count } => self.drop_attempts(*count),
            EventKind::Note { text } if self.has_room_for(text) => {
                self.report.enforcement.notes.push(text.clone())
            }
            EventKind::Warning { text } if self.has_room_for(text) => {
                self.report.enforcement.notes.push(text.clone());
                self.warnings.push(text.clone());
            }
            EventKind::Allowed(allowed) => {
                let text = format!("the operator allowed {} during the run", allowed.listed());
                self.apply(&Event {
                    kind: EventKind::Note { text },
                    ..event.clone()
                });
            }
            EventKind::Ended(ending) => {
                (self.run.state, self.run.ended) = (RunState::Ended, Some(event.time));
                self.report.exit = ending.exit;
                self.report.meta_root_state_drift = ending.drift.as_ref().map(Drift::happened);
                self.report.drift.clone_from(&ending.drift);
                self.report.changes.clone_from(&ending.changes);
                self.report.left_in_tmp.clone_from(&ending.left_in_tmp);
            }
            EventKind::Lost if self.run.state == RunState::Running => {
                self.run.state = RunState::Lost
            }
            _ => {}
        }
    }

    /// Whether a note would be added: it is new, and there are not too many.
    pub fn has_room_for(&self, note: &str) -> bool {
        let notes = &self.report.enforcement.notes;
        notes.len() < MAX_NOTES && !notes.iter().any(|known| known == note)
    }

    /// How many attempts like this one are listed. `None` if it is not listed.
    pub fn attempts_like(&self, violation: &Violation) -> Option<u64> {
        let position = *self.positions.get(&violation.identity())?;
        self.report
            .violations
            .get(position)
            .map(|listed| listed.count)
    }

    /// The violations that are listed, and how many more attempts there were.
    pub fn violations(&self) -> (&[Violation], u64) {
        (&self.report.violations, self.report.violations_dropped)
    }

    /// The violations that are listed, and the attempts that are not.
    pub fn refusals(&self) -> u64 {
        (self.report.violations.len() as u64).saturating_add(self.report.violations_dropped)
    }

    pub fn report(&self) -> Report {
        Report {
            run: Some(self.run.clone()),
            ..self.report.clone()
        }
    }

    fn count(&mut self, violation: &Violation) {
        let (identity, listed) = (violation.identity(), &mut self.report.violations);
        if let Some(known) = self
            .positions
            .get(&identity)
            .and_then(|&position| listed.get_mut(position))
        {
            known.count = known.count.saturating_add(violation.count);
        } else if listed.len() < MAX_LISTED {
            self.positions.insert(identity, listed.len());
            listed.push(violation.clone());
        } else {
            self.drop_attempts(violation.count);
        }
    }

    fn drop_attempts(&mut self, count: u64) {
        self.report.violations_dropped = self.report.violations_dropped.saturating_add(count);
    }
}
