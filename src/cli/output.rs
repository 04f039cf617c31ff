//! Writing to stdout.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;

use serde::Serialize;

use super::args::Format;
use crate::core::base::bytes::of_path;
use crate::core::base::text::{for_terminal, from_bytes, show};
use crate::core::base::{Context, Result};
use crate::report::Violation;

pub fn raw(content: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(content).and_then(|()| stdout.flush()) {
        // The reader has seen enough, as `head` does.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context(|| "cannot write to stdout"),
    }
}

impl Format {
    /// Prints `value` for programs, or `lines` for people.
    pub fn print(self, value: &impl Serialize, lines: impl FnOnce() -> Vec<String>) -> Result<()> {
        let text = if self.json {
            serde_json::to_string_pretty(value).context(|| "cannot write JSON")? + "\n"
        } else {
            lines()
                .iter()
                .map(|line| for_terminal(line) + "\n")
                .collect()
        };
        raw(text.as_bytes())
    }
}

/// A program gets the path's own bytes.
pub fn path(path: &Path) -> Result<()> {
    if std::io::stdout().is_terminal() {
        return raw(format!("{}\n", for_terminal(&show(path))).as_bytes());
    }
    raw(&[of_path(path), b"\n"].concat())
}

/// The same for a file's content, whose lines and tabs stay on a terminal too.
pub fn text_of_file(content: &[u8]) -> Result<()> {
    if !std::io::stdout().is_terminal() {
        return raw(content);
    }
    let escape = |line: &str| {
        line.split('\t')
            .map(for_terminal)
            .collect::<Vec<_>>()
            .join("\t")
    };
    raw(from_bytes(content)
        .split('\n')
        .map(escape)
        .collect::<Vec<_>>()
        .join("\n")
        .as_bytes())
}

pub fn violation_lines(violations: &[Violation]) -> Vec<String> {
    violations
        .iter()
        .map(Violation::lines)
        .flat_map(|[what, hint]| [what, format!("  hint: {hint}")])
        .collect()
}

/// Lines whose columns are aligned.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = rows
        .into_iter()
        .map(|row| row.map(|cell| for_terminal(&cell).into_owned()))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count().min(80))
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        row.iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect::<String>()
    };
    rows.iter()
        .map(|row| line(row).trim_end().to_owned())
        .collect()
}
