//! A place for the objects that git makes to answer a question, so the repository never gets them.
//!
//! It relies on git's alternates to read the repository's own objects from there.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::core::base::bytes::of_path;
use crate::core::base::files::{remove_tree, unique_name};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::Repo;

/// A temporary object directory, which is removed when this is dropped.
pub(super) struct ScratchObjects(PathBuf);

impl ScratchObjects {
    pub fn new(repo: &Repo) -> Result<Self> {
        let tmpdir = std::path::absolute(std::env::temp_dir())
            .context(|| "cannot find the temporary directory")?;
        let failed = || format!("cannot write in {}", show(&tmpdir));

        let dir = tmpdir.join(format!("wtjail-objects-{}", unique_name()));
        DirBuilder::new().mode(0o700).create(&dir).context(failed)?;
        let scratch = Self(dir);

        let info = scratch.dir().join("info");
        let repository_objects = repo.common.join("objects");
        fs::create_dir(&info).context(failed)?;
        fs::write(info.join("alternates"), of_path(&repository_objects)).context(failed)?;
        Ok(scratch)
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    /// Makes `git` write its new objects here.
    pub fn receive_from(&self, git: &mut Command) {
        git.env("GIT_OBJECT_DIRECTORY", self.dir());
    }
}

impl Drop for ScratchObjects {
    fn drop(&mut self) {
        remove_tree(self.dir()).ignore("removing scratch objects");
    }
}
