//! Random histories, attributes and settings, landed by wtjail and merged by `git merge`.
//!
//! Git merges in a clone of its own that is on the target. Each line that a commit writes is
//! unique, so the test can also tell whether a branch that was deleted had work that is now lost.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::lab::{Lab, git_has, seeds};

const ROUNDS: usize = 8;
const FILES: [&str; 4] = ["f", "g", "d/f", "d/e/h"];
const ATTRIBUTES: [&str; 7] = [
    "merge=union",
    "merge=binary",
    "merge=ours",
    "merge=script",
    "merge=text",
    "-merge",
    "text",
];
const SETTINGS: [&str; 11] = [
    "merge.ff false",
    "merge.ff only",
    "merge.renames false",
    "merge.renormalize true",
    "merge.conflictStyle diff3",
    "merge.default ours",
    "diff.algorithm patience",
    "branch.main.mergeOptions --no-ff",
    "branch.main.mergeOptions '--ff --no-edit'",
    "branch.main.mergeOptions -Xtheirs",
    "branch.main.mergeOptions '-X ours'",
];

const SET_UP: &str = r#"cd "$MAIN"
git config --global merge.ours.driver true
git config --global merge.script.driver './tools/merge %A %O %B'
mkdir -p d/e tools
for file in f g d/f d/e/h; do seq -f "$file-%g" 12 > $file; done
printf '#!/bin/sh\nexec git merge-file --theirs "$@"\n' > tools/merge; chmod +x tools/merge
git add -A; git commit -qm files
git switch -qc elsewhere
echo '* merge=union' > .gitattributes; echo '* merge=binary' > d/.gitattributes
git add -A; git commit -qm attributes; git switch -q main
git clone -q . "$LAB/judge""#;

/// Prints git's outcome, its tree and its number of parents.
const JUDGE: &str = r#"cd "$LAB/judge"
git fetch -q "$MAIN" +main:refs/target +job:job; git reset -q --hard refs/target
if git merge -q ${STYLE:+--ff --squash} job > /dev/null 2>&1; then
    [ -z "$STYLE" ] || git commit -q --allow-empty -m squash
    echo "clean $(git rev-parse HEAD^{tree}) $(git log -1 --format=%p | wc -w)"
else
    echo refused
fi
git reset -q --hard"#;

fn random_commit(random: &mut Rng, word: &str) -> String {
    let file = random.choice(FILES).unwrap();
    let line = random.u8(1..=12);
    let change = match random.u8(..14) {
        0 => format!("git mv {file} {file}-moved"),
        1 => format!("echo {word} > new-{word}"),
        2 | 3 => {
            let dir = random.choice([".", "d"]).unwrap();
            let pattern = random.choice(["*", "f", "h"]).unwrap();
            let attribute = random.choice(ATTRIBUTES).unwrap();
            format!("echo '{pattern} {attribute}' > {dir}/.gitattributes")
        }
        4 | 5 => "git revert -n HEAD".into(),
        6 => format!("sed -i /^theirs/d {file}"),
        7 => format!("sed -i {line}d {file}"),
        8..=10 => format!("sed -i {line}a{word} {file}"),
        _ => format!("sed -i {line}c{word} {file}"),
    };
    // The first commits have the driver's script, which must stay.
    let undo_harm = "git checkout -q HEAD -- tools";
    // A revert that changes nothing would stay unfinished, and `land` rightly refuses that.
    let commit = format!("git add -A; git commit -qm {word} || git revert --quit");
    format!("{change} 2> /dev/null || :; {undo_harm}; {commit}\n")
}

/// The lines that the test's commits have written, in these revisions.
fn lines(lab: &Lab, revisions: &str) -> BTreeSet<String> {
    let script = format!(r#"cd "$MAIN"; git grep -h -e ^theirs -e '-[0-9]' {revisions} -- || :"#);
    lab.sh(&script).lines().map(Into::into).collect()
}

#[derive(Debug, Default)]
struct Tally {
    landed: usize,
    refused: usize,
    squashed_and_deleted: usize,
}

fn play_round(lab: &Lab, random: &mut Rng, round: usize, story: &mut String, tally: &mut Tally) {
    let mut script = r#"cd "$MAIN"; git switch -q main
        "#
    .to_owned();
    let mut ours = String::new();
    for number in 0..random.usize(..3) {
        ours += &random_commit(random, &format!("ours{round}x{number}"));
    }
    script += r#"cd "$(wtjail path job 2> /dev/null || wtjail restore -q job --base main)"
        "#;
    for number in 0..random.usize(1..4) {
        script += &random_commit(random, &format!("theirs{round}x{number}"));
    }
    let place = random
        .choice(["main", "main", "elsewhere", "--detach v1"])
        .unwrap();
    let style = random.choice(["", "--squash", "--squash"]).unwrap();
    let keep = random.choice(["", "--keep"]).unwrap();
    script += &format!("cd \"$MAIN\"\n{ours}git switch -q {place}\n");
    // A driver's script is the main checkout's, so that must have it.
    script += "git restore -q --source main tools\n";
    *story += &format!("{script}wtjail land job {style} {keep}\n");
    lab.sh(&script);

    let in_main = |script: &str| lab.sh(&format!(r#"cd "$MAIN"; {script}"#));
    let (old, tip) = (in_main("git rev-parse main"), in_main("git rev-parse job"));
    let by_git = lab.sh(&format!("STYLE={style}\n{JUDGE}"));
    let answer = in_main(&format!(
        "wtjail land --json job {style} {keep} 2> \"$LAB/said\" || :"
    ));
    let new = in_main("git rev-parse main");
    let context = format!(
        "{story}{answer}\n{}\ngit: {by_git}",
        lab.sh(r#"cat "$LAB/said""#)
    );
    if place == "main" {
        assert_eq!(in_main("git status --porcelain"), "", "{context}");
    } else {
        in_main("git clean -qfd");
    }

    if !answer.contains(r#""landed": true"#) {
        tally.refused += 1;
        assert_eq!(new, old, "{context}");
        assert_eq!(in_main("git rev-parse job"), tip, "{context}");
        let is_explained = answer.contains("a squash would change nothing")
            || answer.contains("has no commit that")
            || (context.contains("needs git 2.43") && !git_has(43));
        assert!(by_git == "refused" || is_explained, "{context}");
        in_main(
            "wtjail remove --force --delete-branch job; ! git rev-parse -q --verify job ||
            git branch -qD job",
        );
        return;
    }

    tally.landed += 1;
    let tree = in_main("git rev-parse main^{tree}");
    if new != old {
        let parents = in_main("git log -1 --format=%p main | wc -w");
        assert_eq!(by_git, format!("clean {tree} {parents}"), "{context}");
    }
    if !in_main(&format!("git for-each-ref --contains {tip}")).is_empty() {
        return;
    }

    tally.squashed_and_deleted += 1;
    let at_tip = lines(lab, &tip);
    let ever_on_branch = lines(
        lab,
        &format!("$(git rev-list --boundary {old}..{tip} | tr -d -)"),
    );
    let at_fork = lines(lab, &format!("$(git merge-base {old} {tip})"));
    let ever_on_main = lines(lab, "$(git rev-list main)");
    let on_main = lines(lab, "main");
    for added in at_tip.difference(&at_fork) {
        assert!(ever_on_main.contains(added), "{added} is lost\n{context}");
    }
    for removed in ever_on_branch.difference(&at_tip) {
        let was_put_back = !lines(lab, &old).contains(removed) || new == old;
        let is_own = removed.starts_with("theirs");
        let stays = on_main.contains(removed) && (is_own || !was_put_back);
        assert!(!stays, "the removal of {removed} is lost\n{context}");
    }
}

#[test]
fn a_landing_is_what_git_merge_gives_and_loses_nothing() {
    let mut tally = Tally::default();
    for seed in seeds(5) {
        let lab = Lab::new().given(SET_UP);
        let mut random = Rng::with_seed(seed);

        let mut story = format!("seed {seed}\n");
        for _ in 0..random.usize(..3) {
            let setting = format!("git config --global {}\n", random.choice(SETTINGS).unwrap());
            lab.sh(&setting);
            story += &setting;
        }
        for round in 0..ROUNDS {
            play_round(&lab, &mut random, round, &mut story, &mut tally);
        }
    }

    println!("{tally:?}");
    let least = tally
        .landed
        .min(tally.refused)
        .min(tally.squashed_and_deleted);
    assert!(least > 0, "an outcome never came up: {tally:?}");
}
