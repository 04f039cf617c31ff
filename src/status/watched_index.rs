//! The index of a checkout in which git goes on running. It is read only when it is asked about,
//! since it can be large.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use gix::index::State;

use super::index::read_index;
use crate::core::base::Ignore;
use crate::core::base::files::is_absent;

/// It changes whenever git writes the index.
#[derive(Clone, Copy, PartialEq)]
pub enum IndexStamp {
    Missing,
    Unknown,
    File {
        inode: u64,
        modified: (i64, i64),
        size: u64,
    },
}

pub(super) struct WatchedIndex {
    /// A Jujutsu checkout may have no place for an index.
    path: Option<PathBuf>,
    hash: gix::hash::Kind,
    /// What was last read, and from which file. It has no state if that could not be read.
    read: Option<(IndexStamp, Option<State>)>,
}

impl WatchedIndex {
    pub fn at(path: Option<PathBuf>, hash: gix::hash::Kind) -> Self {
        Self {
            path,
            hash,
            read: None,
        }
    }

    pub fn stamp(&self) -> IndexStamp {
        match self.path.as_ref().map(fs::metadata) {
            Some(Ok(metadata)) => IndexStamp::of(&metadata),
            Some(Err(error)) if !is_absent(&error) => IndexStamp::Unknown,
            Some(Err(_)) | None => IndexStamp::Missing,
        }
    }

    /// The index as it is now, or `None` if it cannot be read.
    pub fn current(&mut self) -> Option<&State> {
        let stamp = self.stamp();
        // The old one goes first, so that there are never two in memory.
        self.read.take_if(|(read_at, _)| *read_at != stamp);

        let (_, state) = self.read.get_or_insert_with(|| {
            let state = match &self.path {
                Some(path) => read_index(path, self.hash).ignore("reading the index"),
                None => Some(State::new(self.hash)),
            };
            (stamp, state)
        });
        state.as_ref()
    }
}

impl IndexStamp {
    fn of(metadata: &Metadata) -> Self {
        Self::File {
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            size: metadata.len(),
        }
    }
}
