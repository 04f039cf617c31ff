//! Which checkpoints and blobs pruning leaves.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::prune::prune;
use super::{Purpose, Store, Writer};
use crate::report::Time;
use crate::spec::Retention;
use crate::state::BLOCK;

const ROOT: &str = "/worktree";

/// A store with one checkpoint of one file for each of `contents`, which is also its cause.
fn store_with(contents: &[&str]) -> (TempDir, Store) {
    let common = tempfile::tempdir().unwrap();
    let store = Store::of(common.path(), Retention::default());

    let source = common.path().join("source");
    for &content in contents {
        fs::write(&source, content).unwrap();
        let file = File::open(&source).unwrap();
        let mut writer = Writer::new(&store, Path::new(ROOT), None, content.into(), Purpose::Loss);
        writer.save_content(b"a", 0o644, file, 3).unwrap();
    }
    (common, store)
}

fn causes(store: &Store) -> Vec<String> {
    let checkpoints = store.list(Path::new(ROOT)).unwrap().checkpoints;
    checkpoints.into_iter().map(|at| at.header.cause).collect()
}

fn blob_count(store: &Store) -> usize {
    fs::read_dir(store.blobs_path()).unwrap().count()
}

#[test]
fn the_oldest_go_first_and_shared_content_counts_once() {
    let (_common, mut store) = store_with(&["old", "new", "new"]);
    store.retention.max_size = 3 * BLOCK;

    prune(&store).unwrap();

    assert_eq!(causes(&store), ["new", "new"]);
    assert_eq!(blob_count(&store), 1);
}

#[test]
fn the_newest_stays_whatever_its_size_but_not_whatever_its_age() {
    let (_common, mut store) = store_with(&["old", "new"]);
    store.retention.max_size = 1;
    prune(&store).unwrap();
    assert_eq!(causes(&store), ["new"]);

    // A checkpoint's time can be a few milliseconds ahead of the clock.
    std::thread::sleep(Duration::from_millis(100));
    store.retention.keep_for = Duration::ZERO;
    prune(&store).unwrap();
    assert!(causes(&store).is_empty());
    assert_eq!(blob_count(&store), 0);
}

#[test]
fn an_unreadable_checkpoint_keeps_all_blobs_until_it_expires() {
    let (_common, store) = store_with(&["one"]);
    let found = store.list(Path::new(ROOT)).unwrap();
    let path = store.file_of(&found.checkpoints[0].header);
    fs::write(&path, r#"{"version":2}"#).unwrap();

    prune(&store).unwrap();
    assert_eq!(blob_count(&store), 1);
    assert_eq!(store.list(Path::new(ROOT)).unwrap().unreadable, [&*path]);

    let file = File::open(&path).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    prune(&store).unwrap();
    assert_eq!(blob_count(&store), 0);
    assert!(!path.exists());
}

#[test]
fn an_open_checkpoint_and_the_last_one_offered_stay_whatever_their_size() {
    let (common, mut store) = store_with(&["offered before", "offered last", "plain"]);
    let found = store.list(Path::new(ROOT)).unwrap().checkpoints;
    let now = Time::now();
    store.mark_offered(&found[2], now).unwrap();
    store.mark_offered(&found[1], now.next()).unwrap();

    let mut writers = ["open", "newest"].map(|cause| {
        let mut writer = Writer::new(&store, Path::new(ROOT), None, cause.into(), Purpose::Loss);
        let file = File::open(common.path().join("source")).unwrap();
        writer.save_content(b"a", 0o644, file, 5).unwrap();
        Some(writer)
    });
    writers[1] = None;
    store.retention.max_size = 1;

    prune(&store).unwrap();

    assert_eq!(causes(&store), ["newest", "open", "offered last"]);
}

#[test]
fn a_checkpoint_that_is_too_large_by_itself_takes_no_older_one_with_it() {
    let large = "x".repeat(10 * BLOCK as usize);
    let (_common, mut store) = store_with(&["old", &large, "new"]);
    store.retention.max_size = 5 * BLOCK;

    prune(&store).unwrap();

    assert_eq!(causes(&store), ["new", "old"]);
}
