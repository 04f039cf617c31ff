//! Printing a command's result.
//!
//! Names and paths may come from a jail, so text for people is escaped before a terminal gets it.

use std::io::{ErrorKind, IsTerminal, Write, stdout};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;

use super::args::Format;
use crate::core::base::bytes::of_path;
use crate::core::base::text::{for_terminal, from_bytes, print_error, show};
use crate::core::base::{Context, Error, Ignore, Result};
use crate::report::{Changes, Violation};
use crate::wording::counted;

/// A cell that is wider than this does not widen its column.
const MAX_COLUMN_WIDTH: usize = 80;

static HAS_PRINTED: AtomicBool = AtomicBool::new(false);

/// Writes `content` to stdout as it is.
pub fn raw(content: &[u8]) -> Result<()> {
    HAS_PRINTED.fetch_or(!content.is_empty(), Relaxed);
    let mut stdout = stdout().lock();
    match stdout.write_all(content).and_then(|()| stdout.flush()) {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context(|| "cannot write to stdout"),
    }
}

/// Writes an error and its remedies to stderr.
pub fn error(error: &Error) {
    print_error(format_args!("wtjail: {error}"));
}

/// Writes an error for programs, unless stdout has a result already.
pub fn error_as_json(error: &Error) {
    #[derive(Serialize)]
    struct ErrorJson<'a> {
        error: &'a Error,
    }

    if !HAS_PRINTED.load(Relaxed) {
        json(&ErrorJson { error }).ignore("writing the error as JSON");
    }
}

impl Format {
    /// Prints `value` for programs, or `lines` for people.
    pub fn print(self, value: &impl Serialize, lines: impl FnOnce() -> Vec<String>) -> Result<()> {
        if self.json {
            return json(value);
        }
        let text: String = lines()
            .iter()
            .map(|line| for_terminal(line) + "\n")
            .collect();
        raw(text.as_bytes())
    }

    /// Prints `value` for programs, and nothing for people.
    pub fn print_if_json(self, value: &impl Serialize) -> Result<()> {
        self.print(value, Vec::new)
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(value).context(|| "cannot write JSON")? + "\n";
    raw(text.as_bytes())
}

/// Prints a path on a line. A program that reads it gets the path's own bytes.
pub fn path(path: &Path) -> Result<()> {
    if stdout().is_terminal() {
        return raw(format!("{}\n", for_terminal(&show(path))).as_bytes());
    }
    raw(&[of_path(path), b"\n"].concat())
}

/// Prints a file's content. A terminal gets it escaped, but for its line breaks and tabs.
pub fn text_of_file(content: &[u8]) -> Result<()> {
    if !stdout().is_terminal() {
        return raw(content);
    }

    let mut lines = Vec::new();
    for line in from_bytes(content).split('\n') {
        let parts: Vec<_> = line.split('\t').map(for_terminal).collect();
        lines.push(parts.join("\t"));
    }
    raw(lines.join("\n").as_bytes())
}

/// Two lines for each violation: what was refused, and the hint.
pub fn violation_lines(violations: &[Violation]) -> Vec<String> {
    let mut lines = Vec::new();
    for violation in violations {
        let [what, hint] = violation.lines();
        lines.push(what);
        lines.push(format!("  hint: {hint}"));
    }
    lines
}

/// The numbers of commits and files, as in "2 commits, 1 file".
pub fn totals(changes: &Changes) -> String {
    let commits = counted(changes.commits, "commit");
    format!("{commits}, {}", counted(changes.files.len(), "file"))
}

/// One line for each row, with the columns aligned.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| row.map(|cell| for_terminal(&cell).into_owned()))
        .collect();

    let mut widths = [0; N];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().min(MAX_COLUMN_WIDTH).max(*width);
        }
    }

    let mut lines = Vec::new();
    for row in &rows {
        let cells = row.iter().zip(widths);
        let line: String = cells
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        lines.push(line.trim_end().to_owned());
    }
    lines
}
