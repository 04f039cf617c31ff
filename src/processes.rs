//! Finding the jail's processes. wtjail is their subreaper, so all of them are its descendants.

use std::collections::HashMap;
use std::fs;

use nix::unistd::Pid;

/// How many seccomp filters a process has.
fn filters(process: impl std::fmt::Display) -> Option<u32> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    String::from_utf8_lossy(&status)
        .lines()
        .find_map(|line| line.strip_prefix("Seccomp_filters:")?.trim().parse().ok())
}

/// Every process's children.
pub fn family() -> HashMap<i32, Vec<i32>> {
    let mut children: HashMap<i32, Vec<i32>> = HashMap::new();
    let parent_of = |pid: i32| {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        std::str::from_utf8(after_name)
            .ok()?
            .split_whitespace()
            .nth(1)?
            .parse()
            .ok()
    };
    for pid in fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    {
        children
            .entry(parent_of(pid).unwrap_or(0))
            .or_default()
            .push(pid);
    }
    children
}

/// The confined descendants of this process. A shell that ran it by `exec` may have left it other children, and those
/// are not wtjail's to end.
pub fn jailed() -> Vec<Pid> {
    let mut children = family();
    let own = filters("self");
    let mut found = children.remove(&Pid::this().as_raw()).unwrap_or_default();
    found.retain(|pid| own.is_none() || filters(pid) > own);
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found.into_iter().map(Pid::from_raw).collect()
}
