//! Snapshots of a real main checkout, before and after something happens in it.

use super::Snapshot;
use crate::core::store::lines::json_line;
use crate::report::{Drift, PathState};
use crate::status::HashCaching;
use crate::status::repo_for_tests::SampleRepo;

fn snapshot(repo: &SampleRepo) -> Snapshot {
    Snapshot::take(&repo.checkout().repo, HashCaching::Consult).unwrap()
}

fn drift_since(before: &Snapshot, repo: &SampleRepo) -> Drift {
    before.drift_to(&snapshot(repo), Some(&repo.checkout().repo))
}

fn paths(drift: &Drift) -> Vec<(&str, PathState, PathState)> {
    let paths = drift.paths.iter();
    paths.map(|at| (&*at.path, at.before, at.after)).collect()
}

#[test]
fn a_checkout_that_stays_dirty_in_the_same_way_has_not_drifted() {
    let repo = SampleRepo::with(&[("a", "one")]);
    repo.write("a", "two");
    let before = snapshot(&repo);

    repo.write("a", "two");

    assert_eq!(drift_since(&before, &repo), Drift::default());
}

#[test]
fn new_content_is_drift_even_if_the_state_stays() {
    let repo = SampleRepo::with(&[("a", "one"), ("b", "one")]);
    repo.write("a", "two");
    let before = snapshot(&repo);

    repo.write("a", "six");
    repo.remove("b");

    let expected = [
        ("a", PathState::Modified, PathState::Modified),
        ("b", PathState::Clean, PathState::Deleted),
    ];
    assert_eq!(paths(&drift_since(&before, &repo)), expected);
}

#[test]
fn committing_what_was_there_is_only_commits_until_something_else_changes() {
    let repo = SampleRepo::with(&[("a", "one")]);
    repo.write("a", "two");
    let before = snapshot(&repo);

    repo.commit("second");
    let drift = drift_since(&before, &repo);
    assert!(drift.only_commits);
    assert_eq!(drift.commits.len(), 1);
    assert_eq!(drift.commits[0].subject, "second");
    assert_eq!(drift.commits[0].author, "Tester");

    repo.write("a", "three");
    assert!(!drift_since(&before, &repo).only_commits);
}

#[test]
fn an_amended_commit_or_another_branch_is_more_than_commits() {
    let repo = SampleRepo::with(&[("a", "one")]);
    let before = snapshot(&repo);

    repo.git("switch -q -c other");
    repo.commit("second");
    let switched = drift_since(&before, &repo);
    assert!(!switched.only_commits);
    assert_eq!(
        switched.head_ref.unwrap().after.unwrap(),
        "refs/heads/other"
    );

    repo.git("switch -q main");
    repo.git("commit -q --amend -m amended");
    let amended = drift_since(&before, &repo);
    assert!(!amended.only_commits);
    assert_eq!(amended.head_ref, None);
}

#[test]
fn a_file_that_is_left_out_is_no_drift() {
    let repo = SampleRepo::with(&[]);
    let before = snapshot(&repo);
    repo.write("report.json", "{}");

    let mut after = snapshot(&repo);
    after.leave_out(&repo.path("report.json"));

    assert_eq!(before.drift_to(&after, None), Drift::default());
}

#[test]
fn a_stored_snapshot_is_read_back_whole_or_refused() {
    let repo = SampleRepo::with(&[("a", "one")]);
    repo.write("a", "two");
    repo.write("new", "one");
    let text = String::from_utf8(json_line(&snapshot(&repo))).unwrap();
    let error_of = |text: String| Snapshot::parse(text.as_bytes()).unwrap_err().message;

    let read = Snapshot::parse(format!("\u{feff}{text}").as_bytes()).unwrap();
    assert_eq!(drift_since(&read, &repo), Drift::default());

    assert_eq!(
        error_of(text.replace(r#""version":1"#, r#""version":2"#)),
        "it is a snapshot of version 2, which this wtjail cannot read"
    );
    let incomplete = error_of(text.replace(r#""head_ref""#, r#""other""#));
    assert!(incomplete.starts_with("it is not a whole snapshot: missing field `head_ref`"));
    let damaged = error_of(text.replace("100644:", "rw:"));
    assert!(damaged.contains("a file's `content` is damaged"));
}
