//! Files in memory that take the writes aimed at hooks, so that installing what is already there can succeed.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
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

/// Each one costs the broker a descriptor.
const MAX_STAND_INS: usize = 128;

pub struct StandIn(File);

impl StandIn {
    pub fn new(content: &[u8], mode: u32) -> io::Result<Self> {
        let mut file = memory_file("wtjail")?;
        file.write_all(content)?;
        let stand_in = Self(file);
        stand_in.set_mode(mode)?;
        Ok(stand_in)
    }

    /// It stays open to its owner, so that it can be opened again and compared.
    pub fn set_mode(&self, mode: u32) -> io::Result<()> {
        self.0
            .set_permissions(Permissions::from_mode(mode & 0o777 | 0o600))
    }

    /// A descriptor with an offset of its own.
    pub fn open(&self, flags: OFlag) -> Result<OwnedFd, Errno> {
        let kept = flags & (OFlag::O_ACCMODE | OFlag::O_APPEND | OFlag::O_TRUNC);
        open(
            proc_path(self.0.as_fd()).as_str(),
            kept | OFlag::O_CLOEXEC,
            Mode::empty(),
        )
    }

    pub fn read(&self) -> io::Result<(Vec<u8>, u32)> {
        read_with_mode(self.open(OFlag::O_RDONLY)?.into())
    }

    /// Of a hook's mode, only whether it runs counts. The rest follows the umask.
    fn is_like(&self, path: &Path) -> io::Result<bool> {
        let ((content, mode), (real, real_mode)) =
            (self.read()?, read_with_mode(open_regular(path)?)?);
        Ok(content == real
            && (mode ^ real_mode) & 0o100 == 0
            && !fs::symlink_metadata(path)?.is_symlink())
    }
}

pub fn read_with_mode(file: File) -> io::Result<(Vec<u8>, u32)> {
    let mode = file.metadata()?.permissions().mode();
    Ok((read_at_most(file, MAX_HOOK)?, mode))
}

/// What the jail believes to be at a path.
pub enum Belief {
    Removed,
    Written(StandIn),
    /// A new name, such as a temporary's. The real file is an empty one that does not run.
    Added(StandIn),
}

impl Belief {
    pub fn file(&self) -> Option<&StandIn> {
        match self {
            Self::Removed => None,
            Self::Written(file) | Self::Added(file) => Some(file),
        }
    }
}

#[derive(Default)]
pub struct StandIns(BTreeMap<PathBuf, (Belief, Culprit)>);

impl StandIns {
    pub fn get(&self, path: &Path) -> Option<&Belief> {
        self.0.get(path).map(|(belief, _)| belief)
    }

    pub fn has_room_for(&self, path: &Path) -> bool {
        self.0.len() < MAX_STAND_INS || self.0.contains_key(path)
    }

    pub fn set(&mut self, path: &Path, belief: Belief, culprit: Culprit) {
        self.0.insert(path.to_owned(), (belief, culprit));
    }

    pub fn forget(&mut self, path: &Path) {
        self.0.remove(path);
    }

    /// Forgets them all, and returns a refusal for each that differs from the real file.
    pub fn review(&mut self) -> Vec<LateRefusal> {
        let differs = |path: &Path, belief: &Belief| match belief {
            Belief::Written(file) => file.is_like(path).ignore("comparing a hook") != Some(true),
            Belief::Removed | Belief::Added(_) => true,
        };
        std::mem::take(&mut self.0)
            .into_iter()
            .filter(|(path, (belief, _))| differs(path, belief))
            .map(|(path, (_, culprit))| LateRefusal {
                reason: Reason::Hooks,
                path,
                culprit,
            })
            .collect()
    }
}
