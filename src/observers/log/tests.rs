//! Runs that are recorded into a real directory, and read back.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::core::terms::RunId;
use crate::report::{Ending, EventKind, History, RunState, Start, Violation};

const ROOT: &str = "/worktree";

fn empty_log() -> (TempDir, LogDir) {
    let common = tempfile::tempdir().unwrap();
    let dir = LogDir::of(common.path());
    (common, dir)
}

fn start(command: &str) -> Start {
    let start = json!({
        "version": 1, "command": [command], "worktree_root": ROOT, "meta_root": "/main",
        "enforcement": {"mode": "broker", "landlock_abi": 6, "notes": []},
    });
    serde_json::from_value(start).unwrap()
}

fn violation(path: &str) -> Violation {
    let violation = json!({
        "code": "WORKTREE_PATH_VIOLATION", "path": path, "worktree_root": ROOT, "hint": "",
        "zone": "meta_root", "operation": "open", "program": "touch", "count": 1,
    });
    serde_json::from_value(violation).unwrap()
}

fn recorder(command: &str, redactor: Redactor) -> Recorder {
    Recorder::new(RunId::random(), "task".into(), start(command), redactor)
}

fn begin_in(dir: &LogDir, recorder: Recorder) -> Recorder {
    let log = LogWriter::open(dir.clone(), &recorder.run, Path::new(ROOT)).unwrap();
    recorder.begin(Sinks {
        logs: vec![RepositoryLog {
            writer: log,
            perspective: None,
        }],
        ..Sinks::default()
    });
    recorder
}

fn logged_run(dir: &LogDir) -> Recorder {
    begin_in(dir, recorder("make", Redactor::default()))
}

fn end(recorder: &Recorder) {
    recorder.emit(EventKind::Ended(Ending::default()));
    recorder.close();
}

fn read(dir: &LogDir, recorder: &Recorder) -> History {
    dir.read(&recorder.run).unwrap().unwrap()
}

fn open_file(dir: &LogDir, recorder: &Recorder) -> File {
    let path = dir.file_of(&recorder.run);
    File::options().append(true).open(path).unwrap()
}

#[test]
fn the_log_gives_the_report_that_the_run_gave() {
    let (_common, dir) = empty_log();
    let run = logged_run(&dir);
    for _ in 0..2 {
        run.refused(&violation("/main/a"), None, Audience::User);
        run.warn("once");
    }
    assert_eq!(read(&dir, &run).run.state, RunState::Running);

    end(&run);

    let (report, warnings) = run.report();
    assert_eq!(report.violations[0].count, 2);
    assert_eq!(warnings, ["once"]);
    assert_eq!(read(&dir, &run).report(), report);
    assert_eq!(dir.newest_in(Path::new(ROOT)), Some(run.run));
}

#[test]
fn a_flood_of_refusals_is_counted_in_full_in_a_small_file() {
    let (_common, dir) = empty_log();
    let run = logged_run(&dir);

    for number in 0..6000 {
        let path = format!("/main/{}", number % 1200);
        run.refused(&violation(&path), None, Audience::User);
    }
    end(&run);

    let report = read(&dir, &run).report();
    assert_eq!(report.violations.len(), 1000);
    assert!(report.violations.iter().all(|listed| listed.count == 5));
    assert_eq!(report.violations_dropped, 1000);
    let text = fs::read_to_string(dir.file_of(&run.run)).unwrap();
    assert!(text.lines().count() < 2500);
}

#[test]
fn the_events_file_has_running_totals_and_a_sink_that_fails_is_reported() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let writable = file.reopen().unwrap();
    let read_only = File::open(file.path()).unwrap();

    let warnings = [writable, read_only].map(|sink| {
        let run = recorder("make", Redactor::default());
        run.begin(Sinks {
            violations: Some(sink),
            ..Sinks::default()
        });
        run.refused(&violation("/main/a"), None, Audience::User);
        run.refused(&violation("/main/a"), None, Audience::User);
        run.report().1
    });

    let (events, _) = parse_events(&fs::read(file.path()).unwrap());
    assert_eq!(events.len(), 2);
    assert!(matches!(&events[1].kind, EventKind::Refused(second) if second.count == 2));
    assert!(warnings[0].is_empty());
    assert_eq!(warnings[1].len(), 1);
    assert!(warnings[1][0].starts_with("the events file is incomplete: "));
}

#[test]
fn each_agent_is_shown_its_own_violations_once() {
    let run = recorder("claude", Redactor::default());
    run.refused(&violation("/anyone"), None, Audience::UserAndAgent);
    run.refused(&violation("/anyone"), None, Audience::UserAndAgent);
    run.refused(&violation("/second"), None, Audience::UserAnd(2));
    run.refused(&violation("/nobody"), None, Audience::User);

    assert_eq!(run.take_unseen(&["/other".into()], None), []);
    assert_eq!(
        run.take_unseen(&[ROOT.into()], Some(1)),
        [violation("/anyone")]
    );
    assert_eq!(
        run.take_unseen(&[ROOT.into()], Some(2)),
        [violation("/second")]
    );
    assert_eq!(run.take_unseen(&[ROOT.into()], None), []);
}

#[test]
fn secrets_are_replaced_by_their_names_but_short_ones_stay_in_paths() {
    let (_common, dir) = empty_log();
    let secrets = [("TINY", "on"), ("SHORT", "made"), ("LONG", "made-up-token")];
    let secrets = secrets.map(|(name, value)| (name.into(), value.into()));
    let redactor = Redactor::new(secrets.into());

    let run = begin_in(&dir, recorder("on made made-up-token", redactor));
    run.refused(&violation("/made/made-up-token"), None, Audience::User);
    run.warn("`echo made-up-token` failed");
    run.emit(EventKind::Ended(Ending {
        left_in_tmp: vec!["/tmp/made-up-token".into()],
        ..Ending::default()
    }));

    let report = read(&dir, &run).report();
    assert_eq!(report.command, ["on $SHORT $LONG"]);
    assert_eq!(report.violations[0].path, "/made/$LONG");
    assert_eq!(report.enforcement.notes, ["`echo $LONG` failed"]);
    assert_eq!(report.left_in_tmp, ["/tmp/$LONG"]);
}

#[test]
fn an_unfinished_line_is_damage_only_once_the_writer_is_gone() {
    let (_common, dir) = empty_log();
    let run = logged_run(&dir);
    write!(open_file(&dir, &run), "garbage\n{{\"run\":").unwrap();
    let warning = |damage| format!("the log of this run has {damage}, so events may be missing");
    assert_eq!(read(&dir, &run).warnings, [warning("1 damaged line")]);

    run.close();
    wait_for_no_writer(&dir, &run);

    let history = read(&dir, &run);
    assert_eq!(history.warnings, [warning("2 damaged lines")]);
    assert_eq!(history.run.state, RunState::Lost);
}

/// Another test's child holds a copy of each descriptor, and so the lock, until it calls `exec`.
fn wait_for_no_writer(dir: &LogDir, recorder: &Recorder) {
    let deadline = Instant::now() + Duration::from_secs(10);
    while dir.is_being_written(&recorder.run) {
        assert!(Instant::now() < deadline);
        std::thread::yield_now();
    }
}

#[test]
fn a_run_without_a_readable_start_is_a_problem_and_hides_no_other() {
    let (_common, dir) = empty_log();
    let sound = logged_run(&dir);
    let text = fs::read_to_string(dir.file_of(&sound.run)).unwrap();
    let newer = text.replace(r#""version":1"#, r#""version":2"#);
    for content in [&newer, "garbage", ""] {
        fs::write(dir.file_of(&RunId::random()), content).unwrap();
    }

    let listing = dir.list("");

    assert_eq!(listing.runs.len(), 1);
    assert_eq!(listing.problems.len(), 2);
    for problem in listing.problems {
        assert!(problem.message.ends_with("or is from a newer wtjail"));
    }
}

#[test]
fn a_follower_skips_finished_runs_and_sees_one_that_is_lost() {
    let (_common, dir) = empty_log();
    let finished = logged_run(&dir);
    end(&finished);
    wait_for_no_writer(&dir, &finished);
    let run = logged_run(&dir);
    let mut follower = Follower::new(dir.clone(), None).unwrap();
    let mut news = || -> Vec<_> {
        let events = follower.news().unwrap();
        events.into_iter().map(|event| event.kind).collect()
    };
    assert_eq!(news(), [EventKind::Started(start("make"))]);

    run.close();
    wait_for_no_writer(&dir, &run);

    assert_eq!(news(), [EventKind::Lost]);
    assert_eq!(news(), []);
}

#[test]
fn pruning_takes_old_runs_and_those_that_do_not_fit_but_no_live_one() {
    let (_common, dir) = empty_log();
    let [old, large, live, recent] = [(); 4].map(|()| logged_run(&dir));
    for run in [&old, &large, &recent] {
        end(run);
        wait_for_no_writer(&dir, run);
    }
    for run in [&old, &live] {
        let file = open_file(&dir, run);
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    }
    let remains = || [&old, &large, &live, &recent].map(|run| dir.file_of(&run.run).exists());

    prune::after_adding(&dir, 4 << 20).unwrap();
    assert_eq!(remains(), [false, true, true, true]);

    let file = open_file(&dir, &large);
    file.set_len(65 << 20).unwrap();
    let an_hour_ago = SystemTime::now() - Duration::from_secs(3600);
    file.set_modified(an_hour_ago).unwrap();
    prune::after_adding(&dir, 4 << 20).unwrap();
    assert_eq!(remains(), [false, false, true, true]);
}
