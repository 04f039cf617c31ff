//! What a run says about the work that it took, and whether that can be followed as printed.

use crate::lab::{Lab, formats};
use crate::needs::needs;

/// `follow COMMAND...` runs the command, and then each undo that it offered, newest first.
const FOLLOW: &str = r#"follow() {
    local offers
    offers=$("$@" 2>&1 | grep -o 'wtjail undo .*' | tac)
    eval "$offers"
}"#;

#[test]
fn the_offer_works_from_wherever_the_run_was_started() {
    let lab = Lab::new().given(r#"git worktree add -q -b fix "$LAB/fix 1.2""#);

    for start in ["$MAIN", "$SIB", "$OUT", "$LAB/fix 1.2/src"] {
        lab.sh(&format!(
            r#"{FOLLOW}; tree="$LAB/fix 1.2"; echo work > "$tree/src/n"; cd "{start}"
            follow wtjail --worktree "$tree" -- rm -r "$tree/src"
            same "$(cat "$tree/src/n")" work"#
        ));
    }
    lab.sh(r#"wtjail checkpoints 'fix 1.2'; same "$(wtjail path 'fix 1.2')" "$LAB/fix 1.2""#);
}

#[test]
fn each_command_that_deletes_earlier_work_gets_a_line() {
    needs!(PYTHON);
    Lab::new().sh(&format!(
        r#"{FOLLOW}; for n in 1 2 3 4; do echo $n > f$n; done
        follow wtjail -- sh -ec 'rm f1; find f2 -delete; sed -i s/3/three/ f3; unlink f3
            python3 -c "import os; os.remove(\"f4\")"'
        same "$(cat f? | xargs)" '1 2 three 4'

        touch -a f{{1..7}}; echo x | tee f? > /dev/null
        says '2 earlier commands took' wtjail -- sh -c 'for f in f?; do rm $f; done'"#
    ));
}

#[test]
fn edits_and_what_the_run_made_itself_get_none() {
    needs!(PYTHON);
    let lab = Lab::new().given("echo work | tee one two three four build.log");

    let run = lab.jail(
        "",
        r#"mkdir d; echo new > d/f; echo new > "$TMPDIR/f"; mv d e; mv "$TMPDIR/f" .; rm -r e f
        echo new > new; rm new build.log; echo edit > one; sed -i.old s/w/W/ two
        python3 -c 'import os; os.remove("three"); print(3, file=open("three", "w"))'
        python3 -c 'import os; os.rename("four", "four~"); open("four", "w"); os.remove("four~")'"#,
    );

    assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""));
    lab.sh("wtjail undo -- three; same $(cat three) work");
}

#[test]
fn a_hard_reset_over_commits_points_to_the_reflog() {
    for lab in formats() {
        lab.sh(
            r#"commit one; commit two; tip=$(git rev-parse --short=12 HEAD)
            says "2 commits on no branch, the newest being $tip" wtjail -- git reset -q --hard @~2
            says 'git reflog' wtjail undo; same $last 1

            git reset -q --hard "$tip"; git branch held
            same "$(wtjail -- git reset -q --hard @~2 2>&1)" ""
            commit three; same "$(wtjail -- git reset -q --soft @~ 2>&1)" """#,
        );
    }
    Lab::new().sh("git rm -q b; git commit -qm gone; says reflog wtjail -- git reset -q --hard @~");
}

#[test]
fn every_file_that_was_not_saved_is_in_the_log_even_after_a_kill() {
    let lab = Lab::new().given("seq 999 | tee f{1..50} > /dev/null");
    lab.write(
        "$HOME/.config/wtjail/config.toml",
        "[checkpoints]\nmax_size = '1K'\n",
    );
    let mut jail = lab.start("", "rm f*; touch done; read -r");

    lab.sh("await -e done");
    jail.kill().unwrap();
    jail.wait().unwrap();

    lab.sh(r#"same "$(wtjail log --json | grep -o 'f[0-9]* was not saved' | sort -u | wc -l)" 50"#);
}

#[test]
fn what_is_offered_is_still_there_after_the_store_has_filled() {
    let lab = Lab::new();
    lab.write(
        "$HOME/.config/wtjail/config.toml",
        "[checkpoints]\nmax_size = '1M'\n",
    );

    lab.sh(&format!(
        r#"{FOLLOW}; fill='for n in $(seq 12); do head -c 200000 /dev/urandom > filler; done'
        both() {{ wtjail -- sh -c "rm n; $fill"; wtjail --worktree "$SIB" -- sh -c "$fill"; }}
        echo work > n; follow both; same "$(cat n)" work"#
    ));
}
