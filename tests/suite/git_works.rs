//! Everyday git, with no noise and no violation.

use crate::lab::{Lab, formats};
use crate::needs::needs;

pub const UPSTREAM_MOVES: &str = r#"git clone -q "$ORIGIN" "$LAB/up"
    cd "$LAB/up"
    for n in $(seq 120); do
        echo $n > up$n
    done
    commit
    git tag -a -m new v2
    git push -q --tags origin main main:topic/new :other"#;

#[test]
fn rewriting_ones_own_history() {
    for lab in formats() {
        lab.works(
            r#"commit a
            commit c
            git commit -q --amend -m amended
            git revert --no-edit HEAD
            git reset -q --hard HEAD~
            git switch -q -c side/x main
            commit d
            git switch -q task
            git merge -q --no-edit side/x
            git rebase -q main
            GIT_SEQUENCE_EDITOR="sed -i 2s/pick/squash/" git rebase -q -i main
            git switch -q --detach main
            git cherry-pick side/x
            git switch -q task
            commit e
            git bisect start task main
            git bisect run test ! -e e
            git bisect reset
            git notes --ref mine add -m note
            git reflog expire --expire=now refs/heads/task"#,
        )
        .sh("same $(git rev-list --count task) 4; test -e d");
    }
}

#[test]
fn own_branches_and_tags_loose_or_packed() {
    for lab in formats() {
        lab.works(
            "git branch a
            git branch b/c
            git branch d
            git tag -a -m t t1
            git tag t2
            git branch -c task copy",
        )
        .sh(r#"git -C "$MAIN" pack-refs --all"#);
        lab.works(
            "commit
            git branch -f a
            git branch -m b/c b
            git branch -D d copy
            git tag -d t1
            git tag -f t2
            git branch -m renamed
            commit",
        )
        .sh(
            r#"same "$(git for-each-ref --format='%(refname:short)' refs/heads refs/tags |
                    xargs)" "a b main other renamed sibling t2 v1""#,
        );
    }
}

#[test]
fn fetching_pulling_and_pushing() {
    for lab in formats() {
        let lab = lab
            .given(UPSTREAM_MOVES)
            .given("git config fetch.writeCommitGraph true; git config gc.auto 1");
        lab.works_with(
            r#"--allow "$ORIGIN""#,
            r#"git fetch -q --prune
            git branch -q -u origin/main
            commit mine
            git pull -q --rebase
            git push -q -u origin task
            git switch -q topic/new
            git branch --unset-upstream
            git remote add second "$ORIGIN"
            git fetch -q second
            git remote set-head second -a
            git remote rename second third
            git remote set-url third "$LAB/up"
            git remote remove third"#,
        )
        .sh("git rev-parse v2 origin/task
            exits 1 git rev-parse -q --verify origin/other
            same $(git config branch.task.merge) refs/heads/task");
    }
}

#[test]
fn the_stash_around_anothers_entries() {
    let theirs = r#"cd "$SIB"; echo $RANDOM >> b; git stash -q -m theirs"#;
    for lab in formats() {
        lab.works("echo x >> b; git stash -q; git stash pop -q; git stash -q -u; git stash clear")
            .sh(theirs);
        lab.works(
            "echo 1 >> b
            git stash -q -m one
            echo 2 >> b
            git stash store -m two $(git stash create)
            git restore b",
        )
        .sh(theirs);
        lab.works(
            "git stash apply -q stash@{1}
            git restore b
            git stash drop -q stash@{1}
            git stash pop -q stash@{1}
            git stash -q
            git stash branch rescued",
        )
        .sh(
            r#"same "$(git stash list --format=%gs | xargs)" "On sibling: theirs On sibling: theirs"
            same $(tail -1 b) 1"#,
        );
    }
}

#[test]
fn rerere_records_and_replays() {
    let conflict =
        "git reset -q --hard main; echo mine > b; git commit -qam mine; exits 1 git merge -q clash";
    let lab = Lab::new().given(
        r#"git config rerere.enabled true
        git switch -q -c clash
        echo clash > b
        git commit -qam clash
        git switch -q task"#,
    );

    lab.works(&format!(
        "{conflict}
        git merge --abort
        {conflict}
        echo both > b
        git commit -qam merged
        {conflict}
        git rerere forget b
        git merge --abort"
    ));

    lab.sh(&format!(
        r#"rm -r "$MAIN/.git/rr-cache"/*
        cd "$SIB"
        {conflict}
        echo theirs > b
        git commit -qam merged"#
    ));

    lab.works(&format!("{conflict}; same $(cat b) theirs"));
    lab.jail("", "git rerere forget b")
        .hints("another worktree recorded");
}

#[test]
fn submodules() {
    let lab = Lab::new();
    lab.works(
        r#"git submodule add -q "$ORIGIN" lib; git commit -qm lib; git submodule deinit -q -f lib"#,
    );

    lab.works(
        "git submodule update -q --init --recursive
        git submodule sync -q
        (cd lib; commit)
        git commit -qam bump",
    )
    .sh("test -e lib/work");
}

#[test]
fn large_file_storage() {
    needs!(Program("git-lfs"));
    let lab = Lab::new();
    lab.refuses("git lfs update", "$MAIN/.git/hooks/pre-push")
        .hints("git lfs install");
    lab.sh("git lfs install");

    lab.works_with(
        r#"--allow "$ORIGIN""#,
        r#"git lfs track '*.bin'
        head -c 100000 /dev/urandom > big.bin
        commit
        git push -q origin task
        git switch -q --detach main
        git switch -q task
        git lfs fsck"#,
    );

    lab.sh(r#"rm -r "$MAIN/.git/lfs/objects" big.bin
        same $(find "$ORIGIN/lfs/objects" -type f | wc -l) 1"#);
    lab.works("git lfs pull; same $(stat -c %s big.bin) 100000");
}

#[test]
fn sparse_checkout() {
    Lab::new().works(
        "mkdir docs
        commit docs/x
        git sparse-checkout set --sparse-index docs
        test ! -e src
        commit
        git sparse-checkout disable
        test -e src",
    );
}

#[test]
fn commits_signed_with_ssh() {
    needs!(Program("ssh-keygen"));
    let lab = Lab::new().given(r#"ssh-keygen -q -t ed25519 -N '' -f ~/key"#);
    lab.works("git -c gpg.format=ssh -c user.signingKey=~/key commit -q -S --allow-empty -m ssh")
        .sh("says 'SSH SIGNATURE' git cat-file commit HEAD");
}

#[test]
fn commits_signed_with_gpg() {
    needs!(Program("gpg"), Program("gpg-agent"), Program("gpgconf"));
    let lab = Lab::new();
    lab.sh(
        "gpg -q --batch --passphrase '' --quick-gen-key test@example.com ed25519 > /dev/null 2>&1
        gpg -q --check-trustdb
        gpgconf --kill gpg-agent
        git config user.signingKey test@example.com",
    );

    let run = lab.jail(
        "",
        "git commit -q -S --allow-empty -m gpg
        echo x >> ~/.gnupg/gpg.conf",
    );

    lab.sh(
        "trap 'gpgconf --kill gpg-agent' EXIT; git verify-commit HEAD; test ! -e ~/.gnupg/gpg.conf",
    );
    assert_eq!(run.each("path"), [lab.expand("$HOME/.gnupg/gpg.conf")]);
}

#[test]
fn the_repositorys_hooks_run_jailed() {
    let lab = Lab::new().given(
        r#"hook=$MAIN/.git/hooks/pre-commit
        printf '#!/bin/sh\ntouch ran.log "$OUT/leak"; true\n' > "$hook"
        chmod +x "$hook""#,
    );
    assert_eq!(lab.refuses("commit", "$OUT/leak").code, Some(0));

    lab.sh("test -e ran.log");
}

#[test]
fn scratch_worktrees_and_repositories() {
    for lab in formats() {
        lab.works(
            r#"git worktree add -q -b inner inner
            (cd inner; commit)
            git worktree add -q --detach "$TMPDIR/left"
            git clone -q "$MAIN" "$TMPDIR/clone"
            cd "$TMPDIR/clone"
            commit
            git config user.name Other
            git branch -f other
            git gc -q --prune=now"#,
        );
        lab.works(
            "(cd inner; commit)
            git worktree move inner moved
            git worktree remove moved
            git branch -D inner",
        )
        .sh("same $(git worktree list | wc -l) 3");
    }
}

#[test]
fn allow_ref_opens_what_it_names() {
    for lab in formats() {
        let lab = lab.given("git branch release/1");
        lab.works_with(
            "--allow-ref 'refs/heads/release/*'",
            "commit; git branch -f release/1",
        )
        .sh("same $(git rev-parse release/1) $(git rev-parse task)");
        lab.refuses("git branch -D release/1", "refs/heads/release/1");
    }
}

#[test]
fn sixteen_jails_work_at_once_while_the_operator_commits() {
    // Bare git also fails when it meets another's lock or a ref that has just gone, so those
    // commands are tried again.
    Lab::new()
        .given(UPSTREAM_MOVES)
        .sh(r#"git config core.filesRefLockTimeout 60000
        git config core.packedRefsTimeout 60000
        git config gc.auto 0
        job='again() {
                for _ in $(seq 50); do
                    "$@" 2> "$TMPDIR/said" && return
                    grep -q "cannot lock\|unable to update\|bad object refs/" "$TMPDIR/said" ||
                        break
                done
                cat "$TMPDIR/said" >&2
                exit 1
            }
            for n in 1 2 3; do
                echo $0 $n > f
                git add f
                git commit -qm $n
                git branch $0-$n
                again git fetch -q
            done
            git branch -q -D $0-1; echo x >> f; again git stash -q -m $0'
        for n in $(seq 16); do
            git worktree add -q -b w$n "$LAB/w$n"
        done
        for n in $(seq 16); do
            wtjail -q --worktree "$LAB/w$n" --fail-on-violation -- sh -ec "$job" w$n &
            jobs+=" $!"
        done
        cd "$MAIN"
        for n in $(seq 10); do
            commit
        done
        for job in $jobs; do
            wait $job
        done
        for n in $(seq 16); do
            same $(git rev-list --count w$n-3) 4
        done
        same $(git stash list | wc -l) 16
        git fsck --no-dangling
        same "$(find .git -name '*.lock')" """#);
}

#[test]
fn a_new_gits_lock_owners_and_settings() {
    needs!(Git(54));
    let lab = Lab::new().given(
        r#"git config core.lockfilePid true; git config remote.origin.followRemoteHEAD always
        git config core.repositoryFormatVersion 1; git config extensions.submodulePathConfig true"#,
    );

    let run = lab.jail(
        "",
        r#"commit; git branch mine; git branch -D mine; echo x >> b; git stash; git stash pop
        git remote set-head origin main
        git worktree add --relative-paths "$TMPDIR/scratch"
        git submodule add "$ORIGIN" lib; git commit -qm lib; git submodule update"#,
    );

    assert_eq!(
        (run.code, run.each("hint")),
        (Some(0), vec![]),
        "{}",
        run.stderr
    );

    lab.sh(r#"says /worktrees/wt/ git config submodule.lib.gitdir
        exits 1 git -C "$MAIN" config submodule.lib.gitdir
        same "$(find "$MAIN/.git" -name '*.lock')" """#);

    lab.refuses("git remote set-url origin elsewhere", "remote.origin.url");

    lab.refuses(
        r#"git config submodule.new.gitdir "$WT/planted""#,
        "submodule.new.gitdir",
    );
}
