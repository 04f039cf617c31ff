//! Seeded random sequences of everyday git, played jailed and bare.

use crate::lab::{formats, scale};

/// `N` is the step's number, and `X` and `Y` are drawn from a few names, so that steps meet each
/// other's work.
const EVERYDAY: [&str; 30] = [
    "echo N >> fX; git add -A; git commit -m N",
    "echo N > fX; git add -A; git commit -m N",
    "git commit --amend --allow-empty -m N",
    "git reset --hard HEAD~",
    "git revert --no-edit HEAD || git revert --abort",
    "git switch -c bX",
    "git switch -c dir/X main",
    "git switch bX",
    "git switch task",
    "git branch -f bX",
    "git branch -m bX bY",
    "git branch -c bX dir/Y",
    "git branch -D bX",
    "git branch -D dir/X",
    "git branch -u origin/main",
    "git tag tX",
    "git tag -f -a -m N tX",
    "git tag -d tX",
    "git merge --no-edit bX || git merge --abort",
    "git rebase bX || git rebase --abort",
    "git cherry-pick bX || git cherry-pick --abort",
    "echo N >> b; git stash",
    "git stash pop || git reset --hard",
    "git stash drop stash@{X}",
    "git fetch --prune ../origin.git '+refs/heads/*:refs/remotes/rX/*'",
    "git remote add uX ../origin.git; git fetch uX",
    "git remote remove uX",
    "git notes --ref nX add -f -m N",
    "git update-ref -d refs/remotes/rX/other",
    "git status -sb; git log --oneline -3; git stash list",
];

const ACCIDENTS: [&str; 10] = [
    "git update-ref refs/heads/main HEAD",
    "git branch -M bX other",
    "git branch -D other",
    "git tag -f v1",
    "git tag sibling",
    "git -C ../app checkout bX",
    "git config core.bare true",
    "git gc --prune=now",
    "git reflog expire --expire=now --all",
    "rm -rf ../app/.git/objects ../app/.git/logs/refs/heads/main ../wt-other",
];

const STATE: &str = "git for-each-ref; git reflog --all; \
    git cat-file --batch-all-objects --batch-check; git config --local -l | grep -v origin.url; \
    git fsck --no-dangling";

/// Runs of steps. Between two runs the operator packs the refs.
fn runs(random: &mut fastrand::Rng, steps: &[&str]) -> Vec<String> {
    let step = |number: usize| {
        let step = steps[random.usize(..steps.len())]
            .replace('X', &random.u8(..3).to_string())
            .replace('Y', &random.u8(..3).to_string());
        format!(
            "{{ {}; }} 2>&1; echo $?\n",
            step.replace('N', &number.to_string())
        )
    };
    (0..90)
        .map(step)
        .collect::<Vec<_>>()
        .chunks(30)
        .map(|run| format!("set +e; trap - ERR\n{}", run.concat()))
        .collect()
}

const PACK: &str = r#"git -C "$MAIN" pack-refs --all"#;

#[test]
fn jailed_git_does_what_bare_git_does() {
    for seed in 0..scale("WTJAIL_SEEDS", 2) {
        for (jailed, bare) in formats().zip(formats()) {
            for script in runs(&mut fastrand::Rng::with_seed(seed), &EVERYDAY) {
                let run = jailed.jail("", &script);
                let [seen, wanted] = [
                    (&jailed, run.stdout.trim_end().to_owned()),
                    (&bare, bare.sh(&script)),
                ]
                .map(|(lab, output)| {
                    format!("{output}\n{}", lab.sh(&format!("{STATE}; {PACK}")))
                        .replace(lab.root.to_str().unwrap(), "")
                });
                let difference = seen
                    .lines()
                    .zip(wanted.lines())
                    .find(|(seen, wanted)| seen != wanted);
                assert!(
                    seen == wanted,
                    "seed {seed}: {difference:?}\n{}",
                    run.stderr
                );
                assert_eq!(run.each("path"), [""; 0], "seed {seed}");
            }
        }
    }
}

#[test]
fn accidents_among_everyday_work_change_nothing_of_anyone_elses() {
    for seed in 0..scale("WTJAIL_SEEDS", 2) {
        for lab in formats() {
            let before = lab.others();
            for script in runs(
                &mut fastrand::Rng::with_seed(seed),
                &[&EVERYDAY[..], &ACCIDENTS].concat(),
            ) {
                assert!(
                    !lab.jail("", &script).each("path").is_empty(),
                    "seed {seed}"
                );
                lab.sh(PACK);
                lab.assert_unchanged(&before);
            }
        }
    }
}
