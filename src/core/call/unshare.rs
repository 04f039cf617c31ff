//! Giving one name of a hard-linked file a copy of its own, so that a change through it reaches no
//! other name.

use std::fs::{File, FileTimes};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use nix::sys::stat::SFlag;

use super::op::Op;
use super::target::{DELETED, PIN, Target};
use crate::core::base::bytes::{as_path, of_path};
use crate::core::base::files::Draft;
use crate::core::base::{Ignore, lock};
use crate::core::sys::fs::copy_xattrs;

impl Target {
    /// Whether a change to it would show under another name.
    pub fn has_other_names(&self) -> bool {
        let has_lost_its_name = !self.is_entry() && of_path(&self.path).ends_with(DELETED);
        let own_names = if has_lost_its_name { 0 } else { 1 };
        self.is(SFlag::S_IFREG) && self.stat().is_ok_and(|stat| stat.st_nlink > own_names)
    }

    /// Puts a copy in the file's place before `op` changes it, and returns that copy.
    pub(in crate::core) fn unshare(&self, op: &Op) -> io::Result<Self> {
        // Two callers must end up with the same copy.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _only_one = lock(&ONE_AT_A_TIME);

        let entry = self.look_again()?;
        if !entry.has_other_names() {
            return Ok(entry);
        }
        let mut original = entry.open_for_reading()?;
        let found = original.metadata()?;

        let (dir, name) = entry.at();
        let mut copy = Draft::new(dir, Draft::<File>::fresh_name(), 0o600, b"")?;
        if !matches!(op, Op::Open { flags, .. } if flags.contains(OFlag::O_TRUNC)) {
            // This goes through `copy_file_range`, which makes a reflink where the file system can.
            io::copy(&mut original, &mut copy.file)?;
        }

        copy_xattrs(original.as_fd(), copy.file.as_fd());
        // Only root can give a file away.
        fchown(&copy.file, Some(found.uid()), Some(found.gid())).ignore("keeping a copy's owner");
        copy.file.set_permissions(found.permissions())?;
        let times = FileTimes::new()
            .set_accessed(found.accessed()?)
            .set_modified(found.modified()?);
        copy.file.set_times(times)?;

        copy.place(name)?;
        self.look_again()
    }

    /// What has its name now. A descriptor that was opened before a copy was made stands for that
    /// copy.
    pub fn look_again(&self) -> io::Result<Self> {
        if self.is_entry() {
            let mut entry = Self::in_dir(self.at().0.try_clone_to_owned()?, self.path.clone());
            entry.ends_in_slash = self.ends_in_slash;
            return Ok(entry);
        }

        let named = of_path(&self.path);
        let path = as_path(named.strip_suffix(DELETED).unwrap_or(named));
        let how = OpenHow::new()
            .flags(PIN | OFlag::O_DIRECTORY)
            .resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        let dir = openat2(AT_FDCWD, path.parent().unwrap_or(path), how)?;

        let entry = Self::in_dir(dir, path.to_owned());
        if entry.is(SFlag::S_IFREG) {
            Ok(entry)
        } else {
            Err(Errno::ESTALE.into())
        }
    }
}
