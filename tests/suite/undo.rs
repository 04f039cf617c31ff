//! Checkpoints, and `wtjail undo`.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::lab::{Lab, column, formats, scale, wait_until, with_prelude};
use crate::needs::needs;

/// `state` prints every name below the current directory with its mode, and its content or target.
const STATE: &str = r#"state() {
    find . -mindepth 1 -path ./.git -prune -o -printf '%p %y %m %l\n' | sort
    find . -path ./.git -prune -o -type f -exec sha256sum {} + | sort
}"#;

/// Uncommitted work of every kind.
const WORK: &str = r#"echo edit >> src/a
    echo staged >> b; git add b
    mkdir -p new/deep; echo new > new/deep/file; chmod 751 new/deep/file; chmod 700 new/deep
    echo odd > $'new/a b\n\xff'; : > new/empty
    ln -s ../nowhere new/link
    echo ignored > secrets.log"#;

fn causes(lab: &Lab) -> Vec<String> {
    column(&lab.sh_json("wtjail checkpoints --json"), "cause")
        .into_iter()
        .map(Into::into)
        .collect()
}

#[test]
fn whatever_destroys_it_the_work_comes_back_as_it_was() {
    let commands = [
        "git reset -q --hard",
        "git restore .",
        "git clean -qfdx",
        "rm -rf src new b secrets.log",
        "find new src -type f -delete",
        "find new src -type f -exec rm {} ;",
        "sed -i d src/a",
        "truncate -s 0 src/a",
        "cp b src/a",
        "dd if=b of=src/a conv=notrunc status=none",
        "ln -sf b src/a",
        "shred src/a",
    ];
    for lab in formats() {
        let lab = lab.given(WORK);
        let before = lab.sh(&format!("{STATE}; state"));
        for command in commands {
            let words = command.replace(';', r"\;");
            lab.sh(&format!("wtjail --fail-on-violation -- {words}"));
            assert_ne!(
                lab.sh(&format!("{STATE}; state")),
                before,
                "{command} destroyed nothing"
            );
            assert_eq!(causes(&lab)[0], command);
            lab.sh("wtjail undo; git add b");
            assert_eq!(lab.sh(&format!("{STATE}; state")), before, "{command}");
        }
        lab.sh("exits 1 wtjail undo");
    }
}

#[test]
fn committed_files_that_git_converts_come_back_converted() {
    needs!(Program("git-lfs"));
    let lab = Lab::new().given(
        r"git lfs install --skip-repo
        printf '*.bin filter=lfs -text\n*.txt eol=crlf\n' > .gitattributes
        printf 'one\r\ntwo\r\n' > src/lines.txt
        commit src/large.bin
        sleep 1
        git status -s
        echo new > src/new",
    );

    let before = lab.sh(&format!("{STATE}; state"));
    assert_eq!(
        lab.sh(&format!(
            "{STATE}; wtjail -- rm -r src; wtjail undo >&2; state"
        )),
        before
    );
}

#[test]
fn what_is_moved_out_of_the_worktree_is_saved() {
    let lab = Lab::new().given(WORK);
    let before = lab.sh(&format!("{STATE}; state"));
    lab.works(r#"mv new "$TMPDIR""#)
        .sh("test ! -e new; wtjail undo");
    assert_eq!(lab.sh(&format!("{STATE}; state")), before);
}

#[test]
fn a_command_that_loses_nothing_makes_no_checkpoint() {
    let lab = Lab::new().given("echo target/ >> .gitignore; commit; git branch mine");
    lab.works(
        r#"git switch -qc side; commit src/c; git switch -q task; git merge -q side
        rm -r src; git restore .
        echo more >> b; git stash -q; git stash pop -q; git commit -qam more
        echo new > new
        git stash -qu
        git stash pop -q
        mv new newer
        echo more >> newer
        : <> newer
        mkdir -p target/deep; echo built > target/deep/o; echo again > target/deep/o; rm -r target
        head -c 2000000 /dev/zero > big.log; rm big.log"#,
    );

    assert_eq!(causes(&lab), [""; 0]);
}

#[test]
fn an_ignore_file_counts_as_soon_as_it_is_made() {
    let lab =
        Lab::new().given("mkdir -p app/target; echo one > app/target/a; echo two > app/target/b");
    lab.works("rm app/target/a; echo target/ > app/.gitignore; rm app/target/b");
    assert_eq!(causes(&lab), ["rm app/target/a"]);
}

#[test]
fn repeating_it_goes_further_back_and_what_it_replaced_is_kept() {
    let lab = Lab::new();
    lab.works("for version in 1 2 3; do echo $version > f; done; echo other > g; rm g");

    lab.sh(
        r#"says "would put back 1 file" wtjail undo --dry-run; test ! -e g
        wtjail undo -- f; same "$(cat f)" 2; test ! -e g
        wtjail undo; same "$(cat g)" other
        replaced=$(wtjail undo --json | jq -r .replaced); same "$(cat f)" 1
        says "nothing to undo" wtjail undo; same $last 1
        wtjail undo --to "$replaced"; same "$(cat f)" 2
        fails "no checkpoint zzz" wtjail undo --to zzz
        fails "is not in the worktree" wtjail undo -- ../app/b
        fails "no valid workspace" wtjail undo nobody"#,
    );
}

#[test]
fn it_follows_no_link_and_runs_nothing() {
    let lab = Lab::new().given(
        r#"mkdir d; echo mine > d/keep; echo mine > f; echo mine > hard
        git config core.fsmonitor "touch $OUT/ran; false"
        git config filter.x.smudge "touch $OUT/ran; cat"
        echo '* filter=x' > .gitattributes"#,
    );
    lab.sh(r#"wtjail -- rm -r d f hard b
        ln -s "$OUT" d; ln -s "$OUT/keep" f; ln "$OUT/keep" hard
        wtjail undo
        same "$(cat d/keep f hard b | xargs)" "mine mine mine two"
        test ! -L d -a ! -L f
        same "$(ls "$OUT") $(cat "$OUT/keep")" "keep keep""#);
}

#[test]
fn a_nested_repository_comes_back_with_its_commits() {
    let lab = Lab::new();
    lab.works(
        "git init -q lib; cd lib; commit one; git switch -qc side; commit two; git switch -q main
        git merge -q side; git gc -q; commit three",
    );
    assert_eq!(causes(&lab), [""; 0]);

    for command in ["rm -rf lib", "git clean -qffd"] {
        lab.sh(&format!(
            r#"wtjail -- {command}; test ! -e lib; wtjail undo
            cd lib
            git fsck
            same "$(git log --format=%s | xargs) $(git status -s)" "three two one ""#
        ));
    }
}

#[test]
fn the_agent_is_told_once_and_can_undo_for_itself() {
    let lab = Lab::new().given("echo theirs > \"$SIB/f\"; wtjail --worktree \"$SIB\" -- rm f");
    let run = lab.jail(
        "",
        r#"after() { wtjail hook <<< '{"hook_event_name": "PostToolUse", "tool_name": "Bash"}'; }
        echo draft > f; echo final > f; rm f; same "$(after)" ""
        echo edit >> b; git reset -q --hard
        says "took uncommitted work in 1 file" after; same "$(after)" ""
        wtjail undo; same "$(tail -1 b)" edit
        fails "only in its own worktree" wtjail undo wt-other
        git restore b"#,
    );

    assert_eq!(
        (run.code, run.stderr.lines().count()),
        (Some(0), 1),
        "{}",
        run.stderr
    );
    assert!(
        run.stderr.contains("`git restore b` took uncommitted work"),
        "{}",
        run.stderr
    );

    let advice = run.stderr.rsplit_once("  ").unwrap().1.trim();
    lab.sh(&format!(
        r#"test ! -e "$SIB/f"; {advice}; same "$(tail -1 b)" edit"#
    ));
}

#[test]
fn it_works_in_place_in_an_inner_jail_and_while_the_jail_runs() {
    let lab = Lab::new();
    lab.sh(r#"cd "$MAIN"
        echo mine > f
        wtjail --in-place -- rm f
        wtjail undo
        same "$(cat f)" mine"#);

    let jail = lab.start(
        "",
        "git worktree add -q inner; echo inner > inner/f; wtjail --worktree inner -- rm f
        echo outer > f; rm f; touch gone; await -e f; same $(cat f) outer",
    );

    lab.sh("await -e gone; wtjail undo; cd inner; wtjail undo; same $(cat f) inner");
    assert_eq!(lab.end(jail).code, Some(0));
}

#[test]
fn the_store_is_private_and_apart_from_git() {
    let lab = Lab::new()
        .given("for name in one two; do echo same > $name; done; git count-objects > ~/objects");
    lab.works("rm one two");
    let store = lab.sh(r#"echo "$MAIN"/.git/wtjail/checkpoints/*"#);
    let blob = lab.sh(&format!("echo {store}/blobs/*"));
    assert!(!blob.contains(' '), "{blob}");

    lab.refuses(&format!("rm -f {blob}"), &blob);

    lab.sh(&format!(
        r#"same "$(stat -c %a {store}) $(git count-objects)" "700 $(cat ~/objects)"
        git gc -q --prune=now; wtjail undo; same "$(cat one two | xargs)" "same same"
        rm one; echo SAME > {blob}
        fails "damaged" wtjail undo --to "$(wtjail checkpoints --json | jq -r '.[0].id')"
        test ! -e one"#
    ));
}

#[test]
fn what_cannot_be_saved_is_named_and_the_command_goes_on() {
    needs!(Probe(
        "mount in a user namespace",
        "unshare -rm mount -t tmpfs probe ."
    ));

    let script = r#"mount -t tmpfs -o size=2m disk "$OUT"
        git clone -q "$ORIGIN" "$OUT/app"; cd "$OUT/app"; git worktree add -q ../wt; cd ../wt
        truncate -s 101M huge; head -c 1200000 /dev/urandom > fills; echo small > small
        wtjail -q --report "$LAB/report" -- rm huge fills small
        says "huge was not saved for undo: it is over 100 MiB" cat "$LAB/report"
        says "fills was not saved for undo: No space left" cat "$LAB/report"
        wtjail undo; same "$(cat small)" small; test ! -e huge -a ! -e fills
        head -c 500000 /dev/urandom > first; echo second > second
        wtjail -q -- sh -c 'cat /dev/zero > ../app/.git/worktrees/wt/fill; rm first second' || :
        rm ../app/.git/worktrees/wt/fill
        wtjail undo
        same "$(cat second)" second
        test ! -e first"#;

    Lab::new()
        .with("SCRIPT", &with_prelude(script))
        .sh(r#"unshare -rm bash -c "$SCRIPT""#);
}

#[test]
fn anothers_setuid_file_does_not_come_back_as_ours() {
    needs!(Root);
    Lab::new().sh(r#"echo x > f
            chown 65534 f
            chmod 4755 f
            wtjail -- rm f
            wtjail undo
            same "$(stat -c %a f)" 755"#);
}

#[test]
fn it_can_be_turned_off_and_landlock_only_says_that_it_is() {
    let lab = Lab::new().given(
        r#"echo x > f; wtjail --no-checkpoints -- rm f
        echo x > f
        wtjail --landlock-only --report ~/report -- rm f
        says "no checkpoints" cat ~/report"#,
    );
    assert_eq!(causes(&lab), [""; 0]);
}

#[test]
fn the_oldest_go_when_the_store_is_too_old_or_too_large() {
    let lab = Lab::new();
    let config = |text: &str| {
        lab.write(
            "$HOME/.config/wtjail/config.toml",
            &format!("[checkpoints]\n{text}\n"),
        )
    };

    config("max_size = '1M'");
    lab.sh("for n in 1 2 3 4; do head -c 400000 /dev/urandom > $n; wtjail -- rm $n; done");
    assert_eq!(causes(&lab), ["rm 4", "rm 3"]);

    config("max_size = '1K'\nkeep_for = '1s'");
    lab.sh(r#"sleep 1.1
        wtjail -- sh -c 'ln -s nowhere 5; rm 5'
        same "$(find "$MAIN/.git/wtjail" -path '*/blobs/*')" """#);
    assert_eq!(causes(&lab), ["rm 5"]);

    for (mistake, text) in [
        ("keep_for = '14'", "with its unit"),
        ("max_size = 'big'", "`big`"),
        ("days = 1", "days"),
    ] {
        config(mistake);
        lab.sh(&format!(
            "fails '{text}' wtjail -- touch ran; test ! -e ran"
        ));
    }
}

#[test]
fn a_removed_workspace_comes_back() {
    let lab = Lab::new();
    lab.sh(&format!(
        r#"{STATE}
        path=$(wtjail new job --no-fetch); echo token > "$path/env.log"
        wtjail remove job; wtjail restore job; wtjail undo job; same "$(cat "$path/env.log")" token
        cd "$path"; {WORK}; echo later >> b; before=$(state); cd "$WT"
        wtjail remove --force job; test ! -e "$path"
        fails "wtjail restore job" wtjail undo job
        wtjail restore job; wtjail undo job; cd "$path"; same "$(state)" "$before"
        wtjail undo; same "$(tail -1 b)" staged"#
    ));
}

#[test]
fn restore_refills_a_workspace_only_if_all_its_files_are_gone() {
    Lab::new().sh(r#"cd "$(wtjail new job --no-fetch)"
        rm b; wtjail restore job; test ! -e b
        rm -r src .gitignore; wtjail restore job; same "$(git status -s) $(cat b)" " two""#);
}

#[test]
fn a_checkpoint_of_version_1_is_still_understood() {
    let lab = Lab::new().given("echo stored > f; wtjail -- rm f b");
    let dir = lab.sh(r#"cd "$MAIN"/.git/wtjail/checkpoints/*/worktrees/*; rm ./*; pwd"#);
    lab.write(
        &format!("{dir}/5c0ffee123.jsonl"),
        &lab.expand(include_str!("../fixtures/v1/checkpoint.jsonl")),
    );

    lab.write(&format!("{dir}/next.jsonl"), "{\"version\": 2}\n");

    lab.sh(
        r#"says "from a newer wtjail" wtjail checkpoints; wtjail undo
        same "$(cat d/f b | xargs) $(stat -c %a d d/f | xargs) $(readlink link)" \
            "stored two 700 755 d/f"
        test ! -e done"#,
    );
}

/// Edits and destructive commands in a seeded order. Each content is unique, and is noted when it
/// is written.
#[test]
fn a_kill_while_saving_or_undoing_loses_nothing() {
    let lab = Lab::new();
    let mut random = fastrand::Rng::with_seed(13);

    for round in 0..scale("WTJAIL_KILLS", 40) / 4 {
        // One file is large enough to be saved by way of a draft.
        let before = lab.sh(&format!(
            "{STATE}; rm -rf d; mkdir d; cd d; for n in {{1..40}}; do echo {round}-$n > $n; done
            seq {round} 200000 > large; state"
        ));
        let is_undoing = round % 2 == 1;
        if is_undoing {
            lab.sh("wtjail -- rm -r d");
        }
        let action = if is_undoing {
            "exec wtjail undo"
        } else {
            "exec wtjail -- rm -r d"
        };
        let mut victim = lab.command(action).stderr(Stdio::null()).spawn().unwrap();
        let count = || fs::read_dir(lab.expand("$WT/d")).map_or(0, Iterator::count);
        let at_first = if is_undoing { 0 } else { 41 };
        wait_until(|| count() != at_first || victim.try_wait().unwrap().is_some());
        std::thread::sleep(Duration::from_micros(random.u64(..5000)));
        if victim.try_wait().unwrap().is_none() {
            kill(Pid::from_raw(victim.id() as i32), Signal::SIGKILL).unwrap();
        }
        victim.wait_with_output().unwrap();
        let after = lab.sh(&format!(
            "{STATE}; wtjail undo > /dev/null || [ $? = 1 ]; cd d; state"
        ));
        assert_eq!(after, before, "round {round}");
    }
}
