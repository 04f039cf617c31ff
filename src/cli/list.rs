//! `wtjail list` for people: one line a worker, within 100 columns.

use super::output;
use crate::core::base::Result;
use crate::core::base::text::for_terminal;
use crate::env::has_colour;
use crate::report::RunState;
use crate::wording::{rough_duration, shortened};
use crate::workspace::Listed;

const WIDTH: usize = 100;
const HEADING: [&str; 9] = [
    "NAME", "BRANCH", "STATE", "AGE", "LAST RUN", "REFUSED", "COMMITS", "DIRTY", "MERGE",
];
/// The name and the branch share what the others leave.
const FLEXIBLE: usize = 2;

#[derive(Clone, Copy)]
enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

type Cell = (String, Option<Colour>);

pub fn print(listed: &[Listed]) -> Result<()> {
    let heading = HEADING.map(|title| (title.to_owned(), None));
    let rows: Vec<_> = [heading]
        .into_iter()
        .chain(listed.iter().map(row))
        .collect();
    let mut widths: [usize; 9] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].0.chars().count())
            .max()
            .unwrap_or(0)
    });
    let room = WIDTH.saturating_sub(
        widths[FLEXIBLE..]
            .iter()
            .map(|width| width + 2)
            .sum::<usize>()
            + 2,
    );
    // A name is there to be typed, so the branch gives way first.
    widths[0] = widths[0].min(room.saturating_sub(HEADING[1].len()));
    widths[1] = widths[1].min(room - widths[0]);
    let is_coloured = has_colour(&std::io::stdout());
    let draw = |((text, colour), width): (&Cell, usize)| {
        let text = shortened(text, width);
        let padding = " ".repeat(width.saturating_sub(text.chars().count()) + 2);
        match colour.filter(|_| is_coloured) {
            Some(colour) => format!("\x1b[{}m{text}\x1b[0m{padding}", colour as u8),
            None => text + &padding,
        }
    };
    let lines = rows.iter().map(|row| {
        row.iter()
            .zip(widths)
            .map(draw)
            .collect::<String>()
            .trim_end()
            .to_owned()
            + "\n"
    });
    output::raw(lines.collect::<String>().as_bytes())
}

fn row(listed: &Listed) -> [Cell; 9] {
    let cell = |text: &str, colour| (for_terminal(text).into_owned(), colour);
    let dash = || cell("-", None);
    let count = |count: Option<u64>, colour| {
        count
            .filter(|count| *count > 0)
            .map_or_else(dash, |count| cell(&count.to_string(), colour))
    };
    let state = match (listed.running, listed.exists) {
        (true, _) => cell("running", Some(Colour::Green)),
        (_, true) => cell("idle", None),
        _ => cell("damaged", Some(Colour::Red)),
    };
    let last_run = listed
        .last_run
        .as_ref()
        .map_or_else(dash, |run| match run.state {
            RunState::Running => dash(),
            RunState::Ended => cell(
                &run.exit.to_string(),
                (!run.exit.succeeded()).then_some(Colour::Red),
            ),
            RunState::Lost => cell("lost", Some(Colour::Red)),
        });
    let merge = match listed {
        Listed { merged: true, .. } => cell("merged", Some(Colour::Green)),
        Listed {
            conflicts: Some(true),
            ..
        } => cell("conflicts", Some(Colour::Red)),
        Listed {
            behind: Some(behind @ 1..),
            ..
        } => cell(&format!("{behind} behind"), Some(Colour::Yellow)),
        _ => dash(),
    };
    [
        cell(&listed.name, None),
        listed
            .branch
            .as_ref()
            .map_or_else(dash, |branch| cell(branch, None)),
        state,
        listed.age.map_or_else(dash, |age| {
            cell(
                &rough_duration(age.max(std::time::Duration::from_secs(1))),
                None,
            )
        }),
        last_run,
        count(
            listed.last_run.as_ref().map(|run| run.violations),
            Some(Colour::Red),
        ),
        count(
            listed
                .ahead
                .or(listed.changes.as_ref().map(|changes| changes.commits))
                .map(|commits| commits as u64),
            None,
        ),
        count(listed.dirty.map(|files| files as u64), Some(Colour::Yellow)),
        merge,
    ]
}
