//! State that cannot be read or written never opens anything: it costs a refusal, and says why.
//!
//! Root ignores modes, so files are broken here with garbage, a file in a directory's place, or a
//! symlink loop.

use std::fs::File;
use std::io::Write;

use crate::lab::{Lab, Run};
use crate::needs::needs;

const NEWER_JOURNAL: &str = "{\"version\":2,\"jail\":{}}\n";
const DAMAGED_JOURNAL: &str = "\0\0\0\0";

/// Writes a journal, which counts as a running jail's until the result is dropped.
fn live_journal(lab: &Lab, content: &str) -> File {
    let path = "$MAIN/.git/wtjail/runs/0123456789";
    lab.write(path, content);
    let file = File::open(lab.expand(path)).unwrap();
    file.lock().unwrap();
    file
}

/// A commit in a jail is refused, and leaves the worktree's `branch` where it was.
#[track_caller]
fn cannot_commit(lab: &Lab, branch: &str) -> Run {
    let tip = format!("git rev-parse {branch}");
    let before = lab.sh(&tip);
    let run = lab.jail("", "git commit -q --allow-empty -m attempt");
    assert_eq!(
        run.each("ref"),
        [format!("refs/heads/{branch}")],
        "{}",
        run.stderr
    );
    assert_eq!(lab.sh(&tip), before);
    run
}

#[test]
fn a_switch_that_cannot_be_marked_hands_over_no_branch() {
    let lab = Lab::new();
    lab.write("$MAIN/.git/wtjail/switched", "in the way");
    lab.sh("says 'cannot record the switch' wtjail -- git switch -q other");
    assert_eq!(lab.sh("git branch --show-current"), "other");

    // Each launch tries the mark again, and must not lose the journal when that fails.
    cannot_commit(&lab, "other");
    cannot_commit(&lab, "other");

    lab.sh(r#"rm "$MAIN/.git/wtjail/switched""#);
    cannot_commit(&lab, "other");
    assert_eq!(lab.sh(r#"ls "$MAIN/.git/wtjail/runs""#), "");

    cannot_commit(&lab, "other");
}

#[test]
fn a_switch_that_cannot_be_journalled_does_not_happen() {
    needs!(Program("prlimit"));
    let lab = Lab::new();

    // The size limit makes the launcher's writes fail as on a full disk. The command keeps its own
    // limit.
    lab.sh(r#"
        trap '' XFSZ
        mkfifo "$LAB/go"
        exec 8<> "$LAB/go"
        script='touch started; read; git symbolic-ref HEAD refs/heads/other; echo $? > status; read'
        wtjail -- bash -c "$script" <&8 2> "$LAB/said" &
        await -e started
        prlimit --pid $! --fsize=1:
        echo >&8
        await -s status
        prlimit --pid $! --fsize=unlimited:
        echo >&8
        wait $!
    "#);

    assert_ne!(lab.sh("cat status"), "0");
    assert_eq!(lab.sh("git branch --show-current"), "task");

    lab.sh(r#"says 'journal cannot be written' cat "$LAB/said""#);
}

#[test]
fn a_live_journal_that_cannot_be_read_may_be_any_workspaces() {
    for content in [NEWER_JOURNAL, DAMAGED_JOURNAL, ""] {
        let lab = Lab::new().given("wtjail new busy --no-fetch");
        let journal = live_journal(&lab, content);
        lab.sh("says 'a jail may be running there' wtjail remove busy; same $last 1");
        lab.sh("wtjail exists busy");
        lab.sh("says 'a jail may be running' wtjail list");
        lab.sh("fails 'cannot be checked' wtjail --touches 'src/**' -- touch ran");
        lab.sh("test ! -e ran");

        drop(journal);
        lab.sh("wtjail remove busy");
    }
}

#[test]
fn a_journal_that_cannot_be_read_may_hide_a_switch() {
    for content in [NEWER_JOURNAL, DAMAGED_JOURNAL] {
        let lab = Lab::new();
        lab.write("$MAIN/.git/wtjail/runs/0123456789", content);
        let run = cannot_commit(&lab, "task");
        assert!(run.stderr.contains("runs/0123456789"), "{}", run.stderr);

        lab.sh(r#"rm "$MAIN/.git/wtjail/runs/0123456789""#);
        lab.works("commit");
    }
}

#[test]
fn a_launcher_that_died_before_its_header_costs_nothing() {
    let lab = Lab::new();
    lab.write("$MAIN/.git/wtjail/runs/0123456789", "");
    lab.works("commit");
    assert_eq!(lab.sh(r#"ls "$MAIN/.git/wtjail/runs""#), "");
}

#[test]
fn a_branch_may_be_checked_out_behind_an_unreadable_head() {
    let head = r#""$MAIN/.git/worktrees/wt-other/HEAD""#;
    for damage in ["echo garbage >", "mkdir", "ln -s HEAD"] {
        let lab = Lab::new();
        lab.works("git branch mine");
        lab.sh(&format!(
            r#"git -C "$SIB" switch -q mine; rm {head}; {damage} {head}"#
        ));
        let run = lab.jail("", "git update-ref -d refs/heads/mine");
        run.hints("cannot be checked");
        assert!(run.stderr.contains("wt-other"), "{}", run.stderr);
        lab.sh("git rev-parse --verify mine");
    }
}

#[test]
fn a_worktree_that_git_is_still_making_blocks_nobody() {
    let lab = Lab::new();
    lab.write("$MAIN/.git/worktrees/half/HEAD", "");
    lab.write("$MAIN/.git/worktrees/stray-file", "");
    let run = lab.jail("", "commit; git branch mine");
    assert_eq!(run.code, Some(0), "{}", run.stderr);
}

#[test]
fn a_branch_may_be_checked_out_in_worktrees_that_cannot_be_listed() {
    let lab = Lab::new().with("IN_PLACE", "--in-place --no-drift");
    lab.sh(r#"cd "$MAIN"; wtjail $IN_PLACE -- git branch mine; git -C "$SIB" switch -q mine"#);

    let mut jail = lab.start(
        r#"$IN_PLACE --worktree "$MAIN""#,
        r#"read; git -C "$MAIN" update-ref -d refs/heads/mine"#,
    );

    lab.sh(r#"cd "$MAIN/.git"; mv worktrees "$LAB"; ln -s worktrees worktrees"#);
    jail.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    lab.end(jail).hints("cannot list");
    lab.sh(r#"git -C "$MAIN" rev-parse --verify mine"#);

    lab.sh(r#"cd "$MAIN"; fails 'cannot list' wtjail $IN_PLACE -- touch ran; test ! -e ran"#);
    lab.sh(r#"cd "$MAIN"; fails 'cannot list' wtjail list"#);
}

#[test]
fn history_behind_an_unreadable_head_cannot_be_cut() {
    let lab = Lab::new().given(
        r#"
        git rev-parse main > "$MAIN/.git/shallow"
        cd "$SIB"
        git switch -q --detach
        commit
        git rev-parse main HEAD > "$LAB/cut"
        echo garbage > "$MAIN/.git/worktrees/wt-other/HEAD"
    "#,
    );

    let run = lab.jail(
        "",
        r#"cd "$MAIN/.git"; cat "$LAB/cut" > shallow.lock; mv shallow.lock shallow"#,
    );
    run.hints("cannot be checked");
    assert_eq!(
        lab.sh(r#"cat "$MAIN/.git/shallow""#),
        lab.sh("git rev-parse main")
    );
}

#[test]
fn a_new_ref_may_clash_with_one_that_cannot_be_read() {
    let lab = Lab::new();
    lab.write("$MAIN/.git/packed-refs", "");
    lab.write("$MAIN/.git/refs/heads/topic/theirs", "garbage\n");

    let run = lab.jail(
        "",
        r#"
        cd "$MAIN/.git"
        echo "$(git rev-parse main) refs/heads/topic" > packed-refs.lock
        mv packed-refs.lock packed-refs
    "#,
    );

    run.hints("cannot be checked");
    assert_eq!(lab.sh(r#"cat "$MAIN/.git/packed-refs""#), "");
}

#[test]
fn work_that_cannot_be_checked_keeps_a_workspace() {
    for (damage, obstacle) in [
        (
            "git worktree add -q --detach inner.log; echo work > inner.log/file; \
             echo garbage > inner.log/.git",
            "is damaged",
        ),
        (
            r#"git switch -q --detach
            commit
            echo garbage > "$(git rev-parse --git-dir)/HEAD"
            rm -r "$PWD""#,
            "is damaged",
        ),
        (
            r#"ln -s modules "$(git rev-parse --git-dir)/modules""#,
            "cannot list",
        ),
        // Root finds the file, and anyone else cannot read the directory.
        (
            "mkdir closed; echo work > closed/file; chmod 0 closed",
            "closed",
        ),
    ] {
        let lab = Lab::new().given(&format!(r#"cd "$(wtjail new kept --no-fetch)"; {damage}"#));
        lab.sh(&format!(
            "says '{obstacle}' wtjail remove kept; same $last 1"
        ));
        lab.sh(r#"test -d "$MAIN/.git/worktrees/kept""#);
        lab.sh("wtjail remove --force kept");
    }
}

#[test]
fn the_tools_policy_needs_the_broker() {
    Lab::new().sh(r#"mkdir -p ~/.cache/venv; export VIRTUAL_ENV=~/.cache/venv
        fails 'cannot enforce' wtjail --policy tools --landlock-only -- touch ~/.cache/venv/f
        exits 1 wtjail --landlock-only -- touch ~/.cache/venv/f
        test ! -e ~/.cache/venv/f"#);
}
