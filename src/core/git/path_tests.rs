//! Examples of each kind of path in the shared git directory.

use super::GitPath::*;
use super::*;

#[track_caller]
fn check(storage: RefStorage, cases: &[(&str, GitPath<'_>)]) {
    for (path, wanted) in cases {
        assert_eq!(GitPath::parse(path.as_bytes(), storage), *wanted, "{path}");
    }
}

#[test]
fn refs_are_told_from_their_locks_and_logs() {
    check(
        RefStorage::Files,
        &[
            ("refs/heads", PermanentDir),
            ("refs/heads/a/b", Ref(b"refs/heads/a/b")),
            ("refs/heads/a.lock", RefLock(b"refs/heads/a")),
            ("logs/refs/stash", Log(STASH)),
            ("logs/refs/stash.lock", LogLock(STASH)),
            ("logs/refs/.tmp-renamed-log", LogInTransit),
            ("refs/heads/a~pid.lock", Temporary),
            ("refs/heads/a..b", Other),
            ("refs/heads/a.lock.lock", Other),
            ("refs/bisect/bad", OfMainCheckout),
            ("refs/bisected", Ref(b"refs/bisected")),
            ("logs/HEAD", OfMainCheckout),
            ("reftable/tables.list", Other),
        ],
    );
}

#[test]
fn with_tables_no_file_is_a_ref() {
    check(
        RefStorage::Tables,
        &[
            ("refs/heads/a", Other),
            ("reftable/tables.list", File(SharedFile::Tables)),
            ("reftable/tables.list.lock", Lock(SharedFile::Tables)),
            ("reftable/1.ref", Table(b"1.ref")),
            ("reftable/1.ref.lock", Temporary),
        ],
    );
}

#[test]
fn only_a_well_formed_name_is_an_object() {
    let hex = "a".repeat(38);
    check(
        RefStorage::Files,
        &[
            (&format!("objects/ab/{hex}"), Object),
            (&format!("objects/ab/{hex}a"), Other),
            (&format!("objects/pack/pack-ab{hex}.idx"), Object),
            (&format!("objects/pack/pack-ab{hex}.bitmap"), Maintenance),
            ("objects/ab", PrunableDir),
            ("objects/ab/tmp_obj_x", Temporary),
            ("objects/info/alternates", Other),
            ("objects/tmp_objdir-x", Quarantine(b"objects/tmp_objdir-x")),
            (
                "objects/tmp_objdir-x/ab/c",
                InQuarantine(b"objects/tmp_objdir-x"),
            ),
        ],
    );
}

#[test]
fn the_rest_is_shared_or_some_checkouts() {
    check(
        RefStorage::Files,
        &[
            ("", Other),
            ("config", File(SharedFile::Config)),
            ("index", OfMainCheckout),
            ("hooks/pre-commit", Hooks),
            ("info/exclude", Other),
            ("info/grafts.lock", Other),
            ("info/tool.patch", ToolFile(b"info/tool.patch")),
            ("info/tool/config", Other),
            ("prek-install.lock", Temporary),
            ("index.lock", OfMainCheckout),
            ("index~pid.lock", OfMainCheckout),
            ("wtjail/ledger", Other),
            ("worktrees/w", Admin(b"w")),
            ("worktrees/w/logs/HEAD", InAdmin(b"w")),
            ("rr-cache/h/preimage.1", Rerere(b"h", Image::Before, b".1")),
        ],
    );
}

#[test]
fn names_keep_bytes_that_are_not_utf8() {
    assert_eq!(
        GitPath::parse(b"refs/heads/\xff", RefStorage::Files),
        Ref(b"refs/heads/\xff")
    );
    assert_eq!(
        GitPath::parse(b"worktrees/\xff/HEAD", RefStorage::Files),
        InAdmin(b"\xff")
    );
}

#[test]
fn a_longer_name_is_not_inside_the_common_dir() {
    let relative = |path| relative_to(Path::new("/a/.git"), Path::new(path));
    assert_eq!(relative("/a/.git/HEAD"), Some(&b"HEAD"[..]));
    assert_eq!(relative("/a/.gitignore"), None);
}
