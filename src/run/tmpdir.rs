//! The jail's TMPDIR.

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
    /// Made for the run, and removed after it.
    Private,
    /// It belongs to the agent that the jail is a part of.
    Shared(PathBuf),
}

impl Tmpdir {
    pub(super) fn choose(&self, checkout: &Checkout) -> Result<PathBuf> {
        match self {
            Self::Shared(dir) => Ok(dir.clone()),
            Self::Private => Ok(base(Some(checkout))?.join(new_tmpdir_name())),
        }
    }

    pub(super) fn make(&self, dir: &Path) -> Result<()> {
        if *self == Self::Private {
            let made = DirBuilder::new()
                .mode(0o700)
                .create(dir)
                .context(|| format!("cannot make the private TMPDIR {}", show(dir)));
            made.map_err(|error| {
                error.remedy("set TMPDIR to a writable directory outside the repository")
            })?;
        }
        Ok(())
    }
}

/// The directory in which private ones are made.
pub fn base(checkout: Option<&Checkout>) -> Result<PathBuf> {
    // In a checkout it would show up as a change, and tools would take their scratch files for the project's.
    let is_in_checkout = |dir: &Path| {
        checkout.is_some_and(|Checkout { repo, root, .. }| {
            dir.starts_with(repo.main_checkout())
                || dir.starts_with(root)
                || dir.ancestors().any(|dir| repo.has_worktree_at(dir))
        })
    };
    let fixed = |path: &str| Some(PathBuf::from(path));
    let bases = [
        directory("TMPDIR"),
        fixed("/tmp"),
        fixed("/var/tmp"),
        directory("XDG_RUNTIME_DIR"),
        fixed("/dev/shm"),
    ];
    let mut bases = bases
        .into_iter()
        .flatten()
        .flat_map(|base| base.canonicalize());
    bases
        .find(|base| {
            base.is_dir() && access(base, AccessFlags::W_OK | AccessFlags::X_OK).is_ok() && !is_in_checkout(base)
        })
        .ok_or_else(|| {
            Error::unsupported(
                "there is no place for the private TMPDIR: $TMPDIR, /tmp, /var/tmp and /dev/shm cannot be written",
            )
            .remedy("set TMPDIR to a writable directory outside the repository, or mount a tmpfs on /tmp")
        })
}

pub fn remove(dir: &Path) {
    if let Err(error) =
        remove_tree(dir).context(|| format!("cannot remove the private TMPDIR {}", show(dir)))
    {
        warn(error.message);
    }
}
