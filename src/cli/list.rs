//! The table that `wtjail list` prints for people: one line for each worktree, within 100 columns,
//! and one for each of its servers.

use std::time::Duration;

use super::output;
use crate::core::base::Result;
use crate::core::base::text::for_terminal;
use crate::env::has_colour;
use crate::report::RunState;
use crate::wording::{rough_duration, shortened};
use crate::workspace::ListedWorktree;

const MAX_WIDTH: usize = 100;
/// The number of spaces between two columns.
const GAP: usize = 2;
const HEADING: [&str; 9] = [
    "NAME", "BRANCH", "STATE", "AGE", "LAST RUN", "REFUSED", "COMMITS", "DIRTY", "MERGE",
];
const NAME_COLUMN: usize = 0;
const BRANCH_COLUMN: usize = 1;

type ListRow = [ListCell; HEADING.len()];

/// The values are the terminal's codes for these colours.
#[derive(Clone, Copy)]
enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
}

struct ListCell {
    text: String,
    colour: Option<Colour>,
}

impl ListCell {
    fn plain(text: &str) -> Self {
        Self {
            text: for_terminal(text).into_owned(),
            colour: None,
        }
    }

    fn coloured(text: &str, colour: Colour) -> Self {
        Self {
            colour: Some(colour),
            ..Self::plain(text)
        }
    }

    fn dash() -> Self {
        Self::plain("-")
    }

    /// A number, or a dash for zero.
    fn count(count: u64, colour: Option<Colour>) -> Self {
        if count == 0 {
            return Self::dash();
        }
        Self {
            text: count.to_string(),
            colour,
        }
    }

    /// The text, cut or padded to `width`, and the gap that follows it.
    fn draw(&self, width: usize) -> String {
        let text = shortened(&self.text, width);
        let padding = " ".repeat(width.saturating_sub(text.chars().count()) + GAP);
        match self.colour {
            Some(colour) => format!("\x1b[{}m{text}\x1b[0m{padding}", colour as u8),
            None => text + &padding,
        }
    }
}

pub fn print(listed: &[ListedWorktree]) -> Result<()> {
    let mut rows = vec![HEADING.map(ListCell::plain)];
    rows.extend(listed.iter().map(row));
    if !has_colour(&std::io::stdout()) {
        for cell in rows.iter_mut().flatten() {
            cell.colour = None;
        }
    }

    let widths = column_widths(&rows);
    let mut text = String::new();
    let servers = listed.iter().map(|worktree| worktree.servers.as_slice());
    for (row, servers) in rows.iter().zip([&[][..]].into_iter().chain(servers)) {
        let line: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.draw(width))
            .collect();
        text += line.trim_end();
        text.push('\n');
        for server in servers {
            text += &format!("  port {} is at localhost:{}\n", server.port, server.at);
        }
    }
    output::raw(text.as_bytes())
}

/// Each column fits its widest cell, except that the name and the branch share what is left.
fn column_widths(rows: &[ListRow]) -> [usize; HEADING.len()] {
    let mut widths = [0; HEADING.len()];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.text.chars().count().max(*width);
        }
    }

    let fixed: usize = widths[BRANCH_COLUMN + 1..]
        .iter()
        .map(|width| width + GAP)
        .sum();
    let room = MAX_WIDTH.saturating_sub(fixed + GAP);

    // A name is there to be typed, so the branch gives way first.
    let room_for_name = room.saturating_sub(HEADING[BRANCH_COLUMN].len());
    widths[NAME_COLUMN] = widths[NAME_COLUMN].min(room_for_name);
    widths[BRANCH_COLUMN] = widths[BRANCH_COLUMN].min(room - widths[NAME_COLUMN]);
    widths
}

fn row(listed: &ListedWorktree) -> ListRow {
    let refused = listed.last_run.as_ref().map_or(0, |run| run.violations);
    [
        ListCell::plain(&listed.name),
        ListCell::plain(listed.branch.as_deref().unwrap_or("-")),
        state(listed),
        age(listed),
        last_run(listed),
        ListCell::count(refused, Some(Colour::Red)),
        commits(listed),
        dirty(listed),
        merge(listed),
    ]
}

fn state(listed: &ListedWorktree) -> ListCell {
    if listed.running {
        ListCell::coloured("running", Colour::Green)
    } else if listed.checking {
        ListCell::coloured("checking", Colour::Green)
    } else if listed.exists {
        ListCell::plain("idle")
    } else {
        ListCell::coloured("damaged", Colour::Red)
    }
}

fn age(listed: &ListedWorktree) -> ListCell {
    match listed.age {
        Some(age) => ListCell::plain(&rough_duration(age.max(Duration::from_secs(1)))),
        None => ListCell::dash(),
    }
}

fn last_run(listed: &ListedWorktree) -> ListCell {
    let Some(run) = &listed.last_run else {
        return ListCell::dash();
    };
    match run.state {
        RunState::Running => ListCell::dash(),
        RunState::Ended if run.exit.succeeded() => ListCell::plain(&run.exit.to_string()),
        RunState::Ended => ListCell::coloured(&run.exit.to_string(), Colour::Red),
        RunState::Lost => ListCell::coloured("lost", Colour::Red),
    }
}

fn commits(listed: &ListedWorktree) -> ListCell {
    match &listed.changes {
        Some(changes) => ListCell::count(changes.commits as u64, None),
        None => unknown(listed),
    }
}

fn dirty(listed: &ListedWorktree) -> ListCell {
    match listed.dirty {
        Some(files) => ListCell::count(files as u64, Some(Colour::Yellow)),
        None => unknown(listed),
    }
}

/// The cell for work that could not be counted.
///
/// A dash would say that there is none, unless the row already says that the worktree is damaged.
fn unknown(listed: &ListedWorktree) -> ListCell {
    if listed.exists {
        ListCell::coloured("?", Colour::Red)
    } else {
        ListCell::dash()
    }
}

fn merge(listed: &ListedWorktree) -> ListCell {
    if listed.merged {
        return ListCell::coloured("merged", Colour::Green);
    }
    if listed.conflicts == Some(true) {
        return ListCell::coloured("conflicts", Colour::Red);
    }
    match listed.behind {
        Some(0) | None => ListCell::dash(),
        Some(behind) => ListCell::coloured(&format!("{behind} behind"), Colour::Yellow),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_that_could_not_be_counted_does_not_look_like_none() {
        let mut listed = ListedWorktree {
            exists: true,
            ..ListedWorktree::default()
        };
        assert_eq!(dirty(&listed).text, "?");
        assert_eq!(commits(&listed).text, "?");

        listed.dirty = Some(0);
        listed.changes = serde_json::from_str(r#"{"commits": 0, "files": []}"#).unwrap();
        assert_eq!(dirty(&listed).text, "-");
        assert_eq!(commits(&listed).text, "-");
    }
}
