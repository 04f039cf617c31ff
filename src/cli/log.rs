//! `wtjail log`.

use std::io::IsTerminal;
use std::os::fd::AsFd;

use super::args::{Format, Log};
use super::here::checkout_of;
use super::output;
use crate::core::base::text::{for_terminal, print_error};
use crate::core::base::{Context, Error, Result};
use crate::core::store::lines::json_line;
use crate::core::terms::RunId;
use crate::observers::log::{Follower, Listing, LogDir};
use crate::report::{Event, EventKind, History, Mode, Report, Run, RunState, Time};
use crate::wording::{command_line, counted, rough_duration, shortened, warn};

/// On a terminal. A pipe gets them all.
const MOST_ROWS: usize = 40;
const MOST_PROBLEMS: usize = 5;
const COMMAND_WIDTH: usize = 32;

pub fn run(options: &Log) -> Result<bool> {
    let dir = LogDir::of(&checkout_of(None)?.repo.common);
    if options.follow && options.run.is_none() {
        return follow(dir, options, None);
    }
    let Listing { mut runs, problems } = dir.list(options.run.as_deref().unwrap_or_default());
    problems
        .iter()
        .take(MOST_PROBLEMS)
        .for_each(|problem| warn(format!("left out: {}", problem.message)));
    if problems.len() > MOST_PROBLEMS {
        warn(format!(
            "and {} that cannot be read",
            counted(problems.len() - MOST_PROBLEMS, "more run")
        ));
    }
    runs.retain(|history| {
        options
            .name
            .as_ref()
            .is_none_or(|name| *name == history.run.name)
    });
    let reports: Vec<_> = runs.iter().map(History::report).collect();
    match (&options.run, runs.as_slice()) {
        (None, _) => options
            .format
            .print(&reports, || table(&runs))
            .map(|()| true),
        (Some(_), [one]) if options.follow => follow(dir, options, Some(&one.run.id)),
        (Some(_), [one]) => options
            .format
            .print(&reports, || in_full(&one.run, &one.report()))
            .map(|()| true),
        (Some(id), []) => {
            let missing = Error::usage(format!("the log has no run {id}"))
                .remedy("`wtjail log` lists those that it has");
            print_error(format_args!("wtjail: {missing}"));
            options.format.print(&reports, Vec::new).map(|()| false)
        }
        (Some(id), several) => Err(Error::usage(format!(
            "the ids of {} runs start with {id}",
            several.len()
        ))
        .remedy("give more of the id")),
    }
}

fn table(runs: &[History]) -> Vec<String> {
    if runs.is_empty() {
        warn("there are no such runs in the log");
        return Vec::new();
    }
    let shown = if std::io::stdout().is_terminal() {
        MOST_ROWS
    } else {
        usize::MAX
    };
    let heading = [
        "RUN", "STARTED", "TOOK", "NAME", "RESULT", "REFUSED", "DRIFT", "COMMAND",
    ]
    .map(String::from);
    let mut lines = output::table(
        [heading]
            .into_iter()
            .chain(runs.iter().take(shown).map(row)),
    );
    if runs.len() > shown {
        lines.push(format!(
            "and {}; a pipe gets them all, as in:  wtjail log | less",
            counted(runs.len() - shown, "older run")
        ));
    }
    lines
}

fn row(history: &History) -> [String; 8] {
    let (run, report) = (&history.run, history.report());
    let refused = history.refusals();
    [
        run.id.to_string(),
        run.started.local("%m-%d %H:%M"),
        duration(run).unwrap_or_else(|| "-".into()),
        run.name.clone(),
        result(run, &report),
        if refused == 0 {
            "-".into()
        } else {
            refused.to_string()
        },
        if report.meta_root_state_drift == Some(true) {
            "yes"
        } else {
            "-"
        }
        .into(),
        shortened(&for_terminal(&command_line(&report.command)), COMMAND_WIDTH),
    ]
}

fn duration(run: &Run) -> Option<String> {
    let end = run
        .ended
        .or((run.state == RunState::Running).then(Time::now))?;
    Some(rough_duration(end.since(run.started)))
}

fn result(run: &Run, report: &Report) -> String {
    match run.state {
        RunState::Running => "running".into(),
        RunState::Ended => report.exit.to_string(),
        RunState::Lost => "lost".into(),
    }
}

fn in_full(run: &Run, report: &Report) -> Vec<String> {
    let field = |name: &str, value: String| format!("{name:10} {value}");
    let indented = |lines: Vec<String>| lines.into_iter().map(|line| format!("  {line}"));
    let outcome = match duration(run) {
        Some(duration) => format!("{}, after {duration}", result(run, report)),
        None => "lost: the launcher was killed".into(),
    };
    let layers = if report.enforcement.mode == Mode::Broker {
        "the broker and Landlock"
    } else {
        "only Landlock"
    };
    let mut lines = vec![
        field("run", run.id.to_string()),
        field("command", command_line(&report.command)),
        field("worktree", report.worktree_root.clone()),
        field("meta-root", report.meta_root.clone()),
        field("started", run.started.local("%Y-%m-%d %H:%M:%S %Z")),
        field("result", outcome),
        field(
            "held by",
            format!("{layers}, ABI {}", report.enforcement.landlock_abi),
        ),
    ];
    lines.extend(
        report
            .enforcement
            .notes
            .iter()
            .map(|note| field("note", note.clone())),
    );
    let removed = &report.enforcement.removed_variables;
    lines.extend((!removed.is_empty()).then(|| field("removed", removed.join(" "))));
    lines.push(field(
        "refused",
        counted(report.violations.len(), "violation"),
    ));
    lines.extend(indented(output::violation_lines(&report.violations)));
    if report.violations_dropped > 0 {
        lines.push(format!(
            "  and {}",
            counted(report.violations_dropped as usize, "more attempt")
        ));
    }
    let drift = report
        .meta_root_state_drift
        .map_or("unknown", |happened| if happened { "yes" } else { "no" });
    lines.push(field("drift", drift.into()));
    lines.extend(indented(
        report
            .drift
            .iter()
            .flat_map(|drift| drift.lines(usize::MAX))
            .collect(),
    ));
    lines.extend(
        report
            .left_in_tmp
            .iter()
            .map(|path| field("left", path.clone())),
    );
    if let Some(changes) = &report.changes {
        let totals = format!(
            "{}, {}",
            counted(changes.commits, "commit"),
            counted(changes.files.len(), "file")
        );
        lines.push(field("changes", totals));
        lines.extend(indented(changes.files.clone()));
    }
    lines
}

/// Goes on until nobody reads the output, or until `only` has ended.
fn follow(dir: LogDir, options: &Log, only: Option<&RunId>) -> Result<bool> {
    let failed = || "cannot follow the log";
    let mut follower = Follower::new(dir, only).context(failed)?;
    loop {
        let mut events = follower.news().context(failed)?;
        events.retain(|event| {
            only.is_none_or(|run| *run == event.run)
                && options.name.as_ref().is_none_or(|name| *name == event.name)
        });
        output::raw(
            &events
                .iter()
                .flat_map(|event| line(event, options.format))
                .collect::<Vec<_>>(),
        )?;
        let is_last = |event: &Event| matches!(event.kind, EventKind::Ended(_) | EventKind::Lost);
        if (only.is_some() && events.iter().any(is_last))
            || !follower.wait(std::io::stdout().as_fd())
        {
            return Ok(true);
        }
    }
}

fn line(event: &Event, format: Format) -> Vec<u8> {
    let what = match &event.kind {
        EventKind::Unknown => return Vec::new(),
        _ if format.json => return json_line(event),
        EventKind::Started(start) => {
            format!("started {}", shortened(&command_line(&start.command), 200))
        }
        EventKind::Refused(violation) => {
            let [what, _] = violation.lines();
            what
        }
        EventKind::Dropped { count } => {
            format!("{} refused", counted(*count as usize, "more attempt"))
        }
        EventKind::Note { text } | EventKind::Warning { text } => format!("note: {text}"),
        EventKind::Ended(ending) if ending.drift.as_ref().is_some_and(|drift| drift.happened()) => {
            format!("ended: {}, and the meta-root drifted", ending.exit)
        }
        EventKind::Ended(ending) => format!("ended: {}", ending.exit),
        EventKind::Allowed(allowed) => format!("allowed {}", allowed.listed()),
        EventKind::Lost => "lost: the launcher was killed".into(),
        EventKind::Failed { error } => format!("failed: {}", error.message),
    };
    let line = format!(
        "{}  {}  {}  {what}",
        event.time.local("%H:%M:%S"),
        event.run,
        event.name
    );
    [for_terminal(&line).as_bytes(), b"\n"].concat()
}
