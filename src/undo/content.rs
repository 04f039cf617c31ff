//! The content of a file that a checkpoint left to git, as it was in the working tree.
//!
//! No filter program is run. A file is left to git only if it needs none.

use std::fs::File;
use std::io::{self, Seek, Write};

use gix::ObjectId;

use crate::core::base::files::open_regular;
use crate::core::repo::Repo;
use crate::status::{CheckoutForm, LfsObject, sha256, with_crlf};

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
    pub fn write(
        &mut self,
        id: &str,
        size: u64,
        form: Option<CheckoutForm>,
        to: &mut File,
    ) -> io::Result<()> {
        if size == 0 {
            return Ok(());
        }

        let blob = self.read_blob(id)?;
        match form.unwrap_or_else(|| form_by_size(&blob, size)) {
            CheckoutForm::Exact => to.write_all(&blob),
            CheckoutForm::Crlf => to.write_all(&with_crlf(&blob)),
            CheckoutForm::Lfs => self.write_from_lfs(&blob, to),
        }
    }

    fn write_from_lfs(&self, pointer: &[u8], to: &mut File) -> io::Result<()> {
        let Some(object) = LfsObject::named_by(pointer, &self.repo.common) else {
            let why = "it was committed and goes through a filter, so use git restore for it";
            return Err(io::Error::other(why));
        };

        let mut content = open_regular(&object.path)?;
        if sha256(&content)? != object.hash {
            return Err(io::Error::other("its content in git-lfs is damaged"));
        }
        content.rewind()?;
        io::copy(&mut content, to)?;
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
}

/// The form of a file in a checkpoint of wtjail 0.2, which recorded only its size.
fn form_by_size(blob: &[u8], size: u64) -> CheckoutForm {
    if blob.len() as u64 == size {
        CheckoutForm::Exact
    } else if with_crlf(blob).len() as u64 == size {
        CheckoutForm::Crlf
    } else {
        CheckoutForm::Lfs
    }
}
