//! What kind of place a directory of the worktree is: whose it is, and whether it is saved.
//!
//! The innermost repository's ignore rules decide. An ignored directory is left out only if it is
//! generated or large, since small ones hold notes.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use gix::bstr::ByteSlice;

use super::names::{NAMES, last_name};
use super::repositories::Repositories;
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::files::{IfPresent, is_missing};
use crate::processes::ProcessKey;
use crate::status::{IndexStamp, PathKind};

/// A larger ignored file is taken for a build's output.
pub const MAX_IGNORED_FILE: u64 = 1 << 20;
/// An ignored directory is small up to this many entries, and this many bytes to save.
const MAX_SMALL_ENTRIES: usize = 500;
const MAX_SMALL_SIZE: u64 = 16 << 20;
/// A change that is made outside the jail takes effect after this long.
const EXPIRE_AFTER: Duration = Duration::from_secs(2);
/// No git starts and ends this fast, so one process's calls in a row need one look at the index.
const SAME_INDEX_FOR: Duration = Duration::from_millis(1);
const MAX_KNOWN: usize = 4096;

/// The lengths in it are those of leading parts of the directory's path.
#[derive(Clone, Copy)]
pub struct Region {
    pub kind: RegionKind,
    /// Where the innermost checkout is.
    repository_length: usize,
    /// Where the outermost ignored directory of that checkout is, and the index that tracked
    /// nothing in it.
    ignored: Option<(usize, IndexStamp)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RegionKind {
    /// It is not ignored, or has tracked files in it.
    Source,
    SmallIgnored,
    LargeIgnored,
    Generated,
    /// A nested `.git`, or a bare repository.
    GitDir,
    /// The worktree's own `.git` or `.jj`.
    OwnState,
}

impl Region {
    const ROOT: Self = Self::at(0, RegionKind::Source);

    const fn at(repository_length: usize, kind: RegionKind) -> Self {
        Self {
            kind,
            repository_length,
            ignored: None,
        }
    }

    pub fn is_saved(self) -> bool {
        matches!(
            self.kind,
            RegionKind::Source | RegionKind::SmallIgnored | RegionKind::GitDir
        )
    }

    pub fn is_nested(self) -> bool {
        self.repository_length > 0
    }

    /// Splits a `path` in this region into its innermost checkout and the path from there.
    pub fn split(self, path: &[u8]) -> (&[u8], &[u8]) {
        let (repository, rest) = path.split_at(self.repository_length);
        (repository, rest.strip_prefix(b"/").unwrap_or(rest))
    }

    /// The ignored directory that holds `path`, if one does.
    pub fn ignored_directory(self, path: &[u8]) -> Option<&[u8]> {
        self.ignored.map(|(length, _)| &path[..length])
    }

    /// Whether all that is below it is in the same region.
    fn is_final(self) -> bool {
        matches!(
            self.kind,
            RegionKind::Generated | RegionKind::GitDir | RegionKind::OwnState
        )
    }
}

pub struct Regions {
    pub repositories: Repositories,
    /// Here every ignored directory that is not generated counts as small.
    known: HashMap<Bytes, Region>,
    known_since: Instant,
    /// The nested checkouts. Each stays one while it is being deleted, although its `.git` may go
    /// first.
    nested: HashSet<Bytes>,
    sizes: HashMap<Bytes, Measurement>,
    /// The last index that was found unchanged, for whom, and when.
    confirmed: Option<(IndexStamp, ProcessKey, Instant)>,
    /// The process whose call is being looked at.
    pub process: ProcessKey,
}

/// The size of an ignored directory, as one process found it.
struct Measurement {
    process: ProcessKey,
    is_small: bool,
    at: Instant,
}

impl Regions {
    pub fn new(repositories: Repositories) -> Self {
        Self {
            repositories,
            known: HashMap::new(),
            known_since: Instant::now(),
            nested: HashSet::new(),
            sizes: HashMap::new(),
            confirmed: None,
            process: ProcessKey::default(),
        }
    }

    /// Call it when something is about to change that can make a directory another kind of place.
    pub fn forget(&mut self) {
        self.known.clear();
        self.known_since = Instant::now();
    }

    /// Call it when the directory `dir` is about to be renamed or made.
    pub fn forget_directory(&mut self, dir: &[u8]) {
        if self.known.contains_key(dir) {
            self.known.retain(|known, _| !is_within(known, dir));
        }
        self.nested.retain(|known| !is_within(known, dir));
        self.sizes.remove(dir);
    }

    pub fn of(&mut self, dir: &[u8]) -> Region {
        if self.known_since.elapsed() > EXPIRE_AFTER || self.known.len() > MAX_KNOWN {
            self.forget();
        }

        let mut region = self.look_up(dir);
        if let Some((_, stamp)) = region.ignored
            && !self.has_index(region.split(dir).0, stamp)
        {
            self.forget();
            region = self.look_up(dir);
        }

        if region.kind == RegionKind::SmallIgnored
            && let Some(top) = region.ignored_directory(dir)
            && !self.is_small(top)
        {
            region.kind = RegionKind::LargeIgnored;
        }
        region
    }

    /// Whether the index of `repository` is still the one with this `stamp`.
    fn has_index(&mut self, repository: &[u8], stamp: IndexStamp) -> bool {
        if let Some((confirmed, process, at)) = self.confirmed
            && (confirmed, process) == (stamp, self.process)
            && at.elapsed() < SAME_INDEX_FOR
        {
            return true;
        }

        let holdings = self.repositories.at(repository);
        let is_the_same = holdings.is_some_and(|holdings| holdings.index_stamp() == stamp);
        self.confirmed = is_the_same.then(|| (stamp, self.process, Instant::now()));
        is_the_same
    }

    fn look_up(&mut self, dir: &[u8]) -> Region {
        let mut region = Region::ROOT;
        for end in dir.find_iter("/").chain([dir.len()]) {
            if end == 0 || region.is_final() {
                break;
            }
            let ancestor = &dir[..end];
            region = match self.known.get(ancestor) {
                Some(&known) => known,
                None => {
                    let found = self.examine(ancestor, region);
                    self.known.insert(ancestor.into(), found);
                    found
                }
            };
        }
        region
    }

    /// The region of `dir`, which lies directly in a directory of the region `around`.
    fn examine(&mut self, dir: &[u8], around: Region) -> Region {
        if matches!(dir, b".git" | b".jj") {
            return Region::at(0, RegionKind::OwnState);
        }
        let absolute = self.absolute(dir);
        let is_generated = NAMES.is_generated(dir) || has_marker(&absolute);

        let mut region = around;
        if region.ignored.is_none()
            && let Some(stamp) = self.index_if_ignored(dir, around, is_generated)
        {
            region.kind = RegionKind::SmallIgnored;
            region.ignored = Some((dir.len(), stamp));
        }

        if last_name(dir) == b".git" {
            Region::at(around.repository_length, RegionKind::GitDir)
        } else if is_generated && region.ignored.is_some() {
            region.kind = RegionKind::Generated;
            region
        } else if self.is_nested_checkout(dir, &absolute) {
            Region::at(dir.len(), RegionKind::Source)
        } else if is_bare_repository(&absolute) {
            Region::at(around.repository_length, RegionKind::GitDir)
        } else {
            region
        }
    }

    /// If `dir` is ignored and holds no tracked file, the index which says so.
    fn index_if_ignored(
        &mut self,
        dir: &[u8],
        around: Region,
        is_generated: bool,
    ) -> Option<IndexStamp> {
        let (repository, inside) = around.split(dir);
        let holdings = self.repositories.at(repository)?;
        let stamp = holdings.index_stamp();

        // Tools put a `.gitignore` in their own directories, which covers all but the directory.
        let any_file = [inside, b"/any"].concat();
        let is_covered = holdings.ignore_rules_cover(inside, PathKind::Directory)
            || (is_generated && holdings.ignore_rules_cover(&any_file, PathKind::File));
        (is_covered && !holdings.may_track_a_file_in(inside)).then_some(stamp)
    }

    fn is_nested_checkout(&mut self, dir: &[u8], absolute: &Path) -> bool {
        if is_missing(&absolute.join(".git")) {
            return self.nested.contains(dir);
        }
        if self.nested.len() < MAX_KNOWN {
            self.nested.insert(dir.into());
        }
        true
    }

    /// A large directory stays large for the process that found it so, which may be deleting it.
    fn is_small(&mut self, dir: &[u8]) -> bool {
        if let Some(known) = self.sizes.get_mut(dir)
            && known.process == self.process
            && known.at.elapsed() < EXPIRE_AFTER
        {
            if !known.is_small {
                known.at = Instant::now();
            }
            return known.is_small;
        }

        let measurement = Measurement {
            process: self.process,
            // Saving one that cannot be read names what could not be saved.
            is_small: is_small(self.absolute(dir)).unwrap_or(true),
            at: Instant::now(),
        };
        if self.sizes.len() > MAX_KNOWN {
            self.sizes.clear();
        }
        let entry = self.sizes.entry(dir.into()).insert_entry(measurement);
        entry.get().is_small
    }

    fn absolute(&self, path: &[u8]) -> PathBuf {
        self.repositories.own.root.join(as_path(path))
    }
}

fn is_within(path: &[u8], dir: &[u8]) -> bool {
    matches!(path.strip_prefix(dir), Some([] | [b'/', ..]))
}

fn has_marker(dir: &Path) -> bool {
    NAMES.markers.iter().any(|name| dir.join(name).is_file())
}

fn is_bare_repository(dir: &Path) -> bool {
    dir.join("HEAD").is_file() && dir.join("objects").is_dir() && dir.join("refs").is_dir()
}

/// It stops as soon as the answer is known. A generated directory or a checkout in it counts as
/// one entry.
fn is_small(top: PathBuf) -> io::Result<bool> {
    let mut pending = vec![top];
    let mut files = Vec::new();
    let mut count = 0;

    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(dir).if_present()?.into_iter().flatten() {
            let entry = entry?;
            count += 1;
            if count > MAX_SMALL_ENTRIES {
                return Ok(false);
            }
            if !entry.file_type()?.is_dir() {
                files.push(entry.path());
            } else if !NAMES.is_generated(entry.file_name().as_encoded_bytes())
                && is_missing(&entry.path().join(".git"))
            {
                pending.push(entry.path());
            }
        }
    }

    let sizes = files.iter().flat_map(fs::symlink_metadata);
    let sizes = sizes.map(|found| found.len());
    Ok(sizes.filter(|&size| size <= MAX_IGNORED_FILE).sum::<u64>() <= MAX_SMALL_SIZE)
}
