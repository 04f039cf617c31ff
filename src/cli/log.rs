//! `wtjail log`: the runs as a table, one run in full, or events as they happen.
//!
//! It relies on `observers::log` to read the files, and only chooses and formats.

use std::io::{IsTerminal, stdout};
use std::os::fd::AsFd;

use super::args::{Format, LogArgs};
use super::here::current_checkout;
use super::output;
use crate::core::base::text::for_terminal;
use crate::core::base::{Context, Error, Result};
use crate::core::store::lines::json_line;
use crate::core::terms::RunId;
use crate::observers::log::{Follower, LogDir, RunListing};
use crate::report::{
    Changes, Drift, Event, EventKind, History, Mode, Report, Run, RunKind, RunState, Time,
};
use crate::wording::{command_line, counted, rough_duration, shortened, warn};

/// A pipe gets all rows.
const MAX_ROWS_ON_TERMINAL: usize = 40;
/// How many unreadable runs are named.
const MAX_PROBLEMS: usize = 5;
const COMMAND_WIDTH_IN_TABLE: usize = 32;
const COMMAND_WIDTH_IN_EVENT: usize = 200;
const HEADING: [&str; 8] = [
    "RUN", "STARTED", "TOOK", "NAME", "RESULT", "REFUSED", "DRIFT", "COMMAND",
];
const LOST: &str = "lost: the launcher was killed";

pub fn run(options: &LogArgs) -> Result<bool> {
    let dir = LogDir::of(&current_checkout()?.repo.common);
    if options.follow && options.run.is_none() {
        return follow(dir, options, None);
    }

    let id_prefix = options.run.as_deref().unwrap_or("");
    let RunListing { mut runs, problems } = dir.list(id_prefix);
    warn_of(&problems);
    if let Some(name) = &options.name {
        runs.retain(|history| history.run.name == *name);
    }

    let format = options.format;
    let reports: Vec<_> = runs.iter().map(History::report).collect();
    if options.run.is_none() {
        format.print(&reports, || table(&runs))?;
        return Ok(true);
    }

    match runs.as_slice() {
        [] => {
            let missing = Error::usage(format!("the log has no run {id_prefix}"));
            output::error(&missing.remedy("`wtjail log` lists those that it has"));
            format.print_if_json(&reports)?;
            Ok(false)
        }
        [only] if options.follow => follow(dir, options, Some(&only.run.id)),
        [only] => {
            format.print(&reports, || in_full(&only.run, &only.report()))?;
            Ok(true)
        }
        several => {
            let message = format!("the ids of {} runs start with {id_prefix}", several.len());
            Err(Error::usage(message).remedy("give more of the id"))
        }
    }
}

fn warn_of(problems: &[Error]) {
    for problem in problems.iter().take(MAX_PROBLEMS) {
        warn(format!("left out: {}", problem.message));
    }
    if problems.len() > MAX_PROBLEMS {
        let others = counted(problems.len() - MAX_PROBLEMS, "more run");
        warn(format!("and {others} that cannot be read"));
    }
}

fn table(runs: &[History]) -> Vec<String> {
    if runs.is_empty() {
        warn("there are no such runs in the log");
        return Vec::new();
    }

    let limit = if stdout().is_terminal() {
        MAX_ROWS_ON_TERMINAL
    } else {
        usize::MAX
    };
    let mut rows = vec![HEADING.map(String::from)];
    rows.extend(runs.iter().take(limit).map(row));

    let mut lines = output::table(rows);
    if runs.len() > limit {
        let older = counted(runs.len() - limit, "older run");
        lines.push(format!(
            "and {older}; a pipe gets them all, as in:  wtjail log | less"
        ));
    }
    lines
}

fn row(history: &History) -> [String; HEADING.len()] {
    let run = &history.run;
    let report = history.report();
    let refused = match history.refusals() {
        0 => "-".into(),
        count => count.to_string(),
    };
    let drift = if report.meta_root_state_drift == Some(true) {
        "yes"
    } else {
        "-"
    };
    let command = match run.kind {
        RunKind::Command => command_line(&report.command),
        kind => format!("{}: {}", kind.name(), command_line(&report.command)),
    };

    [
        run.id.to_string(),
        run.started.local("%m-%d %H:%M"),
        duration(run).unwrap_or_else(|| "-".into()),
        run.name.clone(),
        result(run, &report),
        refused,
        drift.into(),
        shortened(&for_terminal(&command), COMMAND_WIDTH_IN_TABLE),
    ]
}

/// How long the run took, or has taken so far. It is unknown for a run that was lost.
fn duration(run: &Run) -> Option<String> {
    let end = match run.ended {
        Some(ended) => ended,
        None if run.state == RunState::Running => Time::now(),
        None => return None,
    };
    Some(rough_duration(end.since(run.started)))
}

fn result(run: &Run, report: &Report) -> String {
    match run.state {
        RunState::Running => "running".into(),
        RunState::Ended => report.exit.to_string(),
        RunState::Lost => "lost".into(),
    }
}

/// The lines that show one run. Each is a named field, or a detail of the field above it.
#[derive(Default)]
struct RunPage(Vec<String>);

impl RunPage {
    fn field(&mut self, name: &str, value: impl AsRef<str>) {
        self.0.push(format!("{name:13} {}", value.as_ref()));
    }

    fn details(&mut self, lines: &[String]) {
        self.0.extend(lines.iter().map(|line| format!("  {line}")));
    }

    fn add_enforcement(&mut self, report: &Report) {
        let enforcement = &report.enforcement;
        let layers = if enforcement.mode == Mode::Broker {
            "the broker and Landlock"
        } else {
            "only Landlock"
        };
        self.field(
            "held by",
            format!("{layers}, ABI {}", enforcement.landlock_abi),
        );

        for note in &enforcement.notes {
            self.field("note", note);
        }
        if !enforcement.removed_variables.is_empty() {
            self.field("removed", enforcement.removed_variables.join(" "));
        }
    }

    fn add_violations(&mut self, report: &Report) {
        self.field("refused", counted(report.violations.len(), "violation"));
        self.details(&output::violation_lines(&report.violations));
        if report.violations_dropped > 0 {
            let dropped = counted(report.violations_dropped as usize, "more attempt");
            self.details(&[format!("and {dropped}")]);
        }
    }

    fn add_changes(&mut self, changes: Option<&Changes>) {
        if let Some(changes) = changes {
            self.field("changes", output::totals(changes));
            self.details(&changes.files);
        }
    }

    fn add_drift(&mut self, drift: Option<&Drift>) {
        let answer = match drift.map(Drift::happened) {
            Some(true) => "yes",
            Some(false) => "no",
            None => "unknown",
        };
        self.field("drift", answer);
        if let Some(drift) = drift {
            self.details(&drift.lines(usize::MAX));
        }
    }
}

fn in_full(run: &Run, report: &Report) -> Vec<String> {
    let outcome = match duration(run) {
        Some(duration) => format!("{}, after {duration}", result(run, report)),
        None => LOST.into(),
    };

    let mut page = RunPage::default();
    page.field("run", run.id.to_string());
    page.field("kind", run.kind.name());
    page.field("command", command_line(&report.command));
    page.field("worktree", &report.worktree_root);
    page.field("main checkout", &report.meta_root);
    page.field("started", run.started.local("%Y-%m-%d %H:%M:%S %Z"));
    page.field("result", outcome);
    page.add_enforcement(report);
    page.add_violations(report);
    page.add_drift(report.drift.as_ref());

    for path in &report.left_in_tmp {
        page.field("left", path);
    }
    page.add_changes(report.changes.as_ref());

    for other in &report.others {
        page.field("with", &other.worktree_root);
        page.field("main checkout", &other.meta_root);
        page.add_drift(other.drift.as_ref());
        page.add_changes(other.changes.as_ref());
    }
    page.0
}

/// Prints events until nobody reads the output, or until the run `only` has ended.
fn follow(dir: LogDir, options: &LogArgs, only: Option<&RunId>) -> Result<bool> {
    let failed = || "cannot follow the log";
    let mut follower = Follower::new(dir, only).context(failed)?;
    loop {
        let mut events = follower.news().context(failed)?;
        if let Some(run) = only {
            events.retain(|event| event.run == *run);
        }
        if let Some(name) = &options.name {
            events.retain(|event| event.name == *name);
        }

        let lines = events
            .iter()
            .flat_map(|event| event_line(event, options.format));
        output::raw(&lines.collect::<Vec<_>>())?;

        if only.is_some() && events.iter().any(ends_its_run) {
            return Ok(true);
        }
        let has_reader = follower.wait(stdout().as_fd());
        if !has_reader {
            return Ok(true);
        }
    }
}

fn ends_its_run(event: &Event) -> bool {
    matches!(event.kind, EventKind::Ended(_) | EventKind::Lost)
}

/// One line with its line break, or nothing for an event from a newer wtjail.
fn event_line(event: &Event, format: Format) -> Vec<u8> {
    let what = match &event.kind {
        EventKind::Unknown => return Vec::new(),
        _ if format.json => return json_line(event),
        EventKind::Started(start) => {
            let command = command_line(&start.command);
            format!("started {}", shortened(&command, COMMAND_WIDTH_IN_EVENT))
        }
        EventKind::Refused(violation) => {
            let [what, _hint] = violation.lines();
            what
        }
        EventKind::Dropped { count } => {
            format!("{} refused", counted(*count as usize, "more attempt"))
        }
        EventKind::Note { text } | EventKind::Warning { text } => format!("note: {text}"),
        EventKind::Ended(ending) if ending.has_drifted() == Some(true) => {
            format!("ended: {}, and the main checkout drifted", ending.exit)
        }
        EventKind::Ended(ending) => format!("ended: {}", ending.exit),
        EventKind::Allowed(allowed) => format!("allowed {}", allowed.listed()),
        EventKind::Lost => LOST.into(),
        EventKind::Failed { error } => format!("failed: {}", error.message),
    };

    let time = event.time.local("%H:%M:%S");
    let line = format!("{time}  {}  {}  {what}", event.run, event.name);
    format!("{}\n", for_terminal(&line)).into_bytes()
}
