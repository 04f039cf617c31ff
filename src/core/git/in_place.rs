//! Refs and the stash's log, where a library writes them in steps that cannot be judged one by one.
//!
//! The library reads back what it wrote, so it gets the real file. The result is checked afterwards, and one that the
//! rules would have refused is put back.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::owner::{Owner, proof_of};
use super::path::STASH;
use super::reason::{Culprit, LateRefusal, Reason};
use super::refs::{self, Stash};
use super::standing::Standing;
use crate::core::base::Ignore;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::{read_if_present, write_atomically};
use crate::core::ledger::ClaimKind;
use crate::core::repo::MAX_GIT_FILE;
use crate::core::repo::refs::parse_log;
use crate::core::sys::fs::FileId;

/// One file that was handed to the jail.
pub struct Unchecked {
    pub path: PathBuf,
    /// Git replaces these files whole, so another identity means that a later write has taken over.
    pub id: FileId,
    /// Its last sound content. `None` if there was no file.
    pub before: Option<Vec<u8>>,
    pub culprit: Culprit,
}

impl Unchecked {
    fn is_current(&self) -> bool {
        FileId::of(&self.path) == Ok(self.id)
    }

    fn read(&self) -> Option<Vec<u8>> {
        read_if_present(&self.path, MAX_GIT_FILE).ignore("reading what was written in place")?
    }

    fn put_back(self, reason: Reason) -> LateRefusal {
        let restored = match &self.before {
            Some(content) => fs::metadata(&self.path).and_then(|now| {
                write_atomically(&self.path, now.permissions().mode() & 0o666, content)
            }),
            None => fs::remove_file(&self.path),
        };
        let reason =
            restored.map_or_else(|error| Reason::NotPutBack(error.to_string()), |()| reason);
        LateRefusal {
            reason,
            path: self.path,
            culprit: self.culprit,
        }
    }
}

#[derive(Default)]
pub struct InPlace {
    refs: BTreeMap<Bytes, (Unchecked, Standing)>,
    pub stash_log: Option<Unchecked>,
}

impl InPlace {
    pub fn add_ref(&mut self, name: &[u8], file: Unchecked, standing: Standing) {
        if self
            .refs
            .get(name)
            .is_none_or(|(known, _)| known.id != file.id)
        {
            self.refs.insert(name.into(), (file, standing));
        }
    }

    /// Claims the values that have been written so far to the refs that are `wanted`.
    pub fn claim(&mut self, owner: &Owner, wanted: impl Fn(&[u8]) -> bool) {
        for (name, (file, standing)) in self.refs.iter_mut().filter(|(name, _)| wanted(name)) {
            if file.is_current() && admit(owner, name, standing).is_ok() {
                file.before = file.read().or(file.before.take());
            }
        }
    }

    /// Puts back the stash's log if it has lost another's entry. New entries are the jail's if it `holds_lock`.
    pub fn review_stash_log(&mut self, owner: &Owner, holds_lock: bool) -> Option<LateRefusal> {
        let mut file = self.stash_log.take().filter(Unchecked::is_current)?;
        let (mut before, now) = (
            file.before.take().unwrap_or_default(),
            file.read().unwrap_or_default(),
        );
        let (stash, log) = (
            Stash {
                top: None,
                log: parse_log(&before),
            },
            parse_log(&now),
        );
        let admitted = if holds_lock {
            stash.admit_log(owner, &log)
        } else {
            stash.check_log(owner, &log)
        };
        let reason = admitted.err()?;
        // Another worktree may have pushed an entry meanwhile.
        let known: HashSet<_> = stash.log.iter().map(|entry| entry.id).collect();
        let is_new = |line: &&[u8]| {
            parse_log(line)
                .iter()
                .any(|entry| !known.contains(&entry.id))
        };
        before.extend(
            now.split_inclusive(|&byte| byte == b'\n')
                .filter(is_new)
                .flatten(),
        );
        file.before = Some(before);
        Some(file.put_back(reason))
    }

    /// Forgets them all, and returns a refusal for each that had to be put back.
    pub fn review(&mut self, owner: &Owner) -> Vec<LateRefusal> {
        let mut refused = Vec::from_iter(self.review_stash_log(owner, false));
        for (name, (file, standing)) in std::mem::take(&mut self.refs) {
            if file.is_current()
                && let Err(reason) = admit(owner, &name, &standing)
            {
                refused.push(file.put_back(reason));
                admit(owner, &name, &standing)
                    .map_err(|_| "it is gone")
                    .ignore("claiming a ref that was put back");
            }
        }
        refused
    }
}

/// Checks the value that a ref has now, and claims it.
fn admit(owner: &Owner, name: &[u8], standing: &Standing) -> Result<(), Reason> {
    let value = owner
        .checkout
        .repo
        .refs
        .get(name)
        .ok()
        .flatten()
        .ok_or_else(|| Reason::BadTarget(name.into()))?;
    refs::admit(owner, name, standing, Some(&value.target))?;
    if name == STASH && *standing == Standing::Stash {
        let stash = Stash::current(owner)?;
        stash.admit_top(owner, stash.top, &stash.log)?;
    }
    if !owner.proves(ClaimKind::Ref, name, &proof_of(&value)) {
        refs::claim(owner, name, standing, &value);
    }
    Ok(())
}
