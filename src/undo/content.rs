//! The content of a file that a checkpoint left to git, as it was in the working tree.
//!
//! No filter program is run. The file's size tells whether git had converted it, and the two usual
//! conversions, line endings and git-lfs, need no program.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::core::base::files::open_regular;
use crate::core::repo::Repo;

pub struct CommittedFiles<'a> {
    repo: &'a Repo,
    /// It is opened on first use.
    objects: Option<gix::Repository>,
}

impl<'a> CommittedFiles<'a> {
    pub fn of(repo: &'a Repo) -> Self {
        Self {
            repo,
            objects: None,
        }
    }

    /// Writes the file that was checked out from the object `id`, and was `size` bytes long.
    pub fn write(&mut self, id: &str, size: u64, to: &mut File) -> io::Result<()> {
        let blob = self.read_blob(id)?;
        if blob.len() as u64 == size {
            return to.write_all(&blob);
        }

        let with_crlf = blob.replace("\r\n", "\n").replace("\n", "\r\n");
        if with_crlf.len() as u64 == size {
            return to.write_all(&with_crlf);
        }

        let Some(object) = self.lfs_object(&blob) else {
            let why = "it was committed and goes through a filter, so use git restore for it";
            return Err(io::Error::other(why));
        };
        io::copy(&mut open_regular(&object)?, to)?;
        Ok(())
    }

    fn read_blob(&mut self, id: &str) -> io::Result<Vec<u8>> {
        let id: ObjectId = id.parse().map_err(io::Error::other)?;
        let objects = match &mut self.objects {
            Some(objects) => objects,
            closed => closed.insert(self.repo.open().map_err(io::Error::other)?),
        };

        let mut blob = objects.find_blob(id).map_err(io::Error::other)?;
        Ok(blob.take_data())
    }

    /// Where git-lfs keeps the content that `pointer` names, if that is a pointer.
    fn lfs_object(&self, pointer: &[u8]) -> Option<PathBuf> {
        let hash = pointer
            .lines()
            .find_map(|line| line.strip_prefix(b"oid sha256:")?.to_str().ok())?;
        if hash.len() != 64 || !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }

        let objects = self.repo.common.join("lfs/objects");
        Some(objects.join(&hash[..2]).join(&hash[2..4]).join(hash))
    }
}
