//! Files in memory that take the writes aimed at hooks, so that installing what is already there
//! can succeed.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::mem;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::sys::stat::Mode;

use super::reason::{Culprit, LateRefusal, Reason};
use crate::core::base::Ignore;
use crate::core::base::files::{memory_file, open_regular, read_at_most};
use crate::core::sys::fs::proc_path;

/// Some hooks are compiled programs.
const MAX_HOOK: u64 = 64 << 20;

/// Each stand-in costs the broker a descriptor.
const MAX_STAND_INS: usize = 128;

pub struct HookContent {
    pub bytes: Vec<u8>,
    pub mode: u32,
}

impl HookContent {
    pub fn read(file: File) -> io::Result<Self> {
        let mode = file.metadata()?.permissions().mode();
        let bytes = read_at_most(file, MAX_HOOK)?;
        Ok(Self { bytes, mode })
    }
}

pub struct StandIn(File);

impl StandIn {
    pub fn new(content: &[u8], mode: u32) -> io::Result<Self> {
        let mut file = memory_file("wtjail")?;
        file.write_all(content)?;

        let stand_in = Self(file);
        stand_in.set_mode(mode)?;
        Ok(stand_in)
    }

    /// The owner keeps read and write permission, so that the file can be opened again.
    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        self.0
            .set_permissions(Permissions::from_mode(mode & 0o777 | 0o600))
    }

    /// Returns a descriptor with an offset of its own.
    pub fn open(&self, flags: OFlag) -> Result<OwnedFd, Errno> {
        let kept = flags & (OFlag::O_ACCMODE | OFlag::O_APPEND | OFlag::O_TRUNC);
        let path = proc_path(self.0.as_fd());
        open(path.as_str(), kept | OFlag::O_CLOEXEC, Mode::empty())
    }

    pub fn read(&self) -> io::Result<HookContent> {
        HookContent::read(self.open(OFlag::O_RDONLY)?.into())
    }

    fn is_same_as(&self, hook: &Path) -> io::Result<bool> {
        let written = self.read()?;
        let real = HookContent::read(open_regular(hook)?)?;

        // Only whether a hook can be run counts. The rest of its mode follows the umask.
        let runs_alike = written.mode & 0o100 == real.mode & 0o100;
        Ok(written.bytes == real.bytes && runs_alike && !fs::symlink_metadata(hook)?.is_symlink())
    }
}

/// What the jail believes that it has done to a path in `hooks/`.
pub enum HookChange {
    Removed,
    Written(StandIn),
    /// It made a new name, such as a temporary's. The real file is an empty placeholder.
    Added(StandIn),
}

impl HookChange {
    pub fn stand_in(&self) -> Option<&StandIn> {
        match self {
            Self::Removed => None,
            Self::Written(stand_in) | Self::Added(stand_in) => Some(stand_in),
        }
    }
}

#[derive(Default)]
pub struct StandIns(BTreeMap<PathBuf, (HookChange, Culprit)>);

impl StandIns {
    pub fn get(&self, path: &Path) -> Option<&HookChange> {
        self.0.get(path).map(|(change, _)| change)
    }

    pub fn has_room_for(&self, path: &Path) -> bool {
        self.0.len() < MAX_STAND_INS || self.0.contains_key(path)
    }

    pub fn set(&mut self, path: &Path, change: HookChange, culprit: Culprit) {
        self.0.insert(path.to_owned(), (change, culprit));
    }

    pub fn forget(&mut self, path: &Path) {
        self.0.remove(path);
    }

    /// Forgets every change, and returns a refusal for each that differs from the real file or
    /// cannot be compared with it.
    pub fn review(&mut self) -> Vec<LateRefusal> {
        let mut refused = Vec::new();
        for (path, (change, culprit)) in mem::take(&mut self.0) {
            if let HookChange::Written(stand_in) = change
                && stand_in.is_same_as(&path).ignore("comparing a hook") == Some(true)
            {
                continue;
            }
            refused.push(LateRefusal {
                reason: Reason::Hooks,
                path,
                culprit,
            });
        }
        refused
    }
}
