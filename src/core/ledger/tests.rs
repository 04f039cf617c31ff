//! Tests of the ledger, on real files.

use std::fs;
use std::path::PathBuf;

use tempfile::{TempDir, tempdir};

use super::file::{COMPACT_EVERY, MAIN_FILE};
use super::{ClaimKey, ClaimKind, Ledger, Proof};
use crate::core::base::bytes::Bytes;
use crate::core::repo::WorktreeId;
use crate::core::store::StateDir;

fn open(common: &TempDir) -> Ledger {
    Ledger::new(Some(StateDir::of(common.path())))
}

fn file(common: &TempDir) -> PathBuf {
    StateDir::of(common.path()).path(MAIN_FILE)
}

fn key(name: &str) -> ClaimKey {
    ClaimKey {
        by: WorktreeId::MAIN,
        kind: ClaimKind::Ref,
        name: name.as_bytes().into(),
    }
}

fn proof(stamp: i64) -> Proof {
    Proof {
        value: Bytes(b"id".into()),
        stamp: Some(stamp),
    }
}

fn note(ledger: &Ledger) -> String {
    ledger.note(&WorktreeId::MAIN).unwrap()
}

#[test]
fn a_claim_holds_for_other_jails_until_it_is_given_up() {
    let common = tempdir().unwrap();
    let writer = open(&common);
    let reader = open(&common);

    writer.record(key("a"), Some(proof(1)));
    assert!(reader.proves(&key("a"), &proof(1)));

    writer.record(key("a"), None);
    assert!(!reader.proves(&key("a"), &proof(1)));
}

#[test]
fn a_claim_proves_only_what_was_written_and_by_whom() {
    let ledger = Ledger::new(None);
    ledger.record(key("a"), Some(proof(1)));

    let mut packed = proof(1);
    packed.stamp = None;
    assert!(ledger.proves(&key("a"), &packed));

    let written_again = proof(2);
    assert!(!ledger.proves(&key("a"), &written_again));

    let mut moved = proof(1);
    moved.value = Bytes::default();
    assert!(!ledger.proves(&key("a"), &moved));

    let mut anothers = key("a");
    anothers.by.born = 1;
    assert!(!ledger.proves(&anothers, &proof(1)));
}

#[test]
fn the_last_two_proofs_count() {
    let ledger = Ledger::new(None);
    for stamp in [1, 2, 3] {
        ledger.record(key("a"), Some(proof(stamp)));
    }

    let proven = [1, 2, 3].map(|stamp| ledger.proves(&key("a"), &proof(stamp)));
    assert_eq!(proven, [false, true, true]);
}

#[test]
fn damage_voids_earlier_claims_and_is_mended_by_the_next() {
    let common = tempdir().unwrap();
    open(&common).record(key("old"), Some(proof(1)));
    let content = fs::read_to_string(file(&common)).unwrap();
    fs::write(file(&common), content + "{\"key\"").unwrap();

    let ledger = open(&common);
    assert!(!ledger.proves(&key("old"), &proof(1)));
    assert!(note(&ledger).contains("--allow-ref"));

    ledger.record(key("new"), Some(proof(1)));
    assert!(open(&common).proves(&key("new"), &proof(1)));
    assert_eq!(open(&common).note(&WorktreeId::MAIN), None);
}

#[test]
fn damage_inside_a_line_voids_claims_once_that_line_is_read() {
    let common = tempdir().unwrap();
    open(&common).record(key("a"), Some(proof(1)));
    open(&common).record(key("b"), Some(proof(1)));
    let content = fs::read_to_string(file(&common)).unwrap();
    let damaged = content.replace(r#""name":"b""#, r#""name":b"#);
    fs::write(file(&common), damaged).unwrap();

    let ledger = open(&common);
    assert!(!ledger.proves(&key("a"), &proof(1)));
    assert!(note(&ledger).contains("damaged"));
}

#[test]
fn a_newer_ledger_is_left_alone_and_claims_last_for_the_run() {
    let common = tempdir().unwrap();
    let content = b"{\"version\":2}\nanything\n";
    let state = StateDir::of(common.path());
    state.write(MAIN_FILE, content).unwrap();

    let ledger = open(&common);
    ledger.record(key("a"), Some(proof(1)));

    assert!(ledger.proves(&key("a"), &proof(1)));
    assert!(note(&ledger).contains("version 2"));
    assert_eq!(fs::read(file(&common)).unwrap(), content);
}

#[test]
fn a_ledger_that_becomes_unreadable_proves_nothing() {
    let common = tempdir().unwrap();
    let ledger = open(&common);
    ledger.record(key("a"), Some(proof(1)));
    assert!(ledger.proves(&key("a"), &proof(1)));

    fs::remove_file(file(&common)).unwrap();
    fs::create_dir(file(&common)).unwrap();

    assert!(!ledger.proves(&key("a"), &proof(1)));
    assert!(note(&ledger).contains("cannot be read"));
}

#[test]
fn compacting_keeps_only_live_claims() {
    let common = tempdir().unwrap();
    let ledger = open(&common);
    for number in 0..=COMPACT_EVERY {
        ledger.record(key(&number.to_string()), Some(proof(1)));
    }

    ledger.tidy(common.path(), |found| *found == key("7"));

    let content = fs::read_to_string(file(&common)).unwrap();
    assert_eq!(content.lines().count(), 2);
    assert!(open(&common).proves(&key("7"), &proof(1)));
}
