//! The working tree against the index: one pass over each directory, on several threads.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, OnceLock};

use gix::index::entry::{Flags, Mode};
use gix::index::{Entry, State};
use nix::dir::{Dir, Type};
use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag};
use nix::sys::stat::{FileStat, fstatat};

use super::content::{Reader, SubmoduleId, Untracked};
use super::deep;
use super::versions::{Blob, children};
use crate::core::base::bytes::{Bytes, as_path};
use crate::core::base::text::show;
use crate::core::base::{Context, Error, Result, lock};
use crate::core::repo::Checkout;

/// How closely a working tree is looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Scrutiny {
    /// As by `git status`, which passes over what it may not read and what the index tells it to.
    AsGit,
    /// Only what is ignored, or is a worktree on git's record, is passed over.
    Complete,
}

/// A workspace gets this prefix before it is deleted, so that a kill never leaves half of one under its name.
pub const DOOMED: &str = ".wtjail-removing-";

/// Below this many files, starting a thread costs more than it saves.
const FILES_PER_THREAD: usize = 500;
const MAX_THREADS: usize = 8;

/// A path, what the index has for it, and what is there.
pub type Difference = (Bytes, Option<Blob>, Option<Blob>);

/// A directory to read: its path from the root, ending in a slash unless it is the root, and the entries below it.
type Job<'a> = (Vec<u8>, &'a [Entry]);

struct Queue<'a> {
    /// The jobs that wait, and how many are being worked on.
    jobs: Mutex<(Vec<Job<'a>>, usize)>,
    changed: Condvar,
}

pub fn compare(
    checkout: &Checkout,
    repo: gix::ThreadSafeRepository,
    index: &State,
    submodule_id: SubmoduleId<'_>,
    scrutiny: Scrutiny,
    untracked: Untracked<'_>,
) -> Result<Vec<Difference>> {
    let queue = Queue {
        jobs: Mutex::new((vec![(Vec::new(), index.entries())], 0)),
        changed: Condvar::new(),
    };
    let worktrees = OnceLock::new();
    let work = || {
        let repo = repo.to_thread_local();
        let mut reader = Reader::new(checkout, &repo, index, submodule_id)?;
        reader.untracked = untracked;
        let mut walker = Walker {
            checkout,
            index,
            worktrees: &worktrees,
            scrutiny,
            reader,
            found: Vec::new(),
        };
        let mut outcome = Ok(());
        while let Some((dir, entries)) = queue.take() {
            let mut below = Vec::new();
            let read = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                walker.read(&dir, entries, &mut below)
            }));
            outcome = outcome
                .and(read.unwrap_or_else(|_| Err(Error::repository("the repository is damaged"))));
            queue.finish(below);
        }
        // The caller then has only to merge what the threads found.
        walker
            .found
            .sort_unstable_by(|one, other| one.0.cmp(&other.0));
        outcome.map(|()| walker.found)
    };
    let remembered = if let Untracked::Remembered(hashes) = untracked {
        hashes.len()
    } else {
        0
    };
    let wanted = ((index.entries().len() + remembered) / FILES_PER_THREAD).min(MAX_THREADS);
    let threads = if wanted > 1 {
        std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(wanted)
    } else {
        1
    };
    std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads)
            .filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok())
            .collect();
        let mut found = work()?;
        for helper in helpers {
            found.extend(
                helper
                    .join()
                    .unwrap_or_else(|_| Err(Error::repository("the repository is damaged")))?,
            );
        }
        Ok(found)
    })
}

impl<'a> Queue<'a> {
    fn take(&self) -> Option<Job<'a>> {
        let mut jobs = self
            .changed
            .wait_while(lock(&self.jobs), |(waiting, busy)| {
                waiting.is_empty() && *busy > 0
            })
            .ok()?;
        let job = jobs.0.pop()?;
        jobs.1 += 1;
        Some(job)
    }

    fn finish(&self, below: Vec<Job<'a>>) {
        let mut jobs = lock(&self.jobs);
        let was_empty = jobs.0.is_empty();
        jobs.0.extend(below);
        jobs.1 -= 1;
        if was_empty {
            self.changed.notify_all();
        }
    }
}

struct Walker<'a, 'repo> {
    checkout: &'a Checkout,
    index: &'a State,
    /// Read at the first untracked directory, since `list` walks every worktree.
    worktrees: &'a OnceLock<Result<HashSet<PathBuf>>>,
    scrutiny: Scrutiny,
    reader: Reader<'repo>,
    found: Vec<Difference>,
}

impl<'a> Walker<'a, '_> {
    fn read(
        &mut self,
        prefix: &[u8],
        entries: &'a [Entry],
        below: &mut Vec<Job<'a>>,
    ) -> Result<()> {
        let path = self
            .checkout
            .root
            .join(as_path(prefix.strip_suffix(b"/").unwrap_or_default()));
        let failed = || format!("cannot read {}", show(&path));
        let may_pass_over = entries.is_empty() && self.scrutiny == Scrutiny::AsGit;
        let mut dir = match deep::open(&path, OFlag::O_DIRECTORY).and_then(Dir::from_fd) {
            Err(Errno::ENOENT | Errno::ENOTDIR | Errno::ELOOP) if !prefix.is_empty() => {
                entries.iter().for_each(|entry| self.missing(entry));
                return Ok(());
            }
            Err(Errno::EACCES) if may_pass_over => return Ok(()),
            opened => opened.context(failed)?,
        };
        let stat_of =
            |dir: &Dir, name: &[u8]| match fstatat(dir, name, AtFlags::AT_SYMLINK_NOFOLLOW) {
                Err(Errno::ENOENT) => Ok(None),
                Err(Errno::EACCES) if may_pass_over => Ok(None),
                found => found.map(Some).context(failed),
            };
        let (mut files, mut dirs) = (Vec::new(), HashSet::new());
        for (name, group, is_dir) in children(self.index, entries, prefix.len()) {
            let entry = &group[0];
            if matches!(name, b".." | b".") {
                return Err(Error::repository(format!(
                    "the index of {} is damaged",
                    show(&self.checkout.root)
                )));
            } else if is_dir {
                dirs.insert(name);
                below.push(([prefix, name, b"/"].concat(), group));
            } else if !name.is_empty() {
                match stat_of(&dir, name)? {
                    Some(stat)
                        if stat.st_mode & libc::S_IFMT != libc::S_IFDIR
                            || entry.mode.is_submodule() =>
                    {
                        files.push(name);
                        self.tracked(entry, &stat)?;
                    }
                    _ => self.missing(entry),
                }
            }
        }
        let mut others = Vec::new();
        for found in dir.iter() {
            let found = found.context(failed)?;
            let name = found.file_name().to_bytes();
            let is_known_dir = found.file_type() == Some(Type::Directory) && dirs.contains(name);
            if !self.is_metadata(prefix, name)
                && !is_known_dir
                && files.binary_search(&name).is_err()
            {
                others.push(name.to_vec());
            }
        }
        for name in others {
            let Some(stat) = stat_of(&dir, &name)? else {
                continue;
            };
            let is_dir = stat.st_mode & libc::S_IFMT == libc::S_IFDIR;
            if !(is_dir && dirs.contains(&name[..])) {
                below.extend(self.untracked([prefix, &name].concat(), is_dir, &stat)?);
            }
        }
        Ok(())
    }

    fn is_metadata(&self, prefix: &[u8], name: &[u8]) -> bool {
        match (name, self.scrutiny) {
            (b"." | b"..", _) | (b".git", Scrutiny::AsGit) => true,
            (b".git", Scrutiny::Complete) | (b".jj", Scrutiny::AsGit) => prefix.is_empty(),
            (b".jj", Scrutiny::Complete) => {
                prefix.is_empty() && !self.checkout.root.join(".jj/repo").is_dir()
            }
            _ => false,
        }
    }

    /// Whether the untracked directory `dir` is a worktree of this repository, or its git dir.
    fn is_apart(&self, dir: &Path) -> Result<bool> {
        let repo = &self.checkout.repo;
        let is_doomed = dir
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(DOOMED.as_bytes()));
        let read = || {
            Ok(repo
                .worktrees()?
                .into_iter()
                .map(|worktree| worktree.root)
                .collect())
        };
        Ok(self
            .worktrees
            .get_or_init(read)
            .as_ref()
            .map_err(Error::clone)?
            .contains(dir)
            || self.scrutiny == Scrutiny::AsGit
                && (is_doomed || repo.has_worktree_at(dir) || dir == repo.common))
    }

    fn missing(&mut self, entry: &Entry) {
        if !entry
            .flags
            .intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID | Flags::INTENT_TO_ADD)
        {
            self.found.push((
                Bytes(entry.path(self.index).to_vec()),
                Blob::staged(entry),
                None,
            ));
        }
    }

    fn tracked(&mut self, entry: &Entry, stat: &FileStat) -> Result<()> {
        let staged = Blob::staged(entry);
        let looks_unchanged = is_as_indexed(self.index, entry, stat)
            && staged
                .is_some_and(|staged| Some(staged.mode) == self.reader.mode(stat, Some(entry)));
        let is_assumed =
            entry.flags.contains(Flags::ASSUME_VALID) && self.scrutiny == Scrutiny::AsGit;
        if (looks_unchanged && entry.mode != Mode::COMMIT) || is_assumed {
            return Ok(());
        }
        let path = entry.path(self.index);
        let file = self
            .reader
            .blob(path, stat, Some(entry).filter(|_| staged.is_some()))?;
        if file != staged {
            self.found.push((Bytes(path.to_vec()), staged, file));
        }
        Ok(())
    }

    /// Returns the directory to go into, if it is one.
    fn untracked(
        &mut self,
        mut path: Vec<u8>,
        is_dir: bool,
        stat: &FileStat,
    ) -> Result<Option<Job<'a>>> {
        if self.reader.is_ignored(&path, is_dir)? {
            return Ok(None);
        }
        if is_dir {
            let absolute = self.checkout.root.join(as_path(&path));
            if self.is_apart(&absolute)? {
                return Ok(None);
            }
            let is_store = self.scrutiny == Scrutiny::Complete
                && (absolute.ends_with(".git") || absolute.ends_with(".jj"));
            path.push(b'/');
            if !is_store && !matches!(crate::discover::checkout_at(&absolute), Ok(Some(_))) {
                return Ok(Some((path, &[])));
            }
        }
        // Like git, it takes another repository as one untracked thing, and does not look inside.
        let file = self.reader.blob(&path, stat, None)?;
        self.found
            .extend(file.map(|file| (Bytes(path), None, Some(file))));
        Ok(None)
    }
}

/// Whether a file's times, size and inode show that it has not been written since it was put in the index.
pub fn is_as_indexed(index: &State, entry: &Entry, stat: &FileStat) -> bool {
    let time = |seconds: i64, nanoseconds: i64| (seconds as u32, nanoseconds as u32);
    let (known, modified, written) = (
        &entry.stat,
        time(stat.st_mtime, stat.st_mtime_nsec),
        index.timestamp(),
    );
    modified == (known.mtime.secs, known.mtime.nsecs)
        && time(stat.st_ctime, stat.st_ctime_nsec) == (known.ctime.secs, known.ctime.nsecs)
        && (stat.st_size as u32, stat.st_ino as u32) == (known.size, known.ino)
        // A file that was written in the same tick as the index can have changed without its times changing.
        && modified < time(written.unix_seconds(), written.nanoseconds().into())
}
