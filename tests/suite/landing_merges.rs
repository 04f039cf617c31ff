//! That a landing is `git merge` on the target, and that no work goes with a branch.

use crate::fleet::WORK;
use crate::lab::{Lab, git_has};
use crate::needs::needs;

/// `ours SCRIPT` makes one commit in the current checkout. `is_held` requires a ref with `$tip`.
const HELPERS: &str = r#"
    ours() { eval "$1"; git add -A; git commit -qm ours; }
    is_held() { test -n "$(git for-each-ref --contains "$tip")"; }
"#;

fn operate(script: &str) {
    Lab::new().sh(&format!("{WORK} {HELPERS} {script}"));
}

#[test]
fn the_targets_attributes_count_whatever_is_checked_out() {
    operate(
        r#"ours 'mkdir d; echo "lock merge=binary" > d/.gitattributes; seq 20 | tee d/lock d/free'
        work locked 'sed -i 1cx d/lock' --base main; work free 'sed -i 1cx d/free' --base main
        ours 'sed -i 20cy d/lock d/free'
        git switch -q other; mkdir d; echo '* merge=binary' > d/.gitattributes
        same "$(wtjail list --json | grep -c '"conflicts": true')" 1
        says 'conflicts with main in d/lock' wtjail land locked; wtjail land free

        git clone -q --bare . "$LAB/bare.git"; cd "$LAB/bare.git"; wtjail restore locked --base main
        says 'conflicts with main in d/lock' wtjail land locked"#,
    );
}

#[test]
fn a_driver_is_the_main_checkouts_script_even_beside_other_attributes() {
    operate(
        r#"git config merge.own.driver './tools/merge %A'
        ours 'echo "b merge=own" > .gitattributes'
        work job 'echo theirs > b; mkdir tools; echo "echo worker > \$1" > tools/merge
            chmod +x tools/merge' --base main
        ours 'echo ours > b'; git switch -q other
        mkdir tools; echo 'echo operator > "$1"' > tools/merge; chmod +x tools/merge
        wtjail land job; same "$(git show main:b)" operator"#,
    );
}

#[test]
fn a_driver_that_drops_the_branchs_side_does_not_make_it_merged() {
    operate(
        r#"git config merge.ours.driver true; ours 'echo "b merge=ours" > .gitattributes'
        work job 'echo theirs > b' --base main; work more 'echo more | tee b new' --base main
        ours 'echo ours > b'; same "$(wtjail remove --merged --delete-branch)" ""

        tip=$(git rev-parse job)
        says 'a squash would change nothing' wtjail land --squash job; same $last 1
        wtjail land job; is_held; same "$(git rev-parse main^2)" "$tip"

        tip=$(git rev-parse more)
        says 'may lack some of its work on b' wtjail land --squash more; same $last 0; is_held"#,
    );
}

#[test]
fn what_is_taken_back_after_a_kept_squash_is_not_merged() {
    operate(
        r#"work job 'echo x > f; echo debug >> b'; wtjail land job --squash -m once --keep
        work job 'echo two > b'; tip=$(git rev-parse job)
        same "$(wtjail remove --merged)" ""; exits 1 wtjail remove --delete-branch job

        said=$(wtjail land --squash job 2>&1) && exit 1
        eval "${said##*rebase it first: }"; wtjail land --squash job; same "$(cat b)" two

        work again 'echo debug >> b' --base main; wtjail land again --squash -m twice --keep
        work again 'echo two > b'; tip=$(git rev-parse again)
        says 'has since taken back' wtjail land again; same $last 0; is_held"#,
    );
}

#[test]
fn the_branchs_merge_options_are_followed_or_named() {
    let lab = Lab::new();
    let run = |script: &str| lab.sh(&format!("{WORK} {HELPERS} {script}"));

    run(r#"options() { git config branch.main.mergeOptions "$1"; }
        work one 'echo 1 > one'; options '-s ours'
        says 'cannot follow `-s ours` in branch.main.mergeOptions' wtjail land one; same $last 1
        options --verify-signatures; says 'has no good one' wtjail land one; same $last 1
        options '--no-ff --signoff --no-edit'; wtjail land one; git rev-parse main^2
        same "$(git log -1 --format='%(trailers)')" 'Signed-off-by: Test <test@example.com>'

        work two 'echo theirs > b'; ours 'echo ours > b'
        options --ff-only; says 'only a fast-forward' wtjail land two; options -Xtheirs"#);

    run(if git_has(43) {
        "wtjail land two; same $(cat b) theirs"
    } else {
        "fails 'needs git 2.43' wtjail land two; same $(cat b) ours"
    });
}

#[test]
fn a_file_that_git_calls_clean_is_replaced_and_what_git_lacks_of_it_is_saved() {
    operate(
        r#"git config filter.strip.clean 'sed /^OUT/d'; git config core.safecrlf false
        ours 'printf "a\r\n" > dos.txt; printf "code\nOUT\n" > a.nb; touch -d yesterday dos.txt
            echo "*.nb filter=strip" > .gitattributes'
        ours 'echo "*.txt text" >> .gitattributes'
        work job 'git add --renormalize .; echo more >> a.nb' --base main

        chmod +x dos.txt; says 'would overwrite' wtjail land job; chmod -x dos.txt
        wtjail land job; same "$(cat a.nb dos.txt | xargs)" 'code more a'
        wtjail undo -- a.nb; same "$(cat a.nb | xargs)" 'code OUT'"#,
    );
}

#[test]
fn a_linked_checkout_with_a_split_index_keeps_what_is_staged() {
    operate(
        r#"git config core.splitIndex true; git -C "$SIB" update-index --split-index
        echo staged > "$SIB/s"; git -C "$SIB" add s; git -C "$SIB" add -N .
        work job 'echo x > f' --base sibling; wtjail land job
        same "$(git -C "$SIB" status -s)" 'A  s'; test -s "$SIB/f""#,
    );
}

#[test]
fn a_new_file_takes_its_directorys_group() {
    needs!(Root);
    operate(
        r#"work job 'echo x > src/new'; chgrp 4321 src; chmod g+s src
        wtjail land job; same "$(stat -c %g src/new)" 4321"#,
    );
}

#[test]
fn a_branch_stays_while_a_damaged_workspace_would_land_on_it() {
    operate(
        r#"work first 'echo 1 > f'; work second 'echo 2 > g' --base first
        rm "$(wtjail path second)/.git"
        says 'another workspace was made from it' wtjail land first; git rev-parse first"#,
    );
}
