//! Temporary directories for what git needs or makes to answer a question, so that the repository
//! never gets it.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use gix::ObjectId;
use gix::objs::{Kind, Write};

use crate::core::base::bytes::of_path;
use crate::core::base::files::{remove_tree, unique_name};
use crate::core::base::text::show;
use crate::core::base::{Context, Ignore, Result};
use crate::core::repo::Repo;

/// A private directory, which is removed when this is dropped.
pub(super) struct ScratchDir(PathBuf);

impl ScratchDir {
    pub fn new(purpose: &str) -> Result<Self> {
        let tmpdir = std::path::absolute(std::env::temp_dir())
            .context(|| "cannot find the temporary directory")?;

        let dir = tmpdir.join(format!("wtjail-{purpose}-{}", unique_name()));
        let made = DirBuilder::new().mode(0o700).create(&dir);
        made.context(|| format!("cannot write in {}", show(&tmpdir)))?;
        Ok(Self(dir))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        remove_tree(self.path()).ignore("removing a scratch directory");
    }
}

/// A temporary object directory. It relies on git's alternates to read the repository's own objects
/// from there.
pub(super) struct ScratchObjects(ScratchDir);

impl ScratchObjects {
    pub fn new(repo: &Repo) -> Result<Self> {
        let scratch = Self(ScratchDir::new("objects")?);
        let failed = || scratch.cannot_write();

        let info = scratch.dir().join("info");
        let repository_objects = repo.common.join("objects");
        fs::create_dir(&info).context(failed)?;
        fs::write(info.join("alternates"), of_path(&repository_objects)).context(failed)?;
        Ok(scratch)
    }

    pub fn dir(&self) -> &Path {
        self.0.path()
    }

    /// Makes `git` write its new objects here.
    pub fn receive_from(&self, git: &mut Command) {
        git.env("GIT_OBJECT_DIRECTORY", self.dir());
    }

    /// Adds a commit that only says which tree follows which parent.
    pub fn add_commit(&self, tree: ObjectId, parent: ObjectId) -> Result<ObjectId> {
        let nobody = "wtjail <> 0 +0000";
        let commit =
            format!("tree {tree}\nparent {parent}\nauthor {nobody}\ncommitter {nobody}\n\n");

        let store = gix::odb::loose::Store::at(self.dir(), tree.kind());
        let written = store.write_buf(Kind::Commit, commit.as_bytes());
        written.context(|| self.cannot_write())
    }

    fn cannot_write(&self) -> String {
        format!("cannot write in {}", show(self.dir()))
    }
}
