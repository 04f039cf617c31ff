//! What a worktree's jails made stays theirs between runs, and nothing else becomes so.

use crate::lab::{Lab, formats};

#[test]
fn a_branch_is_its_makers_alone() {
    for lab in formats() {
        lab.works("git branch mine; git branch moved; git branch used");
        lab.sh(r#"exits 1 wtjail --worktree "$SIB" -- git branch -D mine
            git branch -f moved $(git commit-tree -m x HEAD^{tree})
            git worktree add -q "$LAB/third" used"#);
        lab.refuses("git branch -D moved", "refs/heads/moved");
        lab.refuses("git update-ref -d refs/heads/used", "refs/heads/used")
            .hints("checked out in");
        lab.works("git branch -D mine").sh("git branch mine");
        lab.refuses("git branch -D mine", "refs/heads/mine");
    }
}

#[test]
fn switching_in_one_run_unlocks_nothing_for_the_next() {
    for lab in formats() {
        lab.works("git switch -q other")
            .refuses("commit", "refs/heads/other")
            .hints("--allow-ref");
        lab.works("git switch -q task; commit")
            .sh("git switch -q other");
        assert_eq!(
            lab.jail("", "commit").code,
            Some(0),
            "the operator's own switch makes it the launch branch"
        );
    }
}

#[test]
fn a_kill_after_a_switch_unlocks_nothing() {
    let lab = Lab::new();
    let mut jail = lab.start(
        "",
        r#"git switch -q other; set -C; : > "$MAIN/.git/packed-refs.lock"; touch up.log; cat"#,
    );

    lab.sh("await -e up.log");
    jail.kill().unwrap();
    jail.wait().unwrap();
    lab.refuses("commit", "refs/heads/other");
}

#[test]
fn a_worktree_made_again_under_the_same_name_owns_nothing() {
    let lab = Lab::new();
    lab.works("git branch mine")
        .sh(r#"cd "$MAIN"; git worktree remove "$WT"; git worktree add -q "$WT" task"#);
    lab.refuses("git branch -D mine", "refs/heads/mine");
}

#[test]
fn a_damaged_ledger_owns_less_and_says_so() {
    for damage in [
        "echo garbage >",
        "truncate -s -5",
        ": >",
        r#"echo '{"version":99}' >"#,
    ] {
        let lab = Lab::new();
        lab.works("git branch mine; git switch -q other")
            .sh(&format!(r#"{damage} "$MAIN/.git/wtjail/ledger""#));
        let run = lab.refuses(
            "git branch -D mine || git commit --allow-empty -m x",
            "refs/heads/mine",
        );
        assert_eq!(run.each("ref"), ["refs/heads/mine", "refs/heads/other"]);
        assert!(
            run.report["enforcement"]["notes"][0]
                .as_str()
                .unwrap()
                .contains("ledger"),
            "{damage}"
        );
        assert_eq!(
            lab.jail(
                "",
                "git switch -q -c new; commit; git switch -q --detach; git branch -D new"
            )
            .code,
            Some(0)
        );
    }
}

#[test]
fn a_long_ledger_is_compacted_without_loss() {
    let lab = Lab::new();
    lab.works(
        "git branch kept
        seq 300 | sed 's|.*|create refs/tags/t& HEAD|' | git update-ref --stdin
        git tag -d $(git tag -l 't*')",
    );

    lab.works("git branch -D kept")
        .sh(r#"test $(wc -l < "$MAIN/.git/wtjail/ledger") -lt 10"#);
}

#[test]
fn locks_that_a_command_leaves_are_removed() {
    let lab = Lab::new();
    let run = lab.jail(
        "",
        r#"set -C
        cd "$MAIN/.git"
        for lock in packed-refs config refs/heads/task worktrees/wt/index; do
            : > $lock.lock
        done
        kill -9 $$"#,
    );

    assert_eq!(
        (
            run.report["exit"]["signal"].as_i64(),
            run.each("path").len()
        ),
        (Some(9), 0)
    );

    lab.sh(r#"same "$(find "$MAIN/.git" -name '*.lock')" """#);
}
