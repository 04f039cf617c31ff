//! Keeping the values of secret variables out of a run's events and checkpoints, where a command
//! line could have put them. Each value is replaced by `$NAME`. It is found only where it appears
//! as it is, so text must be redacted before it is cut short.

use std::cmp::Reverse;

use crate::report::{Allowed, Changes, Drift, Ending, Start, Violation};

/// A shorter value is no secret, and would be found in every word.
const MIN_LENGTH: usize = 4;
/// A password such as `postgres` is also part of ordinary paths, and a hint must stay usable.
const MIN_LENGTH_IN_NAME: usize = 10;

#[derive(Default)]
pub struct Redactor {
    /// Each variable's name and value. The longest value is first, since it may contain another.
    secrets: Vec<(String, String)>,
}

impl Redactor {
    /// `secrets` has each variable's name and value.
    pub fn new(mut secrets: Vec<(String, String)>) -> Self {
        secrets.sort_by_key(|(_, value)| Reverse(value.len()));
        Self { secrets }
    }

    /// Redacts a command's argument, or a note that may quote one.
    pub(super) fn redact_text(&self, text: &mut String) {
        self.replace(text, MIN_LENGTH);
    }

    /// Only the start of a long command line is read, so it may end in the middle of a value.
    pub fn redact_command_line(&self, line: &mut String) {
        self.redact_text(line);
        for (name, value) in &self.secrets {
            let first_part = &value[..value.floor_char_boundary(MIN_LENGTH_IN_NAME)];
            let mut starts = line.match_indices(first_part).map(|(start, _)| start);
            if first_part.len() < value.len()
                && let Some(start) = starts.find(|&start| value.starts_with(&line[start..]))
            {
                line.replace_range(start.., &format!("${name}"));
            }
        }
    }

    pub(super) fn redact_allowed(&self, allowed: &mut Allowed) {
        self.redact_names(&mut allowed.paths);
        self.redact_names(&mut allowed.refs);
        self.redact_names(&mut allowed.hosts);
    }

    fn redact_drift(&self, drift: &mut Drift) {
        self.redact_names(drift.paths.iter_mut().map(|changed| &mut changed.path));
        for commit in &mut drift.commits {
            self.redact_names([&mut commit.subject, &mut commit.author]);
        }
        if let Some(branch) = &mut drift.head_ref {
            self.redact_names(branch.before.iter_mut().chain(&mut branch.after));
        }
    }

    pub(super) fn redact_start(&self, start: &mut Start) {
        for argument in &mut start.command {
            self.redact_text(argument);
        }
    }

    fn redact_repository(&self, changes: &mut Option<Changes>, drift: &mut Option<Drift>) {
        if let Some(changes) = changes {
            self.redact_names(&mut changes.files);
            self.redact_names(&mut changes.branch);
            self.redact_names(changes.outside_touches.iter_mut().flatten());
        }
        if let Some(drift) = drift {
            self.redact_drift(drift);
        }
    }

    pub(super) fn redact_ending(&self, ending: &mut Ending) {
        self.redact_repository(&mut ending.changes, &mut ending.drift);
        for other in &mut ending.others {
            self.redact_repository(&mut other.changes, &mut other.drift);
        }
        self.redact_names(&mut ending.left_in_tmp);
    }

    pub(super) fn redact_violation(&self, violation: &mut Violation) {
        self.redact_names([&mut violation.path, &mut violation.hint]);
        self.redact_names(violation.allow.iter_mut().flatten());
        self.redact_names(&mut violation.reference);
        self.redact_names(&mut violation.key);
        self.redact_names(&mut violation.host);
    }

    fn redact_names<'a>(&self, names: impl IntoIterator<Item = &'a mut String>) {
        for name in names {
            self.replace(name, MIN_LENGTH_IN_NAME);
        }
    }

    fn replace(&self, text: &mut String, min_length: usize) {
        for (name, value) in &self.secrets {
            if value.len() >= min_length && text.contains(value) {
                *text = text.replace(value, &format!("${name}"));
            }
        }
    }
}
