//! One checkpoint while it is being filled. Nothing is written until it holds something that would be lost.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;

use nix::sys::stat::FileStat;
use nix::unistd::geteuid;

use super::blobs;
use super::manifest::{Content, Entry, Header, Line, Purpose, VERSION};
use super::place::{Place, is};
use super::store::Store;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::unique_name;
use crate::core::base::lock;
use crate::core::terms::RunId;
use crate::report::Time;

pub struct Writer {
    store: Store,
    pub header: Header,
    /// The directory of blobs, and this checkpoint's own file.
    open: Option<(File, File)>,
    /// The lines of files that git holds, until there is a reason to write them.
    waiting: Vec<u8>,
    paths: HashSet<Bytes>,
    /// The bytes that it has added to the store.
    pub size: u64,
}

impl Writer {
    pub fn new(
        store: &Store,
        root: &Path,
        run: Option<RunId>,
        cause: String,
        purpose: Purpose,
    ) -> Self {
        let header = Header {
            version: VERSION,
            id: unique_name(),
            time: Time::now(),
            run,
            cause,
            purpose,
            root: root.into(),
        };
        Self {
            store: store.clone(),
            header,
            open: None,
            waiting: Vec::new(),
            paths: HashSet::new(),
            size: 0,
        }
    }

    pub fn is_written(&self) -> bool {
        self.open.is_some()
    }

    pub fn has(&self, path: &[u8]) -> bool {
        self.paths.contains(path)
    }

    /// Adds something that goes too, but is no loss by itself.
    pub fn mention(&mut self, entry: Entry) -> io::Result<()> {
        self.paths.insert(entry.path.clone());
        let line = Line::File(entry).to_bytes();
        match &mut self.open {
            Some((_, file)) => file.write_all(&line),
            None => self.waiting.write_all(&line),
        }
    }

    /// Saves the file or the symlink at `place`.
    pub fn save(&mut self, place: Place<'_>, stat: &FileStat) -> io::Result<Entry> {
        if is(stat, libc::S_IFLNK) {
            return self.add(place.path, 0o777, |_| {
                Ok((Content::Symlink(place.link()?), 0))
            });
        }
        // It comes back as ours, so it must not gain our rights.
        let kept = if stat.st_uid == geteuid().as_raw() {
            0o7777
        } else {
            0o777
        };
        self.save_content(
            place.path,
            stat.st_mode & kept,
            place.open()?,
            stat.st_size.unsigned_abs(),
        )
    }

    pub fn save_content(
        &mut self,
        path: &[u8],
        mode: u32,
        file: File,
        size: u64,
    ) -> io::Result<Entry> {
        if self.size + size > self.store.retention.max_size && size <= blobs::LARGE {
            return Err(io::Error::other(
                "one checkpoint may not be larger than checkpoints.max_size",
            ));
        }
        self.add(path, mode, |blobs| {
            blobs::add(blobs, file, size).map(|(name, added)| (Content::Stored(name), added))
        })
    }

    fn add(
        &mut self,
        path: &[u8],
        mode: u32,
        store: impl FnOnce(&File) -> io::Result<(Content, u64)>,
    ) -> io::Result<Entry> {
        let (blobs, file) = match &mut self.open {
            Some(open) => open,
            closed => {
                let blobs = self.store.open(self.header.root.as_path())?;
                self.header.time = later_than_the_last();
                let file = self.store.create(&self.header, &self.waiting)?;
                self.waiting = Vec::new();
                closed.insert((blobs, file))
            }
        };
        let blobs = &*blobs;
        let (entry, added) = Store::while_shared(blobs, || {
            let (content, added) = store(blobs)?;
            let entry = Entry {
                path: path.into(),
                mode,
                content,
            };
            let line = Line::File(entry.clone()).to_bytes();
            file.write_all(&line)
                .map(|()| (entry, added + line.len() as u64))
        })?;
        self.size += added;
        self.paths.insert(entry.path.clone());
        Ok(entry)
    }
}

/// Checkpoints are ordered by their times, and a script can make two within a millisecond.
fn later_than_the_last() -> Time {
    static LAST: Mutex<Option<Time>> = Mutex::new(None);
    let mut last = lock(&LAST);
    let time = last.map_or_else(Time::now, |last| last.next().max(Time::now()));
    *last.insert(time)
}
