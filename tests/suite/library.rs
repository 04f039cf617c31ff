//! The library, as an orchestrator uses it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use wtjail::{ErrorKind, EventKind, Job, Report, RunState, Spec, Zone};

use crate::lab::{Lab, binary};
use crate::needs::needs;

fn job(lab: &Lab, script: &str) -> Job {
    let mut launcher = Command::new(binary());
    let model = lab.command("");
    launcher.env_clear().envs(
        model
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    launcher.stdin(Stdio::piped()).stderr(Stdio::null());
    Job::with_launcher(launcher, ["sh", "-c", script]).current_dir(lab.expand("$WT"))
}

#[test]
fn a_worker_yields_its_events_and_the_report_that_the_binary_writes() {
    let lab = Lab::new();
    let job = job(&lab, r#"touch made; mkdir "$MAIN/x"; exit 3"#).workspace("job");
    let mut worker = job.option(lab.expand("--report=$OUT/r")).spawn().unwrap();
    let kinds: Vec<_> = worker.by_ref().map(|event| event.kind).collect();
    let [
        EventKind::Started(_),
        EventKind::Refused(violation),
        EventKind::Ended(ending),
    ] = &kinds[..]
    else {
        panic!("{kinds:?}");
    };

    assert_eq!(
        (violation.zone, ending.exit.code),
        (Zone::MetaRoot, Some(3))
    );

    let report = worker.wait().unwrap();
    assert_eq!(report.changes.as_ref().unwrap().files, ["made"]);
    assert_eq!(report, serde_json::from_value(lab.json("$OUT/r")).unwrap());

    lab.sh(r#"test ! -e "$MAIN/x""#);
}

#[test]
fn a_spec_is_obeyed() {
    let lab = Lab::new();
    let mut spec = Spec::for_command(lab.expand("$WT"), "sh", &["strict"]).unwrap();
    spec.allow(lab.expand("$OUT")).unwrap();
    spec.allowed_refs.push("refs/heads/other".into());
    let script = r#"touch "$OUT/made" && git branch -D other"#;
    let report = job(&lab, script)
        .spec(spec.clone())
        .spawn()
        .unwrap()
        .wait()
        .unwrap();

    assert!(
        report.exit.succeeded() && report.violations.is_empty(),
        "{report:?}"
    );

    lab.sh(r#"test -e "$OUT/made"; exits 1 git rev-parse -q --verify other"#);

    spec.timeout = Some(Duration::from_millis(1));
    assert!(
        job(&lab, "sleep 1000")
            .spec(spec)
            .spawn()
            .unwrap()
            .wait()
            .unwrap()
            .exit
            .timed_out
    );
}

#[test]
fn a_spec_with_an_unknown_limit_is_refused() {
    let lab = Lab::new();
    let mut spec =
        serde_json::to_value(Spec::for_command(lab.expand("$WT"), "sh", &["strict"]).unwrap())
            .unwrap();

    spec["future_limit"] = true.into();
    lab.write("$OUT/spec", &spec.to_string());
    lab.sh(r#"fails future_limit wtjail --spec-fd 3 -- touch ran 3< "$OUT/spec"; test ! -e ran"#);
}

#[test]
fn a_jail_that_cannot_start_is_a_typed_error() {
    let lab = Lab::new();
    let error = job(&lab, "touch ran")
        .current_dir(lab.expand("$MAIN"))
        .spawn()
        .unwrap()
        .wait()
        .unwrap_err();

    assert_eq!(error.kind, ErrorKind::Usage);
    assert!(
        error.message.contains("is the main checkout") && error.remedies[0].contains("--new"),
        "{error}"
    );

    lab.sh(r#"test ! -e "$MAIN/ran""#);
}

#[test]
fn a_worker_can_be_ended_and_one_that_is_killed_is_lost() {
    let lab = Lab::new();
    let started = || {
        let mut worker = job(&lab, "exec sleep 1000").spawn().unwrap();
        assert!(matches!(worker.next().unwrap().kind, EventKind::Started(_)));
        worker
    };

    let mut ended = started();
    ended.terminate();
    assert_eq!(ended.wait().unwrap().exit.signal, Some(15));

    let mut killed = started();
    killed.process().kill().unwrap();
    assert_eq!(killed.wait().unwrap().run.unwrap().state, RunState::Lost);
}

#[test]
fn a_released_report_opens() {
    let report: Report = serde_json::from_str(include_str!("../fixtures/v1/report.json")).unwrap();
    assert!(report.run.is_none() && !report.violations.is_empty() && report.drift.is_some());

    let sample = include_str!("../fixtures/v0.2/report.json");
    let report: Report = serde_json::from_str(sample).unwrap();
    assert_eq!(report.run.unwrap().state, RunState::Ended);
    assert_eq!(report.left_in_tmp, ["$LEFT"]);
}

#[test]
fn the_example_runs_four_workers() {
    let example = Path::new(&binary()).with_file_name("examples/four_workers");
    needs!(Built(&example));
    let lab = Lab::new().with("EXAMPLE", example.to_str().unwrap());
    let said = lab.sh(r#""$EXAMPLE" sh -c 'touch note; mkdir "$MAIN/x" || :'"#);
    assert_eq!(
        said.matches("exit 0; files changed: 1; refused: 1").count(),
        4,
        "{said}"
    );
    assert_eq!(
        said.matches(&lab.expand("refused to create $MAIN/x"))
            .count(),
        4,
        "{said}"
    );
}
