//! `limits.free_disk`: on a file system that is down to that, a jail opens no file for writing and
//! makes none. Deleting still works.
//!
//! A write to a file that is open already is not trapped. `budgets` ends the process that makes it.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex};

use nix::fcntl::OFlag;
use nix::sys::stat::{SFlag, fstat};
use nix::sys::statvfs::{Statvfs, fstatvfs};

use crate::agents::PROFILES;
use crate::agents::cause::Cause;
use crate::core::base::{glob, lock};
use crate::core::broker::{Case, Guard, Jail, Objection, Ruling};
use crate::core::call::{Call, Op};
use crate::core::plan::Plan;
use crate::core::terms::Code;
use crate::explain::cause_of;
use crate::state::free_bytes;
use crate::wording::rough_size;

/// Emptying a file of this size is a way to delete it.
const LARGE: i64 = 1 << 20;

/// The file systems that a run writes, and how much has to stay free on each.
pub struct Disks {
    pub keep_free: u64,
    /// A file or a directory on each, by its device.
    written: Mutex<HashMap<u64, Arc<OwnedFd>>>,
}

impl Disks {
    pub fn new(keep_free: u64) -> Self {
        let disks = Self {
            keep_free,
            written: Mutex::default(),
        };
        // The command writes to these without opening them.
        for output in [io::stdout().as_fd(), io::stderr().as_fd()] {
            if fstat(output).is_ok_and(|found| found.st_mode & libc::S_IFMT == libc::S_IFREG) {
                disks.add(output);
            }
        }
        disks
    }

    pub fn written(&self) -> Vec<(u64, Arc<OwnedFd>)> {
        let written = lock(&self.written);
        written
            .iter()
            .map(|(device, place)| (*device, Arc::clone(place)))
            .collect()
    }

    fn add(&self, place: BorrowedFd<'_>) {
        let Ok(found) = fstat(place) else {
            return;
        };
        let mut written = lock(&self.written);
        if !written.contains_key(&found.st_dev)
            && let Ok(own) = place.try_clone_to_owned()
        {
            written.insert(found.st_dev, Arc::new(own));
        }
    }

    /// The objection to filling the file system of `path`. `instead` ends its hint.
    pub fn objection(&self, path: &Path, instead: &str) -> Box<Objection> {
        let limit = rough_size(self.keep_free);
        let hint = format!("this disk is down to the {limit} that must stay free; {instead}");
        Objection::new(Code::Disk, path, hint)
    }

    /// Many small files can use up the inodes first, so the same share of those stays free.
    fn is_low(&self, disk: &Statvfs) -> bool {
        let share = self.keep_free as f64 / size_of_disk(disk) as f64;
        free_bytes(disk) < self.keep_free
            || (disk.files_available() as f64) < share * disk.files() as f64
    }

    /// One that could never have that much free, as a container's `/dev/shm`, is left alone unless
    /// the worktree is on it.
    fn applies_to(&self, disk: &Statvfs, plan: &Plan, path: &Path) -> bool {
        let size = size_of_disk(disk);
        size > self.keep_free || (size > 0 && plan.is_in_worktree(path))
    }
}

pub struct DiskGuard(pub Arc<Disks>);

impl Guard for DiskGuard {
    fn check(&self, _: &Jail, case: &Case<'_>) -> Option<Ruling> {
        let (call, disk) = self.disk_written_by(case)?;
        // The agent has to live, and to be told. Git needs its locks even to delete.
        if !self.0.is_low(&disk)
            || empties_a_large_file(call)
            || is_gits_lock(case.jail, &call.target.path)
            || is_for_an_agents_shell(&call.target.path)
            || cause_of(case.caller) == Some(Cause::Program)
        {
            return None;
        }
        let instead = "delete what is not needed, which still works, or tell the user";
        Some(Ruling::RefuseIfAllowed(
            self.0.objection(&call.target.path, instead),
        ))
    }

    fn note_allowed(&self, _: &Jail, case: &Case<'_>) {
        if let Some((call, _)) = self.disk_written_by(case) {
            self.0.add(call.target.at().0);
        }
    }
}

impl DiskGuard {
    fn disk_written_by<'a>(&self, case: &'a Case<'_>) -> Option<(&'a Call, Statvfs)> {
        let call = case.request.call().filter(|call| takes_room(call))?;
        let disk = fstatvfs(call.target.at().0).ok()?;
        let applies = self
            .0
            .applies_to(&disk, &case.jail.plan(), &call.target.path);
        applies.then_some((call, disk))
    }
}

fn size_of_disk(disk: &Statvfs) -> u64 {
    disk.blocks().saturating_mul(disk.fragment_size())
}

fn takes_room(call: &Call) -> bool {
    let target = &call.target;
    match call.op {
        Op::Open { flags, .. } if flags.contains(OFlag::O_TMPFILE) => true,
        Op::Open { .. } if target.exists() => target.is(SFlag::S_IFREG) && !call.only_reads(),
        Op::Open { .. } | Op::Mkdir { .. } | Op::Symlink { .. } | Op::Mknod { .. } => true,
        _ => false,
    }
}

fn empties_a_large_file(call: &Call) -> bool {
    matches!(call.op, Op::Open { flags, .. } if flags.contains(OFlag::O_TRUNC))
        && call.target.stat().is_ok_and(|found| found.st_size >= LARGE)
}

fn is_gits_lock(jail: &Jail, path: &Path) -> bool {
    jail.git.holding(path).is_some() && path.extension().is_some_and(|end| end == "lock")
}

fn is_for_an_agents_shell(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let mut globs = PROFILES.iter().flat_map(|profile| profile.shell_files);
    globs.any(|pattern| glob::matches_name(pattern.as_bytes(), name))
}
