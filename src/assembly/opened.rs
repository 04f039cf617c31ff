//! Changing the mode, the owner or the times of a file through a descriptor that is open for writing.
//!
//! Landlock let the jail open it, so the file is the jail's to change, and its path need not be looked up. That does
//! not follow for a file that the command was given, or that the git rules served, so those take the long way.

use std::collections::HashSet;
use std::os::fd::OwnedFd;
use std::sync::Mutex;

use nix::sys::stat::fstat;

use crate::channel::protocol::Inherited;
use crate::core::base::lock;
use crate::core::call::decode::CallerPath;
use crate::core::call::{Call, Caller, Meta, Op, Target};

/// Beyond this, every call takes the long way.
const MOST: usize = 200_000;

/// The files that the git rules have opened for this run, by device and inode. `None` once there are too many.
pub struct ServedByGit(Mutex<Option<HashSet<(u64, u64)>>>);

impl Default for ServedByGit {
    fn default() -> Self {
        Self(Mutex::new(Some(HashSet::new())))
    }
}

impl ServedByGit {
    pub fn note(&self, file: &OwnedFd) {
        let served = &mut *lock(&self.0);
        match (
            served.as_mut().filter(|served| served.len() < MOST),
            fstat(file),
        ) {
            (Some(served), Ok(stat)) => drop(served.insert((stat.st_dev, stat.st_ino))),
            _ => *served = None,
        }
    }

    /// The file of such a call, if the jail is sure to have opened it itself.
    pub fn own_file<'a>(
        &self,
        call: &Call<CallerPath>,
        caller: &Caller<'_>,
        mut given: impl Iterator<Item = &'a Inherited>,
    ) -> Option<Target> {
        let is_plain = matches!(
            call.op,
            Op::Meta(Meta::Chmod(_) | Meta::Chown(..) | Meta::Times(_))
        );
        let file = caller.file_being_written(
            Some(call.target.from)
                .filter(|fd| is_plain && call.target.path.is_none() && *fd >= 0)?,
        )?;
        let (device, inode) = file.stat().map(|stat| (stat.st_dev, stat.st_ino)).ok()?;
        let is_given = given.any(|given| *given == Inherited { device, inode });
        (!is_given
            && lock(&self.0)
                .as_ref()
                .is_some_and(|served| !served.contains(&(device, inode))))
        .then_some(file)
    }
}
