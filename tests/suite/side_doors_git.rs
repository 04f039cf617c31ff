//! Ownership through copies, overlays and the operator's own acts; and git state that must not hang
//! or block a run.

use std::fs::File;
use std::time::{Duration, Instant};

use crate::lab::{Lab, Run, formats};
use crate::needs::{Need, needs};

const OVERLAYS: Need = Need::Probe(
    "overlays in a user namespace",
    "mkdir l u w m; \
     unshare -rm mount -t overlay -o userxattr,lowerdir=l,upperdir=u,workdir=w overlay m; \
     chmod -R u+rwx w",
);

/// A jailed script waits here while the operator acts.
const PAUSE: &str = "touch paused.log; read -r || true";

/// Runs `before` in a jail, then `operator` outside it, then `after` in the same jail.
#[track_caller]
fn interrupted(lab: &Lab, before: &str, operator: &str, after: &str) -> Run {
    let jail = lab.start("", &format!("{before}\n{PAUSE}\n{after}"));
    lab.sh(&format!("await -e paused.log; rm paused.log; {operator}"));
    lab.end(jail)
}

#[track_caller]
fn kill_after(lab: &Lab, script: &str) {
    let mut jail = lab.start("", &format!("{script}\n{PAUSE}"));
    lab.sh("await -e paused.log; rm paused.log");
    jail.kill().unwrap();
    jail.wait().unwrap();
}

/// Runs `script` while the repository is the lower layer of an overlay. Each call gets the same
/// upper layer.
#[track_caller]
fn on_overlay(lab: &Lab, script: &str) {
    let mount = r#"mount -t overlay \
            -o "userxattr,lowerdir=$MAIN,upperdir=$LAB/upper,workdir=$LAB/work" overlay "$MAIN""#;
    lab.write(
        "$LAB/script",
        &crate::lab::with_prelude(&format!("{mount}\n{script}")),
    );
    lab.sh(r#"mkdir -p "$LAB/upper" "$LAB/work"
        unshare -rm bash "$LAB/script"
        chmod -R u+rwx "$LAB/work""#);
}

const OTHER_STAYS: &str = r#"says --allow-ref wtjail -- git commit -q --allow-empty -m x
    same $(git rev-parse other) $(git rev-parse main)"#;

#[test]
fn the_first_run_on_an_overlay_owns_what_it_makes_and_no_more() {
    needs!(OVERLAYS);
    let lab = Lab::new();
    on_overlay(
        &lab,
        "wtjail -- sh -ec 'git branch mine; git switch -qc brief; git switch -q other; \
         git branch -D brief'",
    );

    on_overlay(
        &lab,
        &format!("{OTHER_STAYS}; wtjail -- git branch -D mine"),
    );
}

#[test]
fn a_switch_in_the_lower_layer_unlocks_nothing() {
    needs!(OVERLAYS);
    let lab = Lab::new();
    lab.works("git switch -q other");

    on_overlay(
        &lab,
        &format!(
            "{OTHER_STAYS}; {OTHER_STAYS}; git switch -q other; \
             wtjail -- git commit --allow-empty -m x"
        ),
    );
}

#[test]
fn a_repository_that_was_copied_back_unlocks_nothing() {
    for copy in [
        "cp -a app copy",
        "cp -r app copy",
        "mkdir copy; tar -cC app . | tar -xC copy",
    ] {
        for is_killed in [false, true] {
            let lab = Lab::new();
            if is_killed {
                kill_after(&lab, "git switch -q other");
            } else {
                lab.works("git switch -q other");
            }
            lab.sh(&format!(r#"cd "$LAB"; {copy}; rm -rf app; mv copy app"#));
            lab.sh(&format!("{OTHER_STAYS}; {OTHER_STAYS}"));
            lab.sh("git switch -q other; wtjail -- git commit --allow-empty -m x");
        }
    }
}

#[test]
fn a_worktree_that_the_operator_makes_again_has_its_launch_branch() {
    let lab = Lab::new();
    lab.works("git switch -q other")
        .sh(r#"cd "$MAIN"; git worktree remove "$WT"; git worktree add -q "$WT" other"#);
    lab.sh("wtjail -- git commit --allow-empty -m x");
}

#[test]
fn renaming_a_branch_that_a_jail_switched_to_unlocks_nothing() {
    let lab = Lab::new();
    lab.works("git switch -q other")
        .sh("git branch -m other renamed");
    lab.sh("says --allow-ref wtjail -- git commit --allow-empty -m x; \
         same $(git rev-parse renamed) $(git rev-parse main)");
}

#[test]
fn a_worktree_that_a_jail_added_unlocks_nothing() {
    for lab in formats() {
        lab.works("git worktree add -q sub other; git worktree add -q -b mine own");
        lab.sh(&format!("cd sub; {OTHER_STAYS}; git switch -q --detach"));
        lab.sh("cd own; wtjail -- git commit --allow-empty -m x");
        let during = interrupted(
            &lab,
            "git -C own switch -q other",
            &format!("cd own; {OTHER_STAYS}"),
            "",
        );
        assert_eq!(during.code, Some(0), "{}", during.stderr);
        lab.sh(&format!("cd own; {OTHER_STAYS}; git switch -q --detach"));
        kill_after(&lab, "git worktree add -q third other");
        lab.sh(&format!(
            "cd third; {OTHER_STAYS}; git switch -q other; wtjail -- git commit --allow-empty -m x"
        ));
    }
}

#[test]
fn only_the_real_git_may_lock_anothers_branch() {
    let lab = Lab::new().given(r#"echo ': > "$MAIN/.git/refs/heads/main.lock"' > reset"#);

    for start in [
        "exec -a git bash reset",
        r#"cp "$BASH" git; ./git reset"#,
        r#"ln -s "$BASH" "$TMPDIR/git"; "$TMPDIR/git" reset"#,
    ] {
        lab.refuses(start, "refs/heads/main");
    }

    lab.works("git switch -q other; git reset -q --hard");
}

#[test]
fn no_setting_may_name_a_program() {
    let lab = Lab::new();

    for (key, value) in [
        ("branch.task.remote", "ext::false"),
        ("branch.task.pushremote", "helper://x"),
        ("branch.task.mergeoptions", "--no-ff -qs mine"),
        ("remote.new.url", "helper://x"),
        ("submodule.lib.url", "helper::x"),
    ] {
        lab.refuses(&format!("git config {key} '{value}'"), key);
        lab.sh(&format!("exits 1 git config {key}"));
    }

    lab.works(
        "git config branch.task.remote .
        git config branch.task.pushRemote 'ssh://git@[::1]/x'
        git config branch.task.mergeOptions '--no-ff -Xours'",
    );
}

#[test]
fn the_operator_may_commit_on_the_agents_branch() {
    for lab in formats() {
        let run = interrupted(
            &lab,
            "git switch -qc mine; commit; git rebase -qf main",
            "commit human",
            "commit",
        );
        assert_eq!(run.code, Some(0), "{}", run.stderr);
        let run = interrupted(
            &lab,
            "git switch -qc second",
            "commit human",
            "git switch -q task; git switch -q second; commit",
        );
        assert_eq!(run.code, Some(0), "{}", run.stderr);
        interrupted(&lab, "git switch -qc third", "commit human", "");
        lab.works("commit");
        kill_after(&lab, "git switch -qc fourth");
        lab.sh("commit human");
        lab.works("commit");
    }
}

#[test]
fn a_branch_that_was_taken_over_is_not_won_back_by_switching_to_it() {
    let lab = Lab::new();
    let take_over = "git branch -f mine $(git commit-tree -m theirs HEAD^{tree})";
    let run = interrupted(
        &lab,
        "git switch -qc mine; git switch -q task",
        take_over,
        "git switch -q mine; commit",
    );

    assert_eq!(run.each("ref"), ["refs/heads/mine"]);
    assert_eq!(lab.sh("git log -1 --format=%s mine"), "theirs");
}

#[test]
fn the_operator_may_rename_the_agents_branch() {
    for lab in formats() {
        let run = interrupted(
            &lab,
            "commit",
            "git branch -m first; git branch -m second",
            "commit; git rebase -qf main",
        );
        assert_eq!(run.code, Some(0), "{}", run.stderr);
        interrupted(&lab, "git switch -qc mine", "git branch -m third", "");
        lab.works("commit");
    }
}

#[test]
fn a_moved_worktree_is_explained() {
    let lab = Lab::new();
    let run = interrupted(
        &lab,
        "",
        r#"git worktree move "$WT" "$LAB/elsewhere""#,
        "touch new",
    );

    run.hints("was moved from");
    assert!(
        run.report["enforcement"]["notes"]
            .to_string()
            .contains(&lab.expand("to $LAB/elsewhere")),
        "{}",
        run.report
    );
    assert!(!lab.root.join("elsewhere/new").exists());
}

fn hold_lock(lab: &Lab, dir: &str) -> File {
    let dir = File::open(lab.expand(dir)).unwrap();
    dir.lock().unwrap();
    dir
}

#[test]
fn a_stuck_ledger_is_waited_for_once() {
    let lab = Lab::new();
    lab.works("git branch earlier");
    let _held = hold_lock(&lab, "$MAIN/.git/wtjail");
    let started = Instant::now();
    let run = lab.jail(
        "",
        "for n in $(seq 10); do git switch -qc new$n; commit; done; git branch -D earlier",
    );
    assert!(started.elapsed() < Duration::from_secs(30));
    assert_eq!(run.each("ref"), ["refs/heads/earlier"]);
    assert!(
        run.report["enforcement"]["notes"]
            .to_string()
            .contains("may be stopped"),
        "{}",
        run.report
    );

    lab.sh("git rev-parse earlier new10");
}

#[test]
fn a_stuck_launch_fails_the_next() {
    let lab = Lab::new();
    lab.works("true");
    let _held = hold_lock(&lab, "$MAIN/.git/wtjail/runs");
    lab.sh("fails 'may be stopped' wtjail -- touch ran; test ! -e ran");
}

#[test]
fn a_switch_that_cannot_be_marked_in_time_unlocks_nothing() {
    let lab = Lab::new();
    lab.works("git branch mine");
    let held = hold_lock(&lab, "$MAIN/.git/wtjail/drafts");
    assert!(
        lab.jail("", "git switch -q other")
            .stderr
            .contains("may be stopped")
    );

    drop(held);
    lab.sh(OTHER_STAYS);
}

#[test]
fn a_fifo_in_the_admin_dir_hangs_nothing() {
    for plant in [
        "mkfifo config.worktree",
        "mkfifo more; printf '[include]\npath = more\n' > config.worktree",
        r#"mkfifo more; printf "[core]\nexcludesFile = $PWD/more\n" > config.worktree"#,
        "rm HEAD; mkfifo HEAD",
    ] {
        let lab = Lab::new()
            .with("PLANT", plant)
            .given("git config extensions.worktreeConfig true");
        lab.sh(
            r#"run() { timeout -s KILL 30 wtjail --report "$LAB/r" -- "$@"; }
            run sh -ec 'cd "$MAIN/.git/worktrees/wt"; eval "$PLANT"'
            grep -q 'not a regular file' "$LAB/r"
            run true || same $? 125"#,
        );
    }
}

#[test]
fn the_command_may_remove_the_directory_that_it_started_in() {
    let lab = Lab::new();
    lab.sh(r#"cd src; wtjail --report "$LAB/r" -- sh -ec 'cd ..; git mv src/a a; rmdir src'"#);
    let report = lab.json("$LAB/r");
    assert_eq!(report["meta_root_state_drift"], false, "{report}");
    assert!(report["changes"].is_object(), "{report}");
}

#[test]
fn locks_in_submodules_are_removed() {
    let lab = Lab::new();
    for (place, options) in [("$WT", ""), ("$MAIN", "--in-place")] {
        lab.sh(&format!(
            r#"cd "{place}"; git submodule -q add "$ORIGIN" lib
            export MODULE=$(git -C lib rev-parse --absolute-git-dir)
            touch "$MODULE/theirs.lock"
            wtjail {options} -- sh -eCc 'cd "$MODULE"
                : > index.lock
                : > refs/heads/main.lock
                : > packed-refs.new'
            same "$(find "$MODULE" -name '*.lock' -o -name '*.new')" "$MODULE/theirs.lock""#
        ));
    }
}
