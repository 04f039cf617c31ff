//! A refused write, and the bounded log of them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

pub const VIOLATION_CODE: &str = "WORKTREE_PATH_VIOLATION";

/// How many different violations a report lists. The rest are counted.
const MAX_LISTED: usize = 1000;

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Zone {
    MetaRoot,
    SiblingWorktree,
    GitDir,
    Outside,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Violation {
    pub code: String,
    pub path: String,
    pub worktree_root: String,
    pub zone: Zone,
    pub operation: String,
    pub program: String,
    pub count: u64,
    pub hint: String,
    #[serde(rename = "ref", default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The git configuration key, when a change to one was refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl Violation {
    /// What was refused, in the terms that its reader used: the ref, the key or the path.
    pub fn subject(&self) -> String {
        match (&self.reference, &self.key) {
            (Some(name), _) => format!("change {name}"),
            (_, Some(key)) => format!("set {key}"),
            _ => format!("{} {}", self.verb(), self.path),
        }
    }

    fn verb(&self) -> &str {
        match self.operation.as_str() {
            "open" => "write",
            "unlink" => "remove",
            "utimes" => "touch",
            other => other,
        }
    }

    /// What happened, and the hint.
    pub fn lines(&self) -> [String; 2] {
        let who = if self.program.is_empty() { "the jail" } else { &self.program };
        let times = if self.count > 1 { format!(" ({} tries)", self.count) } else { String::new() };
        [format!("{}: {who} may not {}{times}", self.code, self.subject()), self.hint.clone()]
    }

    /// Two attempts with the same identity are one violation, counted twice.
    fn identity(&self) -> String {
        [&self.worktree_root, &self.path, &self.subject()].map(String::as_str).join("\0")
    }
}

#[derive(Default)]
pub struct ViolationLog {
    pub listed: Vec<Violation>,
    pub dropped: u64,
    positions: HashMap<String, usize>,
}

impl ViolationLog {
    /// Counts one more attempt, and returns how many like it there have been.
    pub fn record(&mut self, violation: &Violation) -> u64 {
        let identity = violation.identity();
        if let Some(known) = self.positions.get(&identity).and_then(|&position| self.listed.get_mut(position)) {
            known.count += 1;
            return known.count;
        }
        if self.listed.len() < MAX_LISTED {
            self.positions.insert(identity, self.listed.len());
            self.listed.push(Violation { count: 1, ..violation.clone() });
        } else {
            self.dropped += 1;
        }
        1
    }
}
