//! One process's copy of a ledger file, kept up to date as other jails append to the file.
//!
//! It relies on its caller to hold the lock on the state directory.

use std::fs::{self, File};
use std::io::{self, BufReader, Seek, SeekFrom};
use std::path::Path;

use super::claims::{Claims, Health};
use crate::core::base::files::{IfPresent, open_regular};
use crate::core::base::text::show;
use crate::core::store::StateDir;
use crate::core::sys::fs::FileId;

#[derive(Default)]
pub struct LedgerCache {
    pub claims: Claims,
    /// What the report should say about the ledger.
    pub note: Option<String>,
    /// How many lines this process has added.
    pub added: usize,
    position: Option<ReadPosition>,
}

/// The file that the claims came from, and how far it has been read.
struct ReadPosition {
    /// Kept open so that its inode is not reused.
    _file: File,
    id: FileId,
    offset: u64,
}

impl LedgerCache {
    pub fn has_file(&self) -> bool {
        self.position.is_some()
    }

    /// Reads what has been added to the file, or all of it if it has been replaced.
    pub fn refresh(&mut self, path: &Path) -> io::Result<()> {
        let Some(mut file) = open_regular(path).if_present()? else {
            if self.position.take().is_some() {
                self.claims = Claims::default();
            }
            return Ok(());
        };
        let id = FileId::at(&file, Path::new(""))?;
        let length = file.metadata()?.len();

        let mut offset = 0;
        match self.position.take() {
            Some(known) if known.id == id && known.offset <= length => offset = known.offset,
            // A ledger is put in place with its header, so it is never empty.
            _ if length == 0 => self.claims = Claims::damaged(),
            _ => self.claims = Claims::default(),
        }
        if offset < length {
            file.seek(SeekFrom::Start(offset))?;
            let added = BufReader::with_capacity(64 << 10, &file);
            offset += self.claims.read(added)?;
        }

        self.position = Some(ReadPosition {
            _file: file,
            id,
            offset,
        });
        self.note_health(path);
        Ok(())
    }

    pub fn note_health(&mut self, path: &Path) {
        let trouble = match self.claims.health {
            Health::Sound => return,
            Health::Damaged => "was damaged".to_owned(),
            Health::Newer(version) => format!("has version {version}, from a newer wtjail"),
        };
        self.note = Some(format!(
            "the ledger {} {trouble}, so refs from earlier runs may count as another's; \
             --allow-ref opens them",
            show(path)
        ));
    }

    /// Refreshes the cache, and makes sure that the file `name` exists and is sound. The lock must
    /// be exclusive.
    pub fn prepare_to_write(&mut self, state: &StateDir, name: &str) -> io::Result<()> {
        let path = state.path(name);
        self.refresh(&path)?;

        match self.claims.health {
            Health::Newer(_) => return Err(io::Error::other("a newer wtjail wrote it")),
            Health::Damaged => fs::rename(&path, state.path(format!("{name}.damaged")))?,
            Health::Sound if self.has_file() => return Ok(()),
            Health::Sound => {}
        }
        state.write(name, &self.claims.encode())?;
        self.refresh(&path)
    }
}
