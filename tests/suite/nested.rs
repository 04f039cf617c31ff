//! A jail inside a jail can only narrow it.

use crate::lab::{Lab, column};

#[test]
fn an_inner_jail_is_judged_by_its_own_worktree() {
    let lab = Lab::new();
    let run = lab.jail(
        "",
        r#"git worktree add -q -b inner inner
        cd inner
        wtjail --report "$TMPDIR/inner" -- sh -c 'git commit -q --allow-empty -m inner
            touch ../leak
            chmod +x ../b
            git update-ref refs/heads/task HEAD
            ulimit -w 5
            setsid -w sh -c "chmod +x ../src/a"' || :
        cat "$TMPDIR/inner"
        touch ../own"#,
    );

    assert_eq!(
        run.each("operation"),
        ["open", "chmod", "open", "chmod"],
        "{}",
        run.stderr
    );
    assert_eq!(run.each("ref"), ["refs/heads/task"]);

    let inner: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(
        column(&inner["violations"], "operation"),
        run.each("operation")
    );
    assert_eq!(
        run.each("worktree_root"),
        [lab.expand("$WT/inner").as_str(); 4]
    );

    lab.sh("test -e own -a ! -e leak -a ! -x b -a ! -x src/a
        same $(git rev-list --count task) 1
        same $(git rev-list --count inner --) 2");

    lab.works("git merge -q inner --; git worktree remove inner; git branch -d inner");
}

#[test]
fn an_inner_jail_cannot_widen_the_outer() {
    let lab = Lab::new();
    lab.refuses(
        r#"wtjail --allow "$OUT" -- chmod +x "$OUT/keep""#,
        "$OUT/keep",
    );

    lab.refuses(
        "wtjail --allow-ref 'refs/*' -- git branch -D other",
        "refs/heads/other",
    );

    lab.works(
        r#"fails 'can only narrow' wtjail --worktree "$SIB" -- touch leak
        test ! -e leak
        wtjail -- git commit -q --allow-empty -m same"#,
    );
}
