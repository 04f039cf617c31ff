//! The hashes of the main checkout's untracked files, remembered by size, times and inode, as git's index does.
//!
//! The file is records of one size in the order of their inodes, and then a checksum. It is searched as it is read.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use gix::ObjectId;
use nix::sys::stat::{FileStat, fstat, futimens};
use nix::sys::time::TimeSpec;

use crate::core::base::files::{read_if_present, write_atomically};
use crate::core::base::{Ignore, lock};
use crate::state::PrivateDir;

/// The format's version is in the name. A hash can give a short secret away, so each user has their own.
const DIR: &str = "hashes-v1";
const FILE: &str = "untracked";
const KEY: usize = 5 * 8;
const NANOSECONDS: i64 = 1_000_000_000;

type Record = [u8; KEY + 32];

#[derive(Clone, Copy, PartialEq)]
pub enum HashCaching {
    /// What is remembered is used, and nothing is written.
    Consult,
    Update,
}

pub struct Hashes {
    dir: PrivateDir,
    memory: HashCaching,
    stored: Vec<u8>,
    is_used: Vec<AtomicBool>,
    new: Mutex<Vec<Record>>,
    /// The file system's own time, and its device, from before the first file was read.
    clock: OnceLock<Option<(i64, u64)>>,
}

fn changed_at(stat: &FileStat) -> i64 {
    stat.st_ctime
        .saturating_mul(NANOSECONDS)
        .saturating_add(stat.st_ctime_nsec)
}

fn key_of(stat: &FileStat) -> [u8; KEY] {
    let modified = stat
        .st_mtime
        .wrapping_mul(NANOSECONDS)
        .wrapping_add(stat.st_mtime_nsec);
    let fields = [
        stat.st_ino,
        stat.st_dev,
        stat.st_size as u64,
        modified as u64,
        changed_at(stat) as u64,
    ]
    .map(u64::to_be_bytes);
    fields.as_flattened().try_into().unwrap_or([0; KEY])
}

impl Hashes {
    pub fn load(common: &Path, memory: HashCaching) -> Self {
        let dir = PrivateDir::of(common, DIR);
        let read = || {
            if dir.exists()? {
                read_if_present(&dir.path.join(FILE), 1 << 30)
            } else {
                Ok(None)
            }
        };
        let mut stored = read()
            .ignore("reading remembered hashes")
            .flatten()
            .unwrap_or_default();
        let is_whole = stored
            .split_last_chunk()
            .is_some_and(|(records, sum)| crc32fast::hash(records).to_be_bytes() == *sum);
        stored.truncate(if is_whole { stored.len() - 4 } else { 0 });
        let is_used = (0..stored.len() / size_of::<Record>())
            .map(|_| false.into())
            .collect();
        Self {
            dir,
            memory,
            stored,
            is_used,
            new: Mutex::default(),
            clock: OnceLock::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.is_used.len()
    }

    fn records(&self) -> &[Record] {
        self.stored.as_chunks().0
    }

    /// The hash of the file that has this `stat`: the remembered one, or else what `read` gives.
    pub fn of(
        &self,
        stat: &FileStat,
        kind: gix::hash::Kind,
        read: impl FnOnce() -> io::Result<ObjectId>,
    ) -> io::Result<ObjectId> {
        let (key, place) = (key_of(stat), KEY..KEY + kind.len_in_bytes());
        if let Ok(index) = self
            .records()
            .binary_search_by(|record| record[..KEY].cmp(&key))
        {
            self.is_used[index].store(true, Relaxed);
            return ObjectId::try_from(&self.records()[index][place]).map_err(io::Error::other);
        }
        // A file that changed in the clock's present tick could change again and keep its times. Another file system
        // may tick as slowly as every two seconds.
        let clock = (self.memory == HashCaching::Update).then(|| {
            *self
                .clock
                .get_or_init(|| self.read_clock().ignore("reading the clock"))
        });
        let is_settled = clock.flatten().is_some_and(|(now, device)| {
            changed_at(stat)
                < now
                    - if device == stat.st_dev {
                        0
                    } else {
                        2 * NANOSECONDS
                    }
        });
        let id = read()?;
        if is_settled {
            let mut record: Record = [0; _];
            record[..KEY].copy_from_slice(&key);
            record[place].copy_from_slice(id.as_bytes());
            lock(&self.new).push(record);
        }
        Ok(id)
    }

    fn read_clock(&self) -> io::Result<(i64, u64)> {
        let dir = self.dir.make().and_then(|()| File::open(&self.dir.path))?;
        futimens(&dir, &TimeSpec::UTIME_NOW, &TimeSpec::UTIME_NOW)?;
        Ok(fstat(&dir).map(|stat| (changed_at(&stat), stat.st_dev))?)
    }

    /// Writes the hashes of the files that were seen, if there are new ones or most of the old are gone.
    pub fn store(&self) {
        let mut records = std::mem::take(&mut *lock(&self.new));
        let used = || {
            self.records()
                .iter()
                .zip(&self.is_used)
                .filter(|(_, is_used)| is_used.load(Relaxed))
                .map(|(record, _)| *record)
        };
        if self.memory == HashCaching::Update
            && (!records.is_empty() || 2 * used().count() < self.len())
        {
            records.extend(used());
            records.sort_unstable();
            let content = [
                records.as_flattened(),
                &crc32fast::hash(records.as_flattened()).to_be_bytes(),
            ]
            .concat();
            write_atomically(&self.dir.path.join(FILE), 0o600, &content)
                .ignore("remembering hashes");
        }
    }
}
