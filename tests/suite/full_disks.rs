//! `stop`, the log and `land` on a disk that is full, and pruning where files share their blocks.

use crate::disks::Disk;
use crate::lab::Lab;

/// `fill` takes every free block. A file system hands some out only after a sync.
const FILL: &str = r#"fill() {
    for n in 1 2 3; do cat /dev/zero > $n.log 2> /dev/null || sync -f .; done
    mkdir -p dirs.log 2> /dev/null || :
    n=0; while mkdir dirs.log/$((n++)) 2> /dev/null; do :; done
}"#;

/// A lab whose `$DISK` is a small disk, with a clone `app` and its worktree `one`.
fn lab_with(disk: &Disk) -> Lab {
    let lab = Lab::new().with("DISK", disk.top().as_ref().to_str().unwrap());
    lab.given(r#"git clone -q "$ORIGIN" "$DISK/app"; git -C "$DISK/app" worktree add -q ../one"#)
}

#[test]
fn stop_ends_a_jail_that_has_filled_the_disk_and_ignores_term() {
    let Some(disk) = Disk::new("ext4", "16M") else {
        return;
    };
    let lab = lab_with(&disk);
    let script = format!(r#"{FILL}; trap '' TERM; fill; touch "$OUT/full"; sleep 100"#);
    let jail = lab.start(r#"--worktree "$DISK/one" --allow "$OUT""#, &script);

    lab.sh(r#"await -e "$OUT/full"; cd "$DISK/app"; exits 1 mkdir new; wtjail stop one"#);

    let run = lab.end(jail);
    assert_eq!(run.code, Some(124), "{}", run.stderr);
    assert_eq!(run.report["exit"]["stopped"], true);
}

#[test]
fn the_log_catches_up_once_there_is_room_again() {
    let Some(disk) = Disk::new("ext4", "16M") else {
        return;
    };
    let lab = lab_with(&disk);

    let script = format!(
        r#"{FILL}; fill; exits 1 touch "$OUT"/{{1..200}} 2> /dev/null; rm -r ./*.log; sync -f ."#
    );
    lab.jail(r#"--worktree "$DISK/one" --no-checkpoints"#, &script);

    let runs = lab.sh_json(r#"cd "$DISK/app"; wtjail log --json"#);
    assert_eq!(runs[0]["run"]["state"], "ended");
    assert_eq!(runs[0]["violations"].as_array().unwrap().len(), 200);
}

#[test]
fn a_landing_is_refused_if_its_files_do_not_fit() {
    let Some(disk) = Disk::new("ext4", "16M") else {
        return;
    };

    lab_with(&disk).sh(r#"cd "$MAIN"; git worktree add -q -b far "$DISK/far"
        wtjail --new job --base far -- sh -ec 'head -c 20M /dev/zero > b; git commit -qam large'
        says 'has no room' wtjail land job; same $last 1
        same "$(git rev-parse far)" "$(git rev-parse main)"
        same "$(git -C "$DISK/far" status -s)" """#);
}

#[test]
fn a_checkout_that_was_not_brought_along_fails_until_it_is() {
    let Some(disk) = Disk::new("ext4", "16M") else {
        return;
    };

    lab_with(&disk).sh(r#"cd "$DISK/app"; tip=$(git rev-parse main)
        wtjail --new job -- sh -ec 'echo new | tee b src/a; git commit -qam both'
        chattr +i b
        fails 'but its checkout has not' wtjail land job; same "$(cat b src/a | xargs)" 'two new'
        fails 'has yet to reach' wtjail land job; wtjail exists job
        same "$(git status -s)" ' M b'

        chattr -i b; wtjail land job; same "$(git status -s; cat b)" new; exits 1 wtjail exists job
        same "$(git rev-parse main~)" "$tip""#);
}

#[test]
fn a_reflink_counts_for_what_it_alone_holds() {
    for kind in ["xfs", "btrfs"] {
        let Some(disk) = Disk::new(kind, "600M") else {
            return;
        };
        let lab = lab_with(&disk);
        lab.write(
            "$HOME/.config/wtjail/config.toml",
            "[checkpoints]\nmax_size = '8M'\n",
        );

        lab.sh(r#"cd "$DISK/one"; head -c 120M /dev/zero > db; sync -f .
            count() { wtjail checkpoints | grep -c "$1" || :; }
            churn() {
                wtjail -- sh -c 'head -c 1M /dev/urandom > x; cp x y; echo > y; echo > x'
            }
            echo one | wtjail -- dd of=db conv=notrunc status=none; sync -f .; churn
            same "$(count 'dd of=db')" 1

            rm db; sync -f .; churn
            same "$(count 'dd of=db')" 0; test "$(count 'sh -c')" -ge 2"#);
    }
}
