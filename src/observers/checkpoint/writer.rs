//! One checkpoint while it is being filled.
//!
//! Nothing is written until it holds something that would be lost, so a command that only takes
//! committed files leaves no trace. From then on its file is locked, which keeps pruning away.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Mutex;

use nix::sys::stat::FileStat;
use nix::unistd::geteuid;

use super::blobs::{Blobs, MAX_COPIED};
use super::command::Harm;
use super::manifest::{CheckpointHeader, Content, ManifestLine, Purpose, SavedEntry};
use super::place::{WorktreePlace, is_symlink, permissions_of};
use super::store::Store;
use crate::core::base::files::unique_name;
use crate::core::base::lock;
use crate::core::store::Record;
use crate::core::terms::RunId;
use crate::report::Time;

/// A checkpoint may have this much even on a disk that is down to its budget.
const ALWAYS_SAVED: u64 = 1 << 20;

/// Beyond this size, what has been mentioned is written although nothing is lost yet.
const MAX_WAITING: usize = 2 << 20;

pub struct Writer {
    store: Store,
    header: CheckpointHeader,
    /// It is `None` until the first loss.
    files: Option<WriterFiles>,
    /// The lines of what was mentioned before the first loss.
    waiting: Vec<u8>,
    /// The hashes of its paths. Taking a new path for a known one only starts another checkpoint.
    paths: HashSet<u64>,
    /// The bytes that it has copied to the store.
    size: u64,
    /// The size of its reflinks, which take up room only once their files have changed.
    shared_size: u64,
}

struct WriterFiles {
    blobs: Blobs,
    manifest: File,
    /// The length of the manifest after this writer's last line.
    length: u64,
}

impl WriterFiles {
    fn append(&mut self, line: &ManifestLine) -> io::Result<()> {
        append(&mut self.manifest, &mut self.length, line)
    }
}

fn append(manifest: &mut File, length: &mut u64, line: &ManifestLine) -> io::Result<()> {
    let line = line.to_bytes();
    *length += line.len() as u64;
    manifest.write_all(&line)
}

/// What is about to be saved.
enum ContentSource<'a> {
    Symlink(WorktreePlace<'a>),
    File { file: File, size: u64 },
}

impl ContentSource<'_> {
    fn size(&self) -> u64 {
        match self {
            Self::Symlink(_) => 0,
            Self::File { size, .. } => *size,
        }
    }

    /// Returns the content, and the bytes by which the store grew.
    fn store(self, blobs: &Blobs) -> io::Result<(Content, u64)> {
        match self {
            Self::Symlink(place) => Ok((Content::Symlink(place.read_link()?), 0)),
            Self::File { file, size } => {
                let blob = blobs.add(file, size)?;
                Ok((Content::Stored(blob.name), blob.growth))
            }
        }
    }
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
            shared_size: 0,
        }
    }

    pub fn id(&self) -> &str {
        &self.header.id
    }

    pub fn is_written(&self) -> bool {
        self.files.is_some()
    }

    /// The most that it may have added to the store.
    pub(super) fn growth(&self) -> u64 {
        self.size + self.shared_size
    }

    /// Whether an undo has written in its file. What is added now would count as put back.
    pub(super) fn is_being_undone(&self) -> bool {
        self.files.as_ref().is_some_and(|files| {
            let found = files.manifest.metadata();
            found.is_ok_and(|found| found.len() > files.length)
        })
    }

    /// Notes that somebody has been told to use it, so that pruning spares it for a while.
    pub fn mark_offered(&mut self, time: Time) -> io::Result<()> {
        match &mut self.files {
            Some(files) => files.append(&ManifestLine::Offered(time)),
            None => Ok(()),
        }
    }

    pub(super) fn has(&self, path: &[u8]) -> bool {
        self.paths.contains(&self.paths.hasher().hash_one(path))
    }

    fn note_path(&mut self, path: &[u8]) {
        self.paths.insert(self.paths.hasher().hash_one(path));
    }

    /// Removes the checkpoint. Its blobs are left to pruning.
    pub(super) fn remove(&self) -> io::Result<()> {
        fs::remove_file(self.store.file_of(&self.header))
    }

    /// Adds something that goes too but is no loss by itself, such as a committed file.
    pub fn mention(&mut self, entry: SavedEntry) -> io::Result<()> {
        self.note_path(&entry.path);
        if self.waiting.len() > MAX_WAITING {
            self.files = Some(self.create_files()?);
        }

        let line = ManifestLine::File(entry);
        match &mut self.files {
            Some(files) => files.append(&line),
            None => self.waiting.write_all(&line.to_bytes()),
        }
    }

    /// Saves the file or the symlink at `place`, which has this `stat`.
    pub fn save(
        &mut self,
        place: WorktreePlace<'_>,
        stat: &FileStat,
        harm: Harm,
    ) -> io::Result<SavedEntry> {
        if is_symlink(stat) {
            return self.add(place.path, 0o777, ContentSource::Symlink(place), harm);
        }

        // Another user's file comes back as ours, so it must not keep its set-id bits.
        let mut mode = permissions_of(stat);
        if stat.st_uid != geteuid().as_raw() {
            mode &= 0o777;
        }
        let source = ContentSource::File {
            file: place.open()?,
            size: stat.st_size.unsigned_abs(),
        };
        self.add(place.path, mode, source, harm)
    }

    pub(super) fn save_content(
        &mut self,
        path: &[u8],
        mode: u32,
        file: File,
        size: u64,
    ) -> io::Result<SavedEntry> {
        let source = ContentSource::File { file, size };
        self.add(path, mode, source, Harm::Removes)
    }

    fn add(
        &mut self,
        path: &[u8],
        mode: u32,
        source: ContentSource<'_>,
        harm: Harm,
    ) -> io::Result<SavedEntry> {
        // A larger file is saved by reflink or not at all.
        let size = source.size();
        let is_copied = size <= MAX_COPIED;
        if is_copied && self.size + size > self.store.retention.max_size {
            let why = "one checkpoint may not be larger than checkpoints.max_size";
            return Err(io::Error::other(why));
        }
        // Otherwise deleting would free nothing.
        if is_copied && self.size + size > ALWAYS_SAVED && self.store.lacks_room_for(size) {
            return Err(io::Error::other("the disk is down to what must stay free"));
        }

        let WriterFiles {
            blobs,
            manifest,
            length,
        } = match self.files {
            Some(ref mut files) => files,
            None => {
                let files = self.create_files()?;
                self.files.insert(files)
            }
        };

        let length_before = *length;
        let (entry, growth) = blobs.while_shared(|| {
            let (content, growth) = source.store(blobs)?;
            let mut entry = SavedEntry::new(path, mode, content);
            entry.opened = harm == Harm::MayOverwrite;
            append(manifest, length, &ManifestLine::File(entry.clone()))?;
            Ok((entry, growth))
        })?;

        self.size += *length - length_before;
        if is_copied {
            self.size += growth;
        } else {
            self.shared_size += growth;
        }
        self.note_path(path);
        Ok(entry)
    }

    fn create_files(&mut self) -> io::Result<WriterFiles> {
        let blobs = self.store.open(self.header.root.as_path())?;

        self.header.time = next_checkpoint_time();
        let manifest = self.store.create(&self.header, &self.waiting)?;
        self.waiting = Vec::new();

        Ok(WriterFiles {
            blobs,
            length: manifest.metadata()?.len(),
            manifest,
        })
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
