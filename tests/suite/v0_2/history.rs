//! What is kept of past runs: checkpoints, the log, reports and remembered hashes.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use super::{digest, private_dir};
use crate::lab::{Lab, column};
use crate::samples::{assert_keeps_shape, install};

#[test]
fn a_checkpoint_and_its_blob() {
    let lab = Lab::new();
    let dir = private_dir(&lab, "checkpoints");
    let checkpoint = format!("{dir}/worktrees/{}/2a1567cae1.jsonl", digest(&lab, "$WT"));
    let hash = "d5d52eb1da8d32a33d92da2151eccf790a297de64217094d16475a4962d1a0ed";
    install(
        &lab,
        &checkpoint,
        fixture!("checkpoint/checkpoint.jsonl"),
        &[],
    );
    lab.write(&format!("{dir}/blobs/{hash}"), fixture!("checkpoint/blob"));

    lab.sh(r#"says 'rm f' wtjail checkpoints
        wtjail undo
        same "$(cat f) $(stat -c %a f)" 'stored 644'"#);
}

#[test]
fn a_runs_log_adds_up_to_its_report() {
    let lab = Lab::new().with("LEFT", "/tmp/left");
    let dir = private_dir(&lab, "log");
    install(
        &lab,
        &format!("{dir}/b8726780b7.jsonl"),
        fixture!("log.jsonl"),
        &[],
    );
    install(&lab, "$LAB/old.json", fixture!("report.json"), &[]);
    lab.sh(&format!(
        r#"mkdir "{dir}/newest"
        ln -s ../b8726780b7.jsonl "{dir}/newest/{}""#,
        digest(&lab, "$WT")
    ));

    let reports = lab.sh_json("wtjail log --run b8726780b7 --json");
    let mut old = lab.json("$LAB/old.json");
    old["run"]["kind"] = "command".into();
    for violation in old["violations"].as_array_mut().unwrap() {
        let hint = violation["hint"].as_str().unwrap();
        let offer = ", or ask the user for `wtjail allow wt --ref refs/tags/v1`";
        violation["hint"] = hint.replace(offer, "").into();
        violation["allow"] = serde_json::Value::Null;
    }
    for (field, old) in old.as_object().unwrap() {
        assert_eq!(reports[0][field], *old, "{field}");
    }

    // `list` leaves out a run that is older than its worktree, so this one moves to the future.
    lab.sh(&format!(
        r#"sed -i 's/"time":"2026/"time":"2126/' "{dir}/b8726780b7.jsonl""#
    ));
    let worktrees = lab.sh_json("wtjail list --json");
    assert_eq!(worktrees[0]["last_run"]["id"], "b8726780b7");
}

#[test]
fn a_new_report_has_every_field_of_an_old_one() {
    // The jail makes this entry of /tmp, and dropping it here removes it.
    let left = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    fs::remove_file(&left).unwrap();
    let lab = Lab::new().with("LEFT", left.path().to_str().unwrap());
    let old: Value = serde_json::from_str(fixture!("report.json")).unwrap();

    // This is the sample's command. It waits for the operator to cause drift.
    let script = format!("set +e; {}", old["command"][2].as_str().unwrap());
    let jail = lab.start("--touches done", &script);
    lab.sh(r#"await -e up.log
        wtjail allow wt "$OUT"
        cd "$MAIN"
        git commit -q --allow-empty -m operator
        echo x >> b
        touch "$WT/go.log""#);

    assert_keeps_shape(&old, Some(&lab.end(jail).report), "report");
}

#[test]
fn the_remembered_hash_of_an_untracked_file() {
    // The sample is one record and a checksum. The record is five numbers and then a hash.
    let sample = include_bytes!("../../fixtures/v0.2/hashes");
    let (old_record, checksum) = sample.split_at(72);
    assert_eq!(checksum, crc32fast::hash(old_record).to_be_bytes());

    // This file's content differs from the sample's, which shows where the hash comes from.
    let lab = Lab::new().given(r#"echo different > "$MAIN/untracked""#);
    let file = fs::metadata(lab.expand("$MAIN/untracked")).unwrap();
    let modified = file.mtime() * 1_000_000_000 + file.mtime_nsec();
    let changed = file.ctime() * 1_000_000_000 + file.ctime_nsec();
    let record = [
        &file.ino().to_be_bytes(),
        &file.dev().to_be_bytes(),
        &old_record[16..24],
        &modified.to_be_bytes(),
        &changed.to_be_bytes(),
        &old_record[40..],
    ]
    .concat();
    let checksum = crc32fast::hash(&record).to_be_bytes();
    let path = format!("{}/untracked", private_dir(&lab, "hashes-v1"));
    fs::write(path, [&record[..], &checksum].concat()).unwrap();

    let snapshot = lab.sh_json("wtjail snapshot");

    let remembered = lab.sh("echo untracked | git hash-object --stdin");
    assert_eq!(
        column(&snapshot["dirty"], "content"),
        [format!("- 100644:{remembered}")]
    );
}
