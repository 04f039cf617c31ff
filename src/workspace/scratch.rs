//! A place for the objects that git makes to answer a question, so that the repository never gets them.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::process::Command;

use crate::core::base::bytes::of_path;
use crate::core::base::files::{remove_tree, unique_name};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::Repo;

/// It is removed when it is dropped.
pub(super) struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new(repo: &Repo) -> Result<Self> {
        let dir = std::path::absolute(std::env::temp_dir())
            .context(|| "cannot find the temporary directory")?;
        let failed = || format!("cannot write in {}", show(&dir));
        let path = dir.join(format!("wtjail-objects-{}", unique_name()));
        DirBuilder::new()
            .mode(0o700)
            .create(&path)
            .context(failed)?;
        let scratch = Self(path);
        fs::create_dir(scratch.0.join("info")).context(failed)?;
        fs::write(
            scratch.0.join("info/alternates"),
            of_path(&repo.common.join("objects")),
        )
        .context(failed)?;
        Ok(scratch)
    }

    pub fn takes_objects_of<'a>(&self, git: &'a mut Command) -> &'a mut Command {
        git.env("GIT_OBJECT_DIRECTORY", &self.0)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_tree(&self.0).ignore("removing scratch objects");
    }
}
