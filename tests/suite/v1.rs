//! The files that wtjail 0.1 stored are still understood. The samples are in `tests/fixtures/v1`.
//!
//! wtjail 0.1.0 wrote the JSON ones. The TOML ones have every key that it reads. `samples` says how
//! they are put into a lab.

use std::fs::File;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::hardened::SYSTEM_PROGRAMS;
use crate::hook::send;
use crate::lab::{Lab, column};
use crate::needs::needs;
use crate::samples::{assert_keeps_shape, install, metadata, nanoseconds, stamp, worktree_born};

macro_rules! fixture {
    ($name:literal) => {
        include_str!(concat!("../fixtures/v1/", $name))
    };
}

#[test]
fn a_policy_file() {
    needs!(SYSTEM_PROGRAMS);
    let lab = Lab::new()
        .with("SECRET", "1")
        .with("KEPT_ONE", "1")
        .given("mkdir -p ~/data/plugins ~/.tool ~/.npm");

    lab.write("$LAB/policy.toml", fixture!("policy.toml"));

    let run = lab.jail(
        r#"--policy "$LAB/policy.toml""#,
        r#"touch ~/data/f ~/.tool/state.json ~/sockets/f
        exits 1 mkdir ~/data/plugins/new
        exits 1 mkdir ~/.npm/new
        exits 1 mkdir ~/update-check
        exits 128 git archive -o ~/exported HEAD
        says denied cat "$OUT/keep"
        same "${SECRET-}/$KEPT_ONE" /1
        same "$(ulimit -Hd) $(ulimit -Hf) $(ulimit -Hn) $(ulimit -Ht)" "4194304 1024 50 600"
        test "$(ulimit -Hu)" -le 100000"#,
    );

    assert_eq!(run.code, Some(0), "{}", run.stderr);
    assert_eq!(
        run.each("path"),
        [
            lab.expand("$HOME/data/plugins/new"),
            lab.expand("$HOME/.npm/new")
        ]
    );

    lab.sh(
        "test ! -e ~/data/plugins/new -a ! -e ~/.npm/new -a ! -e ~/update-check -a ! -e ~/exported",
    );

    let shown = lab.sh_json(r#"wtjail policy show --json --policy "$LAB/policy.toml""#);
    let mut entries = column(&shown, "kind")
        .into_iter()
        .zip(column(&shown, "value"));
    assert!(
        entries.any(|entry| entry == ("sockets", &lab.expand("$HOME/engine.sock"))),
        "{shown}"
    );
}

#[test]
fn the_users_config() {
    let lab = Lab::new().given("mkdir ~/granted");
    lab.write("$HOME/.config/wtjail/config.toml", fixture!("config.toml"));

    lab.works("touch ~/granted/f")
        .sh(r#"same "$(wtjail new job)" ~/trees/mine/job
        test -e ~/trees/mine/job/user.log
        wtjail rules test"#);

    let answer = send(
        &lab,
        "PreToolUse",
        "$WT",
        json!({"tool_name": "Bash", "tool_input": {"command": "git push a --force"}}),
    );

    assert_eq!(answer["permissionDecision"], "deny");
    assert_eq!(
        answer["permissionDecisionReason"],
        "[no-force-push] Open a pull request instead. (see: CONTRIBUTING.md)"
    );
}

#[test]
fn the_repositorys_config() {
    let lab = Lab::new().given(
        r#"commit ahead
        git push -q origin task:other
        mkdir "$MAIN/modules"
        touch "$MAIN/modules/f" "$MAIN/.env.local""#,
    );

    lab.write("$HOME/.config/wtjail/config.toml", fixture!("config.toml"));
    lab.write("$MAIN/.wtjail.toml", fixture!("repo.wtjail.toml"));

    lab.sh(r#"wtjail rules test
        same "$(wtjail new job)" ~/trees/ours/job
        cd ~/trees/ours/job
        test -e ahead
        test -L .env.local
        test -f modules/f -a ! -L modules
        test -e repo.log -a ! -e user.log"#);

    let event =
        json!({"tool_name": "Write", "tool_input": {"file_path": "a.lock", "content": "x"}});
    assert_eq!(
        send(&lab, "PreToolUse", "$WT", event)["additionalContext"],
        "[generated] It is generated."
    );
}

#[test]
fn a_new_report_has_every_field_of_an_old_one() {
    let lab = Lab::new();
    let old: Value = serde_json::from_str(fixture!("report.json")).unwrap();

    // This is the sample's command. It waits for the operator to cause drift.
    let jail = lab.start(
        "--touches done",
        &format!("set +e; {}", old["command"][2].as_str().unwrap()),
    );

    lab.sh(r#"cd "$MAIN"
        git switch -q other
        git commit -q --allow-empty -m operator
        echo x >> b
        touch "$WT/go.log""#);
    assert_keeps_shape(&old, Some(&lab.end(jail).report), "report");
}

#[test]
fn a_snapshot() {
    let lab = Lab::new();
    install(&lab, "$LAB/snapshot.json", fixture!("snapshot.json"), &[]);
    let said = lab.sh_json(r#"exits 1 wtjail drift --json "$LAB/snapshot.json""#);
    let paths = &said["drift"]["paths"];
    assert_eq!(
        column(paths, "path"),
        ["added", "b", r"caf\xe9", "link", "src/a", "untracked"]
    );
    assert_eq!(
        column(paths, "before"),
        [
            "staged",
            "modified",
            "untracked",
            "untracked",
            "deleted",
            "untracked"
        ]
    );

    // With the main checkout as it was then, the branch, the commit and each fingerprint must
    // agree.
    lab.sh(r#"cd "$MAIN"
        echo staged > added
        git add added
        echo edited >> b
        rm src/a
        echo new > untracked
        ln -s b link
        echo odd > $'caf\xe9'
        wtjail drift "$LAB/snapshot.json""#);
}

#[test]
fn a_ledger() {
    let lab = Lab::new().given(
        "git branch mine
        git branch dropped
        git tag t1
        git remote add second https://example.invalid/app.git
        git worktree add -q --detach inner
        echo x >> b
        git stash -q -m mine",
    );

    lab.refuses("git branch -D mine", "refs/heads/mine");

    let values = [
        ("$BRANCH_STAMP", stamp(&lab, "refs/heads/mine")),
        ("$TAG_STAMP", stamp(&lab, "refs/tags/t1")),
        ("$INNER_BORN", worktree_born(&lab, "inner")),
    ];

    install(
        &lab,
        "$MAIN/.git/wtjail/ledger",
        fixture!("ledger"),
        &values,
    );

    lab.works(
        "git branch -D mine
        git tag -d t1
        git remote remove second
        git worktree remove inner
        git stash drop",
    );

    // Its claim has the stamp of an earlier branch of that name.
    lab.refuses("git branch -D dropped", "refs/heads/dropped");
}

/// A lab as the fixture's jail had it: switched to another's branch, with a lock and a TMPDIR.
/// Returns the journal too.
fn with_journal() -> (Lab, String) {
    let lab = Lab::new().given(
        r#"git switch -q other
        touch "$MAIN/.git/packed-refs.lock"
        mkdir -m 700 "$TMPDIR/wtjail-d889c9a089""#,
    );
    let lock = metadata(&lab, "packed-refs.lock");
    let values = [
        ("$LOCK_INODE", lock.ino().into()),
        (
            "$LOCK_BORN",
            lock.created().map_or(Value::Null, nanoseconds),
        ),
    ];
    let journal = lab.expand("$MAIN/.git/wtjail/runs/0123456789");
    install(&lab, &journal, fixture!("journal"), &values);
    (lab, journal)
}

#[test]
fn the_journal_of_a_killed_jail() {
    let (lab, journal) = with_journal();
    lab.refuses("commit", "refs/heads/other");

    lab.sh(&format!(
        r#"test ! -e "{journal}"
        test ! -e "$MAIN/.git/packed-refs.lock"
        same "$(ls -A "$TMPDIR")" """#
    ));
}

#[test]
fn the_journal_of_a_running_jail() {
    let (lab, journal) = with_journal();
    let journal = File::open(journal).unwrap();
    journal.lock().unwrap();

    lab.sh(r#"cd "$SIB"
        fails "$WT" wtjail --touches src/a -- touch ran
        test ! -e ran
        wtjail --touches b -- true
        test -e "$MAIN/.git/packed-refs.lock"
        test -d "$TMPDIR/wtjail-d889c9a089""#);
}

#[test]
fn a_switched_mark() {
    let lab = Lab::new().given("git switch -q other");
    let values = [("$HEAD_STAMP", stamp(&lab, "worktrees/wt/HEAD"))];
    install(
        &lab,
        "$MAIN/.git/wtjail/switched/wt",
        fixture!("switched"),
        &values,
    );

    lab.refuses("commit", "refs/heads/other");

    // A mark that could not be read would refuse the commit too, but would outlast the operator's
    // own switch.
    lab.sh(r#"touch -d 2001-01-01 "$MAIN/.git/worktrees/wt/HEAD""#);
    assert_eq!(lab.jail("", "commit").code, Some(0));
}

#[test]
fn a_workspace_record() {
    let lab = Lab::new().given(
        "commit base
        git worktree add -q -b fix/job ~/.worktrees/app/job task
        cd ~/.worktrees/app/job
        commit top",
    );

    let files = || lab.sh_json("wtjail changes job --json")["files"].take();
    assert_eq!(files(), json!(["base", "top"]));

    install(
        &lab,
        "$MAIN/.git/wtjail/workspaces/job.json",
        fixture!("workspace.json"),
        &[],
    );

    assert_eq!(files(), json!(["top"]));

    lab.sh(r#"git worktree remove ~/.worktrees/app/job
        same "$(wtjail restore job)" ~/.worktrees/app/job
        same "$(git -C ~/.worktrees/app/job branch --show-current)" fix/job"#);
}
