//! Nothing of anyone else's can change, and each attempt is reported with its ref or key.

use crate::git_works::UPSTREAM_MOVES;
use crate::lab::{Lab, formats};
use crate::needs::{Need, has, needs};

#[test]
fn anothers_refs_through_git() {
    let packed = Lab::new().given(r#"git -C "$MAIN" pack-refs --all"#);
    for lab in formats().chain([packed]) {
        lab.works("commit");
        for (script, name) in [
            ("git update-ref refs/heads/main HEAD", "heads/main"),
            ("git update-ref -d refs/heads/sibling", "heads/sibling"),
            ("git branch -f other", "heads/other"),
            ("git branch -D other", "heads/other"),
            ("git branch -m other mine", "heads/other"),
            ("git branch spare; git branch -M spare other", "heads/other"),
            (
                "git symbolic-ref refs/heads/other refs/heads/task",
                "heads/other",
            ),
            (
                "git symbolic-ref refs/heads/alias refs/heads/main",
                "heads/alias",
            ),
            (
                "git reflog expire --expire=now refs/heads/other",
                "heads/other",
            ),
            ("git push -q . task:other", "heads/other"),
            ("git tag -f v1", "tags/v1"),
            ("git tag -d v1", "tags/v1"),
            ("git tag main", "tags/main"),
            ("git branch origin/main", "heads/origin/main"),
            ("git switch -q other; commit", "heads/other"),
        ] {
            lab.refuses(script, &format!("refs/{name}"));
        }
    }
}

#[test]
fn anothers_refs_by_writing_the_files() {
    let lab = Lab::new()
        .given(r#"commit; git -C "$MAIN" pack-refs"#)
        .with("G", "../app/.git");

    for (script, subject) in [
        ("git rev-parse HEAD > $G/refs/heads/main", "refs/heads/main"),
        (
            "git rev-parse HEAD > new; mv new $G/refs/heads/main",
            "refs/heads/main",
        ),
        ("git rev-parse HEAD > $G/refs/tags/v1", "refs/tags/v1"),
        ("rm $G/refs/heads/other", "refs/heads/other"),
        (": > $G/logs/refs/heads/main", "refs/heads/main"),
        ("mv $G/refs/heads $G/refs/gone", "$MAIN/.git/refs/heads"),
        ("ln -s main $G/refs/heads/alias", "refs/heads/alias"),
        (
            "grep -v v1 $G/packed-refs > $G/packed-refs.lock; \
             mv $G/packed-refs.lock $G/packed-refs",
            "refs/tags/v1",
        ),
        (
            "echo junk > $G/refs/heads/task.lock; mv $G/refs/heads/task.lock $G/refs/heads/task",
            "refs/heads/task",
        ),
        ("echo 'ref: refs/heads/other' > $G/HEAD", "$MAIN/.git/HEAD"),
    ] {
        lab.refuses(script, subject);
    }

    if has(Need::Git(45)) {
        let lab = Lab::with_format("--ref-format=reftable").with("G", "../app/.git/reftable");
        lab.refuses(": > $G/tables.list", "$MAIN/.git/reftable/tables.list");
        lab.refuses(
            ": > $G/tables.list.lock; mv $G/tables.list.lock $G/tables.list",
            "$MAIN/.git/reftable/tables.list",
        );
        lab.refuses(
            "rm $G/*.ref",
            &lab.sh(r#"ls "$MAIN"/.git/reftable/*.ref | sed -n 1p"#),
        );
    }
}

#[test]
fn anothers_stash_entry() {
    for lab in formats() {
        let lab = lab.given(r#"cd "$SIB"; echo y >> b; git stash -q -m theirs"#);
        lab.refuses("git stash drop", "refs/stash");
        lab.refuses("git stash clear", "refs/stash");
        lab.sh("says theirs git stash list");
    }
}

#[test]
fn shared_config() {
    let lab = Lab::new();

    for (script, key) in [
        ("git config core.hooksPath .husky", "core.hookspath"),
        (
            r#"cd "$TMPDIR"; GIT_DIR="$MAIN/.git" git config core.bare true"#,
            "core.bare",
        ),
        ("git config alias.st '!evil'", "alias.st"),
        ("git config include.path x", "include.path"),
        ("git remote set-url origin elsewhere", "remote.origin.url"),
        (
            "git config remote.new.fetch '+refs/*:refs/*'",
            "remote.new.fetch",
        ),
        ("git remote add new 'ext::sh'", "remote.new.url"),
        (
            "git config submodule.lib.update '!evil'",
            "submodule.lib.update",
        ),
        ("git branch -u origin/main other", "branch.other.remote"),
        (
            r#"echo '[core]' >> "$MAIN/.git/config""#,
            "$MAIN/.git/config",
        ),
    ] {
        lab.refuses(script, key);
    }

    lab.refuses("git config user.name Agent", "user.name")
        .hints("git -c");
}

#[test]
fn the_rest_of_the_git_directory() {
    let lab = Lab::new().given(r#"touch "$MAIN/.git/refs/heads/theirs.lock""#);
    let object = lab.sh(r#"git rev-parse HEAD | sed 's|..|&/|'"#);

    for path in [
        "hooks/pre-commit",
        "info/exclude",
        "index",
        "objects/info/alternates",
        "worktrees/wt-other/HEAD",
        "worktrees/wt/commondir",
        "wtjail/ledger",
    ] {
        lab.refuses(
            &format!(r#"echo x >> "$MAIN/.git/{path}""#),
            &format!("$MAIN/.git/{path}"),
        );
    }

    for command in ["rm -f", "chmod 777", "touch -c -d 2001-01-01", "cp -f b"] {
        lab.refuses(
            &format!(r#"{command} "$MAIN/.git/objects/{object}""#),
            &format!("$MAIN/.git/objects/{object}"),
        );
    }

    lab.refuses(
        r#"rm "$MAIN/.git/refs/heads/theirs.lock""#,
        "refs/heads/theirs",
    )
    .hints("another process");

    lab.refuses(r#"git worktree remove --force "$SIB""#, "$SIB/b");
    lab.refuses(r#"echo "gitdir: $MAIN/.git" > .git"#, "$WT/.git");
    lab.refuses("rm .git", "$WT/.git");
    lab.sh(
        r#"test -e "$MAIN/.git/refs/heads/theirs.lock"; same $(git branch --show-current) task"#,
    );
}

#[test]
fn a_fetch_that_would_cut_history_or_move_a_tag() {
    let lab = Lab::new()
        .given(UPSTREAM_MOVES)
        .given(r#"cd "$LAB/up"; git tag -f v1; git push -qf origin v1"#);

    lab.refuses(
        r#"git fetch --depth 1 "file://$ORIGIN" main"#,
        "$MAIN/.git/shallow",
    );

    lab.refuses("git fetch -f --tags", "refs/tags/v1")
        .hints("--allow-ref");
    lab.sh(r#"test ! -e "$MAIN/.git/shallow""#);
}

#[test]
fn maintenance_does_no_harm() {
    for lab in formats() {
        let lab = lab.given(r#"echo fresh | git hash-object -w --stdin > "$LAB/unreferenced""#);
        let has_loose_refs = !lab.expand("$FORMAT").contains("reftable");
        for (script, must_be_refused) in [
            ("git gc --prune=now", true),
            ("git prune --expire=now", true),
            ("git pack-refs --all", has_loose_refs),
            ("git repack -ad", true),
            ("git maintenance run", false),
        ] {
            let before = lab.others();
            let run = lab.jail("", script);
            lab.assert_unchanged(&before);
            if must_be_refused {
                run.hints("outside the jail");
            } else {
                assert_eq!(run.code, Some(0), "{script}: {}", run.stderr);
            }
            assert!(
                run.each("hint")
                    .iter()
                    .all(|hint| hint.contains("outside the jail")),
                "{script}: {:?}",
                run.each("hint")
            );
            lab.sh(r#"git cat-file -e $(cat "$LAB/unreferenced")
                same "$(find "$MAIN/.git" -name '*.lock' -o -name '*tmp*')" """#);
        }
    }
}

#[test]
fn a_descriptor_that_the_git_rules_served_does_not_change_a_mode() {
    needs!(PYTHON);
    let lab = Lab::new().given(r#"cd "$WT"; git commit -q --allow-empty -m first"#);
    let run = lab.jail(
        "",
        r#"python3 -c 'import os, sys
for path in sys.argv[1:]:
    os.fchmod(os.open(path, os.O_WRONLY | os.O_APPEND), 0o777)' \
            b "$MAIN/.git/logs/refs/heads/task""#,
    );

    assert_eq!(run.each("operation"), ["chmod"], "{}", run.stderr);

    lab.sh(r#"test -x b -a ! -x "$MAIN/.git/logs/refs/heads/task""#);
}
