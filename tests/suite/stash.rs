//! A stash command never takes another worktree's entry in place of the jail's own.

use crate::lab::{Lab, formats};

const MINE: &str = "echo mine >> b; echo mine > new; git stash -qu";
const THEIRS: &str = r#"cd "$SIB"; echo theirs >> src/a; wtjail -- git stash -q"#;

#[track_caller]
fn is_stopped(lab: &Lab, command: &str, hint: &str) {
    let state = "git status -sb; git branch; git stash list";
    let before = lab.sh(state);
    let run = lab.refuses(command, "refs/stash");

    run.hints(hint);
    assert_ne!(run.code, Some(0), "{command}");
    assert_eq!(lab.sh(state), before, "{command}");
}

#[test]
fn it_fails_before_any_file_changes_and_names_the_right_entry() {
    for lab in formats() {
        lab.works(MINE);
        lab.sh(&format!(
            "{THEIRS}; git config --global alias.unstash 'stash pop'"
        ));

        for (command, hint) in [
            ("git stash pop", "git stash pop 1"),
            ("git stash pop --index -q", "stash@{1}"),
            ("git stash apply", "git stash apply 1"),
            ("git stash drop", "git stash drop 1"),
            ("git stash branch topic", "git stash branch topic 1"),
            ("git stash pop 0", "stash@{1}"),
            ("git stash pop 'refs/stash@{0}'", "stash@{1}"),
            ("git stash pop 'stash@{now}'", "stash@{1}"),
            (r#"cd /; git -C "$WT/src" stash pop"#, "stash@{1}"),
            ("git unstash", "stash@{1}"),
        ] {
            is_stopped(&lab, command, hint);
        }
        lab.works("git stash pop -q 1; grep -q mine b new; exits 1 grep theirs src/a");
    }
}

#[test]
fn anothers_entry_can_be_applied_and_not_popped() {
    let lab = Lab::new().given(THEIRS);
    is_stopped(&lab, "git stash pop", "this worktree has none");

    let take = |command: &str| format!("{command}; grep -q theirs src/a; git checkout -q .");
    let quietly = "--no-checkpoints";
    lab.works_with(quietly, &take("git stash apply -q"));
    lab.works(MINE);
    lab.works_with(quietly, &take("git stash apply -q 1"));
    lab.works_with(
        quietly,
        &take("git stash apply -q $(git rev-parse 'stash@{1}')"),
    );
    lab.works("git stash pop -q");
    lab.works_with(
        "--allow-ref refs/stash",
        "git stash pop -q; grep -q theirs src/a",
    );
}

#[test]
fn a_siblings_stash_in_the_middle_does_not_leave_an_entry_half_applied() {
    let lab = Lab::new().given(
        r#"echo 'b filter=slow' > .gitattributes; commit
        git config filter.slow.smudge \
            'if [ -e slow.log ]; then touch in.log
            until [ -e go.log ]; do sleep 0.02; done; fi; cat'"#,
    );
    lab.works(MINE);

    let jail = lab.start("", "touch slow.log; git stash apply --index");
    lab.sh(&format!(r#"await -e in.log; {THEIRS}; touch "$WT/go.log""#));
    let run = lab.end(jail);

    assert_eq!(
        (run.code, run.each("path")),
        (Some(0), vec![]),
        "{}",
        run.stderr
    );
    lab.sh("same \"$(cat b new | xargs)\" 'two mine mine'");
}
