//! The facts for `judge`, looked up as it asks. What cannot be read is not the jail's own.

use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;
use nix::errno::Errno;

use super::judge::GitFacts;
use super::locks::Locks;
use super::owner::Owner;
use super::standing::{Foreign, Standing};
use crate::core::base::Ignore;
use crate::core::base::bytes::as_path;
use crate::core::base::files::read_if_present;
use crate::core::call::Claim;
use crate::core::ledger::{ClaimKind, Proof};
use crate::core::repo::CheckoutKind;
use crate::core::sys::fs::FileId;

/// The kind under which a tool's file in `info/` is claimed. It shares that of resolutions, because
/// a wtjail that is still running from before an upgrade would take a new kind for damage. A
/// resolution's name is a hash, so the two never clash.
pub const TOOL_FILE: ClaimKind = ClaimKind::Rerere;

const MAX_MERGE_RR: u64 = 1 << 24;

/// What tells `file` from a later one of the same name: its birth time, or else its inode.
pub fn birth_proof(file: &Path) -> Option<Proof> {
    let id = FileId::of(file).ok()?;
    Some(Proof::made_at(id.born.unwrap_or(id.inode as i64)))
}

pub struct LiveGitFacts<'a> {
    pub owner: &'a Owner,
    pub locks: &'a Locks,
    pub holds_target: bool,
    /// Returns the caller, if its executable is git.
    pub git: &'a dyn Fn() -> Option<&'a Claim>,
}

impl LiveGitFacts<'_> {
    fn absolute(&self, relative: &[u8]) -> PathBuf {
        self.owner.checkout.repo.common.join(as_path(relative))
    }

    fn has_claim(&self, kind: ClaimKind, name: &[u8], file: &Path) -> bool {
        birth_proof(file).is_some_and(|proof| self.owner.proves(kind, name, &proof))
    }

    /// Whether this worktree is in the middle of the conflict `name`.
    fn is_in_conflict(&self, name: &[u8]) -> bool {
        let Some(git_dir) = self.owner.checkout.git_dir() else {
            return false;
        };
        let listed = read_if_present(&git_dir.join("MERGE_RR"), MAX_MERGE_RR);
        match listed.ignore("reading MERGE_RR") {
            Some(Some(conflicts)) => conflicts.contains_str([name, b"\t"].concat()),
            _ => false,
        }
    }
}

impl GitFacts for LiveGitFacts<'_> {
    fn holds_target(&self) -> bool {
        self.holds_target
    }

    fn holds_path(&self, path: &[u8]) -> bool {
        self.locks.holds(path, || FileId::of(&self.absolute(path)))
    }

    fn standing(&self, name: &[u8]) -> Standing {
        self.locks.standing(self.owner, name)
    }

    fn locks_without_changing(&self, name: &[u8]) -> bool {
        if name.starts_with(b"refs/jj/keep/") {
            return true;
        }

        let is_tag = name.starts_with(b"refs/tags/");
        match (self.git)() {
            Some(git) => git.is_git(&["reset"]) || (git.is_git(&["fetch"]) && is_tag),
            // Libraries lock each tag that they fetch, as git does, and a tag is not meant to move.
            None => is_tag && self.standing(name) == Standing::Foreign(Foreign::Theirs),
        }
    }

    fn owns_worktree(&self, name: &[u8]) -> bool {
        let admin = self.owner.checkout.repo.git_dir_named(name);
        self.owner.made_worktree(&admin)
    }

    fn owns_resolution(&self, hash: &[u8], variant: &[u8]) -> bool {
        let name = [hash, variant].concat();
        let preimage = self.absolute(&[b"rr-cache/", hash, b"/preimage", variant].concat());
        if self.has_claim(ClaimKind::Rerere, &name, &preimage) {
            return true;
        }

        // An unresolved conflict in this worktree is its own, whoever started the merge.
        let postimage = self.absolute(&[b"rr-cache/", hash, b"/postimage", variant].concat());
        self.is_in_conflict(&name) && matches!(postimage.try_exists(), Ok(false))
    }

    fn may_write_file(&self, path: &[u8]) -> bool {
        let file = self.absolute(path);
        FileId::of(&file) == Err(Errno::ENOENT) || self.has_claim(TOOL_FILE, path, &file)
    }

    fn runs_in_main_checkout(&self) -> bool {
        self.owner.checkout.kind == CheckoutKind::Main
    }
}
