//! `remove` deletes only what is ignored or held elsewhere, and an interrupted `new` costs nobody
//! their work.

use crate::lab::{Lab, formats};

/// `main` gets the submodule `lib`, whose upstream has a release that is on no branch.
const SUBMODULE: &str = r#"git init -q $FORMAT "$LAB/lib"
    cd "$LAB/lib"
    commit f
    git switch -q --detach
    commit released
    git tag -am release release
    git switch -q main
    cd "$MAIN"
    git submodule -q add "$LAB/lib" lib
    git commit -qm lib"#;
const NEW: &str =
    r#"cd "$(wtjail new job --no-fetch --base main)"; init() { git submodule -q update --init; }"#;

/// After `work` in a new workspace, `remove` refuses and names `what`.
#[track_caller]
fn is_kept(lab: &Lab, work: &str, what: &str) {
    lab.sh(&format!("{NEW}; {work}"));
    lab.sh(&format!(
        "says '{what}' timeout 60 wtjail remove job; same $last 1"
    ));
    lab.sh(r#"test -d "$MAIN/.git/worktrees/job"; wtjail remove --force job; git branch -qD job"#);
}

#[test]
fn files_that_git_status_does_not_show_are_kept() {
    let lab = Lab::new().given(SUBMODULE);
    is_kept(
        &lab,
        "git update-index --assume-unchanged b; echo only > b",
        "job/b has",
    );

    is_kept(
        &lab,
        "git update-index --skip-worktree b; echo only > b",
        "job/b has",
    );

    is_kept(
        &lab,
        "git sparse-checkout set --sparse-index none; mkdir src; echo only > src/a",
        "src/a has",
    );

    is_kept(&lab, "echo only > lib/notes", "lib/notes has");

    is_kept(
        &lab,
        "init; git -C lib update-index --assume-unchanged f; echo only > lib/f",
        "lib/f has",
    );

    is_kept(
        &lab,
        "mkdir -p odd/.git; echo only > odd/.git/notes",
        "odd/.git",
    );

    is_kept(
        &lab,
        "mkdir copy; cp .git copy; echo only > copy/notes",
        "job/copy/",
    );

    is_kept(
        &lab,
        "mkdir closed; echo only > closed/f; chmod 400 closed",
        "closed",
    );
}

#[test]
fn what_only_the_admin_dir_holds_is_kept() {
    for lab in formats() {
        is_kept(
            &lab,
            "echo only > b; git add b; git show HEAD:b > b",
            "in the index",
        );
        is_kept(
            &lab,
            r#"echo only > b; git add b; rm -r "$PWD""#,
            "in the index",
        );
        is_kept(
            &lab,
            "commit; git update-ref refs/worktree/mine @; git reset -q --hard @~",
            "refs/worktree/mine",
        );
        is_kept(
            &lab,
            "commit; echo only > b; exits 1 git rebase -q --autostash --exec false @~",
            "has stopped",
        );
        is_kept(
            &lab,
            "git switch -qC side; commit; git switch -q job; echo only > b; \
             git merge -q --autostash --no-ff --no-commit side
            git rm -qf work",
            "has stopped",
        );
    }
    is_kept(
        &Lab::new(),
        "git switch -q --detach; commit; git switch -q job",
        "made on a detached HEAD",
    );
}

#[test]
fn what_only_an_inner_repository_holds_is_kept() {
    let lab = Lab::new().given(SUBMODULE);
    let commits = "init; cd lib; git switch -qc mine; commit";
    is_kept(
        &lab,
        "init; echo only > lib/f; git -C lib stash -q",
        "refs/stash",
    );

    is_kept(
        &lab,
        &format!("{commits}; git tag t; git reset -q --hard @~"),
        "refs/tags/t",
    );

    is_kept(
        &lab,
        &format!("{commits}; git tag t; git reset -q --hard @~; git gc -q"),
        "refs/tags/t",
    );

    is_kept(
        &lab,
        &format!("{commits}; cd ..; git submodule -q deinit -f lib"),
        "refs/heads/mine",
    );

    is_kept(&lab, "init; git -C lib tag -am only t", "refs/tags/t");

    is_kept(
        &lab,
        r#"git clone -q "$LAB/lib" dep; (cd dep; commit); commit"#,
        "dep/.git",
    );

    is_kept(
        &lab,
        "cd src; git init -q; git commit -q --allow-empty -m only",
        "src/.git",
    );
}

#[test]
fn an_ordinary_clean_workspace_is_removed() {
    for lab in formats() {
        lab.sh(SUBMODULE);
        for work in [
            "init",
            "init; git submodule -q deinit lib",
            "init; (cd lib; git switch -qc mine; commit; git push -q origin mine); commit",
            "git sparse-checkout set --sparse-index none",
            "git update-index --assume-unchanged b; touch b",
            "mkdir -p out.log/deep empty; git init -q out.log/deep; chmod 0 out.log/deep",
            "mkdir out.log; echo x > a.log; chmod 0 out.log a.log",
            "commit; git commit -q --amend -m again; git switch -q --detach; git switch -q job",
            r#"git clone -q "$ORIGIN" dep; commit"#,
        ] {
            lab.sh(&format!("{NEW}; {work}"));
            lab.sh(&format!(
                ": '{work}'; wtjail remove job; git branch -qD job"
            ));
        }
    }
    // Without the main checkout's clone, only the clone's own state tells that the release came
    // from upstream.
    Lab::new().given(SUBMODULE).sh(&format!(
        r#"rm -rf "$MAIN/.git/modules"; {NEW}; init; wtjail remove job"#
    ));
}

/// Kills `wtjail new job` and its git when `b` is written and `src/a` is not. It leaves the script
/// in the workspace.
const INTERRUPT: &str = r#"echo 'src/a filter=slow' > "$MAIN/.git/info/attributes"
    git config filter.slow.smudge 'touch "$LAB/slow"; sleep 60'
    setsid wtjail new job --no-fetch > /dev/null 2>&1 &
    await -e "$LAB/slow"
    kill -KILL -- -$!
    exits 137 wait $!
    rm "$LAB/slow" "$MAIN/.git/info/attributes"
    cd ~/.worktrees/app/job"#;

#[test]
fn an_interrupted_new_is_finished_around_later_work() {
    for (work, status) in [
        (": > b", ""),
        ("echo only | tee b notes kept.log", "M b ?? notes"),
        (
            r#"rm -f "$(git rev-parse --git-path index.lock)"; echo only > notes; git add notes"#,
            "A notes",
        ),
    ] {
        Lab::new().sh(&format!(
            r#"{INTERRUPT}
            {work}
            before=$(ls)
            wtjail --new job -- test -s src/a
            ls $before
            same "$(git status -s | xargs)" '{status}'"#
        ));
    }
}

#[test]
fn an_interrupted_new_is_removed_unless_it_was_worked_in() {
    Lab::new().sh(&format!(
        r#"{INTERRUPT}
        echo only > notes
        says 'notes has uncommitted work' wtjail remove job
        rm notes
        cd "$MAIN"
        wtjail remove job
        test ! -e ~/.worktrees/app/job"#
    ));
}

#[test]
fn a_fifo_in_place_of_one_of_gits_files_hangs_nothing() {
    let lab = Lab::new()
        .given(SUBMODULE)
        .given("git config extensions.worktreeConfig true");
    for file in [
        ".gitignore",
        "src/.gitattributes",
        ".gitmodules",
        "$admin/config.worktree",
        "$admin/index",
        "$admin/info/sparse-checkout",
        "$admin/logs/HEAD",
        "$admin/modules/lib/HEAD",
        "$admin/modules/lib/packed-refs",
        "$admin/modules/lib/info/exclude",
        "$admin/modules/lib/objects/info/alternates",
        "nested/.git/HEAD",
    ] {
        lab.sh(&format!(
            r#"{NEW}
            init
            admin=$(git rev-parse --git-dir)
            echo x | tee src/a src/new lib/new
            mkdir -p "$(dirname "{file}")"
            wtjail_ends() {{ timeout -s KILL 60 wtjail "$@" || test $? != 137; }}
            rm -f "{file}" "$LAB/r"
            mkfifo "{file}"
            wtjail_ends --report "$LAB/r" -- true
            cd "$MAIN"
            wtjail_ends list
            wtjail_ends changes job
            exits 1 timeout -s KILL 60 wtjail remove job
            wtjail remove --force job"#
        ));
    }
}
