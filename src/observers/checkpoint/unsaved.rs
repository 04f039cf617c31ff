//! What is said about the files that were not saved.

use std::collections::HashSet;
use std::fmt::Display;

use super::names::NAMES;
use crate::core::base::bytes::Bytes;
use crate::core::base::text::from_bytes;
use crate::core::terms::RunId;
use crate::report::EventKind;
use crate::wording::counted;

/// The summary names this many files.
const MAX_IN_SUMMARY: usize = 10;
/// The report and the log name this many.
const MAX_NAMED: usize = 10_000;

pub struct Unsaved {
    run: Option<RunId>,
    named: HashSet<Bytes>,
    /// What has yet to be recorded.
    pending: Vec<EventKind>,
    warnings: Vec<String>,
    /// How many files could not be saved, beyond those in `warnings`.
    further: usize,
}

impl Unsaved {
    pub fn new(run: Option<RunId>) -> Self {
        Self {
            run,
            named: HashSet::new(),
            pending: Vec::new(),
            warnings: Vec::new(),
            further: 0,
        }
    }

    /// Notes a file that was to be saved.
    pub fn failed(&mut self, path: &[u8], why: impl Display) {
        if self.named.contains(path) {
            return;
        }
        if self.warnings.len() == MAX_IN_SUMMARY {
            self.further += 1;
            return self.note(path, why);
        }

        let text = sentence(path, why);
        self.named.insert(path.into());
        self.warnings.push(text.clone());
        self.pending.push(EventKind::Warning { text });
    }

    /// Notes something ignored that is not meant to be saved. Only the report and the log say so.
    pub fn left_out(&mut self, path: &[u8], why: &str) {
        // Outside a run it is said on the terminal, where a build's output is not worth a line.
        if self.run.is_some() || !NAMES.is_output(path) {
            self.note(path, why);
        }
    }

    fn note(&mut self, path: &[u8], why: impl Display) {
        if self.named.len() < MAX_NAMED && self.named.insert(path.into()) {
            let text = sentence(path, why);
            self.pending.push(EventKind::Note { text });
        }
    }

    /// What has been noted since this was last asked.
    pub fn take_events(&mut self) -> Vec<EventKind> {
        std::mem::take(&mut self.pending)
    }

    /// The lines for the summary.
    pub fn take_summary(&mut self) -> Vec<String> {
        let mut lines = std::mem::take(&mut self.warnings);
        let further = std::mem::take(&mut self.further);
        if further > 0 {
            let mut line = format!("and {} not saved", counted(further, "more file"));
            if let Some(run) = &self.run {
                line += &format!("; their names:  wtjail log --run {run}");
            }
            lines.push(line);
        }
        lines
    }
}

fn sentence(path: &[u8], why: impl Display) -> String {
    format!("{} was not saved for undo: {why}", from_bytes(path))
}
