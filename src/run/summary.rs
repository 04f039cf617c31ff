//! The end of a run in a few lines on stderr, and as annotations under GitHub Actions.

use std::collections::HashSet;

use super::boundary::WITHOUT_BROKER;
use crate::core::base::text::{for_terminal, print_error};
use crate::core::terms::{Code, Zone};
use crate::env::{has_colour, variable};
use crate::report::{Drift, Mode, Report, Violation};
use crate::wording::{counted, warn};

const MOST_VIOLATIONS: usize = 5;
const MOST_PATHS: usize = 10;
/// GitHub shows no more than this of each kind for one step.
const MOST_ANNOTATIONS: usize = 10;

pub fn print(report: &Report, warnings: &[String]) {
    let has_colour = has_colour(&std::io::stderr());
    let heading = |text: &str| {
        let (on, off) = if has_colour {
            ("\x1b[1;31m", "\x1b[0m")
        } else {
            ("", "")
        };
        print_error(format_args!("wtjail: {on}{}{off}", for_terminal(text)));
    };
    if report.enforcement.mode == Mode::LandlockOnly {
        warn(WITHOUT_BROKER);
    }
    if report.exit.timed_out {
        heading("--timeout ended the command");
    }
    if report.exit.stopped {
        warn("`wtjail stop` ended the command");
    }
    let violations = for_people(&report.violations);
    let in_full = report
        .run
        .as_ref()
        .map(|run| format!("; in full:  wtjail log --run {}", run.id))
        .unwrap_or_default();
    for violation in violations.iter().take(MOST_VIOLATIONS) {
        let [what, hint] = violation.lines();
        heading(&what);
        print_error(format_args!("  hint: {}", for_terminal(&hint)));
    }
    let unlisted =
        violations.len().saturating_sub(MOST_VIOLATIONS) + report.violations_dropped as usize;
    if unlisted > 0 {
        warn(format!(
            "and {}{in_full}",
            counted(unlisted, "more violation")
        ));
    } else if violations.len() < report.violations.len() {
        warn(format!(
            "attempts on one file, or on its temporaries, are shown as one{in_full}"
        ));
    }
    if report.violations.iter().any(|violation| {
        violation.code == Code::Path.name()
            && matches!(violation.zone, Zone::MetaRoot | Zone::SiblingWorktree)
    }) {
        warn("if a write in another checkout is meant, pass --allow PATH");
    }
    let calm = report
        .drift
        .as_ref()
        .and_then(Drift::calm_line)
        .inspect(|line| warn(line));
    let drift = report
        .drift
        .as_ref()
        .filter(|drift| drift.happened() && calm.is_none())
        .map(|drift| drift.lines(MOST_PATHS));
    if let Some(lines) = &drift {
        heading(&format!(
            "meta_root_state_drift: {} changed during the run",
            report.meta_root
        ));
        // A line that began with a file's name could be a command to a CI runner.
        lines
            .iter()
            .for_each(|line| print_error(format_args!("  - {}", for_terminal(line))));
        if report
            .drift
            .as_ref()
            .is_some_and(|drift| drift.paths.len() > MOST_PATHS)
        {
            warn(format!("not every path is shown{in_full}"));
        }
    }
    warnings.iter().for_each(warn);
    if variable("GITHUB_ACTIONS").as_deref() == Some(b"true") {
        for violation in violations.iter().take(MOST_ANNOTATIONS) {
            annotate("error", &violation.code, &violation.lines());
        }
        drift
            .into_iter()
            .for_each(|lines| annotate("warning", "meta_root_state_drift", &lines));
    }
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

/// Those in checkouts and in git first, and each file once, however many temporaries a program tried for it.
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
        let file = file_of_temporary(&violation.path, |path| refused.contains(path))
            .filter(|_| is_of_file);
        let path = file.unwrap_or_else(|| violation.path.clone());
        let is_same = |known: &&mut Violation| {
            (&known.path, &known.reference, &known.key)
                == (&path, &violation.reference, &violation.key)
        };
        match merged.iter_mut().find(is_same) {
            // The file's own hint is the one to follow.
            Some(known) if violation.path == path && known.hint != violation.hint => {
                *known = Violation {
                    count: known.count.saturating_add(violation.count),
                    ..violation.clone()
                };
            }
            Some(known) => known.count = known.count.saturating_add(violation.count),
            None => merged.push(Violation {
                hint: violation.hint.replace(&violation.path, &path),
                path,
                ..violation.clone()
            }),
        }
    }
    merged.sort_by_key(|violation| violation.zone == Zone::Outside);
    merged
}

/// The file that `path` is a temporary for, if it is one.
fn file_of_temporary(path: &str, was_refused: impl Fn(&str) -> bool) -> Option<String> {
    let (dir, name) = path.rsplit_once('/')?;
    let in_dir = |name: &str| (!name.is_empty()).then(|| format!("{dir}/{name}"));
    let is_suffix = |rest: &str| !rest.starts_with(char::is_alphabetic);
    let temporary = name
        .rsplit_once(".tmp")
        .filter(|(_, rest)| is_suffix(rest))
        .map(|(file, _)| file);
    let swap = [".swp", ".swx", ".swo"]
        .iter()
        .find_map(|suffix| name.strip_prefix('.')?.strip_suffix(suffix));
    let plain = temporary
        .or(swap)
        .or_else(|| name.strip_suffix('~'))
        .and_then(in_dir);
    // Cargo.lock is no temporary, and neither is a.txt.2, unless the shorter name was wanted as well.
    let is_scratch =
        |suffix: &str| suffix == "lock" || suffix.bytes().all(|byte| byte.is_ascii_digit());
    let by_company = || {
        in_dir(
            name.rsplit_once('.')
                .filter(|(_, suffix)| is_scratch(suffix))?
                .0,
        )
    };
    plain.or_else(|| by_company().filter(|file| was_refused(file)))
}

#[cfg(test)]
mod tests {
    use super::file_of_temporary;

    #[test]
    fn a_temporary_is_known_by_its_name_or_by_its_company() {
        let file_of = |path| file_of_temporary(path, |other| other == "/d/a");
        for temporary in [
            "/d/a.tmp",
            "/d/a.tmp.12.ab",
            "/d/a~",
            "/d/.a.swp",
            "/d/a.lock",
            "/d/a.4913",
        ] {
            assert_eq!(file_of(temporary).as_deref(), Some("/d/a"), "{temporary}");
        }
        for file in ["/d/Cargo.lock", "/d/a.tmpl", "/d/.tmp", "/d/b.1", "/d/a.rs"] {
            assert_eq!(file_of(file), None, "{file}");
        }
    }
}
