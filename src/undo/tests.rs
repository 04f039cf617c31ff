//! Files are saved and destroyed in a real checkout, and then put back.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use nix::fcntl::AT_FDCWD;

use super::request::{UndoRequest, Undone};
use crate::core::base::files::remove_tree;
use crate::core::base::{ErrorKind, Result};
use crate::observers::checkpoint::{
    CheckpointSaver, Content, Destruction, Harm, Pace, Purpose, RunningCommand, SavedEntry, Store,
    Taker, WorktreePlace, Writer,
};
use crate::spec::Retention;
use crate::status::repo_for_tests::SampleRepo;

const NEWEST: UndoRequest = UndoRequest {
    to: None,
    paths: Vec::new(),
    is_dry_run: false,
    root: None,
};

fn store(repo: &SampleRepo) -> Store {
    Store::of(&repo.path(".git"), Retention::default())
}

/// Saves `path` in a checkpoint of its own, and removes it.
fn lose(repo: &SampleRepo, path: &str) {
    let command = RunningCommand {
        identity: (1, 1),
        line: format!("rm -r {path}"),
        pace: Pace::Deleting,
        taker: Taker::Program,
    };
    let absolute = repo.path(path);
    let place = WorktreePlace {
        dir: AT_FDCWD,
        name: absolute.as_os_str(),
        path: path.as_bytes(),
    };
    let destruction = Destruction {
        command: &command,
        harm: Harm::Removes,
        moving: None,
    };

    let mut saver = CheckpointSaver::new(&repo.checkout(), store(repo), None, Default::default());
    saver.save(place, destruction);
    assert!(saver.close().is_empty());
    remove_tree(&absolute).unwrap();
}

fn try_undo(repo: &SampleRepo, request: &UndoRequest) -> Result<Undone> {
    let may_write = |path: &Path| !path.ends_with("closed");
    request.run(&store(repo), &repo.checkout(), None, &may_write)
}

fn undo(repo: &SampleRepo, request: &UndoRequest) -> Undone {
    try_undo(repo, request).unwrap()
}

fn undo_to(repo: &SampleRepo, id: Option<String>) -> Undone {
    assert!(id.is_some());
    undo(repo, &UndoRequest { to: id, ..NEWEST })
}

#[test]
fn a_tree_comes_back_with_its_modes_links_and_converted_files() {
    let attributes = (".gitattributes", "*.txt text eol=crlf\n");
    let repo = SampleRepo::with(&[attributes, ("d/clean", "one"), ("d/a.txt", "one\r\n")]);
    repo.write("d/script", "two");
    fs::set_permissions(repo.path("d/script"), Permissions::from_mode(0o750)).unwrap();
    symlink("script", repo.path("d/link")).unwrap();
    lose(&repo, "d");

    let mut undone = undo(&repo, &NEWEST);

    undone.files.sort();
    assert_eq!(undone.files, ["d/a.txt", "d/clean", "d/link", "d/script"]);
    assert_eq!(undone.replaced, None);
    assert_eq!(repo.read("d/a.txt"), "one\r\n");
    assert_eq!(repo.read("d/clean"), "one");
    assert_eq!(repo.read("d/link"), "two");
    let mode = repo
        .path("d/script")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o7777, 0o750);
}

#[test]
fn each_plain_undo_goes_one_checkpoint_further_back() {
    let repo = SampleRepo::with(&[]);
    for content in ["one", "two"] {
        repo.write("a", content);
        lose(&repo, "a");
    }

    undo(&repo, &NEWEST);
    assert_eq!(repo.read("a"), "two");

    let second = undo(&repo, &NEWEST);
    assert_eq!(repo.read("a"), "one");
    assert!(!undo(&repo, &NEWEST).undone);

    undo_to(&repo, second.replaced);
    assert_eq!(repo.read("a"), "two");
}

#[test]
fn a_dry_run_changes_nothing_and_paths_choose_whole_names() {
    let repo = SampleRepo::with(&[]);
    repo.write("d/a", "one");
    repo.write("d/ab", "one");
    lose(&repo, "d");
    let mut request = UndoRequest {
        root: None,
        to: None,
        paths: vec![Path::new("d/a").into()],
        is_dry_run: true,
    };

    assert_eq!(undo(&repo, &request).files, ["d/a"]);
    assert!(!repo.path("d").exists());

    request.is_dry_run = false;
    assert_eq!(undo(&repo, &request).files, ["d/a"]);
    assert_eq!(undo(&repo, &NEWEST).files, ["d/ab"]);
}

#[test]
fn a_symlink_on_the_way_is_replaced_and_not_followed() {
    let repo = SampleRepo::with(&[("elsewhere/kept", "one")]);
    repo.write("d/a", "two");
    lose(&repo, "d");
    symlink("elsewhere", repo.path("d")).unwrap();

    let undone = undo(&repo, &NEWEST);
    assert_eq!(repo.read("d/a"), "two");
    assert!(!repo.path("elsewhere/a").exists());

    undo_to(&repo, undone.replaced);
    assert_eq!(repo.read("d/kept"), "one");
}

#[test]
fn a_file_that_is_there_already_is_not_replaced() {
    let repo = SampleRepo::with(&[]);
    repo.write("a", "one");
    lose(&repo, "a");
    repo.write("a", "one");

    assert_eq!(undo(&repo, &NEWEST).replaced, None);
    assert_eq!(repo.git("status --porcelain"), "?? a");
}

#[test]
fn a_closed_path_fails_alone_and_does_not_hold_up_later_undos() {
    let repo = SampleRepo::with(&[]);
    repo.write("d/closed", "one");
    repo.write("d/open", "one");
    lose(&repo, "d");

    let undone = undo(&repo, &NEWEST);

    assert_eq!(undone.files, ["d/open"]);
    let expected = ["d/closed: it is not this worktree's to change"];
    assert_eq!(undone.failures, expected);
    assert!(!undo(&repo, &NEWEST).undone);
}

#[test]
fn damaged_content_replaces_nothing() {
    let repo = SampleRepo::with(&[]);
    repo.write("a", "one");
    lose(&repo, "a");
    repo.write("a", "two");
    let blobs = format!(".git/wtjail/checkpoints/{}/blobs", nix::unistd::geteuid());
    let blob = fs::read_dir(repo.path(&blobs)).unwrap().next().unwrap();
    fs::write(blob.unwrap().path(), "bad").unwrap();

    let undone = undo(&repo, &NEWEST);

    assert_eq!(undone.failures, ["a: its saved content is damaged"]);
    assert_eq!(repo.read("a"), "two");
}

#[test]
fn a_stored_path_that_leaves_the_worktree_is_refused() {
    let repo = SampleRepo::with(&[("a", "one")]);
    let mut writer = Writer::new(&store(&repo), &repo.root, None, "rm".into(), Purpose::Loss);
    let bad_paths = ["../outside", ".git/new", "d//b", ""];
    for path in bad_paths {
        let link = Content::Symlink(Path::new("a").into());
        let entry = SavedEntry::new(path.as_bytes(), 0o777, link);
        writer.mention(entry).unwrap();
    }
    let absolute = repo.path("a");
    let place = WorktreePlace {
        dir: AT_FDCWD,
        name: absolute.as_os_str(),
        path: b"a",
    };
    writer
        .save(place, &place.stat().unwrap().unwrap(), Harm::Removes)
        .unwrap();

    let undone = undo(&repo, &NEWEST);

    let expected = bad_paths.map(|path| format!("{path}: it is not a path in the worktree"));
    assert_eq!(undone.failures, expected);
}

#[test]
fn an_id_must_name_exactly_one_checkpoint() {
    let repo = SampleRepo::with(&[]);
    for path in ["a", "b"] {
        repo.write(path, "one");
        lose(&repo, path);
    }

    for (id, expected) in [("x", "has no checkpoint x"), ("", "has more than one")] {
        let to = Some(id.into());
        let error = try_undo(&repo, &UndoRequest { to, ..NEWEST })
            .err()
            .unwrap();
        assert_eq!(error.kind, ErrorKind::Usage);
        assert!(error.message.contains(expected), "{error}");
    }
}
