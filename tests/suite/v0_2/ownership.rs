//! The records of what a worktree's jails made or switched to.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use crate::guarded_pushes::{DAEMON, with_server_in};
use crate::lab::Lab;
use crate::needs::needs;
use crate::samples::{install, nanoseconds, stamp};

#[test]
fn the_ledger_of_entries_in_tmp() {
    let entry = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let path = entry.path().canonicalize().unwrap();
    let lab = Lab::new().with("ENTRY", path.to_str().unwrap());
    lab.refuses(r#"echo mine > "$ENTRY""#, "$ENTRY");

    let found = fs::metadata(&path).unwrap();
    let values = [
        ("$INODE", found.ino().into()),
        ("$STAMP", found.created().map_or(Value::Null, nanoseconds)),
    ];
    let ledger = "$MAIN/.git/wtjail/ledger-tmp";
    install(&lab, ledger, fixture!("ledger-tmp"), &values);

    lab.works(r#"echo mine > "$ENTRY""#);
    assert_eq!(fs::read_to_string(&path).unwrap(), "mine\n");
}

#[test]
fn the_ledger_of_refs_on_remotes() {
    needs!(APART, PYTHON);
    let lab = Lab::new().given(r#"git -C "$ORIGIN" branch mine main"#);
    install(&lab, "$LAB/ledger-remote", fixture!("ledger-remote"), &[]);

    with_server_in(
        &lab,
        DAEMON,
        r#"safe refs/heads/mine git push origin :mine

        cp "$LAB/ledger-remote" "$MAIN/.git/wtjail"
        own -- git push -q origin :mine
        exits 1 remote mine"#,
    );
}

/// A lab whose worktree a jail has switched to another's branch.
fn with_dated_mark() -> Lab {
    let lab = Lab::new().given("git switch -q other");
    let values = [("$HEAD_STAMP", stamp(&lab, "worktrees/wt/HEAD"))];
    let mark = "$MAIN/.git/wtjail/switched/wt";
    install(&lab, mark, fixture!("switched"), &values);

    lab.given(r#"cd "$MAIN/.git"; touch -r worktrees/wt/HEAD wtjail/switched/wt"#)
}

#[test]
fn a_dated_switched_mark() {
    with_dated_mark().refuses("commit", "refs/heads/other");

    // After a copy that loses both times, nothing shows that the operator has switched since.
    with_dated_mark()
        .given(r#"touch -d 2001-01-01 "$MAIN"/.git/{worktrees/wt/HEAD,wtjail/switched/wt}"#)
        .refuses("commit", "refs/heads/other");

    // A mark that has kept its date shows that HEAD's new time is from the operator's own switch.
    let lab = with_dated_mark().given(r#"touch -d 2001-01-01 "$MAIN/.git/worktrees/wt/HEAD""#);
    assert_eq!(lab.jail("", "commit").code, Some(0));
}
