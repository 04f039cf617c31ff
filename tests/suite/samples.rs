//! Putting the samples in `tests/fixtures` into a lab.
//!
//! A released wtjail wrote each sample in a lab, whose commits are always the same. `$NAME` in a
//! sample stands for what differs between labs: paths, birth times, stamps and inodes.
//!
//! Never change a sample. A new release that stores something new gets a directory of its own.

use std::fs::{self, Metadata};
use std::mem::discriminant;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;

use crate::lab::Lab;

/// Writes `sample` to `path`, with `values`, the worktree's birth time and the lab's paths filled
/// in.
#[track_caller]
pub fn install(lab: &Lab, path: &str, sample: &str, values: &[(&str, Value)]) {
    let mut text = sample.replace("$WT_BORN", &worktree_born(lab, "wt").to_string());
    for (name, value) in values {
        text = text.replace(name, &value.to_string());
    }

    lab.write(path, &lab.expand(&text));
}

pub fn metadata(lab: &Lab, in_git_dir: &str) -> Metadata {
    fs::metadata(lab.expand(&format!("$MAIN/.git/{in_git_dir}"))).unwrap()
}

pub fn nanoseconds(time: SystemTime) -> Value {
    let since_epoch = time.duration_since(UNIX_EPOCH).unwrap();
    u64::try_from(since_epoch.as_nanos()).unwrap().into()
}

/// When a file in the git directory was last written.
pub fn stamp(lab: &Lab, in_git_dir: &str) -> Value {
    nanoseconds(metadata(lab, in_git_dir).modified().unwrap())
}

/// When a worktree was made. Not every file system keeps birth times.
pub fn worktree_born(lab: &Lab, name: &str) -> Value {
    match metadata(lab, &format!("worktrees/{name}")).created() {
        Ok(born) => nanoseconds(born),
        Err(_) => stamp(lab, &format!("worktrees/{name}/commondir")),
    }
}

/// Asserts that each field of `old`, at any depth, is in `new` with the same type. The items of
/// lists are paired in order.
pub fn assert_keeps_shape(old: &Value, new: Option<&Value>, place: &str) {
    let Some(new) = new else {
        panic!("{place} is gone");
    };

    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                assert_keeps_shape(old, new.get(key), &format!("{place}.{key}"));
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            for (at, old) in old.iter().enumerate() {
                assert_keeps_shape(old, new.get(at), &format!("{place}[{at}]"));
            }
        }
        _ => assert!(
            discriminant(old) == discriminant(new),
            "{place} was {old}, and is {new}"
        ),
    }
}
