//! Shared directories such as `/tmp`: a jail may create an entry freely, and may change only those
//! that its worktree's jails made.
//!
//! Landlock grants nothing there but binding a socket, so every change is served. An entry is known
//! by its inode and time of birth, since a name that was the jail's may since have gone to somebody
//! else.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nix::errno::Errno;

use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::files::is_absent;
use crate::core::base::lock;
use crate::core::ledger::{ClaimKey, ClaimKind, Ledger, Proof};
use crate::core::repo::{Checkout, WorktreeId};
use crate::core::store::StateDir;
use crate::core::sys::fs::FileId;

/// Each time that this many more entries have been made, those that have gone are forgotten.
const TIDY_EVERY: usize = 4096;

pub struct SharedEntries {
    worktree: Option<WorktreeId>,
    ledger: Ledger,
    /// What this jail has made. A socket has no identity until the kernel has bound it.
    made: Mutex<BTreeMap<PathBuf, Option<FileId>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    /// There is no such entry.
    Free,
    Own,
    Anothers,
}

impl SharedEntries {
    /// What the jail makes is its own until it ends.
    pub fn for_one_run() -> Self {
        Self {
            worktree: None,
            ledger: Ledger::of_temporaries(None),
            made: Mutex::default(),
        }
    }

    /// What the jail makes goes in the ledger, and belongs to the worktree's later jails too.
    pub fn lasting(checkout: &Checkout) -> Self {
        let ledger = Ledger::of_temporaries(Some(StateDir::of(&checkout.repo.common)));
        Self {
            worktree: checkout.id(),
            ledger,
            made: Mutex::default(),
        }
    }

    pub fn ownership(&self, entry: &Path) -> Ownership {
        let id = match FileId::of(entry) {
            Ok(id) => id,
            Err(Errno::ENOENT) => return Ownership::Free,
            Err(_) => return Ownership::Anothers,
        };

        let made = lock(&self.made).get(entry).copied();
        // The kernel has since bound the socket that an earlier call asked for.
        if made == Some(None) && is_socket(entry) {
            self.claim(entry, id);
            return Ownership::Own;
        }
        if made == Some(Some(id)) {
            return Ownership::Own;
        }

        match (self.key(entry), proof(id)) {
            (Some(key), Some(proof)) if self.ledger.proves(&key, &proof) => Ownership::Own,
            _ => Ownership::Anothers,
        }
    }

    pub(super) fn claim(&self, entry: &Path, id: FileId) {
        let mut made = lock(&self.made);
        made.insert(entry.to_owned(), Some(id));
        if made.len().is_multiple_of(TIDY_EVERY) {
            made.retain(|entry, _| may_exist(entry));
        }

        if let (Some(key), Some(proof)) = (self.key(entry), proof(id)) {
            self.ledger.record(key, Some(proof));
        }
    }

    pub(super) fn expect_socket(&self, entry: &Path) {
        lock(&self.made).insert(entry.to_owned(), None);
    }

    /// The worktree whose jails made `entry`, if one is known to have.
    pub fn maker(&self, entry: &Path) -> Option<WorktreeId> {
        let proof = proof(FileId::of(entry).ok()?)?;
        self.ledger
            .claimant(ClaimKind::Temporary, of_path(entry), &proof)
    }

    /// Drops the claims on what has gone, and returns what this jail has made and left.
    pub fn close(&self, common: &Path) -> Vec<PathBuf> {
        let mut left: Vec<_> = lock(&self.made).keys().cloned().collect();
        left.retain(|entry| self.ownership(entry) == Ownership::Own);

        self.ledger
            .tidy(common, |key| may_exist(key.name.as_path()));
        left
    }

    fn key(&self, entry: &Path) -> Option<ClaimKey> {
        Some(ClaimKey {
            by: self.worktree.clone()?,
            kind: ClaimKind::Temporary,
            name: entry.into(),
        })
    }
}

fn is_socket(entry: &Path) -> bool {
    fs::symlink_metadata(entry).is_ok_and(|found| found.file_type().is_socket())
}

/// A claim is dropped only when its entry is known to be gone.
fn may_exist(entry: &Path) -> bool {
    !entry
        .symlink_metadata()
        .is_err_and(|error| is_absent(&error))
}

/// Inode numbers are reused at once, so without a time of birth nothing can be proved later.
fn proof(id: FileId) -> Option<Proof> {
    Some(Proof {
        value: Bytes(id.inode.to_string().into_bytes()),
        stamp: Some(id.born?),
    })
}
