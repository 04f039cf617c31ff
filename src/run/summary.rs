//! The end of a run in a few lines on stderr, and as annotations under GitHub Actions.
//!
//! Paths and names come from the jail, so everything is escaped for a terminal.

use std::collections::HashSet;

use super::enforceable::WITHOUT_BROKER;
use crate::core::base::text::{for_terminal, print_error, show};
use crate::core::repo::name_of;
use crate::core::terms::{Code, Zone};
use crate::env::{has_colour, variable};
use crate::report::{Drift, Exit, Mode, Report, RunKind, Violation};
use crate::wording::{counted, shell_word, warn};

const MAX_VIOLATIONS: usize = 5;
const MAX_PATHS: usize = 10;
/// GitHub shows no more than this of each kind for one step.
const MAX_ANNOTATIONS: usize = 10;

pub fn print(report: &Report, warnings: &[String]) {
    if report.enforcement.mode == Mode::LandlockOnly {
        warn(WITHOUT_BROKER);
    }
    if report.exit.timed_out {
        print_heading("--timeout ended the command");
    }
    if report.exit.stopped {
        warn("`wtjail stop` ended the command");
    }

    let violations = for_people(&report.violations);
    print_violations(report, &violations);
    let drift_lines: Vec<_> = report
        .drifts()
        .filter_map(|(main_checkout, drift)| print_drift(report, main_checkout, drift?))
        .collect();
    for warning in warnings {
        warn(warning);
    }

    if variable("GITHUB_ACTIONS").as_deref() == Some(b"true") {
        for violation in violations.iter().take(MAX_ANNOTATIONS) {
            annotate("error", &violation.code, &violation.lines());
        }
        for lines in drift_lines {
            annotate("warning", "meta_root_state_drift", &lines);
        }
    }
}

/// A command that lacks its token seldom says so.
pub fn mention_removed(exit: Exit, removed: &[String]) {
    let has_failed = exit.code.is_some_and(|code| code != 0) && !exit.was_cut_short();
    let name = match removed {
        [only] if has_failed => shell_word(only),
        [_, ..] if has_failed => "NAME".into(),
        _ => return,
    };
    warn(format!(
        "the command was started without {}; if it needs that, pass --allow-env {name}",
        removed.join(", ")
    ));
}

fn print_heading(text: &str) {
    let text = for_terminal(text);
    if has_colour(&std::io::stderr()) {
        print_error(format_args!("wtjail: \x1b[1;31m{text}\x1b[0m"));
    } else {
        print_error(format_args!("wtjail: {text}"));
    }
}

/// The end of a line that says that something is left out.
fn in_full(report: &Report) -> String {
    match &report.run {
        Some(run) => format!("; in full:  wtjail log --run {}", run.id),
        None => String::new(),
    }
}

fn print_violations(report: &Report, merged: &[Violation]) {
    for violation in merged.iter().take(MAX_VIOLATIONS) {
        let [what, hint] = violation.lines();
        print_heading(&what);
        print_error(format_args!("  hint: {}", for_terminal(&hint)));
    }

    let unlisted = merged.len().saturating_sub(MAX_VIOLATIONS) + report.violations_dropped as usize;
    if unlisted > 0 {
        warn(format!(
            "and {}{}",
            counted(unlisted, "more violation"),
            in_full(report)
        ));
    } else if merged.len() < report.violations.len() {
        warn(format!(
            "attempts on one file, or on its temporaries, are shown as one{}",
            in_full(report)
        ));
    }

    mention_saving(report);
}

/// What the project's own commands need, they need each time.
fn mention_saving(report: &Report) {
    if report
        .run
        .as_ref()
        .is_none_or(|run| run.kind == RunKind::Command)
    {
        return;
    }
    let mut wanted: Vec<_> = report
        .violations
        .iter()
        .filter_map(Violation::as_widening)
        .collect();
    wanted.sort();
    wanted.dedup();
    if !wanted.is_empty() {
        let project = shell_word(&show(name_of(report.meta_root.as_ref())));
        let wanted = wanted.join(" ");
        warn(format!(
            "to allow that in all of this project's jails:  wtjail allow {project} {wanted} --save"
        ));
    }
}

/// Returns the lines that it printed, if more happened than new commits.
fn print_drift(report: &Report, main_checkout: &str, drift: &Drift) -> Option<Vec<String>> {
    if !drift.happened() {
        return None;
    }
    if let Some(line) = drift.commits_only_line() {
        if report.others.is_empty() {
            warn(line);
        } else {
            warn(format!("{main_checkout}: {line}"));
        }
        return None;
    }

    print_heading(&format!(
        "meta_root_state_drift: {main_checkout} changed during the run"
    ));
    let lines = drift.lines(MAX_PATHS);
    for line in &lines {
        // A line that began with a file's name could be a command to a CI runner.
        print_error(format_args!("  - {}", for_terminal(line)));
    }
    if drift.paths.len() > MAX_PATHS {
        warn(format!("not every path is shown{}", in_full(report)));
    }
    Some(lines)
}

fn annotate(level: &str, title: &str, lines: &[String]) {
    let lines: Vec<_> = lines
        .iter()
        .map(|line| for_terminal(line).replace('%', "%25"))
        .collect();
    // The command may have left a line unfinished, and the runner reads only whole ones.
    print_error(format_args!(
        "\n::{level} title={title}::{}",
        lines.join("%0A")
    ));
}

/// Merges the attempts on a file with those on its temporaries, and puts those in checkouts and in
/// git first.
fn for_people(violations: &[Violation]) -> Vec<Violation> {
    let refused: HashSet<_> = violations
        .iter()
        .map(|violation| violation.path.as_str())
        .collect();
    let mut merged: Vec<Violation> = Vec::new();

    for violation in violations {
        let is_of_file = violation.reference.is_none()
            && violation.key.is_none()
            && violation.code == Code::Path.name();
        let path = match file_of_temporary(&violation.path, &refused) {
            Some(file) if is_of_file => file,
            _ => violation.path.clone(),
        };

        let is_same = |known: &&mut Violation| {
            known.path == path
                && known.reference == violation.reference
                && known.key == violation.key
        };
        let Some(known) = merged.iter_mut().find(is_same) else {
            let hint = violation.hint.replace(&violation.path, &path);
            merged.push(Violation {
                hint,
                path,
                ..violation.clone()
            });
            continue;
        };

        let count = known.count.saturating_add(violation.count);
        // The file's own hint is the one to follow, and not a temporary's.
        if violation.path == path && known.hint != violation.hint {
            *known = violation.clone();
        }
        known.count = count;
    }

    merged.sort_by_key(|violation| violation.zone == Zone::Outside);
    merged
}

/// The file that `path` is a temporary for, if it is one. `refused` has the paths of all
/// violations.
fn file_of_temporary(path: &str, refused: &HashSet<&str>) -> Option<String> {
    let (dir, name) = path.rsplit_once('/')?;
    if let Some(file) = name_without_temporary_suffix(name).filter(|file| !file.is_empty()) {
        return Some(format!("{dir}/{file}"));
    }

    // `Cargo.lock` is no temporary, and neither is `a.txt.2`, unless the shorter name was wanted as
    // well.
    let (shorter, suffix) = name.rsplit_once('.')?;
    let is_scratch = suffix == "lock" || suffix.bytes().all(|byte| byte.is_ascii_digit());
    let file = format!("{dir}/{shorter}");
    (is_scratch && !shorter.is_empty() && refused.contains(file.as_str())).then_some(file)
}

/// Knows `NAME.tmp*`, an editor's `.NAME.swp`, and `NAME~`.
fn name_without_temporary_suffix(name: &str) -> Option<&str> {
    if let Some((file, rest)) = name.rsplit_once(".tmp")
        && !rest.starts_with(char::is_alphabetic)
    {
        return Some(file);
    }
    if let Some(hidden) = name.strip_prefix('.')
        && let Some(file) = [".swp", ".swx", ".swo"]
            .iter()
            .find_map(|suffix| hidden.strip_suffix(suffix))
    {
        return Some(file);
    }
    name.strip_suffix('~')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_temporary_is_known_by_its_name_or_by_its_company() {
        let refused = HashSet::from(["/d/a"]);

        for temporary in [
            "/d/a.tmp",
            "/d/a.tmp.12.ab",
            "/d/a~",
            "/d/.a.swp",
            "/d/a.lock",
            "/d/a.4913",
        ] {
            assert_eq!(
                file_of_temporary(temporary, &refused).as_deref(),
                Some("/d/a"),
                "{temporary}"
            );
        }
        for file in ["/d/Cargo.lock", "/d/a.tmpl", "/d/.tmp", "/d/b.1", "/d/a.rs"] {
            assert_eq!(file_of_temporary(file, &refused), None, "{file}");
        }
    }
}
