//! A cache of the hashes of the main checkout's untracked files. Like git's index, it knows a file
//! by its size, times and inode.
//!
//! The file holds records of one size, sorted by inode, and then a checksum. It is binary so that
//! it can be searched without being parsed. Any failure here only means that files are read again.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use gix::ObjectId;
use nix::sys::stat::{FileStat, fstat, futimens};
use nix::sys::time::TimeSpec;

use crate::core::base::files::{read_if_present, write_atomically};
use crate::core::base::{Ignore, lock};
use crate::core::store::open_directory;
use crate::state::PrivateDir;

/// The format's version is in the name. A hash can give a short secret away, so each user has a
/// cache of their own.
const DIR: &str = "hashes-v1";
const FILE: &str = "untracked";
const MAX_SIZE: u64 = 1 << 30;

const KEY_SIZE: usize = 5 * size_of::<u64>();
const LONGEST_HASH: usize = 32;

/// In nanoseconds, as all times here are.
const SECOND: i64 = 1_000_000_000;
/// The slowest file systems keep times to two seconds.
const SLOWEST_TICK: i64 = 2 * SECOND;

/// A key and then a hash, which is padded with zeros.
type HashRecord = [u8; KEY_SIZE + LONGEST_HASH];

#[derive(Clone, Copy, PartialEq)]
pub enum HashCaching {
    /// The cache is used, and nothing is written.
    Consult,
    /// The cache is used, and brought up to date.
    Update,
}

pub struct Hashes {
    dir: PrivateDir,
    caching: HashCaching,
    /// The file's content, without its checksum.
    stored: Vec<u8>,
    /// Whether each stored record has been asked for.
    is_used: Vec<AtomicBool>,
    new: Mutex<Vec<HashRecord>>,
    /// It is read just before the first file is, and is `None` if that fails.
    clock: OnceLock<Option<FileSystemClock>>,
}

/// A reading of the clock that one file system stamps its files with.
#[derive(Clone, Copy)]
struct FileSystemClock {
    now: i64,
    device: u64,
}

impl Hashes {
    pub fn load(common: &Path, caching: HashCaching) -> Self {
        let dir = PrivateDir::of(common, DIR);
        let stored = read_records(&dir)
            .ignore("reading remembered hashes")
            .unwrap_or_default();
        let count = stored.len() / size_of::<HashRecord>();

        Self {
            dir,
            caching,
            stored,
            is_used: (0..count).map(|_| AtomicBool::new(false)).collect(),
            new: Mutex::default(),
            clock: OnceLock::new(),
        }
    }

    /// The number of stored hashes.
    pub fn len(&self) -> usize {
        self.is_used.len()
    }

    fn records(&self) -> &[HashRecord] {
        self.stored.as_chunks().0
    }

    /// The hash of the file that has this `stat`: the cached one, or else what `read` gives.
    pub fn of(
        &self,
        stat: &FileStat,
        kind: gix::hash::Kind,
        read: impl FnOnce() -> io::Result<ObjectId>,
    ) -> io::Result<ObjectId> {
        let key = key_of(stat);
        let hash_range = KEY_SIZE..KEY_SIZE + kind.len_in_bytes();

        let records = self.records();
        if let Ok(index) = records.binary_search_by(|record| record[..KEY_SIZE].cmp(&key)) {
            self.is_used[index].store(true, Relaxed);
            return ObjectId::try_from(&records[index][hash_range]).map_err(io::Error::other);
        }

        // The clock must be read before the file is.
        let may_cache = self.caching == HashCaching::Update && self.is_settled(stat);
        let id = read()?;
        if may_cache {
            let mut record: HashRecord = [0; _];
            record[..KEY_SIZE].copy_from_slice(&key);
            record[hash_range].copy_from_slice(id.as_bytes());
            lock(&self.new).push(record);
        }
        Ok(id)
    }

    /// Whether another change to the file would show in its times. One that changed in the clock's
    /// present tick could change again and keep them.
    fn is_settled(&self, stat: &FileStat) -> bool {
        let read_clock = || self.read_clock().ignore("reading the clock");
        let Some(clock) = self.clock.get_or_init(read_clock) else {
            return false;
        };

        if clock.device == stat.st_dev {
            changed_at(stat) < clock.now
        } else {
            changed_at(stat) < clock.now - SLOWEST_TICK
        }
    }

    /// Touches the cache's directory, and reads the time that it got.
    fn read_clock(&self) -> io::Result<FileSystemClock> {
        self.dir.make()?;
        let dir = open_directory(&self.dir.path)?;
        futimens(&dir, &TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW)?;

        let stat = fstat(&dir)?;
        Ok(FileSystemClock {
            now: changed_at(&stat),
            device: stat.st_dev,
        })
    }

    /// Writes the hashes of the files that were seen, if some are new or most old ones are gone.
    pub fn store(&self) {
        if self.caching == HashCaching::Consult {
            return;
        }
        let mut records = std::mem::take(&mut *lock(&self.new));
        if records.is_empty() && 2 * self.used_records().count() >= self.len() {
            return;
        }

        records.extend(self.used_records());
        records.sort_unstable();
        let records = records.as_flattened();
        let content = [records, &checksum(records)].concat();
        write_atomically(&self.dir.path.join(FILE), 0o600, &content).ignore("remembering hashes");
    }

    fn used_records(&self) -> impl Iterator<Item = &HashRecord> {
        let records = self.records().iter().zip(&self.is_used);
        records.filter_map(|(record, is_used)| is_used.load(Relaxed).then_some(record))
    }
}

/// A cache that is missing or damaged has no records.
fn read_records(dir: &PrivateDir) -> io::Result<Vec<u8>> {
    if !dir.exists()? {
        return Ok(Vec::new());
    }
    let Some(mut content) = read_if_present(&dir.path.join(FILE), MAX_SIZE)? else {
        return Ok(Vec::new());
    };

    let length = match content.split_last_chunk() {
        Some((records, sum)) if checksum(records) == *sum => records.len(),
        _ => 0,
    };
    content.truncate(length);
    Ok(content)
}

fn checksum(records: &[u8]) -> [u8; 4] {
    crc32fast::hash(records).to_be_bytes()
}

fn changed_at(stat: &FileStat) -> i64 {
    let whole_seconds = stat.st_ctime.saturating_mul(SECOND);
    whole_seconds.saturating_add(stat.st_ctime_nsec)
}

fn key_of(stat: &FileStat) -> [u8; KEY_SIZE] {
    let whole_seconds = stat.st_mtime.wrapping_mul(SECOND);
    let modified_at = whole_seconds.wrapping_add(stat.st_mtime_nsec);
    let fields = [
        stat.st_ino,
        stat.st_dev,
        stat.st_size as u64,
        modified_at as u64,
        changed_at(stat) as u64,
    ];

    let mut key = [0; KEY_SIZE];
    key.copy_from_slice(fields.map(u64::to_be_bytes).as_flattened());
    key
}
