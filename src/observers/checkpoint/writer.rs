//! One checkpoint while it is being filled.
//!
//! Nothing is written until it holds something that would be lost, so a command that only takes
//! committed files leaves no trace.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;

use nix::sys::stat::FileStat;
use nix::unistd::geteuid;

use super::blobs::{Blobs, MAX_COPIED};
use super::manifest::{CheckpointHeader, Content, ManifestLine, Purpose, SavedEntry};
use super::place::{WorktreePlace, is_symlink, permissions_of};
use super::store::Store;
use crate::core::base::bytes::Bytes;
use crate::core::base::files::unique_name;
use crate::core::base::lock;
use crate::core::store::Record;
use crate::core::terms::RunId;
use crate::report::Time;

pub struct Writer {
    store: Store,
    header: CheckpointHeader,
    /// It is `None` until the first loss.
    files: Option<WriterFiles>,
    /// The lines of what was mentioned before the first loss.
    waiting: Vec<u8>,
    paths: HashSet<Bytes>,
    /// The bytes that it has added to the store.
    size: u64,
}

struct WriterFiles {
    blobs: Blobs,
    manifest: File,
}

/// What is about to be saved.
enum ContentSource<'a> {
    Symlink(WorktreePlace<'a>),
    File { file: File, size: u64 },
}

impl Writer {
    pub fn new(
        store: &Store,
        root: &Path,
        run: Option<RunId>,
        cause: String,
        purpose: Purpose,
    ) -> Self {
        let header = CheckpointHeader {
            version: CheckpointHeader::VERSION,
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
            files: None,
            waiting: Vec::new(),
            paths: HashSet::new(),
            size: 0,
        }
    }

    pub fn id(&self) -> &str {
        &self.header.id
    }

    pub fn is_written(&self) -> bool {
        self.files.is_some()
    }

    /// The bytes that it has added to the store.
    pub(super) fn size(&self) -> u64 {
        self.size
    }

    pub(super) fn has(&self, path: &[u8]) -> bool {
        self.paths.contains(path)
    }

    /// Removes the checkpoint. Its blobs are left to pruning.
    pub(super) fn remove(&self) -> io::Result<()> {
        fs::remove_file(self.store.file_of(&self.header))
    }

    /// Adds something that goes too but is no loss by itself, such as a committed file.
    pub fn mention(&mut self, entry: SavedEntry) -> io::Result<()> {
        self.paths.insert(entry.path.clone());

        let line = ManifestLine::File(entry).to_bytes();
        match &mut self.files {
            Some(files) => files.manifest.write_all(&line),
            None => self.waiting.write_all(&line),
        }
    }

    /// Saves the file or the symlink at `place`, which has this `stat`.
    pub fn save(&mut self, place: WorktreePlace<'_>, stat: &FileStat) -> io::Result<SavedEntry> {
        if is_symlink(stat) {
            return self.add(place.path, 0o777, ContentSource::Symlink(place));
        }

        // Another user's file comes back as ours, so it must not keep its set-id bits.
        let mut mode = permissions_of(stat);
        if stat.st_uid != geteuid().as_raw() {
            mode &= 0o777;
        }
        self.save_content(place.path, mode, place.open()?, stat.st_size.unsigned_abs())
    }

    pub(super) fn save_content(
        &mut self,
        path: &[u8],
        mode: u32,
        file: File,
        size: u64,
    ) -> io::Result<SavedEntry> {
        // A larger file is saved by reflink or not at all, so it takes no space.
        let is_copied = size <= MAX_COPIED;
        if is_copied && self.size + size > self.store.retention.max_size {
            let why = "one checkpoint may not be larger than checkpoints.max_size";
            return Err(io::Error::other(why));
        }
        self.add(path, mode, ContentSource::File { file, size })
    }

    fn add(&mut self, path: &[u8], mode: u32, source: ContentSource<'_>) -> io::Result<SavedEntry> {
        let WriterFiles { blobs, manifest } = match self.files {
            Some(ref mut files) => files,
            None => {
                let files = self.create_files()?;
                self.files.insert(files)
            }
        };

        let mut growth = 0;
        let entry = blobs.while_shared(|| {
            let content = match source {
                ContentSource::Symlink(place) => Content::Symlink(place.read_link()?),
                ContentSource::File { file, size } => {
                    let blob = blobs.add(file, size)?;
                    growth += blob.growth;
                    Content::Stored(blob.name)
                }
            };
            let entry = SavedEntry {
                path: path.into(),
                mode,
                content,
            };

            let line = ManifestLine::File(entry.clone()).to_bytes();
            manifest.write_all(&line)?;
            growth += line.len() as u64;
            Ok(entry)
        })?;

        self.size += growth;
        self.paths.insert(entry.path.clone());
        Ok(entry)
    }

    fn create_files(&mut self) -> io::Result<WriterFiles> {
        let blobs = self.store.open(self.header.root.as_path())?;

        self.header.time = next_checkpoint_time();
        let manifest = self.store.create(&self.header, &self.waiting)?;
        self.waiting = Vec::new();

        Ok(WriterFiles { blobs, manifest })
    }
}

/// The present time, or later than the last that was given out. Checkpoints are ordered by their
/// times, and a script can make two within a millisecond.
fn next_checkpoint_time() -> Time {
    static LAST: Mutex<Option<Time>> = Mutex::new(None);
    let mut last = lock(&LAST);

    let time = match *last {
        Some(last) => last.next().max(Time::now()),
        None => Time::now(),
    };
    *last = Some(time);
    time
}
