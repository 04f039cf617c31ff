//! Finding the jail's processes. wtjail is their subreaper, so all of them are its descendants.
//!
//! It relies on `/proc`. A process can end at any moment, so one whose files cannot be read is
//! taken to have ended.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs;
use std::path::Path;

use nix::unistd::Pid;

use super::details::{process_id, sum_of_fields};
use super::stat::ProcessStat;
use crate::core::base::Ignore;
use crate::core::call::Caller;

/// Every process of the machine that can be seen.
pub fn all() -> Vec<Pid> {
    let listing = fs::read_dir("/proc").ignore("listing the processes");
    let names = listing.into_iter().flatten().flatten();
    let pids = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.map(Pid::from_raw).collect()
}

/// The children of every process, by its pid.
fn family() -> HashMap<i32, Vec<i32>> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    for pid in all().into_iter().map(Pid::as_raw) {
        if let Some(parent) = parent_of(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// The confined descendants of this process.
pub fn jailed() -> Vec<Pid> {
    let mut children = family();
    let Some(mut found) = children.remove(&Pid::this().as_raw()) else {
        return Vec::new();
    };

    // A shell that ran wtjail by `exec` may have left it other children, which are not wtjail's to
    // end. Only the jail's have more seccomp filters than wtjail itself.
    if let Some(own) = seccomp_filters("self") {
        found.retain(|pid| seccomp_filters(pid).is_some_and(|theirs| theirs > own));
    }

    with_descendants(found, children)
}

/// The children of `process`, and then theirs.
pub fn descendants<'a>(process: &Caller<'a>) -> Vec<Caller<'a>> {
    let mut children = family();
    let Some(own) = children.remove(&process_id(process).cast_signed()) else {
        return Vec::new();
    };
    let all = with_descendants(own, children).into_iter();
    all.map(|pid| Caller::new(process.proc, pid)).collect()
}

fn with_descendants(mut found: Vec<i32>, mut children: HashMap<i32, Vec<i32>>) -> Vec<Pid> {
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        if let Some(its_children) = children.remove(pid) {
            found.extend(its_children);
        }
        next += 1;
    }
    found.into_iter().map(Pid::from_raw).collect()
}

pub fn exists(pid: u32) -> bool {
    Path::new("/proc").join(pid.to_string()).exists()
}

fn parent_of(pid: i32) -> Option<i32> {
    let line = fs::read(format!("/proc/{pid}/stat")).ok()?;
    Some(ProcessStat::parse(&line)?.parent)
}

/// How many seccomp filters a process has.
fn seccomp_filters(process: impl Display) -> Option<u64> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    sum_of_fields(&status, &["Seccomp_filters"])
}
