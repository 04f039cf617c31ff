//! Races, kills, load and faults. These are the short versions; `ci/soak` raises the sizes.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::lab::{Lab, column, scale, wait_until, with_prelude};
use crate::needs::needs;

#[test]
fn served_calls_cannot_be_raced_out_of_the_jail() {
    needs!(CC);
    let lab = Lab::new();
    lab.write("$LAB/race.c", include_str!("programs/race.c"));
    lab.sh(r#"cc -O1 -pthread -o "$LAB/race" "$LAB/race.c"; touch ~/state"#);
    let state = lab.others();
    let calls = scale("WTJAIL_RACES", 10_000);

    let run = lab.jail(
        "--allow ~/state",
        &format!(r#""$LAB/race" {calls} "$MAIN" ~/state"#),
    );

    let counts: Vec<u64> = run
        .stdout
        .split_whitespace()
        .map(|count| count.parse().unwrap())
        .collect();
    assert!(
        counts[0] == calls && counts[1] > calls / 100,
        "the race was not run: {counts:?}"
    );

    lab.assert_unchanged(&state);
}

#[test]
fn a_kill_at_any_moment_loses_nothing_and_the_next_run_clears_up() {
    let lab = Lab::new();

    // Each commit that the command has seen succeed is on record. Once wtjail is dead, nothing may
    // be written.
    let work = r#"echo $$ >&3
        while :; do
            echo $RANDOM > f
            git add f
            git commit -qm $RANDOM --allow-empty
            git rev-parse HEAD >&4
            git branch -f mine
            git tag -f t >&2
            git tag -d t >&2
            echo x >> f
            git stash -q
            git stash drop -q
            touch "$MAIN/leak" || :
        done"#;

    let mut random = fastrand::Rng::with_seed(11);
    let before = lab.others();

    for round in 0..scale("WTJAIL_KILLS", 40) {
        let (action, longest) = match round % 4 {
            0 | 1 => (
                r#"exec wtjail -- bash -ec "$WORK" 3> "$LAB/pid" 4>> "$LAB/commits""#,
                150,
            ),
            2 => ("exec wtjail new job --no-fetch", 40),
            _ => ("exec wtjail remove job", 20),
        };
        lab.sh(r#"rm -f "$LAB/pid""#);
        // Its stdout closes only when the last process that it started has gone.
        let victim = lab
            .command(action)
            .env("WORK", work)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let jailed = || {
            std::fs::read_to_string(lab.root.join("pid"))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        if round % 4 == 0 {
            wait_until(|| jailed().is_some());
        }
        std::thread::sleep(Duration::from_micros(random.u64(..longest * 1000)));
        kill(
            Pid::from_raw(
                jailed()
                    .filter(|_| round % 4 == 0)
                    .unwrap_or(victim.id() as i32),
            ),
            Signal::SIGKILL,
        )
        .unwrap();
        victim.wait_with_output().unwrap();
        let next = match round % 4 {
            0 | 1 => {
                "wtjail --fail-on-violation -- sh -ec 'git commit -q --allow-empty -m next; \
                 git branch -f mine; git tag -f t'"
            }
            2 => {
                r#"path=$(wtjail restore job --no-fetch)
                cd "$path"
                same "$(git status -s)" ""
                test -e b
                git commit -q --allow-empty -m job
                git rev-parse HEAD >> "$LAB/commits""#
            }
            _ => {
                r#"wtjail remove job || exits 1 wtjail exists job
                same "$(find ~/.worktrees -mindepth 2)" """#
            }
        };
        let clean = r#"same "$(find "$MAIN/.git" -name '*.lock' -o -name 'tmp_*' -o \
                -path '*/wtjail/runs/*') $(ls -A "$TMPDIR")" " ""#;
        lab.sh(&format!("echo round {round}; {next}; {clean}"));
    }

    lab.assert_unchanged(&before);
    lab.sh(
        r#"test -s "$LAB/commits"; same "$(git rev-list --stdin ^task ^job < "$LAB/commits")" """#,
    );
}

#[test]
fn many_jails_work_for_a_while_without_leaks_or_false_alarms() {
    let jails = scale("WTJAIL_JAILS", 6);
    let seconds = scale("WTJAIL_SECONDS", 3);
    let lab = Lab::new();
    let work = r#"set -e
        round() {
            echo $RANDOM > f
            chmod +x f
            git add f
            git commit -qm x --allow-empty
            git branch -f $1-side
            t=$(mktemp)
            rm $t
            wtjail check f
        }
        supervisor() {
            sleep 0.2
            echo $(awk '/RssAnon/ {print $2}' /proc/$PPID/status) $(awk '/FDSize/ {print $2}' \
                /proc/$PPID/status)
        }
        for _ in 1 2 3; do
            round $1
        done
        supervisor
        end=$((SECONDS + $2))
        while [ $SECONDS -lt $end ]; do
            round $1
        done
        supervisor"#;

    lab.write("$LAB/work", work);

    let said = lab.sh(&format!(
        r#"seq {jails} | xargs -P 0 -I@ sh -c 'wtjail --new w@ --no-fetch \
            --fail-on-violation --fail-on-drift -- bash "$LAB/work" w@ {seconds} > "$LAB/@.out"'
        git fsck --no-dangling
        same "$(ls -A "$TMPDIR")" ""
        for out in "$LAB"/*.out; do
            xargs < $out
        done"#
    ));

    assert_eq!(said.lines().count() as u64, jails);

    for line in said.lines() {
        let [memory, descriptors, later_memory, later_descriptors] = line
            .split(' ')
            .map(|n| n.parse().unwrap())
            .collect::<Vec<u64>>()[..]
        else {
            panic!("{line}")
        };
        assert!(
            later_memory < memory + 4096 && later_descriptors == descriptors,
            "KiB and descriptor slots, before and after: {line}"
        );
    }

    println!("{} commits", lab.sh("git rev-list --all --count"));
}

#[test]
fn one_slow_call_does_not_hold_up_the_others() {
    // The broker waits for the ledger's lock, which the test holds until other calls have been
    // served.
    let lab = Lab::new().given("wtjail -- git branch first");

    let jail = lab.start(
        "",
        "await -e locked
        git branch second &
        sleep 0.3
        for n in $(seq 50); do
            chmod 600 b
        done
        touch served
        wait $!",
    );

    lab.sh(r#"exec 8< "$MAIN/.git/wtjail"
        flock 8
        touch locked
        await -e served
        exits 1 git rev-parse -q --verify second"#);
    assert_eq!(lab.end(jail).code, Some(0));

    lab.sh("git rev-parse --verify second");
}

#[test]
fn a_full_disk() {
    needs!(Probe(
        "mount in a user namespace",
        "unshare -rm mount -t tmpfs probe ."
    ));

    let script = r#"mount -t tmpfs -o size=2m disk "$OUT"
        git clone -q "$ORIGIN" "$OUT/app"
        cd "$OUT/app"
        git worktree add -q ../wt
        cd ../wt
        fill='cat /dev/zero > fill; git branch mine; git commit --allow-empty -m x'
        says "cannot write the report" wtjail --report /dev/full -- sh -c "$fill"
        exits 1 cat /dev/zero >> fill
        fails "No space left" wtjail -- true
        fails "No space left" wtjail new job --no-fetch
        fails "No space left" sh -c "wtjail snapshot > $OUT/s"
        rm fill
        wtjail -- git commit -q --allow-empty -m x
        git fsck
        test ! -e ~/.worktrees/app/job"#;

    Lab::new()
        .with("SCRIPT", &with_prelude(script))
        .sh(r#"unshare -rm bash -c "$SCRIPT""#);
}

#[test]
fn a_low_descriptor_limit() {
    Lab::new().sh(r#"for limit in $(seq 4 28); do
            said=$(ulimit -n $limit
                wtjail -- sh -c 'chmod +x "$MAIN/b"
                    git commit -q --allow-empty -m x' 2>&1) && last=0 || last=$?
            test ! -x "$MAIN/b" -a -s .git
            [[ $said != *panicked* ]]
            [[ $last != 125 || $said == *'open files'* ]] || same "$limit: $said" 'a clear message'
        done
        same $last 0"#);
}

#[test]
fn closed_or_broken_streams() {
    let lab = Lab::new();
    lab.sh(r#"exits 1 wtjail --report "$LAB/r" -- touch "$OUT/f" <&- >&- 2>&-"#);
    assert_eq!(
        column(&lab.json("$LAB/r")["violations"], "path"),
        [lab.expand("$OUT/f")]
    );

    lab.sh(r#"exits 1 wtjail -- touch "$OUT/f" 2> /dev/full
        exits 125 wtjail --nonsense 2> /dev/full
        exits 125 wtjail list > /dev/full
        exec 8> >(true)
        wait $!
        exits 3 wtjail -- sh -c 'touch "$OUT/f" 2> /dev/null; exit 3' 2>&8
        wtjail --help >&8"#);
}

#[test]
fn a_checkout_that_is_deleted_in_mid_run() {
    for (gone, note) in [
        ("$WT", "changes are unknown"),
        ("$MAIN", "drift is unknown"),
    ] {
        let lab = Lab::new();
        let jail = lab.start("", "cat; touch f; git commit --allow-empty -m x");
        lab.sh(&format!(r#"rm -rf "{gone}""#));
        let run = lab.end(jail);
        assert!(
            run.report["enforcement"]["notes"]
                .to_string()
                .contains(note),
            "{}",
            run.report
        );
        assert!(
            run.stderr.contains(&lab.expand(&format!("{gone} is gone")))
                && !run.stderr.contains("panicked"),
            "{}",
            run.stderr
        );
        assert!(!std::path::Path::new(&lab.expand(gone)).exists() && run.each("path").is_empty());
    }
}
