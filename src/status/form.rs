//! Whether a checkout of a committed file would write the very bytes of a file in the working tree.
//!
//! The file is always read. Matching times in the index show only that git calls it unchanged, and
//! a filter may have dropped a part of it on the way in.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use gix::ObjectId;
use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::attributes::{Attributes, Rewriting};
use super::content::{hash_as_blob, hash_file, lfs_pointer, sha256};

/// Of a larger file, only this much is kept in memory.
const MAX_IN_MEMORY: u64 = 4 << 20;

/// How the bytes of a file follow from its committed object. None of these needs a program.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckoutForm {
    Exact,
    /// Each line ends in CRLF.
    Crlf,
    /// The object is a pointer to content in git-lfs's store.
    Lfs,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Likeness {
    /// A checkout would write these bytes.
    Same(CheckoutForm),
    /// It is the committed content, which a checkout would convert or could not find.
    Unconverted,
    /// A checkout would not, or may not, write these bytes. Git may still call them unchanged.
    Unclear,
    Different,
}

/// Content in git-lfs's store.
pub struct LfsObject {
    /// Its SHA-256, in hex.
    pub hash: String,
    pub path: PathBuf,
}

impl LfsObject {
    /// The content that `pointer` names, if that is a pointer. It need not be in the store.
    pub fn named_by(pointer: &[u8], common: &Path) -> Option<Self> {
        let hash = pointer
            .lines()
            .find_map(|line| line.strip_prefix(b"oid sha256:")?.to_str().ok())?;
        if hash.len() != 64 || !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return None;
        }

        let objects = common.join("lfs/objects");
        Some(Self {
            hash: hash.to_owned(),
            path: objects.join(&hash[..2]).join(&hash[2..4]).join(hash),
        })
    }
}

pub fn with_crlf(content: &[u8]) -> Vec<u8> {
    content.replace("\r\n", "\n").replace("\n", "\r\n")
}

/// One regular file, and the object that it is compared with.
pub(super) struct Comparison<'a> {
    pub repo: &'a gix::Repository,
    /// They must be ready for `path`.
    pub attributes: &'a mut Attributes,
    pub path: &'a [u8],
    pub file: File,
    pub id: ObjectId,
}

impl Comparison<'_> {
    pub fn likeness(mut self) -> io::Result<Likeness> {
        let rewriting = self.attributes.rewriting(self.path);
        if rewriting == Rewriting::Lfs {
            return self.through_lfs();
        }

        let size = self.file.metadata()?.len();
        let mut start = Vec::with_capacity(size.min(MAX_IN_MEMORY) as usize + 1);
        (&self.file).take(MAX_IN_MEMORY).read_to_end(&mut start)?;

        let likeness = if (start.len() as u64) < MAX_IN_MEMORY {
            self.of_whole(&start)?
        } else {
            self.of_large(start)?
        };
        Ok(match (rewriting, likeness) {
            (Rewriting::Other, Likeness::Same(_)) => Likeness::Unconverted,
            (Rewriting::Other, Likeness::Different) => Likeness::Unclear,
            _ => likeness,
        })
    }

    fn through_lfs(mut self) -> io::Result<Likeness> {
        let pointer = lfs_pointer(self.repo, self.id);
        if let Some(pointer) = pointer
            && let Some(object) = LfsObject::named_by(&pointer, self.repo.common_dir())
            && sha256(&self.file)? == object.hash
        {
            let size = self.file.metadata()?.len();
            let is_stored = object
                .path
                .metadata()
                .is_ok_and(|found| found.len() == size);
            return Ok(if is_stored {
                Likeness::Same(CheckoutForm::Lfs)
            } else {
                Likeness::Unconverted
            });
        }

        // It may be the pointer itself, or may have been committed without git-lfs.
        Ok(if self.is_the_object()? {
            Likeness::Same(CheckoutForm::Exact)
        } else {
            Likeness::Different
        })
    }

    fn of_whole(&mut self, content: &[u8]) -> io::Result<Likeness> {
        let kind = self.repo.object_hash();
        if hash_as_blob(kind, content)? == self.id {
            return Ok(self.if_left_alone(content));
        }
        if !content.contains_str("\r\n") {
            return Ok(Likeness::Different);
        }

        let with_lf = content.replace("\r\n", "\n");
        if hash_as_blob(kind, &with_lf)? != self.id {
            return Ok(Likeness::Different);
        }
        let comes_back = with_crlf(&with_lf) == content
            && self.attributes.converts(self.path, &with_lf, content);
        Ok(if comes_back {
            Likeness::Same(CheckoutForm::Crlf)
        } else {
            Likeness::Unclear
        })
    }

    fn of_large(&mut self, mut start: Vec<u8>) -> io::Result<Likeness> {
        if !self.is_the_object()? {
            return Ok(Likeness::Unclear);
        }
        // The first line end that git would convert may come later in the file.
        start.extend_from_slice(b".\n");
        Ok(self.if_left_alone(&start))
    }

    fn is_the_object(&mut self) -> io::Result<bool> {
        self.file.rewind()?;
        Ok(hash_file(self.repo.object_hash(), &self.file)? == self.id)
    }

    /// The likeness of a file that has exactly the committed content.
    fn if_left_alone(&mut self, content: &[u8]) -> Likeness {
        if self.attributes.converts(self.path, content, content) {
            Likeness::Same(CheckoutForm::Exact)
        } else {
            Likeness::Unconverted
        }
    }
}
