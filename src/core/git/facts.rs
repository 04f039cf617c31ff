//! The facts for `judge`, looked up as it asks.

use std::path::Path;

use gix::bstr::ByteSlice;
use nix::errno::Errno;

use super::held::Held;
use super::judge::Facts;
use super::owner::Owner;
use super::standing::{Foreign, Standing};
use crate::core::base::Ignore;
use crate::core::base::bytes::as_path;
use crate::core::base::files::read_if_present;
use crate::core::call::Claim;
use crate::core::ledger::{ClaimKind, Proof};
use crate::core::repo::CheckoutKind;
use crate::core::sys::fs::FileId;

/// The ledger's kind for any file that is known by its birth. A wtjail that is still running from
/// before an upgrade would take a new kind for damage. A resolution's name is a hash, so it is
/// never a path in `info/`.
pub const FILE_KIND: ClaimKind = ClaimKind::Rerere;

pub fn birth_proof(file: &Path) -> Option<Proof> {
    FileId::of(file)
        .ok()
        .map(|id| Proof::made_at(id.born.unwrap_or(id.inode as i64)))
}

pub struct LiveFacts<'a> {
    pub owner: &'a Owner,
    pub held: &'a Held,
    pub holds_target: bool,
    /// The caller, if its executable is git.
    pub git: &'a dyn Fn() -> Option<&'a Claim>,
}

impl Facts for LiveFacts<'_> {
    fn holds_target(&self) -> bool {
        self.holds_target
    }

    fn holds_path(&self, path: &[u8]) -> bool {
        self.held.has(path, || {
            FileId::of(&self.owner.checkout.repo.common.join(as_path(path)))
        })
    }

    fn standing(&self, name: &[u8]) -> Standing {
        self.held.standing(self.owner, name)
    }

    fn locks_without_changing(&self, name: &[u8]) -> bool {
        // Libraries lock each tag that they fetch, as git does, and a tag is not meant to move
        // anyway.
        let is_tag = || {
            name.starts_with(b"refs/tags/")
                && self.standing(name) == Standing::Foreign(Foreign::Theirs)
        };
        let only_locks = |git: &Claim| {
            git.is_git(&["reset"]) || (git.is_git(&["fetch"]) && name.starts_with(b"refs/tags/"))
        };
        name.starts_with(b"refs/jj/keep/") || (self.git)().map_or_else(is_tag, only_locks)
    }

    fn owns_worktree(&self, name: &[u8]) -> bool {
        self.owner
            .made_worktree(&self.owner.checkout.repo.git_dir_named(name))
    }

    fn owns_resolution(&self, hash: &[u8], variant: &[u8]) -> bool {
        let checkout = &self.owner.checkout;
        let image = |stem: &str| {
            checkout.repo.common.join(as_path(
                &[b"rr-cache/", hash, b"/", stem.as_bytes(), variant].concat(),
            ))
        };
        let name = [hash, variant].concat();
        // A conflict that this worktree is in the middle of is its own, whoever started the merge.
        let is_open_here = || {
            let open = checkout.git_dir().and_then(|git_dir| {
                read_if_present(&git_dir.join("MERGE_RR"), 1 << 24).ignore("reading MERGE_RR")?
            });
            open.is_some_and(|open| open.contains_str([&name[..], b"\t"].concat()))
                && image("postimage").try_exists().is_ok_and(|exists| !exists)
        };
        birth_proof(&image("preimage"))
            .is_some_and(|proof| self.owner.proves(ClaimKind::Rerere, &name, &proof))
            || is_open_here()
    }

    fn may_write_file(&self, path: &[u8]) -> bool {
        let file = self.owner.checkout.repo.common.join(as_path(path));
        FileId::of(&file) == Err(Errno::ENOENT)
            || birth_proof(&file).is_some_and(|proof| self.owner.proves(FILE_KIND, path, &proof))
    }

    fn is_in_place(&self) -> bool {
        self.owner.checkout.kind == CheckoutKind::Main
    }
}
