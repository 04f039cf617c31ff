//! The jail's TMPDIR: where it is made, and removing it again.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::core::base::files::remove_tree;
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result};
use crate::core::repo::Checkout;
use crate::core::store::new_tmpdir_name;
use crate::env::directory;
use crate::wording::warn;

#[derive(Debug, PartialEq)]
pub enum Tmpdir {
    /// It is made for the run, and removed after it.
    Private,
    /// It belongs to the agent that the jail is a part of.
    Shared(PathBuf),
}

impl Tmpdir {
    pub(super) fn choose(&self, checkouts: &[&Checkout]) -> Result<PathBuf> {
        match self {
            Self::Shared(dir) => Ok(dir.clone()),
            Self::Private => Ok(base(checkouts)?.join(new_tmpdir_name())),
        }
    }

    pub(super) fn make(&self, dir: &Path) -> Result<()> {
        if *self != Self::Private {
            return Ok(());
        }
        let made = DirBuilder::new().mode(0o700).create(dir);
        made.context(|| format!("cannot make the private TMPDIR {}", show(dir)))
            .map_err(|error| {
                error.remedy("set TMPDIR to a writable directory outside the repository")
            })
    }
}

/// The directory in which private TMPDIRs are made.
pub fn base(checkouts: &[&Checkout]) -> Result<PathBuf> {
    let candidates = [
        directory("TMPDIR"),
        Some("/tmp".into()),
        Some("/var/tmp".into()),
        directory("XDG_RUNTIME_DIR"),
        Some("/dev/shm".into()),
    ];
    for candidate in candidates.into_iter().flatten() {
        if let Ok(dir) = candidate.canonicalize()
            && dir.is_dir()
            && access(&dir, AccessFlags::W_OK | AccessFlags::X_OK).is_ok()
            && !checkouts
                .iter()
                .any(|checkout| is_in_repository(&dir, checkout))
        {
            return Ok(dir);
        }
    }

    let message = "there is no place for the private TMPDIR: $TMPDIR, /tmp, /var/tmp and /dev/shm \
                   cannot be written";
    let remedy = "set TMPDIR to a writable directory outside the repository, or mount a tmpfs on \
                  /tmp";
    Err(Error::unsupported(message).remedy(remedy))
}

/// In a checkout, a TMPDIR would show up as a change, and tools would take their scratch files for
/// the project's.
fn is_in_repository(dir: &Path, checkout: &Checkout) -> bool {
    dir.starts_with(checkout.repo.main_checkout())
        || dir.starts_with(&checkout.root)
        || dir
            .ancestors()
            .any(|dir| checkout.repo.has_worktree_at(dir))
}

pub fn remove(dir: &Path) {
    if let Err(error) =
        remove_tree(dir).context(|| format!("cannot remove the private TMPDIR {}", show(dir)))
    {
        warn(error.message);
    }
}
