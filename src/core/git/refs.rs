//! Which new values refs may take, whatever they are stored in. The stash has further rules, in
//! `stash`.

use gix::bstr::ByteSlice;

use super::owner::Owner;
use super::path::is_per_worktree;
use super::reason::Reason;
use super::standing::{Foreign, Standing};
use crate::core::base::Result;
use crate::core::base::bytes::Bytes;
use crate::core::repo::refs::{RefTarget, RefValue, Refs};

/// Checks that a ref of this standing may be set to `new`, or be deleted if that is `None`.
pub fn check(
    owner: &Owner,
    name: &[u8],
    standing: &Standing,
    new: Option<&RefTarget>,
) -> Result<(), Reason> {
    if let Standing::Foreign(why) = standing {
        return Err(Reason::Ref(name.into(), why.clone()));
    }
    if is_per_worktree(name) {
        return Ok(());
    }

    let is_valid = match new {
        None => return Ok(()),
        Some(RefTarget::Id(id)) => !id.is_null(),
        Some(RefTarget::Symbolic(target)) => is_remote_head(name, target),
    };
    if !is_valid {
        return Err(Reason::BadTarget(name.into()));
    }
    if *standing != Standing::New {
        return Ok(());
    }

    // Git checks this itself, but a file written by hand could take the directory that a packed
    // ref needs.
    match nested_with(&owner.checkout.repo.refs, name) {
        Ok(Some(other)) if matches!(owner.standing(&other), Standing::Foreign(_)) => {
            Err(Reason::Ref(name.into(), Foreign::Shadows(other)))
        }
        Ok(_) => Ok(()),
        Err(error) => Err(Reason::Ref(name.into(), Foreign::Unreadable(error))),
    }
}

/// Puts a ref that is about to be written in the ledger, if its standing rests on a claim.
pub fn claim(owner: &Owner, name: &[u8], standing: &Standing, value: &RefValue) {
    if matches!(standing, Standing::New | Standing::Made) {
        owner.claim_ref(name, value);
    }
}

/// Whether `name` is a remote's HEAD, and `target` a ref of the same remote. No other shared ref
/// may be symbolic.
fn is_remote_head(name: &[u8], target: &[u8]) -> bool {
    let Some(remote_dir) = name.strip_suffix(b"HEAD") else {
        return false;
    };
    let Some(remote) = remote_dir.strip_prefix(b"refs/remotes/") else {
        return false;
    };
    remote.ends_with(b"/") && target.starts_with(remote_dir)
}

/// A ref whose name is a directory above `name`, or lies below it. Git cannot have both.
fn nested_with(refs: &Refs, name: &[u8]) -> Result<Option<Bytes>> {
    for slash in name.find_iter("/").skip(1) {
        let above = &name[..slash];
        if refs.get(above)?.is_some() {
            return Ok(Some(above.into()));
        }
    }

    let mut below = refs.list(&[name, b"/"].concat())?;
    Ok(below.pop().map(|(name, _)| name))
}
