//! Seeing the workers, and steering them while they run.

use serde_json::{Value, json};

use crate::lab::{Lab, column, formats};
use crate::needs::needs;

/// `work NAME SCRIPT` has a worker run the script and commit the result.
pub const WORK: &str = r#"cd "$MAIN"
    work() {
        wtjail -q --new "$1" --no-fetch "${@:3}" -- sh -ec "$2; git add -A; git commit -qm $1"
    }
"#;

pub fn row(lab: &Lab, name: &str) -> Value {
    let rows = lab.sh_json("wtjail list --json");
    rows.as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap()
        .clone()
}

#[test]
fn list_tells_where_each_worker_stands() {
    for lab in formats() {
        lab.sh(&format!(
            r#"{WORK} seq 20 > long; git add long; git commit -qm long; git push -q origin main
            work plain 'echo x > plain'
            work squashed 'sed -i s/^1$/one/ long; git commit -qam one; echo x > squashed'
            work clash 'echo clash > b; touch "$MAIN/leak" || :'
            work apart 'echo x > apart'
            wtjail --new empty -- git commit -q --allow-empty -m nothing
            exits 3 wtjail --new dirty -- sh -c 'echo x > new; echo y > b; exit 3'
            wtjail new fresh
            git merge -q plain
            sed -i s/^20$/twenty/ long; echo mine > b; git commit -qam mine
            git merge -q --squash squashed; git commit -qm squash
            sed -i s/^one$/uno/ long; git commit -qam 'the same line again'
            wtjail --new follower -- git merge -q main
            git count-objects > "$LAB/objects""#
        ));
        let stands = |name| {
            ["ahead", "behind", "merged", "conflicts", "dirty"]
                .map(|field| row(&lab, name)[field].clone())
        };
        assert_eq!(json!(stands("plain")), json!([0, 3, true, false, 0]));
        assert_eq!(json!(stands("squashed")), json!([2, 4, true, false, 0]));
        assert_eq!(json!(stands("clash")), json!([1, 4, false, true, 0]));
        assert_eq!(json!(stands("apart")), json!([1, 4, false, false, 0]));
        assert_eq!(json!(stands("empty")), json!([1, 4, false, false, 0]));
        assert_eq!(json!(stands("dirty")), json!([0, 4, false, false, 2]));
        assert_eq!(json!(stands("fresh")), json!([0, 4, false, false, 0]));
        assert_eq!(json!(stands("follower")), json!([0, 0, false, false, 0]));
        assert_eq!(row(&lab, "clash")["last_run"]["violations"], 1);
        assert_eq!(row(&lab, "dirty")["last_run"]["exit"]["code"], 3);
        assert_eq!(row(&lab, "fresh")["last_run"], Value::Null);
        lab.sh(r#"same "$(git count-objects)" "$(cat "$LAB/objects")"; same "$(ls "$TMPDIR")" """#);
    }
}

#[test]
fn list_fits_a_hundred_columns_and_has_colour_only_on_a_terminal() {
    needs!(Program("script"));
    Lab::new().sh(&format!(
        r#"{WORK} work "$(printf 'n%.0s' $(seq 120))" 'echo x > b'; echo y > b; git commit -qam mine
        same "$(wtjail list | wc -L)" 100
        exits 1 grep -q $'\e' < <(wtjail list)
        says $'\e[31mconflicts' script -qec 'wtjail list' /dev/null
        exits 1 grep -q $'\e' < <(NO_COLOR=1 script -qec 'wtjail list' /dev/null)"#
    ));
}

#[test]
fn a_workspace_that_is_made_again_has_no_last_run() {
    let lab =
        Lab::new().given("wtjail --new job -- true; wtjail remove job; sleep 0.05; wtjail new job");
    assert_eq!(row(&lab, "job")["last_run"], Value::Null);
}

#[test]
fn the_patch_is_the_whole_change_and_runs_nothing_of_the_workers() {
    Lab::new().sh(r#"git config extensions.worktreeConfig true
        wtjail -- bash -ec 'echo new > done
            git add done
            git commit -qm done
            git rm -q src/a
            echo more >> b
            printf "\0\1" > binary; ln -s b link; echo hidden > x.log; printf "\e[2Jclear\n" > loud
            echo "* filter=mine diff=mine" > .gitattributes
            for key in filter.mine.clean diff.mine.command diff.mine.textconv core.fsmonitor; do
                git config --worktree $key "touch $OUT/ran; cat"
            done'
        before=$(git count-objects)
        wtjail changes --patch > "$LAB/patch"
        same "$(git count-objects)" "$before"
        test ! -e "$OUT/ran"
        git -C "$SIB" apply "$LAB/patch"
        diff -r --no-dereference -x .git -x x.log "$WT" "$SIB"
        test ! -e "$SIB/x.log"
        same "$(wtjail changes "$(basename "$(wtjail new idle)")" --patch)" """#);
}

#[test]
fn the_operators_commits_are_one_calm_line() {
    let lab = Lab::new().given(
        r#"cd "$MAIN"; echo draft > b; echo staged > src/a; git add src/a; echo more >> src/a"#,
    );

    let jail = lab.start("--fail-on-drift=unexplained", "cat");
    lab.sh(r#"cd "$MAIN"
        git commit -qm 'Half of it'
        git commit -qm 'My work' b --author 'Ada <ada@example.com>'"#);

    let run = lab.end(jail);
    assert_eq!(
        (run.code, &run.report["meta_root_state_drift"]),
        (Some(0), &json!(true))
    );
    assert_eq!(
        column(&run.report["drift"]["commits"], "subject"),
        ["My work", "Half of it"]
    );
    assert!(
        run.stderr.lines().count() == 1 && run.stderr.contains(r#""My work" by Ada"#),
        "{}",
        run.stderr
    );

    let jail = lab.start("--fail-on-drift", "cat");
    lab.sh(r#"git -C "$MAIN" commit -q --allow-empty -m more"#);
    assert_eq!(lab.end(jail).code, Some(123));
}

#[test]
fn anything_beside_commits_is_unexplained() {
    let commit = "git commit -q --allow-empty -m new";
    for change in [
        "touch leak",
        "git checkout -q b",
        "git switch -qc side",
        "git commit -q --amend --allow-empty -m other",
        "git commit -qam b; echo x >> b",
    ] {
        let lab = Lab::new().given(r#"echo draft > "$MAIN/b""#);
        let jail = lab.start("--fail-on-drift=unexplained", "cat");
        lab.sh(&format!(r#"cd "$MAIN"; {change}; {commit}"#));
        let run = lab.end(jail);
        assert_eq!(
            (run.code, &run.report["drift"]["only_commits"]),
            (Some(123), &json!(false)),
            "{change}"
        );
        assert!(run.stderr.contains(r#""new" by Test"#), "{}", run.stderr);
    }
}

#[test]
fn a_launch_says_what_its_user_may_not_expect() {
    let lab = Lab::new();
    let first = lab.start("", "cat");
    lab.sh("says 'already running in this worktree' wtjail -- true");
    lab.end(first);

    lab.sh(&format!(
        r#"{WORK} work done 'echo x > n'; work slow 'echo x > m'
        same "$(wtjail --new slow -- true 2>&1)" ""
        git merge -q done
        says 'already merged into main' wtjail --new done -- true
        says 'main is 1 commit ahead of origin/main' wtjail new next
        same "$(wtjail --new based --base main -- true 2>&1)" ""
        for n in $(seq 20); do git commit -q --allow-empty -m $n; done
        says 'slow is 21 commits behind main' wtjail --new slow -- true
        same "$(wtjail -q --new slow -- true 2>&1)" ""
        fails 'feat-login --branch feat/login' wtjail new feat/login
        wtjail new feat-login --branch feat/login"#
    ));
}

#[test]
fn a_grant_takes_effect_in_a_running_jail_and_ends_with_it() {
    let lab = Lab::new();
    let jail = lab.start(
        "",
        r#"exits 1 touch "$OUT/early"; exits 1 git branch -D other; touch refused; cat
        mkdir "$OUT/d"
        echo x > moved
        mv moved "$OUT/d"
        chmod 600 "$OUT/keep"
        git branch -D other
        wtjail check "$OUT/more"; wtjail --allow "$OUT" -- touch "$OUT/inner"
        exits 1 touch "$MAIN/leak""#,
    );

    lab.sh(r#"await -e refused; wtjail allow wt ../out --ref refs/heads/other"#);
    let run = lab.end(jail);
    assert_eq!(run.code, Some(0), "{}", run.stderr);
    run.hints(&lab.expand("--allow $OUT/early"));
    run.hints("--allow-ref refs/heads/other");

    lab.sh(
        r#"test -s "$OUT/d/moved" -a -e "$OUT/inner" -a ! -e "$OUT/early"
        says "allowed $OUT, refs/heads/other" wtjail log \
            --run "$(wtjail log | awk 'NR == 2 {print $1}')"
        same "$(find "$MAIN/.git/wtjail/requests-v1" -type f)" ""
        exits 1 wtjail allow wt "$OUT""#,
    );

    lab.refuses(r#"touch "$OUT/next""#, "$OUT/next");
}

#[test]
fn a_live_grant_has_the_checks_of_a_launch() {
    let lab = Lab::new().given(
        r#"mkfifo "$OUT/pipe"
        mkdir "$OUT/d" "$OUT/d/kept"
        echo "protect = ['$OUT/d/kept']" > "$LAB/p.toml""#,
    );

    let jail = lab.start(
        r#"--policy "$LAB/p.toml""#,
        r#"cat; touch "$SIB/f" "$OUT/d/f"; exec 3<> "$OUT/pipe"; exits 1 rm "$OUT/pipe"
        exits 1 touch "$OUT/d/kept/f"
        exits 1 mv "$OUT/d/kept" "$OUT/d/away"
        exits 1 rm "$SIB/.git""#,
    );

    lab.sh(r#"fails holds wtjail allow wt "$LAB"
        fails 'shared git directory' wtjail allow wt "$MAIN/.git"
        fails 'keeps its log' wtjail allow wt "$MAIN/.git/wtjail/log"
        fails 'must exist' wtjail allow wt "$OUT/no/such"
        fails 'full name' wtjail allow wt --ref main
        fails 'no worktree named' wtjail allow nobody "$OUT"
        exits 125 wtjail allow wt
        wtjail allow wt "$SIB" "$OUT/d" "$OUT/pipe""#);

    let run = lab.end(jail);
    assert_eq!(run.code, Some(0), "{}", run.stderr);

    let unbrokered = lab.start("--landlock-only", "cat");
    lab.sh(r#"fails 'cannot be widened' wtjail allow wt "$OUT""#);
    lab.end(unbrokered);
}

#[test]
fn a_saved_grant_keeps_the_configs_comments_and_layout() {
    let lab = Lab::new().given(
        r#"mkdir -p ~/.config/wtjail ~/'a$b'; ln -s "$OUT/config" ~/.config/wtjail/config.toml"#,
    );

    let cases = [
        ("", "[project.\"$MAIN\"]\nwrite = [\"~/a$$b\"]\n"),
        (
            "# mine\n[workspace] # here\ndir = '~/w'\n# last\n",
            "# mine\n[workspace] # here\ndir = '~/w'\n# last\n\n[project.\"$MAIN\"]\n\
             write = [\"~/a$$b\"]\n",
        ),
        (
            "[project.'$MAIN/']\r\nwrite = [\r\n  '~/x', # why\r\n]\r\n",
            "[project.'$MAIN/']\r\nwrite = [\r\n  '~/x', # why\r\n  \"~/a$$b\",\r\n]\r\n",
        ),
        (
            "\u{feff}project.'$MAIN'.write = ['~/x'] # why\n",
            "\u{feff}project.'$MAIN'.write = ['~/x', \"~/a$$b\"] # why\n",
        ),
    ];

    for (before, after) in cases {
        lab.write("$OUT/config", &lab.expand(before));
        lab.sh(
            "wtjail allow --save wt ~/'a$b'; wtjail allow --save wt ~/'a$b'; \
            test -L ~/.config/wtjail/config.toml",
        );
        assert_eq!(
            std::fs::read_to_string(lab.expand("$OUT/config")).unwrap(),
            lab.expand(after)
        );
        lab.works("touch ~/'a$b/f'");
    }

    lab.sh(
        r#"wtjail allow --save wt --ref 'refs/heads/o*'; wtjail -- git branch -D other
        cp "$OUT/config" "$LAB/before"
        fails holds wtjail allow --save wt "$LAB"
        cmp "$OUT/config" "$LAB/before""#,
    );
}

#[test]
fn stop_ends_the_whole_tree_and_the_report_is_written() {
    let lab = Lab::new();
    let stubborn = r#"setsid bash -c 'trap "" TERM
            echo $$ > pid
            exec sleep 600' & trap 'exit 0' TERM
        sleep 600 & wait"#;

    let jail = lab.start("", stubborn);
    lab.sh(r#"await -s pid
        wtjail stop wt
        test -s "$LAB/report.json"
        exits 1 kill -0 $(cat pid)
        exits 1 wtjail stop wt"#);

    let run = lab.end(jail);
    assert_eq!(
        (run.code, &run.report["exit"]["stopped"]),
        (Some(124), &json!(true))
    );

    lab.sh("says stopped wtjail list");
}

#[test]
fn stop_reaches_a_suspended_jail_kept_orphans_and_an_inner_jail() {
    let lab = Lab::new();
    let suspended = lab.start("", "kill -STOP $$");
    lab.sh(&format!(
        "until grep -q 'State:.T' /proc/{}/status; do sleep 0.02; done; wtjail stop wt",
        suspended.id()
    ));
    assert_eq!(lab.end(suspended).code, Some(124));

    lab.sh(
        r#"wtjail --orphans keep -- sh -c 'sleep 600 & echo $! > pid' > /dev/null 2>&1
        wtjail stop wt
        exits 1 kill -0 $(cat pid)"#,
    );

    let outer = lab.start(
        "",
        "git worktree add -q inner; \
            exits 124 wtjail --worktree inner -- sh -c 'touch up; sleep 600'",
    );

    lab.sh(
        r#"await -e inner/up; fails 'inside another' wtjail allow inner "$OUT"; wtjail stop inner"#,
    );
    assert_eq!(lab.end(outer).code, Some(0));
}

#[test]
fn no_jail_can_grant_stop_or_land() {
    let lab = Lab::new().given(&format!("{WORK} work job 'echo x > n'"));
    let sibling = lab.start(r#"--worktree "$SIB""#, "cat");
    lab.sh(r#"wtjail allow wt-other ~/elsewhere"#);

    let script = r#"for command in "allow wt $OUT" "allow --save wt $OUT" "stop wt-other" \
            "land job"; do
            fails 'inside a jail' env -i "$(command -v wtjail)" $command
        done
        exits 1 touch "$MAIN"/.git/wtjail/requests-v1/*/*/stop "$OUT/f""#;

    let before = lab.others();

    for options in ["", "--landlock-only"] {
        lab.command(&format!(r#"wtjail {options} -- bash -c "$SCRIPT""#))
            .env("SCRIPT", crate::lab::with_prelude(script))
            .output()
            .map(|done| assert!(done.status.success(), "{done:?}"))
            .unwrap();
    }

    lab.assert_unchanged(&before);
    assert_eq!(lab.end(sibling).code, Some(0));
}

#[test]
fn each_worktree_has_ten_ports_of_its_own() {
    needs!(PYTHON);
    let lab = Lab::new();
    lab.write(
        "$MAIN/.wtjail.toml",
        "[workspace]\npost_create = ['echo $WTJAIL_NAME $WTJAIL_PORT > set-up.log']",
    );

    lab.sh(r#"port() { wtjail "$@" -- sh -c 'echo $WTJAIL_PORT'; }
        first=$(port --new job)
        same "$(cat ~/.worktrees/app/job/set-up.log)" "job $first"
        same "$(port --new job)" $first
        says "\"port\": $first" wtjail list --json
        git clone -q "$ORIGIN" "$OUT/other"
        inner=$(wtjail --fail-on-violation -- sh -c 'git worktree add -q in
            cd in
            wtjail -- sh -c "echo \$WTJAIL_PORT"')
        same "$(port --worktree in)" $inner
        all=$(echo $first
            echo $inner
            port
            port --worktree "$SIB"
            cd "$OUT/other"
            port --new job)
        same "$(sed 's/.$//' <<< "$all" | sort -u | wc -l)" 5

        # Without its record, the block that the path chooses is given again only if all ten
        # ports are free.
        rm ~/.local/state/wtjail/ports.json
        usual=$(port)
        echo damaged > ~/.local/state/wtjail/ports.json
        taken=$(python3 -c 'import socket, subprocess, sys
with socket.create_server(("127.0.0.1", int(sys.argv[1]) + 7)):
    subprocess.run(["wtjail", "--", "sh", "-c", "echo $WTJAIL_PORT"], check=True)' $usual)
        test $taken != $usual
        same "$(port)" $taken
        test "$(env -u HOME wtjail -- sh -c 'echo $WTJAIL_PORT')" -ge 20000"#);
}

#[test]
fn remove_clears_what_has_landed_and_keeps_the_rest() {
    Lab::new().sh(&format!(
        r#"{WORK} for name in merged squashed dirty open; do work $name "echo x > $name"; done
        work other 'echo x > theirs'; wtjail new fresh; (cd "$SIB"; commit)
        git merge -q --no-edit merged dirty other sibling
        git merge -q --squash squashed
        git commit -qm squash
        echo x > ~/.worktrees/app/dirty/loose
        exits 1 wtjail remove --merged --delete-branch
        same "$(ls ~/.worktrees/app | xargs)" 'dirty fresh open'
        test -d "$SIB"
        same "$(git for-each-ref refs/heads --format='%(refname:short)' | xargs)" \
            'dirty fresh main open other sibling task'
        says 'nowhere else' wtjail remove --delete-branch open fresh
        same "$last $(ls ~/.worktrees/app | xargs)" '1 dirty open'
        says 'git branch open' wtjail remove --force --delete-branch open dirty
        exits 1 git rev-parse -q --verify open
        same "$(wtjail remove --merged --json)" '[]'"#
    ));
}
