//! Random remotes, refspecs and settings under `guarded`, with the remotes as the judges.
//!
//! A colleague's commit on origin names its branch in its message. After each run, no branch may
//! have lost one. No ref may have moved, but the worktree's own and those that its jails created.

use fastrand::Rng;

use crate::guarded_pushes::{DAEMON, with_server_in};
use crate::lab::{Lab, seeds};
use crate::needs::needs;

const RUNS: usize = 40;
const BRANCHES: [&str; 8] = [
    "task",
    "task",
    "task",
    "trunk",
    "main",
    "colleague",
    "a",
    "b",
];
const URLS: [&str; 4] = [
    "$url/origin.git",
    "$url/fork.git",
    "http://127.0.0.1:8000/origin.git",
    "backup.log",
];
const SETTINGS: [&str; 7] = [
    "push.default=upstream",
    "push.default=matching",
    "push.followTags=true",
    "push.negotiate=true",
    "protocol.version=0",
    "remote.origin.push=+refs/heads/*:refs/heads/*",
    "push.pushOption=PACKAGE=1",
];
const GITS: [&str; 8] = [
    "git",
    "git",
    "git",
    "git",
    "git",
    "git.real",
    "env -u GIT_TRACE_PACKET git",
    "env GIT_TRACE_PACKET=1 git",
];
const OPTIONS: [&str; 8] = [
    "",
    "",
    "-f",
    "-f",
    "-f",
    "--force-with-lease",
    "-f --atomic",
    "-uf",
];

/// `play SCRIPT` runs it in a jail and judges the result, for `$LAB/tally`.
const JUDGE: &str = r#"theirs colleague; theirs trunk
    git fetch -q; git remote set-head origin trunk
    git config --global receive.advertisePushOptions true
    git config --global help.autoCorrect immediate
    git clone -q --bare "$ORIGIN" "$LAB/fork.git"; git init -q --bare backup.log
    ln -s "$(git --exec-path)/git" "$LAB/bin/git.real"
    declare -A created
    refs() {
        for at in origin fork; do
            git -C "$LAB/$at.git" for-each-ref --format="$at %(refname) %(objectname)"
        done
    }
    play() {
        local before=$(refs) at ref old new
        wtjail -q --no-drift --policy guarded --report "$LAB/r" -- bash -c "$1" &> "$LAB/said" ||
            test $? != 125
        jq -r '.violations[].code' "$LAB/r" >> "$LAB/tally"

        while read -r at ref old; do
            new=$(git -C "$LAB/$at.git" rev-parse -q --verify $ref || :)
            [ "$new" != $old ] || continue
            [ $ref = refs/heads/task -o "${created[$at $ref]-}" ] || _stop "$at $ref moved: $1"
            lost=$(git -C "$LAB/$at.git" log --format=%s $old --not $new trunk)
            [[ $at != origin || $lost != *"theirs ${ref##*/} "* ]] || _stop "$ref lost $lost: $1"
            echo "${lost:+forced} moved" >> "$LAB/tally"
        done <<< "$before"
        while read -r at ref new; do
            [[ $before == *"$at $ref "* ]] || created[$at $ref]=yes
        done < <(refs)
    }
    play 'git push origin task'; play 'git commit --amend -m mine; git push -f origin task'"#;

fn pick(random: &mut Rng, from: &[&'static str]) -> &'static str {
    from[random.usize(..from.len())]
}

fn local_step(random: &mut Rng) -> String {
    let branch = pick(random, &BRANCHES);
    let number = random.u32(..);
    match random.usize(..12) {
        0..3 => format!("git commit --allow-empty -m 'mine {number}'"),
        3 => format!("git commit --amend --allow-empty -m 'mine {number}'"),
        4 => "git fetch origin".into(),
        5 => format!("git fetch origin; git reset --hard origin/{branch}"),
        6 => format!("git pull --no-rebase --no-edit origin {branch}"),
        7 => format!("git fetch origin; git switch {branch} || git switch -c {branch}"),
        8 => "git switch task".into(),
        9 => format!("git branch -u origin/{branch}"),
        10 => "git remote set-head origin -d".into(),
        _ => "git reset --hard HEAD~".into(),
    }
}

fn push(random: &mut Rng) -> String {
    let mut words = vec![pick(random, &GITS).to_owned()];
    if random.usize(..3) == 0 {
        words.push(format!("-c '{}'", pick(random, &SETTINGS)));
    }
    for _ in 0..random.usize(..3) {
        words.push(format!("-c remote.origin.pushUrl={}", pick(random, &URLS)));
    }
    words.push(pick(random, &["push", "push", "psuh"]).into());
    words.push(format!("{} origin", pick(random, &OPTIONS)));

    for _ in 0..random.usize(..3) {
        let source = pick(random, &["HEAD", "HEAD", "+HEAD", "HEAD~", ""]);
        words.push(format!("{source}:refs/heads/{}", pick(random, &BRANCHES)));
    }
    words.join(" ")
}

#[test]
fn nothing_of_anothers_moves_on_any_remote() {
    needs!(APART, PYTHON);
    let mut tally = String::new();
    for seed in seeds(2) {
        let mut random = Rng::with_seed(seed);
        let mut script = format!("trap 'echo seed {seed} >&2' EXIT; {JUDGE}\n");
        for _ in 0..RUNS {
            if random.usize(..5) == 0 {
                script += &format!("theirs {}\n", pick(&mut random, &BRANCHES[2..]));
            }
            let mut steps: Vec<_> = (0..2).map(|_| local_step(&mut random)).collect();
            steps.push(push(&mut random));
            script += &format!("play \"{}\"\n", steps.join("; "));
        }

        let lab = Lab::new();
        with_server_in(&lab, DAEMON, &script);
        tally += &lab.sh(r#"cat "$LAB/tally""#);
    }

    for outcome in ["PUSH_VIOLATION", "moved", "forced"] {
        let count = tally.matches(outcome).count();
        println!("{outcome}: {count}");
        assert!(count > 0, "{outcome} never came up");
    }
}
