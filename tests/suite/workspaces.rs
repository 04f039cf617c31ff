//! Creating, finding, restoring and removing workspaces.

use serde_json::json;

use crate::git_works::UPSTREAM_MOVES;
use crate::lab::{Lab, formats};
use crate::needs::needs;
use crate::process::Terminal;

const NOTHING_LEFT: &str = r#"same "$(find ~ -path "$HOME/.worktrees/*/*")" ""
    same "$(ls "$MAIN/.git/worktrees" | xargs)" "wt wt-other""#;

fn with_settings(settings: &str) -> Lab {
    let lab = Lab::new();
    lab.write("$MAIN/.wtjail.toml", &format!("[workspace]\n{settings}"));
    lab
}

#[test]
fn the_life_cycle_keeps_the_branch() {
    for lab in formats() {
        lab.sh(r#"path=$(wtjail new job --branch fix/job)
            same "$path" ~/.worktrees/app/job
            same "$(wtjail path job)" "$path"
            wtjail exists job
            fails 'already exists' wtjail new job
            same "$(wtjail --new job -- \
                sh -c 'git commit -q --allow-empty -m work; pwd')" "$path""#);
        let listed = &lab.sh_json("wtjail --new job -- wtjail list --json")[0];
        assert_eq!(
            (&listed["name"], &listed["branch"]),
            (&json!("job"), &json!("fix/job"))
        );
        assert_eq!(
            (&listed["running"], &listed["changes"]["commits"]),
            (&json!(true), &json!(1))
        );
        lab.sh(r#"path=~/.worktrees/app/job
            wtjail list | grep -E '^job +fix/job +idle +[0-9]+s +exit 0 +- +1 +- +-$'
            wtjail remove job
            exits 1 wtjail exists job
            exits 1 wtjail path job
            exits 1 wtjail remove job
            same "$(wtjail restore job)" "$path"
            same "$(git -C "$path" log -1 --format=%s)" work
            wtjail remove job"#);
        lab.sh(NOTHING_LEFT);
    }
}

#[test]
fn it_starts_from_fetched_origin_or_from_a_base() {
    Lab::new()
        .given(UPSTREAM_MOVES)
        .sh(r#"test ! -e "$(wtjail new stale --no-fetch)/up1"
        test -e "$(wtjail new fresh)/up1"
        exits 1 git config branch.fresh.merge
        commit
        test -e "$(wtjail new based --base task)/work"
        same $(git -C "$(wtjail new other)" branch --show-current) other
        rm -rf "$ORIGIN"
        says 'cannot fetch' wtjail new offline
        git remote rename origin upstream
        says 'no remote named origin' wtjail new forked
        git remote remove upstream
        same "$(wtjail new alone 2>&1)" ~/.worktrees/app/alone"#);
}

#[test]
fn a_fetch_asks_nothing_and_a_slow_one_is_left() {
    let lab = Lab::new().given(
        r#"git remote set-url origin ssh://host/repo
        git config core.sshCommand 'read password < /dev/tty #'"#,
    );

    let mut terminal = Terminal::open(&lab);
    terminal.press("wtjail new asked\n", ".worktrees/app/asked");

    terminal.press(
        "git config core.sshCommand 'sleep 1000 #'; wtjail new slow\n",
        "fetching origin (",
    );
    assert!(
        terminal
            .press("", ".worktrees/app/slow")
            .contains("took more than")
    );
}

#[test]
fn a_failure_leaves_nothing_behind() {
    let lab = Lab::new();
    lab.sh(r#"for name in ../x a/b '' 'a b' a.b; do
            fails name wtjail new "$name"
        done
        fails already wtjail new sibling
        fails 'no commit' wtjail new job --base nowhere
        fails 'not a valid name' wtjail new job --branch 'a..b'"#);

    for (settings, cause) in [
        (r#"post_create = ['touch "$MAIN/leak"']"#, "post_create"),
        ("symlinks = ['../../out']", "not a path inside"),
        ("copy = ['/etc']", "not a path inside"),
        ("symlinks = ['escape/keep']", "leads out"),
        ("dir = ' '", "blank"),
        ("project = 'a/b'", "workspace.project"),
    ] {
        lab.write("$MAIN/.wtjail.toml", &format!("[workspace]\n{settings}"));
        lab.sh(&format!(
            r#"ln -sfn "$OUT" escape
            commit
            fails '{cause}' wtjail new job --base task
            test ! -e "$MAIN/leak"
            same "$(git branch -l job)" """#
        ));
        lab.sh(NOTHING_LEFT);
    }
}

#[test]
fn projects_of_one_name_do_not_collide() {
    Lab::new().sh(r#"first=$(wtjail new job)
        git clone -q "$ORIGIN" "$OUT/app"
        cd "$OUT/app"
        exits 1 wtjail exists job
        exits 1 wtjail remove --force job
        second=$(wtjail new job)
        test "$first" != "$second" -a -e "$first/b"
        (cd "$MAIN"; wtjail remove job)
        same "$(wtjail path job)" "$second""#);
}

#[test]
fn a_relative_dir_starts_from_the_meta_root() {
    with_settings("dir = '../trees'\nproject = 'p'").sh(r#"cd src
        says "from the main checkout $MAIN: $LAB/trees" wtjail new job
        test -e "$LAB/trees/p/job/b""#);
}

#[test]
fn shared_and_copied_paths_are_not_the_workers_changes() {
    let lab = with_settings(
        "symlinks = ['modules', 'src/.env', 'absent']\ncopy = ['cache']\n\
         post_create = ['echo one', 'cat cache/f > made.log']",
    );

    lab.sh(r#"echo modules/ >> "$MAIN/.git/info/exclude"
        cd "$MAIN"
        mkdir modules cache
        echo x | tee modules/f cache/f src/.env
        path=$(wtjail new job 2> "$LAB/said")
        grep -q absent "$LAB/said"
        grep -qx one "$LAB/said"
        test -s "$path/made.log"
        says cache git status -s
        says '`copy`' wtjail --new job -- touch modules/new
        test ! -e modules/new
        wtjail --new job --fail-on-violation --fail-on-drift -- sh -ec 'echo y > cache/f
            git add -A
            said=$(git status -s)
            test -z "$said"'"#);

    assert_eq!(
        lab.sh_json(r#"cd "$MAIN"; wtjail changes job --json"#)["files"],
        json!([])
    );

    lab.sh(r#"cd "$MAIN"
        wtjail remove job
        same "$(cat modules/f cache/f | xargs)" "x x"
        exits 1 grep -qi include .git/config"#);
}

#[test]
fn checkout_hooks_run_jailed() {
    Lab::new().sh(r#"hook=$MAIN/.git/hooks/post-checkout
        printf '#!/bin/sh\necho $3 > ran.log; touch "$OUT/leak"; echo noise\n' > "$hook"
        chmod +x "$hook"
        same "$(cat "$(wtjail new job)/ran.log")" 1
        test ! -e "$OUT/leak""#);
}

#[test]
fn hooks_from_gits_config_run_jailed_or_not_at_all() {
    needs!(Git(54));
    Lab::new().given(UPSTREAM_MOVES).sh(
        r#"for event in reference-transaction post-index-change post-checkout; do
            git config "hook.a=$event.event" $event
            git config "hook.a=$event.command" 'touch "$OUT/leak"; true'
        done
        git config --file ~/hooks hook.ready.event post-checkout
        git config --file ~/hooks hook.ready.command 'touch ran.log #'
        git config --file ~/hooks hook.late.event post-index-change
        git config --file ~/hooks hook.late.command 'touch "$OUT/leak"; true'
        git config --global includeIf.onbranch:job.path hooks
        test -e "$(wtjail new job)/ran.log"
        wtjail remove job
        test ! -e "$OUT/leak""#,
    );
}

#[test]
fn a_wait_for_another_wtjail_says_what_it_is_for() {
    let settings = r#"post_create = [
        'touch began.log; until test -e "$LAB/go"; do sleep 0.05; done',
    ]"#;

    with_settings(settings).sh(
        r#"wtjail new job --no-fetch &
        await -e ~/.worktrees/app/job/began.log
        wtjail remove job 2> "$LAB/said" &
        await -s "$LAB/said"
        touch "$LAB/go"
        wait $!
        grep 'waiting up to 3600 s for another wtjail that is making or removing job' "$LAB/said""#,
    );
}

#[test]
fn remove_loses_no_work_unless_forced() {
    let lab = Lab::new();

    for (work, cause) in [
        ("touch new", "uncommitted"),
        ("git switch -q --detach; commit", "no branch or tag"),
        ("rm .git", "damaged"),
    ] {
        lab.sh(&format!(
            r#"path=$(wtjail new job)
            (cd "$path"; ln -s "$OUT" link.log; {work})
            says '{cause}' wtjail remove job
            same $last 1
            test -e "$path/b"
            wtjail remove --force job
            test -e "$OUT/keep"
            {NOTHING_LEFT}"#
        ));
    }

    let jail = lab.start("--new job", "cat");
    lab.sh("says 'jail is running' wtjail remove job; same $last 1; wtjail exists job");
    lab.end(jail);

    lab.sh(&format!(
        r#"path=$(wtjail path job)
        rm -r "$path"
        ln -s "$OUT" "$path"
        wtjail remove --force job
        test -e "$OUT/keep"
        {NOTHING_LEFT}"#
    ));
}

#[test]
fn restore_mends_any_damage_and_keeps_files() {
    let lab = with_settings("post_create = ['touch ready.log']");

    for damage in [
        "rm .git",
        "echo junk > .git",
        r#"rm -r "$MAIN/.git/worktrees/job""#,
        r#"rm "$MAIN/.git/worktrees/job/HEAD""#,
    ] {
        lab.sh(&format!(
            r#"cd "$(wtjail new job)"
            commit
            echo wip > b
            rm ready.log
            {damage}
            cd "$MAIN"
            exits 1 wtjail exists job
            cd "$(wtjail restore job)"
            test -e ready.log
            same "$(git status -s)" " M b"
            cd "$MAIN"
            wtjail remove --force job"#
        ));
    }

    lab.sh(r#"rm -r "$(wtjail new job)"
        fails 'wtjail restore job' wtjail new job
        test -e "$(wtjail restore job)/work"
        test -e "$(wtjail restore never-made)/b""#);
}

#[test]
fn changes_stay_right_after_the_base_moves_on() {
    let lab = Lab::new();
    let changes = |dir: &str, name: &str| {
        let said = lab.sh_json(&format!(
            "cd ~/.worktrees/app/{dir}; wtjail changes {name} --json"
        ));
        json!([said["commits"], said["files"]])
    };

    lab.sh(r#"cd "$(wtjail new job)"
        commit done
        echo x > pending
        git mv b moved
        (cd "$MAIN"; commit later)"#);
    assert_eq!(
        changes("job", "job"),
        json!([1, ["b", "done", "moved", "pending"]])
    );

    lab.sh("cd ~/.worktrees/app/job; git reset -q --hard; rm pending; git rebase -q main");
    assert_eq!(changes("job", ""), json!([1, ["done"]]));

    lab.sh(r#"cd "$(wtjail new stacked --base job)"; commit top; (cd ../job; commit more)"#);
    assert_eq!(changes("stacked", "stacked"), json!([1, ["top"]]));

    lab.sh("cd ~/.worktrees/app/stacked; git merge -q job");
    assert_eq!(changes("stacked", "stacked"), json!([2, ["top"]]));
}

#[test]
fn overlapping_touches_are_refused_while_a_jail_runs() {
    let lab = Lab::new();
    let mut first = lab.start("--touches 'src/**/*.rs'", "cat");
    lab.sh(r#"cd "$SIB"
        fails "$WT" wtjail --touches 'src/new/*' -- touch ran
        test ! -e ran
        wtjail --touches 'src/*.md' -- true"#);

    first.kill().unwrap();
    first.wait().unwrap();
    let run = lab.jail("--touches src", "touch src/new stray");
    assert_eq!(run.report["changes"]["outside_touches"], json!(["stray"]));

    lab.sh(r#"touch "$WT/won" "$SIB/won"
        for round in $(seq 10); do
            for tree in "$WT" "$SIB"; do
                wtjail --worktree "$tree" --touches b -- sh -c 'echo >> won
                    until test -e "$LAB/lost"; do
                        sleep 0.01
                    done' 2> /dev/null || touch "$LAB/lost" &
            done
            wait
            rm "$LAB/lost"
            same $(cat "$WT/won" "$SIB/won" | wc -l) $round
        done"#);
}

#[test]
fn sixteen_workers_fan_out_and_merge() {
    let lab = Lab::new();
    lab.write(
        "$LAB/worker",
        r#"echo $1 > file$1
        git add -A
        git commit -qm $1
        case $1 in ?5|?0) echo x > "$MAIN/b";; 13) kill -9 $$;; esac"#,
    );

    let before = lab.others();
    lab.sh(r#"cd "$MAIN"
        seq -w 16 | xargs -P 16 -I{} \
            sh -c 'wtjail -q --new w{} --report "$LAB/{}.json" -- sh "$LAB/worker" {} || true'"#);

    lab.assert_unchanged(&before);
    let mut clean = Vec::new();

    for worker in 1..=16 {
        let report = lab.json(&format!("$LAB/{worker:02}.json"));
        assert_eq!(
            report["violations"].as_array().unwrap().len(),
            usize::from(worker % 5 == 0)
        );
        assert_eq!(
            (
                report["exit"]["signal"] == 9,
                &report["meta_root_state_drift"]
            ),
            (worker == 13, &false.into())
        );
        assert_eq!(
            report["changes"]["files"],
            json!([format!("file{worker:02}")])
        );
        if report["exit"]["code"] == 0 {
            clean.push(report["changes"]["branch"].as_str().unwrap().to_owned());
        }
    }

    lab.sh(&format!(
        r#"git -C "$MAIN" merge -q --no-edit {}"#,
        clean.join(" ")
    ));

    lab.sh(r#"cd "$MAIN"
        same $(ls file* | wc -l) 12
        seq -w 16 | xargs -P 16 -I{} wtjail remove w{}
        same "$(find .git/wtjail -type f ! -path '*/wtjail/log/*' ! -name gitconfig ! \
            -name began ! -name ledger-remote)" """#);

    lab.sh(NOTHING_LEFT);
}

#[test]
fn the_manuals_orchestrator_runs() {
    let page = include_str!("../../docs/guide.md");
    let script = page
        .split("```sh\n")
        .find(|block| block.starts_with("#!/bin/sh"))
        .unwrap()
        .split("```")
        .next()
        .unwrap();

    let lab = Lab::new();
    lab.write("$LAB/orchestrate", script);

    lab.write(
        "$LAB/bin/agent",
        "#!/bin/sh\necho done > $1; git add -A; git commit -qm $1; \
         test $1 != strays || touch \"$MAIN/leak\"; true",
    );

    lab.sh(r#"chmod +x "$LAB/bin/agent"
        cd "$MAIN"
        AGENT=agent CHECK='test ! -e strays' sh "$LAB/orchestrate" one two strays
        test -e one -a -e two -a ! -e strays -a ! -e leak
        exits 1 wtjail exists one
        wtjail exists strays"#);
}
