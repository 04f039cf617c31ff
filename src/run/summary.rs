//! The end of a run in a few lines on stderr, and as annotations under GitHub Actions.

use std::io::IsTerminal;

use super::boundary::WITHOUT_BROKER;
use crate::model::env::variable;
use crate::model::text::{counted, for_terminal, print_error, warn};
use crate::model::{Mode, Report, Zone};

const MOST_VIOLATIONS: usize = 5;
const MOST_PATHS: usize = 10;
/// GitHub shows no more than this of each kind for one step.
const MOST_ANNOTATIONS: usize = 10;

pub fn print(report: &Report, trouble: &[String]) {
    let has_colour = std::io::stderr().is_terminal()
        && variable("NO_COLOR").is_none()
        && variable("TERM").as_deref() != Some(b"dumb");
    let heading = |text: &str| {
        let (on, off) = if has_colour { ("\x1b[1;31m", "\x1b[0m") } else { ("", "") };
        print_error(format_args!("wtjail: {on}{}{off}", for_terminal(text)));
    };
    if report.enforcement.mode == Mode::LandlockOnly {
        warn(WITHOUT_BROKER);
    }
    if report.exit.timed_out {
        heading("--timeout ended the command");
    }
    for violation in report.violations.iter().take(MOST_VIOLATIONS) {
        let [what, hint] = violation.lines();
        heading(&what);
        print_error(format_args!("  hint: {}", for_terminal(&hint)));
    }
    let unlisted = report.violations.len().saturating_sub(MOST_VIOLATIONS) + report.violations_dropped as usize;
    if unlisted > 0 {
        warn(format!("and {}; --report FILE lists them", counted(unlisted, "more violation")));
    }
    if report.violations.iter().any(|violation| matches!(violation.zone, Zone::MetaRoot | Zone::SiblingWorktree)) {
        warn("if a write in another checkout is meant, pass --allow PATH");
    }
    let drift = report.drift.as_ref().filter(|drift| drift.happened()).map(|drift| drift.lines(MOST_PATHS));
    if let Some(lines) = &drift {
        heading(&format!("meta_root_state_drift: {} changed during the run", report.meta_root));
        // A line that began with a file's name could be a command to a CI runner.
        lines.iter().for_each(|line| print_error(format_args!("  - {}", for_terminal(line))));
    }
    trouble.iter().for_each(warn);
    if variable("GITHUB_ACTIONS").as_deref() == Some(b"true") {
        for violation in report.violations.iter().take(MOST_ANNOTATIONS) {
            annotate("error", &violation.code, &violation.lines());
        }
        drift.into_iter().for_each(|lines| annotate("warning", "meta_root_state_drift", &lines));
    }
}

fn annotate(level: &str, title: &str, lines: &[String]) {
    let lines: Vec<_> = lines.iter().map(|line| for_terminal(line).replace('%', "%25")).collect();
    // The command may have left a line unfinished, and the runner reads only whole ones.
    print_error(format_args!("\n::{level} title={title}::{}", lines.join("%0A")));
}
