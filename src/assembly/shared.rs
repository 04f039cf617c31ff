//! `/tmp` and its like: a jail may create an entry freely, and may change only those that its worktree's jails made.
//!
//! Landlock grants nothing there but binding a socket, so every change is served. An entry is known by its identity,
//! since a name that was ours may since have gone to another.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::unistd::geteuid;

use crate::core::base::bytes::{Bytes, of_path};
use crate::core::base::lock;
use crate::core::base::text::show;
use crate::core::ledger::{ClaimKey, ClaimKind, Ledger, Proof};
use crate::core::repo::{Checkout, WorktreeId};
use crate::core::store::{StateDir, is_tmpdir_name};
use crate::core::sys::fs::FileId;

/// Beyond this, the entries that have gone are forgotten.
const TIDY_FROM: usize = 4096;

pub struct SharedEntries {
    worktree: Option<WorktreeId>,
    ledger: Ledger,
    /// What this jail has made. A socket has no identity until the kernel has bound it.
    made: Mutex<BTreeMap<PathBuf, Option<FileId>>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Free,
    Own,
    Anothers,
}

impl SharedEntries {
    /// What is made is remembered for this jail alone.
    pub fn for_one_run() -> Self {
        Self {
            worktree: None,
            ledger: Ledger::of_temporaries(None),
            made: Mutex::default(),
        }
    }

    pub fn lasting(checkout: &Checkout) -> Self {
        let ledger = Ledger::of_temporaries(Some(StateDir::of(&checkout.repo.common)));
        Self {
            worktree: checkout.id(),
            ledger,
            made: Mutex::default(),
        }
    }

    pub fn standing(&self, entry: &Path) -> Standing {
        let id = match FileId::of(entry) {
            Ok(id) => id,
            Err(Errno::ENOENT) => return Standing::Free,
            Err(_) => return Standing::Anothers,
        };
        let made = lock(&self.made).get(entry).copied();
        let is_own = match made {
            Some(None)
                if fs::symlink_metadata(entry).is_ok_and(|found| found.file_type().is_socket()) =>
            {
                self.claim(entry, id);
                true
            }
            _ if made == Some(Some(id)) => true,
            _ => self
                .key(entry)
                .zip(proof(id))
                .is_some_and(|(key, proof)| self.ledger.proves(&key, &proof)),
        };
        if is_own {
            Standing::Own
        } else {
            Standing::Anothers
        }
    }

    pub fn claim(&self, entry: &Path, id: FileId) {
        let mut made = lock(&self.made);
        made.insert(entry.to_owned(), Some(id));
        if made.len().is_multiple_of(TIDY_FROM) {
            made.retain(|entry, _| entry.symlink_metadata().is_ok());
        }
        if let Some((key, proof)) = self.key(entry).zip(proof(id)) {
            self.ledger.record(key, Some(proof));
        }
    }

    pub fn expect_socket(&self, entry: &Path) {
        lock(&self.made).insert(entry.to_owned(), None);
    }

    /// Whose an entry is that is not ours.
    pub fn whose(&self, entry: &Path) -> String {
        let proof = FileId::of(entry).ok().and_then(proof);
        match proof.and_then(|proof| {
            self.ledger
                .claimant(ClaimKind::Temporary, of_path(entry), &proof)
        }) {
            Some(worktree) if worktree.name.is_empty() => {
                "was made by a jail in the main checkout".into()
            }
            Some(worktree) => format!("was made by a jail in the worktree {}", worktree.name),
            None if entry.file_name().is_some_and(is_tmpdir_name) => {
                "is another jail's TMPDIR".into()
            }
            None => match fs::symlink_metadata(entry).map(|found| found.uid()) {
                Ok(uid) if uid != geteuid().as_raw() => {
                    format!("belongs to the user with id {uid}")
                }
                _ => "is the user's, or another repository's: no jail in this worktree made it"
                    .into(),
            },
        }
    }

    /// What this jail has made and left, after dropping the claims on what has gone.
    pub fn close(&self, common: &Path) -> Vec<String> {
        let made: Vec<_> = lock(&self.made).keys().cloned().collect();
        let left = made
            .iter()
            .filter(|entry| self.standing(entry) == Standing::Own)
            .map(show)
            .collect();
        self.ledger
            .tidy(common, |key| key.name.as_path().symlink_metadata().is_ok());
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

/// Inode numbers are reused at once, so without a time of birth nothing can be proved later.
fn proof(id: FileId) -> Option<Proof> {
    Some(Proof {
        value: Bytes(id.inode.to_string().into_bytes()),
        stamp: Some(id.born?),
    })
}
