//! `wtjail land`.

use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::json;

use crate::fleet::WORK;
use crate::lab::{Lab, formats, scale};
use crate::needs::needs;

/// Staged, unstaged, untracked and ignored work of the operator's, and what git says of it.
const DRAFTS: &str = "echo staged > s; git add s; echo unstaged >> s; echo draft >> b; \
    echo x > untracked; echo x > my.log";
const DRAFTS_ARE_INTACT: &str = r#"same "$(git status -s --ignored | xargs)" \
        'M b AM s ?? untracked !! my.log'
    same "$(git show :s; cat s b)" "$(printf '%s\n' staged staged unstaged two draft)""#;

fn operate(lab: &Lab, script: &str) -> String {
    lab.sh(&format!("{WORK} {script}"))
}

/// Landing `job` exits 1 with these words, and changes nothing.
#[track_caller]
fn is_refused(lab: &Lab, options: &str, words: &str) {
    let before = lab.others();
    operate(
        lab,
        &format!("says '{words}' wtjail land job {options}; same $last 1; wtjail exists job"),
    );
    lab.assert_unchanged(&before);
    lab.sh(r#"test ! -L "$MAIN/.git/index.lock"; same "$(ls -A ~/.worktrees/app)" job"#);
}

#[test]
fn it_merges_and_leaves_the_operators_work_as_it_is() {
    for lab in formats() {
        let script = format!(
            r#"work forward 'echo x > forward; git config branch.forward.description mine'
            work shapes 'rm -r src; echo file > src; ln -s b link; echo : > tool; chmod +x tool'
            work squash 'echo 1 > q; git add q; git commit -qm one; echo 2 > q'
            {DRAFTS}; untouched=$(stat -c '%i %z' b s untracked my.log)
            tip=$(git rev-parse forward); wtjail land forward; same $(git rev-parse main) $tip
            wtjail land shapes -m '-My words'
            same "$(git log -1 --format='%s %P' | wc -w) $(git log -1 --format=%s)" '4 -My words'
            wtjail land --squash squash
            same "$(git log -1 --format='%p %b' | xargs)" \
                "$(git rev-parse --short HEAD~) * one * squash"
            same "$(cat src q) $(readlink link)" $'file\n2 b'; test -x tool
            work back 'rm src tool
                mkdir -p src/deep tool
                echo x > src/deep/f
                echo x > tool/f' --base main
            wtjail land back; test -s src/deep/f
            work gone 'rm -r src' --base main; wtjail land gone; test ! -e src
            same "$(git diff-files --name-only | xargs)" 'b s'
            {DRAFTS_ARE_INTACT}
            same "$(stat -c '%i %z' b s untracked my.log)" "$untouched"
            same "$(git branch --format='%(refname:short)' | xargs)" 'main other sibling task'
            exits 1 git config branch.forward.description
            same "$(ls -A ~/.worktrees)$(find .git/wtjail/landing-v1 .git/wtjail/workspaces \
                -mindepth 1)" ""
            same $(git -C "$ORIGIN" rev-parse main) $(git rev-parse v1)
            git fsck --no-dangling"#
        );
        operate(&lab, &script);
    }
}

#[test]
fn a_file_in_the_way_is_named_and_nothing_changes() {
    let cases = [
        ("echo x > b", "echo mine >> b", "b"),
        ("rm b", "echo mine >> b", "b"),
        ("echo x > b", "rm b", "b"),
        ("echo x > b", "echo mine > b; git add b; echo two > b", "b"),
        (
            "echo x > b",
            "git update-index --assume-unchanged b; echo TWO > b",
            "b",
        ),
        (
            "echo x > b",
            "git update-index --skip-worktree b; echo TWO > b",
            "b",
        ),
        ("echo x > b", "chmod +x b", "b"),
        ("echo x > n", "echo mine > n", "n"),
        (
            "echo x > n.log; git add -f n.log",
            "echo mine > n.log",
            "n.log",
        ),
        ("mkdir d; echo x > d/f", r#"ln -s "$OUT" d"#, "d"),
        (
            "mkdir d; echo x > d/f",
            "echo mine > d; git add d; rm d",
            "d",
        ),
        (
            "rm -r src; echo x > src",
            "echo mine > src/my.log",
            "src/my.log",
        ),
    ];
    for (work, operator, file) in cases {
        let lab = Lab::new();
        operate(&lab, &format!("work job '{work}'; {operator}"));
        is_refused(
            &lab,
            "",
            &lab.expand(&format!("uncommitted work in $MAIN: {file}")),
        );
    }
}

#[test]
fn what_is_not_ready_is_refused_with_what_to_do_next() {
    let lab = Lab::new();
    operate(&lab, "wtjail new job");
    is_refused(&lab, "", "no commit that main lacks");

    operate(
        &lab,
        "work job 'echo theirs > b'; echo x > ~/.worktrees/app/job/loose",
    );

    is_refused(&lab, "", "commit or discard it");
    lab.sh("rm ~/.worktrees/app/job/loose");
    let running = lab.start("--new job", "cat");
    is_refused(&lab, "", "wtjail stop job");
    lab.end(running);
    is_refused(&lab, "--check false", "the check `false` failed");
    operate(&lab, "echo mine > b; git commit -qam mine");
    is_refused(&lab, "", "git merge main");
    let answer = lab.sh_json("exits 1 wtjail land job --json");
    assert_eq!(
        answer,
        json!({
            "landed": false,
            "commit": null,
            "code": "conflict",
            "check_run": null,
            "reason": "it conflicts with main in b",
            "conflicts": ["b"],
        })
    );

    operate(
        &lab,
        "wtjail --new job -- git merge -q -X ours main; \
         git merge -q --no-commit --no-ff $(git commit-tree -m x -p v1 'v1^{tree}')",
    );

    is_refused(&lab, "", "under way");

    operate(
        &lab,
        "git merge --abort; git commit -q --allow-empty -m more; git config merge.ff only",
    );

    is_refused(&lab, "", "--squash");

    operate(
        &lab,
        "fails blank wtjail land job --check ''; exits 125 wtjail land nobody; \
         wtjail land job --squash",
    );
}

#[test]
fn the_check_is_jailed_and_sees_the_merged_tree_with_its_set_up() {
    let lab = Lab::new();
    lab.write(
        "$MAIN/.wtjail.toml",
        "[workspace]\ncopy = ['my.log']\npost_create = ['echo $WTJAIL_PORT > port.log']",
    );

    operate(
        &lab,
        "echo x > my.log; work job 'echo x > theirs'; commit mine",
    );

    is_refused(&lab, r#"--check 'touch "$MAIN/leak"'"#, "may not write");

    // The first check stands for a long one, during which the operator commits.
    operate(
        &lab,
        r#"mkfifo "$OUT/go"
        wtjail land job --check 'test -s theirs -a -s mine -a -s my.log -a -s port.log &&
            ls && { test -e later || cat "$OUT/go"; }' 2> "$LAB/said" &
        exec 8> "$OUT/go"; commit later; exec 8>&-; wait $!
        same "$(grep -c '^theirs' "$LAB/said") $(grep -c '^later' "$LAB/said")" '2 1'
        test -s theirs -a -s later; same "$(git worktree list | wc -l)" 3"#,
    );
}

#[test]
fn it_lands_on_the_branch_that_the_work_was_made_from_wherever_that_is() {
    let lab = Lab::new();
    operate(
        &lab,
        r#"git remote remove origin
        work first 'echo x > first'
        work stacked 'echo x > stacked' --base sibling
        work own 'echo x > own' --branch other
        git switch -qc elsewhere; wtjail snapshot > "$LAB/before"
        wtjail land first; git cat-file -e main:first
        wtjail land stacked; test -s "$SIB/stacked"; same "$(git -C "$SIB" status -s)" ""
        says 'nothing shows that wtjail made it' wtjail land own; git cat-file -e other:own
        wtjail drift "$LAB/before"
        git switch -q main
        (cd "$WT"; commit)
        wtjail land wt
        test -s work -a -d "$WT"
        git rev-parse task
        work kept 'echo x > kept'; wtjail land kept --keep --squash; wtjail exists kept
        now=$(git rev-parse main)
        wtjail land kept
        same $(git rev-parse main) $now
        exits 1 wtjail exists kept"#,
    );

    lab.sh(&format!(
        r#"{WORK} cd "$ORIGIN"; work a 'echo x > a'; work b 'echo x > c'; wtjail land a
        git worktree add -q "$OUT/main" main; wtjail land b --check 'test -s a'
        test -s "$OUT/main/c"; same "$(git -C "$OUT/main" status -s)" """#
    ));
}

#[test]
fn a_sparse_checkout_and_a_submodule_stay_as_they_are() {
    operate(
        &Lab::new(),
        r#"git submodule add -q "$ORIGIN" lib
        git commit -qm lib
        git sparse-checkout set --sparse-index none
        work job 'git sparse-checkout disable
            echo x > src/a
            echo x > b
            git rm -q --cached lib
            rm -r lib' --base main
        wtjail land job
        test ! -e src -a -s lib/b; same "$(cat b) $(git status -s)" 'x ?? lib/'"#,
    );
}

#[test]
fn nothing_that_the_worker_planted_is_run() {
    let lab = Lab::new();
    operate(
        &lab,
        r#"mkdir hooks
        printf '#!/bin/sh\nexec tr a-z A-Z\n' > a-filter
        chmod +x a-filter
        echo 'z* filter=own' > .gitattributes
        git config filter.own.smudge ./a-filter
        git config filter.own.clean './a-filter | tr A-Z a-z'
        git config core.hooksPath hooks; git config extensions.worktreeConfig true; commit
        printf '#!/bin/sh\ntouch "$OUT/ran"; exec cat\n' > "$LAB/planted"; chmod +x "$LAB/planted"
        work job 'mkdir hooks; cp "$LAB/planted" a-filter; echo quiet > z
            for hook in post-merge post-checkout post-commit pre-merge-commit \
                reference-transaction post-index-change; do
                echo "touch $OUT/ran || :" > hooks/$hook; chmod +x hooks/$hook
            done
            git config --worktree gpg.program "$LAB/planted"
            git config --worktree commit.cleanup strip' --base main
        commit mine
        wtjail land job --check true
        test ! -e "$OUT/ran"; same "$(cat z)" QUIET; cmp a-filter "$LAB/planted""#,
    );
}

#[test]
fn commits_are_signed_if_git_says_so() {
    needs!(Program("ssh-keygen"));
    let lab = Lab::new();
    operate(
        &lab,
        r#"work job 'echo x > n'
        commit
        git config commit.gpgSign true
        git config gpg.format ssh
        git config user.signingKey ~/key
        before=$(git rev-parse main)
        fails 'cannot commit' wtjail land job
        same $(git rev-parse main) $before
        ssh-keygen -q -t ed25519 -N '' -f ~/key
        wtjail land job
        says 'SSH SIGNATURE' git cat-file commit main"#,
    );
}

#[test]
fn a_kill_at_any_moment_leaves_it_landed_or_not() {
    let lab = Lab::new();
    let mut random = fastrand::Rng::with_seed(14);

    // A long run would set off git's gc, which takes the lab's fixed dates for old and drops the
    // branch's log.
    operate(
        &lab,
        &format!("git config gc.auto 0; git config maintenance.auto false; {DRAFTS}"),
    );

    let mut longest = Duration::from_secs(60);

    for round in 0..=scale("WTJAIL_KILLS", 12) {
        let options = ["", "--squash", "--check true"][round as usize % 3];
        let work = format!(
            "rm -rf d*; mkdir d{round}; for n in $(seq 30); do echo {round} > d{round}/$n; done; \
             echo {round} > src/a"
        );
        let old = operate(
            &lab,
            &format!(
                "work job '{work}' --base main; git commit -q --allow-empty --only -m mine; \
                 git rev-parse main"
            ),
        );
        let mut command = lab.command(&format!(r#"cd "$MAIN"; exec wtjail land job {options}"#));
        command.process_group(0).stderr(Stdio::null());
        let mut victim = command.spawn().unwrap();
        let started = Instant::now();

        // The first round is not killed, and shows how long one takes.
        if round == 0 {
            assert!(victim.wait().unwrap().success());
            longest = started.elapsed();
            continue;
        }
        std::thread::sleep(
            longest.mul_f64(random.f64() * if options.contains("check") { 3.0 } else { 1.1 }),
        );
        let pid = Pid::from_raw(victim.id() as i32);
        if random.bool() {
            kill(pid, Signal::SIGKILL)
        } else {
            killpg(pid, Signal::SIGKILL)
        }
        .unwrap();
        victim.wait().unwrap();
        let again = format!(
            r#"echo round {round}
            wtjail land job {options} || {{
                exits 1 wtjail exists job
                exits 1 git rev-parse -q --verify job
            }}
            same $(git rev-parse main~) {old}
            same "$(cat src/a d*/* | uniq -c | xargs)" '31 {round}'
            {DRAFTS_ARE_INTACT}
            exits 1 git rev-parse -q --verify job
            same "$(git worktree list | wc -l) $(find .git -name '*.lock')$(find ~/.worktrees \
                -mindepth 2)" '3 '"#
        );
        operate(&lab, &again);
    }

    lab.sh("git fsck --no-dangling");
}

#[test]
fn a_landing_that_is_killed_at_each_of_its_gits_is_finished_by_the_next() {
    let lab = Lab::new();
    let shim = r#"mkdir "$LAB/shim"; printf '#!/bin/sh\n%s "$@"; status=$?\necho >> "$LAB/count"
        [ $(wc -l < "$LAB/count") != $AT ] || kill -9 $PPID\nexit $status\n' "$(command -v git)" \
            > "$LAB/shim/git"
            chmod +x "$LAB/shim/git""#;

    operate(&lab, &format!("{DRAFTS}; {shim}"));

    let rounds = format!(
        r#"for at in $(seq 100); do
            work job "echo $at > src/a; echo x > f$at" --base main
            git commit -q --allow-empty --only -m mine
            old=$(git rev-parse main)
            : > "$LAB/count"
            if AT=$at PATH=$LAB/shim:$PATH wtjail land job --squash; then break; fi
            wtjail land job --squash
            same "$(git rev-parse main~) $(cat src/a f$at | xargs)" "$old $at x"
            {DRAFTS_ARE_INTACT}
            exits 1 git rev-parse -q --verify job
        done
        test $at -gt 10 -a $at -lt 100"#
    );

    operate(&lab, &rounds);
}

#[test]
fn a_whole_day() {
    let day = format!(
        r#"{DRAFTS}; mkdir "$OUT/data"; mkfifo "$OUT/go"; exec 8<> "$OUT/go"
        worker() {{
            wtjail -q --new $1 --no-fetch --report "$LAB/$1.json" -- \
                sh -ec "$2; git add -A; git commit -qm $1" 8>&- &
            pids+=($!)
        }}
        for n in 1 2 3 4; do worker w$n "echo $n > f$n; read -r _ < $OUT/go"; done
        worker needy 'touch "$OUT/data/early" || :
            until wtjail check "$OUT/data/set"; do sleep 0.05; done
            echo x | tee "$OUT/data/set" > f5'
        worker left 'echo left > src/a'
        worker right 'echo right > src/a'
        wtjail -q --new stuck --no-fetch -- sh -c 'echo half > draft; sleep 600' 8>&- &
        stuck=$!
        await -s ~/.worktrees/app/stuck/draft
        until wtjail list | grep -E '^needy +needy +running +[0-9a-z]+ +- +1 '; do sleep 0.05; done
        wtjail allow needy "$OUT/data"
        wtjail stop stuck; exits 124 wait $stuck
        printf '\n\n\n\n' >&8
        for pid in "${{pids[@]}}"; do wait $pid; done

        # The operator goes on committing while six land at once. Git may find its index locked,
        # as with any two gits.
        pids=()
        for name in w1 w2 w3 w4 needy left; do
            wtjail land $name --check 'test -s b' & pids+=($!)
        done
        for n in 1 2 3 4 5; do
            echo $n > mine$n
            until git add mine$n && git commit -qm "mine $n" mine$n; do sleep 0.05; done
            sleep 0.2
        done
        for pid in "${{pids[@]}}"; do wait $pid; done

        says conflicts wtjail list
        says 'conflicts with main in src/a' wtjail land right; same $last 1
        wtjail --new right -- sh -c 'git merge main || {{
                echo both > src/a
                git commit -qam both
            }}'
        wtjail land right

        same "$(cat f[1-5] mine[1-5] src/a | xargs)" '1 2 3 4 x 1 2 3 4 5 both'
        same "$(git ls-tree --name-only main | grep -c '^f\|^mine')" 10
        {DRAFTS_ARE_INTACT}
        same "$(ls -A ~/.worktrees/app) $(cat ~/.worktrees/app/stuck/draft)" 'stuck half'
        same "$(git branch --format='%(refname:short)' | xargs)" 'main other sibling stuck task'
        git fsck --no-dangling"#
    );
    operate(&Lab::new(), &day);
}
