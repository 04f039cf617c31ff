//! Checkouts that real git made, read without git.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use nix::sys::stat::lstat;

use super::repo_for_tests::SampleRepo;
use super::*;
use crate::discover::checkout_at;
use crate::report::PathState::{self, Deleted, Modified, Staged, Untracked};

fn dirty(repo: &SampleRepo, caching: HashCaching) -> DirtyPaths {
    let checkout = repo.checkout();
    dirty_paths(&checkout, tip_of(&checkout).unwrap(), caching).unwrap()
}

#[track_caller]
fn assert_states(repo: &SampleRepo, expected: &[(&str, PathState)]) {
    let dirty = dirty(repo, HashCaching::Consult);
    let states: Vec<_> = dirty
        .iter()
        .map(|(path, versions)| (str::from_utf8(path).unwrap(), versions.state()))
        .collect();
    assert_eq!(states, expected);
}

fn standing(repo: &SampleRepo, path: &str) -> FileStanding {
    let stat = lstat(&repo.path(path)).unwrap();
    let mut holdings = Holdings::of(&repo.checkout()).unwrap();
    holdings.standing(path.as_bytes(), &stat)
}

#[test]
fn each_kind_of_change_has_its_state() {
    let names = ["clean", "d/deleted", "executable", "modified", "staged"];
    let repo = SampleRepo::with(&names.map(|name| (name, "one")));
    assert_states(&repo, &[]);

    repo.remove("d/deleted");
    fs::set_permissions(repo.path("executable"), fs::Permissions::from_mode(0o755)).unwrap();
    repo.write("modified", "two");
    repo.write("new/file", "two");
    repo.write("staged", "two");
    repo.git("add staged");

    assert_states(
        &repo,
        &[
            ("d/deleted", Deleted),
            ("executable", Modified),
            ("modified", Modified),
            ("new/file", Untracked),
            ("staged", Staged),
        ],
    );
}

#[test]
fn a_directory_in_place_of_a_file_is_a_deletion_and_new_files() {
    let repo = SampleRepo::with(&[("a", "one")]);
    repo.remove("a");
    repo.write("a/b", "one");

    assert_states(&repo, &[("a", Deleted), ("a/b", Untracked)]);
}

#[test]
fn a_nested_repository_is_one_path_and_a_nested_worktree_is_none() {
    let repo = SampleRepo::with(&[("a", "one")]);
    repo.git("init -q nested");
    repo.write("nested/file", "one");
    repo.git("worktree add -q task");

    assert_states(&repo, &[("nested/", Untracked)]);
}

#[test]
fn files_get_the_hashes_that_git_gives_them() {
    let repo = SampleRepo::with(&[("tracked", "one")]);
    repo.write("tracked", "two");
    repo.write("untracked", "three");
    symlink("tracked", repo.path("link")).unwrap();

    let dirty = dirty(&repo, HashCaching::Consult);
    repo.git("add -A");

    assert_eq!(dirty.len(), 3);
    for (path, versions) in dirty {
        let file = versions.file.unwrap();
        let ours = format!("{:o} {} 0\t{path}", file.mode, file.id);
        assert_eq!(ours, repo.git(&format!("ls-files --stage {path}")));
    }
}

#[test]
fn line_endings_that_git_converts_are_no_change() {
    let attributes = (".gitattributes", "*.txt text eol=crlf\n");
    let repo = SampleRepo::with(&[attributes, ("a.txt", "one\n"), ("a.bin", "one\n")]);
    repo.write("a.txt", "one\r\n");
    repo.write("a.bin", "one\r\n");

    assert_states(&repo, &[("a.bin", Modified)]);
}

#[test]
fn the_ignore_rules_leave_what_gits_do() {
    let repo = SampleRepo::with(&[
        (".gitignore", "*.log\n!keep.log\nbuild/\n/top\n"),
        ("sub/.gitignore", "!other.log\nlocal\n"),
    ]);
    repo.write(".git/info/exclude", "excluded\n");
    let paths = "a.log keep.log build/keep.log sub/build top sub/top sub/other.log sub/local \
                 local sub/excluded";
    for path in paths.split(' ') {
        repo.write(path, "x");
    }

    let dirty = dirty(&repo, HashCaching::Consult);
    let ours: Vec<_> = dirty.keys().map(ToString::to_string).collect();

    let left = ["keep.log", "local", "sub/build", "sub/other.log", "sub/top"];
    assert_eq!(ours, left);
    assert_eq!(ours.join("\n"), repo.git("ls-files -o --exclude-standard"));
    assert!(is_ignored(&repo.checkout(), Path::new("build")).unwrap());
    assert!(!is_ignored(&repo.checkout(), Path::new("sub/build")).unwrap());
}

#[test]
fn a_conditional_include_applies_on_its_branch_alone() {
    let repo = SampleRepo::with(&[("a", "one")]);
    repo.write(".git/patterns", "notes\n");
    repo.write(".git/extra", "[core]\nexcludesFile = .git/patterns\n");
    repo.git("config includeIf.onbranch:task/.path extra");
    assert!(!is_ignored(&repo.checkout(), Path::new("notes")).unwrap());

    repo.git("switch -q -c task/one");
    assert!(is_ignored(&repo.checkout(), Path::new("notes")).unwrap());
}

#[test]
fn the_hash_cache_does_not_hide_a_change_of_the_same_size() {
    let repo = SampleRepo::with(&[]);
    repo.write("new", "one");
    let fingerprint = || dirty(&repo, HashCaching::Update)[&b"new"[..]].fingerprint();

    let first = fingerprint();
    assert_eq!(fingerprint(), first);

    repo.write("new", "two");
    assert_ne!(fingerprint(), first);
}

#[test]
fn work_is_measured_from_where_the_branch_left_its_base() {
    let repo = SampleRepo::with(&[("reverted", "one")]);
    let fork = repo.git("rev-parse HEAD");
    repo.write("on-main", "one");
    repo.commit("later");
    repo.git(&format!("switch -q -c task {fork}"));
    repo.write("committed", "one");
    repo.write("reverted", "two");
    repo.commit("work");
    repo.write("reverted", "one");
    repo.write("untracked", "one");

    let checkout = repo.checkout();
    let commits = Commits(checkout.repo.open().unwrap());
    let work = work(&checkout, &commits, &Baseline::default()).unwrap();

    assert_eq!(work.fork.unwrap().to_string(), fork);
    assert_eq!(work.changes.commits, 1);
    assert_eq!(work.changes.files, ["committed", "untracked"]);
    assert_eq!(work.dirty, 2);
}

#[test]
fn the_inventory_has_what_git_status_would_miss() {
    let repo = SampleRepo::with(&[("assumed", "one"), ("cut", "one"), ("staged", "one")]);
    repo.git("update-index --assume-unchanged assumed");
    repo.write("assumed", "changed");
    repo.write("cut", "");
    repo.write("staged", "two");
    repo.git("add staged");
    repo.write("staged", "one");
    let staged = repo.git("rev-parse :staged").parse().unwrap();

    let found = inventory(&repo.checkout()).unwrap().uncommitted;

    let expected = [
        (Path::new("assumed").into(), Uncommitted::File),
        (Path::new("cut").into(), Uncommitted::Truncation),
        (Path::new("staged").into(), Uncommitted::Staged(staged)),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_worktree_whose_git_file_cannot_be_examined_does_not_pass_for_empty() {
    let repo = SampleRepo::with(&[("a", "one")]);
    repo.git("worktree add -q task");
    repo.write("task/notes", "work");
    let task = checkout_at(&repo.path("task"));
    repo.remove("task/.git");
    symlink(".git", repo.path("task/.git")).unwrap();

    let error = inventory(&task.unwrap().unwrap()).err().unwrap();

    assert!(error.message.contains("cannot read"), "{error}");
}

#[test]
fn a_checkout_is_emptied_when_only_its_dotfiles_are_left() {
    let repo = SampleRepo::with(&[(".gitignore", ""), ("a", "one"), ("d/b", "one")]);
    repo.remove("a");
    assert!(!is_emptied(&repo.checkout()).unwrap());

    repo.remove("d/b");
    assert!(is_emptied(&repo.checkout()).unwrap());
}

#[test]
fn a_checkout_that_cannot_be_examined_is_not_emptied() {
    let repo = SampleRepo::with(&[("a", "one")]);
    symlink("loop", repo.path("loop")).unwrap();
    let mut checkout = repo.checkout();
    checkout.root = repo.path("loop");

    assert!(!is_emptied(&checkout).unwrap());
}

#[test]
fn git_holds_what_is_committed_or_stashed_but_not_what_is_staged() {
    let repo = SampleRepo::with(&[("d/a", "one")]);
    let committed = repo.git("rev-parse HEAD:d/a").parse().unwrap();
    let expected = FileStanding::Committed(committed, CheckoutForm::Exact);
    assert_eq!(standing(&repo, "d/a"), expected);

    repo.write("d/a", "two");
    repo.write("new", "two");
    repo.git("add d/a");
    assert_eq!(standing(&repo, "d/a"), FileStanding::Changed);
    assert_eq!(standing(&repo, "new"), FileStanding::New);

    repo.git("stash -q -u");
    repo.git("stash apply -q");
    let mut holdings = Holdings::of(&repo.checkout()).unwrap();
    for path in ["d/a", "new"] {
        assert!(holdings.is_stashed(path.as_bytes(), &lstat(&repo.path(path)).unwrap()));
    }
}

/// Git is the judge: each file is deleted and checked out again.
#[test]
fn a_file_counts_as_committed_only_if_a_checkout_gives_its_bytes_back() {
    let rules = "*.crlf text eol=crlf\n*.lf text\n*.auto text=auto eol=crlf\n*.id ident\n\
                 *.nb filter=strip\n[attr]dos text eol=crlf\n*.macro dos\n*.info -text\n";
    let repo = SampleRepo::with(&[
        (".gitattributes", rules),
        ("d/.gitattributes", "*.crlf -text\n"),
    ]);
    repo.write(".git/info/attributes", "*.info text eol=crlf\n");
    repo.write(".git/strip", "grep -v OUT\n");
    let config = repo.read(".git/config") + "[filter \"strip\"]\nclean = sh .git/strip\n";
    repo.write(".git/config", &config);

    let large = "a\n".repeat(3 << 20);
    let contents = [
        "a\nb\n",
        "a\r\nb\r\n",
        "a\r\nb\n",
        "\0\n",
        "a\n$Id$\nOUT\n",
        &large,
    ];
    let mut paths = Vec::new();
    for kind in ["plain", "crlf", "lf", "auto", "id", "nb", "macro", "info"] {
        for (number, content) in contents
            .iter()
            .enumerate()
            .take(if kind < "d" { 6 } else { 5 })
        {
            for dir in ["", "d/"] {
                let path = format!("{dir}{number}.{kind}");
                repo.write(&path, content);
                paths.push((path, content));
            }
        }
    }
    repo.commit("all");
    let mut holdings = Holdings::of(&repo.checkout()).unwrap();
    let mut standings = Vec::new();
    for (path, _) in &paths {
        standings.push(holdings.standing(path.as_bytes(), &lstat(&repo.path(path)).unwrap()));
        repo.remove(path);
    }

    repo.git("checkout -q .");

    for ((path, content), standing) in paths.iter().zip(standings) {
        // No filter is run to find out, and git's own rewriting is not relied on.
        let is_rewritten = path.ends_with(".nb") || path.ends_with(".id");
        if repo.read(path) == **content && !is_rewritten {
            assert!(matches!(standing, FileStanding::Committed(..)), "{path}");
        } else {
            assert_eq!(standing, FileStanding::Converted, "{path}");
        }
    }
}
